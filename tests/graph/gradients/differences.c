/* Every op's first and second derivatives against central differences in f64, and its gradient in
 * the narrower floats against the one in f64. */
#include "gradients.h"

#include <math.h>
#include <string.h>

typedef struct Case {
    const char *name;      /* the expression, whose outermost op it covers */
    const char *shapes[3]; /* of a, b and c */
    bool positive;         /* the inputs are in [0.5, 1.5) rather than [-1.4, 1.4) */
} Case;

static const char constants[] = "rows = constant i32[5] = [2, 0, -1, 2, 0]\n"
                                "grid = constant u8[2,2] = [1, 0, 1, 1]\n"
                                "none = constant i64[0] = []\n"
                                "start = constant i32[] = 1\n"
                                "flags = constant bool[3] = [true, false, true]\n"
                                "mask = constant u32[1] = 45\n";

#define UNARY(op)                                                                                  \
    { op "(a)", {"[2,3]"}, false }
#define POSITIVE(op)                                                                               \
    { op "(a)", {"[2,3]"}, true }
#define BINARY(op)                                                                                 \
    { op "(a, b)", {"[2,1,3]", "[4,1]"}, false }

static const Case cases[] = {
    UNARY("neg"),
    UNARY("abs"),
    UNARY("square"),
    POSITIVE("sqrt"),
    POSITIVE("rsqrt"),
    POSITIVE("reciprocal"),
    UNARY("exp"),
    UNARY("expm1"),
    POSITIVE("log"),
    POSITIVE("log1p"),
    UNARY("sin"),
    UNARY("cos"),
    {"tan(mul(a, 0.7))", {"[2,3]"}, false},
    UNARY("tanh"),
    UNARY("erf"),
    UNARY("sign"),
    UNARY("floor"),
    UNARY("ceil"),
    UNARY("round"),
    UNARY("trunc"),
    {"cast(a, to=f64)", {"[3]"}, false},
    UNARY("relu"),
    UNARY("relu_v2"),
    UNARY("sigmoid"),
    UNARY("silu"),
    UNARY("softplus"),
    UNARY("gelu"),
    {"gelu(a, approximate=true)", {"[2,3]"}, false},
    BINARY("relu_grad"),
    {"relu_grad_v2(a, mask)", {"[2,3]"}, false},

    BINARY("add"),
    BINARY("sub"),
    BINARY("mul"),
    {"mul(a, a)", {"[]"}, false},
    {"mul(sub(3, a), rows)", {"[2,1]"}, false},
    {"div(a, b)", {"[2,1,3]", "[4,1]"}, true},
    {"div(2, a)", {"[3]"}, true},
    {"mod(a, add(b, 2))", {"[2,3]", "[3]"}, false},
    {"fmod(mul(a, 4), add(b, 2))", {"[2,3]", "[3]"}, false},
    {"floor_div(a, b)", {"[3]", "[3]"}, true},
    {"trunc_div(a, b)", {"[3]", "[3]"}, true},
    {"pow(a, b)", {"[2,1,3]", "[4,1]"}, true},
    {"pow(a, 1)", {"[3]"}, false},
    {"pow(a, 2)", {"[3]"}, false},
    {"pow(a, 3)", {"[3]"}, false},
    {"pow(a, -0.3)", {"[3]"}, true},
    {"pow(2.5, a)", {"[3]"}, false},
    BINARY("atan2"),
    BINARY("maximum"),
    BINARY("minimum"),
    BINARY("squared_difference"),
    {"where(flags, a, b)", {"[2,1]", "[2,3]"}, false},
    {"where(a, 0.5, a)", {"[3]"}, false},
    {"clip(a, b, c)", {"[3,1,1]", "[4,1]", "[4]"}, false},
    {"clip(a, -0.5, 0.75)", {"[8]"}, false},

    {"reshape(a, shape=[3,-1])", {"[2,3,2]"}, false},
    {"flatten(a)", {"[2,3,2]"}, false},
    {"squeeze(a)", {"[1,3,1]"}, false},
    {"expand_dims(a, axes=[0,-1])", {"[2,3]"}, false},
    {"broadcast_to(a, shape=[2,1,3,2])", {"[3,1]"}, false},
    {"transpose(a)", {"[2,3,2]"}, false},
    {"transpose(transpose(a, perm=[1,-1,0]), perm=[0,2,1])", {"[2,3,4]"}, false},
    {"slice(a, starts=[1,-3], ends=[2,9])", {"[3,4]"}, false},
    {"slice(a, starts=[1,0], ends=[9,9], steps=[2,3])", {"[6,5,2]"}, false},
    {"slice(a, starts=[-2,-1], ends=[0,-9], axes=[1,0], steps=[-2,-1])", {"[3,7]"}, false},
    {"concat(a, b, a, c, axis=-1)", {"[2,3]", "[2,1]", "[2,0]"}, false},
    {"pad(a, before=[1,0], after=[2,1], value=0.5)", {"[2,3]"}, false},
    {"dynamic_slice(a, start, lengths=[2])", {"[4,2]"}, false},
    {"dynamic_slice(a, start, 0, lengths=[2,1], axes=[-1,0])", {"[2,2,4]"}, false},
    {"dynamic_update_slice(a, b, start, axes=[1])", {"[2,4]", "[2,2]"}, false},
    {"dynamic_update_slice(a, b, 2, start, axes=[2,0])", {"[2,2,4]", "[1,2,2]"}, false},
    {"gather(a, rows)", {"[4,2]"}, false},
    {"gather(a, grid, axis=1)", {"[2,3,2]"}, false},
    {"gather(a, -1, axis=-1)", {"[2,3]"}, false},
    {"scatter(a, rows, b)", {"[4,2]", "[5,2]"}, false},
    {"scatter(a, grid, b, axis=1)", {"[2,3,2]", "[2,1]"}, false},
    {"scatter(a, 1, b, axis=-1)", {"[2,3]", "[]"}, false},
    {"scatter(a, none, b)", {"[3]", "[]"}, false},
    {"scatter_add(a, rows, b)", {"[4,2]", "[5,2]"}, false},
    {"scatter_add(a, grid, b, axis=1)", {"[2,3,2]", "[2,1]"}, false},

    UNARY("reduce_sum"),
    {"reduce_sum(a, axes=[0,2])", {"[2,3,2]"}, false},
    {"reduce_sum(a, axes=[])", {"[3]"}, false},
    {"reduce_mean(a, axes=[-1], keepdims=true)", {"[2,3]"}, false},
    {"reduce_max(a, axes=[0])", {"[3,2]"}, false},
    {"reduce_min(a, axes=[1], keepdims=true)", {"[2,3]"}, false},
    {"reduce_prod(a, axes=[1])", {"[2,3]"}, false},
    {"reduce_prod(a, axes=[0,2])", {"[2,2,5]"}, false},
    {"softmax(a)", {"[2,4]"}, false},
    {"softmax(a, axis=0)", {"[3,2]"}, false},
    {"log_softmax(a)", {"[2,4]"}, false},
    {"layer_norm(a, eps=0.1)", {"[2,5]"}, false},
    {"layer_norm(a, b, c)", {"[2,2,5]", "[5]", "[2,1]"}, false},
    {"resize(a, size=[4,2], mode=linear, align_corners=true)", {"[2,1,1,5]"}, false},
    {"rms_norm(a, eps=0.1)", {"[2,5]"}, false},
    {"rms_norm(a, b)", {"[2,5]", "[5]"}, false},

    {"matmul(a, b)", {"[2,3]", "[3,4]"}, false},
    {"matmul(a, exp(b))", {"[3]", "[3]"}, false},
    {"matmul(a, sin(b))", {"[3]", "[2,3,2]"}, false},
    {"matmul(sin(a), b)", {"[2,2,3]", "[3]"}, false},
    {"matmul(a, neg(b))", {"[2,1,2,3]", "[3,3,2]"}, false},
    {"matmul(neg(a), b)", {"[2,3]", "[2,3,2]"}, false},
    {"matmul(a, abs(b))", {"[2,2,3]", "[1,1,3,2]"}, false},
    {"matmul(abs(a), b)", {"[2,0]", "[0,3]"}, false},
    {"matmul(a, transpose(b))", {"[2,2,3]", "[4,3]"}, false},
    {"matmul(transpose(a), transpose(b))", {"[3,2]", "[4,3]"}, false},
    {"matmul(a, transpose(b, perm=[1,2,0]))", {"[2,4,3]", "[5,2,3]"}, false},
    {"attention(a, b, c)", {"[2,3]", "[4,3]", "[4,2]"}, false},
    {"attention(a, a, a, causal=true)", {"[2,3,2]"}, false},
    {"attention(a, b, c, flags, scale=0.7)", {"[2,4,2,2]", "[2,3,2]", "[2,3,3]"}, false},
    {"attention(a, b, b, c, causal=true)", {"[2,4,2]", "[1,3,2]", "[2,1,3]"}, false},
    {"attention(a, b, c, cast(grid, to=bool))", {"[2,2,0]", "[2,0]", "[2,3]"}, false},
    {"attention(a, b, c, causal=true)", {"[2,2]", "[0,2]", "[0,3]"}, false},
    {"conv(a, b, c, stride=[2], padding=[1,0])", {"[2,2,5]", "[2,2,3]", "[2]"}, false},
    {"max_pool(a, kernel=[3], stride=[2], padding=[1])", {"[1,2,6]"}, false},
    {"dropout(a, 7, 3, rate=0.4, stream=1)", {"[4,4]"}, false},
    {"grad(reduce_sum(sin(mul(a, b))), a)", {"[3]", "[2,1]"}, false},
};

