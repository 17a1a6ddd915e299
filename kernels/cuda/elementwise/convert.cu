/* The conversions of kernels/common/convert.h. There is one kernel per output dtype, which branches
 * once per chunk on the input dtype. */
#include "kernels/common/convert.h"
#include "kernels/cuda/elementwise/chunk.cuh"

namespace ht
{
namespace
{

using Values = ht_value[THREAD_ELEMENTS];

template <ht_dtype DTYPE, typename Stored>
__device__ __forceinline__ void load_as(const ht_array_view &in, const Chunk &chunk, Values &values)
{
    Stored elements[THREAD_ELEMENTS];
    load_chunk(in, chunk, elements);
#pragma unroll
    for (int i = 0; i < THREAD_ELEMENTS; i++)
        values[i] = ht_load_value(DTYPE, elements, i);
}

__device__ __forceinline__ void load_values(const ht_array_view &in, const Chunk &chunk,
                                            Values &values)
{
    switch (in.dtype) {
    case HT_U8:
        return load_as<HT_U8, uint8_t>(in, chunk, values);
    case HT_I8:
        return load_as<HT_I8, int8_t>(in, chunk, values);
    case HT_U16:
        return load_as<HT_U16, uint16_t>(in, chunk, values);
    case HT_I16:
        return load_as<HT_I16, int16_t>(in, chunk, values);
    case HT_U32:
        return load_as<HT_U32, uint32_t>(in, chunk, values);
    case HT_I32:
        return load_as<HT_I32, int32_t>(in, chunk, values);
    case HT_F16:
        return load_as<HT_F16, uint16_t>(in, chunk, values);
    case HT_F32:
        return load_as<HT_F32, float>(in, chunk, values);
    default: /* 64-bit dtypes are loaded bitwise */
        return load_as<HT_I64, int64_t>(in, chunk, values);
    }
}

/* Returns the conversion events summed over this thread's elements. */
template <ht_dtype TO>
__device__ __forceinline__ ht_conversion_events convert_values(const ht_conversion &conversion,
                                                               ht_dtype from, const Chunk &chunk,
                                                               Values &values)
{
    ht_conversion_events sum = {};
#pragma unroll
    for (int i = 0; i < THREAD_ELEMENTS; i++) {
        ht_conversion_events events;
        values[i] = ht_convert_value(&conversion, from, TO, values[i], &events);
        if (get_index_in_chunk(i) < chunk.count)
            sum = {sum.clamped + events.clamped, sum.fill_collision + events.fill_collision,
                   sum.unmarked_missing + events.unmarked_missing};
    }
    return sum;
}

/* Adds `count` of every lane to `*d_total`. All lanes of the warp must call it. */
__device__ void add_to_total(int64_t *d_total, int count)
{
    if (!__any_sync(ALL_LANES, count))
        return;
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        count += __shfl_down_sync(ALL_LANES, count, distance);
    if (threadIdx.x % WARP == 0)
        atomicAdd((unsigned long long *)d_total, (unsigned long long)count);
}

template <ht_dtype TO, typename Stored>
__global__ void __launch_bounds__(CHUNK_THREADS)
    convert_kernel(const __grid_constant__ ht_conversion conversion, const ht_array_view in,
                   const ht_array_view out, const Chunks chunks, ht_conversion_counters *d_counters)
{
    chunks.for_each([&](const Chunk &chunk) {
        Values values;
        load_values(in, chunk, values);
        /* After loading, every dtype except the 64-bit integers is a double. */
        const ht_conversion_events events =
            ht_dtype_is_int64(in.dtype) ? convert_values<TO>(conversion, in.dtype, chunk, values)
                                        : convert_values<TO>(conversion, HT_F64, chunk, values);
        Stored elements[THREAD_ELEMENTS];
#pragma unroll
        for (int i = 0; i < THREAD_ELEMENTS; i++)
            ht_store_value(TO, values[i], elements, i);
        store_chunk(out, chunk, elements);
        if (ht_dtype_is_integer(TO) && d_counters) {
            add_to_total(&d_counters->clamped, events.clamped);
            add_to_total(&d_counters->fill_collisions, events.fill_collision);
            add_to_total(&d_counters->unmarked_missing, events.unmarked_missing);
        }
    });
}

/* Indexed by ht_dtype, with the element types that ht_store_value writes. */
constexpr decltype(&convert_kernel<HT_U8, uint8_t>) convert_kernels[HT_DTYPE_COUNT] = {
    convert_kernel<HT_U8, uint8_t>,   convert_kernel<HT_I8, uint8_t>,
    convert_kernel<HT_U16, uint16_t>, convert_kernel<HT_I16, uint16_t>,
    convert_kernel<HT_U32, uint32_t>, convert_kernel<HT_I32, int32_t>,
    convert_kernel<HT_U64, int64_t>,  convert_kernel<HT_I64, int64_t>,
    convert_kernel<HT_F16, uint16_t>, convert_kernel<HT_F32, float>,
    convert_kernel<HT_F64, double>};

} // namespace

void launch_convert(Launch &launch, const ht_conversion &conversion, const ht_array_view &in,
                    const ht_array_view &out)
{
    const ht_array_view views[] = {in, out};
    const Chunks chunks(merge_rows(views, HT_COUNT(views)));
    launch.enqueue_kernel(convert_kernels[conversion.to], make_grid(chunks.tiles), CHUNK_THREADS, 0,
                          conversion, in, out, chunks, launch.d_counters);
}

} // namespace ht
