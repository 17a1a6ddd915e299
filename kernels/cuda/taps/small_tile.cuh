/* Float32 taps of up to 17 along x and y, on a tile of 48 x 64 outputs in shared memory. Each
 * thread computes 16 results along one input row, and then 12 along one column of those. */
#ifndef HT_KERNELS_CUDA_TAPS_SMALL_TILE_CUH
#define HT_KERNELS_CUDA_TAPS_SMALL_TILE_CUH

#include "kernels/cuda/taps/convolve.cuh"
#include "kernels/cuda/taps/shared_tile.cuh"

namespace ht::small_tile
{

constexpr int THREADS = 256, MAX_TAPS = 17, PACK = Pack<float>::size;
constexpr int TILE_ROWS = 48, TILE_COLS = 64, RESULTS = TILE_ROWS * TILE_COLS / THREADS;
constexpr int INPUT_ROWS = TILE_ROWS + MAX_TAPS - 1, INPUT_COLS = TILE_COLS + MAX_TAPS - 1;
constexpr int INPUT_PITCH = get_pitch<float>(INPUT_COLS), ROW_PITCH = get_pitch<float>(TILE_COLS);
constexpr int STAGE_STRIDE = INPUT_ROWS * INPUT_PITCH, BUFFER_STRIDE = INPUT_ROWS * ROW_PITCH;
static_assert(INPUT_ROWS * TILE_COLS == THREADS * CHUNK);

/* For loading, each input row has four threads, whose packs are LOAD_STEP columns apart. */
constexpr int LOADERS_PER_ROW = THREADS / INPUT_ROWS, LOAD_STEP = LOADERS_PER_ROW * PACK;
constexpr int PACKS_PER_THREAD = INPUT_COLS / LOAD_STEP;
static_assert(INPUT_COLS % LOAD_STEP == 0);

template <int STAGES> struct Buffers {
    alignas(16) float inputs[STAGES][INPUT_ROWS][INPUT_PITCH];
    alignas(16) float rows[2][INPUT_ROWS][ROW_PITCH]; /* filtered along x */
};

/* One thread's elements in the first of `inputs` and in the first of `rows`. */
struct ThreadAddresses {
    const float *input_chunk, *column;
    float *row_chunk;

    template <int STAGES>
    __device__ __forceinline__ explicit ThreadAddresses(Buffers<STAGES> &shared)
    {
        const int row = threadIdx.x % INPUT_ROWS, col = threadIdx.x / INPUT_ROWS * CHUNK;
        input_chunk = keep_shared_address(&shared.inputs[0][row][col]);
        row_chunk = keep_shared_address(&shared.rows[0][row][col]);
        column = keep_shared_address(
            &shared.rows[0][threadIdx.x / TILE_COLS * RESULTS][threadIdx.x % TILE_COLS]);
    }
};

/* `map_input` is applied to each element as it is read. */
template <typename Map>
__device__ __forceinline__ void filter_along_x(int tap_count, const float *taps, const float *from,
                                               float *to, Map map_input)
{
    Sums<float> sums;
    initialize_sums(sums);
    dispatch_constant<1, MAX_TAPS, 1>(tap_count, [&](auto known) {
        constexpr int size = decltype(known)::value;
        add_unrolled_taps<size, count_aligning_cols(size)>(sums, LineCursor<float>{from}, taps,
                                                           map_input);
    });
#pragma unroll
    for (int i = 0; i < CHUNK; i += PACK)
        *reinterpret_cast<Pack<float> *>(to +
                                         i) = {{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}};
}

__device__ __forceinline__ void filter_along_y(int tap_count, const float *taps,
                                               const float *column, float (&sums)[RESULTS])
{
    dispatch_constant<1, MAX_TAPS, 1>(tap_count, [&](auto known) {
        constexpr int size = decltype(known)::value;
#pragma unroll
        for (int row = 0; row < RESULTS + size - 1; row++) {
            const float element = column[row * ROW_PITCH];
#pragma unroll
            for (int i = 0; i < RESULTS; i++)
                if (const int tap = row - i; tap >= 0 && tap < size)
                    sums[i] = fma(taps[tap], element, tap > 0 ? sums[i] : -0.0f);
        }
    });
}

} // namespace ht::small_tile
#endif
