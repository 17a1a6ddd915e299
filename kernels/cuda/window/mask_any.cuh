/* A mask of any size. A block loads a tile, and each thread computes several adjacent outputs of
 * one row, which reuse each element read from shared memory.
 *
 * A Combination has get_identity(), accumulate_element(partial, weight, element) and
 * combine_partials(a, b). */
#ifndef HT_CUDA_WINDOW_MASK_ANY_CUH
#define HT_CUDA_WINDOW_MASK_ANY_CUH

#include "kernels/cuda/window/load.cuh"
#include "kernels/cuda/window/store.cuh"

namespace ht
{

constexpr int MASK_THREADS = 256, THREADS_PER_ROW = 4;
constexpr int UNROLLED_TAPS = 16; /* of one mask row */

/* The block size, at most MASK_THREADS, determines the number of tile rows. */
template <typename T> struct MaskTile {
    static constexpr int pack = Pack<T>::size;
    static constexpr int outputs = 4 * pack; /* per thread */
    static constexpr int cols = THREADS_PER_ROW * outputs;

    /* Returns an odd number of packs, so that threads in adjacent rows use different banks. */
    static __host__ __device__ int get_pitch(int mask_cols)
    {
        return ((cols + mask_cols + pack - 1) / pack | 1) * pack;
    }
};

template <typename T> __device__ __forceinline__ void read_pack(const T *from, T *elements)
{
    const Pack<T> pack = *reinterpret_cast<const Pack<T> *>(from);
#pragma unroll
    for (int i = 0; i < Pack<T>::size; i++)
        elements[i] = pack.elements[i];
}

/* The mask in device memory. Each row starts on a pack boundary. */
template <typename T> struct GeneralMask {
    const T *d_weights;
    int pitch;
    uint64_t nonzero[HT_MAX_MASK]; /* one bit per weight of each row */
};

template <typename Combination, typename T, int OUTPUTS>
__device__ __forceinline__ void add_weight(T (&partials)[OUTPUTS], T weight, const T *elements)
{
#pragma unroll
    for (int i = 0; i < OUTPUTS; i++)
        partials[i] = Combination::accumulate_element(partials[i], weight, elements[i]);
}

/* Accumulates those of UNROLLED_TAPS weights whose bits are set in `nonzero`. */
template <typename Combination, typename T, int OUTPUTS>
__device__ __forceinline__ void add_unrolled_taps(T (&partials)[OUTPUTS], const T *row,
                                                  const T *d_weights, unsigned nonzero)
{
    constexpr int pack = Pack<T>::size, whole_pack = (1 << pack) - 1;
    T elements[OUTPUTS + UNROLLED_TAPS];
#pragma unroll
    for (int i = 0; i < OUTPUTS; i += pack)
        read_pack(row + i, elements + i);
#pragma unroll
    for (int first = 0; first < UNROLLED_TAPS; first += pack) {
        if (nonzero >> first == 0)
            break;
        T weights[pack];
        read_pack(d_weights + first, weights);
        read_pack(row + OUTPUTS + first, elements + OUTPUTS + first);
        if ((nonzero >> first & whole_pack) == whole_pack) {
#pragma unroll
            for (int tap = 0; tap < pack; tap++)
                add_weight<Combination>(partials, weights[tap], elements + first + tap);
            continue;
        }
#pragma unroll
        for (int tap = 0; tap < pack; tap++)
            if (nonzero >> (first + tap) & 1)
                add_weight<Combination>(partials, weights[tap], elements + first + tap);
    }
}

template <typename Combination, typename T, int OUTPUTS, typename Mask>
__device__ __forceinline__ void add_row(T (&partials)[OUTPUTS], const T *elements, const Mask &mask,
                                        int row)
{
    const T *d_weights = mask.d_weights + row * mask.pitch;
#pragma unroll 1
    for (uint64_t remaining_bits = mask.nonzero[row]; remaining_bits;
         remaining_bits >>= UNROLLED_TAPS) {
        add_unrolled_taps<Combination>(partials, elements, d_weights,
                                       remaining_bits % (1 << UNROLLED_TAPS));
        elements += UNROLLED_TAPS;
        d_weights += UNROLLED_TAPS;
    }
}

template <typename Combination, typename T, int OUTPUTS>
__device__ __forceinline__ void apply_mask(T (&results)[OUTPUTS], const T *corner, int pitch,
                                           const GeneralMask<T> &mask, int rows, int cols)
{
    const int rows_per_partial = max(1, HT_TAP_BLOCK / cols);
#pragma unroll
    for (T &result : results)
        result = Combination::get_identity();
    for (int row = 0; row < rows;) {
        T partials[OUTPUTS];
#pragma unroll
        for (T &partial : partials)
            partial = Combination::get_identity();
#pragma unroll 1
        for (const int end = min(row + rows_per_partial, rows); row < end; row++)
            add_row<Combination>(partials, corner + row * pitch, mask, row);
#pragma unroll
        for (int i = 0; i < OUTPUTS; i++)
            results[i] = Combination::combine_partials(results[i], partials[i]);
    }
}

/* Threads compute results along rows but store them along columns, so that a warp's stores
 * coalesce. They transpose them through the tile's shared memory. */
template <typename Policy, typename T, int OUTPUTS>
__device__ __forceinline__ void store_tile(const Policy &policy, Position first, bool has_missing,
                                           T (&results)[OUTPUTS], T *own, int pitch)
{
    constexpr int cols = MaskTile<T>::cols, pack = Pack<T>::size;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < OUTPUTS; i += pack) {
        Pack<T> result_pack;
#pragma unroll
        for (int j = 0; j < pack; j++)
            result_pack.elements[j] = results[i + j];
        *reinterpret_cast<Pack<T> *>(own + i) = result_pack;
    }
    __syncthreads();
    const int top = threadIdx.x / cols * OUTPUTS, col = threadIdx.x % cols;
#pragma unroll
    for (int i = 0; i < OUTPUTS; i++)
        results[i] = get_shared_memory<T>()[(top + i) * pitch + col];
    store_column(policy, {first.frame, first.y + top, first.x + col}, has_missing, results);
    __syncthreads(); /* the next tile reuses the shared memory */
}

