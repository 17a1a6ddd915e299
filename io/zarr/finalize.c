/* Builds a complete Zarr store around the chunks of a payload. */
#include <math.h>
#include <stdlib.h>

#include "io/conventions/names.h"
#include "io/conventions/output.h"
#include "io/util/file_tree.h"
#include "io/util/text.h"
#include "io/zarr/ome.h"
#include "io/zarr/writer.h"

/* ---- The indexes of Zarr shards ---- */

static int write_index(const struct ht_payload *payload, int64_t file_index, uint64_t *words,
                       size_t bytes, int64_t offset, struct ht_error *err)
{
    char path[PATH_MAX];
    struct ht_file file;
    const uint32_t checksum = ht_compute_crc32c(words, bytes);
    memcpy((char *)words + bytes, &checksum, sizeof checksum);
    bytes += sizeof checksum;
    ht_payload_get_file_path(payload, file_index, path);
    int status = ht_file_create_with_parents(&file, &payload->file, path, 0, err);
    if (status == HT_OK)
        status = ht_file_write(&file, offset, words, bytes, err);
    if (status == HT_OK) /* a killed run may have left more */
        status = ht_file_resize(&file, offset + (int64_t)bytes, err);
    return ht_file_close(&file, err) == HT_OK ? status : HT_FAILED;
}

/* Fills the index of one file. Returns the end of its chunks, or 0 if it has none. */
static int64_t fill_index(const struct ht_storage_layout *storage,
                          const struct ht_chunk_grid *chunks, const struct ht_chunk_grid *entries,
                          const int64_t *file_origin, const struct ht_interval *ranges,
                          uint64_t *words)
{
    int64_t end = 0;
    for (int64_t entry = 0; entry < ht_chunk_grid_count_chunks(entries); entry++) {
        int64_t origin[HT_MAX_RANK];
        bool is_inside = true;
        ht_chunk_grid_get_origin(entries, entry, origin);
        for (int axis = 0; axis < chunks->rank; axis++) {
            origin[axis] += file_origin[axis];
            is_inside &= origin[axis] < storage->layout.dims[axis];
        }
        const struct ht_interval range =
            is_inside ? ranges[ht_chunk_grid_get_index(chunks, origin)] : (struct ht_interval){};
        words[2 * entry] = range.count ? (uint64_t)range.start : ht_zarr_absent;
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): `words` has two for each entry */
        words[2 * entry + 1] = range.count ? (uint64_t)range.count : ht_zarr_absent;
        end = ht_max(end, ht_interval_get_end(range));
    }
    return end;
}

static int write_indexes(const struct ht_writer *array, struct ht_error *err)
{
    const struct ht_storage_layout *storage = &array->whole;
    const struct ht_payload *payload = &array->store.payload;
    struct ht_layout file_layout = storage->layout;
    struct ht_chunk_grid chunks, entries;
    memcpy(file_layout.dims, storage->file_dims, sizeof file_layout.dims);
    ht_chunk_grid_init_c_order(&chunks, &storage->layout, storage->block_dims);
    ht_chunk_grid_init_c_order(&entries, &file_layout, storage->block_dims);
    const size_t bytes = (size_t)ht_chunk_grid_count_chunks(&entries) * 2 * sizeof(uint64_t);
    uint64_t *words = malloc(bytes + sizeof *words);
    struct ht_interval *ranges = nullptr;
    int status = words ? ht_writer_list_chunks(array, &ranges, err) : ht_fail_out_of_memory(err);
    for (int64_t i = 0; status == HT_OK && i < ht_chunk_grid_count_chunks(&payload->files->grid);
         i++) {
        int64_t origin[HT_MAX_RANK];
        ht_chunk_grid_get_origin(&payload->files->grid, i, origin);
        const int64_t end = fill_index(storage, &chunks, &entries, origin, ranges, words);
        status = end > 0 ? write_index(payload, i, words, bytes, end, err) : ht_get_status(err);
    }
    free(ranges);
    free(words);
    return status;
}

/* ---- Metadata ---- */

/* One array of the caller, with its levels. */
struct image {
    const struct ht_output_spec *spec;
    struct ht_description description;
    enum ht_zarr_structure structure;
};

static bool has_voxel_sizes(const struct ht_output_spec *spec)
{
    const struct ht_metadata *input = spec->input_count ? &spec->inputs[0]->metadata : nullptr;
    if (!input || input->geotransform.is_known || input->crs)
        return false;
    for (int axis = 0; axis < input->rank; axis++)
        if (input->dimensions[axis].spacing != 0)
            return true;
    return false;
}

