/* Checks results against the reference. A mismatch returns HT_MISMATCH, with a message that names
 * the element and the device. */
#ifndef HT_SCHEDULER_VERIFY_VERIFY_H
#define HT_SCHEDULER_VERIFY_VERIFY_H

#include "io/stream.h"
#include "kernels/graph/graph.h"

/* The maximum memory that one thread uses in ht_verify_band. */
size_t ht_verify_get_band_bytes(const struct ht_graph *graph);

/* Recomputes a few elements of one band, starting with its first or last row, from the band's own
 * inputs. The views are as for ht_execute_graph. With several wide stencils one element can be so
 * expensive that some bands are skipped; `*is_checked` reports whether this one was checked.
 * `device` is "cpu" or a GPU's name. Thread-safe. */
int ht_verify_band(const struct ht_graph *graph, const struct ht_array_view *inputs,
                   const struct ht_array_view *outputs, const char *device, bool *is_checked,
                   struct ht_error *err);

/* The time of ht_verify_whole_band for a band of this shape, on one core. */
double ht_verify_estimate_seconds(const struct ht_graph *graph, struct ht_shape band);

/* As ht_verify_band, for every element. */
typeof(ht_verify_band) ht_verify_whole_band;

/* The position of an output verification that may be stopped and continued. Zeroed, it is at the
 * start. It is valid only while the output is unchanged. Checkpoints store its words. */
struct ht_verification_progress {
    int64_t region_frames, region_rows, region_cols;
    int64_t is_exhaustive; /* the regions tile the domain; otherwise they are samples */
    int64_t region_count;  /* the leading regions that have passed */
};

enum { HT_REGIONS_DEFAULT = -1, HT_REGIONS_ALL = -2 };

/* An end-to-end check that reads the inputs and outputs with `read_reference`. */
struct ht_output_verification {
    const struct ht_graph *graph;
    struct ht_source *const *inputs;
    union {
        struct ht_source *output; /* the first */
        struct ht_source *outputs[HT_MAX_OUTPUTS];
    };
    struct ht_region domain;
    struct ht_shape band; /* band boundaries lie at its multiples from the domain's start */
    int64_t region_count; /* how many to check, or HT_REGIONS_... */
    double run_seconds;   /* the default takes a small fraction of this; with 0, about a second */
    int thread_count;
    size_t budget_bytes;
    size_t ceiling_bytes; /* the limit instead of the budget, if even one element exceeds that */
    /* May be nullptr. Read at the start and updated on return, even after a stop. The default
     * number of regions is limited by time, so it ignores this. */
    struct ht_verification_progress *progress;
    /* May be nullptr. Returns the name of the device that computed an element. */
    const char *(*get_device_name)(const void *user, int64_t frame, int64_t row, int64_t col);
    const void *user;
};

/* Includes the regions that passed before a stop. */
struct ht_verification_result {
    int64_t region_count, element_count;
};

int ht_verify_output(const struct ht_output_verification *verification,
                     struct ht_verification_result *result, struct ht_error *err);

#endif
