/* The two directions of wide.cuh. Each maps threads to lines and groups so that a warp's accesses
 * coalesce, and reads and writes groups in global memory. The results along x are stored in an
 * intermediate array. All lanes of a warp take part in every read and write. */
#ifndef HT_CUDA_WINDOW_LINES_CUH
#define HT_CUDA_WINDOW_LINES_CUH

#include "kernels/cuda/window/group.cuh"

namespace ht
{

constexpr int WIDE_WARPS = 8, WIDE_THREADS = WIDE_WARPS * WARP;

/* The input rows, reduced along x for the output's column groups. */
template <typename T> struct Intermediate {
    T *d_elements;
    int *d_has_missing;
    Groups across;
    int64_t rows;        /* per frame, including the padding row if there is one */
    int64_t padding_row; /* replaces every row offset that is HT_PADDING */

    __host__ __device__ int64_t count_cols() const
    {
        return across.count * GROUP;
    }
};

/* The line and group of a thread. Either may be out of range. */
struct GroupIndex {
    int64_t line, group;
};

/* Lines are the rows of all frames. A warp processes 32 groups of one row, and transposes elements
 * through shared memory between the lane that loads or stores them and the lane that reduces
 * them. */
template <typename Policy> struct AlongX {
    using Value = typename Policy::Value;
    static constexpr bool has_line_per_lane = false;
    static constexpr int warp_elements = WARP * GROUP, warp_slots = WARP * (GROUP + 1);
    static constexpr size_t shared_bytes = WIDE_WARPS * warp_slots * sizeof(Value);

    Policy policy;
    Intermediate<Value> intermediate;

    int64_t count_lines() const
    {
        return policy.out.region.frames.count * intermediate.rows;
    }

    /* One unused slot after each group avoids bank conflicts. */
    static __device__ Value &get_slot(int element)
    {
        return get_shared_memory<Value>()[threadIdx.x / WARP * warp_slots + element +
                                          element / GROUP];
    }

    /* Element i is at column x + 32 i. */
    __device__ __forceinline__ void load_elements(int64_t line, int64_t x,
                                                  typename Policy::Element (&elements)[GROUP]) const
    {
        const auto &in = policy.in;
        const int64_t frame = line / intermediate.rows, row = line % intermediate.rows;
        const bool is_padding = row == in.view.region.rows.count;
        if (!is_padding && in.contains_cols(x - threadIdx.x % WARP, warp_elements)) {
            const auto *from = in.view.get_row(frame, row) + (x - in.view.region.cols.start);
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                elements[i] = __ldg(from + i * WARP);
            return;
        }
        typename Policy::Element padded[GROUP];
#pragma unroll 2
        for (int i = 0; i < GROUP; i++)
            padded[i] = in.get_element_at_offsets(frame, is_padding ? (int64_t)HT_PADDING : row,
                                                  in.get_col_offset(x + i * WARP));
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            elements[i] = padded[i];
    }

    __device__ __forceinline__ void read_group(GroupIndex index, int first,
                                               Value (&values)[GROUP]) const
    {
        const int lane = threadIdx.x % WARP;
        const int64_t left = intermediate.across.origin + (index.group - lane) * GROUP;
        typename Policy::Element elements[GROUP];
        load_elements(index.line, left - policy.in.x_axis.before + first + lane, elements);
        if (__any_sync(ALL_LANES, policy.map_input(elements, values)) &&
            !*intermediate.d_has_missing)
            *intermediate.d_has_missing = 1;
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            get_slot(i * WARP + lane) = values[i];
        __syncwarp();
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            values[i] = get_slot(lane * GROUP + i);
        __syncwarp();
    }

    __device__ __forceinline__ void write_group(GroupIndex index,
                                                const Value (&results)[GROUP]) const
    {
        const int lane = threadIdx.x % WARP;
        const int64_t col = (index.group - lane) * GROUP + lane;
        Value *to = intermediate.d_elements + index.line * intermediate.count_cols() + col;
        const int left = (int)ht_min(intermediate.count_cols() - col, warp_elements);
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            get_slot(lane * GROUP + i) = results[i];
        __syncwarp();
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            if (i * WARP < left)
                to[i * WARP] = get_slot(i * WARP + lane);
        __syncwarp();
    }
};

/* Lines are the columns of all frames. A warp processes the same group in 32 columns. */
template <typename Policy> struct AlongY {
    using Value = typename Policy::Value;
    static constexpr bool has_line_per_lane = true;
    static constexpr size_t shared_bytes = 0;

    Policy policy;
    Intermediate<Value> intermediate;
    Groups down;

    int64_t count_lines() const
    {
        return policy.out.region.frames.count * intermediate.count_cols();
    }

    __device__ Position get_top_position(GroupIndex index) const
    {
        return {index.line / intermediate.count_cols(), down.origin + index.group * GROUP,
                intermediate.across.origin + index.line % intermediate.count_cols()};
    }

    __device__ __forceinline__ void read_group(GroupIndex index, int first,
                                               Value (&elements)[GROUP]) const
    {
        const Position top = get_top_position(index);
        const int64_t y = top.y - policy.in.y_axis.before + first,
                      stride = intermediate.count_cols();
        const Value *from = intermediate.d_elements + top.frame * intermediate.rows * stride +
                            (top.x - intermediate.across.origin);
        if (policy.in.contains_rows(y, GROUP)) {
            from += (y - policy.in.view.region.rows.start) * stride;
#pragma unroll
            for (int i = 0; i < GROUP; i++, from += stride)
                elements[i] = __ldg(from);
            return;
        }
        const int64_t offset = policy.in.get_row_offset(y + threadIdx.x % GROUP);
        const int64_t own_row = offset == HT_PADDING ? intermediate.padding_row : offset;
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            elements[i] = __ldg(from + __shfl_sync(ALL_LANES, own_row, i) * stride);
    }

    __device__ __forceinline__ void write_group(GroupIndex index,
                                                const Value (&results)[GROUP]) const
    {
        store_column(policy, get_top_position(index), *intermediate.d_has_missing, results);
    }
};

} // namespace ht
#endif
