/* A libhdf5 file driver that builds a file around a payload that is already in it.
 *
 * The superblock goes before the payload and all other metadata after it. When libhdf5 allocates a
 * dataset's storage, the driver returns the byte range that already holds those elements, and
 * discards the write that follows. Elements are therefore written once, by all cores, and a killed
 * run never leaves a partial index. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_WRITE_DRIVER_H
#define HT_IO_HDF5_WRITE_DRIVER_H

#include "io/chunk/payload.h"
#include "io/hdf5/base/library.h"

struct ht_payload_driver {
    const struct ht_file *file;
    /* Write errors are recorded here and hidden from libhdf5, which could not close the file after
     * one. */
    struct ht_error *err;
    struct ht_interval payloads; /* the bytes of every payload, with its padding */
    /* Returned for the next raw data allocation of this size, and then cleared. */
    struct ht_interval next_allocation;
    int64_t allocated_end;
    hid_t id;
};

/* Creates the file. The caller sets the first three members. Negative on failure. */
hid_t ht_payload_driver_create_file(struct ht_payload_driver *driver, hid_t creation);
/* Accepts a negative `file`. False on failure. */
bool ht_payload_driver_close_file(struct ht_payload_driver *driver, hid_t file);

#endif
