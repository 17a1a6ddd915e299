#include "kernels/graph/spacing.h"

#include <math.h>
#include <stdlib.h>

/* A step below this fraction of the largest in its table is the rounding error of 0. */
static constexpr double min_relative_step = 1e-9;

static int64_t get_bin_size(const struct ht_graph_spec *spec, int index)
{
    return index < 0 ? 1 : ht_max(spec->bin_sizes[index], 1);
}

static double average_block(const double *values, struct ht_interval block)
{
    double sum = 0;
    for (int64_t i = block.start; i < ht_interval_get_end(block); i++)
        sum += values[i];
    return sum / (double)block.count;
}

static void build_tables(const struct ht_step_builder *builder, const struct ht_padding *padding,
                         struct ht_spacing *spacing)
{
    const struct ht_graph_spec *spec = builder->spec;
    const int axis = spacing->table_axis = spec->cell_sizes.table_axis;
    const struct ht_interval whole = {0, HT_ALONG(builder->graph->inputs->shape, axis)};
    const int64_t bin_size = get_bin_size(spec, ht_get_list_index(builder->axes, axis));
    const int64_t length = ht_ceil_div(whole.count, bin_size);
    const int64_t count = spacing->table_length =
        padding->before[axis] + length + padding->after[axis];
    spacing->tables = calloc((size_t)count, 2 * HT_LIST_LENGTH * sizeof *spacing->tables);
    if (!spacing->tables)
        (void)ht_fail_out_of_memory(builder->err);
    for (int index = 0; spacing->tables && index < HT_LIST_LENGTH; index++) {
        const double *given = spec->cell_sizes.tables[index];
        double *table = spacing->tables + index * count, max_step = 0;
        for (int64_t i = 0; i < count; i++) {
            const struct ht_interval block = ht_interval_get_block(
                whole, bin_size, ht_clamp(i - padding->before[axis], 0, length - 1));
            table[i] = given ? average_block(given, block) * (double)get_bin_size(spec, index)
                             : spacing->steps[index];
            max_step = fmax(max_step, fabs(table[i]));
        }
        for (int64_t i = 0; i < count; i++)
            table[i] = fabs(table[i]) > min_relative_step * max_step ? table[i] : NAN;
    }
}

void ht_spacing_resolve(const struct ht_step_builder *builder, unsigned needed,
                        const struct ht_padding *padding, struct ht_spacing *spacing)
{
    const struct ht_graph_spec *spec = builder->spec;
    const struct ht_cell_sizes *sizes = &spec->cell_sizes;
    bool has_tables = false;
    *spacing = (struct ht_spacing){.table_axis = -1};
    for (int index = 0; index < HT_LIST_LENGTH; index++) {
        const double step = spec->has_auto_spacing ? sizes->steps[index] : spec->spacing[index];
        spacing->steps[index] = step != 0 ? step * (double)get_bin_size(spec, index) : 1;
        if (!spec->has_auto_spacing || !(needed >> index & 1))
            continue;
        has_tables |= sizes->tables[index] != nullptr;
        if (step == 0 && !sizes->tables[index])
            ht_record_error(
                builder->err, HT_USAGE,
                "--%s needs cell sizes, but the input has no coordinates or geotransform that "
                "give them along %c; state them with --spacing",
                builder->name, "yxz"[index]);
    }
    if (has_tables && ht_get_status(builder->err) == HT_OK)
        build_tables(builder, padding, spacing);
}

int ht_term_divide_by_spacing(struct ht_program_builder *program, int term, double factor,
                              const int *orders, struct ht_spacing *spacing)
{
    double constant;
    double *factors = spacing->tables
                          ? spacing->tables + (HT_LIST_LENGTH + spacing->factor_table_count++) *
                                                  spacing->table_length
                          : &constant;
    if (ht_get_status(program->err) != HT_OK)
        return 0;
    for (int64_t i = 0; i < (spacing->tables ? spacing->table_length : 1); i++) {
        factors[i] = factor;
        for (int index = 0; index < HT_LIST_LENGTH; index++)
            for (int power = 0; power < orders[index]; power++)
                factors[i] /= ht_spacing_get_step(spacing, index, i);
    }
    return ht_term_apply(program, HT_FUNCTION_MULTIPLY, term,
                         spacing->tables ? ht_term_from_table(program, spacing->table_axis, factors)
                                         : ht_term_from_constant(program, *factors));
}
