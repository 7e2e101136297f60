/* The trigonometric functions of CPU kernels. One helper a paragraph, defined before its uses: a
 * kernel gets only the paragraphs it names. */

/* a - n pi for a multiple n of 1/2 that leaves little, and in `lost` what rounding took from it.
 * That cannot be found for a result that is smaller than the second part of n pi, and is not needed
 * there. Subtracting pi in three parts is only accurate with a fused multiply-add. */
INLINE vf32 fg_reduce_by_pi_f32(vf32 a, vf32 n, vf32 *lost) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    vf32 head = fg_fma_f32(n, fg_floats(-0x1.921fb6p1f), a), second = fg_floats(0x1.777a5cp-24f);
    vf32 r = fg_fma_f32(n, second, head);
    *lost = fg_blend(r * r > 0x1p-14f, fg_fma_f32(n, second, head - r), (vf32){0});
    return fg_fma_f32(n, fg_floats(0x1.ee59dap-49f), r);
#else
    vf64 times = __builtin_convertvector(n, vf64);
    vf64 wide =
        __builtin_convertvector(a, vf64) - times * 0x1.921fb544p1 - times * 0x1.0b4611a626331p-33;
    vf32 r = __builtin_convertvector(wide, vf32);
    *lost = __builtin_convertvector(wide - __builtin_convertvector(r, vf64), vf32);
    return r;
#endif
}

/* Without a fused multiply-add, the first three parts of pi are short enough for exact products. */
INLINE vf64 fg_reduce_by_pi_f64(vf64 a, vf64 n, vf64 *lost) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    vf64 head = fg_fma_f64(n, fg_doubles(-0x1.921fb54442d18p1), a);
    vf64 second = fg_doubles(-0x1.1a62633145c07p-53), r = fg_fma_f64(n, second, head);
    *lost = fg_blend(r * r > 0x1p-14, fg_fma_f64(n, second, head - r), (vf64){0});
    return fg_fma_f64(n, fg_doubles(0x1.f1976b7ed8fbcp-109), r);
#else
    vf64 head = a - n * 0x1.921fb544p1, second = n * 0x1.0b4611a6p-33, third = n * 0x1.3198a2ep-68;
    vf64 near = head - second, r = near - third;
    *lost = (head - near - second) + (near - r - third);
    return r - n * 0x1.b839a252049c1p-103;
#endif
}

/* The body of a function that puts function(x) in the lanes of y where x is at least `reach` in
 * size. */
#define fg_replace_far                                                                             \
    for (int lane = 0; lane < LANES; lane++) {                                                     \
        if (x[lane] >= reach || x[lane] <= -reach) {                                               \
            y[lane] = function(x[lane]);                                                           \
        }                                                                                          \
    }                                                                                              \
    return y

COLD vf32 fg_replace_far_f32(vf32 y, vf32 x, f32 reach, f32 (*function)(f32)) {
    fg_replace_far;
}

COLD vf64 fg_replace_far_f64(vf64 y, vf64 x, f64 reach, f64 (*function)(f64)) {
    fg_replace_far;
}

/* y where x is within the reach of the reduction by pi, and libm's function in the other lanes. */
INLINE vf32 fg_near_or_libm_f32(vf32 y, vf32 x, f32 (*function)(f32)) {
    const f32 reach = 0x1p17f;
    return __builtin_expect(fg_all_below_f32(fg_abs_float(x), reach), 1)
               ? y
               : fg_replace_far_f32(y, x, reach, function);
}

INLINE vf64 fg_near_or_libm_f64(vf64 y, vf64 x, f64 (*function)(f64)) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    const f64 reach = 0x1p32;
#else
    const f64 reach = 0x1p20;
#endif
    return __builtin_expect(fg_all_below_f64(fg_abs_float(x), reach), 1)
               ? y
               : fg_replace_far_f64(y, x, reach, function);
}

/* y, negated where the sign bit of x is set. */
#define fg_flip_sign(y, x) ((__typeof__(x))((fg_mask_type(x))(y) ^ fg_sign_bit(x)))

/* sin(a + phase * pi) for an a that is not negative and a phase of 0 or 1/2. */
INLINE vf32 fg_shifted_sine_f32(vf32 a, f32 phase) {
    vf32 shifted = fg_multiply_add(a, fg_floats(0.31830987f), fg_floats(phase)) + 0x1.8p23f;
    vf32 lost, r = fg_reduce_by_pi_f32(a, shifted - 0x1.8p23f - phase, &lost), square = r * r;
    vf32 sine = fg_multiply_add(
        r * square,
        fg_horner(square, 4, -0.16666658f, 0.00833303f, -0.00019806842f, 2.5994661e-06f), r);
    return (vf32)((vu32)fg_clamp_between(sine, -1, 1) ^ (vu32)shifted << 31);
}

INLINE vf64 fg_shifted_sine_f64(vf64 a, f64 phase) {
    const vf64 inverse = fg_doubles(0.3183098861837907), shift = fg_doubles(0x1.8p52);
    vf64 shifted = phase != 0 ? fg_multiply_add_f64(a, inverse, fg_doubles(phase)) + shift
                              : fg_multiply_add_f64(a, inverse, shift);
    vf64 n = phase != 0 ? shifted - shift - phase : shifted - shift;
    vf64 lost, r = fg_reduce_by_pi_f64(a, n, &lost), square = r * r;
    vf64 tail =
        fg_polynomial(square, -0.16666666666666666, 0.008333333333333207, -0.0001984126984121248,
                      2.755731921156935e-06, -2.5052106904385405e-08, 1.6058940998486636e-10,
                      -7.643019206411073e-13, 2.7214169740460377e-15);
    vf64 sine = fg_multiply_add_f64(r * square, tail, r);
    return (vf64)((vu64)fg_clamp_between_f64(sine, -1, 1) ^ (vu64)shifted << 63);
}

