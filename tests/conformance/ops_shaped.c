/* Reductions, norms and movement: in every type, and over the shapes that pick each schedule. */
#include "ops.h"

#include <string.h>

/* Of x[6,1,37], w[37] and the indices i[2,3]. */
static const char *const of_any_type[] = {
    "reshape(x, shape=[-1,6])",
    "flatten(x)",
    "squeeze(x)",
    "expand_dims(x, axes=[0,-1])",
    "broadcast_to(x, shape=[6,3,37])",
    "transpose(x)",
    "slice(x, starts=[1,-2], ends=[5,0], axes=[0,2], steps=[2,-3])",
    "dynamic_slice(x, gather(gather(i, 0), 2), lengths=[30], axes=[2])",
    "dynamic_update_slice(x, reshape(w, shape=[1,1,37]), gather(gather(i, 0), 2))",
    "concat(x, x, axis=2)",
    "pad(x, before=[0,1,2], after=[1,0,3], value=1)",
    "gather(x, i, axis=2)",
    "scatter(x, i, gather(w, i), axis=2)",
    "resize(x, size=[50])",
    "stop_gradient(x)",
    "forbid_gradient(x)",
    "size(x, axis=-1)",
    "add(i, extent(x, axis=-1))",
    "gather(x, dims(values=[2,-3,0]), axis=2)",
    "reduce_sum(x, axes=[2])",
    "reduce_mean(x, axes=[2])",
    "reduce_max(x, axes=[2])",
    "reduce_min(x, axes=[2], keepdims=true)",
    "reduce_prod(x, axes=[2])",
    "reduce_any(x, axes=[2])",
    "reduce_all(x, axes=[2])",
    "argmax(x, axis=2)",
    "argmin(x, axis=2, keepdims=true)",
    "reduce_sum(x, axes=[0])",
    "reduce_max(x, axes=[0])",
    "argmin(x, axis=0)",
};
static const char *const of_numbers[] = {
    "softmax(x)",          "log_softmax(x)",
    "layer_norm(x, w, w)", "rms_norm(x, w, eps=0.001)",
    "matmul(x, w)",        "scatter_add(x, i, gather(w, i), axis=2)"};
static const char *const of_floats[] = {"bare(x)", "dropout(x, 1, 2, rate=0.3, stream=3)",
                                        "random_uniform(1, 2, shape=[6,37], stream=3)"};
static const char generated[] = "iota(shape=[5,9], axis=1, dtype=%s)";

static bool calls(const char *expression, const char *op) {
    return strstr(text_of(" %s", expression), text_of(" %s(", op)) != NULL;
}

bool shaped_tests_cover(const char *op) {
    bool covered = calls(generated, op);
    for (int i = 0; i < COUNT(of_any_type); i++) {
        covered |= calls(of_any_type[i], op);
    }
    for (int i = 0; i < COUNT(of_numbers); i++) {
        covered |= calls(of_numbers[i], op);
    }
    for (int i = 0; i < COUNT(of_floats); i++) {
        covered |= calls(of_floats[i], op);
    }
    return covered;
}

static void shaped_ops_take_the_type(void **state) {
    fg_dtype dtype = *(const fg_dtype *)*state;
    const char *type = fg_dtype_name(dtype);
    Text text = {.arena = test_arena()};
    for (int i = 0; i < COUNT(of_any_type); i++) {
        add_output(&text, of_any_type[i]);
    }
    if (dtype != FG_BOOL) {
        for (int i = 0; i < COUNT(of_numbers); i++) {
            add_output(&text, of_numbers[i]);
        }
        add_output(&text, text_of(generated, type));
    }
    for (int i = 0; fgi_is_float(dtype) && i < COUNT(of_floats); i++) {
        add_output(&text, of_floats[i]);
    }
    const char *indices = fgi_is_integer(dtype) ? type : "i32";
    Script *script =
        script_with_inputs(text_of("x %s[6,1,37]; w %s[37]; i %s[2,3] 0 36 5 5 %s 20", type, type,
                                   indices, fgi_is_unsigned(dtype) ? "1" : "-37"),
                           fgi_text(&text));
    Random random = {dtype};
    fill_uniform(input_of(script, "x"), &random, fgi_is_unsigned(dtype) ? 1 : -3, 4);
    fill_uniform(input_of(script, "w"), &random, 0, 3);
    check_against_reference(script);
    /* Long runs leave rows with a NaN, an infinity, both or neither. */
    for (int repeat = 1; repeat <= 9; repeat += 8) {
        fill_special(input_of(script, "x"), &random, repeat);
        check_against_reference(script);
    }
}

typedef struct Reduction {
    const char *name;
    const char *x;
    const char *axes; /* if it is one axis, the arg ops and softmax run too */
    bool always;      /* also in a quick run */
} Reduction;

