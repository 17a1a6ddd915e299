#include "tests/c/support/comparison.h"

#include <stdio.h>
#include <string.h>

#include "kernels/common/counted_region.h"
#include "kernels/common/statistics.h"
#include "kernels/cpu/isa.h"
#include "kernels/reference/reference.h"
#include "tests/c/support/guarded.h"

/* Time budgets for one case. That of slow backends is in the estimated time of the fastest. */
static const double reference_seconds = 0.01, slow_backend_seconds = 0.00005;

struct totals {
    struct ht_conversion_counters counters;
    struct ht_band_statistics statistics;
};

struct comparison {
    struct kernel_case *kernel_case;
    struct ht_graph graph;
    struct guarded inputs[KERNEL_CASE_MAX_INPUTS];
    struct guarded expected; /* its region is the one under test */
    struct totals expected_totals;
    bool failed;
};

static void report_failure(struct comparison *self, const char *name, struct ht_region region,
                           const char *message)
{
    if (!self->failed)
        kernel_case_print(self->kernel_case);
    self->failed = true;
    printf("  %s, frames %lld+%lld, rows %lld+%lld, columns %lld+%lld: %s\n", name,
           (long long)region.frames.start, (long long)region.frames.count,
           (long long)region.rows.start, (long long)region.rows.count, (long long)region.cols.start,
           (long long)region.cols.count, message);
    fflush(stdout);
}

static void compare_bits(struct comparison *self, const char *name,
                         const struct ht_array_view *actual)
{
    const struct ht_region region = actual->region;
    const struct ht_array_view expected =
        ht_view_crop(&self->expected.view, self->graph.shape, region);
    const size_t size = ht_dtype_get_size(actual->dtype);
    for (int64_t i = 0; i < region.frames.count * region.rows.count; i++) {
        const int64_t frame = i / region.rows.count, row = i % region.rows.count;
        const char *a = ht_view_get_row(actual, frame, row),
                   *b = ht_view_get_row(&expected, frame, row);
        if (memcmp(a, b, (size_t)region.cols.count * size) == 0)
            continue;
        int64_t col = region.cols.start;
        for (; memcmp(a, b, size) == 0; a += size, b += size)
            col++;
        char message[200];
        snprintf(message, sizeof message, "element [%lld, %lld, %lld] is %.20Lg, expected %.20Lg",
                 (long long)region.frames.start + frame, (long long)region.rows.start + row,
                 (long long)col, ht_element_load(actual->dtype, a),
                 ht_element_load(actual->dtype, b));
        report_failure(self, name, region, message);
        return;
    }
}

static struct ht_band_statistics compute_expected_statistics(const struct comparison *self)
{
    const struct kernel_case *kernel_case = self->kernel_case;
    const struct ht_value_encoding *encoding = &self->graph.outputs[0].encoding;
    struct ht_band_statistics total =
        compute_scalar_statistics(&self->expected.view, self->graph.shape,
                                  encoding->has_fill ? encoding->nodata_values : nullptr);
    for (int input = 0; input < kernel_case->input_count; input++) {
        const struct ht_region region =
            ht_get_counted_region(&self->graph, input, self->expected.view.region);
        const struct ht_array_view view =
            ht_view_crop(&self->inputs[input].view, self->graph.inputs[input].shape, region);
        for (int64_t i = 0; i < region.frames.count * region.rows.count; i++) {
            const void *row = ht_view_get_row(&view, i / region.rows.count, i % region.rows.count);
            for (int64_t col = 0; col < region.cols.count; col++)
                total.missing_input_count +=
                    ht_is_missing_input(&self->graph.inputs[input].encoding, view.dtype,
                                        ht_load_value(view.dtype, row, col));
        }
    }
    return total;
}

struct ht_band_statistics compute_scalar_statistics(const struct ht_array_view *view,
                                                    struct ht_shape array_shape,
                                                    const union ht_value *fill)
{
    const struct ht_region region = view->region;
    struct ht_band_statistics total = {};
    for (int64_t i = 0; i < region.frames.count * region.rows.count; i++) {
        const int64_t frame = i / region.rows.count, row = i % region.rows.count;
        const int64_t array_row =
            (region.frames.start + frame) * array_shape.rows + region.rows.start + row;
        const void *data = ht_view_get_row(view, frame, row);
        for (int64_t col = 0; col < region.cols.count; col++) {
            const struct ht_band_statistics element = ht_compute_element_statistics(
                view->dtype, fill, data, col,
                array_row * array_shape.cols + region.cols.start + col);
            ht_merge_statistics(&total, &element, view->dtype);
        }
    }
    return total;
}

