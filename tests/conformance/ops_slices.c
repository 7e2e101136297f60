/* Slices at run-time starts: their values, bad starts, and what a cache of fixed capacity costs. */
#include "ops.h"

#include "base/files.h"

#include <stdlib.h>
#include <string.h>

static void bind(fg_context *context, fg_program *program, const char *name, const char *values) {
    const Array array = array_of(values);
    fg_tensor *tensor = tensor_from(context, &array);
    MUST(fg_program_bind(program, name, tensor, &failure));
}

static Array output_of(fg_program *program, const char *name) {
    return read_tensor(name, MUST(fg_program_output(program, name, &failure)));
}

static Array parameter_of(fg_program *program, const char *name) {
    return read_tensor(name, MUST(fg_program_parameter(program, name, &failure)));
}

/* ---- Values ---- */

static void the_ops_are_as_defined(void **state) {
    (void)state;
    Script *script = script_with_inputs(
        "x i16[3,4] 0 1 2 3 4 5 6 7 8 9 10 11; u i8[2,2] -1 -2 -3 -4; i i64[] 1; j u8[] 2",
        "output a = dynamic_slice(x, i, j, lengths=[2,2]), b = dynamic_slice(x, j, lengths=[1])\n"
        "output c = dynamic_slice(x, i, j, lengths=[3,1], axes=[-1,0])\n"
        "output d = dynamic_update_slice(x, u, i, j)\n"
        "output e = dynamic_update_slice(x, u, j, 0, axes=[1,0])");
    expect_results(run_script(device(), script, FUSED).results,
                   parse_arrays("a i16[2,2] 6 7 10 11; b i16[1,4] 8 9 10 11; c i16[1,3] 9 10 11;"
                                "d i16[3,4] 0 1 2 3 4 5 -1 -2 8 9 -3 -4;"
                                "e i16[3,4] 0 1 -1 -2 4 5 -3 -4 8 9 10 11"),
                   0);
}

typedef struct Box {
    const char *name;
    const char *inputs;
    const char *starts;
    const char *lengths;
    const char *axes;
} Box;

static const Box boxes[] = {
    {"a_middle_axis", "x f32[3,40,6]; u f32[3,7,6]; i i64[] 33", "i", "7", "1"},
    {"the_last_axis", "x f16[5,200]; u f16[5,67]; i i8[] 3", "i", "67", "-1"},
    {"axes_apart", "x f32[4,3,50,2]; u f32[2,3,40,2]; i u32[] 2; j i16[] 9", "j, i", "40,2", "2,0"},
    {"every_axis", "x u8[2,9,4]; u u8[2,3,4]; i i32[] 6; z i64[] 0", "z, i, z", "2,3,4", "0,1,2"},
    {"the_whole", "x f32[3,5]; u f32[3,5]; z i32[] 0", "z", "5", "1"},
    {"the_whole_at_a_fixed_start", "x f32[3,5]; u f32[3,5]", "0", "5", "1"},
    {"fixed_starts", "x f32[6,9]; u f32[2,4]", "4, 5", "2,4", "0,1"},
    {"a_start_from_a_size", "x f32[6,9]; u f32[6,2]", "extent(x, axis=0)", "2", "1"},
    {"a_start_from_a_reduction", "x f32[30]; u f32[9]", "argmax(u, axis=0)", "9", "0"},
    {"nothing", "x f32[3,5]; u f32[3,0]; i i32[] 5", "i", "0", "1"},
};

static void a_box_agrees_with_the_reference(void **state) {
    const Box *row = *state;
    check_bits_in_every_mode(script_with_inputs(
        row->inputs,
        text_of("part = dynamic_slice(x, %s, lengths=[%s], axes=[%s])\n"
                "output part, joined = concat(u, transpose(transpose(part)), axis=-1)\n"
                "output updated = dynamic_update_slice(x, u, %s, axes=[%s])",
                row->starts, row->lengths, row->axes, row->starts, row->axes)));
}

/* ---- Bad starts ---- */

typedef struct BadStart {
    const char *name;
    const char *type;
    const char *value;
} BadStart;

/* For 3 positions of 8. */
static const BadStart bad_starts[] = {
    {"just_past_the_end", "i32", "6"},
    {"negative", "i8", "-1"},
    {"in_range_if_counted_from_the_end", "i64", "-4"},
    {"in_range_if_cut_to_32_bits", "i64", "4294967296"},
    {"wrapping_with_its_length", "u64", "18446744073709551615"},
};

