/* Zarr's codec metadata, to and from codec chains. */
#include <blosc.h>

#include "io/codec/bytes.h"
#include "io/zarr/array.h"

static const char numcodecs_prefix[] = "numcodecs.";
static const char *const blosc_shuffles[] = {"noshuffle", "shuffle", "bitshuffle"};

static const struct {
    const char *name;
    enum ht_codec_kind kind;
    enum ht_checksum_kind checksum;
} byte_codecs[] = {{"zlib", HT_CODEC_ZLIB},
                   {"gzip", HT_CODEC_GZIP},
                   {"zstd", HT_CODEC_ZSTD},
                   {"lz4", HT_CODEC_LZ4_BLOCK},
                   {"blosc", HT_CODEC_BLOSC},
                   {"shuffle", HT_CODEC_SHUFFLE},
                   {"fletcher32", HT_CODEC_FLETCHER32},
                   {"crc32c", HT_CODEC_CHECKSUM, HT_CRC32C},
                   {"crc32", HT_CODEC_CHECKSUM, HT_CRC32},
                   {"adler32", HT_CODEC_CHECKSUM, HT_ADLER32}};

/* ---- Filters ---- */

static const char *decode_transpose(struct ht_codec_call *call)
{
    const struct ht_zarr_array *array = ((struct ht_zarr_filter *)call->codec->external)->array;
    call->size = ht_zarr_array_get_chunk_bytes(array);
    if (call->input.size != call->size || call->capacity < call->size)
        return call->input.size < call->size ? ht_chunk_too_small : ht_chunk_too_large;
    int64_t strides[HT_MAX_RANK], stored_strides[HT_MAX_RANK];
    int64_t stride = (int64_t)array->element_bytes;
    for (int i = array->rank - 1; i >= 0; i--) {
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): rank is at most HT_MAX_RANK */
        stored_strides[array->chunk_order[i]] = stride;
        stride *= array->chunk_dims[array->chunk_order[i]];
    }
    ht_compute_dense_strides(array->rank, array->chunk_dims, array->element_bytes, strides);
    ht_copy_strided(array->rank, array->chunk_dims, array->element_bytes, (char *)call->output,
                    strides, call->input.data, stored_strides);
    return nullptr;
}

#define ACCUMULATE(type)                                                                      \
    for (typeof(type) *value = (void *)call->output, *last = value + count - 1; value < last; \
         value++)                                                                             \
    value[1] += value[0]

static const char *decode_delta(struct ht_codec_call *call)
{
    const struct ht_zarr_array *array = ((struct ht_zarr_filter *)call->codec->external)->array;
    const char *message = ht_decode_identity(call);
    const size_t width = array->element_bytes, count = call->size / width;
    if (message || count == 0)
        return message;
    if (array->dtype == HT_F32)
        ACCUMULATE(float);
    else if (array->dtype == HT_F64)
        ACCUMULATE(double);
    else if (width == 1)
        ACCUMULATE(uint8_t);
    else if (width == 2)
        ACCUMULATE(uint16_t);
    else if (width == 4)
        ACCUMULATE(uint32_t);
    else
        ACCUMULATE(uint64_t);
    return nullptr;
}

/* ---- Parsing ---- */

struct parser {
    struct ht_zarr_array *array;
    bool has_bytes; /* a codec has been added, so the elements can no longer be reordered */
    const char *rejected_name;
};

static const char *get_codec_name(const json_t *codec)
{
    const char *name = ht_json_get_text(codec, "id", ht_zarr_get_extension_name(codec));
    return name + (strncmp(name, numcodecs_prefix, strlen(numcodecs_prefix)) == 0
                       ? strlen(numcodecs_prefix)
                       : 0);
}

static const json_t *get_configuration(const json_t *codec)
{
    return json_object_get(codec, "id") ? codec : json_object_get(codec, "configuration");
}

static unsigned get_parameter(const json_t *configuration, const char *key, int fallback, int max)
{
    const json_t *value = json_object_get(configuration, key);
    return (unsigned)ht_clamp(json_is_integer(value) ? json_integer_value(value) : fallback, 0,
                              max);
}

