/* The metadata of one Zarr array of version 2 or 3. No I/O. */
#ifndef HT_IO_ZARR_ARRAY_H
#define HT_IO_ZARR_ARRAY_H

#include "io/codec/table.h"
#include "io/zarr/json.h"
#include "kernels/core/layout.h"

enum ht_zarr_element { HT_ZARR_NUMBER, HT_ZARR_BYTES, HT_ZARR_UTF32, HT_ZARR_VARIABLE_UTF8 };

/* An index entry has this offset and length if its chunk is absent. */
static constexpr uint64_t ht_zarr_absent = UINT64_MAX;

/* A decoder that needs more of the array than a codec's parameters can hold. */
struct ht_zarr_filter {
    struct ht_external_codec codec;
    const struct ht_zarr_array *array;
};

/* It points to itself, so it must not be copied. */
struct ht_zarr_array {
    int version, rank;
    int64_t dims[HT_MAX_RANK];

    char type_name[48]; /* for messages */
    enum ht_zarr_element element;
    enum ht_dtype dtype; /* of a number */
    size_t element_bytes;
    bool is_boolean, is_big_endian;
    bool has_fill;
    uint64_t fill_element; /* in its first bytes, in native order */

    /* Each file holds `file_dims` elements: one chunk, or a Zarr shard of several with an index. */
    int64_t chunk_dims[HT_MAX_RANK], file_dims[HT_MAX_RANK];
    char key_prefix[3], key_separator;
    bool is_sharded, is_index_first, is_index_big_endian, has_index_checksum;
    /* Axis i of an index, or of a stored chunk, is this axis of the array. */
    int index_order[HT_MAX_RANK], chunk_order[HT_MAX_RANK];

    /* If `is_transposed`, the first codec undoes `chunk_order`. */
    struct ht_codec_chain codecs;
    bool is_transposed;
    struct ht_zarr_filter transpose, delta;
};

/* `metadata` is the object of .zarray or zarr.json, and may be anything. A failure names `label`
 * and the cause; `rank`, `dims` and the type are then set as far as they were understood. */
int ht_zarr_array_parse(struct ht_zarr_array *array, const json_t *metadata, const char *label,
                        struct ht_error *err);

static inline size_t ht_zarr_array_get_chunk_bytes(const struct ht_zarr_array *array)
{
    size_t bytes = array->element_bytes;
    for (int axis = 0; axis < array->rank; axis++)
        bytes *= (size_t)array->chunk_dims[axis];
    return bytes;
}

/* Reads `rank` integers of at least `minimum`, or returns false. */
bool ht_zarr_parse_dims(const json_t *list, int rank, int64_t minimum, int64_t *dims);

/* An extension point of version 3 is a name, or an object with a name. */
const char *ht_zarr_get_extension_name(const json_t *extension);

/* ---- codecs.c ---- */

/* Sets the chunk shape within a Zarr shard, the orders and the codecs. */
int ht_zarr_parse_codecs(struct ht_zarr_array *array, const json_t *metadata, const char *label,
                         struct ht_error *err);
/* A new list of the names of the codecs that filter or compress, for `info`. */
json_t *ht_zarr_list_codec_names(const json_t *metadata);
/* The metadata of a codec that has an encoder. */
json_t *ht_zarr_describe_codec(const struct ht_codec_spec *codec, int version);

/* ---- dtype.c ---- */

/* These two return false if the value is not supported, or not valid. */
bool ht_zarr_parse_dtype(struct ht_zarr_array *array, const json_t *dtype);
bool ht_zarr_parse_fill(struct ht_zarr_array *array, const json_t *fill);
json_t *ht_zarr_describe_dtype(enum ht_dtype dtype, int version);
json_t *ht_zarr_describe_fill(enum ht_dtype dtype, long double fill);

/* In version 3, xarray stores a floating-point _FillValue as the base64 of a float64. */
json_t *ht_zarr_encode_base64_number(double number);
bool ht_zarr_decode_base64_number(const char *text, double *number);

#endif
