#include "kernels/cpu/vector/real/frames.h"

enum {
    CACHED_BYTES = 3 << 19,     /* the ring of one layer stays in a server core's L2 */
    MAX_BUFFER_BYTES = 8 << 20, /* above this, memory costs more than recomputed halos */
    MAX_TILE_ROWS = 256
};

static const struct ht_pass *get_pass(const struct ht_frame_ring *ring)
{
    return ring->window.strip.call->pass;
}

static int count_layers(const struct ht_frame_ring *ring)
{
    return get_pass(ring)->skips_missing ? HT_LAYER_COUNT : 1;
}

/* Every tile filters its halo rows along x, so a tall window needs a tall tile, even if the ring
 * then exceeds the cache. The result is independent of the call, so scratch grows with its width.
 */
static int choose_tile_rows(const struct ht_frame_ring *ring)
{
    const struct ht_pass *pass = get_pass(ring);
    const int64_t cols = ht_min(ht_round_up(pass->x.length, STEP_COLS),
                                ht_strip_get_max_cols(pass, ring->window.capacity));
    const int64_t row_bytes = ring->capacity * cols * (int64_t)sizeof(element);
    const int64_t rows =
        ht_clamp(2 * (pass->y.size - 1), ht_min(CACHED_BYTES / row_bytes, MAX_TILE_ROWS),
                 MAX_BUFFER_BYTES / row_bytes);
    return (int)ht_round_up(ht_clamp(rows, 1, pass->y.length), ring->window.group_rows);
}

void ht_frame_ring_init(struct ht_frame_ring *ring, int group_frames)
{
    struct ht_column_strip *strip = &ring->window.strip;
    struct ht_pass_call *call = strip->call;
    const struct ht_axis *z = &call->pass->z;
    if (!ht_pass_filters_z(call->pass))
        return;
    const int span = z->size + group_frames - 1;
    ring->group_frames = group_frames;
    ring->capacity = (int)ht_min(span, z->length);
    ring->tile_rows = choose_tile_rows(ring);
    ring->row_pitch =
        ht_min(strip->max_cols, ht_round_up(call->cols + strip->alignment - 1, LANES));
    ring->plane_pitch = choose_pitch(ring->tile_rows * ring->row_pitch);
    ring->planes = ht_allocate_scratch(
        call, ht_ring_count_rows(ring->capacity, count_layers(ring)) * ring->plane_pitch,
        sizeof(element));
    ring->slots = ht_allocate_scratch(call, ring->capacity + 1, sizeof *ring->slots);
    for (int layer = 0; layer < count_layers(ring); layer++) {
        ring->offsets[layer] = ht_allocate_scratch(call, span, sizeof(ptrdiff_t));
        ring->results[layer] =
            ht_allocate_scratch(call, group_frames * ring->window.result_pitch, sizeof(element));
    }
    strip->can_stream = ring->can_write_output && ht_can_stream_results(&ring->window) &&
                        call->out && call->out->frame_stride % LINE_ELEMENTS == 0;
}

/* Input frames */

static element *get_plane(const struct ht_frame_ring *ring, int index)
{
    return ring->planes + index * ring->plane_pitch;
}

static void fill_valid_rows(const struct ht_frame_ring *ring, element *rows, int64_t count)
{
    for (int64_t i = 0; i < count * ring->row_pitch; i += LANES)
        store_vector(rows + i, splat_element(ring->frame_weight));
}

/* A plane has a validity layer only from the moment that one of its windows has a missing value. */
static void store_group(struct ht_sliding_window *window)
{
    const struct ht_frame_ring *ring = (const struct ht_frame_ring *)window;
    struct ht_ring_slot *slot = &ring->slots[ring->slot];
    const int64_t row = window->first_row - ring->first_row, start = row * ring->row_pitch;
    struct ht_result_rows rows = {get_plane(ring, ring->slot) + start, ring->row_pitch};
    window->operations->combine_rows(window, HT_VALUES, rows);
    if (count_layers(ring) > 1 && (window->has_missing || slot->has_missing)) {
        element *validity = get_plane(ring, ht_ring_get_validity_row(ring->capacity, ring->slot));
        rows.elements = validity + start;
        if (!slot->has_missing)
            fill_valid_rows(ring, validity, row);
        if (window->has_missing)
            window->operations->combine_rows(window, HT_VALIDITY, rows);
        else
            fill_valid_rows(ring, rows.elements, window->rows);
    }
    slot->has_missing |= window->has_missing;
}

