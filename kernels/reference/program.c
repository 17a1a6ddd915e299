/* Each slot holds the set of values that correct kernels may have there. A function of exact
 * operands that IEEE 754 defines therefore allows one result, and a comparison within rounding of
 * its threshold allows both. */
#include "kernels/reference/program.h"

#include <float.h>

/* The kernels' 2 units in the last place, and libm's. */
static constexpr double max_error_ulps = 3;

/* The numbers from `low` to `high`, where -0 is below +0; none if low > high. */
struct value_set {
    double low, high;
    bool has_missing;
};

static const struct value_set empty_set = {INFINITY, -INFINITY, false},
                              full_set = {-INFINITY, INFINITY, true};

static bool is_below(double a, double b)
{
    return a < b || (a == b && signbit(a) && !signbit(b));
}

static struct value_set make_singleton(double value)
{
    return isnan(value) ? (struct value_set){INFINITY, -INFINITY, true}
                        : (struct value_set){value, value, false};
}

static struct value_set unite_sets(struct value_set a, struct value_set b)
{
    return (struct value_set){is_below(a.low, b.low) ? a.low : b.low,
                              is_below(a.high, b.high) ? b.high : a.high,
                              a.has_missing || b.has_missing};
}

static bool has_number(struct value_set set)
{
    return set.low <= set.high;
}

static bool has_zero(struct value_set set)
{
    return set.low <= 0 && set.high >= 0;
}

/* A bounded value does not determine the sign of a zero. */
static struct value_set convert_to_set(struct ht_bounded_value number)
{
    if (isinf(number.error))
        return full_set;
    if (!isfinite(number.value))
        return make_singleton(number.value);
    const double low = number.value - number.error;
    return (struct value_set){low == 0 ? -0.0 : low, number.value + number.error + 0.0, false};
}

static struct ht_bounded_value convert_to_bounded_value(struct value_set set)
{
    if (!has_number(set))
        return HT_MISSING_VALUE;
    if (set.low == set.high && !set.has_missing)
        return (struct ht_bounded_value){.value = set.high};
    if (set.has_missing || !isfinite(set.high - set.low))
        return HT_UNBOUNDED_VALUE;
    const double middle = set.low + (set.high - set.low) / 2;
    return (struct ht_bounded_value){
        .value = middle, .error = fmax(set.high - middle, middle - set.low) * (1 + DBL_EPSILON)};
}

/* Neither operand is missing. */
static double evaluate_function(enum ht_function function, double a, double b)
{
    switch (function) {
    case HT_FUNCTION_ABS:
        return fabs(a);
    case HT_FUNCTION_SUBTRACT:
        return a - b;
    case HT_FUNCTION_MULTIPLY:
        return a * b;
    case HT_FUNCTION_ADD:
        return a + b;
    case HT_FUNCTION_DIVIDE:
        return a / b;
    case HT_FUNCTION_POWER:
        return pow(a, b);
    case HT_FUNCTION_NEGATE:
        return -a;
    case HT_FUNCTION_LESS:
        return a < b;
    case HT_FUNCTION_LESS_EQUAL:
        return a <= b;
    case HT_FUNCTION_EQUAL:
        return a == b;
    case HT_FUNCTION_NOT_EQUAL:
        return a != b;
    case HT_FUNCTION_AND:
        return a != 0 && b != 0;
    case HT_FUNCTION_OR:
        return a != 0 || b != 0;
    case HT_FUNCTION_NOT:
        return a == 0;
    case HT_FUNCTION_MINIMUM:
        return b < a ? b : a;
    case HT_FUNCTION_MAXIMUM:
        return b > a ? b : a;
    case HT_FUNCTION_FLOOR:
        return floor(a);
    case HT_FUNCTION_ROUND:
        return rint(a);
    case HT_FUNCTION_SQRT:
        return sqrt(a);
    case HT_FUNCTION_HYPOT:
        return hypot(a, b);
    case HT_FUNCTION_EXP:
        return exp(a);
    case HT_FUNCTION_LOG:
        return log(a);
    case HT_FUNCTION_LOG10:
        return log10(a);
    case HT_FUNCTION_SIN:
        return sin(a);
    case HT_FUNCTION_COS:
        return cos(a);
    case HT_FUNCTION_TAN:
        return tan(a);
    case HT_FUNCTION_ARCTAN:
        return atan(a);
    case HT_FUNCTION_ARCTAN2:
        return atan2(a, b);
    default:
        return a;
    }
}

/* The ends of a set, and its zeros. Between them most functions are monotonic. */
static int list_critical_points(struct value_set set, double points[4])
{
    int count = 0;
    points[count++] = set.low;
    if (!is_below(set.low, set.high))
        return count;
    points[count++] = set.high;
    if (signbit(set.low) && !signbit(set.high)) {
        points[count++] = -0.0;
        points[count++] = 0.0;
    }
    return count;
}

