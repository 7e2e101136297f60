/* Convolutions on a GPU, with cuDNN and without, and the generated kernels around them. */
#include "support/script.h"

#include "runtime/program_state.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool has_cudnn(void) {
    const char *text = "x = input f32[1,2,4,4]\nw = input f32[2,2,3,3]\noutput y = conv(x, w)";
    return steps_scheduled(compile_text(device(), text, NULL), "convolution") > 0;
}

static void require_cudnn(void) {
    if (!has_cudnn()) {
#ifdef FG_HAVE_CUDNN
        EXPECT(!simulator(), "the stand-in for cuDNN was not used");
#endif
        skip_test("there is no cuDNN");
    }
}

/* Sums of such numbers are exact, in any order. */
static Script *with_whole_inputs(const char *text, const char *sizes) {
    Script *script = read_script(text, sizes);
    for (Array *x = script->inputs.items; x < script->inputs.items + script->inputs.count; x++) {
        for (int64_t i = 0; i < x->count; i++) {
            set_real(x, i, round(real_at(x, i)));
        }
    }
    return script;
}

static void expect_exact(const Script *script, Mode mode) {
    expect_results(run_script(device(), script, mode).results,
                   run_script(reference(), script, FUSED).results, 1e-30);
}

/* ---- Results ---- */

typedef struct Layer {
    const char *name;
    const char *type, *x, *w, *y;
    const char *call;
    int calls; /* of cuDNN, for the layer and its two gradients */
    bool also_without;
} Layer;

static const Layer layers[] = {
    {"strided_and_padded", "f32", "2,3,8,7", "4,3,3,3", "2,4,4,4",
     "conv(x, w, stride=[2], padding=[1])", 3, true},
    {"one_axis_of_f64", "f64", "2,3,11", "5,3,3", "2,5,3", "conv(x, w, stride=[3], dilation=[2])",
     3, false},
    {"three_axes_of_bf16_in_groups", "bf16", "1,3,4,5,4", "6,2,1,3,2", "1,2,4,3,6",
     "conv(x, w, groups=2, channels_last=true)", 3, false},
    {"uneven_padding_of_f16", "f16", "2,8,5,6", "8,8,2,3", "2,8,8,3",
     "conv(x, w, stride=[1,2], padding=[3,0,1,1])", 3, true},
    {"transposed_with_output_padding", "f32", "2,4,3,4", "4,3,3,2", "2,6,6,8",
     "conv_transpose(x, w, groups=2, stride=[2], padding=[1,0], output_padding=[1,0])", 3, true},
    {"output_padding_of_a_whole_stride", "f32", "1,2,4", "2,3,2", "1,3,7",
     "conv_transpose(x, w, output_padding=[2])", 1, false},
    {"one_by_one_is_a_product", "f32", "2,8,3,3", "8,8,1,1", "2,8,3,3", "conv(x, w)", 0, false},
    {"one_by_one_keeps_its_halves", "f16", "2,8,3,3", "8,8,1,1", "2,8,3,3", "conv(x, w)", 3, false},
    {"depthwise_is_generated", "f32", "2,4,5,5", "4,1,3,3", "2,4,3,3", "conv(x, w, groups=4)", 0,
     false},
};

static Script *script_of(const Layer *row) {
    return with_whole_inputs(
        text_of("x = input %s[%s]\nw = input %s[%s]\ndy = input %s[%s]\ny = %s\n"
                "dx, dw = grad(reduce_sum(mul(y, dy)), x, w)\noutput y\noutput dx\noutput dw",
                row->type, row->x, row->type, row->w, row->type, row->y, row->call),
        NULL);
}

static void a_layer_and_its_gradients_are_right(void **state) {
    const Layer *row = *state;
    Script *script = script_of(row);
    const bool library = has_cudnn();
    expect_exact(script, FUSED);
    assert_int_equal(steps_scheduled(compile_script(device(), script, NULL), "convolution"),
                     library ? row->calls : 0);
    if (row->also_without || !simulator()) {
        script->settings = "conv=matmul";
        expect_exact(script, FUSED);
        assert_int_equal(steps_scheduled(compile_script(device(), script, NULL), "convolution"), 0);
    }
}

