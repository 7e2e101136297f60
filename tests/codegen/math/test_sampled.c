/* Measures the functions that have too many inputs for a sweep, those of f64 and those of two
 * operands, against long double. An argument sets the number of batches that each is tried on. */
#include "functions.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const char *name;
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
    Function function;
    bool single;
} Case;

static const Case cases[] = {
    {"f32 pow", NULL, powl, POW, true},
    {"f32 atan2", NULL, atan2l, ATAN2, true},
    {"f64 exp", expl, NULL, EXP_F64, false},
    {"f64 expm1", expm1l, NULL, EXPM1_F64, false},
    {"f64 log", logl, NULL, LOG_F64, false},
    {"f64 log1p", log1pl, NULL, LOG1P_F64, false},
    {"f64 sin", sinl, NULL, SIN_F64, false},
    {"f64 cos", cosl, NULL, COS_F64, false},
    {"f64 tan", tanl, NULL, TAN_F64, false},
    {"f64 tanh", tanhl, NULL, TANH_F64, false},
    {"f64 erf", erfl, NULL, ERF_F64, false},
    {"f64 pow", NULL, powl, POW_F64, false},
    {"f64 atan2", NULL, atan2l, ATAN2_F64, false},
};

static long batches = 300;

static uint64_t next_bits(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 29;
}

/* Mostly ordinary numbers, with special values and every magnitude among them. */
static double draw(uint64_t *state, bool single) {
    static const double specials[] = {0, 1, 2, 0.5, 3, INFINITY, NAN, FLT_TRUE_MIN, DBL_TRUE_MIN};
    const uint64_t kind = next_bits(state) >> 61;
    const int range = kind > 1 ? 10 : single ? 149 : 1074;
    const int exponent = (int)((next_bits(state) >> 32) % (uint64_t)(2 * range)) - range;
    const double size = kind ? ldexp((double)(next_bits(state) >> 11), exponent - 53)
                             : specials[(next_bits(state) >> 32) % COUNT(specials)];
    const double value = next_bits(state) >> 63 ? size : -size;
    return single ? (float)value : value;
}

static void apply(const Case *test, const double operands[2 * BATCH], double results[BATCH]) {
    _Alignas(64) double wide[2 * BATCH];
    _Alignas(64) float narrow[2 * BATCH], full[BATCH], half[BATCH];
    for (int i = 0; i < 2 * BATCH; i++) {
        wide[i] = operands[i];
        narrow[i] = (float)operands[i];
    }
    if (!test->single) {
        half_width[test->function](wide, results);
        return;
    }
    full_width[test->function](narrow, full);
    half_width[test->function](narrow, half);
    for (int i = 0; i < BATCH; i++) {
        assert_true(full[i] == half[i] || (isnan(full[i]) && isnan(half[i])));
        results[i] = full[i];
    }
}

/* NaN, infinity, an exact zero and the sign must match, or the error is infinite. */
static double ulp_error(double got, long double exact, bool single) {
    const double rounded = single ? (float)exact : (double)exact;
    if (isnan(exact) || isnan(got)) {
        return isnan(exact) && isnan(got) ? 0 : INFINITY;
    }
    if (!signbit(got) != !signbit(exact)) {
        return INFINITY;
    }
    if (exact == 0 || isinf(rounded)) {
        return got == rounded ? 0 : INFINITY;
    }
    const int least = single ? FLT_MIN_EXP - 1 : DBL_MIN_EXP - 1;
    const int exponent = ilogbl(exact) < least ? least : ilogbl(exact);
    return (double)ldexpl(fabsl(got - exact),
                          (single ? FLT_MANT_DIG : DBL_MANT_DIG) - 1 - exponent);
}

static double uniform(uint64_t *state) {
    return ldexp((double)(next_bits(state) >> 11), -52) - 1;
}

/* Operands for which the function is hardest, in place of the drawn ones. */
static void draw_hard(const Case *test, uint64_t *state, double *a, double *b) {
    const double reach = test->single ? 105 : 750;
    const int scale = (int)(next_bits(state) >> 58);
    if (test->binary == powl) {
        /* The logarithm's error counts most where the result is near the ends of the range. */
        *a = scale % 4 ? 1.1 + uniform(state) / 2 : fabs(*a);
        *b = reach * uniform(state) / log(*a);
    } else if (test->unary == sinl || test->unary == cosl || test->unary == tanl) {
        const double angle = ldexp(uniform(state), scale / 2 + 4);
        *a = scale % 2 ? angle : (double)(roundl(angle) * acosl(0));
    } else {
        *a = uniform(state) * (scale % 4 ? scale % 8 : reach);
        *b = uniform(state);
    }
    *a = test->single ? (float)*a : *a;
    *b = test->single ? (float)*b : *b;
}