/* These are checked on the interpreter alone, since each has many kernels. The random graphs and
 * networks compile their like. */
static const Case uncompiled_cases[] = {
    {"asin(mul(a, 0.6))", {"[2,3]"}, false},
    {"acos(mul(a, 0.6))", {"[2,3]"}, false},
    UNARY("atan"),
    UNARY("sinh"),
    UNARY("cosh"),
    UNARY("asinh"),
    {"acosh(add(a, 1))", {"[2,3]"}, true},
    {"atanh(mul(a, 0.5))", {"[2,3]"}, false},
    {"stack(a, b, a, axis=-1)", {"[2,3]", "[2,3]"}, false},
    {"split(a, indices=[-1], axis=1)", {"[2,3]"}, false},
    {"tile(a, reps=[2,1,3])", {"[2,2]"}, false},
    {"repeat(a, repeats=2, axis=0)", {"[2,3]"}, false},
    {"repeat(a, repeats=[2,0,1,3])", {"[2,2]"}, false},
    UNARY("flip"),
    {"roll(a, shift=[1,-4], axis=[0,1])", {"[2,3]"}, false},
    UNARY("tril"),
    {"triu(a, k=1)", {"[2,3]"}, false},
    {"take_along_axis(a, grid)", {"[2,3]"}, false},
    {"take_along_axis(a, grid, axis=0)", {"[3,1]"}, false},
    {"var(a, axis=[0,2], correction=1)", {"[2,2,3]"}, false},
    {"std(a, axis=1, keepdims=true)", {"[2,5]"}, false},
    {"logsumexp(a, axis=0)", {"[3,2]"}, false},
    {"cross_entropy(a, rows, ignore_index=-1)", {"[5,3]"}, false},
    {"cross_entropy(a, grid, reduction=none)", {"[2,3,2]"}, false},
    {"cross_entropy(a, 2, reduction=sum)", {"[4]"}, false},
    {"einsum(a, b, equation=\"...ij,kj->ik...\")", {"[2,2,3]", "[2,3]"}, false},
    {"einsum(a, b, c, equation=\"ii,ij,k->j\")", {"[2,2]", "[2,3]", "[2]"}, false},
    {"conv(a, b, c, groups=2, dilation=[2,1], padding=[1])",
     {"[1,4,3,2]", "[2,2,2,2]", "[2]"},
     false},
    {"conv(a, b, stride=[3,2], channels_last=true)", {"[2,6,4,2]", "[3,2,3,2]"}, false},
    {"conv(a, b, stride=[2], padding=[0,1,0,1,0,2])", {"[1,1,3,3,2]", "[2,1,2,1,2]"}, false},
    {"conv(a, a)", {"[2,2,3]"}, false},
    {"conv(a, b, c)", {"[2,0,3]", "[2,0,2]", "[2]"}, false},
    {"conv(a, b, padding=[2])", {"[1,2,0]", "[2,2,2]"}, false},
    {"conv_transpose(a, b, stride=[2], groups=2)", {"[1,2,3]", "[2,1,2]"}, false},
    {"conv_transpose(a, b, c, stride=[2,3], padding=[1], output_padding=[1,4])",
     {"[1,2,2,2]", "[2,2,3,2]", "[2]"},
     false},
    {"conv_transpose(a, b, stride=[4], dilation=[2], groups=2, channels_last=true)",
     {"[2,3,4]", "[4,3,2]"},
     false},
    {"max_pool(a, kernel=[2,3], stride=[1,2], dilation=[2,1], ceil_mode=true)",
     {"[1,2,4,4]"},
     false},
    {"max_pool(a, kernel=[4,3], stride=[1], padding=[1], channels_last=true)",
     {"[1,4,3,2]"},
     false},
    {"max_pool(a, kernel=[2], stride=[3])", {"[1,1,2,6,5]"}, false},
    {"avg_pool(a, kernel=[2,2], ceil_mode=true)", {"[1,1,3,4]"}, false},
    {"avg_pool(a, kernel=[3], stride=[2], padding=[2,1], count_padding=false)", {"[2,1,6]"}, false},
    {"avg_pool(a, kernel=[2,3], stride=[3,1], dilation=[2], padding=[1], ceil_mode=true, "
     "channels_last=true)",
     {"[1,6,5,2]"},
     false},
    {"resize(a, size=[2,7], mode=nearest_exact)", {"[1,2,5,3]"}, false},
    {"resize(a, size=[3,9], axes=[0,1], mode=cubic, antialias=true)", {"[8,2]"}, false},
    {"cumsum(a, axis=0, reverse=true, exclusive=true)", {"[4,2]"}, false},
    {"cumprod(a, axis=1)", {"[2,4]"}, false},
    {"cumprod(a, axis=0, reverse=true, exclusive=true)", {"[4,2]"}, false},
    {"sort(a, axis=0, descending=true)", {"[4,2]"}, false},
    {"top_k(a, k=2, axis=1, largest=false)", {"[2,4,2]"}, false},
    {"batch_norm(a, b, c, sin(c), exp(b))", {"[2,3,2]", "[3]", "[3]"}, false},
    {"batch_norm_training(a, b, c, eps=0.1)", {"[3,2,2]", "[2]", "[2]"}, false},
    {"batch_norm_training(a, b, 0, eps=0.1, channels_last=true)", {"[2,3,2]", "[]"}, false},
    {"group_norm(a, b, c, groups=2, eps=0.1)", {"[2,4,3]", "[4]", "[4]"}, false},
    {"group_norm(a, groups=1, eps=0.1, channels_last=true)", {"[2,2,2,3]"}, false},
};

