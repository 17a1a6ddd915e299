/* Reading elements that are stored as a C-order array. */
#include "io/chunk/read.h"

enum {
    MAX_TASK_BYTES = 2 << 20,    /* bisection leaves at least half of this */
    MIN_TRANSPOSED_ELEMENTS = 16 /* fewer would waste most of each cache line */
};

struct dense_read {
    const struct ht_chunk_store *store;
    const struct ht_file_extent *extents;
    int extent_count, rank;
    size_t element_bytes;
    int64_t file_strides[HT_MAX_RANK], units[HT_MAX_RANK];
    bool is_transposed; /* the fastest axis in memory is not the file's */
    struct ht_error *error;
};

struct dense_task {
    const struct dense_read *read;
    char *sieve_buffer, *transpose_buffer;
};

static const struct ht_file_extent *find_extent(const struct dense_read *read, int64_t position)
{
    int low = 0;
    for (int high = read->extent_count - 1; low < high;) {
        const int middle = low + (high - low) / 2;
        if (position < read->extents[middle].end)
            high = middle;
        else
            low = middle + 1;
    }
    return &read->extents[low];
}

/* `position` is a byte offset in the array. */
static bool read_elements(const struct dense_read *read, int64_t position, char *data,
                          int64_t bytes)
{
    for (int64_t copied = 0, count; copied < bytes; copied += count, position += count) {
        const struct ht_file_extent *extent = find_extent(read, position);
        count = ht_min(bytes - copied, extent->end - position);
        if (!ht_chunk_store_read_bytes(read->store, extent->file_index,
                                       extent->offset + (position - extent->start), data + copied,
                                       (size_t)count, read->error))
            return false;
    }
    ht_normalize_elements(&read->store->element_format, read->store->dtype, data, (size_t)bytes);
    return true;
}

/* The bytes of a hyperslab in the stored array. */
struct footprint {
    int64_t position;
    int64_t data_bytes, range_bytes; /* without and with the gaps */
    int64_t run_bytes;               /* contiguous both in the file and in memory */
};

static struct footprint compute_footprint(const struct dense_read *read,
                                          const struct ht_hyperslab *slab)
{
    const int64_t bytes = (int64_t)read->element_bytes;
    struct footprint result = {0, bytes, bytes, bytes};
    for (int axis = read->rank - 1; axis >= 0; axis--) {
        const int64_t stride = read->file_strides[axis];
        if (result.run_bytes == result.data_bytes && stride == result.run_bytes &&
            slab->strides[axis] == result.run_bytes)
            result.run_bytes *= slab->count[axis];
        result.position += slab->start[axis] * stride;
        result.range_bytes += (slab->count[axis] - 1) * stride;
        result.data_bytes *= slab->count[axis];
    }
    return result;
}

/* Reads long runs directly to the destination, and short runs together with their gaps. */
static bool gather_elements(const struct dense_task *task, const struct ht_hyperslab *slab)
{
    const struct dense_read *read = task->read;
    const struct footprint footprint = compute_footprint(read, slab);
    const int64_t run_count = footprint.data_bytes / footprint.run_bytes;
    if (run_count == 1)
        return read_elements(read, footprint.position, slab->data, footprint.data_bytes);
    if (footprint.range_bytes <= ht_min(HT_STAGING_BYTES, run_count * HT_SYSCALL_BYTES)) {
        if (!read_elements(read, footprint.position, task->sieve_buffer, footprint.range_bytes))
            return false;
        ht_copy_strided(read->rank, slab->count, read->element_bytes, slab->data, slab->strides,
                        task->sieve_buffer, read->file_strides);
        return true;
    }
    int axis = 0;
    while (slab->count[axis] == 1)
        axis++;
    struct ht_hyperslab first = *slab, second;
    ht_hyperslab_split(&first, axis, slab->start[axis] + slab->count[axis] / 2, &second);
    return gather_elements(task, &first) && gather_elements(task, &second);
}

static void gather_transposed(const void *context, const struct ht_hyperslab *slab)
{
    const struct dense_task *task = context;
    const struct dense_read *read = task->read;
    const struct ht_hyperslab staged =
        ht_hyperslab_make_dense(read->rank, slab, read->element_bytes, task->transpose_buffer);
    if (gather_elements(task, &staged))
        ht_hyperslab_copy(read->rank, read->element_bytes, slab, &staged);
}

static struct ht_hyperslab_visitor
make_visitor(const struct dense_read *read, int64_t max_bytes,
             void (*visit)(const void *, const struct ht_hyperslab *), const void *context)
{
    return (struct ht_hyperslab_visitor){
        read->rank, read->units, max_bytes / (int64_t)read->element_bytes,
        visit,      context,     read->error};
}

static void run_task(const struct dense_read *read, const struct ht_hyperslab *slab,
                     struct ht_codec_context *context)
{
    char *buffers =
        context ? ht_codec_context_reserve_scratch(context, 2 * (size_t)HT_STAGING_BYTES) : nullptr;
    if (!buffers) {
        (void)ht_fail_out_of_memory(read->error);
        return;
    }
    const struct dense_task task = {read, buffers, buffers + HT_STAGING_BYTES};
    const struct ht_hyperslab_visitor visitor =
        make_visitor(read, HT_STAGING_BYTES, gather_transposed, &task);
    if (read->is_transposed)
        ht_hyperslab_subdivide(&visitor, slab);
    else
        gather_elements(&task, slab);
}

static void start_task(const void *argument, const struct ht_hyperslab *slab)
{
    const struct dense_read *read = argument;
    const struct ht_hyperslab task_slab = *slab;
#pragma omp task firstprivate(read, task_slab)
    if (ht_get_status(read->error) == HT_OK) {
        struct ht_codec_context *context = ht_codec_pool_acquire(read->store->group->codec_pool);
        run_task(read, &task_slab, context);
        ht_codec_context_release(context);
    }
}

void ht_read_dense(const struct ht_chunk_store *store, const struct ht_file_extent *extents,
                   int extent_count, const int64_t *dims, const struct ht_hyperslab *slab,
                   struct ht_codec_context *context, struct ht_error *error)
{
    struct dense_read read = {.store = store,
                              .extents = extents,
                              .extent_count = extent_count,
                              .rank = store->layout->rank,
                              .element_bytes = ht_dtype_get_size(store->dtype),
                              .error = error};
    ht_compute_dense_strides(read.rank, dims, read.element_bytes, read.file_strides);
    int fastest_axis = read.rank - 1;
    while (fastest_axis > 0 && slab->count[fastest_axis] == 1)
        fastest_axis--;
    read.is_transposed = slab->strides[fastest_axis] != (int64_t)read.element_bytes;
    for (int axis = 0; axis < read.rank; axis++)
        read.units[axis] =
            read.is_transposed && axis == store->layout->col_axis ? MIN_TRANSPOSED_ELEMENTS : 1;

    const struct ht_hyperslab_visitor visitor =
        make_visitor(&read, MAX_TASK_BYTES, start_task, &read);
    if (context && ht_compute_product(read.rank, slab->count) <= visitor.max_elements) {
        run_task(&read, slab, context);
        return;
    }
#pragma omp taskgroup
    ht_hyperslab_subdivide(&visitor, slab);
}

void ht_read_contiguous(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                        struct ht_error *error)
{
    ht_read_dense(store, store->extents, store->extent_count, store->layout->dims, slab, nullptr,
                  error);
}
