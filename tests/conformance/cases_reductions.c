/* Reductions and movement: mistakes that fusion compilers have shipped, and graphs that must be one
 * kernel. */
#include "cases.h"

#include <math.h>

static const Case mistakes[] = {
    {"an_edge_around_a_reduction_makes_no_cycle", "x f32[300,70]",
     "a = floor(mul(x, 4))\nb = abs(a)\nc = reduce_sum(b)\noutput d = add(a, c), b", .want = NULL},
    {"an_edge_around_a_gather_makes_no_cycle", "x f32[4] 1 2 3 4; i i32[4] 3 2 1 0",
     "a = mul(x, 2)\nb = add(a, 1)\nc = gather(b, i)\noutput a, b, d = add(a, c)",
     .want = "a f32[4] 2 4 6 8; b f32[4] 3 5 7 9; d f32[4] 11"},
    {"a_long_concat_is_whole_before_any_reader_runs", "x i32[2] 1 2",
     "s = add(x, reduce_max(x))\nt = add(s, reduce_min(slice(s, starts=[1], ends=[2])))\n"
     "c = concat(x, s, t, x, x, x, x, x, t, axis=0)\n"
     "output a = slice(c, starts=[2], ends=[6]), b = slice(c, starts=[15], ends=[18])",
     .want = "a i32[4] 3 4 7 8; b i32[3] 2 7 8"},
    {"padding_is_not_passed_through_the_producer", "x f32[2] 0",
     "output y = pad(exp(x), before=[0], after=[1])", "y f32[3] 1 1 0", .kernels = 1},
    {"another_reader_does_not_part_two_reductions_of_the_same_rows", "x f32[600,1024]",
     "output a = reduce_min(x, axes=[1]), t = transpose(x), b = reduce_max(x, axes=[1])",
     .kernels = 2},
    {"sums_of_empty_tensors", "a f32[3,4,0,5]; b f32[5,0]",
     "output y = reduce_sum(a, axes=[1]), z = reduce_sum(b, axes=[1])",
     .want = "y f32[3,0,5]; z f32[5] 0"},
    {"an_outer_product_is_not_stored", "a f32[600,1]; b f32[500]",
     "output y = reduce_sum(exp(neg(squared_difference(a, b))), axes=[1])", .tolerance = 4e-6,
     .most_scratch = 600 * 4 * 16},
    {"an_f16_mean_accumulates_in_f32", "x f16[3] 40000", "output y = reduce_mean(x)",
     .want = "y f16[] 40000"},
    {"layer_norm_survives_a_large_mean", "x f32[4] 2000 2000.5 2001 2001.5",
     "output y = layer_norm(x)", "y f32[4] -1.3416 -0.4472 0.4472 1.3416", .tolerance = 1e-4},
    {"argmax_takes_the_first", "a f32[4] 2 4 3 4; b f32[2] nan 4.6",
     "output y = argmax(a, axis=0), z = argmax(b, axis=0)", .want = "y i64[] 1; z i64[] 0"},
};

