#include "io/tiff/input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/conventions.h"
#include "io/conventions/correction.h"
#include "io/memory.h"
#include "io/tiff/derived.h"
#include "io/tiff/meaning.h"
#include "io/util/glob.h"
#include "io/util/text.h"

struct tiff_input {
    struct ht_input input; /* first, so that a source or an input can be converted to this */
    char *file_name, *path, *label;
    struct ht_path_list members; /* of a stack */
    struct ht_tiff_series series;
    struct ht_json_tree tree;
    struct ht_store_group stores;
    struct ht_tiff_array data, mask_pages;
    struct ht_input mask;              /* which has no `dataset` */
    struct ht_value_encoding *bands;   /* nullptr unless each is unpacked as it is read */
    struct ht_memory_array coordinate; /* if `path` names one; its data is owned */
};

static int read_data(struct ht_source *source, const struct ht_array_view *view,
                     struct ht_error *err)
{
    const struct ht_chunk_store *store = &((struct tiff_input *)source)->data.store;
    return ht_chunk_store_read_view(store, store->read, view, err);
}

static int read_data_reference(struct ht_source *source, const struct ht_array_view *view,
                               struct ht_error *err)
{
    const struct ht_chunk_store *store = &((struct tiff_input *)source)->data.store;
    return ht_chunk_store_read_view(store, store->read_reference, view, err);
}

static int64_t count_decoded_chunks(const struct ht_source *source)
{
    return ht_chunk_store_count_decoded(&((const struct tiff_input *)source)->data.store);
}

static void set_cache(struct ht_source *source, size_t bytes)
{
    ht_store_group_resize_cache(&((struct tiff_input *)source)->stores, bytes);
}

/* The source is that of the input, or of its `mask`. */
static int read_derived_view(struct ht_source *source, const struct ht_array_view *view,
                             bool is_reference, struct ht_error *err)
{
    const struct ht_input *input = (struct ht_input *)source;
    const struct tiff_input *opened =
        (const void *)((const char *)input -
                       (input->dataset ? 0 : offsetof(struct tiff_input, mask)));
    const struct ht_tiff_derived derived = {
        &opened->data, opened->mask_pages.pages ? &opened->mask_pages : nullptr,
        input->dataset ? opened->bands : nullptr};
    return ht_tiff_read_derived(&derived, &input->layout, view, is_reference, err);
}

static int read_derived(struct ht_source *source, const struct ht_array_view *view,
                        struct ht_error *err)
{
    return read_derived_view(source, view, false, err);
}

static int read_derived_reference(struct ht_source *source, const struct ht_array_view *view,
                                  struct ht_error *err)
{
    return read_derived_view(source, view, true, err);
}

static int open_array(struct tiff_input *opened, struct ht_tiff_array *array,
                      const struct ht_tiff_page_list *list, struct ht_error *err)
{
    array->store.label = opened->input.file;
    array->layout = opened->input.layout;
    array->pages = list->pages;
    array->page_count = list->count;
    array->paths = opened->series.file_set.paths;
    /* One mask serves all samples. */
    int64_t repeated_samples = opened->series.planes.pages->samples / list->pages->samples;
    for (int axis = array->layout.rank - 3; repeated_samples > 1; axis--) {
        repeated_samples /= array->layout.dims[axis];
        array->layout.dims[axis] = 1;
    }
    return ht_tiff_array_open(array, &opened->stores, err);
}

/* The chunks of the mask share the cache, so each of the data's counts with those that it needs. */
static void add_mask_costs(const struct tiff_input *opened, struct ht_storage *storage)
{
    const struct ht_chunk_store *data = &opened->data.store, *mask = &opened->mask_pages.store;
    if (!opened->mask_pages.pages) {
        storage->chunk_bytes *= opened->data.encoding.chunk_samples == 1 ? 2 : 1;
        return;
    }
    ht_tiff_array_add_costs(&opened->mask_pages, storage);
    storage->element_seconds += mask->costs.element_seconds;
    if (mask->load_block && !data->load_block)
        storage->block_shape = ht_layout_get_block_shape(data->layout, mask->costs.access_shape);
    for (int axis = data->layout->rank - 2;
         mask->load_block && data->load_block && axis < data->layout->rank; axis++)
        storage->chunk_bytes *=
            (size_t)ht_ceil_div(data->costs.access_shape[axis], mask->costs.access_shape[axis]) +
            (axis == data->layout->rank - 1);
}