/* Adds to `result`, which holds the values at the critical points, those that lie between them. */
static struct value_set add_interior_values(enum ht_function function, struct value_set a,
                                            struct value_set b, struct value_set result)
{
    const double width = a.high - a.low;
    const bool is_uncertain = a.low < a.high || b.low < b.high;
    if (!is_uncertain)
        return result;
    if (function == HT_FUNCTION_EQUAL || function == HT_FUNCTION_NOT_EQUAL)
        return a.low <= b.high && b.low <= a.high ? (struct value_set){0, 1, false} : result;
    if (function == HT_FUNCTION_SIN || function == HT_FUNCTION_COS) {
        /* The second derivative is at most 1, which bounds the distance from the chord. */
        const double excess = width * width / 8;
        return (struct value_set){fmax(result.low - excess, -1), fmin(result.high + excess, 1),
                                  result.has_missing};
    }
    const bool has_pole = function == HT_FUNCTION_TAN && !(width < 3 && tan(a.low) <= tan(a.high));
    const bool may_be_integer_power = function == HT_FUNCTION_POWER && a.low < 0 && b.low < b.high;
    return has_pole || may_be_integer_power ? full_set : result;
}

static bool is_approximated(enum ht_function function)
{
    return function == HT_FUNCTION_POWER || function >= HT_FUNCTION_HYPOT;
}

/* Rounding is monotonic. A basic operation in double, rounded to float32, is correctly rounded. */
static double round_bound(enum ht_dtype dtype, double bound, double error_ulps)
{
    const bool is_float = dtype == HT_F32;
    if (error_ulps != 0 && isfinite(bound)) {
        const double spacing = is_float ? fmax(FLT_EPSILON * fabs(bound), FLT_TRUE_MIN)
                                        : fmax(DBL_EPSILON * fabs(bound), DBL_TRUE_MIN);
        const double widened = bound + error_ulps * spacing;
        bound = signbit(widened) == signbit(bound) ? widened : copysign(0, bound);
    }
    return is_float ? (float)bound : bound;
}

static struct value_set evaluate_where(const struct value_set *operands)
{
    const struct value_set condition = operands[0];
    struct value_set result = empty_set;
    result.has_missing = condition.has_missing;
    if (has_number(condition) && (condition.low != 0 || condition.high != 0))
        result = unite_sets(result, operands[1]);
    return has_zero(condition) ? unite_sets(result, operands[2]) : result;
}

static struct value_set evaluate_instruction(enum ht_function function, enum ht_dtype dtype,
                                             const struct value_set *operands)
{
    const struct value_set a = operands[0], b = operands[1];
    if (function == HT_FUNCTION_WHERE)
        return evaluate_where(operands);
    if (function == HT_FUNCTION_ISNAN)
        return (struct value_set){!has_number(a), a.has_missing, false};
    if (!has_number(a) || !has_number(b))
        return make_singleton(NAN);
    double a_points[4], b_points[4] = {};
    const int a_count = list_critical_points(a, a_points);
    const int b_count =
        ht_function_count_operands(function) > 1 ? list_critical_points(b, b_points) : 1;
    struct value_set result = empty_set;
    for (int i = 0; i < a_count; i++)
        for (int k = 0; k < b_count; k++)
            result = unite_sets(
                result, make_singleton(evaluate_function(function, a_points[i], b_points[k])));
    result = add_interior_values(function, a, b, result);
    const double error_ulps = is_approximated(function) ? max_error_ulps : 0;
    return (struct value_set){round_bound(dtype, result.low, -error_ulps),
                              round_bound(dtype, result.high, error_ulps),
                              result.has_missing || a.has_missing || b.has_missing};
}

static struct value_set load_table_entry(const struct ht_program *program, int index,
                                         struct ht_row_segment segment, int64_t offset)
{
    const struct ht_program_table *table = &program->tables[index];
    const int64_t indices[] = {segment.frame, segment.row,
                               (segment.cols.start + offset) % program->shape.cols};
    return make_singleton(program->dtype == HT_F32
                              ? ((const float *)table->values)[indices[table->axis]]
                              : ((const double *)table->values)[indices[table->axis]]);
}

void ht_reference_evaluate_program(const struct ht_program *program, const struct ht_row *operands,
                                   struct ht_row_segment segment, struct ht_row values)
{
    const struct ht_program_code *code = &program->code;
    struct value_set slots[HT_SLOT_COUNT];
    for (int i = 0; i < code->constant_count; i++)
        slots[HT_SLOT_CONSTANT + i] = make_singleton(code->constants[i]);
    for (int64_t col = 0; col < segment.cols.count; col++) {
        for (int i = 0; i < program->operand_count; i++)
            slots[HT_SLOT_OPERAND + i] = convert_to_set(ht_row_get(operands[i], col));
        for (int i = 0; i < program->table_count; i++)
            slots[HT_SLOT_TABLE + i] = load_table_entry(program, i, segment, col);
        struct value_set result = empty_set;
        for (int i = 0; i < code->instruction_count; i++) {
            const struct ht_instruction instruction = code->instructions[i];
            const struct value_set sources[] = {slots[instruction.sources[0]],
                                                slots[instruction.sources[1]],
                                                slots[instruction.sources[2]]};
            result = slots[instruction.target] = evaluate_instruction(
                (enum ht_function)instruction.function, program->dtype, sources);
        }
        ht_row_set(values, col, convert_to_bounded_value(result));
    }
}

double ht_reference_estimate_program_ns(const struct ht_program *program)
{
    return 4 * program->operand_count + 20 * program->code.instruction_count +
           0.5 * ht_program_count_operations(program);
}
