/* The exact ops of CPU kernels: arithmetic, comparisons, logic and rounding, on whole vectors.
 * One helper a paragraph, defined before its uses: a kernel gets only the paragraphs it names. */

/* The element type of a vector type. */
#define fg_lane_type(T) __typeof__(((T){0})[0])

/* The signed integer vector with lanes as wide as those of x. */
#define fg_mask_type(x)                                                                            \
    __typeof__(__builtin_choose_expr(                                                              \
        sizeof(x) == sizeof(vi8), (vi8){0},                                                        \
        __builtin_choose_expr(                                                                     \
            sizeof(x) == sizeof(vi16), (vi16){0},                                                  \
            __builtin_choose_expr(sizeof(x) == sizeof(vi32), (vi32){0}, (vi64){0}))))

/* A vector with the same constant in every lane. */
#define fg_fill(T, constant) ((fg_lane_type(T))(constant) - (T){0})

/* Converts to a vector of wider integers. gcc finds x86's one instruction for that only in this
 * form, and only if it cannot trace the lanes back through a shuffle. Its biggest alignment is
 * the size of a register. */
#if defined(__clang__) || !defined(__SSE4_1__)
#define fg_widen(T, x) __builtin_convertvector(x, T)
#else
#define fg_widen(T, x)                                                                             \
    ({                                                                                             \
        __auto_type narrow_ = (x);                                                                 \
        if (sizeof narrow_ <= __BIGGEST_ALIGNMENT__ && !__builtin_constant_p(narrow_[0])) {        \
            __asm__("" : "+vm"(narrow_));                                                          \
        }                                                                                          \
        (T){EACH_LANE(LANE_OF, narrow_)};                                                          \
    })
#define LANE_OF(lane, x) (x)[lane]
#endif

/* Without SSE4.1, gcc 12 crashes on a choice by a mask of 64-bit lanes that comes from two
 * branches, so it must not know that a vector is a mask. */
#if defined(__x86_64__) && !defined(__SSE4_1__) && !defined(__clang__)
#define fg_hide_wide_mask(x)                                                                       \
    if (sizeof((x)[0]) == 8) {                                                                     \
        __asm__("" : "+m"(x));                                                                     \
    }
#else
#define fg_hide_wide_mask(x)
#endif

/* Converts between integer vectors, wrapping. It narrows by halves, because gcc does any larger
 * step one lane at a time. */
#define fg_resize(T, x)                                                                            \
    ({                                                                                             \
        __auto_type from64_ = (x);                                                                 \
        fg_hide_wide_mask(from64_);                                                                \
        __auto_type from32_ =                                                                      \
            __builtin_choose_expr(sizeof(T) < sizeof(vi32) && sizeof(from64_) > sizeof(vi32),      \
                                  __builtin_convertvector(from64_, vi32), from64_);                \
        __auto_type from16_ =                                                                      \
            __builtin_choose_expr(sizeof(T) < sizeof(vi16) && sizeof(from32_) > sizeof(vi16),      \
                                  __builtin_convertvector(from32_, vi16), from32_);                \
        __builtin_choose_expr(sizeof(T) > sizeof(from16_), fg_widen(T, from16_),                   \
                              __builtin_convertvector(from16_, T));                                \
    })

/* a where the mask is set, else b. The mask's lanes are as wide as theirs. */
#define fg_blend(mask, a, b)                                                                       \
    ({                                                                                             \
        __auto_type mask_ = (mask);                                                                \
        (__typeof__(a))(((__typeof__(mask_))(a)&mask_) | ((__typeof__(mask_))(b) & ~mask_));       \
    })

/* Whether every lane is that number. Unrolled, so that it folds for a constant. */
#define fg_all_equal(x, number)                                                                    \
    ((x)[0] == (number) && ({                                                                      \
         int all_ = 1;                                                                             \
         _Pragma("GCC unroll 32") for (int lane_ = 1; lane_ < LANES; lane_++) {                    \
             all_ &= (x)[lane_] == (number);                                                       \
         }                                                                                         \
         all_;                                                                                     \
     }))

