/* The powers of floats in CPU kernels. One helper a paragraph, defined before its uses: a kernel
 * gets only the paragraphs it names. */

/* a * b + c where the two nearly cancel, so that the product's rounding would matter. Without an
 * instruction for that, the operands are cut in halves, whose products are exact. */
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define fg_cancel(multiply_add, a, b, c) multiply_add(a, b, c)
#else
#define fg_cancel(multiply_add, a, b, c)                                                           \
    ({                                                                                             \
        const __auto_type a_top_ = UPPER_HALF(a);                                                  \
        const __auto_type b_top_ = UPPER_HALF(b);                                                  \
        a_top_ *b_top_ + (c) + ((a)-a_top_) * b_top_ + (a) * ((b)-b_top_);                         \
    })
#define UPPER_HALF(x)                                                                              \
    ((__typeof__(x))((fg_mask_type(x))(x) & (sizeof(x) == sizeof(vf32) ? -(1 << 12) : -(1 << 27))))
#endif

/* Returns n ln 2 + log(1 + r) as a sum with `low`, good to 8 or more bits beyond its type. The
 * series is 2s + s^3 (2/3 + tail(s^2)) in s = r / (2 + r), and what rounding takes from s and from
 * the first two terms goes into `low`. The product of n and `ln2` is exact. `rough` is good to 18
 * bits, and is ready sooner. */
#define fg_precise_log(T, multiply_add, tail, two_thirds, ln2, ln2_low, n, r, low, rough)          \
    ({                                                                                             \
        const T s_ = (r) / (2 + (r)), twice_ = s_ + s_, square_ = s_ * s_, cube_ = square_ * s_;   \
        const T factor_ = fg_constants(T, two_thirds),                                             \
                series_ = multiply_add(cube_, factor_, twice_);                                    \
        const T high_ = multiply_add(n, fg_constants(T, ln2), series_);                            \
        (rough) = multiply_add(cube_, square_ * 0.4085f, high_);                                   \
        const T square_lost_ = fg_cancel(multiply_add, s_, s_, -square_);                          \
        const T cube_lost_ =                                                                       \
            multiply_add(square_lost_, s_, fg_cancel(multiply_add, square_, s_, -cube_));          \
        /* The remainder of the division changes the logarithm by itself over 1 + s. */            \
        T lost_ = fg_cancel(multiply_add, s_, -(r), (r)-twice_);                                   \
        const T inverse_ = multiply_add(multiply_add(square_, square_, square_), 1 - s_, 1 - s_);  \
        lost_ = multiply_add(lost_, inverse_, multiply_add(cube_lost_, factor_, (n) * (ln2_low))); \
        lost_ += fg_cancel(multiply_add, cube_, factor_, twice_ - series_) +                       \
                 (multiply_add(n, fg_constants(T, ln2), -high_) + series_);                        \
        (low) = multiply_add(cube_, tail(square_), lost_);                                         \
        high_;                                                                                     \
    })

/* exp(b (high + low) - n ln 2), for the n that brings it nearest to 1. Only the last sum is rounded
 * at the size of the result, so that a power which its type can hold comes out exactly. */
#define fg_precise_exp(T, multiply_add, tail, ln2, ln2_low, b, high, low, n)                       \
    ({                                                                                             \
        const T product_ = (b) * (high),                                                           \
                large_ = multiply_add(n, fg_constants(T, -(ln2)), product_);                       \
        T small_ = multiply_add(n, fg_constants(T, -(ln2_low)),                                    \
                                fg_cancel(multiply_add, b, high, -product_));                      \
        small_ = multiply_add(b, low, small_);                                                     \
        const T r_ = large_ + small_, linear_ = 1 + r_;                                            \
        linear_ + multiply_add(r_ *r_, tail(r_), large_ - (linear_ - 1) + small_);                 \
    })

INLINE vf32 fg_log_tail_f32(vf32 square) {
    return fg_horner(square, 4, -3.0062846e-08f, 0.40000334f, 0.28537366f, 0.23581074f);
}

INLINE vf64 fg_log_tail_f64(vf64 square) {
    return fg_polynomial(square, -1.9790361382514713e-17, 0.40000000000006236, 0.28571428569088964,
                         0.22222222646392054, 0.18181775693432886, 0.1538708971400555,
                         0.1325013806082484, 0.13251177371981182);
}

/* The powers that are products, quotients and roots, as F(exponent, power of a). */
#define fg_small_powers(F, root, a)                                                                \
    F(1, a)                                                                                        \
    F(2, (a) * (a))                                                                                \
    F(3, (a) * (a) * (a))                                                                          \
    F(4, ((a) * (a)) * ((a) * (a)))                                                                \
    F(-1, 1 / (a))                                                                                 \
    F(-2, (1 / (a)) * (1 / (a)))                                                                   \
    F(0.5f, HALF_POWER(root, a))                                                                   \
    F(1.5f, fg_abs_float(a) * HALF_POWER(root, a))                                                 \
    F(-0.5f, 1 / HALF_POWER(root, a))
#define HALF_POWER(root, a) fg_abs_float(root(fg_blend((a) == -__builtin_inff(), -(a), a)))
#define IF_ALL_ARE(exponent, power) same &&b[0] == (exponent) ? (power):
#define WHERE_IT_IS(exponent, power) result = fg_blend(b == (exponent), power, result);

/* Whether an exponent has a fraction of one bit at most, as 0, infinity and the small ones have. */
#define fg_is_brief(b)                                                                             \
    (((fg_mask_type(b))(b) &                                                                       \
      __builtin_choose_expr(sizeof(b) == sizeof(vf32), 0x3fffff, 0x7ffffffffffff)) == 0)