template <typename Combination, typename Policy, typename T = typename Policy::Value>
__global__ void __launch_bounds__(MASK_THREADS, 3)
    general_mask_kernel(const __grid_constant__ Policy policy,
                        const __grid_constant__ GeneralMask<T> mask, const ht_shape tiles)
{
    using Shape = MaskTile<T>;
    if (policy.can_skip_kernel())
        return;
    const int mask_rows = policy.in.y_axis.size, mask_cols = policy.in.x_axis.size;
    const int rows = blockDim.x / THREADS_PER_ROW, pitch = Shape::get_pitch(mask_cols);
    const int row = threadIdx.x % rows, col = threadIdx.x / rows * Shape::outputs;
    T *values = get_shared_memory<T>(), *own = values + row * pitch + col;
    for_each_tile(tiles, [&](int64_t frame, int64_t tile_row, int64_t tile_col) {
        const Position first =
            get_output_position(policy, frame, tile_row * rows, tile_col * Shape::cols);
        const Tile tile = get_input_tile(policy, first, rows, Shape::cols);
        const bool has_missing =
            load_values<5, Shape::cols + HT_MAX_MASK - 1>(policy, tile, values, pitch);
        T results[Shape::outputs] = {};
        if (row + mask_rows <= tile.rows)
            apply_mask<Combination>(results, own, pitch, mask, mask_rows, mask_cols);
        store_tile(policy, first, has_missing, results, own, pitch);
    });
}

template <typename T> int get_mask_pitch(const ht_pass &pass)
{
    return (int)ht_round_up(pass.x.size, Pack<T>::size);
}

/* Fills the weights and `nonzero` bits of a GeneralMask. */
template <typename T>
void pack_mask_rows(const ht_pass &pass, int row_count, T *h_weights, uint64_t *nonzero)
{
    const int cols = pass.x.size, pitch = get_mask_pitch<T>(pass);
    for (int row = 0; row < row_count; row++) {
        nonzero[row] = 0;
        for (int col = 0; col < pitch; col++) {
            const T weight = col < cols ? ((const T *)pass.mask.rounded)[row * cols + col] : 0;
            h_weights[row * pitch + col] = weight;
            nonzero[row] |= uint64_t{weight != 0} << col;
        }
    }
}

/* The kernel takes `policy`, `arguments` and the tile counts. */
template <typename Kernel, typename Policy, typename... Arguments>
void launch_mask_tiles(Launch &launch, Kernel kernel, const Policy &policy,
                       const Arguments &...arguments)
{
    using T = typename Policy::Value;
    const size_t row_bytes = MaskTile<T>::get_pitch(policy.in.x_axis.size) * sizeof(T);
    const auto shared_bytes = [&](int rows) {
        return (rows + policy.in.y_axis.size - 1) * row_bytes;
    };
    /* 16 rows fit in every GPU's shared memory, and give each thread a whole column to store. */
    int rows = MASK_THREADS / THREADS_PER_ROW;
    while (rows > 16 && (shared_bytes(rows) > launch.device.shared_bytes ||
                         rows / 2 >= policy.out.region.rows.count))
        rows /= 2;
    const ht_shape tiles = count_tiles(policy.out.region, rows, MaskTile<T>::cols);
    launch.enqueue_kernel(kernel, make_grid(tiles, policy.get_max_blocks(launch.device)),
                          rows * THREADS_PER_ROW, shared_bytes(rows), policy, arguments..., tiles);
}

template <typename Combination, typename Policy, typename T = typename Policy::Value>
void launch_general_mask(Launch &launch, const ht_pass &pass, const Policy &policy)
{
    T h_weights[HT_MAX_MASK * (HT_MAX_MASK + Pack<T>::size)];
    GeneralMask<T> mask = {nullptr, get_mask_pitch<T>(pass), {}};
    pack_mask_rows(pass, pass.y.size, h_weights, mask.nonzero);
    const Scratch weights(launch, h_weights, pass.y.size * mask.pitch * sizeof(T));
    mask.d_weights = (const T *)weights.data;
    launch_mask_tiles(launch, general_mask_kernel<Combination, Policy>, policy, mask);
}

} // namespace ht
#endif
