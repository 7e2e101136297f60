/* The types, sizes and parameters of the routines of scans and sorts. */
#include "codegen/axis_op.h"

#include <math.h>

static bool is_scan(Op op) {
    return fgi_ops[op].shape_rule == SHAPE_SCAN;
}

AxisOp fgi_describe_axis_op(const Graph *graph, NodeId id) {
    const Node *node = fgi_node(graph, id);
    const Node *x = fgi_operand(graph, node, 0);
    const Attribute *attributes = node->attributes;
    const int axis = fgi_own_axis(node);
    const bool scans = is_scan(node->op);
    return (AxisOp){.sizes = graph->sizes,
                    .op = node->op,
                    .dtype = x->dtype,
                    .result_dtype = node->dtype,
                    .outer = fgi_elements_between(graph->sizes, x->shape, 0, axis),
                    .extent = x->shape.dims[axis],
                    .count = node->shape.dims[axis],
                    .inner = fgi_stride(graph->sizes, x->shape, axis),
                    .backwards = scans ? attributes[SCAN_REVERSE].number.integer
                                       : attributes[SORT_DESCENDING].number.integer,
                    .exclusive = scans && attributes[SCAN_EXCLUSIVE].number.integer};
}

int64_t fgi_bytes_of_lines(const AxisOp *op, int64_t length, fg_dtype dtype) {
    return fgi_size_mul(op->sizes, fgi_line_count(op),
                        fgi_size_mul(op->sizes, length, fgi_width(dtype)));
}

fg_dtype fgi_work_dtype(const AxisOp *op) {
    if (is_scan(op->op)) {
        return fgi_is_float(op->dtype) ? FG_F64 : FG_U64;
    }
    return fgi_width(op->dtype) < 8 && fgi_size_at_most(op->sizes, op->extent, INT32_MAX) ? FG_U32
                                                                                          : FG_U64;
}

fg_dtype fgi_gpu_index_dtype(const AxisOp *op) {
    const int64_t elements = fgi_size_mul(op->sizes, fgi_line_count(op), op->extent);
    return op->wide_indices || fgi_size_below(op->sizes, INT32_MAX / 2, elements) ? FG_U64 : FG_U32;
}

void fgi_describe_axis_routine(Arena *arena, const AxisOp *op, const char *details,
                               Routine *routine) {
    routine->name = routine->ops = fgi_ops[op->op].name;
    routine->schedule = is_scan(op->op) ? "scan" : "sort";
    routine->details = fgi_format(arena, "%s, %s", routine->schedule, details);
    routine->bytes = fgi_size_add(op->sizes, fgi_bytes_of_lines(op, op->extent, op->dtype),
                                  fgi_bytes_of_lines(op, op->count, op->result_dtype));
}

SortOrder fgi_order_of(const AxisOp *op) {
    const Bits ones = UINT64_MAX >> (64 - 8 * fgi_width(op->dtype));
    return (SortOrder){.sign = fgi_is_unsigned(op->dtype) ? 0 : ones / 2 + 1,
                       .infinity =
                           fgi_is_float(op->dtype) ? fgi_encode(fgi_real(INFINITY), op->dtype) : 0,
                       .flip = op->backwards ? ones : 0};
}

LoopBuilder *fgi_axis_op_builder(Arena *arena, const AxisOp *op, fg_dtype index,
                                 const char *details) {
    static const fg_dtype bits[] = {[1] = FG_U8, [2] = FG_U16, [4] = FG_U32, [8] = FG_U64};
    const fg_dtype element = is_scan(op->op) ? op->dtype : bits[fgi_width(op->dtype)];
    LoopBuilder *b = fgi_loop_builder(arena, index);
    fgi_describe_axis_routine(arena, op, details, b->routine);
    fgi_parameter(b, "x", fgi_pointer(element, true), (Argument){op->x.buffer, 0});
    fgi_parameter(b, "result", fgi_pointer(op->op == OP_SORT ? element : op->result_dtype, false),
                  (Argument){op->result.buffer, 0});
    fgi_parameter(b, "work", fgi_pointer(fgi_work_dtype(op), false),
                  (Argument){op->has_work ? op->work.buffer : NO_BUFFER, 0});
    fgi_size_parameter(b, "extent", index, op->extent);
    return b;
}

const Expr *fgi_sort_order(LoopBuilder *b, const AxisOp *op) {
    const Type type = fgi_scalar(FG_U64);
    const SortOrder order = fgi_order_of(op);
    return EXPR(b, ORDER, type, fgi_leaf(b, LOOP_NUMBER, type, order.sign),
                fgi_leaf(b, LOOP_NUMBER, type, order.infinity),
                fgi_leaf(b, LOOP_NUMBER, type, order.flip));
}