static void rename_dimension(struct ht_description *description, int axis, const char *name)
{
    const char *old_name = description->dimensions[axis].name;
    for (int other = 0; other < description->rank; other++)
        if (strcmp(description->dimensions[other].name, name) == 0)
            return;
    for (int i = 0; i < description->array_count; i++)
        for (int other = 0; other < description->arrays[i].rank; other++)
            if (strcmp(description->arrays[i].dimension_names[other], old_name) == 0)
                return;
    description->dimensions[axis].name = name;
}

/* Release the description even after a failure. */
static int describe_image(const struct ht_output_spec *spec, struct image *image,
                          struct ht_error *err)
{
    struct ht_description *description = &image->description;
    image->spec = spec;
    image->structure = ht_zarr_choose_structure(spec);
    const int status = ht_description_create(
        spec, image->structure >= HT_ZARR_BARE ? HT_DESCRIBE_AS_STORED : HT_DESCRIBE_AS_CF,
        description, err);
    if (status != HT_OK)
        return status;
    const bool is_valid_image = description->rank >= 2 && ht_ome_has_valid_axes(description);
    if (image->structure <= HT_ZARR_GROUP_IMAGE && !spec->options.has_pyramid)
        image->structure =
            is_valid_image && (image->structure == HT_ZARR_GROUP_IMAGE || has_voxel_sizes(spec))
                ? HT_ZARR_GROUP_IMAGE
                : HT_ZARR_GROUP;
    const bool is_image =
        image->structure == HT_ZARR_IMAGE || image->structure == HT_ZARR_GROUP_IMAGE;
    for (int axis = 0; is_image && axis < description->rank; axis++)
        if (!description->is_named[axis])
            rename_dimension(description, axis, ht_ome_get_default_name(description->rank, axis));
    return HT_OK;
}

static json_t *name_dimensions(const struct image *image)
{
    const struct ht_description *description = &image->description;
    json_t *names = json_array();
    bool has_names = image->structure != HT_ZARR_BARE;
    for (int axis = 0; axis < description->rank; axis++) {
        json_array_append_new(names, ht_json_from_text(description->dimensions[axis].name));
        has_names |= description->is_named[axis];
    }
    if (has_names)
        return names;
    json_decref(names);
    return nullptr;
}

/* Returns its attributes. A reduced level has none that name other arrays. */
static json_t *add_level(struct ht_zarr_nodes *nodes, const struct image *image,
                         const struct ht_writer *level, const char *path)
{
    const struct ht_output_spec *spec = image->spec;
    const struct ht_storage_layout *storage = &level->whole;
    const bool is_xarray = image->structure <= HT_ZARR_GROUP_IMAGE;
    uint64_t fill;
    const bool has_fill = ht_output_get_fill_value(spec, &fill);
    json_t *names = name_dimensions(image);
    const struct ht_zarr_node node = {
        .rank = storage->layout.rank,
        .dims = storage->layout.dims,
        .chunk_dims = storage->block_dims,
        .file_dims = level->store.payload.files->ends ? storage->file_dims : nullptr,
        .dtype = storage->dtype,
        .has_fill = has_fill,
        .fill = ht_element_load(spec->dtype, &fill),
        /* In version 2, the names of the dimensions make a bare array one of xarray's. */
        .is_xarray =
            is_xarray || (image->structure == HT_ZARR_BARE && names && nodes->version == 2),
        .key_separator = storage->key_separator,
        .codecs = &storage->codecs,
        .dimension_names =
            nodes->version == 2 && image->structure == HT_ZARR_IMAGE ? nullptr : names};
    json_t *attributes = ht_zarr_add_array(nodes, path, &node, image->description.attributes);
    json_decref(names);
    if (spec->is_packed)
        json_object_update_new(attributes, json_pack("{sf sf}", "scale_factor", spec->scale,
                                                     "add_offset", spec->offset));
    static const char *const references[] = {"coordinates", "grid_mapping", "cell_measures"};
    for (int i = 0; level->level > 0 && i < HT_COUNT(references); i++)
        json_object_del(attributes, references[i]);
    return attributes;
}

