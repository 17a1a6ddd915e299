/* A Zarr array as an input. */
#include <stdio.h>
#include <stdlib.h>

#include "io/conventions/conventions.h"
#include "io/conventions/correction.h"
#include "io/conventions/names.h"
#include "io/util/file_set.h"
#include "io/util/text.h"
#include "io/zarr/format.h"
#include "io/zarr/ome.h"
#include "io/zarr/reader.h"

/* An array and its meaning, without its chunks. */
struct interpreted_array {
    struct ht_zarr_location location;
    struct ht_zarr_array array;
    enum ht_zarr_structure structure;
};

struct zarr_input {
    struct ht_input input; /* first, so that a source or an input can be converted to this */
    char *file_name, *directory, *label;
    struct ht_zarr_hierarchy hierarchy;
    struct interpreted_array interpreted;
    struct ht_zarr_reader reader;
    struct ht_file_set files;
};

/* ---- Meaning ---- */

static int parse_array(struct interpreted_array *interpreted, const char *label,
                       struct ht_error *err)
{
    const struct ht_zarr_array *array = &interpreted->array;
    const int status = ht_zarr_array_parse(
        &interpreted->array, json_object_get(interpreted->location.node, "metadata"), label, err);
    if (status != HT_OK)
        return status;
    if (array->element != HT_ZARR_NUMBER)
        return ht_fail(err, HT_FAILED, "%s holds strings; halotile filters integers and reals",
                       label);
    if (array->rank == 0)
        return ht_fail(err, HT_FAILED, "%s is a scalar; name an array", label);
    for (int axis = 0; axis < array->rank; axis++)
        if (array->dims[axis] == 0)
            return ht_fail(err, HT_FAILED, "%s is empty: its axis %d has length 0", label, axis);
    return HT_OK;
}

/* GDAL's _CRS, and the conventions "proj" and "spatial", on the array or its group. */
static void read_georeferencing(struct ht_zarr_hierarchy *hierarchy, const char *path, int rank,
                                struct ht_stored_array *stored,
                                struct ht_geotransform *geotransform)
{
    static const int positions[] = {1, 2, 0, 4, 5, 3};
    const json_t *attributes =
        json_object_get(ht_json_tree_find_node(&hierarchy->tree, path), "attributes");
    const json_t *gdal = json_object_get(attributes, "_CRS");
    const json_t *transform = json_object_get(attributes, "spatial:transform");
    const char *definitions[] = {
        ht_json_get_text(gdal, "wkt", nullptr), ht_json_get_text(attributes, "proj:wkt2", nullptr),
        ht_json_get_text(attributes, "proj:code", nullptr), ht_json_get_text(gdal, "url", nullptr)};
    for (int i = 0; !stored->crs && i < HT_COUNT(definitions); i++)
        stored->crs = definitions[i];
    if (stored->geotransform || rank < 2 || json_array_size(transform) < 6)
        return;
    *geotransform = (struct ht_geotransform){true, rank - 2, rank - 1};
    double *t = geotransform->t;
    for (size_t i = 0; i < 6; i++)
        t[positions[i]] = json_number_value(json_array_get(transform, i));
    if (ht_json_has_text(attributes, "spatial:registration", "node")) {
        t[0] -= (t[1] + t[2]) / 2;
        t[3] -= (t[4] + t[5]) / 2;
    }
    stored->geotransform = geotransform;
}

static json_t *describe_native(struct ht_zarr_hierarchy *hierarchy,
                               const struct interpreted_array *interpreted)
{
    const struct ht_zarr_array *array = &interpreted->array;
    const struct ht_zarr_location *location = &interpreted->location;
    json_t *codecs = json_array();
    for (int i = 0; i < array->codecs.count; i++) {
        const struct ht_codec_spec *codec = &array->codecs.codecs[i];
        int64_t words[1 + HT_MAX_CODEC_PARAMETERS] = {codec->kind};
        for (int parameter = 0; parameter < HT_MAX_CODEC_PARAMETERS; parameter++)
            words[1 + parameter] = codec->parameters[parameter];
        json_array_append_new(codecs, ht_json_from_integers(HT_COUNT(words), words));
    }
    char *image = strndup(location->path, location->image_path_length);
    const json_t *siblings =
        image && location->ome
            ? json_object_get(ht_json_tree_find_node(&hierarchy->tree, image), "children")
            : nullptr;
    free(image);
    return json_pack("{si si so so sO* sO* sb}", "version", array->version, "structure",
                     (int)interpreted->structure, "chunks",
                     ht_json_from_integers(array->rank, array->chunk_dims), "codecs", codecs, "ome",
                     location->ome, "multiscale", location->multiscale, "has_labels",
                     json_object_get(siblings, "labels") != nullptr);
}