static const Reduction reductions[] = {
    {"rows_of_2", "f32[501,2]", "1", true},
    {"rows_of_3", "i32[1001,3]", "1", false},
    {"rows_of_17", "f16[67,17]", "1", false},
    {"rows_of_64", "f32[33,64]", "1", false},
    {"rows_of_129", "f64[9,129]", "1", false},
    {"rows_of_1000", "bf16[11,1000]", "1", false},
    {"rows_of_1031", "f32[5,1031]", "1", true},
    {"rows_of_4096", "f32[3,4096]", "1", false},
    {"rows_of_16385", "f16[3,16385]", "1", false},
    {"few_long_rows", "f32[3,70000]", "1", false},
    {"one_long_odd_row", "f32[1,300007]", "1", false},
    {"rows_of_4", "f16[301,4]", "1", false},
    {"rows_of_5", "u8[333,5]", "1", false},
    {"rows_of_6", "f64[101,6]", "1", false},
    {"rows_of_7", "f32[99,7]", "1", true},
    {"rows_of_10", "i8[70,10]", "1", false},
    {"rows_of_100", "f32[9,100]", "1", true},
    {"rows_too_long_for_the_stack", "f32[130,16411]", "1", false},
    {"three_channels", "f32[4,3,77]", "1", false},
    {"six_columns", "f64[301,6]", "0", true},
    {"columns", "f32[130,256]", "0", true},
    {"odd_columns", "bf16[257,131]", "0", false},
    {"short_wide_columns", "i8[3,5003]", "0", false},
    {"long_narrow_columns", "f32[40001,3]", "0", false},
    {"a_middle_axis", "f32[5,67,24]", "1", true},
    {"a_middle_axis_before_a_short_one", "u16[7,300,2]", "1", false},
    {"an_axis_of_extent_1", "f32[40,1,5]", "1", false},
    {"the_last_two_axes", "f32[6,9,13]", "1,2", false},
    {"the_outer_and_inner_axes", "f32[12,7,33]", "0,2", true},
    {"alternate_axes", "i64[3,5,4,7,6]", "3,1", false},
    {"everything", "f32[317,331]", "0,1", true},
    {"everything_in_f16", "f16[9,11,13]", "0,1,2", false},
};

static void reductions_agree_with_the_reference(void **state) {
    const Reduction *row = *state;
    Text text = {.arena = test_arena()};
    static const char *const ops[] = {"sum", "mean", "max", "min", "any"};
    for (int i = 0; i < COUNT(ops); i++) {
        add_output(&text, text_of("reduce_%s(x, axes=[%s])", ops[i], row->axes));
    }
    Array x = array_of(row->x);
    if (!strchr(row->axes, ',')) {
        add_output(&text, text_of("argmax(x, axis=%s)", row->axes));
        add_output(&text, text_of("softmax(x, axis=%s)", row->axes));
        add_output(&text, text_of("log_softmax(x, axis=%s)", row->axes));
    }
    if (x.shape.rank == 2 && strcmp(row->axes, "1") == 0) {
        add_output(&text, "layer_norm(x)");
        add_output(&text, "rms_norm(x)");
    }
    Script *script = script_with_inputs(text_of("x %s", row->x), fgi_text(&text));
    /* Values of one sign make a dropped or doubled element show in a sum. */
    randomise_inputs(script, 1, 0.5, fgi_is_float(x.dtype) ? 1.5 : 100);
    check_against_reference(script);
    randomise_inputs(script, 2, -8, 8);
    check_against_reference(script);
}

typedef struct Movement {
    const char *name;
    const char *inputs;
    const char *expressions[6];
} Movement;

