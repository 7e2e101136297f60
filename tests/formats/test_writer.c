/* The .fg and DOT writers: round trips, names, comments and clusters. */
#include "fixture.h"

#include <limits.h>
#include <locale.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define V "fusegraph 2\n"

/* Also checks that what was written reads back as a graph that is written alike. */
static void check_statements(Fixture *fixture, const Graph *graph, const char *expected) {
    assert_string_equal(statements(fixture, graph), expected);
    assert_string_equal(statements(fixture, loaded(fixture, "saved.fg")), expected);
}

static void attributes_survive_and_defaults_are_left_out(void **state) {
    static const struct {
        const char *call;
        const char *written;
    } cases[] = {
        {"softmax(x, axis=-1)", "softmax(x)"},
        {"softmax(x, axis=0)", NULL},
        {"argmax(x, axis=0)", NULL},
        {"layer_norm(x, eps=0.00001)", "layer_norm(x)"},
        {"layer_norm(x, eps=1.0000000000000003e-05)", NULL},
        {"gelu(x, approximate=true)", NULL},
        {"cast(x, to=bf16)", NULL},
        {"reshape(x, shape=[n,-1,1])", NULL},
        {"squeeze(x, axes=[])", NULL},
        {"slice(x, starts=[n], ends=[-9223372036854775808], axes=[1], steps=[-2])", NULL},
        {"pad(x, before=[0,1], after=[1,0], value=-0.0)", NULL},
        {"pad(x, before=[0,1], after=[1,0], value=0)", "pad(x, before=[0,1], after=[1,0])"},
        {"iota(shape=[n], axis=0, dtype=i64)", "iota(shape=[n])"},
        {"clip(x, 2, 2.0)", NULL},
        {"clip(x, -0.0, 0.0)", NULL},
        {"clip(x, 0.30000000000000004, -nan)", NULL},
        {"cast(18446744073709551615, to=u64)", NULL},
    };
    Fixture *fixture = *state;
    for (int i = 0; i < FGI_COUNT(cases); i++) {
        const char *written = cases[i].written ? cases[i].written : cases[i].call;
        const char *text =
            fgi_format(&fixture->arena, V "x = input f32[n,4]\ny = %s", cases[i].call);
        check_statements(fixture, parsed(fixture, text),
                         fgi_format(&fixture->arena, "x = input f32[n,4];y = %s;", written));
    }
}

static NodeId add_constant(Graph *graph, HostArray *array) {
    NodeId id = NO_NODE;
    assert_int_equal(fgi_graph_leaf(graph, OP_CONSTANT, NULL, array->dtype, array->shape,
                                    (Contents){.given = true, .array = array}, &id, NULL),
                     FG_OK);
    return id;
}

static HostArray *scrambled(Fixture *fixture, fg_dtype dtype, int64_t count, uint64_t seed) {
    HostArray *array = NULL;
    assert_int_equal(fgi_array_create(dtype, (Shape){1, &count}, NULL, &array, NULL), FG_OK);
    fgi_array_adopt(&fixture->arena, array);
    const Bits edges[] = {fgi_lowest(dtype), fgi_highest(dtype), fgi_highest(dtype) - 1, 1,
                          fgi_encode(fgi_real(-0.0), dtype)};
    for (int i = 0; i < count; i++) {
        const Bits bits = i < FGI_COUNT(edges) ? edges[i] : fgi_hash(seed, (uint64_t)i);
        fgi_store_bits(array->data, i, dtype, dtype == FG_BOOL ? bits & 1 : bits);
    }
    return array;
}

static void check_same_elements(const HostArray *before, const HostArray *after) {
    const fg_dtype dtype = before->dtype;
    assert_int_equal(after->dtype, dtype);
    assert_true(fgi_same_shape(before->shape, after->shape));
    for (int64_t i = 0; i < fgi_count(before->shape); i++) {
        const Number a = fgi_decode(fgi_load_bits(before->data, i, dtype), dtype);
        const Number b = fgi_decode(fgi_load_bits(after->data, i, dtype), dtype);
        if (a.kind == NUMBER_REAL && isnan(a.real)) {
            assert_true(isnan(b.real) && !signbit(a.real) == !signbit(b.real));
        } else {
            assert_int_equal(a.natural, b.natural);
        }
    }
}

