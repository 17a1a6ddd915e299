/* A sink that averages elements into a grid of pixels, by area. It holds one strip of the grid's
 * rows at a time. The means have the same bits for any shape and order of bands. */
#ifndef HT_IO_IMAGE_DOWNSAMPLER_H
#define HT_IO_IMAGE_DOWNSAMPLER_H

#include "io/image/mean.h"
#include "io/stream.h"

/* One axis of the region, and the pixels that cover it; never more pixels than elements. */
struct ht_axis_scale {
    struct ht_interval elements;
    int64_t pixel_count;
};

struct ht_downsampler {
    struct ht_sink sink; /* takes HT_F32 or HT_F64, with NaN for missing elements */
    struct ht_axis_scale y, x;
    int64_t strip_capacity; /* in rows */
    struct ht_interval strip;
    struct ht_mean *means; /* nullptr if each pixel takes a single element */
    double *pixels;
};

/* Converts `index` of `count` parts of an axis to the one of `other_count` at its centre. */
int64_t ht_find_center_index(int64_t index, int64_t count, int64_t other_count);

/* Unless `can_average`, a pixel takes the element at its centre. A strip takes at most
 * `budget_bytes`, or one row. Release the downsampler even after a failure. */
int ht_downsampler_init(struct ht_downsampler *downsampler, struct ht_axis_scale y,
                        struct ht_axis_scale x, bool can_average, size_t budget_bytes,
                        struct ht_error *err);
void ht_downsampler_release(struct ht_downsampler *downsampler);

/* Moves to the strip that starts at `row`, and returns the region to write into the sink. */
struct ht_region ht_downsampler_start_strip(struct ht_downsampler *downsampler, int64_t row,
                                            struct ht_shape shape, int64_t frame);

/* Call after that whole region has been written. */
void ht_downsampler_finish_strip(struct ht_downsampler *downsampler, int thread_count);

/* Returns a row of a finished strip, with NaN for pixels that have no valid element. */
double *ht_downsampler_get_row(const struct ht_downsampler *downsampler, int64_t row);

#endif
