/* The primitives, the casts and the reductions along rows, as handlers. */

#define HANDLER(name)                                                                              \
    static void name(const View *result, __attribute__((unused)) const View *a,                    \
                     __attribute__((unused)) const View *b, __attribute__((unused)) const View *c, \
                     int64_t rows, int64_t columns)

/* The views are copied, since for all the compiler knows a store could change them. */
#define OPEN(T, view)                                                                              \
    const char *view##_row = (view)->first;                                                        \
    const int64_t view##_pitch = (view)->pitch, view##_step = (view)->step * (int64_t)sizeof(T);
#define START(view) const char *view##_at = view##_row;
#define TAKE(T, name, view)                                                                        \
    const T name = fg_load(T, view##_at);                                                          \
    view##_at += view##_step;
#define NEXT(view) view##_row += view##_pitch;
#define SWEEP(Result, opens, starts, takes, nexts, value)                                          \
    opens char *row = result->first;                                                               \
    const int64_t pitch = result->pitch;                                                           \
    const int64_t bytes = columns * (int64_t)(sizeof(Result) / LANES);                             \
    do {                                                                                           \
        starts char *at = row;                                                                     \
        do {                                                                                       \
            takes fg_store(Result, at, (Result)(value));                                           \
            at += sizeof(Result);                                                                  \
        } while (at < row + bytes);                                                                \
        nexts row += pitch;                                                                        \
    } while (--rows > 0)

#define CAST(name, From, To, value)                                                                \
    HANDLER(name) {                                                                                \
        SWEEP(To, OPEN(From, a), START(a), TAKE(From, x, a), NEXT(a), value);                      \
    }
#define UNARY(name, T, value) CAST(name, T, T, value)
#define BINARY(name, T, value)                                                                     \
    HANDLER(name) {                                                                                \
        SWEEP(T, OPEN(T, a) OPEN(T, b), START(a) START(b), TAKE(T, x, a) TAKE(T, y, b),            \
              NEXT(a) NEXT(b), value);                                                             \
    }
#define TERNARY(name, T, value)                                                                    \
    HANDLER(name) {                                                                                \
        SWEEP(T, OPEN(T, a) OPEN(T, b) OPEN(T, c), START(a) START(b) START(c),                     \
              TAKE(T, x, a) TAKE(T, y, b) TAKE(T, z, c), NEXT(a) NEXT(b) NEXT(c), value);          \
    }

/* ---- Integers and bits ---- */

#define BY_SIGNS(name)                                                                             \
    BINARY(name##_signed, Signeds, fg_##name##_signed(x, y))                                       \
    BINARY(name##_unsigned, Unsigneds, fg_##name##_unsigned(x, y))
#define FOR_BOTH_SIGNS(name, helper)                                                               \
    BINARY(name##_signed, Signeds, helper(x, y))                                                   \
    BINARY(name##_unsigned, Unsigneds, helper(x, y))

UNARY(copy, Unsigneds, x)
UNARY(neg_integer, Unsigneds, -x)
UNARY(bitwise_not, Unsigneds, ~x)
UNARY(abs_signed, Signeds, fg_abs_signed(x))
UNARY(sign_signed, Signeds, fg_sign_signed(x))
UNARY(sign_unsigned, Unsigneds, fg_sign_unsigned(x))
BINARY(add_integer, Unsigneds, x + y)
BINARY(sub_integer, Unsigneds, x - y)
BINARY(mul_integer, Unsigneds, fg_mul_integer(x, y))
BINARY(equal_integer, Unsigneds, x == y)
BINARY(not_equal_integer, Unsigneds, x != y)
BINARY(bitwise_and, Unsigneds, fg_bitwise_and(x, y))
BINARY(bitwise_or, Unsigneds, x | y)
BINARY(bitwise_xor, Unsigneds, x ^ y)
BINARY(shift_left, Unsigneds, fg_shift_left(x, y))
BY_SIGNS(shift_right)
BY_SIGNS(floor_div)
BY_SIGNS(mod)
BY_SIGNS(trunc_div)
BY_SIGNS(fmod)
BY_SIGNS(pow)
FOR_BOTH_SIGNS(maximum, fg_maximum_integer)
FOR_BOTH_SIGNS(minimum, fg_minimum_integer)
FOR_BOTH_SIGNS(less, fg_less)
FOR_BOTH_SIGNS(less_equal, fg_less_equal)
TERNARY(where, Unsigneds, fg_blend(x, y, z))

#if LANE_BYTES >= 2
CAST(from_i8, vi8, Signeds, fg_resize(Signeds, x))
CAST(from_u8, vu8, Signeds, fg_resize(Signeds, x))
CAST(to_8_bits, Signeds, vi8, fg_resize(vi8, x))
#endif
#if LANE_BYTES >= 4
CAST(from_i16, vi16, Signeds, fg_resize(Signeds, x))
CAST(from_u16, vu16, Signeds, fg_resize(Signeds, x))
CAST(to_16_bits, Signeds, vi16, fg_resize(vi16, x))
#endif
#if LANE_BYTES == 8
CAST(from_i32, vi32, Signeds, fg_resize(Signeds, x))
CAST(from_u32, vu32, Signeds, fg_resize(Signeds, x))
CAST(to_32_bits, Signeds, vi32, fg_resize(vi32, x))
TERNARY(philox, Unsigneds, fg_philox(x, y, z))
#endif

/* ---- Floats ---- */

#if LANE_BYTES >= 4
#define OF_ONE(name) UNARY(name##_float, Floats, FLOAT(name)(x))
#define OF_TWO(name) BINARY(name##_float, Floats, FLOAT(name)(x, y))
#define TO_INTEGER(type, kind)                                                                     \
    CAST(float_to_##type, Floats, v##type, fg_cast_float_##kind(v##type, x))

UNARY(neg_float, Floats, -x)
UNARY(abs_float, Floats, fg_abs_float(x))
UNARY(sign_float, Floats, fg_sign_float(x))
UNARY(is_nan_float, Floats, fg_is_nan(x))
UNARY(is_inf_float, Floats, fg_is_inf(x))
UNARY(is_finite_float, Floats, fg_is_finite(x))
OF_ONE(sqrt)
OF_ONE(rsqrt)
OF_ONE(exp)
OF_ONE(expm1)
OF_ONE(log)
OF_ONE(log1p)
OF_ONE(sin)
OF_ONE(cos)
OF_ONE(tan)
OF_ONE(tanh)
OF_ONE(erf)
OF_ONE(floor)
OF_ONE(ceil)
OF_ONE(round)
OF_ONE(trunc)
BINARY(add_float, Floats, x + y)
BINARY(sub_float, Floats, x - y)
BINARY(mul_float, Floats, (x) * (y))
BINARY(div_float, Floats, x / y)
BINARY(equal_float, Floats, x == y)
BINARY(not_equal_float, Floats, x != y)
BINARY(less_float, Floats, x < y)
BINARY(less_equal_float, Floats, x <= y)
OF_TWO(floor_div)
OF_TWO(mod)
OF_TWO(trunc_div)
OF_TWO(fmod)
OF_TWO(pow)
OF_TWO(atan2)
OF_TWO(maximum)
OF_TWO(minimum)
TERNARY(fma_float, Floats, FLOAT(fma)(x, y, z))

/* A core reads several pages at once faster than one. So for each line of four pages, this fetches
 * one of the next four, which take turns. */
INLINE void fetch_onward(const char *line) {
    enum { LINE = 64, PAGE = 4096, PAGES = 4 };
    const uintptr_t within = (uintptr_t)line % (PAGES * PAGE);
    const uintptr_t turn = within / LINE;
    __builtin_prefetch((const void *)((uintptr_t)line - within + (PAGES + turn % PAGES) * PAGE +
                                      turn / PAGES * LINE),
                       0, 2);
}

INLINE void weigh_vectors(char *strip, const char *weights, int64_t pitch, const void *factors,
                          int64_t rows, int count) {
    Floats sums[4];
    UNROLLED(i, count) {
        sums[i] = fg_load(Floats, strip + i * sizeof(Floats));
    }
    for (int64_t row = 0; row < rows; row++, weights += pitch) {
        const Floats factor = fg_splat(Floats, ((const fg_lane_type(Floats) *)factors)[row]);
        UNROLLED(i, count) {
            if (i * sizeof(Floats) % 64 == 0) {
                fetch_onward(weights + i * sizeof(Floats));
            }
            sums[i] = FLOAT(fma)(factor, fg_load(Floats, weights + i * sizeof(Floats)), sums[i]);
        }
    }
    UNROLLED(i, count) {
        fg_store(Floats, strip + i * sizeof(Floats), sums[i]);
    }
}

HANDLER(weigh_float) {
    for (int64_t at = 0; at < columns;) {
        char *strip = result->first + at * LANE_BYTES;
        const char *weights = b->first + at * LANE_BYTES;
        if (columns - at > 3 * LANES) {
            weigh_vectors(strip, weights, b->pitch, c->first, rows, 4);
            at += 4 * LANES;
        } else if (columns - at > LANES) {
            weigh_vectors(strip, weights, b->pitch, c->first, rows, 2);
            at += 2 * LANES;
        } else {
            weigh_vectors(strip, weights, b->pitch, c->first, rows, 1);
            at += LANES;
        }
    }
}

TO_INTEGER(i8, signed)
TO_INTEGER(u8, unsigned)
TO_INTEGER(i16, signed)
TO_INTEGER(u16, unsigned)
TO_INTEGER(i32, signed)
TO_INTEGER(u32, unsigned)
CAST(float_from_i32, vi32, Floats, fg_cast_integer_float(Floats, x))
CAST(float_from_u32, vu32, Floats, fg_cast_integer_float(Floats, x))
#endif

#if LANE_BYTES == 4
UNARY(through_bf16_float, Floats, fg_through_bf16(x))
UNARY(exp_of_nonpositive_float, Floats, fg_exp_of_nonpositive(x))
CAST(float_from_f16, vf16, Floats, fg_cast_f16_f32(Floats, x))
CAST(float_from_bf16, vbf16, Floats, fg_cast_bf16_f32(Floats, x))
CAST(float_to_f16, Floats, vf16, fg_cast_f32_f16(vf16, x))
CAST(float_to_bf16, Floats, vbf16, fg_cast_f32_bf16(vbf16, x))
CAST(signed_to_bf16, Signeds, vbf16, fg_cast_i32_bf16(vbf16, x))
CAST(unsigned_to_bf16, Unsigneds, vbf16, fg_cast_u32_bf16(vbf16, x))
#elif LANE_BYTES == 8
TO_INTEGER(i64, signed)
TO_INTEGER(u64, unsigned)
CAST(float_from_i64, vi64, Floats, fg_cast_integer_float(Floats, x))
CAST(float_from_u64, vu64, Floats, fg_cast_integer_float(Floats, x))
CAST(float_from_f32, vf32, Floats, fg_cast_f32_f64(Floats, x))
CAST(signed_from_f32, vf32, vi64, fg_cast_float_signed(vi64, x))
CAST(unsigned_from_f32, vf32, vu64, fg_cast_float_unsigned(vu64, x))
CAST(float_to_f16, Floats, vf16, fg_cast_f64_f16(vf16, x))
CAST(float_to_bf16, Floats, vbf16, fg_cast_f64_bf16(vbf16, x))
CAST(signed_to_bf16, Signeds, vbf16, fg_cast_i64_bf16(vbf16, x))
CAST(unsigned_to_bf16, Unsigneds, vbf16, fg_cast_u64_bf16(vbf16, x))
CAST(float_to_f32, Floats, vf32, fg_cast_float_float(vf32, x))
CAST(signed_to_f32, Signeds, vf32, fg_cast_integer_float(vf32, x))
CAST(unsigned_to_f32, Unsigneds, vf32, fg_cast_integer_float(vf32, x))
#endif

/* ---- Reductions ---- */

typedef Unsigneds (*Combine)(Unsigneds total, Unsigneds more);
enum { ACCUMULATORS = 4 };

/* Lanes `low` up to `high` of the vector at that place, and the identity in the others. */
INLINE Unsigneds some_lanes(const Word *from, int64_t low, int64_t high, Unsigneds identity) {
    const vbool wanted = fg_first_lanes((u64)high) & ~fg_first_lanes((u64)low);
    return fg_blend((Unsigneds)wanted, fg_load_where(Unsigneds, from, wanted), identity);
}

INLINE void fold_stretch(Combine combine, const RowStretch *stretch, const Word *from,
                         Unsigneds *sums, Unsigneds identity) {
    const int64_t lanes = stretch->lanes ? stretch->lanes : LANES;
    const int64_t columns = stretch->columns;
    int64_t at = 0;
    if (lanes == LANES && stretch->copies == ACCUMULATORS) {
        Unsigneds own[ACCUMULATORS] = {sums[0], sums[1], sums[2], sums[3]};
        for (; at + ACCUMULATORS * lanes <= columns; at += ACCUMULATORS * lanes) {
            UNROLLED(i, ACCUMULATORS) {
                own[i] = combine(own[i], fg_load(Unsigneds, from + at + i * lanes));
            }
        }
        UNROLLED(i, ACCUMULATORS) {
            sums[i] = own[i];
        }
    } else if (lanes == LANES && stretch->copies == 2) {
        Unsigneds first = sums[0];
        Unsigneds second = sums[1];
        for (; at + 2 * lanes <= columns; at += 2 * lanes) {
            first = combine(first, fg_load(Unsigneds, from + at));
            second = combine(second, fg_load(Unsigneds, from + at + lanes));
        }
        sums[0] = first;
        sums[1] = second;
    }
    for (const int64_t end = columns & -(stretch->copies * lanes); at < columns;) {
        for (int i = 0; i < (at < end ? stretch->copies : 1) && at < columns; i++, at += lanes) {
            const int64_t count = columns - at < lanes ? columns - at : lanes;
            const int64_t early = stretch->overlaps ? lanes - count : 0;
            sums[i] =
                combine(sums[i], some_lanes(from + at - early, early, early + count, identity));
        }
    }
}

#define FOLD_LANES(distance)                                                                       \
    if ((distance) < LANES) {                                                                      \
        total = combine(total, fg_swap_lanes(total, (distance) % LANES));                          \
    }

/* Lanes that the compiled kernel lacks hold the identity, and so change nothing. */
INLINE void fold_rows(Combine take, Combine combine, const RowStretch *stretch) {
    const Unsigneds identity = fg_load(Unsigneds, stretch->identity);
    Unsigneds *sums = (Unsigneds *)stretch->sums;
    for (int64_t row = 0; row < stretch->rows; row++) {
        if (stretch->starts_run) {
            sums[0] = sums[1] = sums[2] = sums[3] = identity;
        }
        if (stretch->starts_row) {
            sums[ACCUMULATORS] = identity;
        }
        fold_stretch(take, stretch,
                     (const Word *)(stretch->elements.first + row * stretch->elements.pitch),
                     sums + stretch->first_copy, identity);
        if (stretch->ends_run) {
            const Unsigneds run = combine(combine(sums[0], sums[1]), combine(sums[2], sums[3]));
            sums[ACCUMULATORS] = combine(sums[ACCUMULATORS], run);
        }
        if (stretch->ends_row) {
            Unsigneds total = sums[ACCUMULATORS];
            FOLD_LANES(16)
            FOLD_LANES(8)
            FOLD_LANES(4) FOLD_LANES(2) FOLD_LANES(1)((Word *)stretch->results)[row] = total[0];
        }
    }
}

#define FOLD(name, T, value)                                                                       \
    static inline Unsigneds combine_##name(Unsigneds total, Unsigneds more) {                      \
        const T x = (T)total, y = (T)more;                                                         \
        return (Unsigneds)(value);                                                                 \
    }                                                                                              \
    static void name(const RowStretch *stretch) {                                                  \
        fold_rows(combine_##name, combine_##name, stretch);                                        \
    }

FOLD(sum_integer, Unsigneds, x + y)
FOLD(product_integer, Unsigneds, fg_mul_integer(x, y))
FOLD(greatest_signed, Signeds, fg_maximum_integer(x, y))
FOLD(greatest_unsigned, Unsigneds, fg_maximum_integer(x, y))
FOLD(least_signed, Signeds, fg_minimum_integer(x, y))
FOLD(least_unsigned, Unsigneds, fg_minimum_integer(x, y))
#if LANE_BYTES >= 4
FOLD(sum_float, Floats, x + y)
static inline Unsigneds add_square(Unsigneds total, Unsigneds more) {
    return (Unsigneds)((Floats)total + (Floats)more * (Floats)more);
}
static void sum_of_squares(const RowStretch *stretch) {
    fold_rows(add_square, combine_sum_float, stretch);
}
FOLD(product_float, Floats, (x) * (y))
FOLD(greatest_float, Floats, FLOAT(maximum)(x, y))
FOLD(least_float, Floats, FLOAT(minimum)(x, y))
#endif
