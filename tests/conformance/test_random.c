/* Seeded random graphs: fusion, alignment and threads do not change the answer. */
#include "random_graph.h"
#include "support/ranges.h"

#include "formats/formats.h"
#include "fusion/passes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static uint64_t seed_of(int round) {
    return (uint64_t)(environment_number("FUSEGRAPH_TEST_SEED", 1) + round);
}

static void a_random_graph_gives_the_same_bits_in_every_mode(void **state) {
    uint64_t seed = seed_of((int)(intptr_t)*state);
    check_every_mode(random_script(seed, 6 + (int)(seed % 10), ANY_GRAPH));
}

static void a_random_gradient_gives_the_same_bits_in_every_mode(void **state) {
    check_every_mode(random_gradient_script(seed_of((int)(intptr_t)*state), 4));
}

static void the_graphs_reach_every_op_type_and_kind_of_shape(void **state) {
    (void)state;
    bool ops[OP_COUNT] = {0};
    bool types[FG_F64 + 1] = {0};
    int empty = 0;
    int scalar = 0;
    int assigns = 0;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        const Script *script = random_script(seed, 12, ANY_GRAPH);
        const Graph *graph = &script->graph;
        for (NodeId id = 0; id < graph->nodes.count; id++) {
            const Node *node = fgi_node(graph, id);
            ops[node->op] = types[node->dtype] = true;
            empty += fgi_count(node->shape) == 0;
            scalar += node->shape.rank == 0 && node->operand_count > 0;
        }
        assigns += graph->assigns.count;
        release_test_memory();
    }
    for (Op op = 0; op < OP_COUNT; op++) {
        EXPECT(ops[op] || fgi_ops[op].internal || op == OP_GRAD || op == OP_FORBID_GRADIENT ||
                   op == OP_BARE || op == OP_EXTENT || op == OP_ATTENTION || is_of_networks(op) ||
                   has_no_bound(op),
               "no graph has %s", fgi_ops[op].name);
    }
    for (fg_dtype dtype = FG_BOOL; dtype <= FG_F64; dtype++) {
        EXPECT(types[dtype], "no graph has %s", fg_dtype_name(dtype));
    }
    assert_true(empty > 0 && scalar > 0 && assigns > 0);
}

/* ---- Products and attention ---- */

static Script *layers_of(uint64_t seed) {
    return seeded_script(random_layers(seed, false), seed);
}

static void random_layers_stay_within_their_ranges(void **state) {
    check_layers(layers_of(seed_of((int)(intptr_t)*state)));
}

/* The share of the elements whose range is narrow beside the result's mean size. */
static double narrow_share(const Range *range, double narrow) {
    double total = 0;
    for (int64_t i = 0; i < range->low.count; i++) {
        total += isfinite(real_at(&range->low, i)) ? fabs(real_at(&range->low, i)) : 0;
    }
    const double count = (double)range->low.count;
    double found = 0;
    for (int64_t i = 0; i < range->low.count; i++) {
        const double low = real_at(&range->low, i);
        found += isnan(low) || real_at(&range->high, i) - low <= narrow * total / count;
    }
    return count > 0 ? found / count : 1;
}

/* A range that held anything would pass any device. */
static void the_ranges_of_most_layers_are_narrow(void **state) {
    (void)state;
    enum { GRAPHS = 12 };
    double shares = 0;
    for (uint64_t seed = 1; seed <= GRAPHS; seed++) {
        const Script *script = layers_of(seed);
        const double narrow = strstr(script->text, "f16") ? 0.25 : 0.01;
        shares += narrow_share(&result_ranges(script)[0], narrow);
        release_test_memory();
    }
    assert_true(shares > 0.85 * GRAPHS);
}

static void the_layers_reach_each_kind(void **state) {
    (void)state;
    static const char *const kinds[] = {"attention(",   " grad(",  "reduce_max(", "\nh0",
                                        "shift_right(", "assign(", "constant i8", "layer_norm("};
    unsigned missing = (1U << COUNT(kinds)) - 1;
    for (uint64_t seed = 1; seed <= 300 && missing; seed++) {
        const char *text = random_layers(seed, false);
        for (int i = 0; i < COUNT(kinds); i++) {
            missing &= ~((unsigned)(strstr(text, kinds[i]) != NULL) << i);
        }
        release_test_memory();
    }
    EXPECT(!missing, "no graph has %s", kinds[__builtin_ctz(missing)]);
}

/* ---- Networks ---- */

static Script *network_of(uint64_t seed) {
    return seeded_script(random_network(seed, false), seed);
}

static void a_random_network_agrees_with_the_reference(void **state) {
    check_network(network_of(seed_of((int)(intptr_t)*state)), false);
}

/* The interpreter runs what the passes write, so many networks take no compiler. */
static void expanding_a_network_and_choosing_layouts_keep_its_results(void **state) {
    const Script *script = network_of(seed_of((int)(intptr_t)*state));
    Arena *arena = test_arena();
    const Arrays wanted = run_script(reference(), script, FUSED).results;
    const PassContext context = {.fuse = true, .library_types = ~0U, .error = &failure};
    const Graph *graph = NULL;
    MUST(fgi_differentiate(arena, &script->graph, &graph, &failure));
    graph = fgi_expand(arena, fgi_simplify(arena, graph, &context), &context);
    graph = fgi_simplify(arena, fgi_choose_layouts(arena, graph, &context), &context);
    ValueFiles files = {.folder = new_folder(), .prefix = "value"};
    MUST(fgi_fg_write(arena, graph, NULL, &files, "rewritten.fg", &failure));
    expect_close_as_a_whole(run_file(reference(), text_of("%s/rewritten.fg", files.folder), script),
                            wanted);
}

