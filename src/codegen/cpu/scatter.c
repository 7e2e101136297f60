/* The calls of the CPU's built-in scatters. One thread sorts the indices, and then all of them walk
 * the list run by run. Updates too narrow for a vector cost less than their sort, and are made in
 * the order that they come in. */
#include "codegen/cpu/builtin_call.h"
#include "codegen/cpu/schedule.h"

#include "graph/fault_flag.h"

enum {
    ELEMENT_COST = 20, /* of updating one element, in simple operations */
    ROW_COST = 200     /* of finding a row */
};

_Static_assert((int)SCATTER_OWN_LIST == FEW_UPDATES, "only longer lists have working memory");
_Static_assert((int)SCATTER_EXTENT_SHIFT == FAULT_EXTENT_SHIFT, "the kernels write the flag");

static bool has_wider_sums(const Scatter *scatter) {
    return fgi_sum_dtype(scatter) != fgi_moved_dtype(scatter);
}

/* Sums that are wider than the target lie where the list would, if they fit. */
static bool needs_no_sort(const Scatter *scatter) {
    enum { FEWEST_UPDATES = 1024 };
    const int64_t sum_bytes = fgi_elements(
        scatter->sizes, (Shape){4, (int64_t[]){scatter->outer, scatter->extent, scatter->inner,
                                               has_wider_sums(scatter) ? fgi_width(FG_F64) : 0}});
    return fgi_is_short(scatter->inner) &&
           fgi_size_both_at_most(scatter->sizes, FEWEST_UPDATES, scatter->count, sum_bytes,
                                 fgi_scatter_scratch_bytes(scatter));
}

/* A kernel gets the addresses only of what it uses. */
static Routine *call(Arena *arena, const Scatter *scatter, Builtin builtin, const char *details) {
    const bool updates = builtin != BUILTIN_SORT_INDICES;
    const bool in_order = builtin == BUILTIN_SCATTER_IN_ORDER;
    const bool has_list = !in_order && !fgi_has_few_updates(scatter);
    const bool reads_indices = !updates || !has_list;
    const Op op = fgi_scatter_op(scatter);
    const Argument words[SCATTER_WORDS] = {
        [SCATTER_WORD_TARGET] = fgi_address_word(scatter->target, updates),
        [SCATTER_WORD_UPDATES] = fgi_address_word(scatter->updates, updates),
        [SCATTER_WORD_INDICES] = fgi_address_word(scatter->indices, reads_indices),
        [SCATTER_WORD_WORK] =
            fgi_address_word(scatter->links, in_order ? has_wider_sums(scatter) : has_list),
        [SCATTER_WORD_FAULT] = {reads_indices ? FAULT_BUFFER : NO_BUFFER, 0},
        [SCATTER_WORD_CHECK] = fgi_plain_word(fgi_check_kind(op, scatter->index_dtype)),
        [SCATTER_WORD_TYPE] = fgi_plain_word(fgi_moved_dtype(scatter)),
        [SCATTER_WORD_INDEX_TYPE] = fgi_plain_word(scatter->index_dtype),
        [SCATTER_WORD_WIDE_LIST] = fgi_plain_word(has_list && fgi_list_dtype(scatter) == FG_U64),
        [SCATTER_WORD_ADDS] = fgi_plain_word(scatter->adds),
        [SCATTER_WORD_EXTENT] = fgi_size_argument(scatter->extent),
        [SCATTER_WORD_COUNT] = fgi_size_argument(scatter->count),
        [SCATTER_WORD_INNER] = fgi_size_argument(scatter->inner),
    };
    Routine *routine = fgi_builtin_routine(arena, builtin, SCATTER_WORDS, words);
    routine->schedule = "scatter";
    routine->details = details;
    routine->ops = fgi_ops[op].name;
    routine->bytes = updates ? fgi_updating_bytes(scatter, has_list) : fgi_listing_bytes(scatter);
    return routine;
}

static Routine *update_in_order(Arena *arena, const Scatter *scatter) {
    Routine *routine = call(arena, scatter, BUILTIN_SCATTER_IN_ORDER, "scatter, unsorted indices");
    routine->blocks = scatter->outer;
    routine->operations = fgi_update_rows(scatter, scatter->inner * ELEMENT_COST);
    return routine;
}

static Routine *sort(Arena *arena, const Scatter *scatter) {
    Routine *routine = call(arena, scatter, BUILTIN_SORT_INDICES, "scatter, sorting the indices");
    routine->blocks = 1;
    return routine;
}

static Routine *update(Arena *arena, const Scatter *scatter) {
    Routine *routine =
        call(arena, scatter, scatter->adds ? BUILTIN_SCATTER_ADD : BUILTIN_SCATTER,
             fgi_has_few_updates(scatter) ? "scatter, few indices" : "scatter, sorted indices");
    routine->blocks =
        fgi_update_rows(scatter, fgi_size_ceil_div(scatter->sizes, scatter->inner, SCATTER_PIECE));
    routine->operations = fgi_size_mul(scatter->sizes, routine->blocks, ROW_COST);
    return routine;
}

Routines fgi_cpu_scatter(Arena *arena, const Scatter *scatter, const Target *target, bool wide) {
    (void)target;
    (void)wide;
    Routines routines = {0};
    const bool in_order = needs_no_sort(scatter);
    if (!in_order && !fgi_has_few_updates(scatter)) {
        FGI_PUSH(arena, routines, sort(arena, scatter));
    }
    FGI_PUSH(arena, routines, (in_order ? update_in_order : update)(arena, scatter));
    return routines;
}