/* Turns `result`, which is |a|^b where a is finite and not 0, into a^b. C makes x^0 and 1^y equal
 * to 1 even for a NaN. */
#define fg_special_powers(T, any, root, trunc)                                                     \
    const T one = fg_fill(T, 1), infinity = fg_fill(T, __builtin_inff()), zero = {0};              \
    const T size = fg_abs_float(a), half = b * 0.5f, growth = fg_blend(a == 0, -b, b);             \
    const fg_mask_type(a) whole = trunc(b) == b;                                                   \
    const T extreme = fg_blend(growth > 0, infinity, fg_blend(growth < 0, zero, b));               \
    result = fg_blend(size == 1, one, fg_blend((a == 0) | (size == infinity), extreme, result));   \
    result = fg_blend(whole & (trunc(half) != half), fg_with_sign(result, a), result);             \
    result = fg_blend(((a < 0) & (a > -infinity) & ~whole) | (a != a), infinity * zero, result);   \
    if (any(fg_is_brief(b))) {                                                                     \
        fg_small_powers(WHERE_IT_IS, root, a)                                                      \
    }                                                                                              \
    return fg_blend((b == 0) | (a == 1), one, result)

/* exp(x) for x = b log |a|, as y * 2^n. It takes a short way to the same bits if every base and
 * result is positive and normal. Far out of range y means nothing, and the scale alone gives 0 or
 * infinity. */
COLD vf32 fg_any_pow_f32(vf32 a, vf32 b) {
    const f32 ln2 = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f, shift = 0x1.8p23f + 2 * 127;
    const int unusual = fg_any_lane(((vu32)a - 0x800000 >= 0x7f000000) | fg_is_brief(b));
    vf32 n, low, rough, r = fg_split_f32(a, (vi32){0}, &n);
    if (__builtin_expect(unusual, 0)) {
        vi32 small = fg_abs_float(a) < 0x1p-126f;
        r = fg_split_f32(fg_abs_float(fg_blend(small, a * 0x1p23f, a)), small & -23, &n);
    }
    vf32 high = fg_precise_log(vf32, fg_multiply_add, fg_log_tail_f32, 0.6666667f, ln2, ln2_low, n,
                               r, low, rough);
    vf32 x = b * rough, shifted = fg_multiply_add(x, fg_floats(1.442695f), fg_floats(shift));
    vf32 y = fg_precise_exp(vf32, fg_multiply_add, fg_exp_tail_f32, ln2, ln2_low, b, high, low,
                            shifted - shift);
    if (__builtin_expect(!unusual && fg_all_below_f32(fg_abs_float(x), 86), 1)) {
        return (vf32)((vu32)y + (((vu32)shifted - 2 * 127) << 23));
    }
    vf32 result = fg_scale_f32(fg_blend(fg_abs_float(x) > 110, fg_floats(1), y),
                               (vu32)fg_clamp_between(shifted, shift - 160, shift + 160), x);
    fg_special_powers(vf32, fg_any_lane, fg_sqrt_f32, fg_trunc_f32);
}

COLD vf64 fg_any_pow_f64(vf64 a, vf64 b) {
    const f64 ln2 = 0x1.62e42fefa38p-1, ln2_low = 0x1.ef35793c7673p-45, shift = 0x1.8p52 + 2 * 1023;
    const int unusual = fg_any_wide_lane(fg_is_unusual(a) | fg_is_brief(b));
    vf64 n, low, rough, r = fg_split_f64(a, (vi64){0}, &n);
    if (__builtin_expect(unusual, 0)) {
        vi64 small = fg_abs_float(a) < 0x1p-1022;
        r = fg_split_f64(fg_abs_float(fg_blend(small, a * 0x1p52, a)), small & -52, &n);
    }
    vf64 high = fg_precise_log(vf64, fg_multiply_add_f64, fg_log_tail_f64, 0.6666666666666666, ln2,
                               ln2_low, n, r, low, rough);
    vf64 x = b * rough;
    vf64 shifted = fg_multiply_add_f64(x, fg_doubles(1.4426950408889634), fg_doubles(shift));
    vf64 y = fg_precise_exp(vf64, fg_multiply_add_f64, fg_exp_tail_f64, ln2, ln2_low, b, high, low,
                            shifted - shift);
    if (__builtin_expect(!unusual && fg_all_below_f64(fg_abs_float(x), 707), 1)) {
        return (vf64)((vu64)y + (((vu64)shifted - 2 * 1023) << 52));
    }
    vf64 result = fg_scale_f64(fg_blend(fg_abs_float(x) > 750, fg_doubles(1), y),
                               (vu64)fg_clamp_between_f64(shifted, shift - 1100, shift + 1100), x);
    fg_special_powers(vf64, fg_any_wide_lane, fg_sqrt_f64, fg_trunc_f64);
}

/* Most exponents that are not small fail the first test, which is that of a brief fraction. */
INLINE vf32 fg_pow_f32(vf32 a, vf32 b) {
    const int same = ((vu32)b)[0] << 10 == 0 && fg_all_equal(b, b[0]);
    return fg_small_powers(IF_ALL_ARE, fg_sqrt_f32, a) fg_any_pow_f32(a, b);
}

INLINE vf64 fg_pow_f64(vf64 a, vf64 b) {
    const int same = ((vu64)b)[0] << 13 == 0 && fg_all_equal(b, b[0]);
    return fg_small_powers(IF_ALL_ARE, fg_sqrt_f64, a) fg_any_pow_f64(a, b);
}
