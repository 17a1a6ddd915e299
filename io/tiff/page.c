#include "io/tiff/page.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/codec/codec.h"

static constexpr double max_chunk_bytes = 0x1p40;

static uint16_t get_short(const struct ht_tiff_handle *handle, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(handle->tiff, tag, &value);
    return value;
}

static uint32_t get_long(const struct ht_tiff_handle *handle, uint32_t tag)
{
    uint32_t value = 0;
    TIFFGetFieldDefaulted(handle->tiff, tag, &value);
    return value;
}

static bool has_predictor_tag(uint16_t compression)
{
    return compression == COMPRESSION_LZW || compression == COMPRESSION_ADOBE_DEFLATE ||
           compression == COMPRESSION_ZSTD || compression == COMPRESSION_LZMA;
}

const char *ht_tiff_get_compression_name(uint16_t compression)
{
    static const struct {
        uint16_t compression;
        const char *name;
    } names[] = {{COMPRESSION_LZW, "lzw"},   {COMPRESSION_ADOBE_DEFLATE, "gzip"},
                 {COMPRESSION_ZSTD, "zstd"}, {33003, "JPEG 2000"},
                 {33005, "JPEG 2000"},       {34712, "JPEG 2000"},
                 {50002, "JPEG XL"},         {52546, "JPEG XL"}};
    for (int i = 0; i < HT_COUNT(names); i++)
        if (names[i].compression == compression)
            return names[i].name;
    const TIFFCodec *codec = TIFFFindCODEC(compression);
    return codec ? codec->name : "unknown";
}

