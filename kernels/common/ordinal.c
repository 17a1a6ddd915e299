#include "kernels/common/ordinal.h"

#include <math.h>
#include <string.h>

enum { MAX_TILE_SIDE = 4096 }; /* with a halo, coordinates fit in 15 bits */

static int count_bits(int value)
{
    return 32 - __builtin_clz((unsigned)value | 1);
}

struct ht_rank_tile ht_make_rank_tile(const struct ht_pass *pass, int frames, int rows, int cols)
{
    struct ht_rank_tile tile = {.outputs = {frames, rows, cols},
                                .window = {ht_pass_get_depth(pass), pass->y.size, pass->x.size},
                                .element_count = 1};
    for (int axis = HT_COLS, shift = 0; axis >= 0; axis--) {
        const int length = tile.outputs[axis] + tile.window[axis] - 1;
        tile.strides[axis] = tile.element_count;
        tile.shifts[axis] = shift;
        tile.element_count = (int)ht_min((int64_t)tile.element_count * length, INT32_MAX);
        shift += count_bits(length - 1) + 1;
    }
    return tile;
}

/* A larger tile sorts less halo, but its windows are sparser among its elements, so the pivot moves
 * further: by a random walk in noise, and by a layer of the tile on a slope. */
static double estimate_output_cost(const struct ht_rank_tile *tile, struct ht_ordinal_costs costs)
{
    const int *window = tile->window, *outputs = tile->outputs;
    const int axis = window[HT_ROWS] > 1 ? HT_ROWS : HT_COLS;
    const double members = (double)window[HT_FRAMES] * window[HT_ROWS] * window[HT_COLS];
    const double elements = tile->element_count;
    const double noise_distance = 0.56 * sqrt(members / window[axis]) * elements / members;
    const double slope_distance = 0.5 * elements / (outputs[axis] + window[axis]);
    const double output_rows = (double)outputs[HT_FRAMES] * outputs[HT_ROWS];
    const double rows = elements / tile->strides[HT_ROWS] + output_rows;
    return (elements + costs.row * rows + costs.tile) / output_rows / outputs[HT_COLS] +
           costs.segment * (noise_distance + slope_distance) / 2 / HT_SEGMENT_ELEMENTS;
}

/* Repeatedly lengthens the axis that saves the most for each added element. */
struct ht_rank_tile ht_choose_ordinal_tile(const struct ht_pass *pass, struct ht_shape shape,
                                           struct ht_ordinal_costs costs, int max_elements)
{
    struct ht_rank_tile tile = ht_make_rank_tile(pass, 1, 1, 1), best = tile;
    for (bool has_grown = true; has_grown; tile = best) {
        double best_saving = 0;
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
            int outputs[] = {tile.outputs[0], tile.outputs[1], tile.outputs[2]};
            outputs[axis] =
                (int)ht_min(ht_round_up(outputs[axis] + 1 + outputs[axis] / 8,
                                        axis == HT_COLS && outputs[axis] >= costs.col_multiple / 2
                                            ? costs.col_multiple
                                            : 1),
                            ht_min(HT_ALONG(shape, axis), MAX_TILE_SIDE));
            const struct ht_rank_tile grown =
                ht_make_rank_tile(pass, outputs[0], outputs[1], outputs[2]);
            if (outputs[axis] <= tile.outputs[axis] || grown.element_count > max_elements ||
                (axis != HT_COLS && tile.window[axis] == 1))
                continue;
            const double saving =
                (estimate_output_cost(&tile, costs) - estimate_output_cost(&grown, costs)) /
                (grown.element_count - tile.element_count);
            if (saving > best_saving) {
                best_saving = saving;
                best = grown;
            }
        }
        has_grown = best_saving > 0;
    }
    return tile;
}

struct ht_rank_tile ht_balance_rank_tile(const struct ht_pass *pass,
                                         const struct ht_rank_tile *tile, struct ht_shape shape,
                                         int col_multiple)
{
    int outputs[HT_AXIS_COUNT];
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t length = HT_ALONG(shape, axis);
        const int64_t even = ht_ceil_div(length, ht_ceil_div(length, tile->outputs[axis]));
        outputs[axis] =
            (int)ht_min(ht_round_up(even, axis == HT_COLS ? col_multiple : 1), tile->outputs[axis]);
    }
    return ht_make_rank_tile(pass, outputs[0], outputs[1], outputs[2]);
}

void ht_mark_members(const struct ht_pass *pass, const struct ht_rank_tile *tile,
                     uint8_t *is_member)
{
    memset(is_member, 0, (size_t)ht_get_window_span(tile) + 1);
    for (int i = 0; i < ht_pass_count_chords(pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(pass, i);
        memset(is_member + ht_get_tile_index(tile, chord.z, chord.y, chord.x), 1,
               (size_t)chord.length);
    }
}

int ht_get_max_window_edges(const struct ht_pass *pass, const struct ht_rank_tile *tile, int axis)
{
    if (tile->outputs[axis] == 1)
        return 0;
    return axis == HT_COLS
               ? ht_pass_count_chords(pass)
               : ht_pass_count_members(pass) / (pass->footprint ? 1 : tile->window[axis]);
}

/* Each run of members along `axis` loses its first element, and gains the one after its last. */
int ht_find_window_edges(const struct ht_pass *pass, const struct ht_rank_tile *tile,
                         const uint8_t *is_member, int axis, struct ht_window_edge *edges)
{
    const int stride = tile->strides[axis], span = ht_get_window_span(tile);
    int entering_count = 0, leaving_count = 0;
    for (int i = 0; tile->outputs[axis] > 1 && i < ht_pass_count_chords(pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(pass, i);
        const int start = ht_get_tile_index(tile, chord.z, chord.y, chord.x);
        for (int offset = start; offset < start + chord.length; offset++) {
            if (offset < stride || !is_member[offset - stride])
                edges[leaving_count++].leaving = offset;
            if (offset + stride >= span || !is_member[offset + stride])
                edges[entering_count++].entering = offset + stride;
        }
    }
    return entering_count;
}
