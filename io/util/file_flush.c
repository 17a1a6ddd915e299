/* Early writeback of finished blocks, and the final flush. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/util/file_tree.h"
#include "kernels/core/region.h"

/* The ring of counters covers 64 GiB, far more than is ever in flight. */
enum { BLOCK_BYTES = 2 * HT_HUGE_PAGE_BYTES, BLOCK_COUNTERS = 1 << 14 };

/* Other threads may still be writing in this many blocks at the end of a growing file. */
enum { BUSY_BLOCKS = 8 };

/* These slices saturate a fast disk, and one takes under a second on a slow disk. */
enum { SLICE_BYTES = 16 << 20, SLICES_IN_FLIGHT = 4 };

int ht_file_enable_writeback(struct ht_file *file, struct ht_error *err)
{
    file->dirty_bytes = calloc(BLOCK_COUNTERS, sizeof *file->dirty_bytes);
    return file->dirty_bytes ? HT_OK : ht_fail_out_of_memory(err);
}

/* Advisory: the final flush reports any write error. */
static void start_writeback(const struct ht_file *file, int64_t first, int64_t count)
{
    sync_file_range(file->fd, first * BLOCK_BYTES, count * BLOCK_BYTES, SYNC_FILE_RANGE_WRITE);
}

void ht_file_mark_written(const struct ht_file *file, int64_t offset, int64_t bytes)
{
    for (const int64_t end = offset + bytes; file->dirty_bytes && offset < end;) {
        const int64_t block = offset / BLOCK_BYTES;
        const uint32_t part = (uint32_t)(ht_min(end, (block + 1) * BLOCK_BYTES) - offset);
        uint32_t *counter = &file->dirty_bytes[block % BLOCK_COUNTERS];
        if (__atomic_add_fetch(counter, part, __ATOMIC_RELAXED) % BLOCK_BYTES < part)
            start_writeback(file, block, 1);
        offset += part;
    }
}

void ht_file_mark_appended(const struct ht_file *file, int64_t offset, int64_t bytes)
{
    const int64_t first = offset / BLOCK_BYTES, count = (offset + bytes) / BLOCK_BYTES - first;
    if (file->dirty_bytes && count > 0 && first >= BUSY_BLOCKS)
        start_writeback(file, first - BUSY_BLOCKS, count);
}

/* The kernel reports a write error once, so fsync would not repeat one that this returns. */
static bool flush_slice(int fd, int64_t offset)
{
    const unsigned waiting_flags =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    sync_file_range(fd, offset, (int64_t)SLICES_IN_FLIGHT * SLICE_BYTES, SYNC_FILE_RANGE_WRITE);
    return sync_file_range(fd, offset, SLICE_BYTES, waiting_flags) == 0 || errno == ENOSYS;
}

struct flush {
    double deadline;
    const char *label;
    struct ht_error *err;
    int status;
};

static bool should_stop(const struct flush *flush)
{
    return ht_get_status(flush->err) == HT_STOPPED || omp_get_wtime() > flush->deadline;
}

/* fsync cannot be interrupted, even by SIGKILL, so the data is flushed in slices before it. Some
 * file systems cannot flush a directory, and need not. */
static int flush_descriptor(const struct flush *flush, int fd, const struct stat *status)
{
    const bool is_directory = S_ISDIR(status->st_mode);
    bool succeeded = fd >= 0;
    for (int64_t offset = 0; succeeded && !is_directory && offset < status->st_size;
         offset += SLICE_BYTES) {
        succeeded = flush_slice(fd, offset);
        if (succeeded && should_stop(flush))
            return HT_STOPPED;
    }
    return succeeded && (fsync(fd) == 0 || (is_directory && errno == EINVAL))
               ? HT_OK
               : ht_file_report_errno(flush->label, "flush", flush->err);
}

static bool flush_entry(void *user, const struct ht_tree_entry *entry)
{
    struct flush *flush = user;
    struct ht_file file = {.fd = openat(entry->directory_fd, entry->path, O_RDONLY | O_CLOEXEC)};
    flush->status = flush_descriptor(flush, file.fd, &entry->status);
    ht_file_close_unchecked(&file);
    return flush->status == HT_OK;
}

int ht_file_sync_with_timeout(const struct ht_file *file, double timeout_seconds,
                              struct ht_error *err)
{
    struct flush flush = {omp_get_wtime() + timeout_seconds, file->label, err};
    struct stat status;
    const bool has_status = fstat(file->fd, &status) == 0;
    if (has_status && !S_ISDIR(status.st_mode))
        return flush_descriptor(&flush, file->fd, &status);
    if (has_status && ht_walk_file_tree(file->fd, ".", AT_SYMLINK_NOFOLLOW, flush_entry, &flush))
        return HT_OK;
    return flush.status != HT_OK ? flush.status : ht_file_report_errno(file->label, "flush", err);
}

int ht_file_sync(const struct ht_file *file, struct ht_error *err)
{
    return ht_file_sync_with_timeout(file, INFINITY, err);
}
