"""Reading a job file. Values stay the text that was typed until their key says what they are.

YAML's own guesses are wrong too often here: `no` is Norwegian, `2024-10` a crawl, and `010` a shard.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.outputs import refuse_overwriting
from ccrawl_dask.formats.streams import decode
from ccrawl_dask.job.spec import Job
from ccrawl_dask.options import validated

_LARGEST = 1 << 20
_MOST_VALUES = 100_000
_DEEPEST = 20
# These are handed to other libraries, which want YAML's own types and their own spelling of keys.
_PASSED_THROUGH = ("storage_options", "data_storage_options", "cluster_options")
Keys = tuple[str, ...]


def load_job(path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Job:
    """The job in a YAML file, with `overrides` on top. Their keys may be dotted, as `search.crawls` is."""
    name = os.fspath(path)
    reader = _Reader(name)
    values = reader.read(_text(name))
    if not isinstance(values, dict):
        raise UsageError(f"{name} holds no `key: value` lines")
    places = {keys: f"{name} line {line}" for keys, line in reader.lines.items()}
    for dotted, value in (overrides or {}).items():
        keys = _keys(dotted)
        section = values
        for key in keys[:-1]:
            if not isinstance(section.get(key), dict):
                section[key] = {}
            section = section[key]
        section[keys[-1]] = value
        places[keys] = "the override"

    def place(keys: Keys) -> str:
        return ": ".join([places.get(keys, name), *([".".join(keys)] if keys else [])])

    job = validated(Job, _without_nulls(values), place)
    refuse_overwriting(job.side_outputs, [name])
    return job


def parse_setting(setting: str) -> tuple[str, Any]:
    """`key=value` as `--set` takes it, with the value read as a job file's would be."""
    key, equals, text = setting.partition("=")
    if not (equals and key.strip()):
        raise UsageError(f"--set {setting!r} is not of the form key=value")
    keys = _keys(key)
    if text.lstrip()[:1] in ("[", "{") or text.strip().lower() in ("", "null", "true", "false"):
        return key, _Reader("--set").read(text, keys)
    typed = keys[0] in _PASSED_THROUGH and text.strip().isdigit()
    return key, int(text) if typed else text


def _keys(dotted: str) -> Keys:
    first, *rest = dotted.split(".")
    if rest and _key([first, *rest][-2]) == "score":
        return (*_keys(dotted.rpartition(".")[0]), rest[-1])
    return (_key(first), *(rest if _key(first) in _PASSED_THROUGH else map(_key, rest)))


def _key(text: str) -> str:
    key = text.strip().lower().lstrip("-").replace("-", "_")
    return "from" if key == "from_" else key


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    """A key with no value is as good as none."""
    return {
        key: _without_nulls(value)
        if key in ("search", "train", "curate", "mix") and isinstance(value, dict)
        else value
        for key, value in values.items()
        if value is not None
    }


def _text(name: str) -> str:
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"cannot read the job file {name}: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise UsageError(f"{name} is over the limit of 1 MiB for a job file")
    return decode(data, name)


class _Reader:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[Keys, int] = {}
        self._values = 0

    def read(self, text: str, keys: Keys = ()) -> Any:
        try:
            # A word processor's spaces look like YAML's, and are not.
            node = yaml.compose(text.replace("\u00a0", " "), yaml.SafeLoader)
            return None if node is None else self._value(node, keys, 0)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = ""
            if "alias" in f"{error.context}{error.problem}":
                hint = "; put quotes around a value that starts with *"
            raise UsageError(
                f"{self.name} line {mark.line + 1 if mark else 1}: {error.problem}{hint}"
            ) from None
        except (yaml.YAMLError, ValueError) as error:
            raise UsageError(f"{self.name} is not YAML: {str(error).splitlines()[0]}") from None
        except RecursionError:
            raise UsageError(f"{self.name} is nested more than {_DEEPEST} deep") from None

    def _value(self, node: yaml.Node, keys: Keys, depth: int) -> Any:
        self._values += 1
        if depth > _DEEPEST or self._values > _MOST_VALUES:
            raise self._error(node, f"past the limit of {_DEEPEST} levels or {_MOST_VALUES:,} values")
        passed_through = bool(keys) and keys[0] in _PASSED_THROUGH
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, keys, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for key_node, value_node in node.value:
                if not isinstance(key_node, yaml.ScalarNode):
                    raise self._error(key_node, "a key must be a word")
                # The keys under `score` are the user's own names of columns.
                is_verbatim = passed_through or keys[-1:] == ("score",)
                key = key_node.value if is_verbatim else _key(key_node.value)
                if key in mapping:
                    raise self._error(key_node, f"{key} is repeated from line {self.lines[*keys, key]}")
                self.lines[*keys, key] = key_node.start_mark.line + 1
                mapping[key] = self._value(value_node, (*keys, key), depth + 1)
            return mapping
        if passed_through:
            return yaml.SafeLoader("").construct_object(node)
        if node.tag.endswith(":null"):
            return None
        is_truth = node.tag.endswith(":bool") and node.value.lower() in ("true", "false")
        return node.value.lower() == "true" if is_truth else node.value

    def _error(self, node: yaml.Node, message: str) -> UsageError:
        return UsageError(f"{self.name} line {node.start_mark.line + 1}: {message}")
