#include "scheduler/reduce/sink.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/core/threads.h"

enum {
    /* A band waits group by group, so that it follows an earlier band without waiting for its end.
     */
    GROUP_COLS = 4096,
    GROUP_RESULTS = 16384,
    /* Reduced rows of at least MIN_LANE_COLS columns are added as vectors. Results depend on both.
     */
    LANE_COUNT = 32,
    MIN_LANE_COLS = 128,
    TRANSPOSED_BYTES = 32 << 10,
    FINALIZED_TERMS = 1 << 20 /* in one task */
};

static int64_t *get_added_count(const struct ht_reducing_sink *sink,
                                const struct ht_term_group *group)
{
    const int64_t band_groups = ht_ceil_div(sink->band_cols, GROUP_COLS), col = group->first_col;
    const int64_t index = sink->group_count == 1 ? 0
                                                 : col / sink->band_cols * band_groups +
                                                       col % sink->band_cols / GROUP_COLS;
    return &sink->added_counts[group->first_result / sink->result_shape.cols * sink->group_count +
                               index];
}

/* Adding terms */

static int64_t get_term_bytes(const struct ht_reducing_sink *sink)
{
    return (int64_t)ht_dtype_get_size(sink->accumulators.rules->terms.dtype);
}

static void copy_median_terms(const struct ht_reducing_sink *sink,
                              const struct ht_term_group *group)
{
    const int64_t size = get_term_bytes(sink),
                  result_bytes = sink->accumulators.rules->term_count * size;
    int64_t to_strides[HT_AXIS_COUNT];
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        to_strides[axis] = (axis > HT_FRAMES ? group->result_strides[axis] * result_bytes : 0) +
                           group->term_strides[axis] * size;
    ht_copy_strided(
        HT_AXIS_COUNT, (int64_t[]){group->frame_count, group->row_count, group->col_count},
        (size_t)size,
        sink->accumulators.values + group->first_result * result_bytes + group->first_term * size,
        to_strides, group->data,
        (int64_t[]){group->frame_stride * size, group->row_stride * size, size});
}

/* Column i of the box goes to lane i % LANE_COUNT. */
static void add_row_to_lanes(const struct ht_reducing_sink *sink, const char *row, int64_t result,
                             struct ht_interval cols)
{
    for (int64_t done = 0; done < cols.count;) {
        const int64_t lane = (cols.start + done) % LANE_COUNT;
        const int64_t width = ht_min(LANE_COUNT - lane, cols.count - done);
        const int64_t count = width == LANE_COUNT ? (cols.count - done) / LANE_COUNT : 1;
        ht_accumulators_add(&sink->accumulators,
                            (struct ht_terms){row + done * get_term_bytes(sink),
                                              result * LANE_COUNT + lane, width, count,
                                              LANE_COUNT});
        done += width * count;
    }
}

/* Short rows are transposed, so that each vector holds one term of many results. */
static void add_short_rows(const struct ht_reducing_sink *sink, const struct ht_term_group *group,
                           const char *frame)
{
    alignas(double) char transposed[TRANSPOSED_BYTES];
    const int64_t size = get_term_bytes(sink), row_bytes = group->row_stride * size;
    const int64_t step =
        group->result_strides[HT_ROWS] ? TRANSPOSED_BYTES / (size * group->col_count) : 1;
    for (int64_t row = 0; row < group->row_count; row += step) {
        const int64_t count = ht_min(step, group->row_count - row);
        ht_copy_strided(2, (int64_t[]){group->col_count, count}, (size_t)size, transposed,
                        (int64_t[]){count * size, size}, frame + row * row_bytes,
                        (int64_t[]){size, row_bytes});
        ht_accumulators_add(
            &sink->accumulators,
            (struct ht_terms){transposed,
                              group->first_result + row * group->result_strides[HT_ROWS], count,
                              group->col_count, count});
    }
}

static void add_frame(const struct ht_reducing_sink *sink, const struct ht_term_group *group,
                      const char *frame)
{
    if (group->result_strides[HT_COLS])
        ht_accumulators_add(&sink->accumulators,
                            (struct ht_terms){frame, group->first_result, group->col_count,
                                              group->row_count, group->row_stride});
    else if (sink->accumulators.lane_count == 1)
        add_short_rows(sink, group, frame);
    else
        for (int64_t row = 0; row < group->row_count; row++)
            add_row_to_lanes(sink, frame + row * group->row_stride * get_term_bytes(sink),
                             group->first_result + row * group->result_strides[HT_ROWS],
                             (struct ht_interval){group->first_col, group->col_count});
}

