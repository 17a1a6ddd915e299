/* The user's filter plugins as external codecs. libhdf5 would call them without checking the size
 * that they return, and has no function that exposes one, so this searches the same directories. */
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/codec/table.h"
#include "io/hdf5/base/filters.h"

enum { MAX_PARAMETERS = 256 }; /* the limit of H5Pget_filter2 */

struct plugin {
    struct ht_external_codec codec;
    void *library;
    H5Z_func_t function;
    unsigned flags;
    size_t parameter_count;
    unsigned parameters[MAX_PARAMETERS];
};

/* A plugin takes ownership of its input buffer, and replaces it by its output. */
static const char *call_plugin(const struct plugin *plugin, struct ht_codec_call *call)
{
    static const char corrupt[] = "its plugin reports it as corrupt";
    size_t capacity = call->input.size;
    void *buffer = H5allocate_memory(capacity, false);
    if (!buffer)
        return capacity ? ht_chunk_no_memory : corrupt;
    memcpy(buffer, call->input.data, call->input.size);
    const size_t size = plugin->function(plugin->flags | H5Z_FLAG_REVERSE, plugin->parameter_count,
                                         plugin->parameters, call->input.size, &capacity, &buffer);
    call->input = (struct ht_bytes){buffer, size};
    const char *message = size ? ht_decode_identity(call) : corrupt;
    H5free_memory(buffer);
    return message;
}

/* Plugins need not be thread-safe, and may call libhdf5. */
static const char *decode_with_plugin(struct ht_codec_call *call)
{
    ht_hdf5_lock();
    const char *message = call_plugin((const struct plugin *)call->codec->external, call);
    ht_hdf5_unlock();
    return message;
}

/* libhdf5 has loaded the library that it uses, so RTLD_NOLOAD skips all others. */
static bool search_library(const char *path, H5Z_filter_t id, struct plugin *plugin)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    H5PL_type_t (*const get_type)(void) = dlsym(library, "H5PLget_plugin_type");
    const H5Z_class2_t *(*const get_info)(void) = dlsym(library, "H5PLget_plugin_info");
    const H5Z_class2_t *filter =
        get_type && get_info && get_type() == H5PL_TYPE_FILTER ? get_info() : nullptr;
    if (!filter || filter->version != H5Z_CLASS_T_VERS || filter->id != id) {
        dlclose(library);
        return false;
    }
    plugin->library = library;
    plugin->function = filter->filter;
    return true;
}

static bool search_directory(unsigned directory_index, H5Z_filter_t id, struct plugin *plugin)
{
    static const char library_pattern[] = "/lib*.so*";
    char pattern[PATH_MAX + sizeof library_pattern] = "";
    H5PLget(directory_index, pattern, PATH_MAX);
    memcpy(pattern + strlen(pattern), library_pattern, sizeof library_pattern);
    glob_t paths = {};
    bool is_found = false;
    glob(pattern, GLOB_NOESCAPE, nullptr, &paths);
    for (size_t i = 0; i < paths.gl_pathc && !is_found; i++)
        is_found = search_library(paths.gl_pathv[i], id, plugin);
    globfree(&paths);
    return is_found;
}

/* In a wheel, this code lies in a directory beside the Python package hdf5plugin. */
static void add_python_plugins(void)
{
    Dl_info library;
    char path[PATH_MAX], resolved[PATH_MAX];
    const char *slash = dladdr((void *)add_python_plugins, &library) && library.dli_fname
                            ? strrchr(library.dli_fname, '/')
                            : nullptr;
    if (slash &&
        snprintf(path, sizeof path, "%.*s/../hdf5plugin/plugins", (int)(slash - library.dli_fname),
                 library.dli_fname) < PATH_MAX &&
        realpath(path, resolved))
        H5PLappend(resolved);
}

bool ht_hdf5_is_filter_available(H5Z_filter_t id)
{
    static bool has_python_plugins; /* under ht_hdf5_lock */
    if (H5Zfilter_avail(id) > 0)
        return true;
    if (!has_python_plugins)
        add_python_plugins();
    has_python_plugins = true;
    return H5Zfilter_avail(id) > 0;
}

static struct ht_external_codec *find_plugin(hid_t creation, unsigned filter_index)
{
    struct plugin *plugin = malloc(sizeof *plugin);
    if (!plugin)
        return nullptr;
    *plugin = (struct plugin){.codec = {decode_with_plugin}, .parameter_count = MAX_PARAMETERS};
    const H5Z_filter_t id =
        H5Pget_filter2(creation, filter_index, &plugin->flags, &plugin->parameter_count,
                       plugin->parameters, 0, nullptr, nullptr);
    unsigned directory_count = 0;
    if (id >= 0 && plugin->parameter_count <= MAX_PARAMETERS && H5Zfilter_avail(id) > 0)
        H5PLsize(&directory_count);
    for (unsigned i = 0; i < directory_count; i++)
        if (search_directory(i, id, plugin))
            return &plugin->codec;
    free(plugin);
    return nullptr;
}

void ht_hdf5_load_plugins(hid_t creation, struct ht_codec_chain *chain)
{
    for (int i = 0; i < chain->count; i++)
        if (chain->codecs[i].kind == HT_CODEC_EXTERNAL)
            chain->codecs[i].external = find_plugin(creation, (unsigned)i);
}

void ht_hdf5_free_plugins(struct ht_codec_chain *chain)
{
    for (int i = 0; i < chain->count; i++) {
        struct plugin *plugin = (struct plugin *)chain->codecs[i].external;
        if (plugin)
            dlclose(plugin->library);
        free(plugin);
        chain->codecs[i].external = nullptr;
    }
}
