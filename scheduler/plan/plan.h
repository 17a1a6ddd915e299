/* How a job is partitioned into bands, and the memory that needs. Planning is a pure function. */
#ifndef HT_SCHEDULER_PLAN_PLAN_H
#define HT_SCHEDULER_PLAN_PLAN_H

#include "io/stream.h"
#include "kernels/graph/graph.h"

struct ht_plan_request {
    const struct ht_graph *graph;
    struct ht_region domain;    /* the output elements to compute */
    struct ht_axis_order order; /* of both the inputs and the output */
    struct ht_storage inputs[HT_MAX_INPUTS];
    union {
        struct ht_storage output; /* the first */
        struct ht_storage outputs[HT_MAX_OUTPUTS];
    };
    bool inputs_resident, output_resident; /* arrays in memory, with contiguous rows */

    int thread_count, gpu_count;
    size_t gpu_memory_bytes; /* of the smallest GPU; 0 if unknown */
    /* The memory that each thread needs to compute and verify a band. */
    size_t (*get_thread_bytes)(const struct ht_graph *, struct ht_shape band);

    size_t budget_bytes; /* 0 for a default, which may grow to half of `available_bytes` */
    size_t available_bytes;
    int64_t band_rows; /* 0 to let the planner choose */
    bool may_stage;    /* a default budget need not grow, as the caller can stage the inputs */

    /* For a sink that accumulates. */
    bool forwards_input;      /* the graph is the identity, so bands skip the devices */
    bool keeps_c_order;       /* each band is one range of the domain's elements, in order */
    size_t accumulator_bytes; /* for each row and column, if the sink combines frames */
};

static inline void ht_plan_request_forward_input(struct ht_plan_request *request)
{
    request->forwards_input = true;
    request->gpu_count = 0;
    request->gpu_memory_bytes = 0;
}

/* The axes of the grid of bands. Frames count within a volume. */
enum ht_grid_axis { HT_GRID_VOLUMES, HT_GRID_FRAMES, HT_GRID_ROWS, HT_GRID_COLS, HT_GRID_RANK };

/* Bands are grouped into strips, which are boxes of bands in C order. */
struct ht_band_order {
    /* A band lies within one run of this many frames or consists of whole ones. It is the depth,
     * or the innermost stack axis if chunks require that, or else all frames of the domain. */
    int64_t volume_frames;
    int64_t counts[HT_GRID_RANK]; /* of bands */
    int64_t strip[HT_GRID_RANK];  /* in bands; the last along each axis may be smaller */
    uint8_t axes[HT_GRID_RANK];   /* the loops within a strip, outermost first */
    /* The frames are the innermost loop, and one worker takes all of it, so that its buffer keeps
     * the frames that consecutive bands share. */
    bool has_runs;
};

struct ht_plan {
    struct ht_region domain;
    struct ht_shape band;        /* the last along each axis may be smaller */
    struct ht_shape grid;        /* the number of bands along each axis */
    struct ht_shape padded_band; /* a band with its halo */
    struct ht_shape halo;        /* what the windows add to a band, within the array */
    struct ht_band_order order;
    int worker_count; /* bands in flight, each with its own thread and buffers */
    int thread_count; /* those beyond the workers run the workers' OpenMP tasks */
    bool feeds_gpus;  /* through pinned buffers, even from arrays in memory */
    bool inputs_resident, output_resident; /* used in place, so bands need no buffer */
    bool maps_output;    /* the CPU computes into the sink's own memory where it can */
    bool forwards_input; /* the sink receives the input's buffer */
    size_t cache_bytes[HT_MAX_INPUTS];
    /* The caches hold what this many consecutive bands read, so a worker waits rather than get
     * further ahead of one that is still reading. 0 means no limit. */
    int max_read_span;
    size_t memory_bytes, budget_bytes;
    double decode_ratio; /* the expected number of times that each cached chunk is decoded */
};

enum { HT_SLOTS_PER_GPU = 4, HT_DEFAULT_BUDGET_BYTES = 768 << 20 };

/* The planner gives up speed to keep a plan's `decode_ratio` within this. */
#define HT_MAX_DECODE_RATIO 1.2

/* Fails if no plan fits the budget, and states the size needed. */
int ht_plan_create(const struct ht_plan_request *request, struct ht_plan *plan,
                   struct ht_error *err);

size_t ht_plan_get_cache_bytes(const struct ht_plan *plan);
/* The elements of a band with its halo, divided by those without. */
double ht_plan_get_halo_ratio(const struct ht_plan *plan);

/* The lengths of a band or a domain along each ht_grid_axis. */
static inline void ht_plan_split_frames(const struct ht_plan *plan, struct ht_shape shape,
                                        int64_t lengths[HT_GRID_RANK])
{
    lengths[HT_GRID_VOLUMES] = ht_ceil_div(shape.frames, plan->order.volume_frames);
    lengths[HT_GRID_FRAMES] = ht_min(shape.frames, plan->order.volume_frames);
    lengths[HT_GRID_ROWS] = shape.rows;
    lengths[HT_GRID_COLS] = shape.cols;
}

/* Sets the plan's band, and the number of bands along each axis. */
void ht_plan_set_band(struct ht_plan *plan, struct ht_shape band);

int64_t ht_plan_count_bands(const struct ht_plan *plan);
struct ht_region ht_plan_get_band(const struct ht_plan *plan, int64_t index);
/* The index after the last band that one worker takes together with band `index`. */
int64_t ht_plan_get_run_end(const struct ht_plan *plan, int64_t index);
/* The index of the band that contains an element. */
int64_t ht_plan_find_band(const struct ht_plan *plan, int64_t frame, int64_t row, int64_t col);

#endif
