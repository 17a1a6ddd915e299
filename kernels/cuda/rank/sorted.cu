/* Any rank of a small window of any shape. A thread sorts each of its windows in registers. */
#include "kernels/cuda/rank/sort.cuh"
#include "kernels/cuda/rank/tiles.cuh"

namespace ht
{
namespace
{

constexpr int THREADS = 256, MAX_MEMBERS = 64;
constexpr size_t TILE_BYTES = 40 << 10;
constexpr ht_ordinal_costs costs = {.row = 8, .tile = 2000, .col_multiple = WARP};

struct Members {
    int offsets[MAX_MEMBERS]; /* into the tile */
};

template <typename T, int CAPACITY>
__global__ void __launch_bounds__(THREADS, 2)
    sorted_windows_kernel(const __grid_constant__ Tiling<T> tiling,
                          const __grid_constant__ Members members)
{
    using Key = typename Tiling<T>::Key;
    const RankPolicy<T> &policy = tiling.policy;
    Key *tile_keys = get_shared_memory<Key>();
    tiling.for_each_tile([&](const OutputTile<T> &outputs) {
        const bool has_missing = load_tile(
            tiling, outputs, [&](int index, const Cursor &, Key key) { tile_keys[index] = key; });
        for (Cursor at(outputs.rows, outputs.cols); at.z < outputs.frames; at.advance()) {
            const Key *corner = tile_keys + ht_get_tile_index(&tiling.tile, at.z, at.y, at.x);
            Key keys[CAPACITY];
#pragma unroll
            for (int i = 0; i < CAPACITY; i++)
                keys[i] = i < policy.member_count ? corner[members.offsets[i]] : policy.highest;
            int rank = policy.full_rank;
            if (has_missing) {
                int valid_count = 0;
#pragma unroll
                for (int i = 0; i < CAPACITY; i++)
                    valid_count += keys[i] != policy.highest;
                rank = policy.get_rank(valid_count);
            }
            sort_keys(keys);
            Key result = policy.highest;
#pragma unroll
            for (int i = 0; i < CAPACITY; i++)
                result = i == rank ? keys[i] : result;
            tiling.store_key(outputs, at.z, at.y, at.x, result, has_missing);
        }
    });
}

} // namespace

/* The limit on the bounding box leaves room for a tile of several windows. */
bool fits_registers(const ht_pass &pass)
{
    const size_t key_bytes = ht_dtype_get_size(pass.dtype);
    return ht_pass_count_members(&pass) * key_bytes <= MAX_MEMBERS * sizeof(float) &&
           4 * ht_pass_count_window_elements(&pass) * key_bytes <= TILE_BYTES;
}

void launch_sorted_windows(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                           const ht_array_view &out)
{
    const size_t key_bytes = ht_dtype_get_size(pass.dtype);
    const ht_rank_tile tile = choose_tile(pass, out, costs, TILE_BYTES / key_bytes);
    Members members = {};
    int count = 0;
    for (int i = 0; i < ht_pass_count_chords(&pass); i++) {
        const ht_chord chord = ht_pass_get_chord(&pass, i);
        for (int x = chord.x; x < chord.x + chord.length; x++)
            members.offsets[count++] = ht_get_tile_index(&tile, chord.z, chord.y, x);
    }
    dispatch_rank_policy(pass, in, out, [&]<typename T>(const RankPolicy<T> &policy) {
        const Tiling<T> tiling(policy, pass, in, out, tile);
        constexpr int max_capacity = MAX_MEMBERS * sizeof(float) / sizeof(T);
        const auto kernel = count <= 8    ? sorted_windows_kernel<T, 8>
                            : count <= 16 ? sorted_windows_kernel<T, 16>
                            : count <= 32 ? sorted_windows_kernel<T, 32>
                                          : sorted_windows_kernel<T, max_capacity>;
        launch.enqueue_kernel(kernel, tiling.get_block_count(), THREADS,
                              tile.element_count * key_bytes, tiling, members);
    });
}

} // namespace ht
