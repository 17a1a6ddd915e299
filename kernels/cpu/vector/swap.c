/* Runs a window of one row as a pass on two axes; see common/swap.h. */
#include "kernels/common/swap.h"
#include "kernels/cpu/vector/kernels.h"

static size_t measure_scratch(const struct ht_pass *original, struct ht_shape shape,
                              bool merges_rows, ht_pass_kernel *kernel)
{
    const struct ht_pass pass = ht_swap_pass_axes(original, merges_rows);
    const int64_t depth = original->z.length;
    shape = merges_rows ? (struct ht_shape){ht_ceil_div(shape.frames, depth),
                                            ht_min(shape.frames, depth), shape.rows * shape.cols}
                        : (struct ht_shape){shape.rows, ht_min(shape.frames, depth), shape.cols};
    struct ht_pass_call call = {&pass, shape.cols, .depth = 1};
    HT_FOR_ISA(ht_reshape_and_run)(&call, shape, kernel);
    return call.scratch_bytes;
}

static void run_part(const struct ht_pass_call *outer, const struct ht_swapped_part *part,
                     ht_pass_kernel *kernel)
{
    struct ht_pass_call call = *outer;
    call.pass = &part->pass;
    call.cols = part->out.region.cols.count;
    call.in = &part->in;
    call.out = &part->out;
    call.first_index = part->first_frame * outer->frame_index_step;
    call.row_index_step = outer->frame_index_step;
    call.frame_index_step =
        part->merges_rows ? part->pass.y.length * outer->frame_index_step : outer->row_index_step;
    HT_FOR_ISA(ht_reshape_and_run)(&call, ht_region_get_shape(part->out.region), kernel);
}

void HT_FOR_ISA(ht_swap_and_run)(struct ht_pass_call *call, struct ht_shape shape,
                                 ht_pass_kernel *kernel)
{
    const struct ht_pass *pass = call->pass;
    struct ht_swapped_part part;
    if (!ht_can_swap_axes(pass))
        HT_FOR_ISA(ht_reshape_and_run)(call, shape, kernel);
    else if (call->out)
        for (int64_t i = 0; ht_get_swapped_part(pass, call->in, call->out, i, &part); i++)
            run_part(call, &part, kernel);
    else
        call->scratch_bytes = ht_max_size(measure_scratch(pass, shape, false, kernel),
                                          measure_scratch(pass, shape, pass->x.size == 1, kernel));
}
