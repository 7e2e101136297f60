"""Elementwise operators, activations, reductions and scans, where ONNX's node tests do not look."""

from math import inf, log, nan

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from fusegraph.onnx import run_model


def array_of(dtype):
    return lambda values: np.array(values, dtype)


f16, f32, f64 = map(array_of, (np.float16, np.float32, np.float64))
i8, i32, i64 = map(array_of, (np.int8, np.int32, np.int64))
u8, u64, bools = map(array_of, (np.uint8, np.uint64, np.bool_))
EMPTY = np.zeros((2, 0), np.float32)
ONES = np.ones((2, 3), np.float32)


def case(name, op_type, inputs, expected, **options):
    return pytest.param(op_type, inputs, expected, options, id=name)


def assert_close(got, expected, ulps=4):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=ulps * np.finfo(expected.dtype).eps)
    else:
        np.testing.assert_array_equal(got, expected)


# fmt: off
ANSWERS = [
    case("integer division truncates", "Div", [i32([-11, 11, 5]), i32([3, -3, 0])],
         i32([-3, -3, 0])),
    case("old broadcasting starts at an axis", "Add", [ONES, f32([1, 2])],
         f32([[2, 2, 2], [3, 3, 3]]), opset=6, broadcast=1, axis=0),
    case("integer powers are exact", "Pow", [i64([3, -1, 2]), u64([39, 5, 0])],
         i64([3**39, -1, 1])),
    case("a float exponent leaves whole powers whole", "Pow",
         [i32([3, 49, 2, 10]), f32([2, 0.5, 0.5, -1])], i32([9, 7, 1, 0])),
    case("a large exponent stays odd", "Pow", [f32([-1]), i64([2**24 + 1])], f32([-1])),
    case("an exponent is not rounded to the base's type", "Pow", [f16([-1]), f32([2049])],
         f16([-1])),
    case("a mean of halves does not overflow", "Mean", [f16([6e4]), f16([6e4])], f16([6e4])),
    case("many operands broadcast", "Max", [f32([[1], [5]]), f32([2, nan]), f32(3)],
         f32([[3, nan], [5, nan]])),
    case("old bounds are attributes", "Clip", [f32([-2, 0, 2])], f32([-1, 0, 2]), opset=6,
         min=-1.0),
    case("a bound of rank 1 adds no axis", "Clip", [i8(9), None, i8([4])], i8(4)),
    case("no infinity is detected", "IsInf", [f32([inf, -inf])], bools([0, 0]),
         detect_negative=0, detect_positive=0),
    case("erf of integers keeps their type", "Erf", [i32([0, 1, -9])], i32([0, 0, -1]), opset=9),
    case("elu is accurate near zero", "Elu", [f32([-1e-10, -inf, nan])], f32([-1e-10, -1, nan])),
    case("celu takes a negative alpha", "Celu", [f64([-log(2), 3])], f64([-1, 3]), alpha=-1.0),
    case("mish does not overflow", "Mish", [f32([200, -200])], f32([200, 0])),
    case("prelu keeps integers", "PRelu", [i32([-2, 3]), i32([5])], i32([-10, 3])),
    case("shrink keeps integers", "Shrink", [i8([-5, 1, 5])], i8([-3, 0, 3]), lambd=1.5, bias=2.0),
    case("a threshold is not rounded to a half", "ThresholdedRelu", [f16([1])], f16([1]),
         alpha=0.9999),
    case("sums keep their type", "ReduceSum", [i32([[1, 2], [3, 4]])], i32([4, 6]), opset=11,
         axes=[0], keepdims=0),
    case("integer means truncate", "ReduceMean", [i64([[-3, -4], [2**60, 2]]), i64([1])],
         i64([[-3], [2**59 + 1]])),
    case("no axes still squares", "ReduceSumSquare", [f32([2, 3])], f32([4, 9]),
         noop_with_empty_axes=1),
    case("rank 0 reduces to itself", "ReduceLogSumExp", [f32(3)], f32(3)),
    case("the least of no integers", "ReduceMin", [u8([[], []]), i64([1])], u8([[255], [255]])),
    case("the greatest of no rows", "ReduceMax", [EMPTY, i64([0])], f32([[]])),
    case("an f32 norm outlasts its squares", "ReduceL2", [f32([3e30, 4e30])], f32([5e30])),
    case("an f64 norm outlasts its squares", "ReduceL2",
         [f64([[3e300, 4e300], [3e-300, 4e-300], [0, 0], [inf, 1]]), i64([1])],
         f64([5e300, 5e-300, 0, inf]), keepdims=0),
    case("log-sum-exp does not overflow", "ReduceLogSumExp",
         [f32([[1e3, 1e3], [-inf, -inf], [inf, 1], [nan, 1]]), i64([-1])],
         f32([1e3 + log(2), -inf, inf, nan]), keepdims=0),
    case("the last of equals", "ArgMin", [i8([1, 0, 0, 2])], i64(2), select_last_index=1,
         keepdims=0),
    case("old softmax joins the last axes", "Softmax", [f32([[[0, 0], [0, 0]]])],
         f32([[[0.25, 0.25], [0.25, 0.25]]]), opset=11),
    case("old hardmax joins the last axes", "Hardmax", [f32([[1, 3], [3, 2]])],
         f32([[0, 1], [0, 0]]), opset=11, axis=0),
    case("hardmax of nothing", "Hardmax", [EMPTY], EMPTY),
    case("an exclusive scan of nothing", "CumSum", [EMPTY, i32(1)], EMPTY, exclusive=1),
    case("an exclusive scan of one element", "CumProd", [f32([7]), i32(0)], f32([1]), exclusive=1),
    case("an exclusive sum never subtracts", "CumSum", [f32([1, inf]), i32(0)], f32([0, 1]),
         exclusive=1),
    case("a zero outlasts large factors", "CumProd", [f64([1, 0, 1e200, 1e200, inf]), i32(0)],
         f64([1, 0, 0, 0, nan])),
    case("special values pass along a scan", "LogCumSumExp",
         [f32([-inf, -inf, 1e3, 1e3, inf, inf, nan, 0])],
         f32([-inf, -inf, 1e3, 1e3 + log(2), inf, inf, nan, nan]), opset=29),
]

