/* What each elementwise op gives for one set of elements, and the loops over whole tensors. */
#include "reference/evaluate.h"
#include "reference/scalar.h"

#include <assert.h>

enum { MOST_OPERANDS = 3, MASK_BITS = 32 };

/* An op that gets here lacks a case below, and its row does not let it run as its expansion. */
static int no_definition(void) {
    assert(!"the reference interpreter has no definition of this op");
    return 0;
}

/* ---- Floats ---- */

/* Rounds to the precision that an op on `dtype` computes in. A double has more than twice the
 * digits of an f32, so an f32 sum, product, quotient or root is still correctly rounded. */
static double rounded(double value, fg_dtype dtype) {
    return dtype == FG_F64 ? value : (float)value;
}

static bool signs_differ(double a, double b) {
    return (a < 0) != (b < 0);
}

static double floored_remainder(double a, double b, fg_dtype dtype) {
    const double rest = fmod(a, b);
    if (rest == 0) {
        return copysign(0, b);
    }
    return signs_differ(rest, b) ? rounded(rest + b, dtype) : rest;
}

/* As NumPy: from the exact remainder, so that it agrees with `mod` where floor(a / b) would not. */
static double floored_quotient(double a, double b, fg_dtype dtype) {
    if (b == 0) {
        return a / b;
    }
    const double rest = fmod(a, b);
    double quotient = rounded(rounded(a - rest, dtype) / b, dtype);
    if (rest != 0 && signs_differ(rest, b)) {
        quotient = rounded(quotient - 1, dtype);
    }
    if (quotient == 0) {
        return copysign(0, a / b);
    }
    const double whole = floor(quotient);
    return rounded(quotient - whole, dtype) > 0.5 ? whole + 1 : whole;
}

static long double sigmoid(long double x, fg_dtype dtype) {
    const long double small = fgi_ample_exp(-fabsl(x), dtype);
    return (x < 0 ? small : 1) / (1 + small);
}

static double softplus(double x, fg_dtype dtype) {
    const double positive_part = x > 0 ? x : 0;
    return dtype == FG_F64 ? (double)(positive_part + log1pl(expl(-fabs(x))))
                           : positive_part + log1p(exp(-fabs(x)));
}

/* 1 + erf and 1 + tanh cancel for negative x, so both are written in forms that do not. */
static double gelu(long double x, bool approximate, fg_dtype dtype) {
    if (approximate) {
        const long double root_of_8_over_pi = M_2_SQRTPIl * M_SQRT2l;
        return (double)(x * sigmoid(root_of_8_over_pi * (x + 0.044715L * x * x * x), dtype));
    }
    const long double scaled = -x * M_SQRT1_2l;
    return (double)(x / 2 * (dtype == FG_F64 ? erfcl(scaled) : erfc((double)scaled)));
}

static double real_unary(const Node *node, double x) {
    const fg_dtype dtype = node->working;
    switch (node->op) {
    case OP_NEG:
        return -x;
    case OP_ABS:
        return fabs(x);
    case OP_SIGN:
        return isnan(x) ? x : (x > 0) - (x < 0);
    case OP_SQUARE:
        return rounded(x * x, dtype);
    case OP_SQRT:
        return rounded(sqrt(x), dtype);
    case OP_RSQRT:
        return (double)(1 / sqrtl(x));
    case OP_RECIPROCAL:
        return rounded(1 / x, dtype);
    case OP_EXP:
        return exp(x);
    case OP_EXPM1:
        return expm1(x);
    case OP_LOG:
        return log(x);
    case OP_LOG1P:
        return log1p(x);
    case OP_SIN:
        return sin(x);
    case OP_COS:
        return cos(x);
    case OP_TAN:
        return tan(x);
    case OP_TANH:
        return tanh(x);
    case OP_ASIN:
        return asin(x);
    case OP_ACOS:
        return acos(x);
    case OP_ATAN:
        return atan(x);
    case OP_SINH:
        return sinh(x);
    case OP_COSH:
        return cosh(x);
    case OP_ASINH:
        return asinh(x);
    case OP_ACOSH:
        return acosh(x);
    case OP_ATANH:
        return atanh(x);
    case OP_ERF:
        return erf(x);
    case OP_FLOOR:
        return floor(x);
    case OP_CEIL:
        return ceil(x);
    case OP_ROUND:
        return nearbyint(x);
    case OP_TRUNC:
        return trunc(x);
    case OP_SIGMOID:
        return (double)sigmoid(x, dtype);
    case OP_SILU:
        return (double)(x * sigmoid(x, dtype));
    case OP_SOFTPLUS:
        return softplus(x, dtype);
    case OP_GELU:
        return gelu(x, node->attributes[0].number.integer != 0, dtype);
    default:
        return no_definition();
    }
}