/* The largest error in a batch, which must be within the bound. */
static double measure(const Case *test, const double x[2 * BATCH]) {
    const bool bounded =
        test->unary == sinl || test->unary == cosl || test->unary == tanhl || test->unary == erfl;
    double y[BATCH], worst = 0;
    apply(test, x, y);
    for (int i = 0; i < BATCH; i++) {
        const long double exact =
            test->unary ? test->unary(x[i]) : test->binary(x[i], x[BATCH + i]);
        worst = fmax(worst, ulp_error(y[i], exact, test->single));
        if (worst > 4 || (bounded && fabs(y[i]) > 1)) {
            fail_msg("%s of %a (and %a) is %a", test->name, x[i], x[BATCH + i], y[i]);
        }
    }
    return worst;
}

static void error_is_within_4_ulp(void **state) {
    (void)state;
    for (const Case *test = cases; test < cases + COUNT(cases); test++) {
        uint64_t random = 1;
        double worst = 0;
        for (long batch = 0; batch < batches; batch++) {
            double x[2 * BATCH];
            for (int i = 0; i < BATCH; i++) {
                x[i] = draw(&random, test->single);
                x[BATCH + i] = draw(&random, test->single);
                if (batch % 2) {
                    draw_hard(test, &random, &x[i], &x[BATCH + i]);
                }
            }
            worst = fmax(worst, measure(test, x));
        }
        print_message("%-10s %.2f ulp\n", test->name, worst);
    }
}

/* Where a function overflows, underflows, saturates, has a zero or changes method. */
static const double landmarks[] = {
    0,
    DBL_TRUE_MIN,
    DBL_MIN,
    FLT_TRUE_MIN,
    FLT_MIN,
    0x1p-54,
    0.34657359027997264,
    0.5,
    0.7071067811865476,
    1,
    1.4142135623730951,
    1.5707963267948966,
    2,
    3,
    5,
    6,
    20,
    40,
    45.553093477052,
    709.782712893384,
    745.1332191019411,
    750,
    0x1p20,
    0x1p32,
    0x1p53,
    FLT_MAX,
    0x1p1023,
    DBL_MAX,
    INFINITY,
    NAN,
};

/* Each landmark and the numbers on both sides of it, with both signs. */
static double near_landmark(size_t index, bool single) {
    const double value = landmarks[index / 6 % COUNT(landmarks)];
    const double towards = index % 3 == 0 ? value : index % 3 == 1 ? 0 : INFINITY;
    const double near =
        single ? nextafterf((float)value, (float)towards) : nextafter(value, towards);
    return index % 2 ? -near : near;
}

static void error_is_within_4_ulp_around_special_values(void **state) {
    (void)state;
    const size_t count = 6 * COUNT(landmarks);
    for (const Case *test = cases; test < cases + COUNT(cases); test++) {
        for (size_t first = 0; first < (test->unary ? count : count * count); first += BATCH) {
            double x[2 * BATCH];
            for (size_t i = 0; i < BATCH; i++) {
                x[i] = near_landmark(first + i, test->single);
                x[BATCH + i] = near_landmark((first + i) / count, test->single);
            }
            measure(test, x);
        }
    }
}

static void round_answers_are_exact(void **state) {
    (void)state;
    static const struct {
        Function function;
        double input, expected;
    } rows[] = {
        {EXP_F64, 0, 1},
        {EXP_F64, -800, 0},
        {EXPM1_F64, -INFINITY, -1},
        {COS_F64, 0, 1},
        {SIN_F64, 1.5707963267948966, 1},
        {COS_F64, 3.141592653589793, -1},
        {TANH_F64, INFINITY, 1},
        {ERF_F64, 6, 1},
        {ERF_F64, -INFINITY, -1},
        {LOG_F64, 2, 0.6931471805599453},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        double input[BATCH] = {rows[i].input}, output[BATCH];
        half_width[rows[i].function](input, output);
        if (output[0] != rows[i].expected) {
            fail_msg("row %zu gives %a", i, output[0]);
        }
    }
}