static void add_group(const struct ht_reducing_sink *sink, const struct ht_term_group *group)
{
    const int64_t size = get_term_bytes(sink), result_stride = group->result_strides[HT_ROWS];
    if (sink->accumulators.rules->method == HT_AGGREGATE_MEDIAN) {
        copy_median_terms(sink, group);
    } else if (result_stride == 0 || group->result_strides[HT_COLS] == 0) {
        for (int64_t frame = 0; frame < group->frame_count; frame++)
            add_frame(sink, group, group->data + frame * group->frame_stride * size);
    } else {
        const bool is_dense =
            group->row_stride == group->col_count && result_stride == group->col_count;
        const int64_t step = is_dense ? group->row_count : 1;
        for (int64_t row = 0; row < group->row_count; row += step)
            ht_accumulators_add(&sink->accumulators,
                                (struct ht_terms){group->data + row * group->row_stride * size,
                                                  group->first_result + row * result_stride,
                                                  step * group->col_count, group->frame_count,
                                                  group->frame_stride});
    }
}

/* Earlier bands were taken by workers that wait only for still earlier ones, so this ends. */
static bool wait_for_earlier_terms(const struct ht_term_group *group, struct ht_error *err)
{
    enum { MAX_YIELDS = 200, SLEEP_MICROSECONDS = 50 };
    for (int attempt = 0;
         __atomic_load_n(group->added_count, __ATOMIC_ACQUIRE) != group->first_term;) {
        if (ht_get_status(err) != HT_OK)
            return false;
        if (attempt < MAX_YIELDS) {
            attempt++;
            sched_yield();
        } else {
            usleep(SLEEP_MICROSECONDS);
        }
    }
    return true;
}

static void add_tile(const struct ht_reducing_sink *sink, const struct ht_array_view *view,
                     struct ht_error *err)
{
    const struct ht_interval frames = view->region.frames;
    for (int64_t done = 0; done < frames.count;) {
        const struct ht_frame_position first =
            ht_box_locate_frame(sink->axes, &sink->box, frames.start + done);
        struct ht_term_group group =
            ht_box_locate_group(sink->axes, &sink->box, first, view->region);
        while (done + group.frame_count < frames.count &&
               ht_box_locate_frame(sink->axes, &sink->box, frames.start + done + group.frame_count)
                       .result == first.result)
            group.frame_count++;
        group.data = ht_view_get_row(view, done, 0);
        group.row_stride = view->row_stride;
        group.frame_stride = view->frame_stride;
        group.added_count = get_added_count(sink, &group);
        if (!wait_for_earlier_terms(&group, err))
            return;
        add_group(sink, &group);
        const int64_t count = group.frame_count *
                              (group.term_strides[HT_ROWS] ? group.row_count : 1) *
                              (group.term_strides[HT_COLS] ? group.col_count : 1);
        __atomic_store_n(group.added_count, group.first_term + count, __ATOMIC_RELEASE);
        done += group.frame_count;
    }
}

static void add_to_check(struct ht_reducing_sink *sink, const struct ht_array_view *view)
{
    const struct ht_region part =
        ht_region_intersect(view->region, ht_box_get_region(sink->axes, &sink->checked_box, 0));
    if (ht_region_count_elements(part) == 0)
        return;
    const struct ht_array_view checked = ht_view_crop(view, (struct ht_shape){}, part);
    pthread_mutex_lock(&sink->check_lock);
    for (int64_t frame = 0; frame < part.frames.count; frame++) {
        const struct ht_frame_position position =
            ht_box_locate_frame(sink->axes, &sink->checked_box, part.frames.start + frame);
        const struct ht_term_group group =
            ht_box_locate_group(sink->axes, &sink->checked_box, position, part);
        for (int64_t row = 0; position.result >= 0 && row < part.rows.count; row++)
            ht_reduction_check_add(sink->check,
                                   group.first_result + row * group.result_strides[HT_ROWS],
                                   group.result_strides[HT_COLS],
                                   ht_view_get_row(&checked, frame, row), part.cols.count);
    }
    pthread_mutex_unlock(&sink->check_lock);
}

