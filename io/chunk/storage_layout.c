#include "io/chunk/storage_layout.h"

#include "io/util/text.h"

enum {
    CHUNK_SIDE = 512,
    VOLUME_CHUNK_SIDE = 128, /* with a z axis, which then has 16 elements */
    CHUNK_ELEMENTS = CHUNK_SIDE * CHUNK_SIDE,
    SMALL_CHUNK_ELEMENTS = 128 * 128, /* smaller chunks compress worse and enlarge the index */
    MAX_CHUNK_BYTES = 1 << 30,        /* LZ4 stores a size in 31 bits */
    /* The minimum contiguous byte range in a file whose columns are not its last axis. It is
       smaller along frames, because a band of many frames has few rows and columns, and so a larger
       share of halo. */
    ROWS_RUN_BYTES = 4096,
    FRAMES_RUN_BYTES = 512
};

int ht_find_frame_axis(const struct ht_layout *layout, bool is_innermost)
{
    int axes[HT_MAX_RANK], found = -1;
    for (int i = ht_layout_get_frame_axes(layout, axes) - 1; i >= 0; i--)
        if (layout->dims[axes[i]] > 1 && (is_innermost || found < 0))
            found = axes[i];
    return found;
}

static int64_t count_block_elements(const struct ht_storage_layout *storage)
{
    int64_t element_count = 1;
    for (int axis = 0; axis < storage->layout.rank; axis++)
        element_count *= storage->block_dims[axis];
    return element_count;
}

static void set_block_length(struct ht_storage_layout *storage, int axis, int64_t length)
{
    if (axis >= 0)
        storage->block_dims[axis] = ht_clamp(length, 1, storage->layout.dims[axis]);
}

/* Extends the block along `axis` until it has about `element_count` elements. */
static void grow_block(struct ht_storage_layout *storage, int axis, int64_t element_count)
{
    if (axis < 0)
        return;
    const int64_t factor = ht_max(1, element_count / count_block_elements(storage));
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): rank is at most HT_MAX_RANK */
    set_block_length(storage, axis, storage->block_dims[axis] * factor);
}

/* Keeps a chunk an interval of frames that starts at a multiple of its length. So it spans inner
 * axes fully, and its length divides that of any axis but the outermost. */
static void stack_frames(struct ht_storage_layout *storage)
{
    const struct ht_layout *layout = &storage->layout;
    const int outermost = ht_find_frame_axis(layout, false);
    int axes[HT_MAX_RANK];
    for (int i = 0, count = ht_layout_get_frame_axes(layout, axes); i < count; i++) {
        const int axis = axes[i];
        grow_block(storage, axis, CHUNK_ELEMENTS);
        /* NOLINTBEGIN(clang-analyzer-security.ArrayBound): a frame axis is never negative */
        while (axis != outermost && layout->dims[axis] % storage->block_dims[axis])
            storage->block_dims[axis]--;
        if (storage->block_dims[axis] < layout->dims[axis])
            return;
        /* NOLINTEND(clang-analyzer-security.ArrayBound) */
    }
}

static void choose_default_chunks(struct ht_storage_layout *storage)
{
    const struct ht_layout *layout = &storage->layout;
    const int z_axis = ht_layout_get_array_axis(layout, HT_FRAMES);
    if (z_axis >= 0)
        set_block_length(storage, z_axis, CHUNK_ELEMENTS / VOLUME_CHUNK_SIDE / VOLUME_CHUNK_SIDE);
    const int64_t depth = count_block_elements(storage);
    const int64_t side = depth > 4 ? VOLUME_CHUNK_SIDE : depth > 1 ? CHUNK_SIDE / 2 : CHUNK_SIDE;
    set_block_length(storage, layout->row_axis, side);
    set_block_length(storage, layout->col_axis, layout->row_axis < 0 ? CHUNK_ELEMENTS : side);
    if (count_block_elements(storage) >= SMALL_CHUNK_ELEMENTS)
        return;
    grow_block(storage, layout->col_axis, CHUNK_ELEMENTS);
    grow_block(storage, layout->row_axis, CHUNK_ELEMENTS);
    if (count_block_elements(storage) < SMALL_CHUNK_ELEMENTS)
        stack_frames(storage);
}

