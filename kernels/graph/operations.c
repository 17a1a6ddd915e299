#include "kernels/graph/operations.h"

#include <math.h>

#include "kernels/graph/footprint.h"

struct ht_interval ht_interval_unite_periodic(struct ht_interval a, struct ht_interval b,
                                              int64_t length)
{
    const int64_t from_a = ht_max(a.count, ht_interval_get_offset(a, length, b.start) + b.count);
    const int64_t from_b = ht_max(b.count, ht_interval_get_offset(b, length, a.start) + a.count);
    if (ht_min(from_a, from_b) >= length)
        return (struct ht_interval){0, length};
    return from_a <= from_b ? (struct ht_interval){a.start, from_a}
                            : (struct ht_interval){b.start, from_b};
}

/* Inputs, generators and conversions */

static int infer_input(const struct ht_graph *graph, struct ht_node *node, struct ht_error *)
{
    const struct ht_port *port = &graph->inputs[node->port_index];
    node->shape = port->shape;
    node->dtype = port->encoding.dtype;
    node->may_have_missing = !ht_dtype_is_integer(node->dtype) || port->encoding.nodata_count > 0 ||
                             port->encoding.has_range;
    return HT_OK;
}

static uint64_t hash_input(const struct ht_node *node, uint64_t hash)
{
    return HT_HASH_FIELD(hash, node->port_index);
}

/* The caller chooses the dtype. */
static int infer_generator(const struct ht_graph *, struct ht_node *node, struct ht_error *)
{
    node->shape = node->generator.shape;
    return HT_OK;
}

static uint64_t hash_generator(const struct ht_node *node, uint64_t hash)
{
    return HT_HASH_FIELD(HT_HASH_FIELD(hash, node->generator.is_julia), node->generator.pattern);
}

static int infer_conversion(const struct ht_graph *, struct ht_node *node, struct ht_error *)
{
    node->dtype = node->conversion.to;
    node->has_nodata = node->conversion.has_fill;
    node->nodata = node->conversion.fill;
    return HT_OK;
}

static uint64_t hash_values(uint64_t hash, const void *values, int count)
{
    return XXH3_64bits_withSeed(values, values ? (size_t)count * sizeof(double) : 0, hash + 1);
}

static uint64_t hash_conversion(const struct ht_node *node, uint64_t hash)
{
    const struct ht_value_encoding *from = &node->conversion.from;
    const union ht_value range[] = {from->valid_min, from->valid_max};
    hash = hash_values(hash, (double[]){from->scale, from->offset}, from->packed ? 2 : 0);
    hash = hash_values(hash, range, from->has_range ? 2 : 0);
    hash = hash_values(hash, from->nodata_values, from->nodata_count);
    return hash_values(hash, &node->conversion.fill, node->conversion.has_fill);
}

/* Sums and programs. The terms of a sum have one shape and dtype. */

static uint64_t hash_sum(const struct ht_node *node, uint64_t hash)
{
    return hash_values(hash, node->sum_weights, node->input_count);
}

static int infer_program(const struct ht_graph *, struct ht_node *node, struct ht_error *)
{
    node->shape = node->pointwise.program->shape;
    node->dtype = node->pointwise.program->dtype;
    node->has_nodata = false;
    node->may_have_missing = true;
    return HT_OK;
}

static uint64_t hash_program(const struct ht_node *node, uint64_t hash)
{
    return ht_program_hash(node->pointwise.program, hash);
}

/* Stencils */

static bool may_pad_with_missing(const struct ht_pass *pass, const struct ht_axis *axis)
{
    return axis->edge == HT_CONSTANT && !ht_dtype_is_int64(pass->dtype) &&
           !isfinite(axis->pad.real);
}

static int infer_stencil(const struct ht_graph *, struct ht_node *node, struct ht_error *)
{
    struct ht_pass *pass = node->stencil.passes;
    for (int i = 0; i < node->stencil.pass_count; i++) {
        pass[i].z.length = node->shape.depth;
        pass[i].y.length = node->shape.rows;
        pass[i].x.length = node->shape.cols;
    }
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        node->may_have_missing |= may_pad_with_missing(pass, &HT_PASS_AXIS(pass, axis));
    return HT_OK;
}

static uint64_t hash_axis(const struct ht_axis *axis, uint64_t hash)
{
    const int64_t fields[] = {axis->size, axis->before, axis->edge, axis->pad.i64};
    return HT_HASH_FIELD(hash, fields);
}

static uint64_t hash_stencil(const struct ht_node *node, uint64_t hash)
{
    for (int i = 0; i < node->stencil.pass_count; i++) {
        const struct ht_pass *pass = &node->stencil.passes[i];
        const double fields[] = {pass->kind,
                                 pass->skips_missing,
                                 pass->keeps_missing,
                                 pass->epilogue,
                                 pass->min_valid_weight,
                                 pass->amount,
                                 pass->has_percentile ? pass->percentile : -1};
        hash = HT_HASH_FIELD(hash, fields);
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
            hash = hash_values(hash_axis(&HT_PASS_AXIS(pass, axis), hash),
                               HT_PASS_TAPS_ALONG(pass, axis).exact, HT_PASS_AXIS(pass, axis).size);
        if (pass->mask.exact)
            hash = hash_values(hash, pass->mask.exact, (int)ht_pass_count_window_elements(pass));
        if (pass->footprint)
            hash = XXH3_64bits_withSeed(
                pass->footprint->chords,
                (size_t)pass->footprint->chord_count * sizeof *pass->footprint->chords, hash);
    }
    return hash;
}

