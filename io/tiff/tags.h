/* The metadata of a TIFF file's first directory and of its sidecar files, as a JSON object. It is
 * also the `native` metadata of an input. Any member may be absent.
 *
 *     "description"    the ImageDescription
 *     "tags"           number -> the numbers of a georeferencing tag
 *     "geokeys"        see io/crs/geokeys.h
 *     "geotransform"   six reals; "has_sidecar_geotransform" if a sidecar file gave them
 *     "crs"            a definition from a sidecar file, which replaces the keys
 *     "nodata"         text
 *     "items"          name -> text, of GDAL's metadata; "domains" has those of other domains
 *     "bands"          number from 0 -> {"items", "scale", "offset", "unittype", "description"}
 *     "every_band"     the same members, for bands that lack them
 *     "resolution"     pixels for each unit, along x and y, and the ResolutionUnit
 *     "photometric", "extra_samples", "colormap"
 *     "plane_count"    of a MetaMorph stack
 *     "sidecars"       the paths of the sidecar files that affect the values or positions;
 * "mask_file" that of a .msk "omitted"        noun phrases for what no output carries */
#ifndef HT_IO_TIFF_TAGS_H
#define HT_IO_TIFF_TAGS_H

#include "io/tiff/library.h"

/* The tags that are items of GDAL's metadata, and so attributes. The list ends with a nullptr name.
 */
extern const struct ht_tiff_text_tag {
    uint32_t tag;
    const char *name;
} ht_tiff_text_tags[];

#define HT_TIFF_DESCRIPTION_ITEM "TIFFTAG_IMAGEDESCRIPTION"
#define HT_TIFF_GLOBAL_PREFIX "NC_GLOBAL#" /* of an item that is an attribute of the whole file */

/* The caller frees `*tags`, even after a failure. */
int ht_tiff_read_tags(const struct ht_tiff_handle *handle, json_t **tags, struct ht_error *err);

/* Applies NAME.aux.xml, a world file and NAME.msk, as GDAL does (sidecars.c). */
int ht_tiff_read_sidecars(const char *path, json_t *tags, struct ht_error *err);
/* False if the directory of `path` has no file with the suffix of a sidecar. For many files, that
 * costs less than looking for each one's. */
bool ht_tiff_may_have_sidecars(const char *path);
/* Returns the path of an existing world file for the caller to free, or nullptr. */
char *ht_tiff_find_world_file(const char *path);
/* Returns the contents of a text file for the caller to free, or nullptr after recording an error.
 */
char *ht_read_text_file(const char *path, struct ht_error *err);

/* Returns the object at `key`, which is added if it is absent. */
json_t *ht_json_ensure_object(json_t *object, const char *key);
/* The member of "tags" for a tag, or nullptr. */
json_t *ht_tiff_find_tag(const json_t *tags, int tag);
/* The member of "bands" for a sample, or nullptr unless `should_add` is set. */
json_t *ht_tiff_find_band(json_t *tags, long sample, bool should_add);

/* A member of a band, or else of every band or of the file; nullptr if there is none. */
const char *ht_tiff_get_band_text(json_t *tags, long sample, const char *key);

static inline const char *ht_json_get_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline double ht_json_get_real_at(const json_t *list, size_t index)
{
    return json_number_value(json_array_get(list, index));
}

#endif
