/* Each typed builder gives what fg_apply gives for its op. The builders know nothing of devices, so
 * these run eagerly on the reference interpreter. */
#include "ops.h"

#include <string.h>

typedef struct Builder {
    const char *op;
    fg_value *(*unary)(fg_graph *, fg_value *);
    fg_value *(*binary)(fg_graph *, fg_value *, fg_value *);
    fg_value *(*ternary)(fg_graph *, fg_value *, fg_value *, fg_value *);
    fg_value *(*reduction)(fg_graph *, fg_value *, int, const int64_t *, bool);
} Builder;

/* clang-format off */
#define UNARY(op) {#op, .unary = fg_##op}
#define BINARY(op) {#op, .binary = fg_##op}
#define TERNARY(op) {#op, .ternary = fg_##op}
#define REDUCTION(op) {#op, .reduction = fg_##op}

static const Builder builders[] = {
    UNARY(neg), UNARY(abs), UNARY(sign), UNARY(square), UNARY(sqrt), UNARY(rsqrt),
    UNARY(reciprocal), UNARY(exp), UNARY(expm1), UNARY(log), UNARY(log1p), UNARY(sin), UNARY(cos),
    UNARY(tan), UNARY(tanh), UNARY(erf), UNARY(floor), UNARY(ceil), UNARY(round), UNARY(trunc),
    UNARY(is_nan), UNARY(is_inf), UNARY(is_finite), UNARY(logical_not), UNARY(bitwise_not),
    UNARY(relu), UNARY(sigmoid), UNARY(silu), UNARY(softplus), UNARY(flatten),
    UNARY(stop_gradient), UNARY(forbid_gradient), UNARY(asin), UNARY(acos), UNARY(atan), UNARY(sinh), UNARY(cosh),
    UNARY(asinh), UNARY(acosh), UNARY(atanh),
    BINARY(relu_grad), BINARY(add), BINARY(sub), BINARY(mul), BINARY(div), BINARY(floor_div),
    BINARY(mod), BINARY(trunc_div), BINARY(fmod), BINARY(pow), BINARY(atan2), BINARY(maximum),
    BINARY(minimum), BINARY(squared_difference), BINARY(equal), BINARY(not_equal), BINARY(less),
    BINARY(less_equal), BINARY(greater), BINARY(greater_equal), BINARY(logical_and),
    BINARY(logical_or), BINARY(logical_xor), BINARY(bitwise_and), BINARY(bitwise_or),
    BINARY(bitwise_xor), BINARY(shift_left), BINARY(shift_right),
    TERNARY(where), TERNARY(clip),
    REDUCTION(reduce_sum), REDUCTION(reduce_mean), REDUCTION(reduce_max), REDUCTION(reduce_min),
    REDUCTION(reduce_prod), REDUCTION(reduce_any), REDUCTION(reduce_all),
};
/* clang-format on */

/* A value from a typed builder, and the same call for fg_apply. */
typedef struct Call {
    fg_value *built;
    const char *op;
    const char *attributes;
    fg_value *operands[5];
} Call;

typedef FGI_LIST(Call) Calls;

static fg_value *constant_of(fg_graph *g, Array array) {
    return fg_constant(g, array.dtype, array.shape.rank, array.shape.dims, array.data);
}