static void expect_bad_start(fg_program *program, const char *op, const char *value) {
    MUST(fg_program_run(program, &failure));
    const char *start = device_is("cuda") ? "a start" : text_of("start %s", value);
    REFUSED(fg_program_wait(program, &failure), FG_ERROR_INDEX,
            text_of("%s: %s does not keep the slice within an axis of extent 8", op, start));
}

static void a_bad_start_is_reported_and_changes_nothing(void **state) {
    const BadStart *row = *state;
    static const char *const uses[][3] = {
        {"dynamic_slice", "output y = dynamic_slice(p, i, lengths=[3], axes=[1])", "f32[2,3] 0"},
        {"dynamic_slice",
         "assign(p, add(p, 1))\noutput y = dynamic_slice(p, i, lengths=[3], axes=[1])"},
        {"dynamic_update_slice", "output y = dynamic_update_slice(p, u, 0, i)", "f32[2,8] 1"},
        {"dynamic_update_slice", "assign(p, dynamic_update_slice(p, u, i, axes=[1]))"},
        {"dynamic_update_slice", "q = dynamic_update_slice(p, u, 0, 2)\n"
                                 "assign(p, dynamic_update_slice(q, u, 0, i))"}};
    for (int use = 0; use < COUNT(uses); use++) {
        fg_program *program = compile_text(
            device(),
            text_of("p = parameter f32[2,8] = 1\nu = constant f32[2,3] = 2\ni = input %s[]\n%s",
                    row->type, uses[use][1]),
            use % 2 && *row->type == 'u' ? "enable_graph_kernel=false" : NULL);
        bind(device(), program, "i", text_of("%s[] %s", row->type, row->value));
        expect_bad_start(program, uses[use][0], row->value);
        expect_tensor(MUST(fg_program_parameter(program, "p", &failure)), "f32[2,8] 1");
        if (uses[use][2]) {
            expect_output(program, "y", uses[use][2]);
        }
        bind(device(), program, "i", text_of("%s[] 5", row->type));
        MUST(fg_program_run(program, &failure));
        MUST(fg_program_wait(program, &failure));
    }
}

static void a_fixed_start_and_that_of_a_whole_axis_are_checked_too(void **state) {
    (void)state;
    static const char *const rows[][3] = {
        {"dynamic_slice", "dynamic_slice(p, -1, lengths=[1])", "-1"},
        {"dynamic_slice", "dynamic_slice(p, i, lengths=[8])", "1"},
        {"dynamic_update_slice", "dynamic_update_slice(p, neg(p), 1)", "1"},
        {"dynamic_update_slice",
         "dynamic_update_slice(p, slice(p, starts=[0,0], ends=[8,1]), i, i)", "1"}};
    for (int row = 0; row < COUNT(rows); row++) {
        const char *text = "p = parameter f32[8,3] = 1\ni = parameter i32[] = 1\noutput y = %s";
        expect_bad_start(compile_text(device(), text_of(text, rows[row][1]), NULL), rows[row][0],
                         rows[row][2]);
    }
}

/* ---- A cache ---- */

enum { HEADS = 2, WIDTH = 32, WINDOW = 16 };

/* One step of decoding, which attends to all that is filled or to the latest positions. */
static const char *decoder(const char *type, int capacity, bool windowed) {
    const char *seen =
        windowed ? text_of("dynamic_slice(%%s, maximum(sub(at, %d), 0), lengths=[%d], axes=[2])",
                           WINDOW - 1, WINDOW)
                 : "slice(%s, starts=[0], ends=[filled], axes=[2])";
    const char *cache = text_of("parameter %s[1,%d,%d,%d] = 0", type, HEADS, capacity, WIDTH);
    const char *row = text_of("input %s[1,%d,1,%d]", type, HEADS, WIDTH);
    return text_of("keys = %s\nvalues = %s\nq = %s\nk = %s\nv = %s\n"
                   "at = sub(squeeze(dims(values=[filled])), 1)\n"
                   "new_keys = dynamic_update_slice(keys, k, 0, 0, at, 0)\n"
                   "new_values = dynamic_update_slice(values, v, at, axes=[2])\n"
                   "assign(keys, new_keys)\nassign(values, new_values)\n"
                   "scores = matmul(q, transpose(%s, perm=[0,1,3,2]))\n"
                   "output y = matmul(softmax(scores), %s)",
                   cache, cache, row, row, row, text_of(seen, "new_keys"),
                   text_of(seen, "new_values"));
}