static int open_stores(struct tiff_input *opened, struct ht_error *err)
{
    const struct ht_tiff_series *series = &opened->series;
    struct ht_input *input = &opened->input;
    const enum ht_dtype dtype = series->planes.pages->dtype;
    long double nodata;
    if (ht_tiff_get_nodata(series, &nodata))
        ht_element_store(dtype, ht_value_from_number(dtype, nodata),
                         &opened->data.store.fill_element);
    if (open_array(opened, &opened->data, &series->planes, err) != HT_OK ||
        (series->masks.count &&
         open_array(opened, &opened->mask_pages, &series->masks, err) != HT_OK) ||
        ht_store_group_start(&opened->stores, err) != HT_OK ||
        !ht_chunk_store_open_file(&opened->data.store, err) ||
        !ht_chunk_store_open_file(&opened->mask_pages.store, err))
        return ht_get_status(err);
    input->source =
        (struct ht_source){.storage = ht_store_group_estimate_costs(&opened->data.store),
                           .count_decoded_chunks = count_decoded_chunks,
                           .read = read_data,
                           .read_reference = read_data_reference};
    input->source.set_cache = input->source.storage.chunk_bytes ? set_cache : nullptr;
    ht_tiff_array_add_costs(&opened->data, &input->source.storage);
    const bool has_mask = ht_tiff_find_mask_source(series) != HT_TIFF_NO_MASK;
    if (opened->bands || strcmp(opened->path, HT_TIFF_MASK_PATH) == 0) {
        input->source.read = read_derived;
        input->source.read_reference = read_derived_reference;
    }
    input->source.storage.thread_bytes +=
        has_mask || opened->bands ? HT_TIFF_DERIVED_THREAD_BYTES : 0;
    if (!has_mask)
        return HT_OK;
    add_mask_costs(opened, &input->source.storage);
    struct ht_input *mask = input->mask = &opened->mask;
    const int status =
        ht_layout_init(&mask->layout, series->rank, input->layout.dims, nullptr, err);
    mask->source = (struct ht_source){.shape = ht_layout_get_shape(&mask->layout),
                                      .encoding.dtype = HT_U8,
                                      .read = read_derived,
                                      .read_reference = read_derived_reference};
    return status;
}

/* ---- Coordinates ---- */

static int read_coordinate(struct ht_source *source, const struct ht_array_view *view,
                           struct ht_error *err)
{
    struct ht_source *memory = &((struct tiff_input *)source)->coordinate.source;
    return memory->read(memory, view, err);
}

static int load_coordinate(struct tiff_input *opened, const json_t *values, struct ht_error *err)
{
    const enum ht_dtype dtype = opened->tree.tree.get_node(&opened->tree.tree, opened->path).dtype;
    char *data = calloc(json_array_size(values), ht_dtype_get_size(dtype));
    if (!data)
        return ht_fail_out_of_memory(err);
    for (size_t i = 0; i < json_array_size(values); i++) {
        long double number;
        if (ht_json_get_number(json_array_get(values, i), &number))
            ht_element_store(dtype, ht_value_from_number(dtype, number),
                             data + i * ht_dtype_get_size(dtype));
    }
    ht_memory_array_init(&opened->coordinate, data, dtype, &opened->input.layout, nullptr);
    opened->input.source = (struct ht_source){.storage = opened->coordinate.source.storage,
                                              .read = read_coordinate,
                                              .read_reference = read_coordinate};
    return HT_OK;
}

/* ---- Opening ---- */

