#include "io/checkpoint/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "io/checkpoint/names.h"
#include "io/checkpoint/output_format.h"
#include "io/format.h"
#include "io/util/file_tree.h"
#include "io/util/path.h"
#include "io/util/permissions.h"
#include "io/util/text.h"

static bool is_file_or_directory(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode));
}

int ht_target_init(struct ht_target *target, const struct ht_output_spec *spec, const char *name,
                   struct ht_error *err)
{
    *target = (struct ht_target){.spec = spec, .name = name, .path = ht_resolve_path(name)};
    target->directory = target->path ? ht_get_parent_directory(target->path) : nullptr;
    if (!target->directory || faccessat(AT_FDCWD, target->directory, W_OK | X_OK, AT_EACCESS) != 0)
        return ht_file_report_errno(name, "create", err);
    target->permission_source =
        spec->options.shard.count && is_file_or_directory(spec->file) ? spec->file : target->path;
    target->is_replacing = is_file_or_directory(target->permission_source);
    return HT_OK;
}

void ht_target_release(struct ht_target *target)
{
    free(target->path);
    free(target->directory);
}

struct file_list_query {
    struct stat file;
    char *directory; /* the resolved path if `file` is a directory; else nullptr */
};

static bool is_in_directory(const char *path, const char *directory)
{
    char *resolved = realpath(path, nullptr);
    const size_t length = strlen(directory);
    const bool is_inside =
        resolved && strncmp(resolved, directory, length) == 0 && resolved[length] == '/';
    free(resolved);
    return is_inside;
}

static bool is_file_in_list(const struct file_list_query *query, const char *const *paths,
                            int count)
{
    struct stat file;
    for (int i = 0; i < count; i++)
        if ((stat(paths[i], &file) == 0 && file.st_dev == query->file.st_dev &&
             file.st_ino == query->file.st_ino) ||
            (query->directory && is_in_directory(paths[i], query->directory)))
            return true;
    return false;
}

int ht_target_check_not_input(const struct ht_output_spec *spec, const char *path,
                              struct ht_error *err)
{
    struct file_list_query query = {};
    if (stat(path, &query.file) != 0)
        return HT_OK;
    query.directory = S_ISDIR(query.file.st_mode) ? realpath(path, nullptr) : nullptr;
    bool is_input = false;
    for (; spec && !is_input; spec = spec->next) {
        is_input = is_file_in_list(&query, spec->other_files, spec->other_file_count);
        for (int i = 0; !is_input && i < spec->input_count; i++)
            is_input = is_file_in_list(&query, spec->inputs[i]->files, spec->inputs[i]->file_count);
    }
    free(query.directory);
    if (is_input)
        return ht_fail(err, HT_USAGE,
                       "%s is an input of this run, and is never replaced; name another output",
                       path);
    return HT_OK;
}

static bool is_directory_store(const char *path)
{
    const struct ht_output_format *format = ht_find_input_format(path)->output;
    return format && format->get_chunk_prefix;
}

int ht_check_not_store_member(const char *path, struct ht_error *err)
{
    char *resolved = ht_resolve_path(path);
    const char *name = resolved ? basename(resolved) : "-";
    const bool has_member_name = strcmp(name, "zarr.json") == 0 || strncmp(name, ".z", 2) == 0 ||
                                 !name[strspn(name, "c0123456789.")];
    bool is_member = false;
    for (char *slash;
         resolved && has_member_name && !is_member && (slash = strrchr(resolved, '/'));) {
        *slash = '\0';
        is_member = *resolved && is_directory_store(resolved);
    }
    const int status =
        is_member ? ht_fail(err, HT_FAILED, "%s is part of the Zarr store %s; choose another name",
                            path, resolved)
                  : HT_OK;
    free(resolved);
    return status;
}

int ht_target_check(struct ht_target *target, struct ht_error *err)
{
    struct stat file;
    if (lstat(target->path, &file) != 0)
        return errno == ENOENT ? HT_OK : ht_file_report_errno(target->name, "create", err);
    const bool is_store = S_ISDIR(file.st_mode) && is_directory_store(target->path);
    if (!S_ISREG(file.st_mode) && !is_store)
        return ht_fail(err, HT_FAILED, "%s is %s; name another output", target->name,
                       S_ISDIR(file.st_mode)   ? "a directory"
                       : S_ISLNK(file.st_mode) ? "a dangling symbolic link"
                                               : "not an ordinary file");
    int status = ht_target_check_not_input(target->spec, target->name, err);
    if (status == HT_OK)
        status = ht_check_not_store_member(target->name, err);
    if (status != HT_OK)
        return status;
    if (!target->spec->options.force)
        return ht_fail(err, HT_FAILED,
                       "%s exists; add --force to replace it, or name another output",
                       target->name);
    /* The identity of a directory does not cover its subdirectories. */
    const uint64_t identity = ht_file_get_identity(AT_FDCWD, target->path);
    if (identity == target->approved_identity && !is_store)
        return HT_OK;
    const struct ht_file_format *format = ht_find_input_format(target->path);
    if (!format->output)
        return ht_fail(err, HT_FAILED, "%s is a %s file, which is never replaced; remove it first",
                       target->name, format->name);
    status = format->output->check_overwrite(target->spec, target->path, target->name, err);
    if (status == HT_OK)
        target->approved_identity = identity;
    return status;
}

