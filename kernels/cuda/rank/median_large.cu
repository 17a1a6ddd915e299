/* Any rank of a rectangle, at a cost almost independent of the window size.
 *
 * A block sorts its whole tile once. A subset of the tile is then a bit set indexed by rank. A
 * window's set is the intersection of the sets of its rows and of its columns, and its result is
 * the set bit of the requested rank. Missing values are in no set. */
#include <cub/block/block_radix_sort.cuh>

#include "kernels/cuda/rank/median.cuh"
#include "kernels/cuda/window/load.cuh"
#include "kernels/cuda/window/rank_policy.cuh"
#include "kernels/cuda/window/store.cuh"

namespace ht
{
namespace
{

constexpr int THREADS = 256, KEYS_PER_THREAD = 8, TILE_ELEMENTS = THREADS * KEYS_PER_THREAD;
constexpr int OUTPUT_COLS = WARP, MAX_COLS = OUTPUT_COLS + MAX_RECTANGLE_SIDE - 1;
constexpr int MAX_ROWS = TILE_ELEMENTS / OUTPUT_COLS;
constexpr int SET_WORDS = TILE_ELEMENTS / 32;

/* Padded by one uint4, so that adjacent threads read their sets from different banks. */
struct alignas(16) Set {
    unsigned words[SET_WORDS + 4];
};

template <typename Key> struct Workspace {
    using Sort = cub::BlockRadixSort<Key, THREADS, KEYS_PER_THREAD, uint16_t>;
    struct Sets {
        Set of_rows[MAX_ROWS], of_cols[MAX_COLS];
    };

    Key keys[TILE_ELEMENTS]; /* in tile order, then sorted */
    union {
        typename Sort::TempStorage sorting;
        Sets sets;
    };
};

/* Sorts the keys, and sets the ranks of the valid elements in the set of each row and column. */
template <typename Policy, typename Key>
__device__ __forceinline__ void rank_elements(const Policy &policy, Tile tile,
                                              Workspace<Key> &workspace)
{
    const int count = tile.rows * tile.cols;
    Key keys[KEYS_PER_THREAD];
    uint16_t elements[KEYS_PER_THREAD];
#pragma unroll
    for (int i = 0; i < KEYS_PER_THREAD; i++) {
        elements[i] = i * THREADS + threadIdx.x;
        keys[i] = elements[i] < count ? workspace.keys[elements[i]] : Policy::highest;
    }
    typename Workspace<Key>::Sort(workspace.sorting).SortBlockedToStriped(keys, elements);
    __syncthreads();

    uint4 *sets = reinterpret_cast<uint4 *>(&workspace.sets);
    for (unsigned i = threadIdx.x; i < sizeof workspace.sets / sizeof(uint4); i += THREADS)
        sets[i] = {};
    __syncthreads();
#pragma unroll
    for (int i = 0; i < KEYS_PER_THREAD; i++) {
        const unsigned rank = i * THREADS + threadIdx.x, bit = 1U << rank % 32;
        workspace.keys[rank] = keys[i];
        if (elements[i] >= count || policy.is_missing_key(keys[i]))
            continue;
        atomicOr(&workspace.sets.of_rows[elements[i] / tile.cols].words[rank / 32], bit);
        atomicOr(&workspace.sets.of_cols[elements[i] % tile.cols].words[rank / 32], bit);
    }
    __syncthreads();
}

/* Replaces word `word` of each line's set by the union over `size` lines, starting at that line. */
__device__ void widen_sets(Set *sets, int lines, int size, int word)
{
    unsigned window = 0;
    for (int line = 0; line < size - 1; line++)
        window |= sets[line].words[word];
    for (int line = 0; line + size <= lines; line++) {
        window |= sets[line + size - 1].words[word];
        const unsigned outgoing = sets[line].words[word];
        sets[line].words[word] = window;
        window ^= outgoing;
    }
}

/* One window's set. */
struct Members {
    const Set &rows, &cols;

