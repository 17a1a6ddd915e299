/* A region of an array in a temporary file that has no name, so that no failure leaves it behind.
 * It is written in bands of one shape and read in bands of another: each written band is one byte
 * range, divided into tiles that fit both. */
#ifndef HT_IO_TILE_FILE_H
#define HT_IO_TILE_FILE_H

#include "io/util/file.h"
#include "kernels/core/region.h"

enum { HT_MAX_TILE_BYTES = 1 << 20, HT_TILE_FILE_THREAD_BYTES = HT_WINDOW_RESIDENT_BYTES };

struct ht_tiling {
    enum ht_dtype dtype;
    struct ht_region region;
    int64_t volume_frames; /* bands restart after this many frames */
    struct ht_shape band, tile;
};

struct ht_tile_file {
    struct ht_file file;
    struct ht_tiling tiling;
};

/* In the directory of `neighbor_path`; 0 if that is unknown. */
double ht_tile_file_get_free_bytes(const char *neighbor_path);

/* Creates the file in that directory. Close it even after a failure. */
int ht_tile_file_create(struct ht_tile_file *file, const char *neighbor_path,
                        struct ht_tiling tiling, struct ht_error *err);

/* Reads any part of the region, or writes one band, in OpenMP tasks. */
int ht_tile_file_transfer(const struct ht_tile_file *file, const struct ht_array_view *view,
                          bool is_write, struct ht_error *err);

void ht_tile_file_close(struct ht_tile_file *file); /* accepts a closed file */

#endif