static const Case single_kernels[] = {
    {"residual_and_norm", "x f32[12,320]; r f32[12,320]; w f32[320]; b f32[320]",
     "h = add(x, r)\noutput h, y = layer_norm(h, w, b)", .tolerance = 4e-6, .kernels = 1,
     .unfused_kernels = 2},
    {"softmax_under_a_mask", "x f32[2,6,200]; keep bool[6,200]",
     "output y = softmax(where(keep, mul(x, 0.125), -inf))", .tolerance = 4e-6, .kernels = 1,
     .unfused_kernels = 3},
    {"cross_entropy", "x f32[6,100]; label i64[6,1] 0 99 17 42 3 64",
     "hot = equal(iota(shape=[6,100], axis=1), label)\n"
     "output loss = neg(reduce_sum(where(hot, log_softmax(x), 0), axes=[1]))",
     .tolerance = 4e-6, .kernels = 1},
    {"a_norm_written_out", "x f32[7,333]; w f32[333]",
     "d = sub(x, reduce_mean(x, axes=[-1], keepdims=true))\n"
     "v = reduce_mean(square(d), axes=[-1], keepdims=true)\n"
     "output y = mul(div(d, sqrt(add(v, 1e-5))), w)",
     .tolerance = 4e-6, .kernels = 1},
    {"rotary_embedding", "x f32[3,10,64]; c f32[10,64]; s f32[10,64]",
     "low = slice(x, starts=[0], ends=[32], axes=[2])\n"
     "high = slice(x, starts=[32], ends=[64], axes=[2])\n"
     "output y = add(mul(x, c), mul(concat(neg(high), low, axis=2), s))",
     .kernels = 1},
    {"five_point_stencil", "x f32[30,50]",
     "p = pad(x, before=[1,1], after=[1,1])\n"
     "up = slice(p, starts=[0,1], ends=[30,51])\ndown = slice(p, starts=[2,1], ends=[32,51])\n"
     "left = slice(p, starts=[1,0], ends=[31,50])\nright = slice(p, starts=[1,2], ends=[31,52])\n"
     "output y = sub(add(add(up, down), add(left, right)), mul(x, 4))",
     .kernels = 1},
    {"embedding_lookup_with_its_norm", "table f32[50,96]; ids i32[2,3] 0 49 -1 7 7 20; w f32[96]",
     "output y = rms_norm(gather(table, ids), w)", .tolerance = 4e-6, .kernels = 1},
    {"tiles_end_with_a_broadcast", "x f32[19,5,37,2]; b f32[2,37,1,19]",
     "output y = add(transpose(x), b)", .kernels = 1},
    {"a_long_row_has_edges_in_some_stretches", "x u8[64,2047]; y u8[64,1790]",
     "output z = pad(concat(x, y, axis=1), before=[0,257], after=[0,300], value=7)",
     .tolerance = 0},
    {"argmax_of_a_sum", "x f32[9,257]; b f32[257]", "output y = argmax(add(x, b), axis=-1)",
     .kernels = 1},
};

static void a_broadcast_is_reshaped_and_transposed(void **state) {
    (void)state;
    Script *script = script_with_inputs(
        "x f32[10240,1,2]", "b = reshape(broadcast_to(x, shape=[10240,3,2]), shape=[10240,2,3])\n"
                            "output y = reshape(transpose(b, perm=[1,0,2]), shape=[20480,3])");
    Arrays want = parse_arrays("y f32[20480,3] 0");
    const Array *x = input_of(script, "x");
    for (int64_t i = 0; i < want.items[0].count; i++) {
        int64_t row = i / 3 % 10240;
        int64_t within_row = i / 3 / 10240 * 3 + i % 3;
        set_real(&want.items[0], i, real_at(x, row * 2 + within_row % 2));
    }
    check_script(script, want, &(Case){0});
}

static void a_parameter_takes_its_own_transpose(void **state) {
    (void)state;
    int count = simulator() || quick() ? 4000 : 80000;
    Script *script = read_script(
        text_of("p = parameter f32[%d,5,5]\nassign(p, transpose(p, perm=[0,2,1]))", count), NULL);
    const Array *before = input_of(script, "p");
    Array want = new_array("p", FG_F32, before->shape);
    for (int64_t i = 0; i < want.count; i++) {
        set_real(&want, i, real_at(before, i / 25 * 25 + i % 5 * 5 + i / 5 % 5));
    }
    check_script(script, (Arrays){&want, 1, 1}, &(Case){0});
    script->misaligned = true; /* wrapped memory, which cannot be swapped for other storage */
    expect_results(run_script(device(), script, FUSED).results, (Arrays){&want, 1, 1}, 0);
}

static void many_small_tensors_concatenate(void **state) {
    (void)state;
    enum { TENSORS = 300, ELEMENTS = 16 };
    Text text = {.arena = test_arena()};
    for (int i = 0; i < TENSORS; i++) {
        fgi_text_add(&text, "x%d = input f32[1,4,4]\n", i);
    }
    fgi_text_add(&text, "output y = concat(");
    for (int i = 0; i < TENSORS; i++) {
        fgi_text_add(&text, "x%d, ", i);
    }
    Script *script = read_script(text_of("%saxis=0)", fgi_text(&text)), NULL);
    script->settings = "index_bits=64";
    Array want = new_array("y", FG_F32, (Shape){DIMS(TENSORS, 4, 4)});
    for (int64_t i = 0; i < want.count; i++) {
        set_real(&want, i, real_at(&script->inputs.items[i / ELEMENTS], i % ELEMENTS));
    }
    check_script(script, (Arrays){&want, 1, 1}, &(Case){0});
}

