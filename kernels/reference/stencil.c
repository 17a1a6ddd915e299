#include "kernels/reference/stencil.h"

#include <stdlib.h>

#include "kernels/reference/line.h"

enum { TASK_TERMS = 1 << 19 }; /* a fraction of a millisecond */

static const int64_t no_frame = INT64_MIN;

/* One frame of the input, or a frame of constant padding if `frame` is HT_PADDING_INDEX. */
struct frame_source {
    struct ht_line_buffer *buffer;
    const struct ht_row_reader *reader;
    int64_t frame;
};

static bool has_failed(const struct ht_row_reader *reader)
{
    return ht_get_status(reader->err) != HT_OK;
}

static void *allocate_bytes(size_t bytes, struct ht_error *err)
{
    void *memory = malloc(bytes);
    if (!memory)
        (void)ht_fail_out_of_memory(err);
    return memory;
}

/* Lines of one frame */

static int64_t map_row_position(const struct ht_line_buffer *buffer, int64_t position)
{
    return buffer->y.edge == HT_WRAP ? position : ht_reference_map_index(&buffer->y, position);
}

static bool is_padding_row(const struct ht_line_buffer *buffer, int64_t position)
{
    return buffer->y.edge == HT_CONSTANT && position == HT_PADDING_INDEX;
}

/* The position of the first row of the window of the output row at `position`. */
static int64_t get_window_top(const struct ht_line_buffer *buffer, int64_t position)
{
    return (buffer->y.edge == HT_WRAP ? position : ht_floor_mod(position, buffer->y.length)) -
           buffer->y.before;
}

/* Points row `y` of the window at the slot for `position`. Returns true if its line is stale. */
static bool assign_line(struct ht_line_buffer *buffer, int y, int64_t position)
{
    const bool is_padding = is_padding_row(buffer, position);
    const int64_t slot =
        is_padding ? buffer->slot_count - 1 : ht_floor_mod(position, buffer->slot_count - 1);
    const int64_t row = is_padding ? HT_PADDING_INDEX : ht_floor_mod(position, buffer->y.length);
    const bool is_stale = buffer->first_rows[slot] != row;
    buffer->first_rows[slot] = row;
    buffer->lines[y] = buffer->slots + slot * buffer->line_doubles;
    return is_stale;
}

/* `position` is the result of map_row_position. */
static void compute_line(struct frame_source source, int64_t position, double *scratch,
                         double *line)
{
    const struct ht_line_buffer *buffer = source.buffer;
    const bool is_padding = is_padding_row(buffer, position);
    if (!is_padding && source.frame == HT_PADDING_INDEX)
        ht_fill_input_row_with_z_padding(buffer, scratch);
    else if (!is_padding)
        source.reader->read_row(source.reader->user, source.frame, position, buffer->input_cols,
                                ht_get_input_row(buffer, scratch));
    if (!has_failed(source.reader))
        ht_compute_line(buffer, is_padding, scratch, line);
}

static void compute_stale_lines(struct frame_source source, int64_t top, int first, int end,
                                double *scratch)
{
    const struct ht_line_buffer *buffer = source.buffer;
    for (const int *y = buffer->stale_rows + first; y < buffer->stale_rows + end; y++)
        compute_line(source, map_row_position(buffer, top + *y), scratch, buffer->lines[*y]);
}

static void load_window(struct frame_source source, int64_t top)
{
    struct ht_line_buffer *buffer = source.buffer;
    int count = 0;
    for (int y = 0; y < buffer->y.size; y++)
        if (assign_line(buffer, y, map_row_position(buffer, top + y)))
            buffer->stale_rows[count++] = y;
    const int64_t line_terms = buffer->method == HT_LINE_BY_DOUBLING
                                   ? 16 * buffer->padded_count
                                   : buffer->cols.count * buffer->x.size;
    if (!source.reader->is_stateless || count * line_terms <= 4 * TASK_TERMS) {
        compute_stale_lines(source, top, 0, count, buffer->scratch);
        return;
    }
    const int lines_per_task = (int)ht_ceil_div(TASK_TERMS, line_terms);
#pragma omp taskloop grainsize(1)
    for (int first = 0; first < count; first += lines_per_task) {
        double *scratch =
            allocate_bytes((size_t)buffer->scratch_doubles * sizeof(double), source.reader->err);
        if (scratch)
            compute_stale_lines(source, top, first, (int)ht_min(first + lines_per_task, count),
                                scratch);
        free(scratch);
    }
}

