/* The CPU's built-in scans, sorts and scatters, in every type and for each instruction set. */
#include "support/harness.h"
#include "support/script.h"

#include <string.h>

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
#define SCATTERS "output y = scatter(x, i, u, axis=1), z = scatter_add(x, i, u, axis=1)"

/* Each x has as many elements, so that one generated kernel copies them all. */
static const Case scatters[] = {
    {"few_wide_updates", "x %s[2,3,1101]; u %s[2,5,1101]; i i16[5]", SCATTERS},
    {"sorted_updates", "x %s[1,367,18]; u %s[1,700,18]; i u32[700]", SCATTERS},
    {"sorted_single_elements", "x %s[1,6606]; u %s[1,99]; i i64[99]", SCATTERS},
    {"single_elements_in_order", "x %s[2,3303]; u %s[2,3400]; i i32[3400]", SCATTERS},
    {"short_rows_in_order", "x %s[1,2202,3]; u %s[1,3400,3]; i u64[3400]", SCATTERS},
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
        /* A scatter's target is copied by a generated kernel. */
        assert_true(strstr(script->text, "scatter") || outcome.stats.compiler_runs == 0);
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

static void scatters_keep_the_order_of_updates(void **state) {
    (void)state;
    const Contexts contexts = open_contexts();
    for (const Case *row = scatters; row < scatters + FGI_COUNT(scatters); row++) {
        set_stage(row->name);
        for (fg_dtype dtype = FG_U8; dtype <= FG_F64; dtype++) {
            Script *script = script_of(row, dtype);
            Array *indices = input_of(script, "i");
            const int64_t extent = input_of(script, "x")->shape.dims[1];
            fill_wholes(indices, fgi_is_signed(indices->dtype) ? -extent : 0, extent);
            expect_the_bits_of_the_reference(contexts, script);
        }
    }
}

int main(int argc, char **argv) {
    reuse_kernels();
    start_suite();
    ADD_TABLE(scans_are_exact, scans);
    ADD_TEST(a_long_row_is_scanned_in_parts);
    ADD_TABLE(sorts_are_stable, sorts);
    ADD_TEST(scatters_keep_the_order_of_updates);
    return finish_suite(argc, argv);
}
