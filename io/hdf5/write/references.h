/* Makes the attributes that refer to other objects valid in the output. Call these under
 * ht_hdf5_lock, once every object of the plan exists. Each returns false on failure. */
#ifndef HT_IO_HDF5_WRITE_REFERENCES_H
#define HT_IO_HDF5_WRITE_REFERENCES_H

#include "io/hdf5/write/objects.h"

/* An open object of the input, and its counterpart in the output. */
struct ht_object_pair {
    const struct ht_object_plan *plan;
    const char *input_path, *output_path;
    hid_t input, output;
};

/* Copies one attribute. If it names objects, they get their names in the output, and those that the
 * output lacks are removed. */
bool ht_hdf5_copy_attribute_with_names(const struct ht_object_pair *pair, const char *name);

/* Attaches the copies of dimension scales and palettes as the originals are attached. */
bool ht_hdf5_attach_references(const struct ht_object_plan *plan, hid_t file, hid_t dataset);

#endif