static int read_metadata(struct ht_zarr_hierarchy *hierarchy,
                         const struct interpreted_array *interpreted,
                         const struct ht_dimension *dimensions, const char *label,
                         const struct ht_read_options *options, struct ht_metadata *metadata,
                         struct ht_error *err)
{
    const struct ht_zarr_array *array = &interpreted->array;
    const struct ht_zarr_location *location = &interpreted->location;
    struct ht_geotransform geotransform;
    struct ht_stored_array stored = {
        .label = label,
        .dtype = array->dtype,
        .is_boolean = array->is_boolean,
        .is_enumeration = array->is_boolean,
        .has_explicit_fill =
            array->has_fill && !json_is_true(json_object_get(location->node, "is_xarray")),
        .fill = ht_element_load(array->dtype, &array->fill_element),
        .dimensions = interpreted->structure == HT_ZARR_IMAGE ? dimensions : nullptr,
        .location_count = 1,
        .locations = {{&hierarchy->tree.tree, location->path}}};
    char *group = ht_join_path(location->path, "..");
    if (!group)
        return ht_fail_out_of_memory(err);
    read_georeferencing(hierarchy, location->path, array->rank, &stored, &geotransform);
    read_georeferencing(hierarchy, group, array->rank, &stored, &geotransform);
    free(group);
    return ht_read_metadata(&stored, options, metadata, err);
}

/* `interpreted` has its location. The caller releases `metadata`, even after a failure. */
static int interpret_array(struct ht_zarr_hierarchy *hierarchy,
                           struct interpreted_array *interpreted, const char *label,
                           const struct ht_read_options *options, struct ht_metadata *metadata,
                           struct ht_error *err)
{
    const struct ht_zarr_location *location = &interpreted->location;
    interpreted->structure = hierarchy->is_bare                              ? HT_ZARR_BARE
                             : !location->level                              ? HT_ZARR_GROUP
                             : ht_zarr_is_xarray_image(location->multiscale) ? HT_ZARR_GROUP_IMAGE
                                                                             : HT_ZARR_IMAGE;
    struct ht_dimension dimensions[HT_MAX_RANK];
    json_t *features = json_array();
    int status = parse_array(interpreted, label, err);
    if (status == HT_OK && location->level)
        status = ht_ome_read_dimensions(location, interpreted->array.rank, label, dimensions,
                                        features, err);
    if (status == HT_OK)
        status = read_metadata(hierarchy, interpreted, dimensions, label, options, metadata, err);
    if (status == HT_OK && hierarchy->failure.status != HT_OK)
        status = ht_fail(err, HT_FAILED, "%s", hierarchy->failure.message);
    if (status != HT_OK) {
        json_decref(features);
        return status;
    }
    metadata->native = describe_native(hierarchy, interpreted);
    metadata->native_features = features;
    if (json_object_get(location->ome, "image-label")) {
        metadata->has_categories = true;
        metadata->category_attribute =
            options->packing == HT_PACKING_NONE ? nullptr : "image-label";
    }
    return HT_OK;
}

/* ---- Inputs ---- */

static int read_view(struct ht_source *source, const struct ht_array_view *view,
                     struct ht_error *err)
{
    const struct ht_chunk_store *store = &((struct zarr_input *)source)->reader.store;
    return ht_chunk_store_read_view(store, store->read, view, err);
}

static int read_view_reference(struct ht_source *source, const struct ht_array_view *view,
                               struct ht_error *err)
{
    const struct ht_chunk_store *store = &((struct zarr_input *)source)->reader.store;
    return ht_chunk_store_read_view(store, store->read_reference, view, err);
}

static void set_cache(struct ht_source *source, size_t bytes)
{
    ht_store_group_resize_cache(&((struct zarr_input *)source)->reader.group, bytes);
}

static int64_t count_decoded_chunks(const struct ht_source *source)
{
    return ht_chunk_store_count_decoded(&((const struct zarr_input *)source)->reader.store);
}

