/* Reads a Zarr array as its specification describes, one chunk at a time. It shares no key, index,
 * order or copy with the chunk store or the writer, and so checks both. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/util/text.h"
#include "io/zarr/reader.h"

/* Of an array whose values are listed, and of a chunk of it. */
enum { MAX_LISTED_ELEMENTS = 1 << 16, MAX_LISTED_CHUNK_BYTES = 16 << 20 };

struct chunk_file {
    const struct ht_zarr_array *array;
    const char *directory;
    struct ht_codec_context context;
    char path[PATH_MAX]; /* of the open file */
    FILE *stream;        /* nullptr if that file is absent */
    uint8_t *index, *decoded;
    size_t capacity, decoded_bytes; /* the second is 0 for an absent chunk */
};

static void release_chunk_file(struct chunk_file *file)
{
    if (file->stream)
        fclose(file->stream);
    free(file->index);
    free(file->decoded);
    ht_codec_context_clear(&file->context);
}

static uint64_t load_integer(const uint8_t *bytes, size_t width, bool is_big_endian)
{
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | bytes[is_big_endian ? i : width - 1 - i];
    return value;
}

static const char *read_index(struct chunk_file *file)
{
    const struct ht_zarr_array *array = file->array;
    size_t bytes = 16;
    for (int axis = 0; axis < array->rank; axis++)
        bytes *= (size_t)(array->file_dims[axis] / array->chunk_dims[axis]);
    const size_t stored_bytes = bytes + (array->has_index_checksum ? 4 : 0);
    file->index = file->index ? file->index : malloc(stored_bytes);
    if (!file->index)
        return ht_chunk_no_memory;
    if ((!array->is_index_first && fseeko(file->stream, -(off_t)stored_bytes, SEEK_END) != 0) ||
        fread(file->index, stored_bytes, 1, file->stream) != 1)
        return "the file is truncated: it is shorter than its index";
    if (array->has_index_checksum &&
        load_integer(file->index + bytes, 4, false) != ht_compute_crc32c(file->index, bytes))
        return "the checksum of its index is wrong; the file is truncated or damaged";
    return nullptr;
}

/* This and the functions below return nullptr or an error message. */
static const char *open_file(struct chunk_file *file, const int64_t *origin)
{
    const struct ht_zarr_array *array = file->array;
    char path[PATH_MAX];
    int length = snprintf(path, PATH_MAX, "%s/%s", file->directory, array->key_prefix);
    for (int axis = 0; axis < array->rank && length < PATH_MAX; axis++)
        length += snprintf(path + length, (size_t)(PATH_MAX - length), "%s%lld",
                           axis == 0                     ? ""
                           : array->key_separator == '/' ? "/"
                                                         : ".",
                           (long long)(origin[axis] / array->file_dims[axis]));
    if (length >= PATH_MAX)
        return "its path is too long";
    if (strcmp(path, file->path) == 0)
        return nullptr;
    memcpy(file->path, path, (size_t)length + 1);
    if (file->stream)
        fclose(file->stream);
    file->stream = fopen(path, "rbe");
    if (!file->stream)
        return errno == ENOENT ? nullptr : strerror(errno);
    return array->is_sharded ? read_index(file) : nullptr;
}

/* Leaves the chunk in its stored order of axes and bytes. */
static const char *decode_range(struct chunk_file *file, uint64_t offset, uint64_t bytes)
{
    const struct ht_zarr_array *array = file->array;
    if (bytes == 0 || bytes > ht_get_max_stored_bytes(file->capacity))
        return "it is stored with the wrong size";
    const bool is_encoded = array->codecs.count > array->is_transposed;
    file->decoded = file->decoded ? file->decoded : malloc(file->capacity);
    void *stored =
        is_encoded ? ht_codec_context_reserve_scratch(&file->context, bytes) : file->decoded;
    if (!file->decoded || !stored)
        return ht_chunk_no_memory;
    if (!is_encoded && bytes > file->capacity)
        return ht_chunk_too_large;
    if (fseeko(file->stream, (off_t)offset, SEEK_SET) != 0 ||
        fread(stored, bytes, 1, file->stream) != 1)
        return "the file is truncated";
    file->decoded_bytes = is_encoded ? file->capacity : bytes;
    const char *message =
        is_encoded
            ? ht_codec_chain_decode_unsized(&file->context, &array->codecs, array->is_transposed,
                                            (struct ht_bytes){stored, bytes}, file->decoded,
                                            &file->decoded_bytes)
            : nullptr;
    if (!message && array->element != HT_ZARR_VARIABLE_UTF8 &&
        file->decoded_bytes != file->capacity)
        return ht_chunk_too_small;
    return message;
}

