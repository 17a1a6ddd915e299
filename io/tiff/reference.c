/* Reading through libtiff: for verification, and for the codecs that only libtiff has. Each thread
 * has a handle of its own. */
#include <inttypes.h>
#include <stdlib.h>

#include "io/tiff/array.h"

enum { MAX_RAW_BYTES = 256 << 10 }; /* of uncompressed rows that are read at once */

struct ht_tiff_reference_reader {
    struct ht_tiff_reference_reader *next_idle;
    struct ht_tiff_handle handle;
    const struct ht_tiff_page *page; /* the current directory's, or nullptr */
    struct ht_tiff_encoding encoding;
    struct ht_codec_buffer buffer;
    int64_t chunk; /* the compressed chunk that `buffer` holds, or -1 */
};

/* Rows and columns within one chunk, of consecutive samples, and their destination. */
struct block {
    struct ht_interval samples, rows, cols;
    char *data;
    const int64_t *strides; /* by sample, row and column */
};

static bool select_page(struct ht_tiff_reference_reader *reader, const struct ht_tiff_array *array,
                        const struct ht_tiff_page *page, struct ht_error *err)
{
    if (reader->page == page)
        return true;
    reader->page = nullptr;
    reader->chunk = -1;
    ht_tiff_handle_close(&reader->handle);
    if (ht_tiff_handle_open(&reader->handle, array->paths[page->file_index], err) != HT_OK ||
        ht_tiff_read_directory(&reader->handle, page->directory_offset, err) != HT_OK)
        return false;
    reader->encoding = ht_tiff_get_encoding(&reader->handle);
    if (reader->encoding.compression == COMPRESSION_JPEG)
        TIFFSetField(reader->handle.tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    if (reader->encoding.bits != page->encoding.bits || !reader->encoding.chunk_rows ||
        reader->encoding.chunk_cols != page->encoding.chunk_cols ||
        reader->encoding.chunk_samples != page->encoding.chunk_samples)
        return ht_tiff_report_error(&reader->handle, "it changed while it was being read", err) ==
               HT_OK;
    reader->page = page;
    return true;
}

/* libtiff would load a whole strip for any row of it. */
static const uint8_t *read_raw_rows(struct ht_tiff_reference_reader *reader, uint32_t chunk,
                                    struct ht_interval range)
{
    TIFF *tiff = reader->handle.tiff;
    uint8_t *data = ht_codec_buffer_reserve(&reader->buffer, (size_t)range.count);
    const int64_t offset = (int64_t)TIFFGetStrileOffset(tiff, chunk) + reader->page->data_shift;
    if (!data || !ht_tiff_read_bytes(&reader->handle, offset + range.start, data, range.count))
        return nullptr;
    uint16_t fill_order;
    if (TIFFGetField(tiff, TIFFTAG_FILLORDER, &fill_order) && fill_order != FILLORDER_MSB2LSB)
        TIFFReverseBits(data, range.count);
    const int bits = TIFFIsByteSwapped(tiff) ? reader->encoding.bits : 0;
    if (bits == 16)
        TIFFSwabArrayOfShort((uint16_t *)data, range.count / 2);
    else if (bits == 32)
        TIFFSwabArrayOfLong((uint32_t *)data, range.count / 4);
    else if (bits == 64)
        TIFFSwabArrayOfLong8((uint64_t *)data, range.count / 8);
    return data;
}

/* Returns the first of the decoded rows, or nullptr. */
static const uint8_t *read_rows(struct ht_tiff_reference_reader *reader, uint32_t chunk,
                                struct ht_interval rows)
{
    const struct ht_tiff_encoding *encoding = &reader->encoding;
    const int64_t row_bytes = ht_tiff_get_row_bytes(encoding);
    const int64_t skipped_rows = rows.start % encoding->chunk_rows;
    if (encoding->compression == COMPRESSION_NONE)
        return read_raw_rows(
            reader, chunk, (struct ht_interval){skipped_rows * row_bytes, rows.count * row_bytes});
    if (reader->chunk != chunk) {
        const int64_t bytes = row_bytes * ht_min(encoding->chunk_rows,
                                                 reader->page->rows - rows.start + skipped_rows);
        auto read = encoding->is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
        reader->chunk = -1;
        if (!ht_codec_buffer_reserve(&reader->buffer, (size_t)bytes) ||
            read(reader->handle.tiff, chunk, reader->buffer.data, bytes) != bytes ||
            *reader->handle.message)
            return nullptr;
        reader->chunk = chunk;
    }
    return reader->buffer.data + skipped_rows * row_bytes;
}

static void copy_packed_samples(const struct ht_tiff_reference_reader *reader, const uint8_t *rows,
                                int64_t first_sample, const struct block *block)
{
    const struct ht_tiff_encoding *encoding = &reader->encoding;
    const enum ht_dtype dtype = reader->page->dtype;
    for (int64_t row = 0; row < block->rows.count; row++, rows += ht_tiff_get_row_bytes(encoding))
        for (int64_t col = 0; col < block->cols.count; col++)
            for (int64_t sample = 0; sample < block->samples.count; sample++) {
                int64_t bit =
                    (first_sample + col * encoding->chunk_samples + sample) * encoding->bits;
                int64_t value = 0;
                for (int i = 0; i < encoding->bits; i++, bit++) {
                    const int digit = rows[bit / 8] >> (7 - bit % 8) & 1;
                    value = 2 * value + (i == 0 && !ht_dtype_is_unsigned(dtype) ? -digit : digit);
                }
                memcpy(block->data + sample * block->strides[0] + row * block->strides[1] +
                           col * block->strides[2],
                       &value, ht_dtype_get_size(dtype));
            }
}

static bool read_block(struct ht_tiff_reference_reader *reader, const struct ht_chunk_store *store,
                       const struct block *block, struct ht_error *err)
{
    const struct ht_tiff_encoding *encoding = &reader->encoding;
    const int64_t width = (int64_t)ht_dtype_get_size(store->dtype);
    const int64_t counts[] = {block->samples.count, block->rows.count, block->cols.count};
    const uint32_t chunk = (uint32_t)ht_tiff_find_chunk(
        reader->page, encoding, block->samples.start, block->rows.start, block->cols.start);
    int has_failed;
    if (TIFFGetStrileByteCountWithErr(reader->handle.tiff, chunk, &has_failed) == 0 &&
        !has_failed) {
        ht_copy_strided(3, counts, (size_t)width, block->data, block->strides,
                        (const char *)&store->fill_element, (int64_t[3]){});
        return true;
    }
    const uint8_t *rows = has_failed ? nullptr : read_rows(reader, chunk, block->rows);
    if (!rows) {
        ht_record_error(err, HT_FAILED, "cannot read %s %" PRIu32 " of %s: %s",
                        encoding->is_tiled ? "tile" : "strip", chunk, reader->handle.path,
                        *reader->handle.message ? reader->handle.message
                                                : "it is truncated, or too large for the memory");
        reader->page = nullptr;
        return false;
    }
    const int64_t first_sample =
        block->cols.start % encoding->chunk_cols * encoding->chunk_samples +
        block->samples.start % encoding->chunk_samples;
    if (encoding->bits != 8 * width)
        copy_packed_samples(reader, rows, first_sample, block);
    else
        ht_copy_strided(
            3, counts, (size_t)width, block->data, block->strides,
            (const char *)rows + first_sample * width,
            (int64_t[]){width, ht_tiff_get_row_bytes(encoding), encoding->chunk_samples * width});
    return true;
}

/* Returns the part of `whole` from `start` to the end of its chunk. */
static struct ht_interval clip_to_chunk(struct ht_interval whole, int64_t start, int64_t length)
{
    return (struct ht_interval){
        start, ht_min(ht_interval_get_end(whole) - start, length - start % length)};
}

/* `whole` may span many chunks of the reader's page. */
static bool read_page(struct ht_tiff_reference_reader *reader, const struct ht_chunk_store *store,
                      const struct block *whole, struct ht_error *err)
{
    const struct ht_tiff_encoding *encoding = &reader->encoding;
    const int64_t max_rows = encoding->compression == COMPRESSION_NONE
                                 ? ht_max(1, MAX_RAW_BYTES / ht_tiff_get_row_bytes(encoding))
                                 : INT64_MAX;
    struct block block = *whole;
    for (int64_t row = whole->rows.start; row < ht_interval_get_end(whole->rows);
         row += block.rows.count) {
        block.rows = clip_to_chunk(whole->rows, row, encoding->chunk_rows);
        block.rows.count = ht_min(block.rows.count, max_rows);
        for (int64_t col = whole->cols.start; col < ht_interval_get_end(whole->cols);
             col += block.cols.count) {
            block.cols = clip_to_chunk(whole->cols, col, encoding->chunk_cols);
            block.data = whole->data + (row - whole->rows.start) * whole->strides[1] +
                         (col - whole->cols.start) * whole->strides[2];
            if (ht_get_status(err) != HT_OK || !read_block(reader, store, &block, err))
                return false;
        }
    }
    return true;
}

static void read_planes(struct ht_tiff_reference_reader *reader, const struct ht_tiff_array *array,
                        const struct ht_hyperslab *slab, struct ht_error *err)
{
    const int row_axis = array->layout.rank - 2, sample_axis = row_axis - 1;
    const int64_t samples = array->pages->samples;
    const int64_t strides[] = {row_axis ? slab->strides[sample_axis] : 0, slab->strides[row_axis],
                               slab->strides[row_axis + 1]};
    int64_t index[HT_MAX_RANK];
    memcpy(index, slab->start, sizeof index);
    char *data = slab->data;
    do {
        const int64_t plane = ht_tiff_array_get_plane(array, index);
        const struct ht_tiff_page *page = &array->pages[plane / samples];
        /* Interleaved samples are copied together, so that each chunk is decoded once. */
        const bool is_interleaved = sample_axis >= 0 && page->encoding.chunk_samples > 1;
        if (is_interleaved && index[sample_axis] > slab->start[sample_axis])
            continue;
        const struct block block = {
            {plane % samples, is_interleaved ? slab->count[sample_axis] : 1},
            {slab->start[row_axis], slab->count[row_axis]},
            {slab->start[row_axis + 1], slab->count[row_axis + 1]},
            data,
            strides};
        if (!select_page(reader, array, page, err) ||
            !read_page(reader, &array->store, &block, err))
            return;
    } while (ht_tiff_advance_plane(slab, row_axis, index, &data));
}

void ht_tiff_read_reference(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                            struct ht_error *error)
{
    struct ht_tiff_array *array = (struct ht_tiff_array *)store;
    const bool is_serial = store->reference_read_bytes > 2 * (size_t)HT_MAX_SMALL_CHUNK_BYTES;
    pthread_mutex_lock(&array->mutex);
    struct ht_tiff_reference_reader *reader = array->idle_readers;
    array->idle_readers = reader ? reader->next_idle : nullptr;
    if (!is_serial)
        pthread_mutex_unlock(&array->mutex);
    reader = reader ? reader : calloc(1, sizeof *reader);
    if (reader)
        read_planes(reader, array, slab, error);
    else
        (void)ht_fail_out_of_memory(error);
    if (!is_serial)
        pthread_mutex_lock(&array->mutex);
    if (reader) {
        reader->next_idle = array->idle_readers;
        array->idle_readers = reader;
    }
    pthread_mutex_unlock(&array->mutex);
}

void ht_tiff_free_reference_readers(struct ht_tiff_array *array)
{
    while (array->idle_readers) {
        struct ht_tiff_reference_reader *reader = array->idle_readers;
        array->idle_readers = reader->next_idle;
        ht_tiff_handle_close(&reader->handle);
        free(reader->buffer.data);
        free(reader);
    }
}
