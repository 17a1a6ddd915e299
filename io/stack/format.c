/* A pattern as a stack of arrays along a new first axis, for any format. The first file gives the
 * metadata. There may be more files than descriptors, so a thread opens one only while it reads. */
#include "io/format.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunk/store_group.h"
#include "io/conventions/conventions.h"
#include "io/stack/members.h"
#include "io/util/file_set.h"
#include "io/util/glob.h"
#include "io/util/text.h"

enum { STAGING_BYTES = 1 << 20 };

/* An open file of the stack, which one thread uses at a time. */
struct member {
    struct member *next_idle;
    struct ht_input *input; /* may be nullptr */
    int64_t index;
};

struct stack_input {
    struct ht_input input; /* first, so that a source or an input can be converted to this */
    char *pattern, *dataset;
    struct ht_path_list paths;
    struct ht_file_set files;
    struct ht_read_options options; /* of a member, which has its default axes */
    char *convention;
    struct ht_input *first;

    /* It caches the blocks of all members, so that each of those needs a cache of one chunk. */
    struct ht_chunk_store store;
    struct ht_store_group stores;
    int64_t chunk_shape[HT_MAX_RANK];

    pthread_mutex_t mutex;
    struct member *idle_members;
};

struct member_read {
    struct stack_input *stack;
    struct ht_input *member;
    bool is_reference;
    char *staging;
    struct ht_error *err;
};

static int open_member(const struct stack_input *stack, int64_t index, struct ht_input **member,
                       struct ht_error *err)
{
    const int rank = stack->first ? stack->first->layout.rank : 0;
    const struct ht_input_spec spec = {.file = stack->paths.paths[index],
                                       .dataset = stack->dataset,
                                       .axes = rank > 1 ? (const int[]){-2, -1} : nullptr,
                                       .options = &stack->options};
    return ht_input_open(&spec, member, err);
}

/* Prefers an idle member that has the file open already. */
static struct member *acquire_member(struct stack_input *stack, int64_t index, struct ht_error *err)
{
    pthread_mutex_lock(&stack->mutex);
    struct member **link = &stack->idle_members;
    while (*link && (*link)->index != index && (*link)->next_idle)
        link = &(*link)->next_idle;
    struct member *member = *link;
    *link = member ? member->next_idle : nullptr;
    pthread_mutex_unlock(&stack->mutex);
    member = member ? member : calloc(1, sizeof *member);
    if (!member) {
        (void)ht_fail_out_of_memory(err);
    } else if (!member->input || member->index != index) {
        ht_input_close(member->input);
        *member = (struct member){.index = index};
        if (open_member(stack, index, &member->input, err) == HT_OK &&
            (member->input->source.encoding.dtype != stack->store.dtype ||
             memcmp(member->input->layout.dims, stack->first->layout.dims,
                    (size_t)stack->first->layout.rank * sizeof(int64_t)) != 0))
            ht_record_error(err, HT_FAILED, "%s changed while it was being read",
                            member->input->file);
    }
    return member;
}

static void release_member(struct stack_input *stack, struct member *member)
{
    pthread_mutex_lock(&stack->mutex);
    member->next_idle = stack->idle_members;
    stack->idle_members = member;
    pthread_mutex_unlock(&stack->mutex);
}

