#include "kernels/cpu/padding.h"

#include <string.h>

#include "kernels/common/padding.h"
#include "kernels/common/real.h"
#include "kernels/cpu/context.h"

enum { RUN_LENGTH = 256 };

/* ht_compute_padded_value, for `count` original columns from offset `col` of the view. */
static void compute_padded_run(const struct ht_array_view *in, const struct ht_odd_terms *z,
                               const struct ht_odd_terms *y, int64_t col, int64_t count,
                               double *values)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = -0.0;
    for (int term = 0; term < 9; term++) {
        const double weight = z->weights[term / 3] * y->weights[term % 3];
        if (weight == 0)
            continue;
        const void *row = ht_view_get_row(in, z->offsets[term / 3], y->offsets[term % 3]);
        for (int64_t i = 0; i < count; i++)
            values[i] += weight * (in->dtype == HT_F32 ? ((const float *)row)[col + i]
                                                       : ((const double *)row)[col + i]);
    }
}

static void store_values(enum ht_dtype dtype, const double *values, int64_t count, void *out)
{
    for (int64_t i = 0; i < count; i++) {
        if (dtype == HT_F32)
            ((float *)out)[i] = ht_canonicalize_nan_f32((float)values[i]);
        else
            ((double *)out)[i] = ht_canonicalize_nan_f64(values[i]);
    }
}

static void pad_row(const struct ht_padding *padding, const struct ht_array_view *in,
                    const struct ht_odd_terms *z, const struct ht_odd_terms *y,
                    struct ht_interval cols, char *out)
{
    const int64_t size = (int64_t)ht_dtype_get_size(in->dtype);
    const int64_t original_end = padding->before[HT_COLS] + padding->input_shape.cols;
    double values[RUN_LENGTH];
    for (int64_t i = 0, count; i < cols.count; i += count) {
        const struct ht_odd_terms x = ht_padding_get_terms(padding, in, HT_COLS, cols.start + i);
        count = x.is_original ? ht_min(cols.count, original_end - cols.start) - i : 1;
        if (z->is_original && y->is_original && x.is_original) {
            memcpy(out + i * size,
                   (char *)ht_view_get_row(in, z->offsets[0], y->offsets[0]) + x.offsets[0] * size,
                   (size_t)(count * size));
            continue;
        }
        count = ht_min(count, RUN_LENGTH);
        if (count > 1)
            compute_padded_run(in, z, y, x.offsets[0], count, values);
        else
            *values = ht_compute_padded_value(in, z, y, &x);
        store_values(in->dtype, values, count, out + i * size);
    }
}

void ht_cpu_pad(void *context, const struct ht_padding *padding, const struct ht_array_view *in,
                const struct ht_array_view *out)
{
    const struct ht_region region = out->region;
    for (int64_t frame = 0; frame < region.frames.count; frame++) {
        const struct ht_odd_terms z =
            ht_padding_get_terms(padding, in, HT_FRAMES, region.frames.start + frame);
        for (int64_t row = 0;
             row < region.rows.count && !ht_cpu_should_stop(context, region.cols.count); row++) {
            const struct ht_odd_terms y =
                ht_padding_get_terms(padding, in, HT_ROWS, region.rows.start + row);
            pad_row(padding, in, &z, &y, region.cols, ht_view_get_row(out, frame, row));
        }
    }
}
