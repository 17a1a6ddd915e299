/* POSIX files that many threads read and write at explicit offsets. */
#ifndef HT_IO_UTIL_FILE_H
#define HT_IO_UTIL_FILE_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "kernels/core/status.h"

/* The maximum that one page fault makes resident. */
enum { HT_HUGE_PAGE_BYTES = 2 << 20 };
/* A thread accesses a mapping in windows of one huge page's size, which may straddle two. */
enum { HT_WINDOW_RESIDENT_BYTES = 2 * HT_HUGE_PAGE_BYTES };

struct ht_file {
    int fd;            /* -1 while closed */
    const char *label; /* the file's name in messages */
    char *map;         /* nullptr, or the first `mapped_bytes` of the file */
    int64_t mapped_bytes;
    int64_t reserved_bytes; /* atomic: the length that ht_file_append has allocated */
    void *first_page;       /* nullptr, or the result of ht_file_map_first_page */
    uint32_t *dirty_bytes;  /* nullptr, or a ring of counters, one per writeback block */
};

/* Records that `action`, such as "write", failed with errno, and adds a hint. */
int ht_file_report_errno(const char *label, const char *action, struct ht_error *err);

/* `flags` and `mode` are those of openat(2). `label` must outlive the file. */
int ht_file_open(struct ht_file *file, int directory_fd, const char *name, int flags, mode_t mode,
                 const char *label, struct ht_error *err);
/* Both accept a closed file. */
int ht_file_close(struct ht_file *file, struct ht_error *err);
void ht_file_close_unchecked(struct ht_file *file);

/* Returns the open flags with which several hosts can write disjoint parts of one file. */
int ht_file_get_sharing_flags(int directory_fd);

/* Extends the file to at least `bytes`, and allocates its blocks if the file system can. */
int ht_file_reserve(const struct ht_file *file, int64_t bytes, struct ht_error *err);
int ht_file_resize(const struct ht_file *file, int64_t bytes, struct ht_error *err);

int ht_file_write(const struct ht_file *file, int64_t offset, const void *data, size_t bytes,
                  struct ht_error *err);
/* Returns the count of bytes read, which is short only at the end of the file, or -1 with errno
 * set. */
int64_t ht_file_read(const struct ht_file *file, int64_t offset, void *data, size_t bytes);

/* Returns a digest of the inode number, size and mtime, which a rename does not change, or 0 if the
 * file does not exist. */
uint64_t ht_file_get_identity(int directory_fd, const char *name);

/* ---- Shared mappings (file_map.c) ---- */

/* Maps the first page until the file is closed, for atomic access by all processes of this host.
 * Returns nullptr if the file system is not local. */
void *ht_file_map_first_page(struct ht_file *file);

/* Maps the file if that is safe and faster than pwrite; otherwise `map` stays nullptr. Only
 * reserved bytes may be accessed. */
void ht_file_map(struct ht_file *file, int64_t bytes);
void ht_file_unmap(struct ht_file *file);
/* Access mapped bytes only between these two calls: a page fault that fails in the first is an
 * error, but anywhere else it raises SIGBUS. */
int ht_file_populate_pages(const struct ht_file *file, int64_t offset, int64_t bytes,
                           bool is_for_writing, struct ht_error *err);
void ht_file_release_pages(const struct ht_file *file, int64_t offset, int64_t bytes);

/* ht_file_write for a file that grows at its end, possibly in several processes. It may leave the
 * file longer than the bytes written. */
int ht_file_append(struct ht_file *file, int64_t offset, const void *data, size_t bytes,
                   struct ht_error *err);

/* Returns the mapped address of bytes that ht_file_append would write through the mapping, or
 * nullptr. */
char *ht_file_reserve_mapped(struct ht_file *file, int64_t offset, int64_t bytes);

/* ---- Writeback (file_flush.c) ---- */

/* After this call, the writeback of each block starts once all its bytes are marked as written. */
int ht_file_enable_writeback(struct ht_file *file, struct ht_error *err);
void ht_file_mark_written(const struct ht_file *file, int64_t offset, int64_t bytes);
/* The same for a file that grows at its end. */
void ht_file_mark_appended(const struct ht_file *file, int64_t offset, int64_t bytes);

/* Waits until the whole file, or a directory's whole tree, is on the disk. Returns HT_STOPPED early
 * if `err` holds a stop request or, without recording it, once `timeout_seconds` have elapsed. */
int ht_file_sync(const struct ht_file *file, struct ht_error *err);
int ht_file_sync_with_timeout(const struct ht_file *file, double timeout_seconds,
                              struct ht_error *err);

#endif
