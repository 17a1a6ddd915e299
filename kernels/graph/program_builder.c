#include "kernels/graph/program_builder.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

void ht_program_begin(struct ht_program_builder *builder, struct ht_graph *graph, int like_node,
                      struct ht_error *err)
{
    const bool has_failed = ht_get_status(err) != HT_OK;
    builder->graph = graph;
    builder->err = err;
    builder->dtype = has_failed ? HT_F32 : graph->nodes[like_node].dtype;
    builder->shape = has_failed ? (struct ht_shape){} : graph->nodes[like_node].shape;
    builder->like_node = like_node;
    builder->keeps_like_node = false;
    builder->term_count = 0;
}

/* Terms */

static bool are_terms_equal(const struct ht_term *a, const struct ht_term *b)
{
    return a->kind == b->kind && a->parameter == b->parameter &&
           memcmp(a->operands, b->operands, sizeof a->operands) == 0 &&
           memcmp((const char *)&a->constant, (const char *)&b->constant, sizeof(double)) == 0;
}

static int add_term(struct ht_program_builder *builder, struct ht_term term)
{
    for (int i = 0; i < builder->term_count; i++)
        if (are_terms_equal(&builder->terms[i], &term))
            return i;
    if (builder->term_count == HT_MAX_TERMS)
        ht_record_error(builder->err, HT_USAGE, "an expression has a limit of %d terms",
                        HT_MAX_TERMS);
    if (ht_get_status(builder->err) != HT_OK)
        return 0;
    builder->terms[builder->term_count] = term;
    return builder->term_count++;
}

int ht_term_from_node(struct ht_program_builder *builder, int node)
{
    return add_term(builder, (struct ht_term){.kind = HT_TERM_NODE, .parameter = node});
}

int ht_term_from_constant(struct ht_program_builder *builder, double value)
{
    return add_term(builder, (struct ht_term){.kind = HT_TERM_CONSTANT, .constant = value});
}

int ht_term_from_table(struct ht_program_builder *builder, enum ht_region_axis axis,
                       const double *values)
{
    return add_term(builder,
                    (struct ht_term){.kind = HT_TERM_TABLE, .parameter = axis, .table = values});
}

int ht_term_apply_list(struct ht_program_builder *builder, enum ht_function function,
                       const int *operands)
{
    struct ht_term term = {.kind = HT_TERM_FUNCTION, .parameter = function};
    for (int i = 0; i < HT_MAX_OPERANDS; i++)
        term.operands[i] = (int16_t)operands[i < ht_function_count_operands(function) ? i : 0];
    return add_term(builder, term);
}

/* Code generation */

struct generator {
    struct ht_program_builder *builder;
    struct ht_program program;
    struct ht_node node;
    int16_t use_counts[HT_MAX_TERMS]; /* by instructions that are not yet generated */
    int16_t slots[HT_MAX_TERMS];      /* -1 until the term is generated */
    uint64_t used_registers;
};

static void count_uses(struct generator *generator, int root)
{
    generator->use_counts[root] = 1;
    for (int index = root; index >= 0; index--) {
        const struct ht_term *term = &generator->builder->terms[index];
        generator->slots[index] = -1;
        for (int i = 0; i < HT_MAX_OPERANDS; i++)
            generator->use_counts[term->operands[i]] +=
                term->kind == HT_TERM_FUNCTION && generator->use_counts[index] > 0;
    }
}

/* Increments `*count` and returns its old value, which is 0 after a failure. */
static int allocate_index(const struct generator *generator, int *count, int max_count,
                          const char *name)
{
    if (*count < max_count)
        return (*count)++;
    ht_record_error(generator->builder->err, HT_USAGE,
                    "a run of pointwise operations is past the limit of %d %s; split the "
                    "expression into several steps",
                    max_count, name);
    return 0;
}

static int add_operand(struct generator *generator, int node)
{
    const struct ht_program_builder *builder = generator->builder;
    const int index = allocate_index(generator, &generator->program.operand_count,
                                     HT_MAX_PROGRAM_OPERANDS, "arrays");
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t length = HT_ALONG(builder->graph->nodes[node].shape, axis);
        if (length != 1 && length != HT_ALONG(builder->shape, axis))
            ht_record_error(builder->err, HT_USAGE,
                            "operand %d of a program has length %lld where its result has %lld",
                            index + 1, (long long)length,
                            (long long)HT_ALONG(builder->shape, axis));
    }
    const struct ht_node *producer = &builder->graph->nodes[node];
    if (producer->operation == HT_OP_CONVERT &&
        ht_graph_get_producer(builder->graph, producer, 0)->operation == HT_OP_INPUT)
        generator->program.input_mask |= 1U << index;
    generator->node.inputs[index] =
        (uint8_t)ht_graph_add_conversion(builder->graph, node, builder->dtype, builder->err);
    return HT_SLOT_OPERAND + index;
}

