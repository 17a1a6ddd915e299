/* OME-TIFF: XML in the first description gives the axes, and the file and directory of each plane.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/tiff/series.h"
#include "io/tiff/units.h"
#include "io/util/text.h"
#include "io/util/xml.h"

enum { MAX_PLANES = 1 << 24 };

struct ome_image {
    struct ht_tiff_series *series;
    const char *own_uuid; /* of the first file; may be nullptr */
    const json_t *pixels;
    char roles[3]; /* of the axes of planes, slowest first */
    int64_t sizes[3];
    json_t *file_indices; /* name -> the index in the series */
};

static int64_t get_integer(const json_t *element, const char *name, int64_t default_value)
{
    const char *text = ht_xml_get_attribute(element, name);
    return text ? ht_clamp(strtoll(text, nullptr, 10), -1, INT32_MAX) : default_value;
}

static json_t *parse_document(const char *text)
{
    json_t *root = text && strstr(text, "OME") ? ht_xml_parse(text) : nullptr;
    if (ht_xml_has_name(root, "OME"))
        return root;
    json_decref(root);
    return nullptr;
}

/* Returns the path of a file that the XML names. It is beside the first, wherever it once was. */
static const char *get_sibling_path(struct ht_tiff_series *series, const char *name)
{
    const char *first = series->files->name;
    char *path;
    if (asprintf(&path, "%.*s%s", (int)(basename(first) - first), first, basename(name)) < 0)
        return nullptr;
    const char *kept = ht_tiff_series_keep(series, json_string_nocheck(path));
    free(path);
    return kept;
}

/* A BinaryOnly file has its XML in a companion file, or in another TIFF. */
static json_t *load_companion(struct ht_tiff_series *series, const char *name, struct ht_error *err)
{
    const char *path = get_sibling_path(series, name);
    if (!path || !ht_file_set_add(&series->file_set, path, err))
        return nullptr;
    json_t *root = nullptr;
    if (!ht_tiff_identify_file(path)) {
        char *text = ht_read_text_file(path, err);
        root = parse_document(text);
        free(text);
    } else if (ht_tiff_series_add_files(series, &path, 1, err) == HT_OK) {
        root = parse_document(
            ht_json_get_text(series->files[series->file_count - 1].tags, "description"));
    }
    return root;
}

static void set_spacing(struct ht_dimension *dimension, const json_t *pixels, const char *name,
                        const char *default_unit)
{
    char unit_name[32];
    snprintf(unit_name, sizeof unit_name, "%sUnit", name);
    const char *text = ht_xml_get_attribute(pixels, name),
               *unit = ht_xml_get_attribute(pixels, unit_name);
    double spacing;
    if (dimension && text && ht_parse_number(text, &spacing) && isnormal(spacing)) {
        dimension->spacing = spacing;
        dimension->units = ht_tiff_normalize_unit(unit ? unit : default_unit);
    }
}

/* DimensionOrder lists the fastest axis first. SizeC also counts the samples of a page. */
static bool read_axes(struct ome_image *image, struct ht_tiff_axes *axes)
{
    const char *order = ht_xml_get_attribute(image->pixels, "DimensionOrder");
    if (!order || strlen(order) != 5 || !strchr(order + 2, 'Z') || !strchr(order + 2, 'C') ||
        !strchr(order + 2, 'T'))
        return false;
    const int64_t samples =
        ht_max(get_integer(ht_xml_find_child(image->pixels, "Channel"), "SamplesPerPixel", 1), 1);
    for (int i = 0; i < 3; i++) {
        const char role = image->roles[i] = order[4 - i];
        const int64_t size = get_integer(image->pixels, (char[]){'S', 'i', 'z', 'e', role, 0}, 1);
        image->sizes[i] = role == 'C' ? ht_ceil_div(size, samples) : size;
        if (image->sizes[i] < 1)
            return false;
        struct ht_dimension *dimension = ht_tiff_axes_add(axes, role, image->sizes[i]);
        if (role != 'C')
            set_spacing(dimension, image->pixels, role == 'Z' ? "PhysicalSizeZ" : "TimeIncrement",
                        role == 'Z' ? "um" : "s");
    }
    set_spacing(&axes->rows, image->pixels, "PhysicalSizeY", "um");
    set_spacing(&axes->cols, image->pixels, "PhysicalSizeX", "um");
    return ht_tiff_axes_count_pages(axes) <= MAX_PLANES;
}