static void parse_blosc(const json_t *configuration, unsigned *parameters)
{
    const int compressor = blosc_compname_to_compcode(ht_json_get_text(configuration, "cname", ""));
    const json_t *shuffle = json_object_get(configuration, "shuffle");
    parameters[HT_BLOSC_LEVEL] = get_parameter(configuration, "clevel", 5, 9);
    parameters[HT_BLOSC_COMPRESSOR] = compressor < 0 ? BLOSC_LZ4 : (unsigned)compressor;
    parameters[HT_BLOSC_SHUFFLE] = BLOSC_SHUFFLE;
    for (int i = 0; i < HT_COUNT(blosc_shuffles); i++)
        if (json_is_integer(shuffle)
                ? json_integer_value(shuffle) == i
                : ht_json_has_text(configuration, "shuffle", blosc_shuffles[i]))
            parameters[HT_BLOSC_SHUFFLE] = (unsigned)i;
}

/* One entry stays free for the transposition. */
static bool append_codec(struct parser *parser, struct ht_codec_spec codec)
{
    struct ht_codec_chain *chain = &parser->array->codecs;
    parser->has_bytes = true;
    if (chain->count == HT_MAX_CODECS - 1)
        return false;
    chain->codecs[chain->count++] = codec;
    return true;
}

static bool parse_byte_codec(struct parser *parser, const char *name, const json_t *configuration)
{
    int row = 0;
    while (row < HT_COUNT(byte_codecs) && strcmp(name, byte_codecs[row].name) != 0)
        row++;
    if (row == HT_COUNT(byte_codecs))
        return false;
    struct ht_codec_spec codec = {byte_codecs[row].kind, {byte_codecs[row].checksum}};
    if (codec.kind == HT_CODEC_BLOSC)
        parse_blosc(configuration, codec.parameters);
    else if (codec.kind == HT_CODEC_SHUFFLE)
        codec.parameters[0] =
            (unsigned)ht_max(1, get_parameter(configuration, "elementsize", 4, INT32_MAX));
    else if (codec.kind == HT_CODEC_CHECKSUM)
        codec.parameters[1] =
            strcmp(ht_json_get_text(configuration, "location",
                                    byte_codecs[row].checksum == HT_CRC32C ? "end" : "start"),
                   "start") == 0;
    else
        codec.parameters[0] =
            get_parameter(configuration, "level", 0, codec.kind == HT_CODEC_ZSTD ? 22 : 9);
    return append_codec(parser, codec);
}

/* Whether a filter of numcodecs works in the array's own type, in little-endian order. */
static bool has_own_type(const struct ht_zarr_array *array, const json_t *configuration)
{
    bool is_own = array->element == HT_ZARR_NUMBER && !array->is_big_endian;
    for (int i = 0; i < 2; i++) {
        const json_t *type = json_object_get(configuration, i ? "astype" : "dtype");
        const char *name = json_string_value(type);
        struct ht_zarr_array other = {.version = name && strchr("<>|", *name) ? 2 : 3};
        is_own &= !name || (ht_zarr_parse_dtype(&other, type) && other.element == HT_ZARR_NUMBER &&
                            other.dtype == array->dtype && !other.is_big_endian);
    }
    return is_own;
}

static bool parse_transpose(struct parser *parser, const json_t *configuration)
{
    struct ht_zarr_array *array = parser->array;
    int64_t order[HT_MAX_RANK];
    int previous[HT_MAX_RANK];
    uint64_t seen_axes = 0;
    if (parser->has_bytes ||
        !ht_zarr_parse_dims(json_object_get(configuration, "order"), array->rank, 0, order))
        return false;
    memcpy(previous, array->chunk_order, sizeof previous);
    for (int i = 0; i < array->rank; i++) {
        if (order[i] >= array->rank || seen_axes >> order[i] & 1)
            return false;
        seen_axes |= (uint64_t)1 << order[i];
        array->chunk_order[i] = previous[order[i]];
    }
    return true;
}

