#include "io/checkpoint/names.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/util/checksum.h"
#include "io/util/file_tree.h"

#define SHARD_SUFFIX ".shard-%d-of-%d"

static const char checkpoint_suffix[] = HT_CHECKPOINT_SUFFIX;
static const char payload_prefix[] = "cells.", journal_prefix[] = "journal.";

/* A name that is too long for the suffix is truncated, and made unique by its digest. */
char *ht_checkpoint_get_path(const char *output_path)
{
    const char *base = basename(output_path);
    const int kept_length =
        (int)(base - output_path) + NAME_MAX - (int)sizeof checkpoint_suffix - 16;
    char *path;
    const int length = strlen(base) + strlen(checkpoint_suffix) <= NAME_MAX
                           ? asprintf(&path, "%s%s", output_path, checkpoint_suffix)
                           : asprintf(&path, "%.*s%016" PRIx64 "%s", kept_length, output_path,
                                      (uint64_t)XXH3_64bits(base, strlen(base)), checkpoint_suffix);
    return length < 0 ? nullptr : path;
}

char *ht_shard_format_name(const char *output_name, struct ht_partition shard)
{
    char *name;
    return asprintf(&name, "%s" SHARD_SUFFIX, output_name, shard.index, shard.count) < 0 ? nullptr
                                                                                         : name;
}

const char *ht_shard_parse_name(const char *name, const char *output_name,
                                struct ht_partition *shard)
{
    static const char digits[] = "0123456789";
    if (strncmp(name, output_name, strlen(output_name)) != 0)
        return nullptr;
    const char *suffix = name + strlen(output_name);
    char *end, expected[48];
    shard->index = (int)strtol(suffix + strcspn(suffix, digits), &end, 10);
    shard->count = (int)strtol(end + strcspn(end, digits), &end, 10);
    const int length =
        snprintf(expected, sizeof expected, SHARD_SUFFIX, shard->index, shard->count);
    const bool is_shard = shard->index >= 0 && shard->index < shard->count &&
                          shard->count <= HT_MAX_SHARDS &&
                          strncmp(suffix, expected, (size_t)length) == 0;
    return is_shard ? suffix + length : nullptr;
}

static struct ht_checkpoint_file_name format_name(const char *prefix, struct ht_writer_id writer_id)
{
    struct ht_checkpoint_file_name name;
    snprintf(name.text, sizeof name.text, "%s%" PRId64 ".%" PRId64, prefix, writer_id.run,
             writer_id.rank);
    return name;
}

struct ht_checkpoint_file_name ht_get_payload_name(struct ht_writer_id writer_id)
{
    return format_name(payload_prefix, writer_id);
}

struct ht_checkpoint_file_name ht_get_journal_name(struct ht_writer_id writer_id, int array_index)
{
    struct ht_checkpoint_file_name name = format_name(journal_prefix, writer_id);
    const size_t length = strlen(name.text);
    if (array_index > 0)
        snprintf(name.text + length, sizeof name.text - length, ".%d", array_index);
    return name;
}

static bool parse_name(const char *name, const char *prefix, struct ht_writer_id *writer_id)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    char *dot;
    writer_id->run = strtoll(name + strlen(prefix), &dot, 10);
    writer_id->rank = *dot ? strtoll(dot + 1, nullptr, 10) : 0;
    return strcmp(name, format_name(prefix, *writer_id).text) == 0;
}

static int compare_latest_first(const void *a, const void *b)
{
    const struct ht_writer_id *first = a, *second = b;
    if (first->run != second->run)
        return first->run > second->run ? -1 : 1;
    return (first->rank > second->rank) - (first->rank < second->rank);
}

/* Returns the writers of the files with this prefix, for the caller to free, or nullptr with errno
 * set and a count of 0. */
static struct ht_writer_id *list_files(int directory_fd, const char *prefix, size_t *count)
{
    struct dirent **entries = nullptr;
    const int entry_count = scandirat(directory_fd, ".", &entries, nullptr, nullptr);
    struct ht_writer_id *writer_ids =
        entry_count < 0 ? nullptr : calloc((size_t)entry_count + 1, sizeof *writer_ids);
    *count = 0;
    for (int i = 0; i < entry_count; i++) {
        if (writer_ids && parse_name(entries[i]->d_name, prefix, &writer_ids[*count]))
            ++*count;
        free(entries[i]);
    }
    free((void *)entries);
    if (writer_ids)
        qsort(writer_ids, *count, sizeof *writer_ids, compare_latest_first);
    return writer_ids;
}

int ht_checkpoint_list_writers(int directory_fd, const char *label,
                               struct ht_writer_id **writer_ids, size_t *count,
                               struct ht_error *err)
{
    *writer_ids = list_files(directory_fd, journal_prefix, count);
    return *writer_ids ? HT_OK : ht_file_report_errno(label, "list", err);
}

static void walk_payloads(int directory_fd, ht_tree_visitor *visit, void *user)
{
    size_t count;
    struct ht_writer_id *writer_ids = list_files(directory_fd, payload_prefix, &count);
    for (size_t i = 0; i < count; i++)
        ht_walk_file_tree(directory_fd, ht_get_payload_name(writer_ids[i]).text,
                          AT_SYMLINK_NOFOLLOW, visit, user);
    free(writer_ids);
}

/* The journals of a writer are created in increasing order, and so are removed in reverse. */
static void remove_journals(int directory_fd, struct ht_writer_id writer_id)
{
    int count = 1;
    while (faccessat(directory_fd, ht_get_journal_name(writer_id, count).text, F_OK, 0) == 0)
        count++;
    while (count > 0)
        unlinkat(directory_fd, ht_get_journal_name(writer_id, --count).text, 0);
}

void ht_checkpoint_remove_files(int directory_fd)
{
    size_t count;
    walk_payloads(directory_fd, ht_remove_tree_entry, nullptr);
    struct ht_writer_id *writer_ids = list_files(directory_fd, journal_prefix, &count);
    for (size_t i = 0; i < count; i++)
        remove_journals(directory_fd, writer_ids[i]);
    free(writer_ids);
}

static bool add_status_digest(void *user, const struct ht_tree_entry *entry)
{
    uint64_t *digest = user;
    const struct stat *status = &entry->status;
    const int64_t words[] = {(int64_t)status->st_ino, status->st_size,
                             status->st_mtim.tv_sec,  status->st_mtim.tv_nsec,
                             status->st_ctim.tv_sec,  status->st_ctim.tv_nsec};
    *digest = XXH3_64bits_withSeed(words, sizeof words, *digest);
    return true;
}

uint64_t ht_checkpoint_compute_payload_digest(int directory_fd)
{
    uint64_t digest = 0;
    walk_payloads(directory_fd, add_status_digest, &digest);
    return digest | 1;
}

static bool set_times(void *times, const struct ht_tree_entry *entry)
{
    utimensat(entry->directory_fd, entry->path, times, AT_SYMLINK_NOFOLLOW);
    return true;
}

void ht_checkpoint_backdate_payloads(int directory_fd, int64_t run)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {run / 1000000, run % 1000000 * 1000}};
    walk_payloads(directory_fd, set_times, times);
}