static void add_uniform_calls(Calls *calls, fg_graph *g, const Builder *builder) {
    bool integers = strstr(builder->op, "bitwise") || strstr(builder->op, "shift");
    fg_value *values[3];
    Random random = {0};
    for (int i = 0; i < 3; i++) {
        Array array = array_of(integers ? "i32[26,13,2] 0" : "f32[26,13,2] 0");
        fill_special(&array, &random, (int[]){1, SPECIAL_VALUES, 3}[i]);
        values[i] = constant_of(g, array);
    }
    fg_value *a = values[0];
    fg_value *b = values[1];
    const char *op = builder->op;
    Call call;
    if (builder->unary) {
        call = (Call){builder->unary(g, a), op, NULL, {a}};
    } else if (builder->binary) {
        call = (Call){builder->binary(g, a, b), op, NULL, {a, b}};
    } else if (builder->ternary) {
        call = (Call){builder->ternary(g, a, b, values[2]), op, NULL, {a, b, values[2]}};
    } else {
        call = (Call){builder->reduction(g, a, 0, NULL, false), op, NULL, {a}};
        FGI_PUSH(test_arena(), *calls, call);
        call = (Call){builder->reduction(g, a, DIMS(-1), true), op, "axes=[2], keepdims=true", {a}};
    }
    FGI_PUSH(test_arena(), *calls, call);
}

static fg_value *random_constant(fg_graph *g, const char *type) {
    Array array = array_of(text_of("%s 0", type));
    fill_uniform(&array, &(Random){(uint64_t)array.count}, 0.5, 2);
    return constant_of(g, array);
}

static void add_image_calls(Calls *calls, fg_graph *g) {
    fg_value *x = random_constant(g, "f32[2,4,7,4]");
    fg_value *w = random_constant(g, "f32[4,2,3,2]");
    fg_value *square = random_constant(g, "f32[4,4,3,1]");
    fg_value *b = random_constant(g, "f32[4]");
    fg_value *c = fg_neg(g, b);
    const fg_window window = {{2, 3}, {1, 2}, {1, 0}, {2, 3}, true};
    const int64_t kernel[] = {2, 3};
#define WINDOW "stride=[2,3], dilation=[1,2], padding=[1,0,2,3], channels_last=true"
    const Call made[] = {
        {fg_conv(g, x, square, NULL, 1, NULL), "conv", NULL, {x, square}},
        {fg_conv(g, x, w, b, 2, &window), "conv", "groups=2, " WINDOW, {x, w, b}},
        {fg_conv_transpose(g, x, w, NULL, 1, NULL, NULL), "conv_transpose", NULL, {x, w}},
        {fg_conv_transpose(g, x, w, b, 2, &window, (int64_t[]){1, 2}),
         "conv_transpose",
         "groups=2, output_padding=[1,2], " WINDOW,
         {x, w, b}},
        {fg_max_pool(g, x, kernel, NULL, false), "max_pool", "kernel=[2,3]", {x}},
        {fg_max_pool(g, x, kernel, &(fg_window){.stride = {1}}, true),
         "max_pool",
         "kernel=[2,3], stride=[1,3], ceil_mode=true",
         {x}},
        {fg_avg_pool(g, x, kernel, NULL, true, true),
         "avg_pool",
         "kernel=[2,3], ceil_mode=true",
         {x}},
        {fg_avg_pool(g, x, kernel, &window, false, false),
         "avg_pool",
         "kernel=[2,3], count_padding=false, " WINDOW,
         {x}},
        {fg_batch_norm(g, x, b, c, c, b, 0.5, true),
         "batch_norm",
         "eps=0.5, channels_last=true",
         {x, b, c, c, b}},
        {fg_batch_norm_training(g, x, b, c, 0.5, true, NULL, NULL),
         "batch_norm_training",
         "eps=0.5, channels_last=true",
         {x, b, c}},
        {fg_group_norm(g, x, b, c, 2, 0.5, true),
         "group_norm",
         "groups=2, eps=0.5, channels_last=true",
         {x, b, c}},
        {fg_group_norm(g, x, b, NULL, 1, 1e-5, false), "group_norm", "groups=1", {x, b}},
        {fg_group_norm(g, x, NULL, c, 4, 1e-5, false),
         "group_norm",
         "groups=4",
         {x, fg_int(g, 1), c}},
        {fg_group_norm(g, x, NULL, NULL, 2, 1e-5, false), "group_norm", "groups=2", {x}},
    };
#undef WINDOW
    for (int i = 0; i < COUNT(made); i++) {
        FGI_PUSH(test_arena(), *calls, made[i]);
    }
}

