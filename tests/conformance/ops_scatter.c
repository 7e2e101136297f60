/* Scatters: the reference's bits on every path, bad indices, and updates in place. */
#include "ops.h"

static const char both_scatters[] =
    "output y = scatter(x, i, u, axis=%d), z = scatter_add(x, i, u, axis=%d)";

/* Valid indices of both signs. A few low rows are very frequent, and most are rare. */
static void fill_indices(Array *indices, int64_t extent) {
    Random random = {(uint64_t)extent};
    for (int64_t i = 0; i < indices->count; i++) {
        int64_t row = random_below(&random, 1 + random_below(&random, extent));
        row = random_below(&random, 4) ? row : row % 3;
        bool from_end = fgi_is_signed(indices->dtype) && random_below(&random, 2);
        set_real(indices, i, (double)(from_end ? row - extent : row));
    }
}

typedef struct Layout {
    const char *name;
    const char *inputs;
    int axis;
} Layout;

/* Lists of up to 64 indices take one launch. The GPU merges past 1024, and twice past 16384. */
static const Layout layouts[] = {
    {"one_row", "x f32[9,32]; i i64[]; u f32[32]", 0},
    {"few_rows", "x f32[9,36]; i i32[2,3]; u f32[2,3,36]", 0},
    {"the_most_that_are_few", "x f32[5,8]; i i32[64]; u f32[64,8]", 0},
    {"the_fewest_that_are_sorted", "x f32[5,8]; i i32[65]; u f32[65,8]", 0},
    {"a_whole_tile", "x f32[700,4]; i i32[1024]; u f32[1024,4]", 0},
    {"several_tiles", "x f32[5000,12]; i i64[3,1001]; u f32[3,1001,12]", 0},
    {"many_scalars", "x f32[70000]; i i32[17000]; u f32[17000]", 0},
    {"long_odd_rows", "x f32[4,4099]; i i32[7]; u f32[7,4099]", 0},
    {"a_middle_axis", "x f32[3,40,6]; i i32[100]; u f32[3,100,6]", 1},
    {"the_last_axis", "x f32[5,2,33]; i i32[4,5]; u f32[5,2,4,5]", -1},
    {"an_axis_of_extent_1", "x f32[2,1,8]; i i32[70]; u f32[2,70,8]", 1},
    {"broadcast_updates", "x f32[3,9,4]; i i32[6]; u f32[6,1]", 1},
    {"narrower_updates", "x f32[9,4]; i i32[6]; u f16[6,4]", 0},
    {"no_indices", "x f32[9,4]; i i32[0]; u f32[0,4]", 0},
    {"empty_rows", "x f32[9,0]; i i32[3]; u f32[3,0]", 0},
};

static void scatters_agree_with_the_reference(void **state) {
    const Layout *row = *state;
    Script *script = script_with_inputs(row->inputs, text_of(both_scatters, row->axis, row->axis));
    Shape shape = input_of(script, "x")->shape;
    fill_indices(input_of(script, "i"), shape.dims[(row->axis + shape.rank) % shape.rank]);
    check_bits_in_every_mode(script);
}

static void scatters_take_the_type(void **state) {
    fg_dtype dtype = *(const fg_dtype *)*state;
    const char *type = fg_dtype_name(dtype);
    const char *index_type = fgi_is_integer(dtype) ? type : "i32";
    const char *graph =
        dtype == FG_BOOL ? "output y = scatter(x, i, u)" : text_of(both_scatters, 0, 0);
    static const int counts[] = {40, 300};
    for (int i = 0; i < COUNT(counts); i++) {
        Script *script = script_with_inputs(text_of("x %s[100,48]; i %s[%d]; u %s[%d,48]", type,
                                                    index_type, counts[i], type, counts[i]),
                                            graph);
        fill_indices(input_of(script, "i"), 100);
        check_against_reference(script);
        Random random = {dtype};
        fill_special(input_of(script, "x"), &random, 1);
        fill_special(input_of(script, "u"), &random, SPECIAL_VALUES);
        script->misaligned = counts[i] > 64;
        check_against_reference(script);
    }
}

typedef struct Sum {
    const char *name;
    const char *inputs;
    const char *want;
} Sum;

