/* The CPU back end: C with the vector extensions of gcc and clang. */
#include "codegen/backend.h"

#include "codegen/cpu/schedule.h"

#include <math.h>

/* A thread is worth waking for about this much work. */
enum { THREAD_NS = 4000 };

static void print_head(Text *text, const Routine *routine) {
    const Syntax *syntax = &fgi_cpu_backend.syntax;
    fgi_text_add(text, "void @(const u64 *words, %s) {\n",
                 routine->takes_frame ? "const u64 *frame" : "u64 first, u64 last");
    for (int i = 0; i < routine->parameters.count; i++) {
        const Variable *parameter = routine->parameters.items[i].variable;
        const char *pattern = parameter->type.depth ? "    $T restrict $N = ($E *)words[$I];\n"
                              : parameter->type.dtype == FG_U64
                                  ? "    const $T $N = words[$I];\n"
                                  : "    const $T $N = fg_from_bits($T, words[$I]);\n";
        fgi_print_parameter(text, syntax, pattern, routine, i);
    }
}

static const char *assemble(Arena *arena, int family, int count, const char *const *texts) {
    return fgi_assemble(arena, &fgi_cpu_helpers,
                        fgi_format(arena, "#define LANES %d\n#define LANE_BYTES %d\n\n",
                                   family / FAMILY_BASE, family % FAMILY_BASE),
                        count, texts);
}

/* One parallel region runs them all. If the work keeps every thread busy it gets all of them, and
 * otherwise about half as many as it would keep busy. */
static void launch(Emitter *emitter, int count, const Instance *instances) {
    Sizes *sizes = fgi_emitter_sizes(emitter);
    const Costs *costs = &fgi_cpu_backend.costs;
    int64_t work_ps = 0;
    int64_t blocks = 0;
    for (int i = 0; i < count; i++) {
        work_ps =
            fgi_size_combine(sizes, work_ps, llround(1e3 * costs->byte_ns), instances[i].bytes);
        work_ps =
            fgi_size_combine(sizes, work_ps, llround(1e3 * costs->op_ns), instances[i].operations);
        blocks = fgi_size_add(sizes, blocks, instances[i].call.blocks);
    }
    const int64_t most = fgi_size_min(sizes, blocks, emitter->target->processors);
    const int64_t busy = fgi_size_div(sizes, work_ps, 1000LL * THREAD_NS);
    const int64_t half = fgi_size_add(sizes, 1, fgi_size_div(sizes, busy, 2));
    const int64_t all = fgi_size_mul(sizes, most, fgi_size_div(sizes, busy, most));
    fgi_add_launch(emitter, count, instances, NULL)->threads =
        fgi_size_min(sizes, most, fgi_size_add(sizes, half, all));
}

const Backend fgi_cpu_backend = {
    .suffix = "c",
    /* Round figures for a core with AVX2. */
    .costs = {.launch_ns = 5000, .byte_ns = 0.05, .op_ns = 0.05, .chains = true},
    .domains = {.cuts_rows = true, .unrolls_short_axes = true},
    .estimate = fgi_cpu_estimate,
    .schedule = fgi_cpu_routine,
    .scatter = fgi_cpu_scatter,
    .scan = &fgi_cpu_scan,
    .sort = &fgi_cpu_sort,
    .chain = fgi_cpu_chain,
    .interpretable = fgi_cpu_block_program,
    .print_head = print_head,
    .assemble = assemble,
    .launch = launch,
    .syntax.helpers = &fgi_cpu_helpers,
    .syntax.vector = "v$E",
    .syntax.condition = "int",
    .syntax.truths = {"0", "-1"},
    /* The sum or product of two smaller numbers fits an int. */
    .syntax.least_suffixed = 1 << 15,
    .syntax.operations =
        {
            [LOOP_ZEROS] = "($T){0}",
            [LOOP_FRAME] = "frame[$0]",
            [LOOP_MIN] = "fg_min_index($0, $1)",
            [LOOP_RECIPROCAL] = "fg_index_reciprocal($0)",
            [LOOP_QUOTIENT] = "fg_index_quotient($0, $1, $2)",
            [LOOP_QUOTIENTS] = "fg_index_quotients($0, $1)",
            [LOOP_UNLIKELY] = "__builtin_expect($0, 0)",
            [LOOP_POSITION] = "fg_position($0, $1)",
            [LOOP_POSITIONS] = "fg_positions($T, $0, $1)",
            [LOOP_REPORT] = "fg_report($0, $1, $2, $3)",
            [LOOP_LARGER] = "fg_larger_$E($0, $1)",
            [LOOP_SMALLER] = "fg_smaller_$E($0, $1)",
            [LOOP_EXP_OF_NONPOSITIVE] = "fg_exp_of_nonpositive($0)",
            [LOOP_THROUGH_BF16] = "fg_through_bf16($0)",
            [LOOP_LANE] = "#0[$1]",
            [LOOP_SPLAT] = "fg_splat($T, $0)",
            [LOOP_RISING] = "fg_rising($T, $0)",
            [LOOP_STRIDING] = "fg_striding($T, $0, $1)",
            [LOOP_RESIZE] = "fg_resize($T, $0)",
            [LOOP_FIRST_LANES] = "fg_first_lanes($0)",
            [LOOP_LANE_BITS] = "fg_lane_bits($0)",
            [LOOP_LOWEST_BIT] = "__builtin_ctz($0)",
            [LOOP_SWAP_LANES] = "fg_swap_lanes($0, $1)",
            [LOOP_REVERSE] = "fg_reverse($0)",
            [LOOP_UNZIP] = "fg_unzip($0, $1, $2)",
            [LOOP_ZIP] = "fg_zip($0, $1, $2)",
            [LOOP_MIX] = "fg_mix($0, $1, $2, $3, $4)",
            [LOOP_COLLECT] = "fg_collect($0, $1, $2)",
            [LOOP_DEAL] = "fg_deal($0, $1, $2)",
            [LOOP_LOAD] = "fg_load($T, $0)",
            [LOOP_LOAD_WHERE] = "fg_load_where($T, $0, $1)",
            [LOOP_LOAD_WORDS_WHERE] = "fg_load_where_32($T, $0, $1)",
            [LOOP_LOAD_STRIDED] = "fg_load_strided($T, $0, $1)",
            [LOOP_LOAD_STRIDED_WHERE] = "fg_load_strided_where($T, $0, $1, $2)",
            [LOOP_GATHER] = "fg_gather($T, $0, $1)",
            [LOOP_GATHER_WHERE] = "fg_gather_where($T, $0, $1, $2)",
            [LOOP_STORE] = "fg_store($T, $0, $1)",
            [LOOP_STORE_STREAMING] = "fg_stream($T, $0, $1)",
            [LOOP_STORE_WHERE] = "fg_store_where($T, $0, $1, $2)",
            [LOOP_STORE_STRIDED] = "fg_store_strided($0, $1, $2)",
            [LOOP_STORE_STRIDED_WHERE] = "fg_store_strided_where($0, $1, $2, $3)",
            [LOOP_SCATTER_WHERE] = "fg_scatter_where($0, $1, $2, $3)",
            [LOOP_STORE_BITS] = "fg_store_bits($0, $1, $2)",
            [LOOP_TRANSPOSE] = "fg_transpose($E, $1, $2, $0, $3, $4, $5, $6)",
            [LOOP_PREFETCH] = "__builtin_prefetch($0)",
            [LOOP_END_STREAMING] = "fg_end_streaming()",
        },
};