INLINE vf32 fg_sin_f32(vf32 x) {
    return fg_near_or_libm_f32(fg_flip_sign(fg_shifted_sine_f32(fg_abs_float(x), 0), x), x,
                               fg_libm(f32, sinf, f32));
}

INLINE vf64 fg_sin_f64(vf64 x) {
    return fg_near_or_libm_f64(fg_flip_sign(fg_shifted_sine_f64(fg_abs_float(x), 0), x), x,
                               fg_libm(f64, sin, f64));
}

INLINE vf32 fg_cos_f32(vf32 x) {
    return fg_near_or_libm_f32(fg_shifted_sine_f32(fg_abs_float(x), 0.5f), x,
                               fg_libm(f32, cosf, f32));
}

INLINE vf64 fg_cos_f64(vf64 x) {
    return fg_near_or_libm_f64(fg_shifted_sine_f64(fg_abs_float(x), 0.5), x,
                               fg_libm(f64, cos, f64));
}

/* above / below, or -below / above where the sign bit of `turned` is set. */
#define fg_turned_ratio(above, below, turned)                                                      \
    ({                                                                                             \
        __auto_type odd_ = fg_with_sign(fg_fill(__typeof__(above), 1), turned) < 0;                \
        fg_blend(odd_, -(below), above) / fg_blend(odd_, above, below);                            \
    })

/* A ratio of polynomials, so that an odd number of quarter turns needs no second division. Adding
 * 1.5 * 2^22 rounds to a multiple of 1/2. */
INLINE vf32 fg_tan_f32(vf32 x) {
    vf32 a = fg_abs_float(x);
    vf32 shifted = fg_multiply_add(a, fg_floats(0.31830987f), fg_floats(0x1.8p22f));
    vf32 lost, r = fg_reduce_by_pi_f32(a, shifted - 0x1.8p22f, &lost), square = r * r;
    vf32 above =
        r + fg_multiply_add(r * square, fg_horner(square, 2, -0.11136063f, 0.0010750942f), lost);
    vf32 below = fg_horner(square, 3, 1, -0.44469395f, 0.015973043f);
    vf32 tangent = fg_turned_ratio(above, below, (vf32)((vu32)shifted << 31));
    return fg_near_or_libm_f32(fg_flip_sign(tangent, x), x, fg_libm(f32, tanf, f32));
}

INLINE vf64 fg_tan_f64(vf64 x) {
    vf64 a = fg_abs_float(x);
    vf64 shifted = fg_multiply_add_f64(a, fg_doubles(0.3183098861837907), fg_doubles(0x1.8p51));
    vf64 lost, r = fg_reduce_by_pi_f64(a, shifted - 0x1.8p51, &lost), square = r * r;
    vf64 tail =
        fg_polynomial(square, -0.13338259511835893, 0.0034247779896032903, -1.7859865437724654e-05);
    vf64 above = r + fg_multiply_add_f64(r * square, tail, lost);
    vf64 below = fg_polynomial(square, 1, -0.46671592845169224, 0.025663420806833905,
                               -0.00031179697574430765, 4.98105896617758e-07);
    vf64 tangent = fg_turned_ratio(above, below, (vf64)((vu64)shifted << 63));
    return fg_near_or_libm_f64(fg_flip_sign(tangent, x), x, fg_libm(f64, tan, f64));
}

/* For an r from 0 to 1. */
INLINE vf32 fg_small_atan_f32(vf32 r) {
    vf32 square = r * r;
    vf32 tail = fg_horner(square, 8, -0.33333153f, 0.19993769f, -0.14211023f, 0.1066588f,
                          -0.075519525f, 0.04320879f, -0.016366042f, 0.0029202201f);
    return fg_multiply_add(r * square, tail, r);
}

INLINE vf64 fg_small_atan_f64(vf64 r) {
    vf64 square = r * r;
    vf64 tail = fg_polynomial(
        square, -0.3333333333333186, 0.19999999999755194, -0.14285714271342118, 0.11111110678913179,
        -0.09090901237682762, 0.07692212952040076, -0.06665860506586875, 0.058773084752853005,
        -0.052392356028075626, 0.04673956951378004, -0.040926541934067, 0.03406807938114916,
        -0.025827144630884355, 0.016978379954187717, -0.009184814166625073, 0.0038561118032265558,
        -0.0011641220358336304, 0.00022303369287490898, -2.0259722785750617e-05);
    return fg_multiply_add_f64(r * square, tail, r);
}

/* The body of atan2(a, b): the angle in the first octant, reflected into its own. The order of the
 * operands brings a NaN from either into the ratio. Equal sizes may be zeros or infinities. */
#define fg_angle(T, atan, smaller, larger, pi)                                                     \
    const T up = fg_abs_float(a), across = fg_abs_float(b), zero = {0};                            \
    T angle = atan(smaller(up, across) / larger(across, up));                                      \
    angle = fg_blend(up == across, fg_blend(a == 0, zero, fg_fill(T, (pi) / 4)), angle);           \
    angle = fg_blend(up > across, (pi) / 2 - angle, angle);                                        \
    angle = fg_blend(fg_with_sign(fg_fill(T, 1), b) < 0, (pi)-angle, angle);                       \
    return fg_with_sign(angle, a)

INLINE vf32 fg_atan2_f32(vf32 a, vf32 b) {
    fg_angle(vf32, fg_small_atan_f32, fg_smaller_f32, fg_larger_f32, 3.1415927f);
}

COLD vf64 fg_atan2_f64(vf64 a, vf64 b) {
    fg_angle(vf64, fg_small_atan_f64, fg_smaller_f64, fg_larger_f64, 3.141592653589793);
}