static double real_binary(Op op, double a, double b, fg_dtype dtype) {
    switch (op) {
    case OP_ADD:
        return rounded(a + b, dtype);
    case OP_SUB:
        return rounded(a - b, dtype);
    case OP_MUL:
        return rounded(a * b, dtype);
    case OP_DIV:
        return rounded(a / b, dtype);
    case OP_FLOOR_DIV:
        return floored_quotient(a, b, dtype);
    case OP_MOD:
        return floored_remainder(a, b, dtype);
    case OP_TRUNC_DIV:
        return trunc(rounded(a / b, dtype));
    case OP_FMOD:
        return fmod(a, b);
    case OP_POW:
        /* glibc gives 1 in these cases only if a NaN is a quiet one. */
        return b == 0 || a == 1 ? 1 : b == 2 ? rounded(a * a, dtype) : pow(a, b);
    case OP_ATAN2:
        return atan2(a, b);
    default:
        return no_definition();
    }
}

/* ---- Integers, in 64 bits; storing wraps them to their type ---- */

static uint64_t integer_unary(Op op, Cell x, fg_dtype dtype) {
    const bool negative = fgi_is_signed(dtype) && x.integer < 0;
    switch (op) {
    case OP_NEG:
        return 0 - x.natural;
    case OP_ABS:
        return negative ? 0 - x.natural : x.natural;
    case OP_SIGN:
        return negative ? UINT64_MAX : x.natural != 0;
    case OP_SQUARE:
        return x.natural * x.natural;
    case OP_LOGICAL_NOT:
    case OP_BITWISE_NOT:
        return dtype == FG_BOOL ? !x.natural : ~x.natural;
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_TRUNC:
        return x.natural;
    default:
        return no_definition();
    }
}

typedef struct Division {
    uint64_t quotient;
    uint64_t remainder;
} Division;

static Division divide(Cell a, Cell b, bool is_signed, bool floored) {
    if (b.natural == 0) {
        return (Division){0, 0};
    }
    if (!is_signed) {
        return (Division){a.natural / b.natural, a.natural % b.natural};
    }
    if (b.integer == -1) {
        return (Division){0 - a.natural, 0};
    }
    const int64_t quotient = a.integer / b.integer;
    const int64_t rest = a.integer % b.integer;
    if (floored && rest != 0 && (rest < 0) != (b.integer < 0)) {
        return (Division){(uint64_t)(quotient - 1), (uint64_t)(rest + b.integer)};
    }
    return (Division){(uint64_t)quotient, (uint64_t)rest};
}

static uint64_t integer_power(Cell base, Cell exponent, bool is_signed) {
    if (is_signed && exponent.integer < 0 && base.integer != 1 && base.integer != -1) {
        return 0;
    }
    uint64_t power = 1;
    uint64_t factor = base.natural;
    for (uint64_t bits = exponent.natural; bits; bits >>= 1) {
        power *= bits & 1 ? factor : 1;
        factor *= factor;
    }
    return power;
}

