/* What the kernels that filter z have in common. */
#ifndef HT_KERNELS_CUDA_VOLUME_CUH
#define HT_KERNELS_CUDA_VOLUME_CUH

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/tile.cuh"

namespace ht
{

/* The frames of a pass's views, as `count` volumes with the same interval along z. */
struct Volumes {
    int64_t count, depth;
    ht_interval inputs, outputs; /* along z */
    int64_t first_input;         /* the offset in the input view of the first volume's `inputs` */

    Volumes(const ht_pass &pass, ht_interval in_frames, ht_interval out_frames)
        : count(ht_ceil_div(out_frames.count, pass.z.length)), depth(pass.z.length)
    {
        const int64_t first = ht_get_volume_start(out_frames.start, depth);
        first_input = ht_max(0, first - in_frames.start);
        inputs = {in_frames.start + first_input - first, ht_min(in_frames.count, depth)};
        outputs = {out_frames.start - first, ht_min(out_frames.count, depth)};
    }

    /* Returns the offset in the input view of a position along z, or HT_PADDING. */
    __device__ int64_t get_input_frame(const ht_axis &z, int64_t volume, int64_t position) const
    {
        const int64_t offset = ht_map_edge_offset(&z, inputs, position);
        return offset == HT_PADDING ? offset : first_input + volume * depth + offset;
    }

    /* The same for a position from `inputs.start` up to get_unmapped_end(). */
    __device__ int64_t get_unmapped_frame(int64_t volume, int64_t position) const
    {
        return first_input + volume * depth + position - inputs.start;
    }

    __device__ int64_t get_unmapped_end() const
    {
        return ht_min(ht_interval_get_end(inputs), depth);
    }

    /* Returns the offset in the output view of an index along z. */
    __device__ int64_t get_output_frame(int64_t volume, int64_t z) const
    {
        return volume * depth + z - outputs.start;
    }
};

/* Returns the input elements at the indices of `out`. */
inline ht_array_view crop_to_output(const ht_pass &pass, const ht_array_view &in,
                                    const ht_array_view &out)
{
    return ht_view_crop(&in, {0, pass.y.length, pass.x.length, pass.z.length}, out.region);
}

/* All three axes in one kernel. Returns false, with nothing enqueued, if it lacks the window. */
bool launch_fused_volume(Launch &, const ht_pass &, const ht_array_view &in,
                         const ht_array_view &out);

} // namespace ht
#endif
