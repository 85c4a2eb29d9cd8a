"""A fingerprint of a user's function, so that a resume can notice that the function has changed."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import json
import operator
import os
import re
import sys
from collections.abc import Callable
from types import CellType, CodeType, ModuleType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

_PLAIN = (type(None), bool, int, float, str, bytes)
_SHOWN_BY_REPR = (enum.Enum, operator.itemgetter, operator.attrgetter, operator.methodcaller, bytearray)
_HOLD_NO_MODEL = ("dask", "distributed", "fsspec", "tqdm", "ccrawl_dask")
# How many levels of references the fingerprints follow.
_CODE_DEPTH, _VALUES_DEPTH = 4, 24


def fingerprint(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def describe_function(function: Callable[..., Any]) -> str:
    """`name#code.values.state`.

    `code` covers the function's bytecode and the numbers and strings that it refers to. `values` also covers
    dates, paths, arrays and the user's own objects, and `state` the insides of other libraries' objects, such as
    a model. They are separate because resume state of formats 1 and 2 has only the first one or two.
    """
    name, module = getattr(function, "__name__", type(function).__name__), _module_of(function)
    code = fingerprint(_Outline().of(function, _CODE_DEPTH))
    values, state = (fingerprint(kind(module).of(function, _VALUES_DEPTH))[:8] for kind in (_Values, _State))
    return f"{name}#{code}.{values}.{state}"


def texts_in(function: Callable[..., Any]) -> set[str]:
    """The strings in the function's code and values, and the attributes that it uses, as in `frame.crawl`."""
    state = _walked(function)
    return state.texts | state.attributes


def _walked(function: Callable[..., Any]) -> _State:
    (state := _State(_module_of(function), opens_objects=False)).of(function, _VALUES_DEPTH)
    return state


def named_files(function: Callable[..., Any]) -> set[str]:
    """The files whose names are in the function's code or values, or in an environment variable that it names."""
    texts = _walked(function).texts
    beside = os.path.dirname(getattr(sys.modules.get(_module_of(function)), "__file__", None) or "")
    names = texts | {os.environ[text] for text in texts if text.isidentifier() and text in os.environ}
    paths = (os.path.join(folder, os.path.expanduser(name)) for name in names for folder in {"", beside})
    found = set(filter(os.path.exists, paths))
    # A path may be joined of a folder and a name.
    joined = {os.path.join(folder, name) for folder in filter(os.path.isdir, found) for name in names}
    return set(filter(os.path.isfile, found | joined))


def _module_of(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__module__", ""))


class _Outline:
    """Describes a value as JSON, without the addresses and line numbers that differ from run to run."""

    def of(self, value: Any, depth: int) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, re.Pattern):
            return [repr(value.pattern), value.flags]
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, [self.of(one, depth) for one in value.co_consts]]
        if depth == 0:
            return type(value).__name__
        inner = functools.partial(self.of, depth=depth - 1)
        if isinstance(value, list | tuple):
            return [inner(item) for item in value]
        if isinstance(value, set | frozenset | dict):
            items = value.items() if isinstance(value, dict) else value
            return sorted(json.dumps(inner(item)) for item in items)
        if isinstance(value, functools.partial):
            return [self.of(one, depth) for one in (value.func, value.args, value.keywords)]
        if inspect.ismethod(value):
            return [self.of(value.__func__, depth), inner(value.__self__)]
        if inspect.isfunction(value):
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
            own = [inner(one) for one in (value.__code__, value.__defaults__, value.__kwdefaults__, cells)]
            return own + [[name, inner(found)] for name, found in sorted(self.globals_of(value).items())]
        return self.other(value, inner)

    def globals_of(self, function: Any) -> dict[str, Any]:
        # Functions of other modules are named, not followed: their globals hold caches and other state.
        return {
            name: found.__qualname__
            if inspect.isfunction(found) and found.__globals__ is not function.__globals__
            else found
            for name in _names(function.__code__)
            if (found := function.__globals__.get(name)) is not None
        }

    def other(self, value: Any, inner: Callable[[Any], Any]) -> Any:
        if callable(value) and inspect.isfunction(type(value).__call__):
            return [inner(type(value).__call__), inner(getattr(value, "__dict__", None))]
        return getattr(value, "__name__", type(value).__name__)