/* Reports the first field that differs. All fields have 64 bits. */
static void compare_totals(struct comparison *self, const char *name, const struct totals *totals,
                           bool has_statistics)
{
    static const char *const fields[] = {"clamped",
                                         "fill_collisions",
                                         "unmarked_missing",
                                         "missing_input_count",
                                         "missing_output_count",
                                         "valid_count",
                                         "minimum",
                                         "maximum",
                                         "checksum"};
    unsigned long long actual[HT_COUNT(fields)], expected[HT_COUNT(fields)];
    static_assert(sizeof actual == sizeof *totals);
    memcpy(actual, totals, sizeof actual);
    memcpy(expected, &self->expected_totals, sizeof expected);
    for (size_t i = 0;
         i < (has_statistics ? sizeof *totals : sizeof totals->counters) / sizeof *actual; i++) {
        if (actual[i] == expected[i])
            continue;
        char message[200];
        snprintf(message, sizeof message, "%s has the bits %#llx, expected %#llx", fields[i],
                 actual[i], expected[i]);
        report_failure(self, name, self->expected.view.region, message);
        return;
    }
}

/* The backend gets copies of only the input elements that the band needs. */
static void run_band(struct comparison *self, const struct backend_under_test *tested, void *slot,
                     const struct ht_array_view *output, struct totals *totals, bool has_statistics)
{
    struct rng *rng = &self->kernel_case->rng;
    struct ht_region required[KERNEL_CASE_MAX_INPUTS];
    ht_graph_get_input_regions(&self->graph, output->region, required);
    const int count = self->kernel_case->input_count;
    struct guarded copies[KERNEL_CASE_MAX_INPUTS];
    struct ht_array_view inputs[KERNEL_CASE_MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        if (self->graph.inputs[i].is_resident)
            required[i] = self->inputs[i].view.region;
        copies[i] = guarded_create(self->inputs[i].view.dtype, required[i],
                                   rng_is_one_in(rng, 3) ? nullptr : rng);
        guarded_fill(&copies[i], &self->inputs[i].view, self->graph.inputs[i].shape);
        inputs[i] = copies[i].view;
    }
    struct ht_error err = {};
    const struct ht_work work = {.inputs = inputs,
                                 .output = *output,
                                 .statistics = has_statistics ? &totals->statistics : nullptr};
    if (tested->backend->submit_band(slot, &work, &err) ||
        tested->backend->wait_for_band(slot, &totals->counters, &err))
        report_failure(self, tested->name, output->region, err.message);
    for (int i = 0; i < count; i++)
        if (!guarded_release(&copies[i]))
            report_failure(self, tested->name, output->region, "wrote outside an input view");
}

static void *open_slot(struct comparison *self, const struct backend_under_test *tested)
{
    struct ht_error err = {};
    void *slot = nullptr;
    const struct ht_shape band = ht_region_get_shape(self->expected.view.region);
    const int status = tested->cpu_kernels
                           ? ht_cpu_open_slot(tested->cpu_kernels, &self->graph, band, &slot, &err)
                           : tested->backend->open_slot(0, &self->graph, band, &slot, &err);
    if (status == HT_OK)
        return slot;
    report_failure(self, tested->name, self->expected.view.region, err.message);
    return nullptr;
}

/* Returns the first `count` indices for `side` 0, and the rest for 1. */
static struct ht_interval split_interval(struct ht_interval interval, int64_t count, int side)
{
    return side ? (struct ht_interval){interval.start + count, interval.count - count}
                : (struct ht_interval){interval.start, count};
}

/* Computes the region under test through one slot: as one dense band, or split at a random point
 * into up to eight bands with random strides. */
static void check_bands(struct comparison *self, const struct backend_under_test *tested,
                        bool is_split, bool has_statistics)
{
    struct rng *rng = &self->kernel_case->rng;
    const struct ht_region region = self->expected.view.region;
    struct ht_shape split = {};
    if (is_split) {
        const int64_t depth = self->graph.shape.depth;
        split.frames = rng_generate_integer(rng, 0, region.frames.count - 1);
        if (depth > 0 && region.frames.count > depth)
            split.frames -= split.frames % depth;
        split.rows = rng_generate_integer(rng, 0, region.rows.count - 1);
        split.cols = rng_generate_integer(rng, 0, region.cols.count - 1);
    }
    struct totals totals = {};
    void *slot = open_slot(self, tested);
    if (!slot)
        return;
    for (int i = 0; i < 8; i++) {
        const struct ht_region band = {split_interval(region.frames, split.frames, i >> 2),
                                       split_interval(region.rows, split.rows, i >> 1 & 1),
                                       split_interval(region.cols, split.cols, i & 1)};
        if (ht_region_count_elements(band) == 0)
            continue;
        const bool is_dense = !is_split && !rng_is_one_in(rng, 4);
        struct guarded output =
            guarded_create(self->expected.view.dtype, band, is_dense ? nullptr : rng);
        run_band(self, tested, slot, &output.view, &totals, has_statistics);
        compare_bits(self, tested->name, &output.view);
        if (!guarded_release(&output))
            report_failure(self, tested->name, band, "wrote outside the output view");
    }
    tested->backend->close_slot(slot);
    compare_totals(self, tested->name, &totals, has_statistics);
}