static json_t *list_channel_names(const json_t *pixels)
{
    json_t *channels = ht_xml_list_children(pixels, "Channel"), *names = json_array(), *channel;
    size_t i;
    json_array_foreach (channels, i, channel)
        json_array_append_new(names, json_string(ht_xml_get_attribute(channel, "Name")));
    json_decref(channels);
    return names;
}

/* Returns nullptr for the first file, which may have been renamed. */
static const char *get_other_file_name(const struct ome_image *image, const json_t *tiff_data)
{
    const json_t *uuid = ht_xml_find_child(tiff_data, "UUID");
    const char *name = ht_xml_get_attribute(uuid, "FileName"), *text = ht_xml_get_text(uuid);
    const bool is_own = !name || (text && image->own_uuid && strcmp(text, image->own_uuid) == 0) ||
                        strcmp(name, basename(image->series->files->name)) == 0;
    return is_own ? nullptr : name;
}

static int add_other_files(struct ome_image *image, struct ht_error *err)
{
    const size_t capacity = json_object_size(image->file_indices) + 1;
    const char **paths = (const char **)calloc(capacity, sizeof *paths), *name;
    json_t *index;
    int count = 0;
    json_object_foreach (paths ? image->file_indices : nullptr, name, index) {
        json_integer_set(index, image->series->file_count + count);
        paths[count] = get_sibling_path(image->series, name);
        count += paths[count] != nullptr;
    }
    const int status = (size_t)count + 1 == capacity
                           ? ht_tiff_series_add_files(image->series, paths, count, err)
                           : ht_fail_out_of_memory(err);
    free((void *)paths);
    return status;
}

static void assign_planes(const struct ome_image *image, const json_t *tiff_data,
                          struct ht_tiff_page_list *planes)
{
    const char *name = get_other_file_name(image, tiff_data);
    const struct ht_tiff_file *file =
        &image->series
             ->files[name ? json_integer_value(json_object_get(image->file_indices, name)) : 0];
    const int64_t directory = get_integer(tiff_data, "IFD", 0);
    int64_t count = ht_xml_get_attribute(tiff_data, "IFD") ? 1 : file->directory_count, first = 0;
    count = get_integer(tiff_data, "PlaneCount", get_integer(tiff_data, "NumPlanes", count));
    for (int i = 0; i < 3; i++) {
        const int64_t index =
            get_integer(tiff_data, (char[]){'F', 'i', 'r', 's', 't', image->roles[i], 0}, 0);
        count = index < 0 || index >= image->sizes[i] ? 0 : count;
        first = count ? first * image->sizes[i] + index : 0;
    }
    count = ht_min(count, ht_min(planes->count - first, file->directory_count - directory));
    for (int64_t i = 0; directory >= 0 && i < count; i++)
        planes->pages[first + i] = file->directories[directory + i];
}

static int list_planes(struct ome_image *image, const json_t *tiff_data, int64_t count,
                       struct ht_error *err)
{
    struct ht_tiff_page_list *planes = &image->series->planes;
    if (add_other_files(image, err) != HT_OK)
        return HT_FAILED;
    /* The capacity is a power of two, as ht_tiff_page_list_append expects. */
    planes->pages =
        calloc((size_t)2 << (63 - __builtin_clzll((uint64_t)count)), sizeof *planes->pages);
    if (!planes->pages)
        return ht_fail_out_of_memory(err);
    planes->count = count;
    for (size_t i = 0; i < ht_max_size(json_array_size(tiff_data), 1); i++)
        assign_planes(image, json_array_get(tiff_data, i), planes);
    for (int64_t i = 0; i < count; i++)
        if (!planes->pages[i].chunks)
            return ht_fail(err, HT_FAILED,
                           "%s is incomplete: plane %" PRId64 " of the %" PRId64
                           " that its OME-XML describes is not stored",
                           image->series->files->name, i, count);
    return HT_OK;
}

