/* HDF5 files for the tests of reading, written by libhdf5 alone. */
#ifndef HT_TESTS_C_SUPPORT_HDF5_FIXTURE_H
#define HT_TESTS_C_SUPPORT_HDF5_FIXTURE_H

#include "io/hdf5/base/types.h"
#include "io/input.h"

enum fixture_filter {
    FIXTURE_CHECKSUM_FIRST = 1, /* netCDF's order */
    FIXTURE_SHUFFLE = 2,
    FIXTURE_GZIP = 4,
    FIXTURE_ZSTD = 8,
    FIXTURE_LZ4 = 16,
    FIXTURE_CHECKSUM_LAST = 32, /* h5py's order */
    FIXTURE_NBIT = 64,
    FIXTURE_SZIP = 128,
    FIXTURE_SCALE_OFFSET = 256
};

/* The dataset /data. With only its shape and dtype set, it is contiguous and fully written. */
struct hdf5_fixture {
    int rank;
    hsize_t dims[4], chunk_dims[4];
    enum ht_dtype dtype;
    unsigned filters;
    int unlimited_axes; /* a bit for each */
    unsigned btree_k;   /* half the capacity of a node of the chunk index; 0 for the default */
    bool is_big_endian, has_latest_format, has_user_block, has_unfiltered_edge_chunks;
    bool allocates_early, never_fills, has_fill;
    hsize_t unwritten_counts[4]; /* elements at the end of each axis that are never written */
};

/* The elements alternate between seeded noise and nearly constant runs. */
void fixture_write_file(const char *path, const struct hdf5_fixture *fixture, uint64_t seed);

/* Reads the whole dataset with one H5Dread, for the caller to free. */
char *fixture_load_elements(const char *path, const struct hdf5_fixture *fixture);

struct ht_input *fixture_open_input(const char *path, const int *axes);

/* The set-up and tear-down of a cmocka group that runs in a temporary directory. */
int fixture_enter_directory(void **state);
int fixture_remove_directory(void **state);

#endif
