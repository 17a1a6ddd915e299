#include "io/checkpoint/shard_set.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/util/path.h"

enum { MAX_LISTED_INDICES = 20 };

/* Shard indices as text, such as "3, 7, 9 and 12 more". */
struct index_list {
    int count, first_index;
    char text[MAX_LISTED_INDICES * 13 + 24];
};

static void append_index(struct index_list *list, int index)
{
    char *tail = strstr(list->text, " and");
    char *end = tail ? tail : list->text + strlen(list->text);
    const size_t capacity = sizeof list->text - (size_t)(end - list->text);
    if (++list->count > MAX_LISTED_INDICES)
        snprintf(end, capacity, " and %d more", list->count - MAX_LISTED_INDICES);
    else
        snprintf(end, capacity, "%s%d", list->count > 1 ? ", " : "", index);
    if (list->count == 1)
        list->first_index = index;
}

/* A fault of a shard is one of these, or an ht_job_difference. */
enum { MISSING = HT_JOB_OTHER_STORAGE + 1, UNFINISHED, MISNAMED, FAULT_COUNT };

static int report_faults(const char *output_name, const struct ht_shard_set *set,
                         const struct index_list faults[FAULT_COUNT], struct ht_error *err)
{
    static const char *const causes[FAULT_COUNT] = {
        [HT_JOB_UNCERTAIN_INPUT] = "possibly from another input, whose inode or ctime differed",
        [HT_JOB_OTHER_INPUT] = "from another input",
        [HT_JOB_OTHER_RECIPE] = "from another recipe",
        [HT_JOB_OTHER_READING] = ("from another version of halotile, whose reading of the input or "
                                  "the options differs"),
        [HT_JOB_OTHER_STORAGE] = "stored with another name, type, chunks or compression",
        [MISSING] = "missing",
        [UNFINISHED] = "unfinished",
        [MISNAMED] = "renamed from another shard"};
    char text[sizeof err->message] = "";
    for (size_t fault = 0, length = 0; fault < FAULT_COUNT && length < sizeof text; fault++) {
        const struct index_list *list = &faults[fault];
        const bool is_plural = list->count > 1;
        if (list->count > 0)
            length += (size_t)snprintf(
                text + length, sizeof text - length, "shard%s %s of %d %s %s (%s%s); ",
                is_plural ? "s" : "", list->text, set->count, is_plural ? "are" : "is",
                causes[fault], set->names[list->first_index], is_plural ? " ..." : "");
    }
    if (!*text)
        return HT_OK;
    const char *hint =
        faults[HT_JOB_UNCERTAIN_INPUT].count
            ? ", or join with --verify 0 if the input was only copied or its mode changed"
            : "";
    return ht_fail(err, HT_FAILED, "cannot join %s: %srun each again with --shard I/%d%s%s",
                   output_name, text, set->count,
                   faults[MISSING].count || faults[UNFINISHED].count ? "" : " --force", hint);
}

/* Finished shards decide the count, so that a killed attempt with another count does not matter. */
static int scan_directory(DIR *directory, const char *output_name, int *count, struct ht_error *err)
{
    int unfinished_count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct ht_partition shard;
        const char *rest = ht_shard_parse_name(entry->d_name, basename(output_name), &shard);
        if (rest && strcmp(rest, HT_CHECKPOINT_SUFFIX) == 0)
            unfinished_count = shard.count;
        if (!rest || *rest)
            continue;
        if (*count && *count != shard.count)
            return ht_fail(err, HT_FAILED,
                           "cannot join %s: there are shards of %d and of %d; remove one set",
                           output_name, *count, shard.count);
        *count = shard.count;
    }
    *count = *count ? *count : unfinished_count;
    if (*count)
        return HT_OK;
    return ht_fail(err, HT_FAILED, "there are no shards of %s to join; %s", output_name,
                   access(output_name, F_OK) == 0
                       ? "that file exists, so they may be joined already"
                       : "make them with --shard I/N");
}

static int count_shards(const char *output_name, int *count, struct ht_error *err)
{
    char *path = ht_get_parent_directory(output_name);
    DIR *directory = path ? opendir(path) : nullptr;
    const int status = directory ? scan_directory(directory, output_name, count, err)
                                 : ht_file_report_errno(output_name, "list the shards of", err);
    if (directory)
        closedir(directory);
    free(path);
    return status;
}

bool ht_has_shards(const char *output_name)
{
    struct ht_error ignored = {};
    int count = 0;
    count_shards(output_name, &count, &ignored);
    return count > 0;
}

static bool has_checkpoint(const char *name)
{
    char *path = ht_checkpoint_get_path(name);
    const bool exists = path && access(path, F_OK) == 0;
    free(path);
    return exists;
}

static int check_all_exist(const char *output_name, struct ht_shard_set *set, struct ht_error *err)
{
    struct index_list faults[FAULT_COUNT] = {};
    for (int i = 0; i < set->count; i++) {
        set->names[i] = ht_shard_format_name(output_name, (struct ht_partition){i, set->count});
        if (!set->names[i])
            return ht_fail_out_of_memory(err);
        if (access(set->names[i], F_OK) != 0)
            append_index(&faults[has_checkpoint(set->names[i]) ? UNFINISHED : MISSING], i);
    }
    return report_faults(output_name, set, faults, err);
}