static bool find_value_range(const struct ht_writer *array, double range[2])
{
    const struct ht_band_statistics *statistics = &array->output.statistics;
    range[0] = (double)ht_value_to_number(array->spec.dtype, statistics->minimum);
    range[1] = (double)ht_value_to_number(array->spec.dtype, statistics->maximum);
    return array->output.has_statistics && statistics->valid_count > 0 &&
           isfinite(range[1] - range[0]);
}

/* `paths` are those of the levels, relative to the group. */
static void add_multiscale(struct ht_zarr_nodes *nodes, const struct image *image,
                           const struct ht_writer *array, json_t *attributes, const json_t *paths)
{
    const struct ht_output_spec *spec = image->spec;
    const json_t *input_ome = ht_zarr_get_native(spec, "ome");
    if (nodes->version == 3 && !json_object_get(attributes, "ome"))
        json_object_set_new(attributes, "ome", json_pack("{ss}", "version", "0.5"));
    json_t *ome = nodes->version == 3 ? json_object_get(attributes, "ome") : attributes;
    if (!json_object_get(ome, "multiscales"))
        json_object_set_new(ome, "multiscales", json_array());
    json_t *multiscale = ht_ome_describe_multiscale(&image->description, paths, nodes->version);
    json_t *name = json_object_get(ht_zarr_get_native(spec, "multiscale"), "name");
    json_object_set(multiscale, "name",
                    image->structure == HT_ZARR_IMAGE ? name : json_array_get(paths, 0));
    if (image->structure == HT_ZARR_GROUP_IMAGE)
        json_object_set_new(multiscale, "metadata", json_pack("{sb}", "xarray", true));
    json_array_append_new(json_object_get(ome, "multiscales"), multiscale);
    double range[2];
    json_object_set_new(ome, "omero",
                        ht_ome_derive_omero(json_object_get(input_ome, "omero"),
                                            &image->description,
                                            find_value_range(array, range) ? range : nullptr));
    json_t *label = json_object_get(input_ome, "image-label");
    if (label && ht_output_has_categories(spec)) {
        json_object_set_new(ome, "image-label", json_copy(label));
        json_object_del(json_object_get(ome, "image-label"), "source");
    }
}

/* Several arrays of one group share their coordinates. Lists their paths in `companions`. */
static void add_auxiliary_arrays(struct ht_zarr_nodes *nodes, const struct image *image,
                                 const char *group, json_t *companions)
{
    const struct ht_description *description = &image->description;
    for (int i = 0; i < description->array_count && ht_get_status(nodes->err) == HT_OK; i++) {
        json_t *path = ht_zarr_join_path(group, description->arrays[i].name);
        const char *text = json_string_value(path);
        if (text && !json_object_get(nodes->documents, text))
            ht_zarr_write_auxiliary_array(nodes, text, description, &description->arrays[i]);
        if (text)
            json_array_append_new(companions, json_sprintf("/%s", text));
        json_decref(path);
    }
}

static void add_image(struct ht_zarr_nodes *nodes, const struct image *image,
                      const struct ht_writer *array, const char *group)
{
    const struct ht_output_spec *spec = image->spec;
    json_t *paths = json_array(), *companions = json_array(), *attributes = nullptr;
    for (const struct ht_writer *level = array; level && (level == array || level->level > 0);
         level = level->next) {
        json_t *path = ht_zarr_get_level_path(spec, level->level);
        const char *text = path ? json_string_value(path) : "";
        json_t *level_attributes = add_level(nodes, image, level, text);
        json_array_append_new(paths, json_string(text + strlen(group) + (*group && *text)));
        if (level == array)
            attributes = level_attributes;
        else
            json_array_append_new(companions, json_sprintf("/%s", text));
        json_decref(path);
    }
    if (image->structure == HT_ZARR_BARE) {
        json_object_update_missing(attributes, image->description.global_attributes);
    } else {
        json_object_update_missing(ht_zarr_add_group(nodes, ""),
                                   image->description.global_attributes);
        if (image->structure != HT_ZARR_GROUP)
            add_multiscale(nodes, image, array, ht_zarr_add_group(nodes, group), paths);
        if (spec->options.shard.index == 0)
            add_auxiliary_arrays(nodes, image, group, companions);
    }
    json_object_set_new(attributes, HT_RECIPE_ATTRIBUTE, ht_json_from_text(spec->recipe));
    if (json_array_size(companions) > 0)
        json_object_set(attributes, HT_ZARR_COMPANIONS_ATTRIBUTE, companions);
    json_decref(companions);
    json_decref(paths);
}