static const char *load_chunk(struct chunk_file *file, const int64_t *origin)
{
    const struct ht_zarr_array *array = file->array;
    const char *message = open_file(file, origin);
    file->decoded_bytes = 0;
    if (message || !file->stream)
        return message;
    if (!array->is_sharded)
        return fseeko(file->stream, 0, SEEK_END) == 0
                   ? decode_range(file, 0, (uint64_t)ftello(file->stream))
                   : strerror(errno);
    const uint8_t *entry = file->index;
    for (int64_t i = array->rank - 1, stride = 16; i >= 0; i--) {
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): rank is at most HT_MAX_RANK */
        const int axis = array->index_order[i];
        const int64_t count = array->file_dims[axis] / array->chunk_dims[axis];
        entry += origin[axis] / array->chunk_dims[axis] % count * stride;
        stride *= count;
    }
    const uint64_t offset = load_integer(entry, 8, array->is_index_big_endian);
    const uint64_t bytes = load_integer(entry + 8, 8, array->is_index_big_endian);
    return offset == ht_zarr_absent && bytes == ht_zarr_absent ? nullptr
                                                               : decode_range(file, offset, bytes);
}

/* In elements. */
static int64_t get_stored_stride(const struct ht_zarr_array *array, int axis)
{
    int64_t stride = 1;
    for (int i = array->rank - 1; array->chunk_order[i] != axis; i--)
        stride *= array->chunk_dims[array->chunk_order[i]];
    return stride;
}

static void copy_line(const struct chunk_file *file, int64_t first, int64_t step, int64_t count,
                      char *to, int64_t to_stride)
{
    const struct ht_zarr_array *array = file->array;
    const size_t size = array->element_bytes;
    if (file->decoded_bytes && !array->is_big_endian && step == 1 && to_stride == (int64_t)size) {
        memcpy(to, file->decoded + (size_t)first * size, (size_t)count * size);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const uint64_t value = file->decoded_bytes
                                   ? load_integer(file->decoded + (size_t)(first + i * step) * size,
                                                  size, array->is_big_endian)
                                   : array->fill_element;
        memcpy(to + i * to_stride, &value, size);
    }
}

/* Copies the part of `slab` in the loaded chunk, from `axis` inwards. */
static void copy_overlap(const struct chunk_file *file, const struct ht_hyperslab *slab,
                         const int64_t *origin, int axis, int64_t element, char *to)
{
    const struct ht_zarr_array *array = file->array;
    const int64_t step = get_stored_stride(array, axis),
                  start = ht_max(origin[axis], slab->start[axis]);
    const int64_t count =
        ht_min(origin[axis] + array->chunk_dims[axis], slab->start[axis] + slab->count[axis]) -
        start;
    element += (start - origin[axis]) * step;
    to += (start - slab->start[axis]) * slab->strides[axis];
    if (axis == array->rank - 1)
        copy_line(file, element, step, count, to, slab->strides[axis]);
    for (int64_t i = 0; axis < array->rank - 1 && i < count; i++)
        copy_overlap(file, slab, origin, axis + 1, element + i * step,
                     to + i * slab->strides[axis]);
}

static void read_chunks(struct chunk_file *file, const struct ht_hyperslab *slab, int64_t *origin,
                        int axis, struct ht_error *err)
{
    if (axis == file->array->rank) {
        const char *message = load_chunk(file, origin);
        if (message)
            ht_record_error(err, HT_FAILED, "cannot read a chunk of %s: %s", file->path, message);
        else
            copy_overlap(file, slab, origin, 0, 0, slab->data);
        return;
    }
    const int64_t length = file->array->chunk_dims[axis],
                  end = slab->start[axis] + slab->count[axis];
    for (origin[axis] = slab->start[axis] / length * length;
         origin[axis] < end && ht_get_status(err) == HT_OK; origin[axis] += length)
        read_chunks(file, slab, origin, axis + 1, err);
}

