#include "io/checkpoint/pyramid.h"

#include <omp.h>
#include <stdlib.h>

#include "io/chunk/halve.h"
#include "kernels/core/threads.h"

/* Of the chunks that wait for the rest of their parents. */
enum { MAX_PENDING_BYTES = 128 << 20, MEMORY_SHARE = 8 };

static constexpr double halving_element_seconds = 0.6e-9;

struct pending_chunk {
    char *data;
    int8_t parent_count; /* halved so far */
    bool is_deferred;    /* to ht_pyramid_complete */
};

struct level {
    struct ht_writer *array, *parent;
    struct ht_chunk_grid grid;     /* in C order */
    struct pending_chunk *pending; /* by chunk index */
};

struct ht_pyramid {
    struct ht_value_encoding encoding;
    enum ht_halving_method method;
    size_t chunk_bytes;
    pthread_mutex_t mutex; /* guards `available_count` and the pending chunks */
    int64_t available_count;
    int level_count;
    struct level levels[];
};

bool ht_pyramid_halve_layout(struct ht_storage_layout *storage)
{
    struct ht_layout *layout = &storage->layout;
    const int row_axis = layout->rank - 2, col_axis = layout->rank - 1;
    if (ht_compute_product(layout->rank, layout->dims) == 0 ||
        (layout->dims[row_axis] <= storage->block_dims[row_axis] &&
         layout->dims[col_axis] <= storage->block_dims[col_axis]))
        return false;
    layout->filtered_axes = HT_FILTER_YX;
    layout->row_axis = row_axis;
    layout->col_axis = col_axis;
    for (int axis = row_axis; axis <= col_axis; axis++) {
        layout->dims[axis] = ht_ceil_div(layout->dims[axis], 2);
        storage->file_dims[axis] = ht_min(
            storage->file_dims[axis], ht_round_up(layout->dims[axis], storage->block_dims[axis]));
    }
    return true;
}

/* The chunk at `origin`, as a C-order array of the chunk shape at `data`. */
static struct ht_hyperslab describe_chunk(const struct ht_storage_layout *storage,
                                          const int64_t *origin, char *data)
{
    struct ht_hyperslab chunk = {.data = data};
    ht_storage_layout_locate_chunk(storage, ht_storage_layout_get_chunk_region(storage, origin),
                                   &chunk);
    ht_compute_dense_strides(storage->layout.rank, storage->block_dims,
                             ht_dtype_get_size(storage->dtype), chunk.strides);
    return chunk;
}

/* Sets the origin of one of the four parents of a chunk, or returns false if it does not exist. */
static bool find_parent(const struct level *level, const int64_t *origin, int quadrant,
                        int64_t *parent_origin)
{
    const struct ht_storage_layout *parent = &level->parent->whole;
    const int rank = parent->layout.rank;
    bool exists = true;
    for (int axis = 0; axis < rank; axis++) {
        parent_origin[axis] = origin[axis];
        if (axis >= rank - 2)
            parent_origin[axis] +=
                origin[axis] + (quadrant >> (rank - 1 - axis) & 1) * parent->block_dims[axis];
        exists &= parent_origin[axis] < parent->layout.dims[axis];
    }
    return exists;
}

static void halve_into_quadrant(const struct ht_pyramid *pyramid, const struct level *level,
                                const struct ht_hyperslab *parent, char *data)
{
    const int rank = level->grid.rank;
    for (int axis = rank - 2; axis < rank; axis++)
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): rank is 2 to HT_MAX_RANK */
        data += parent->start[axis] / 2 % level->grid.chunk_shape[axis] * parent->strides[axis];
    ht_halve_hyperslab(rank, &pyramid->encoding, pyramid->method, parent, data);
}

static bool is_stored(const struct level *level, struct ht_region region)
{
    return ht_journal_contains(&level->array->store.journal, HT_RECORD_CHUNK, region);
}

/* ---- While the base is written ---- */

/* Returns the memory of a chunk, or nullptr if it is deferred. */
static char *acquire_pending_chunk(struct ht_pyramid *pyramid, struct pending_chunk *pending)
{
    pthread_mutex_lock(&pyramid->mutex);
    if (!pending->data && !pending->is_deferred) {
        pending->data = pyramid->available_count > 0 ? calloc(pyramid->chunk_bytes, 1) : nullptr;
        pending->is_deferred = !pending->data;
        pyramid->available_count -= !pending->is_deferred;
    }
    char *data = pending->data;
    pthread_mutex_unlock(&pyramid->mutex);
    return data;
}

static void release_pending_chunk(struct ht_pyramid *pyramid, struct pending_chunk *pending)
{
    free(pending->data);
    pthread_mutex_lock(&pyramid->mutex);
    *pending = (struct pending_chunk){.is_deferred = true};
    pyramid->available_count++;
    pthread_mutex_unlock(&pyramid->mutex);
}

