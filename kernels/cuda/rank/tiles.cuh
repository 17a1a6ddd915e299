/* Three-dimensional tiles of sort keys. A block processes one tile at a time, in shared memory or,
 * if that is too small, in device memory of its own. */
#ifndef HT_KERNELS_CUDA_RANK_TILES_CUH
#define HT_KERNELS_CUDA_RANK_TILES_CUH

#include "kernels/cuda/rank/launchers.cuh"
#include "kernels/cuda/window/rank_policy.cuh"

namespace ht
{

/* The output's frames in each volume, and its rows and columns. */
inline ht_shape get_volume_shape(const ht_pass &pass, const ht_array_view &out)
{
    ht_shape shape = ht_region_get_shape(out.region);
    if (ht_pass_filters_z(&pass))
        shape.frames = ht_min(shape.frames, pass.z.length);
    return shape;
}

/* The outputs of one tile. */
template <typename T> struct OutputTile {
    int64_t frame, y, x; /* of the first, in the array */
    int frames, rows, cols;
    T *corner;
};

template <typename T> struct Tiling {
    using Key = typename RankPolicy<T>::Value;

    RankPolicy<T> policy; /* its input holds the elements whose missing values are kept */
    PaddedVolume<T> source;
    ht_rank_tile tile;
    ht_shape shape, counts; /* of a volume's outputs, and of its tiles */
    int64_t tile_count;

    Tiling(const RankPolicy<T> &policy, const ht_pass &pass, const ht_array_view &in,
           const ht_array_view &out, const ht_rank_tile &tile)
        : policy(policy), source(pass, in), tile(tile), shape(get_volume_shape(pass, out)),
          counts{ht_ceil_div(shape.frames, tile.outputs[HT_FRAMES]),
                 ht_ceil_div(shape.rows, tile.outputs[HT_ROWS]),
                 ht_ceil_div(shape.cols, tile.outputs[HT_COLS])},
          tile_count(out.region.frames.count / shape.frames * ht_shape_count_elements(counts))
    {
        if (!ht_pass_filters_z(&pass))
            source.z_axis.before = 0;
    }

    unsigned get_block_count() const
    {
        return (unsigned)ht_min(tile_count, INT32_MAX);
    }

    __device__ OutputTile<T> get_outputs(int64_t index) const
    {
        const int64_t line = index / counts.cols, slab = line / counts.rows;
        const int64_t volume = slab / counts.frames;
        const int64_t col = (index - line * counts.cols) * tile.outputs[HT_COLS];
        const int64_t row = (line - slab * counts.rows) * tile.outputs[HT_ROWS];
        const int64_t z = (slab - volume * counts.frames) * tile.outputs[HT_FRAMES];
        const int64_t frame = volume * shape.frames + z;
        const ht_region &region = policy.out.region;
        return {region.frames.start + frame,
                region.rows.start + row,
                region.cols.start + col,
                (int)ht_min(tile.outputs[HT_FRAMES], shape.frames - z),
                (int)ht_min(tile.outputs[HT_ROWS], shape.rows - row),
                (int)ht_min(tile.outputs[HT_COLS], shape.cols - col),
                policy.out.get_row(frame, row) + col};
    }

    /* Calls work(outputs) for each tile of this block. */
    template <typename Work> __device__ __forceinline__ void for_each_tile(Work work) const
    {
        for (int64_t index = blockIdx.x; index < tile_count; index += gridDim.x) {
            work(get_outputs(index));
            __syncthreads(); /* the next tile reuses the memory */
        }
    }

    __device__ T *get_output(const OutputTile<T> &outputs, int z, int y, int x) const
    {
        return outputs.corner + z * policy.out.frame_stride + y * policy.out.row_stride + x;
    }

    __device__ T read_centre(const OutputTile<T> &outputs, int z, int y, int x) const
    {
        const Padded<T> &in = policy.in;
        const ht_region &region = in.view.region;
        const T *row = in.view.get_row(
            ht_interval_get_offset(region.frames, source.z_axis.length, outputs.frame + z),
            ht_interval_get_offset(region.rows, in.y_axis.length, outputs.y + y));
        return row[ht_interval_get_offset(region.cols, in.x_axis.length, outputs.x + x)];
    }

    /* The coordinates must be those of an output. */
    __device__ __forceinline__ void store_key(const OutputTile<T> &outputs, int z, int y, int x,
                                              Key key, bool may_be_missing) const
    {
        if (may_be_missing && policy.keeps_missing &&
            policy.is_missing(read_centre(outputs, z, y, x)))
            key = policy.get_missing_key();
        *get_output(outputs, z, y, x) = policy.decode_key(key);
    }
};

/* Visits the elements of a box in C order, each thread at intervals of the block's size. */
struct Cursor {
    int z, y, x;
    int z_step, y_step, x_step, rows, cols;

    __device__ Cursor(int rows, int cols)
        : z(threadIdx.x / cols / rows), y(threadIdx.x / cols % rows), x(threadIdx.x % cols),
          z_step(blockDim.x / cols / rows), y_step(blockDim.x / cols % rows),
          x_step(blockDim.x % cols), rows(rows), cols(cols)
    {
    }

