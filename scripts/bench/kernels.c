/* What kernels.py calls: halotile on dense matrices in GPU memory, on the default stream.
 * Each function returns nullptr, or the reason for a failure. */
#include "kernels/graph/backend.h"
#include "kernels/graph/spec.h"
#include "src/halotile.h"

HALOTILE_API const char *bench_filter(halotile_job *job, void *d_source, int source_dtype,
                                      void *d_target, int target_dtype, int64_t rows, int64_t cols);
HALOTILE_API const char *bench_sum(void *const *d_sources, int count, void *d_target, int64_t rows,
                                   int64_t cols);

const char *bench_filter(halotile_job *job, void *d_source, int source_dtype, void *d_target,
                         int target_dtype, int64_t rows, int64_t cols)
{
    const int64_t shape[] = {rows, cols};
    const struct halotile_array source = {d_source, source_dtype, 2, shape, .on_gpu = 1};
    const struct halotile_array target = {d_target, target_dtype, 2, shape, .on_gpu = 1};
    return halotile_filter_array(job, &source, &target) ? halotile_message(job) : nullptr;
}

/* Of float32 matrices. The public interface sums only files, so this goes to the backend. */
const char *bench_sum(void *const *d_sources, int count, void *d_target, int64_t rows, int64_t cols)
{
    static const struct ht_graph_spec spec = {.source_kind = HT_SOURCE_SUM};
    static struct ht_error err;
    const struct ht_shape shape = {1, rows, cols};
    struct ht_value_encoding encodings[HT_MAX_INPUTS];
    struct ht_array_view inputs[HT_MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        encodings[i] = (struct ht_value_encoding){.dtype = HT_F32};
        inputs[i] = ht_view_make_dense(d_sources[i], HT_F32, ht_region_from_shape(shape));
    }
    const struct ht_work work = {
        .inputs = inputs,
        .output = ht_view_make_dense(d_target, HT_F32, ht_region_from_shape(shape))};
    struct ht_graph graph;
    int rc = ht_graph_build(&spec, shape, false, encodings, count, &graph, &err);
    if (rc == HT_OK)
        rc = ht_get_gpu_backend()->run_resident(&graph, &work, nullptr, nullptr, &err);
    ht_graph_release(&graph);
    return rc == HT_OK ? nullptr : err.message;
}
