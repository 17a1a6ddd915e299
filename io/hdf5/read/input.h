/* An HDF5 dataset as an input. */
#ifndef HT_IO_HDF5_READ_INPUT_H
#define HT_IO_HDF5_READ_INPUT_H

#include "io/format.h"
#include "io/hdf5/read/reader.h"
#include "io/hdf5/read/tree.h"

extern const struct ht_file_format ht_hdf5_format;

/* Entries of the format table. These take ht_hdf5_lock themselves; call the others under it. */
int ht_hdf5_open_input(const struct ht_input_spec *spec, struct ht_input **input,
                       struct ht_error *err);
void ht_hdf5_close_input(struct ht_input *input);
int ht_hdf5_describe_file(const char *file, const char *dataset,
                          const struct ht_read_options *options, json_t **datasets,
                          struct ht_error *err);
json_t *ht_hdf5_describe_library(void);

/* Takes ownership of the dataset that is open at `path`, and makes every check that opening it as
 * an input does. Even after a failure, `metadata` must be released and `readers` closed. */
int ht_hdf5_interpret_dataset(struct ht_hdf5_tree *tree, const char *path,
                              struct ht_hdf5_dataset *dataset, const char *label,
                              const struct ht_read_options *options, struct ht_metadata *metadata,
                              struct ht_hdf5_reader_set *readers, struct ht_error *err);

/* The input keeps these. Behind an external link, the dataset is not in the file that was named,
 * and the file in which the metadata's paths start may be either. */
hid_t ht_hdf5_get_dataset_id(const struct ht_input *input);
hid_t ht_hdf5_get_metadata_file_id(const struct ht_input *input);

#endif
