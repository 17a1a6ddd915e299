#include "src/api/viewport.h"

#include <inttypes.h>
#include <math.h>

#include "io/util/text.h"
#include "kernels/graph/geometry.h"

enum { DEFAULT_SIDE = 1024 };

/* Its product with an image's side must fit in 64 bits. */
#define MAX_REGION_SIDE (INT64_C(1) << 44)

static int resolve_region(struct ht_viewport *viewport, const struct ht_graph_spec *spec,
                          struct ht_shape shape, bool is_transposed, struct ht_error *err)
{
    struct ht_interval *intervals[] = {&viewport->y.elements, &viewport->x.elements};
    struct ht_layout frame = {.rank = 2};
    frame.dims[is_transposed] = shape.rows;
    frame.dims[!is_transposed] = shape.cols;
    if (spec->slice_count > 2)
        return ht_fail(err, HT_USAGE,
                       "an image's --region has at most 2 slices; use --slice for the other axes");
    for (int axis = 0; axis < 2; axis++)
        if (ht_resolve_slice(spec, &frame, axis, intervals[axis != is_transposed], err) != HT_OK)
            return HT_USAGE;
    if (ht_max(viewport->y.elements.count, viewport->x.elements.count) > MAX_REGION_SIDE)
        return ht_fail(err, HT_USAGE,
                       "an image spans at most 2^44 elements per axis; use --region");
    return HT_OK;
}

static int parse_range(struct ht_range *range, const char *text, bool is_logarithmic,
                       struct ht_error *err)
{
    const char *rest = ht_parse_number(text, &range->low);
    rest = rest && *rest == ',' ? ht_parse_number(rest + 1, &range->high) : nullptr;
    if (!rest || *rest || !isfinite(range->low) || !isfinite(range->high) ||
        range->low >= range->high)
        return ht_fail(err, HT_USAGE, "--range takes LO,HI, finite and with LO below HI, not '%s'",
                       text);
    if (is_logarithmic && range->low <= 0)
        return ht_fail(err, HT_USAGE, "under --log, --range must start above 0, not at %g",
                       range->low);
    if (is_logarithmic)
        *range = (struct ht_range){log10(range->low), log10(range->high)};
    return HT_OK;
}

static void choose_image_size(struct ht_viewport *viewport, int64_t size)
{
    const int64_t longer_side = ht_max(viewport->y.elements.count, viewport->x.elements.count);
    const int64_t side = size ? size : ht_min(longer_side, DEFAULT_SIDE);
    viewport->height =
        (int)ht_max(1, (viewport->y.elements.count * side + longer_side / 2) / longer_side);
    viewport->width =
        (int)ht_max(1, (viewport->x.elements.count * side + longer_side / 2) / longer_side);
    viewport->y.pixel_count = ht_min(viewport->height, viewport->y.elements.count);
    viewport->x.pixel_count = ht_min(viewport->width, viewport->x.elements.count);
}

int ht_viewport_init(struct ht_viewport *viewport, const struct ht_settings *settings,
                     struct ht_shape shape, int64_t frame, bool is_transposed, struct ht_error *err)
{
    const struct ht_preview_options *options = &settings->preview;
    *viewport = (struct ht_viewport){.frame = frame, .has_range = options->range != nullptr};
    int status = resolve_region(viewport, &settings->graph, shape, is_transposed, err);
    if (status == HT_OK && viewport->has_range)
        status = parse_range(&viewport->range, options->range, options->is_logarithmic, err);
    if (status != HT_OK)
        return status;
    if (viewport->frame < 0 || viewport->frame >= shape.frames)
        return ht_fail(err, HT_USAGE, "there is no frame %" PRId64 "; --frame takes 0 to %" PRId64,
                       viewport->frame, shape.frames - 1);
    choose_image_size(viewport, options->size);
    return HT_OK;
}
