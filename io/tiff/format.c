/* TIFF's row of the format table, and the choices and checks that precede writing. */
#include "io/format.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/tiff/fields.h"
#include "io/tiff/finalize.h"
#include "io/tiff/input.h"
#include "io/tiff/meaning.h"
#include "io/util/glob.h"

enum { TILE_SIDE = 512, TILE_MULTIPLE = 16, DEFAULT_DEFLATE_LEVEL = 6 };

/* A pattern whose first match is a TIFF is read as one array, without a reader for each file. */
static bool identify_file(const char *path)
{
    struct ht_path_list matches = {};
    if (!ht_is_glob(path))
        return ht_tiff_identify_file(path);
    const bool is_tiff = ht_expand_glob(path, &matches, &(struct ht_error){}) == HT_OK &&
                         ht_tiff_identify_file(matches.paths[0]);
    ht_path_list_release(&matches);
    return is_tiff;
}

static json_t *describe_library(void)
{
    const char *text = TIFFGetVersion(), *version = text + strcspn(text, "0123456789");
    return json_pack("{ss#}", "libtiff", version, (int)strcspn(version, " \n"));
}

static int choose_codecs(const struct ht_output_spec *spec, struct ht_storage_layout *storage,
                         struct ht_error *err)
{
    const struct ht_write_options *options = &spec->options;
    const bool is_default = options->format == HT_FORMAT_COG && !options->has_compression;
    const bool is_default_level = is_default || options->is_default_level;
    const unsigned width = (unsigned)ht_dtype_get_size(spec->dtype);
    struct ht_codec_chain *chain = &storage->codecs;
    struct ht_codec_spec compressor = {HT_CODEC_LZW};
    *chain = (struct ht_codec_chain){};
    if (options->compression == HT_UNCOMPRESSED && !is_default)
        return HT_OK;
    if (is_default || options->compression == HT_GZIP)
        compressor = (struct ht_codec_spec){
            HT_CODEC_ZLIB,
            {is_default_level ? DEFAULT_DEFLATE_LEVEL : (unsigned)options->level, is_default_level,
             !ht_dtype_is_integer(spec->dtype)}};
    else if (options->compression == HT_ZSTD)
        compressor = (struct ht_codec_spec){HT_CODEC_ZSTD, {(unsigned)options->level}};
    else if (options->compression != HT_LZW)
        return ht_fail(err, HT_USAGE,
                       "%s: TIFF has no such codec; use --compress gzip, zstd or lzw", spec->file);
    /* libtiff has had a predictor for 64-bit integers only since 4.4. */
    if (!ht_dtype_is_int64(spec->dtype))
        chain->codecs[chain->count++] = (struct ht_codec_spec){
            HT_CODEC_PREDICTOR,
            {ht_dtype_is_integer(spec->dtype) ? PREDICTOR_HORIZONTAL : PREDICTOR_FLOATINGPOINT,
             width, (unsigned)storage->block_dims[spec->layout.rank - 1], 1}};
    chain->codecs[chain->count++] = compressor;
    return HT_OK;
}

/* The padding of an uncompressed tile takes space, so there the tiles divide the axis evenly. */
static int64_t choose_tile_side(const struct ht_write_options *options, int64_t length)
{
    if (options->format == HT_FORMAT_COG ||
        (length > TILE_SIDE && (options->has_pyramid || options->compression != HT_UNCOMPRESSED)))
        return TILE_SIDE;
    return ht_round_up(ht_ceil_div(length, ht_ceil_div(length, TILE_SIDE)), TILE_MULTIPLE);
}

static int choose_tiles(const struct ht_output_spec *spec, struct ht_storage_layout *storage,
                        struct ht_error *err)
{
    const struct ht_write_options *options = &spec->options;
    const struct ht_layout *layout = &spec->layout;
    const int rank = layout->rank;
    const bool is_transposed = layout->row_axis == rank - 1 && layout->col_axis == rank - 2;
    for (int axis = 0; axis < rank; axis++) {
        const int64_t requested = options->chunk_rank > 2 ? options->chunk_shape[axis]
                                  : axis < rank - 2
                                      ? 1
                                      : options->chunk_shape[(axis == rank - 1) != is_transposed];
        if (axis < rank - 2 ? requested > 1 : requested % TILE_MULTIPLE != 0)
            return ht_fail(err, HT_USAGE,
                           "--chunks has %" PRId64 " for axis %d, but a TIFF tile lies in one "
                           "plane, and its sides are multiples of 16",
                           requested, axis);
        storage->block_dims[axis] = axis < rank - 2 ? 1
                                    : requested     ? requested
                                                    : choose_tile_side(options, layout->dims[axis]);
    }
    /* If an uncompressed ImageJ page is one column of tiles, tifffile assumes that the pages follow
     * each other in the file. */
    int64_t *width = &storage->block_dims[rank - 1];
    if (json_object_get(ht_tiff_get_native_tags(spec), "imagej") &&
        *width == layout->dims[rank - 1] && options->compression == HT_UNCOMPRESSED &&
        options->format != HT_FORMAT_COG)
        *width =
            *width > TILE_MULTIPLE ? ht_round_up(*width / 2, TILE_MULTIPLE) : 2 * TILE_MULTIPLE;
    return HT_OK;
}

