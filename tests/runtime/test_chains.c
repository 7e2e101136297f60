/* The CPU's products and chains: each instruction set, the bits that never change, masks, and
 * packed weights. */
#include "support/script.h"

#include "base/panels.h"

#include <math.h>
#include <string.h>

typedef struct Chain {
    const char *name;
    const char *inputs; /* but `c` is a constant */
    const char *statements;
    double tolerance;
    bool regroups; /* fused, its softmax keeps a running maximum */
} Chain;

#define SCORES "s = mul(matmul(q, transpose(k, perm=[0,2,1])), 0.25)\n"
#define HEADS "q f32[2,70,20]; k f32[2,300,20]; v f32[2,300,24]"

/* The sizes leave part of a tile, a panel and a run of depth over, with every instruction set. */
static const Chain chains[] = {
    {"bias_and_activation", "x f32[45,300]; w f32[300,150]; b f32[150]",
     "output y = gelu(add(matmul(x, w), b))", 2e-5, false},
    {"bias_and_clip_in_registers", "x f32[45,20]; w f32[20,80]; b f32[80]",
     "output y = clip(add(matmul(x, w), b), -0.5, 0.75)", 2e-5, false},
    {"two_layers_in_registers",
     "x f32[2,99,20]; w f32[20,48]; b f32[2,48]; u f32[48,16]; d f32[16]",
     "h = relu(add(slice(b, starts=[1], ends=[2]), matmul(x, w)))\noutput y = add(matmul(h, u), d)",
     2e-5, false},
    {"transposed_doubles", "x f64[270,37]; w f64[75,270]; r f64[37,75]",
     "output y = add(matmul(transpose(x), transpose(w)), r)", 1e-13, false},
    {"blocks_that_threads_join", "x f32[139,31]; w f32[139,1270]; b f32[1270]",
     "output y = abs(add(matmul(transpose(x), w), b))", 2e-5, false},
    {"a_gate", "x f32[12,260]; u f32[260,130]; w f32[130,260]",
     "output y = mul(sigmoid(matmul(x, u)), matmul(x, transpose(w)))", 2e-5, false},
    {"halves", "x f16[19,270]; w f16[270,70]", "output y = relu(matmul(x, w))", 2e-3, false},
    {"integers", "x i16[19,270]; w i16[270,70]", "output y = neg(matmul(x, w))", 0, false},
    {"one_row", "x f32[1,270]; c f32[270,100]", "output y = abs(matmul(x, c))", 2e-5, false},
    {"one_row_by_scaled_bytes", "x f32[1,270]; c i8[270,150]; s f32[150]",
     "output y = matmul(x, mul(cast(c, to=f32), s))", 2e-5, false},
    {"rows_by_packed_bf16", "x f32[9,270]; c bf16[70,270]",
     "output y = matmul(x, transpose(cast(c, to=f32)))", 2e-5, false},
    {"many_small_batches", "a f32[90,5,6]; b f32[90,6,7]", "output y = exp(matmul(a, b))", 2e-5,
     false},
    {"attention", HEADS, SCORES "output y = matmul(softmax(s), v)", 2e-5, true},
    {"attention_of_whole_rows", HEADS,
     SCORES "p = softmax(s)\noutput y = matmul(where(isnan(p), 0, p), v)", 2e-5, true},
};

static const Script *script_of(const Chain *row) {
    const Arrays arrays = parse_arrays(row->inputs);
    Text text = {.arena = test_arena()};
    for (const Array *array = arrays.items; array < arrays.items + arrays.count; array++) {
        const bool constant = strcmp(array->name, "c") == 0;
        fgi_text_add(&text, "%s = %s %s", array->name, constant ? "constant" : "input",
                     type_of(array));
        Random random = {1};
        for (int64_t i = 0; constant && i < array->count; i++) {
            fgi_text_add(&text, "%s%d", i ? "," : " = [", (int)random_below(&random, 15) - 7);
        }
        fgi_text_add(&text, constant ? "]\n" : "\n");
    }
    return read_script(text_of("%s%s", fgi_text(&text), row->statements), NULL);
}

static Arrays results_with(const char *settings, const Script *script, Mode mode) {
    set_stage(settings);
    return run_script(open_context(settings), script, mode).results;
}

