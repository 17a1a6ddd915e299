/* File system paths. The caller frees each returned string, which is nullptr on failure. */
#ifndef HT_IO_UTIL_PATH_H
#define HT_IO_UTIL_PATH_H

char *ht_get_parent_directory(const char *path);

/* As realpath, but only the directory of `name` has to exist. Sets errno on failure. */
char *ht_resolve_path(const char *name);

/* Whether both names resolve to one path. The file need not exist. */
bool ht_is_same_path(const char *a, const char *b);

/* Whether both paths exist, and have one inode. */
bool ht_is_same_file(const char *a, const char *b);

#endif