/* Applies a scalar function of one operand to each lane. */
#define fg_each_lane(function, x)                                                                  \
    ({                                                                                             \
        __auto_type each_ = (x);                                                                   \
        for (int lane_ = 0; lane_ < LANES; lane_++) {                                              \
            each_[lane_] = function(each_[lane_]);                                                 \
        }                                                                                          \
        each_;                                                                                     \
    })

/* Applies a scalar function of two operands to each pair of lanes. */
#define fg_each_pair(function, a, b)                                                               \
    ({                                                                                             \
        __auto_type each_ = (a);                                                                   \
        for (int lane_ = 0; lane_ < LANES; lane_++) {                                              \
            each_[lane_] = function(each_[lane_], (b)[lane_]);                                     \
        }                                                                                          \
        each_;                                                                                     \
    })

#define fg_where(condition, a, b) fg_blend(fg_resize(fg_mask_type(a), condition), a, b)

#define fg_equal(a, b) fg_resize(vbool, (a) == (b))

#define fg_not_equal(a, b) fg_resize(vbool, (a) != (b))

#define fg_less(a, b) fg_resize(vbool, (a) < (b))

#define fg_less_equal(a, b) fg_resize(vbool, (a) <= (b))

#define fg_greater(a, b) fg_resize(vbool, (a) > (b))

#define fg_greater_equal(a, b) fg_resize(vbool, (a) >= (b))

#define fg_logical_and(a, b) ((a) & (b))

#define fg_logical_or(a, b) ((a) | (b))

#define fg_logical_xor(a, b) ((a) ^ (b))

#define fg_logical_not(x) (~(x))

/* Integers. Kernels are compiled with -fwrapv. */

#define fg_add_integer(a, b) ((a) + (b))

#define fg_sub_integer(a, b) ((a) - (b))

#define fg_mul_integer(a, b) ((a) * (b))

#define fg_neg_integer(x) (-(x))

#define fg_abs_signed(x) (((x) ^ ((x) < 0)) - ((x) < 0))

#define fg_abs_unsigned(x) (x)

#define fg_sign_signed(x) ((__typeof__(x))(((x) < 0) - ((x) > 0)))

#define fg_sign_unsigned(x) (-(__typeof__(x))((x) != 0))

#define fg_maximum_integer(a, b) fg_blend((a) > (b), a, b)

#define fg_minimum_integer(a, b) fg_blend((a) < (b), a, b)

/* gcc does not find these instructions itself. */
#if defined(__AVX512F__) && LANES == 16 && !defined(__clang__)
#define fg_maximum_i32(a, b) __builtin_ia32_pmaxsd512_mask(a, b, (vi32){0}, -1)
#elif defined(__AVX2__) && LANES == 8 && !defined(__clang__)
#define fg_maximum_i32(a, b) __builtin_ia32_pmaxsd256(a, b)
#else
#define fg_maximum_i32(a, b) fg_maximum_integer(a, b)
#endif

#if defined(__AVX512F__) && LANES == 16 && !defined(__clang__)
#define fg_minimum_i32(a, b) __builtin_ia32_pminsd512_mask(a, b, (vi32){0}, -1)
#elif defined(__AVX2__) && LANES == 8 && !defined(__clang__)
#define fg_minimum_i32(a, b) __builtin_ia32_pminsd256(a, b)
#else
#define fg_minimum_i32(a, b) fg_minimum_integer(a, b)
#endif

#define fg_bitwise_and(a, b) ((a) & (b))

#define fg_bitwise_or(a, b) ((a) | (b))

#define fg_bitwise_xor(a, b) ((a) ^ (b))

#define fg_bitwise_not(x) (~(x))

/* The largest shift count that is valid for x, as a vector of its type. */
#define fg_top_bit(x) fg_fill(__typeof__(x), 8 * sizeof(x) / LANES - 1)

/* All ones where a shift count is valid. */
#define fg_valid_count(count) ((__typeof__(count))(((count) & ~fg_top_bit(count)) == 0))

