#include <math.h>
#include <string.h>

#include "io/checkpoint/pyramid.h"

enum { SAMPLE_SIDE = 16 };

/* The end of the last frame of a level, as the values that its elements mean. */
struct sample {
    struct ht_region region;
    double values[4 * SAMPLE_SIDE * SAMPLE_SIDE];
    double rounding_step; /* of an integer dtype */
};

/* Reads from `row` and `col` to the end. */
static int read_sample(const struct ht_writer *array, const char *path, int64_t row, int64_t col,
                       struct sample *sample, struct ht_error *err)
{
    struct ht_output_spec spec = array->spec;
    json_t *name = array->format->name_level(&spec, array->level);
    spec.dataset = json_string_value(name);
    struct ht_input *input = nullptr;
    int status = name ? ht_layout_init(&spec.layout, array->spec.layout.rank,
                                       array->spec.layout.dims, nullptr, err)
                      : ht_fail_out_of_memory(err);
    if (status == HT_OK)
        status = ht_open_own_dataset(path, &spec, &input, err);
    json_decref(name);
    if (status != HT_OK)
        return status;
    const struct ht_shape shape = ht_layout_get_shape(&spec.layout);
    const struct ht_value_encoding *encoding = &input->source.encoding;
    uint64_t elements[HT_COUNT(sample->values)];
    sample->region =
        (struct ht_region){{shape.frames - 1, 1}, {row, shape.rows - row}, {col, shape.cols - col}};
    sample->rounding_step = !ht_dtype_is_integer(encoding->dtype) ? 0
                            : encoding->packed                    ? fabs(encoding->scale)
                                                                  : 1;
    const struct ht_array_view view = ht_view_make_dense(elements, encoding->dtype, sample->region);
    status = memcmp(input->layout.dims, spec.layout.dims,
                    (size_t)spec.layout.rank * sizeof(int64_t)) == 0
                 ? input->source.read_reference(&input->source, &view, err)
                 : ht_fail(err, HT_MISMATCH, "level %d of %s reads back with another shape",
                           array->level, array->output.file);
    for (int64_t i = 0; status == HT_OK && i < ht_region_count_elements(sample->region); i++)
        sample->values[i] = ht_decode_element(
            encoding, (char *)elements + (size_t)i * ht_dtype_get_size(encoding->dtype));
    ht_input_close(input);
    return status;
}

/* Accepts the mean of the block's valid elements, or one of them, as the other methods give. */
static bool matches_block(const struct sample *parent, int64_t row, int64_t col, double value,
                          const struct ht_output_spec *spec)
{
    const struct ht_shape shape = ht_region_get_shape(parent->region);
    long double sum = 0;
    double magnitude = spec->is_packed ? fabs(spec->offset) : 0;
    int count = 0;
    for (int64_t y = 2 * row; y < ht_min(2 * row + 2, shape.rows); y++)
        for (int64_t x = 2 * col; x < ht_min(2 * col + 2, shape.cols); x++) {
            const double element = parent->values[y * shape.cols + x];
            if (element == value)
                return true;
            count += !isnan(element);
            sum += isnan(element) ? 0 : element;
            magnitude = fmax(magnitude, fabs(element));
        }
    const double precision = spec->dtype == HT_F16   ? 0x1p-10
                             : spec->dtype == HT_F32 ? 0x1p-23
                                                     : 0x1p-48;
    const double min_normal = spec->dtype == HT_F16   ? 0x1p-14
                              : spec->dtype == HT_F32 ? 0x1p-126
                                                      : 0x1p-1022;
    return count == 0 ? isnan(value)
                      : fabsl(sum / count - value) <=
                            parent->rounding_step / 2 + precision * fmax(magnitude, min_normal);
}

int ht_pyramid_verify_level(const struct ht_writer *parent, const char *path, struct ht_error *err)
{
    const struct ht_writer *level = parent->next;
    const struct ht_shape shape = ht_layout_get_shape(&level->whole.layout);
    const int64_t row = ht_max(0, shape.rows - SAMPLE_SIDE),
                  col = ht_max(0, shape.cols - SAMPLE_SIDE);
    struct sample coarse, fine;
    int status = read_sample(level, path, row, col, &coarse, err);
    if (status == HT_OK)
        status = read_sample(parent, path, 2 * row, 2 * col, &fine, err);
    const int64_t width = shape.cols - col;
    for (int64_t i = 0; status == HT_OK && i < (shape.rows - row) * width; i++)
        if (!matches_block(&fine, i / width, i % width, coarse.values[i], &level->spec))
            status =
                ht_fail(err, HT_MISMATCH,
                        "level %d of %s reads back as %g in row %lld, column %lld, which does not "
                        "derive from level %d",
                        level->level, level->output.file, coarse.values[i],
                        (long long)(row + i / width), (long long)(col + i % width), parent->level);
    return status;
}
