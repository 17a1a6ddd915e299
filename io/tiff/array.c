#include "io/tiff/array.h"

#include <stdlib.h>

#include "io/codec/tiff_codecs.h"

enum { RAW_CHUNK_BYTES = 256 << 10 }; /* of the parts in which a large uncompressed strip is read */

static const struct ht_tiff_array *get_array(const struct ht_chunk_store *store)
{
    return (const struct ht_tiff_array *)store;
}

int64_t ht_tiff_array_get_plane(const struct ht_tiff_array *array, const int64_t *index)
{
    int64_t plane = 0;
    for (int axis = 0; axis < array->layout.rank - 2; axis++)
        plane = plane * array->layout.dims[axis] + index[axis];
    return plane;
}

bool ht_tiff_advance_plane(const struct ht_hyperslab *slab, int axis_count, int64_t *index,
                           char **data)
{
    for (int axis = axis_count - 1; axis >= 0; axis--) {
        *data += slab->strides[axis];
        if (++index[axis] < slab->start[axis] + slab->count[axis])
            return true;
        index[axis] = slab->start[axis];
        *data -= slab->count[axis] * slab->strides[axis];
    }
    return false;
}

/* ---- Decoding ---- */

/* Samples narrower than their dtype are packed high bit first, in either byte order. */
HT_INLINE void unpack_samples(uint8_t *to, const uint8_t *from, size_t count, int bits,
                              bool is_signed, size_t width)
{
    const unsigned shift = (64U - (unsigned)bits) % 64;
    uint64_t buffer = 0;
    for (int bit_count = 0; count--; bit_count -= bits, to += width) {
        for (; bit_count < bits; bit_count += 8)
            buffer = buffer << 8 | *from++;
        const uint64_t aligned = buffer << (64U - (unsigned)bit_count) % 64;
        const uint64_t value = is_signed ? (uint64_t)((int64_t)aligned >> shift) : aligned >> shift;
        memcpy(to, &value, width);
    }
}

HT_INLINE void separate_samples(uint8_t *restrict to, const uint8_t *restrict from, size_t count,
                                size_t samples, size_t width)
{
    enum { BLOCK_PIXELS = 512 }; /* which stay in the cache for every sample */
    for (size_t first = 0; first < count; first += BLOCK_PIXELS)
        for (size_t sample = 0; sample < samples; sample++)
            for (size_t i = first; i < ht_min_size(first + BLOCK_PIXELS, count); i++)
                memcpy(to + (sample * count + i) * width, from + (i * samples + sample) * width,
                       width);
}

/* Runs one step from `call->input`, and makes its result the next input. The last step writes to
 * the chunk, and the others to alternating buffers. */
struct decoder_steps {
    struct ht_codec_call call;
    const struct ht_codec_call *chunk;
    int remaining_count;
};

static uint8_t *begin_step(struct decoder_steps *steps, size_t bytes)
{
    struct ht_codec_call *call = &steps->call;
    call->input = call->output ? (struct ht_bytes){call->output, call->size} : call->input;
    call->size = call->capacity = bytes;
    call->output =
        --steps->remaining_count == 0
            ? steps->chunk->output
            : ht_codec_buffer_reserve(&call->context->stages[steps->remaining_count & 1], bytes);
    return call->output;
}

static ht_codec_function *get_decompressor(uint16_t compression)
{
    return compression == COMPRESSION_ADOBE_DEFLATE ? ht_decode_zlib
           : compression == COMPRESSION_ZSTD        ? ht_decode_zstd
           : compression == COMPRESSION_LZW         ? ht_decode_lzw
           : compression == COMPRESSION_PACKBITS    ? ht_decode_packbits
                                                    : ht_decode_identity;
}