#define fg_shift_left(a, b) (((a) << ((b)&fg_top_bit(b))) & fg_valid_count(b))

#define fg_shift_right_unsigned(a, b) (((a) >> ((b)&fg_top_bit(b))) & fg_valid_count(b))

#define fg_shift_right_signed(a, b) ((a) >> (((b) | ~fg_valid_count(b)) & fg_top_bit(b)))

/* 1 in place of 0, which would trap. */
#define fg_unsigned_divisor(b) ((b) - (__typeof__(b))((b) == 0))

/* 1 in place of 0 and of -1, which would trap on the minimum integer. */
#define fg_signed_divisor(b) ((__typeof__(b))(((b) - ((b) == 0)) & (~((b) == -1) | 1)))

/* a / b for a divisor that cannot trap. Processors divide vectors of floats only; one that holds
 * the operands exactly never rounds a quotient up to a whole number. Compilers do better with a
 * constant divisor. */
#define fg_quotient(a, b)                                                                          \
    ({                                                                                             \
        typedef __typeof__(a) T_;                                                                  \
        const T_ above_ = (a), below_ = (b);                                                       \
        __builtin_constant_p(below_[0]) || sizeof(T_) == sizeof(vi64) ? above_ / below_            \
        : sizeof(T_) == sizeof(vi32)                                                               \
            ? __builtin_convertvector(__builtin_convertvector(above_, vf64) /                      \
                                          __builtin_convertvector(below_, vf64),                   \
                                      T_)                                                          \
            : fg_resize(T_, __builtin_convertvector(AS_F32(above_) / AS_F32(below_), vi32));       \
    })
#define AS_F32(x)                                                                                  \
    __builtin_convertvector(                                                                       \
        __builtin_convertvector(                                                                   \
            __builtin_choose_expr(sizeof(x) == sizeof(vi8), __builtin_convertvector(x, vi16), x),  \
            vi32),                                                                                 \
        vf32)

#define fg_trunc_div_unsigned(a, b)                                                                \
    (fg_quotient(a, fg_unsigned_divisor(b)) & (__typeof__(b))((b) != 0))

#define fg_trunc_div_signed(a, b)                                                                  \
    ((__typeof__(a))(((fg_quotient(a, fg_signed_divisor(b)) ^ ((b) == -1)) - ((b) == -1)) &        \
                     ((b) != 0)))

#define fg_fmod_unsigned(a, b) ((a)-fg_quotient(a, fg_unsigned_divisor(b)) * fg_unsigned_divisor(b))

#define fg_fmod_signed(a, b) ((a)-fg_quotient(a, fg_signed_divisor(b)) * fg_signed_divisor(b))

#define fg_floor_div_unsigned(a, b) fg_trunc_div_unsigned(a, b)

#define fg_floor_div_signed(a, b)                                                                  \
    ({                                                                                             \
        __typeof__(a) quotient_ = fg_trunc_div_signed(a, b);                                       \
        quotient_ + ((quotient_ * (b) != (a)) & (((a) ^ (b)) < 0) & ((b) != 0));                   \
    })

#define fg_mod_unsigned(a, b) fg_fmod_unsigned(a, b)

#define fg_mod_signed(a, b)                                                                        \
    ({                                                                                             \
        __typeof__(a) rest_ = fg_fmod_signed(a, b);                                                \
        rest_ + ((b) & (rest_ != 0) & ((rest_ ^ (b)) < 0));                                        \
    })

INLINE u64 fg_unsigned_power(u64 base, u64 exponent) {
    u64 result = 1;
    for (; exponent != 0; exponent >>= 1, base *= base) {
        result *= exponent & 1 ? base : 1;
    }
    return result;
}

INLINE i64 fg_signed_power(i64 base, i64 exponent) {
    if (exponent < 0) {
        return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    }
    return (i64)fg_unsigned_power((u64)base, (u64)exponent);
}

#define fg_pow_unsigned(a, b)                                                                      \
    (fg_all_equal(b, 2) ? (a) * (a) : fg_each_pair(fg_unsigned_power, a, b))