/* A negative count, seen as unsigned, is past every width. */
static uint64_t shift(Op op, Cell x, uint64_t count, fg_dtype dtype) {
    const bool in_range = count < 8 * fg_dtype_size(dtype);
    if (op == OP_SHIFT_LEFT) {
        return in_range ? x.natural << count : 0;
    }
    const uint64_t sign = fgi_is_signed(dtype) && x.integer < 0 ? UINT64_MAX : 0;
    return in_range ? sign ^ ((sign ^ x.natural) >> count) : sign;
}

static uint64_t integer_binary(Op op, Cell a, Cell b, fg_dtype dtype) {
    const bool is_signed = fgi_is_signed(dtype);
    switch (op) {
    case OP_ADD:
        return a.natural + b.natural;
    case OP_SUB:
        return a.natural - b.natural;
    case OP_MUL:
        return a.natural * b.natural;
    case OP_FLOOR_DIV:
    case OP_TRUNC_DIV:
        return divide(a, b, is_signed, op == OP_FLOOR_DIV).quotient;
    case OP_MOD:
    case OP_FMOD:
        return divide(a, b, is_signed, op == OP_MOD).remainder;
    case OP_POW:
        return integer_power(a, b, is_signed);
    case OP_SQUARED_DIFFERENCE:
        return (a.natural - b.natural) * (a.natural - b.natural);
    case OP_LOGICAL_AND:
    case OP_BITWISE_AND:
        return a.natural & b.natural;
    case OP_LOGICAL_OR:
    case OP_BITWISE_OR:
        return a.natural | b.natural;
    case OP_LOGICAL_XOR:
    case OP_BITWISE_XOR:
        return a.natural ^ b.natural;
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
        return shift(op, a, b.natural, dtype);
    default:
        return no_definition();
    }
}

/* ---- Any type ---- */

static const Cell zero = {0};

static bool is_less(Cell a, Cell b, fg_dtype dtype) {
    if (fgi_is_float(dtype)) {
        return a.real < b.real;
    }
    return fgi_is_signed(dtype) ? a.integer < b.integer : a.natural < b.natural;
}

static bool compare(Op op, Cell a, Cell b, fg_dtype dtype) {
    const bool is_float = fgi_is_float(dtype);
    const bool equal = is_float ? a.real == b.real : a.natural == b.natural;
    switch (op) {
    case OP_IS_NAN:
        return is_float && isnan(a.real);
    case OP_IS_INF:
        return is_float && isinf(a.real);
    case OP_IS_FINITE:
        return !is_float || isfinite(a.real);
    case OP_EQUAL:
        return equal;
    case OP_NOT_EQUAL:
        return !equal;
    case OP_LESS:
        return is_less(a, b, dtype);
    case OP_LESS_EQUAL:
        return equal || is_less(a, b, dtype);
    case OP_GREATER:
        return is_less(b, a, dtype);
    case OP_GREATER_EQUAL:
        return equal || is_less(b, a, dtype);
    default:
        return no_definition();
    }
}

/* Operands that the op does not have are copies of its last. */
static Cell apply(const Node *node, Cell a, Cell b, Cell c) {
    const Op op = node->op;
    const fg_dtype dtype = node->working;
    switch (op) {
    case OP_CAST:
        fgi_convert_cells(&a, 1, dtype, node->dtype);
        return a;
    case OP_RELU:
    case OP_RELU_V2:
        return fgi_larger_cell(a, zero, dtype);
    case OP_RELU_GRAD:
        return is_less(zero, b, dtype) ? a : zero;
    case OP_MAXIMUM:
        return fgi_larger_cell(a, b, dtype);
    case OP_MINIMUM:
        return fgi_smaller_cell(a, b, dtype);
    case OP_CLIP:
        return fgi_smaller_cell(fgi_larger_cell(a, b, dtype), c, dtype);
    case OP_WHERE:
        return a.natural ? b : c;
    case OP_STOP_GRADIENT:
    case OP_FORBID_GRADIENT:
    case OP_FRESH_COPY:
        return a;
    case OP_PHILOX:
        return (Cell){.natural = fgi_philox(a.natural, b.natural, c.natural)};
    case OP_FMA:
        return (Cell){.real = dtype == FG_F64 ? fma(a.real, b.real, c.real)
                                              : fmaf((float)a.real, (float)b.real, (float)c.real)};
    default:
        break;
    }
    const bool unary = node->operand_count == 1;
    if (fgi_ops[op].type_rule == TYPE_COMPARE) {
        return (Cell){.natural = compare(op, a, b, dtype)};
    }
    if (op == OP_SQUARED_DIFFERENCE && fgi_is_float(dtype)) {
        const double difference = fgi_round_real(rounded(a.real - b.real, dtype), node->dtype);
        return (Cell){.real = rounded(difference * difference, dtype)};
    }
    if (fgi_is_float(dtype)) {
        return (Cell){.real = unary ? real_unary(node, a.real)
                                    : real_binary(op, a.real, b.real, dtype)};
    }
    return (Cell){.natural = unary ? integer_unary(op, a, dtype) : integer_binary(op, a, b, dtype)};
}

