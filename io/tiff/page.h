/* One directory of a TIFF file: how its samples are stored, and where. A chunk is a tile or a
 * strip.
 */
#ifndef HT_IO_TIFF_PAGE_H
#define HT_IO_TIFF_PAGE_H

#include "io/tiff/library.h"

/* Without padding, so that two can be compared with memcmp. */
struct ht_tiff_encoding {
    uint32_t chunk_rows, chunk_cols;
    uint16_t bits, compression, predictor;
    uint16_t chunk_samples; /* all of a pixel's samples if they are interleaved, else 1 */
    bool is_tiled, is_byte_swapped;
    bool needs_libtiff; /* to decode it */
    bool has_absent_chunks;
};

struct ht_tiff_page {
    int64_t rows, cols, samples;
    enum ht_dtype dtype;
    struct ht_tiff_encoding encoding;
    uint32_t subfile_type;
    uint32_t file_index;
    int64_t directory_offset;
    /* For one of several planes that follow a single directory, its distance from the first. */
    int64_t data_shift;
    /* The byte range of each chunk; an absent one has a count of 0. Adjacent uncompressed strips
     * are merged into one for each sample. */
    struct ht_interval *chunks;
    int64_t chunk_count;
};

/* Describes the handle's current directory. Fails if its samples cannot be read, or lie past the
 * end of the file. The caller frees `page->chunks`, even after a failure. */
int ht_tiff_read_page(struct ht_tiff_handle *handle, struct ht_tiff_page *page,
                      struct ht_error *err);

/* The encoding as libtiff presents it, without `needs_libtiff` and `has_absent_chunks`. */
struct ht_tiff_encoding ht_tiff_get_encoding(const struct ht_tiff_handle *handle);

/* Of one row of a chunk, before compression. */
static inline int64_t ht_tiff_get_row_bytes(const struct ht_tiff_encoding *encoding)
{
    return ht_ceil_div((int64_t)encoding->chunk_cols * encoding->chunk_samples * encoding->bits, 8);
}

/* The index of the chunk that holds an element. */
static inline int64_t ht_tiff_find_chunk(const struct ht_tiff_page *page,
                                         const struct ht_tiff_encoding *encoding, int64_t sample,
                                         int64_t row, int64_t col)
{
    const int64_t plane = sample / encoding->chunk_samples;
    return (plane * ht_ceil_div(page->rows, encoding->chunk_rows) + row / encoding->chunk_rows) *
               ht_ceil_div(page->cols, encoding->chunk_cols) +
           col / encoding->chunk_cols;
}

/* The name that --compress and `info` use, or libtiff's. */
const char *ht_tiff_get_compression_name(uint16_t compression);

#endif