static int open_series(struct tiff_input *opened, const char *dataset, struct ht_error *err)
{
    const char *name = opened->file_name;
    const char *relative = dataset ? dataset + strspn(dataset, "/") : basename(HT_TIFF_DATA_PATH);
    if (asprintf(&opened->path, "/%s", relative) < 0) {
        opened->path = nullptr;
        return ht_fail_out_of_memory(err);
    }
    const bool is_stack = ht_is_glob(name);
    if ((is_stack && ht_expand_glob(name, &opened->members, err) != HT_OK) ||
        ht_tiff_series_open(
            &opened->series, is_stack ? (const char *const *)opened->members.paths : &name,
            is_stack ? opened->members.count : 1, is_stack, opened->path, err) != HT_OK ||
        ht_json_tree_init(&opened->tree, name, err) != HT_OK)
        return ht_get_status(err);
    if (opened->series.is_own_name) {
        free(opened->path);
        opened->path = strdup(HT_TIFF_DATA_PATH);
    }
    ht_tiff_add_auxiliary_nodes(&opened->series, &opened->tree);
    if (!opened->path)
        return ht_fail_out_of_memory(err);
    if (opened->series.image >= 0 || strcmp(opened->path, HT_TIFF_DATA_PATH) == 0) {
        json_object_del(opened->tree.nodes, opened->path);
        return HT_OK;
    }
    if (json_object_get(ht_json_tree_find_node(&opened->tree, opened->path), "dtype"))
        return HT_OK;
    return ht_fail(err, HT_FAILED,
                   "%s has no numeric array %s; the image of a TIFF is " HT_TIFF_DATA_PATH, name,
                   opened->path);
}

static int interpret(struct tiff_input *opened, const struct ht_read_options *options,
                     struct ht_error *err)
{
    struct ht_input *input = &opened->input;
    const json_t *node = ht_json_tree_find_node(&opened->tree, opened->path);
    if (asprintf(&opened->label, "%s:%s", input->file, opened->path) < 0) {
        opened->label = nullptr;
        return ht_fail_out_of_memory(err);
    }
    const struct ht_stored_array auxiliary = {
        .label = opened->label,
        .dtype = (enum ht_dtype)json_integer_value(json_object_get(node, "dtype")),
        .location_count = 1,
        .locations = {{&opened->tree.tree, opened->path}}};
    int status =
        node ? ht_read_metadata(&auxiliary, options, &input->metadata, err)
             : ht_tiff_read_metadata(&opened->series, &opened->tree, opened->path, opened->label,
                                     options, &input->metadata, &opened->bands, err);
    if (status == HT_OK)
        status = ht_metadata_get_layout(&input->metadata, &input->layout, err);
    if (status == HT_OK)
        status = json_object_get(node, "values")
                     ? load_coordinate(opened, json_object_get(node, "values"), err)
                     : open_stores(opened, err);
    input->dataset = opened->path;
    input->file_set = &opened->series.file_set;
    input->tree = &opened->tree.tree;
    return status == HT_OK ? ht_input_complete(input, err) : status;
}

/* Close `*opened` even after a failure. */
static int create_input(const char *file, const char *dataset, struct tiff_input **opened,
                        struct ht_error *err)
{
    *opened = calloc(1, sizeof **opened);
    if (*opened)
        (*opened)->input.file = (*opened)->file_name = strdup(file);
    if (!*opened || !(*opened)->file_name)
        return ht_fail_out_of_memory(err);
    return open_series(*opened, dataset, err);
}

int ht_tiff_open_input(const struct ht_input_spec *spec, struct ht_input **input,
                       struct ht_error *err)
{
    struct tiff_input *opened;
    int status = create_input(spec->file, spec->dataset, &opened, err);
    if (status == HT_OK)
        status = interpret(opened, spec->options, err);
    if (status != HT_OK)
        ht_tiff_close_input((struct ht_input *)opened);
    *input = status == HT_OK ? &opened->input : nullptr;
    return status;
}

