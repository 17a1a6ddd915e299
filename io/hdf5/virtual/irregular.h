/* A selection that is an arbitrary union of blocks. */
#ifndef HT_IO_HDF5_VIRTUAL_IRREGULAR_H
#define HT_IO_HDF5_VIRTUAL_IRREGULAR_H

#include "io/hdf5/base/library.h"
#include "kernels/core/layout.h"

/* Selected elements along the last axis. A position counts selected elements in C order. */
struct ht_selection_run {
    int64_t position, count, stride;
};

struct ht_irregular_selection;

/* The caller frees the result, which is nullptr on failure. Call it under ht_hdf5_lock. */
struct ht_irregular_selection *ht_irregular_read(hid_t space, int rank);

int64_t ht_irregular_count_elements(const struct ht_irregular_selection *selection);

/* As ht_selection_find_next_run and ht_selection_get_run. */
bool ht_irregular_find_next_run(const struct ht_irregular_selection *selection,
                                int64_t *coordinates, struct ht_selection_run *run);
struct ht_selection_run ht_irregular_get_run(const struct ht_irregular_selection *selection,
                                             int64_t position, int64_t *coordinates);

#endif