BAD_NODES = [
    case("types differ", "Add", [ONES, i32(1)], "input 1 is i32, but must be f32"),
    case("a float function of integers", "Sqrt", [i32(4)], "must be a float"),
    case("logic on numbers", "And", [i32(1), i32(1)], "must be bool"),
    case("an old axis out of range", "Add", [ONES, f32([1])], "does not fit", opset=6, broadcast=1,
         axis=2**62),
    case("an unknown kind of remainder", "Mod", [ONES, ONES], "0 or 1", fmod=2),
    case("a shift without a direction", "BitShift", [u8(1), u8(1)], "direction"),
    case("a bit cast changes the width", "BitCast", [u8(1)], "width", to=6),
    case("a bound of many numbers", "Clip", [ONES, ONES], "one number"),
    case("a slope larger than the input", "PRelu", [f32([1]), ONES], "broadcast"),
    case("a gate of another shape", "SwiGLU", [ONES, f32([1])], "one shape", opset=28),
    case("too many axes", "ReduceSum", [ONES, i64([0] * 40)], "too many"),
    case("an axis out of range", "ReduceMax", [EMPTY, i64([2])], "axis"),
    case("a scan without an axis", "CumSum", [ONES, i64([])], "one number"),
    case("more taken than there are", "TopK", [ONES, i64([4])], "K is 4", outputs=2),
    case("a negative count taken", "TopK", [ONES, i64([-1])], "K is -1", outputs=2),
    case("a count like a named size", "TopK", [ONES, i64([2**56 - 2**63])], "K is -", outputs=2),
    case("a window like one", "HannWindow", [i64(2**56 - 2**63)], "cannot be negative"),
]