static int add_metadata(struct ht_zarr_nodes *nodes, const struct ht_writer *array)
{
    struct image image;
    json_t *path = ht_zarr_get_level_path(&array->spec, 0);
    const char *text = json_string_value(path), *slash = text ? strrchr(text, '/') : nullptr;
    char *group = text ? strndup(text, slash ? (size_t)(slash - text) : 0) : nullptr;
    if (!group)
        (void)ht_fail_out_of_memory(nodes->err);
    if (describe_image(&array->spec, &image, nodes->err) == HT_OK && group)
        add_image(nodes, &image, array, group);
    ht_description_release(&image.description);
    free(group);
    json_decref(path);
    return ht_get_status(nodes->err);
}

static int finalize_store(struct ht_writer *writer, struct ht_error *err)
{
    struct ht_zarr_nodes nodes = {&writer->store.payload.file, writer->whole.format_version,
                                  json_object(), err};
    int status = HT_OK;
    for (const struct ht_writer *array = writer; status == HT_OK && array; array = array->next) {
        if (array->store.payload.files->ends)
            status = write_indexes(array, err);
        if (status == HT_OK && array->level == 0)
            status = add_metadata(&nodes, array);
    }
    if (status == HT_OK)
        status = ht_zarr_write_nodes(&nodes);
    json_decref(nodes.documents);
    return status;
}

static int check_name(const struct ht_output_spec *spec, struct ht_error *err)
{
    char *path = ht_join_path("/", spec->dataset);
    const bool is_reserved = path && (strstr(path, "/.") || strstr(path, "/zarr.json"));
    free(path);
    return is_reserved
               ? ht_fail(err, HT_USAGE, "%s: Zarr reserves the name %s; name the array otherwise",
                         spec->file, spec->dataset)
               : HT_OK;
}

static int check_metadata(const struct ht_output_spec *spec, struct ht_error *err)
{
    const struct ht_derivation *derivation = &spec->derivation;
    const json_t *multiscale = ht_zarr_get_native(spec, "multiscale");
    struct image image;
    int status = describe_image(spec, &image, err);
    const struct ht_description *description = &image.description;
    if (status == HT_OK && spec->options.has_pyramid && !ht_ome_has_valid_axes(description))
        ht_record_omission(
            derivation,
            "OME-Zarr's order of axes (time, channel, space), which strict readers require");
    if (status == HT_OK && spec->options.has_pyramid && description->rank > 2 &&
        description->dimensions[description->rank - 1].role == 'C')
        status =
            ht_fail(err, HT_USAGE,
                    "--pyramid halves the last two axes, but the last of %s would be its channels",
                    spec->file);
    json_t *omero = json_object_get(ht_zarr_get_native(spec, "ome"), "omero");
    json_t *derived = status == HT_OK ? ht_ome_derive_omero(omero, description, nullptr) : nullptr;
    if (omero && !derived)
        ht_record_omission(derivation, "the channel settings of OME-Zarr (omero)");
    json_decref(derived);
    if (json_is_true(ht_zarr_get_native(spec, "has_labels")))
        ht_record_omission(derivation, "the label images of OME-Zarr");
    if (json_array_size(json_object_get(multiscale, "datasets")) > 1 && !spec->options.has_pyramid)
        ht_record_omission(derivation, "the other resolution levels (--pyramid makes new ones)");
    if (json_object_get(multiscale, "coordinateSystems") &&
        json_object_get(multiscale, "coordinateTransformations"))
        ht_record_omission(derivation, "the transformations to other coordinate systems");
    ht_description_release(&image.description);
    return status == HT_OK ? check_name(spec, err) : status;
}

static char *read_recipe(const struct ht_input *input)
{
    return input->tree->read_text(input->tree, input->metadata.path, HT_RECIPE_ATTRIBUTE,
                                  &(struct ht_error){});
}

const struct ht_output_format ht_zarr_output_format = {
    .default_dataset = HT_ZARR_UNNAMED_PATH,
    .read_back_chunk_count =
        4, /* stored, between two codecs, decoded, and the buffer that it fills */
    .choose_dataset = ht_zarr_choose_dataset,
    .choose_storage = ht_zarr_choose_storage,
    .get_chunk_prefix = ht_zarr_get_chunk_prefix,
    .name_level = ht_zarr_get_level_path,
    .check_metadata = check_metadata,
    .check_overwrite = ht_zarr_check_overwrite,
    .finalize = finalize_store,
    .read_recipe = read_recipe};
