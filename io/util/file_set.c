#include "io/util/file_set.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/util/checksum.h"
#include "io/util/file_tree.h"
#include "io/util/path.h"
#include "kernels/core/region.h"

/* Stored fingerprints depend on these values. Hashing 4 MiB takes about a millisecond. */
enum {
    MAX_FULLY_HASHED_BYTES = 4 << 20,
    FULL_READ_BYTES = 64 << 10,
    SAMPLE_BYTES = 4 << 10,
    MAX_SAMPLES = 64,
    MAX_SAMPLES_PER_FILE = 16,
    MAX_LISTED_TREE_FILES = 256
};

/* The arrays double whenever the count reaches a power of two. */
static bool grow_capacity(struct ht_file_set *files)
{
    if (files->count & (files->count - 1))
        return true;
    const size_t capacity = files->count ? 2 * (size_t)files->count : 1;
    const char **paths = (const char **)reallocarray((void *)files->paths, capacity, sizeof *paths);
    if (paths)
        files->paths = paths;
    struct stat *stats = reallocarray(files->stats, capacity, sizeof *stats);
    if (stats)
        files->stats = stats;
    return paths && stats;
}

static const char *find_path(const struct ht_file_set *files, const char *absolute_path)
{
    return json_object_iter_key(json_object_iter_at(files->path_index, absolute_path));
}

/* The size and times of a directory change with entries that the input does not use. */
static bool get_status(const char *path, struct stat *status)
{
    if (stat(path, status) != 0)
        return false;
    if (S_ISDIR(status->st_mode))
        *status = (struct stat){.st_ino = status->st_ino};
    return true;
}

static const char *append_path(struct ht_file_set *files, const char *absolute_path)
{
    if (!files->path_index)
        files->path_index = json_object();
    if (!grow_capacity(files) || !get_status(absolute_path, &files->stats[files->count]) ||
        json_object_set_new_nocheck(files->path_index, absolute_path, json_null()) != 0)
        return nullptr;
    return files->paths[files->count++] = find_path(files, absolute_path);
}

const char *ht_file_set_add(struct ht_file_set *files, const char *path, struct ht_error *err)
{
    char *absolute_path = realpath(path, nullptr);
    const char *owned_path = absolute_path ? find_path(files, absolute_path) : nullptr;
    if (absolute_path && !owned_path)
        owned_path = append_path(files, absolute_path);
    if (!owned_path)
        ht_record_error(err, HT_FAILED, "cannot open %s: %s", path, strerror(errno));
    free(absolute_path);
    return owned_path;
}

struct tree_scan {
    const struct ht_file_tree *tree;
    struct ht_tree_digests digests;
    json_t *sample; /* nullptr, or the paths of every `stride`th file */
    int64_t stride;
};

static void add_words(uint64_t *digest, int64_t first, int64_t second, int64_t third)
{
    *digest = XXH3_64bits_withSeed((int64_t[]){first, second, third}, 3 * sizeof first, *digest);
}

