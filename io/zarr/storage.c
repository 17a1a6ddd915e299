/* How a Zarr output is stored: its structure, paths, chunks, Zarr shards and codecs. */
#include <blosc.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/conventions/names.h"
#include "io/zarr/writer.h"

enum {
    /* An array is sharded if it has many chunks, or is large and has more than TARGET_FILE_COUNT.
     */
    MANY_CHUNKS = 256,
    LARGE_ARRAY_BYTES = 64 << 20,
    TARGET_FILE_COUNT = 64, /* enough for all threads and ranks to write different ones */
    MAX_FILE_BYTES = 1 << 30,
    MAX_FILE_CHUNKS = 1 << 15,
    /* Larger chunks of an input are not inherited, since a band holds whole chunks. */
    MAX_INHERITED_BLOCK_BYTES = 64 << 20,
    DEFAULT_ZSTD_LEVEL = 3,
    DEFAULT_BLOSC_LEVEL = 5
};

json_t *ht_zarr_get_native(const struct ht_output_spec *spec, const char *key)
{
    const bool is_zarr = spec->input_count > 0 && spec->inputs[0]->format == &ht_zarr_format;
    return is_zarr ? json_object_get(spec->inputs[0]->metadata.native, key) : nullptr;
}

static bool is_unnamed(const struct ht_output_spec *spec)
{
    return !spec->dataset || strcmp(spec->dataset, HT_ZARR_UNNAMED_PATH) == 0;
}

/* Only a group can hold coordinates and a grid mapping. */
static bool has_georeferencing(const struct ht_output_spec *spec)
{
    return spec->inputs[0]->metadata.crs || spec->inputs[0]->metadata.geotransform.is_known;
}

enum ht_zarr_structure ht_zarr_choose_structure(const struct ht_output_spec *spec)
{
    const enum ht_zarr_structure input =
        (enum ht_zarr_structure)json_integer_value(ht_zarr_get_native(spec, "structure"));
    const bool has_pyramid = spec->options.has_pyramid;
    const bool is_image_rank = spec->layout.rank >= 2 && spec->layout.rank <= 5;
    if (input == HT_ZARR_BARE && is_unnamed(spec) && !spec->next && !has_georeferencing(spec))
        return has_pyramid ? HT_ZARR_IMAGE : HT_ZARR_BARE;
    if (input == HT_ZARR_IMAGE && is_image_rank)
        return HT_ZARR_IMAGE;
    return has_pyramid || input == HT_ZARR_GROUP_IMAGE ? HT_ZARR_GROUP_IMAGE : HT_ZARR_GROUP;
}

const char *ht_zarr_choose_dataset(const struct ht_output_spec *spec)
{
    return ht_zarr_choose_structure(spec) >= HT_ZARR_BARE ? HT_ZARR_UNNAMED_PATH : nullptr;
}

/* In a group for xarray, each level has a subgroup, since its dimensions have other lengths. */
json_t *ht_zarr_get_level_path(const struct ht_output_spec *spec, int level)
{
    const enum ht_zarr_structure structure = ht_zarr_choose_structure(spec);
    char *path = ht_join_path("/", spec->dataset);
    if (!path)
        return nullptr;
    const char *name = basename(path);
    json_t *result =
        structure == HT_ZARR_BARE    ? json_string("")
        : structure == HT_ZARR_IMAGE ? (is_unnamed(spec) ? json_sprintf("%d", level)
                                                         : json_sprintf("%s/%d", path + 1, level))
        : level == 0
            ? json_string(path + 1)
            : json_sprintf("%.*slevel_%d/%s", (int)(name - path) - 1, path + 1, level, name);
    free(path);
    return result;
}

char *ht_zarr_get_chunk_prefix(const struct ht_writer *array)
{
    json_t *path = ht_zarr_get_level_path(&array->spec, array->level);
    char *prefix = nullptr;
    if (path &&
        asprintf(&prefix, "%s%s%s", json_string_value(path), json_string_length(path) ? "/" : "",
                 array->whole.format_version == 3 ? "c/" : "") < 0)
        prefix = nullptr;
    json_decref(path);
    return prefix;
}

/* ---- Codecs ---- */

