/* Band verification: checks samples of each band while it is in memory. */
#include <math.h>
#include <string.h>

#include "kernels/graph/backend.h"
#include "kernels/reference/reference.h"
#include "scheduler/verify/sampling.h"
#include "scheduler/verify/verify.h"

enum { MAX_SAMPLES = 16, MAX_SAMPLE_COLS = 8, MAX_BYTES = 16 << 20, PROBABILITY_SCALE = 1 << 30 };

/* Fractions of a band's time: for several wide samples; for one element on each of its two
 * boundaries; and for one element after several stencils, above which only some bands are checked.
 * The band's time is a low estimate, so the real fractions are smaller. */
static const double default_fraction = 0.01, boundary_fraction = 0.05, max_fraction = 0.25;
static const double min_run_budget_seconds = 1e-3;   /* for all bands together */
static const double element_transfer_seconds = 1e-9; /* on one core */
static const double gpu_speedup = 100;               /* over one core; a low estimate */

struct sampling {
    int count;
    int64_t cols; /* each sample is part of one row */
};

static struct ht_reference_cost estimate_sample_cost(const struct ht_graph *graph, int64_t cols)
{
    return ht_reference_estimate_shape_cost(graph, (struct ht_shape){1, 1, cols});
}

double ht_verify_estimate_seconds(const struct ht_graph *graph, struct ht_shape band)
{
    return ht_reference_estimate_shape_cost(graph, band).seconds;
}

size_t ht_verify_get_band_bytes(const struct ht_graph *graph)
{
    const size_t single = estimate_sample_cost(graph, 1).bytes,
                 wide = estimate_sample_cost(graph, MAX_SAMPLE_COLS).bytes;
    return single > MAX_BYTES ? 0 : ht_min_size(ht_max_size(single, wide), MAX_BYTES);
}

static double estimate_band_seconds(const struct ht_graph *graph, struct ht_region band,
                                    const char *device)
{
    const double speedup = strcmp(device, "cpu") == 0 ? 1 : gpu_speedup;
    const struct ht_shape input = ht_graph_get_padded_shape(graph, ht_region_get_shape(band));
    return (double)ht_shape_count_elements(input) * element_transfer_seconds +
           (double)ht_region_count_elements(band) * ht_cpu_backend.estimate_element_seconds(graph) /
               speedup;
}

static struct sampling choose_sampling(const struct ht_graph *graph, struct ht_region band,
                                       const char *device, struct ht_sampler *sampler)
{
    const double seconds = estimate_band_seconds(graph, band, device);
    const struct ht_reference_cost single = estimate_sample_cost(graph, 1);
    if (single.bytes > MAX_BYTES)
        return (struct sampling){0, 1};
    const struct ht_reference_cost wide = estimate_sample_cost(graph, MAX_SAMPLE_COLS);
    const double wide_count = default_fraction * seconds / wide.seconds;
    if (wide_count >= 2 && wide.bytes <= MAX_BYTES)
        return (struct sampling){(int)fmin(wide_count, MAX_SAMPLES), MAX_SAMPLE_COLS};

    const double array_fraction =
        (double)ht_region_count_elements(band) / (double)ht_shape_count_elements(graph->shape);
    const double count =
        fmax(boundary_fraction * seconds, array_fraction * min_run_budget_seconds) / single.seconds;
    if (count >= 1 || ht_graph_count_stencils(graph) <= 1 ||
        single.seconds <= max_fraction * seconds)
        return (struct sampling){count >= 2 ? 2 : 1, 1};
    /* One sample with probability `count`, so that the whole run stays within the fraction. */
    return (struct sampling){
        (double)ht_sample_integer(sampler, PROBABILITY_SCALE) < count * PROBABILITY_SCALE, 1};
}

/* The band's first and last rows come first, then its sides, then its interior. */
static struct ht_region choose_sample(struct ht_region band, int index, int64_t cols,
                                      struct ht_sampler *sampler)
{
    const enum ht_sample_position end = index % 2 ? HT_AT_END : HT_AT_START;
    const bool is_on_side = index % 8 == 2 || index % 8 == 3, is_on_boundary = index % 4 < 2;
    struct ht_region sample;
    sample.frames = ht_sample_interval(sampler, band.frames, 1, index < 2 ? end : HT_AT_RANDOM, 0);
    sample.rows = ht_sample_interval(sampler, band.rows, 1, is_on_boundary ? end : HT_AT_RANDOM, 0);
    sample.cols = ht_sample_interval(sampler, band.cols, cols, is_on_side ? end : HT_AT_RANDOM, 0);
    return sample;
}

static int check_views(const struct ht_graph *graph, const struct ht_array_view *inputs,
                       const struct ht_array_view *outputs, const char *device,
                       struct ht_error *err)
{
    struct ht_mismatch mismatch;
    const int status = ht_reference_check(graph, inputs, outputs, &mismatch, err);
    if (status == HT_MISMATCH)
        return ht_fail(err, HT_MISMATCH,
                       "verification failed on %s: %s; try other --devices, and report this",
                       device, mismatch.text);
    return status;
}

int ht_verify_band(const struct ht_graph *graph, const struct ht_array_view *inputs,
                   const struct ht_array_view *outputs, const char *device, bool *is_checked,
                   struct ht_error *err)
{
    const struct ht_region band = outputs->region;
    struct ht_sampler sampler = ht_sampler_create(band, 0);
    const struct sampling sampling = choose_sampling(graph, band, device, &sampler);
    const int first = sampling.count == 1 ? (int)ht_sample_integer(&sampler, 2) : 0;
    *is_checked = sampling.count > 0;
    for (int index = first; index < first + sampling.count; index++) {
        struct ht_array_view samples[HT_MAX_OUTPUTS];
        ht_graph_crop_outputs(graph, outputs, choose_sample(band, index, sampling.cols, &sampler),
                              samples);
        const int status = check_views(graph, inputs, samples, device, err);
        if (status != HT_OK)
            return status;
    }
    return HT_OK;
}

int ht_verify_whole_band(const struct ht_graph *graph, const struct ht_array_view *inputs,
                         const struct ht_array_view *outputs, const char *device, bool *is_checked,
                         struct ht_error *err)
{
    *is_checked = true;
    return check_views(graph, inputs, outputs, device, err);
}