static void every_bit_of_every_type_survives(void **state) {
    Fixture *fixture = *state;
    Graph *graph = empty_graph(fixture);
    for (int dtype = FG_BOOL; dtype <= FG_F64; dtype++) {
        for (uint64_t seed = 0; seed < 20; seed++) {
            add_constant(graph, scrambled(fixture, (fg_dtype)dtype, seed ? 64 : 65, seed));
        }
    }
    saved(fixture, graph, NULL);
    const Graph *copy = loaded(fixture, "saved.fg");
    assert_int_equal(copy->nodes.count, graph->nodes.count);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        check_same_elements(fgi_node(graph, id)->contents.array,
                            fgi_node(copy, id)->contents.array);
    }
}

static void graphs_that_share_a_large_value_share_its_file(void **state) {
    Fixture *fixture = *state;
    HostArray *shared = scrambled(fixture, FG_F32, 65, 1);
    Graph *first = empty_graph(fixture);
    Graph *second = empty_graph(fixture);
    add_constant(first, shared);
    add_constant(second, scrambled(fixture, FG_F32, 65, 2));
    add_constant(second, shared);
    add_constant(second, scrambled(fixture, FG_F32, 64, 3));
    ValueFiles files = {.folder = fixture->folder, .prefix = "a \"b\" "};
    assert_int_equal(fgi_fg_write(&fixture->arena, first, NULL, &files, "1.fg", NULL), FG_OK);
    assert_int_equal(fgi_fg_write(&fixture->arena, second, NULL, &files, "2.fg", NULL), FG_OK);
    assert_int_equal(files.written.count, 2);
    check_contains(get_file(fixture, "2.fg"),
                   "t1 = constant f32[65] = file(\"a \\\"b\\\" 0.npy\")");
    check_same_elements(shared, fgi_node(loaded(fixture, "2.fg"), 1)->contents.array);
}

static void names_are_unique_whatever_the_labels(void **state) {
    Graph *graph =
        parsed(*state, V "a = constant f32[] = 1\nb = neg(a)\nc = neg(b)\nd = neg(c)\n"
                         "e = neg(d)\nf = neg(e)\ng = neg(f)\nx = input f32[]\noutput a");
    const char *const labels[] = {"x", NULL, "t1", "t1", "", "_", "\xFF\n\xC3\xA9"};
    for (int i = 0; i < FGI_COUNT(labels); i++) {
        graph->nodes.items[i].name = labels[i];
    }
    check_statements(*state, graph,
                     "x.0 = constant f32[] = 1.0;t1_ = neg(x.0);t1 = neg(t1_);t1.3 = neg(t1);"
                     "t4 = neg(t1.3);\"_\" = neg(t4);\"\\xFF\\n\xC3\xA9\" = neg(\"_\");"
                     "x = input f32[];output a = x.0;");
}

static void the_results_of_an_op_with_attributes_share_a_statement(void **state) {
    const Graph *graph = parsed(*state, V "x = input f32[4]\na, b = top_k(x, k=2)\n"
                                          "c, d = split(x, indices=[1])");
    assert_string_equal(statements(*state, graph),
                        "x = input f32[4];a, b = top_k(x, k=2);c, d = split(x, indices=[1]);");
    assert_int_equal(loaded(*state, "saved.fg")->nodes.count, graph->nodes.count);
}

static void parted_results_get_a_statement_each(void **state) {
    Graph *graph = parsed(*state, V "x = input f32[4]\nz = input f32[4]\n"
                                    "a, b = relu_v2(x)\nc, d = relu_v2(z)");
    const Node kept = graph->nodes.items[3];
    graph->nodes.items[3] = graph->nodes.items[5];
    graph->nodes.items[4] = kept;
    graph->nodes.count = 5;
    assert_string_equal(statements(*state, graph),
                        "x = input f32[4];z = input f32[4];a, _ = relu_v2(x);_, d = relu_v2(z);"
                        "_, b = relu_v2(x);");
    assert_int_equal(loaded(*state, "saved.fg")->nodes.count, 8);
}

static void internal_graphs_say_so(void **state) {
    static const char header[] = "fusegraph 2 internal " FG_VERSION "\n";
    Fixture *fixture = *state;
    const Graph *graph =
        parsed(fixture, fgi_format(&fixture->arena, "%sx = input f32[]\ny = fma(x, x, x)", header));
    assert_memory_equal(saved(fixture, graph, NULL), header, strlen(header));
    assert_true(loaded(fixture, "saved.fg")->internal);
}