static void add_parent(struct ht_pyramid *pyramid, int level_index,
                       const struct ht_hyperslab *parent, struct ht_error *err)
{
    const struct level *level = &pyramid->levels[level_index];
    const int rank = level->grid.rank;
    int64_t origin[HT_MAX_RANK] = {}, unused[HT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        origin[axis] = parent->start[axis] / (axis >= rank - 2 ? 2 : 1);
    const int64_t index = ht_chunk_grid_get_index(&level->grid, origin);
    ht_chunk_grid_get_origin(&level->grid, index, origin);
    const struct ht_region region =
        ht_storage_layout_get_chunk_region(&level->array->whole, origin);
    struct pending_chunk *pending = &level->pending[index];
    char *data = is_stored(level, region) ? nullptr : acquire_pending_chunk(pyramid, pending);
    if (!data)
        return;
    halve_into_quadrant(pyramid, level, parent, data);
    int parent_count = 0;
    for (int quadrant = 0; quadrant < 4; quadrant++)
        parent_count += find_parent(level, origin, quadrant, unused);
    if (__atomic_add_fetch(&pending->parent_count, 1, __ATOMIC_ACQ_REL) < parent_count)
        return;
    const struct ht_hyperslab chunk = describe_chunk(&level->array->whole, origin, data);
    if (ht_store_write_chunk(&level->array->store, region, data, err) == HT_OK &&
        level_index + 1 < pyramid->level_count)
        add_parent(pyramid, level_index + 1, &chunk, err);
    release_pending_chunk(pyramid, pending);
}

static void observe_base_chunk(void *pyramid, const struct ht_hyperslab *chunk,
                               struct ht_error *err)
{
    add_parent(pyramid, 0, chunk, err);
}

static void choose_method(struct ht_pyramid *pyramid, const struct ht_output_spec *spec)
{
    const struct ht_input *input = spec->input_count ? spec->inputs[0] : nullptr;
    pyramid->encoding = (struct ht_value_encoding){
        .dtype = spec->dtype, .nodata_count = spec->has_fill, .nodata_values = {spec->fill}};
    if (input && spec->derivation.keeps_encoding && input->source.encoding.dtype == spec->dtype)
        pyramid->encoding = input->source.encoding;
    if (input && spec->keeps_categories && input->metadata.has_categories)
        pyramid->method = HT_HALVE_MODE;
    else if (spec->is_angular)
        pyramid->method = HT_HALVE_FIRST;
}

/* A thread that finishes a level's chunk holds the codec context of the base's, and takes another.
 * Ranks do not halve, since they would append to the same files. */
static void observe_base(struct ht_pyramid *pyramid, struct ht_writer *base)
{
    struct ht_storage *costs = &base->output.sink.storage;
    const size_t memory_bytes = base->spec.memory_bytes;
    const size_t pending_bytes = ht_min_size(
        ht_min_size(MAX_PENDING_BYTES, (size_t)ht_storage_layout_get_total_bytes(&base->whole)),
        memory_bytes ? memory_bytes / MEMORY_SHARE : SIZE_MAX);
    pyramid->available_count = (int64_t)(pending_bytes / pyramid->chunk_bytes);
    if (ht_writer_has_other_ranks(base) || pyramid->available_count == 0)
        return;
    base->store.observer = (struct ht_chunk_observer){observe_base_chunk, pyramid};
    costs->fixed_bytes += pending_bytes;
    costs->thread_bytes +=
        ht_codec_chain_get_encoder_bytes(&base->whole.codecs, pyramid->chunk_bytes);
    costs->element_seconds += costs->element_seconds / 3 + halving_element_seconds;
}

int ht_pyramid_create(struct ht_writer *base, struct ht_error *err)
{
    size_t count = 0;
    for (const struct ht_writer *array = base->next; array && array->level > 0; array = array->next)
        count++;
    struct ht_pyramid *pyramid = base->pyramid =
        calloc(1, sizeof *pyramid + count * sizeof *pyramid->levels);
    if (!pyramid)
        return ht_fail_out_of_memory(err);
    pthread_mutex_init(&pyramid->mutex, nullptr);
    pyramid->chunk_bytes = (size_t)ht_storage_layout_get_block_bytes(&base->whole);
    choose_method(pyramid, &base->spec);
    for (struct ht_writer *parent = base; parent->next && parent->next->level > 0;
         parent = parent->next) {
        struct level *level = &pyramid->levels[pyramid->level_count];
        *level = (struct level){parent->next, parent};
        ht_chunk_grid_init_c_order(&level->grid, &parent->next->whole.layout,
                                   base->whole.block_dims);
        level->pending =
            calloc((size_t)ht_chunk_grid_count_chunks(&level->grid), sizeof *level->pending);
        if (!level->pending)
            return ht_fail_out_of_memory(err);
        pyramid->level_count++;
    }
    observe_base(pyramid, base);
    return HT_OK;
}

static void free_pending_chunks(struct ht_pyramid *pyramid)
{
    for (int i = 0; i < pyramid->level_count; i++) {
        struct level *level = &pyramid->levels[i];
        for (int64_t index = 0; level->pending && index < ht_chunk_grid_count_chunks(&level->grid);
             index++)
            free(level->pending[index].data);
        free(level->pending);
        level->pending = nullptr;
    }
}

void ht_pyramid_free(struct ht_pyramid *pyramid)
{
    if (pyramid)
        free_pending_chunks(pyramid);
    free(pyramid);
}

/* ---- From stored chunks ---- */

static int read_chunk(const struct ht_writer *array, const int64_t *origin,
                      struct ht_interval range, struct ht_codec_context *context, char *data,
                      struct ht_error *err)
{
    const struct ht_storage_layout *storage = &array->whole;
    char *encoded = ht_codec_context_reserve_scratch(context, (size_t)range.count);
    if (!encoded)
        return ht_fail_out_of_memory(err);
    const char *message =
        ht_payload_read(&array->store.payload, ht_storage_layout_get_chunk_region(storage, origin),
                        range.start, encoded, range.count)
            ? ht_codec_chain_decode(context, &storage->codecs, 0,
                                    (struct ht_bytes){encoded, (size_t)range.count}, data,
                                    (size_t)ht_storage_layout_get_block_bytes(storage))
            : "the file is truncated or unreadable";
    if (message)
        return ht_fail(err, HT_FAILED, "cannot read back a chunk of %s for its pyramid: %s",
                       array->output.file, message);
    return HT_OK;
}

static void compute_chunk(const struct ht_pyramid *pyramid, const struct level *level,
                          const int64_t *origin, const struct ht_interval *parent_ranges,
                          struct ht_error *err)
{
    const struct ht_storage_layout *parent = &level->parent->whole;
    struct ht_store *store = &level->array->store;
    struct ht_chunk_grid parent_grid;
    ht_chunk_grid_init_c_order(&parent_grid, &parent->layout, parent->block_dims);
    char *data = calloc(2, pyramid->chunk_bytes);
    struct ht_codec_context *context = data ? ht_codec_pool_acquire(store->codecs) : nullptr;
    int status = context ? HT_OK : ht_fail_out_of_memory(err);
    for (int quadrant = 0; status == HT_OK && quadrant < 4; quadrant++) {
        int64_t parent_origin[HT_MAX_RANK];
        if (!find_parent(level, origin, quadrant, parent_origin))
            continue;
        const struct ht_hyperslab chunk =
            describe_chunk(parent, parent_origin, data + pyramid->chunk_bytes);
        status = read_chunk(level->parent, parent_origin,
                            parent_ranges[ht_chunk_grid_get_index(&parent_grid, parent_origin)],
                            context, chunk.data, err);
        if (status == HT_OK)
            halve_into_quadrant(pyramid, level, &chunk, data);
    }
    ht_codec_context_release(context);
    if (status == HT_OK)
        ht_store_write_chunk(
            store, ht_storage_layout_get_chunk_region(&level->array->whole, origin), data, err);
    free(data);
}

static int count_completing_threads(const struct ht_pyramid *pyramid, const struct ht_writer *array)
{
    const size_t thread_bytes =
        3 * pyramid->chunk_bytes +
        ht_codec_chain_get_encoder_bytes(&array->whole.codecs, pyramid->chunk_bytes);
    const size_t budget_bytes =
        array->spec.memory_bytes ? array->spec.memory_bytes / 2 : (size_t)4 * MAX_PENDING_BYTES;
    return ht_threads_reserve(
        (int)ht_clamp((int64_t)(budget_bytes / thread_bytes), 1, array->store.thread_count));
}

static int complete_level(const struct ht_pyramid *pyramid, const struct level *level,
                          struct ht_error *err)
{
    const struct ht_writer *array = level->array;
    struct ht_interval *parent_ranges = nullptr;
    if (!is_stored(level, array->store.payload.region) &&
        ht_writer_list_chunks(level->parent, &parent_ranges, err) == HT_OK) {
        const int64_t count = ht_chunk_grid_count_chunks(&level->grid);
#pragma omp parallel for schedule(dynamic) num_threads(count_completing_threads(pyramid, array))
        for (int64_t index = 0; index < count; index++) {
            int64_t origin[HT_MAX_RANK];
            ht_chunk_grid_get_origin(&level->grid, index, origin);
            if (ht_get_status(err) == HT_OK &&
                !is_stored(level, ht_storage_layout_get_chunk_region(&array->whole, origin)))
                compute_chunk(pyramid, level, origin, parent_ranges, err);
        }
    }
    free(parent_ranges);
    return ht_get_status(err);
}

int ht_pyramid_complete(struct ht_pyramid *pyramid, struct ht_error *err)
{
    int status = HT_OK;
    free_pending_chunks(pyramid);
    for (int i = 0; status == HT_OK && i < pyramid->level_count; i++)
        status = complete_level(pyramid, &pyramid->levels[i], err);
    return status;
}
