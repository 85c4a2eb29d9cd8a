"""Short, lasting fingerprints of what a dataset was made from, so that a resume can refuse a change."""

from __future__ import annotations

import functools
import hashlib
import inspect
import json
import re
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.schema import INPUT_URL
from ccrawl_dask.warc.plan import KEY

_DEEPEST = 4


def fingerprint(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def describe_locations(staged: StoredTable, with_digests: bool) -> dict[str, Any]:
    """The same for the same locations in any order, file format or partitioning."""
    optional = ["digest"] * with_digests + [INPUT_URL.name] * (INPUT_URL.name in staged.schema.names)
    sums = staged.map("hash-locations", functools.partial(_hash_sums, optional=optional), [*KEY, *optional])
    names = ["locations_fingerprint", *(f"{name}_fingerprint" for name in optional)]
    totals = {name: f"{sum(column) % 2**64:016x}" for name, *column in zip(names, *sums, strict=True)}
    return {"locations": staged.num_rows, **totals}


def _hash_sums(table: pa.Table, optional: list[str]) -> list[int]:
    hashes = _text_hashes(table["filename"])
    for name in ("offset", "length"):
        hashes = _mix(hashes ^ table[name].to_numpy().astype(np.uint64))
    return [int(hashes.sum()), *(int(_mix(hashes ^ _text_hashes(table[name])).sum()) for name in optional)]


def _text_hashes(column: pa.ChunkedArray) -> np.ndarray:
    encoded = pc.dictionary_encode(pc.fill_null(column, "").combine_chunks())
    texts = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, "<u8")[encoded.indices.to_numpy()]


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def describe_function(function: Callable[..., Any]) -> str:
    """A user's function by its name, its code and the plain values that it refers to."""
    name = getattr(function, "__name__", type(function).__name__)
    return f"{name}#{fingerprint(_shape(function, _DEEPEST))}"


def _shape(value: Any, depth: int) -> Any:
    """What can be told of a value without addresses or line numbers, which differ from run to run."""
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return repr(value)
    if isinstance(value, re.Pattern):
        return [repr(value.pattern), value.flags]
    if isinstance(value, CodeType):
        return [
            value.co_code.hex(),
            value.co_names,
            [_shape(constant, depth) for constant in value.co_consts],
        ]
    if depth == 0:
        return type(value).__name__
    inner = functools.partial(_shape, depth=depth - 1)
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset | dict):
        return sorted(
            json.dumps(inner(item)) for item in (value.items() if isinstance(value, dict) else value)
        )
    if isinstance(value, functools.partial):
        return [_shape(part, depth) for part in (value.func, value.args, value.keywords)]
    if inspect.ismethod(value):
        return [_shape(value.__func__, depth), inner(value.__self__)]
    if inspect.isfunction(value):
        # Functions of other modules are named, not followed: their globals hold caches and other state.
        used = {
            name: found.__qualname__
            if inspect.isfunction(found) and found.__globals__ is not value.__globals__
            else found
            for name in _names(value.__code__)
            if (found := value.__globals__.get(name)) is not None
        }
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [inner(part) for part in (value.__code__, value.__defaults__, value.__kwdefaults__, cells)] + [
            [name, inner(used[name])] for name in sorted(used)
        ]
    if callable(value) and inspect.isfunction(type(value).__call__):
        return [inner(type(value).__call__), inner(getattr(value, "__dict__", None))]
    return getattr(value, "__name__", type(value).__name__)


def _names(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names, nested))