static const char *decode_chunk(struct ht_codec_call *chunk)
{
    const struct ht_tiff_array *array = (const void *)((const char *)chunk->codec->external -
                                                       offsetof(struct ht_tiff_array, decoder));
    const struct ht_tiff_encoding *encoding = &array->encoding;
    const size_t width = ht_dtype_get_size(array->store.dtype), samples = encoding->chunk_samples;
    const size_t row_samples = encoding->chunk_cols * samples;
    const size_t rows = chunk->capacity / (row_samples * width);
    const size_t row_bytes = (size_t)ht_tiff_get_row_bytes(encoding), bytes = rows * row_bytes;
    const bool is_packed = encoding->bits != 8 * width;
    const bool is_predicted = encoding->predictor != PREDICTOR_NONE;
    /* Some writers pad the last strip to the full number of rows. */
    const bool needs_copy =
        rows < encoding->chunk_rows && !is_packed && !is_predicted && samples == 1;
    const struct ht_codec_spec predictor = {.parameters = {encoding->predictor, (unsigned)width,
                                                           (unsigned)row_samples,
                                                           (unsigned)samples}};
    struct decoder_steps steps = {{chunk->context, &predictor, chunk->input},
                                  chunk,
                                  1 + is_packed + is_predicted + (samples > 1) + needs_copy};
    struct ht_codec_call *call = &steps.call;

    if (!begin_step(&steps, encoding->chunk_rows * row_bytes))
        return ht_chunk_no_memory;
    const char *message = get_decompressor(encoding->compression)(call);
    /* And some omit the rows of a tile that lie below the image. */
    const size_t clipped_bytes = (size_t)(array->pages->rows % encoding->chunk_rows) * row_bytes;
    if (message ||
        (call->size < bytes && (!encoding->is_tiled || !call->size || call->size != clipped_bytes)))
        return message ? message : ht_chunk_too_small;
    if (call->size < bytes)
        memset(call->output + call->size, 0, bytes - call->size);
    call->size = bytes;
    if (encoding->is_byte_swapped && !is_packed && width > 1 &&
        encoding->predictor != PREDICTOR_FLOATINGPOINT)
        ht_swap_bytes(call->output, bytes, width);
    if (is_packed || is_predicted || needs_copy) {
        if (!begin_step(&steps, chunk->capacity))
            return ht_chunk_no_memory;
        for (size_t row = 0; is_packed && row < rows; row++)
            HT_FOR_WIDTH(width, unpack_samples, call->output + row * row_samples * width,
                         (const uint8_t *)call->input.data + row * row_bytes, row_samples,
                         encoding->bits, !ht_dtype_is_unsigned(array->store.dtype));
        if (!is_packed)
            message = is_predicted ? ht_decode_predictor(call) : ht_decode_identity(call);
    }
    if (samples > 1 && !message) {
        begin_step(&steps, chunk->capacity);
        HT_FOR_WIDTH(width, separate_samples, call->output, call->input.data,
                     rows * encoding->chunk_cols, samples);
    }
    chunk->size = chunk->capacity;
    return message;
}

/* ---- Locations ---- */

static void get_file_path(const struct ht_chunk_store *store, uint32_t file_index,
                          char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s", get_array(store)->paths[file_index]);
}

static bool locate_chunks(const struct ht_chunk_store *store, struct ht_interval indices,
                          struct ht_chunk_location *locations, struct ht_error *)
{
    const struct ht_tiff_array *array = get_array(store);
    const int row_axis = array->layout.rank - 2;
    const int64_t samples = array->pages->samples;
    const int64_t row_bytes = ht_tiff_get_row_bytes(&array->encoding);
    for (int64_t i = 0; i < indices.count; i++) {
        int64_t origin[HT_MAX_RANK];
        ht_chunk_grid_get_origin(&store->grid, indices.start + i, origin);
        const int64_t plane = ht_tiff_array_get_plane(array, origin), row = origin[row_axis];
        const struct ht_tiff_page *page = &array->pages[plane / samples];
        struct ht_interval range = page->chunks[ht_tiff_find_chunk(
            page, &page->encoding, plane % samples, row, origin[row_axis + 1])];
        if (array->encoding.chunk_rows < page->encoding.chunk_rows) {
            range.start += row * row_bytes;
            range.count = ht_min(array->encoding.chunk_rows, page->rows - row) * row_bytes;
        }
        locations[i] = (struct ht_chunk_location){range.start + page->data_shift,
                                                  (size_t)range.count, page->file_index};
    }
    return true;
}

/* For uncompressed strips, whose concatenation is the array. */
static int list_extents(struct ht_tiff_array *array, int64_t chunk_count, struct ht_error *err)
{
    struct ht_file_extent *extents = array->extents =
        malloc((size_t)(chunk_count + 1) * sizeof *extents);
    if (!extents)
        return ht_fail_out_of_memory(err);
    int count = 0;
    int64_t position = 0;
    for (const struct ht_tiff_page *page = array->pages; page < array->pages + array->page_count;
         page++)
        for (int64_t i = 0; i < page->chunk_count && count < chunk_count;
             position += page->chunks[i++].count) {
            const int64_t offset = page->chunks[i].start + page->data_shift;
            const struct ht_file_extent *last = count ? &extents[count - 1] : nullptr;
            if (!last || last->file_index != page->file_index ||
                last->offset + last->end - last->start != offset)
                extents[count++] = (struct ht_file_extent){position, 0, offset, page->file_index};
            extents[count - 1].end = position + page->chunks[i].count;
        }
    array->store.extents = extents;
    array->store.extent_count = count;
    return HT_OK;
}

