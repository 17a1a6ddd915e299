/* Attribute names and node paths. */
#ifndef HT_IO_CONVENTIONS_NAMES_H
#define HT_IO_CONVENTIONS_NAMES_H

/* Compares without regard to ASCII case, underscores or spaces. `pattern` is an extended glob of
 * at most 250 characters, or several separated by "|". False if `name` is nullptr. */
bool ht_name_matches(const char *name, const char *pattern);

/* Appends `relative` to `path`, unless it is absolute, and resolves ".", ".." and repeated slashes.
 * The result is absolute, for the caller to free; nullptr without memory. */
char *ht_join_path(const char *path, const char *relative);

/* True if `path` is `ancestor` or lies below it. */
bool ht_is_path_within(const char *path, const char *ancestor);

/* Finds the node that an attribute of the array at `referrer` calls `name`, as CF prescribes: by a
 * path, or by a search from the array's group up to the root. For the caller to free; nullptr if
 * there is none. */
char *ht_resolve_cf_name(const char *referrer, const char *name,
                         bool (*node_exists)(void *context, const char *path), void *context);

#endif
