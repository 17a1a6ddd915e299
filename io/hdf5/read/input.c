#include "io/hdf5/read/input.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/correction.h"
#include "io/hdf5/read/lookup.h"

struct hdf5_input {
    struct ht_input input; /* first, so that a source or an input can be converted to this */
    char *file_name, *path;
    struct ht_hdf5_reader_set readers;
    struct ht_hdf5_tree tree; /* of the file in which the metadata's paths start */
};

static int read_view(struct ht_source *source, const struct ht_array_view *view,
                     struct ht_error *err)
{
    return ht_hdf5_read_view(&((struct hdf5_input *)source)->readers, view, err);
}

static int read_view_reference(struct ht_source *source, const struct ht_array_view *view,
                               struct ht_error *err)
{
    return ht_hdf5_read_view_reference(&((struct hdf5_input *)source)->readers, view, err);
}

static void set_cache(struct ht_source *source, size_t bytes)
{
    ht_hdf5_reader_set_resize_cache(&((struct hdf5_input *)source)->readers, bytes);
}

static int64_t count_decoded_chunks(const struct ht_source *source)
{
    return ht_chunk_store_count_decoded(&((const struct hdf5_input *)source)->readers.root->store);
}

int ht_hdf5_interpret_dataset(struct ht_hdf5_tree *tree, const char *path,
                              struct ht_hdf5_dataset *dataset, const char *label,
                              const struct ht_read_options *options, struct ht_metadata *metadata,
                              struct ht_hdf5_reader_set *readers, struct ht_error *err)
{
    struct ht_error unsuitable = {};
    if (ht_hdf5_dataset_check_numeric(dataset, label, &unsuitable) != HT_OK) {
        /* A virtual dataset can seem empty because a source is missing, which is then the cause. */
        if (dataset->layout == H5D_VIRTUAL)
            ht_hdf5_reader_set_open(readers, dataset, label, nullptr, err);
        else
            ht_hdf5_dataset_close(dataset);
        return ht_fail(err, HT_FAILED, "%s", unsuitable.message);
    }
    const int status = ht_hdf5_read_metadata(tree, path, dataset, label, options, metadata, err);
    if (status != HT_OK) {
        ht_hdf5_dataset_close(dataset);
        return status;
    }
    struct ht_layout layout;
    if (ht_metadata_get_layout(metadata, &layout, err) == HT_OK)
        return ht_hdf5_reader_set_open(readers, dataset, label, &layout, err);
    ht_hdf5_dataset_close(dataset);
    return ht_get_status(err);
}

static int open_dataset(struct hdf5_input *opened, const struct ht_input_spec *spec, hid_t file,
                        struct ht_error *err)
{
    const struct ht_read_options *options = spec->options;
    struct ht_hdf5_dataset dataset;
    if (!ht_hdf5_dataset_open_for_reading(&dataset, file, opened->path))
        return ht_hdf5_report_open_failure(file, spec->file, opened->path, err);
    char label[sizeof err->message];
    snprintf(label, sizeof label, "%s:%s", spec->file, opened->path);
    struct ht_hdf5_tree tree;
    ht_hdf5_tree_open(&tree, file, options->memory_bytes);
    const int status = ht_hdf5_interpret_dataset(&tree, opened->path, &dataset, label, options,
                                                 &opened->input.metadata, &opened->readers, err);
    if (status == HT_OK) {
        const bool is_named_file = strcmp(opened->input.metadata.file, tree.tree.file) == 0;
        ht_hdf5_tree_open(&opened->tree, is_named_file ? file : opened->readers.root->dataset.id,
                          options->memory_bytes);
        opened->input.tree = &opened->tree.tree;
    }
    ht_hdf5_tree_close(&tree);
    return status;
}

static int open_file(struct hdf5_input *opened, const struct ht_input_spec *spec,
                     struct ht_error *err)
{
    hid_t file;
    ht_hdf5_lock();
    int status = ht_hdf5_open(spec->file, &file, err);
    if (status == HT_OK && !ht_file_set_add(&opened->readers.files, spec->file, err))
        status = HT_FAILED;
    if (status == HT_OK)
        status = ht_hdf5_find_dataset(file, spec, &opened->path, err);
    if (status == HT_OK)
        status = open_dataset(opened, spec, file, err);
    if (status == HT_OK)
        opened->input.source.storage = ht_hdf5_reader_set_estimate_costs(&opened->readers);
    ht_hdf5_close(file);
    ht_hdf5_unlock();
    return status;
}

static int create_source(struct hdf5_input *opened, struct ht_error *err)
{
    struct ht_input *input = &opened->input;
    input->layout = opened->readers.root->layout;
    input->source.set_cache = input->source.storage.chunk_bytes ? set_cache : nullptr;
    input->source.read = read_view;
    input->source.read_reference = read_view_reference;
    input->source.count_decoded_chunks = count_decoded_chunks;
    input->file = opened->file_name;
    input->dataset = opened->path;
    input->file_set = &opened->readers.files;
    return ht_input_complete(input, err);
}

int ht_hdf5_open_input(const struct ht_input_spec *spec, struct ht_input **input,
                       struct ht_error *err)
{
    *input = nullptr;
    struct hdf5_input *opened = calloc(1, sizeof *opened);
    if (!opened)
        return ht_fail_out_of_memory(err);
    opened->file_name = strdup(spec->file);
    int status = opened->file_name ? open_file(opened, spec, err) : ht_fail_out_of_memory(err);
    if (status == HT_OK)
        status = create_source(opened, err);
    if (status == HT_OK)
        *input = &opened->input;
    else
        ht_hdf5_close_input(&opened->input);
    return status;
}

void ht_hdf5_close_input(struct ht_input *input)
{
    struct hdf5_input *opened = (struct hdf5_input *)input;
    ht_correction_free(input->correction);
    ht_hdf5_lock();
    ht_hdf5_reader_set_close(&opened->readers);
    if (input->tree)
        ht_hdf5_tree_close(&opened->tree);
    ht_hdf5_unlock();
    ht_metadata_release(&input->metadata);
    free(opened->path);
    free(opened->file_name);
    free(opened);
}

hid_t ht_hdf5_get_dataset_id(const struct ht_input *input)
{
    return ((const struct hdf5_input *)input)->readers.root->dataset.id;
}

hid_t ht_hdf5_get_metadata_file_id(const struct ht_input *input)
{
    return ((const struct hdf5_input *)input)->tree.file;
}
