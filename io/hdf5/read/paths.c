#include "io/hdf5/read/paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns false if there is no such file. An empty directory is the working directory. */
static bool find_in_directory(const char *directory, size_t directory_length, const char *name,
                              struct ht_path *path)
{
    const bool needs_slash = directory_length > 0 && directory[directory_length - 1] != '/';
    const int length = snprintf(path->text, sizeof path->text, "%.*s%s%s", (int)directory_length,
                                directory, needs_slash ? "/" : "", name);
    return length < (int)sizeof path->text && access(path->text, F_OK) == 0;
}

struct ht_path ht_path_get_directory(const char *file)
{
    struct ht_path directory;
    snprintf(directory.text, sizeof directory.text, "%.*s", (int)(basename(file) - file), file);
    return directory;
}

static bool find_sibling_file(const char *file, const char *name, struct ht_path *path)
{
    return find_in_directory(file, (size_t)(basename(file) - file), name, path);
}

/* A prefix of the dataset's access properties, which reflect libhdf5's environment variables. */
static struct ht_path get_prefix(ssize_t (*get_property)(hid_t, char *, size_t), hid_t dataset)
{
    struct ht_path prefix = {""};
    const hid_t access = H5Dget_access_plist(dataset);
    get_property(access, prefix.text, sizeof prefix.text);
    ht_hdf5_close(access);
    return prefix;
}

struct ht_path ht_hdf5_get_external_prefix(hid_t dataset)
{
    return get_prefix(H5Pget_efile_prefix, dataset);
}

struct ht_virtual_search_path ht_hdf5_get_virtual_search_path(hid_t dataset)
{
    struct ht_virtual_search_path search_path = {.prefixes =
                                                     get_prefix(H5Pget_virtual_prefix, dataset)};
    H5Fget_name(dataset, search_path.virtual_file.text, sizeof search_path.virtual_file.text);
    return search_path;
}

bool ht_find_external_file(const char *directory, const char *name, struct ht_path *path)
{
    return find_in_directory(directory, name[0] == '/' ? 0 : strlen(directory), name, path);
}

static bool find_in_directories(const char *directories, const char *name, struct ht_path *path)
{
    while (*directories) {
        const size_t length = strcspn(directories, ":");
        if (find_in_directory(directories, length, name, path))
            return true;
        directories += length + (directories[length] == ':');
    }
    return false;
}

bool ht_find_virtual_file(const struct ht_virtual_search_path *search_path, const char *name,
                          struct ht_path *path)
{
    const char *virtual_file = search_path->virtual_file.text;
    struct ht_path resolved;
    if (strcmp(name, ".") == 0)
        return find_in_directory("", 0, virtual_file, path);
    if (name[0] == '/' && find_in_directory("", 0, name, path))
        return true;
    name = name[0] == '/' ? strrchr(name, '/') + 1 : name;
    return find_in_directories(search_path->prefixes.text, name, path) ||
           find_sibling_file(virtual_file, name, path) || find_in_directory("", 0, name, path) ||
           (realpath(virtual_file, resolved.text) && find_sibling_file(resolved.text, name, path));
}

bool ht_expand_source_pattern(const char *pattern, int block_index, struct ht_path *name)
{
    bool has_index = false;
    char *end = name->text;
    while (*pattern && end < name->text + sizeof name->text - 16) {
        if (strncmp(pattern, "%b", 2) == 0) {
            end += sprintf(end, "%d", block_index);
            has_index = true;
        } else {
            *end++ = *pattern;
        }
        pattern += pattern[0] == '%' && pattern[1] ? 2 : 1;
    }
    *end = '\0';
    return has_index;
}