/* Reads part of one member, whose columns are adjacent in memory. */
static void read_views(const struct member_read *read, const struct ht_hyperslab *slab)
{
    const struct ht_layout *layout = &read->stack->input.layout;
    const int col_axis = layout->rank - 1, row_axis = col_axis - 1, frame_axis = row_axis - 1;
    const int64_t width = (int64_t)ht_dtype_get_size(read->stack->store.dtype);
    struct ht_source *source = &read->member->source;
    for (int axis = 1; axis < frame_axis; axis++)
        if (slab->count[axis] > 1) {
            struct ht_hyperslab first = *slab, second;
            ht_hyperslab_split(&first, axis, slab->start[axis] + slab->count[axis] / 2, &second);
            read_views(read, &first);
            read_views(read, &second);
            return;
        }
    struct ht_array_view view = {slab->data,
                                 read->stack->store.dtype,
                                 {{0, 1}, {0, 1}, {slab->start[col_axis], slab->count[col_axis]}},
                                 slab->strides[row_axis] / width};
    if (row_axis > 0)
        view.region.rows = (struct ht_interval){slab->start[row_axis], slab->count[row_axis]};
    for (int axis = 1; axis <= frame_axis; axis++) {
        view.region.frames = (struct ht_interval){
            view.region.frames.start * layout->dims[axis] + slab->start[axis], slab->count[axis]};
        view.frame_stride = slab->strides[axis] / width;
    }
    if (ht_get_status(read->err) == HT_OK)
        (read->is_reference ? source->read_reference : source->read)(source, &view, read->err);
}

static void read_staged(const void *context, const struct ht_hyperslab *slab)
{
    const struct member_read *read = context;
    const int rank = read->stack->input.layout.rank;
    const size_t width = ht_dtype_get_size(read->stack->store.dtype);
    const struct ht_hyperslab staged = ht_hyperslab_make_dense(rank, slab, width, read->staging);
    read_views(read, &staged);
    ht_hyperslab_copy(rank, width, slab, &staged);
}

static void read_member(struct stack_input *stack, const struct ht_hyperslab *slab,
                        bool is_reference, struct ht_error *err)
{
    const int rank = stack->input.layout.rank;
    const int64_t width = (int64_t)ht_dtype_get_size(stack->store.dtype);
    const bool is_staged = slab->strides[rank - 1] != width;
    struct member *member = acquire_member(stack, slab->start[0], err);
    if (!member)
        return;
    const struct member_read read = {stack, member->input, is_reference,
                                     is_staged ? malloc(STAGING_BYTES) : nullptr, err};
    if (!is_staged)
        read_views(&read, slab);
    else if (read.staging)
        ht_hyperslab_subdivide(&(struct ht_hyperslab_visitor){rank, stack->chunk_shape,
                                                              STAGING_BYTES / width, read_staged,
                                                              &read, err},
                               slab);
    else
        (void)ht_fail_out_of_memory(err);
    free(read.staging);
    release_member(stack, member);
}

static void read_members(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                         bool is_reference, struct ht_error *err)
{
    struct stack_input *stack = (void *)((char *)store - offsetof(struct stack_input, store));
#pragma omp taskloop grainsize(1) if (!is_reference && !store->chunk_shape)
    for (int64_t i = 0; i < slab->count[0]; i++) {
        struct ht_hyperslab part = *slab;
        part.start[0] += i;
        part.count[0] = 1;
        part.data += i * slab->strides[0];
        if (ht_get_status(err) == HT_OK)
            read_member(stack, &part, is_reference, err);
    }
}

static void read_fast(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                      struct ht_error *err)
{
    read_members(store, slab, false, err);
}

static void read_independently(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                               struct ht_error *err)
{
    read_members(store, slab, true, err);
}

static int read_view(struct ht_source *source, const struct ht_array_view *view,
                     struct ht_error *err)
{
    const struct ht_chunk_store *store = &((struct stack_input *)source)->store;
    return ht_chunk_store_read_view(store, store->read, view, err);
}

static int read_view_reference(struct ht_source *source, const struct ht_array_view *view,
                               struct ht_error *err)
{
    return ht_chunk_store_read_view(&((struct stack_input *)source)->store, read_independently,
                                    view, err);
}

static void close_idle_members(struct stack_input *stack)
{
    for (struct member *member; (member = stack->idle_members); free(member)) {
        stack->idle_members = member->next_idle;
        ht_input_close(member->input);
    }
}

static void set_cache(struct ht_source *source, size_t bytes)
{
    close_idle_members((struct stack_input *)source);
    ht_store_group_resize_cache(&((struct stack_input *)source)->stores, bytes);
}

