/* The routines of scans and sorts, which go through each line along one axis of a value in memory.
 *
 * A sort compares keys: unsigned numbers, made from the elements' bits, that rise in the order
 * wanted. The two zeros have one key, and so have all NaNs. */
#ifndef FG_CODEGEN_AXIS_OP_H
#define FG_CODEGEN_AXIS_OP_H

#include "codegen/scatter.h"

/* x[outer][extent][inner] gives result[outer][count][inner]. None of these is 0, and a sort's
 * `inner` is 1. */
typedef struct AxisOp {
    Sizes *sizes;
    Op op;
    fg_dtype dtype; /* of x */
    fg_dtype result_dtype;
    int64_t outer;
    int64_t extent;
    int64_t count; /* less than the extent only for argsort_head */
    int64_t inner;
    bool backwards; /* a scan is in reverse, or a sort descends */
    bool exclusive;
    /* The emitter sets the rest. */
    Location x;
    Location result;
    Location work; /* scratch, not initialised */
    bool has_work;
    bool wide_indices; /* a GPU uses them even where 32 bits would do */
} AxisOp;

typedef struct AxisSchedule {
    int64_t (*work_bytes)(const AxisOp *op);
    Routines (*routines)(Arena *arena, const AxisOp *op, const Target *target);
} AxisSchedule;

/* It leaves out what the emitter sets. */
AxisOp fgi_describe_axis_op(const Graph *graph, NodeId id);
/* Appends the launches of a GROUP_AXIS_OP. */
void fgi_emit_axis_op(Emitter *emitter, int group);

/* ---- What the back ends' schedules share ---- */

static inline int64_t fgi_line_count(const AxisOp *op) {
    return fgi_size_mul(op->sizes, op->outer, op->inner);
}
/* The bytes of all the lines, if each has so many elements of that type. */
int64_t fgi_bytes_of_lines(const AxisOp *op, int64_t length, fg_dtype dtype);
/* What `work` holds: a scan's totals, in f64 or u64, or a sort's keys and positions. */
fg_dtype fgi_work_dtype(const AxisOp *op);
/* Sets a routine's names and its bytes. */
void fgi_describe_axis_routine(Arena *arena, const AxisOp *op, const char *details,
                               Routine *routine);

/* What a sort makes keys with, as bits of an element. */
typedef struct SortOrder {
    Bits sign;     /* or 0 for an unsigned type */
    Bits infinity; /* or 0 for integers */
    Bits flip;     /* all ones to reverse the order, or else 0 */
} SortOrder;

SortOrder fgi_order_of(const AxisOp *op);

/* ---- For routines in the loop IR ---- */

/* The type of a GPU's indices, which reach up to twice the elements. */
fg_dtype fgi_gpu_index_dtype(const AxisOp *op);
/* Starts a routine that has `x`, `result`, `extent` and `work`, which may be a
 * null pointer. A sort sees its elements as unsigned integers. */
LoopBuilder *fgi_axis_op_builder(Arena *arena, const AxisOp *op, fg_dtype index,
                                 const char *details);
/* The SortOrder, for a sort's helpers. */
const Expr *fgi_sort_order(LoopBuilder *b, const AxisOp *op);

#endif
