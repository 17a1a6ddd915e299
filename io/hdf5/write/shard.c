#include "io/hdf5/write/shard.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/checkpoint/shard.h"
#include "io/hdf5/base/attribute.h"
#include "io/hdf5/write/attributes.h"
#include "io/hdf5/write/overwrite.h"

enum { RECORD_WORDS = sizeof(struct ht_journal_record) / sizeof(int64_t) };

static const char settings_attribute[] = "halotile_settings",
                  dataset_attribute[] = "halotile_dataset";

struct journal_copy {
    struct ht_container *container;
    hid_t dataset;
    int64_t count;
};

static int write_records(void *user, struct ht_journal_record *records, size_t count,
                         [[maybe_unused]] struct ht_error *err)
{
    struct journal_copy *copy = user;
    const struct ht_hyperslab rows = {.start = {copy->count},
                                      .count = {(int64_t)count, RECORD_WORDS}};
    hid_t file_space = H5I_INVALID_HID, memory_space = H5I_INVALID_HID;
    const bool is_written =
        count == 0 || (ht_hdf5_select_hyperslab(copy->dataset, &rows, &file_space, &memory_space) &&
                       H5Dwrite(copy->dataset, H5T_NATIVE_INT64, memory_space, file_space,
                                H5P_DEFAULT, records) >= 0);
    copy->count += (int64_t)count;
    ht_hdf5_close(memory_space);
    ht_hdf5_close(file_space);
    return is_written ? HT_OK : ht_container_record_failure(copy->container);
}

static int copy_journal(struct ht_container *container, const struct ht_journal *journal)
{
    const hsize_t dims[] = {(hsize_t)journal->count, RECORD_WORDS};
    const hid_t space = H5Screate_simple(2, dims, nullptr);
    struct journal_copy copy = {.container = container,
                                .dataset =
                                    H5Dcreate2(container->file, HT_SHARD_JOURNAL, H5T_NATIVE_INT64,
                                               space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)};
    ht_hdf5_close(space);
    if (copy.dataset < 0)
        return ht_container_record_failure(container);
    const int status = ht_journal_reread(journal, write_records, &copy, container->driver.err);
    return ht_hdf5_close(copy.dataset) ? status : ht_container_record_failure(container);
}

int ht_hdf5_write_shard_contents(struct ht_container *container, const struct ht_writer *writer)
{
    char *settings = ht_shard_format_settings(writer);
    const hid_t group = H5Gopen2(container->file, HT_SHARD_GROUP, H5P_DEFAULT);
    const bool is_written =
        settings && ht_hdf5_write_string_attribute(group, settings_attribute, settings) &&
        ht_hdf5_write_string_attribute(group, dataset_attribute, writer->spec.dataset);
    free(settings);
    if (!ht_hdf5_close(group) || !is_written)
        return ht_container_record_failure(container);
    return copy_journal(container, &writer->store.journal);
}

static bool read_dims(hid_t file, struct ht_shard_contents *contents)
{
    const hid_t dataset = H5Dopen2(file, contents->dataset, H5P_DEFAULT);
    int64_t dims[H5S_MAX_RANK];
    contents->rank = dataset < 0 ? 0 : ht_hdf5_get_dims(dataset, dims);
    ht_hdf5_close(dataset);
    if (contents->rank < 1 || contents->rank > HT_MAX_RANK)
        return false;
    memcpy(contents->dims, dims, (size_t)contents->rank * sizeof *dims);
    return true;
}

static bool locate_journal(hid_t file, struct ht_interval *range)
{
    const hid_t dataset = H5Dopen2(file, HT_SHARD_JOURNAL, H5P_DEFAULT);
    if (dataset < 0)
        return false;
    range->count = (int64_t)H5Dget_storage_size(dataset);
    range->start = range->count ? (int64_t)H5Dget_offset(dataset) : 0;
    ht_hdf5_close(dataset);
    return range->start >= 0;
}

int ht_hdf5_read_shard(const char *path, struct ht_shard_contents *contents, struct ht_error *err)
{
    hid_t file = H5I_INVALID_HID;
    ht_hdf5_lock();
    const int status = ht_hdf5_open(path, &file, err);
    const hid_t group =
        status == HT_OK ? H5Gopen2(file, HT_SHARD_GROUP, H5P_DEFAULT) : H5I_INVALID_HID;
    contents->dataset = group < 0 ? nullptr : ht_hdf5_read_text_attribute(group, dataset_attribute);
    if (contents->dataset && read_dims(file, contents) && locate_journal(file, &contents->journal))
        contents->settings = ht_hdf5_read_text_attribute(group, settings_attribute);
    ht_hdf5_close(group);
    ht_hdf5_close(file);
    ht_hdf5_unlock();
    return status;
}

/* A source's name is a pattern in which "%%" stands for "%". */
static bool matches_source_name(const char *pattern, const char *name)
{
    for (; *name && *pattern == *name; pattern++, name++)
        pattern += pattern[0] == '%' && pattern[1] == '%';
    return !*name && !*pattern;
}

static bool has_source(hid_t creation, const char *name)
{
    size_t count = 0;
    if (H5Pget_layout(creation) != H5D_VIRTUAL || H5Pget_virtual_count(creation, &count) < 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        char pattern[2 * NAME_MAX + 1] = "";
        H5Pget_virtual_filename(creation, i, pattern, sizeof pattern - 1);
        if (matches_source_name(pattern, name))
            return true;
    }
    return false;
}

/* Takes no file lock, since the answer also matters while another program has the file open. */
bool ht_hdf5_references_shard(const char *path, const char *dataset_path, const char *shard_name)
{
    if (!ht_hdf5_identify_file(path))
        return false;
    ht_hdf5_lock();
    const hid_t access = ht_hdf5_create_file_access();
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, access);
    const hid_t dataset = file < 0 ? H5I_INVALID_HID : H5Dopen2(file, dataset_path, H5P_DEFAULT);
    const hid_t creation = dataset < 0 ? H5I_INVALID_HID : H5Dget_create_plist(dataset);
    const bool is_referenced = creation >= 0 && has_source(creation, shard_name);
    ht_hdf5_close(creation);
    ht_hdf5_close(dataset);
    ht_hdf5_close(file);
    ht_hdf5_close(access);
    ht_hdf5_unlock();
    return is_referenced;
}