struct ht_axis ht_stencil_get_window(const struct ht_stencil *stencil, int axis)
{
    struct ht_axis window = HT_PASS_AXIS(stencil->passes, axis);
    int64_t after = 0;
    for (int i = 0; i < stencil->pass_count; i++) {
        const struct ht_axis *own = &HT_PASS_AXIS(&stencil->passes[i], axis);
        window.before = (int)ht_max(window.before, own->before);
        after = ht_max(after, own->size - 1 - own->before);
    }
    window.size = window.before + (int)after + 1;
    return window;
}

static struct ht_axis get_window_axis(const struct ht_node *node, int axis)
{
    struct ht_axis window = node->operation == HT_OP_PLANE_FIT
                                ? node->plane_fit.axes[axis]
                                : ht_stencil_get_window(&node->stencil, axis);
    window.length = ht_shape_get_period(node->shape, axis);
    return window;
}

struct ht_interval ht_get_window_interval(struct ht_axis window, struct ht_interval output)
{
    const int64_t length = window.length, count = output.count + window.size - 1;
    const int64_t first = output.start - window.before, last = first + count - 1;
    if (window.edge == HT_WRAP)
        return count >= length ? (struct ht_interval){0, length}
                               : (struct ht_interval){(first + length) % length, count};
    /* An asymmetric window can mirror elements from beyond its opposite end. */
    const bool mirrors = window.edge == HT_REFLECT || window.edge == HT_MIRROR;
    const int64_t start = ht_max(0, mirrors ? ht_min(first, 2 * (length - 1) - last) : first);
    const int64_t end = ht_min(length, (mirrors ? ht_max(last, -first) : last) + 1);
    return (struct ht_interval){start, end - start};
}

static struct ht_interval get_stencil_interval(const struct ht_graph *, const struct ht_node *node,
                                               int axis, struct ht_interval output)
{
    const struct ht_axis window = get_window_axis(node, axis);
    const int64_t wrapped_count = ht_interval_get_end(output) - window.length;
    if (window.edge == HT_WRAP || wrapped_count <= 0)
        return ht_get_window_interval(window, output);
    output.count -= wrapped_count;
    return ht_interval_unite_periodic(
        ht_get_window_interval(window, output),
        ht_get_window_interval(window, (struct ht_interval){0, wrapped_count}), window.length);
}

static struct ht_request_bound get_stencil_bound(const struct ht_graph *,
                                                 const struct ht_node *node, int axis,
                                                 struct ht_request_bound output)
{
    const struct ht_axis window = get_window_axis(node, axis);
    const int64_t radius = ht_max(window.before, window.size - 1 - window.before);
    const int64_t part_count = node->may_wrap[axis] && window.edge != HT_WRAP ? 2 : 1;
    return (struct ht_request_bound){
        output.count + part_count * (window.size - 1),
        {output.enclosure.start - radius, output.enclosure.count + 2 * radius}};
}

static bool may_wrap_stencil_input(const struct ht_graph *, const struct ht_node *node, int axis)
{
    return node->may_wrap[axis] || get_window_axis(node, axis).edge == HT_WRAP;
}

/* Plane fits and despiking */

static int infer_plane_fit(const struct ht_graph *, struct ht_node *node, struct ht_error *)
{
    node->may_have_missing = true;
    return HT_OK;
}

static uint64_t hash_plane_fit(const struct ht_node *node, uint64_t hash)
{
    const struct ht_plane_fit *fit = &node->plane_fit;
    return XXH3_64bits_withSeed(fit->tables,
                                (size_t)ht_plane_fit_count_doubles(fit) * sizeof(double),
                                hash + fit->keeps_missing);
}

static int infer_despike(const struct ht_graph *, struct ht_node *node, struct ht_error *)
{
    node->despike.has_nodata = node->has_nodata;
    node->despike.nodata = node->nodata;
    return HT_OK;
}

static uint64_t hash_despike(const struct ht_node *node, uint64_t hash)
{
    return HT_HASH_FIELD(hash, node->despike.threshold);
}

const struct ht_operation_methods *ht_node_get_methods(const struct ht_node *node)
{
    static const struct ht_operation_methods operations[] = {
        [HT_OP_INPUT] = {.infer_result = infer_input, .hash_parameters = hash_input},
        [HT_OP_GENERATE] = {.infer_result = infer_generator, .hash_parameters = hash_generator},
        [HT_OP_CONVERT] = {.infer_result = infer_conversion, .hash_parameters = hash_conversion},
        [HT_OP_SUM] = {.hash_parameters = hash_sum},
        [HT_OP_PROGRAM] = {.infer_result = infer_program, .hash_parameters = hash_program},
        [HT_OP_PLANE_FIT] = {infer_plane_fit, hash_plane_fit, get_stencil_interval,
                             get_stencil_bound, may_wrap_stencil_input},
        [HT_OP_DESPIKE] = {.infer_result = infer_despike, .hash_parameters = hash_despike},
        [HT_OP_STENCIL] = {infer_stencil, hash_stencil, get_stencil_interval, get_stencil_bound,
                           may_wrap_stencil_input}};
    switch (node->operation) {
    case HT_OP_CROP:
        return &ht_crop_methods;
    case HT_OP_BIN:
        return &ht_bin_methods;
    case HT_OP_PAD:
        return &ht_pad_methods;
    default:
        return &operations[node->operation];
    }
}

uint64_t ht_graph_compute_digest(const struct ht_graph *graph)
{
    uint64_t hash = 0;
    for (const struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        const int64_t fields[] = {node->operation,   node->dtype,      node->shape.frames,
                                  node->shape.rows,  node->shape.cols, node->shape.depth,
                                  node->output_index};
        hash = XXH3_64bits_withSeed(node->inputs, (size_t)node->input_count,
                                    HT_HASH_FIELD(hash, fields));
        hash = ht_node_get_methods(node)->hash_parameters(node, hash);
    }
    return hash;
}