static const Movement movements[] = {
    {"transposes_of_whole_tiles",
     "a f32[64,96]; b f16[128,64]; c i8[64,128]; d f64[32,64]",
     {"transpose(a)", "transpose(b)", "transpose(c)", "transpose(d)"}},
    {"transposes_of_ragged_tiles",
     "a f32[33,131]; b bf16[67,129]; c bool[101,37]; d i64[31,65]",
     {"transpose(a)", "transpose(b)", "transpose(c)", "transpose(d)"}},
    {"transposes_of_thin_tensors",
     "a f32[1001,2]; b f32[3,777]; c u16[1,50]",
     {"transpose(a)", "transpose(b)", "transpose(c)"}},
    {"images_between_channels_first_and_last",
     "a f32[2,13,11,3]; b u8[2,3,19,23]; c f16[301,4]; d f64[6,99]",
     {"transpose(a, perm=[0,3,1,2])", "transpose(b, perm=[0,2,3,1])", "transpose(c)",
      "transpose(d)", "cast(transpose(b, perm=[0,2,3,1]), to=f32)"}},
    {"broadcasts_over_a_short_last_axis",
     "a f32[201,3]; b f32[3]; c f32[201,1]; d i16[5,33,7]; e i16[5,1,7]; f i8[401,5]; g i8[5]",
     {"add(mul(a, b), c)", "sub(d, e)", "add(f, g)", "concat(c, a, c, axis=1)",
      "pad(a, before=[0,1], after=[1,2], value=9)"}},
    {"one_of_several_interleaved_streams",
     "a f32[1000]; b u8[2001]; c f64[9,80]",
     {"slice(a, starts=[1], ends=[1000], steps=[2])",
      "slice(a, starts=[0], ends=[1000], steps=[3])",
      "slice(b, starts=[2], ends=[2001], steps=[3])",
      "slice(b, starts=[8], ends=[2001], steps=[8])",
      "slice(c, starts=[5], ends=[80], axes=[1], steps=[6])",
      "slice(b, starts=[-1], ends=[-9999], steps=[-1])"}},
    {"transposes_of_several_axes",
     "a f32[5,40,36]; b f16[3,4,35,8]",
     {"transpose(a, perm=[0,2,1])", "transpose(a, perm=[1,0,2])", "transpose(a, perm=[2,0,1])",
      "transpose(b, perm=[0,2,1,3])", "transpose(b)"}},
    {"transposes_among_other_ops",
     "a f32[70,70]; b f32[70,70]",
     {"add(a, transpose(a))", "transpose(mul(a, b))", "reduce_max(transpose(a), axes=[1])",
      "transpose(reshape(transpose(b), shape=[49,100]))"}},
    {"slices_with_steps",
     "a f32[19,64]; b i8[1000]",
     {"slice(a, starts=[4], ends=[36], axes=[1])", "slice(a, starts=[1], ends=[33], axes=[-1])",
      "slice(a, starts=[1,0], ends=[19,64], steps=[3,2])",
      "slice(a, starts=[-1,-1], ends=[-99,-99], steps=[-1,-1])",
      "slice(b, starts=[3], ends=[999], steps=[7])", "slice(b, starts=[17], ends=[18])"}},
    {"concats_on_every_axis",
     "a f32[6,16]; b f32[6,5]; c f32[1,16]; d f16[6,3]; e f32[6,0]",
     {"concat(a, a, axis=1)", "concat(b, a, e, b, axis=-1)", "concat(a, c, a)",
      "concat(a, d, axis=1)", "concat(concat(a, c), concat(c, a), axis=1)",
      "reduce_min(concat(a, b, axis=1), axes=[1])"}},
    {"pads_on_every_side",
     "a f32[7,16]; b i16[3,4,5]",
     {"pad(a, before=[0,4], after=[0,4])", "pad(a, before=[2,1], after=[3,0], value=-inf)",
      "pad(b, before=[1,0,2], after=[0,3,1], value=-7)",
      "pad(pad(a, before=[1,1], after=[0,0], value=1), before=[1,0], after=[1,2], value=2)",
      "reduce_max(pad(a, before=[0,3], after=[1,0], value=nan), axes=[0])"}},
    {"gathers_on_every_axis",
     "a f32[9,32]; b i8[4,9,5]; i i64[5] 8 0 -9 3 3; j u8[2,2] 1 0 2 1; k i32[] -1",
     {"gather(a, i)", "gather(a, i, axis=1)", "gather(b, j, axis=1)", "gather(b, k, axis=-1)",
      "gather(a, gather(i, j))", "reduce_max(gather(transpose(a), i, axis=1), axes=[0])"}},
};

static void movement_agrees_with_the_reference(void **state) {
    const Movement *row = *state;
    Text text = {.arena = test_arena()};
    for (int i = 0; i < COUNT(row->expressions) && row->expressions[i]; i++) {
        add_output(&text, row->expressions[i]);
    }
    Script *script = script_with_inputs(row->inputs, fgi_text(&text));
    Random random = {0};
    Arrays given = parse_arrays(row->inputs);
    for (int i = 0; i < given.count; i++) {
        if (!given.items[i].data) {
            fill_uniform(input_of(script, given.items[i].name), &random, -120, 120);
        }
    }
    check_against_reference(script);
    if (!quick()) {
        script->misaligned = true;
        script->settings = "index_bits=64";
        check_against_reference(script);
    }
}

void add_shaped_tests(void) {
    add_for_types("reductions_and_movement_of", shaped_ops_take_the_type, FG_BOOL);
    for (const Reduction *row = reductions; row < reductions + COUNT(reductions); row++) {
        if (row->always || !quick()) {
            add_test(text_of("reducing_%s", row->name), reductions_agree_with_the_reference, row);
        }
    }
    ADD_TABLE(movement_agrees_with_the_reference, movements);
}
