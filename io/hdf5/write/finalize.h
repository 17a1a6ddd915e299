/* The HDF5 side of the checkpoint mechanism. */
#ifndef HT_IO_HDF5_WRITE_FINALIZE_H
#define HT_IO_HDF5_WRITE_FINALIZE_H

#include "io/checkpoint/output_format.h"

extern const struct ht_output_format ht_hdf5_output_format;

#endif
