/* The GDAL_METADATA field of an output: attributes as items, the packing and units of each band,
 * the recipe, and a JSON description of what items cannot say. That is an object of:
 *
 *     "dataset"      the name under which the run reads the output back
 *     "dimensions"   a list of {"size", "name", "role", "origin", "spacing", "units"}
 *     "attributes"   those that are not text, as is "global_attributes"
 *     "arrays"       name -> a coordinate, as a node of io/conventions/json_tree.h */
#include <stdlib.h>
#include <string.h>

#include "io/chunk/hyperslab.h"
#include "io/tiff/fields.h"
#include "io/tiff/series.h"
#include "io/util/number_text.h"
#include "io/util/text.h"
#include "io/util/xml.h"

enum { MAX_COORDINATE_ELEMENTS = 1 << 17 };

/* Takes ownership of `attributes`. GDAL unescapes the text twice. */
static void add_item(json_t *root, json_t *attributes, const json_t *value)
{
    char *dumped =
        json_is_string(value) ? nullptr : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    char *escaped = nullptr;
    size_t size;
    FILE *stream = value && attributes ? open_memstream(&escaped, &size) : nullptr;
    if (stream) {
        ht_xml_print_escaped(stream, dumped                  ? dumped
                                     : json_is_string(value) ? json_string_value(value)
                                                             : "");
        fclose(stream);
        json_object_set_new(ht_xml_add_element(root, "Item", json_incref(attributes)), "text",
                            json_string(escaped));
    }
    json_decref(attributes);
    free(escaped);
    free(dumped);
}

static void add_band_item(json_t *root, int64_t sample, const char *name, const char *role,
                          json_t *value)
{
    add_item(root,
             json_pack("{ss ss ss*}", "name", name, "sample", ht_format_number(sample).text, "role",
                       role),
             value);
    json_decref(value);
}

/* Moves the attributes that belong to the only band. */
static void add_bands(const struct ht_tiff_fields *fields, json_t *attributes, json_t *root)
{
    const struct ht_output_spec *spec = fields->spec;
    const bool is_only_band = fields->samples == 1;
    const json_t *labels =
        is_only_band ? nullptr : ht_tiff_find_labels(fields, fields->description.rank - 3);
    for (int64_t sample = 0; sample < fields->samples; sample++) {
        const json_t *band = fields->keeps_bands
                                 ? ht_tiff_find_band((json_t *)fields->native, sample, false)
                                 : nullptr;
        const char *name;
        json_t *value;
        json_object_foreach (json_object_get(band, "items"), name, value) {
            if (is_only_band ? json_object_get(attributes, name) != nullptr
                             : strncmp(name, "STATISTICS_", 11) != 0)
                add_band_item(root, sample, name, nullptr, json_incref(value));
            if (is_only_band && !json_object_get(json_object_get(fields->native, "items"), name))
                json_object_del(attributes, name);
        }
        if (spec->is_packed) {
            add_band_item(root, sample, "OFFSET", "offset",
                          json_string(ht_format_number(spec->offset).text));
            add_band_item(root, sample, "SCALE", "scale",
                          json_string(ht_format_number(spec->scale).text));
        } else if (spec->derivation.keeps_encoding &&
                   json_is_true(json_object_get(fields->native, "has_band_packing"))) {
            add_band_item(root, sample, "OFFSET", "offset",
                          json_incref(json_object_get(band, "offset")));
            add_band_item(root, sample, "SCALE", "scale",
                          json_incref(json_object_get(band, "scale")));
        }
        json_t *units = json_object_get(fields->description.attributes, "units");
        add_band_item(
            root, sample, "UNITTYPE", "unittype",
            json_incref(units || !spec->keeps_units ? units : json_object_get(band, "unittype")));
        add_band_item(
            root, sample, "DESCRIPTION", "description",
            json_incref(is_only_band
                            ? json_object_get(attributes, "long_name")
                            : json_array_get(labels, (size_t)sample %
                                                         ht_max_size(json_array_size(labels), 1))));
    }
    for (const char *const *name = (const char *const[]){"units", "long_name", nullptr};
         fields->native && *name; name++)
        if (!json_object_get(json_object_get(fields->native, "items"), *name))
            json_object_del(attributes, *name);
}