void ht_storage_layout_choose_chunks(struct ht_storage_layout *storage,
                                     const struct ht_write_options *options)
{
    const struct ht_layout *layout = &storage->layout;
    const int64_t *lengths = options->chunk_shape;
    const bool is_per_axis = options->chunk_rank == layout->rank && layout->rank != 2;
    for (int axis = 0; axis < layout->rank; axis++)
        set_block_length(storage, axis, is_per_axis ? lengths[axis] : 1);
    if (is_per_axis)
        return;
    if (!lengths[0] && !lengths[1]) {
        choose_default_chunks(storage);
        return;
    }
    const int64_t rows = lengths[0] ? lengths[0] : CHUNK_SIDE;
    const int64_t cols = lengths[1] ? lengths[1] : CHUNK_SIDE;
    if (options->chunk_rank == 1)
        set_block_length(storage, ht_layout_get_array_axis(layout, HT_FRAMES), rows);
    set_block_length(storage, layout->row_axis, rows);
    set_block_length(storage, layout->col_axis,
                     layout->row_axis < 0 ? ht_min(rows, INT32_MAX) * ht_min(cols, INT32_MAX)
                                          : cols);
}

/* Bands are row-major. In a file that is not, they need a minimum thickness to write long byte
 * ranges. */
static void choose_min_run(struct ht_storage_layout *storage)
{
    const struct ht_layout *layout = &storage->layout;
    for (int axis = layout->rank - 1; axis > layout->col_axis; axis--) {
        const int64_t bytes = axis == layout->row_axis ? ROWS_RUN_BYTES : FRAMES_RUN_BYTES;
        grow_block(storage, axis, bytes / (int64_t)ht_dtype_get_size(storage->dtype));
    }
}

/* Has no codecs for a compression that HDF5 lacks. */
static struct ht_codec_chain create_codec_chain(const struct ht_output_spec *spec)
{
    static const enum ht_codec_kind compressors[] = {
        [HT_GZIP] = HT_CODEC_ZLIB, [HT_ZSTD] = HT_CODEC_ZSTD, [HT_LZ4] = HT_CODEC_LZ4};
    const struct ht_write_options *options = &spec->options;
    if (options->compression == HT_UNCOMPRESSED || options->compression > HT_LZ4)
        return (struct ht_codec_chain){};
    struct ht_codec_chain chain = ht_codec_chain_create_compressor(
        compressors[options->compression], options->level, ht_dtype_get_size(spec->dtype));
    /* The fast encoder compresses single bytes much worse. */
    chain.codecs[1].parameters[1] = options->compression == HT_GZIP && options->is_default_level &&
                                    ht_dtype_get_size(spec->dtype) > 1;
    return chain;
}

int ht_storage_layout_init(struct ht_storage_layout *storage, const struct ht_output_spec *spec,
                           struct ht_error *err)
{
    const struct ht_write_options *options = &spec->options;
    const bool is_chunking_requested = options->compression != HT_UNCOMPRESSED ||
                                       options->chunk_shape[0] || options->chunk_shape[1];
    if (options->chunk_rank > 2 && options->chunk_rank != spec->layout.rank)
        return ht_fail(err, HT_USAGE,
                       "--chunks has %d sizes, but needs %d: one for each axis of the output",
                       options->chunk_rank, spec->layout.rank);
    *storage = (struct ht_storage_layout){
        .layout = spec->layout,
        .dtype = spec->dtype,
        .is_chunked = is_chunking_requested &&
                      ht_shape_count_elements(ht_layout_get_shape(&spec->layout)) > 0,
        .codecs = create_codec_chain(spec)};
    for (int axis = 0; axis < spec->layout.rank; axis++)
        storage->block_dims[axis] = 1;
    if (storage->is_chunked)
        ht_storage_layout_choose_chunks(storage, options);
    else
        choose_min_run(storage);
    return HT_OK;
}

