"""Command-line flags made from the option models, which also check their values."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile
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


class Command(click.Command):
    """A command whose flags for paths take all the words that follow them, as a shell's wildcard gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {name: one for one in self.params if isinstance(one, click.Option) for name in one.opts}
        argument = next((one for one in self.params if isinstance(one, click.Argument)), None)
        # For each word that is no flag or value: its place, and the flag for paths that it follows.
        loose: list[tuple[int, str | None]] = []
        flag, needs_value = None, False
        for place, word in enumerate(takewhile("--".__ne__, args)):
            is_flag = word.startswith("-") and word != "-"
            if is_flag and not needs_value:
                name, equals, _ = word.partition("=")
                option = options.get(name)
                flag = name if isinstance(option, _PathsOption) else None
                needs_value = option is not None and not (
                    option.is_flag or equals or option.flag_value == _NO_VALUE
                )
            elif not needs_value:
                loose.append((place, flag))
            else:
                needs_value = False
        following = [(place, flag) for place, flag in loose if flag]
        if argument and following and len(following) == len(loose) and "--" not in args:
            # The command's own argument must be among these words, unless it may be left out.
            if argument.nargs == -1 and argument.required and len(following) > 1:
                raise click.UsageError(
                    f"it is not clear which of these paths belong to {following[0][1]}: put the "
                    f"{argument.name} first",
                    ctx,
                )
            place, flag = following[-1]
            is_path = os.path.exists(args[place]) or re.match(r"(?!https?:)\w+://", args[place])
            if argument.required or not (is_path or str(options[flag].metavar).endswith("...")):
                following.pop()
        for place, flag in reversed(following):
            args = [*args[:place], flag, *args[place:]]
        return super().parse_args(ctx, args)


class _PathsOption(click.Option):
    pass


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
        cls=_PathsOption if flag.paths else click.Option,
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