/* ---- Opening ---- */

/* A thread may hold any member, so it is charged for the largest. */
static int check_members(struct stack_input *stack, struct ht_storage *largest,
                         struct ht_error *err)
{
    if (open_member(stack, 0, &stack->first, err) != HT_OK)
        return ht_get_status(err);
    for (int i = 0; i < stack->paths.count && ht_get_status(err) == HT_OK; i++) {
        struct ht_input *member = nullptr;
        if (open_member(stack, i, &member, err) == HT_OK &&
            (i == 0 || ht_stack_check_member(stack->first, member, stack->options.memory_bytes,
                                             err) == HT_OK)) {
            const struct ht_storage *storage = &member->source.storage;
            *largest = i ? *largest
                         : (struct ht_storage){storage->block_shape, storage->chunk_bytes,
                                               .element_seconds = storage->element_seconds};
            largest->thread_bytes =
                ht_max_size(largest->thread_bytes,
                            storage->fixed_bytes + storage->thread_bytes + storage->chunk_bytes);
            largest->reference_read_bytes =
                ht_max_size(largest->reference_read_bytes, storage->reference_read_bytes);
            for (int j = 0; j < member->file_count; j++)
                ht_file_set_add(&stack->files, member->files[j], err);
        }
        ht_input_close(member);
    }
    return ht_get_status(err);
}

static int open_store(struct stack_input *stack, const struct ht_storage *member,
                      struct ht_error *err)
{
    static const struct ht_codec_chain opaque_codec = {1, {{HT_CODEC_EXTERNAL}}}, no_codecs;
    struct ht_input *input = &stack->input;
    const struct ht_layout *layout = &input->layout;
    const int rank = layout->rank;
    const bool is_cached = member->chunk_bytes > 0;
    int64_t frames = member->block_shape.frames;
    for (int axis = rank - 1; axis >= 0; axis--) {
        const int64_t length = axis == 0          ? 1
                               : axis == rank - 1 ? member->block_shape.cols
                               : axis == rank - 2 ? member->block_shape.rows
                                                  : frames;
        stack->chunk_shape[axis] = ht_clamp(length, 1, layout->dims[axis]);
        frames = axis < rank - 2 ? ht_ceil_div(frames, stack->chunk_shape[axis]) : frames;
    }
    const enum ht_dtype dtype = stack->first->source.encoding.dtype;
    stack->store = (struct ht_chunk_store){
        .label = stack->pattern,
        .layout = layout,
        .dtype = dtype,
        .chunk_shape = is_cached ? stack->chunk_shape : nullptr,
        .chunk_bytes =
            (size_t)ht_compute_product(rank, stack->chunk_shape) * ht_dtype_get_size(dtype),
        .codecs = is_cached ? &opaque_codec : &no_codecs,
        .read_reference = read_fast};
    ht_store_group_add(&stack->stores, &stack->store);
    if (ht_chunk_store_init(&stack->store, err) != HT_OK ||
        ht_store_group_start(&stack->stores, err) != HT_OK)
        return ht_get_status(err);
    input->source = (struct ht_source){.shape = ht_layout_get_shape(layout),
                                       .encoding = stack->first->source.encoding,
                                       .order = ht_layout_get_axis_order(layout),
                                       .storage = ht_store_group_estimate_costs(&stack->store),
                                       .set_cache = is_cached ? set_cache : nullptr,
                                       .read = read_view,
                                       .read_reference = read_view_reference};
    struct ht_storage *storage = &input->source.storage;
    storage->element_seconds = member->element_seconds;
    storage->thread_bytes += member->thread_bytes;
    storage->fixed_bytes += member->thread_bytes;
    storage->reference_read_bytes += member->reference_read_bytes;
    return HT_OK;
}