static int open_chunks(struct zarr_input *opened, struct ht_error *err)
{
    struct ht_input *input = &opened->input;
    opened->directory =
        ht_zarr_get_node_directory(&opened->hierarchy, opened->interpreted.location.path);
    int status = opened->directory ? ht_metadata_get_layout(&input->metadata, &input->layout, err)
                                   : ht_fail_out_of_memory(err);
    if (status == HT_OK && !ht_file_set_add(&opened->files, opened->file_name, err))
        status = HT_FAILED;
    if (status == HT_OK)
        status =
            ht_file_set_add_tree(&opened->files, opened->directory, ht_zarr_is_array_file, err);
    if (status == HT_OK)
        status = ht_zarr_reader_init(&opened->reader, &opened->interpreted.array, &input->layout,
                                     opened->directory, opened->label, err);
    if (status != HT_OK)
        return status;
    input->source.storage = ht_store_group_estimate_costs(&opened->reader.store);
    input->source.set_cache = input->source.storage.chunk_bytes ? set_cache : nullptr;
    input->source.read = read_view;
    input->source.read_reference = read_view_reference;
    input->source.count_decoded_chunks = count_decoded_chunks;
    input->file = opened->file_name;
    input->file_set = &opened->files;
    input->tree = &opened->hierarchy.tree.tree;
    return ht_input_complete(input, err);
}

/* The full resolution of a store that is one image has no name of its own. */
static const char *name_array(struct zarr_input *opened, const char *dataset)
{
    const struct ht_zarr_location *location = &opened->interpreted.location;
    const bool is_unnamed = opened->interpreted.structure == HT_ZARR_IMAGE &&
                            (!dataset || strcmp(dataset, HT_ZARR_UNNAMED_PATH) == 0) &&
                            !ht_json_tree_find_node(&opened->hierarchy.tree, HT_ZARR_UNNAMED_PATH);
    struct ht_zarr_location unnamed = {};
    const bool is_same = is_unnamed &&
                         ht_zarr_locate_array(&opened->hierarchy, HT_ZARR_UNNAMED_PATH, &unnamed,
                                              &(struct ht_error){}) == HT_OK &&
                         unnamed.node == location->node;
    free(unnamed.path);
    return is_same ? HT_ZARR_UNNAMED_PATH : location->path;
}

static int open_array(struct zarr_input *opened, const struct ht_input_spec *spec,
                      struct ht_error *err)
{
    struct interpreted_array *interpreted = &opened->interpreted;
    int status = ht_zarr_hierarchy_open(&opened->hierarchy, opened->file_name, err);
    if (status == HT_OK)
        status =
            ht_zarr_locate_array(&opened->hierarchy, spec->dataset, &interpreted->location, err);
    if (status != HT_OK)
        return status;
    const bool is_bare = opened->hierarchy.is_bare;
    if (asprintf(&opened->label, "%s%s%s", spec->file, is_bare ? "" : ":",
                 is_bare ? "" : interpreted->location.path) < 0) {
        opened->label = nullptr;
        return ht_fail_out_of_memory(err);
    }
    status = interpret_array(&opened->hierarchy, interpreted, opened->label, spec->options,
                             &opened->input.metadata, err);
    if (status != HT_OK)
        return status;
    opened->input.dataset = name_array(opened, spec->dataset);
    return open_chunks(opened, err);
}

static void close_input(struct ht_input *input)
{
    struct zarr_input *opened = (struct zarr_input *)input;
    ht_correction_free(input->correction);
    ht_zarr_reader_release(&opened->reader);
    ht_file_set_clear(&opened->files);
    ht_metadata_release(&input->metadata);
    ht_zarr_hierarchy_close(&opened->hierarchy);
    free(opened->interpreted.location.path);
    free(opened->label);
    free(opened->directory);
    free(opened->file_name);
    free(opened);
}

static int open_input(const struct ht_input_spec *spec, struct ht_input **input,
                      struct ht_error *err)
{
    *input = nullptr;
    struct zarr_input *opened = calloc(1, sizeof *opened);
    if (!opened)
        return ht_fail_out_of_memory(err);
    opened->file_name = strdup(spec->file);
    const int status =
        opened->file_name ? open_array(opened, spec, err) : ht_fail_out_of_memory(err);
    if (status == HT_OK)
        *input = &opened->input;
    else
        close_input(&opened->input);
    return status;
}

