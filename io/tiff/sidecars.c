/* The files beside a TIFF that GDAL reads with it. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/tiff/tags.h"
#include "io/util/path.h"
#include "io/util/text.h"
#include "io/util/xml.h"

/* Returns the first `length` characters of `path` with the first suffix that names a file. */
static char *find_sidecar(const char *path, size_t length, const char *const *suffixes)
{
    for (; *suffixes; suffixes++) {
        char *name;
        struct stat status;
        if (asprintf(&name, "%.*s%s", (int)length, path, *suffixes) < 0)
            return nullptr;
        if (stat(name, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0)
            return name;
        free(name);
    }
    return nullptr;
}

bool ht_tiff_may_have_sidecars(const char *path)
{
    char *parent = ht_get_parent_directory(path);
    DIR *directory = parent ? opendir(parent) : nullptr;
    bool is_found = !directory;
    for (const struct dirent *entry; !is_found && (entry = readdir(directory));) {
        const char *suffix = strrchr(entry->d_name, '.');
        is_found =
            suffix && fnmatch(".@(xml|msk|t*fw|wld)", suffix, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
    }
    if (directory)
        closedir(directory);
    free(parent);
    return is_found;
}

char *ht_tiff_find_world_file(const char *path)
{
    const char *dot = strrchr(basename(path), '.');
    return find_sidecar(path, dot ? (size_t)(dot - path) : strlen(path),
                        (const char *const[]){".tfw", ".TFW", ".tifw", ".tiffw", ".wld", nullptr});
}

char *ht_read_text_file(const char *path, struct ht_error *err)
{
    FILE *file = fopen(path, "re");
    char *text = nullptr;
    size_t capacity = 0;
    const bool is_read = file && getdelim(&text, &capacity, '\0', file) > 0;
    if (!is_read)
        ht_record_error(err, HT_FAILED, "cannot read %s: %s", path,
                        file && feof(file) ? "it is empty" : strerror(errno));
    if (file)
        fclose(file);
    if (!is_read)
        free(text);
    return is_read ? text : nullptr;
}

static bool parse_six_numbers(const char *text, double numbers[6])
{
    for (int i = 0; text && i < 6; i++) {
        text = ht_parse_number(text + strspn(text, ", \t\r\n"), &numbers[i]);
        text = text && isfinite(numbers[i]) ? text : nullptr;
    }
    return text != nullptr;
}

static void set_geotransform(json_t *tags, const double t[6])
{
    json_object_set_new(tags, "geotransform",
                        json_pack("[ffffff]", t[0], t[1], t[2], t[3], t[4], t[5]));
    json_object_set_new(tags, "has_sidecar_geotransform", json_true());
}

/* It lists the matrix by columns, then the centre of the first pixel, and may have decimal commas.
 */
static bool apply_world_file(char *text, json_t *tags)
{
    double w[6];
    for (char *comma = text; (comma = strchr(comma, ','));)
        *comma = '.';
    if (!parse_six_numbers(text, w))
        return false;
    set_geotransform(tags, (double[]){w[4] - 0.5 * w[0] - 0.5 * w[2], w[0], w[2],
                                      w[5] - 0.5 * w[1] - 0.5 * w[3], w[1], w[3]});
    return true;
}

static void copy_child_text(json_t *object, const char *key, const json_t *element,
                            const char *name)
{
    json_object_set(object, key, json_object_get(ht_xml_find_child(element, name), "text"));
}

static void copy_items(json_t *owner, const json_t *element)
{
    const json_t *group, *item;
    size_t i, j;
    json_array_foreach (json_object_get(element, "children"), i, group)
        if (ht_xml_has_name(group, "Metadata") && !ht_xml_get_attribute(group, "domain"))
            json_array_foreach (json_object_get(group, "children"), j, item)
                json_object_set(ht_json_ensure_object(owner, "items"),
                                ht_xml_get_attribute(item, "key"), json_object_get(item, "text"));
}

static bool apply_auxiliary_file(char *text, json_t *tags)
{
    json_t *root = ht_xml_parse(text), *bands = ht_xml_list_children(root, "PAMRasterBand"),
           *element;
    const char *geotransform = ht_xml_get_text(ht_xml_find_child(root, "GeoTransform"));
    double t[6];
    const bool is_valid = root && (!geotransform || parse_six_numbers(geotransform, t));
    if (is_valid && geotransform)
        set_geotransform(tags, t);
    if (json_string_length(json_object_get(ht_xml_find_child(root, "SRS"), "text")) > 0)
        copy_child_text(tags, "crs", root, "SRS");
    if (ht_xml_find_child(root, "GCPList"))
        json_array_append_new(json_object_get(tags, "omitted"),
                              json_string("the ground control points of the .aux.xml file"));
    copy_items(tags, root);
    size_t i;
    json_array_foreach (bands, i, element) {
        const char *number = ht_xml_get_attribute(element, "band");
        json_t *band = ht_tiff_find_band(tags, number ? strtol(number, nullptr, 10) - 1 : 0, true);
        copy_child_text(band, "nodata", element, "NoDataValue");
        copy_child_text(band, "scale", element, "Scale");
        copy_child_text(band, "offset", element, "Offset");
        copy_child_text(band, "unittype", element, "UnitType");
        copy_child_text(band, "description", element, "Description");
        copy_items(band, element);
    }
    json_decref(bands);
    json_decref(root);
    return is_valid;
}

/* Viewers add an .aux.xml file of statistics to any image that they show. That must not count as a
 * change of the input. */
static bool affects_reading(const char *xml)
{
    return strstr(xml, "<GeoTransform") || strstr(xml, "<SRS") || strstr(xml, "<NoDataValue") ||
           strstr(xml, "<Scale") || strstr(xml, "<Offset");
}

/* Takes ownership of `path`, which may be nullptr. */
static int apply_sidecar(char *path, bool (*apply)(char *text, json_t *tags), json_t *tags,
                         struct ht_error *err)
{
    if (!path)
        return HT_OK;
    char *text = ht_read_text_file(path, err);
    int status = text ? HT_OK : HT_FAILED;
    if (text && !apply(text, tags))
        status =
            ht_fail(err, HT_FAILED, "the sidecar file %s is malformed; repair or remove it", path);
    if (text && (apply == apply_world_file || affects_reading(text)))
        json_array_append_new(json_object_get(tags, "sidecars"), json_string_nocheck(path));
    free(text);
    free(path);
    return status;
}

int ht_tiff_read_sidecars(const char *path, json_t *tags, struct ht_error *err)
{
    char *mask_path =
        find_sidecar(path, strlen(path), (const char *const[]){".msk", ".MSK", nullptr});
    json_object_set_new(tags, "mask_file", json_string_nocheck(mask_path));
    free(mask_path);
    const int status =
        apply_sidecar(find_sidecar(path, strlen(path), (const char *const[]){".aux.xml", nullptr}),
                      apply_auxiliary_file, tags, err);
    if (status != HT_OK || json_object_get(tags, "geotransform"))
        return status;
    return apply_sidecar(ht_tiff_find_world_file(path), apply_world_file, tags, err);
}