class _Values(_Outline):
    """Also describes objects that stand for a value. Others, such as a model or a logger, are only named."""

    def __init__(self, users_module: str) -> None:
        self._users_module = users_module
        # Keeping the objects keeps their ids unique.
        self._seen: dict[int, tuple[Any, str]] = {}

    def of(self, value: Any, depth: int) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a reference to itself"
            self._seen[id(value)] = value, fingerprint(super().of(value, depth))
        return self._seen[id(value)][1]

    def globals_of(self, function: Any) -> dict[str, Any]:
        found = super().globals_of(function)
        # A constant such as `settings.CUTOFF`. The standard library's, such as `sys.argv`, are not settings.
        for module in [value for value in found.values() if isinstance(value, ModuleType)]:
            if module.__name__.partition(".")[0] not in sys.stdlib_module_names:
                for name in _names(function.__code__) & vars(module).keys():
                    if not callable(value := vars(module)[name]):
                        found[f"{module.__name__}.{name}"] = value
        return found

    def other(self, value: Any, inner: Callable[[Any], Any]) -> Any:
        kind = type(value)
        if isinstance(value, type):
            if value.__module__ != self._users_module:
                return value.__qualname__
            own = {name: one for name, one in vars(value).items() if name[0] != "_" or name == "__call__"}
            return [value.__qualname__, inner(own), inner(value.__bases__)]
        if isinstance(value, _SHOWN_BY_REPR):
            return repr(value)
        if isinstance(value, collections.deque | collections.UserDict | collections.UserList):
            return inner(list(value.items() if isinstance(value, collections.UserDict) else value))
        if dataclasses.is_dataclass(value):
            return [inner(kind), [inner(getattr(value, one.name, None)) for one in dataclasses.fields(value)]]
        if isinstance(value, SimpleNamespace | BaseModel) or kind.__module__ == self._users_module:
            names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
            values = {name: getattr(value, name, None) for name in names}
            # A private list or dict is usually a cache.
            settings = {
                name: one
                for name, one in values.items()
                if name[0] != "_" or not isinstance(one, list | dict)
            }
            return [inner(kind), inner(settings)]
        if kind.__module__.partition(".")[0] in ("numpy", "pandas", "pyarrow") and hasattr(value, "shape"):
            from dask.tokenize import tokenize

            return tokenize(value)
        if inspect.isbuiltin(value):
            return [value.__qualname__, inner(value.__self__)]
        if wrapped := getattr(value, "__wrapped__", None) or getattr(value, "fget", None):
            return inner(wrapped)
        # Dates, paths and decimals compare by value and cannot change, so their repr stands for them.
        if kind.__eq__ is not object.__eq__ and kind.__hash__ is not None:
            return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
        return getattr(value, "__name__", kind.__name__)


class _State(_Values):
    """Also describes what a class does when it is set up, private attributes, and the insides of a model."""

    def __init__(self, users_module: str, opens_objects: bool = True) -> None:
        super().__init__(users_module)
        self._opens_objects = opens_objects
        # Every text that could be the name of a file.
        self.texts: set[str] = set()
        self.attributes: set[str] = set()

    def of(self, value: Any, depth: int) -> Any:
        if (
            isinstance(value, str | os.PathLike)
            and "\0" not in (text := str(value))
            and 0 < len(text) < 1_000
        ):
            self.texts.add(text)
        elif isinstance(value, CodeType):
            self.attributes.update(value.co_names)
        return super().of(value, depth)

    def other(self, value: Any, inner: Callable[[Any], Any]) -> Any:
        kind, library = type(value), type(value).__module__.partition(".")[0]
        if isinstance(value, type) and value.__module__ == self._users_module:
            own = {
                name: one for name, one in vars(value).items() if name[:2] != "__" or inspect.isfunction(one)
            }
            return [value.__qualname__, inner(own), inner(value.__bases__)]
        if isinstance(value, staticmethod | classmethod):
            return inner(value.__func__)
        if (
            kind.__module__ == self._users_module
            and hasattr(value, "__dict__")
            and not isinstance(value, enum.Enum)
        ):
            return [inner(kind), inner(vars(value))]
        if isinstance(value, type) or library in sys.stdlib_module_names or library in _HOLD_NO_MODEL:
            return super().other(value, inner)
        if not self._opens_objects:
            return kind.__name__
        if library == "torch" and hasattr(value, "numpy"):
            return inner(value.detach().cpu().float().numpy())
        if library == "numpy" and (names := getattr(getattr(value, "dtype", None), "names", None)):
            return [inner(value[name]) for name in names]  # the bytes between the fields are arbitrary
        if library not in ("numpy", "pandas", "pyarrow"):
            # What pickle would save of it. scikit-learn saves the address of its stop words too.
            with contextlib.suppress(Exception):
                _, arguments, *rest = value.__reduce_ex__(4)
                state = rest[0] if rest else None
                if isinstance(state, dict):
                    state = {name: one for name, one in state.items() if name != "_stop_words_id"}
                return [kind.__qualname__, inner(arguments), inner(state)]
        return super().other(value, inner)


def _names(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names, nested))