/* ---- halotile info ---- */

static void describe_storage(const struct interpreted_array *interpreted, json_t *entry)
{
    const struct ht_zarr_array *array = &interpreted->array;
    const bool is_number = array->element == HT_ZARR_NUMBER && array->element_bytes > 0;
    json_t *codecs =
        ht_zarr_list_codec_names(json_object_get(interpreted->location.node, "metadata"));
    json_object_update_new(
        entry,
        json_pack("{so so ss}", "shape", ht_json_from_integers(array->rank, array->dims), "type",
                  ht_json_from_text(is_number ? ht_dtype_get_name(array->dtype) : array->type_name),
                  "layout", "chunked"));
    if (array->chunk_dims[0] > 0)
        json_object_set_new(entry, "chunks", ht_json_from_integers(array->rank, array->chunk_dims));
    if (array->is_sharded)
        json_object_set_new(entry, "shards", ht_json_from_integers(array->rank, array->file_dims));
    if (json_array_size(codecs) > 0)
        json_object_set(entry, "codecs", codecs);
    json_decref(codecs);
}

static json_t *describe_array(struct ht_zarr_hierarchy *hierarchy, const char *path,
                              bool is_secondary, const struct ht_read_options *options)
{
    json_t *entry =
        json_pack("{so s[] ss}", "path", ht_json_from_text(path), "shape", "type", "unknown");
    struct interpreted_array interpreted = {};
    struct ht_metadata metadata = {};
    struct ht_error cause = {};
    hierarchy->failure = (struct ht_error){};
    json_object_del(hierarchy->tree.nodes, path); /* so that its own damage is reported again */
    if (ht_zarr_locate_array(hierarchy, path, &interpreted.location, &cause) == HT_OK) {
        interpret_array(hierarchy, &interpreted, "it", options, &metadata, &cause);
        describe_storage(&interpreted, entry);
    }
    if (cause.status == HT_OK)
        ht_metadata_add_to_entry(&metadata, entry);
    else
        json_object_set_new(entry, "unreadable", ht_json_from_text(cause.message));
    if (is_secondary)
        json_object_set_new(entry, interpreted.location.level ? "is_level" : "is_coordinate",
                            json_true());
    ht_metadata_release(&metadata);
    free(interpreted.location.path);
    return entry;
}

static int describe_file(const char *file, const char *dataset,
                         const struct ht_read_options *options, json_t **datasets,
                         struct ht_error *err)
{
    static const struct ht_read_options defaults;
    struct ht_zarr_hierarchy hierarchy;
    struct ht_zarr_location location = {ht_join_path("/", dataset ? dataset : ".")};
    char *requested = location.path;
    *datasets = nullptr;
    int status = ht_zarr_hierarchy_open(&hierarchy, file, err);
    if (status == HT_OK && !requested)
        status = ht_fail_out_of_memory(err);
    if (status == HT_OK && !ht_json_tree_find_node(&hierarchy.tree, requested))
        status = ht_zarr_locate_array(&hierarchy, requested, &location, err);
    json_t *arrays = status == HT_OK ? ht_zarr_list_arrays(&hierarchy, location.path) : nullptr,
           *is_secondary;
    *datasets = arrays ? json_array() : nullptr;
    const char *path;
    json_object_foreach (arrays, path, is_secondary)
        json_array_append_new(*datasets,
                              describe_array(&hierarchy, path, json_is_true(is_secondary),
                                             options ? options : &defaults));
    json_decref(arrays);
    if (location.path != requested)
        free(location.path);
    free(requested);
    ht_zarr_hierarchy_close(&hierarchy);
    return status;
}

static json_t *describe_library(void)
{
    return json_pack("{s[ii]}", "zarr", 2, 3);
}

const struct ht_file_format ht_zarr_format = {.name = "Zarr",
                                              .extensions = "zarr",
                                              .choices =
                                                  1 << HT_FORMAT_ZARR2 | 1 << HT_FORMAT_ZARR3,
                                              .identify_file = ht_zarr_identify_file,
                                              .open_input = open_input,
                                              .close_input = close_input,
                                              .describe_file = describe_file,
                                              .describe_library = describe_library,
                                              .output = &ht_zarr_output_format};
