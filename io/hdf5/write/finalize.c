/* Builds a complete HDF5 file around a payload. */
#include "io/hdf5/write/finalize.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/checkpoint/writer.h"
#include "io/conventions/names.h"
#include "io/hdf5/write/metadata.h"
#include "io/hdf5/write/overwrite.h"
#include "io/hdf5/write/shard.h"

/* A shard stores its slice in a dataset of its own, and maps that into a virtual dataset of the
 * whole shape, to which the coordinates can be attached. */
static int create_shard_datasets(struct ht_container *container, struct ht_writer *array,
                                 const char *slice_path, const char *path, hid_t *dataset)
{
    const struct ht_shard_mapping mapping = {".", slice_path, array->spec.options.shard};
    hid_t slice = H5I_INVALID_HID;
    int status =
        ht_container_create_dataset(container, slice_path, &array->store, &array->whole, &slice);
    if (!ht_hdf5_close(slice))
        status = ht_container_record_failure(container);
    return status == HT_OK ? ht_container_create_virtual_dataset(container, path, &array->whole,
                                                                 &mapping, 1, dataset)
                           : status;
}

/* Names the shards without a directory, so that they can move together with the output. */
static int create_joined_dataset(struct ht_container *container, const struct ht_writer *writer,
                                 const struct ht_writer *array, const char *slice_path,
                                 const char *path, hid_t *dataset)
{
    const int count = writer->virtual_shard_count;
    struct ht_shard_mapping *mappings = calloc((size_t)count, sizeof *mappings);
    if (!mappings)
        return ht_fail_out_of_memory(container->driver.err);
    for (int i = 0; i < count; i++)
        mappings[i] =
            (struct ht_shard_mapping){basename(writer->virtual_shards[i]), slice_path, {i, count}};
    const int status = ht_container_create_virtual_dataset(container, path, &array->whole, mappings,
                                                           count, dataset);
    free(mappings);
    return status;
}

/* Creates the dataset of the writer's array `index`. */
static int create_dataset(struct ht_container *container, const struct ht_writer *writer,
                          struct ht_writer *array, int index)
{
    char slice_path[sizeof HT_SHARD_DATA + 16], *path = ht_join_path("/", array->spec.dataset);
    if (!path)
        return ht_fail_out_of_memory(container->driver.err);
    snprintf(slice_path, sizeof slice_path, index ? HT_SHARD_DATA ".%d" : HT_SHARD_DATA, index);
    hid_t dataset = H5I_INVALID_HID;
    ht_container_select_array(container, array);
    int status =
        writer->shard_name ? create_shard_datasets(container, array, slice_path, path, &dataset)
        : writer->virtual_shards
            ? create_joined_dataset(container, writer, array, slice_path, path, &dataset)
            : ht_container_create_dataset(container, path, &array->store, &array->whole, &dataset);
    free(path);
    return ht_hdf5_close(dataset) ? status : ht_container_record_failure(container);
}

static int finalize_file(struct ht_writer *writer, struct ht_error *err)
{
    struct ht_container container;
    const bool has_shard_contents = writer->shard_name && !writer->next;
    ht_hdf5_lock();
    int status = ht_container_open(&container, writer, err), index = 0;
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next)
        status = create_dataset(&container, writer, array, index++);
    if (status == HT_OK && has_shard_contents)
        status = ht_hdf5_write_shard_contents(&container, writer);
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next)
        status = ht_hdf5_write_encoding(&container, &array->spec);
    for (struct ht_writer *array = writer; status == HT_OK && array; array = array->next)
        status = ht_hdf5_write_metadata(&container, &array->spec);
    status = ht_container_close(&container, status);
    ht_hdf5_unlock();
    return status;
}

static int check_metadata(const struct ht_output_spec *spec, struct ht_error *err)
{
    ht_hdf5_lock();
    const int status = ht_hdf5_check_metadata(spec, err);
    ht_hdf5_unlock();
    return status;
}

const struct ht_output_format ht_hdf5_output_format = {
    .default_dataset = "/data",
    .read_back_chunk_count = 4, /* three in H5Dread, and the buffer that it fills */
    .check_metadata = check_metadata,
    .check_overwrite = ht_hdf5_check_overwrite,
    .finalize = finalize_file,
    .read_recipe = ht_hdf5_read_recipe,
    .read_shard = ht_hdf5_read_shard,
    .references_shard = ht_hdf5_references_shard};