void ht_tiff_close_input(struct ht_input *input)
{
    struct tiff_input *opened = (struct tiff_input *)input;
    if (!opened)
        return;
    ht_correction_free(input->correction);
    ht_metadata_release(&input->metadata);
    ht_store_group_release(&opened->stores);
    ht_tiff_array_release(&opened->data);
    ht_tiff_array_release(&opened->mask_pages);
    ht_json_tree_release(&opened->tree);
    ht_tiff_series_release(&opened->series);
    ht_path_list_release(&opened->members);
    free(opened->coordinate.data);
    free(opened->bands);
    free(opened->label);
    free(opened->path);
    free(opened->file_name);
    free(opened);
}

/* ---- `info` ---- */

static json_t *list_codecs(const struct ht_tiff_encoding *encoding)
{
    const char *name = ht_tiff_get_compression_name(encoding->compression);
    if (encoding->compression == COMPRESSION_NONE)
        return nullptr;
    return encoding->predictor == PREDICTOR_NONE ? json_pack("[s]", name)
                                                 : json_pack("[ss]", "predictor", name);
}

static json_t *describe_array(struct tiff_input *opened, const struct ht_read_options *options)
{
    const struct ht_tiff_series *series = &opened->series;
    const struct ht_tiff_encoding *encoding = &series->planes.pages->encoding;
    const json_t *node = ht_json_tree_find_node(&opened->tree, opened->path);
    json_t *shape = json_array(), *chunks = json_array();
    for (int axis = 0; axis < series->rank; axis++) {
        const int64_t lengths[] = {1, encoding->chunk_samples, encoding->chunk_rows,
                                   encoding->chunk_cols};
        json_array_append_new(shape, json_integer(series->dimensions[axis].size));
        json_array_append_new(chunks, json_integer(lengths[ht_max(axis + 4 - series->rank, 0)]));
    }
    json_t *entry = json_pack(
        "{so so ss ss so so*}", "path", ht_json_from_text(opened->path), "shape", shape, "type",
        ht_dtype_get_name(series->planes.pages->dtype), "layout",
        encoding->is_tiled ? "tiles" : "strips", "chunks", chunks, "codecs", list_codecs(encoding));
    json_object_set(entry, "shape", json_object_get(node, "shape"));
    struct ht_error cause = {};
    if (interpret(opened, options, &cause) == HT_OK)
        ht_metadata_add_to_entry(&opened->input.metadata, entry);
    else
        json_object_set_new(entry, "unreadable", ht_json_from_text(cause.message));
    return entry;
}

/* Each image is opened from the start, so only so many are listed. */
enum { MAX_LISTED_IMAGES = 100 };

int ht_tiff_describe_file(const char *path, const char *dataset,
                          const struct ht_read_options *options, json_t **datasets,
                          struct ht_error *err)
{
    static const struct ht_read_options defaults;
    struct ht_error cause = {};
    struct tiff_input *opened;
    const bool is_root = !dataset || !dataset[strspn(dataset, "/")];
    int status = create_input(path, is_root ? nullptr : dataset, &opened, &cause);
    const int64_t image_count = is_root && opened ? opened->series.image_count : 0;
    *datasets = json_array();
    if (status == HT_OK)
        json_array_append_new(*datasets, describe_array(opened, options ? options : &defaults));
    else
        status = image_count ? HT_OK : ht_fail(err, status, "%s", cause.message);
    ht_tiff_close_input((struct ht_input *)opened);
    for (int64_t i = 0; status == HT_OK && i < ht_min(image_count, MAX_LISTED_IMAGES); i++) {
        char name[32];
        snprintf(name, sizeof name, HT_TIFF_IMAGE_PREFIX "%" PRId64, i);
        status = create_input(path, name, &opened, err);
        if (status == HT_OK)
            json_array_append_new(*datasets, describe_array(opened, options ? options : &defaults));
        ht_tiff_close_input((struct ht_input *)opened);
    }
    if (status != HT_OK) {
        json_decref(*datasets);
        *datasets = nullptr;
    }
    return status;
}