/* While one frame is filtered, the next is prefetched, and so is the output that it completes. */
static void prefetch_next_frame(struct ht_frame_ring *ring, int64_t position,
                                struct ht_interval depths)
{
    struct ht_column_strip *strip = &ring->window.strip;
    const struct ht_pass *pass = get_pass(ring);
    const int64_t frame = strip->frame, completed = position + pass->z.before - pass->z.size + 1;
    const int64_t z = ht_clamp(completed, depths.start, ht_interval_get_end(depths) - 1);
    strip->frame += z - depths.start;
    strip->frame_shift = position + 1 - z;
    ht_strip_set_prefetch_rows(strip, ht_max(0, ring->rows.start - pass->y.before),
                               ring->rows.start, (int)ring->rows.count + pass->y.size - 1);
    strip->prefetcher.output.rows =
        z == completed ? ht_min(strip->prefetcher.output.rows, ring->rows.count) : 0;
    strip->frame = frame;
}

/* Returns the slot of the frame at `position` along z. The strip's frame is at `depths.start`. */
static int load_plane(struct ht_frame_ring *ring, int64_t position, struct ht_interval depths)
{
    int64_t key;
    const int slot = ht_ring_find_slot(&get_pass(ring)->z, ring->capacity, position, &key);
    if (ring->slots[slot].key == key)
        return slot;
    ring->slots[slot] = (struct ht_ring_slot){key, false};
    ring->slot = slot;
    prefetch_next_frame(ring, position, depths);
    ring->window.strip.frame_shift = position - depths.start;
    ht_window_run_rows(&ring->window, ring->rows, store_group);
    return slot;
}

/* Returns true if a plane of the group has missing values. */
static bool load_group(struct ht_frame_ring *ring, struct ht_line_group group,
                       struct ht_interval depths)
{
    const struct ht_axis *z = &get_pass(ring)->z;
    bool has_missing = false;
    for (int i = 0; i < z->size + ring->group_frames - 1; i++) {
        const int64_t position = group.first - z->before + ht_min(i, z->size + group.count - 2);
        const int slot = load_plane(ring, position, depths);
        const bool is_valid = !ring->slots[slot].has_missing;
        has_missing |= !is_valid;
        ring->offsets[HT_VALUES][i] = slot * ring->plane_pitch;
        if (count_layers(ring) > 1)
            ring->offsets[HT_VALIDITY][i] =
                ht_ring_get_validity_row(ring->capacity, is_valid ? HT_ALL_VALID : slot) *
                ring->plane_pitch;
    }
    if (has_missing && count_layers(ring) > 1 && !ring->has_valid_plane) {
        fill_valid_rows(ring,
                        get_plane(ring, ht_ring_get_validity_row(ring->capacity, HT_ALL_VALID)),
                        ring->tile_rows);
        ring->has_valid_plane = true;
    }
    return has_missing;
}

/* Output frames. The strip's frame is the group's first, which may precede the output. */

static void combine_layer(struct ht_frame_ring *ring, enum ht_layer layer,
                          struct ht_line_group group, struct ht_result_rows results)
{
    group.elements = ring->planes + group.tile_row * ring->row_pitch;
    group.offsets = ring->offsets[layer];
    ring->combine_frames(ring, layer, group, results);
}