/* Returns the attributes that are not text. */
static json_t *add_attributes(json_t *root, json_t *attributes, const char *prefix)
{
    json_t *typed = json_object(), *value;
    const char *name;
    json_object_foreach (attributes, name, value) {
        add_item(root, json_pack("{ss+}", "name", strcmp(name, "history") == 0 ? "" : prefix, name),
                 value);
        if (!json_is_string(value))
            json_object_set(typed, name, value);
    }
    return typed;
}

static void move_text_tags(const struct ht_tiff_fields *fields, json_t *attributes)
{
    for (auto text_tag = ht_tiff_text_tags; text_tag->name; text_tag++) {
        ht_tiff_set_field(fields->first, (int)text_tag->tag, TIFF_ASCII,
                          json_string(ht_json_get_text(attributes, text_tag->name)));
        json_object_del(attributes, text_tag->name);
    }
    if (json_object_get(fields->first, "270"))
        return;
    ht_tiff_set_field(fields->first, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII,
                      json_string(ht_json_get_text(attributes, HT_TIFF_DESCRIPTION_ITEM)));
    json_object_del(attributes, HT_TIFF_DESCRIPTION_ITEM);
}

static json_t *list_dimensions(const struct ht_tiff_fields *fields)
{
    const struct ht_description *description = &fields->description;
    json_t *list = json_array();
    for (int axis = 0; axis < description->rank; axis++) {
        const struct ht_dimension *dimension = &description->dimensions[axis];
        json_t *entry = json_pack("{sI ss* ss}", "size", (json_int_t)dimension->size, "name",
                                  description->is_named[axis] ? dimension->name : nullptr, "role",
                                  (char[]){dimension->role, 0});
        json_object_set_new(entry, "units", json_string(dimension->units));
        if (dimension->spacing != 0 && !(fields->is_georeferenced && axis >= description->rank - 2))
            json_object_update_new(entry, json_pack("{sf sf}", "origin", dimension->origin,
                                                    "spacing", dimension->spacing));
        json_array_append_new(list, entry);
    }
    return list;
}

/* The geotransform and the keys replace the map's own coordinates and the grid mapping. */
static bool is_replaced(const struct ht_tiff_fields *fields, const struct ht_auxiliary_array *array)
{
    const struct ht_description *description = &fields->description;
    const char *grid_mapping = ht_json_get_text(description->attributes, "grid_mapping");
    bool is_map_coordinate = false;
    for (int axis = description->rank - 2; axis < description->rank; axis++) {
        const char *coordinate = description->dimensions[axis].coordinate;
        is_map_coordinate |= coordinate && strcmp(coordinate, array->name) == 0;
    }
    return fields->is_georeferenced &&
           (is_map_coordinate || (grid_mapping && strcmp(grid_mapping, array->name) == 0));
}

static json_t *read_values(const struct ht_description *description,
                           const struct ht_auxiliary_array *array, struct ht_error *err)
{
    const size_t count = (size_t)ht_compute_product(array->rank, array->dims),
                 width = ht_dtype_get_size(array->dtype);
    char *elements = calloc(count + 1, width);
    json_t *values = json_array();
    if (!elements)
        (void)ht_fail_out_of_memory(err);
    else if (ht_description_read_array(description, array,
                                       (struct ht_interval){0, array->rank ? array->dims[0] : 1},
                                       elements, err) == HT_OK)
        for (size_t i = 0; i < count; i++)
            json_array_append_new(
                values, ht_json_from_number(ht_element_load(array->dtype, elements + i * width)));
    free(elements);
    return values;
}

