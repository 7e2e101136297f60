/* The types, sizes and parameters of a scatter's routines. */
#include "codegen/scatter.h"

fg_dtype fgi_list_dtype(const Scatter *scatter) {
    const bool narrow = fgi_size_both_at_most(scatter->sizes, scatter->extent, INT32_MAX,
                                              scatter->count, INT32_MAX >> MERGE_BITS);
    return narrow ? FG_U32 : FG_U64;
}

static bool adds_floats(const Scatter *scatter) {
    return scatter->adds && fgi_is_float(scatter->dtype);
}

fg_dtype fgi_moved_dtype(const Scatter *scatter) {
    static const fg_dtype bits[] = {[1] = FG_U8, [2] = FG_U16, [4] = FG_U32, [8] = FG_U64};
    return adds_floats(scatter) ? scatter->dtype : bits[fgi_width(scatter->dtype)];
}

fg_dtype fgi_sum_dtype(const Scatter *scatter) {
    return adds_floats(scatter) ? FG_F64 : fgi_moved_dtype(scatter);
}

const Expr *fgi_widen(LoopBuilder *b, const Scatter *scatter, const Expr *x) {
    return fgi_cast(b, fgi_is_half(x->type.dtype) ? fgi_cast(b, x, FG_F32) : x,
                    fgi_sum_dtype(scatter));
}

static int64_t list_bytes(const Scatter *scatter, int lists) {
    return fgi_size_mul(scatter->sizes, scatter->count,
                        2LL * lists * fgi_width(fgi_list_dtype(scatter)));
}

static int64_t index_bytes(const Scatter *scatter) {
    return fgi_size_mul(scatter->sizes, scatter->count, fgi_width(scatter->index_dtype));
}

int64_t fgi_listing_bytes(const Scatter *scatter) {
    return fgi_size_add(scatter->sizes, list_bytes(scatter, 1), index_bytes(scatter));
}

/* It moves less if an index repeats. */
int64_t fgi_updating_bytes(const Scatter *scatter, bool sorted) {
    return fgi_size_combine(scatter->sizes, sorted ? list_bytes(scatter, 1) : index_bytes(scatter),
                            (scatter->adds ? 3LL : 2) * fgi_width(scatter->dtype),
                            fgi_update_rows(scatter, scatter->inner));
}

int64_t fgi_scatter_scratch_bytes(const Scatter *scatter) {
    return fgi_has_few_updates(scatter) ? 0 : list_bytes(scatter, 2);
}

const Expr *fgi_size_parameter(LoopBuilder *b, const char *name, fg_dtype dtype, int64_t size) {
    return fgi_parameter(b, name, fgi_scalar(dtype), fgi_size_argument(size));
}

static void take_pointer(LoopBuilder *b, const char *name, fg_dtype dtype, bool readonly,
                         int buffer) {
    fgi_parameter(b, name, fgi_pointer(dtype, readonly), (Argument){buffer, 0});
}

static void take_indices(LoopBuilder *b, const Scatter *scatter) {
    take_pointer(b, "indices", scatter->index_dtype, true, scatter->indices.buffer);
    take_pointer(b, "fault", FG_U64, false, FAULT_BUFFER);
    fgi_declare(b, STATEMENT_LET, "kind", fgi_scalar(FG_U32),
                fgi_number(b, fgi_check_kind(fgi_scatter_op(scatter), scatter->index_dtype)));
}

static LoopBuilder *begin(Arena *arena, const Scatter *scatter, fg_dtype index, const char *name,
                          const char *details) {
    LoopBuilder *b = fgi_loop_builder(arena, index);
    b->routine->name = name;
    b->routine->schedule = "scatter";
    b->routine->details = details;
    b->routine->ops = fgi_ops[fgi_scatter_op(scatter)].name;
    return b;
}

LoopBuilder *fgi_sort_builder(Arena *arena, const Scatter *scatter, fg_dtype index,
                              bool reads_indices, const char *details) {
    LoopBuilder *b =
        begin(arena, scatter, index, reads_indices ? "scatter_sort" : "scatter_merge", details);
    take_pointer(b, "list", fgi_list_dtype(scatter), false, scatter->links.buffer);
    fgi_size_parameter(b, "count", index, scatter->count);
    b->routine->bytes = reads_indices ? fgi_listing_bytes(scatter) : list_bytes(scatter, 2);
    if (reads_indices) {
        take_indices(b, scatter);
        fgi_size_parameter(b, "extent", index, scatter->extent);
    }
    return b;
}

LoopBuilder *fgi_update_builder(Arena *arena, const Scatter *scatter, fg_dtype index, fg_dtype size,
                                int lanes) {
    const bool sorted = !fgi_has_few_updates(scatter);
    LoopBuilder *b = begin(arena, scatter, index, fgi_ops[fgi_scatter_op(scatter)].name,
                           fgi_format(arena, "scatter, %s indices, %d lane%s",
                                      sorted ? "sorted" : "few", lanes, lanes > 1 ? "s" : ""));
    b->lanes = lanes;
    take_pointer(b, "target", fgi_moved_dtype(scatter), false, scatter->target.buffer);
    take_pointer(b, "updates", fgi_moved_dtype(scatter), true, scatter->updates.buffer);
    b->routine->bytes = fgi_updating_bytes(scatter, sorted);
    if (!sorted) {
        take_indices(b, scatter);
    } else {
        take_pointer(b, "list", fgi_list_dtype(scatter), true, scatter->links.buffer);
    }
    fgi_size_parameter(b, "count", size, scatter->count);
    fgi_size_parameter(b, "extent", size, scatter->extent);
    return b;
}