static bool parse_endianness(const json_t *configuration, bool *is_big_endian)
{
    const char *endian = ht_json_get_text(configuration, "endian", "little");
    *is_big_endian = strcmp(endian, "big") == 0;
    return *is_big_endian || strcmp(endian, "little") == 0;
}

static bool parse_list(struct parser *parser, const json_t *codecs);

static bool parse_sharding(struct parser *parser, const json_t *configuration)
{
    struct ht_zarr_array *array = parser->array;
    const json_t *index_codecs = json_object_get(configuration, "index_codecs");
    const json_t *index_bytes = json_array_get(index_codecs, 0);
    const char *location = ht_json_get_text(configuration, "index_location", "end");
    int64_t dims[HT_MAX_RANK];
    if (array->is_sharded || parser->has_bytes ||
        !ht_zarr_parse_dims(json_object_get(configuration, "chunk_shape"), array->rank, 1, dims))
        return false;
    array->is_sharded = true;
    array->is_index_first = strcmp(location, "start") == 0;
    array->has_index_checksum =
        strcmp(get_codec_name(json_array_get(index_codecs, 1)), "crc32c") == 0;
    bool is_valid = (array->is_index_first || strcmp(location, "end") == 0) &&
                    json_array_size(index_codecs) == 1u + array->has_index_checksum &&
                    strcmp(get_codec_name(index_bytes), "bytes") == 0 &&
                    parse_endianness(get_configuration(index_bytes), &array->is_index_big_endian);
    for (int i = 0; i < array->rank; i++) {
        const int axis = array->index_order[i] = array->chunk_order[i];
        array->chunk_dims[axis] = dims[i];
        is_valid &= array->file_dims[axis] % dims[i] == 0;
    }
    return is_valid && parse_list(parser, json_object_get(configuration, "codecs"));
}

static bool parse_codec(struct parser *parser, const json_t *codec, bool is_last)
{
    struct ht_zarr_array *array = parser->array;
    const char *name = parser->rejected_name = get_codec_name(codec);
    const json_t *configuration = get_configuration(codec);
    if (strcmp(name, "transpose") == 0)
        return parse_transpose(parser, configuration);
    if (strcmp(name, "sharding_indexed") == 0)
        return is_last && parse_sharding(parser, configuration);
    if (strcmp(name, "bytes") == 0)
        return parse_endianness(configuration, &array->is_big_endian) &&
               !(array->is_big_endian && parser->has_bytes);
    if (strcmp(name, "vlen-utf8") == 0)
        return array->element == HT_ZARR_VARIABLE_UTF8;
    if (strcmp(name, "bitround") == 0 || strcmp(name, "quantize") == 0) /* lossy when encoding */
        return has_own_type(array, configuration);
    if (strcmp(name, "delta") == 0)
        return has_own_type(array, configuration) && array->dtype != HT_F16 && !parser->has_bytes &&
               append_codec(parser, (struct ht_codec_spec){HT_CODEC_EXTERNAL,
                                                           .external = &array->delta.codec});
    return parse_byte_codec(parser, name, configuration);
}

static bool parse_list(struct parser *parser, const json_t *codecs)
{
    const size_t count = json_array_size(codecs);
    for (size_t i = 0; i < count; i++)
        if (!parse_codec(parser, json_array_get(codecs, i), i + 1 == count))
            return false;
    return count > 0 || parser->array->version == 2;
}

static void prepend_transposition(struct ht_zarr_array *array)
{
    struct ht_codec_chain *chain = &array->codecs;
    for (int i = 0; i < array->rank; i++)
        array->is_transposed |= array->chunk_order[i] != i;
    if (!array->is_transposed)
        return;
    memmove(chain->codecs + 1, chain->codecs, (size_t)chain->count++ * sizeof *chain->codecs);
    chain->codecs[0] =
        (struct ht_codec_spec){HT_CODEC_EXTERNAL, .external = &array->transpose.codec};
}