static void add_composite_calls(Calls *calls, fg_graph *g) {
    fg_value *x = random_constant(g, "f32[2,4]");
    fg_value *y = fg_neg(g, x);
    fg_value *at = constant_of(g, array_of("i32[4] 1 0 0 1"));
    fg_value *row = fg_reshape(g, at, DIMS(1, 4));
    fg_value *seed = fg_int(g, 5);
    fg_value *step = fg_int(g, 6);
    const Call made[] = {
        {fg_stack(g, 2, (fg_value *[]){x, y}, 1), "stack", "axis=1", {x, y}},
        {fg_split(g, x, 2, NULL, 1, NULL), "split", "sections=2, axis=1", {x}},
        {fg_split(g, x, 3, (int64_t[]){3, 4}, 1, NULL), "split", "indices=[3,4], axis=1", {x}},
        {fg_tile(g, x, DIMS(2, 3)), "tile", "reps=[2,3]", {x}},
        {fg_repeat(g, x, DIMS(2), 1), "repeat", "repeats=2, axis=1", {x}},
        {fg_flip(g, x, DIMS(1)), "flip", "axis=1", {x}},
        {fg_roll(g, x, DIMS(3), NULL), "roll", "shift=3", {x}},
        {fg_roll(g, x, DIMS(3), (int64_t[]){1}), "roll", "shift=3, axis=1", {x}},
        {fg_tril(g, x, 1), "tril", "k=1", {x}},
        {fg_triu(g, x, 1), "triu", "k=1", {x}},
        {fg_take_along_axis(g, x, row, 0), "take_along_axis", "axis=0", {x, row}},
        {fg_one_hot(g, at, 3, 0, FG_U8), "one_hot", "num_classes=3, axis=0, dtype=u8", {at}},
        {fg_var(g, x, DIMS(1), true, 1), "var", "axis=1, keepdims=true, correction=1", {x}},
        {fg_std(g, x, 0, NULL, false, 0), "std", NULL, {x}},
        {fg_logsumexp(g, x, DIMS(0), false), "logsumexp", "axis=0", {x}},
        {fg_cross_entropy(g, x, at, 0, FG_LOSS_SUM, 1),
         "cross_entropy",
         "axis=0, reduction=sum, ignore_index=1",
         {x, at}},
        {fg_einsum(g, "ij,kj", 2, (fg_value *[]){x, y}), "einsum", "equation=\"ij,kj\"", {x, y}},
        {fg_random_normal(g, seed, step, DIMS(3), 7, FG_F64),
         "random_normal",
         "shape=[3], stream=7, dtype=f64",
         {seed, step}},
        {fg_categorical(g, x, seed, step, 7, 0),
         "categorical",
         "stream=7, axis=0",
         {x, seed, step}},
    };
    for (int i = 0; i < COUNT(made); i++) {
        FGI_PUSH(test_arena(), *calls, made[i]);
    }
}

