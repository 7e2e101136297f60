/* Tensors too large for the simulator or a sanitizer. Each test needs under 3 GB. */
#include "support/script.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void a_broadcast_past_2_to_the_31_repeats_every_row(void **state) {
    (void)state;
    enum { ROWS = 522, LENGTH = 4194304 };
    Script *script =
        script_with_inputs("x i8[4194304]", "output y = broadcast_to(x, shape=[522,4194304])");
    randomise_inputs(script, 1, -128, 128);
    fg_program *program = compile_script(device(), script, NULL);
    bind_inputs(device(), program, script);
    MUST(fg_program_run(program, &failure));
    MUST(fg_program_wait(program, &failure));
    fg_tensor *y = MUST(fg_program_output(program, "y", &failure));
    assert_int_equal(fg_tensor_count(y), (int64_t)ROWS * LENGTH);

    Array got = new_array("a row", FG_I8, (Shape){DIMS(LENGTH)});
    for (size_t row = 0; row < ROWS; row++) {
        set_stage(text_of("row %zu", row));
        char *start = (char *)fg_tensor_data(y) + row * LENGTH;
        fg_tensor *view = own_tensor(MUST(
            fg_tensor_wrap(device(), FG_I8, DIMS(LENGTH), start, fg_tensor_memory(y), &failure)));
        MUST(fg_tensor_read(view, got.data, got.bytes, &failure));
        expect_same(&got, input_of(script, "x"));
    }
}

static void a_reduction_past_2_to_the_31_sees_every_element(void **state) {
    (void)state;
    fg_program *program = compile_text(device(),
                                       "row = input i8[4194304]\ncolumn = input i8[522,1]\n"
                                       "output y = reduce_sum(add(row, column))",
                                       NULL);
    Array column = array_of("i8[522,1] 0");
    set_real(&column, 521, 100);
    MUST(fg_program_bind(program, "row", tensor_of("i8[4194304] 1"), &failure));
    MUST(fg_program_bind(program, "column", tensor_from(device(), &column), &failure));
    MUST(fg_program_run(program, &failure));
    expect_output(program, "y", text_of("i64[] %" PRId64, (int64_t)4194304 * (522 + 100)));
}

static void six_thousand_tensors_concatenate(void **state) {
    (void)state;
    enum { TENSORS = 6000, ELEMENTS = 28 * 28 };
    fg_graph *g = own_graph(MUST(fg_graph_create(device(), NULL, &failure)));
    fg_value **parts = FGI_NEW(test_arena(), fg_value *, TENSORS);
    for (int i = 0; i < TENSORS; i++) {
        parts[i] = fg_input(g, text_of("x%d", i), FG_F32, DIMS(1, 28, 28));
    }
    fg_output(g, "y", fg_concat(g, TENSORS, parts, 0));
    fg_program *program = own_program(MUST(fg_compile(g, NULL, &failure)));

    Array want = new_array("y", FG_F32, (Shape){DIMS(TENSORS, 28, 28)});
    fill_uniform(&want, &(Random){0}, -1, 1);
    for (int i = 0; i < TENSORS; i++) {
        const float *part = (float *)want.data + (size_t)i * ELEMENTS;
        fg_tensor *tensor =
            own_tensor(MUST(fg_tensor_create(device(), FG_F32, DIMS(1, 28, 28), part, &failure)));
        MUST(fg_program_bind(program, text_of("x%d", i), tensor, &failure));
    }
    MUST(fg_program_run(program, &failure));
    Array got = read_tensor("y", MUST(fg_program_output(program, "y", &failure)));
    expect_same(&got, &want);
}

static void a_mean_of_2_to_the_28_values_is_accurate_on_one_thread(void **state) {
    (void)state;
    Array x = new_array("x", FG_F32, (Shape){DIMS(1 << 28)});
    float *values = x.data;
    Random random = {0};
    double sum = 0;
    for (int64_t i = 0; i < x.count; i += 2) {
        uint64_t bits = random_bits(&random);
        values[i] = (float)(bits >> 40) * 0x1p-24F;
        values[i + 1] = (float)(bits & 0xFFFFFF) * 0x1p-24F;
        sum += (double)values[i] + values[i + 1];
    }
    fg_context *context = open_context("threads=1");
    fg_program *program =
        compile_text(context, "x = input f32[268435456]\noutput y = reduce_mean(x)", NULL);
    fg_tensor *tensor = own_tensor(
        MUST(fg_tensor_wrap(context, FG_F32, DIMS(1 << 28), values, FG_MEMORY_HOST, &failure)));
    MUST(fg_program_call(program, 1, (const char *[]){"x"}, &tensor, &failure));
    Array mean = read_tensor("y", MUST(fg_program_output(program, "y", &failure)));
    double want = sum / (double)x.count;
    EXPECT(fabs(real_at(&mean, 0) - want) <= 1e-6, "the mean is %.9f, but should be %.9f",
           real_at(&mean, 0), want);
}