static enum ht_job_difference compare_shards(const struct ht_shard *a, const struct ht_shard *b)
{
    const enum ht_job_difference difference = ht_job_identity_compare(&a->identity, &b->identity);
    return difference <= HT_JOB_UNCERTAIN_INPUT && (a->array_count != b->array_count ||
                                                    !ht_shard_has_dataset(a, b->arrays->dataset))
               ? HT_JOB_OTHER_STORAGE
               : difference;
}

/* Returns a shard of the majority's job, if there is one (Boyer-Moore vote). Only shards of the
 * latest version vote, since version 1 cannot tell some jobs apart. */
static int choose_representative(const struct ht_shard_set *set)
{
    int latest_version = 1, candidate = 0;
    for (int i = 0; i < set->count; i++)
        latest_version = (int)ht_max(latest_version, set->shards[i].version);
    for (int i = 0, vote_count = 0; i < set->count; i++) {
        if (set->shards[i].version != latest_version)
            continue;
        if (vote_count == 0)
            candidate = i;
        vote_count +=
            compare_shards(&set->shards[candidate], &set->shards[i]) == HT_JOB_SAME ? 1 : -1;
    }
    return candidate;
}

static int check_same_job(const char *output_name, const struct ht_shard_set *set,
                          enum ht_job_difference max_difference, struct ht_error *err)
{
    struct index_list faults[FAULT_COUNT] = {};
    for (int i = 0; i < set->count; i++) {
        const struct ht_shard *shard = &set->shards[i];
        const enum ht_job_difference difference =
            compare_shards(&set->shards[set->representative_index], shard);
        if (shard->partition.index != i || shard->partition.count != set->count)
            append_index(&faults[MISNAMED], i);
        else if (difference > max_difference)
            append_index(&faults[difference], i);
    }
    return report_faults(output_name, set, faults, err);
}

int ht_shard_set_open(const char *output_name, enum ht_job_difference max_difference,
                      struct ht_shard_set *set, struct ht_error *err)
{
    *set = (struct ht_shard_set){};
    int status = count_shards(output_name, &set->count, err);
    if (status != HT_OK || set->count == 0)
        return status;
    set->names = (char **)calloc((size_t)set->count, sizeof *set->names);
    set->shards = calloc((size_t)set->count, sizeof *set->shards);
    if (!set->names || !set->shards)
        return ht_fail_out_of_memory(err);
    status = check_all_exist(output_name, set, err);
    for (int i = 0; status == HT_OK && i < set->count; i++) {
        status = ht_shard_read(set->names[i], &set->shards[i], i == 0 ? &set->specs : nullptr, err);
        status = status == HT_OK ? ht_get_status(err) : status;
    }
    if (status != HT_OK)
        return status;
    set->representative_index = choose_representative(set);
    return check_same_job(output_name, set, max_difference, err);
}

void ht_shard_set_release(struct ht_shard_set *set)
{
    for (int i = 0; set->names && set->shards && i < set->count; i++) {
        free(set->names[i]);
        ht_shard_release(&set->shards[i]);
    }
    free((void *)set->names);
    free(set->shards);
    free(set->specs);
}

/* Also removes the shard if it is a directory. That is first moved into its checkpoint directory,
 * so that a kill leaves it whole or absent. */
static void remove_checkpoint(const char *name)
{
    struct ht_checkpoint checkpoint = HT_CHECKPOINT_INITIALIZER;
    struct ht_error ignored = {};
    struct stat shard;
    const bool is_directory = lstat(name, &shard) == 0 && S_ISDIR(shard.st_mode);
    checkpoint.label = name;
    checkpoint.path = ht_checkpoint_get_path(name);
    if (checkpoint.path && (is_directory || access(checkpoint.path, F_OK) == 0) &&
        ht_checkpoint_acquire(&checkpoint, &ignored) == HT_OK && is_directory) {
        ht_checkpoint_remove_files(checkpoint.directory_fd);
        renameat(AT_FDCWD, name, checkpoint.directory_fd,
                 ht_get_payload_name((struct ht_writer_id){0, HT_REPLACED_RANK}).text);
    }
    ht_checkpoint_release(&checkpoint, false);
}

/* Keeps a shard that another job has rewritten since the join began. */
static int remove_shard(const char *name, const struct ht_job_identity *identity,
                        struct ht_error *err)
{
    struct ht_error ignored = {};
    struct ht_shard shard;
    const bool was_joined =
        ht_shard_read(name, &shard, nullptr, &ignored) == HT_OK &&
        ht_job_identity_compare(&shard.identity, identity) <= HT_JOB_UNCERTAIN_INPUT;
    ht_shard_release(&shard);
    if (was_joined || access(name, F_OK) != 0)
        remove_checkpoint(name);
    if (!was_joined)
        return HT_OK;
    return unlink(name) == 0 || errno == ENOENT
               ? HT_OK
               : ht_file_report_errno(name, "remove the joined shard", err);
}

int ht_remove_shards(const char *output_name, int count, const struct ht_job_identity *identity,
                     struct ht_error *err)
{
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < count; i++) {
        char *name = ht_shard_format_name(output_name, (struct ht_partition){i, count});
        status = name ? remove_shard(name, identity, err) : ht_fail_out_of_memory(err);
        free(name);
    }
    return status;
}