/* Returns half of the interval: at either end, or at a random offset. */
static struct ht_interval halve_interval(struct rng *rng, struct ht_interval interval)
{
    const int64_t count = ht_ceil_div(interval.count, 2), max_offset = interval.count - count;
    const int64_t offset = rng_generate_integer(rng, -max_offset, 2 * max_offset);
    return (struct ht_interval){interval.start + ht_clamp(offset, 0, max_offset), count};
}

static double estimate_backend_seconds(const struct ht_graph *graph, struct ht_shape shape)
{
    const struct ht_shape padded = ht_graph_get_padded_shape(graph, shape);
    shape.frames = padded.frames;
    shape.rows = padded.rows;
    return ht_cpu_backend.estimate_element_seconds(graph) * (double)ht_shape_count_elements(shape);
}

static double estimate_reference_seconds(const struct ht_graph *graph, struct ht_shape shape)
{
    return ht_reference_estimate_shape_cost(graph, shape).seconds;
}

static struct ht_region choose_region_in_budget(struct comparison *self, double seconds,
                                                double (*estimate_seconds)(const struct ht_graph *,
                                                                           struct ht_shape))
{
    struct rng *rng = &self->kernel_case->rng;
    const int64_t depth = self->graph.shape.depth;
    struct ht_region region = ht_region_from_shape(self->graph.shape);
    while (ht_region_count_elements(region) > 64 &&
           estimate_seconds(&self->graph, ht_region_get_shape(region)) > seconds) {
        struct ht_interval *longest =
            region.rows.count > region.cols.count ? &region.rows : &region.cols;
        if (region.frames.count > (depth > 0 ? longest->count : 1))
            longest = &region.frames;
        if (depth > 0 && region.frames.count > depth)
            region.frames = ht_interval_get_block(
                region.frames, depth,
                rng_generate_integer(rng, 0, region.frames.count / depth - 1));
        else
            *longest = halve_interval(rng, *longest);
    }
    return region;
}

static void check_reference(struct comparison *self)
{
    const struct ht_region region =
        choose_region_in_budget(self, reference_seconds, estimate_reference_seconds);
    const struct ht_array_view output =
        ht_view_crop(&self->expected.view, self->graph.shape, region);
    struct ht_array_view inputs[KERNEL_CASE_MAX_INPUTS];
    for (int i = 0; i < self->kernel_case->input_count; i++)
        inputs[i] = self->inputs[i].view;
    struct ht_mismatch mismatch;
    struct ht_error err = {};
    const int status = ht_reference_check(&self->graph, inputs, &output, &mismatch, &err);
    if (status != HT_OK)
        report_failure(self, "reference", region,
                       status == HT_MISMATCH ? mismatch.text : err.message);
}

static const struct ht_cpu_kernels *get_best_cpu_kernels(void)
{
    enum ht_isa isa = HT_ISA_COUNT - 1;
    while (!ht_isa_get_kernels(isa))
        isa--;
    return ht_isa_get_kernels(isa);
}

static void run_comparison(struct comparison *self, const struct backend_under_test *tested)
{
    const struct backend_under_test best = {"expected", &ht_cpu_backend,
                                            .cpu_kernels = get_best_cpu_kernels()};
    const bool is_best = tested->cpu_kernels == best.cpu_kernels;
    const struct ht_region region =
        tested->is_slow && !is_best
            ? choose_region_in_budget(self, slow_backend_seconds, estimate_backend_seconds)
            : ht_region_from_shape(self->graph.shape);
    self->expected = guarded_create(self->graph.outputs[0].encoding.dtype, region, nullptr);
    void *slot = open_slot(self, &best);
    if (slot) {
        run_band(self, &best, slot, &self->expected.view, &self->expected_totals, false);
        best.backend->close_slot(slot);
        self->expected_totals.statistics = compute_expected_statistics(self);
        if (is_best)
            check_reference(self);
        const bool has_statistics = rng_is_one_in(&self->kernel_case->rng, 2);
        check_bands(self, tested, false, is_best || has_statistics);
        check_bands(self, tested, true, !has_statistics);
    }
    guarded_release(&self->expected);
}

bool compare_backend(const struct backend_under_test *tested, struct kernel_case *kernel_case)
{
    const struct ht_region whole = ht_region_from_shape(kernel_case->shape);
    struct comparison self = {.kernel_case = kernel_case};
    struct ht_error err = {};
    if (kernel_case_build_graph(kernel_case, &self.graph, &err) != HT_OK) {
        report_failure(&self, "ht_graph_build", whole, err.message);
        ht_graph_release(&self.graph);
        return false;
    }
    for (int i = 0; i < kernel_case->input_count; i++) {
        self.inputs[i] = guarded_create(kernel_case->encodings[i].dtype,
                                        ht_region_from_shape(self.graph.inputs[i].shape), nullptr);
        kernel_case_fill_input(kernel_case, i, &self.inputs[i].view);
    }
    run_comparison(&self, tested);
    for (int i = 0; i < kernel_case->input_count; i++)
        guarded_release(&self.inputs[i]);
    ht_graph_release(&self.graph);
    return !self.failed;
}