static void a_row_of_millions_is_normalised(void **state) {
    (void)state;
    Script *script = script_with_inputs("x f32[2,3000017]", "output y = softmax(x)");
    Outcome want = run_script(reference(), script, FUSED);
    expect_results(run_script(device(), script, FUSED).results, want.results, 4e-6);
}

static void a_kernel_without_avx_still_streams(void **state) {
    (void)state;
#if defined(__x86_64__)
    Script *script = script_with_inputs("x f32[2097152] 3", "output y = neg(x)");
    Outcome got = run_script(open_context("threads=1 vector_bits=128"), script, FUSED);
    expect_results(got.results, parse_arrays("y f32[2097152] -3"), 0);
#else
    skip_test("only x86 has streaming stores");
#endif
}

static void a_scatter_reaches_rows_past_2_to_the_31(void **state) {
    (void)state;
    /* 40 updates take one launch, and 2000 are sorted first. Each row gets 4. */
    static const int counts[] = {40, 2000};
    for (int i = 0; i < COUNT(counts); i++) {
        const char *text = text_of("p = parameter u8[2200000000] = 1\n"
                                   "n = mod(iota(shape=[%d], axis=0, dtype=i64), %d)\n"
                                   "i = sub(2199999999, mul(n, 4000000))\n"
                                   "q = scatter_add(p, i, 2)\nassign(p, q)\n"
                                   "output y = gather(q, i), z = gather(q, sub(i, 1))",
                                   counts[i], counts[i] / 4);
        fg_program *program = compile_text(device(), text, NULL);
        MUST(fg_program_run(program, &failure));
        expect_output(program, "y", text_of("u8[%d] 9", counts[i]));
        expect_output(program, "z", text_of("u8[%d] 1", counts[i]));
        release_test_memory();
    }
}

static void a_million_scalars_are_scattered_in_order(void **state) {
    (void)state;
    Script *script = script_with_inputs("x f32[5000000]; i i32[1000003]; u f32[1000003]",
                                        "output y = scatter(x, i, u), z = scatter_add(x, i, u)");
    fill_uniform(input_of(script, "i"), &(Random){0}, -200000, 200000);
    Outcome want = run_script(reference(), script, FUSED);
    expect_results(run_script(device(), script, FUSED).results, want.results, 0);
}

/* Only tensors of 2^17 elements or more are reordered, nested or written in pieces. The elements
 * are small whole numbers, so that every order of a sum has the same bits. */
static void large_tensors_are_rearranged_without_a_change(void **state) {
    (void)state;
    Script *script = script_with_inputs(
        "x i8[45,101,30]; y i8[30,101,45]; w i8[101,1]; i i8[1515]",
        "a = cast(x, to=f32)\nb = cast(y, to=f32)\nc = cast(w, to=f32)\n"
        "t = pad(mul(transpose(a, perm=[2,1,0]), c), before=[0,1,2], after=[1,0,0], value=3)\n"
        "output moved = reduce_min(sub(t, reduce_max(t, axes=[2], keepdims=true)), axes=[0])\n"
        "output mixed = reduce_sum(mul(a, transpose(b)), axes=[2])\n"
        "output nested = reduce_sum(add(a, c)), outer = reduce_max(add(b, c), axes=[0,2])\n"
        "output pieces = concat(x, transpose(y), axis=2)\n"
        "rows = reshape(a, shape=[90,303,5])\n"
        "output unrolled = reduce_sum(mul(rows, slice(rows, starts=[0], ends=[1], axes=[2])), "
        "axes=[0])\n"
        "output scattered = scatter_add(cast(slice(y, starts=[0,0], ends=[9,3], axes=[0,2]), "
        "to=f16), i, cast(reshape(slice(x, starts=[0], ends=[9], axes=[2]), shape=[9,1515,3]), "
        "to=f16), axis=1)");
    randomise_inputs(script, 1, -9, 9);
    expect_results(run_script(device(), script, FUSED).results,
                   run_script(reference(), script, FUSED).results, 0);
}

static void needs_an_optimised_device(void **state) {
    (void)state;
    skip_test("large tensors run only on a CPU or a real GPU, and not in a quick run");
}

int main(int argc, char **argv) {
    start_suite();
    if (quick() || simulator() || device_is("reference")) {
        ADD_TEST(needs_an_optimised_device);
        return finish_suite(argc, argv);
    }
    ADD_TEST(a_broadcast_past_2_to_the_31_repeats_every_row);
    ADD_TEST(a_reduction_past_2_to_the_31_sees_every_element);
    ADD_TEST(six_thousand_tensors_concatenate);
    ADD_TEST(a_mean_of_2_to_the_28_values_is_accurate_on_one_thread);
    ADD_TEST(a_row_of_millions_is_normalised);
    ADD_TEST(a_kernel_without_avx_still_streams);
    ADD_TEST(a_scatter_reaches_rows_past_2_to_the_31);
    ADD_TEST(a_million_scalars_are_scattered_in_order);
    ADD_TEST(large_tensors_are_rearranged_without_a_change);
    return finish_suite(argc, argv);
}
