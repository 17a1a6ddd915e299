#include "kernels/cpu/vector/kernels.h"

#include "kernels/common/edge.h"
#include "kernels/cpu/despike.h"
#include "kernels/cpu/padding.h"
#include "kernels/cpu/vector/bin.h"
#include "kernels/cpu/vector/plane_fit.h"
#include "kernels/cpu/vector/program.h"

static void call_kernel(struct ht_pass_call *call, struct ht_shape shape)
{
    static ht_pass_kernel *const kernels[][4] = {
        [HT_PASS_TAPS] = {nullptr, nullptr, HT_REAL_WIDTHS(ht_run_taps)},
        [HT_PASS_BOX] = {nullptr, nullptr, HT_REAL_WIDTHS(ht_run_box)},
        [HT_PASS_MASK] = {nullptr, nullptr, HT_REAL_WIDTHS(ht_run_mask)},
        [HT_PASS_MAX_MASK] = {nullptr, nullptr, HT_REAL_WIDTHS(ht_run_max_mask)},
        [HT_PASS_STD] = {nullptr, nullptr, HT_REAL_WIDTHS(ht_run_deviation)},
        [HT_PASS_MIN] = {HT_ALL_WIDTHS(ht_run_extremum)},
        [HT_PASS_MAX] = {HT_ALL_WIDTHS(ht_run_extremum)},
        [HT_PASS_MEDIAN] = {HT_ALL_WIDTHS(ht_run_median)}};
    const struct ht_pass *pass = call->pass;
    HT_FOR_ISA(ht_swap_and_run)(call, shape, kernels[pass->kind][ht_get_width_index(pass->dtype)]);
}

static size_t get_pass_bytes(const struct ht_pass *pass, struct ht_shape shape)
{
    struct ht_pass_call call = {pass, shape.cols, .depth = 1};
    call_kernel(&call, shape);
    return call.scratch_bytes;
}

static void run_pass(void *user, const struct ht_pass *pass, const struct ht_array_view *in,
                     const struct ht_array_view *out)
{
    struct ht_cpu_context *context = user;
    const bool is_final = pass == context->final_pass;
    const struct ht_array_view frames = ht_crop_input_frames(pass, in, out);
    struct ht_pass_call call = {.pass = pass,
                                .cols = out->region.cols.count,
                                .depth = 1,
                                .context = context,
                                .in = &frames,
                                .out = out,
                                .statistics = is_final ? context->statistics : nullptr,
                                .streams_output = is_final && context->streams_output,
                                .frame_index_step = pass->y.length * pass->x.length,
                                .row_index_step = pass->x.length};
    call_kernel(&call, ht_region_get_shape(out->region));
    ASAN_UNPOISON_MEMORY_REGION(context->scratch, context->scratch_bytes);
}

static void run_sum(void *context, const struct ht_sum_terms *terms,
                    const struct ht_array_view *out)
{
    static ht_sum_kernel *const kernels[] = {HT_REAL_WIDTHS(ht_run_sum)};
    (void)context;
    kernels[out->dtype == HT_F64](terms, out);
}

const struct ht_cpu_kernels HT_FOR_ISA(ht_cpu_kernels) = {
    .executor_kernels = {.generate = HT_FOR_ISA(ht_generate_pattern),
                         .convert = HT_FOR_ISA(ht_convert_view),
                         .sum = run_sum,
                         .run_pass = run_pass,

                         .run_program = HT_FOR_ISA(ht_run_program),
                         .bin = ht_run_bin,
                         .pad = ht_cpu_pad,
                         .fit_planes = HT_FOR_ISA(ht_fit_planes),
                         .despike = ht_cpu_despike},
    .get_pass_bytes = get_pass_bytes,
    .add_view_statistics = HT_FOR_ISA(ht_add_view_statistics),
    .count_missing = HT_FOR_ISA(ht_count_missing)};
