/* halotile_preview: downsamples a frame, chooses the contrast, and writes the image.
 *
 * An image too large for the memory budget is made in strips. The input is then read twice, once
 * for the contrast and once for the colours, unless --range is given. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/image/figure.h"
#include "io/image/image.h"
#include "io/util/text.h"
#include "src/api/job.h"
#include "src/api/preview_axes.h"
#include "src/api/report.h"
#include "src/api/viewport.h"

#define DEFAULT_STRIP_BYTES ((size_t)128 << 20)

/* Under --log, rounding errors near 0 would otherwise take most of the colours. */
enum { MAX_DEFAULT_DECADES = 6 };

struct preview {
    halotile_job *job;
    struct ht_error *err;
    struct ht_input *input;
    struct ht_graph graph;
    struct ht_viewport viewport;
    struct ht_palette palette;
    struct ht_downsampler downsampler;
    struct ht_scale scales[2]; /* these two by HT_Y and HT_X */
    bool is_reversed[2], is_transposed;
    struct ht_figure figure;
    struct ht_image *image;
    uint8_t *grid_levels; /* one row, before it is enlarged */
    int64_t missing_pixels;
    double start_seconds;

    /* The caller's callback, to which all strips are reported as one run. */
    halotile_progress_fn *progress;
    void *progress_user;
    int64_t completed_row_count, total_row_count;
};

static bool has_strips(const struct preview *preview)
{
    return preview->downsampler.strip_capacity < preview->viewport.y.pixel_count;
}

static void forward_progress(void *user, int64_t completed_count, int64_t total_count)
{
    const struct preview *preview = user;
    const int64_t total = preview->viewport.y.elements.count * preview->viewport.x.elements.count;
    const double rows_done =
        (double)preview->completed_row_count +
        (double)preview->downsampler.strip.count * ((double)completed_count / (double)total_count);
    preview->progress(preview->progress_user,
                      (int64_t)(rows_done / (double)preview->total_row_count * (double)total),
                      total);
}

static int fill_strip(struct preview *preview, int64_t row)
{
    struct ht_source *source = &preview->input->source;
    const struct ht_region domain = ht_downsampler_start_strip(
        &preview->downsampler, row, source->shape, preview->viewport.frame);
    const int status = ht_job_process_bands(preview->job, &preview->graph, &source,
                                            &preview->downsampler.sink, domain);
    ht_downsampler_finish_strip(&preview->downsampler,
                                ht_job_get_resource_limits(preview->job).thread_count);
    const int64_t pixel_count = preview->downsampler.strip.count * preview->viewport.x.pixel_count;
    double *pixels = preview->downsampler.pixels;
    for (int64_t i = 0; preview->job->settings.preview.is_logarithmic && i < pixel_count; i++)
        pixels[i] = pixels[i] <= 0 ? -INFINITY : log10(pixels[i]);
    preview->completed_row_count += preview->downsampler.strip.count;
    return status;
}

static int choose_contrast(struct preview *preview)
{
    struct ht_sample *sample = calloc(1, sizeof *sample);
    if (!sample)
        return ht_fail_out_of_memory(preview->err);
    const struct ht_downsampler *downsampler = &preview->downsampler;
    int status = HT_OK;
    for (int64_t row = 0; status == HT_OK && row < downsampler->y.pixel_count; row++) {
        if (row == ht_interval_get_end(downsampler->strip))
            status = fill_strip(preview, row);
        ht_sample_add_values(sample, ht_downsampler_get_row(downsampler, row),
                             downsampler->x.pixel_count);
    }
    preview->viewport.range = ht_sample_compute_range(sample, preview->palette.is_centred);
    struct ht_range *range = &preview->viewport.range;
    if (preview->job->settings.preview.is_logarithmic && !preview->palette.is_centred)
        range->low = fmax(range->low, range->high - MAX_DEFAULT_DECADES);
    free(sample);
    return status;
}

static void compute_row_levels(struct preview *preview, int64_t grid_row, uint8_t *levels)
{
    const struct ht_viewport *viewport = &preview->viewport;
    uint8_t *grid_levels = preview->grid_levels;
    ht_range_map_to_levels(viewport->range, ht_downsampler_get_row(&preview->downsampler, grid_row),
                           viewport->x.pixel_count, grid_levels);
    for (int col = 0; col < viewport->width; col++) {
        const uint8_t level =
            grid_levels[ht_find_center_index(col, viewport->width, viewport->x.pixel_count)];
        levels[preview->is_reversed[HT_X] ? viewport->width - 1 - col : col] = level;
        preview->missing_pixels += level == HT_MISSING_LEVEL;
    }
}

