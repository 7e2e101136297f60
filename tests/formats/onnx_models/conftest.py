"""What the ONNX tests share: one kernel cache, the device under test, and running one node."""

import functools
import importlib.util
import os
import tempfile

import pytest

import fusegraph as fg


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart():
    if importlib.util.find_spec("onnx") is None:
        pytest.exit("skipped: onnx is not installed; ./dev test installs it", returncode=77)


def pytest_configure(config):
    """Sets the cache before collecting, in which ONNX's runner has the backend open its devices.

    Meson names one folder for all the processes that run side by side.
    """
    own = tempfile.TemporaryDirectory()
    config.add_cleanup(own.cleanup)
    os.environ["FUSEGRAPH_CACHE_DIR"] = os.environ.get("FUSEGRAPH_TEST_CACHE", own.name)
    os.environ.setdefault("FUSEGRAPH_COMPILE", "wait")


@pytest.fixture(scope="session")
def context_for():
    """Gives the one context on a device_target."""
    return functools.cache(lambda target: fg.Context(device_target=target, threads=1))


@pytest.fixture(scope="session")
def context(context_for):
    """On the device that FUSEGRAPH_TEST_DEVICE names."""
    try:
        return context_for(os.environ.get("FUSEGRAPH_TEST_DEVICE", "cpu"))
    except fg.DeviceError as error:
        if os.environ.get("FUSEGRAPH_TEST_SIMULATED") == "1":
            raise
        pytest.skip(str(error))


@pytest.fixture
def on_cpu(context):
    if context.device != "cpu":
        pytest.skip("the CPU's run covers this, and its compiles are quicker")


@pytest.fixture(scope="session")
def run_node(context_for):
    """Runs one operator, in the latest opset by default. An input of None is left out."""
    import onnx

    import fusegraph.onnx

    def run(op_type, inputs, outputs=1, opset=None, device="reference", **attributes):
        names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
        results = [f"y{i}" for i in range(outputs)]
        node = onnx.helper.make_node(op_type, names, results, **attributes)
        options = {} if opset is None else {"opset_version": opset}
        arrays = [array for array in inputs if array is not None]
        return list(fusegraph.onnx.run_node(node, arrays, context=context_for(device), **options))

    return run