static struct ht_codec_spec create_blosc(unsigned compressor, unsigned level, unsigned shuffle)
{
    return (struct ht_codec_spec){HT_CODEC_BLOSC,
                                  {[HT_BLOSC_LEVEL] = level,
                                   [HT_BLOSC_COMPRESSOR] = compressor,
                                   [HT_BLOSC_SHUFFLE] = shuffle}};
}

/* Keeps the input's shuffle and compressor, in the form that most readers of `version` take. A join
 * applies this to its own result, which must then not change. */
static struct ht_codec_chain inherit_codecs(const struct ht_output_spec *spec, int version)
{
    const json_t *codecs = ht_zarr_get_native(spec, "codecs");
    struct ht_codec_chain chain = {};
    for (size_t i = 0; i < json_array_size(codecs); i++) {
        int64_t words[1 + HT_MAX_CODEC_PARAMETERS] = {};
        ht_zarr_parse_dims(json_array_get(codecs, i), HT_COUNT(words), 0, words);
        struct ht_codec_spec codec = {(enum ht_codec_kind)words[0], {(unsigned)words[1]}};
        if (codec.kind == HT_CODEC_SHUFFLE && chain.count == 0 &&
            version == json_integer_value(ht_zarr_get_native(spec, "version")))
            chain.codecs[chain.count++] = codec;
        if (codec.kind == HT_CODEC_BLOSC)
            codec = create_blosc((unsigned)words[1 + HT_BLOSC_COMPRESSOR], codec.parameters[0],
                                 (unsigned)words[1 + HT_BLOSC_SHUFFLE]);
        else if (codec.kind == HT_CODEC_LZ4_BLOCK)
            codec = create_blosc(BLOSC_LZ4, DEFAULT_BLOSC_LEVEL, BLOSC_SHUFFLE);
        else if (codec.kind == HT_CODEC_ZSTD)
            codec.parameters[0] = codec.parameters[0] ? codec.parameters[0] : DEFAULT_ZSTD_LEVEL;
        else if (codec.kind == HT_CODEC_ZLIB || codec.kind == HT_CODEC_GZIP)
            codec = (struct ht_codec_spec){version == 3 ? HT_CODEC_GZIP : codec.kind,
                                           {(unsigned)ht_max(1, words[1])}};
        else
            continue;
        chain.codecs[chain.count++] = codec;
        break;
    }
    return chain;
}

/* Zarr's readers share no shuffle but Blosc's, and no LZ4 but Blosc's. */
static struct ht_codec_spec choose_compressor(const struct ht_write_options *options,
                                              const struct ht_codec_chain *inherited)
{
    const struct ht_codec_spec *last = &inherited->codecs[ht_max(0, inherited->count - 1)];
    const unsigned level = (unsigned)options->level;
    if (options->compression == HT_ZSTD && options->is_default_level &&
        last->kind == HT_CODEC_BLOSC && last->parameters[HT_BLOSC_COMPRESSOR] == BLOSC_ZSTD)
        return *last;
    if (options->compression == HT_LZ4)
        return create_blosc(BLOSC_LZ4, DEFAULT_BLOSC_LEVEL, BLOSC_SHUFFLE);
    if (options->compression == HT_BLOSC)
        return create_blosc(BLOSC_ZSTD, level, BLOSC_SHUFFLE);
    return (struct ht_codec_spec){options->compression == HT_ZSTD ? HT_CODEC_ZSTD : HT_CODEC_GZIP,
                                  {level}};
}

static struct ht_codec_chain choose_codecs(const struct ht_output_spec *spec, int version)
{
    const struct ht_write_options *options = &spec->options;
    const unsigned element_bytes = (unsigned)ht_dtype_get_size(spec->dtype);
    const bool is_stated = options->compression != HT_UNCOMPRESSED;
    struct ht_codec_chain chain = inherit_codecs(spec, version);
    if (is_stated)
        chain = (struct ht_codec_chain){1, {choose_compressor(options, &chain)}};
    else if (options->has_compression)
        chain.count = 0;
    for (int i = 0; i < chain.count; i++) {
        struct ht_codec_spec *codec = &chain.codecs[i];
        const bool is_deflate = codec->kind == HT_CODEC_GZIP || codec->kind == HT_CODEC_ZLIB;
        if (codec->kind == HT_CODEC_SHUFFLE)
            codec->parameters[0] = element_bytes;
        else /* the fast deflate encoder compresses single bytes much worse */
            codec->parameters[1] =
                (!is_stated || options->is_default_level) && !(is_deflate && element_bytes == 1);
        if (codec->kind == HT_CODEC_BLOSC)
            codec->parameters[HT_BLOSC_ELEMENT_BYTES] = element_bytes;
    }
    return chain;
}

