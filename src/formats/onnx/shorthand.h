/* Short names for what operators do most. It is a part of importer.h. */
#ifndef FG_FORMATS_ONNX_SHORTHAND_H
#define FG_FORMATS_ONNX_SHORTHAND_H

/* INTS(1, n, 3) is a list and SHAPE(1, n, 3) a shape; both last to the end of their block. */
#define INTS(...)                                                                                  \
    ((Ints){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]){__VA_ARGS__}})
#define SHAPE(...) as_shape(INTS(__VA_ARGS__))

static inline Shape as_shape(Ints ints) {
    return (Shape){ints.count, ints.items};
}
static inline NodeId input(Importer *im, int index) {
    return fgi_onnx_input(im, index);
}
static inline bool has_input(Importer *im, int index) {
    return fgi_onnx_optional_input(im, index) != NO_NODE;
}
static inline void output(Importer *im, int index, NodeId value) {
    fgi_onnx_output(im, index, value);
}
static inline fg_dtype type_of(const Importer *im, NodeId x) {
    return fgi_onnx_dtype_of(im, x);
}
static inline Shape shape_of(const Importer *im, NodeId x) {
    return fgi_onnx_shape(im, x);
}
static inline int rank_of(const Importer *im, NodeId x) {
    return shape_of(im, x).rank;
}
/* A negative axis counts from the end. */
static inline int64_t extent_of(Importer *im, NodeId x, int64_t axis) {
    return shape_of(im, x).dims[fgi_onnx_axis(im, axis, rank_of(im, x))];
}
/* A copy of the extents, to change. */
static inline Ints dims_of(Importer *im, NodeId x) {
    return fgi_onnx_new_ints(im, rank_of(im, x), shape_of(im, x).dims);
}
/* The attribute "axis" of a node whose operand is x, counted from the front. */
static inline int axis_of(Importer *im, NodeId x, int64_t fallback) {
    return fgi_onnx_axis(im, fgi_onnx_int(im, "axis", fallback), rank_of(im, x));
}

static inline int64_t required_int(Importer *im, const char *name) {
    return fgi_onnx_typed_attribute(im, name, ONNX_INT, true)->ints[0];
}
/* `count` axes in a row, from `first` on. */
static inline Ints axis_run(Importer *im, int first, int count) {
    const Ints axes = fgi_onnx_new_ints(im, count, NULL);
    for (int i = 0; i < count; i++) {
        axes.items[i] = first + i;
    }
    return axes;
}

static inline NodeId whole(Importer *im, int64_t number) {
    return fgi_onnx_bare(im, fgi_integer(number));
}
static inline NodeId real(Importer *im, double number) {
    return fgi_onnx_bare(im, fgi_real(number));
}
static inline NodeId unary(Importer *im, Op op, NodeId x) {
    return fgi_onnx_apply(im, op, 1, &x, NULL);
}
static inline NodeId binary(Importer *im, Op op, NodeId a, NodeId b) {
    return fgi_onnx_apply(im, op, 2, (NodeId[]){a, b}, NULL);
}
static inline NodeId where(Importer *im, NodeId condition, NodeId a, NodeId b) {
    return fgi_onnx_apply(im, OP_WHERE, 3, (NodeId[]){condition, a, b}, NULL);
}
/* An op of one operand and one attribute. */
static inline NodeId unary_with(Importer *im, Op op, NodeId x, Attribute attribute) {
    return fgi_onnx_apply(im, op, 1, &x, (Attribute[MAX_ATTRIBUTES]){attribute});
}
static inline Attribute list_attribute(Ints ints) {
    return fgi_list_attribute(ints.count, ints.items);
}

/* Not given, if the list is absent. */
static inline Attribute optional_list(Ints ints) {
    return ints.count < 0 ? (Attribute){0} : list_attribute(ints);
}
static inline NodeId cast(Importer *im, NodeId x, fg_dtype dtype) {
    return unary_with(im, OP_CAST, x, fgi_int_attribute(dtype));
}
/* f16 and bf16 as f32, for an operator that is several ops and rounds at its end. */
static inline NodeId widen(Importer *im, NodeId x) {
    return fgi_is_half(type_of(im, x)) ? cast(im, x, FG_F32) : x;
}
static inline NodeId reshape(Importer *im, NodeId x, Shape shape) {
    return unary_with(im, OP_RESHAPE, x, fgi_list_attribute(shape.rank, shape.dims));
}
static inline NodeId broadcast(Importer *im, NodeId x, Shape shape) {
    return unary_with(im, OP_BROADCAST_TO, x, fgi_list_attribute(shape.rank, shape.dims));
}
static inline NodeId expand_dims(Importer *im, NodeId x, Ints axes) {
    return unary_with(im, OP_EXPAND_DIMS, x, list_attribute(axes));
}
static inline NodeId transpose(Importer *im, NodeId x, Ints perm) {
    return unary_with(im, OP_TRANSPOSE, x, list_attribute(perm));
}
static inline NodeId slice(Importer *im, NodeId x, int64_t axis, int64_t start, int64_t end,
                           int64_t step) {
    return fgi_onnx_apply(im, OP_SLICE, 1, &x,
                          (Attribute[]){fgi_list_attribute(1, &start), fgi_list_attribute(1, &end),
                                        fgi_list_attribute(1, &axis),
                                        fgi_list_attribute(1, &step)});
}
/* `before` and `after` have a count for each axis. */
static inline NodeId pad(Importer *im, NodeId x, const int64_t *before, const int64_t *after,
                         Number value) {
    const Attribute attributes[MAX_ATTRIBUTES] = {
        [PAD_BEFORE] = fgi_list_attribute(rank_of(im, x), before),
        [PAD_AFTER] = fgi_list_attribute(rank_of(im, x), after),
        [PAD_VALUE] = {.given = true, .number = value},
    };
    return fgi_onnx_apply(im, OP_PAD, 1, &x, attributes);
}
static inline NodeId pad_axis(Importer *im, NodeId x, int axis, int64_t before, int64_t after,
                              Number value) {
    int64_t counts[2][FG_MAX_RANK] = {{0}};
    counts[0][axis] = before;
    counts[1][axis] = after;
    return pad(im, x, counts[0], counts[1], value);
}
static inline NodeId concat(Importer *im, int count, const NodeId *values, int64_t axis) {
    return fgi_onnx_apply(im, OP_CONCAT, count, values,
                          (Attribute[MAX_ATTRIBUTES]){fgi_int_attribute(axis)});
}
static inline NodeId gather(Importer *im, NodeId x, NodeId indices, int64_t axis) {
    return fgi_onnx_apply(im, OP_GATHER, 2, (NodeId[]){x, indices},
                          (Attribute[MAX_ATTRIBUTES]){fgi_int_attribute(axis)});
}
static inline NodeId iota(Importer *im, Shape shape, int64_t axis, fg_dtype dtype) {
    return fgi_onnx_apply(im, OP_IOTA, 0, NULL,
                          (Attribute[MAX_ATTRIBUTES]){fgi_list_attribute(shape.rank, shape.dims),
                                                      fgi_int_attribute(axis),
                                                      fgi_int_attribute(dtype)});
}
static inline NodeId reduce(Importer *im, Op op, NodeId x, Ints axes, bool keepdims) {
    return fgi_onnx_apply(
        im, op, 1, &x,
        (Attribute[MAX_ATTRIBUTES]){list_attribute(axes), fgi_int_attribute(keepdims)});
}

#endif
