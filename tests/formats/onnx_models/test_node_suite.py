"""Each of ONNX's node tests passes, or is refused, as the record says.

The CPU's run has them all, and a GPU's up to two for each operator. FUSEGRAPH_TEST_SHARD=I/N keeps
every Nth operator, so that tests which share kernels stay together.
"""

import os

import node_suite
import onnx
import onnx.reference
import pytest
from onnx.backend.test import BackendTest

import fusegraph.onnx

DEVICE = os.environ.get("FUSEGRAPH_TEST_DEVICE", "cpu")
SHARD, SHARDS = map(int, os.environ.get("FUSEGRAPH_TEST_SHARD", "1/1").split("/"))

# Generating the tests takes seconds, which a machine without a GPU can spare itself.
if os.environ.get("FUSEGRAPH_TEST_SIMULATED") == "0" and not fusegraph.onnx.supports_device(DEVICE):
    pytest.skip(f"there is no usable {DEVICE} device", allow_module_level=True)

VERSION, REFUSED = node_suite.recorded()
UPDATE = "run ./dev onnx-table"
FEWEST_PASSES = 1813

pytestmark = pytest.mark.skipif(
    onnx.__version__ != VERSION, reason=f"the record is of onnx {VERSION}; {UPDATE}"
)


def chosen_tests():
    for names in list(node_suite.tests_by_operator().values())[SHARD - 1 :: SHARDS]:
        if DEVICE == "cpu":
            yield from names
        elif plain := [name for name in names if name not in REFUSED and "_expanded" not in name]:
            yield from sorted({plain[len(plain) // 3], plain[-1]})


@pytest.mark.parametrize("name", list(chosen_tests()))
def test_a_node_test_ends_as_recorded(name):
    refusal = node_suite.refusal(name, DEVICE)
    if name in REFUSED:
        assert refusal is not None, f"it passes, but the record has it as refused; {UPDATE}"
    else:
        assert refusal is None, "it is recorded as passing"


@pytest.mark.parametrize("name", node_suite.flawed_tests()[SHARD - 1 :: SHARDS])
def test_a_flawed_test_gives_what_onnxs_own_evaluator_does(on_cpu, context, name):
    case = node_suite.cases()[name]
    ((inputs, promised),) = case.data_sets
    evaluator = onnx.reference.ReferenceEvaluator(case.model)
    evaluated = evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True)))
    with pytest.raises(AssertionError):
        BackendTest.assert_similar_outputs(promised, evaluated, case.rtol, case.atol)
    ours = fusegraph.onnx.run_model(case.model, inputs, context=context)
    BackendTest.assert_similar_outputs(evaluated, ours, case.rtol, case.atol)


def test_the_device_is_there():
    """Without it ONNX's runner would skip every test."""
    assert fusegraph.onnx.supports_device(DEVICE)


def test_the_record_has_lost_no_passes():
    """./dev onnx-table would record a loss as readily as a gain."""
    assert sum(map(len, node_suite.tests_by_operator().values())) - len(REFUSED) >= FEWEST_PASSES


def test_the_manuals_table_is_that_of_the_record():
    table = node_suite.MANUAL.read_text().partition(node_suite.TABLE_MARK)[2]
    assert table == node_suite.table_text(REFUSED), UPDATE
