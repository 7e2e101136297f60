/* Running totals along an axis. Each of log n steps combines every element with the one a distance
 * behind it, and the distance doubles. */
#include "formats/onnx/typed_inputs.h"

#include <math.h>

typedef struct Scan {
    int axis;
    bool reverse;
    NodeId (*combine)(Importer *im, NodeId a, NodeId b);
    Number identity;
} Scan;

static NodeId add(Importer *im, NodeId a, NodeId b) {
    return binary(im, OP_ADD, a, b);
}

static NodeId multiply(Importer *im, NodeId a, NodeId b) {
    return binary(im, OP_MUL, a, b);
}

static NodeId least(Importer *im, NodeId a, NodeId b) {
    return binary(im, OP_MINIMUM, a, b);
}

/* log(exp(a) + exp(b)) */
static NodeId add_exponentials(Importer *im, NodeId a, NodeId b) {
    const NodeId high = binary(im, OP_MAXIMUM, a, b);
    const NodeId ratio = unary(im, OP_EXP, binary(im, OP_SUB, least(im, a, b), high));
    const NodeId sum = add(im, high, unary(im, OP_LOG1P, ratio));
    return where(im, unary(im, OP_IS_FINITE, high), sum, high);
}

/* Moves x in the scan's direction by at most its extent, filling in with the identity. */
static NodeId delay(Importer *im, Scan scan, NodeId x, int64_t distance) {
    const int64_t kept = extent_of(im, x, scan.axis) - distance;
    const int64_t start = scan.reverse ? distance : 0;
    const NodeId rest = slice(im, x, scan.axis, start, start + kept, 1);
    return pad_axis(im, rest, scan.axis, distance - start, start, scan.identity);
}

static NodeId accumulate(Importer *im, Scan scan, NodeId x) {
    for (int64_t distance = 1; distance < extent_of(im, x, scan.axis); distance *= 2) {
        x = scan.combine(im, delay(im, scan, x, distance), x);
    }
    return x;
}

/* Fills in the axis and direction of CumSum or CumProd, and gives what there is to accumulate. */
static NodeId read_terms(Importer *im, Scan *scan) {
    const NodeId x = numeric_input(im, 0);
    const Ints axis = fgi_onnx_ints(im, input(im, 1));
    REQUIRE(im, axis.count == 1, "the axis must be one number, not %d", axis.count);
    scan->axis = fgi_onnx_axis(im, axis.items[0], rank_of(im, x));
    scan->reverse = fgi_onnx_int(im, "reverse", 0) != 0;
    const bool exclusive = fgi_onnx_int(im, "exclusive", 0) != 0;
    return exclusive && extent_of(im, x, scan->axis) > 0 ? delay(im, *scan, x, 1) : x;
}

static void convert_cum_sum(Importer *im) {
    Scan scan = {.combine = add, .identity = fgi_integer(0)};
    const NodeId terms = widen(im, read_terms(im, &scan));
    output_as_input(im, accumulate(im, scan, terms));
}

/* The product of a stretch in the middle can overflow although no running product does. Working in
 * f64 makes that rare, and the stretch after a zero, where it is likeliest, is put right. */
static NodeId float_products(Importer *im, Scan scan, NodeId terms) {
    const NodeId products = accumulate(im, scan, cast(im, terms, FG_F64));
    const NodeId sizes =
        where(im, unary(im, OP_IS_FINITE, terms), unary(im, OP_ABS, terms), real(im, NAN));
    scan.combine = least;
    const NodeId is_zero = binary(im, OP_EQUAL, accumulate(im, scan, sizes), whole(im, 0));
    const NodeId spoilt = binary(im, OP_LOGICAL_AND, is_zero, unary(im, OP_IS_NAN, products));
    return where(im, spoilt, whole(im, 0), products);
}

static void convert_cum_prod(Importer *im) {
    Scan scan = {.combine = multiply, .identity = fgi_integer(1)};
    const NodeId terms = read_terms(im, &scan);
    output_as_input(im, fgi_is_float(type_of(im, terms)) ? float_products(im, scan, terms)
                                                         : accumulate(im, scan, terms));
}

static void convert_log_cum_sum_exp(Importer *im) {
    const NodeId x = wide_input(im);
    const Scan scan = {axis_of(im, x, 0), false, add_exponentials, fgi_real(-INFINITY)};
    output_as_input(im, accumulate(im, scan, x));
}

const Operator fgi_onnx_scans[] = {
    {"CumSum", 11, 2, 2, convert_cum_sum, 0},
    {"CumProd", 26, 2, 2, convert_cum_prod, 0},
    {"LogCumSumExp", 29, 1, 1, convert_log_cum_sum_exp, 0},
    {0},
};
