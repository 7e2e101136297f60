/* From a kernel to its loops, on each back end. */
#include "rig.h"

#include <string.h>

typedef struct Scheduling {
    const char *name;
    const char *graph;
    const char *pieces; /* of the loop IR */
    const char *absent;
} Scheduling;

#define NEGATED(shape) "x = input f32[" shape "]\noutput y = neg(x)"
#define SUMMED(shape, axis) "x = input f32[" shape "]\noutput y = reduce_sum(x, axes=[" axis "])"
#define SOFTMAX(shape) "x = input f32[" shape "]\noutput y = softmax(x)"
#define SCATTERED(count)                                                                           \
    "x = input f32[100,64]\ni = input i32[" count "]\nu = input f32[" count ",64]\n"               \
    "output y = scatter_add(x, i, u)"
#define TRANSPOSED "x = input f32[300,200]\noutput y = neg(transpose(x))"

static const Scheduling on_a_cpu[] = {
    {"an_iteration_takes_four_vectors", NEGATED("4096"), "by 32 {|load(in0 + (inner + 24))",
     "active"},
    {"neighbouring_windows_are_computed_together",
     "x = input f32[1,16,16,32]\noutput y = max_pool(x, kernel=[3], stride=[1], padding=[1], "
     "channels_last=true)",
     "an axis of 4 unrolled", NULL},
    {"a_cast_to_halves_has_the_lanes_of_f32", "x = input i8[4096]\noutput y = cast(x, to=bf16)",
     "i8x8|bf16x8", "x16"},
    {"a_ragged_end_overlaps", NEGATED("1003"), "by whole 32|let early|store(out1 + early",
     "_where"},
    {"an_update_in_place_is_masked", "w = parameter f32[1003]\nassign(w, neg(w))",
     "first_lanes|load_words_where|store_where", "early"},
    {"data_beyond_the_cache_is_streamed", NEGATED("8388608"), "store_streaming|end_streaming",
     "store("},
    {"a_row_is_summed_by_copies_then_pairs_then_lanes", SUMMED("8,512", "1"),
     "for inner|a7_0 = add(a7_0, a7_1)|a7_2 = add(a7_2, a7_3)|a7_0 = add(a7_0, a7_2)|"
     "swap_lanes(a7_0, 4)|swap_lanes(a7_0, 2)|swap_lanes(a7_0, 1)",
     "total"},
    {"a_long_row_is_summed_in_runs", SUMMED("8,10000", "1"),
     "for left from 0 to 10000 by 4096|var a7_0|total7 = add(total7, a7_0)|swap_lanes", NULL},
    {"a_column_is_summed_in_runs", SUMMED("1000,64", "0"), "for top from 0 to n1 by 128|for middle",
     NULL},
    {"a_costly_value_waits_on_the_stack", SOFTMAX("8,1024"), "local kept|exp|[slot] = ", "spill"},
    {"that_of_a_long_row_waits_in_the_output", SOFTMAX("8,32768"),
     "local spill|exp|store(spill|load(spill", "kept"},
    {"a_transpose_goes_through_a_tile", TRANSPOSED, "local tile|transpose(|[middle - top][slot]",
     "gather"},
    {"few_updates_are_sorted_by_each_thread", SCATTERED("64"), "few indices|builtin_scatter_add",
     "sort_indices"},
    {"narrow_updates_are_not_sorted",
     "x = input f32[256]\ni = input i64[100000]\noutput y = scatter_add(x, i, 1)",
     "builtin_scatter_in_order", "sort_indices"},
    {"unless_their_sums_have_no_room",
     "x = input f32[1000000]\ni = input i64[2000]\noutput y = scatter_add(x, i, 1)",
     "builtin_sort_indices", NULL},
    {"a_padded_image_is_loaded_in_whole_vectors",
     "x = input u8[1080,1920,3]\noutput y = pad(neg(x), before=[2,2,0], after=[2,2,0])",
     "== 0|collect|load_strided_where", NULL},
    {"a_row_of_one_number_is_padded_without_a_gather",
     "x = input f32[64,100]\nw = input f32[64,1]\n"
     "output y = pad(add(x, w), before=[0,1], after=[0,1])",
     "lane_bits", "gather"},
    {"a_gathered_row_is_loaded_once_for_all_passes",
     "x = input f32[64,512]\ni = input i32[512]\noutput y = layer_norm(gather(x, i, axis=1))",
     "local kept|gather_where|[slot] = ", NULL},
    {"more_are_sorted_once", SCATTERED("65"), "builtin_sort_indices|builtin_scatter_add", "few"},
};