#define fg_pow_signed(a, b) (fg_all_equal(b, 2) ? (a) * (a) : fg_each_pair(fg_signed_power, a, b))

/* Floats. Each machine's own instruction gives the same bits as the portable code below it. */

/* The sign bit of each lane, as an integer vector. */
#define fg_sign_bit(x) ((fg_mask_type(x))(x) & (fg_mask_type(x))(-(__typeof__(x)){0}))

#define fg_abs_float(x)                                                                            \
    ((__typeof__(x))((fg_mask_type(x))(x) & ~(fg_mask_type(x))(-(__typeof__(x)){0})))

/* The magnitude, whose sign bit must be clear, with the sign of x. */
#define fg_with_sign(magnitude, x) ((__typeof__(x))((fg_mask_type(x))(magnitude) | fg_sign_bit(x)))

#define fg_sign_float(x)                                                                           \
    ({                                                                                             \
        __typeof__(x) unit_ = fg_with_sign(fg_fill(__typeof__(x), 1), x);                          \
        (__typeof__(x))(((fg_mask_type(x))unit_ & ((x) != 0)) | ((x) != (x)));                     \
    })

#define fg_is_nan(x) fg_resize(vbool, (x) != (x))

#define fg_is_inf(x) fg_resize(vbool, fg_abs_float(x) == __builtin_inff())

#define fg_is_finite(x) fg_resize(vbool, fg_abs_float(x) < __builtin_inff())

/* a > b ? a : b, so b when either is NaN. */
INLINE vf32 fg_larger_f32(vf32 a, vf32 b) {
#if defined(__AVX512F__) && LANES == 16 && !defined(__clang__)
    return __builtin_ia32_maxps512_mask(a, b, a, -1, 4);
#elif defined(__AVX__) && LANES == 8
    return __builtin_ia32_maxps256(a, b);
#elif defined(__SSE2__) && LANES == 4
    return __builtin_ia32_maxps(a, b);
#else
    return fg_blend(a > b, a, b);
#endif
}

/* a < b ? a : b, so b when either is NaN. */
INLINE vf32 fg_smaller_f32(vf32 a, vf32 b) {
#if defined(__AVX512F__) && LANES == 16 && !defined(__clang__)
    return __builtin_ia32_minps512_mask(a, b, a, -1, 4);
#elif defined(__AVX__) && LANES == 8
    return __builtin_ia32_minps256(a, b);
#elif defined(__SSE2__) && LANES == 4
    return __builtin_ia32_minps(a, b);
#else
    return fg_blend(a < b, a, b);
#endif
}

/* The two orders disagree only on a NaN, which the or keeps, and on -0 with +0, where the
 * subtraction is -0 - -0. */
INLINE vf32 fg_maximum_f32(vf32 a, vf32 b) {
    vi32 one = (vi32)fg_larger_f32(a, b), other = (vi32)fg_larger_f32(b, a);
    return (vf32)(one | other) - (vf32)(one ^ other);
}

/* The or of both orders keeps a NaN, and the sign of -0. */
INLINE vf32 fg_minimum_f32(vf32 a, vf32 b) {
    return (vf32)((vi32)fg_smaller_f32(a, b) | (vi32)fg_smaller_f32(b, a));
}

INLINE vf32 fg_sqrt_f32(vf32 x) {
#if defined(__AVX512F__) && LANES == 16 && defined(__clang__)
    return __builtin_ia32_sqrtps512(x, 4);
#elif defined(__AVX512F__) && LANES == 16
    return __builtin_ia32_sqrtps512_mask(x, x, -1, 4);
#elif defined(__AVX__) && LANES == 8
    return __builtin_ia32_sqrtps256(x);
#elif defined(__SSE2__) && LANES == 4
    return __builtin_ia32_sqrtps(x);
#else
    return fg_each_lane(__builtin_sqrtf, x);
#endif
}

#define fg_rsqrt_f32(x) (1 / fg_sqrt_f32(x))