static void write_final_row(struct ht_frame_ring *ring, struct ht_line_group group, int64_t row)
{
    struct ht_column_strip *strip = &ring->window.strip;
    const struct ht_array_view *out = strip->call->out;
    struct ht_result_rows rows = {ring->results[HT_VALUES], ring->window.result_pitch, true, false};
    if (!strip->stages)
        rows = (struct ht_result_rows){ht_strip_get_elements(strip, out, row), out->frame_stride,
                                       true, strip->streams};
    combine_layer(ring, HT_VALUES, group, rows);
    for (int i = 0; strip->call->statistics && i < group.count; i++, strip->frame++)
        ht_row_add_statistics(strip, row, strip->stages ? rows.elements + i * rows.pitch : nullptr);
}

static void write_row(struct ht_frame_ring *ring, struct ht_line_group group, int64_t row,
                      int skipped_frames, int layers)
{
    struct ht_column_strip *strip = &ring->window.strip;
    const int64_t pitch = ring->window.result_pitch;
    for (int layer = 0; layer < layers; layer++)
        combine_layer(ring, layer, group, (struct ht_result_rows){ring->results[layer], pitch});
    strip->frame += skipped_frames;
    for (int i = skipped_frames; i < group.count; i++, strip->frame++) {
        const int64_t start = i * pitch + strip->skipped_cols;
        ring->window.operations->write_row(strip, row, ring->results[HT_VALUES] + start,
                                           layers > 1 ? ring->results[HT_VALIDITY] + start
                                                      : nullptr);
    }
}

static void write_group(struct ht_frame_ring *ring, struct ht_line_group group,
                        struct ht_interval depths, bool has_missing)
{
    struct ht_column_strip *strip = &ring->window.strip;
    const int64_t frame = strip->frame;
    const int skipped_frames = (int)ht_max(0, depths.start - group.first);
    const bool is_final = ring->can_write_output && ht_can_bypass_write_row(strip) &&
                          !has_missing && skipped_frames == 0 && group.count == ring->group_frames;
    const int64_t operations = strip->cols * group.count * get_pass(ring)->z.size;
    for (int64_t row = ring->rows.start; row < ht_interval_get_end(ring->rows) &&
                                         !ht_cpu_should_stop(strip->call->context, operations);
         row++) {
        group.tile_row = (int)(row - ring->first_row);
        strip->frame = frame + group.first - depths.start;
        if (is_final)
            write_final_row(ring, group, row);
        else
            write_row(ring, group, row, skipped_frames, has_missing ? count_layers(ring) : 1);
    }
    strip->frame = frame;
}

static void run_tile(struct ht_frame_ring *ring, struct ht_interval depths)
{
    const struct ht_column_strip *strip = &ring->window.strip;
    const int64_t end = ht_interval_get_end(depths);
    ht_ring_clear_slots(ring->slots, ring->capacity);
    for (struct ht_line_group group = {.first = depths.start - depths.start % strip->alignment,
                                       .is_first = true};
         group.first < end && !strip->call->context->stopped; group.first += ring->group_frames) {
        group.count = (int)ht_min(ring->group_frames, end - group.first);
        write_group(ring, group, depths, load_group(ring, group, depths));
        group.is_first = false;
    }
}

void ht_frame_ring_run(struct ht_frame_ring *ring)
{
    struct ht_column_strip *strip = &ring->window.strip;
    if (!ht_pass_filters_z(get_pass(ring))) {
        ht_window_run(&ring->window);
        return;
    }
    const struct ht_region region = strip->call->out->region;
    const int64_t depth = get_pass(ring)->z.length, end = ht_interval_get_end(region.rows);
    const struct ht_interval depths = {region.frames.start % depth,
                                       ht_min(region.frames.count, depth)};
    const int64_t first = region.rows.start - region.rows.start % strip->alignment;
    const int64_t tile_rows =
        ht_round_up(ht_ceil_div(end - first, ht_ceil_div(end - first, ring->tile_rows)),
                    ring->window.group_rows);
    strip->frame_step = depths.count;
    ring->has_valid_plane = false;
    while (ht_strip_advance(strip))
        for (ring->first_row = first; ring->first_row < end; ring->first_row += tile_rows) {
            ring->rows = ht_interval_intersect((struct ht_interval){ring->first_row, tile_rows},
                                               region.rows);
            run_tile(ring, depths);
        }
}
