/* What a preview shows: --frame, --region, --size and --range, resolved for one array. */
#ifndef HT_SRC_API_VIEWPORT_H
#define HT_SRC_API_VIEWPORT_H

#include "io/image/contrast.h"
#include "io/image/downsampler.h"
#include "src/options/settings.h"

struct ht_viewport {
    int64_t frame;
    int width, height;
    struct ht_axis_scale y, x; /* fewer pixels than the image if that is enlarged */
    bool has_range;
    struct ht_range range; /* of the decimal logarithms under --log */
};

/* If `is_transposed`, --region gives the columns of `shape` first. */
int ht_viewport_init(struct ht_viewport *viewport, const struct ht_settings *settings,
                     struct ht_shape shape, int64_t frame, bool is_transposed,
                     struct ht_error *err);

#endif
