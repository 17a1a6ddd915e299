/* The pages of one or many TIFF files that form an array, and the axes of that array. */
#ifndef HT_IO_TIFF_SERIES_H
#define HT_IO_TIFF_SERIES_H

#include "io/metadata.h"
#include "io/tiff/page.h"
#include "io/tiff/tags.h"
#include "io/util/file_set.h"

/* The domain of GDAL's metadata in which an output describes its own axes and coordinates. */
#define HT_TIFF_DOMAIN "halotile"

#define HT_TIFF_IMAGE_PREFIX "/images/"

struct ht_tiff_file {
    const char *name; /* as given; borrowed */
    json_t *tags;     /* see io/tiff/tags.h */
    /* One for each directory, in file order. An overview has only its `subfile_type`. */
    struct ht_tiff_page *directories;
    int64_t directory_count;
};

struct ht_tiff_page_list {
    struct ht_tiff_page *pages; /* which borrow the chunk tables of directories */
    int64_t count;
};

/* A zeroed series is empty. */
struct ht_tiff_series {
    struct ht_tiff_file *files;
    int file_count;
    struct ht_file_set file_set; /* with the sidecars; a page's `file_index` counts in it */
    struct ht_tiff_page_list planes, masks; /* there is a mask for each plane, or none */

    int rank;
    struct ht_dimension dimensions[HT_MAX_RANK];
    /* Those of the first file. Members that are added here:
     *     "kind"      "imagej" or "ome"; "ome" also holds the XML, and "image_index" its image
     *     "labels"    the names of the channels
     *     "is_paged"  the array has an axis of pages, each of which has "samples"
     *     "has_one_mask"  if there are mask pages, whether one serves every plane
     *     "has_band_packing"  the stored values of the bands differ in scale or offset
     *     "own"       the parsed description of an output, if it matches the pages */
    json_t *tags;
    json_t *pool;        /* a list that owns the strings above */
    bool is_own_name;    /* `dataset` is the name under which an output is read back */
    int64_t image;       /* the index that `dataset` names, or -1 */
    int64_t image_count; /* the arrays of the first file, if it must be told which to read */
};

/* Opens the files as a stack if `is_stack` is set, else the only one. The absolute path `dataset`
 * may name an image of an OME file or a page of any other. Release the series even after a failure.
 */
int ht_tiff_series_open(struct ht_tiff_series *series, const char *const *names, int count,
                        bool is_stack, const char *dataset, struct ht_error *err);
void ht_tiff_series_release(struct ht_tiff_series *series);

/* ---- For the files of this directory ---- */

/* Appends files, and reads their directories on several threads (files.c). */
int ht_tiff_series_add_files(struct ht_tiff_series *series, const char *const *names, int count,
                             struct ht_error *err);

int ht_tiff_page_list_append(struct ht_tiff_page_list *list, struct ht_tiff_page page,
                             struct ht_error *err);

/* Returns the text of `value`, which the series then owns; nullptr if that is not a string. */
const char *ht_tiff_series_keep(struct ht_tiff_series *series, json_t *value);

/* The axes that a description gives. Axes of length 1 are left out. */
struct ht_tiff_axes {
    int count;
    struct ht_dimension pages[HT_MAX_RANK], rows, cols;
};

/* Adds the axis of a role 'T', 'Z' or 'C', or an unnamed one for 0. Returns nullptr if it is left
 * out. */
struct ht_dimension *ht_tiff_axes_add(struct ht_tiff_axes *axes, char role, int64_t size);
/* Saturates at INT64_MAX. */
int64_t ht_tiff_axes_count_pages(const struct ht_tiff_axes *axes);

/* Does nothing unless the first file has an ImageJ description (imagej.c). */
void ht_tiff_read_imagej(struct ht_tiff_series *series, struct ht_tiff_axes *axes);
/* Likewise for OME-XML (ome.c). It also lists the planes, from other files too unless `is_stack`.
 */
int ht_tiff_read_ome(struct ht_tiff_series *series, bool is_stack, int64_t image,
                     struct ht_tiff_axes *axes, struct ht_error *err);

#endif
