/* Resolving the file names in a dataset as libhdf5 does. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_READ_PATHS_H
#define HT_IO_HDF5_READ_PATHS_H

#include <limits.h>

#include "io/hdf5/base/library.h"

struct ht_path {
    char text[PATH_MAX];
};

/* Returns `file` up to and including its last slash. */
struct ht_path ht_path_get_directory(const char *file);

/* The directory of a dataset's external files; empty for the working directory. */
struct ht_path ht_hdf5_get_external_prefix(hid_t dataset);

struct ht_virtual_search_path {
    struct ht_path virtual_file; /* the file that holds the virtual dataset */
    struct ht_path prefixes;     /* separated by colons */
};

struct ht_virtual_search_path ht_hdf5_get_virtual_search_path(hid_t dataset);

/* Both return false if there is no such file. */
bool ht_find_external_file(const char *directory, const char *name, struct ht_path *path);
bool ht_find_virtual_file(const struct ht_virtual_search_path *search_path, const char *name,
                          struct ht_path *path);

/* Replaces "%b" by `block_index` and "%%" by "%". Returns true if the pattern contains "%b". */
bool ht_expand_source_pattern(const char *pattern, int block_index, struct ht_path *name);

#endif