static void constants_biases_and_mixed_types_are_right_in_every_mode(void **state) {
    (void)state;
    Script *script = with_whole_inputs(
        "x = input f16[1,2,4]\nbias = input f16[2]\nn = input i8[2,2,2]\n"
        "w = constant f16[2,2,3] = [1, 2, 3, -4, 5, 6, 7, -8, 9, 10, 11, -12]\n"
        "ones = constant f16[2,2,2] = 1\n"
        "output y = conv(conv_transpose(x, w, bias), w)\noutput z = conv(conv(x, n), ones, bias)",
        NULL);
    for (Mode mode = FUSED; mode < MODE_COUNT; mode++) {
        expect_exact(script, mode);
    }
    script->misaligned = true;
    expect_exact(script, FUSED);
}

/* Each sum is 1 more than a power of two at which the type's step is 2, and the bias is 1. */
static void halves_with_a_bias_round_once(void **state) {
    (void)state;
    const char *const types[] = {"f16", "bf16"};
    for (int i = 0; i < COUNT(types); i++) {
        const int power = i == 0 ? 2048 : 256;
        const Script *script =
            script_with_inputs(text_of("x %s[1,2,1] %d 1; w %s[2,2,1] 1; b %s[2] 1", types[i],
                                       power, types[i], types[i]),
                               "output y = conv(x, w, b), z = conv_transpose(x, w, b)");
        expect_results(run_script(device(), script, i == 0 ? FUSED : UNFUSED).results,
                       parse_arrays(text_of("y %s[1,2,1] %d; z %s[1,2,1] %d", types[i], power + 2,
                                            types[i], power + 2)),
                       0);
        assert_int_equal(steps_scheduled(compile_script(device(), script, NULL), "convolution"),
                         has_cudnn() ? 2 : 0);
    }
}

/* The sum needs 13 bits, and TF32 has 11. */
static void only_fast_math_allows_tf32(void **state) {
    (void)state;
    require_cudnn();
    const char *text = "x = constant f32[1,8,8,32] = 4097\nw = constant f32[32,2,2,32] = 1\n"
                       "output y = reduce_max(conv(x, w, channels_last=true))";
    for (int fast = 0; fast <= (simulator() != NULL); fast++) {
        fg_program *program = compile_text(device(), text, fast ? "math=fast" : NULL);
        MUST(fg_program_run(program, &failure));
        expect_output(program, "y", fast ? "f32[] 524288" : "f32[] 524416");
    }
}

static void widened_halves_keep_the_tensor_cores(void **state) {
    (void)state;
    require_cudnn();
    static const struct {
        const char *weight, *settings;
        fg_dtype dtype;
        bool allows_tf32;
    } rows[] = {{"f16", NULL, FG_F32, true},
                {"f16", "math=fast", FG_F16, true},
                {"f32", NULL, FG_F32, false}};
    for (int i = 0; i < COUNT(rows); i++) {
        const char *text = text_of("x = input f16[1,2,4]\nw = input %s[2,2,3]\nb = input f16[2]\n"
                                   "output y = conv(relu(conv(x, w, b, padding=[1])), w, b)",
                                   rows[i].weight);
        fg_program *program = compile_text(device(), text, rows[i].settings);
        assert_int_equal(steps_scheduled(program, "convolution"), 2);
        const Executable *executable = program->instance->executable;
        for (int k = 0; k < executable->steps.count; k++) {
            const Step *step = &executable->steps.items[k];
            if (step->kind == STEP_LIBRARY) {
                assert_int_equal(step->call.problem.convolution.dtype, rows[i].dtype);
                assert_int_equal(step->call.problem.convolution.allows_tf32, rows[i].allows_tf32);
            }
        }
    }
}

static void one_program_serves_many_sizes(void **state) {
    (void)state;
    static const char text[] = "x = input f32[n,2,length]\nw = input f32[3,2,3]\n"
                               "y = conv(x, w, stride=[2], padding=[1])\n"
                               "dx, dw = grad(reduce_sum(mul(y, y)), x, w)\noutput dx\noutput dw";
    fg_program *program = compile_text(device(), text, NULL);
    int compiler_runs = 0;
    for (int i = 0; i < 4; i++) {
        Script *script = with_whole_inputs(text, text_of("n=%d length=%d", 2 + i % 3, 20 + i % 3));
        bind_inputs(device(), program, script);
        MUST(fg_program_run(program, &failure));
        const Arrays wanted = run_script(reference(), script, FUSED).results;
        for (const Array *want = wanted.items; want < wanted.items + wanted.count; want++) {
            const Array got =
                read_tensor(want->name, MUST(fg_program_output(program, want->name, &failure)));
            expect_close(&got, want, 1e-30);
        }
        assert_true(i == 0 || stats_of(program).compiler_runs == compiler_runs);
        compiler_runs = stats_of(program).compiler_runs;
    }
}

/* ---- What runs between the calls ---- */

