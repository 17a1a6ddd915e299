#include "io/tiff/derived.h"

#include <stdlib.h>

#include "io/metadata.h"

enum { TILE_ELEMENTS = HT_TIFF_DERIVED_THREAD_BYTES / (2 * sizeof(double)) };

struct derived_read {
    const struct ht_tiff_derived *derived;
    enum ht_dtype dtype;
    bool is_reference;
    struct ht_error *err;
};

static void compute_flags(uint8_t *restrict flags, const void *restrict stored, int64_t count,
                          enum ht_dtype dtype)
{

#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        flags[i] =
            (dtype == HT_U8 ? ((const uint8_t *)stored)[i] : ((const uint16_t *)stored)[i]) == 0;
}

static void unpack_elements(void *values, enum ht_dtype dtype, const char *stored, int64_t count,
                            const struct ht_value_encoding *band)
{
    for (int64_t i = 0; i < count; i++) {
        const double value = ht_decode_element(band, stored + i * ht_dtype_get_size(band->dtype));
        if (dtype == HT_F32)
            ((float *)values)[i] = (float)value;
        else
            ((double *)values)[i] = value;
    }
}

/* `tile` lies in one plane. */
static void read_tile(const struct derived_read *read, const struct ht_hyperslab *tile)
{
    const struct ht_tiff_derived *derived = read->derived;
    const struct ht_chunk_store *store = derived->mask_pages && !derived->bands
                                             ? &derived->mask_pages->store
                                             : &derived->data->store;
    const int rank = store->layout->rank;
    const int64_t count = ht_compute_product(rank, tile->count),
                  samples = derived->data->pages->samples;
    const int64_t sample = ht_tiff_array_get_plane(derived->data, tile->start) % samples;
    const bool is_alpha = !derived->bands && !derived->mask_pages;
    const size_t capacity = (size_t)count * sizeof(double);
    char *stored = malloc(2 * capacity);
    if (!stored) {
        (void)ht_fail_out_of_memory(read->err);
        return;
    }
    char *result = stored + capacity;
    struct ht_hyperslab source =
        ht_hyperslab_make_dense(rank, tile, ht_dtype_get_size(store->dtype), stored);
    for (int axis = 0; axis < rank - 2; axis++) /* one mask may serve all samples */
        source.start[axis] = is_alpha && axis == rank - 3
                                 ? samples - 1
                                 : ht_min(source.start[axis], store->layout->dims[axis] - 1);
    if (is_alpha && sample == samples - 1)
        memset(stored, 1, (size_t)count * ht_dtype_get_size(store->dtype));
    else
        (read->is_reference ? store->read_reference : store->read)(store, &source, read->err);
    if (ht_get_status(read->err) == HT_OK) {
        if (derived->bands)
            unpack_elements(result, read->dtype, stored, count, &derived->bands[sample]);
        else
            compute_flags((uint8_t *)result, stored, count, store->dtype);
        source = ht_hyperslab_make_dense(rank, tile, ht_dtype_get_size(read->dtype), result);
        ht_hyperslab_copy(rank, ht_dtype_get_size(read->dtype), tile, &source);
    }
    free(stored);
}

static void start_tile(const void *context, const struct ht_hyperslab *slab)
{
    const struct derived_read *read = context;
    const int leading_count = read->derived->data->layout.rank - 2;
    const struct ht_hyperslab planes = *slab;
#pragma omp task firstprivate(read, leading_count, planes) if (!read -> is_reference)
    {
        struct ht_hyperslab tile = planes;
        for (int axis = 0; axis < leading_count; axis++)
            tile.count[axis] = 1;
        do
            read_tile(read, &tile);
        while (ht_tiff_advance_plane(&planes, leading_count, tile.start, &tile.data));
    }
}

int ht_tiff_read_derived(const struct ht_tiff_derived *derived, const struct ht_layout *layout,
                         const struct ht_array_view *view, bool is_reference, struct ht_error *err)
{
    const struct derived_read read = {derived, view->dtype, is_reference, err};
    const struct ht_hyperslab_visitor visitor = {
        layout->rank, derived->data->store.costs.access_shape, TILE_ELEMENTS, start_tile, &read,
        err};
#pragma omp taskgroup
    for (int64_t frame = 0;
         ht_region_count_elements(view->region) > 0 && frame < view->region.frames.count;) {
        struct ht_hyperslab slab;
        frame += ht_layout_get_hyperslab(layout, view, frame, &slab);
        ht_hyperslab_subdivide(&visitor, &slab);
    }
    return ht_get_status(err);
}