static bool add_allocated_bytes(void *user, const struct ht_tree_entry *entry)
{
    *(double *)user += S_ISREG(entry->status.st_mode) ? 512.0 * (double)entry->status.st_blocks : 0;
    return true;
}

static double measure_directory_bytes(const char *path)
{
    double bytes = 0;
    ht_walk_file_tree(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, add_allocated_bytes, &bytes);
    return bytes;
}

int ht_target_check_space(const struct ht_target *target, int64_t bytes, bool is_one_file,
                          const char *checkpoint_path, struct ht_error *err)
{
    struct rlimit limit;
    struct statvfs space;
    if (is_one_file && getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur)
        return ht_fail(err, HT_FAILED,
                       "%s needs %s, but the file size limit is %s; raise it with ulimit -f",
                       target->name, ht_format_size((double)bytes).text,
                       ht_format_size((double)limit.rlim_cur).text);
    if (statvfs(target->directory, &space) != 0 || space.f_blocks == 0)
        return HT_OK; /* the file system does not report its size */
    const double free_bytes = (double)space.f_bavail * (double)space.f_frsize;
    if ((double)bytes <= free_bytes ||
        (double)bytes <= free_bytes + measure_directory_bytes(checkpoint_path))
        return HT_OK;
    return ht_fail(err, HT_FAILED,
                   "%s needs %s, but its disk has only %s of free space; free some, write "
                   "elsewhere, or use --compress",
                   target->name, ht_format_size((double)bytes).text,
                   ht_format_size(free_bytes).text);
}

/* Fails with EEXIST if `path` exists. NFS and Lustre lack RENAME_NOREPLACE, and some file systems
 * lack hard links too. A directory has none, but a rename replaces only an empty one. */
static int rename_without_replacing(int directory_fd, const char *name, const char *path)
{
    if (renameat2(directory_fd, name, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return -1;
    if (linkat(directory_fd, name, AT_FDCWD, path, 0) == 0)
        return 0;
    if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
        return -1;
    if (access(path, F_OK) != 0)
        return renameat(directory_fd, name, AT_FDCWD, path);
    errno = EEXIST;
    return -1;
}

static void apply_permissions(const struct ht_target *target, int directory_fd, const char *name)
{
    struct ht_file file = {.fd = openat(directory_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)};
    ht_copy_permissions(target->permission_source, file.fd);
    ht_file_close_unchecked(&file);
}

static bool is_directory(int directory_fd, const char *name)
{
    struct stat file;
    return fstatat(directory_fd, name, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(file.st_mode);
}

/* Where directories cannot be exchanged, a kill between two renames leaves no output, and a
 * checkpoint from which the same command finishes. */
static bool replace_in_two_renames(int directory_fd, const char *name, const char *path)
{
    const struct ht_checkpoint_file_name replaced =
        ht_get_payload_name((struct ht_writer_id){0, HT_REPLACED_RANK});
    ht_remove_file_tree(directory_fd, replaced.text);
    if (renameat(AT_FDCWD, path, directory_fd, replaced.text) != 0)
        return false;
    if (renameat(directory_fd, name, AT_FDCWD, path) == 0)
        return true;
    const int error_number = errno;
    renameat(directory_fd, replaced.text, AT_FDCWD, path);
    errno = error_number;
    return false;
}

/* ext4 flushes a file that is renamed over another, but not one that is exchanged with it. */
static int replace_file(const struct ht_target *target, int directory_fd, const char *name,
                        struct ht_error *err)
{
    const bool has_directory =
        is_directory(directory_fd, name) || is_directory(AT_FDCWD, target->path);
    if (has_directory && directory_fd == AT_FDCWD) /* only a checkpoint can take the old tree */
        return ht_fail(err, HT_FAILED, "%s is a directory; name another output", target->name);
    apply_permissions(target, directory_fd, name);
    if (((has_directory || target->spec->options.no_sync) &&
         renameat2(directory_fd, name, AT_FDCWD, target->path, RENAME_EXCHANGE) == 0) ||
        (has_directory ? replace_in_two_renames(directory_fd, name, target->path)
                       : renameat(directory_fd, name, AT_FDCWD, target->path) == 0))
        return HT_OK;
    return ht_file_report_errno(target->name, "replace", err);
}

int ht_target_publish(struct ht_target *target, int directory_fd, const char *name,
                      struct ht_error *err)
{
    if (target->permission_source != target->path)
        apply_permissions(target, directory_fd, name);
    while (rename_without_replacing(directory_fd, name, target->path) != 0) {
        if (errno != EEXIST)
            return ht_file_report_errno(target->name, "rename the finished file to", err);
        const int status = ht_target_check(target, err);
        if (status != HT_OK)
            return status;
        if (target->spec->options.force)
            return replace_file(target, directory_fd, name, err);
    }
    return HT_OK;
}

/* A directory without read permission cannot be flushed, and some file systems do not need it. */
int ht_target_sync(const struct ht_target *target, struct ht_error *err)
{
    struct ht_file directory = {.fd = open(target->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    const bool has_failed =
        (directory.fd < 0 || fsync(directory.fd) != 0) && errno != EACCES && errno != EINVAL;
    const int status =
        has_failed ? ht_file_report_errno(target->name, "flush the directory of", err) : HT_OK;
    ht_file_close_unchecked(&directory);
    return status;
}
