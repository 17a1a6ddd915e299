/* Minimum and maximum of a footprint or of a box with a z axis, as sweeps over a tile. A sweep sets
 * each element of an array to the largest key at a few offsets, and ignores where rows end.
 *
 * A box widens the tile along each axis in turn. A footprint uses Horner's scheme: the rows of its
 * longest chords are combined, widened by the difference from the next length, combined with the
 * rows of that length, and so on. */
#include <vector>

#include "kernels/cuda/rank/tiles.cuh"

namespace ht
{
namespace
{

constexpr int THREADS = 512, FAN_IN = 5;
constexpr ht_ordinal_costs costs = {.row = 8, .tile = 2000, .col_multiple = WARP};
/* Up to this many inputs for each output, a tile is faster in shared than in device memory. */
constexpr double MAX_BOX_OVERHEAD = 6, MAX_FOOTPRINT_OVERHEAD = 64;

/* A sweep is its element count, its destination, its source count and its sources. Destinations and
 * sources are indices into the workspace. */
struct Sweeps {
    const int *d_words;
    int sweep_count, result;
    bool checks_centres; /* even in a tile without missing values */
};

/* The inputs come first in the workspace. Partial results alternate between two arrays. */
struct SweepBuilder {
    std::vector<int> words, sources;
    int sweep_count = 0, partial = 0, spare = 0, workspace_count = 0;

    void add_sweep(int count)
    {
        words.insert(words.end(), {count, spare, (int)sources.size()});
        words.insert(words.end(), sources.begin(), sources.end());
        workspace_count = (int)ht_max(workspace_count, spare + count);
        sources.clear();
        std::swap(partial, spare);
        sweep_count++;
    }

    /* Prepares `count` extrema of `width` partial results, `stride` apart. The last sweep's sources
     * are left in `sources`. */
    void widen_partial(int width, int stride, int count)
    {
        for (int size = 1;; size *= FAN_IN) {
            const int grown = (int)ht_min(width, size * FAN_IN);
            for (int shift = 0; shift < grown; shift += size)
                sources.push_back(partial + (int)ht_min(shift, grown - size) * stride);
            if (grown == width)
                return;
            add_sweep(count + (width - grown) * stride);
        }
    }

