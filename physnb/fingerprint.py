"""Tell whether a user's function or adapter would compute what it computed before."""

import dis
import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np

from physnb.backbones.base import Backbone
from physnb.files import digest, digest_array


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_read(inner)


def _outside(function: Any) -> dict[str, Any]:
    names = [name for name in _globals_read(function.__code__) if name in function.__globals__]
    return {name: function.__globals__[name] for name in names} | dict(inspect.getclosurevars(function).nonlocals)


def described(value: Any, within: tuple[Any, ...] = ()) -> Any:
    """What stands for a value in a key. A function is its source and all that it reads from outside."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else digest_array(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {name: described(one, within) for name, one in value.items()}
    if isinstance(value, Backbone):
        return value.settings()
    if inspect.ismodule(value):
        return value.__name__
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return value.digest() if hasattr(value, "digest") else value
    if inspect.isclass(value) or value in within or (within and value.__globals__ is not within[0].__globals__):
        return [value.__module__, value.__qualname__]  # a library's, or one that calls itself
    outside = _outside(value) | {name: one.default for name, one in inspect.signature(value).parameters.items()}
    return [inspect.getsource(value), {name: described(one, (*within, value)) for name, one in outside.items()}]


def fingerprint(function: Callable[..., Any], options: Mapping[str, Any]) -> str:
    try:
        return digest([described(function), {name: described(value) for name, value in options.items()}])
    except TypeError as error:
        advice = "Let it take and read only numbers, text, lists, NumPy arrays, models and clips."
        raise TypeError(f"{function.__name__} uses a value whose changes cannot be told: {error}. {advice}") from error


def adapter_code(adapter: Any) -> str:
    """A fingerprint of what a user's classes add to ours, so that mending an adapter computes afresh."""
    if not (inspect.isclass(adapter) and issubclass(adapter, Backbone)):
        raise TypeError(f"adapter must be a subclass of physnb.Adapter, not {adapter!r}.")
    found = []
    for kind in (one for one in adapter.__mro__[:-1] if one.__module__.split(".")[0] not in ("physnb", "abc")):
        for name, member in sorted(vars(kind).items()):
            member = inspect.unwrap(getattr(member, "fget", None) or getattr(member, "func", member))
            if inspect.isfunction(member):
                with suppress(OSError, TypeError):
                    found.append(digest([name, _method(member)]))
                    continue
                found.append(uuid.uuid4().hex)  # its changes cannot be told, so it counts as changed
            elif not name.startswith(("__", "_abc")):
                found.append(digest([name, member.__qualname__ if inspect.isclass(member) else repr(member)]))
    return digest(found)


def _method(function: Any) -> Any:
    outside = {name: one for name, one in _outside(function).items() if name != "__class__"}
    return [inspect.getsource(function), {name: described(one, (function,)) for name, one in outside.items()}]


def plain_inputs(function: Callable[..., Any]) -> dict[str, Any]:
    """What a function and its helpers read from outside, for a person: settings, and digests of weights and clips."""
    found: dict[str, Any] = {}
    for name, value in sorted(_outside(function).items()):
        if inspect.isfunction(value) and value.__globals__ is function.__globals__ and value is not function:
            found |= plain_inputs(value)
        elif not (callable(value) or inspect.ismodule(value)):
            found[name] = described(value)
    return found
