/* The CPU's built-in scans, sorts and scatters, in every type and for each instruction set. */
#include "support/harness.h"
#include "support/script.h"

typedef struct Case {
    const char *name;
    const char *inputs; /* each %s is the type */
    const char *statements;
} Case;

#define SCANS(axis)                                                                                \
    "output a = cumsum(x, axis=" axis "), b = cumprod(x, axis=" axis ", reverse=true)\n"           \
    "output c = cumsum(x, axis=" axis ", exclusive=true, reverse=true)\n"                          \
    "output d = cumprod(x, axis=" axis ", exclusive=true)"
#define SORTS "output a = sort(x), b = argsort(x, descending=true), c = sort(x, descending=true)"

static const Case scans[] = {
    {"rows", "x %s[3,23]", SCANS("1")},
    {"columns", "x %s[2,5,1035]", SCANS("1")},
};
static const Case sorts[] = {
    {"short_rows", "x %s[70,3]", SORTS},
    {"rows_that_are_ranked", "x %s[2,21]", SORTS},
    {"rows_that_go_by_bytes", "x %s[2,301]", SORTS},
    {"the_first_few", "x %s[2,1003]",
     "output y = slice(argsort(x), starts=[0], ends=[5], axes=[1])"},
};
static const Case scatters[] = {
    {"few_wide_updates", "x = parameter %s[2,3,1101]\nu = input %s[2,5,1101]\ni = input i16[5]",
     NULL},
    {"sorted_updates", "x = parameter %s[2,40,19]\nu = input %s[2,70,19]\ni = input u32[70]", NULL},
    {"sorted_single_elements", "x = parameter %s[1,3000]\nu = input %s[1,99]\ni = input i64[99]",
     NULL},
    {"single_elements_in_order",
     "x = parameter %s[2,40]\nu = input %s[2,1024]\ni = input i32[1024]", NULL},
    {"short_rows_in_order", "x = parameter %s[1,40,3]\nu = input %s[1,1024,3]\ni = input u64[1024]",
     NULL},
};

static Script *script_of(const Case *row, fg_dtype dtype) {
    const char *type = fg_dtype_name(dtype);
    return script_with_inputs(text_of(row->inputs, type, type), row->statements);
}

/* Fills an array with whole numbers from `low` up to `high`. */
static void fill_wholes(Array *array, int64_t low, int64_t high) {
    Random random = {(uint64_t)array->count};
    for (int64_t i = 0; i < array->count; i++) {
        set_real(array, i, (double)(low + random_below(&random, high - low)));
    }
}

typedef struct Contexts {
    fg_context *items[3];
} Contexts;

static Contexts open_contexts(void) {
    return (Contexts){{open_context("vector_bits=128 threads=1"),
                       open_context("vector_bits=256 threads=5"), device()}};
}

static void expect_the_bits_of_the_reference(Contexts contexts, Script *script) {
    const Arrays want = run_script(reference(), script, FUSED).results;
    script->misaligned = true;
    for (int i = 0; i < FGI_COUNT(contexts.items); i++) {
        const Outcome outcome = run_script(contexts.items[i], script, FUSED);
        expect_results(outcome.results, want, 0);
        /* An assign's guard is generated. */
        assert_true(script->graph.assigns.count > 0 || outcome.stats.compiler_runs == 0);
    }
}

/* Small whole numbers make the order of the terms no matter. Halves are scanned as f32. */
static void scans_are_exact(void **state) {
    const Contexts contexts = open_contexts();
    for (fg_dtype dtype = FG_I8; dtype <= FG_F64; dtype++) {
        if (!fgi_is_half(dtype)) {
            Script *script = script_of(*state, dtype);
            Array *x = input_of(script, "x");
            fill_wholes(x, 1, 4);
            for (int64_t i = 0; !fgi_is_unsigned(dtype) && i < x->count; i += 3) {
                set_real(x, i, -real_at(x, i));
            }
            expect_the_bits_of_the_reference(contexts, script);
        }
    }
}

static void a_long_row_is_scanned_in_parts(void **state) {
    (void)state;
    Script *script = script_with_inputs(
        "x f32[270001]", "output y = cumsum(x, axis=0, reverse=true, exclusive=true)");
    fill_wholes(input_of(script, "x"), -9, 10);
    const Contexts contexts = open_contexts();
    expect_the_bits_of_the_reference(contexts, script);
    assert_int_equal(stats_of(compile_script(contexts.items[0], script, NULL)).kernels, 1);
    assert_int_equal(stats_of(compile_script(contexts.items[1], script, NULL)).kernels, 2);
}

static void sorts_are_stable(void **state) {
    const Contexts contexts = open_contexts();
    for (fg_dtype dtype = FG_I8; dtype <= FG_F64; dtype++) {
        Script *script = script_of(*state, dtype);
        expect_the_bits_of_the_reference(contexts, script);
        fill_special(input_of(script, "x"), &(Random){dtype}, 1);
        expect_the_bits_of_the_reference(contexts, script);
    }
}

/* The target is a parameter, so that no generated kernel copies it. */
static Script *scatter_of(const Case *row, const char *op, fg_dtype dtype) {
    const char *type = fg_dtype_name(dtype);
    return read_script(
        text_of("%s\nassign(x, %s(x, i, u, axis=1))", text_of(row->inputs, type, type), op), NULL);
}

static void scatters_keep_the_order_of_updates(void **state) {
    const Contexts contexts = open_contexts();
    for (fg_dtype dtype = FG_U8; dtype <= FG_F64; dtype++) {
        for (int adds = 0; adds < 2; adds++) {
            Script *script = scatter_of(*state, adds ? "scatter_add" : "scatter", dtype);
            Array *indices = input_of(script, "i");
            const int64_t extent = input_of(script, "x")->shape.dims[1];
            fill_wholes(indices, fgi_is_signed(indices->dtype) ? -extent : 0, extent);
            expect_the_bits_of_the_reference(contexts, script);
        }
    }
}

int main(int argc, char **argv) {
    start_suite();
    ADD_TABLE(scans_are_exact, scans);
    ADD_TEST(a_long_row_is_scanned_in_parts);
    ADD_TABLE(sorts_are_stable, sorts);
    ADD_TABLE(scatters_keep_the_order_of_updates, scatters);
    return finish_suite(argc, argv);
}