REFUSALS = [
    case("training dropout", "Dropout", [ONES, None, bools(1)], "training"),
    case("old training dropout", "Dropout", [ONES], "training", opset=6),
    case("the bits of a float", "BitCast", [ONES], "bits of f32", to=6),
]
# fmt: on


@pytest.mark.parametrize(("op_type", "inputs", "expected", "options"), ANSWERS)
def test_answers(run_node, op_type, inputs, expected, options):
    assert_close(run_node(op_type, inputs, **options)[0], expected)


@pytest.mark.parametrize(("op_type", "inputs", "message", "options"), BAD_NODES)
def test_bad_nodes_name_their_fault(run_node, op_type, inputs, message, options):
    with pytest.raises((ValueError, TypeError), match=message):
        run_node(op_type, inputs, **options)


@pytest.mark.parametrize(("op_type", "inputs", "message", "options"), REFUSALS)
def test_refusals_say_why(run_node, op_type, inputs, message, options):
    with pytest.raises(NotImplementedError, match=message):
        run_node(op_type, inputs, **options)


@pytest.mark.parametrize(("opset", "mask"), [(7, f32([1, 1])), (10, bools([1, 1]))])
def test_the_dropout_mask_has_the_type_of_its_opset(run_node, opset, mask):
    assert_close(run_node("Dropout", [f32([2, 3])], outputs=2, opset=opset, ratio=0.3)[1], mask)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "op_type", ["Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
)
def test_composed_functions_are_accurate_over_the_whole_range(run_node, op_type, dtype):
    info = np.finfo(dtype)
    powers = 2.0 ** np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 600)
    steps = 2.0 ** -np.arange(1, info.nmant + 1)
    last_finite_sinh = log(info.max) + 0.6
    sizes = [powers, 1 - steps, 1 + steps, np.linspace(0, 50, 301), [last_finite_sinh, inf, nan]]
    x = np.concatenate(sizes).astype(dtype)
    x = np.concatenate([x, -x])
    function = getattr(np, op_type.lower().replace("a", "arc", 1))
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.longdouble)).astype(dtype)
    (got,) = run_node(op_type, [x])
    assert_close(got, expected)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("extent", [1, 2, 8, 37])
def test_scans_reach_every_earlier_element(run_node, extent, reverse):
    x = np.random.default_rng(0).integers(-99, 99, (2, extent, 3), np.int32)
    order = np.s_[:, :: -1 if reverse else 1]
    expected = x[order].cumsum(1, np.int32)[order]
    assert_close(run_node("CumSum", [x, i64(-2)], reverse=reverse)[0], expected)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("count", [0, 1, 5, 12])
@pytest.mark.parametrize(
    "ascending", [f32([-inf, -1, 0, 2, inf, nan]), i8([-128, -1, 0, 1, 5, 127])], ids=["f32", "i8"]
)
def test_top_k_takes_equals_in_order_and_nan_as_largest(run_node, ascending, count, largest):
    ranks = np.random.default_rng(1).integers(0, len(ascending), (2, 12, 3))
    x = ascending[ranks]
    expected = np.argsort(-ranks if largest else ranks, axis=1, kind="stable")[:, :count]
    values, indices = run_node("TopK", [x, i64([count])], outputs=2, axis=1, largest=largest)
    assert_close(indices, expected)
    assert_close(values, np.take_along_axis(x, expected, 1), ulps=0)


@pytest.mark.parametrize("exponent", [f32(2), i64([3]), f32([[2]]), f32(2.5)], ids=str)
def test_constant_powers_keep_the_meaning_of_pow(context_for, exponent):
    x = f32([-1.5, 0, 3, -inf])
    graph = helper.make_graph(
        [helper.make_node("Pow", ["x", "exponent"], ["y"])],
        "power",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(exponent, "exponent")],
    )
    (got,) = run_model(helper.make_model(graph), [x], context=context_for("reference"))
    with np.errstate(invalid="ignore"):
        assert_close(got, f32(x**exponent))