Bits fgi_evaluate_scalar(const Node *node, const Bits *operands) {
    const int last = node->operand_count - 1;
    return apply(node, (Cell){.natural = operands[0]}, (Cell){.natural = operands[last > 0]},
                 (Cell){.natural = operands[last]})
        .natural;
}

/* ---- Whole tensors ---- */

void fgi_evaluate_elementwise(const Evaluation *evaluation) {
    const Node *node = evaluation->node;
    const View result = fgi_merged_view(&evaluation->result);
    View operands[MOST_OPERANDS];
    for (int k = 0; k < node->operand_count; k++) {
        const View own = fgi_operand_view(evaluation, k);
        const View wide = fgi_broadcast_view(&own, node->shape);
        operands[k] = fgi_merged_view(&wide);
    }
    Cell cells[MOST_OPERANDS][BATCH];
    const Cell *b = cells[node->operand_count > 1];
    const Cell *c = cells[node->operand_count - 1];
    const int64_t total = fgi_count(node->shape);
    for (int64_t first = 0; first < total; first += BATCH) {
        const int count = fgi_batch_size(first, total);
        for (int k = 0; k < node->operand_count; k++) {
            fgi_read_cells(&operands[k], first, count, cells[k]);
        }
        for (int i = 0; i < count; i++) {
            cells[0][i] = apply(node, cells[0][i], b[i], c[i]);
        }
        fgi_write_cells(&result, first, count, cells[0]);
    }
}

/* A true bool is above 0 too, so this serves pack_bits as well as relu_v2. */
void fgi_evaluate_pack(const Evaluation *evaluation) {
    const View x = fgi_operand_view(evaluation, 0);
    const int64_t total = fgi_count((Shape){x.rank, x.dims});
    for (int64_t first = 0; first < total; first += BATCH) {
        const int count = fgi_batch_size(first, total);
        Cell cells[BATCH];
        Cell words[BATCH / MASK_BITS] = {{0}};
        fgi_read_cells(&x, first, count, cells);
        for (int i = 0; i < count; i++) {
            words[i / MASK_BITS].natural |= (uint64_t)is_less(zero, cells[i], x.dtype)
                                            << i % MASK_BITS;
        }
        fgi_write_cells(&evaluation->result, first / MASK_BITS, (int)fgi_ceil_div(count, MASK_BITS),
                        words);
    }
}

void fgi_evaluate_masked(const Evaluation *evaluation) {
    const View dy = fgi_operand_view(evaluation, 0);
    const uint32_t *mask = fgi_operand_view(evaluation, 1).data;
    const int64_t total = fgi_count(evaluation->node->shape);
    for (int64_t first = 0; first < total; first += BATCH) {
        const int count = fgi_batch_size(first, total);
        Cell cells[BATCH];
        fgi_read_cells(&dy, first, count, cells);
        for (int i = 0; i < count; i++) {
            cells[i] = mask[(first + i) / MASK_BITS] >> i % MASK_BITS & 1 ? cells[i] : zero;
        }
        fgi_write_cells(&evaluation->result, first, count, cells);
    }
}