INLINE vf32 fg_fma_f32(vf32 a, vf32 b, vf32 c) {
#if defined(__AVX512F__) && LANES == 16
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif defined(__FMA__) && LANES == 8
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(__FMA__) && LANES == 4
    return __builtin_ia32_vfmaddps(a, b, c);
#elif defined(__aarch64__) && LANES == 4
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    for (int lane = 0; lane < LANES; lane++) {
        c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    }
    return c;
#endif
}

/* Rounds to a whole number in an x86 rounding mode, or else with the scalar function. */
#if defined(__AVX512F__) && LANES == 16
#define fg_to_whole_f32(x, mode, function) __builtin_ia32_rndscaleps_mask(x, mode, x, -1, 4)
#elif defined(__AVX__) && LANES == 8
#define fg_to_whole_f32(x, mode, function) __builtin_ia32_roundps256(x, mode)
#elif defined(__SSE4_1__) && LANES == 4
#define fg_to_whole_f32(x, mode, function) __builtin_ia32_roundps(x, mode)
#else
#define fg_to_whole_f32(x, mode, function) fg_each_lane(function, x)
#endif

INLINE vf32 fg_round_f32(vf32 x) {
    return fg_to_whole_f32(x, 8, __builtin_rintf);
}

INLINE vf32 fg_floor_f32(vf32 x) {
    return fg_to_whole_f32(x, 9, __builtin_floorf);
}

INLINE vf32 fg_ceil_f32(vf32 x) {
    return fg_to_whole_f32(x, 10, __builtin_ceilf);
}

INLINE vf32 fg_trunc_f32(vf32 x) {
    return fg_to_whole_f32(x, 11, __builtin_truncf);
}

#define fg_trunc_div_f32(a, b) fg_trunc_f32((a) / (b))

/* a > b ? a : b, so b when either is NaN. */
INLINE vf64 fg_larger_f64(vf64 a, vf64 b) {
#if defined(__AVX512F__) && LANES == 8 && !defined(__clang__)
    return __builtin_ia32_maxpd512_mask(a, b, a, -1, 4);
#elif defined(__AVX__) && LANES == 4
    return __builtin_ia32_maxpd256(a, b);
#elif defined(__SSE2__) && LANES == 2
    return __builtin_ia32_maxpd(a, b);
#else
    return fg_blend(a > b, a, b);
#endif
}

/* a < b ? a : b, so b when either is NaN. */
INLINE vf64 fg_smaller_f64(vf64 a, vf64 b) {
#if defined(__AVX512F__) && LANES == 8 && !defined(__clang__)
    return __builtin_ia32_minpd512_mask(a, b, a, -1, 4);
#elif defined(__AVX__) && LANES == 4
    return __builtin_ia32_minpd256(a, b);
#elif defined(__SSE2__) && LANES == 2
    return __builtin_ia32_minpd(a, b);
#else
    return fg_blend(a < b, a, b);
#endif
}

/* The two orders disagree only on a NaN, which the or keeps, and on -0 with +0, where the
 * subtraction is -0 - -0. */
INLINE vf64 fg_maximum_f64(vf64 a, vf64 b) {
    vi64 one = (vi64)fg_larger_f64(a, b), other = (vi64)fg_larger_f64(b, a);
    return (vf64)(one | other) - (vf64)(one ^ other);
}

/* The or of both orders keeps a NaN, and the sign of -0. */
INLINE vf64 fg_minimum_f64(vf64 a, vf64 b) {
    return (vf64)((vi64)fg_smaller_f64(a, b) | (vi64)fg_smaller_f64(b, a));
}

INLINE vf64 fg_sqrt_f64(vf64 x) {
#if defined(__AVX512F__) && LANES == 8 && defined(__clang__)
    return __builtin_ia32_sqrtpd512(x, 4);
#elif defined(__AVX512F__) && LANES == 8
    return __builtin_ia32_sqrtpd512_mask(x, x, -1, 4);
#elif defined(__AVX__) && LANES == 4
    return __builtin_ia32_sqrtpd256(x);
#elif defined(__SSE2__) && LANES == 2
    return __builtin_ia32_sqrtpd(x);
#else
    return fg_each_lane(__builtin_sqrt, x);
#endif
}

