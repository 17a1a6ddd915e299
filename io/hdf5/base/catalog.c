#include "io/hdf5/base/catalog.h"

#include <stdio.h>
#include <stdlib.h>

#include "io/conventions/names.h"

#if H5_VERSION_GE(1, 12, 0)
#define visit_objects H5Ovisit3
#define get_info_by_name H5Oget_info_by_name3
#else
#define visit_objects H5Ovisit2
#define get_info_by_name H5Oget_info_by_name2
#endif

/* libhdf5 counts cached object headers by their size in the file, a tenth of that in memory. */
enum { SCAN_CACHE_BYTES = 512 << 10 };

static struct ht_hdf5_object_info convert_info([[maybe_unused]] hid_t location,
                                               const H5O_info_t *info)
{
#if H5_VERSION_GE(1, 12, 0)
    haddr_t address = 0;
    H5VLnative_token_to_addr(location, info->token, &address);
#else
    const haddr_t address = info->addr;
#endif
    return (struct ht_hdf5_object_info){info->type, info->fileno, address, info->num_attrs > 0};
}

struct ht_hdf5_object_info ht_hdf5_get_object_info(hid_t location, const char *name)
{
    H5O_info_t info = {};
    if (get_info_by_name(location, name, &info, H5O_INFO_BASIC, H5P_DEFAULT) < 0)
        return (struct ht_hdf5_object_info){.type = H5O_TYPE_UNKNOWN};
    return convert_info(location, &info);
}

struct ht_hdf5_address_key ht_hdf5_format_address(hobj_ref_t address)
{
    struct ht_hdf5_address_key key;
    snprintf(key.text, sizeof key.text, "%llx", (unsigned long long)address);
    return key;
}

/* A scan never returns to an object, which libhdf5 would take as a reason to grow its cache. */
static H5AC_cache_config_t limit_metadata_cache(hid_t file)
{
    H5AC_cache_config_t saved = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Fget_mdc_config(file, &saved);
    H5AC_cache_config_t limited = saved;
    limited.set_initial_size = true;
    limited.initial_size = limited.min_size = SCAN_CACHE_BYTES;
    limited.incr_mode = H5C_incr__off;
    H5Fset_mdc_config(file, &limited);
    return saved;
}

struct object_visit {
    bool (*visit)(void *context, const char *path, const struct ht_hdf5_object_info *);
    void *context;
};

static herr_t visit_object(hid_t root, const char *name, const H5O_info_t *info, void *context)
{
    const struct object_visit *visit = context;
    const struct ht_hdf5_object_info converted = convert_info(root, info);
    char *path;
    if (asprintf(&path, "/%s", name[0] == '.' && !name[1] ? "" : name) < 0)
        return -1;
    const bool continues = visit->visit(visit->context, path, &converted);
    free(path);
    return continues ? 0 : 1;
}

bool ht_hdf5_visit_objects(hid_t file,
                           bool (*visit)(void *context, const char *path,
                                         const struct ht_hdf5_object_info *),
                           void *context)
{
    H5AC_cache_config_t saved = limit_metadata_cache(file);
    const herr_t status =
        visit_objects(file, H5_INDEX_NAME, H5_ITER_INC, visit_object,
                      &(struct object_visit){visit, context}, H5O_INFO_BASIC | H5O_INFO_NUM_ATTRS);
    H5Fset_mdc_config(file, &saved);
    return status == 0;
}

char *ht_hdf5_find_path(hid_t file, hobj_ref_t address)
{
    H5AC_cache_config_t saved = limit_metadata_cache(file);
    const hid_t object = H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, &address);
    char *path = object < 0 ? nullptr : ht_hdf5_get_path(object);
    ht_hdf5_close(object);
    H5Fset_mdc_config(file, &saved);
    return path;
}

/* libhdf5 knows an object by the path that opened it. If that was a soft link to an external one,
 * the path is in another file. */
char *ht_hdf5_find_own_path(hid_t object)
{
    char *path = ht_hdf5_get_path(object);
    const struct ht_hdf5_object_info own = ht_hdf5_get_object_info(object, ".");
    const struct ht_hdf5_object_info named = ht_hdf5_get_object_info(object, path ? path : "/");
    if (named.file_number == own.file_number && named.address == own.address)
        return path;
    free(path);
    const hid_t file = H5Iget_file_id(object);
    path = ht_hdf5_find_path(file, own.address);
    ht_hdf5_close(file);
    return path;
}

static bool add_dataset(void *set, const char *path, const struct ht_hdf5_object_info *info)
{
    return info->type != H5O_TYPE_DATASET || json_object_set_nocheck(set, path, json_null()) == 0;
}

json_t *ht_hdf5_list_datasets(hid_t file)
{
    json_t *set = json_object();
    if (ht_hdf5_visit_objects(file, add_dataset, set))
        return set;
    json_decref(set);
    return nullptr;
}

static herr_t add_link(hid_t, const char *name, const H5L_info_t *info, void *set)
{
    char *path;
    if (info->type == H5L_TYPE_HARD)
        return 0;
    if (asprintf(&path, "/%s", name) < 0)
        return -1;
    const int status = json_object_set_nocheck(set, path, json_null());
    free(path);
    return status;
}

json_t *ht_hdf5_list_links(hid_t file)
{
    json_t *set = json_object();
    H5AC_cache_config_t saved = limit_metadata_cache(file);
    const herr_t status = H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, add_link, set);
    H5Fset_mdc_config(file, &saved);
    if (status >= 0)
        return set;
    json_decref(set);
    return nullptr;
}

static bool has_object(void *location, const char *path)
{
    const hid_t access = ht_hdf5_create_dataset_access(*(hid_t *)location);
    const bool exists = H5Oexists_by_name(*(hid_t *)location, path, access) > 0;
    ht_hdf5_close(access);
    return exists;
}

char *ht_hdf5_resolve_name(hid_t location, const char *referrer_path, const char *name)
{
    return ht_resolve_cf_name(referrer_path, name, has_object, &location);
}
