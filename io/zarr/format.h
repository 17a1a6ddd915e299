/* Zarr's rows of the format tables. */
#ifndef HT_IO_ZARR_FORMAT_H
#define HT_IO_ZARR_FORMAT_H

#include "io/checkpoint/output_format.h"
#include "io/format.h"

extern const struct ht_file_format ht_zarr_format;
extern const struct ht_output_format ht_zarr_output_format;

/* How a store holds an array. An output has the structure of its input. */
enum ht_zarr_structure {
    HT_ZARR_GROUP,       /* beside its coordinates, as xarray expects */
    HT_ZARR_GROUP_IMAGE, /* the same, and the group is also an OME-Zarr image */
    HT_ZARR_BARE,        /* the store is the array */
    HT_ZARR_IMAGE        /* as a level of an OME-Zarr image */
};

/* An input's `metadata.native` has "version", "structure", "chunks", and "codecs" as
 * lists of a kind and its parameters. For an image it also has "ome", "multiscale" and
 * "has_labels". */

#endif