int ht_zarr_parse_codecs(struct ht_zarr_array *array, const json_t *metadata, const char *label,
                         struct ht_error *err)
{
    const bool is_version_2 = array->version == 2;
    const bool is_reversed = is_version_2 && ht_json_has_text(metadata, "order", "F");
    const json_t *compressor = is_version_2 ? json_object_get(metadata, "compressor") : nullptr;
    if (is_version_2 && !is_reversed && strcmp(ht_json_get_text(metadata, "order", "C"), "C") != 0)
        return ht_fail(err, HT_FAILED, "%s has an order that is neither C nor F", label);
    array->transpose = (struct ht_zarr_filter){{decode_transpose}, array};
    array->delta = (struct ht_zarr_filter){{decode_delta}, array};
    for (int axis = 0; axis < array->rank; axis++) {
        array->chunk_dims[axis] = array->file_dims[axis];
        array->chunk_order[axis] = is_reversed ? array->rank - 1 - axis : axis;
    }
    struct parser parser = {array, .rejected_name = ""};
    if (!parse_list(&parser, json_object_get(metadata, is_version_2 ? "filters" : "codecs")) ||
        (compressor && !json_is_null(compressor) && !parse_codec(&parser, compressor, false)))
        return ht_fail(
            err, HT_FAILED,
            "%s uses the codec \"%s\", which halotile cannot decode as it is configured; "
            "rewrite the array with zstd, Blosc or gzip",
            label, parser.rejected_name);
    prepend_transposition(array);
    return HT_OK;
}

/* ---- Describing ---- */

static void append_names(json_t *names, const json_t *codec)
{
    const char *name = get_codec_name(codec);
    if (*name && strcmp(name, "bytes") != 0)
        json_array_append_new(names, json_string(name));
    const json_t *inner =
        json_is_array(codec) ? codec : json_object_get(get_configuration(codec), "codecs");
    for (size_t i = 0; i < json_array_size(inner); i++)
        append_names(names, json_array_get(inner, i));
}

json_t *ht_zarr_list_codec_names(const json_t *metadata)
{
    json_t *names = json_array();
    append_names(names, json_object_get(metadata, "codecs"));
    append_names(names, json_object_get(metadata, "filters"));
    append_names(names, json_object_get(metadata, "compressor"));
    return names;
}

static json_t *describe_blosc(const unsigned *parameters, int version)
{
    const char *compressor = nullptr;
    const unsigned shuffle = parameters[HT_BLOSC_SHUFFLE];
    blosc_compcode_to_compname((int)parameters[HT_BLOSC_COMPRESSOR], &compressor);
    return json_pack(
        "{ss si so so* si}", "cname", compressor, "clevel", parameters[HT_BLOSC_LEVEL], "shuffle",
        version == 2 ? json_integer(shuffle) : json_string(blosc_shuffles[shuffle]), "typesize",
        version == 2 ? nullptr : json_integer(parameters[HT_BLOSC_ELEMENT_BYTES]), "blocksize", 0);
}

/* zstd frames always have a checksum, but tensorstore rejects that key in version 2. */
json_t *ht_zarr_describe_codec(const struct ht_codec_spec *codec, int version)
{
    int row = 0;
    while (row + 1 < HT_COUNT(byte_codecs) && byte_codecs[row].kind != codec->kind)
        row++;
    const bool is_shuffle = codec->kind == HT_CODEC_SHUFFLE;
    json_t *configuration =
        codec->kind == HT_CODEC_BLOSC
            ? describe_blosc(codec->parameters, version)
            : json_pack("{si so*}", is_shuffle ? "elementsize" : "level", codec->parameters[0],
                        "checksum",
                        codec->kind == HT_CODEC_ZSTD && version == 3 ? json_true() : nullptr);
    if (version == 3)
        return json_pack("{ss+ so}", "name", is_shuffle ? numcodecs_prefix : "",
                         byte_codecs[row].name, "configuration", configuration);
    json_object_set_new(configuration, "id", json_string(byte_codecs[row].name));
    return configuration;
}