/* Planes */

static void compute_plane(const struct ht_reference_stencil *self, struct frame_source source,
                          double *plane)
{
    const struct ht_line_buffer *buffer = source.buffer;
    ht_line_buffer_invalidate(buffer);
    for (int64_t i = 0; i < self->plane_lines - 1; i++, plane += buffer->line_doubles) {
        if (buffer->method == HT_LINE_TERMS) {
            const int64_t row = self->input_rows.start + i;
            compute_line(source, buffer->y.edge == HT_WRAP ? row : row % buffer->y.length,
                         buffer->scratch, plane);
            continue;
        }
        const int64_t top = get_window_top(buffer, self->rows.start + i);
        load_window(source, top);
        if (!has_failed(source.reader))
            ht_reduce_lines_along_y(buffer, top, plane);
    }
    if (buffer->method == HT_LINE_TERMS && buffer->y.edge == HT_CONSTANT)
        compute_line(source, HT_PADDING_INDEX, buffer->scratch, plane);
}

/* Returns the offset of `index` in `interval`. If it lies outside, records an error and returns 0.
 */
static int64_t find_offset(struct ht_interval interval, int64_t length, int64_t index,
                           struct ht_error *err)
{
    const int64_t offset = ht_interval_get_offset(interval, length, index);
    if (offset >= 0 && offset < interval.count)
        return offset;
    ht_record_error(err, HT_MISMATCH, "verification failed: a band's input lacks rows or frames");
    return 0;
}

/* Returns the plane for frame `z` of the window of the output's `frame`. */
static double *load_plane(struct ht_reference_stencil *self, const struct ht_row_reader *reader,
                          int64_t frame, int z)
{
    const struct ht_axis *axis = &self->buffer.z;
    const int64_t first = frame - frame % axis->length;
    int64_t source = ht_reference_map_index(axis, frame - first - axis->before + z);
    int64_t slot = self->plane_count - 1;
    if (source != HT_PADDING_INDEX) {
        source += first;
        slot = find_offset(self->input_frames, axis->length, source, reader->err) % slot;
    }
    double *plane = self->planes + slot * self->plane_lines * self->buffer.line_doubles;
    if (self->plane_frames[slot] != source)
        compute_plane(self, (struct frame_source){&self->buffer, reader, source}, plane);
    self->plane_frames[slot] = source;
    return plane;
}

static void load_volume_window(struct ht_reference_stencil *self,
                               const struct ht_row_reader *reader, int64_t frame, int64_t position)
{
    const struct ht_line_buffer *buffer = &self->buffer;
    const int64_t length = buffer->y.length, row = ht_floor_mod(position, length);
    for (int z = 0; z < buffer->z.size; z++) {
        double *plane = load_plane(self, reader, frame, z);
        if (buffer->method != HT_LINE_TERMS)
            buffer->frame_lines[z] =
                plane + find_offset(self->rows, length, row, reader->err) * buffer->line_doubles;
        for (int y = 0; buffer->method == HT_LINE_TERMS && y < buffer->y.size; y++) {
            const int64_t source = ht_reference_map_index(&buffer->y, row - buffer->y.before + y);
            const int64_t line = source == HT_PADDING_INDEX
                                     ? self->plane_lines - 1
                                     : find_offset(self->input_rows, length, source, reader->err);
            buffer->lines[z * buffer->y.size + y] = plane + line * buffer->line_doubles;
        }
    }
}

