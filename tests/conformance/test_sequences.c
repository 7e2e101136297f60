/* Random graphs with named dimensions: a program is right at each size, whichever came before. */
#include "random_graph.h"

#include "formats/formats.h"

#include <inttypes.h>
#include <string.h>

enum { UNFUSED_EVERY = 6, LAYERS_EVERY = 3 };

static void a_program_is_right_at_a_sequence_of_sizes(void **state) {
    const uint64_t seed = (uintptr_t)*state;
    const char *text = seed % LAYERS_EVERY ? random_sequence(seed) : random_layers(seed, true);
    check_sequence(text, seed, FUSED);
    /* Unfused, each op is a kernel to compile. */
    if (seed % UNFUSED_EVERY == 1) {
        check_sequence(text, seed, UNFUSED);
    }
}

static void a_network_is_right_at_a_sequence_of_sizes(void **state) {
    const uint64_t seed = (uintptr_t)*state;
    check_sequence(random_network(seed, true), seed, FUSED);
}

/* The first result has grouped rows. The sum divides in every lane, and the transpose once a row.
 */
static void indices_are_divided_by_named_extents(void **state) {
    (void)state;
    static const char text[] = "a = input i32[1,n,1,16]\nb = input i32[k,1,m,1]\n"
                               "x = input i32[k,n,3,m]\nc = input i32[n,1,1]\n"
                               "output y = sub(a, b)\n"
                               "output z = reduce_sum(mul(x, c), axes=[1,2,3])\n"
                               "output t = transpose(x, perm=[2,1,0,3])";
    static const char *const sizes[] = {"k=9 n=49 m=11", "k=2 n=2 m=8", "k=5 n=64 m=107"};
    fg_program *program = compile_text(device(), text, NULL);
    for (int i = 0; i < COUNT(sizes); i++) {
        Script *script = read_script(text, sizes[i]);
        randomise_inputs(script, 1, -1000, 1000);
        bind_inputs(device(), program, script);
        MUST(fg_program_run(program, &failure));
        const Arrays wanted = run_script(reference(), script, FUSED).results;
        for (const Array *want = wanted.items; want < wanted.items + wanted.count; want++) {
            const Array got =
                read_tensor(want->name, MUST(fg_program_output(program, want->name, &failure)));
            expect_same(&got, want);
        }
    }
}

static void most_graphs_are_valid_at_most_sizes(void **state) {
    (void)state;
    enum { GRAPHS = 24 };
    Tally all = {0};
    int mostly_valid = 0;
    for (uint64_t seed = 1; seed <= GRAPHS; seed++) {
        const Tally tally = check_sequence(random_sequence(seed), seed, FUSED);
        all.runs += tally.runs;
        all.answered += tally.answered;
        all.filled += tally.filled;
        all.bad_indices += tally.bad_indices;
        all.recoveries += tally.recoveries;
        mostly_valid += 3 * tally.answered >= 2 * tally.runs;
        release_test_memory();
    }
    print_message(
        "of %d runs, %d are answered, %d have no empty result, %d meet a bad index and %d "
        "follow an error; %d graphs of %d are mostly valid\n",
        all.runs, all.answered, all.filled, all.bad_indices, all.recoveries, mostly_valid, GRAPHS);
    assert_true(mostly_valid >= GRAPHS * 8 / 10);
    assert_true(all.answered >= all.runs * 8 / 10 && all.filled >= all.runs / 2);
    assert_true(all.bad_indices > 0 && all.recoveries >= GRAPHS / 4);
}

/* Notes each op that has a result or a first operand whose shape differs between the graphs. */
static void note_varying_ops(const Graph *a, const Graph *b, bool ops[OP_COUNT], int *widest) {
    for (NodeId id = 0; id < a->nodes.count; id++) {
        const Node *node = fgi_node(a, id);
        const NodeId operand = node->operand_count ? node->operands[0] : id;
        if (!fgi_same_shape(node->shape, fgi_node(b, id)->shape) ||
            !fgi_same_shape(fgi_node(a, operand)->shape, fgi_node(b, operand)->shape)) {
            ops[node->op] = true;
            *widest = node->op == OP_CONCAT ? (int)fgi_max(*widest, node->operand_count) : *widest;
        }
    }
}

static bool parses_at(const char *text, int64_t size, Graph *graph) {
    const Sizes sizes = {MOST_NAMES, {{"n", size}, {"m", size}, {"k", size}}};
    *graph = (Graph){.arena = test_arena()};
    return fgi_fg_parse(graph, with_sizes(text, sizes), NULL) == FG_OK;
}

/* An op that no size has reached, or OP_COUNT. The shape of dims is fixed, forbid_gradient is never
 * drawn, and attention and the ops on images have graphs of their own. */
static Op missing_op(const bool ops[OP_COUNT]) {
    Op op = 0;
    while (op < OP_COUNT && (ops[op] || fgi_ops[op].internal || op == OP_NUMBER || op == OP_BARE ||
                             op == OP_DIMS || op == OP_ATTENTION || op == OP_FORBID_GRADIENT ||
                             is_of_networks(op) || has_no_bound(op))) {
        op++;
    }
    return op;
}

static void the_sizes_reach_every_op_and_pass_every_limit(void **state) {
    (void)state;
    bool ops[OP_COUNT] = {0};
    int widest_concat = 0;
    int assigns = 0;
    int64_t largest = 0;
    for (uint64_t seed = 1; seed <= 200 || (seed <= 1500 && missing_op(ops) < OP_COUNT); seed++) {
        const char *text = random_sequence(seed);
        Graph a;
        Graph b;
        if (parses_at(text, 12, &a) && parses_at(text, 24, &b)) {
            note_varying_ops(&a, &b, ops, &widest_concat);
            assigns += a.assigns.count;
        }
        for (Sizes sizes; read_size_line(&text, &sizes);) {
            largest = fgi_max(largest, sizes.items[0].size);
        }
        release_test_memory();
    }
    EXPECT(missing_op(ops) == OP_COUNT, "no size reaches %s", fgi_ops[missing_op(ops)].name);
    assert_true(widest_concat > 8 && assigns > 0 && largest > 1 << 17);
}

int main(int argc, char **argv) {
    start_suite();
    int graphs = simulator() ? 2 : 6;
    if (device_is("reference")) {
        ADD_TEST(most_graphs_are_valid_at_most_sizes);
        ADD_TEST(the_sizes_reach_every_op_and_pass_every_limit);
    } else {
        ADD_TEST(indices_are_divided_by_named_extents);
    }
    const uint64_t first = (uint64_t)environment_number("FUSEGRAPH_TEST_SEED", 1);
    for (uint64_t seed = first; seed < first + (uint64_t)rounds(graphs); seed++) {
        add_test(text_of("sequence_%" PRIu64, seed), a_program_is_right_at_a_sequence_of_sizes,
                 (void *)(uintptr_t)seed);
    }
    for (uint64_t seed = first; seed < first + (uint64_t)rounds(1); seed++) {
        add_test(text_of("network_%" PRIu64, seed), a_network_is_right_at_a_sequence_of_sizes,
                 (void *)(uintptr_t)seed);
    }
    return finish_suite(argc, argv);
}