static int choose_storage(const struct ht_output_spec *spec, struct ht_storage_layout *storage,
                          struct ht_error *err)
{
    const struct ht_layout *layout = &spec->layout;
    char shape[256];
    ht_layout_format_dims(layout, shape, sizeof shape);
    if (spec->next)
        return ht_fail(err, HT_USAGE,
                       "%s: a TIFF holds one array; write several variables to .nc or .zarr",
                       spec->file);
    if (layout->rank < 2 || ht_shape_count_elements(ht_layout_get_shape(layout)) == 0 ||
        ht_max(layout->dims[layout->rank - 2], layout->dims[layout->rank - 1]) > UINT32_MAX)
        return ht_fail(err, HT_USAGE,
                       "%s: a TIFF needs 1 to %" PRIu32
                       " rows and columns, and the result has the shape %s; write .h5 or .zarr",
                       spec->file, UINT32_MAX, shape);
    storage->is_chunked = true;
    storage->has_pyramid = spec->options.has_pyramid || spec->options.format == HT_FORMAT_COG;
    const int status = choose_tiles(spec, storage, err);
    return status == HT_OK ? choose_codecs(spec, storage, err) : status;
}

/* A world file may also belong to another image of the same stem, so it is never removed. */
static int check_metadata(const struct ht_output_spec *spec, struct ht_error *err)
{
    struct ht_tiff_fields fields;
    int status = ht_tiff_fields_create(spec, &fields, err);
    char *world_file =
        status == HT_OK && !fields.is_georeferenced ? ht_tiff_find_world_file(spec->file) : nullptr;
    if (world_file)
        status = ht_fail(err, HT_FAILED,
                         "%s would give %s a position that the result does not have; remove it, or "
                         "name another output",
                         world_file, spec->file);
    free(world_file);
    ht_tiff_fields_release(&fields);
    return status;
}

static const char *find_recipe(const json_t *tags)
{
    return ht_json_get_text(json_object_get(tags, "items"), HT_RECIPE_ATTRIBUTE);
}

static char *read_recipe(const struct ht_input *input)
{
    const char *recipe = ht_is_glob(input->file) ? nullptr : find_recipe(input->metadata.native);
    return recipe ? strdup(recipe) : nullptr;
}

static int check_overwrite(const struct ht_output_spec *spec, const char *path, const char *name,
                           struct ht_error *err)
{
    struct ht_tiff_series series = {};
    const bool is_replaceable = !spec->replaces_only_own ||
                                (ht_tiff_series_open(&series, &path, 1, false, HT_TIFF_DATA_PATH,
                                                     &(struct ht_error){}) == HT_OK &&
                                 find_recipe(series.tags));
    ht_tiff_series_release(&series);
    return is_replaceable ? HT_OK
                          : ht_fail(err, HT_FAILED,
                                    "%s has no halotile recipe, so it may be an input; name the "
                                    "output last, or remove that file",
                                    name);
}

/* GDAL would apply the sidecar files of the replaced image to the new one, under either of the
 * names that it has through a symbolic link. */
static int remove_sidecars(const struct ht_output_spec *spec, const char *path,
                           struct ht_error *err)
{
    static const char *const suffixes[] = {".aux.xml", ".ovr", ".OVR", ".msk", ".MSK", ".msk.ovr"};
    for (int i = 0; !spec->options.shard.count && i < 2 * HT_COUNT(suffixes); i++) {
        char sidecar[PATH_MAX + 16];
        snprintf(sidecar, sizeof sidecar, "%s%s", i % 2 ? spec->file : path, suffixes[i / 2]);
        if (access(sidecar, F_OK) == 0 &&
            ht_target_check_not_input(spec, sidecar, &(struct ht_error){}) == HT_OK &&
            unlink(sidecar) != 0)
            return ht_fail(err, HT_FAILED,
                           "cannot remove %s, which describes the replaced file: %s", sidecar,
                           strerror(errno));
    }
    return HT_OK;
}

static const struct ht_output_format output_format = {.default_dataset = HT_TIFF_DATA_PATH,
                                                      .read_back_chunk_count = 3,
                                                      .choose_storage = choose_storage,
                                                      .check_metadata = check_metadata,
                                                      .check_overwrite = check_overwrite,
                                                      .finalize = ht_tiff_finalize,
                                                      .after_publish = remove_sidecars,
                                                      .read_recipe = read_recipe};

const struct ht_file_format ht_tiff_format = {.name = "TIFF",
                                              .extensions = "tif tiff btf tf8 gtif gtiff geotiff",
                                              .choices = 1 << HT_FORMAT_TIFF | 1 << HT_FORMAT_COG,
                                              .identify_file = identify_file,
                                              .open_input = ht_tiff_open_input,
                                              .close_input = ht_tiff_close_input,
                                              .describe_file = ht_tiff_describe_file,
                                              .describe_library = describe_library,
                                              .output = &output_format};