    SweepBuilder(const ht_pass &pass, const ht_rank_tile &tile)
        : spare(tile.element_count), workspace_count(tile.element_count)
    {
        int count = tile.element_count;
        if (!pass.footprint) {
            for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
                if (tile.window[axis] > 1) {
                    count -= (tile.window[axis] - 1) * tile.strides[axis];
                    widen_partial(tile.window[axis], tile.strides[axis], count);
                    add_sweep(count);
                }
            return;
        }
        count -= ht_get_window_span(&tile) - 1;
        const ht_chord *chord = pass.footprint->chords, *end = chord + pass.footprint->chord_count;
        partial = spare + count + chord->length - 1;
        for (int length = chord->length;;) {
            for (; chord < end && chord->length == length; chord++)
                sources.push_back(ht_get_tile_index(&tile, chord->z, chord->y, chord->x));
            add_sweep(count + length - 1);
            if (length == 1)
                return;
            const int next_length = chord < end ? chord->length : 1;
            widen_partial(length - next_length + 1, 1, count + next_length - 1);
            length = next_length;
        }
    }
};

template <typename Key>
__device__ __forceinline__ void run_sweep(Key *keys, int count, int destination, const int *sources,
                                          int source_count)
{
    constexpr int batch_size = 4;
    for (int first = threadIdx.x; first < count; first += batch_size * THREADS) {
        Key best[batch_size];
        int indices[batch_size];
#pragma unroll
        for (int i = 0; i < batch_size; i++) {
            indices[i] = min(first + i * THREADS, count - 1);
            best[i] = keys[__ldg(sources) + indices[i]];
        }
        for (int source = 1; source < source_count; source++) {
            const Key *from = keys + __ldg(sources + source);
#pragma unroll
            for (int i = 0; i < batch_size; i++)
                best[i] = max(best[i], from[indices[i]]);
        }
#pragma unroll
        for (int i = 0; i < batch_size; i++)
            if (first + i * THREADS < count)
                keys[destination + indices[i]] = best[i];
    }
}

template <typename T>
__global__ void __launch_bounds__(THREADS, 2)
    sweeps_kernel(const __grid_constant__ Tiling<T> tiling, const Workspace workspace,
                  const Sweeps sweeps)
{
    using Key = typename Tiling<T>::Key;
    Key *keys = workspace.get_items<Key>();
    tiling.for_each_tile([&](const OutputTile<T> &outputs) {
        const bool has_missing =
            load_tile(tiling, outputs, [&](int i, const Cursor &, Key key) { keys[i] = key; });
        const int *words = sweeps.d_words;
        for (int sweep = 0; sweep < sweeps.sweep_count; sweep++, words += 3 + __ldg(words + 2)) {
            run_sweep(keys, __ldg(words), __ldg(words + 1), words + 3, __ldg(words + 2));
            __syncthreads();
        }
        for (Cursor at(outputs.rows, outputs.cols); at.z < outputs.frames; at.advance())
            tiling.store_key(
                outputs, at.z, at.y, at.x,
                keys[sweeps.result + ht_get_tile_index(&tiling.tile, at.z, at.y, at.x)],
                has_missing || sweeps.checks_centres);
    });
}

/* Returns the tile in shared memory, or one with no elements if that would be too inefficient. A
 * smaller tile lets one block load while another computes. */
ht_rank_tile choose_shared_tile(const Launch &launch, const ht_pass &pass, const ht_array_view &out)
{
    const size_t capacity = launch.device.shared_bytes / ht_dtype_get_size(pass.dtype);
    const double max_overhead = pass.footprint ? MAX_FOOTPRINT_OVERHEAD : MAX_BOX_OVERHEAD;
    for (size_t elements = capacity / 6; elements <= capacity; elements += elements / 4) {
        if ((size_t)ht_pass_count_window_elements(&pass) > elements)
            continue;
        const ht_rank_tile tile = choose_tile(pass, out, costs, elements);
        if (count_inputs_per_output(tile) <= max_overhead * elements / (capacity / 2) &&
            (size_t)SweepBuilder(pass, tile).workspace_count <= capacity - sizeof(uint4))
            return tile;
    }
    return {};
}

/* Filters `source`, and keeps the missing values of `in`. */
void launch_sweeps(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                   const ht_array_view &source, const ht_array_view &out)
{
    ht_rank_tile tile = choose_shared_tile(launch, pass, out);
    if (tile.element_count == 0)
        tile = choose_tile(pass, out, costs, ht_get_max_tile_elements(&pass));
    const SweepBuilder builder(pass, tile);
    const Scratch words(launch, builder.words.data(), builder.words.size() * sizeof(int));
    const Sweeps sweeps = {(const int *)words.data, builder.sweep_count, builder.partial,
                           source.data != in.data};
    dispatch_rank_policy(pass, in, out, [&]<typename T>(const RankPolicy<T> &policy) {
        launch_with_workspace(launch, sweeps_kernel<T>, THREADS, 0,
                              builder.workspace_count * sizeof(T),
                              Tiling<T>(policy, pass, source, out, tile), sweeps);
    });
}

} // namespace

/* A large box is filtered frame by frame into scratch, and then along z. */
void launch_tiled_extremum(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                           const ht_array_view &out)
{
    if (pass.footprint || pass.y.size * pass.x.size == 1 ||
        choose_shared_tile(launch, pass, out).element_count > 0)
        return launch_sweeps(launch, pass, in, in, out);
    const ht_region region = {in.region.frames, out.region.rows, out.region.cols};
    const Scratch memory(launch, ht_region_count_elements(region) * ht_dtype_get_size(pass.dtype));
    const ht_array_view frames = ht_view_make_dense(memory.data, pass.dtype, region);
    ht_pass within_frames = pass, along_z = pass;
    within_frames.keeps_missing = false;
    within_frames.z.size = along_z.y.size = along_z.x.size = 1;
    within_frames.z.before = along_z.y.before = along_z.x.before = 0;
    launch_extremum(launch, within_frames, in, frames);
    launch_sweeps(launch, along_z, in, frames, out);
}

} // namespace ht