static void a_chain_is_one_kernel_with_the_same_bits(void **state) {
    const Chain *row = *state;
    const Script *script = script_of(row);
    const Arrays want = run_script(reference(), script, FUSED).results;
    assert_int_equal(stats_of(compile_script(device(), script, NULL)).kernels, 1);
    for (int bits = 128; bits <= 512; bits *= 2) {
        const char *alone = text_of("vector_bits=%d threads=1", bits);
        const Arrays got = results_with(alone, script, FUSED);
        expect_results(got, want, row->tolerance);
        const char *shared = text_of("vector_bits=%d threads=5", bits);
        expect_results(results_with(shared, script, FUSED), got, 0);
        if (!row->regroups) {
            expect_results(results_with(alone, script, UNFUSED), got, 0);
        }
    }
}

static fg_graph *times_constant(const Array *weights) {
    fg_graph *g = own_graph(MUST(fg_graph_create(device(), NULL, &failure)));
    const int64_t shape[] = {fg_dim(g, "rows"), weights->shape.dims[0]};
    fg_value *w = fg_constant(g, FG_F32, 2, weights->shape.dims, weights->data);
    fg_output(g, "y", fg_matmul(g, fg_input(g, "x", FG_F32, 2, shape), w));
    return g;
}

static Array product_by(fg_graph *graph, const Array *x) {
    fg_program *program = own_program(MUST(fg_compile(graph, NULL, &failure)));
    MUST(fg_program_bind(program, "x", tensor_from(device(), x), &failure));
    MUST(fg_program_run(program, &failure));
    return read_tensor("y", MUST(fg_program_output(program, "y", &failure)));
}

static void packed_weights_keep_the_bits_and_can_be_saved(void **state) {
    (void)state;
    Script *script = script_with_inputs("x f32[9,300]; w f32[300,150]", "output y = matmul(x, w)");
    const Array want = run_script(device(), script, FUSED).results.items[0];
    fg_graph *graph = times_constant(input_of(script, "w"));
    Array got = product_by(graph, input_of(script, "x"));
    expect_same(&got, &want);

    const char *path = text_of("%s/packed.fg", new_folder());
    MUST(fg_graph_save(graph, path, &failure));
    got = product_by(own_graph(MUST(fg_graph_load(device(), path, NULL, &failure))),
                     input_of(script, "x"));
    expect_same(&got, &want);
}

static void an_array_is_packed_once_and_comes_back_whole(void **state) {
    (void)state;
    Array values = new_array("w", FG_BF16, (Shape){DIMS(300, 330)});
    fill_uniform(&values, &(Random){1}, -2, 2);
    for (int across = 0; across < 2; across++) {
        HostArray *array = NULL;
        MUST(fgi_array_create(FG_BF16, values.shape, values.data, &array, &failure));
        fgi_array_adopt(test_arena(), array);
        const PanelLayout layout = {across ? 330 : 300, across ? 300 : 330, 64, .across = across};
        void *panels[2];
        for (int i = 0; i < 2; i++) {
            MUST(fgi_array_in_panels(array, layout, &panels[i], &failure));
        }
        assert_ptr_equal(panels[0], panels[1]);
        assert_true(array->dropped);
        fgi_array_hold(array);
        assert_memory_equal(array->data, values.data, values.bytes);
        fgi_array_let_go(array);
        assert_true(array->dropped);
    }
}

/* A weight of 0 times an infinite value is NaN, also in a block that the mask hides whole. */
static void a_masked_block_is_skipped_only_if_that_changes_nothing(void **state) {
    (void)state;
    Script *script =
        script_with_inputs("q f32[1,40,16]; k f32[1,700,16]; v f32[1,700,16]; m bool[40,700] 0",
                           SCORES "output y = matmul(softmax(where(m, s, -inf)), v)");
    for (int64_t row = 1; row < 40; row++) {
        memset((char *)input_of(script, "m")->data + row * 700 + 200, 1, (size_t)row);
    }
    set_real(input_of(script, "k"), 600L * 16, NAN);
    for (int infinite = 0; infinite < 2; infinite++) {
        set_real(input_of(script, "v"), 650L * 16 + 3, infinite ? INFINITY : 1);
        const Arrays got = run_script(device(), script, FUSED).results;
        expect_results(got, run_script(reference(), script, FUSED).results, 2e-5);
        assert_true(isnan(real_at(got.items, 0)));
        assert_false(isnan(real_at(got.items, 16)));
        assert_int_equal(isnan(real_at(got.items, 16 + 3)) != 0, infinite);
    }
}

int main(int argc, char **argv) {
    start_suite();
    ADD_TABLE(a_chain_is_one_kernel_with_the_same_bits, chains);
    ADD_TEST(packed_weights_keep_the_bits_and_can_be_saved);
    ADD_TEST(an_array_is_packed_once_and_comes_back_whole);
    ADD_TEST(a_masked_block_is_skipped_only_if_that_changes_nothing);
    return finish_suite(argc, argv);
}
