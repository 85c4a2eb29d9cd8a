"""Declaring an option once. Its flag, its keyword and its job key all come from one pydantic field."""

from __future__ import annotations

import difflib
import inspect
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from ccrawl_dask.errors import UsageError
from ccrawl_dask.spellings import parse_size

NOT_A_PATH = (
    "a path is expected here, not a dataframe: save it with to_parquet, or make a dataset of it with "
    "cc.write_dataset(frame, out)"
)

M = TypeVar("M", bound=BaseModel)
F = TypeVar("F", bound=Callable[..., Any])

# By the names of pydantic's errors, or by their first word.
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "dict": "keys with values",
    "model": "keys with values",
}
_BOUNDS = {
    "greater_than": "more than {}",
    "greater_than_equal": "at least {}",
    "less_than": "less than {}",
    "less_than_equal": "at most {}",
}


@dataclass(frozen=True)
class Flag:
    """How an option looks on the command line. Put it in the field's `Annotated` type."""

    metavar: str | None = None
    # Other spellings, such as "-c".
    aliases: tuple[str, ...] = ()
    # Whether it may be repeated, to give several values.
    several: bool = False
    # Whether its values are paths, of which a shell's wildcard puts several after one flag.
    paths: bool = False
    # Whether it is a switch that also has a `--no-` form.
    negatable: bool = False
    # Whether its value may be left out, which then means true.
    optional_value: bool = False


def _text(value: Any) -> str:
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    if hasattr(value, "dtypes"):
        raise ValueError(NOT_A_PATH)
    if isinstance(value, bool | Mapping) or value is None:
        raise ValueError(f"{value!r} is not a text or a number")
    return str(value)


def texts(value: Any) -> tuple[str, ...] | None:
    """One value or a list of them, as strings."""
    if value is None:
        return None
    several = isinstance(value, Iterable) and not (
        isinstance(value, str | Mapping) or hasattr(value, "columns")
    )
    found = tuple(map(_text, value if several else [value]))
    if not found:
        raise ValueError("the list is empty; give a value or leave the option out")
    return found


def words(value: Any) -> tuple[str, ...] | None:
    """As `texts`, but values may also be joined by commas.

    >>> words(["deu, eng", "vie"])
    ('deu', 'eng', 'vie')
    """
    found = texts(value)
    return found and tuple(word.strip() for text in found for word in text.split(","))


def path_text(value: Any) -> str | None:
    if isinstance(value, str) and not value:  # as an unset shell variable gives
        raise ValueError("the path is empty; give one or leave the option out")
    return None if value is None else _text(value)


def _count(value: Any) -> Any:
    return value.replace(",", "") if isinstance(value, str) and value[-4:-3] == "," else value


Count = Annotated[int, BeforeValidator(_count), Flag("COUNT")]
Texts = Annotated[tuple[str, ...] | None, BeforeValidator(texts)]
Size = Annotated[int, BeforeValidator(parse_size), Flag("SIZE")]
PathText = Annotated[str, BeforeValidator(path_text), Flag("FILE")]
OptionalPath = Annotated[str | None, BeforeValidator(path_text), Flag("FILE")]


def option(default: Any, help: str, **constraints: Any) -> Any:
    """A field with this default (`...` if it is required) and this help text."""
    return Field(default, description=help, **constraints)


def with_keywords(model: type[BaseModel], names: Iterable[str] | None = None) -> Callable[[F], F]:
    """Show a model's options as the keywords of a function that takes `**options`, in help and notebooks."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
        fields = {
            name: model.model_fields[name]
            for name in names or model.model_fields
            if name not in signature.parameters
        }
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in fields.items()
        ]
        function.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        lines = "".join(f"\n    {name}: {field.description}" for name, field in fields.items())
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{lines}"
        return function

    return decorate


def validated(
    model: type[M], values: Mapping[str, Any], place: Callable[[tuple[str, ...]], str] = ".".join
) -> M:
    """`model` from `values`, or a `UsageError` that names each wrong key as `place` spells it."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        # An unknown key comes first, since it is often why another is missing.
        for problem in sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden"):
            path, keys = _keys_of(model, problem["loc"])
            message = _in_plain_words(problem)
            if problem["type"] == "extra_forbidden":
                nearest = difflib.get_close_matches(path[-1], keys, n=1, cutoff=0)[0]
                message = f"there is no such option; the nearest is `{nearest}`"
            elif problem["type"] == "missing":
                message = "this is required"
            problems.setdefault(place(path), message)
        lines = [f"{where}: {message}" if where else message for where, message in problems.items()]
        raise UsageError("\n".join(lines)) from None


def _in_plain_words(problem: Mapping[str, Any]) -> str:
    """What is wrong with a value. A wrong list or mapping is not repeated, because it may hold a password."""
    kind, value, message = problem["type"], problem["input"], str(problem["msg"])
    if not message.startswith("Input should be "):
        return message.removeprefix("Value error, ")
    wanted = _KINDS.get(kind.partition("_")[0]) or message.removeprefix("Input should be ")
    if kind in _BOUNDS:
        wanted = _BOUNDS[kind].format(*(f"{bound:,}".removesuffix(".0") for bound in problem["ctx"].values()))
    is_shown = isinstance(value, str | int | float) and not kind.startswith(("dict", "model"))
    return f"must be {wanted}, not {reprlib.repr(value)}" if is_shown else f"must be {wanted}"


def _keys_of(model: type[BaseModel], location: tuple[int | str, ...]) -> tuple[tuple[str, ...], list[str]]:
    """The keys that lead to an error, without pydantic's names for union members, and the last key's siblings."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not location:
        return (), list(fields)
    key = str(location[0])
    inner = getattr(fields[key].annotation, "__args__", ()) if key in fields else ()
    for kind in inner:
        if location[1:] and isinstance(kind, type) and issubclass(kind, BaseModel):
            path, keys = _keys_of(kind, location[1:])
            return (key, *path), keys
    return (key,), list(fields)