void ht_zarr_read_reference(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                            struct ht_error *error)
{
    const struct ht_zarr_reader *reader = (const struct ht_zarr_reader *)store;
    struct chunk_file file = {reader->array, reader->directory, .capacity = store->chunk_bytes};
    int64_t origin[HT_MAX_RANK] = {};
    read_chunks(&file, slab, origin, 0, error);
    release_chunk_file(&file);
}

/* ---- Small arrays of any type ---- */

static json_t *decode_text(const uint8_t *bytes, size_t length)
{
    char *text = strndup((const char *)bytes, length);
    json_t *string = text ? ht_json_from_text(text) : nullptr;
    free(text);
    return string;
}

static json_t *decode_utf32(const struct ht_zarr_array *array, const uint8_t *element)
{
    uint8_t *text = malloc(array->element_bytes), *end = text;
    for (size_t offset = 0; text && offset < array->element_bytes; offset += 4) {
        const uint32_t code = (uint32_t)load_integer(element + offset, 4, array->is_big_endian);
        const int extra_count = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *end++ = (uint8_t)((extra_count ? 0xff80 >> extra_count : 0) | code >> 6 * extra_count);
        for (int i = extra_count - 1; i >= 0; i--)
            *end++ = 0x80 | (code >> 6 * i & 0x3f);
    }
    json_t *string = text ? decode_text(text, (size_t)(end - text)) : nullptr;
    free(text);
    return string;
}

/* A count, then each string's length and bytes. `*offset` starts at 0, and advances. */
static json_t *decode_next_string(const struct chunk_file *file, size_t *offset)
{
    const size_t start = ht_max_size(*offset, 4) + 4;
    if (start > file->decoded_bytes)
        return nullptr;
    *offset = start + load_integer(file->decoded + start - 4, 4, false);
    return *offset > file->decoded_bytes ? nullptr
                                         : decode_text(file->decoded + start, *offset - start);
}

static json_t *decode_element(const struct chunk_file *file, int64_t index, size_t *offset)
{
    const struct ht_zarr_array *array = file->array;
    if (array->element == HT_ZARR_NUMBER) {
        uint64_t element;
        copy_line(file, index, 1, 1, (char *)&element, 0);
        return ht_json_from_number(ht_element_load(array->dtype, &element));
    }
    if (file->decoded_bytes == 0)
        return json_string("");
    if (array->element == HT_ZARR_VARIABLE_UTF8)
        return decode_next_string(file, offset);
    const uint8_t *element = file->decoded + (size_t)index * array->element_bytes;
    return array->element == HT_ZARR_UTF32 ? decode_utf32(array, element)
                                           : decode_text(element, array->element_bytes);
}

json_t *ht_zarr_read_values(const struct ht_zarr_array *array, const char *directory)
{
    const int64_t count = array->rank ? array->dims[0] : 1,
                  length = array->rank ? array->chunk_dims[0] : 1;
    struct chunk_file file = {array, directory,
                              .capacity = array->element == HT_ZARR_VARIABLE_UTF8
                                              ? MAX_LISTED_CHUNK_BYTES
                                              : ht_zarr_array_get_chunk_bytes(array)};
    bool succeeded =
        array->rank <= 1 && count <= MAX_LISTED_ELEMENTS && file.capacity <= MAX_LISTED_CHUNK_BYTES;
    json_t *values = json_array();
    for (int64_t origin[HT_MAX_RANK] = {}; succeeded && *origin < count; *origin += length) {
        size_t offset = 0;
        succeeded = !load_chunk(&file, origin);
        for (int64_t i = 0; succeeded && i < ht_min(length, count - *origin); i++)
            succeeded = json_array_append_new(values, decode_element(&file, i, &offset)) == 0;
    }
    release_chunk_file(&file);
    if (succeeded)
        return values;
    json_decref(values);
    return nullptr;
}