static int read_image(struct ome_image *image, bool is_stack, struct ht_tiff_axes *axes,
                      struct ht_error *err)
{
    struct ht_tiff_series *series = image->series;
    if (!read_axes(image, axes))
        return ht_fail(
            err, HT_FAILED,
            "%s has OME-XML with an invalid DimensionOrder or size, or with more than the "
            "limit of %d planes",
            series->files->name, MAX_PLANES);
    json_t *tiff_data = ht_xml_list_children(image->pixels, "TiffData"), *element;
    bool has_own_planes = json_array_size(tiff_data) == 0;
    size_t i;
    json_array_foreach (tiff_data, i, element) {
        const char *name = get_other_file_name(image, element);
        has_own_planes |= !name;
        if (name)
            json_object_set_new(image->file_indices, name, json_integer(0));
    }
    /* Without a UUID to identify it, a renamed file names only its former self. */
    if (!has_own_planes && !image->own_uuid && json_object_size(image->file_indices) == 1)
        json_object_clear(image->file_indices);
    int status = HT_OK;
    if (is_stack && json_object_size(image->file_indices) > 0) {
        axes->count = 0; /* the pattern, not the XML, selects and orders the files */
    } else {
        json_object_set_new(series->tags, "labels", list_channel_names(image->pixels));
        status = list_planes(image, tiff_data, ht_tiff_axes_count_pages(axes), err);
    }
    json_decref(tiff_data);
    return status;
}

int ht_tiff_read_ome(struct ht_tiff_series *series, bool is_stack, int64_t image_index,
                     struct ht_tiff_axes *axes, struct ht_error *err)
{
    const char *description = ht_json_get_text(series->tags, "description");
    json_t *root = parse_document(description);
    if (!root)
        return description && strstr(description, "<OME ") &&
                       strncmp(description, "ImageJ=", 7) != 0
                   ? ht_fail(err, HT_FAILED, "the OME-XML of %s is not well-formed",
                             series->files->name)
                   : HT_OK;
    ht_tiff_series_keep(series, root);
    struct ome_image image = {series, ht_xml_get_attribute(root, "UUID")};
    const char *companion =
        ht_xml_get_attribute(ht_xml_find_child(root, "BinaryOnly"), "MetadataFile");
    if (companion && is_stack)
        return HT_OK;
    if (companion)
        ht_tiff_series_keep(series, root = load_companion(series, companion, err));
    json_t *images = ht_xml_list_children(root, "Image");
    ht_tiff_series_keep(series, images);
    if (json_array_size(images) > 1 && image_index < 0 && !is_stack) {
        series->image_count = (int64_t)json_array_size(images);
        return ht_fail(err, HT_USAGE, "%s holds %zu images; name one, as in %s:/images/0",
                       series->files->name, json_array_size(images), series->files->name);
    }
    image_index = ht_max(image_index, 0);
    image.pixels = ht_xml_find_child(json_array_get(images, (size_t)image_index), "Pixels");
    if (!image.pixels)
        return ht_fail(err, HT_FAILED, "the OME-XML of %s has no image %" PRId64,
                       series->files->name, image_index);
    json_object_update_new(series->tags, json_pack("{ss sO sI}", "kind", "ome", "ome", root,
                                                   "image_index", (json_int_t)image_index));
    image.file_indices = json_object();
    ht_tiff_series_keep(series, image.file_indices);
    return read_image(&image, is_stack, axes, err);
}