/* The image is transposed on the way in and on the way out, and the weights when it is compiled. */
static void a_network_has_one_kernel_after_each_convolution(void **state) {
    (void)state;
    require_cudnn();
    const char *weights = "";
    for (int i = 0; i < 8 * 8 * 9; i++) {
        weights = text_of("%s%s%d", weights, i ? ", " : "", i % 7 == 0 ? i % 3 - 1 : 0);
    }
    Script *script = with_whole_inputs(
        text_of("x = input f32[2,8,10,10]\nb = input f32[8]\nw = constant f32[8,8,3,3] = [%s]\n"
                "h = relu(conv(x, w, b, padding=[1]))\n"
                "r = relu(add(conv(h, w, b, padding=[1]), h))\n"
                "output y = relu(conv(r, w, b, padding=[1]))",
                weights),
        NULL);
    expect_exact(script, FUSED);
    fg_program *program = compile_script(device(), script, NULL);
    assert_int_equal(stats_of(program).steps, 7);
    for (int i = 1; i < 6; i++) {
        assert_string_equal(step_of(program, i).schedule, i % 2 ? "convolution" : "pointwise");
    }
}

static void halves_are_not_widened_in_memory_for_their_windows(void **state) {
    (void)state;
    const char *text = "x = input bf16[8,32,32,64]\n"
                       "output y = max_pool(x, kernel=[3], stride=[1], channels_last=true)";
    assert_int_equal(stats_of(compile_text(device(), text, "arch=sm_90")).scratch_bytes, 0);
}

typedef struct Generated {
    const char *name;
    const char *statements; /* that make y from x, and perhaps from the weight w */
    const char *weight;
} Generated;

static const Generated generated[] = {
    {"max_pool", "y = max_pool(x, kernel=[3], stride=[2], padding=[1], channels_last=true)", NULL},
    {"avg_pool", "y = avg_pool(x, kernel=[2], channels_last=true)", NULL},
    {"depthwise", "y = conv(x, w, groups=64, padding=[1], channels_last=true)", "64,3,3,1"},
    {"batch_norm", "y, mean, variance = batch_norm_training(x, w, w, channels_last=true)", "64"},
};

static void a_kernel_and_its_gradient_fill_their_sectors_and_do_not_spill(void **state) {
    const Generated *row = *state;
    Script *script = read_script(
        text_of("x = input f32[2,12,12,64]\nw = input f32[%s]\n%s\n"
                "dx, dw = grad(reduce_sum(mul(y, relu(y))), x, w)\noutput y\noutput dx%s",
                row->weight ? row->weight : "", row->statements, row->weight ? "\noutput dw" : ""),
        NULL);
    const Arrays wanted = run_script(reference(), script, FUSED).results;
    if (simulator()) {
        simulator()->reset_counts();
        simulator()->count_accesses(true);
    }
    expect_results(run_script(device(), script, FUSED).results, wanted, 1e-4);
    if (simulator()) {
        simulator()->count_accesses(false);
        const sim_accesses all = simulator()->accesses();
        const uint64_t used = all.loads.bytes + all.stores.bytes;
        const uint64_t moved = 32 * (all.loads.sectors + all.stores.sectors);
        EXPECT(used >= moved * 9 / 10, "%" PRIu64 " bytes moved %" PRIu64, used, moved);
    }
    fg_context *context =
        open_context(text_of("arch=sm_90 save_graphs=true save_graphs_path=%s", new_folder()));
    fg_program *program = compile_script(context, script, NULL);
    for (int i = 0; i < stats_of(program).steps; i++) {
        const fg_step step = step_of(program, i);
        EXPECT(step.registers > 0 && step.spill_bytes == 0, "%s spills", step.name);
    }
}

int main(int argc, char **argv) {
    start_suite();
    if (!device_is("cuda")) {
        return 77;
    }
    ADD_TABLE(a_layer_and_its_gradients_are_right, layers);
    ADD_TEST(constants_biases_and_mixed_types_are_right_in_every_mode);
    ADD_TEST(halves_with_a_bias_round_once);
    ADD_TEST(only_fast_math_allows_tf32);
    ADD_TEST(widened_halves_keep_the_tensor_cores);
    ADD_TEST(one_program_serves_many_sizes);
    ADD_TEST(a_network_has_one_kernel_after_each_convolution);
    ADD_TEST(halves_are_not_widened_in_memory_for_their_windows);
    ADD_TABLE(a_kernel_and_its_gradient_fill_their_sectors_and_do_not_spill, generated);
    return finish_suite(argc, argv);
}
