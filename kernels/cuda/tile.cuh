/* Typed array views for kernels, with and without edge padding. */
#ifndef HT_CUDA_TILE_CUH
#define HT_CUDA_TILE_CUH

#include <type_traits>

#include "kernels/common/edge.h"

namespace ht
{

/* The elements of one 16-byte memory access. */
template <typename T> struct alignas(16) Pack {
    static constexpr int size = 16 / sizeof(T);
    T elements[size];
};

HT_INLINE bool is_pack_aligned(const void *address)
{
    return (uintptr_t)address % 16 == 0;
}

/* True if either is NaN, in one instruction. */
template <typename T> __device__ __forceinline__ bool are_unordered(T a, T b)
{
    return !((a < b) | (a >= b));
}

template <typename T, int COUNT> __device__ __forceinline__ bool has_nan(const T (&elements)[COUNT])
{
    bool found = false;
#pragma unroll
    for (int i = 0; i < COUNT; i += 2)
        found |= are_unordered(elements[i], elements[min(i + 1, COUNT - 1)]);
    return found;
}

/* A typed array view. Frame and row indices are relative to the start of `region`. */
template <typename T> struct View {
    T *data;
    ht_region region;
    int64_t row_stride, frame_stride;

    View() = default;
    explicit View(const ht_array_view &view)
        : data((T *)view.data), region(view.region), row_stride(view.row_stride),
          frame_stride(view.frame_stride)
    {
    }

    __host__ __device__ T *get_row(int64_t frame, int64_t row) const
    {
        return data + frame * frame_stride + row * row_stride;
    }
};

template <typename Element> Element cast_value(ht_value value)
{
    return std::is_floating_point_v<Element> ? (Element)value.real : (Element)value.i64;
}

/* The input of a pass: `Stored` elements read as `Element`, padded by the edge modes. Frame indices
 * are relative to the view; `y` and `x` are array coordinates and may be out of bounds. */
template <typename Element, typename Stored = Element> struct Padded {
    View<const Stored> view;
    ht_axis y_axis, x_axis;
    Element y_pad, x_pad;

    Padded() = default;
    Padded(const ht_pass &pass, const ht_array_view &in)
        : view(in), y_axis(pass.y), x_axis(pass.x), y_pad(cast_value<Element>(pass.y.pad)),
          x_pad(cast_value<Element>(pass.x.pad))
    {
    }

    /* Both return an offset into the view, or HT_PADDING. */
    __device__ int64_t get_row_offset(int64_t y) const
    {
        return ht_map_edge_offset(&y_axis, view.region.rows, y);
    }

    __device__ int64_t get_col_offset(int64_t x) const
    {
        return ht_map_edge_offset(&x_axis, view.region.cols, x);
    }

    __device__ Element get_element_at_offsets(int64_t frame, int64_t row, int64_t col) const
    {
        return col == HT_PADDING   ? x_pad
               : row == HT_PADDING ? y_pad
                                   : (Element)view.get_row(frame, row)[col];
    }

    __device__ Element get_element(int64_t frame, int64_t y, int64_t x) const
    {
        return get_element_at_offsets(frame, get_row_offset(y), get_col_offset(x));
    }

    /* True if the view contains `count` consecutive rows from `y`, without padding or wrapping. */
    __device__ bool contains_rows(int64_t y, int count) const
    {
        return y >= view.region.rows.start &&
               y + count <= ht_min(ht_interval_get_end(view.region.rows), y_axis.length);
    }

    __device__ bool contains_cols(int64_t x, int count) const
    {
        return x >= view.region.cols.start &&
               x + count <= ht_min(ht_interval_get_end(view.region.cols), x_axis.length);
    }

    /* The address of an element for which contains_rows and contains_cols are true. */
    __device__ const Stored *get_address(int64_t frame, int64_t y, int64_t x) const
    {
        return view.get_row(frame, y - view.region.rows.start) + (x - view.region.cols.start);
    }
};

/* The input of a pass that filters z. Frame offsets may then be HT_PADDING too. */
template <typename Element, typename Stored = Element>
struct PaddedVolume : Padded<Element, Stored> {
    ht_axis z_axis;
    Element z_pad;

    PaddedVolume() = default;
    PaddedVolume(const ht_pass &pass, const ht_array_view &in)
        : Padded<Element, Stored>(pass, in), z_axis(pass.z), z_pad(cast_value<Element>(pass.z.pad))
    {
        z_axis.size = ht_pass_get_depth(&pass);
    }

    /* For the position `shift` frames after the array's `frame`, in the volume of `frame`. */
    __device__ int64_t get_frame_offset(int64_t frame, int64_t shift) const
    {
        return ht_map_frame_offset(&z_axis, this->view.region.frames, frame, shift);
    }

    __device__ Element get_element_at_offsets(int64_t frame, int64_t row, int64_t col) const
    {
        return frame == HT_PADDING && row != HT_PADDING && col != HT_PADDING
                   ? z_pad
                   : Padded<Element, Stored>::get_element_at_offsets(frame, row, col);
    }

    __device__ Element get_element(int64_t frame_offset, int64_t y, int64_t x) const
    {
        return get_element_at_offsets(frame_offset, this->get_row_offset(y),
                                      this->get_col_offset(x));
    }
};

/* A rectangle of one frame, in the coordinates of Padded. */
struct Tile {
    int64_t frame, y, x;
    int rows, cols;
};

} // namespace ht
#endif
