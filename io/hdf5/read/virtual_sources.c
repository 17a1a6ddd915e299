/* Finding, opening and checking the sources of a virtual dataset. */
#include <stdio.h>
#include <stdlib.h>

#include "io/hdf5/read/paths.h"
#include "io/hdf5/read/reader.h"
#include "io/hdf5/virtual/virtual.h"

enum { MAX_NESTING_DEPTH = 16, MAX_SERIES_GAP = 10000 };

/* A depth-first traversal of the sources of `root`. */
struct traversal {
    struct ht_hdf5_reader *root;
    struct ht_error *error;
    /* Maps "file:dataset" to the address of its reader, or to 0 until its own sources are open. */
    json_t *readers;
    int depth;
};

/* One mapping as the file stores it, which may stand for a numbered series of sources. */
struct mapping_entry {
    struct traversal *traversal;
    struct ht_hdf5_reader *reader;
    struct ht_virtual_search_path search_path;
    size_t index;
    struct ht_path file_pattern, dataset_pattern;
    bool is_series;
    struct ht_path file_name, file_path,
        dataset; /* of the current source: as named, and as found */
};

static int open_mappings(struct traversal *traversal, struct ht_hdf5_reader *reader);

static int reject_source(const struct mapping_entry *entry, const char *reason)
{
    return ht_fail(entry->traversal->error, HT_FAILED, "%s needs the virtual source %s:%s, but %s",
                   entry->traversal->root->label, entry->file_name.text, entry->dataset.text,
                   reason);
}

/* Aligns the last axes of a source with those of the virtual dataset. This affects only speed. */
static const struct ht_layout *guess_layout(const struct ht_layout *layout,
                                            const struct ht_hdf5_dataset *source,
                                            struct ht_layout *guess)
{
    int axes[3];
    const int count = ht_layout_get_filtered_axes(layout, axes);
    for (int i = 0; i < count; i++)
        axes[i] -= layout->rank;
    return ht_layout_init_axes(guess, source->rank, source->dims, count, axes,
                               &(struct ht_error){}) == HT_OK
               ? guess
               : nullptr;
}

/* Returns nullptr after recording an error. */
static struct ht_hdf5_reader *add_source(const struct mapping_entry *entry,
                                         struct ht_hdf5_dataset *dataset)
{
    const struct ht_hdf5_reader *root = entry->traversal->root;
    struct ht_error *error = entry->traversal->error;
    char label[sizeof error->message / 2];
    struct ht_layout layout;
    snprintf(label, sizeof label, "%.400s:%.200s (a source of %.400s)", entry->file_path.text,
             entry->dataset.text, root->label);
    if (dataset->non_numeric_class && !root->dataset.non_numeric_class)
        reject_source(entry, "that dataset is not numeric");
    /* Elements are converted only once, from the dtype of the dataset that stores them. */
    else if (dataset->layout == H5D_VIRTUAL &&
             !ht_hdf5_dataset_set_dtype(dataset, root->dataset.dtype))
        reject_source(entry, "its fill value cannot be converted");
    struct ht_hdf5_reader *source = ht_hdf5_reader_set_add(
        root->set, dataset, label, guess_layout(&entry->reader->layout, dataset, &layout), error);
    if (!source)
        return nullptr;
    if (ht_get_status(error) == HT_OK && source->dataset.layout == H5D_VIRTUAL)
        open_mappings(entry->traversal, source);
    ht_hdf5_dataset_close(&source->dataset);
    return ht_get_status(error) == HT_OK ? source : nullptr;
}

/* Returns nullptr if the file has no such dataset, or after recording an error. */
static struct ht_hdf5_reader *open_source(const struct mapping_entry *entry)
{
    struct ht_error open_error = {};
    struct ht_hdf5_dataset dataset;
    struct ht_hdf5_reader *source = nullptr;
    hid_t file;
    if (ht_hdf5_open(entry->file_path.text, &file, &open_error) != HT_OK)
        ht_record_error(entry->traversal->error, HT_FAILED,
                        "%s has a virtual source that cannot be read: %s",
                        entry->traversal->root->label, open_error.message);
    else if (ht_hdf5_dataset_open(&dataset, file, entry->dataset.text))
        source = add_source(entry, &dataset);
    ht_hdf5_close(file);
    return source;
}

