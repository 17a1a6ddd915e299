/* The kernel for small windows. A block loads a tile, and each thread computes a strip of outputs
 * down one column, so that windows share rows in registers. Adjacent threads always access adjacent
 * elements.
 *
 * A Window has `max_rows`, `max_cols`, `is_fixed` (true if it always has that size) and
 *
 *     apply_window(policy, elements, has_missing, store)
 *
 * where elements(row, col) is relative to the corner of the strip's first window, and store(row,
 * results) stores an array of results from that row of the strip downwards. */
#ifndef HT_CUDA_WINDOW_STENCIL_CUH
#define HT_CUDA_WINDOW_STENCIL_CUH

#include "kernels/cuda/window/load.cuh"
#include "kernels/cuda/window/store.cuh"

namespace ht
{

constexpr int STENCIL_ROWS = 32, STENCIL_COLS = 128;
constexpr int STRIP = 16; /* outputs per thread */
constexpr int STENCIL_THREADS = STENCIL_ROWS / STRIP * STENCIL_COLS;

template <int SIZE> struct SquareWindow {
    static constexpr int max_rows = SIZE, max_cols = SIZE;
    static constexpr bool is_fixed = true;
};

inline bool is_square(const ht_pass &pass, int size)
{
    return pass.y.size == size && pass.x.size == size;
}

template <typename Window> constexpr int stencil_pitch = STENCIL_COLS + Window::max_cols - 1;

template <typename T, int PITCH> struct TileElements {
    const T *corner;

    __device__ T operator()(int row, int col) const
    {
        return corner[row * PITCH + col];
    }
};

/* Like load_values, but whole tiles of a fixed window have a compile-time shape. */
template <typename Window, typename Policy>
__device__ __forceinline__ bool load_stencil(const Policy &policy, Tile tile,
                                             typename Policy::Value *values)
{
    constexpr int rows = STENCIL_ROWS + Window::max_rows - 1, pitch = stencil_pitch<Window>;
    constexpr int warps = STENCIL_THREADS / WARP, down = (rows + warps - 1) / warps;
    [[maybe_unused]] const Tile whole = {tile.frame, tile.y, tile.x, rows, pitch};
    if constexpr (!Window::is_fixed)
        return load_values<(down + 1) / 2, pitch>(policy, tile, values, pitch);
    else
        return __syncthreads_or(
            tile.rows < rows || needs_padding(policy, tile)
                ? load_padded_tile(policy, tile, values, pitch)
                : load_inner_tile<down, pitch>(policy, whole, warps, values, pitch));
}

template <typename Policy, typename Window>
__device__ __forceinline__ void filter_tile(const Policy &policy, const Window &window,
                                            Position first)
{
    using Value = typename Policy::Value;
    constexpr int pitch = stencil_pitch<Window>;
    Value *values = get_shared_memory<Value>();
    const Tile tile = get_input_tile(policy, first, STENCIL_ROWS, STENCIL_COLS);
    const bool has_missing = load_stencil<Window>(policy, tile, values);

    const int top = threadIdx.x / STENCIL_COLS * STRIP, col = threadIdx.x % STENCIL_COLS;
    if (top + policy.in.y_axis.size > tile.rows)
        return;
    const TileElements<Value, pitch> elements = {values + top * pitch + col};
    window.apply_window(policy, elements, has_missing, [&](int row, const auto &results) {
        store_column(policy, {first.frame, first.y + top + row, first.x + col}, has_missing,
                     results);
    });
}

template <typename Policy, typename Window>
__global__ void __launch_bounds__(STENCIL_THREADS, sizeof(typename Policy::Value) == 4 ? 4 : 2)
    stencil_kernel(const __grid_constant__ Policy policy, const __grid_constant__ Window window,
                   const ht_shape tiles)
{
    if (policy.can_skip_kernel())
        return;
    for_each_tile(tiles, [&](int64_t frame, int64_t row, int64_t col) {
        filter_tile(policy, window,
                    get_output_position(policy, frame, row * STENCIL_ROWS, col * STENCIL_COLS));
        __syncthreads(); /* the next tile reuses the shared memory */
    });
}

template <typename Policy, typename Window>
void launch_stencil(Launch &launch, const Policy &policy, const Window &window)
{
    const ht_shape tiles = count_tiles(policy.out.region, STENCIL_ROWS, STENCIL_COLS);
    const size_t elements = (STENCIL_ROWS + policy.in.y_axis.size - 1) * stencil_pitch<Window>;
    launch.enqueue_kernel(stencil_kernel<Policy, Window>,
                          make_grid(tiles, policy.get_max_blocks(launch.device)), STENCIL_THREADS,
                          elements * sizeof(typename Policy::Value), policy, window, tiles);
}

} // namespace ht
#endif
