"""A program written for the first release. Never edit it: if it fails, mend the package.

It checks its own answers, and writes files into the current folder.
"""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import fusegraph as fg

X = np.arange(6, dtype=np.float32).reshape(2, 3)
GRAPH = """fusegraph 1
x = input f32[rows,3]
w = parameter f32[3] = [1, 2, 3]
assign(w, add(w, 1))
output y = mul(x, w)
"""


def close(got, wanted):
    assert np.shape(got) == np.shape(wanted)
    np.testing.assert_allclose(np.asarray(got), wanted, rtol=1e-4, atol=1e-5)


def raises(kind, action):
    try:
        action()
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


def simulate():
    heat = fg.Parameter([0, 0, 8, 0, 0], "float64")

    @fg.jit
    def step(rate):
        edged = fg.pad(heat, [1], [1], value=0)
        fg.assign(heat, heat + rate * (edged[:-2] - 2 * heat + edged[2:]))
        return heat.sum()

    assert [float(step(rate)) for rate in (0.25, 0.5)] == [8, 8]
    close(heat.numpy(), [1, 2, 2, 2, 1])


def train():
    model = {"w": fg.Parameter(np.zeros(2, np.float32))}

    def loss_of(model, x, y):
        return fg.square(x @ model["w"] - y).mean()

    @fg.jit
    def step(x, y, rate):
        loss, gradients = fg.value_and_grad(loss_of)(model, x, y)
        fg.assign(model["w"], model["w"] - rate * gradients["w"])
        return loss

    losses = [step(np.eye(2, dtype=np.float32), np.float32([3, 4]), 0.5) for _ in range(30)]
    close(losses[:2], [12.5, 3.125])
    fg.save_parameters(model, "model.safetensors")
    restored = {"w": fg.Parameter([0, 0], dtype=np.float32)}
    fg.load_parameters(restored, "model.safetensors")
    close(restored["w"], [3, 4])


def serve():
    @fg.jit(dynamic={"x": {0: "batch"}}, math="exact")
    def answer(x):
        return {"shares": fg.softmax(x, axis=-1), "mean": x.sum(axis=0) / x.shape[0]}

    def request(rows):
        x = np.sin(np.arange(rows * 3, dtype=np.float32)).reshape(rows, 3)
        reply = answer(x)
        assert type(reply["shares"]) is np.ndarray
        close(reply["shares"], np.exp(x) / np.exp(x).sum(1, keepdims=True))
        close(reply["mean"], x.mean(0))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(request, [2, 5, 2, 5, 5, 2]))


def use_files():
    fg.Graph.parse(GRAPH).save("scale.fg")
    program = fg.load("scale.fg", device_target="reference")
    close(program(x=X)["y"], X * [1, 2, 3])
    close(program.parameters["w"], [2, 3, 4])
    ports = [(port.name, port.role, str(port.dtype), port.shape) for port in program.ports]
    assert ports[0] == ("x", "input", "float32", ("rows", 3))
    assert fg.jit(lambda x: x * x + 1).compile(X).stats.kernels == 1


def use_tensors():
    context = fg.Context(device_target="reference")
    tensor = fg.tensor(X, context=context)
    small = (tensor.T + 1).astype("int8")
    assert isinstance(small, fg.Tensor) and small.shape == (3, 2) and small.dtype == np.int8
    assert np.zeros(1, small.dtype).itemsize == 1
    close(pickle.loads(pickle.dumps(small)), X.T + 1)
    assert np.shares_memory(np.from_dlpack(fg.from_dlpack(X)), X)
    close(fg.grad(fg.jit(lambda x: (x * x).sum(), context=context))(X), 2 * X)
    raises(ValueError, lambda: tensor + tensor.T)
    raises(TypeError, lambda: tensor & tensor)
    raises(IndexError, lambda: fg.gather(tensor, np.array([9])).numpy())
    raises(FileNotFoundError, lambda: fg.load("missing.fg"))


fg.set_context(device_target="cpu", threads=1, cache_dir="cache")
for part in (simulate, train, serve, use_files, use_tensors):
    part()
fg.synchronize()
assert fg.__version__[0].isdigit()
print("all right")
