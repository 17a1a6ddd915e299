/* The arithmetic of a plane fit, all in double.
 *
 * Each column of a window is summed first, over its rows in C order. The columns are then summed
 * from left to right, with fused multiply-adds like the rows. A sum runs over the valid elements,
 * of their weights times the powers of their offsets that its name gives. */
#ifndef HT_KERNELS_COMMON_PLANE_FIT_H
#define HT_KERNELS_COMMON_PLANE_FIT_H

#include <math.h>

#include "kernels/common/edge.h"
#include "kernels/graph/plane_fit.h"

/* The sums of a column. V is the element's value. Those with z come last, here and below. */
enum {
    HT_COLUMN_1,
    HT_COLUMN_Y,
    HT_COLUMN_YY,
    HT_COLUMN_V,
    HT_COLUMN_VY,
    HT_COLUMN_Z,
    HT_COLUMN_ZZ,
    HT_COLUMN_ZY,
    HT_COLUMN_VZ,
    HT_COLUMN_SUM_COUNT
};
/* The sums of a window. */
enum {
    HT_PLANE_1,
    HT_PLANE_X,
    HT_PLANE_XX,
    HT_PLANE_Y,
    HT_PLANE_YX,
    HT_PLANE_YY,
    HT_PLANE_V,
    HT_PLANE_VX,
    HT_PLANE_VY,
    HT_PLANE_Z,
    HT_PLANE_ZX,
    HT_PLANE_ZZ,
    HT_PLANE_ZY,
    HT_PLANE_VZ,
    HT_PLANE_SUM_COUNT
};

HT_INLINE bool ht_column_sum_has_value(int sum)
{
    return sum == HT_COLUMN_V || sum == HT_COLUMN_VY || sum == HT_COLUMN_VZ;
}

/* The factor of row (z, y) of the window in a sum of a column. */
HT_INLINE double ht_get_row_factor(const struct ht_plane_fit *fit, int sum, int z, int y)
{
    const int z_powers[] = {0, 0, 0, 0, 0, 1, 2, 1, 1}, y_powers[] = {0, 1, 2, 0, 1, 0, 0, 1, 0};
    const int depth = fit->axes[HT_FRAMES].size;
    return fit->tables[z_powers[sum] * depth + z] *
           fit->tables[3 * depth + y_powers[sum] * fit->axes[HT_ROWS].size + y];
}

/* A sum of a window is that of this sum of each column, times its entry of the factors below. */
HT_INLINE int ht_get_column_sum(int sum)
{
    const int columns[] = {0, 0, 0, 1, 1, 2, 3, 3, 4, 5, 5, 6, 7, 8};
    return columns[sum];
}

HT_INLINE const double *ht_get_column_factors(const struct ht_plane_fit *fit, int sum)
{
    const int x_powers[] = {0, 1, 2, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0};
    return fit->tables + ht_plane_fit_get_offset(fit, HT_COLS) +
           x_powers[sum] * fit->axes[HT_COLS].size;
}

/* Returns the row of `in` for row (z, y) of the window of an element. For constant padding it
 * returns nullptr, and sets `pad`. */
HT_INLINE const void *ht_find_window_row(const struct ht_plane_fit *fit,
                                         const struct ht_array_view *in, int64_t frame, int64_t row,
                                         int z, int y, double *pad)
{
    const struct ht_axis *z_axis = &fit->axes[HT_FRAMES], *y_axis = &fit->axes[HT_ROWS];
    const int64_t frame_offset =
        ht_map_frame_offset(z_axis, in->region.frames, frame, z - z_axis->before);
    const int64_t row_offset =
        ht_map_edge_offset(y_axis, in->region.rows, row + y - y_axis->before);
    *pad = row_offset == HT_PADDING ? y_axis->pad.real : z_axis->pad.real;
    return frame_offset == HT_PADDING || row_offset == HT_PADDING
               ? nullptr
               : ht_view_get_row(in, frame_offset, row_offset);
}

/* Returns the gradient's magnitude, or NaN. The axes are eliminated in order. One that is not
 * fitted has sums of 0, and so the pivot 1 and the slope 0. There are no branches, so that loops
 * over this function are vectorized. */
HT_INLINE double ht_solve_plane(const struct ht_plane_fit *fit, const double *sums, int stride,
                                const double *scales)
{
#define SUM(name) sums[HT_PLANE_##name * stride]
    const double inverse = 1 / SUM(1), z = SUM(Z) * inverse, y = SUM(Y) * inverse,
                 x = SUM(X) * inverse;
    const double zz = SUM(ZZ) - z * SUM(Z) + (fit->axes[HT_FRAMES].size == 1), per_zz = 1 / zz;
    const double zy = SUM(ZY) - z * SUM(Y), zx = SUM(ZX) - z * SUM(X), vz = SUM(VZ) - z * SUM(V);
    const double y_on_z = zy * per_zz, x_on_z = zx * per_zz;
    const double yy = SUM(YY) - y * SUM(Y) - y_on_z * zy + (fit->axes[HT_ROWS].size == 1),
                 per_yy = 1 / yy;
    const double yx = SUM(YX) - y * SUM(X) - y_on_z * zx, vy = SUM(VY) - y * SUM(V) - y_on_z * vz;
    const double x_on_y = yx * per_yy;
    const double xx =
        SUM(XX) - x * SUM(X) - x_on_z * zx - x_on_y * yx + (fit->axes[HT_COLS].size == 1);
    const double vx = SUM(VX) - x * SUM(V) - x_on_z * vz - x_on_y * vy;
    const bool is_determined = (SUM(1) >= 0.5) & (zz > HT_MIN_PLANE_PIVOT * SUM(ZZ)) &
                               (yy > HT_MIN_PLANE_PIVOT * SUM(YY)) &
                               (xx > HT_MIN_PLANE_PIVOT * SUM(XX));
#undef SUM
    const double x_slope = vx * (1 / xx), y_slope = vy * per_yy - x_on_y * x_slope;
    const double z_slope = vz * per_zz - y_on_z * y_slope - x_on_z * x_slope;
    const double a = z_slope * scales[HT_FRAMES], b = y_slope * scales[HT_ROWS],
                 c = x_slope * scales[HT_COLS];
    /* Dividing by the sum keeps the squares in range. */
    const double sum = fabs(a) + fabs(b) + fabs(c) + 0x1p-1000, down = 1 / sum;
    const double length =
        sqrt(a * down * (a * down) + b * down * (b * down) + c * down * (c * down)) * sum;
    return (is_determined & (length < INFINITY)) ? length : __builtin_nan("");
}

#endif