int ht_storage_layout_check(const struct ht_storage_layout *storage, struct ht_error *err)
{
    const struct ht_layout *layout = &storage->layout;
    if (ht_storage_layout_get_block_bytes(storage) > MAX_CHUNK_BYTES)
        return ht_fail(err, HT_USAGE, "a chunk of %s exceeds the limit of %s; use smaller --chunks",
                       ht_format_size((double)ht_storage_layout_get_block_bytes(storage)).text,
                       ht_format_size(MAX_CHUNK_BYTES).text);
    if (storage->has_pyramid && layout->rank < 2)
        return ht_fail(err, HT_USAGE, "--pyramid needs an array of at least 2 axes");
    for (int axis = layout->rank - 2; storage->has_pyramid && axis < layout->rank; axis++)
        if (storage->block_dims[axis] % 2 && storage->block_dims[axis] < layout->dims[axis])
            return ht_fail(err, HT_USAGE, "--pyramid needs even --chunks along the last two axes");
    return HT_OK;
}

struct ht_shape ht_storage_layout_get_block_shape(const struct ht_storage_layout *storage)
{
    return ht_layout_get_block_shape(&storage->layout, storage->block_dims);
}

int64_t ht_storage_layout_get_block_bytes(const struct ht_storage_layout *storage)
{
    return count_block_elements(storage) * (int64_t)ht_dtype_get_size(storage->dtype);
}

int64_t ht_storage_layout_get_total_bytes(const struct ht_storage_layout *storage)
{
    int64_t bytes = (int64_t)ht_dtype_get_size(storage->dtype);
    for (int axis = 0; axis < storage->layout.rank; axis++)
        bytes *= ht_round_up(storage->layout.dims[axis],
                             storage->is_chunked ? storage->block_dims[axis] : 1);
    return bytes;
}

size_t ht_get_max_encoded_chunk_bytes(const struct ht_storage_layout *storage)
{
    return ht_codec_chain_get_max_encoded_bytes(&storage->codecs,
                                                (size_t)ht_storage_layout_get_block_bytes(storage));
}

/* Sets the chunk's interval along one axis from an index in it. */
static void set_chunk_interval(const struct ht_storage_layout *storage, int axis, int64_t index,
                               struct ht_hyperslab *chunk)
{
    if (axis < 0)
        return;
    chunk->start[axis] = index - index % storage->block_dims[axis];
    chunk->count[axis] =
        ht_min(storage->block_dims[axis], storage->layout.dims[axis] - chunk->start[axis]);
}

void ht_storage_layout_locate_chunk(const struct ht_storage_layout *storage,
                                    struct ht_region region, struct ht_hyperslab *chunk)
{
    const struct ht_layout *layout = &storage->layout;
    set_chunk_interval(storage, layout->row_axis, region.rows.start, chunk);
    set_chunk_interval(storage, layout->col_axis, region.cols.start, chunk);
    /* `stride` counts the frames that one index of the current axis has within the outer chunks. */
    int64_t frame = region.frames.start, stride = ht_layout_get_shape(layout).frames;
    int axes[HT_MAX_RANK];
    for (int i = ht_layout_get_frame_axes(layout, axes) - 1; i >= 0; i--) {
        stride /= layout->dims[axes[i]];
        set_chunk_interval(storage, axes[i], frame / stride, chunk);
        frame -= chunk->start[axes[i]] * stride;
        stride *= chunk->count[axes[i]];
    }
}

static struct ht_interval get_chunk_interval(const struct ht_storage_layout *storage, int axis,
                                             const int64_t *origin)
{
    if (axis < 0)
        return (struct ht_interval){0, 1};
    return (struct ht_interval){
        origin[axis], ht_min(storage->block_dims[axis], storage->layout.dims[axis] - origin[axis])};
}

struct ht_region ht_storage_layout_get_chunk_region(const struct ht_storage_layout *storage,
                                                    const int64_t *origin)
{
    const struct ht_layout *layout = &storage->layout;
    struct ht_interval frames = {0, ht_layout_get_shape(layout).frames};
    int axes[HT_MAX_RANK];
    for (int i = ht_layout_get_frame_axes(layout, axes) - 1; i >= 0; i--) {
        const int64_t stride = frames.count / layout->dims[axes[i]];
        frames.start += origin[axes[i]] * stride;
        frames.count = get_chunk_interval(storage, axes[i], origin).count * stride;
    }
    return (struct ht_region){frames, get_chunk_interval(storage, layout->row_axis, origin),
                              get_chunk_interval(storage, layout->col_axis, origin)};
}
