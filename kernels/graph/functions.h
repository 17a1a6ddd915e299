/* The table of pointwise functions. A new function needs a row here, its arithmetic in
 * kernels/common/functions.inc, and its definition in kernels/reference/program.c. */
#ifndef HT_KERNELS_GRAPH_FUNCTIONS_H
#define HT_KERNELS_GRAPH_FUNCTIONS_H

/* ROW(enumerator, operand count, cost in multiply-adds)
 *
 * A missing operand gives a missing result, except in ISNAN and in the branch that WHERE does not
 * take. Comparisons give 1 or 0, and a condition is true if it is not 0. ROUND rounds half to even.
 */
#define HT_FOR_EACH_FUNCTION(ROW)     \
    ROW(HT_FUNCTION_ABS, 1, 2)        \
    ROW(HT_FUNCTION_SUBTRACT, 2, 2)   \
    ROW(HT_FUNCTION_MULTIPLY, 2, 2)   \
    ROW(HT_FUNCTION_ADD, 2, 2)        \
    ROW(HT_FUNCTION_DIVIDE, 2, 10)    \
    ROW(HT_FUNCTION_POWER, 2, 160)    \
    ROW(HT_FUNCTION_NEGATE, 1, 2)     \
    ROW(HT_FUNCTION_COPY, 1, 2)       \
    ROW(HT_FUNCTION_LESS, 2, 4)       \
    ROW(HT_FUNCTION_LESS_EQUAL, 2, 4) \
    ROW(HT_FUNCTION_EQUAL, 2, 4)      \
    ROW(HT_FUNCTION_NOT_EQUAL, 2, 4)  \
    ROW(HT_FUNCTION_AND, 2, 5)        \
    ROW(HT_FUNCTION_OR, 2, 5)         \
    ROW(HT_FUNCTION_NOT, 1, 4)        \
    ROW(HT_FUNCTION_WHERE, 3, 5)      \
    ROW(HT_FUNCTION_ISNAN, 1, 2)      \
    ROW(HT_FUNCTION_MINIMUM, 2, 4)    \
    ROW(HT_FUNCTION_MAXIMUM, 2, 4)    \
    ROW(HT_FUNCTION_FLOOR, 1, 2)      \
    ROW(HT_FUNCTION_ROUND, 1, 2)      \
    ROW(HT_FUNCTION_SQRT, 1, 12)      \
    ROW(HT_FUNCTION_HYPOT, 2, 24)     \
    ROW(HT_FUNCTION_EXP, 1, 24)       \
    ROW(HT_FUNCTION_LOG, 1, 30)       \
    ROW(HT_FUNCTION_LOG10, 1, 80)     \
    ROW(HT_FUNCTION_SIN, 1, 80)       \
    ROW(HT_FUNCTION_COS, 1, 80)       \
    ROW(HT_FUNCTION_TAN, 1, 100)      \
    ROW(HT_FUNCTION_ARCTAN, 1, 45)    \
    ROW(HT_FUNCTION_ARCTAN2, 2, 50)

enum { HT_MAX_OPERANDS = 3 };

#define HT_DECLARE_FUNCTION(enumerator, operand_count, cost) enumerator,
enum ht_function : int { HT_FOR_EACH_FUNCTION(HT_DECLARE_FUNCTION) };

#endif
