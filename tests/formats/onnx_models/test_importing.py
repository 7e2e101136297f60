"""The importer's core: samples, work spent on constants, and importing again for each size."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.checker
import pytest
from small_models import RESHAPE, model_of

import fusegraph as fg
import fusegraph.onnx

# As with a key/value cache, one size is the sum of two others, so no single guess suits all three.
CACHED = """(float[past] a, float[fresh] b, float[total] mask {inputs}) => ({output} y)
    {{ joined = Concat<axis=0>(a, b) twice = Concat<axis=0>(joined, joined)
       masks = Concat<axis=0>(mask, mask) sum = Add(twice, masks) y = {last} }}"""
CACHED_INPUTS = {"a": np.float32([1, 2]), "b": np.float32([3]), "mask": np.float32([0, 10, 20])}
CACHED_SUM = [1, 12, 23, 1, 12, 23]


@pytest.fixture
def parse(context_for):
    def parse(text, device="reference", **options):
        data = model_of(text).SerializeToString()
        return fg.Graph.parse_onnx(data, context=context_for(device), **options)

    return parse


@pytest.mark.parametrize("sample", [[2, 1, 1], [[2, 1]], 2])
def test_a_sample_of_the_wrong_shape_is_refused_though_sizes_are_guessed(parse, sample):
    with pytest.raises(ValueError, match=r"input 'shape' is i64\[2\], but its sample is"):
        parse(RESHAPE, samples={"shape": np.array(sample)})


def test_a_sample_that_would_change_is_named(parse):
    with pytest.raises(TypeError, match="the sample of input 'shape': cannot convert f32 to i64"):
        parse(RESHAPE, samples={"shape": np.float32([2, 1.5])})


# A Squeeze of a named axis has the model imported again in each compile.
SCANNED = "Squeeze(sum) zero = Constant<value_int=0>() sums = CumSum(y, zero) z = {last}"


def scanned(inputs, output, last):
    text = CACHED.format(inputs=inputs, output=output, last=SCANNED.format(last=last))
    return text.replace(f"({output} y)", f"({output} z)")


def test_sizes_that_cannot_be_guessed_need_no_samples_where_expressions_state_them(parse):
    text = CACHED.format(inputs=", int64[2] s", output="float[]", last="Reshape(sum, s)")
    program = parse(text, samples={"s": np.int64([2, 3])}).compile()
    assert program(**CACHED_INPUTS)["y"].tolist() == [CACHED_SUM[:3], CACHED_SUM[3:]]


def test_a_shape_past_sizes_that_cannot_be_guessed_asks_for_the_other_samples(parse):
    text = scanned(", int64[2] s", "float[?,?]", "Reshape(sums, s)")
    shape = {"s": np.int64([2, 3])}
    with pytest.raises(ValueError, match=r"input 's' .* with samples of the other inputs"):
        parse(text, samples=shape).compile()(**CACHED_INPUTS, **shape)
    program = parse(text, samples=shape | CACHED_INPUTS).compile()
    assert program(**CACHED_INPUTS)["z"].tolist() == np.cumsum(CACHED_SUM).reshape(2, 3).tolist()


def test_an_undeclared_output_and_sizes_that_cannot_be_guessed_ask_for_samples(parse):
    text = scanned("", "float[]", "Identity(sums)")
    with pytest.raises(ValueError, match="may need samples of its inputs; at guessed sizes, Add"):
        parse(text)
    program = parse(text, samples=CACHED_INPUTS).compile()
    assert program(**CACHED_INPUTS)["z"].tolist() == np.cumsum(CACHED_SUM).tolist()


@pytest.mark.parametrize("extent", ["2", "n"])
def test_an_output_that_is_listed_twice_is_given_once(parse, context_for, extent):
    text = f"""(float[{extent}] x) => (float[{extent}] y, float[{extent}] y, int64 size)
        {{ y = Neg(x) size = Size(x) }}"""
    onnx.checker.check_model(model_of(text), full_check=True)
    x = np.float32([1, 2])
    outputs = parse(text).compile()(x=x)
    assert [(name, y.tolist()) for name, y in outputs.items()] == [("y", [-1, -2]), ("size", 2)]
    prepared = fusegraph.onnx.prepare(model_of(text), context=context_for("reference"))
    assert [y.tolist() for y in prepared.run([x])] == [[-1, -2], [-1, -2], 2]


def test_each_listing_of_an_output_must_have_its_type(parse):
    with pytest.raises(TypeError, match="output 'y' is declared as i64, but is f32"):
        parse("(float[2] x) => (float[2] y, int64[2] y) { y = Neg(x) }")


def costly_shapes(count):
    """Each shape is the largest of a million ones."""
    nodes = " ".join(f"s{i} = ReduceMax(ones) y{i} = Reshape(x, s{i})" for i in range(count))
    results = ", ".join(f"y{i}" for i in range(count))
    return f"""(float[1] x) => (float[1] y) <int64[1] n = {{1000000}}>
        {{ ones = ConstantOfShape<value = int64[1] {{1}}>(n) {nodes} y = Sum({results}) }}"""


def test_the_work_on_all_of_a_models_shapes_has_a_limit(parse):
    parse(costly_shapes(2))
    with pytest.raises(ValueError, match=r"more than the limit of \d+ elements in all"):
        parse(costly_shapes(20))


@pytest.mark.parametrize(
    ("node", "expected"), [("Pow(x, two)", [9, 16]), ("Pad(x, pads, two)", [3, 4, 2])]
)
def test_a_costly_constant_that_gives_no_shape_is_left_to_the_run(parse, node, expected):
    text = f"""(float[2] x) => (float[{len(expected)}] y)
        <int64[1] n = {{3000000}}, int64[2] pads = {{0, 1}}>
        {{ twos = ConstantOfShape<value = float[1] {{2}}>(n)
           two = ReduceMax<keepdims=0>(twos) y = {node} }}"""
    assert parse(text).compile()(x=np.float32([3, 4]))["y"].tolist() == expected


@pytest.mark.parametrize(
    ("rows", "nodes", "transposed", "kernels"),
    [
        (4, 'y = Einsum<equation="ij,jk->ik">(a, b)', False, 1),
        (1, "p = MatMul(a, b) y = Transpose(p)", True, 1),
        (1, "p = MatMul(a, b) y = Transpose<perm=[1,0]>(p)", True, 1),
        (4, "p = MatMul(a, b) y = Transpose(p)", True, 2),
    ],
)
def test_a_transpose_that_keeps_the_order_costs_no_kernel(parse, rows, nodes, transposed, kernels):
    text = f"(float[rows,3] a, float[3,5] b) => (float[?,?] y) {{ {nodes} }}"
    program = parse(text, device="cpu").compile()
    a = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
    b = np.arange(15, dtype=np.float32).reshape(3, 5)
    np.testing.assert_array_equal(program(a=a, b=b)["y"], (a @ b).T if transposed else a @ b)
    assert program.stats.kernels == kernels


POSITIONED = """(float[past] cache, float[96] x) => (float[96] y)
    { length = Shape(cache) position = Cast<to=1>(length) y = Mul(x, position) }"""


def test_a_number_folded_from_a_size_does_not_compile_at_each_step(parse):
    program = parse(POSITIONED, device="cpu").compile(compile="wait")
    x = np.arange(96, dtype=np.float32)
    for past in range(2, 12):
        np.testing.assert_array_equal(program(cache=np.zeros(past, np.float32), x=x)["y"], x * past)
    assert program.stats.compiler_runs <= 2


def test_threads_import_one_model_at_different_sizes(parse):
    graph = parse(POSITIONED)
    programs = [graph.compile() for _ in range(4)]
    del graph
    x = np.ones(96, np.float32)

    def positions(first):
        sizes = range(first, 200, len(programs))
        return [programs[first](cache=np.zeros(n, np.float32), x=x)["y"][0] for n in sizes]

    with ThreadPoolExecutor(len(programs)) as pool:
        for first, got in enumerate(pool.map(positions, range(len(programs)))):
            assert got == list(range(first, 200, len(programs)))