static const Scheduling on_a_gpu[] = {
    {"a_thread_moves_16_bytes", NEGATED("4096"), "f32x4 = load_aligned|store_aligned",
     "rolled for rest"},
    {"a_ragged_end_goes_by_elements", NEGATED("1003"), "if inner + 4 <=|else|rolled for rest",
     NULL},
    {"a_short_row_needs_no_barrier", SUMMED("8,64", "1"), "for lane from 1|shuffle_xor", "barrier"},
    {"a_row_is_summed_by_lanes_then_warps_then_the_block", SUMMED("800,2048", "1"),
     "for lane from 1 to 4|for round from 0 to 5|shared warps|barrier|for round from 0 to 3",
     "cluster"},
    {"a_row_is_loaded_once_for_all_passes", SOFTMAX("800,1024"),
     "local fetched|load_aligned|local kept", "rolled for from "},
    {"a_long_row_takes_a_cluster", SOFTMAX("800,65536"),
     "cluster_arrive|load_aligned|cluster_wait|cluster_store|cluster_arrive|cluster_wait", NULL},
    {"a_column_is_summed_through_shared_memory", SUMMED("1000,4096", "0"),
     "rolled for from|shared_scratch|barrier|barrier|if start == 0", NULL},
    {"a_tile_is_padded_and_filled_before_it_is_read", TRANSPOSED,
     "shared tile|[64][33]|[inner - left][middle - top] = |barrier|neg(tile", NULL},
    {"few_updates_are_sorted_by_each_block", SCATTERED("64"), "shared list|sort_tile|barrier",
     "merge"},
    {"more_than_a_tile_are_merged", SCATTERED("1025"), "sort_tile|merge_tiles|rolled for next",
     NULL},
};

static void check(const Scheduling *row, const Target *target) {
    const char *loops = loops_of(generate(row->graph, NULL, target));
    expect_in_order(loops, row->pieces);
    EXPECT(!row->absent || !strstr(loops, row->absent), "'%s' is in:\n%s", row->absent, loops);
}

static void check_on_a_cpu(void **state) {
    check(*state, &two_avx2_cores);
}

static void check_on_a_gpu(void **state) {
    check(*state, &h100);
}

static void the_number_of_threads_changes_no_loop(void **state) {
    (void)state;
    Target many = two_avx2_cores;
    many.processors = 64;
    const char *graph = SUMMED("64,10000", "1");
    assert_string_equal(loops_of(generate(graph, NULL, &many)),
                        loops_of(generate(graph, NULL, &two_avx2_cores)));
}

static void a_gpu_without_clusters_reads_a_long_row_again(void **state) {
    (void)state;
    Target older = h100;
    older.arch = 80;
    check(&(Scheduling){"", SOFTMAX("800,65536"), "rolled for from|rolled for from|rolled for from",
                        "cluster"},
          &older);
}

int main(int argc, char **argv) {
    start_suite();
    ADD_TABLE(check_on_a_cpu, on_a_cpu);
    ADD_TABLE(check_on_a_gpu, on_a_gpu);
    ADD_TEST(the_number_of_threads_changes_no_loop);
    ADD_TEST(a_gpu_without_clusters_reads_a_long_row_again);
    return finish_suite(argc, argv);
}
