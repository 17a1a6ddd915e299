/* Writes through a shared mapping, which run in parallel; the kernel serializes pwrite calls. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/util/file.h"
#include "io/util/file_system.h"
#include "kernels/core/region.h"

#ifndef MADV_POPULATE_WRITE /* Linux 5.14, glibc 2.35 */
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

enum { MIN_MAPPED_APPEND_BYTES = 256 << 10, MAX_GROWTH_BYTES = 64 << 20 };

/* For a smaller file, mapping costs more than it saves. A larger one is limited by the disk, and
 * its page tables can take 1/512 of its size. */
static const int64_t min_mapped_bytes = 1 << 20, max_mapped_bytes = (int64_t)128 << 30;

void *ht_file_map_first_page(struct ht_file *file)
{
    void *page = ht_file_is_local(file->fd)
                     ? mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0)
                     : MAP_FAILED;
    return file->first_page = page == MAP_FAILED ? nullptr : page;
}

void ht_file_map(struct ht_file *file, int64_t bytes)
{
    if (bytes < min_mapped_bytes || bytes > max_mapped_bytes || !ht_file_is_local(file->fd))
        return;
    char *map = mmap(nullptr, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (map == MAP_FAILED)
        return;
    file->map = map;
    file->mapped_bytes = bytes;
    madvise(map, (size_t)bytes, MADV_HUGEPAGE);
    if (madvise(map, 0, MADV_POPULATE_WRITE) != 0) /* Linux before 5.14 */
        ht_file_unmap(file);
}

void ht_file_unmap(struct ht_file *file)
{
    if (file->map)
        munmap(file->map, (size_t)file->mapped_bytes);
    file->map = nullptr;
}

static int advise_range(const struct ht_file *file, int64_t offset, int64_t bytes, int64_t unit,
                        int advice)
{
    const int64_t start = offset / unit * unit;
    const int64_t end = ht_min(ht_round_up(offset + bytes, unit), file->mapped_bytes);
    return TEMP_FAILURE_RETRY(madvise(file->map + start, (size_t)(end - start), advice));
}

int ht_file_populate_pages(const struct ht_file *file, int64_t offset, int64_t bytes,
                           bool is_for_writing, struct ht_error *err)
{
    const int advice = is_for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (advise_range(file, offset, bytes, getpagesize(), advice) == 0)
        return HT_OK;
    if (errno == ENOMEM)
        return ht_fail_out_of_memory(err);
    return ht_fail(err, HT_FAILED,
                   "cannot write %s: the disk is full or failing; free some space, or write "
                   "elsewhere",
                   file->label);
}

/* Releases whole huge pages, since a fault may have mapped that much. A thread that still uses one
 * of them faults it in again from the page cache. */
void ht_file_release_pages(const struct ht_file *file, int64_t offset, int64_t bytes)
{
    advise_range(file, offset, bytes, HT_HUGE_PAGE_BYTES, MADV_DONTNEED);
}

/* Returns true if the file is mapped and reserved up to `end`. If the larger reservation fails,
 * pwrite may still find enough space. */
static bool reserve_ahead(struct ht_file *file, int64_t end)
{
    const int64_t reserved_bytes = __atomic_load_n(&file->reserved_bytes, __ATOMIC_RELAXED);
    if (!file->map || end > file->mapped_bytes)
        return false;
    if (end <= reserved_bytes)
        return true;
    const int64_t requested_bytes =
        ht_min(ht_round_up(end + ht_min(end / 8, MAX_GROWTH_BYTES), HT_HUGE_PAGE_BYTES),
               file->mapped_bytes);
    if (fallocate(file->fd, 0, reserved_bytes, requested_bytes - reserved_bytes) != 0)
        return false;
    /* A race only repeats an fallocate. */
    __atomic_store_n(&file->reserved_bytes, requested_bytes, __ATOMIC_RELAXED);
    return true;
}

static int write_mapped(const struct ht_file *file, int64_t offset, const char *data, int64_t bytes,
                        struct ht_error *err)
{
    int status = HT_OK;
    for (int64_t done = 0; status == HT_OK && done < bytes; done += HT_HUGE_PAGE_BYTES) {
        const int64_t window = ht_min(bytes - done, HT_HUGE_PAGE_BYTES);
        status = ht_file_populate_pages(file, offset + done, window, true, err);
        if (status == HT_OK)
            memcpy(file->map + offset + done, data + done, (size_t)window);
        ht_file_release_pages(file, offset + done, window);
    }
    return status;
}

char *ht_file_reserve_mapped(struct ht_file *file, int64_t offset, int64_t bytes)
{
    return bytes >= MIN_MAPPED_APPEND_BYTES && reserve_ahead(file, offset + bytes)
               ? file->map + offset
               : nullptr;
}

int ht_file_append(struct ht_file *file, int64_t offset, const void *data, size_t bytes,
                   struct ht_error *err)
{
    const int status = ht_file_reserve_mapped(file, offset, (int64_t)bytes)
                           ? write_mapped(file, offset, data, (int64_t)bytes, err)
                           : ht_file_write(file, offset, data, bytes, err);
    ht_file_mark_appended(file, offset, (int64_t)bytes);
    return status;
}
