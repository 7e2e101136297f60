/* The exponentials and logarithms of CPU kernels, with tanh and erf: first of f32, then of f64.
 * One helper a paragraph, defined before its uses: a kernel gets only the paragraphs it names. */

/* Splits x into n ln 2 + r with n whole, returning r. Adding 1.5 * 2^23 rounds the quotient and
 * leaves n + bias in the low bits of the sum. ln 2 is in two parts, the first short enough for
 * its product with n to be exact. */
INLINE vf32 fg_reduce_by_ln2(vf32 x, int bias, vu32 *biased) {
    vf32 shift = fg_floats(0x1.8p23f + bias);
    vf32 shifted = fg_multiply_add(x, fg_floats(1.442695f), shift);
    vf32 n = shifted - shift;
    *biased = (vu32)shifted;
    vf32 r = fg_multiply_add(n, fg_floats(-0x1.62e4p-1f), x);
    return fg_multiply_add(n, fg_floats(-0x1.7f7d1cp-20f), r);
}

INLINE vf32 fg_exp_near_zero(vf32 r) {
    return fg_horner(r, 6, 1, 0.9999997f, 0.4999915f, 0.16667649f, 0.04189784f, 0.008289558f);
}

/* y * 2^n, where n is nearest to x / ln 2 and the low bits of `biased` are n + 2 * 127. 2^n is
 * applied as two factors, which lets results overflow and become subnormal. Where the result is 0
 * so is a factor, because a product that underflows is slow, and masked scores give many. */
INLINE vf32 fg_scale_f32(vf32 y, vu32 biased, vf32 x) {
    vu32 first = biased >> 1 << 23, second = ((biased << 23) - first) & ~(vu32)(x < -104);
    return y * (vf32)first * (vf32)second;
}

INLINE vf32 fg_exp_f32(vf32 x) {
    vu32 biased;
    vf32 r = fg_reduce_by_ln2(fg_clamp_between(x, -110, 89), 2 * 127, &biased);
    return fg_scale_f32(fg_exp_near_zero(r), biased, x);
}

/* The same bits for an x that is not above 0, which needs fewer steps. The bias is even, as
 * above, so that ties in n fall the same way. */
INLINE vf32 fg_exp_of_nonpositive(vf32 x) {
    vu32 biased;
    vf32 r = fg_reduce_by_ln2(fg_larger_f32(fg_floats(-105.3f), x), 152, &biased);
    return fg_exp_near_zero(r) * (vf32)(biased << 23) * 0x1p-25f;
}

/* (expm1(r) - r) / r^2 for an r up to ln(2) / 2 in size. */
INLINE vf32 fg_exp_tail_f32(vf32 r) {
    return fg_horner(r, 5, 0.49999997f, 0.16666546f, 0.041667443f, 0.008366254f, 0.0013869846f);
}

/* 2^n expm1(r) + (2^n - 1), computed at half size because n reaches 128. */
INLINE vf32 fg_expm1_f32(vf32 x) {
    vu32 biased;
    vf32 r = fg_reduce_by_ln2(fg_clamp_between(x, -20, 89), 126, &biased);
    vf32 scale = (vf32)(biased << 23);
    vf32 half = fg_multiply_add(fg_multiply_add(r * r, fg_exp_tail_f32(r), r), scale, scale - 0.5f);
    return fg_blend(fg_abs_float(x) < 0x1p-25f, x, half + half);
}

/* Splits x * 2^power, for positive normal x, into 2^n (1 + r) with 1 + r between sqrt(1/2) and
 * sqrt(2), returning r. */
INLINE vf32 fg_split_f32(vf32 x, vi32 power, vf32 *n) {
    vu32 offset = (vu32)x - 0x3f3504f3;
    *n = __builtin_convertvector(((vi32)offset >> 23) + power, vf32);
    return (vf32)((offset & 0x7fffff) + 0x3f3504f3) - 1;
}