/* ---- Chunks and files ---- */

static bool inherit_chunks(const struct ht_output_spec *spec, struct ht_storage_layout *storage)
{
    const struct ht_layout *layout = &storage->layout;
    int64_t *dims = storage->block_dims;
    if (!ht_zarr_parse_dims(ht_zarr_get_native(spec, "chunks"), layout->rank, 1, dims))
        return false;
    for (int axis = 0; axis < layout->rank; axis++) {
        dims[axis] += storage->has_pyramid && axis >= layout->rank - 2 && dims[axis] % 2;
        dims[axis] = ht_clamp(dims[axis], 1, layout->dims[axis]);
    }
    return ht_shape_count_elements(ht_storage_layout_get_block_shape(storage)) <=
           MAX_INHERITED_BLOCK_BYTES / (int64_t)ht_dtype_get_size(storage->dtype);
}

/* A file extends along the innermost axes of bands first, so that a band lies in few files, and
 * ranks can split the outermost axis finely. */
static void choose_files(struct ht_storage_layout *storage)
{
    struct ht_chunk_grid grid;
    ht_chunk_grid_init(&grid, &storage->layout, storage->block_dims);
    const int64_t count = ht_chunk_grid_count_chunks(&grid);
    const int64_t chunk_bytes = ht_storage_layout_get_block_bytes(storage);
    const bool is_sharded = storage->format_version == 3 &&
                            (count > MANY_CHUNKS || (count > TARGET_FILE_COUNT &&
                                                     count >= LARGE_ARRAY_BYTES / chunk_bytes));
    int64_t capacity = is_sharded ? ht_clamp(ht_ceil_div(count, TARGET_FILE_COUNT), 1,
                                             ht_min(MAX_FILE_CHUNKS, MAX_FILE_BYTES / chunk_bytes))
                                  : 1;
    for (int i = 0; i < grid.rank; i++) {
        const int axis = grid.axes[i];
        const int64_t length = ht_max(1, grid.counts[axis]);
        const int64_t chunk_count = ht_ceil_div(length, ht_ceil_div(length, capacity));
        storage->file_dims[axis] = chunk_count * storage->block_dims[axis];
        capacity = chunk_count < length ? 1 : ht_max(1, (capacity + length / 2) / length);
    }
}

int ht_zarr_choose_storage(const struct ht_output_spec *spec, struct ht_storage_layout *storage,
                           struct ht_error *err)
{
    const struct ht_write_options *options = &spec->options;
    json_t *path = ht_zarr_get_level_path(spec, 0);
    const bool has_valid_name = path && (json_string_length(path) > 0 || is_unnamed(spec));
    json_decref(path);
    if (!has_valid_name)
        return ht_fail(err, HT_USAGE, "%s: an array in Zarr needs a name in UTF-8, not \"%s\"",
                       spec->file, spec->dataset);
    if (options->compression == HT_LZW)
        return ht_fail(err, HT_USAGE, "--compress: a Zarr output takes gzip, zstd, lz4 or blosc");
    if (options->has_pyramid && spec->layout.rank > 5)
        return ht_fail(err, HT_USAGE,
                       "--pyramid: %s would have %d axes, past OME-Zarr's limit of 5", spec->file,
                       spec->layout.rank);
    const bool was_version_2 = json_integer_value(ht_zarr_get_native(spec, "version")) == 2;
    const bool is_version_2 =
        options->format == HT_FORMAT_ZARR2 || (options->format != HT_FORMAT_ZARR3 && was_version_2);
    storage->is_chunked = true;
    storage->format_version = is_version_2 ? 2 : 3;
    storage->key_separator = '/';
    storage->has_pyramid = options->has_pyramid;
    storage->codecs = choose_codecs(spec, storage->format_version);
    if (options->chunk_shape[0] || !inherit_chunks(spec, storage))
        ht_storage_layout_choose_chunks(storage, options);
    if (ht_storage_layout_check(storage, err) == HT_OK)
        choose_files(storage);
    return ht_get_status(err);
}
