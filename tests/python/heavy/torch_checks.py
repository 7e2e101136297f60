"""What the tests of the torch.compile back end share."""

import copy

import torch
from torch.testing import assert_close

from fusegraph.torch import report


@torch.library.custom_op("fusegraph_tests::turn", mutates_args=())
def turn(x: torch.Tensor) -> torch.Tensor:
    """An op that no row will ever have."""
    return x.flip(0).contiguous()


@torch.library.custom_op("fusegraph_tests::peek", mutates_args=())
def peek(x: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
    """One that depends on strides."""
    return x * memory.as_strided((x.shape[-1],), (1,))


peek.register_fake(lambda x, _: torch.empty_like(x))
turn.register_fake(lambda x: x.new_empty(x.shape))
turn.register_autograd(lambda _, gradient: turn(gradient))


def start_afresh():
    torch._dynamo.reset()
    torch.manual_seed(0)
    report(clear=True)


def compiled(function, dynamic=False, **options):
    options = {"compile": "never", **options}
    return torch.compile(
        function, backend="fusegraph", dynamic=dynamic, fullgraph=True, options=options
    )


def fallbacks():
    return {fallback.op: fallback.reason for fallback in report().fallbacks}


def sharing(tensors):
    """For each tensor, the first that has its memory, and its place there."""
    memories = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [(memories.index(m), t.storage_offset()) for m, t in zip(memories, tensors, strict=True)]


def agree(function, ours, *args, check_stride=True):
    """Compares the values, strides and aliases of the results, and of the arguments afterwards."""
    outcomes = []
    for each in (ours, function):
        given = copy.deepcopy(args)
        results = each(*given)
        results = results if isinstance(results, tuple) else (results,)
        outcomes.append([*given, *results])
    assert_close(*outcomes, check_stride=check_stride)
    got, wanted = ([x for x in row if torch.is_tensor(x) and x.numel()] for row in outcomes)
    assert sharing(got) == sharing(wanted)


def gradients_agree(function, ours, *args):
    found = [torch.autograd.grad(each(*args).square().sum(), args) for each in (ours, function)]
    assert_close(*found, rtol=1e-4, atol=1e-4)
