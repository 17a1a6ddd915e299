/* Lists the objects that an output takes from its first input, and their paths in the output. Call
 * these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_WRITE_OBJECTS_H
#define HT_IO_HDF5_WRITE_OBJECTS_H

#include "io/conventions/resample.h"
#include "io/hdf5/base/library.h"
#include "io/output.h"

struct ht_object_plan {
    const struct ht_output_spec *spec;
    const struct ht_metadata *metadata; /* the first input's */
    hid_t input, input_file;            /* its dataset, and the file in which input paths start */
    const char *output_path;
    /* In a join the input is a shard, whose objects and attributes already describe the output. */
    bool is_verbatim;
    bool is_nexus;        /* the input is read as the signal of an NXdata group */
    bool drops_positions; /* some of the georeferencing does not fit the output's grid */

    /* Each maps input paths to output paths, in creation order. `datasets` includes the input. */
    json_t *groups, *types, *datasets;
};

/* Rejects an `output_path` that one of the objects needs. Release the plan even after a failure. */
int ht_object_plan_init(struct ht_object_plan *plan, const struct ht_output_spec *spec,
                        const char *output_path, struct ht_error *err);
void ht_object_plan_release(struct ht_object_plan *plan);

/* How the object at `path` follows the output's grid. Sets `resampling` unless it is unchanged. */
enum ht_array_outcome ht_object_plan_resample(const struct ht_object_plan *plan, const char *path,
                                              struct ht_resampling *resampling);

/* Opens an object of the input's file, for the caller to close. */
hid_t ht_object_plan_open_input(const struct ht_object_plan *plan, const char *path);

/* Returns the paths of the input's palettes as an array, for the caller to release. */
json_t *ht_object_plan_list_palettes(const struct ht_object_plan *plan);

/* The length of a path up to and including its last slash. */
size_t ht_hdf5_get_group_length(const char *path);

#endif