static void a_lane_does_not_depend_on_its_neighbours(void **state) {
    (void)state;
    for (const Case *test = cases; test < cases + COUNT(cases); test++) {
        uint64_t random = 2;
        double x[2 * BATCH] = {0}, before[BATCH], after[BATCH];
        for (int round = 0; round < batches; round++) {
            apply(test, x, before);
            for (int i = round % 2; i < 2 * BATCH; i += 2) {
                x[i] = draw(&random, test->single);
            }
            apply(test, x, after);
            for (int i = 1 - round % 2; i < BATCH; i += 2) {
                assert_true(before[i] == after[i] || (isnan(before[i]) && isnan(after[i])));
            }
        }
    }
}

static void whole_powers_are_exact(void **state) {
    (void)state;
    for (const Case *test = cases; test < cases + COUNT(cases); test++) {
        for (int exponent = 0; test->binary == powl && exponent <= 60; exponent++) {
            double x[2 * BATCH], y[BATCH];
            for (int i = 0; i < BATCH; i++) {
                x[i] = i - 7;
                x[BATCH + i] = exponent;
            }
            apply(test, x, y);
            for (int i = 0; i < BATCH; i++) {
                const long double exact = powl(x[i], exponent);
                const bool fits = exact == (test->single ? (float)exact : (double)exact);
                if (fits && y[i] != exact) {
                    fail_msg("%s of %g and %d is %a", test->name, x[i], exponent, y[i]);
                }
            }
        }
    }
}

static void small_powers_are_within_4_ulp_in_any_lanes(void **state) {
    (void)state;
    static const double exponents[] = {1, 2, 3, 4, 5, -1, -2, -3, 0.5, 1.5, 2.5, -0.5};
    for (const Case *test = cases; test < cases + COUNT(cases); test++) {
        uint64_t random = 4;
        for (long batch = 0; test->binary == powl && batch < batches; batch++) {
            double x[2 * BATCH], alone[BATCH], mixed[BATCH];
            for (int i = 0; i < BATCH; i++) {
                x[i] = draw(&random, test->single);
                x[BATCH + i] = exponents[batch % (long)COUNT(exponents)];
            }
            apply(test, x, alone);
            for (int i = 1; i < BATCH; i += 2) {
                x[BATCH + i] = 1.25;
            }
            apply(test, x, mixed);
            for (int i = 0; i < BATCH; i += 2) {
                if (ulp_error(alone[i], powl(x[i], x[BATCH + i]), test->single) > 4 ||
                    !(alone[i] == mixed[i] || (isnan(alone[i]) && isnan(mixed[i])))) {
                    fail_msg("%s of %a and %a is %a, or %a", test->name, x[i], x[BATCH + i],
                             alone[i], mixed[i]);
                }
            }
        }
    }
}

/* Dividends at and beside whole multiples of the divisor, where a rounded quotient misleads. */
static void remainders_are_exact(void **state) {
    (void)state;
    static const Case remainders[] = {{"f32 fmod", NULL, fmodl, FMOD, true},
                                      {"f64 fmod", NULL, fmodl, FMOD_F64, false}};
    for (const Case *test = remainders; test < remainders + COUNT(remainders); test++) {
        uint64_t random = 3;
        for (long batch = 0; batch < 4 * batches; batch++) {
            double x[2 * BATCH], y[BATCH];
            for (int i = 0; i < BATCH; i++) {
                x[BATCH + i] = draw(&random, test->single);
                const double near =
                    x[BATCH + i] * (double)(next_bits(&random) >> (63 - batch % 56));
                const double towards = i % 3 == 0 ? near : i % 3 == 1 ? 0 : INFINITY;
                x[i] = i % 8 == 7 && batch % 2 ? draw(&random, test->single)
                       : test->single          ? nextafterf((float)near, (float)towards)
                                               : nextafter(near, towards);
            }
            apply(test, x, y);
            for (int i = 0; i < BATCH; i++) {
                if (ulp_error(y[i], fmodl(x[i], x[BATCH + i]), test->single) != 0) {
                    fail_msg("%s of %a and %a is %a", test->name, x[i], x[BATCH + i], y[i]);
                }
            }
        }
    }
}

int main(int argc, char **argv) {
    batches = argc > 1 ? strtol(argv[1], NULL, 10) : batches;
    if (batches <= 0) {
        print_error("the number of batches must be positive\n");
        return 2;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(error_is_within_4_ulp),
        cmocka_unit_test(error_is_within_4_ulp_around_special_values),
        cmocka_unit_test(round_answers_are_exact),
        cmocka_unit_test(a_lane_does_not_depend_on_its_neighbours),
        cmocka_unit_test(whole_powers_are_exact),
        cmocka_unit_test(small_powers_are_within_4_ulp_in_any_lanes),
        cmocka_unit_test(remainders_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