/* Each list of ops starts and ends with a space. */
static const struct {
    const char *reason;
    const char *ops;
} exemptions[] = {
    {"the result is a bool",
     " is_nan is_inf is_finite equal not_equal less less_equal greater greater_equal logical_not "
     "logical_and logical_or logical_xor reduce_any reduce_all "},
    {"the result is an integer", " bitwise_not bitwise_and bitwise_or bitwise_xor shift_left "
                                 "shift_right argmax argmin argsort size extent categorical "},
    {"tests/conformance/cases_numbers.c has its case", " bare "},
    {"no operand is a float", " iota dims random_uniform random_normal one_hot "},
    {"it passes no gradient, although the loss changes with it", " stop_gradient "},
    {"its gradient is an error, which builders.c has", " forbid_gradient "},
};

static void every_op_has_a_case_or_a_reason(void **state) {
    (void)state;
    assert_non_null(fg_op_name(0));
    for (int i = 0; fg_op_name(i); i++) {
        const char *call = text_of("%s(", fg_op_name(i));
        bool covered = false;
        for (int k = 0; k < COUNT(cases); k++) {
            covered |= strncmp(cases[k].name, call, strlen(call)) == 0;
        }
        for (int k = 0; k < COUNT(uncompiled_cases); k++) {
            covered |= strncmp(uncompiled_cases[k].name, call, strlen(call)) == 0;
        }
        for (int k = 0; k < COUNT(exemptions); k++) {
            covered |= strstr(exemptions[k].ops, text_of(" %s ", fg_op_name(i))) != NULL;
        }
        EXPECT(covered, "%s has no gradient case, and no reason for having none", fg_op_name(i));
    }
}