static void fill_to(fg_program *program, int filled) {
    MUST(fg_program_set_dim(program, "filled", filled, &failure));
}

static void an_update_in_place_moves_only_its_rows(void **state) {
    (void)state;
    static const char *const updates[][2] = {
        {"f32[4,2,1,16]", "0, 0, i, 0"},
        {"f32[4,2,100,16]", "i, axes=[2]"},
        {"f32[1,2,3,16]", "i, i, axes=[0,2]"},
        {"f32[4,2,1,16]", "sub(i, i), sub(i, i), i, sub(i, i)"}};
    for (int row = 0; row < COUNT(updates); row++) {
        Script *script = read_script(
            text_of("p = parameter f32[4,2,2000,16]\ni = parameter i32[] = 2\nu = input %s\n"
                    "q = dynamic_update_slice(p, u, %s)\nassign(p, q)\nassign(i, add(i, 1))\n"
                    "output y = dynamic_slice(q, sub(i, 1), lengths=[2], axes=[2])",
                    updates[row][0], updates[row][1]),
            NULL);
        expect_results(run_script(device(), script, FUSED).results,
                       run_script(reference(), script, FUSED).results, 0);
        if (!device_is("reference")) {
            fg_program *program = compile_script(device(), script, NULL);
            const int64_t rows = (int64_t)input_of(script, "u")->bytes;
            assert_in_range(bytes_moved(program), 2 * rows, 3 * rows + 2200);
            assert_in_range(stats_of(program).scratch_bytes, 0, rows);
        }
    }
}

/* top_k, and an argmax of a long line, read by indices of their own, which follow from the cache.
 */
static void an_update_stays_in_place_before_a_long_argmax(void **state) {
    (void)state;
    static const char *const lengths[] = {"20000", "n"};
    for (int row = 0; row < COUNT(lengths); row++) {
        fg_program *program = compile_text(
            device(),
            text_of("p = parameter f32[50000,16] = 0\ni = parameter i32[] = 2\n"
                    "q = dynamic_update_slice(p, broadcast_to(cast(i, to=f32), shape=[1,16]), i)\n"
                    "assign(p, q)\npeak = reduce_max(dynamic_slice(q, i, lengths=[1]))\n"
                    "distance = abs(sub(iota(shape=[%s], dtype=f32), mul(peak, 7000)))\n"
                    "output y = argmin(distance, axis=0)\n"
                    "output z = top_k(distance, k=2, largest=false)",
                    lengths[row]),
            NULL);
        if (row > 0) {
            MUST(fg_program_set_dim(program, "n", 20000, &failure));
        }
        MUST(fg_program_run(program, &failure));
        expect_output(program, "y", "i64[] 14000");
        expect_output(program, "z", "f32[2] 0 1");
        if (!device_is("reference")) {
            assert_in_range(bytes_moved(program), 0, 1000000);
        }
    }
}

typedef struct Attention {
    const char *name;
    const char *type;
    bool windowed;
    const char *settings;
} Attention;

static const Attention attentions[] = {
    {"over_what_is_filled", "f32", false, NULL},
    {"over_a_window", "f32", true, NULL},
    {"in_halves", "f16", false, NULL},
    {"over_a_window_in_halves", "bf16", true, NULL},
    {"without_a_library", "f32", false, "matmul=generated"},
    {"over_a_window_without_a_library", "f32", true, "matmul=generated"},
};

static void attention_costs_its_length_and_not_the_capacity(void **state) {
    const Attention *row = *state;
    skip_on_reference();
    fg_program *small =
        compile_text(device(), decoder(row->type, 512, row->windowed), row->settings);
    fg_program *large =
        compile_text(device(), decoder(row->type, 16384, row->windowed), row->settings);
    for (int filled = 40; filled <= 400; filled *= 10) {
        fill_to(small, filled);
        fill_to(large, filled);
        const int64_t seen = 2LL * HEADS * WIDTH * (row->windowed ? WINDOW : filled);
        assert_int_equal(bytes_moved(large), bytes_moved(small));
        assert_in_range(bytes_moved(large), 2 * seen, 14 * seen);
        assert_int_equal(stats_of(large).copies, 0);
        /* A matmul that reads the cache in place needs room only for the scores. */
        const bool in_place = !row->windowed && strcmp(row->type, "f32") == 0;
        const int64_t tiles = device_is("cpu") ? fg_context_threads(device()) * (32L << 10) : 0;
        assert_in_range(stats_of(large).scratch_bytes, 0, tiles + (in_place ? seen : 8 * seen));
        assert_int_equal(stats_of(large).scratch_bytes, stats_of(small).scratch_bytes);
    }
}

