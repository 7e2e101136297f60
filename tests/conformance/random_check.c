/* Judges a random graph.
 *
 * A float sum may round differently when fused, and an op after it may magnify that without bound.
 * So each sum is an output, and the eager run that judges a compiled one carries on from the
 * compiled run's sums. The sums are then held to their error bounds, and all else to the bit. */
#include "random_graph.h"
#include "support/bounds.h"

#include <inttypes.h>
#include <math.h>

void judge_outcome(const Script *script, Outcome outcome) {
    const Graph *graph = &script->graph;
    Array *sums = values_by_node(script, &outcome);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        if (!depends_on_order(fgi_node(graph, id))) {
            sums[id].data = NULL;
        }
    }
    Array *values = trace_script(device(), script, sums);
    for (NodeId id = 0; id < graph->nodes.count; id++) {
        if (sums[id].data) {
            values[id] = sums[id];
        }
    }
    /* First, so that a wrong op is named, rather than an output that follows from it. */
    expect_ops_agree(script, values);
    for (int i = 0; i < outcome.results.count; i++) {
        expect_same(&outcome.results.items[i], &values[result_node(script, i)]);
    }
}

void check_mode(const Script *script, Mode mode) {
    judge_outcome(script, run_script(device(), script, mode));
}

void check_every_mode(Script *script) {
    for (Mode mode = FUSED; mode < MODE_COUNT; mode++) {
        check_mode(script, mode);
    }
    script->misaligned = true;
    check_mode(script, FUSED);
}

void expect_interpreter_agrees(Script *script) {
    const char *settings = script->settings;
    script->settings = text_of("%s compile=wait", settings ? settings : "");
    const Arrays compiled = run_script(device(), script, FUSED).results;
    script->settings = text_of("%s compile=never", settings ? settings : "");
    const Arrays interpreted = run_script(device(), script, FUSED).results;
    script->settings = settings;
    for (int i = 0; i < compiled.count; i++) {
        expect_same(&interpreted.items[i], &compiled.items[i]);
    }
}

/* ---- Graphs whose sums are not outputs ---- */

static double largest_finite(const Array *array) {
    double largest = 0;
    for (int64_t i = 0; i < array->count; i++) {
        largest = isfinite(real_at(array, i)) ? fmax(largest, fabs(real_at(array, i))) : largest;
    }
    return largest;
}

/* A gradient that cancels keeps the rounding errors of the larger results. */
void expect_close_as_a_whole(Arrays got, Arrays wanted) {
    double scale = 1;
    for (int i = 0; i < wanted.count; i++) {
        scale = fgi_is_float(wanted.items[i].dtype) ? fmax(scale, largest_finite(&wanted.items[i]))
                                                    : scale;
    }
    for (int i = 0; i < wanted.count; i++) {
        const Array *want = &wanted.items[i];
        const double allowed = want->dtype == FG_F32
                                   ? 1e-6 * largest_finite(want) + 1e-7 * scale
                                   : 1e-7 * (1 + largest_finite(want)) + 1e-11 * scale;
        double *slack = FGI_NEW(test_arena(), double, want->count + 1);
        for (int64_t k = 0; k < want->count; k++) {
            slack[k] = isfinite(real_at(want, k)) ? allowed : INFINITY;
        }
        const int64_t index = first_difference(&got.items[i], want, (Tolerance){.slack = slack});
        EXPECT(index < 0, "element %" PRId64 " of %s, %s, is %s, but the reference gives %s", index,
               want->name, type_of(want), element_text(&got.items[i], index),
               element_text(want, index));
    }
}