/* ---- The graphs of a case ---- */

static int input_count(const Case *row) {
    return row->shapes[2] ? 3 : row->shapes[1] ? 2 : 1;
}

/* "da, db" for the prefix "d" and two inputs. */
static const char *names(const Case *row, const char *prefix) {
    const char *list = text_of("%sa", prefix);
    for (int i = 1; i < input_count(row); i++) {
        list = text_of("%s, %s%c", list, prefix, 'a' + i);
    }
    return list;
}

/* Defines the loss, from f64 inputs that are rounded to `precision` and then held in `dtype`. The
 * loss weighs each element of the result differently, and is not linear in any. */
static const char *loss_text(const Case *row, const char *precision, const char *dtype) {
    Text text = {.arena = test_arena()};
    for (int i = 0; i < input_count(row); i++) {
        fgi_text_add(&text, "x%c = input f64%s\n%c = cast(cast(x%c, to=%s), to=%s)\n", 'a' + i,
                     row->shapes[i], 'a' + i, 'a' + i, precision, dtype);
    }
    if (strstr(row->name, "batch_norm_training")) {
        fgi_text_add(&text,
                     "z, mean, variance = %s\ny = concat(reshape(z, shape=[-1]), mean, variance)\n",
                     row->name);
    } else {
        const bool pair = strstr(row->name, "relu_v2") || strstr(row->name, "split") ||
                          strstr(row->name, "top_k");
        fgi_text_add(&text, "%sy%s = %s\n", constants, pair ? ", _" : "", row->name);
    }
    const Script *script = read_script(text_of("%soutput y", fgi_text(&text)), NULL);
    const Shape shape = fgi_node(&script->graph, script->graph.outputs.items[0])->shape;
    fgi_text_add(&text,
                 "weight = random_uniform(1, 0, shape=%s, stream=0, dtype=f64)\n"
                 "loss = reduce_sum(mul(weight, add(y, mul(square(cast(y, to=f64)), 0.125))))\n"
                 "%s = grad(loss, %s)\n",
                 fgi_type_text(FG_DTYPE_INVALID, shape, NULL).chars, names(row, "d"),
                 names(row, "x"));
    return fgi_text(&text);
}