#define fg_rsqrt_f64(x) (1 / fg_sqrt_f64(x))

INLINE vf64 fg_fma_f64(vf64 a, vf64 b, vf64 c) {
#if defined(__AVX512F__) && LANES == 8
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#elif defined(__FMA__) && LANES == 4
    return __builtin_ia32_vfmaddpd256(a, b, c);
#elif defined(__FMA__) && LANES == 2
    return __builtin_ia32_vfmaddpd(a, b, c);
#else
    for (int lane = 0; lane < LANES; lane++) {
        c[lane] = __builtin_fma(a[lane], b[lane], c[lane]);
    }
    return c;
#endif
}

/* Rounds to a whole number in an x86 rounding mode, or else with the scalar function. */
#if defined(__AVX512F__) && LANES == 8
#define fg_to_whole_f64(x, mode, function) __builtin_ia32_rndscalepd_mask(x, mode, x, -1, 4)
#elif defined(__AVX__) && LANES == 4
#define fg_to_whole_f64(x, mode, function) __builtin_ia32_roundpd256(x, mode)
#elif defined(__SSE4_1__) && LANES == 2
#define fg_to_whole_f64(x, mode, function) __builtin_ia32_roundpd(x, mode)
#else
#define fg_to_whole_f64(x, mode, function) fg_each_lane(function, x)
#endif

INLINE vf64 fg_round_f64(vf64 x) {
    return fg_to_whole_f64(x, 8, __builtin_rint);
}

INLINE vf64 fg_floor_f64(vf64 x) {
    return fg_to_whole_f64(x, 9, __builtin_floor);
}

INLINE vf64 fg_ceil_f64(vf64 x) {
    return fg_to_whole_f64(x, 10, __builtin_ceil);
}

INLINE vf64 fg_trunc_f64(vf64 x) {
    return fg_to_whole_f64(x, 11, __builtin_trunc);
}

#define fg_trunc_div_f64(a, b) fg_trunc_f64((a) / (b))

/* The low 32 bits of each lane times a 32-bit factor. gcc does not find the instruction itself. */
INLINE vu64 fg_multiply_halves(vu64 x, u32 factor) {
    const vu64 factors = fg_fill(vu64, factor);
#if defined(__AVX512F__) && LANES == 8 && !defined(__clang__)
    typedef i32 halves __attribute__((vector_size(64)));
    return (vu64)__builtin_ia32_pmuludq512_mask((halves)x, (halves)factors, (vi64){0}, -1);
#elif defined(__AVX2__) && LANES == 4 && !defined(__clang__)
    typedef i32 halves __attribute__((vector_size(32)));
    return (vu64)__builtin_ia32_pmuludq256((halves)x, (halves)factors);
#elif defined(__SSE2__) && LANES == 2 && !defined(__clang__)
    typedef i32 halves __attribute__((vector_size(16)));
    return (vu64)__builtin_ia32_pmuludq128((halves)x, (halves)factors);
#else
    return (x & 0xffffffff) * factors;
#endif
}

/* Words 0 and 1 of Philox4x32-10. Each word is the low half of a lane, whose high half is noise. */
INLINE vu64 fg_philox(vu64 counter, vu64 step, vu64 key) {
    vu64 word0 = counter, word1 = counter >> 32, word2 = step, word3 = step >> 32;
    vu64 key0 = key, key1 = key >> 32;
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        const vu64 first = fg_multiply_halves(word0, 0xd2511f53);
        const vu64 second = fg_multiply_halves(word2, 0xcd9e8d57);
        word0 = second >> 32 ^ (word1 ^ key0);
        word1 = second;
        word2 = first >> 32 ^ (word3 ^ key1);
        word3 = first;
        key0 += 0x9e3779b9;
        key1 += 0xbb67ae85;
    }
    return (word0 & 0xffffffff) | word1 << 32;
}
