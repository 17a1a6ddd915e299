/* HDF5's row of the format table. */
#include "io/format.h"

#include "io/hdf5/read/input.h"
#include "io/hdf5/write/finalize.h"
#include "io/hdf5/write/overwrite.h"

const struct ht_file_format ht_hdf5_format = {.name = "HDF5",
                                              .extensions = "h5 hdf5 he5 nc nc4 nxs",
                                              .choices = 1U << HT_FORMAT_HDF5,
                                              .identify_file = ht_hdf5_identify_file,
                                              .open_input = ht_hdf5_open_input,
                                              .close_input = ht_hdf5_close_input,
                                              .describe_file = ht_hdf5_describe_file,
                                              .describe_library = ht_hdf5_describe_library,
                                              .output = &ht_hdf5_output_format};
