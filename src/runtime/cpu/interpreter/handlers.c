/* The handlers for elements of LANE_BYTES in vectors of VECTOR_BYTES, under the name HANDLERS. Each
 * is a loop around the helper that compiled kernels call, and so gives its bits. */
#include "runtime/cpu/interpreter/handlers.h"

#if VECTOR_BYTES / LANE_BYTES >= 32
#define LANES 32
#elif VECTOR_BYTES / LANE_BYTES == 16
#define LANES 16
#elif VECTOR_BYTES / LANE_BYTES == 8
#define LANES 8
#elif VECTOR_BYTES / LANE_BYTES == 4
#define LANES 4
#else
#define LANES 2
#endif

#include "codegen/cpu/helpers/types.h"

#include "codegen/cpu/helpers/ops.h"

#if LANE_BYTES >= 4
#include "codegen/cpu/helpers/casts.h"

#include "codegen/cpu/helpers/math.h"

#include "codegen/cpu/helpers/exponentials.h"

#include "codegen/cpu/helpers/powers.h"

#include "codegen/cpu/helpers/angles.h"
#endif

#include "codegen/cpu/helpers/memory.h"

#if LANE_BYTES == 1
typedef u8 Word;
#define SIDES 16, 32
#elif LANE_BYTES == 2
typedef u16 Word;
#define SIDES 8, 16
#elif LANE_BYTES == 4
typedef u32 Word;
typedef vf32 Floats;
#define SIDES 4, 8
#define FLOAT(name) fg_##name##_f32
#else
typedef u64 Word;
typedef vf64 Floats;
#define SIDES 2, 4
#define FLOAT(name) fg_##name##_f64
#endif
typedef VECTOR_OF(Word) Unsigneds;
typedef vbool Signeds;

#include "runtime/cpu/interpreter/functions.inc"

#include "runtime/cpu/interpreter/moves.inc"

#if LANE_BYTES == 4
#include "runtime/cpu/interpreter/links.inc"
#endif

