"""Opens the device that FUSEGRAPH_TEST_DEVICE names, with a kernel cache of the tests' own."""

import os

import pytest

import fusegraph as fg


@pytest.fixture(scope="session", autouse=True)
def device(tmp_path_factory):
    os.environ["FUSEGRAPH_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.setdefault("FUSEGRAPH_COMPILE", "wait")
    try:
        fg.set_context(device_target=os.environ.get("FUSEGRAPH_TEST_DEVICE", "cpu"), threads=2)
    except fg.DeviceError as error:
        if os.environ.get("FUSEGRAPH_TEST_SIMULATED") == "1":
            raise
        pytest.skip(str(error))
    return fg.get_context().device


@pytest.fixture(scope="session")
def reference():
    """The interpreter, for tests of tracing that would gain nothing from compiling kernels."""
    return fg.Context(device_target="reference")


@pytest.fixture
def on_cpu(device):
    if device != "cpu":
        pytest.skip("only a CPU context shares host memory")


@pytest.fixture
def on_reference(reference, monkeypatch):
    """Makes the interpreter the default context."""
    monkeypatch.setattr(fg._context, "_default", reference)
    fg._core.set_default_context(reference)
    yield
    monkeypatch.undo()
    fg._core.set_default_context(fg.get_context())
