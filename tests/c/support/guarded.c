#include "tests/c/support/guarded.h"

#include <stdlib.h>
#include <string.h>

enum { GUARD = 0x7b }; /* large in every dtype, so a read changes the result */

struct guarded guarded_create(enum ht_dtype dtype, struct ht_region region, struct rng *rng)
{
    struct guarded guarded = {.view = ht_view_make_dense(nullptr, dtype, region)};
    struct ht_array_view *view = &guarded.view;
    const int64_t margin = !rng                    ? 0
                           : rng_is_one_in(rng, 4) ? 64
                                                   : rng_generate_integer(rng, 64, 96);
    if (rng && !rng_is_one_in(rng, 3)) {
        view->row_stride += rng_generate_integer(rng, 1, 19);
        view->frame_stride = view->row_stride * region.rows.count + rng_generate_integer(rng, 0, 5);
    }
    const size_t element_size = ht_dtype_get_size(dtype);
    guarded.bytes = (size_t)(2 * margin + region.frames.count * view->frame_stride) * element_size;
    void *memory;
    if (posix_memalign(&memory, 256, guarded.bytes) != 0)
        abort();
    guarded.memory = memory;
    memset(guarded.memory, GUARD, guarded.bytes);
    view->data = guarded.memory + (size_t)margin * element_size;
    return guarded;
}

void guarded_fill(const struct guarded *guarded, const struct ht_array_view *whole,
                  struct ht_shape shape)
{
    struct ht_region subregions[HT_MAX_WRAPPED_PARTS];
    for (int i = 0, count = ht_region_split_wrapped(guarded->view.region, shape, subregions);
         i < count; i++) {
        const struct ht_array_view from = ht_view_crop(whole, shape, subregions[i]);
        const struct ht_array_view to = ht_view_crop(&guarded->view, shape, subregions[i]);
        for (int64_t frame = 0; frame < to.region.frames.count; frame++)
            for (int64_t row = 0; row < to.region.rows.count; row++)
                memcpy(ht_view_get_row(&to, frame, row), ht_view_get_row(&from, frame, row),
                       (size_t)to.region.cols.count * ht_dtype_get_size(to.dtype));
    }
}

bool guarded_release(struct guarded *guarded)
{
    const struct ht_array_view *view = &guarded->view;
    for (int64_t frame = 0; frame < view->region.frames.count; frame++)
        for (int64_t row = 0; row < view->region.rows.count; row++)
            memset(ht_view_get_row(view, frame, row), GUARD,
                   (size_t)view->region.cols.count * ht_dtype_get_size(view->dtype));
    const bool intact = guarded->memory[0] == GUARD &&
                        memcmp(guarded->memory, guarded->memory + 1, guarded->bytes - 1) == 0;
    free(guarded->memory);
    return intact;
}
