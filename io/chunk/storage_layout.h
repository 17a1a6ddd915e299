/* The storage layout of an output: contiguous, or chunked with a codec chain. No I/O. */
#ifndef HT_IO_CHUNK_STORAGE_LAYOUT_H
#define HT_IO_CHUNK_STORAGE_LAYOUT_H

#include "io/codec/codec.h"
#include "io/output.h"

struct ht_storage_layout {
    struct ht_layout layout;
    enum ht_dtype dtype;
    bool is_chunked;
    /* The chunk shape. If contiguous, the smallest efficient write. */
    int64_t block_dims[HT_MAX_RANK];
    struct ht_codec_chain codecs;
    /* Adds levels that halve the last two axes, rounding up, until they fit one chunk. */
    bool has_pyramid;
    /* For a directory of files: the elements that each file holds, which are whole chunks, and what
     * separates the coordinates in its name. Otherwise zeros. */
    int64_t file_dims[HT_MAX_RANK];
    char key_separator;
    int format_version; /* for a format that writes several */
};

static inline bool ht_storage_layout_is_directory(const struct ht_storage_layout *storage)
{
    return storage->key_separator != 0;
}

/* Sets HDF5's defaults, which a format may then change. */
int ht_storage_layout_init(struct ht_storage_layout *storage, const struct ht_output_spec *spec,
                           struct ht_error *err);
/* Sets `block_dims` from --chunks, or to the default chunk shape. */
void ht_storage_layout_choose_chunks(struct ht_storage_layout *storage,
                                     const struct ht_write_options *options);
/* Fails if a chunk is too large, or cannot be halved for a pyramid. */
int ht_storage_layout_check(const struct ht_storage_layout *storage, struct ht_error *err);

struct ht_shape ht_storage_layout_get_block_shape(const struct ht_storage_layout *storage);
/* Both are sizes before compression. */
int64_t ht_storage_layout_get_block_bytes(const struct ht_storage_layout *storage);
int64_t ht_storage_layout_get_total_bytes(const struct ht_storage_layout *storage);

size_t ht_get_max_encoded_chunk_bytes(const struct ht_storage_layout *storage);

/* Returns the outermost or innermost index of the frames that is longer than 1, or -1. */
int ht_find_frame_axis(const struct ht_layout *layout, bool is_innermost);

/* ---- Chunk regions ----
 *
 * Journals name a chunk by a region. The frames of a chunk need not be consecutive, so that region
 * numbers frames chunk by chunk instead. Both numberings agree on every region of whole chunks. */

/* Sets the `start` and `count` of the chunk that contains the first element of `region`. */
void ht_storage_layout_locate_chunk(const struct ht_storage_layout *storage,
                                    struct ht_region region, struct ht_hyperslab *chunk);
/* The inverse, from the coordinates of a chunk's first element. */
struct ht_region ht_storage_layout_get_chunk_region(const struct ht_storage_layout *storage,
                                                    const int64_t *origin);

#endif