static Calls make_calls(fg_graph *g) {
    fg_value *x = constant_of(g, array_of("f32[2,1,3] 0.5 -1 3 2 7 -4"));
    fg_value *w = constant_of(g, array_of("f32[3] 1 2 3"));
    fg_value *b = constant_of(g, array_of("f32[3] -5 0 5"));
    fg_value *i = constant_of(g, array_of("i32[2] 2 0"));
    fg_value *u = constant_of(g, array_of("f32[2] 10 20"));
    fg_value *seed = constant_of(g, array_of("i64[] 5"));
    fg_value *step = constant_of(g, array_of("i32[] 6"));
    fg_value *one = constant_of(g, array_of("u8[] 1"));
    fg_value *rows = constant_of(g, array_of("f32[2,2] 1 -2 0.5 3"));
    fg_value *tall = fg_reshape(g, x, DIMS(1, 6, 1));
    fg_value *mask = NULL;
    fg_value *positive = fg_relu_v2(g, x, &mask);
    const int64_t before[] = {0, 1, 2};
    const int64_t after[] = {1, 0, 0};
    const Call special[] = {
        {fg_cast(g, x, FG_I8), "cast", "to=i8", {x}},
        {fg_gelu(g, x, false), "gelu", NULL, {x}},
        {fg_gelu(g, x, true), "gelu", "approximate=true", {x}},
        {positive, "relu_v2", NULL, {x}},
        {fg_relu_grad_v2(g, x, mask), "relu_grad_v2", NULL, {x, fg_result(g, positive, 1)}},
        {fg_reshape(g, x, DIMS(3, -1)), "reshape", "shape=[3,2]", {x}},
        {fg_squeeze(g, x, 0, NULL), "squeeze", NULL, {x}},
        {fg_squeeze(g, x, DIMS(1)), "squeeze", "axes=[1]", {x}},
        {fg_expand_dims(g, x, DIMS(0, 4)), "expand_dims", "axes=[0,4]", {x}},
        {fg_broadcast_to(g, x, DIMS(2, 4, 3)), "broadcast_to", "shape=[2,4,3]", {x}},
        {fg_transpose(g, x, 0, NULL), "transpose", NULL, {x}},
        {fg_transpose(g, x, DIMS(2, 0, 1)), "transpose", "perm=[2,0,1]", {x}},
        {fg_slice(g, x, DIMS(1), (int64_t[]){2}, NULL, NULL), "slice", "starts=[1], ends=[2]", {x}},
        {fg_slice(g, x, DIMS(0), (int64_t[]){3}, (int64_t[]){-1}, (int64_t[]){2}),
         "slice",
         "starts=[0], ends=[3], axes=[2], steps=[2]",
         {x}},
        {fg_dynamic_slice(g, x, 1, &one, (int64_t[]){2}, (int64_t[]){-1}),
         "dynamic_slice",
         "lengths=[2], axes=[2]",
         {x, one}},
        {fg_dynamic_update_slice(g, w, u, 1, &one, NULL),
         "dynamic_update_slice",
         NULL,
         {w, u, one}},
        {fg_concat(g, 2, (fg_value *[]){w, b}, -1), "concat", "axis=0", {w, b}},
        {fg_pad(g, x, 3, before, after, fg_float(g, 1.5)),
         "pad",
         "before=[0,1,2], after=[1,0,0], value=1.5",
         {x}},
        {fg_gather(g, x, i, 2), "gather", "axis=2", {x, i}},
        {fg_scatter(g, x, i, u, 2), "scatter", "axis=2", {x, i, u}},
        {fg_scatter_add(g, x, i, u, -1), "scatter_add", "axis=2", {x, i, u}},
        {fg_resize(g, x, DIMS(5), NULL, NULL), "resize", "size=[5]", {x}},
        {fg_resize(g, x, DIMS(5, 3), (int64_t[]){2, 0},
                   &(fg_resizing){.mode = FG_RESIZE_CUBIC, .align_corners = true}),
         "resize",
         "size=[5,3], axes=[2,0], mode=cubic, align_corners=true",
         {x}},
        {fg_resize(g, tall, 0, NULL, NULL,
                   &(fg_resizing){0.5, FG_RESIZE_LINEAR, false, true, true}),
         "resize",
         "scale_factor=0.5, mode=linear, antialias=true, channels_last=true",
         {tall}},
        {fg_matmul(g, x, w), "matmul", NULL, {x, w}},
        {fg_attention(g, rows, rows, rows, NULL, 0, true),
         "attention",
         "causal=true",
         {rows, rows, rows}},
        {fg_attention(g, rows, rows, rows, u, 0.25, false),
         "attention",
         "scale=0.25",
         {rows, rows, rows, u}},
        {fg_random_uniform(g, seed, step, DIMS(2, 3), 7, FG_F16),
         "random_uniform",
         "shape=[2,3], stream=7, dtype=f16",
         {seed, step}},
        {fg_dropout(g, x, seed, step, 0.25, 7), "dropout", "rate=0.25, stream=7", {x, seed, step}},
        {fg_iota(g, DIMS(2, 3), 1, FG_U8), "iota", "shape=[2,3], axis=1, dtype=u8", {NULL}},
        {fg_size(g, x, 2), "size", "axis=2", {x}},
        {fg_extent(g, x, 2), "extent", "axis=2", {x}},
        {fg_dims(g, DIMS(2, -3)), "dims", "values=[2,-3]", {NULL}},
        {fg_bare(g, x), "bare", NULL, {x}},
        {fg_argmax(g, x, 2, true), "argmax", "axis=2, keepdims=true", {x}},
        {fg_argmin(g, x, 0, false), "argmin", "axis=0", {x}},
        {fg_cumsum(g, x, 2, true, false), "cumsum", "axis=2, reverse=true", {x}},
        {fg_cumprod(g, x, 0, false, true), "cumprod", "axis=0, exclusive=true", {x}},
        {fg_sort(g, x, -1, true), "sort", "descending=true", {x}},
        {fg_argsort(g, x, 0, false), "argsort", "axis=0", {x}},
        {fg_top_k(g, x, 2, -1, false, NULL), "top_k", "k=2, largest=false", {x}},
        {fg_softmax(g, x, 0), "softmax", "axis=0", {x}},
        {fg_log_softmax(g, x, -1), "log_softmax", NULL, {x}},
        {fg_layer_norm(g, x, w, b, 0.5), "layer_norm", "eps=0.5", {x, w, b}},
        {fg_layer_norm(g, x, NULL, b, 1e-5),
         "layer_norm",
         NULL,
         {x, constant_of(g, array_of("f32[3] 1")), b}},
        {fg_layer_norm(g, x, NULL, NULL, 1e-5), "layer_norm", NULL, {x}},
        {fg_rms_norm(g, x, w, 0.5), "rms_norm", "eps=0.5", {x, w}},
        {fg_rms_norm(g, x, NULL, 1e-6), "rms_norm", NULL, {x}},
    };
    Calls calls = {0};
    for (int k = 0; k < COUNT(special); k++) {
        FGI_PUSH(test_arena(), calls, special[k]);
    }
    for (int k = 0; k < COUNT(builders); k++) {
        add_uniform_calls(&calls, g, &builders[k]);
    }
    add_image_calls(&calls, g);
    add_composite_calls(&calls, g);
    MUST(fg_graph_check(g, &failure));
    return calls;
}