/* The logarithm of x * 2^power, as n ln 2 + log(1 + r). Even and odd terms are summed apart, to
 * halve the latency. */
INLINE vf32 fg_log_of_normal(vf32 x, vi32 power) {
    vf32 n, r = fg_split_f32(x, power, &n), square = r * r;
    vf32 sum =
        fg_multiply_add(fg_horner(square, 4, 0.33333945f, 0.19962233f, 0.14916536f, 0.08737456f), r,
                        fg_horner(square, 4, -0.4999999f, -0.25001773f, -0.165704f, -0.14307123f));
    return fg_multiply_add(n, fg_floats(0.6931472f), fg_multiply_add(square, sum, r));
}

COLD vf32 fg_log_of_any(vf32 x) {
    vi32 small = x < 0x1p-126f;
    vf32 result = fg_log_of_normal(fg_blend(small, x * 0x1p23f, x), small & -23);
    result = fg_blend(x < __builtin_inff(), result, x);
    result = fg_blend(x == 0, fg_floats(-__builtin_inff()), result);
    return (vf32)((vi32)result | (x < 0));
}

INLINE vf32 fg_log_f32(vf32 x) {
    /* The addition wraps the bits of infinity and NaN round to negative numbers. */
    if (__builtin_expect(fg_any_lane((vi32)((vu32)x + 0x800000) < 0x1000000), 0)) {
        return fg_log_of_any(x);
    }
    return fg_log_of_normal(x, (vi32){0});
}

/* log(1 + x), corrected for what rounding the sum lost. The correction is NaN at -1 and at
 * infinity, where none is needed. The sign is for -0. */
INLINE vf32 fg_log1p_f32(vf32 x) {
    vf32 sum = x + 1;
    vf32 correction = (x - (sum - 1)) / sum;
    vf32 result = fg_log_f32(sum) + (vf32)((vi32)correction & (correction == correction));
    return (vf32)((vi32)result | fg_sign_bit(x));
}

/* The addition formula for x = n ln(2) / 2 + r, where tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1).
 * The order of operations keeps -0. */
INLINE vf32 fg_tanh_f32(vf32 x) {
    vf32 clamped = fg_clamp_between(x, -10, 10), shift = fg_floats(0x1.8p23f + 127);
    vf32 shifted = fg_multiply_add(clamped, fg_floats(2.88539f), shift);
    vf32 r = fg_multiply_add(shifted - shift, fg_floats(-0.3465736f), clamped);
    vf32 rest = r * fg_horner(r * r, 3, 1, -0.33331272f, 0.13110621f);
    vf32 power = (vf32)((vu32)shifted << 23), above = 1 + power, below = 1 - power;
    return fg_multiply_add(rest, above, -below) / fg_multiply_add(-rest, below, above);
}

/* 1 - (1 - w)^8, where w is a polynomial in |x|. Each step to 2w - w^2 squares 1 - w without
 * cancellation near 0, shrinks earlier errors near 1, and cannot pass 1. The polynomial gives 2w
 * so that subnormals keep one more bit, and the first step restores what rounding its first
 * coefficient lost. */
INLINE vf32 fg_erf_f32(vf32 x) {
    vf32 a = fg_smaller_f32(fg_floats(4), fg_abs_float(x)), square = a * a;
    vf32 higher = fg_multiply_add(
        a, fg_horner(square, 3, 0.0041782428f, -0.00037271003f, -0.00017774198f),
        fg_horner(square, 4, 0.1392607f, -0.013178852f, 0.0010255765f, 9.604035e-06f));
    vf32 w = fg_multiply_add(a, fg_floats(0.28209478f), square * higher);
    w = fg_multiply_add(fg_multiply_add(w, fg_floats(-0.25f), fg_floats(5.2e-8f)), w, w);
    w = fg_multiply_add(-w, w, w + w);
    w = fg_multiply_add(-w, w, w + w);
    return fg_with_sign(w, x);
}

