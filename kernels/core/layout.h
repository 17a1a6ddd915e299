/* The mapping of an array of any rank to frames, rows and columns. */
#ifndef HT_KERNELS_CORE_LAYOUT_H
#define HT_KERNELS_CORE_LAYOUT_H

#include "kernels/core/region.h"
#include "kernels/core/status.h"

enum { HT_MAX_RANK = 32 };

/* How the storage order of an array differs from frames of rows of columns. A zeroed order means
 * that it does not. */
struct ht_axis_order {
    bool is_column_major;        /* the row axis is stored inside the column axis */
    int64_t inner_frames;        /* the number of frames that are interleaved by line */
    bool is_element_interleaved; /* they are interleaved by element instead */
    /* The number of volumes whose stack axes are stored inside the z axis. If it exceeds 1, frames
     * are not numbered in storage order. It is 0 without a z axis. */
    int64_t inner_volumes;
};

/* The axes other than the row and column axes index the frames. The z axis, if there is one, is
 * the innermost index; the stack axes follow in C order. */
struct ht_layout {
    int rank;
    int64_t dims[HT_MAX_RANK];
    int row_axis, col_axis; /* a vector has row_axis -1 */
    int z_axis;             /* valid only if ht_layout_has_z */
    enum ht_filtered_axes filtered_axes;
};

static inline bool ht_layout_has_z(const struct ht_layout *layout)
{
    return layout->filtered_axes >= HT_FILTER_Z;
}

static inline bool ht_layout_is_frame_axis(const struct ht_layout *layout, int axis)
{
    return axis != layout->row_axis && axis != layout->col_axis;
}

/* `axes` holds 1 to 3 filtered axes, negative from the end: x; y, x; or z, y, x. nullptr selects
 * the last `axis_count`, and a count of 0 the last two, or the only one. A sole filtered axis
 * becomes the columns, the rows or z, whichever keeps the storage order. */
int ht_layout_init_axes(struct ht_layout *layout, int rank, const int64_t *dims, int axis_count,
                        const int *axes, struct ht_error *error);
/* Stores the `axes` from which ht_layout_init_axes gives this layout, and returns their count. */
int ht_layout_get_filtered_axes(const struct ht_layout *layout, int axes[3]);
/* The array's axis for an ht_region_axis, or -1. For HT_FRAMES it is the z axis. */
int ht_layout_get_array_axis(const struct ht_layout *layout, int region_axis);
/* Stores the axes that index the frames, innermost first, and returns their count. */
int ht_layout_get_frame_axes(const struct ht_layout *layout, int axes[HT_MAX_RANK]);

/* `axes` holds the row and column axes, negative from the end; nullptr means the last two. */
int ht_layout_init(struct ht_layout *layout, int rank, const int64_t *dims, const int *axes,
                   struct ht_error *error);
struct ht_shape ht_layout_get_shape(const struct ht_layout *layout);
struct ht_axis_order ht_layout_get_axis_order(const struct ht_layout *layout);

/* The smallest shape whose multiples split no block of `block_dims`, such as a chunk. */
struct ht_shape ht_layout_get_block_shape(const struct ht_layout *layout,
                                          const int64_t *block_dims);

/* For example, "12x39x144". */
void ht_layout_format_dims(const struct ht_layout *layout, char *text, size_t capacity);

/* A hyperslab of the array, and the location of its elements in memory. */
struct ht_hyperslab {
    int64_t start[HT_MAX_RANK], count[HT_MAX_RANK];
    char *data;
    int64_t strides[HT_MAX_RANK]; /* in bytes */
};

/* Describes as many frames of `view` as form one hyperslab, starting at its frame `frame`, and
 * returns their count. Up to rank 3 that is all of them. The view's region must not wrap. */
int64_t ht_layout_get_hyperslab(const struct ht_layout *layout, const struct ht_array_view *view,
                                int64_t frame, struct ht_hyperslab *slab);

/* Byte strides of a C-order array. */
void ht_compute_dense_strides(int rank, const int64_t *dims, size_t element_bytes,
                              int64_t *strides);

/* Copies an array of shape `count` between any byte strides, on the calling thread. */
void ht_copy_strided(int rank, const int64_t *count, size_t element_bytes, char *to,
                     const int64_t *to_strides, const char *from, const int64_t *from_strides);

#endif
