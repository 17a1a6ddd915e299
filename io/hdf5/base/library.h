/* Using libhdf5 safely, from any thread and inside a program that may use it too. */
#ifndef HT_IO_HDF5_BASE_LIBRARY_H
#define HT_IO_HDF5_BASE_LIBRARY_H

#include <hdf5.h>

#include "kernels/core/status.h"

/* Builds of libhdf5 need not be thread-safe, so every use of it, even of a constant such as
 * H5P_FILE_ACCESS, and of any function declared in io/hdf5, lies between these two. They nest.
 * Meanwhile libhdf5 prints nothing. Never wait for a task in between. */
void ht_hdf5_lock(void);
void ht_hdf5_unlock(void);

/* The message of the last libhdf5 call that failed. Calls that succeed do not clear it. */
const char *ht_hdf5_get_error_message(void);

/* Closes an identifier of any kind; a negative one is ignored. False if closing failed. */
bool ht_hdf5_close(hid_t id);

/* File access through the plain POSIX driver, whatever HDF5_DRIVER says, and with no flock. */
hid_t ht_hdf5_create_file_access(void);

/* Reads the first `size` bytes of the superblock, at least 8. False if the file is not HDF5. */
bool ht_hdf5_read_superblock(int fd, unsigned char *superblock, size_t size);

/* Fails if a writer has the file open, whether or not it uses locks. */
int ht_hdf5_check_no_writer(const char *path, struct ht_error *err);

/* Opens a file for reading, even if its file system has no locks. Fails while it has a writer. */
int ht_hdf5_open(const char *path, hid_t *file, struct ht_error *err);

/* False if libhdf5, opening `path` on behalf of an open object, would request a lock that the file
 * system lacks: 1.10 does not propagate the locking property. */
bool ht_hdf5_can_open_linked_file(hid_t object, const char *path);

/* A new property list with which a file's external links are followed even without locks. */
hid_t ht_hdf5_create_dataset_access(hid_t file);

/* An object's path in its file, and that file's name, for the caller to free; nullptr on failure.
 */
char *ht_hdf5_get_path(hid_t object);
char *ht_hdf5_get_file_name(hid_t object);

bool ht_hdf5_is_in_same_file(hid_t first, hid_t second);

#endif
