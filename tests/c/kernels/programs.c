/* Programs: every function, random runs of them, broadcast operands and tables. */
#include <math.h>
#include <stdlib.h>

#include "kernels/graph/program_builder.h"
#include "tests/c/support/kernel_groups.h"

enum { FUNCTION_COUNT = HT_FUNCTION_ARCTAN2 + 1, MAX_LEAVES = KERNEL_CASE_MAX_INPUTS + 4 };

struct program_case {
    int function; /* of the only instruction; -1 for a random run */
    int operation_count;
    enum ht_dtype dtype;
    bool broadcasts, has_step;
};

static struct ht_shape generate_broadcast_shape(struct rng *rng, struct ht_shape shape)
{
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        HT_ALONG(shape, axis) = rng_is_one_in(rng, 2) ? 1 : HT_ALONG(shape, axis);
    return shape;
}

/* Returns the number of terms: the inputs, then tables and constants. */
static int add_leaves(const struct kernel_case *kernel_case, struct rng *rng, const double *table,
                      struct ht_program_builder *builder, int *terms)
{
    const struct program_case *parameters = kernel_case->parameters;
    int count = 0;
    terms[count++] = ht_term_from_node(builder, builder->like_node);
    for (; count < kernel_case->input_count; count++) {
        const struct ht_shape shape = parameters->broadcasts
                                          ? generate_broadcast_shape(rng, kernel_case->shape)
                                          : kernel_case->shape;
        terms[count] = ht_term_from_node(
            builder, ht_graph_add_input(builder->graph, shape, &kernel_case->encodings[count],
                                        parameters->dtype, builder->err));
        builder->graph->inputs[count].is_auxiliary = true;
    }
    for (int i = 0; parameters->function < 0 && i < 2; i++) {
        const enum ht_region_axis axis = rng_generate_integer(rng, HT_FRAMES, HT_COLS);
        terms[count++] = ht_term_from_table(builder, axis, table + i);
        terms[count++] = ht_term_from_constant(builder, rng_generate_integer(rng, -20, 20) / 8.0);
    }
    return count;
}

/* Each operation reads the one before it and earlier terms, so that many values are live. */
static int add_random_run(struct rng *rng, int operation_count, struct ht_program_builder *builder,
                          int *terms, int leaf_count)
{
    int count = leaf_count;
    for (int i = 1; i < leaf_count; i++, count++)
        terms[count] = ht_term_apply(builder, HT_FUNCTION_ADD, terms[count - 1], terms[i - 1]);
    for (int i = 0; i < operation_count; i++, count++) {
        const enum ht_function function = rng_generate_integer(
            rng, 0, rng_is_one_in(rng, 2) ? HT_FUNCTION_ADD : FUNCTION_COUNT - 1);
        int operands[HT_MAX_OPERANDS];
        for (int k = 0; k < HT_MAX_OPERANDS; k++)
            operands[k] = terms[rng_generate_integer(rng, 0, count - 1)];
        operands[rng_generate_integer(rng, 0, ht_function_count_operands(function) - 1)] =
            terms[count - 1];
        terms[count] = ht_term_apply_list(builder, function, operands);
    }
    return terms[count - 1];
}

