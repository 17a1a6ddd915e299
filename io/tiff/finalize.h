/* Builds a TIFF file from the tiles in a payload. */
#ifndef HT_IO_TIFF_FINALIZE_H
#define HT_IO_TIFF_FINALIZE_H

#include "io/checkpoint/writer.h"

enum { HT_TIFF_MAX_LEVELS = 32 };

/* One resolution of the output. Level 0 is the array, and each further one halves the last. */
struct ht_tiff_level {
    const struct ht_storage_layout *storage;
    int64_t plane_tile_count, tile_count;
    struct ht_interval *tiles;      /* in the payload's file, plane by plane */
    struct ht_interval *mask_tiles; /* nullptr, or `plane_tile_count` of them */
};

int ht_tiff_finalize(struct ht_writer *writer, struct ht_error *err);

/* Encodes the input's mask for every level, and appends its tiles to `file` at `*end` (mask.c). */
int ht_tiff_append_mask(const struct ht_output_spec *spec, struct ht_tiff_level *levels,
                        int level_count, const struct ht_file *file, int64_t *end,
                        struct ht_error *err);

#endif