static int add_leaf(struct generator *generator, const struct ht_term *term)
{
    struct ht_program *program = &generator->program;
    if (term->kind == HT_TERM_NODE)
        return add_operand(generator, term->parameter);
    if (term->kind == HT_TERM_TABLE) {
        const int index =
            allocate_index(generator, &program->table_count, HT_MAX_PROGRAM_TABLES, "tables");
        program->tables[index] =
            (struct ht_program_table){(enum ht_region_axis)term->parameter, term->table};
        return HT_SLOT_TABLE + index;
    }
    const int index = allocate_index(generator, &program->code.constant_count,
                                     HT_MAX_PROGRAM_CONSTANTS, "constants");
    program->code.constants[index] =
        program->dtype == HT_F32 ? (float)term->constant : term->constant;
    return HT_SLOT_CONSTANT + index;
}

static int allocate_register(struct generator *generator)
{
    struct ht_program_code *code = &generator->program.code;
    int index = __builtin_ctzll(~generator->used_registers);
    if (index == code->register_count)
        index = allocate_index(generator, &code->register_count, HT_MAX_PROGRAM_REGISTERS,
                               "intermediate values");
    generator->used_registers |= 1ULL << index;
    return HT_SLOT_REGISTER + index;
}

/* Generates depth first, which keeps few registers live. Returns the term's slot. */
static int generate_term(struct generator *generator, int index)
{
    const struct ht_term *term = &generator->builder->terms[index];
    if (generator->slots[index] >= 0)
        return generator->slots[index];
    if (term->kind != HT_TERM_FUNCTION)
        return generator->slots[index] = (int16_t)add_leaf(generator, term);
    struct ht_instruction instruction = {.function = (uint8_t)term->parameter};
    for (int i = 0; i < HT_MAX_OPERANDS; i++)
        instruction.sources[i] = (uint8_t)generate_term(generator, term->operands[i]);
    for (int i = 0; i < HT_MAX_OPERANDS; i++)
        if (--generator->use_counts[term->operands[i]] == 0 &&
            instruction.sources[i] >= HT_SLOT_REGISTER)
            generator->used_registers &= ~(1ULL << (instruction.sources[i] - HT_SLOT_REGISTER));
    instruction.target = (uint8_t)allocate_register(generator);
    struct ht_program_code *code = &generator->program.code;
    code->instructions[allocate_index(generator, &code->instruction_count, HT_MAX_INSTRUCTIONS,
                                      "operations")] = instruction;
    return generator->slots[index] = instruction.target;
}

/* Copies the program, and rounds the doubles of its tables into the same allocation. */
static struct ht_program *allocate_program(const struct ht_program *original, struct ht_error *err)
{
    size_t bytes = sizeof *original;
    for (int i = 0; i < original->table_count; i++)
        bytes += (size_t)HT_ALONG(original->shape, original->tables[i].axis) * sizeof(double);
    struct ht_program *program = malloc(bytes);
    if (!program) {
        (void)ht_fail_out_of_memory(err);
        return nullptr;
    }
    *program = *original;
    char *element = (char *)(program + 1);
    for (int i = 0; i < program->table_count; i++) {
        const double *values = program->tables[i].values;
        program->tables[i].values = element;
        for (int64_t k = 0; k < HT_ALONG(program->shape, program->tables[i].axis); k++) {
            ht_element_store(program->dtype, (union ht_value){.real = values[k]}, element);
            element += ht_dtype_get_size(program->dtype);
        }
    }
    return program;
}

int ht_graph_add_program(struct ht_program_builder *builder, int term)
{
    if (ht_get_status(builder->err) == HT_OK && builder->terms[term].kind != HT_TERM_FUNCTION)
        term = ht_term_apply(builder, HT_FUNCTION_COPY, term);
    if (ht_get_status(builder->err) != HT_OK)
        return 0;
    assert(builder->dtype == HT_F32 || builder->dtype == HT_F64);
    struct generator generator = {.builder = builder,
                                  .program = {.dtype = builder->dtype, .shape = builder->shape},
                                  .node.operation = HT_OP_PROGRAM};
    count_uses(&generator, term);
    generate_term(&generator, term);
    if (builder->keeps_like_node)
        add_operand(&generator, builder->like_node);
    generator.node.input_count = generator.program.operand_count;
    generator.node.pointwise.program = allocate_program(&generator.program, builder->err);
    return ht_graph_add_node(builder->graph, generator.node, builder->err);
}
