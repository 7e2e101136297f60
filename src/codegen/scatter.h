/* The routines of scatter and scatter_add, which update a tensor in place.
 *
 * The updates are first sorted by their position in the target, keeping the order of equals, with
 * bad indices last. Each run of equal positions is then one row's business, so threads need no
 * atomics: they write its last update, or add them all in order. The sorted list holds `count`
 * positions, and then the `count` numbers of their updates. */
#ifndef FG_CODEGEN_SCATTER_H
#define FG_CODEGEN_SCATTER_H

#include "codegen/builder.h"
#include "codegen/emit.h"

/* target[outer][extent][inner] takes updates[outer][count][inner] at indices[count]. Only `extent`
 * may be 0. */
typedef struct Scatter {
    Sizes *sizes; /* of the four extents */
    bool adds;
    fg_dtype dtype;
    fg_dtype index_dtype;
    int64_t outer;
    int64_t extent;
    int64_t count;
    int64_t inner;
    Location target;
    Location indices;
    Location updates;
    Location links; /* scratch, not initialised */
} Scatter;

/* The size of `links`, which is unused if that is 0. It depends on none of the locations. */
int64_t fgi_scatter_scratch_bytes(const Scatter *scatter);
/* Appends the launches, the last of which has `group` as its one group. */
void fgi_emit_scatter(Emitter *emitter, const Scatter *scatter, int group);

/* ---- What the back ends' schedules share ---- */

/* Those that run one after another. */
typedef FGI_LIST(Routine *) Routines;

/* A short list is sorted again by each thread or block that needs it, which leaves one launch. */
enum { FEW_UPDATES = 64 };
/* A merge counts up to 2^MERGE_BITS times past the end of the list. */
enum { MERGE_BITS = 4 };

static inline bool fgi_has_few_updates(const Scatter *scatter) {
    return fgi_size_at_most(scatter->sizes, scatter->count, FEW_UPDATES);
}
static inline Op fgi_scatter_op(const Scatter *scatter) {
    return scatter->adds ? OP_SCATTER_ADD : OP_SCATTER;
}
/* The rows of all the updates, times `factor`. */
static inline int64_t fgi_update_rows(const Scatter *scatter, int64_t factor) {
    return fgi_elements(scatter->sizes,
                        (Shape){3, (int64_t[]){scatter->outer, scatter->count, factor}});
}
/* The types of the list's words, of the elements as they are moved, and of their sums. */
fg_dtype fgi_list_dtype(const Scatter *scatter);
fg_dtype fgi_moved_dtype(const Scatter *scatter);
fg_dtype fgi_sum_dtype(const Scatter *scatter);
/* The bytes that it takes to fill the list, and to make the updates with or without that. */
int64_t fgi_listing_bytes(const Scatter *scatter);
int64_t fgi_updating_bytes(const Scatter *scatter, bool sorted);

/* ---- For routines in the loop IR ---- */

/* An element as a term of a sum. */
const Expr *fgi_widen(LoopBuilder *b, const Scatter *scatter, const Expr *x);

const Expr *fgi_size_parameter(LoopBuilder *b, const char *name, fg_dtype dtype, int64_t size);
/* Starts a routine that writes `list`. It has `count` too, and if it reads the indices, `indices`,
 * `fault`, `kind` and `extent`. */
LoopBuilder *fgi_sort_builder(Arena *arena, const Scatter *scatter, fg_dtype index,
                              bool reads_indices, const char *details);
/* Starts a routine that has `target`, `updates`, `count` and `extent`, and either `list`, or for
 * few updates `indices`, `fault` and `kind`. The two sizes have the type `size`. */
LoopBuilder *fgi_update_builder(Arena *arena, const Scatter *scatter, fg_dtype index, fg_dtype size,
                                int lanes);

#endif
