/* A run of pointwise functions as straight-line code, which one kernel executes. */
#ifndef HT_KERNELS_GRAPH_PROGRAM_H
#define HT_KERNELS_GRAPH_PROGRAM_H

#include "kernels/core/region.h"
#include "kernels/graph/functions.h"

HT_BEGIN_C

struct ht_conversion;

/* The code and its operands must fit the 4 KiB of a CUDA kernel's parameters. */
enum {
    HT_MAX_INSTRUCTIONS = 256,
    HT_MAX_PROGRAM_OPERANDS = 32,
    HT_MAX_PROGRAM_TABLES = 4,
    HT_MAX_PROGRAM_CONSTANTS = 128,
    HT_MAX_PROGRAM_REGISTERS = 48
};

/* Instructions address their values by slot. These are the first slots of each kind. */
enum {
    HT_SLOT_OPERAND = 0, /* the node's inputs */
    HT_SLOT_TABLE = HT_SLOT_OPERAND + HT_MAX_PROGRAM_OPERANDS,
    HT_SLOT_CONSTANT = HT_SLOT_TABLE + HT_MAX_PROGRAM_TABLES,
    HT_SLOT_REGISTER = HT_SLOT_CONSTANT + HT_MAX_PROGRAM_CONSTANTS,
    HT_SLOT_COUNT = HT_SLOT_REGISTER + HT_MAX_PROGRAM_REGISTERS
};

struct ht_instruction {
    uint8_t function;                 /* an ht_function; its result is rounded to the dtype */
    uint8_t target;                   /* a register's slot, which may also be a source */
    uint8_t sources[HT_MAX_OPERANDS]; /* unused ones repeat the first */
};

/* The result is that of the last instruction. */
struct ht_program_code {
    int instruction_count, constant_count, register_count;
    struct ht_instruction instructions[HT_MAX_INSTRUCTIONS];
    double constants[HT_MAX_PROGRAM_CONSTANTS]; /* already rounded to the dtype */
};

/* One constant for each index along an axis. */
struct ht_program_table {
    enum ht_region_axis axis;
    const void *values; /* in the program's dtype */
};

/* One allocation holds a program and the values of its tables. */
struct ht_program {
    enum ht_dtype dtype;   /* HT_F32 or HT_F64 */
    struct ht_shape shape; /* along each axis, an operand has this length or is broadcast from 1 */
    int operand_count, table_count;
    uint32_t input_mask; /* a bit for each operand that is an input of the graph, so not in cache */
    struct ht_program_table tables[HT_MAX_PROGRAM_TABLES];
    struct ht_program_code code;
};

/* The parameters of a program node. */
struct ht_pointwise {
    const struct ht_program *program;
    /* nullptr unless a backend has fused the adjacent conversion into its own copy of the node. */
    const struct ht_conversion *decodings[HT_MAX_PROGRAM_OPERANDS], *encoding;
};

/* Gives a view of the region of `out` for each operand, then for each table. A stride of 0
 * broadcasts frames or rows, and a column count of 1 broadcasts columns. Returns their count. */
int ht_program_get_views(const struct ht_program *program, const struct ht_array_view *operands,
                         const struct ht_array_view *out, struct ht_array_view *views);

/* The slot of view `index` of ht_program_get_views. */
HT_INLINE int ht_program_get_view_slot(const struct ht_program *program, int index)
{
    return index < program->operand_count ? HT_SLOT_OPERAND + index
                                          : HT_SLOT_TABLE + index - program->operand_count;
}

int ht_function_count_operands(enum ht_function function);

/* The cost of one element, in multiply-adds. */
double ht_program_count_operations(const struct ht_program *program);

uint64_t ht_program_hash(const struct ht_program *program, uint64_t hash);

HT_END_C
#endif