/* Adds `bend`, a scalar made of the gradients, so that its own gradient has second derivatives. */
static const char *bend_text(const Case *row) {
    const char *sum = "reduce_sum(sin(da))";
    for (int i = 1; i < input_count(row); i++) {
        sum = text_of("add(%s, reduce_sum(sin(d%c)))", sum, 'a' + i);
    }
    return text_of("%sbend = %s\n", loss_text(row, "f64", "f64"), sum);
}

static Script *script_of(const Case *row, const char *text) {
    Script *script = read_script(text, NULL);
    randomise_inputs(script, 5, row->positive ? 0.5 : -1.4, row->positive ? 1.5 : 1.4);
    return script;
}

/* ---- Checks ---- */

enum { LOSS, BEND, SCALARS };

static void evaluate(fg_program *program, const Script *script, double scalars[SCALARS]) {
    bind_inputs(reference(), program, script);
    MUST(fg_program_run(program, &failure));
    for (int i = 0; i < SCALARS; i++) {
        const char *name = i == LOSS ? "loss" : "bend";
        const Array value = read_tensor(name, MUST(fg_program_output(program, name, &failure)));
        scalars[i] = real_at(&value, 0);
    }
}

static void central_differences(fg_program *program, Script *script, Array *input, int64_t index,
                                double slopes[SCALARS]) {
    const double step = 1e-6;
    const double centre = real_at(input, index);
    double above[SCALARS];
    double below[SCALARS];
    set_real(input, index, centre + step);
    evaluate(program, script, above);
    set_real(input, index, centre - step);
    evaluate(program, script, below);
    set_real(input, index, centre);
    for (int i = 0; i < SCALARS; i++) {
        slopes[i] = (above[i] - below[i]) / (2 * step);
    }
}