bool builder_tests_cover(const char *op) {
    Calls calls = make_calls(own_graph(MUST(fg_graph_create(reference(), NULL, &failure))));
    for (int i = 0; i < calls.count; i++) {
        if (strcmp(calls.items[i].op, op) == 0) {
            return true;
        }
    }
    return false;
}

static void typed_builders_equal_fg_apply(void **state) {
    (void)state;
    fg_graph *g = own_graph(MUST(fg_graph_create(reference(), options_of("mode=eager"), &failure)));
    Calls calls = make_calls(g);
    for (const Call *call = calls.items; call < calls.items + calls.count; call++) {
        set_stage(text_of("%s(%s)", call->op, call->attributes ? call->attributes : ""));
        int count = 0;
        while (count < COUNT(call->operands) && call->operands[count]) {
            count++;
        }
        fg_value *applied = fg_apply(g, call->op, count, call->operands, call->attributes);
        Array want = read_tensor(call->op, MUST(fg_value_tensor(applied, &failure)));
        Array got = read_tensor(call->op, MUST(fg_value_tensor(call->built, &failure)));
        expect_same(&got, &want);
    }
}

static void batch_norm_training_stores_the_statistics(void **state) {
    (void)state;
    fg_graph *g = own_graph(MUST(fg_graph_create(reference(), options_of("mode=eager"), &failure)));
    fg_value *x = constant_of(g, array_of("f32[2,2] 1 2 3 6"));
    fg_value *mean = NULL;
    fg_value *variance = NULL;
    fg_batch_norm_training(g, x, fg_int(g, 1), fg_int(g, 0), 0, false, &mean, &variance);
    expect_tensor(MUST(fg_value_tensor(mean, &failure)), "f32[2] 2 4");
    expect_tensor(MUST(fg_value_tensor(variance, &failure)), "f32[2] 1 4");
}