/* `row` counts from the top of the image. */
static int draw_image_row(struct preview *preview, int row, uint8_t *levels)
{
    const struct ht_viewport *viewport = &preview->viewport;
    const int64_t grid_row =
        ht_find_center_index(preview->is_reversed[HT_Y] ? viewport->height - 1 - row : row,
                             viewport->height, viewport->y.pixel_count);
    const struct ht_interval strip = preview->downsampler.strip;
    int status = HT_OK;
    if (grid_row < strip.start || grid_row >= ht_interval_get_end(strip))
        status = fill_strip(preview, grid_row - grid_row % preview->downsampler.strip_capacity);
    if (status == HT_OK)
        compute_row_levels(preview, grid_row, levels);
    return status;
}

static int write_rows(struct preview *preview)
{
    const struct ht_figure *figure = &preview->figure;
    uint8_t *levels = calloc(figure->width + preview->viewport.x.pixel_count, 1);
    if (!levels)
        return ht_fail_out_of_memory(preview->err);
    preview->grid_levels = levels + figure->width;
    int status = HT_OK;
    for (int row = 0; status == HT_OK && row < figure->height; row++) {
        if (row >= figure->top && row < figure->top + preview->viewport.height)
            status = draw_image_row(preview, row - figure->top, levels + figure->left);
        ht_figure_draw_row(figure, row, levels);
        if (status == HT_OK)
            status = ht_image_write_row(preview->image, levels, preview->err);
    }
    free(levels);
    return status;
}

/* The margins depend on the colour bar's labels, and so on the range. */
static int begin_figure(struct preview *preview)
{
    const struct ht_preview_options *options = &preview->job->settings.preview;
    const struct ht_viewport *viewport = &preview->viewport;
    const struct ht_metadata *metadata = &preview->input->metadata;
    struct ht_scale colors = {.sample_count = 2,
                              .fractions = {0, 1},
                              .values = {viewport->range.low, viewport->range.high},
                              .is_logarithmic = options->is_logarithmic};
    if (metadata->units && strcmp(metadata->units, "1") != 0 && !metadata->is_in_stored_units)
        snprintf(colors.label, sizeof colors.label, "%s", metadata->units);
    const struct ht_figure_spec spec = {
        .width = viewport->width,
        .height = viewport->height,
        .title = options->title,
        .y = options->has_ticks ? &preview->scales[HT_Y] : nullptr,
        .x = options->has_ticks ? &preview->scales[HT_X] : nullptr,
        .colors = options->has_colorbar ? &colors : nullptr,
    };
    struct ht_figure *figure = &preview->figure;
    const int status = ht_figure_init(figure, &spec, &preview->palette, preview->err);
    return status == HT_OK ? ht_image_begin(preview->image, figure->width, figure->height,
                                            &preview->palette, preview->err)
                           : status;
}

static int render_image(struct preview *preview)
{
    halotile_job *job = preview->job;
    const int pass_count = has_strips(preview) && !preview->viewport.has_range ? 2 : 1;
    preview->total_row_count = pass_count * preview->viewport.y.pixel_count;
    preview->progress = job->progress;
    preview->progress_user = job->progress_user;
    halotile_on_progress(job, job->progress ? forward_progress : nullptr, preview);

    int status = preview->viewport.has_range ? HT_OK : choose_contrast(preview);
    if (status == HT_OK)
        status = begin_figure(preview);
    if (status == HT_OK)
        status = write_rows(preview);
    halotile_on_progress(job, preview->progress, preview->progress_user);
    return status;
}

/* A graph with no steps only unpacks elements and converts missing ones to NaN. */
static int build_graph(struct preview *preview)
{
    const struct ht_source *source = &preview->input->source;
    const enum ht_dtype stored = source->encoding.dtype;
    const bool fits_float32 = stored == HT_F32 || ht_dtype_get_size(stored) < sizeof(float);
    const struct ht_graph_spec spec = {.has_dtype = true, .dtype = fits_float32 ? HT_F32 : HT_F64};
    return ht_graph_build(&spec, source->shape, preview->input->layout.row_axis < 0,
                          &source->encoding, 1, &preview->graph, preview->err);
}

/* The mean of classes or of angles is not a value that describes them. */
static bool can_average(const struct ht_metadata *metadata)
{
    return !metadata->category_attribute && !metadata->angle_attribute;
}