static json_t *list_arrays(const struct ht_tiff_fields *fields, struct ht_error *err)
{
    const struct ht_description *description = &fields->description;
    json_t *nodes = json_object();
    int64_t remaining_count = MAX_COORDINATE_ELEMENTS;
    for (const struct ht_auxiliary_array *array = description->arrays;
         array && array < description->arrays + description->array_count; array++) {
        const int64_t count = ht_compute_product(array->rank, array->dims);
        if (is_replaced(fields, array))
            continue;
        if (count > remaining_count) {
            ht_record_omission(&fields->spec->derivation, "the array %s", array->name);
            continue;
        }
        remaining_count -= count;
        json_t *shape = json_array(), *names = json_array(),
               *attributes = json_copy(array->attributes);
        for (int axis = 0; axis < array->rank; axis++) {
            json_array_append_new(shape, json_integer(array->dims[axis]));
            json_array_append_new(names, json_string(array->dimension_names[axis]));
        }
        if (array->has_fill)
            json_object_set_new(attributes, "_FillValue",
                                ht_json_from_number(ht_value_to_number(array->dtype, array->fill)));
        json_object_set_new(nodes, array->name,
                            json_pack("{so so so* so* so}", "shape", shape, "dimensions", names,
                                      "attributes", attributes, "dtype",
                                      array->strings ? nullptr : json_integer(array->dtype),
                                      "values",
                                      array->strings ? json_incref(array->strings)
                                                     : read_values(description, array, err)));
    }
    return nodes;
}

/* Removes the names of arrays that the output lacks. */
static void update_references(json_t *attributes, const json_t *arrays)
{
    const char *mapping = ht_json_get_text(attributes, "grid_mapping"),
               *names = ht_json_get_text(attributes, "coordinates");
    char *kept = names ? calloc(strlen(names) + 2, 1) : nullptr, *end = kept;
    for (size_t length; kept && *names; names += length + (names[length] != '\0')) {
        length = strcspn(names, " ");
        if (json_object_getn(arrays, names, length))
            end = mempcpy(stpcpy(end, end == kept ? "" : " "), names, length);
    }
    if (kept && *kept)
        json_object_set_new(attributes, "coordinates", json_string(kept));
    else
        json_object_del(attributes, "coordinates");
    if (mapping && !json_object_get(arrays, mapping))
        json_object_del(attributes, "grid_mapping");
    free(kept);
}

static void record_ignored_markers(const struct ht_output_spec *spec)
{
    const struct ht_value_encoding *encoding = spec->derivation.keeps_encoding && spec->input_count
                                                   ? &spec->inputs[0]->metadata.encoding
                                                   : nullptr;
    if (encoding && !ht_tiff_get_native_tags(spec) &&
        (encoding->has_range || encoding->nodata_count > 1))
        ht_record_omission(&spec->derivation, "the valid range and all no-data values but the "
                                              "first, for readers other than halotile");
}

int ht_tiff_add_gdal_fields(struct ht_tiff_fields *fields, struct ht_error *err)
{
    const struct ht_description *description = &fields->description;
    json_t *root = ht_xml_add_element(nullptr, "GDALMetadata", nullptr), *items, *value;
    json_t *attributes = json_copy(description->attributes), *arrays = list_arrays(fields, err);
    const char *domain, *name;
    update_references(attributes, arrays);
    move_text_tags(fields, attributes);
    add_bands(fields, attributes, root);
    record_ignored_markers(fields->spec);
    json_object_set_new(attributes, HT_RECIPE_ATTRIBUTE, json_string(fields->spec->recipe));
    json_t *typed = add_attributes(root, attributes, "");
    json_t *own =
        json_pack("{so* so so so so}", "dataset", json_string(fields->spec->dataset), "dimensions",
                  list_dimensions(fields), "attributes", typed, "global_attributes",
                  add_attributes(root, description->global_attributes, HT_TIFF_GLOBAL_PREFIX),
                  "arrays", arrays);
    json_object_foreach (json_object_get(fields->native, "domains"), domain, items)
        json_object_foreach (items, name, value)
            if (strcmp(domain, HT_TIFF_DOMAIN) != 0 && strcmp(domain, "IMAGE_STRUCTURE") != 0 &&
                strcmp(domain, "TILING_SCHEME") != 0)
                add_item(root, json_pack("{ss ss}", "name", name, "domain", domain), value);
    add_item(root, json_pack("{ss ss}", "name", "array", "domain", HT_TIFF_DOMAIN), own);
    char *text = own ? ht_xml_format(root) : nullptr;
    ht_tiff_set_field(fields->first, HT_TAG_GDAL_METADATA, TIFF_ASCII, json_string(text));
    const int status = text ? ht_get_status(err) : ht_fail_out_of_memory(err);
    free(text);
    json_decref(own);
    json_decref(attributes);
    json_decref(root);
    return status;
}