#define INTEGERS(function) function, function
#define BY_SIGN(function) function##_signed, function##_unsigned
#if LANE_BYTES >= 4
#define OF_FLOATS(function) function
#else
#define OF_FLOATS(function) NULL
#endif
#define ALL(name, function) [HANDLER_##name] = {BY_SIGN(function), OF_FLOATS(function##_float)}
#define WRAPPING(name, function)                                                                   \
    [HANDLER_##name] = {INTEGERS(function##_integer), OF_FLOATS(function##_float)}
#define BITS(name, function) [HANDLER_##name] = {function, function, function}
#define FLOATS(name, function) [HANDLER_##name][CLASS_FLOAT] = function##_float

const Handlers HANDLERS = {
    .apply =
        {
            WRAPPING(NEG, neg),
            WRAPPING(ADD, add),
            WRAPPING(SUB, sub),
            WRAPPING(MUL, mul),
            WRAPPING(EQUAL, equal),
            WRAPPING(NOT_EQUAL, not_equal),
            [HANDLER_ABS] = {abs_signed, copy, OF_FLOATS(abs_float)},
            ALL(SIGN, sign),
            ALL(FLOOR_DIV, floor_div),
            ALL(MOD, mod),
            ALL(TRUNC_DIV, trunc_div),
            ALL(FMOD, fmod),
            ALL(POW, pow),
            ALL(MAXIMUM, maximum),
            ALL(MINIMUM, minimum),
            ALL(LESS, less),
            ALL(LESS_EQUAL, less_equal),
            BITS(COPY, copy),
            BITS(WHERE, where),
            BITS(BITWISE_NOT, bitwise_not),
            BITS(BITWISE_AND, bitwise_and),
            BITS(BITWISE_OR, bitwise_or),
            BITS(BITWISE_XOR, bitwise_xor),
            BITS(SHIFT_LEFT, shift_left),
            [HANDLER_SHIFT_RIGHT] = {BY_SIGN(shift_right)},
#if LANE_BYTES >= 2
            [HANDLER_FROM_I8] = {INTEGERS(from_i8)},
            [HANDLER_FROM_U8] = {INTEGERS(from_u8)},
            [HANDLER_TO_I8] = {INTEGERS(to_8_bits), OF_FLOATS(float_to_i8)},
            [HANDLER_TO_U8] = {INTEGERS(to_8_bits), OF_FLOATS(float_to_u8)},
#endif
#if LANE_BYTES >= 4
            FLOATS(SQRT, sqrt),
            FLOATS(RSQRT, rsqrt),
            FLOATS(EXP, exp),
            FLOATS(EXPM1, expm1),
            FLOATS(LOG, log),
            FLOATS(LOG1P, log1p),
            FLOATS(SIN, sin),
            FLOATS(COS, cos),
            FLOATS(TAN, tan),
            FLOATS(TANH, tanh),
            FLOATS(ERF, erf),
            FLOATS(FLOOR, floor),
            FLOATS(CEIL, ceil),
            FLOATS(ROUND, round),
            FLOATS(TRUNC, trunc),
            FLOATS(IS_NAN, is_nan),
            FLOATS(IS_INF, is_inf),
            FLOATS(IS_FINITE, is_finite),
            FLOATS(DIV, div),
            FLOATS(ATAN2, atan2),
            FLOATS(FMA, fma),
            FLOATS(WEIGH, weigh),
            [HANDLER_FROM_I16] = {INTEGERS(from_i16)},
            [HANDLER_FROM_U16] = {INTEGERS(from_u16)},
            [HANDLER_TO_I16] = {INTEGERS(to_16_bits), float_to_i16},
            [HANDLER_TO_U16] = {INTEGERS(to_16_bits), float_to_u16},
            [HANDLER_TO_F16][CLASS_FLOAT] = float_to_f16,
            [HANDLER_TO_BF16] = {signed_to_bf16, unsigned_to_bf16, float_to_bf16},
#endif
#if LANE_BYTES == 4
            FLOATS(THROUGH_BF16, through_bf16),
            FLOATS(EXP_OF_NONPOSITIVE, exp_of_nonpositive),
            [HANDLER_FROM_I32][CLASS_FLOAT] = float_from_i32,
            [HANDLER_FROM_U32][CLASS_FLOAT] = float_from_u32,
            [HANDLER_FROM_F16][CLASS_FLOAT] = float_from_f16,
            [HANDLER_FROM_BF16][CLASS_FLOAT] = float_from_bf16,
            [HANDLER_TO_I32][CLASS_FLOAT] = float_to_i32,
            [HANDLER_TO_U32][CLASS_FLOAT] = float_to_u32,
#elif LANE_BYTES == 8
            BITS(PHILOX, philox),
            [HANDLER_FROM_I32] = {INTEGERS(from_i32), float_from_i32},
            [HANDLER_FROM_U32] = {INTEGERS(from_u32), float_from_u32},
            [HANDLER_FROM_I64][CLASS_FLOAT] = float_from_i64,
            [HANDLER_FROM_U64][CLASS_FLOAT] = float_from_u64,
            [HANDLER_FROM_F32] = {signed_from_f32, unsigned_from_f32, float_from_f32},
            [HANDLER_TO_I32] = {INTEGERS(to_32_bits), float_to_i32},
            [HANDLER_TO_U32] = {INTEGERS(to_32_bits), float_to_u32},
            [HANDLER_TO_I64][CLASS_FLOAT] = float_to_i64,
            [HANDLER_TO_U64][CLASS_FLOAT] = float_to_u64,
            [HANDLER_TO_F32] = {signed_to_f32, unsigned_to_f32, float_to_f32},
#endif
        },
    .fold = {[FOLD_ADD] = {INTEGERS(sum_integer), OF_FLOATS(sum_float)},
             [FOLD_SQUARES][CLASS_FLOAT] = OF_FLOATS(sum_of_squares),
             [FOLD_MUL] = {INTEGERS(product_integer), OF_FLOATS(product_float)},
             [FOLD_MAXIMUM] = {BY_SIGN(greatest), OF_FLOATS(greatest_float)},
             [FOLD_MINIMUM] = {BY_SIGN(least), OF_FLOATS(least_float)}},
#if LANE_BYTES == 4
    .chain = chain,
#endif
    .load = load,
    .load_where = load_where,
    .store = store,
    .stream = stream,
    .spread = spread,
    .ramp = ramp,
    .transpose = transpose,
};
