/* Reading a source, whose dtype may differ from the virtual dataset's. */
#include <stdlib.h>

#include "io/hdf5/base/types.h"
#include "io/hdf5/virtual/mapping.h"

static void read_and_convert(const void *context, const struct ht_hyperslab *slab)
{
    const struct ht_mapping_request *request = context;
    const struct ht_chunk_store *source = request->mapping->source;
    const int rank = source->layout->rank;
    const size_t count = (size_t)ht_compute_product(rank, slab->count);
    const size_t source_bytes = ht_dtype_get_size(source->dtype);
    const size_t target_bytes = ht_dtype_get_size(request->target->dtype);
    char *buffer = malloc(count * ht_max_size(source_bytes, target_bytes));
    if (!buffer) {
        (void)ht_fail_out_of_memory(request->error);
        return;
    }
    const struct ht_hyperslab stored = ht_hyperslab_make_dense(rank, slab, source_bytes, buffer);
    const struct ht_hyperslab converted = ht_hyperslab_make_dense(rank, slab, target_bytes, buffer);
    request->read_source(source, &stored, request->error);
    ht_hdf5_lock();
    if (ht_get_status(request->error) == HT_OK &&
        !ht_hdf5_convert_elements(source->dtype, request->target->dtype, buffer, count))
        ht_record_error(request->error, HT_FAILED, "cannot convert the elements of %s: %s",
                        source->label, ht_hdf5_get_error_message());
    ht_hdf5_unlock();
    ht_hyperslab_copy(rank, target_bytes, slab, &converted);
    free(buffer);
}

void ht_mapping_read_source(const struct ht_mapping_request *request,
                            const struct ht_hyperslab *slab)
{
    const struct ht_chunk_store *source = request->mapping->source;
    const struct ht_hyperslab_visitor visitor = {source->layout->rank,
                                                 source->costs.access_shape,
                                                 HT_MAPPING_STAGING_BYTES / sizeof(double),
                                                 read_and_convert,
                                                 request,
                                                 request->error};
    if (source->dtype == request->target->dtype)
        request->read_source(source, slab, request->error);
    else
        ht_hyperslab_subdivide(&visitor, slab);
}