static void a_long_mean_with_wide_indices_is_accurate(void **state) {
    (void)state;
    Script *script = script_with_inputs("x f32[524288]", "output y = reduce_mean(x)");
    randomise_inputs(script, 1, 0, 1);
    script->settings = "index_bits=64";
    const Array *x = input_of(script, "x");
    double sum = 0;
    for (int64_t i = 0; i < x->count; i++) {
        sum += real_at(x, i);
    }
    Arrays want = parse_arrays(text_of("y f32[] %.17g", sum / (double)x->count));
    check_script(script, want, &(Case){.tolerance = 5e-7});
}

static void softmax_finds_one_finite_element_at_the_end(void **state) {
    (void)state;
    Script *script = script_with_inputs("x f32[100001] -inf", "output y = softmax(x)");
    set_real(input_of(script, "x"), 100000, 0);
    Arrays want = parse_arrays("y f32[100001] 0");
    set_real(&want.items[0], 100000, 1);
    check_script(script, want, &(Case){0});
}

static void the_first_nan_of_a_long_row_wins(void **state) {
    (void)state;
    Script *script = script_with_inputs(
        "x f32[2,70001] 1", "output y = argmax(x, axis=1), z = reduce_min(x, axes=[1])");
    Array *x = input_of(script, "x");
    set_real(x, 40003, NAN);
    set_real(x, 69000, NAN);
    set_real(x, 70001 + 33333, 2);
    set_real(x, 70001 + 70000, 2);
    check_script(script, parse_arrays("y i64[2] 40003 33333; z f32[2] nan 1"), &(Case){0});
}

static void the_last_chunk_of_a_long_column_can_win(void **state) {
    (void)state;
    Script *script = script_with_inputs("x f64[2,4099,3] 1", "output y = argmin(x, axis=1)");
    Array *x = input_of(script, "x");
    set_real(x, 4098LL * 3, 0);
    set_real(x, 128 * 3 + 1, -INFINITY);
    set_real(x, 127 * 3 + 1, -INFINITY);
    set_real(x, (4099LL + 4096) * 3 + 2, -0.5);
    check_script(script, parse_arrays("y i64[2,3] 4098 127 0  0 0 4096"), &(Case){0});
}

/* `a20` has as many loads as may be, and gains one when `c9` is stored to make `b` smaller. */
static void a_full_expression_survives_a_later_cut_beneath_it(void **state) {
    (void)state;
    Text text = {.arena = test_arena()};
    fgi_text_add(&text, "d0 = iota(shape=[4], axis=0, dtype=f32)\nc0 = add(d0, 0.5)\n");
    for (int i = 0; i < 9; i++) {
        fgi_text_add(&text, "c%d = sin(c%d)\nd%d = sin(d%d)\n", i + 1, i, i + 1, i);
    }
    fgi_text_add(&text, "a0 = neg(c9)\n");
    for (int i = 0; i < 20; i++) {
        fgi_text_add(&text, "x%d = input f32[4,16]\na%d = add(a%d, reduce_max(x%d, axes=[1]))\n", i,
                     i + 1, i, i);
    }
    Script *script = read_script(text_of("%soutput a20, b = add(c9, d9)", fgi_text(&text)), NULL);
    expect_results(run_script(device(), script, FUSED).results,
                   run_script(reference(), script, FUSED).results, 1e-5);
}

void add_reduction_cases(void) {
    ADD_TABLE(check_case, mistakes);
    ADD_TABLE(check_case, single_kernels);
    ADD_TEST(a_broadcast_is_reshaped_and_transposed);
    ADD_TEST(a_parameter_takes_its_own_transpose);
    ADD_TEST(a_full_expression_survives_a_later_cut_beneath_it);
    ADD_TEST(many_small_tensors_concatenate);
    ADD_TEST(a_long_mean_with_wide_indices_is_accurate);
    ADD_TEST(softmax_finds_one_finite_element_at_the_end);
    ADD_TEST(the_first_nan_of_a_long_row_wins);
    ADD_TEST(the_last_chunk_of_a_long_column_can_win);
}
