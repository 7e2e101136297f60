/* Matrix products. Einsum has a file of its own. */
#include "formats/onnx/extents.h"
#include "formats/onnx/layers.h"

#include <math.h>

static void matmul(Importer *im) {
    const NodeId a = input(im, 0);
    output(im, 0, binary(im, OP_MATMUL, a, matching_input(im, 1)));
}

/* With its last two axes swapped, if the attribute says so and it has two. */
static NodeId transposed_if(Importer *im, NodeId x, const char *attribute) {
    const int rank = rank_of(im, x);
    if (fgi_onnx_int(im, attribute, 0) == 0 || rank < 2) {
        return x;
    }
    const Ints perm = axis_run(im, 0, rank);
    perm.items[rank - 2] = rank - 1;
    perm.items[rank - 1] = rank - 2;
    return transpose(im, x, perm);
}

/* Integers stay exact under a whole factor, and become f64 under any other. */
static NodeId times(Importer *im, NodeId x, double factor) {
    const fg_dtype dtype = type_of(im, x);
    if (factor == 1) {
        return x;
    }
    if (fgi_is_float(dtype)) {
        return binary(im, OP_MUL, widen(im, x), real(im, factor));
    }
    if (factor == trunc(factor) && fabs(factor) < 0x1p63) {
        return binary(im, OP_MUL, x, cast(im, whole(im, (int64_t)factor), dtype));
    }
    return binary(im, OP_MUL, cast(im, x, FG_F64), real(im, factor));
}

static void gemm(Importer *im) {
    const NodeId a = input(im, 0);
    const NodeId b = matching_input(im, 1);
    const double alpha = fgi_onnx_real(im, "alpha", 1);
    const double beta = fgi_onnx_real(im, "beta", 1);
    const bool any_rank = fgi_onnx_opset(im) >= 29;
    require_rank(im, a, "A", any_rank ? 1 : 2, any_rank ? FG_MAX_RANK : 2);
    require_rank(im, b, "B", 2, 2);

    /* Alpha may bring a product that overflows f16 back into its range. */
    const NodeId left = type_of(im, a) == FG_F16 && fabs(alpha) < 1 ? widen(im, a) : a;
    const NodeId right = transposed_if(im, b, "transB");
    NodeId y = times(im, binary(im, OP_MATMUL, transposed_if(im, left, "transA"), right), alpha);
    const bool broadcasts = fgi_onnx_opset(im) >= 7 || fgi_onnx_int(im, "broadcast", 0) != 0;
    if (has_input(im, 2)) {
        const NodeId c = matching_input(im, 2);
        (broadcasts ? require_broadcast : require_shape)(im, c, "C", shape_of(im, y));
        y = beta == 0 ? y : binary(im, OP_ADD, y, times(im, c, beta));
    }
    output(im, 0, cast(im, y, type_of(im, a)));
}

/* Every row by every group's matrix, and then the products that were asked for. */
static NodeId pick_products(Importer *im, NodeId x, NodeId weights, NodeId chosen) {
    const int64_t rows = extent_of(im, x, 0);
    const NodeId all = binary(im, OP_MATMUL, x, weights);
    const NodeId first = binary(im, OP_MUL, chosen, whole(im, rows));
    const NodeId places = binary(im, OP_ADD, first, iota(im, SHAPE(rows, 1), 0, FG_I64));
    const NodeId listed =
        reshape(im, all, SHAPE(extent_of(im, all, 0) * rows, extent_of(im, all, 2)));
    return gather(im, listed, places, 0);
}

/* A sum of products, into which the gather of each row's matrices fuses. */
static NodeId pick_weights(Importer *im, NodeId x, NodeId weights, NodeId chosen) {
    const NodeId rows = expand_dims(im, widen(im, x), INTS(1, 3));
    const NodeId terms = binary(im, OP_MUL, rows, gather(im, weights, chosen, 0));
    return reduce(im, OP_REDUCE_SUM, terms, INTS(2), false);
}

static void grouped_matmul(Importer *im) {
    enum { LIBRARY_ADVANTAGE = 16 }; /* roughly, over a generated sum of products */
    const NodeId x = float_input(im, 0);
    const NodeId weights = transposed_if(im, matching_input(im, 1), "transB");
    const NodeId indices = cast(im, signed_input(im, 2), FG_I64);
    require_rank(im, x, "input", 2, 2);
    require_rank(im, weights, "weights", 3, 3);
    require_rank(im, indices, "group_indices", 2, 2);
    const int64_t rows = extent_of(im, x, 0);
    const int64_t groups = extent_of(im, weights, 0);
    const int64_t columns = extent_of(im, weights, 2);
    const int64_t choices = extent_of(im, indices, 1);
    require_shape(im, x, "input", SHAPE(rows, extent_of(im, weights, 1)));
    require_shape(im, indices, "group_indices", SHAPE(rows, choices));

    const NodeId chosen = wrong_past_end(im, indices, groups);
    const bool dense = rows * choices > groups && groups <= LIBRARY_ADVANTAGE * choices;
    NodeId y = (dense ? pick_products : pick_weights)(im, x, weights, chosen);
    if (has_input(im, 3)) {
        const NodeId bias = matching_input(im, 3);
        require_shape(im, bias, "bias", SHAPE(groups, columns));
        y = binary(im, OP_ADD, y, gather(im, bias, chosen, 0));
    }
    output(im, 0, cast(im, y, type_of(im, x)));
}

const Operator fgi_onnx_products[] = {
    {"MatMul", 1, 2, 2, matmul, 0},
    {"Gemm", 1, 2, 3, gemm, 0},
    {"GroupedMatMul", 29, 3, 4, grouped_matmul, 0},
    {0},
};
