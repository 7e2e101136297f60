"""Functions that have a gradient of their own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from . import _core, _ops, _trees
from ._attributes import whole_number
from ._guards import Wrapper
from ._pullback import alias, as_cotangent, is_variable
from ._tensor import Parameter
from ._trace import CustomCall, Value, current_trace


def _untaped(name: str, thing: Any, mark: Callable[[Value], Value] | None = None) -> Any:
    """An alias that a sweep of the tape does not get past."""
    if not is_variable(thing):
        return thing
    tape = current_trace().tape
    length = len(tape)
    _, copy = alias(thing, mark)
    del tape[length:]
    return copy


def _sealed(name: str, thing: Any) -> Any:
    """The same, and it refuses a `grad` that is added to a saved graph, which lacks the rule."""
    return _untaped(name, thing, _ops.forbid_gradient)


def _traced_argument(name: str, thing: Any) -> Any:
    is_traced = isinstance(thing, Parameter | Value)
    return current_trace().value(thing, "custom_vjp") if is_traced else thing


def _traced_result(name: str, thing: Any) -> Any:
    is_traced = _core.is_array(thing) and not getattr(thing, "_is_number", False)
    return current_trace().value(thing, "custom_vjp") if is_traced else thing


class custom_vjp(Wrapper):
    """A function whose gradient with respect to its arguments is the one given to `defvjp`.

    The arguments at `nondiff_argnums` get none. What it closes over gets its ordinary gradient.
    """

    __module__ = "fusegraph"

    def __init__(self, function: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._functions = [function]
        self._name = getattr(function, "__name__", repr(function))
        self._fixed = sorted({whole_number(position) for position in nondiff_argnums})

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Sets the gradient.

        forward(*args) gives (the result, residuals). backward(*the arguments at nondiff_argnums,
        residuals, the result's cotangent) gives a tuple with a cotangent or None for each other.
        """
        if not (callable(forward) and callable(backward)):
            raise TypeError(f"expected two functions, not {forward!r} and {backward!r}")
        self._functions[1:] = forward, backward

    def _map_arguments(self, function: Callable[[str, Any], Any], args: Sequence[Any]) -> list[Any]:
        return [
            _trees.map_tree(function, argument, "", _trees.of_argument)
            if place in self._fixed
            else _trees.map_tree(function, argument, "")
            for place, argument in enumerate(args)
        ]

    def _by_position(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        try:
            signature = inspect.signature(self._functions[0])
        except ValueError:
            signature = inspect.signature(lambda *args: None)
        bound = signature.bind(*args, **keywords)
        bound.apply_defaults()
        if named := [name for name in keywords if name in bound.kwargs]:
            raise TypeError(f"{self._name}: a custom gradient needs {named[0]!r} to go by position")
        if outside := [place for place in self._fixed if not 0 <= place < len(bound.args)]:
            raise TypeError(
                f"{self._name}: nondiff_argnums has {outside[0]}, but there are "
                f"{len(bound.args)} arguments"
            )
        return bound.args

    def _varying(self, args: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(argument for place, argument in enumerate(args) if place not in self._fixed)

    def _cotangents(
        self, args: Sequence[Any], result: Any, seeds: list[Value | None]
    ) -> list[Value | None]:
        if len(self._functions) == 1:
            raise TypeError(f"{self._name} is differentiated, but its defvjp has not been called")
        _, forward, backward = self._functions
        remaining = iter(seeds)

        def seed_of(value: Any) -> Value | None:
            if not is_variable(value):
                return None
            seed = next(remaining)
            typed = _ops.cast(0 if seed is None else seed, value.dtype)
            spread: Value = _ops.broadcast_to(typed, value.shape)
            return spread

        pair = forward(*args)
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(f"{self._name}: the forward function must return (result, residuals)")
        fixed = [args[place] for place in self._fixed]
        found = backward(*fixed, pair[1], _trees.tree_map(seed_of, result))
        varying = self._varying(args)
        if not (isinstance(found, tuple | list) and len(found) == len(varying)):
            raise TypeError(
                f"{self._name}: the backward function must return a tuple of {len(varying)}, with "
                "a cotangent or None for each argument"
            )
        pairs = _trees.paired_leaves(varying, tuple(found), f"{self._name}: cotangent")
        return [as_cotangent(*pair) for pair in pairs if is_variable(pair[1])]

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        trace = _core.get_trace()
        if not trace:
            return self._functions[0](*args, **keywords)
        given = self._map_arguments(_traced_argument, self._by_position(args, keywords))
        returned = self._functions[0](*self._map_arguments(_untaped, given))
        returned = _trees.map_tree(_traced_result, returned, "")
        result = _trees.map_tree(_sealed, returned, "")
        operands, results, originals = (
            list(filter(is_variable, _trees.tree_leaves(tree)))
            for tree in (self._varying(given), result, returned)
        )
        if results:
            rule = functools.partial(self._cotangents, given, returned)
            trace.tape.append(CustomCall(operands, results, originals, rule))
            trace.latest_custom = results[-1]._id
        return result

    def __repr__(self) -> str:
        return f"<fusegraph.custom_vjp of {self._functions[0]!r}>"
