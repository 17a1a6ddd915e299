#include "io/util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "io/util/checksum.h"

static const char *get_error_hint(int error_number)
{
    switch (error_number) {
    case ENOSPC:
    case EDQUOT:
        return "free some space, or write elsewhere";
    case EFBIG:
        return "raise the file size limit, or write elsewhere";
    case ENOENT:
    case ENOTDIR:
        return "check that its directory exists";
    case EACCES:
    case EPERM:
    case EROFS:
        return "write to a directory for which you have write permission";
    case ENAMETOOLONG:
        return "choose a shorter name";
    default:
        return "check the file system, and run again";
    }
}

int ht_file_report_errno(const char *label, const char *action, struct ht_error *err)
{
    const int error_number = errno;
    char text[128];
    return ht_fail(err, HT_FAILED, "cannot %s %s: %s; %s", action, label,
                   strerror_r(error_number, text, sizeof text), get_error_hint(error_number));
}

int ht_file_open(struct ht_file *file, int directory_fd, const char *name, int flags, mode_t mode,
                 const char *label, struct ht_error *err)
{
    *file =
        (struct ht_file){.fd = openat(directory_fd, name, flags | O_CLOEXEC, mode), .label = label};
    return file->fd < 0 ? ht_file_report_errno(label, flags & O_CREAT ? "create" : "open", err)
                        : HT_OK;
}

int ht_file_close(struct ht_file *file, struct ht_error *err)
{
    const int fd = file->fd;
    ht_file_unmap(file);
    if (file->first_page)
        munmap(file->first_page, 1);
    free(file->dirty_bytes);
    *file = (struct ht_file){.fd = -1, .label = file->label};
    return fd >= 0 && close(fd) != 0 ? ht_file_report_errno(file->label, "close", err) : HT_OK;
}

void ht_file_close_unchecked(struct ht_file *file)
{
    struct ht_error ignored = {};
    ht_file_close(file, &ignored);
}

/* Without O_DSYNC, NFS extends a write to whole cached pages, which overwrites the bytes of another
 * host. */
int ht_file_get_sharing_flags(int directory_fd)
{
    struct statfs info;
    return fstatfs(directory_fd, &info) == 0 && info.f_type == NFS_SUPER_MAGIC ? O_DSYNC : 0;
}

int ht_file_resize(const struct ht_file *file, int64_t bytes, struct ht_error *err)
{
    struct stat info;
    if (fstat(file->fd, &info) != 0 || (info.st_size != bytes && ftruncate(file->fd, bytes) != 0))
        return ht_file_report_errno(file->label, "write", err);
    return HT_OK;
}

/* Not posix_fallocate, whose fallback writes to every block. */
int ht_file_reserve(const struct ht_file *file, int64_t bytes, struct ht_error *err)
{
    if (TEMP_FAILURE_RETRY(fallocate(file->fd, 0, 0, bytes)) == 0)
        return HT_OK;
    if (errno == EOPNOTSUPP || errno == ENOSYS)
        return ht_file_resize(file, bytes, err);
    return ht_file_report_errno(file->label, "allocate space for", err);
}

int ht_file_write(const struct ht_file *file, int64_t offset, const void *data, size_t bytes,
                  struct ht_error *err)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            pwrite(file->fd, (const char *)data + done, bytes - done, offset + (int64_t)done));
        if (count == 0)
            errno = EIO;
        if (count <= 0)
            return ht_file_report_errno(file->label, "write", err);
        done += (size_t)count;
    }
    return HT_OK;
}

int64_t ht_file_read(const struct ht_file *file, int64_t offset, void *data, size_t bytes)
{
    size_t done = 0;
    for (ssize_t count = 1; count > 0 && done < bytes; done += (size_t)count) {
        count = TEMP_FAILURE_RETRY(
            pread(file->fd, (char *)data + done, bytes - done, offset + (int64_t)done));
        if (count < 0)
            return -1;
    }
    return (int64_t)done;
}

uint64_t ht_file_get_identity(int directory_fd, const char *name)
{
    struct stat info;
    if (fstatat(directory_fd, name, &info, 0) != 0)
        return 0;
    const int64_t words[] = {(int64_t)info.st_ino, info.st_size, info.st_mtim.tv_sec,
                             info.st_mtim.tv_nsec};
    return XXH3_64bits(words, sizeof words) | 1;
}
