/* Conversions as defined in common/convert.h. Batches go through one short loop for each step of
 * the conversion, so loops are compiled for each dtype instead of each pair of dtypes. */
#include "kernels/common/convert.h"
#include "kernels/cpu/vector/prefetcher.h"

enum { BATCH_ELEMENTS = 1024, ROWS_AHEAD = 3 };

/* Calls `function` with `dtype` as a constant first argument. */
#define WITH_DTYPE(dtype, function, ...)                 \
    ((dtype) == HT_F32   ? function(HT_F32, __VA_ARGS__) \
     : (dtype) == HT_F64 ? function(HT_F64, __VA_ARGS__) \
     : (dtype) == HT_U8  ? function(HT_U8, __VA_ARGS__)  \
     : (dtype) == HT_I8  ? function(HT_I8, __VA_ARGS__)  \
     : (dtype) == HT_U16 ? function(HT_U16, __VA_ARGS__) \
     : (dtype) == HT_I16 ? function(HT_I16, __VA_ARGS__) \
     : (dtype) == HT_U32 ? function(HT_U32, __VA_ARGS__) \
     : (dtype) == HT_I32 ? function(HT_I32, __VA_ARGS__) \
     : (dtype) == HT_U64 ? function(HT_U64, __VA_ARGS__) \
     : (dtype) == HT_I64 ? function(HT_I64, __VA_ARGS__) \
                         : function(HT_F16, __VA_ARGS__))

static void add_events(struct ht_conversion_counters *counters, int clamped, int fill_collisions,
                       int unmarked_missing)
{
    counters->clamped += clamped;
    counters->fill_collisions += fill_collisions;
    counters->unmarked_missing += unmarked_missing;
}

HT_INLINE void decode_batch(enum ht_dtype from, struct ht_conversion_batch batch,
                            double *restrict numbers)
{
    const struct ht_value_encoding *restrict encoding = &batch.conversion->from;
    const void *restrict in = batch.in;
    /* The first nodata value is tested in the load loop. NaN matches nothing, so it means none. */
    const bool has_first_nodata = !ht_dtype_is_int64(from) && encoding->nodata_count > 0;
    const double first = has_first_nodata ? encoding->nodata_values[0].real : NAN;
    for (int i = 0; i < batch.count; i++) {
        const double number = ht_value_to_double(from, ht_load_value(from, in, i));
        numbers[i] = number == first ? NAN : ht_canonicalize_nan_f64(number);
    }
    for (int j = has_first_nodata; j < encoding->nodata_count; j++)
        for (int i = 0; i < batch.count; i++)
            numbers[i] =
                ht_value_equals(from, ht_load_value(from, in, i), encoding->nodata_values[j])
                    ? NAN
                    : numbers[i];
    if (encoding->has_range)
        for (int i = 0; i < batch.count; i++)
            numbers[i] =
                ht_is_out_of_range(encoding, from, ht_load_value(from, in, i)) ? NAN : numbers[i];
}

HT_INLINE void encode_batch(enum ht_dtype to, struct ht_conversion_batch batch,
                            const double *restrict numbers)
{
    const struct ht_conversion conversion = {.has_fill = batch.conversion->has_fill,
                                             .fill = batch.conversion->fill};
    void *restrict out = batch.out;
    int clamped = 0, fill_collisions = 0, unmarked_missing = 0;
    for (int i = 0; i < batch.count; i++) {
        struct ht_conversion_events events;
        ht_store_value(to, ht_encode_real(&conversion, to, numbers[i], &events), out, i);
        clamped += events.clamped;
        fill_collisions += events.fill_collision;
        unmarked_missing += events.unmarked_missing;
    }
    add_events(batch.counters, clamped, fill_collisions, unmarked_missing);
}

static void convert_through_doubles(struct ht_conversion_batch batch)
{
    const struct ht_value_encoding *encoding = &batch.conversion->from;
    alignas(HT_CACHE_LINE_BYTES) double buffer[BATCH_ELEMENTS];
    const bool is_final = batch.conversion->to == HT_F64 && !encoding->packed;
    double *numbers = is_final ? batch.out : buffer;
    WITH_DTYPE(encoding->dtype, decode_batch, batch, numbers);
    if (encoding->packed)
        for (int i = 0; i < batch.count; i++)
            numbers[i] = ht_unpack_value(encoding, numbers[i]);
    if (!is_final)
        WITH_DTYPE(batch.conversion->to, encode_batch, batch, numbers);
}