static int build_program(const struct kernel_case *kernel_case, struct ht_graph *graph,
                         struct ht_error *err)
{
    const struct program_case *parameters = kernel_case->parameters;
    const struct ht_graph_spec *spec = &kernel_case->spec;
    const struct ht_shape shape = kernel_case->shape;
    const int64_t table_length = ht_max(shape.frames, ht_max(shape.rows, shape.cols)) + 1;
    double *table = malloc((size_t)table_length * sizeof *table);
    if (!table)
        return ht_fail_out_of_memory(err);
    for (int64_t i = 0; i < table_length; i++)
        table[i] = sin((double)i);
    *graph = (struct ht_graph){};
    int node = ht_graph_add_input(graph, shape, kernel_case->encodings, parameters->dtype, err);
    if (parameters->has_step)
        node =
            ht_graph_add_step(graph, node, spec, spec->steps, HT_FILTER_YX, parameters->dtype, err);
    struct rng rng = kernel_case->rng;
    struct ht_program_builder builder;
    int terms[2 * MAX_LEAVES + HT_MAX_INSTRUCTIONS] = {};
    ht_program_begin(&builder, graph, node, err);
    const int leaf_count = add_leaves(kernel_case, &rng, table, &builder, terms);
    node = ht_graph_add_program(
        &builder,
        parameters->function >= 0
            ? ht_term_apply_list(&builder, (enum ht_function)parameters->function, terms)
            : add_random_run(&rng, parameters->operation_count, &builder, terms, leaf_count));
    free(table);
    struct ht_value_encoding output = {.dtype = spec->has_dtype ? spec->dtype : parameters->dtype};
    output.nodata_count = output.has_fill = ht_dtype_is_integer(output.dtype);
    output.nodata_values[0] = ht_value_from_number(output.dtype, 7);
    ht_graph_add_output(graph, node, &output, err);
    return ht_graph_finalize(graph, err);
}

static struct kernel_case create_program_case(const struct program_case *parameters,
                                              struct ht_shape shape, int input_count)
{
    struct kernel_case kernel_case = kernel_case_create(get_case_seed(), parameters->dtype, shape);
    kernel_case.build_graph = build_program;
    kernel_case.parameters = parameters;
    kernel_case.input_count = input_count;
    for (int i = 1; i < input_count; i++)
        kernel_case.encodings[i].dtype = parameters->dtype;
    if (parameters->has_step)
        kernel_case_add_step(&kernel_case, HT_STEP_GAUSSIAN, 3, 5);
    kernel_case_randomize_rules(&kernel_case);
    return kernel_case;
}

KERNEL_GROUP(functions)
{
    for (int i = 0; i < 4 * FUNCTION_COUNT; i++) {
        const struct program_case parameters = {.function = i / 4,
                                                .dtype = i % 2 ? HT_F64 : HT_F32};
        struct kernel_case kernel_case =
            create_program_case(&parameters, (struct ht_shape){1, 3, 1031},
                                ht_function_count_operands((enum ht_function)parameters.function));
        kernel_case.has_extremes = i % 4 >= 2;
        kernel_case.missing_fraction = 0.05;
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(programs)
{
    static const struct ht_shape shapes[] = {{2, 7, 300}, {1, 2, 17003}, {1, 3, 2048}, {3, 701, 3},
                                             {150, 4, 4}, {1, 2503, 1},  {5, 1, 37}};
    for (int i = 0; i < 20 * HT_COUNT(shapes); i++) {
        struct rng rng = create_case_rng();
        const struct program_case parameters = {
            .function = -1,
            .operation_count = rng_generate_integer(&rng, 0, rng_is_one_in(&rng, 8) ? 50 : 4),
            .dtype = rng_is_one_in(&rng, 3) ? HT_F64 : HT_F32,
            .broadcasts = !rng_is_one_in(&rng, 4),
            .has_step = rng_is_one_in(&rng, 3)};
        struct kernel_case kernel_case = create_program_case(
            &parameters, shapes[i % HT_COUNT(shapes)], rng_generate_integer(&rng, 1, 4));
        kernel_case.missing_fraction = fmin(kernel_case.missing_fraction, 0.05);
        if (rng_is_one_in(&rng, 2)) {
            for (int input = 0; input < kernel_case.input_count; input++)
                kernel_case.encodings[input].dtype = rng_is_one_in(&rng, 2) ? HT_U8 : HT_I16;
            kernel_case_randomize_encodings(&kernel_case);
            set_output_dtype(&kernel_case, generate_dtype(&rng));
        }
        check_case(&kernel_case);
    }
}
