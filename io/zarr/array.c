#include "io/zarr/array.h"

/* Some codecs store a size in 31 bits. Files are numbered in 32 bits, and an index is read whole.
 */
static constexpr double max_chunk_bytes = INT32_MAX;
static constexpr double max_file_count = UINT32_MAX - 1.0;
static constexpr double max_index_entries = 1 << 24;

bool ht_zarr_parse_dims(const json_t *list, int rank, int64_t minimum, int64_t *dims)
{
    bool is_valid = json_is_array(list) && json_array_size(list) == (size_t)rank;
    for (int axis = 0; is_valid && axis < rank; axis++) {
        const json_t *length = json_array_get(list, (size_t)axis);
        dims[axis] = json_integer_value(length);
        is_valid =
            json_is_integer(length) && dims[axis] >= minimum && dims[axis] <= (int64_t)1 << 56;
    }
    return is_valid;
}

const char *ht_zarr_get_extension_name(const json_t *extension)
{
    return json_is_string(extension) ? json_string_value(extension)
                                     : ht_json_get_text(extension, "name", "");
}

static bool parse_key_encoding(struct ht_zarr_array *array, const json_t *metadata)
{
    const json_t *encoding = json_object_get(metadata, "chunk_key_encoding");
    const char *name = array->version == 2 ? "v2" : ht_zarr_get_extension_name(encoding);
    const bool is_default = strcmp(name, "default") == 0;
    const char *separator = array->version == 2
                                ? ht_json_get_text(metadata, "dimension_separator", ".")
                                : ht_json_get_text(json_object_get(encoding, "configuration"),
                                                   "separator", is_default ? "/" : ".");
    array->key_separator = *separator;
    array->key_prefix[0] = is_default ? 'c' : array->rank == 0 ? '0' : '\0';
    array->key_prefix[1] = is_default && array->rank > 0 ? *separator : '\0';
    return (is_default || strcmp(name, "v2") == 0) &&
           (strcmp(separator, ".") == 0 || strcmp(separator, "/") == 0);
}

/* Returns a member of version 3 that a reader must understand and this one does not, or nullptr. */
static const char *find_unknown_member(const json_t *metadata)
{
    static const char *const known[] = {
        "zarr_format", "node_type", "shape",      "data_type",       "chunk_grid",
        "fill_value",  "codecs",    "attributes", "dimension_names", "chunk_key_encoding"};
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)metadata, key, value) {
        bool is_known = json_is_false(json_object_get(value, "must_understand")) ||
                        (strcmp(key, "storage_transformers") == 0 && json_array_size(value) == 0);
        for (int i = 0; i < HT_COUNT(known); i++)
            is_known |= strcmp(key, known[i]) == 0;
        if (!is_known)
            return key;
    }
    return nullptr;
}

static int parse_chunk_grid(struct ht_zarr_array *array, const json_t *metadata, const char *label,
                            struct ht_error *err)
{
    const json_t *grid = json_object_get(metadata, "chunk_grid");
    const char *unknown = array->version == 3 ? find_unknown_member(metadata) : nullptr;
    if (unknown)
        return ht_fail(err, HT_FAILED, "%s uses the Zarr extension \"%s\", which halotile lacks",
                       label, unknown);
    if (array->version == 3 && strcmp(ht_zarr_get_extension_name(grid), "regular") != 0)
        return ht_fail(err, HT_FAILED,
                       "%s has the chunk grid \"%s\"; halotile reads only \"regular\"", label,
                       ht_zarr_get_extension_name(grid));
    const json_t *chunks =
        array->version == 2
            ? json_object_get(metadata, "chunks")
            : json_object_get(json_object_get(grid, "configuration"), "chunk_shape");
    if (!ht_zarr_parse_dims(chunks, array->rank, 1, array->file_dims))
        return ht_fail(err, HT_FAILED, "%s has an invalid chunk shape", label);
    if (!parse_key_encoding(array, metadata))
        return ht_fail(err, HT_FAILED, "%s has an unknown encoding of chunk keys", label);
    return HT_OK;
}

static int check_limits(const struct ht_zarr_array *array, const char *label, struct ht_error *err)
{
    double chunk_bytes = (double)array->element_bytes, file_count = 1, entry_count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        const int64_t file_chunks = array->file_dims[axis] / array->chunk_dims[axis];
        chunk_bytes *= (double)array->chunk_dims[axis];
        file_count *= (double)ht_max(1, ht_ceil_div(array->dims[axis], array->file_dims[axis]));
        entry_count *= (double)file_chunks;
    }
    const char *limit = chunk_bytes > max_chunk_bytes     ? "2 GiB in a chunk"
                        : file_count > max_file_count     ? "2^32 chunk files"
                        : entry_count > max_index_entries ? "2^24 chunks in a Zarr shard"
                                                          : nullptr;
    return limit ? ht_fail(err, HT_FAILED, "%s exceeds the limit of %s", label, limit) : HT_OK;
}

int ht_zarr_array_parse(struct ht_zarr_array *array, const json_t *metadata, const char *label,
                        struct ht_error *err)
{
    const json_int_t version = json_integer_value(json_object_get(metadata, "zarr_format"));
    const json_t *shape = json_object_get(metadata, "shape");
    *array = (struct ht_zarr_array){.version = (int)version, .type_name = "unknown"};
    if (version != 2 && version != 3)
        return ht_fail(err, HT_FAILED, "%s has zarr_format %lld; halotile reads 2 and 3", label,
                       version);
    if (json_array_size(shape) > HT_MAX_RANK)
        return ht_fail(err, HT_FAILED, "%s exceeds the limit of %d axes", label, HT_MAX_RANK);
    if (!ht_zarr_parse_dims(shape, (int)json_array_size(shape), 0, array->dims))
        return ht_fail(err, HT_FAILED, "%s has an invalid shape", label);
    array->rank = (int)json_array_size(shape);
    if (!ht_zarr_parse_dtype(array,
                             json_object_get(metadata, version == 2 ? "dtype" : "data_type"))) {
        array->element_bytes = 0;
        return ht_fail(err, HT_FAILED, "%s has the type %s; halotile filters integers and reals",
                       label, array->type_name);
    }
    if (!ht_zarr_parse_fill(array, json_object_get(metadata, "fill_value")))
        return ht_fail(err, HT_FAILED, "%s has a fill_value that is not of its type %s", label,
                       array->type_name);
    int status = parse_chunk_grid(array, metadata, label, err);
    if (status == HT_OK)
        status = ht_zarr_parse_codecs(array, metadata, label, err);
    return status == HT_OK ? check_limits(array, label, err) : status;
}
