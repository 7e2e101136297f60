/* Gradients where finite differences cannot tell: ties, kinks, infinities, types, and what flows
 * where. Each answer is worked out by hand, and is exact. */
#include "gradients.h"

typedef struct Edge {
    const char *name;
    const char *inputs;
    const char *statements;
    const char *want;
} Edge;

#define OF_X(y) "output dx = grad(reduce_sum(" y "), x)"
#define OF_A_AND_B(y) "da, db = grad(reduce_sum(" y "), a, b)\noutput da, db"

static const Edge edges[] = {
    {"maximum_shares_a_tie", "a f32[3] 1 2 3; b f32[3] 2 2 2", OF_A_AND_B("maximum(a, b)"),
     "da f32[3] 0 0.5 1; db f32[3] 1 0.5 0"},
    {"minimum_shares_a_tie", "a f32[3] 1 2 3; b f32[] 2", OF_A_AND_B("minimum(a, b)"),
     "da f32[3] 1 0.5 0; db f32[] 1.5"},
    {"reduce_max_shares_ties_and_follows_nan", "x f32[3,4] 1 5 5 2 7 7 7 7 1 nan 3 2",
     OF_X("reduce_max(x, axes=[1])"), "dx f32[3,4] 0 0.5 0.5 0 0.25 0.25 0.25 0.25 0 1 0 0"},
    {"reduce_min_counts_many_ties_in_bf16", "x bf16[1024] 3", OF_X("reduce_min(x)"),
     "dx bf16[1024] 0.0009765625"},
    {"abs_gives_0_at_0", "x f32[4] -2 -0 0 3", OF_X("abs(x)"), "dx f32[4] -1 0 0 1"},
    {"relu_gives_0_at_0", "x f32[4] -2 -0 0 3", OF_X("relu(x)"), "dx f32[4] 0 0 0 1"},
    {"clip_passes_at_its_bounds", "x f32[5] 0 1 2 3 4; a f32[] 1; b f32[] 3",
     "dx, da, db = grad(reduce_sum(clip(x, a, b)), x, a, b)\noutput dx, da, db",
     "dx f32[5] 0 1 1 1 0; da f32[] 1; db f32[] 1"},
    {"crossed_bounds_give_all_to_the_high_one", "x f32[3] 0 2 4; a f32[] 3; b f32[] 1",
     "dx, da, db = grad(reduce_sum(clip(x, a, b)), x, a, b)\noutput dx, da, db",
     "dx f32[3] 0; da f32[] 0; db f32[] 3"},
    {"a_half_on_a_bound_that_is_a_number_is_inside", "x f16[4] -0.3 0.3 0.3003 -0.3003",
     OF_X("clip(x, -0.3, 0.3)"), "dx f16[4] 1 1 0 0"},
    {"a_half_ties_with_the_number_that_it_equals", "x bf16[2] 0.1 0.3",
     OF_X("add(maximum(x, 0.1), minimum(0.3, x))"), "dx bf16[2] 1.5 1.5"},
    {"fmod_counts_the_divisors_that_it_took_away", "a f64[2] 1 -1; b f64[2] 0.1",
     OF_A_AND_B("fmod(a, b)"), "da f64[2] 1; db f64[2] -9 9"},
    {"pow_has_a_mixed_derivative_at_an_exponent_of_0", "x f32[] 5; y f32[] 0",
     "output right = less(abs(sub(grad(grad(pow(x, y), x), y), 0.2)), 1e-7)", "right bool[] 1"},
    {"pow_has_no_nan_at_0", "a f32[3] 0 0 0; b f32[3] 0 1 2", OF_A_AND_B("pow(a, b)"),
     "da f32[3] 0 1 0; db f32[3] 0"},
    {"pow_by_a_number_has_no_nan_at_0", "x f32[2] 0 -2", OF_X("add(pow(x, 0), pow(x, 3))"),
     "dx f32[2] 0 12"},
    {"atan2_passes_nothing_at_the_origin", "a f32[] 0; b f32[] 0",
     "da, db = grad(atan2(a, b), a, b)\noutput size = add(abs(da), abs(db))", "size f32[] 0"},
    {"where_keeps_an_infinite_gradient_from_the_other_branch", "a f32[2] 0 4; b f32[2] 9 0",
     OF_A_AND_B("sqrt(where(equal(a, 0), a, b))"), "da f32[2] inf 0; db f32[2] 0 inf"},
    {"an_untaken_branch_gives_no_nan", "x f32[3] -1 0 4", OF_X("where(greater(x, 0), sqrt(x), 0)"),
     "dx f32[3] 0 0 0.25"},
    {"a_taken_branch_keeps_its_nan", "x f32[2] -1 0", OF_X("where(less(x, 1), sqrt(x), 0)"),
     "dx f32[2] nan inf"},
    {"a_missing_target_gives_no_nan", "x f32[] 3; t f32[3] 1 nan inf",
     OF_X("where(is_finite(t), square(sub(x, t)), 0)"), "dx f32[] 4"},
    {"an_untaken_row_gives_no_nan", "x f32[2,2] 0 0 0 2",
     "size = sqrt(reduce_sum(square(x), axes=[1], keepdims=true))\n" OF_X(
         "where(greater(size, 0), div(x, size), 0)"),
     "dx f32[2,2] 0 0 0.5 0"},
    {"an_untaken_row_of_a_normalisation_gives_no_nan",
     "a f32[2,2] -inf -inf 1 1; b f32[2] 1; c bool[2,1] 0 1",
     OF_A_AND_B("where(c, add(add(softmax(a), log_softmax(a)), rms_norm(a, b, eps=0)), 0)"),
     "da f32[2,2] 0; db f32[2] 1"},
    {"only_a_taken_channel_of_a_batch_norm_gives_nan",
     "x f32[2,6] nan inf 1 1 nan 1 1 2 3 3 3 3; a f32[6] 1 1 nan 2 1 nan; b f32[6] 0; "
     "c bool[6] 0 0 0 1 1 1; w f32[2,1] 1 4",
     "y, mean, variance = batch_norm_training(x, a, b, eps=3)\n"
     "all = add(mul(y, w), add(mean, variance))\n"
     "dx, da, db = grad(reduce_sum(where(c, all, 0)), x, a, b)\noutput dx, da, db",
     "dx f32[2,6] 0 0 0 -2.125 nan nan 0 0 0 4.125 nan nan; da f32[6] 0 0 0 1.5 nan 1.5; "
     "db f32[6] 0 0 0 5 5 5"},
    {"an_untaken_row_of_a_product_gives_no_nan", "a f32[2,1] -1 4; b f32[1,2] 1 3",
     "output da = grad(reduce_sum(where(greater(a, 0), matmul(sqrt(a), b), 0)), a)",
     "da f32[2,1] 0 1"},
    {"a_branch_has_second_derivatives_where_its_gradient_is_0", "x f32[2] 4 -1; w f32[2] 0",
     "dx = grad(reduce_sum(mul(w, where(greater(x, 0), sqrt(x), 0))), x)\n"
     "output dw = grad(reduce_sum(dx), w)",
     "dw f32[2] 0.25 0"},
    {"what_a_bound_replaces_gives_no_nan", "x f32[2] 0 2",
     "output p = grad(reduce_sum(maximum(log(x), -100)), x), q = grad(reduce_max(log(x)), x), "
     "r = grad(reduce_sum(relu(log(x))), x), s = grad(reduce_sum(clip(log(x), -9, 9)), x)",
     "p f32[2] 0 0.5; q f32[2] 0 0.5; r f32[2] 0 0.5; s f32[2] 0 0.5"},
    {"what_is_left_out_gives_no_nan", "x f32[2] -1 4",
     "output p = grad(gather(sqrt(x), 1), x), q = grad(reduce_sum(scatter(sqrt(x), 0, 7)), x), "
     "r = grad(reduce_sum(slice(sqrt(x), starts=[1], ends=[2])), x)",
     "p f32[2] 0 0.25; q f32[2] 0 0.25; r f32[2] 0 0.25"},
    {"a_sigmoid_written_by_hand_is_flat_where_its_power_overflows", "x f32[2] -200 -inf",
     "output size = abs(grad(reduce_sum(add(div(1, add(1, exp(neg(x)))), "
     "div(1, add(1, pow(10, neg(x)))))), x))",
     "size f32[2] 0"},
    {"masked_softmax_has_no_nan", "x f32[3] 1 -inf 1; w f32[3] 4 8 0", OF_X("mul(softmax(x), w)"),
     "dx f32[3] 1 0 -1"},
    {"reduce_prod_takes_zeros", "x f32[3,3] 2 3 4 2 0 4 0 3 0", OF_X("reduce_prod(x, axes=[1])"),
     "dx f32[3,3] 12 8 6 0 8 0 0 0 0"},
    {"reduce_prod_has_second_derivatives_at_zeros", "x f64[2,3] 2 0 4 0 3 0",
     "output dx = grad(reduce_sum(grad(reduce_sum(reduce_prod(x, axes=[1])), x)), x)",
     "dx f64[2,3] 4 6 2 3 0 3"},
    {"reduce_prod_takes_a_total_that_underflows", "x f32[3] 0x1p-100 0x1p-100 0x3p30",
     OF_X("reduce_prod(x)"), "dx f32[3] 0x3p-70 0x3p-70 0"},
    {"reduce_prod_takes_a_total_that_overflows", "a f32[2] 1e30 1e30; b f64[3] 0x1p800 0x3p700 0.5",
     OF_A_AND_B("add(reduce_prod(a), reduce_prod(b))"),
     "da f32[2] 1e30 1e30; db f64[3] 0x3p699 0x1p799 inf"},
    {"reduce_prod_takes_parts_that_f32_cannot_hold", "x f32[4] 0x1p100 0x3p-100 0x1p100 0x1p-100",
     OF_X("reduce_prod(x)"), "dx f32[4] 0x3p-100 0x1p100 0x3p-100 0x3p100"},
    {"reduce_prod_takes_parts_that_f64_cannot_hold",
     "x f64[5] 0x1p900 0x3p-1000 0x1p1000 0x1p-1070 0x1p100", OF_X("reduce_prod(x)"),
     "dx f64[5] 0x3p-970 0x1p930 0x3p-1070 0x3p1000 0x3p-170"},
    {"reduce_prod_takes_many_factors_that_cancel", "x f32[32,2] 1",
     "scale = constant f32[2] = [1.2676506002282294e30, 7.888609052210118e-31]\n" OF_X(
         "reduce_prod(mul(x, scale))"),
     "dx f32[32,2] 1"},
    {"reduce_prod_has_second_derivatives_where_the_first_overflow", "x f64[3] 0x1p900",
     "output dx = grad(reduce_sum(grad(reduce_prod(x), x)), x)", "dx f64[3] 0x1p901"},
    {"reduce_prod_takes_infinities", "x f32[3,3] inf 2 3 0 inf 2 nan 2 3",
     OF_X("reduce_prod(x, axes=[1])"), "dx f32[3,3] 6 inf inf inf 0 nan 6 nan nan"},
    {"reduce_prod_takes_several_axes", "x f16[3,1,2] 1 2 3 5 7 -1", OF_X("reduce_prod(x)"),
     "dx f16[3,1,2] -210 -105 -70 -42 -30 210"},
    {"reduce_prod_has_second_derivatives_beyond_its_range",
     "x f32[2,3] 0x1p-100 0x1p-100 0x3p-100 inf 2 3",
     "output dx = grad(reduce_sum(grad(reduce_sum(reduce_prod(x, axes=[1])), x)), x)",
     "dx f32[2,3] 0x1p-98 0x1p-98 0x1p-99 5 inf inf"},
    {"only_the_winner_of_a_scatter_gets_its_gradient",
     "a f32[3] 0; b f32[3] 0; i i32[3] 2 0 -1; w f32[3] 1 2 3",
     OF_A_AND_B("mul(scatter(a, i, b), w)"), "da f32[3] 0 2 0; db f32[3] 0 1 3"},
    {"dropout_drops_the_same_gradients", "x f32[300] 1",
     "y = dropout(x, 5, 9, rate=0.25, stream=2)\noutput same = "
     "reduce_all(equal(grad(reduce_sum(y), x), y))",
     "same bool[] 1"},

    {"each_gradient_has_its_argument_s_type", "a f16[2] 1 2; b f64[] 3", OF_A_AND_B("mul(a, b)"),
     "da f16[2] 3; db f64[] 3"},
    {"matmul_promotes_its_operands", "a bf16[1,2] 1 2; b f32[2,1] 3 4", OF_A_AND_B("matmul(a, b)"),
     "da bf16[1,2] 3 4; db f32[2,1] 1 2"},
    {"a_half_sums_back_before_it_rounds", "x f16[] 1; w f32[2] 100000 -99999", OF_X("mul(x, w)"),
     "dx f16[] 1"},
    {"a_half_adds_up_its_uses_before_it_rounds", "x f16[] 0; w f16[2] 60000",
     OF_X("add(sub(mul(x, w), mul(w, x)), x)"), "dx f16[] 2"},
    {"a_half_mean_divides_by_more_than_a_half_holds", "x f16[131072] 0",
     "output most = reduce_max(grad(mul(reduce_mean(x), 1024), x))", "most f16[] 0.0078125"},
    {"nothing_flows_through_an_integer", "x f32[2] 1.5 2.5", OF_X("mul(x, cast(x, to=i32))"),
     "dx f32[2] 1 2"},

    {"stop_gradient_passes_only_the_value", "x f32[2] 2 3", OF_X("mul(x, stop_gradient(x))"),
     "dx f32[2] 2 3"},
    {"stop_gradient_holds_in_second_derivatives", "x f32[] 3",
     "output ddx = grad(grad(mul(square(x), stop_gradient(x)), x), x)", "ddx f32[] 6"},
    {"a_stopped_value_can_be_the_argument", "x f32[] 3",
     "s = stop_gradient(x)\ndx, ds = grad(add(x, square(s)), x, s)\noutput dx, ds",
     "dx f32[] 1; ds f32[] 6"},
    {"stop_gradient_takes_a_bare_number", "x f32[] 3", "output y = stop_gradient(2.5)",
     "y f32[] 2.5"},
    {"an_unused_argument_gets_zeros", "a f32[2] 1; b f16[2,2] 1", OF_A_AND_B("a"),
     "da f32[2] 1; db f16[2,2] 0"},
    {"an_argument_made_after_the_loss_gets_zeros", "x f32[] 2",
     "loss = neg(x)\noutput dx = grad(loss, exp(loss))", "dx f32[] 0"},
    {"the_loss_can_be_the_argument", "x f32[] 2", "output dx = grad(x, x)", "dx f32[] 1"},
    {"an_argument_can_be_listed_twice", "x f32[] 2", "p, q = grad(square(x), x, x)\noutput p, q",
     "p f32[] 4; q f32[] 4"},
    {"gradients_flow_on_through_an_argument", "x f32[] 3",
     "h = mul(x, 2)\ndx, dh = grad(square(h), x, h)\noutput dx, dh", "dx f32[] 24; dh f32[] 12"},
    {"equal_gradients_stay_apart_as_arguments", "a f32[] 1; b f32[] 2",
     "p, q = grad(square(add(a, b)), a, b)\ndp, dq = grad(add(p, mul(q, 5)), p, q)\noutput dp, dq",
     "dp f32[] 1; dq f32[] 5"},
    {"two_losses_keep_their_own_gradients", "x f32[] 3",
     "h = square(x)\noutput p = grad(h, x), q = grad(mul(h, x), x)", "p f32[] 6; q f32[] 27"},
    {"a_gradient_can_be_assigned", "x f32[2] 1 2",
     "w = parameter f32[2] = [4, 8]\nassign(w, sub(w, grad(reduce_sum(mul(w, x)), w)))",
     "w f32[2] 3 6"},
};

