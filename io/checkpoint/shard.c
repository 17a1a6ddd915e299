#include "io/checkpoint/shard.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/util/path.h"

bool ht_output_is_shard(const char *file)
{
    struct ht_error ignored = {};
    struct ht_shard shard;
    const bool is_shard = ht_shard_read(file, &shard, nullptr, &ignored) == HT_OK;
    ht_shard_release(&shard);
    return is_shard;
}

static const char *skip_empty_components(const char *path)
{
    for (;; path++) {
        const size_t length = strcspn(path, "/");
        if (length > 1 || (length == 1 && *path != '.'))
            return path;
        path += length;
        if (!*path)
            return path;
    }
}

bool ht_shard_has_dataset(const struct ht_shard *shard, const char *dataset)
{
    for (const char *own = shard->arrays->dataset;;) {
        own = skip_empty_components(own);
        dataset = skip_empty_components(dataset);
        const size_t length = strcspn(own, "/");
        if (length != strcspn(dataset, "/") || strncmp(own, dataset, length) != 0)
            return false;
        if (length == 0)
            return true;
        own += length;
        dataset += length;
    }
}

bool ht_shard_is_from_job(const struct ht_shard *shard, const struct ht_writer *writer)
{
    return ht_job_identity_compare(&shard->identity, &writer->identity) == HT_JOB_SAME &&
           shard->partition.count == writer->spec.options.shard.count &&
           ht_shard_has_dataset(shard, writer->spec.dataset);
}

/* Reads the shard that `writer` replaces or, if that is missing or damaged, an adjacent one. */
static bool read_existing_shard(const struct ht_writer *writer, struct ht_shard *shard)
{
    const struct ht_partition own = writer->spec.options.shard;
    const int steps[] = {0, 1, own.count - 1};
    for (int i = 0; i < HT_COUNT(steps); i++) {
        const struct ht_partition partition = {(own.index + steps[i]) % own.count, own.count};
        char *name = ht_shard_format_name(writer->spec.file, partition);
        struct ht_error ignored = {};
        const bool is_read = name && ht_shard_read(name, shard, nullptr, &ignored) == HT_OK;
        free(name);
        if (is_read)
            return true;
        ht_shard_release(shard);
    }
    return false;
}

static int check_file(const struct ht_writer *writer, const char *path, const char *shard_name,
                      const char *dataset, struct ht_error *err)
{
    if (!writer->format->references_shard(path, dataset, basename(shard_name)))
        return HT_OK;
    return ht_fail(err, HT_FAILED,
                   "%s is part of the virtual output %s, which this run could alter; remove %s "
                   "first, or name another output",
                   shard_name, path, path);
}

/* A virtual output may have been renamed or copied. It is still in the directory of its shards, and
 * is not older than they are. */
int ht_shard_check_other_readers(const struct ht_writer *writer, const char *shard_name,
                                 const char *dataset, struct ht_error *err)
{
    struct stat shard, file;
    if (!writer->format->references_shard || stat(shard_name, &shard) != 0)
        return HT_OK;
    const int prefix_length = (int)(basename(shard_name) - shard_name);
    char *parent = ht_get_parent_directory(shard_name);
    DIR *directory = parent ? opendir(parent) : nullptr;
    int status = HT_OK;
    for (const struct dirent *entry;
         status == HT_OK && directory && (entry = readdir(directory));) {
        char path[PATH_MAX + NAME_MAX];
        snprintf(path, sizeof path, "%.*s%s", prefix_length, shard_name, entry->d_name);
        if (!strstr(entry->d_name, ".shard-") && stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
            file.st_ctime >= shard.st_mtime && !ht_is_same_path(path, writer->spec.file))
            status = check_file(writer, path, shard_name, dataset, err);
    }
    if (directory)
        closedir(directory);
    free(parent);
    return status;
}

/* The same job rewrites the same elements, which repairs a damaged or missing shard. A version 1
 * shard cannot prove that its input was the same. */
int ht_shard_check_unreferenced(const struct ht_writer *writer, struct ht_error *err)
{
    struct stat output_file, shard_file;
    struct ht_shard existing = {};
    if (!writer->shard_name || !writer->format->references_shard)
        return HT_OK;
    const bool has_output =
        stat(writer->spec.file, &output_file) == 0 && S_ISREG(output_file.st_mode);
    const bool has_shard =
        stat(writer->target.path, &shard_file) == 0 && S_ISREG(shard_file.st_mode);
    const bool is_read = (has_output || has_shard) && read_existing_shard(writer, &existing);
    const bool is_same_job =
        is_read && existing.version > 1 && ht_shard_is_from_job(&existing, writer);
    const char *dataset = is_read ? existing.arrays->dataset : writer->spec.dataset;
    int status = HT_OK;
    if (!is_same_job && has_output)
        status = check_file(writer, writer->spec.file, writer->shard_name, dataset, err);
    if (!is_same_job && has_shard && status == HT_OK)
        status = ht_shard_check_other_readers(writer, writer->shard_name, dataset, err);
    ht_shard_release(&existing);
    return status;
}
