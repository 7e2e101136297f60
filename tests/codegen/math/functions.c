/* Wraps the helpers in loops. Compiled like a generated kernel, once for each LANE_BYTES. */
#include "functions.h"

#if defined(__AVX512F__) && LANE_BYTES == 4
#define LANES 16
#elif defined(__AVX512F__) || (defined(__AVX2__) && LANE_BYTES == 4)
#define LANES 8
#elif defined(__AVX2__) || LANE_BYTES == 4
#define LANES 4
#else
#define LANES 2
#endif

#include "../../../src/codegen/cpu/helpers/types.h"

#include "../../../src/codegen/cpu/helpers/ops.h"

#include "../../../src/codegen/cpu/helpers/casts.h"

#include "../../../src/codegen/cpu/helpers/math.h"

#include "../../../src/codegen/cpu/helpers/exponentials.h"

#include "../../../src/codegen/cpu/helpers/powers.h"

#include "../../../src/codegen/cpu/helpers/angles.h"

#define OVER_ARRAY(name, From, To, expression)                                                     \
    static void name(const void *input, void *output) {                                            \
        for (int vector = 0; vector < BATCH / LANES; vector++) {                                   \
            From x;                                                                                \
            __builtin_memcpy(&x, (const char *)input + vector * sizeof x, sizeof x);               \
            To y = expression;                                                                     \
            __builtin_memcpy((char *)output + vector * sizeof y, &y, sizeof y);                    \
        }                                                                                          \
    }

#define OVER_PAIRS(name, T, function)                                                              \
    OVER_ARRAY(name, T, T, function(x, ((const T *)input)[BATCH / LANES + vector]))

OVER_ARRAY(exp_f32, vf32, vf32, fg_exp_f32(x))
OVER_ARRAY(expm1_f32, vf32, vf32, fg_expm1_f32(x))
OVER_ARRAY(log_f32, vf32, vf32, fg_log_f32(x))
OVER_ARRAY(log1p_f32, vf32, vf32, fg_log1p_f32(x))
OVER_ARRAY(tanh_f32, vf32, vf32, fg_tanh_f32(x))
OVER_ARRAY(erf_f32, vf32, vf32, fg_erf_f32(x))
OVER_ARRAY(sin_f32, vf32, vf32, fg_sin_f32(x))
OVER_ARRAY(cos_f32, vf32, vf32, fg_cos_f32(x))
OVER_ARRAY(rsqrt_f32, vf32, vf32, fg_rsqrt_f32(x))
OVER_ARRAY(tan_f32, vf32, vf32, fg_tan_f32(x))
OVER_PAIRS(pow_f32, vf32, fg_pow_f32)
OVER_PAIRS(atan2_f32, vf32, fg_atan2_f32)
OVER_PAIRS(fmod_f32, vf32, fg_fmod_f32)
OVER_ARRAY(exp_of_nonpositive, vf32, vf32, fg_exp_of_nonpositive(x))
OVER_ARRAY(f16_to_f32, vf16, vf32, fg_cast_f16_f32(vf32, x))
OVER_ARRAY(bf16_to_f32, vbf16, vf32, fg_cast_bf16_f32(vf32, x))
OVER_ARRAY(f32_to_f16, vf32, vf16, fg_cast_f32_f16(vf16, x))
OVER_ARRAY(f32_to_bf16, vf32, vbf16, fg_cast_f32_bf16(vbf16, x))
OVER_ARRAY(i32_to_bf16, vi32, vbf16, fg_cast_i32_bf16(vbf16, x))

#if LANE_BYTES == 8
OVER_ARRAY(f64_to_f16, vf64, vf16, fg_cast_f64_f16(vf16, x))
OVER_ARRAY(f64_to_bf16, vf64, vbf16, fg_cast_f64_bf16(vbf16, x))
OVER_ARRAY(i64_to_bf16, vi64, vbf16, fg_cast_i64_bf16(vbf16, x))
OVER_ARRAY(exp_f64, vf64, vf64, fg_exp_f64(x))
OVER_ARRAY(expm1_f64, vf64, vf64, fg_expm1_f64(x))
OVER_ARRAY(log_f64, vf64, vf64, fg_log_f64(x))
OVER_ARRAY(log1p_f64, vf64, vf64, fg_log1p_f64(x))
OVER_ARRAY(sin_f64, vf64, vf64, fg_sin_f64(x))
OVER_ARRAY(cos_f64, vf64, vf64, fg_cos_f64(x))
OVER_ARRAY(tan_f64, vf64, vf64, fg_tan_f64(x))
OVER_ARRAY(tanh_f64, vf64, vf64, fg_tanh_f64(x))
OVER_ARRAY(erf_f64, vf64, vf64, fg_erf_f64(x))
OVER_PAIRS(pow_f64, vf64, fg_pow_f64)
OVER_PAIRS(atan2_f64, vf64, fg_atan2_f64)
OVER_PAIRS(fmod_f64, vf64, fg_fmod_f64)
#define TABLE half_width
#else
#define TABLE full_width
#endif

const ArrayFunction TABLE[FUNCTION_COUNT] = {
    [EXP] = exp_f32,
    [EXPM1] = expm1_f32,
    [LOG] = log_f32,
    [LOG1P] = log1p_f32,
    [TANH] = tanh_f32,
    [ERF] = erf_f32,
    [SIN] = sin_f32,
    [COS] = cos_f32,
    [RSQRT] = rsqrt_f32,
    [TAN] = tan_f32,
    [EXP_OF_NONPOSITIVE] = exp_of_nonpositive,
    [FMOD] = fmod_f32,
    [POW] = pow_f32,
    [ATAN2] = atan2_f32,
    [F16_TO_F32] = f16_to_f32,
    [BF16_TO_F32] = bf16_to_f32,
    [F32_TO_F16] = f32_to_f16,
    [F32_TO_BF16] = f32_to_bf16,
    [I32_TO_BF16] = i32_to_bf16,
#if LANE_BYTES == 8
    [F64_TO_F16] = f64_to_f16,
    [F64_TO_BF16] = f64_to_bf16,
    [I64_TO_BF16] = i64_to_bf16,
    [EXP_F64] = exp_f64,
    [EXPM1_F64] = expm1_f64,
    [LOG_F64] = log_f64,
    [LOG1P_F64] = log1p_f64,
    [SIN_F64] = sin_f64,
    [COS_F64] = cos_f64,
    [TAN_F64] = tan_f64,
    [TANH_F64] = tanh_f64,
    [ERF_F64] = erf_f64,
    [POW_F64] = pow_f64,
    [ATAN2_F64] = atan2_f64,
    [FMOD_F64] = fmod_f64,
#endif
};