/* f64. A function that has the name of an f32 one, and no comment, works as that does. */

INLINE vf64 fg_reduce_by_ln2_f64(vf64 x, int bias, vu64 *biased) {
    vf64 shift = fg_doubles(0x1.8p52 + bias);
    vf64 shifted = fg_multiply_add_f64(x, fg_doubles(1.4426950408889634), shift);
    vf64 n = shifted - shift;
    *biased = (vu64)shifted;
    vf64 r = fg_multiply_add_f64(n, fg_doubles(-0x1.62e42fefa38p-1), x);
    return fg_multiply_add_f64(n, fg_doubles(-0x1.ef35793c7673p-45), r);
}

INLINE vf64 fg_exp_tail_f64(vf64 r) {
    return fg_polynomial(r, 0.5000000000000006, 0.1666666666666665, 0.041666666666576306,
                         0.00833333333336046, 0.0013888888931375106, 0.00019841269769322532,
                         2.4801505630608216e-05, 2.755737041893602e-06, 2.76258796847694e-07,
                         2.5063717449741597e-08);
}

INLINE vf64 fg_expm1_near_zero(vf64 r) {
    return fg_multiply_add_f64(r * r, fg_exp_tail_f64(r), r);
}

/* The bias is 2 * 1023. AVX-512's instruction gives the same bits as the two factors. */
INLINE vf64 fg_scale_f64(vf64 y, vu64 biased, vf64 x) {
#if defined(__AVX512F__) && LANES == 8
    u8 not_less = __builtin_ia32_cmppd512_mask(x, fg_doubles(-745.2), 5, -1, 4);
    vf64 n = (vf64)biased - fg_doubles(0x1.8p52 + 2 * 1023);
    return __builtin_ia32_scalefpd512_mask(y, n, (vf64){0}, not_less, 4);
#else
    vu64 first = biased >> 1 << 52, second = ((biased << 52) - first) & ~(vu64)(x < -745.2);
    return y * (vf64)first * (vf64)second;
#endif
}

INLINE vf64 fg_exp_f64(vf64 x) {
    vu64 biased;
    vf64 r = fg_reduce_by_ln2_f64(fg_clamp_between_f64(x, -750, 710), 2 * 1023, &biased);
    return fg_scale_f64(1 + fg_expm1_near_zero(r), biased, x);
}

/* expm1(x) / 2^halvings for an x from -40 to where that overflows. -0 gives +0. */
INLINE vf64 fg_scaled_expm1(vf64 x, int halvings) {
    vu64 biased;
    vf64 r = fg_reduce_by_ln2_f64(x, 1023 - halvings, &biased), scale = (vf64)(biased << 52);
    return fg_multiply_add_f64(fg_expm1_near_zero(r), scale, scale - 1.0 / (1 << halvings));
}

INLINE vf64 fg_expm1_f64(vf64 x) {
    vf64 half = fg_scaled_expm1(fg_clamp_between_f64(x, -40, 710), 1);
    return fg_blend(fg_abs_float(x) < 0x1p-54, x, half + half);
}

/* Only AVX-512 converts vectors of i64, so n is put in the low bits of a large number. */
INLINE vf64 fg_split_f64(vf64 x, vi64 power, vf64 *n) {
    vu64 offset = (vu64)x + (0x3ff0000000000000 - 0x3fe6a09e667f3bcd);
    *n = (vf64)((offset >> 52) + (vu64)power + 0x4338000000000000) - (0x1.8p52 + 1023);
    return (vf64)((offset & 0xfffffffffffff) + 0x3fe6a09e667f3bcd) - 1;
}

/* n ln 2 + log(1 + r), from the odd series in s = r / (2 + r). Its first term, 2s, is written as
 * r - sr, which makes the error of s count for little. */
