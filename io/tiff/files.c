/* Reading every directory of many files, or many directories of one, on several threads. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "io/tiff/series.h"
#include "kernels/core/threads.h"

enum {
    BATCH_SIZE =
        64, /* a handle's search for a known directory is linear, so it reads only so many */
    MAX_THREADS = 8
};

struct parallel_loop {
    void (*run)(const struct parallel_loop *, int64_t index);
    int64_t count, next; /* the second is atomic */
    struct ht_tiff_file *files;
    const char *plain_directory; /* nullptr, or a file in a directory that has no sidecars */
    const int64_t *offsets;      /* of the directories of one file */
    struct ht_error *err;
};

static void run_iterations(void *user, int)
{
    struct parallel_loop *loop = user;
    for (int64_t index;
         ht_get_status(loop->err) == HT_OK &&
         (index = __atomic_fetch_add(&loop->next, 1, __ATOMIC_RELAXED)) < loop->count;)
        loop->run(loop, index);
}

static void run_loop(struct parallel_loop loop, int64_t directory_count)
{
    const int64_t thread_count =
        ht_min(directory_count / BATCH_SIZE, ht_min(omp_get_max_threads(), MAX_THREADS));
    if (thread_count > 1 && !omp_in_parallel())
        ht_threads_run((int)thread_count, run_iterations, &loop);
    else
        run_iterations(&loop, 0);
}

static void read_batch(struct ht_tiff_handle *handle, struct ht_tiff_file *file,
                       const int64_t *offsets, int64_t batch, struct ht_error *err)
{
    const struct ht_interval indices =
        ht_interval_get_block((struct ht_interval){0, file->directory_count}, BATCH_SIZE, batch);
    for (int64_t i = indices.start; i < ht_interval_get_end(indices); i++) {
        struct ht_tiff_page *page = &file->directories[i];
        if (ht_tiff_read_directory(handle, offsets[i], err) != HT_OK)
            return;
        /* A thumbnail may precede the image, and a file may be nothing but an overview. */
        TIFFGetField(handle->tiff, TIFFTAG_SUBFILETYPE, &page->subfile_type);
        if ((i == 0 || !(page->subfile_type & FILETYPE_REDUCEDIMAGE)) &&
            ht_tiff_read_page(handle, page, err) != HT_OK)
            return;
        if (i == 0 && ht_tiff_read_tags(handle, &file->tags, err) != HT_OK)
            return;
    }
}

static void read_later_batch(const struct parallel_loop *loop, int64_t index)
{
    struct ht_tiff_handle handle;
    if (ht_tiff_handle_open(&handle, loop->files->name, loop->err) == HT_OK)
        read_batch(&handle, loop->files, loop->offsets, index + 1, loop->err);
    ht_tiff_handle_close(&handle);
}

static bool is_in_same_directory(const char *path, const char *other)
{
    const ptrdiff_t length = basename(path) - path;
    return other && basename(other) - other == length && memcmp(path, other, (size_t)length) == 0;
}

static void read_file(const struct parallel_loop *loop, int64_t index)
{
    struct ht_tiff_file *file = &loop->files[index];
    struct ht_tiff_handle handle;
    int64_t *offsets = nullptr, count = 0;
    if (ht_tiff_handle_open(&handle, file->name, loop->err) == HT_OK &&
        ht_tiff_list_directories(&handle, &offsets, &count, loop->err) == HT_OK) {
        file->directories = calloc((size_t)count, sizeof *file->directories);
        if (file->directories) {
            file->directory_count = count;
            read_batch(&handle, file, offsets, 0, loop->err);
            json_object_set_new(file->tags, "file_bytes", json_integer(handle.file_bytes));
            run_loop((struct parallel_loop){read_later_batch, (count - 1) / BATCH_SIZE,
                                            .files = file, .offsets = offsets, .err = loop->err},
                     count);
        } else {
            (void)ht_fail_out_of_memory(loop->err);
        }
    }
    ht_tiff_handle_close(&handle);
    free(offsets);
    if (ht_get_status(loop->err) == HT_OK &&
        !is_in_same_directory(file->name, loop->plain_directory))
        ht_tiff_read_sidecars(file->name, file->tags, loop->err);
}

/* Returns the file's index in the set. Two names may be links to one file. */
static uint32_t add_to_file_set(struct ht_file_set *set, const char *name, struct ht_error *err)
{
    const char *path = ht_file_set_add(set, name, err);
    int index = set->count - 1;
    while (path && set->paths[index] != path)
        index--;
    return (uint32_t)index;
}

int ht_tiff_series_add_files(struct ht_tiff_series *series, const char *const *names, int count,
                             struct ht_error *err)
{
    if (count == 0)
        return HT_OK;
    struct ht_tiff_file *files =
        reallocarray(series->files, (size_t)series->file_count + (size_t)count, sizeof *files);
    uint32_t *indices = calloc((size_t)count, sizeof *indices);
    series->files = files ? files : series->files;
    if (!files || !indices) {
        free(indices);
        return ht_fail_out_of_memory(err);
    }
    files += series->file_count;
    series->file_count += count;
    /* The set records each file's status first, so that any later change is detected. */
    for (int i = 0; i < count; i++) {
        files[i] = (struct ht_tiff_file){.name = names[i]};
        indices[i] = add_to_file_set(&series->file_set, names[i], err);
    }
    const bool is_plain = count >= BATCH_SIZE && !ht_tiff_may_have_sidecars(names[0]);
    run_loop((struct parallel_loop){read_file, count, .files = files,
                                    .plain_directory = is_plain ? names[0] : nullptr, .err = err},
             count);
    for (int i = 0; i < count; i++) {
        const json_t *sidecars = json_object_get(files[i].tags, "sidecars");
        for (int64_t j = 0; j < files[i].directory_count; j++)
            files[i].directories[j].file_index = indices[i];
        for (size_t j = 0; j < json_array_size(sidecars); j++)
            ht_file_set_add(&series->file_set, json_string_value(json_array_get(sidecars, j)), err);
    }
    free(indices);
    return ht_get_status(err);
}