static void decoding_agrees_with_the_reference_and_seldom_compiles(void **state) {
    enum { CAPACITY = 200, MOST_COMPILES = 6 };
    const Attention *row = *state;
    skip_on_reference();
    Script *script = read_script(decoder(row->type, CAPACITY, row->windowed), "filled=1");
    fg_program *program = compile_script(device(), script, row->settings);
    fg_program *witness = compile_script(reference(), script, NULL);
    int compiles = 0;
    double compile_ms = 0;
    for (int filled = 1; filled <= CAPACITY; filled++) {
        randomise_inputs(script, (uint64_t)filled, -1, 1);
        for (int i = 0; i < 2; i++) {
            fill_to(i ? witness : program, filled);
            bind_inputs(i ? reference() : device(), i ? witness : program, script);
            MUST(fg_program_run(i ? witness : program, &failure));
        }
        const Array got = output_of(program, "y");
        const Array want = output_of(witness, "y");
        expect_close(&got, &want, 1e-4);
        compiles += stats_of(program).compile_ms != compile_ms;
        compile_ms = stats_of(program).compile_ms;
    }
    assert_in_range(compiles, 1, MOST_COMPILES);

    fill_to(program, CAPACITY + 1);
    MUST(fg_program_run(program, &failure));
    REFUSED(fg_program_wait(program, &failure), FG_ERROR_INDEX, "dynamic_|extent 200");
    const Array got = parameter_of(program, "keys");
    const Array want = parameter_of(witness, "keys");
    expect_same(&got, &want);
}

/* ---- Loads ---- */

static void a_slice_of_the_last_axis_loads_whole_vectors(void **state) {
    (void)state;
    fg_program *program =
        compile_text(device(),
                     "x = input f32[64,4096]\ni = input i64[]\n"
                     "output y = dynamic_slice(x, i, lengths=[1000], axes=[1])",
                     text_of("save_graphs=true save_graphs_path=%s", new_folder()));
    const char *path =
        text_of("%s/%s.loops", stats_of(program).dump_path, step_of(program, 0).name);
    char *loops = NULL;
    size_t size = 0;
    MUST(fgi_read_file(path, SIZE_MAX, &loops, &size, &failure));
    fgi_arena_defer(test_arena(), free, loops);
    EXPECT(strstr(loops, "? load(") && !strstr(loops, "gather"), "the loops are:\n%s", loops);
}

void add_slice_tests(void) {
    add_test("dynamic_slice_is_as_defined", the_ops_are_as_defined, NULL);
    for (const Box *row = boxes; row < boxes + COUNT(boxes); row++) {
        add_test(text_of("dynamic_slice_of_%s", row->name), a_box_agrees_with_the_reference, row);
    }
    for (const BadStart *row = bad_starts; row < bad_starts + COUNT(bad_starts); row++) {
        add_test(text_of("dynamic_start_%s", row->name),
                 a_bad_start_is_reported_and_changes_nothing, row);
    }
    add_test("dynamic_starts_are_all_checked",
             a_fixed_start_and_that_of_a_whole_axis_are_checked_too, NULL);
    add_test("dynamic_update_before_argmax", an_update_stays_in_place_before_a_long_argmax, NULL);
    add_test("dynamic_update_is_in_place", an_update_in_place_moves_only_its_rows, NULL);
    for (const Attention *row = attentions; row < attentions + COUNT(attentions); row++) {
        add_test(text_of("dynamic_attention_%s", row->name),
                 attention_costs_its_length_and_not_the_capacity, row);
        if (strcmp(row->type, "f32") == 0 && !row->settings) {
            add_test(text_of("dynamic_decoding_%s", row->name),
                     decoding_agrees_with_the_reference_and_seldom_compiles, row);
        }
    }
    if (device_is("cpu")) {
        add_test("dynamic_slice_loads_vectors", a_slice_of_the_last_axis_loads_whole_vectors, NULL);
    }
}
