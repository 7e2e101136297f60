/* Measures the unary f32 functions against libm's f64 ones. An argument sets the sweep's stride
 * through the 2^32 bit patterns; 1 tries them all. */
#include "functions.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    const char *name;
    Function function;
    double (*reference)(double);
    double allowed_ulp;
    double largest_magnitude;
} Case;

typedef struct {
    double ulp;
    float input;
} Worst;

static double reciprocal_sqrt(double x) {
    return 1 / sqrt(x);
}

static const Case cases[] = {
    {"exp", EXP, exp, 3, INFINITY},
    {"expm1", EXPM1, expm1, 3, INFINITY},
    {"log", LOG, log, 2, INFINITY},
    {"log1p", LOG1P, log1p, 2.5, INFINITY},
    {"tanh", TANH, tanh, 4, 1},
    {"erf", ERF, erf, 4, 1},
    {"sin", SIN, sin, 2.5, 1},
    {"cos", COS, cos, 2.5, 1},
    {"rsqrt", RSQRT, reciprocal_sqrt, 1.5, INFINITY},
    {"tan", TAN, tan, 4, INFINITY},
};

/* Where a function overflows, underflows, saturates, has a zero or changes method. */
static const float landmarks[] = {
    0,          FLT_MIN,    0x1p-25f,   0.1732868f, 0.3465736f, 0.70710677f, 1,
    1.4142135f, 1.5707964f, 3.1415927f, 4,          10,         20,          87.336548f,
    88.722839f, 103.97208f, 110,        252.89821f, 0x1p17f,    FLT_MAX,     INFINITY,
};

static uint64_t stride = 4099;

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static int same(float a, float b) {
    return to_bits(a) == to_bits(b) || (isnan(a) && isnan(b));
}

/* NaN, infinity, an exact zero and the sign must match, or the error is infinite. */
static double ulp_error(float got, double exact) {
    if (exact == 0 || !isfinite((float)exact)) {
        return same(got, (float)exact) ? 0 : INFINITY;
    }
    if (isnan(got) || !signbit(got) != !signbit(exact)) {
        return INFINITY;
    }
    int exponent = ilogb(exact);
    return ldexp(fabs(got - exact), 23 - (exponent < -126 ? -126 : exponent));
}

static void measure(const Case *test, uint32_t first, uint32_t step, Worst *worst) {
    float input[BATCH], full[BATCH], half[BATCH];
    for (uint32_t i = 0; i < BATCH; i++) {
        input[i] = from_bits(first + i * step);
    }
    full_width[test->function](input, full);
    half_width[test->function](input, half);
    for (int i = 0; i < BATCH; i++) {
        if (!same(full[i], half[i]) || fabsf(full[i]) > test->largest_magnitude) {
            fail_msg("%s(%a) is %a at full width and %a at half", test->name, input[i], full[i],
                     half[i]);
        }
        double error = ulp_error(full[i], test->reference(input[i]));
        if (error > worst->ulp) {
            *worst = (Worst){error, input[i]};
        }
    }
}

static void require_bound(const Case *test, Worst worst) {
    if (worst.ulp > test->allowed_ulp) {
        fail_msg("%s(%a) is off by %.2f ulp", test->name, worst.input, worst.ulp);
    }
}

static void error_is_bounded_over_the_whole_range(void **state) {
    (void)state;
    Worst worst[COUNT(cases)] = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        for (uint64_t bits = 0; bits <= UINT32_MAX; bits += BATCH * stride) {
            measure(&cases[i], (uint32_t)bits, (uint32_t)stride, &worst[i]);
        }
        print_message("%-6s %.2f ulp at %.9g\n", cases[i].name, worst[i].ulp, worst[i].input);
    }
    for (size_t i = 0; i < COUNT(cases); i++) {
        require_bound(&cases[i], worst[i]);
    }
}

static void error_is_bounded_around_special_values(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        Worst worst = {0};
        for (size_t j = 0; j < COUNT(landmarks); j++) {
            /* An odd offset puts a change of method inside a vector. */
            measure(&cases[i], to_bits(landmarks[j]) - 29, 1, &worst);
            measure(&cases[i], to_bits(-landmarks[j]) - 29, 1, &worst);
        }
        require_bound(&cases[i], worst);
    }
}

static void round_answers_are_exact(void **state) {
    (void)state;
    static const struct {
        Function function;
        float input, expected;
    } rows[] = {
        {EXP, 0, 1}, {EXP, -INFINITY, 0}, {EXP, -200, 0},       {EXPM1, -INFINITY, -1},
        {COS, 0, 1}, {RSQRT, 4, 0.5f},    {TANH, INFINITY, 1},  {TANH, -INFINITY, -1},
        {ERF, 4, 1}, {ERF, INFINITY, 1},  {ERF, -INFINITY, -1},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        float input[BATCH] = {rows[i].input}, output[BATCH];
        full_width[rows[i].function](input, output);
        if (!same(output[0], rows[i].expected)) {
            fail_msg("row %zu gives %a", i, output[0]);
        }
    }
}

static void a_lane_does_not_depend_on_its_neighbours(void **state) {
    (void)state;
    static const float neighbours[] = {0, -1, 1e-42f, 1e30f, INFINITY, NAN};
    for (size_t i = 0; i < COUNT(cases); i++) {
        float input[BATCH], alone[BATCH], mixed[BATCH];
        for (int lane = 0; lane < BATCH; lane++) {
            input[lane] = 0.37f * (float)(lane + 1);
        }
        full_width[cases[i].function](input, alone);
        for (size_t j = 0; j < COUNT(neighbours); j++) {
            for (int lane = 1; lane < BATCH; lane += 2) {
                input[lane] = neighbours[j];
            }
            full_width[cases[i].function](input, mixed);
            for (int lane = 0; lane < BATCH; lane += 2) {
                assert_true(same(alone[lane], mixed[lane]));
            }
        }
    }
}

static void the_shorter_exp_gives_the_same_bits(void **state) {
    (void)state;
    /* Every input whose result is near or below the least normal number, and a sweep of the rest.
     */
    for (uint64_t bits = to_bits(-0.0f); bits <= UINT32_MAX;) {
        float input[BATCH], usual[BATCH], shorter[BATCH];
        for (int i = 0; i < BATCH; i++) {
            input[i] = from_bits((uint32_t)bits | 0x80000000);
            bits += input[i] < -80 && input[i] > -112 ? 1 : stride;
        }
        full_width[EXP](input, usual);
        full_width[EXP_OF_NONPOSITIVE](input, shorter);
        for (int i = 0; i < BATCH; i++) {
            if (!same(usual[i], shorter[i])) {
                fail_msg("exp(%a) is %a, but the shorter way gives %a", input[i], usual[i],
                         shorter[i]);
            }
        }
    }
}

int main(int argc, char **argv) {
    if (argc > 1) {
        stride = strtoull(argv[1], NULL, 10);
    }
    if (stride == 0 || stride > UINT32_MAX) {
        print_error("the stride must be a positive 32-bit number\n");
        return 2;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(error_is_bounded_over_the_whole_range),
        cmocka_unit_test(error_is_bounded_around_special_values),
        cmocka_unit_test(the_shorter_exp_gives_the_same_bits),
        cmocka_unit_test(round_answers_are_exact),
        cmocka_unit_test(a_lane_does_not_depend_on_its_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