static int write_band(struct ht_sink *base, const struct ht_array_view *view, struct ht_error *err)
{
    struct ht_reducing_sink *sink = (struct ht_reducing_sink *)base;
    const struct ht_region band = view->region;
    const struct ht_layout *layout = &sink->axes->layout;
    const int64_t cols = ht_is_axis_reduced(sink->axes, layout->col_axis)
                             ? band.cols.count
                             : ht_min(GROUP_COLS, band.cols.count);
    const int64_t rows = ht_is_axis_reduced(sink->axes, layout->row_axis)
                             ? band.rows.count
                             : ht_ceil_div(GROUP_RESULTS, cols);
    const int64_t col_count = ht_ceil_div(band.cols.count, cols),
                  count = ht_ceil_div(band.rows.count, rows) * col_count;
#pragma omp taskloop num_tasks(sink->task_count) if (count > 1 && sink -> task_count > 1)
    for (int64_t index = 0; index < count; index++) {
        const struct ht_region tile = {band.frames,
                                       ht_interval_get_block(band.rows, rows, index / col_count),
                                       ht_interval_get_block(band.cols, cols, index % col_count)};
        const struct ht_array_view part = ht_view_crop(view, (struct ht_shape){}, tile);
        add_tile(sink, &part, err);
    }
    if (sink->check)
        add_to_check(sink, view);
    return ht_get_status(err);
}

/* The first frames of `band` that the box has, and that were not added yet. */
static bool find_pending_region(struct ht_sink *base, struct ht_region band,
                                struct ht_region *pending)
{
    const struct ht_reducing_sink *sink = (struct ht_reducing_sink *)base;
    *pending = band;
    pending->frames.count = 0;
    for (int64_t frame = band.frames.start; frame < ht_interval_get_end(band.frames); frame++) {
        const struct ht_frame_position position =
            ht_box_locate_frame(sink->axes, &sink->box, frame);
        const struct ht_term_group group =
            ht_box_locate_group(sink->axes, &sink->box, position, band);
        if (position.result >= 0 &&
            __atomic_load_n(get_added_count(sink, &group), __ATOMIC_ACQUIRE) <= group.first_term)
            pending->frames.count++;
        else if (pending->frames.count > 0)
            break;
        else
            pending->frames.start = frame + 1;
    }
    return pending->frames.count > 0;
}

/* Set-up and results */

static int64_t count_lanes(const struct ht_reduced_axes *axes,
                           const struct ht_reduction_rules *rules, const struct ht_box *box)
{
    const int axis = axes->layout.col_axis;
    return ht_is_axis_reduced(axes, axis) && box->count[axis] >= MIN_LANE_COLS &&
                   rules->method != HT_AGGREGATE_MEDIAN
               ? LANE_COUNT
               : 1;
}

/* A row of results has a counter for each band across it, and bands have at least a few columns. */
size_t ht_reducing_sink_get_bytes(const struct ht_reduced_axes *axes,
                                  const struct ht_reduction_rules *rules, const struct ht_box *box)
{
    const struct ht_shape shape = ht_box_get_result_shape(axes, box);
    const size_t result_bytes =
        (size_t)count_lanes(axes, rules, box) * ht_accumulators_get_lane_bytes(rules) +
        ht_dtype_get_size(rules->results.dtype);
    return (size_t)ht_shape_count_elements(shape) * result_bytes +
           (size_t)(shape.frames * shape.rows * ht_ceil_div(shape.cols, 64)) * sizeof(int64_t);
}

void ht_reducing_sink_init(struct ht_reducing_sink *sink, const struct ht_reduced_axes *axes,
                           const struct ht_reduction_rules *rules, const struct ht_box *box)
{
    int64_t frame_count = 1;
    for (int i = 0; i < axes->frame_axis_count; i++)
        frame_count *= box->count[axes->frame_axes[i]];
    const int64_t depth = ht_layout_get_shape(&axes->layout).depth;
    const bool has_gaps = frame_count < ht_box_get_region(axes, box, depth).frames.count;
    *sink = (struct ht_reducing_sink){
        .sink = {.storage = {.block_shape = {1, 1, 1},
                             .fixed_bytes = ht_reducing_sink_get_bytes(axes, rules, box),
                             .element_seconds =
                                 rules->method == HT_AGGREGATE_MEDIAN ? 1e-9 : 0.15e-9},
                 .find_pending_region = has_gaps ? find_pending_region : nullptr,
                 .write = write_band},
        .axes = axes,
        .box = *box,
        .result_shape = ht_box_get_result_shape(axes, box),
        .accumulators = {rules, count_lanes(axes, rules, box),
                         ht_box_get_region(axes, box, 0).cols.count},
        .check_lock = PTHREAD_MUTEX_INITIALIZER};
}