static const Sum sums[] = {
    {"updates_are_added_in_f64", "x f32[1] 16777216; i i32[2] 0; u f32[2] 1", "z f32[1] 16777218"},
    {"updates_are_added_in_order", "x f64[1] 1; i i32[3] 0; u f64[3] 1e30 -1e30 2", "z f64[1] 2"},
    /* Just above a tie, which a rounding to f32 on the way would make exact. */
    {"an_f16_sum_is_rounded_once", "x f16[1] 2048; i i32[2] 0; u f16[2] 1 1e-7", "z f16[1] 2050"},
    {"a_bf16_sum_is_rounded_once", "x bf16[1] 256; i i32[2] 0; u bf16[2] 1 1e-7", "z bf16[1] 258"},
    {"a_sum_keeps_negative_zero", "x f32[2] -0; i i32[3] 0; u f32[3] -0", "z f32[2] -0"},
    {"an_integer_sum_wraps", "x i8[2] 100; i i32[2] -1 1; u i8[2] 20", "z i8[2] 100 -116"},
};

static void a_sum_is_as_defined(void **state) {
    const Sum *row = *state;
    Script *script = script_with_inputs(row->inputs, "output z = scatter_add(x, i, u)");
    expect_results(run_script(device(), script, FUSED).results, parse_arrays(row->want), 0);
}

/* ---- Bad indices ---- */

static const Sum bad_indices[] = {
    {"bad_indices_among_few_are_skipped",
     "x f32[3] 1; i i64[5] 3 2 -4 0x100000000 -1; u f32[5] 10 20 30 40 50",
     "y f32[3] 1 1 50; z f32[3] 1 1 71"},
    {"a_huge_unsigned_index_is_not_negative",
     "x f32[3] 1; i u64[2] 0xffffffffffffffff 0; u f32[2] 5", "y f32[3] 5 1 1; z f32[3] 6 1 1"},
    {"many_bad_indices_are_skipped", "x f32[4,4] 1; i i16[1100] 4; u f32[1100,4] 5",
     "y f32[4,4] 1; z f32[4,4] 1"},
};

static void a_bad_index_is_skipped_and_reported_once(void **state) {
    const Sum *row = *state;
    Script *script = script_with_inputs(row->inputs, text_of(both_scatters, 0, 0));
    fg_program *program = compile_script(device(), script, NULL);
    bind_inputs(device(), program, script);
    MUST(fg_program_run(program, &failure));
    REFUSED(fg_program_wait(program, &failure), FG_ERROR_INDEX, "index");
    Arrays want = parse_arrays(row->want);
    for (int i = 0; i < want.count; i++) {
        const char *name = want.items[i].name;
        Array got = read_tensor(name, MUST(fg_program_output(program, name, &failure)));
        expect_same(&got, &want.items[i]);
    }
}

/* ---- Parameters ---- */

typedef struct Update {
    const char *name;
    const char *graph;
    int most_kernels; /* with the one that checks indices; if not 0, the update is in place */
} Update;

#define CACHE "p = parameter f32[4,500,16]\ni = input i32[1]\nu = input f32[4,1,16]\n"
#define TABLE "p = parameter f32[500,64]\ni = input i32[80]\nu = input f32[80,64]\n"

static const Update updates[] = {
    {"a_cache_costs_one_row", CACHE "assign(p, scatter(p, i, u, axis=1))", 2},
    {"a_cache_is_read_after_its_update_in_place",
     CACHE "n = scatter(p, i, u, axis=1)\nassign(p, n)\noutput y = gather(n, i, axis=1)", 3},
    {"a_sparse_step_costs_its_rows", TABLE "assign(p, scatter_add(p, i, mul(u, -0.5)))", 4},
    {"updates_may_come_from_the_old_rows", TABLE "assign(p, scatter_add(p, i, gather(p, i)))", 4},
    {"two_scatters_in_a_row_stay_in_place",
     CACHE "assign(p, scatter_add(scatter(p, i, u, axis=1), i, u, axis=1))", 3},
    {"the_old_value_is_an_output", CACHE "assign(p, scatter(p, i, u, axis=1))\noutput y = p", 0},
    {"the_old_value_is_read_with_the_new",
     TABLE "n = scatter_add(p, i, u)\nassign(p, n)\noutput y = sub(n, p)", 0},
    {"the_new_value_is_an_output", TABLE "n = scatter(p, i, u)\nassign(p, n)\noutput n", 0},
    {"a_scatter_without_assign_leaves_the_parameter", TABLE "output y = scatter_add(p, i, u)", 0},
    {"two_scatters_start_from_the_same_value",
     TABLE "assign(p, scatter(p, i, u))\noutput y = scatter_add(p, i, u)", 0},
    {"the_updates_are_the_parameter_itself",
     "p = parameter f32[500,2]\ni = input i32[500]\nassign(p, scatter_add(p, i, p))", 0},
    {"the_indices_are_the_parameter_itself",
     "p = parameter i32[500]\ni = input i32[500]\nassign(p, scatter(p, p, i))", 0},
};