/* Sets `array->encoding`, which needs libtiff unless every page has the same. */
static int64_t unify_encodings(struct ht_tiff_array *array)
{
    struct ht_tiff_encoding *common = &array->encoding;
    int64_t chunk_count = 0;
    bool is_uniform = true, has_absent_chunks = false;
    for (int64_t i = 0; i < array->page_count; i++) {
        struct ht_tiff_encoding encoding = array->pages[i].encoding;
        has_absent_chunks |= encoding.has_absent_chunks;
        encoding.has_absent_chunks = false;
        *common = i ? *common : encoding;
        is_uniform &= memcmp(common, &encoding, sizeof encoding) == 0;
        chunk_count += array->pages[i].chunk_count;
    }
    common->needs_libtiff |= !is_uniform;
    common->has_absent_chunks = has_absent_chunks;
    if (common->compression == COMPRESSION_NONE && !common->is_tiled &&
        common->chunk_rows == array->pages->rows && !has_absent_chunks)
        common->chunk_rows = (uint32_t)ht_clamp(RAW_CHUNK_BYTES / ht_tiff_get_row_bytes(common), 1,
                                                common->chunk_rows);
    return chunk_count;
}

static size_t get_max_reference_bytes(const struct ht_tiff_array *array)
{
    size_t bytes = 2 * (size_t)RAW_CHUNK_BYTES;
    for (int64_t i = 0; i < array->page_count; i++) {
        const struct ht_tiff_encoding *encoding = &array->pages[i].encoding;
        if (encoding->compression != COMPRESSION_NONE) /* encoded and decoded */
            bytes = ht_max_size(
                bytes, 2 * (size_t)(encoding->chunk_rows * ht_tiff_get_row_bytes(encoding)));
    }
    return bytes;
}

int ht_tiff_array_open(struct ht_tiff_array *array, struct ht_store_group *group,
                       struct ht_error *err)
{
    struct ht_chunk_store *store = &array->store;
    const struct ht_tiff_encoding *encoding = &array->encoding;
    const int64_t chunk_count = unify_encodings(array);
    const int rank = array->layout.rank;
    const size_t width = ht_dtype_get_size(array->pages->dtype);
    const bool is_raw = encoding->compression == COMPRESSION_NONE && !encoding->needs_libtiff &&
                        encoding->chunk_samples == 1 && encoding->bits == 8 * width;
    pthread_mutex_init(&array->mutex, nullptr);
    array->decoder.decode = decode_chunk;
    array->codecs = (struct ht_codec_chain){
        !is_raw,
        {{HT_CODEC_EXTERNAL, .external = encoding->needs_libtiff ? nullptr : &array->decoder}}};
    store->layout = &array->layout;
    store->dtype = array->pages->dtype;
    store->element_format.is_byte_swapped = is_raw && encoding->is_byte_swapped && width > 1;
    store->main_path = array->paths[0];
    store->get_file_path = get_file_path;
    store->codecs = &array->codecs;
    store->read_reference = ht_tiff_read_reference;
    store->reference_read_bytes = get_max_reference_bytes(array);
    ht_store_group_add(group, store);
    if (is_raw && !encoding->is_tiled && !encoding->has_absent_chunks && chunk_count <= INT_MAX)
        return list_extents(array, chunk_count, err) == HT_OK ? ht_chunk_store_init(store, err)
                                                              : HT_FAILED;
    for (int axis = 0; axis < rank; axis++)
        array->chunk_shape[axis] = axis == rank - 1   ? encoding->chunk_cols
                                   : axis == rank - 2 ? encoding->chunk_rows
                                   : axis == rank - 3 ? encoding->chunk_samples
                                                      : 1;
    store->chunk_shape = array->chunk_shape;
    store->chunk_bytes = (size_t)ht_compute_product(rank, array->chunk_shape) * width;
    store->clips_edge_chunks = !encoding->is_tiled && array->pages->rows % encoding->chunk_rows;
    store->locate_chunks = locate_chunks;
    return ht_chunk_store_init(store, err);
}

void ht_tiff_array_add_costs(const struct ht_tiff_array *array, struct ht_storage *storage)
{
    for (int64_t i = 0; i < array->page_count; i++)
        storage->fixed_bytes += sizeof *array->pages + sizeof *array->extents +
                                (size_t)array->pages[i].chunk_count * sizeof(struct ht_interval);
    const size_t bytes = array->store.reference_read_bytes;
    if (array->encoding.needs_libtiff && bytes <= 2 * (size_t)HT_MAX_SMALL_CHUNK_BYTES)
        storage->thread_bytes += bytes;
}

void ht_tiff_array_release(struct ht_tiff_array *array)
{
    ht_tiff_free_reference_readers(array);
    ht_chunk_store_release(&array->store);
    free(array->extents);
}