INLINE vf64 fg_log_of_parts(vf64 n, vf64 r) {
    vf64 s = r / (2 + r), square = s * s;
    vf64 tail = fg_polynomial(square, 0.6666666666666734, 0.3999999999941669, 0.2857142874202515,
                              0.22222198603751248, 0.18183563021060312, 0.15314077678291985,
                              0.14795734070728112);
    vf64 sum = fg_multiply_add_f64(s, fg_multiply_add_f64(square, tail, -r), r);
    return fg_multiply_add_f64(n, fg_doubles(0.6931471805599453), sum);
}

COLD vf64 fg_log_of_any_f64(vf64 x) {
    vi64 small = x < 0x1p-1022;
    vf64 n, r = fg_split_f64(fg_blend(small, x * 0x1p52, x), small & -52, &n);
    vf64 result = fg_blend(x < __builtin_inf(), fg_log_of_parts(n, r), x);
    result = fg_blend(x == 0, fg_doubles(-__builtin_inf()), result);
    return (vf64)((vi64)result | (x < 0));
}

/* Where x is not a positive normal number. A NaN is unequal to itself. */
#define fg_is_unusual(x) ((x) != fg_clamp_between_f64(x, 0x1p-1022, __DBL_MAX__))

INLINE vf64 fg_log_f64(vf64 x) {
    if (__builtin_expect(fg_any_wide_lane(fg_is_unusual(x)), 0)) {
        return fg_log_of_any_f64(x);
    }
    vf64 n, r = fg_split_f64(x, (vi64){0}, &n);
    return fg_log_of_parts(n, r);
}

/* The rounded 1 + x only chooses n, and r is x / 2^n + (1 / 2^n - 1). Both divisions subtract from
 * an exponent, the second from that of 2 because n reaches 1024. The sign is for -0. */
INLINE vf64 fg_log1p_f64(vf64 x) {
    vf64 sum = x + 1, n;
    fg_split_f64(sum, (vi64){0}, &n);
    vu64 exponent = (vu64)(n + 0x1.8p52) << 52;
    vf64 twice = (vf64)((vu64)fg_doubles(2) - exponent);
    vf64 r =
        (vf64)((vu64)x - exponent) + fg_multiply_add_f64(twice, fg_doubles(0.5), fg_doubles(-1));
    vf64 result = fg_with_sign(fg_log_of_parts(n, r), x);
    vi64 unusual = fg_is_unusual(sum);
    if (__builtin_expect(fg_any_wide_lane(unusual), 0)) {
        return fg_blend(unusual, fg_log_of_any_f64(sum), result);
    }
    return result;
}

/* e / (e + 2), where e = expm1(2 |x|). */
INLINE vf64 fg_tanh_f64(vf64 x) {
    vf64 a = fg_smaller_f64(fg_doubles(20), fg_abs_float(x)), e = fg_scaled_expm1(a + a, 0);
    return fg_with_sign(e / (e + 2), x);
}

/* 1 - exp(-y), where y is a polynomial in |x|. */
COLD vf64 fg_erf_f64(vf64 x) {
    vf64 a = fg_smaller_f64(fg_doubles(6), fg_abs_float(x));
    vf64 rest =
        fg_polynomial(a, 0.12837916709551256, 0.6366197723675899, 0.10277260330134874,
                      -0.019128446993573474, -0.00020919485021047386, 0.0016962076531073433,
                      -0.0005901323872635234, 2.590446010517677e-05, 6.442034415626887e-05,
                      -2.9575050980013814e-05, 3.168287542511096e-06, 3.135038574481289e-06,
                      -2.039466964559782e-06, 5.725324226942099e-07, -1.293482532934759e-08,
                      -6.511517332230909e-08, 3.4341054607536115e-08, -1.0698537680742197e-08,
                      2.342852286201414e-09, -3.7292845969399264e-10, 4.2610662629708764e-11,
                      -3.328127794130334e-12, 1.5951101480584063e-13, -3.5423898280026917e-15);
    return fg_with_sign(fg_abs_float(fg_scaled_expm1(fg_multiply_add_f64(-a, rest, -a), 0)), x);
}
