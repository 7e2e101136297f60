"""No name of an element type means one thing here and another to NumPy."""

import pickle

import numpy as np
import pytest

import fusegraph as fg

NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"


@pytest.mark.parametrize("name", NAMES.split())
def test_every_dtype_that_is_given_out_means_the_same_to_numpy(reference, name):
    tensor = fg.tensor([1], name, context=reference)
    seen = [tensor.dtype, pickle.loads(pickle.dumps(tensor)).dtype]
    program = fg.jit(lambda x: seen.append(x.dtype) or x, context=reference).compile(tensor)
    for dtype in (*seen, program.ports[0].dtype):
        assert str(dtype) == name and np.zeros(1, dtype).dtype == tensor.numpy().dtype


@pytest.mark.parametrize(("short", "name"), [("i8", "int8"), ("u8", "uint8")])
@pytest.mark.parametrize(
    "use",
    [
        lambda dtype: fg.Parameter([1], dtype),
        lambda dtype: fg.cast(np.ones(1), dtype),
        lambda dtype: fg.tensor([1]).dtype == dtype,
    ],
)
def test_a_name_that_numpy_reads_otherwise_is_refused(use, short, name):
    with pytest.raises(TypeError, match=f"ambiguous.* as '{name}'"):
        use(short)


def test_a_dtype_equals_its_other_spellings():
    dtype = fg.tensor([1], "f32").dtype
    others = ("f32", "float32", np.float32, np.dtype("f4"), np.int32, "float64", None, "?")
    assert [dtype == other for other in others] == [True] * 4 + [False] * 4
    assert [dtype != other for other in others] == [False] * 4 + [True] * 4
    assert {"float32": 4}[dtype] == 4 and b"fusegraph" not in pickle.dumps(dtype)
