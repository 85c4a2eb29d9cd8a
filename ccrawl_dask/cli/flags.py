"""Command-line flags made from the option models, which also check their values."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ccrawl_dask.options import Flag
from ccrawl_dask.spellings import format_size

log = logging.getLogger("ccrawl_dask")

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
# What click gives for a flag whose value was left out.
_NO_VALUE = "\0"


def flags(model: type[BaseModel], names: Iterable[str] | None = None) -> Decorator:
    """Add a flag for each of these options of the model. A flag that is not given arrives as None."""
    return together(*(_flag(name, model.model_fields[name]) for name in names or model.model_fields))


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Only the flags that the user set, so that the model's defaults apply to the rest."""
    return {name: value for name, value in values.items() if value is not None and value != ()}


def as_flag(keys: tuple[str, ...]) -> str:
    """An option's name as the user typed it, for error messages."""
    return "".join(f"--{key.replace('_', '-')}" for key in keys)


def _flag(name: str, field: FieldInfo) -> Decorator:
    flag = next((item for item in reversed(field.metadata) if isinstance(item, Flag)), Flag())
    spelling = as_flag((field.alias or name,))
    help = f"{field.description}{_default(field, flag)}"
    if field.annotation is bool and not flag.optional_value:
        spelling += f"/--no-{spelling[2:]}" if flag.negatable else ""
        return click.option(*flag.aliases, spelling, name, is_flag=True, default=None, help=help)
    literals = [
        kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal
    ]
    optional: dict[str, Any] = {"is_flag": False, "flag_value": _NO_VALUE} if flag.optional_value else {}
    return click.option(
        *flag.aliases,
        spelling,
        name,
        type=click.Choice(get_args(literals[0])) if literals else str,
        metavar=flag.metavar,
        multiple=True,
        required=field.is_required(),
        callback=partial(_value, flag),
        help=help,
        **optional,
    )


def _default(field: FieldInfo, flag: Flag) -> str:
    default = field.default
    if field.is_required() or not default:
        return ""
    if default is True:
        default = "on"
    elif (flag.metavar or "").startswith("SIZE"):
        default = format_size(default).replace(".0 ", "")
    return f"  [default: {default}]"


def _value(flag: Flag, context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
    if flag.several and (named := tuple(value for value in values if value != _NO_VALUE)):
        return named
    if _NO_VALUE in values[-1:]:
        return True
    if len(set(values)) > 1:
        log.warning("%s takes one value and was given %d; the last is used", option.opts[-1], len(values))
    return values[-1] if values else None