/* For 64-bit integers, which a double cannot represent exactly. */
static void convert_int64_elements(struct ht_conversion_batch batch)
{
    const enum ht_dtype from = batch.conversion->from.dtype == HT_U64 ? HT_U64 : HT_I64;
    const enum ht_dtype to = batch.conversion->to;
    for (int i = 0; i < batch.count; i++) {
        struct ht_conversion_events events;
        const union ht_value stored = ht_load_value(from, batch.in, i);
        ht_store_value(to, ht_convert_value(batch.conversion, from, to, stored, &events), batch.out,
                       i);
        add_events(batch.counters, events.clamped, events.fill_collision, events.unmarked_missing);
    }
}

static struct ht_conversion_batch slice_batch(struct ht_conversion_batch batch, int64_t start,
                                              int64_t count)
{
    batch.in =
        (const char *)batch.in + (size_t)start * ht_dtype_get_size(batch.conversion->from.dtype);
    batch.out = (char *)batch.out + (size_t)start * ht_dtype_get_size(batch.conversion->to);
    batch.count = (int)count;
    return batch;
}

static void convert_batch(struct ht_conversion_batch batch)
{
    const struct ht_value_encoding *encoding = &batch.conversion->from;
    const enum ht_dtype from = encoding->dtype, to = batch.conversion->to;
    const int done = HT_FOR_ISA(ht_convert_floats)(batch);
    if (done == batch.count)
        return;
    batch = slice_batch(batch, done, batch.count - done);
    if (ht_dtype_is_int64(from) && !encoding->packed && (ht_dtype_is_int64(to) || to == HT_F32))
        convert_int64_elements(batch);
    else
        convert_through_doubles(batch);
}

void ht_convert_elements(const struct ht_conversion *conversion, const void *in, void *out,
                         int64_t count, struct ht_conversion_counters *counters)
{
    const struct ht_conversion_batch all = {conversion, in, out, .counters = counters};
    for (int64_t i = 0; i < count; i += BATCH_ELEMENTS)
        convert_batch(slice_batch(all, i, ht_min(BATCH_ELEMENTS, count - i)));
}

/* Rows of a block are too short and too far apart for the hardware prefetcher. */
static void prefetch_batch(const struct ht_array_view *view, const char *elements, int count)
{
    const int64_t bytes = (int64_t)ht_dtype_get_size(view->dtype);
    if (view->row_stride < 2 * view->region.cols.count)
        return;
    const uintptr_t ahead =
        (uintptr_t)elements + (uintptr_t)(ROWS_AHEAD * view->row_stride * bytes);
    for (int64_t i = 0; i < count * bytes + HT_CACHE_LINE_BYTES; i += HT_CACHE_LINE_BYTES)
        ht_prefetch_line(ahead + (uintptr_t)i);
}

static void convert_row(struct ht_cpu_context *context, const struct ht_conversion *conversion,
                        const struct ht_array_view *in, const struct ht_array_view *out,
                        int64_t frame, int64_t row, int64_t cols)
{
    const struct ht_conversion_batch all = {conversion, ht_view_get_row(in, frame, row),
                                            ht_view_get_row(out, frame, row),
                                            .counters = &context->counters};
    for (int64_t col = 0; col < cols; col += BATCH_ELEMENTS) {
        const struct ht_conversion_batch batch =
            slice_batch(all, col, ht_min(BATCH_ELEMENTS, cols - col));
        prefetch_batch(in, batch.in, batch.count);
        prefetch_batch(out, batch.out, batch.count);
        convert_batch(batch);
    }
}

void HT_FOR_ISA(ht_convert_view)(void *context, const struct ht_conversion *conversion,
                                 const struct ht_array_view *in, const struct ht_array_view *out)
{
    const struct ht_region region = out->region;
    const int64_t step =
        ht_has_contiguous_rows(in) && ht_has_contiguous_rows(out) ? region.rows.count : 1;
    const int64_t cols = step * region.cols.count;
    for (int64_t frame = 0; frame < region.frames.count; frame++)
        for (int64_t row = 0; row < region.rows.count && !ht_cpu_should_stop(context, cols);
             row += step)
            convert_row(context, conversion, in, out, frame, row, cols);
}
