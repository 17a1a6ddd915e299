/* What a file's file system guarantees, and what it can tell about other writers. */
#ifndef HT_IO_UTIL_FILE_SYSTEM_H
#define HT_IO_UTIL_FILE_SYSTEM_H

/* True for the local file systems that overwrite reserved blocks in place. */
bool ht_file_is_local(int fd);

/* Finds writers that hold no lock. `fd` is open read-only. The answer is exact for the user's own
 * files on a local file system. For any other file it is true if the file was modified in the last
 * minute. */
bool ht_file_may_have_writer(int fd);

#endif
