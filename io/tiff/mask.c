/* The internal mask of a converted TIFF: one bit for each pixel, 0 where it is missing. A level
 * takes the first pixel of each block. */
#include <stdlib.h>
#include <string.h>

#include "io/tiff/finalize.h"

enum { MAX_FLAG_BYTES = 8 << 20 };

struct mask_writer {
    const struct ht_file *file;
    int64_t *end;
    struct ht_codec_context *context;
    int64_t tile_rows, tile_cols;
    uint8_t *bits[HT_TIFF_MAX_LEVELS]; /* the current row of tiles of each level, tile by tile */
};

static int64_t get_length(const struct ht_tiff_level *level, int axis_from_end)
{
    return level->storage->layout.dims[level->storage->layout.rank + axis_from_end];
}

static void flush_tiles(struct mask_writer *writer, const struct ht_tiff_level *level,
                        uint8_t *bits, int64_t row, struct ht_error *err)
{
    static const struct ht_codec_chain deflate = {1, {{HT_CODEC_ZLIB, {6}}}};
    const int64_t count = ht_ceil_div(get_length(level, -1), writer->tile_cols);
    const size_t tile_bytes = (size_t)(writer->tile_rows * writer->tile_cols / 8);
    struct ht_bytes encoded;
    for (int64_t i = 0; i < count; i++) {
        if (ht_codec_chain_encode(writer->context, &deflate,
                                  (struct ht_bytes){bits + i * tile_bytes, tile_bytes}, &encoded,
                                  err) != HT_OK ||
            ht_file_write(writer->file, *writer->end, encoded.data, encoded.size, err) != HT_OK)
            return;
        level->mask_tiles[row / writer->tile_rows * count + i] =
            (struct ht_interval){*writer->end, (int64_t)encoded.size};
        *writer->end += (int64_t)encoded.size;
    }
    memset(bits, 0, (size_t)count * tile_bytes);
}

static void add_row(struct mask_writer *writer, const struct ht_tiff_level *level, int level_index,
                    const uint8_t *flags, int64_t row, struct ht_error *err)
{
    const int64_t cols = get_length(level, -1), row_bytes = writer->tile_cols / 8;
    for (int64_t first = 0; first < cols; first += writer->tile_cols) {
        uint8_t *bits = writer->bits[level_index] + first / 8 * writer->tile_rows +
                        row % writer->tile_rows * row_bytes;
        for (int64_t col = 0; col < ht_min(writer->tile_cols, cols - first); col++)
            bits[col / 8] |= (uint8_t)(!flags[(first + col) << level_index] << (7 - col % 8));
    }
    if ((row + 1) % writer->tile_rows == 0 || row + 1 == get_length(level, -2))
        flush_tiles(writer, level, writer->bits[level_index], row, err);
}

int ht_tiff_append_mask(const struct ht_output_spec *spec, struct ht_tiff_level *levels,
                        int level_count, const struct ht_file *file, int64_t *end,
                        struct ht_error *err)
{
    const struct ht_input *input = spec->inputs[0];
    struct ht_source *mask = &input->mask->source;
    const struct ht_axis_map *crop = spec->derivation.changes_grid
                                         ? &spec->derivation.axes[input->layout.rank - 2]
                                         : (struct ht_axis_map[2]){};
    const int64_t rows = get_length(levels, -2), cols = get_length(levels, -1);
    const int64_t *tile_dims = levels->storage->block_dims + spec->layout.rank - 2;
    const int64_t band_rows = ht_clamp(MAX_FLAG_BYTES / cols, 1, rows);
    struct ht_codec_pool *pool = ht_codec_pool_create();
    struct mask_writer writer = {file, end, pool ? ht_codec_pool_acquire(pool) : nullptr,
                                 tile_dims[0], tile_dims[1]};
    uint8_t *flags = malloc((size_t)(band_rows * cols));
    bool is_allocated = flags && writer.context;
    for (int i = 0; i < level_count; i++) {
        levels[i].mask_tiles =
            calloc((size_t)levels[i].plane_tile_count, sizeof *levels[i].mask_tiles);
        writer.bits[i] = calloc((size_t)ht_round_up(get_length(&levels[i], -1), tile_dims[1]) / 8,
                                (size_t)tile_dims[0]);
        is_allocated &= levels[i].mask_tiles && writer.bits[i];
    }
    int status = is_allocated ? HT_OK : ht_fail_out_of_memory(err);
    for (int64_t row = 0; status == HT_OK && row < rows; row++, status = ht_get_status(err)) {
        const struct ht_region band = {
            {0, 1}, {crop[0].start + row, ht_min(band_rows, rows - row)}, {crop[1].start, cols}};
        const struct ht_array_view view = ht_view_make_dense(flags, HT_U8, band);
        if (row % band_rows == 0 && mask->read_reference(mask, &view, err) != HT_OK)
            continue;
        for (int i = 0; i < level_count && row % ((int64_t)1 << i) == 0; i++)
            add_row(&writer, &levels[i], i, flags + row % band_rows * cols, row >> i, err);
    }
    for (int i = 0; i < level_count; i++)
        free(writer.bits[i]);
    free(flags);
    ht_codec_context_release(writer.context);
    ht_codec_pool_free(pool);
    return status;
}