static void edge_is_as_worked_out(void **state) {
    const Edge *row = *state;
    const Script *script = script_with_inputs(row->inputs, row->statements);
    expect_results(run_script(device(), script, FUSED).results, parse_arrays(row->want), 0);
    expect_results(run_script(device(), script, UNFUSED).results, parse_arrays(row->want), 0);
}

/* Whether a broadcast has to be summed back is known only from the sizes. */
static void named_dimensions_may_turn_out_to_broadcast(void **state) {
    (void)state;
    const char *text = "a = input f32[n]\nb = input f32[m]\n" OF_A_AND_B("add(a, b)");
    expect_results(run_script(device(), read_script(text, "n=1 m=3"), FUSED).results,
                   parse_arrays("da f32[1] 3; db f32[3] 1"), 0);
    expect_results(run_script(device(), read_script(text, "n=3 m=3"), FUSED).results,
                   parse_arrays("da f32[3] 1; db f32[3] 1"), 0);
}

static void a_half_that_is_used_600_times_gets_600(void **state) {
    (void)state;
    Text text = {.arena = test_arena()};
    fgi_text_add(&text, "h = neg(x)\ns1 = h\n");
    for (int i = 1; i < 600; i++) {
        fgi_text_add(&text, "s%d = add(s%d, h)\n", i + 1, i);
    }
    fgi_text_add(&text, "dx, dh = grad(s600, x, h)\noutput dx, dh");
    const Script *script = script_with_inputs("x bf16[] 1", fgi_text(&text));
    expect_results(run_script(device(), script, FUSED).results,
                   parse_arrays("dx bf16[] -600; dh bf16[] 600"), 0);
}

void add_edge_tests(void) {
    ADD_TABLE(edge_is_as_worked_out, edges);
    ADD_TEST(a_half_that_is_used_600_times_gets_600);
    ADD_TEST(named_dimensions_may_turn_out_to_broadcast);
}
