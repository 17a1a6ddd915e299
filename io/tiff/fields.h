/* The metadata of an output as TIFF fields, and the arrangement of its planes in pages. */
#ifndef HT_IO_TIFF_FIELDS_H
#define HT_IO_TIFF_FIELDS_H

#include "io/conventions/description.h"
#include "io/tiff/directory.h"
#include "io/tiff/tags.h"

struct ht_tiff_fields {
    const struct ht_output_spec *spec;
    struct ht_description description;
    const json_t *native; /* the tags of the first input if that is a TIFF, else nullptr */

    /* The first `page_axis_count` axes index the pages, and the other leading axes their samples.
     */
    int page_axis_count;
    int64_t page_count, samples;
    bool keeps_bands; /* the samples are those of the TIFF input */
    bool is_georeferenced, is_ome;

    json_t *common; /* of every directory, apart from its size and storage */
    json_t *first;  /* the further fields of the first page */
};

/* Records what a TIFF cannot carry. Release the fields even after a failure. */
int ht_tiff_fields_create(const struct ht_output_spec *spec, struct ht_tiff_fields *fields,
                          struct ht_error *err);
void ht_tiff_fields_release(struct ht_tiff_fields *fields);

/* The tags of the first input if that is a TIFF, else nullptr. */
const json_t *ht_tiff_get_native_tags(const struct ht_output_spec *spec);
/* True if the output repeats the internal mask of a TIFF that it converts. */
bool ht_tiff_carries_mask(const struct ht_output_spec *spec);

/* ---- The parts of ht_tiff_fields_create ---- */

/* Sets `is_georeferenced` (geo_fields.c). */
int ht_tiff_add_geo_fields(struct ht_tiff_fields *fields, struct ht_error *err);
/* The resolution, and the description for ImageJ, OME or tifffile (microscopy_fields.c). */
void ht_tiff_add_microscopy_fields(struct ht_tiff_fields *fields);
/* GDAL's items, with the recipe and the output's own description (gdal_fields.c). */
int ht_tiff_add_gdal_fields(struct ht_tiff_fields *fields, struct ht_error *err);

/* The strings that label an axis, or nullptr. */
json_t *ht_tiff_find_labels(const struct ht_tiff_fields *fields, int axis);

#endif