    __device__ unsigned get_word(int index) const
    {
        return rows.words[index] & cols.words[index];
    }

    __device__ int count_in_four(int first_word) const
    {
        const uint4 a = *reinterpret_cast<const uint4 *>(rows.words + first_word);
        const uint4 b = *reinterpret_cast<const uint4 *>(cols.words + first_word);
        return __popc(a.x & b.x) + __popc(a.y & b.y) + __popc(a.z & b.z) + __popc(a.w & b.w);
    }

    __device__ int count_members() const
    {
        int total = 0;
        for (int first = 0; first < SET_WORDS; first += 4)
            total += count_in_four(first);
        return total;
    }

    /* Returns the rank of the member that has `below` smaller members. */
    __device__ int find_member(int below) const
    {
        int index = 0;
        for (int passed; (passed = count_in_four(index)) <= below; index += 4)
            below -= passed;
        for (int passed; (passed = __popc(get_word(index))) <= below; index++)
            below -= passed;
        unsigned bits = get_word(index);
        for (; below > 0; below--)
            bits &= bits - 1;
        return index * 32 + __ffs(bits) - 1;
    }
};

template <typename Policy>
__device__ __forceinline__ void filter_tile(const Policy &policy, Position first, int max_rows)
{
    using Key = typename Policy::Value;
    auto &workspace = *get_shared_memory<Workspace<Key>>();
    const int window_rows = policy.in.y_axis.size, window_cols = policy.in.x_axis.size;
    const Tile tile = get_input_tile(policy, first, max_rows, OUTPUT_COLS);
    const bool has_missing = load_values<4, MAX_COLS>(policy, tile, workspace.keys, tile.cols);
    rank_elements(policy, tile, workspace);
    if (threadIdx.x < SET_WORDS)
        widen_sets(workspace.sets.of_rows, tile.rows, window_rows, threadIdx.x);
    else if (threadIdx.x < 2 * SET_WORDS)
        widen_sets(workspace.sets.of_cols, tile.cols, window_cols, threadIdx.x - SET_WORDS);
    __syncthreads();

    const int col = threadIdx.x % WARP, full = window_rows * window_cols;
    for (int row = threadIdx.x / WARP; row + window_rows <= tile.rows; row += THREADS / WARP) {
        const Members members = {workspace.sets.of_rows[row], workspace.sets.of_cols[col]};
        const int valid = has_missing ? members.count_members() : full;
        const int rank = has_missing ? policy.get_rank(valid) : policy.full_rank;
        const Key median[] = {rank >= 0 ? workspace.keys[members.find_member(rank)]
                                        : policy.get_missing_key()};
        store_column(policy, {first.frame, first.y + row, first.x + col}, has_missing, median);
    }
    __syncthreads(); /* the next tile reuses the shared memory */
}

template <typename Policy>
__global__ void __launch_bounds__(THREADS, 4)
    large_median_kernel(const __grid_constant__ Policy policy, const int rows, const ht_shape tiles)
{
    for_each_tile(tiles, [&](int64_t frame, int64_t row, int64_t col) {
        filter_tile(policy, get_output_position(policy, frame, row * rows, col * OUTPUT_COLS),
                    rows);
    });
}

} // namespace

void launch_large_median(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                         const ht_array_view &out)
{
    const int rows = TILE_ELEMENTS / (OUTPUT_COLS + pass.x.size - 1) - (pass.y.size - 1);
    const ht_shape tiles = count_tiles(out.region, rows, OUTPUT_COLS);
    dispatch_rank_policy(pass, in, out, [&](auto policy) {
        using Policy = decltype(policy);
        launch.enqueue_kernel(large_median_kernel<Policy>, make_grid(tiles), THREADS,
                              sizeof(Workspace<typename Policy::Value>), policy, rows, tiles);
    });
}

} // namespace ht
