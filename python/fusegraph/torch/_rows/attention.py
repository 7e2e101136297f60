"""scaled_dot_product_attention, in the four forms that PyTorch chooses among.

Our gradient needs neither the result nor its logsumexp, so each backward op becomes one of our own.
A GPU's forms can also drop weights. They are then written out, and the mask of what was kept goes
to the backward op in the place of the generator's state.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ... import _ops
from .._table import Declined, Op, aten, decomposition, row
from .layer_tools import define, is_derivative_of, pulled_back, same, wide

_FLASH = aten._scaled_dot_product_flash_attention.default
_EFFICIENT = aten._scaled_dot_product_efficient_attention.default
_CUDNN = aten._scaled_dot_product_cudnn_attention.default
_ON_CPU = aten._scaled_dot_product_flash_attention_for_cpu.default
_STATE_NAMES = ("rng_state", "philox_seed")


def _with_causal_mask(mask: Any, queries: Any, keys: Any) -> Any:
    """PyTorch lines up the first query and the first key."""
    is_seen = _ops.iota([keys], dtype="int32") <= _ops.iota([queries, 1], dtype="int32")
    return is_seen if mask is None else _ops.where(is_seen, mask, -math.inf)


def _attended(query: Any, key: Any, value: Any, mask: Any, causal: bool, scale: Any) -> Any:
    if causal and not same(query.shape[-2], key.shape[-2]):
        mask, causal = _with_causal_mask(mask, query.shape[-2], key.shape[-2]), False
    if scale is not None and not (isinstance(scale, float) and 0 < scale < math.inf):
        query, scale = query * scale, 1.0
    return _ops.attention(query, key, value, mask, scale=scale, causal=causal)


def _dropped(
    query: Any, key: Any, value: Any, mask: Any, causal: bool, scale: Any, factors: Any
) -> Any:
    """Attention whose weights are multiplied by `factors`."""
    if not same(query.shape[1], key.shape[1]):
        key, value = (_ops.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = wide(query) @ wide(key).mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    scores = scores if mask is None else scores + mask
    if causal:
        scores = _with_causal_mask(scores, query.shape[-2], key.shape[-2])
    is_blind = _ops.reduce_max(scores, [-1], keepdims=True) == -math.inf
    return _ops.where(is_blind, 0, _ops.softmax(scores) * factors) @ value


def _named(target: Any, args: Any, keywords: Any) -> dict[str, Any]:
    """The arguments of any of the forms, under the same names."""
    declared = target._schema.arguments
    given: dict[str, Any] = {each.name: each.default_value for each in declared} | keywords
    given |= {each.name: value for each, value in zip(declared, args, strict=False)}
    return given | {"mask": given.get("attn_mask", given.get("attn_bias"))}


def _operands(given: dict[str, Any]) -> list[Any]:
    return [given[name] for name in ("query", "key", "value", "mask", "is_causal", "scale")]


def _lines_up_the_ends(target: Any, given: dict[str, Any], equal: Callable[..., Any]) -> bool:
    """Flash attention on a GPU does, where the lengths differ, so only a direct call meets that."""
    is_flash = target in (_FLASH, aten._scaled_dot_product_flash_attention_backward.default)
    lengths = given["query"].shape[-2], given["key"].shape[-2]
    return is_flash and given["is_causal"] and not equal(*lengths)


@row(_FLASH, _EFFICIENT, _CUDNN, _ON_CPU)
def attention(op: Op, *args: Any, **keywords: Any) -> Any:
    given = _named(op.target, args, keywords)
    if given["dropout_p"] != 0 or any(map(op.is_used, range(1, len(op.results)))):
        raise Declined("its logsumexp or its generator's state is read")
    if _lines_up_the_ends(op.target, given, same):
        raise Declined("it is causal, and its lengths differ")
    return [_attended(*_operands(given)), *[None] * (len(op.results) - 1)]


def _torch_weights(query: Any, key: Any, mask: Any, causal: bool, scale: Any) -> Any:
    scores = _torch_heads(query, query) @ _torch_heads(key, query).mT * _scale(query, scale)
    scores = scores if mask is None else scores + mask
    if causal:
        queries, keys = (torch.arange(n, device=scores.device) for n in scores.shape[-2:])
        scores = torch.where(keys <= queries.unsqueeze(1), scores, -math.inf)
    return aten._safe_softmax(scores, -1)


def _scale(query: Any, scale: Any) -> Any:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _torch_heads(x: Any, query: Any) -> Any:
    """With as many heads as the query, in the type that is computed with."""
    shared = x.unsqueeze(2).expand(-1, -1, query.shape[1] // x.shape[1], -1, -1).flatten(1, 2)
    return shared.to(torch.promote_types(x.dtype, torch.float32))


def _torch_gradients(
    dy: Any, query: Any, key: Any, value: Any, mask: Any, causal: bool, scale: Any, *dropout: Any
) -> Any:
    kept, boost = dropout
    weights, factors = (
        _torch_weights(query, key, mask, causal, scale),
        1 if kept is None else kept * boost,
    )
    wide_dy, wide_query, wide_key, wide_value = (
        _torch_heads(x, query) for x in (dy, query, key, value)
    )
    of_scores = aten._softmax_backward_data(
        wide_dy @ wide_value.mT * factors, weights, -1, weights.dtype
    )
    scaled = of_scores * _scale(query, scale)
    found = scaled @ wide_key, scaled.mT @ wide_query, (weights * factors).mT @ wide_dy
    gradients = [
        each.unflatten(1, (x.shape[1], -1)).sum(2)
        for each, x in zip(found, (query, key, value), strict=True)
    ]
    gradients += [] if mask is None else [of_scores.sum_to_size(mask.shape)]
    empty = _empty_gradients(dy, query, key, value, mask)
    return [to.copy_(each) for to, each in zip(empty, gradients, strict=True)]


def _empty_gradients(dy: Any, query: Any, key: Any, value: Any, mask: Any, *others: Any) -> Any:
    return [torch.empty_like(x) for x in (query, key, value, mask) if x is not None]


_BACKWARD = define(
    "attention_backward(Tensor dy, Tensor query, Tensor key, Tensor value, Tensor? mask, "
    "bool causal, float? scale, Tensor? kept, float boost) -> Tensor[]",
    _torch_gradients,
    _empty_gradients,
)


@row(_BACKWARD)
def attention_backward(op: Op, dy: Any, query: Any, key: Any, value: Any, *others: Any) -> Any:
    mask, causal, scale, kept, boost = others

    def forward(query: Any, key: Any, value: Any, mask: Any = mask) -> Any:
        if kept is None:
            return _attended(query, key, value, mask, causal, scale)
        return _dropped(query, key, value, mask, causal, scale, _ops.where(kept, boost, 0.0))

    if mask is None or op.is_used(3):
        return pulled_back(forward, dy, *(query, key, value, mask)[: len(op.results)])
    return *pulled_back(forward, dy, query, key, value), None


def _written_out(target: Any, given: dict[str, Any]) -> Any:
    if not given["dropout_p"] or given.get("return_debug_mask"):
        return NotImplemented
    query, key, value, mask, causal, scale = _operands(given)
    weights = _torch_weights(query, key, mask, causal, scale)
    weights, kept = aten.native_dropout(weights, given["dropout_p"], True)
    result = (weights @ _torch_heads(value, query)).to(query.dtype)
    # Later views rely on the strides, which follow the query's in all forms but one.
    order = (0, 2, 1, 3) if target is _EFFICIENT else query.dim_order()
    result = result.permute(order).contiguous().permute([*map(order.index, range(4))])
    others = {"max_q": query.shape[2], "max_k": key.shape[2]} | dict.fromkeys(_STATE_NAMES, kept)
    names = (each.name for each in target._schema.returns[1:])
    return result, *(others[name] if name in others else query.new_empty(0) for name in names)


def _own_backward(target: Any, given: dict[str, Any]) -> Any:
    kept = given.get("philox_seed") if given["dropout_p"] else None
    if given["dropout_p"] and (kept is None or kept.dtype != torch.bool):
        return NotImplemented
    if not is_derivative_of("ScaledDotProduct"):
        return NotImplemented
    boost = 1 / (1 - given["dropout_p"]) if given["dropout_p"] < 1 else 0.0
    dy = given[target._schema.arguments[0].name]
    gradients = _BACKWARD(dy, *_operands(given), kept, boost)
    return (*gradients, None)[: len(target._schema.returns)]


def _replace(target: Any, function: Callable[[Any, dict[str, Any]], Any]) -> None:
    @decomposition(target)
    def replacement(*args: Any, **keywords: Any) -> Any:
        given = _named(target, args, keywords)
        is_ours = not _lines_up_the_ends(target, given, lambda a, b: a == b)
        return function(target, given) if is_ours else NotImplemented


for _form in (_FLASH, _EFFICIENT, _CUDNN):
    _replace(_form, _written_out)
for _form in (_FLASH, _EFFICIENT, _CUDNN, _ON_CPU):
    _replace(getattr(aten, f"{_form.overloadpacket.__name__}_backward").default, _own_backward)