    __device__ __forceinline__ void advance()
    {
        x += x_step;
        y += y_step + (x >= cols);
        z += z_step + (y >= rows);
        x -= x >= cols ? cols : 0;
        y -= y >= rows ? rows : 0;
    }
};

/* Calls use(index, cursor, key) for each input of the tile, and synchronizes the block. Returns
 * true if one is missing. */
template <typename T, typename Use>
__device__ __forceinline__ bool load_tile(const Tiling<T> &tiling, const OutputTile<T> &outputs,
                                          Use use)
{
    constexpr int batch_size = 8; /* loads in flight */
    const PaddedVolume<T> &source = tiling.source;
    const int rows = tiling.tile.outputs[HT_ROWS] + source.y_axis.size - 1;
    const int cols = tiling.tile.strides[HT_ROWS];
    const int count = tiling.tile.element_count, threads = blockDim.x;
    const int frames = tiling.tile.outputs[HT_FRAMES] + source.z_axis.size - 1;
    const int64_t y = outputs.y - source.y_axis.before, x = outputs.x - source.x_axis.before;
    const int64_t first_frame = source.get_frame_offset(outputs.frame, -source.z_axis.before);
    const int64_t z = frames > 1 ? outputs.frame % source.z_axis.length - source.z_axis.before : 0;
    const bool is_interior = source.contains_rows(y, rows) && source.contains_cols(x, cols) &&
                             z >= 0 && (frames == 1 || z + frames <= source.z_axis.length) &&
                             first_frame != HT_PADDING &&
                             first_frame + frames <= source.view.region.frames.count;
    bool has_missing = false;
    const auto use_element = [&](int index, const Cursor &cursor, T element) {
        const auto key = tiling.policy.encode_key(element);
        has_missing |= tiling.policy.is_missing_key(key);
        use(index, cursor, key);
    };
    Cursor cursor(rows, cols);
    int index = threadIdx.x;
    if (is_interior) {
        const T *corner = source.get_address(first_frame, y, x);
        for (; index < count; index += batch_size * threads) {
            T elements[batch_size];
            Cursor ahead = cursor;
#pragma unroll
            for (int i = 0; i < batch_size; i++, ahead.advance())
                elements[i] = index + i * threads < count
                                  ? __ldg(corner + ahead.z * source.view.frame_stride +
                                          ahead.y * source.view.row_stride + ahead.x)
                                  : 0;
#pragma unroll
            for (int i = 0; i < batch_size; i++, cursor.advance())
                if (index + i * threads < count)
                    use_element(index + i * threads, cursor, elements[i]);
        }
    }
#pragma unroll 1
    for (; index < count; index += threads, cursor.advance())
        use_element(index, cursor,
                    source.get_element(
                        source.get_frame_offset(outputs.frame, cursor.z - source.z_axis.before),
                        y + cursor.y, x + cursor.x));
    return __syncthreads_or(has_missing);
}

/* A block's memory for its tile. */
struct Workspace {
    char *d_memory; /* of all blocks; nullptr if it lies in shared memory, from `shared_offset` */
    size_t bytes, shared_offset;

    template <typename Item> __device__ Item *get_items() const
    {
        return (Item *)(d_memory ? d_memory + blockIdx.x * bytes
                                 : get_shared_memory<char>() + shared_offset);
    }
};

/* Enqueues kernel(tiling, workspace, argument). It has `reserved_bytes` of shared memory for its
 * own use, and a workspace of `bytes`. */
template <typename T, typename Argument>
void launch_with_workspace(Launch &launch, void (*kernel)(Tiling<T>, Workspace, Argument),
                           int threads, size_t reserved_bytes, size_t bytes,
                           const Tiling<T> &tiling, const Argument &argument)
{
    constexpr size_t max_device_bytes = 512 << 20;
    bytes = ht_round_up(bytes, sizeof(uint4));
    if (reserved_bytes + bytes <= launch.device.shared_bytes) {
        launch.enqueue_kernel(kernel, tiling.get_block_count(), threads, reserved_bytes + bytes,
                              tiling, Workspace{nullptr, bytes, reserved_bytes}, argument);
        return;
    }
    const int64_t blocks = ht_clamp(
        max_device_bytes / bytes, 1,
        ht_min(tiling.tile_count, launch.count_resident_blocks(kernel, threads, reserved_bytes)));
    const Scratch memory(launch, blocks * bytes);
    launch.enqueue_kernel(kernel, (unsigned)blocks, threads, reserved_bytes, tiling,
                          Workspace{(char *)memory.data, bytes, 0}, argument);
}

/* Returns the best tile of up to `max_elements` inputs, in a size that divides the output evenly.
 */
inline ht_rank_tile choose_tile(const ht_pass &pass, const ht_array_view &out,
                                ht_ordinal_costs costs, size_t max_elements)
{
    const ht_shape shape = get_volume_shape(pass, out);
    const ht_rank_tile tile = ht_choose_ordinal_tile(&pass, shape, costs, (int)max_elements);
    return ht_balance_rank_tile(&pass, &tile, shape, costs.col_multiple);
}

inline double count_inputs_per_output(const ht_rank_tile &tile)
{
    return (double)tile.element_count / tile.outputs[0] / tile.outputs[1] / tile.outputs[2];
}

} // namespace ht
#endif