int ht_reducing_sink_open(struct ht_reducing_sink *sink, const struct ht_plan *plan,
                          const struct ht_box *checked_box, struct ht_error *err)
{
    const struct ht_shape shape = sink->result_shape;
    const int64_t band_cols = sink->band_cols = plan->band.cols;
    sink->task_count =
        plan->thread_count > plan->worker_count ? 4 * plan->thread_count / plan->worker_count : 1;
    sink->group_count =
        shape.cols == 1 ? 1
                        : ht_ceil_div(shape.cols, band_cols) * ht_ceil_div(band_cols, GROUP_COLS);
    sink->added_counts =
        calloc((size_t)(shape.frames * shape.rows * sink->group_count), sizeof(int64_t));
    if (checked_box) {
        sink->checked_box = *checked_box;
        sink->check = ht_reduction_check_create(
            sink->accumulators.rules,
            ht_shape_count_elements(ht_box_get_result_shape(sink->axes, checked_box)));
    }
    if (!sink->added_counts || (checked_box && !sink->check) ||
        !ht_accumulators_allocate(&sink->accumulators, ht_shape_count_elements(shape)))
        return ht_fail_out_of_memory(err);
    return HT_OK;
}

static int check_results(const struct ht_reducing_sink *sink, const char *results,
                         const int64_t *strides, struct ht_error *err)
{
    const struct ht_box *box = &sink->checked_box;
    int64_t counts[HT_MAX_RANK], index_strides[HT_MAX_RANK];
    ht_box_get_result_strides(sink->axes, box, 1, counts, index_strides);
    const int64_t count = ht_shape_count_elements(ht_box_get_result_shape(sink->axes, box));
    int status = HT_OK;
    for (int64_t index = 0; status == HT_OK && index < count; index++) {
        const char *stored = results;
        for (int axis = 0; axis < sink->axes->layout.rank; axis++)
            stored += (box->start[axis] - sink->box.start[axis] +
                       index / index_strides[axis] % counts[axis]) *
                      strides[axis];
        status = ht_reduction_check_result(sink->check, index, stored, err);
    }
    return status;
}

struct finalization {
    const struct ht_accumulators *accumulators;
    struct ht_interval indices;
    char *results;
    struct ht_error *err;
};

static void finalize_results(void *user, int)
{
    const struct finalization *job = user;
    const struct ht_reduction_rules *rules = job->accumulators->rules;
    const int64_t step = ht_ceil_div(
        FINALIZED_TERMS, rules->method == HT_AGGREGATE_MEDIAN ? 4 * rules->term_count : 512);
#pragma omp for schedule(dynamic)
    for (int64_t index = 0; index < ht_ceil_div(job->indices.count, step); index++)
        if (ht_get_status(job->err) == HT_OK)
            ht_accumulators_finalize(
                job->accumulators, ht_interval_get_block(job->indices, step, index), job->results);
}

int ht_reducing_sink_finalize(struct ht_reducing_sink *sink, char *results, const int64_t *strides,
                              int thread_count, struct ht_error *err)
{
    const size_t size = ht_dtype_get_size(sink->accumulators.rules->results.dtype);
    const int64_t count = ht_shape_count_elements(sink->result_shape);
    int64_t counts[HT_MAX_RANK], dense_strides[HT_MAX_RANK];
    ht_box_get_result_strides(sink->axes, &sink->box, (int64_t)size, counts, dense_strides);
    bool is_in_place = true;
    for (int axis = 0; axis < sink->axes->layout.rank; axis++)
        is_in_place &= counts[axis] == 1 || strides[axis] == dense_strides[axis];
    char *temporary = is_in_place ? nullptr : malloc((size_t)count * size);
    if (!is_in_place && !temporary)
        return ht_fail_out_of_memory(err);
    ht_threads_run(thread_count, finalize_results,
                   &(struct finalization){
                       &sink->accumulators, {0, count}, is_in_place ? results : temporary, err});
    if (temporary)
        ht_copy_strided(sink->axes->layout.rank, counts, size, results, strides, temporary,
                        dense_strides);
    free(temporary);
    return sink->check && ht_get_status(err) == HT_OK ? check_results(sink, results, strides, err)
                                                      : ht_get_status(err);
}

void ht_reducing_sink_release(struct ht_reducing_sink *sink)
{
    ht_accumulators_release(&sink->accumulators);
    free(sink->added_counts);
    free(sink->check);
}
