"""Loading a rule set by its name, or from a YAML file of thresholds."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import yaml

from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.language import language_code
from ccrawl_dask.formats.sources import list_sources
from ccrawl_dask.stages.quality.rules import RULE_SETS, RULES, Rules, Thresholds
from ccrawl_dask.stages.quality.signals import SHARES

_LARGEST = 256 * 1024
_OFF = ("off", "false", "no", "null", "none", "~")
_SECTIONS = ("base", "thresholds", "languages")


def load_rules(source: str | os.PathLike[str], storage_options: dict[str, Any] | None = None) -> Rules:
    """The rules named `basic`, `fineweb` or `off`, or those in a YAML file, which may be a URL."""
    name = os.fspath(source)
    if (base := name.strip().lower()) in RULE_SETS:
        return Rules(base, RULE_SETS[base])
    if name.isidentifier() and not os.path.isfile(name):
        raise UsageError(f"unknown quality rules {name!r}: give basic, fineweb, off or a YAML file")
    files = list_sources(name, storage_options)
    if len(files) != 1:
        raise UsageError(f"{name} names {len(files)} files: give one YAML file of quality thresholds")
    data = b""
    for chunk in files[0].chunks():
        data += chunk
        if len(data) > _LARGEST:
            raise UsageError(f"{files[0].name} is over the limit of 256 KiB for a file of quality thresholds")
    return _Reader(files[0].name).read(data)


class _Reader:
    """Reads YAML's nodes rather than its values: they know their line, and `no` (Norwegian) stays a word."""

    def __init__(self, name: str) -> None:
        self._name = name

    def read(self, data: bytes) -> Rules:
        root = self._parse(data)
        base = "basic"
        changes: dict[str, float | None] = {}
        languages: dict[str, Thresholds] = {}
        for key, key_node, node in self._items(root):
            if key == "base":
                base = str(node.value).strip().lower() if isinstance(node, yaml.ScalarNode) else ""
                if base not in RULE_SETS:
                    raise self._error(node, "base must be basic, fineweb or off")
            elif key == "languages":
                for code, _, section in self._items(node, language_code):
                    languages[code] = tuple(sorted(self._thresholds(self._items(section), code).items()))
            elif key == "thresholds":
                self._add(changes, self._items(node))
            else:
                self._add(changes, [(key, key_node, node)])
        thresholds = dict(RULE_SETS[base]) | changes
        for code, own in [("", ()), *languages.items()]:
            self._refuse_empty_ranges(thresholds | dict(own), code)
        ordered = tuple((rule, thresholds[rule]) for rule in RULES if rule in thresholds)
        return Rules(base, ordered, tuple(sorted(languages.items())))

    def _parse(self, data: bytes) -> yaml.Node:
        try:
            root = yaml.compose(data, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UsageError(f"{self._name} line {line}: {error.problem}") from None
        except yaml.YAMLError as error:
            raise UsageError(f"{self._name} is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
        except RecursionError:
            raise UsageError(f"{self._name} is nested too deeply") from None
        if root is None:
            raise UsageError(f"{self._name} is empty: write a line such as `base: fineweb`")
        return root

    def _items(
        self, node: yaml.Node, normalise: Callable[[str], str] | None = None
    ) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
        if isinstance(node, yaml.ScalarNode) and not node.value:
            return
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "expected `key: value` lines")
        lines: dict[str, int] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(key_node, "a key must be a word")
            key = key_node.value.strip().lower().replace("-", "_")
            try:
                key = normalise(key) if normalise else key
            except UsageError as error:
                raise self._error(key_node, str(error)) from None
            if key in lines:
                raise self._error(key_node, f"{key} is repeated from line {lines[key]}")
            lines[key] = key_node.start_mark.line + 1
            yield key, key_node, value

    def _add(
        self, changes: dict[str, float | None], items: Iterable[tuple[str, yaml.Node, yaml.Node]]
    ) -> None:
        for item in items:
            if item[0] in changes:
                raise self._error(item[1], f"{item[0]} is set twice")
            changes |= self._thresholds([item], "")

    def _thresholds(
        self, items: Iterable[tuple[str, yaml.Node, yaml.Node]], language: str
    ) -> dict[str, float | None]:
        thresholds = {}
        for rule, key_node, node in items:
            if rule not in RULES:
                close = difflib.get_close_matches(rule, RULES if language else [*RULES, *_SECTIONS], n=1)
                hint = f"Did you mean {close[0]}?" if close else f"The rules are {', '.join(RULES)}"
                raise self._error(key_node, f"unknown rule {rule!r}. {hint}")
            thresholds[rule] = self._number(rule, node)
            if rule == "min_stop_words" and thresholds[rule] and language not in ("", "eng"):
                raise self._error(key_node, f"{rule} counts English words, so it cannot apply to {language}")
        return thresholds

    def _number(self, rule: str, node: yaml.Node) -> float | None:
        text = node.value.strip().lower() if isinstance(node, yaml.ScalarNode) else "a list or a section"
        if text in _OFF:
            return None
        try:
            number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise self._error(node, f"{rule} must be a number such as 50 or 0.25, or off, not {text!r}")
        if number > 1 and rule[len("min_") :] in SHARES:
            raise self._error(node, f"{rule} must be between 0 and 1, not {text}")
        return int(number) if number.is_integer() else number

    def _refuse_empty_ranges(self, thresholds: dict[str, float | None], language: str) -> None:
        for rule, least in thresholds.items():
            opposite = rule.replace("min_", "max_", 1)
            most = thresholds.get(opposite)
            if least is not None and most is not None and least > most:
                place = f"{self._name}, language {language}" if language else self._name
                raise UsageError(f"{place}: {rule} ({least}) is above {opposite} ({most})")

    def _error(self, node: yaml.Node, message: str) -> UsageError:
        return UsageError(f"{self._name} line {node.start_mark.line + 1}: {message}")
