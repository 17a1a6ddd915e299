/* The datasets of a file, and which of them are coordinates of others. Call these under
 * ht_hdf5_lock.
 *
 * A set of paths is a new JSON object whose keys are absolute paths, and need not be UTF-8. nullptr
 * means failure. */
#ifndef HT_IO_HDF5_BASE_CATALOG_H
#define HT_IO_HDF5_BASE_CATALOG_H

#include <jansson.h>

#include "io/hdf5/base/library.h"

struct ht_hdf5_object_info {
    H5O_type_t type; /* H5O_TYPE_UNKNOWN after a failure */
    unsigned long file_number;
    hobj_ref_t address;
    bool has_attributes; /* set only by ht_hdf5_visit_objects */
};

struct ht_hdf5_object_info ht_hdf5_get_object_info(hid_t location, const char *name);

/* An address as the key of a JSON object. */
struct ht_hdf5_address_key {
    char text[24];
};

struct ht_hdf5_address_key ht_hdf5_format_address(hobj_ref_t address);

/* Visits each object that hard links reach once, in little memory. False on failure, or once
 * `visit` has returned false. */
bool ht_hdf5_visit_objects(hid_t file,
                           bool (*visit)(void *context, const char *path,
                                         const struct ht_hdf5_object_info *),
                           void *context);

/* A path of the object at `address`, for the caller to free; nullptr if there is none. */
char *ht_hdf5_find_path(hid_t file, hobj_ref_t address);

/* A path of `object` in the file that holds it, for the caller to free; nullptr on failure. */
char *ht_hdf5_find_own_path(hid_t object);

/* Every dataset that hard links reach, under one of its names. MATLAB's private groups count. */
json_t *ht_hdf5_list_datasets(hid_t file);

/* Every soft or external link, whether or not its target exists. */
json_t *ht_hdf5_list_links(hid_t file);

/* As ht_resolve_cf_name, in the file of `location`. */
char *ht_hdf5_resolve_name(hid_t location, const char *referrer_path, const char *name);

/* The coordinates of a dataset: its dimension scales, the datasets that its CF attributes name, its
 * NeXus axes, and their coordinates in turn; never the dataset itself. The paths start in the file
 * that holds it, and follow links as the names do. Some may be of datasets that cannot be opened.
 */
json_t *ht_hdf5_find_coordinates(hid_t dataset);

/* The paths of the datasets besides coordinates that were written with an output, one per line. */
#define HT_OBJECTS_ATTRIBUTE "halotile_objects"

/* The datasets that were written with an output: its coordinates, and those above. */
json_t *ht_hdf5_find_output_objects(hid_t dataset);

/* Every dataset that is a dimension scale or a coordinate of another. */
json_t *ht_hdf5_list_coordinates(hid_t file);

/* Visits each reference in a dataset's list of scales, whether or not its target exists. */
void ht_hdf5_visit_scales(hid_t dataset, void (*visit)(void *context, int axis, hobj_ref_t scale),
                          void *context);

#endif