static bool scan_tree_entry(void *user, const struct ht_tree_entry *entry)
{
    struct tree_scan *scan = user;
    struct ht_tree_digests *digests = &scan->digests;
    const struct stat *status = &entry->status;
    const char *name = entry->path + strlen(scan->tree->path) + 1;
    if (S_ISDIR(status->st_mode) || !scan->tree->is_member(name))
        return true;
    digests->stamp = XXH3_64bits_withSeed(name, strlen(name), digests->stamp);
    digests->truncated_stamp = XXH3_64bits_withSeed(name, strlen(name), digests->truncated_stamp);
    add_words(&digests->stamp, status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    add_words(&digests->truncated_stamp, status->st_size, status->st_mtim.tv_sec, 0);
    add_words(&digests->inodes, (int64_t)status->st_ino, status->st_ctim.tv_sec,
              status->st_ctim.tv_nsec);
    add_words(&digests->modes, status->st_mode, (int64_t)status->st_nlink,
              (int64_t)status->st_uid << 31 ^ status->st_gid);
    if (json_array_size(scan->sample) == MAX_LISTED_TREE_FILES) {
        for (size_t i = 1; i <= MAX_LISTED_TREE_FILES / 2; i++)
            json_array_remove(scan->sample, i);
        scan->stride *= 2;
    }
    return digests->count++ % scan->stride != 0 || !scan->sample ||
           json_array_append_new(scan->sample, json_string_nocheck(entry->path)) == 0;
}

int ht_file_set_add_tree(struct ht_file_set *files, const char *path,
                         bool (*is_member)(const char *relative_path), struct ht_error *err)
{
    struct ht_file_tree *tree = malloc(sizeof *tree);
    if (!tree)
        return ht_fail_out_of_memory(err);
    *tree = (struct ht_file_tree){realpath(path, nullptr), is_member, .next = files->trees};
    files->trees = tree;
    struct tree_scan scan = {tree, .sample = json_array(), .stride = 1};
    bool succeeded = tree->path && scan.sample &&
                     ht_walk_file_tree(AT_FDCWD, tree->path, 0, scan_tree_entry, &scan);
    tree->digests = scan.digests;
    for (size_t i = 0; succeeded && i < json_array_size(scan.sample); i++) {
        const char *member = json_string_value(json_array_get(scan.sample, i));
        succeeded = find_path(files, member) || append_path(files, member);
    }
    const int status = succeeded ? HT_OK
                                 : ht_fail(err, HT_FAILED, "cannot list the files of %s: %s", path,
                                           strerror(errno));
    json_decref(scan.sample);
    return status;
}

void ht_file_set_clear(struct ht_file_set *files)
{
    for (struct ht_file_tree *tree = files->trees, *next; tree; tree = next) {
        next = tree->next;
        free(tree->path);
        free(tree);
    }
    free((void *)files->paths);
    free(files->stats);
    json_decref(files->path_index);
    *files = (struct ht_file_set){};
}

static uint64_t hash_sizes_and_mtimes(const struct ht_file_set *files, bool has_nanoseconds)
{
    uint64_t stamp = 0;
    for (int i = 0; i < files->count; i++) {
        const struct stat *status = &files->stats[i];
        const int64_t words[] = {status->st_size, status->st_mtim.tv_sec,
                                 has_nanoseconds ? status->st_mtim.tv_nsec : 0};
        stamp = XXH64(words, sizeof words, stamp);
    }
    for (const struct ht_file_tree *tree = files->trees; tree; tree = tree->next)
        stamp = XXH64(has_nanoseconds ? &tree->digests.stamp : &tree->digests.truncated_stamp,
                      sizeof stamp, stamp);
    return stamp;
}

uint64_t ht_file_set_compute_stamp(const struct ht_file_set *files)
{
    return hash_sizes_and_mtimes(files, true);
}

uint64_t ht_file_set_compute_truncated_stamp(const struct ht_file_set *files)
{
    return hash_sizes_and_mtimes(files, false);
}

static bool is_sampled(const struct ht_file_set *files)
{
    for (const struct ht_file_tree *tree = files->trees; tree; tree = tree->next)
        if (tree->digests.count > MAX_LISTED_TREE_FILES)
            return true;
    int64_t total_bytes = 0;
    for (int i = 0; i < files->count && total_bytes <= MAX_FULLY_HASHED_BYTES; i++)
        total_bytes += files->stats[i].st_size;
    return total_bytes > MAX_FULLY_HASHED_BYTES;
}

/* Adds `sample_count` evenly spaced samples of a file to `*digest`, or all its bytes for 0. */
static int hash_file(const char *path, int64_t file_bytes, int64_t sample_count, char *buffer,
                     uint64_t *digest, struct ht_error *err)
{
    const int64_t stride = sample_count ? file_bytes / sample_count + 1 : FULL_READ_BYTES;
    const size_t read_bytes = sample_count ? SAMPLE_BYTES : FULL_READ_BYTES;
    struct ht_file file;
    int status = ht_file_open(&file, AT_FDCWD, path, O_RDONLY, 0, path, err);
    for (int64_t offset = sample_count ? stride / 2 : 0; status == HT_OK && offset < file_bytes;
         offset += stride) {
        const int64_t count = ht_file_read(&file, offset, buffer, read_bytes);
        if (count < 0)
            status = ht_file_report_errno(path, "read", err);
        else
            *digest = XXH3_64bits_withSeed(buffer, (size_t)count, *digest);
    }
    ht_file_close_unchecked(&file);
    return status;
}

static int hash_content(const struct ht_file_set *files, uint64_t *digest, struct ht_error *err)
{
    const int64_t sample_count =
        is_sampled(files) ? ht_clamp(MAX_SAMPLES / ht_max(files->count, 1), 1, MAX_SAMPLES_PER_FILE)
                          : 0;
    const int64_t step = sample_count ? ht_ceil_div(files->count, MAX_SAMPLES) : 1;
    char *buffer = malloc(FULL_READ_BYTES);
    int status = buffer ? HT_OK : ht_fail_out_of_memory(err);
    uint64_t content = 0;
    for (int64_t i = 0; status == HT_OK && i < files->count; i += step)
        status = hash_file(files->paths[i], files->stats[i].st_size, sample_count, buffer, &content,
                           err);
    free(buffer);
    *digest = status == HT_OK ? content | 1 : 0;
    return status;
}

static uint64_t hash_inodes(const struct ht_file_set *files)
{
    uint64_t digest = 0;
    for (int i = 0; i < files->count; i++) {
        const struct stat *status = &files->stats[i];
        const int64_t words[] = {(int64_t)status->st_ino, status->st_ctim.tv_sec,
                                 status->st_ctim.tv_nsec};
        digest = XXH3_64bits_withSeed(words, sizeof words, digest);
    }
    for (const struct ht_file_tree *tree = files->trees; tree; tree = tree->next)
        digest = XXH3_64bits_withSeed(&tree->digests.inodes, sizeof digest, digest);
    return digest | 1;
}

/* A new directory may reuse the inode number of a removed one, but not its birth time. */
static uint64_t hash_parent_inode(const char *path)
{
    char *parent = ht_get_parent_directory(path);
    struct statx status = {};
    if (parent)
        statx(AT_FDCWD, parent, 0, STATX_INO | STATX_BTIME, &status);
    free(parent);
    const int64_t words[] = {(int64_t)status.stx_ino, status.stx_btime.tv_sec,
                             status.stx_btime.tv_nsec};
    return XXH3_64bits(words, sizeof words) | 1;
}

int ht_file_set_get_fingerprint(struct ht_file_set *files, struct ht_fingerprint *fingerprint,
                                struct ht_error *err)
{
    struct ht_fingerprint *cached = &files->fingerprint;
    int status = HT_OK;
    if (!cached->content) {
        cached->stamp = ht_file_set_compute_stamp(files);
        cached->inodes = is_sampled(files) ? hash_inodes(files) : 0;
        cached->directory = cached->inodes ? hash_parent_inode(files->paths[0]) : 0;
        status = hash_content(files, &cached->content, err);
    }
    *fingerprint = *cached;
    return status;
}

static bool are_times_equal(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_same_content_digest(const struct ht_file_set *files)
{
    struct ht_error ignored = {};
    uint64_t content;
    return hash_content(files, &content, &ignored) == HT_OK &&
           content == files->fingerprint.content;
}

static bool has_new_mode_owner_or_links(const struct stat *before, const struct stat *now)
{
    return now->st_mode != before->st_mode || now->st_uid != before->st_uid ||
           now->st_gid != before->st_gid || now->st_nlink != before->st_nlink;
}

static int report_change(const char *path, struct ht_error *err)
{
    return ht_fail(err, HT_FAILED,
                   "%s changed while it was being read; run again once it is complete", path);
}

/* A new ctime is accepted if a digest of every byte is unchanged, or if chmod, chown or link
 * explains it and the samples are unchanged. */
int ht_file_set_check_unchanged(const struct ht_file_set *files, struct ht_error *err)
{
    const char *path_with_new_ctime = nullptr;
    bool is_explained = true;
    for (int i = 0; i < files->count; i++) {
        const struct stat *before = &files->stats[i];
        struct stat now;
        if (!get_status(files->paths[i], &now) || now.st_ino != before->st_ino ||
            now.st_size != before->st_size || !are_times_equal(now.st_mtim, before->st_mtim))
            return report_change(files->paths[i], err);
        if (is_explained && !are_times_equal(now.st_ctim, before->st_ctim)) {
            path_with_new_ctime = files->paths[i];
            is_explained = has_new_mode_owner_or_links(before, &now);
        }
    }
    for (const struct ht_file_tree *tree = files->trees; tree; tree = tree->next) {
        struct tree_scan now = {tree, .stride = 1};
        if (!ht_walk_file_tree(AT_FDCWD, tree->path, 0, scan_tree_entry, &now) ||
            now.digests.stamp != tree->digests.stamp)
            return report_change(tree->path, err);
        if (is_explained && now.digests.inodes != tree->digests.inodes) {
            path_with_new_ctime = tree->path;
            is_explained = now.digests.modes != tree->digests.modes;
        }
    }
    if (!path_with_new_ctime ||
        ((is_explained || !is_sampled(files)) && has_same_content_digest(files)))
        return HT_OK;
    return ht_fail(err, HT_FAILED,
                   "%s changed while it was being read (its ctime is new, though its mtime is "
                   "not); run again once it is complete",
                   path_with_new_ctime);
}