static const char fused[] = V "\"x\\\\N&\\\"\" = input f32[\"a\\nb\"]\nw = parameter f32[] = 0\n"
                              "y = mul(\"x\\\\N&\\\"\", 2)\ns = reduce_sum(y)\n"
                              "assign(w, s)\noutput y, two = 2";
static const Membership membership = {2, (const char *const[]){"scale", "sum"},
                                      (const int[]){-1, -1, -1, 0, 1}};

static void comments_give_types_and_kernels(void **state) {
    const char *text = saved(*state, parsed(*state, fused), &membership);
    check_contains(text, "  # f32[\"a\\nb\"] in scale\n");
    check_contains(text, "  # f32[] in sum\n");
    assert_int_equal(loaded(*state, "saved.fg")->assigns.count, 1);
}

static void dot_has_clusters_marks_and_escaped_names(void **state) {
    static const char *const parts[] = {
        "n0 [label=\"\\\"x\\\\\\\\N&amp;\\\\\\\"\\\" = input\\nf32[",
        "subgraph cluster_1 {\n    label=\"sum\";",
        "    n4 [label=\"s = reduce_sum(y)\\nf32[]\"];\n  }",
        "n0 -> n3;",
        "n4 -> assign0;",
        "assign0 [label=\"assign w\"",
        "n3 -> output0;",
        "output1 [label=\"output two = 2\"",
    };
    Fixture *fixture = *state;
    Text text = {.arena = &fixture->arena};
    fgi_dot_print(&text, parsed(fixture, fused), &membership);
    for (int i = 0; i < FGI_COUNT(parts); i++) {
        check_contains(text.chars, parts[i]);
    }
    assert_null(strstr(text.chars, "n2"));
}

/* Builds a German locale in the test's folder if none is installed. */
static bool enter_comma_locale(Fixture *fixture) {
    if (setlocale(LC_NUMERIC, "de_DE.UTF-8")) {
        return true;
    }
    char *const arguments[] = {
        "localedef", "-i", "de_DE", "-f", "ISO-8859-1", (char *)path_of(fixture, "comma"), NULL};
    pid_t child = 0;
    if (posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) != 0) {
        return false;
    }
    waitpid(child, NULL, 0);
    setenv("LOCPATH", fixture->folder, 1);
    const bool entered = setlocale(LC_NUMERIC, "comma") != NULL;
    unsetenv("LOCPATH");
    return entered;
}

static void numbers_ignore_a_comma_locale(void **state) {
    if (!enter_comma_locale(*state)) {
        print_message("skipped: there is no de_DE locale, and localedef cannot build one\n");
        skip();
    }
    assert_string_equal(localeconv()->decimal_point, ",");
    check_statements(*state, parsed(*state, V "c = constant f32[2] = [1.5,2]\ny = mul(c, 0.25)"),
                     "c = constant f32[2] = [1.5, 2.0];y = mul(c, 0.25);");
    setlocale(LC_NUMERIC, "C");
}

static void text_is_formatted_as_printf_does_at_every_length(void **state) {
    Fixture *fixture = *state;
    char expected[400];
#define CHECK_FORMAT(...)                                                                          \
    snprintf(expected, sizeof expected, __VA_ARGS__);                                              \
    assert_string_equal(fgi_format(&fixture->arena, __VA_ARGS__), expected)
    char word[301] = "";
    for (size_t length = 0; length + 1 < sizeof word; word[length++] = 'w') {
        CHECK_FORMAT("%s%d,%d;%ld %ld", word, INT_MIN, 0, LONG_MIN, LONG_MAX);
        CHECK_FORMAT("%d%s.", -7, word);
        CHECK_FORMAT("%s %d%% %lu %lld %3d", word, 1, ULONG_MAX, -2LL, 3);
    }
#undef CHECK_FORMAT
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(attributes_survive_and_defaults_are_left_out),
        FIXTURE_TEST(every_bit_of_every_type_survives),
        FIXTURE_TEST(graphs_that_share_a_large_value_share_its_file),
        FIXTURE_TEST(names_are_unique_whatever_the_labels),
        FIXTURE_TEST(the_results_of_an_op_with_attributes_share_a_statement),
        FIXTURE_TEST(parted_results_get_a_statement_each),
        FIXTURE_TEST(internal_graphs_say_so),
        FIXTURE_TEST(comments_give_types_and_kernels),
        FIXTURE_TEST(dot_has_clusters_marks_and_escaped_names),
        FIXTURE_TEST(numbers_ignore_a_comma_locale),
        FIXTURE_TEST(text_is_formatted_as_printf_does_at_every_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
