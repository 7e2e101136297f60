/* The launches of large graphs that are easily made much slower by fusing them. */
#include "rig.h"

#include <string.h>

typedef struct Cliff {
    const char *name;
    const char *graph;     /* of x and y, both f32[1000,1000], and an image */
    const char *schedules; /* of its launches on a CPU */
    const char *absent;    /* from its loops */
} Cliff;

#define TANH_EXP(x) "tanh(exp(" x "))"

static const Cliff cliffs[] = {
    {"a_sum_reads_a_transpose_as_it_lies", "reduce_sum(exp(transpose(x)))", "row row", "strided"},
    {"so_do_the_stages_of_a_reduction",
     "reduce_sum(exp(sub(transpose(x), reduce_max(transpose(x), axes=[0], keepdims=true))), "
     "axes=[0])",
     "row", "strided"},
    {"a_softmax_has_its_transpose_stored", "softmax(transpose(x))", "tiled row", "strided"},
    {"so_has_a_sum_of_both_orders", "reduce_sum(mul(x, transpose(y)), axes=[1])", "tiled row",
     "strided"},
    {"so_has_a_pad", "pad(transpose(x), before=[1,1], after=[1,1])", "tiled pointwise", "strided"},
    {"a_concat_is_stored_for_its_transpose", "transpose(concat(x, y, axis=0))", "pointwise tiled",
     "strided"},
    {"a_transposed_operand_is_a_piece", "concat(x, transpose(y), axis=0)", "pointwise tiled",
     "strided"},
    {"a_pointwise_transpose_stays_fused", "add(x, transpose(y))", "tiled", "strided"},
    {"a_product_still_unpacks_its_weights_as_it_reads_them",
     "matmul(slice(x, starts=[0], ends=[1]), transpose(concat(x, neg(y), axis=0)))", "row",
     "strided"},
    {"costly_operands_are_pieces", "concat(" TANH_EXP("x") ", " TANH_EXP("y") ", axis=0)",
     "pointwise pointwise", "select"},
    {"cheap_ones_are_selected", "neg(concat(x, neg(y), axis=0))", "pointwise", "gather"},
    {"a_costly_short_operand_is_stored",
     "concat(" TANH_EXP("reshape(x, shape=[200000,5])") ", reshape(y, shape=[200000,5]), axis=1)",
     "pointwise pointwise", "store_strided"},
    {"a_table_of_two_loads_is_stored",
     "gather(add(x, y), iota(shape=[1000], axis=0, dtype=i32), axis=1)", "pointwise pointwise",
     "strided"},
    {"narrow_terms_of_a_wide_sum_are_stored", "reduce_sum(floor_div(cast(x, to=u8), 7), axes=[1])",
     "pointwise pointwise row", "gather"},
    {"ragged_rows_are_summed_one_by_one", "reduce_sum(slice(x, starts=[1], ends=[1000], axes=[1]))",
     "row row", "gather"},
    {"a_strip_of_columns_ends_with_its_broadcast",
     "reduce_sum(mul(reshape(x, shape=[10,250,4,100]), "
     "reshape(slice(y, starts=[0], ends=[250]), shape=[10,250,1,100])), axes=[1])",
     "column pointwise", "gather"},
    {"a_short_axis_of_columns_is_unrolled",
     "reduce_max(mul(reshape(x, shape=[100,2000,5]), "
     "reshape(slice(y, starts=[0], ends=[200]), shape=[100,2000,1])), axes=[0])",
     "column", "gather"},
    {"a_pad_between_two_transposes_needs_neither",
     "transpose(pad(transpose(neg(x)), before=[0,2], after=[0,2]))", "pointwise", "strided"},
    {"a_wide_sum_of_both_orders_is_tiled",
     "reduce_sum(sub(cast(x, to=f64), transpose(y)), axes=[1])", "tiled row", "strided"},
    {"a_tile_ends_with_its_broadcast",
     "add(transpose(reshape(x, shape=[50,100,200])), "
     "reshape(slice(y, starts=[0], ends=[10]), shape=[200,1,50]))",
     "tiled", "gather"},
    {"a_repeated_transpose_is_stored",
     "mul(reshape(x, shape=[4,500,500]), transpose(slice(y, starts=[0,0], ends=[500,500])))",
     "tiled pointwise", "strided"},
    {"a_concat_is_stored_if_its_rows_are_lost",
     "reduce_sum(slice(reshape(concat(x, y, axis=1), shape=[2000000]), starts=[1], ends=[-1]))",
     "pointwise row row", "gather"},
    {"a_long_line_is_read_once_for_its_extreme", "argmax(reshape(x, shape=[1000000]), axis=0)",
     "row row row", "strided"},
    {"a_padded_image_is_copied_by_rows", "pad(image, before=[2,2,0], after=[2,2,0])", "pointwise",
     "strided"},
    {"a_tall_column_is_shared_among_threads",
     "sub(reshape(x, shape=[15625,64]), reduce_max(reshape(x, shape=[15625,64]), axes=[0]))",
     "column column pointwise", "gather"},
};

static void check_cliff(void **state) {
    const Cliff *row = *state;
    const Compilation *compilation =
        generate(text_of("x = input f32[1000,1000]\ny = input f32[1000,1000]\nimage = input "
                         "u8[600,600,3]\noutput z = %s",
                         row->graph),
                 NULL, &two_avx2_cores);
    Text schedules = {.arena = test_arena()};
    for (int i = 0; i < compilation->emitter.launches.count; i++) {
        fgi_text_add(&schedules, "%s%s", i ? " " : "",
                     compilation->emitter.launches.items[i].schedule);
    }
    assert_string_equal(fgi_text(&schedules), row->schedules);
    const char *loops = loops_of(compilation);
    EXPECT(!strstr(loops, row->absent), "'%s' is in:\n%s", row->absent, loops);
}

static const char *loops_of_layers(int layers, const Target *target) {
    Text text = {.arena = test_arena()};
    fgi_text_add(&text, "x0 = input f32[1,576]\nw = input f32[576,576]\n");
    for (int i = 0; i < layers; i++) {
        fgi_text_add(&text, "x%d = add(x%d, matmul(rms_norm(x%d), w))\n", i + 1, i, i);
    }
    return loops_of(generate(text_of("%soutput x%d", fgi_text(&text), layers), NULL, target));
}

static void more_layers_on_one_row_need_no_more_kernels(void **state) {
    (void)state;
    assert_string_equal(loops_of_layers(12, &two_avx2_cores), loops_of_layers(3, &two_avx2_cores));
    assert_string_equal(loops_of_layers(12, &h100), loops_of_layers(3, &h100));
}

static void a_short_row_is_one_masked_vector_with_avx512(void **state) {
    (void)state;
    Target wide = two_avx2_cores;
    wide.vector_bytes = 64;
    const char *graph = "x = input f32[1000,12]\noutput y = softmax(x)";
    expect_in_order(loops_of(generate(graph, NULL, &wide)), "f32x16|load_words_where|store_where");
}

int main(int argc, char **argv) {
    start_suite();
    ADD_TABLE(check_cliff, cliffs);
    ADD_TEST(more_layers_on_one_row_need_no_more_kernels);
    ADD_TEST(a_short_row_is_one_masked_vector_with_avx512);
    return finish_suite(argc, argv);
}
