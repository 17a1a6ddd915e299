/* A benchmark case: the inputs on which kernel variants are checked and timed. */
#ifndef HT_SRC_BENCH_CASE_H
#define HT_SRC_BENCH_CASE_H

#include "kernels/graph/variants.h"

enum ht_benchmark_kind {
    HT_BENCH_CONVOLUTION, /* separable, with normally distributed taps */
    HT_BENCH_BLUR,        /* a 3 x 3 mean */
    HT_BENCH_ADD_TWO,
    HT_BENCH_ADD_FOUR,
    /* A Gaussian of sigma 2 on a volume: frame by frame, along z alone, and on all three axes. */
    HT_BENCH_FRAMES,
    HT_BENCH_DEPTH,
    HT_BENCH_VOLUME
};

struct ht_variant {
    const char *name;
    enum ht_benchmark_kind case_kind;
    bool on_gpu;
    ht_variant_fn *run;
};

struct ht_benchmark_case;

/* Makes random inputs of `shape`, at least 2 x 2, on the host and on `gpu` unless that is nullptr.
 * `threads` generate and check elements. Close the case even after a failure. */
int ht_benchmark_open(enum ht_benchmark_kind kind, struct ht_shape shape,
                      const struct ht_gpu_memory *gpu, int threads,
                      struct ht_benchmark_case **benchmark, struct ht_error *err);
void ht_benchmark_close(struct ht_benchmark_case *benchmark);

/* The minimum traffic of any variant: every input once, and the output. */
double ht_benchmark_get_bytes(const struct ht_benchmark_case *benchmark);

/* Checks every element of the variant's output, and then measures the best time of one run. */
int ht_benchmark_time_variant(struct ht_benchmark_case *benchmark, const struct ht_variant *variant,
                              struct ht_thread_block block, double *seconds, struct ht_error *err);

#endif