static void expect_slope(Arrays results, const char *name, int64_t index, double want) {
    const double got = real_at(find_array(results, name), index);
    EXPECT(fabs(got - want) <= 1e-6 * (1 + fabs(want)),
           "element %d of %s is %.9g, but finite differences give %.9g", (int)index, name, got,
           want);
}

static void check_against_differences(const Case *row) {
    const char *text = bend_text(row);
    fg_program *scalars = compile_text(reference(), text_of("%soutput loss, bend", text), NULL);
    Script *script =
        script_of(row, text_of("%s%s = grad(bend, %s)\noutput %s, %s", text, names(row, "dd"),
                               names(row, "x"), names(row, "d"), names(row, "dd")));
    const Arrays results = run_script(device(), script, FUSED).results;
    for (int i = 0; i < script->inputs.count; i++) {
        for (int64_t index = 0; index < script->inputs.items[i].count; index++) {
            double slopes[SCALARS];
            central_differences(scalars, script, &script->inputs.items[i], index, slopes);
            expect_slope(results, text_of("d%c", 'a' + i), index, slopes[LOSS]);
            expect_slope(results, text_of("dd%c", 'a' + i), index, slopes[BEND]);
        }
    }
}

static void check_in_type(const Case *row, const char *dtype, double tolerance) {
    const char *outputs = text_of("output %s", names(row, "d"));
    const Script *wide = script_of(row, text_of("%s%s", loss_text(row, dtype, "f64"), outputs));
    const Arrays want = run_script(reference(), wide, FUSED).results;
    const Script *narrow = script_of(row, text_of("%s%s", loss_text(row, dtype, dtype), outputs));
    expect_results(run_script(device(), narrow, FUSED).results, want, tolerance);
}

static void derivatives_are_right(void **state) {
    const Case *row = *state;
    check_against_differences(row);
    /* The formulas are the same on every device, and the interpreter has nothing to compile. */
    if (device_is("reference")) {
        check_in_type(row, "f32", 2e-6);
        check_in_type(row, "f16", 4e-3);
        check_in_type(row, "bf16", 3e-2);
    }
}

void add_difference_tests(void) {
    ADD_TEST(every_op_has_a_case_or_a_reason);
    ADD_TABLE(derivatives_are_right, cases);
    if (device_is("reference")) {
        ADD_TABLE(derivatives_are_right, uncompiled_cases);
    }
}
