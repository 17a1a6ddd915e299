/* Access permissions of a file that replaces another. */
#ifndef HT_IO_UTIL_PERMISSIONS_H
#define HT_IO_UTIL_PERMISSIONS_H

/* Gives `fd` the group, mode and ACL of the file at `source_path`, if there is one, and lets its
 * owner write it. Where the group or the ACL cannot be set, it grants less access, never more. */
void ht_copy_permissions(const char *source_path, int fd);

#endif