void ht_reference_stencil_compute_row(struct ht_reference_stencil *self,
                                      const struct ht_row_reader *reader, int64_t frame,
                                      int64_t position, struct ht_row values)
{
    struct ht_line_buffer *buffer = &self->buffer;
    const int64_t top = get_window_top(buffer, position);
    if (buffer->z.size > 1) {
        load_volume_window(self, reader, frame, position);
    } else {
        if (self->frame != frame)
            ht_line_buffer_invalidate(buffer);
        self->frame = frame;
        load_window((struct frame_source){buffer, reader, frame}, top);
    }
    if (has_failed(reader))
        return;
    if (buffer->gap.count == 0) {
        ht_combine_lines(buffer, top, values);
        return;
    }
    double *memory =
        allocate_bytes((size_t)buffer->cols.count * sizeof(struct ht_bounded_value), reader->err);
    if (!memory)
        return;
    const struct ht_row both = ht_row_from_memory(memory, buffer->cols.count, false);
    const int64_t gap_end = ht_interval_get_end(buffer->gap);
    ht_combine_lines(buffer, top, both);
    ht_row_copy(values, both, buffer->gap.start);
    ht_row_copy(ht_row_slice(values, buffer->gap.start), ht_row_slice(both, gap_end),
                buffer->cols.count - gap_end);
    free(memory);
}

/* Set-up */

static size_t set_plane_sizes(struct ht_reference_stencil *self)
{
    const struct ht_line_buffer *buffer = &self->buffer;
    if (buffer->z.size == 1)
        return 0;
    self->plane_count = ht_min(self->input_frames.count, buffer->z.length) + 1;
    self->plane_lines = (buffer->method == HT_LINE_TERMS ? self->input_rows : self->rows).count + 1;
    return (size_t)(self->plane_count * (self->plane_lines * buffer->line_doubles + 1)) *
           sizeof(double);
}

static void invalidate_stencil(struct ht_reference_stencil *self)
{
    self->frame = -1;
    for (int64_t slot = 0; slot < self->plane_count; slot++)
        self->plane_frames[slot] = no_frame;
}

void ht_reference_stencil_open(struct ht_reference_stencil *self, const struct ht_stencil *stencil,
                               struct ht_region region, struct ht_region input,
                               bool has_exact_input, bool has_exact_output, struct ht_error *err)
{
    *self = (struct ht_reference_stencil){
        .frame = -1, .rows = region.rows, .input_frames = input.frames, .input_rows = input.rows};
    ht_line_buffer_open(&self->buffer,
                        ht_line_buffer_set_sizes(&self->buffer, stencil, region.cols,
                                                 has_exact_input, has_exact_output),
                        input.cols, err);
    const size_t bytes = set_plane_sizes(self);
    self->planes = bytes > 0 ? allocate_bytes(bytes, err) : nullptr;
    if (!self->planes)
        return;
    self->plane_frames = (int64_t *)((char *)self->planes + bytes) - self->plane_count;
    invalidate_stencil(self);
}

void ht_reference_stencil_close(struct ht_reference_stencil *self)
{
    ht_line_buffer_close(&self->buffer);
    free(self->planes);
}

void ht_reference_stencil_assume_no_overflow(struct ht_reference_stencil *self)
{
    for (int i = 0; i < self->buffer.stencil->pass_count; i++)
        if (self->buffer.windows[i].max_magnitude > 0) /* otherwise the weights alone overflow */
            self->buffer.windows[i].max_magnitude = INFINITY;
    invalidate_stencil(self);
}

struct ht_stencil_cost
ht_reference_stencil_estimate_cost(const struct ht_stencil *stencil, struct ht_shape output,
                                   struct ht_interval cols, struct ht_shape input,
                                   bool has_exact_input, bool has_exact_output)
{
    struct ht_reference_stencil self = {
        .rows = {0, output.rows}, .input_frames = {0, input.frames}, .input_rows = {0, input.rows}};
    const struct ht_line_buffer *buffer = &self.buffer;
    size_t bytes =
        ht_line_buffer_set_sizes(&self.buffer, stencil, cols, has_exact_input, has_exact_output);
    bytes += set_plane_sizes(&self);
    bytes +=
        buffer->gap.count > 0 ? (size_t)buffer->cols.count * sizeof(struct ht_bounded_value) : 0;
    return (struct ht_stencil_cost){ht_estimate_lines_ns(buffer, output, input), bytes,
                                    (size_t)buffer->scratch_doubles * sizeof(double)};
}
