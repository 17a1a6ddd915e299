#include "kernels/graph/program.h"

#include <xxhash.h>

#define DESCRIBE_FUNCTION(enumerator, operand_count, cost) {operand_count, cost},

static const struct {
    int operand_count, cost;
} functions[] = {HT_FOR_EACH_FUNCTION(DESCRIBE_FUNCTION)};

int ht_function_count_operands(enum ht_function function)
{
    return functions[function].operand_count;
}

int ht_program_get_views(const struct ht_program *program, const struct ht_array_view *operands,
                         const struct ht_array_view *out, struct ht_array_view *views)
{
    int count = 0;
    for (; count < program->operand_count; count++)
        views[count] = operands[count];
    for (int i = 0; i < program->table_count; i++) {
        const struct ht_program_table *table = &program->tables[i];
        struct ht_region region = {{0, 1}, {0, 1}, {0, 1}};
        const struct ht_interval interval = HT_ALONG(out->region, table->axis);
        HT_ALONG(region, table->axis) = interval;
        views[count++] = ht_view_make_dense((char *)table->values +
                                                interval.start * ht_dtype_get_size(program->dtype),
                                            program->dtype, region);
    }
    for (struct ht_array_view *view = views; view < views + count; view++) {
        view->frame_stride *= view->region.frames.count == out->region.frames.count;
        view->row_stride *= view->region.rows.count == out->region.rows.count;
    }
    return count;
}

double ht_program_count_operations(const struct ht_program *program)
{
    double operations = 0;
    for (int i = 0; i < program->code.instruction_count; i++)
        operations += functions[program->code.instructions[i].function].cost;
    return operations;
}

uint64_t ht_program_hash(const struct ht_program *program, uint64_t hash)
{
    const struct ht_program_code *code = &program->code;
    hash = XXH3_64bits_withSeed(code->instructions,
                                (size_t)code->instruction_count * sizeof *code->instructions, hash);
    hash =
        XXH3_64bits_withSeed(code->constants, (size_t)code->constant_count * sizeof(double), hash);
    for (int i = 0; i < program->table_count; i++) {
        const struct ht_program_table *table = &program->tables[i];
        const size_t length = (size_t)HT_ALONG(program->shape, table->axis);
        hash = XXH3_64bits_withSeed(table->values, length * ht_dtype_get_size(program->dtype),
                                    hash + table->axis);
    }
    return hash;
}