/* As open_source, but each source is opened only once. */
static const struct ht_hdf5_reader *find_source(const struct mapping_entry *entry)
{
    struct traversal *traversal = entry->traversal;
    const char *label = traversal->root->label;
    const char *file =
        ht_file_set_add(&traversal->root->set->files, entry->file_path.text, traversal->error);
    char key[2 * PATH_MAX];
    if (!file)
        return nullptr;
    snprintf(key, sizeof key, "%s:%s", file, entry->dataset.text);
    json_t *address = json_object_get(traversal->readers, key);
    if (address && json_integer_value(address) == 0) {
        ht_record_error(traversal->error, HT_FAILED, "the virtual sources of %s form a loop at %s",
                        label, key);
    } else if (!address && traversal->depth > MAX_NESTING_DEPTH) {
        ht_record_error(traversal->error, HT_FAILED,
                        "the virtual sources of %s exceed the nesting limit of %d at %s", label,
                        MAX_NESTING_DEPTH, key);
    } else if (!address) {
        address = json_integer(0);
        if (json_object_set_new_nocheck(traversal->readers, key, address) != 0) {
            (void)ht_fail_out_of_memory(traversal->error);
            return nullptr;
        }
        const struct ht_hdf5_reader *source = open_source(entry);
        if (source)
            json_integer_set(address, (intptr_t)source);
        else
            json_object_del(traversal->readers, key);
        return source;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the integer was converted from this pointer */
    return (const struct ht_hdf5_reader *)(intptr_t)json_integer_value(address);
}

/* Returns nullptr or the reason for failure. */
static const char *read_selections(const struct mapping_entry *entry, int series_index,
                                   struct ht_virtual_mapping *mapping)
{
    const struct ht_layout *layout = &entry->reader->layout;
    const hid_t creation = entry->reader->dataset.creation;
    struct ht_virtual_selection *to = &mapping->to;
    if (!ht_selection_read(to, H5Pget_virtual_vspace(creation, entry->index), layout) ||
        !ht_selection_read(&mapping->from, H5Pget_virtual_srcspace(creation, entry->index),
                           mapping->source->layout))
        return "that dataset has another number of axes than its mapping says";
    if (entry->is_series && to->unlimited_axis >= 0) {
        struct ht_strided_selection *strided = &to->axes[to->unlimited_axis];
        strided->start += series_index * strided->stride;
        ht_strided_truncate(strided, strided->block);
    }
    const char *reason =
        ht_selection_is_within_array(to, layout) ? ht_mapping_resolve(mapping) : nullptr;
    /* libhdf5 derives the shape of an unlimited dataset from the sources that it can open. */
    return reason || ht_selection_is_within_array(to, layout)
               ? reason
               : "libhdf5 could not open it to find the shape; raise `ulimit -n` or, if the file "
                 "system has no locks, set HDF5_USE_FILE_LOCKING=FALSE";
}

static int add_mapping(const struct mapping_entry *entry, const struct ht_hdf5_reader *source,
                       int series_index)
{
    struct ht_virtual_mapping mapping = {.source = &source->store};
    const char *reason = read_selections(entry, series_index, &mapping);
    const bool is_empty = !reason && ht_selection_count_elements(&mapping.to) == 0;
    if (!reason && !is_empty && ht_mapping_list_append(entry->reader->mappings, &mapping))
        return HT_OK;
    ht_mapping_release(&mapping);
    if (reason)
        return reject_source(entry, reason);
    return is_empty ? HT_OK : ht_fail_out_of_memory(entry->traversal->error);
}

/* Returns nullptr if the source is missing, as `*reason` then says, or after recording an error. */
static const struct ht_hdf5_reader *find_member(struct mapping_entry *entry, int series_index,
                                                const char **reason)
{
    entry->is_series =
        ht_expand_source_pattern(entry->file_pattern.text, series_index, &entry->file_name);
    entry->is_series |=
        ht_expand_source_pattern(entry->dataset_pattern.text, series_index, &entry->dataset);
    const bool has_file =
        ht_find_virtual_file(&entry->search_path, entry->file_name.text, &entry->file_path);
    *reason = has_file ? "that dataset is missing" : "that file is missing";
    return has_file ? find_source(entry) : nullptr;
}

/* libhdf5 ends a series, and the dataset with it, at the first missing member. If a later member
 * exists, that one was lost. The step of the search grows with the distance. */
static int check_series_end(struct mapping_entry *entry, int end_index)
{
    const struct ht_error *error = entry->traversal->error;
    const char *reason;
    for (int gap = 1; gap < MAX_SERIES_GAP && ht_get_status(error) == HT_OK; gap += 1 + gap / 64) {
        if (find_member(entry, end_index + gap, &reason)) {
            find_member(entry, end_index, &reason);
            return reject_source(entry, "it is missing from the middle of its series");
        }
    }
    return ht_get_status(error);
}

static int add_entry(struct mapping_entry *entry)
{
    for (int series_index = 0;; series_index++) {
        const char *reason;
        const struct ht_hdf5_reader *source = find_member(entry, series_index, &reason);
        if (!source)
            return series_index > 0 ? check_series_end(entry, series_index)
                                    : reject_source(entry, reason);
        const int status = add_mapping(entry, source, series_index);
        if (status != HT_OK || !entry->is_series)
            return status;
    }
}

static void read_virtual(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                         struct ht_error *error)
{
    ht_virtual_read(store, ((const struct ht_hdf5_reader *)store)->mappings, slab, error);
}

static int open_mappings(struct traversal *traversal, struct ht_hdf5_reader *reader)
{
    const hid_t creation = reader->dataset.creation;
    struct mapping_entry *entry = calloc(1, sizeof *entry); /* too large for a recursive stack */
    size_t count = 0;
    reader->mappings = calloc(1, sizeof *reader->mappings);
    int status = entry && reader->mappings ? HT_OK : ht_fail_out_of_memory(traversal->error);
    if (status == HT_OK) {
        *entry = (struct mapping_entry){
            traversal, reader, ht_hdf5_get_virtual_search_path(reader->dataset.id), .index = 0};
        H5Pget_virtual_count(creation, &count);
    }
    traversal->depth++;
    for (size_t i = 0; status == HT_OK && i < count; i++) {
        entry->index = i;
        H5Pget_virtual_filename(creation, i, entry->file_pattern.text, PATH_MAX - 1);
        H5Pget_virtual_dsetname(creation, i, entry->dataset_pattern.text, PATH_MAX - 1);
        status = add_entry(entry);
    }
    traversal->depth--;
    free(entry);
    if (status == HT_OK) {
        reader->store.read = read_virtual;
        reader->store.costs = ht_virtual_estimate_costs(&reader->store, reader->mappings);
    }
    return status;
}

int ht_hdf5_open_virtual_sources(struct ht_hdf5_reader *root, struct ht_error *error)
{
    struct traversal traversal = {root, error, json_object(), 0};
    const int status =
        traversal.readers ? open_mappings(&traversal, root) : ht_fail_out_of_memory(error);
    json_decref(traversal.readers);
    return status;
}