static Arrays after_three_runs(fg_context *context, fg_program *program, const Script *script) {
    bind_inputs(context, program, script);
    for (int i = 0; i < 3; i++) {
        MUST(fg_program_run(program, &failure));
    }
    Arrays results = {0};
    Array p = read_tensor("p", MUST(fg_program_parameter(program, "p", &failure)));
    FGI_PUSH(test_arena(), results, p);
    for (int i = 0; i < script->graph.outputs.count; i++) {
        const char *name = script->graph.output_names.list.items[i];
        Array output = read_tensor(name, MUST(fg_program_output(program, name, &failure)));
        FGI_PUSH(test_arena(), results, output);
    }
    return results;
}

static void a_parameter_is_updated(void **state) {
    const Update *row = *state;
    Script *script = read_script(row->graph, NULL);
    fill_indices(input_of(script, "i"), 500);
    Arrays want = after_three_runs(reference(), compile_script(reference(), script, NULL), script);
    fg_program *unfused = compile_script(device(), script, "enable_graph_kernel=false");
    expect_results(after_three_runs(device(), unfused, script), want, 0);
    fg_program *program = compile_script(device(), script, NULL);
    expect_results(after_three_runs(device(), program, script), want, 0);
    if (row->most_kernels && !device_is("reference")) {
        fg_stats stats = stats_of(program);
        EXPECT(stats.kernels <= row->most_kernels && stats.copies == 0,
               "%d kernels and %d copies, but %d kernels should do", stats.kernels, stats.copies,
               row->most_kernels);
        int64_t update = (int64_t)input_of(script, "u")->bytes;
        assert_in_range(bytes_moved(program), update, 6 * update);
        assert_in_range(stats.scratch_bytes, 0, 2 * update);
    }
}

static void other_sizes_share_the_kernels(void **state) {
    (void)state;
    skip_on_reference();
    fg_context *context = open_context(text_of("compile=wait cache_dir=%s", new_folder()));
    fg_program *program = compile_text(context,
                                       "p = parameter f32[50,8] = 0\ni = input i32[n]\nu = input "
                                       "f32[n,8]\noutput y = scatter_add(p, i, u)",
                                       NULL);
    for (int64_t count = 1; count < 100000; count += 1 + count / 2) {
        MUST(fg_program_set_dim(program, "n", count, &failure));
        MUST(fg_program_prepare(program, &failure));
    }
    assert_in_range(stats_of(program).compiler_runs, 1, 4);
}

void add_scatter_tests(void) {
    for (const Layout *row = layouts; row < layouts + COUNT(layouts); row++) {
        add_test(text_of("scatter_%s", row->name), scatters_agree_with_the_reference, row);
    }
    add_for_types("scatter_of", scatters_take_the_type, FG_BOOL);
    for (const Sum *row = sums; row < sums + COUNT(sums); row++) {
        add_test(text_of("scatter_%s", row->name), a_sum_is_as_defined, row);
    }
    for (const Sum *row = bad_indices; row < bad_indices + COUNT(bad_indices); row++) {
        add_test(text_of("scatter_%s", row->name), a_bad_index_is_skipped_and_reported_once, row);
    }
    for (const Update *row = updates; row < updates + COUNT(updates); row++) {
        add_test(text_of("scatter_%s", row->name), a_parameter_is_updated, row);
    }
    add_test("scatter_sizes_share_kernels", other_sizes_share_the_kernels, NULL);
}
