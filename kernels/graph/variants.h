/* The kernel designs that `halotile bench` compares. All take dense float32 views of one frame,
 * and pad with zeros. */
#ifndef HT_KERNELS_GRAPH_VARIANTS_H
#define HT_KERNELS_GRAPH_VARIANTS_H

#include "kernels/graph/backend.h"
#include "kernels/graph/graph.h"

HT_BEGIN_C

enum { HT_BENCH_RADIUS = 8, HT_BENCH_TAPS = 2 * HT_BENCH_RADIUS + 1, HT_BENCH_INPUTS = 4 };

struct ht_thread_block {
    int cols, rows; /* of threads */
};

/* The views lie in the memory of the device that runs the variant. */
struct ht_variant_call {
    const struct ht_graph *graph;
    struct ht_array_view inputs[HT_BENCH_INPUTS], output;
    float *intermediate; /* two rows larger than the output, for the result of a first pass */
    const float *taps;   /* a copy of the graph's: those along y, then those along x */
    struct ht_thread_block block;
};

/* A CPU variant works on the calling thread alone. A GPU variant only queues its work. */
typedef int ht_variant_fn(const struct ht_variant_call *call, struct ht_error *err);

ht_variant_fn ht_convolve_serial, ht_convolve_global, ht_convolve_shared;
ht_variant_fn ht_blur_two_passes, ht_blur_three_rows;
ht_variant_fn ht_add_elementwise;

/* The kernels that halotile itself uses, for any graph. */
ht_variant_fn ht_run_cpu_backend, ht_run_gpu_backend;

/* The memory of the current GPU. */
struct ht_gpu_memory {
    int (*allocate)(size_t bytes, void **d_data, struct ht_error *err);
    void (*release)(void *d_data);
    /* In either direction, after the work that is queued. */
    int (*copy)(void *to, const void *from, size_t bytes, struct ht_error *err);
    int (*wait)(struct ht_error *err);
};

extern const struct ht_gpu_memory ht_cuda_memory;

HT_END_C
#endif