struct ht_tiff_encoding ht_tiff_get_encoding(const struct ht_tiff_handle *handle)
{
    const bool is_tiled = TIFFIsTiled(handle->tiff);
    uint16_t compression = get_short(handle, TIFFTAG_COMPRESSION);
    compression = compression == COMPRESSION_DEFLATE ? COMPRESSION_ADOBE_DEFLATE : compression;
    return (struct ht_tiff_encoding){
        .chunk_rows = is_tiled ? get_long(handle, TIFFTAG_TILELENGTH)
                               : (uint32_t)ht_min(get_long(handle, TIFFTAG_ROWSPERSTRIP),
                                                  get_long(handle, TIFFTAG_IMAGELENGTH)),
        .chunk_cols = get_long(handle, is_tiled ? TIFFTAG_TILEWIDTH : TIFFTAG_IMAGEWIDTH),
        .bits = get_short(handle, TIFFTAG_BITSPERSAMPLE),
        .compression = compression,
        .predictor = has_predictor_tag(compression) && TIFFIsCODECConfigured(compression)
                         ? get_short(handle, TIFFTAG_PREDICTOR)
                         : PREDICTOR_NONE,
        .chunk_samples = get_short(handle, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG
                             ? get_short(handle, TIFFTAG_SAMPLESPERPIXEL)
                             : 1,
        .is_tiled = is_tiled,
        .is_byte_swapped = TIFFIsByteSwapped(handle->tiff)};
}

/* Writers disagree on the byte order of 24-bit samples. */
static int find_dtype(const struct ht_tiff_handle *handle, struct ht_tiff_page *page,
                      struct ht_error *err)
{
    const int bits = page->encoding.bits, format = get_short(handle, TIFFTAG_SAMPLEFORMAT);
    const int size_index = bits <= 8 ? 0 : bits <= 16 ? 1 : bits <= 32 ? 2 : 3;
    const bool is_whole = bits == 8 << size_index, is_float = format == SAMPLEFORMAT_IEEEFP;
    if (format == SAMPLEFORMAT_COMPLEXINT || format == SAMPLEFORMAT_COMPLEXIEEEFP)
        return ht_fail(err, HT_FAILED, "%s holds complex numbers, which halotile does not filter",
                       handle->path);
    if (is_float ? !is_whole || bits == 8 : bits == 0 || bits == 24 || (bits > 32 && !is_whole))
        return ht_fail(err, HT_FAILED,
                       "%s has %d-bit %s samples, which halotile does not read; convert it with: "
                       "gdal_translate -ot Float64 -co NBITS=64 %s out.tif",
                       handle->path, bits, is_float ? "floating-point" : "integer", handle->path);
    const int predictor = page->encoding.predictor;
    if (predictor != PREDICTOR_NONE && !(predictor == PREDICTOR_HORIZONTAL && is_whole) &&
        !(predictor == PREDICTOR_FLOATINGPOINT && is_float))
        return ht_fail(err, HT_FAILED, "%s uses predictor %d, which libtiff lacks for its samples",
                       handle->path, predictor);
    page->dtype = (enum ht_dtype)(is_float ? HT_F16 + size_index - 1
                                           : 2 * size_index + (format == SAMPLEFORMAT_INT));
    return HT_OK;
}

static int check_storage(const struct ht_tiff_handle *handle, const struct ht_tiff_page *page,
                         struct ht_error *err)
{
    const struct ht_tiff_encoding *encoding = &page->encoding;
    const uint16_t compression = encoding->compression;
    uint16_t photometric = 0, subsampling[2] = {1, 1};
    TIFFGetField(handle->tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    if (photometric == PHOTOMETRIC_YCBCR &&
        (compression != COMPRESSION_JPEG || encoding->chunk_samples == 1))
        TIFFGetFieldDefaulted(handle->tiff, TIFFTAG_YCBCRSUBSAMPLING, &subsampling[0],
                              &subsampling[1]);
    if (!TIFFIsCODECConfigured(compression))
        return ht_fail(err, HT_FAILED,
                       "%s uses compression %u (%s), a codec that libtiff lacks; convert it with: "
                       "gdal_translate -co COMPRESS=ZSTD %s out.tif",
                       handle->path, compression, ht_tiff_get_compression_name(compression),
                       handle->path);
    if (subsampling[0] * subsampling[1] != 1 || photometric == PHOTOMETRIC_LOGL ||
        photometric == PHOTOMETRIC_LOGLUV)
        return ht_fail(err, HT_FAILED,
                       "%s holds %s, which halotile does not read; convert it with: gdal_translate "
                       "%s out.tif",
                       handle->path,
                       photometric == PHOTOMETRIC_YCBCR ? "subsampled YCbCr" : "LogLuv colours",
                       handle->path);
    if (get_long(handle, TIFFTAG_IMAGEDEPTH) > 1)
        return ht_fail(err, HT_FAILED,
                       "%s has an ImageDepth tag, which halotile does not read; save one page for "
                       "each slice",
                       handle->path);
    if (!page->rows || !page->cols || !page->samples || !encoding->chunk_rows ||
        !encoding->chunk_cols ||
        (double)encoding->chunk_rows * encoding->chunk_cols * encoding->chunk_samples *
                (double)ht_dtype_get_size(page->dtype) >
            max_chunk_bytes)
        return ht_tiff_report_error(handle, "its image or tile size is 0 or above 1 TiB", err);
    return HT_OK;
}

static int read_chunk_table(struct ht_tiff_handle *handle, struct ht_tiff_page *page,
                            struct ht_error *err)
{
    struct ht_tiff_encoding *encoding = &page->encoding;
    const int64_t chunks_down = ht_ceil_div(page->rows, encoding->chunk_rows);
    const int64_t chunks_across = ht_ceil_div(page->cols, encoding->chunk_cols);
    const double count = (double)chunks_down * (double)chunks_across *
                         (double)ht_ceil_div(page->samples, encoding->chunk_samples);
    if (count > (double)ht_min(handle->file_bytes / 2, UINT32_MAX))
        return ht_tiff_report_error(handle, "it is too short for the offsets of its image", err);
    page->chunk_count = (int64_t)count;
    page->chunks = malloc((size_t)page->chunk_count * sizeof *page->chunks);
    if (!page->chunks)
        return ht_fail_out_of_memory(err);
    for (int64_t i = 0; i < page->chunk_count; i++) {
        int has_failed[2];
        const uint64_t offset = TIFFGetStrileOffsetWithErr(handle->tiff, (uint32_t)i, has_failed);
        uint64_t bytes = TIFFGetStrileByteCountWithErr(handle->tiff, (uint32_t)i, has_failed + 1);
        if (has_failed[0] || has_failed[1] || *handle->message)
            return ht_tiff_report_error(handle, "the offsets of its image cannot be read", err);
        const int64_t first_row = i / chunks_across % chunks_down * encoding->chunk_rows;
        const uint64_t row_bytes = (uint64_t)ht_tiff_get_row_bytes(encoding);
        const uint64_t used_bytes =
            (uint64_t)ht_min(encoding->chunk_rows, page->rows - first_row) * row_bytes;
        const uint64_t raw_bytes =
            encoding->is_tiled ? encoding->chunk_rows * row_bytes : used_bytes;
        const bool is_raw = encoding->compression == COMPRESSION_NONE && bytes > 0;
        const bool is_short = is_raw && bytes < used_bytes;
        encoding->needs_libtiff |= is_raw && bytes < raw_bytes; /* a tile without its padding */
        bytes = !is_raw ? bytes : bytes < raw_bytes ? used_bytes : raw_bytes;
        if (bytes > 0 && (is_short || offset == 0 || offset > (uint64_t)handle->file_bytes ||
                          bytes > (uint64_t)handle->file_bytes - offset))
            return ht_fail(err, HT_FAILED,
                           "%s is truncated or corrupt: %s %" PRId64 " needs %" PRIu64
                           " bytes at offset %" PRIu64 ", and the file of %" PRId64
                           " bytes has fewer",
                           handle->path, encoding->is_tiled ? "tile" : "strip", i, bytes, offset,
                           handle->file_bytes);
        page->chunks[i] = (struct ht_interval){bytes ? (int64_t)offset : 0, (int64_t)bytes};
        encoding->has_absent_chunks |= bytes == 0;
        /* A last strip that was padded to the full number of rows. */
        encoding->needs_libtiff |= bytes > ht_get_max_stored_bytes(raw_bytes);
    }
    return HT_OK;
}

static void merge_strips(struct ht_tiff_page *page)
{
    struct ht_tiff_encoding *encoding = &page->encoding;
    const int64_t strip_count = ht_ceil_div(page->rows, encoding->chunk_rows);
    if (encoding->compression != COMPRESSION_NONE || encoding->is_tiled ||
        encoding->has_absent_chunks)
        return;
    for (int64_t i = 1; i < page->chunk_count; i++)
        if (i % strip_count && page->chunks[i].start != ht_interval_get_end(page->chunks[i - 1]))
            return;
    page->chunk_count /= strip_count;
    encoding->chunk_rows = (uint32_t)page->rows;
    for (int64_t i = 0; i < page->chunk_count; i++)
        page->chunks[i] = (struct ht_interval){page->chunks[i * strip_count].start,
                                               page->rows * ht_tiff_get_row_bytes(encoding)};
    struct ht_interval *chunks =
        realloc(page->chunks, (size_t)ht_max(page->chunk_count, 1) * sizeof *chunks);
    page->chunks = chunks ? chunks : page->chunks;
}

/* Before 1992, LZW codes were written low bit first. */
static bool has_old_lzw(struct ht_tiff_handle *handle, const struct ht_tiff_page *page)
{
    uint8_t start[2] = {1};
    if (page->chunks[0].count > 0)
        ht_tiff_read_bytes(handle, page->chunks[0].start, start, sizeof start);
    return start[0] == 0 && start[1] & 1;
}

int ht_tiff_read_page(struct ht_tiff_handle *handle, struct ht_tiff_page *page,
                      struct ht_error *err)
{
    *page = (struct ht_tiff_page){.rows = get_long(handle, TIFFTAG_IMAGELENGTH),
                                  .cols = get_long(handle, TIFFTAG_IMAGEWIDTH),
                                  .samples = get_short(handle, TIFFTAG_SAMPLESPERPIXEL),
                                  .encoding = ht_tiff_get_encoding(handle),
                                  .subfile_type = get_long(handle, TIFFTAG_SUBFILETYPE),
                                  .directory_offset = (int64_t)TIFFCurrentDirOffset(handle->tiff)};
    int status = find_dtype(handle, page, err);
    if (status == HT_OK)
        status = check_storage(handle, page, err);
    if (status == HT_OK)
        status = read_chunk_table(handle, page, err);
    if (status != HT_OK)
        return status;
    merge_strips(page);
    const uint16_t compression = page->encoding.compression;
    page->encoding.needs_libtiff |=
        get_short(handle, TIFFTAG_FILLORDER) != FILLORDER_MSB2LSB ||
        (compression == COMPRESSION_LZW
             ? has_old_lzw(handle, page)
             : compression != COMPRESSION_NONE && compression != COMPRESSION_ADOBE_DEFLATE &&
                   compression != COMPRESSION_ZSTD && compression != COMPRESSION_PACKBITS);
    return HT_OK;
}