static int prepare_preview(struct preview *preview, const char *source, const char *file)
{
    const struct ht_settings *settings = &preview->job->settings;
    struct ht_viewport *viewport = &preview->viewport;
    const size_t strip_bytes =
        settings->run.memory_bytes ? settings->run.memory_bytes / 2 : DEFAULT_STRIP_BYTES;
    if (!file)
        return ht_fail(preview->err, HT_USAGE, "the image needs a name");
    int64_t frame = 0;
    int status = ht_palette_init(&preview->palette, settings->preview.colors, preview->err);
    if (status == HT_OK)
        status = ht_preview_open_input(preview->job, source, &preview->input, &frame,
                                       &preview->is_transposed);
    if (status == HT_OK)
        status = ht_viewport_init(viewport, settings, preview->input->source.shape, frame,
                                  preview->is_transposed, preview->err);
    for (int axis = HT_Y; status == HT_OK && axis <= HT_X; axis++)
        status = ht_preview_describe_axis(preview->job, preview->input, axis == HT_Y,
                                          (axis == HT_Y ? viewport->y : viewport->x).elements,
                                          &preview->scales[axis], &preview->is_reversed[axis]);
    if (status == HT_OK)
        status = build_graph(preview);
    if (status == HT_OK)
        status =
            ht_downsampler_init(&preview->downsampler, viewport->y, viewport->x,
                                can_average(&preview->input->metadata), strip_bytes, preview->err);
    if (status != HT_OK)
        return status;
    const struct ht_image_spec spec = {
        .file = file,
        .min_pixel_count = (int64_t)viewport->width * viewport->height,
        .input = preview->input,
        .options = settings->write,
    };
    return ht_image_create(&spec, &preview->image, preview->err);
}

/* Detectors and terrain models often use their dtype's limit as an undeclared nodata value. */
static json_t *find_likely_nodata(const struct preview *preview)
{
    const enum ht_dtype dtype = preview->input->source.encoding.dtype;
    const long double min = ht_dtype_get_min(dtype), max = ht_dtype_get_max(dtype);
    const double min_ratio = 1 - 1e-9; /* means are rounded */
    if (preview->viewport.has_range || preview->palette.is_centred ||
        preview->job->settings.preview.is_logarithmic || ht_dtype_get_size(dtype) == 1 ||
        !ht_dtype_is_integer(dtype) || preview->input->source.encoding.packed)
        return nullptr;
    if (preview->viewport.range.high >= min_ratio * max)
        return json_sprintf("%.0Lf", max);
    return min < 0 && preview->viewport.range.low <= min_ratio * min ? json_sprintf("%.0Lf", min)
                                                                     : nullptr;
}

static void add_report(const struct preview *preview, const char *file)
{
    const struct ht_viewport *viewport = &preview->viewport;
    const bool is_logarithmic = preview->job->settings.preview.is_logarithmic;
    const struct ht_range range =
        is_logarithmic ? (struct ht_range){exp10(viewport->range.low), exp10(viewport->range.high)}
                       : viewport->range;
    json_t *const parts[] = {
        json_pack("{so}", "inputs", ht_report_describe_inputs(&preview->input, 1)),
        json_pack("{s{so si si}}", "output", "file", ht_json_from_text(file), "width",
                  preview->figure.width, "height", preview->figure.height),
        json_pack("{sb sb sb}", "rows_reversed", preview->is_reversed[HT_Y], "columns_reversed",
                  preview->is_reversed[HT_X], "transposed", preview->is_transposed),
        json_pack("{sI sI}", "frame", (json_int_t)viewport->frame, "frames",
                  (json_int_t)preview->input->source.shape.frames),
        json_pack("{ss s[ff] sb}", "colors", preview->palette.name, "range", range.low, range.high,
                  "log", is_logarithmic),
        json_pack("{sI so*}", "missing_pixels", (json_int_t)preview->missing_pixels,
                  "likely_nodata", find_likely_nodata(preview)),
        json_pack("{s{sf}}", "seconds", "total", omp_get_wtime() - preview->start_seconds),
    };
    for (int index = 0; index < HT_COUNT(parts); index++)
        json_object_update_new(preview->job->report, parts[index]);
}

int halotile_preview(halotile_job *job, const char *source, const char *image)
{
    if (!job)
        return HT_USAGE;
    struct preview preview = {.job = job, .err = &job->error, .start_seconds = omp_get_wtime()};
    int status = ht_job_begin_run(job, "preview");
    if (status == HT_OK)
        status = prepare_preview(&preview, source, image);
    if (status == HT_OK)
        status = render_image(&preview);
    if (status == HT_OK)
        status = ht_input_check_unchanged(preview.input, preview.err);
    if (status == HT_OK)
        status = ht_image_commit(preview.image, preview.err);
    if (status == HT_OK)
        add_report(&preview, image);
    job->committed = status == HT_OK;
    ht_image_free(preview.image);
    ht_figure_release(&preview.figure);
    ht_downsampler_release(&preview.downsampler);
    ht_graph_release(&preview.graph);
    ht_input_close(preview.input);
    return ht_job_end_run(job);
}
