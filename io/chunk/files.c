/* The files of a chunk store. Each is open only while it is being read, since there may be more
 * than the descriptor limit. They are never mapped: a truncation would then raise SIGBUS. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/chunk/read.h"
#include "io/util/file.h"

struct ht_shared_file {
    pthread_mutex_t mutex;
    int reference_count, fd;
};

struct ht_shared_file *ht_shared_file_create(void)
{
    struct ht_shared_file *file = calloc(1, sizeof *file);
    if (file)
        pthread_mutex_init(&file->mutex, nullptr);
    return file;
}

void ht_shared_file_free(struct ht_shared_file *file)
{
    if (file && file->reference_count > 0)
        close(file->fd);
    free(file);
}

static int open_descriptor(const char *path, struct ht_error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    /* Reads of several threads on one descriptor look random to the kernel, whose read-ahead would
     * then be too small to saturate a disk. */
    if (fd >= 0)
        posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    else
        ht_record_error(error, HT_FAILED, "cannot open %s: %s", path, strerror(errno));
    return fd;
}

bool ht_chunk_store_open_file(const struct ht_chunk_store *store, struct ht_error *error)
{
    struct ht_shared_file *file = store->main_file;
    if (!file || !store->main_path)
        return true;
    pthread_mutex_lock(&file->mutex);
    if (file->reference_count == 0)
        file->fd = open_descriptor(store->main_path, error);
    const bool is_open = file->fd >= 0;
    file->reference_count += is_open;
    pthread_mutex_unlock(&file->mutex);
    return is_open;
}

void ht_chunk_store_close_file(const struct ht_chunk_store *store)
{
    struct ht_shared_file *file = store->main_file;
    if (!file || !store->main_path)
        return;
    pthread_mutex_lock(&file->mutex);
    if (--file->reference_count == 0)
        close(file->fd);
    pthread_mutex_unlock(&file->mutex);
}

static int open_other_file(const struct ht_chunk_store *store, uint32_t file_index,
                           struct ht_error *error)
{
    char path[PATH_MAX];
    store->get_file_path(store, file_index, path);
    return open_descriptor(path, error);
}

bool ht_chunk_store_read_bytes(const struct ht_chunk_store *store, uint32_t file_index,
                               int64_t offset, void *data, size_t bytes, struct ht_error *error)
{
    const struct ht_file file = {.fd = file_index ? open_other_file(store, file_index, error)
                                                  : store->main_file->fd};
    if (file.fd < 0)
        return false;
    const int64_t read_bytes = ht_file_read(&file, offset, data, bytes);
    if (read_bytes != (int64_t)bytes)
        ht_record_error(error, HT_FAILED, "cannot read %s: %s", store->label,
                        read_bytes < 0 ? strerror(errno) : "the file is truncated");
    if (file_index)
        close(file.fd);
    return read_bytes == (int64_t)bytes;
}