static void the_networks_reach_each_op_and_have_finite_results(void **state) {
    (void)state;
    enum { GRAPHS = 60 };
    bool ops[OP_COUNT] = {0};
    int judged = 0;
    for (uint64_t seed = 1; seed <= GRAPHS; seed++) {
        const Script *script = network_of(seed);
        for (NodeId id = 0; id < script->graph.nodes.count; id++) {
            ops[fgi_node(&script->graph, id)->op] = true;
        }
        const Array y = run_script(reference(), script, FUSED).results.items[0];
        bool varies = false;
        for (int64_t i = 1; i < y.count; i++) {
            varies |= isfinite(real_at(&y, i)) && real_at(&y, i) != real_at(&y, 0);
        }
        judged += varies;
        release_test_memory();
    }
    for (Op op = 0; op < OP_COUNT; op++) {
        EXPECT(ops[op] || fgi_ops[op].internal || !(is_of_networks(op) || op == OP_GRAD),
               "no network has %s", fgi_ops[op].name);
    }
    assert_in_range(judged, GRAPHS * 8 / 10, GRAPHS);
}

/* ---- Threads ---- */

static void check_thread_counts(const Script *script) {
    /* A library repeats its bits only at one thread count. */
    Outcome serial = run_script(open_context("threads=1 matmul=generated"), script, FUSED);
    static const int counts[] = {2, 7};
    for (int i = 0; i < COUNT(counts); i++) {
        fg_context *context = open_context(text_of("threads=%d matmul=generated", counts[i]));
        Outcome threaded = run_script(context, script, FUSED);
        set_stage(text_of("%d threads against 1", counts[i]));
        for (int k = 0; k < serial.results.count; k++) {
            expect_same(&threaded.results.items[k], &serial.results.items[k]);
        }
    }
}

static void a_large_random_graph_ignores_the_thread_count(void **state) {
    Script *script = random_script(seed_of((int)(intptr_t)*state), 8, LARGE_GRAPH);
    check_thread_counts(script);
    check_mode(script, FUSED);
}

typedef struct Sum {
    const char *name;
    const char *x;
    const char *graph;
} Sum;

static const Sum sums[] = {
    {"threads_do_not_change_a_full_sum", "x f32[1000003]",
     "output s = reduce_sum(exp(x)), m = reduce_mean(x), p = reduce_prod(add(mul(x, 1e-3), 1))"},
    {"threads_do_not_change_column_sums", "x f32[1021,517]", "output y = reduce_sum(x, axes=[0])"},
    {"threads_do_not_change_narrow_columns", "x f32[200003,3]",
     "output y = reduce_sum(x, axes=[0])"},
    {"threads_do_not_change_many_rows", "x f32[1021,517]",
     "output y = layer_norm(x), z = softmax(x)"},
    {"threads_do_not_change_few_long_rows", "x f32[3,200003]",
     "output y = rms_norm(x), z = log_softmax(x), i = argmax(round(x), axis=1)"},
    {"threads_do_not_change_split_axes", "x f64[61,67,71]",
     "output y = reduce_sum(x, axes=[0,2]), z = reduce_mean(x, axes=[1])"},
    {"threads_do_not_change_a_scatter", "x f32[3,5,5003]; u f32[3,90,5003]; i i32[90]",
     "output y = scatter_add(x, i, u, axis=1), z = scatter(x, i, u, axis=1)"},
    {"threads_do_not_change_a_scatter_of_scalars", "x f32[4]; u f32[1000000]; i i8[1000000]",
     "output y = scatter_add(x, i, u), z = scatter(x, i, u)"},
    {"threads_do_not_change_a_scatter_of_few_rows",
     "x f16[4,300007]; u f16[3,300007]; i i8[3] 1 3 1",
     "output y = scatter_add(x, i, u), z = scatter(x, i, u)"},
    {"threads_do_not_change_a_mask", "x f32[500009]", "y, mask = relu_v2(sin(x))\noutput y, mask"},
};

static void a_sum_ignores_the_thread_count(void **state) {
    const Sum *row = *state;
    check_thread_counts(script_with_inputs(row->x, row->graph));
}

static void add_rounds(const char *name, CMUnitTestFunction test, int usual) {
    for (int round = 0; round < rounds(usual); round++) {
        add_test(text_of("%s_%" PRIu64, name, seed_of(round)), test, (void *)(intptr_t)round);
    }
}

int main(int argc, char **argv) {
    reuse_kernels();
    start_suite();
    /* Each op of a graph is a kernel to compile in eager mode. */
    int graphs = simulator() ? 6 : 24;
    if (device_is("reference")) {
        ADD_TEST(the_graphs_reach_every_op_type_and_kind_of_shape);
        ADD_TEST(the_ranges_of_most_layers_are_narrow);
        ADD_TEST(the_layers_reach_each_kind);
        ADD_TEST(the_networks_reach_each_op_and_have_finite_results);
        add_rounds("rewritten_network", expanding_a_network_and_choosing_layouts_keep_its_results,
                   100);
        graphs = 200;
    } else {
        add_rounds("random_network", a_random_network_agrees_with_the_reference,
                   simulator() ? 1 : 3);
    }
    add_rounds("random_graph", a_random_graph_gives_the_same_bits_in_every_mode, graphs);
    add_rounds("random_gradient", a_random_gradient_gives_the_same_bits_in_every_mode,
               (graphs + 7) / 8);
    add_rounds("random_layers", random_layers_stay_within_their_ranges, simulator() ? 2 : 8);
    if (device_is("cpu")) {
        add_rounds("large_random_graph", a_large_random_graph_ignores_the_thread_count, 4);
        ADD_TABLE(a_sum_ignores_the_thread_count, sums);
    }
    return finish_suite(argc, argv);
}
