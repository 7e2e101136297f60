/* The interpreter gives the bits of compiled kernels. */
#include "random_graph.h"

typedef struct Sum {
    const char *name;
    const char *inputs;
    const char *text;
} Sum;

/* Each has an order of its own. */
static const Sum sums[] = {
    {"a_ragged_row_ends_in_its_highest_lanes", "x f32[7,83]", "output y = reduce_sum(x, axes=[1])"},
    {"a_row_that_is_updated_ends_in_its_lowest", "x f32[7,83]",
     "p = parameter f32[7,83]\nassign(p, rms_norm(add(p, x)))"},
    {"a_short_row_has_fewer_lanes", "x f32[90,8]; z f64[90,11]",
     "output y = softmax(x), w = reduce_prod(z, axes=[1])"},
    {"wider_elements_leave_fewer_lanes", "x f32[5,301]; z f64[5,301]",
     "output y = reduce_sum(mul(x, cast(z, to=f32)), axes=[1])"},
    {"costly_terms_have_fewer_accumulators", "x f32[3,517]",
     "output y = reduce_sum(sin(cos(sin(cos(x)))), axes=[1])"},
    {"a_long_row_goes_in_runs", "x f32[2,20011]", "output y = layer_norm(x)"},
    /* With vectors of 128 bits, two such rows fit a block, and each has two runs. */
    {"rows_of_several_runs_go_one_at_a_time", "x f64[7,1071]", "output y = softmax(x)"},
    {"a_large_row_goes_by_halves", "x f32[64,16384]", "output y = reduce_sum(x, axes=[1])"},
    {"a_split_row_has_a_short_part", "x f32[300007]", "output y = reduce_sum(x)"},
    {"columns_go_in_runs", "x f32[301,70]", "output y = softmax(x, axis=0)"},
    {"large_columns_go_by_halves", "x f32[1024,1024]", "output y = reduce_sum(x, axes=[0])"},
    {"a_tile_is_transposed", "x bf16[150,131]; z bf16[131,150]",
     "output y = silu(add(transpose(x), z))"},
    {"a_mask_hides_columns", "q f32[2,300,16]; k f32[2,300,16]",
     "output y = attention(q, k, k, causal=true)"},
    {"one_row_unpacks_its_weights", "x f32[1,600]",
     "w = cast(sin(iota(shape=[600,200], axis=0, dtype=f32)), to=bf16)\noutput y = matmul(x, "
     "cast(w, to=f32))"},
};

static void check_sum(void **state) {
    const Sum *row = *state;
    expect_interpreter_agrees(script_with_inputs(row->inputs, row->text));
}

static void check_graph(void **state) {
    const uint64_t seed = (uintptr_t)*state;
    expect_interpreter_agrees(seed % 3 == 0   ? seeded_script(random_layers(seed, false), seed)
                              : seed % 6 == 2 ? seeded_script(random_network(seed, false), seed)
                                              : random_script(seed, 12, ANY_GRAPH));
}

int main(int argc, char **argv) {
    reuse_kernels();
    start_suite();
    ADD_TABLE(check_sum, sums);
    for (uint64_t seed = 0; seed < 6; seed++) {
        add_test(text_of("random_graph_%d", (int)seed), check_graph, (void *)(uintptr_t)seed);
    }
    return finish_suite(argc, argv);
}