static void top_k_stores_the_positions(void **state) {
    (void)state;
    fg_graph *g = own_graph(MUST(fg_graph_create(reference(), options_of("mode=eager"), &failure)));
    fg_value *positions = NULL;
    fg_top_k(g, constant_of(g, array_of("f32[4] 1 6 3 6")), 3, 0, true, &positions);
    expect_tensor(MUST(fg_value_tensor(positions, &failure)), "i64[3] 1 3 2");
}

static void expect_graph_error(fg_graph *g, fg_status status, const char *words) {
    REFUSED(fg_graph_check(g, &failure), status, words);
    fg_graph_clear_error(g);
}

static void split_stores_its_parts(void **state) {
    (void)state;
    fg_graph *g = own_graph(MUST(fg_graph_create(reference(), options_of("mode=eager"), &failure)));
    fg_value *x = constant_of(g, array_of("i32[4] 1 2 3 4"));
    fg_value *parts[3];
    assert_int_equal(fg_result_count(fg_split(g, x, 3, (int64_t[]){1, -1}, 0, parts)), 3);
    expect_tensor(MUST(fg_value_tensor(parts[1], &failure)), "i32[2] 2 3");
    expect_tensor(MUST(fg_value_tensor(parts[2], &failure)), "i32[1] 4");
    fg_split(g, x, 3, NULL, 0, parts);
    assert_int_equal(fg_result_count(parts[2]), 0);
    expect_graph_error(g, FG_ERROR_SHAPE, "axis 0 has extent 4");
    fg_einsum(g, NULL, 1, &x);
    expect_graph_error(g, FG_ERROR_ARGUMENT, "equation");
}

static void the_builders_of_windows_refuse_what_is_missing(void **state) {
    (void)state;
    fg_graph *g = own_graph(MUST(fg_graph_create(reference(), NULL, &failure)));
    fg_value *x = fg_input(g, "x", FG_F32, DIMS(1, 1, 4));
    const int64_t kernel[] = {2};
    fg_max_pool(g, x, NULL, NULL, false);
    expect_graph_error(g, FG_ERROR_ARGUMENT, "kernel|NULL");
    fg_conv(g, NULL, x, NULL, 1, NULL);
    expect_graph_error(g, FG_ERROR_ARGUMENT, "NULL");
    fg_avg_pool(g, fg_int(g, 1), kernel, NULL, false, false);
    expect_graph_error(g, FG_ERROR_SHAPE, "rank 0");
    fg_conv(g, x, x, NULL, 1, &(fg_window){.stride = {-1}});
    expect_graph_error(g, FG_ERROR_SHAPE, "stride[0] is -1");
    fg_value *mean = NULL;
    fg_batch_norm_training(g, x, x, x, 0, false, &mean, NULL);
    fg_neg(g, mean);
    expect_graph_error(g, FG_ERROR_SHAPE, "the weight has shape");
}

void add_builder_tests(void) {
    ADD_TEST(batch_norm_training_stores_the_statistics);
    ADD_TEST(top_k_stores_the_positions);
    ADD_TEST(the_builders_of_windows_refuse_what_is_missing);
    ADD_TEST(split_stores_its_parts);
    ADD_TEST(typed_builders_equal_fg_apply);
}
