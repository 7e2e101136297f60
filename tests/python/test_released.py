"""What has been released keeps working: the names in released_api.txt, and released_client.py."""

import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
from inspect import Parameter
from pathlib import Path

import pytest

import fusegraph as fg

HERE = Path(__file__).parent
MODULES = ["fusegraph", "fusegraph.onnx", "fusegraph.torch"]
# Only the library makes the objects of other classes, so their constructors are private.
CONSTRUCTED = (fg.Context, fg.Tensor, fg.Parameter, fg.Frozen, fg.custom_vjp)
BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
OTHERS = "lt le gt ge neg pos abs invert getitem len iter call"
CONVERSIONS = "bool int float array dlpack dlpack_device"
PROTOCOLS = {f"__{side}{name}__" for name in BINARY.split() for side in ("", "r")}
PROTOCOLS |= {f"__{name}__" for name in f"{OTHERS} {CONVERSIONS}".split()}
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature_text(function, skips_self=False):
    parameters = list(inspect.signature(function).parameters.values())[skips_self:]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def parse_signature(text):
    return inspect.signature(eval(f"lambda {text[1:-1]}: None"))


def broken_calls(recorded, present):
    """Each way in which a call that suited one signature fails or differs with the other."""
    old, new = (list(parse_signature(text).parameters.values()) for text in (recorded, present))
    by_position = [p for p in new if p.kind in BY_POSITION]
    by_keyword = {p.name: p for p in new if p.kind in BY_KEYWORD}
    heirs = []
    for place, was in enumerate(old):
        if was.kind in VARIADIC:
            is_shifted = was.kind == was.VAR_POSITIONAL and len(by_position) != place
            if is_shifted or not any(p.kind == was.kind for p in new):
                yield f"{was} is gone or has moved"
            continue
        found = []
        if was.kind in BY_POSITION:
            found.append(by_position[place] if place < len(by_position) else None)
        if was.kind in BY_KEYWORD:
            found.append(by_keyword.get(was.name))
        if found[0] is None or found[0] is not found[-1]:
            yield f"{was.name} is gone or has moved"
        elif was.default is not was.empty and repr(found[0].default) != repr(was.default):
            yield f"{was.name} has another default"
        heirs += found
    for added in new:
        if added not in heirs and added.kind not in VARIADIC and added.default is added.empty:
            yield f"{added.name} is required"


def members_of(kind):
    """The public members that this package gives a class."""
    members = {}
    for owner in reversed(kind.__mro__):
        if owner.__module__.startswith("fusegraph"):
            fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
            members |= vars(owner) | {field.name: None for field in fields}
    return {name: m for name, m in members.items() if name[0] != "_" or name in PROTOCOLS}


def describe_class(path, kind):
    yield path, signature_text(kind) if kind in CONSTRUCTED else ""
    for name, member in members_of(kind).items():
        if name in PROTOCOLS or not (callable(member) or isinstance(member, classmethod)):
            yield f"{path}.{name}", ""
        else:
            is_bound = isinstance(member, classmethod)
            yield f"{path}.{name}", signature_text(getattr(kind, name), skips_self=not is_bound)
    for base in kind.__mro__[1:]:
        is_ours = base.__module__.startswith("fusegraph")
        if base.__module__ in MODULES or not (is_ours or base in (object, BaseException)):
            yield f"{path} < {base.__module__}.{base.__name__}", ""


def describe(module):
    """Each public name, with its signature, or "" if it has none that is promised."""
    described = {}
    for name in module.__all__:
        path, thing = f"{module.__name__}.{name}", getattr(module, name)
        if isinstance(thing, type):
            described.update(describe_class(path, thing))
        else:
            described[path] = signature_text(thing) if callable(thing) else ""
    return described


@pytest.fixture(scope="module", params=MODULES)
def module(request):
    if needed := request.param.partition(".")[2]:
        pytest.importorskip(needed)
    return importlib.import_module(request.param)


@pytest.fixture(scope="module")
def record(module):
    rows = re.findall(r"^(fusegraph[^(\n]*)(.*)$", (HERE / "released_api.txt").read_text(), re.M)
    homes = {path: [m for m in MODULES if path.startswith(f"{m}.")][-1] for path, _ in rows}
    return {path: text for path, text in rows if homes[path] == module.__name__}


def test_every_recorded_name_is_there_and_every_recorded_call_binds(module, record):
    present = describe(module)
    faults = [f"{path} is gone" for path in record if path not in present]
    for path in record.keys() & present.keys():
        if bool(record[path]) != bool(present[path]):
            faults.append(f"{path} has changed between a call and an attribute")
        elif record[path]:
            faults += [f"{path}: {fault}" for fault in broken_calls(record[path], present[path])]
    assert not faults, "released code would break:\n" + "\n".join(sorted(faults))


def test_every_public_name_is_recorded(module, record):
    lines = [path + text for path, text in describe(module).items() if path not in record]
    advice = "make these private, or promise them for ever and add them to released_api.txt:\n"
    assert not lines, advice + "\n".join(lines)


def test_no_name_is_public_by_accident(module):
    names = set(dir(module))
    if module is fg:
        names |= {path.stem for path in (HERE.parents[1] / "python/fusegraph").glob("*.py")}
    strays = {name for name in names if name[0] != "_"} - set(module.__all__)
    assert {f"{module.__name__}.{name}" for name in strays} <= set(MODULES)


def test_every_public_function_class_and_method_has_a_docstring(module):
    things = {name: getattr(module, name) for name in module.__all__}
    for name, kind in [item for item in things.items() if isinstance(item[1], type)]:
        members = [m for m in members_of(kind) if m not in PROTOCOLS and hasattr(kind, m)]
        things |= {f"{name}.{member}": getattr(kind, member) for member in members}
    assert [name for name, thing in things.items() if thing is not None and not thing.__doc__] == []


@pytest.mark.parametrize(
    ("recorded", "present", "breaks"),
    [
        ("(x, /, axis=0)", "(array, /, axis=0, more=1, *, flag=False)", False),
        ("(x, /, *, axis)", "(x, axis=0, *rest, **options)", False),
        ("(*arrays, **options)", "(*parts, axis=0, **keywords)", False),
        ("(x)", "(y)", True),
        ("(x)", "(x, /)", True),
        ("(x, y=0)", "(x, *, y=0)", True),
        ("(x, y=0)", "(x, new=0, y=0)", True),
        ("(x, y=0)", "(x, y)", True),
        ("(x, y=0)", "(x, y=1)", True),
        ("(x, *, y=0)", "(x)", True),
        ("(x)", "(x, *, y)", True),
        ("(*arrays)", "(first=None, *arrays)", True),
        ("(**options)", "()", True),
    ],
)
def test_the_comparison_tells_growth_from_breakage(recorded, present, breaks):
    assert bool(list(broken_calls(recorded, present))) == breaks


def test_the_released_client_still_runs(tmp_path):
    command = [sys.executable, HERE / "released_client.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "all right\n"), done.stderr
