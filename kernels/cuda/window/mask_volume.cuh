/* A mask of several frames. A block applies the kernel of window/mask_any.cuh to the tile of each
 * frame in turn. */
#ifndef HT_KERNELS_CUDA_WINDOW_MASK_VOLUME_CUH
#define HT_KERNELS_CUDA_WINDOW_MASK_VOLUME_CUH

#include <memory>
#include <new>

#include "kernels/cuda/volume.cuh"
#include "kernels/cuda/window/mask_any.cuh"

namespace ht
{

template <typename T> struct VolumeMask {
    const T *d_weights;
    int pitch;
    const uint64_t *nonzero; /* in device memory */
    ht_axis z;
    T z_pad;
    Volumes volumes;
};

/* Like load_values, for a frame of constant padding. */
template <typename Policy, typename T>
__device__ __noinline__ bool load_padding_frame(const Policy &policy, Tile tile, T z_pad, T *values,
                                                int pitch)
{
    const auto &in = policy.in;
    bool has_missing = false;
    for (int i = threadIdx.x; i < tile.rows * tile.cols; i += blockDim.x) {
        const int row = i / tile.cols, col = i % tile.cols;
        const T elements[] = {in.get_col_offset(tile.x + col) == HT_PADDING   ? in.x_pad
                              : in.get_row_offset(tile.y + row) == HT_PADDING ? in.y_pad
                                                                              : z_pad};
        T mapped[1];
        has_missing |= policy.map_input(elements, mapped);
        values[row * pitch + col] = mapped[0];
    }
    return has_missing;
}

/* The nested sums of HT_PASS_MASK, which continue from one frame to the next. */
template <typename Combination, typename T, int OUTPUTS> struct MaskSums {
    T partials[OUTPUTS], group[OUTPUTS], total[OUTPUTS];
    int row_count = 0, partial_count = 0; /* in `partials` and in `group` */

    __device__ __forceinline__ MaskSums()
    {
#pragma unroll
        for (int i = 0; i < OUTPUTS; i++)
            partials[i] = group[i] = total[i] = Combination::get_identity();
    }

    static __device__ __forceinline__ void flush_sums(T (&from)[OUTPUTS], T (&to)[OUTPUTS])
    {
#pragma unroll
        for (int i = 0; i < OUTPUTS; i++) {
            to[i] = Combination::combine_partials(to[i], from[i]);
            from[i] = Combination::get_identity();
        }
    }

    __device__ __forceinline__ void finish_row(int rows_per_partial)
    {
        if (++row_count < rows_per_partial)
            return;
        row_count = 0;
        flush_sums(partials, group);
        if (++partial_count % HT_TAP_BLOCK == 0)
            flush_sums(group, total);
    }
};

/* `centres` is `policy`, with an input view that starts at the output's first frame. */
template <typename Combination, typename Policy, typename T = typename Policy::Value>
__global__ void __launch_bounds__(MASK_THREADS, 2)
    volume_mask_kernel(const __grid_constant__ Policy policy,
                       const __grid_constant__ Policy centres,
                       const __grid_constant__ VolumeMask<T> mask, const ht_shape tiles)
{
    using Shape = MaskTile<T>;
    if (policy.can_skip_kernel())
        return;
    const int mask_rows = policy.in.y_axis.size, mask_cols = policy.in.x_axis.size;
    const int rows = blockDim.x / THREADS_PER_ROW, pitch = Shape::get_pitch(mask_cols);
    const int row = threadIdx.x % rows, col = threadIdx.x / rows * Shape::outputs;
    const int rows_per_partial = max(1, HT_TAP_BLOCK / mask_cols);
    T *values = get_shared_memory<T>(), *own = values + row * pitch + col;
    for_each_tile(tiles, [&](int64_t frame, int64_t tile_row, int64_t tile_col) {
        const Position first =
            get_output_position(policy, frame, tile_row * rows, tile_col * Shape::cols);
        const int64_t volume = frame / mask.volumes.depth;
        const int64_t front =
            mask.volumes.outputs.start + frame - volume * mask.volumes.depth - mask.z.before;
        Tile tile = get_input_tile(policy, first, rows, Shape::cols);
        MaskSums<Combination, T, Shape::outputs> sums;
        bool has_missing = false;
#pragma unroll 1
        for (int z = 0; z < mask.z.size; z++) {
            if (z > 0)
                __syncthreads(); /* the previous frame has been read */
            tile.frame = mask.volumes.get_input_frame(mask.z, volume, front + z);
            has_missing |=
                tile.frame == HT_PADDING
                    ? __syncthreads_or(load_padding_frame(policy, tile, mask.z_pad, values, pitch))
                    : load_values<5, Shape::cols + HT_MAX_MASK - 1>(policy, tile, values, pitch);
#pragma unroll 1
            for (int y = 0; y < mask_rows && row + mask_rows <= tile.rows; y++) {
                add_row<Combination>(sums.partials, own + y * pitch, mask, z * mask_rows + y);
                sums.finish_row(rows_per_partial);
            }
        }
        sums.flush_sums(sums.partials, sums.group);
        sums.flush_sums(sums.group, sums.total);
        store_tile(centres, first, has_missing, sums.total, own, pitch);
    });
}

template <typename Combination, typename Policy, typename T = typename Policy::Value>
void launch_volume_mask(Launch &launch, const ht_pass &pass, const Policy &policy)
{
    const Volumes volumes(pass, policy.in.view.region.frames, policy.out.region.frames);
    const int row_count = pass.z.size * pass.y.size, pitch = get_mask_pitch<T>(pass);
    const std::unique_ptr<T[]> h_weights(new (std::nothrow) T[row_count * pitch]);
    const std::unique_ptr<uint64_t[]> h_nonzero(new (std::nothrow) uint64_t[row_count]);
    if (!launch.check_status(h_weights && h_nonzero ? cudaSuccess : cudaErrorMemoryAllocation))
        return;
    pack_mask_rows(pass, row_count, h_weights.get(), h_nonzero.get());
    const Scratch weights(launch, h_weights.get(), row_count * pitch * sizeof(T));
    const Scratch nonzero(launch, h_nonzero.get(), row_count * sizeof(uint64_t));
    const VolumeMask<T> mask = {(const T *)weights.data,        pitch,
                                (const uint64_t *)nonzero.data, pass.z,
                                cast_value<T>(pass.z.pad),      volumes};
    Policy centres = policy;
    centres.in.view.data = policy.in.view.get_row(
        volumes.first_input +
            ht_interval_get_offset(volumes.inputs, volumes.depth, volumes.outputs.start),
        0);
    launch_mask_tiles(launch, volume_mask_kernel<Combination, Policy>, policy, centres, mask);
}

} // namespace ht
#endif
