/* The remainders of CPU kernels, and what their transcendental functions are built from. Those are
 * polynomials from scripts/fit_polynomials.py, and a lane's result depends neither on its
 * neighbours nor on LANES. One helper a paragraph, defined before its uses: a kernel gets only the
 * paragraphs it names. */

/* A pointer to a libm function that the compiler cannot recognise. It would otherwise evaluate
 * calls with constant operands itself, and not always to the same bits. */
#define fg_libm(T, name, ...)                                                                      \
    ({                                                                                             \
        extern T libm_##name(__VA_ARGS__) __asm__(#name);                                          \
        T (*function_)(__VA_ARGS__) = libm_##name;                                                 \
        __asm__("" : "+r"(function_));                                                             \
        function_;                                                                                 \
    })

#define fg_libm_binary(T, name, a, b) fg_each_pair(fg_libm(T, name, T, T), a, b)

/* Under -frounding-math, clang leaves the subtraction in the usual fill to run time. */
#if defined(__clang__)
#define fg_constants(T, constant) ((T){EACH_LANE(SAME_IN_LANE, constant)})
#define SAME_IN_LANE(lane, constant) (constant)
#else
#define fg_constants(T, constant) fg_fill(T, constant)
#endif

#define fg_floats(constant) fg_constants(vf32, constant)

#define fg_doubles(constant) fg_constants(vf64, constant)

INLINE int fg_any_lane(vi32 mask) {
#if defined(__AVX512F__) && LANES == 16
    return __builtin_ia32_cmpd512_mask(mask, (vi32){0}, 4, -1);
#elif defined(__AVX__) && LANES == 8
    return __builtin_ia32_movmskps256((vf32)mask);
#elif defined(__SSE2__) && LANES == 4
    return __builtin_ia32_movmskps((vf32)mask);
#else
    int any = 0;
    for (int lane = 0; lane < LANES; lane++) {
        any |= mask[lane];
    }
    return any;
#endif
}

INLINE int fg_any_wide_lane(vi64 mask) {
#if defined(__AVX512F__) && LANES == 8
    return __builtin_ia32_cmpq512_mask(mask, (vi64){0}, 4, -1);
#elif defined(__AVX__) && LANES == 4
    return __builtin_ia32_movmskpd256((vf64)mask);
#elif defined(__SSE2__) && LANES == 2
    return __builtin_ia32_movmskpd((vf64)mask);
#else
    return fg_any_lane(__builtin_convertvector(mask, vi32));
#endif
}

/* False for a NaN. AVX-512 can test a comparison without making a vector of it. */
INLINE int fg_all_below_f32(vf32 x, f32 limit) {
#if defined(__AVX512F__) && LANES == 16
    return !__builtin_ia32_cmpps512_mask(x, fg_floats(limit), 5, -1, 4);
#else
    return !fg_any_lane(~(x < limit));
#endif
}

INLINE int fg_all_below_f64(vf64 x, f64 limit) {
#if defined(__AVX512F__) && LANES == 8
    return !__builtin_ia32_cmppd512_mask(x, fg_doubles(limit), 5, -1, 4);
#else
    return !fg_any_wide_lane(~(x < limit));
#endif
}

/* C's remainder. A rounded quotient below `limit` is at most one too large, and a fused
 * multiply-add then gives what is left exactly. */
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define fg_remainder(T, trunc, fma, limit, general, a, b)                                          \
    ({                                                                                             \
        const T size_ = fg_abs_float(a), step_ = fg_abs_float(b), times_ = trunc(size_ / step_);   \
        T left_ = fma(-times_, step_, size_);                                                      \
        left_ = fg_with_sign(fg_blend(left_ < 0, left_ + step_, left_), a);                        \
        const vi32 hard_ = fg_resize(vi32, ~((times_ < (limit)) & (step_ < __builtin_inff())));    \
        __builtin_expect(fg_any_lane(hard_), 0) ? (general) : left_;                               \
    })
#else
#define fg_remainder(T, trunc, fma, limit, general, a, b) (general)
#endif

INLINE vf32 fg_fmod_f32(vf32 a, vf32 b) {
    return fg_remainder(vf32, fg_trunc_f32, fg_fma_f32, 0x1p23f, fg_libm_binary(f32, fmodf, a, b),
                        a, b);
}

INLINE vf64 fg_fmod_f64(vf64 a, vf64 b) {
    return fg_remainder(vf64, fg_trunc_f64, fg_fma_f64, 0x1p52, fg_libm_binary(f64, fmod, a, b), a,
                        b);
}

/* Where C's remainder is not zero and has the other sign than the divisor b. */
#define fg_opposes(rest, b) (((rest) != 0) & (((rest) < 0) ^ ((b) < 0)))