static void close_input(struct ht_input *input)
{
    struct stack_input *stack = (struct stack_input *)input;
    close_idle_members(stack);
    ht_store_group_release(&stack->stores);
    ht_chunk_store_release(&stack->store);
    ht_metadata_release(&input->metadata);
    ht_input_close(stack->first);
    ht_file_set_clear(&stack->files);
    ht_path_list_release(&stack->paths);
    free(stack->convention);
    free(stack->dataset);
    free(stack->pattern);
    free(stack);
}

static int open_stack(struct stack_input *stack, const struct ht_input_spec *spec,
                      struct ht_error *err)
{
    struct ht_input *input = &stack->input;
    struct ht_storage member = {};
    stack->options = *spec->options;
    stack->options.axis_count = 0;
    stack->options.are_axes_implied = false;
    memset((void *)stack->options.axis_names, 0, sizeof stack->options.axis_names);
    input->file = stack->pattern = strdup(spec->file);
    stack->dataset = spec->dataset ? strdup(spec->dataset) : nullptr;
    stack->convention = spec->options->convention ? strdup(spec->options->convention) : nullptr;
    stack->options.convention = stack->convention;
    if (!stack->pattern || !stack->dataset != !spec->dataset ||
        !stack->convention != !spec->options->convention)
        return ht_fail_out_of_memory(err);
    if (ht_expand_glob(spec->file, &stack->paths, err) != HT_OK ||
        check_members(stack, &member, err) != HT_OK ||
        ht_metadata_stack(&stack->first->metadata, stack->paths.count, spec->file, spec->options,
                          &input->metadata, err) != HT_OK ||
        ht_metadata_get_layout(&input->metadata, &input->layout, err) != HT_OK)
        return ht_get_status(err);
    input->dataset = stack->first->dataset;
    input->tree = stack->first->tree;
    input->file_set = &stack->files;
    input->file_count = stack->files.count;
    input->files = stack->files.paths;
    return open_store(stack, &member, err);
}

static int open_input(const struct ht_input_spec *spec, struct ht_input **input,
                      struct ht_error *err)
{
    struct stack_input *stack = calloc(1, sizeof *stack);
    *input = nullptr;
    if (!stack)
        return ht_fail_out_of_memory(err);
    pthread_mutex_init(&stack->mutex, nullptr);
    const int status = open_stack(stack, spec, err);
    if (status == HT_OK)
        *input = &stack->input;
    else
        close_input(&stack->input);
    return status;
}

/* Lists the arrays of the first file, each as a stack. */
static int describe_file(const char *pattern, const char *dataset,
                         const struct ht_read_options *options, json_t **datasets,
                         struct ht_error *err)
{
    struct ht_path_list paths = {};
    *datasets = nullptr;
    int status = ht_expand_glob(pattern, &paths, err);
    if (status == HT_OK)
        status = ht_describe_file(paths.paths[0], dataset, nullptr, datasets, err);
    json_t *entry;
    size_t i;
    json_array_foreach (*datasets, i, entry) {
        struct ht_input *input;
        struct ht_error cause = {};
        if (json_object_get(entry, "is_coordinate") || json_object_get(entry, "unreadable"))
            continue;
        json_array_insert_new(json_object_get(entry, "shape"), 0, json_integer(paths.count));
        json_array_insert_new(json_object_get(entry, "chunks"), 0, json_integer(1));
        json_object_del(entry, "reading");
        const struct ht_input_spec spec = {
            pattern, json_string_value(json_object_get(entry, "path")), .options = options};
        if (ht_input_open(&spec, &input, &cause) == HT_OK)
            ht_metadata_add_to_entry(&input->metadata, entry);
        else
            json_object_set_new(entry, "unreadable", ht_json_from_text(cause.message));
        ht_input_close(input);
    }
    ht_path_list_release(&paths);
    return status;
}

const struct ht_file_format ht_stack_format = {.name = "a stack",
                                               .extensions = "",
                                               .identify_file = ht_is_glob,
                                               .open_input = open_input,
                                               .close_input = close_input,
                                               .describe_file = describe_file};