/* NumPy's remainder, from C's. */
#define fg_floor_remainder(fmod, a, b)                                                             \
    ({                                                                                             \
        __typeof__(a) rest_ = fmod(a, b);                                                          \
        __typeof__(a) moved_ = fg_blend(fg_opposes(rest_, b), rest_ + (b), rest_);                 \
        fg_blend(rest_ == 0, (__typeof__(a))fg_sign_bit(b), moved_);                               \
    })

#define fg_mod_f32(a, b) fg_floor_remainder(fg_fmod_f32, a, b)

#define fg_mod_f64(a, b) fg_floor_remainder(fg_fmod_f64, a, b)

/* NumPy's quotient. Taking the remainder off first leaves a whole number but for rounding. */
#define fg_floor_quotient(fmod, floor, a, b)                                                       \
    ({                                                                                             \
        __typeof__(a) rest_ = fmod(a, b), plain_ = (a) / (b);                                      \
        __auto_type near_ = ((a)-rest_) / (b);                                                     \
        near_ = fg_blend(fg_opposes(rest_, b), near_ - 1, near_);                                  \
        __auto_type whole_ = floor(near_);                                                         \
        whole_ = fg_blend(near_ - whole_ > 0.5f, whole_ + 1, whole_);                              \
        whole_ = fg_blend(near_ == 0, (__typeof__(a))fg_sign_bit(plain_), whole_);                 \
        fg_blend((b) == 0, plain_, whole_);                                                        \
    })

#define fg_floor_div_f32(a, b) fg_floor_quotient(fg_fmod_f32, fg_floor_f32, a, b)

#define fg_floor_div_f64(a, b) fg_floor_quotient(fg_fmod_f64, fg_floor_f64, a, b)

/* a * b + c, in one rounding on machines where that is an instruction. */
INLINE vf32 fg_multiply_add(vf32 a, vf32 b, vf32 c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return fg_fma_f32(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE vf64 fg_multiply_add_f64(vf64 a, vf64 b, vf64 c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return fg_fma_f64(a, b, c);
#else
    return a * b + c;
#endif
}

/* The polynomial with `count` coefficients, constant first. A loop would be slow to compile. */
#define fg_horner(x, count, ...) HORNER_##count(x, __VA_ARGS__)
#define HORNER_2(x, c, d) fg_multiply_add(fg_floats(d), x, fg_floats(c))
#define HORNER_3(x, c, ...) fg_multiply_add(HORNER_2(x, __VA_ARGS__), x, fg_floats(c))
#define HORNER_4(x, c, ...) fg_multiply_add(HORNER_3(x, __VA_ARGS__), x, fg_floats(c))
#define HORNER_5(x, c, ...) fg_multiply_add(HORNER_4(x, __VA_ARGS__), x, fg_floats(c))
#define HORNER_6(x, c, ...) fg_multiply_add(HORNER_5(x, __VA_ARGS__), x, fg_floats(c))
#define HORNER_7(x, c, ...) fg_multiply_add(HORNER_6(x, __VA_ARGS__), x, fg_floats(c))
#define HORNER_8(x, c, ...) fg_multiply_add(HORNER_7(x, __VA_ARGS__), x, fg_floats(c))

/* The terms are dealt out to two chains, or four if they are many, to cut the latency. The constant
 * term comes last, so that only one sum is rounded at its size. */
INLINE vf64 fg_sum_of_terms(vf64 x, int count, const f64 *coefficients) {
    const int chains = count > 12 ? 4 : 2;
    const vf64 square = x * x, step = chains == 4 ? square * square : square;
    vf64 sums[4] = {0};
#if defined(__clang__)
#pragma clang loop unroll(full)
#else
#pragma GCC unroll 32
#endif
    for (int i = count - 1; i > 0; i--) {
        vf64 *sum = &sums[(i - 1) % chains], term = fg_doubles(coefficients[i]);
        *sum = i + chains < count ? fg_multiply_add_f64(*sum, step, term) : term;
    }
    vf64 total = fg_multiply_add_f64(sums[1], x, sums[0]);
    if (chains == 4) {
        total = fg_multiply_add_f64(fg_multiply_add_f64(sums[3], x, sums[2]), square, total);
    }
    return fg_multiply_add_f64(total, x, fg_doubles(coefficients[0]));
}

/* The f64 polynomial with these three or more coefficients, constant first. */
#define fg_polynomial(x, ...)                                                                      \
    ({                                                                                             \
        static const f64 coefficients_[] = {__VA_ARGS__};                                          \
        fg_sum_of_terms(x, sizeof coefficients_ / sizeof(f64), coefficients_);                     \
    })

/* Keeps NaN. */
INLINE vf32 fg_clamp_between(vf32 x, f32 low, f32 high) {
    return fg_smaller_f32(fg_floats(high), fg_larger_f32(fg_floats(low), x));
}

INLINE vf64 fg_clamp_between_f64(vf64 x, f64 low, f64 high) {
    return fg_smaller_f64(fg_doubles(high), fg_larger_f64(fg_doubles(low), x));
}
