"""From a MODEL as the user names it to checked files, and on a worker from those to a function that scores."""

from __future__ import annotations

import difflib
import hashlib
import importlib.util
import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ccrawl_dask.archive.config import is_url
from ccrawl_dask.compute.scratch import Scratch, scratch_folder, writing_to
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.sources import list_sources
from ccrawl_dask.runner.shared_files import SharedFile, file_digest
from ccrawl_dask.stages.score import fasttext_file
from ccrawl_dask.stages.score.hugging_face import Transformer, model_files
from ccrawl_dask.stages.score.linear import LinearModel

log = logging.getLogger("ccrawl_dask")

Kind = Literal["ccrawl_dask", "fastText", "Hugging Face"]
# The extra that each kind needs, and the packages in it.
_EXTRAS = {"fastText": ("fasttext", ["fasttext"]), "Hugging Face": ("models", ["transformers", "torch"])}
_LABELS_SHOWN = 12


@dataclass(frozen=True)
class Model:
    kind: Kind
    # For the card, so it has no local path.
    name: str
    files: Sequence[SharedFile]
    label: str = ""

    @property
    def description(self) -> str:
        """The same for the same content, wherever it is. A resume compares it, so its wording cannot change."""
        digest = hashlib.sha256("".join(file.digest for file in self.files).encode()).hexdigest()
        return f"{self.kind} model, fingerprint {digest[:16]}" + (
            f", label {self.label}" if self.label else ""
        )

    def load(self) -> Callable[[Sequence[str]], Any]:
        """A function that gives a number for each text."""
        if self.kind == "ccrawl_dask":
            with open(self.files[0].local_path(), "rb") as content:
                return LinearModel.read(content, self.name)
        if self.kind == "fastText":
            return fasttext_file.FastText(self.files[0].local_path(), self.label)
        with scratch_folder() as folder:
            for file in self.files:
                os.symlink(file.local_path(), folder / os.path.basename(file.path))
            return Transformer(str(folder), self.name, self.label)


def open_model(given: str, storage_options: dict[str, Any] | None = None) -> Model:
    """The model for `FILE`, `FILE:LABEL` or `hf:NAME[:LABEL]`, or a `UsageError` if it cannot work."""
    if given.startswith("hf:") and not is_url(given):
        return _hugging_face(*_without_label(given.removeprefix("hf:")))
    path, label = _without_label(given)
    file, shown = _one_file(path, storage_options)
    with open(file.path, "rb") as content:
        start = content.read(4)
    if start == fasttext_file.MAGIC:
        check_installed("fastText")
        label = _chosen(label, fasttext_file.labels_of(file.path, shown), shown)
        return Model("fastText", os.path.basename(shown), [file], label)
    if not start.startswith(b"PK"):
        raise UsageError(f"{shown} is neither a model that `train` wrote nor a fastText file")
    with open(file.path, "rb") as content:
        LinearModel.read(content, shown)
    if label:
        raise UsageError(f"{shown} is a model from `train`, which has no labels: leave out :{label}")
    return Model("ccrawl_dask", os.path.basename(shown), [file])


def check_installed(kind: Kind) -> None:
    extra, packages = _EXTRAS.get(kind, ("", []))
    if not all(map(importlib.util.find_spec, packages)):
        raise UsageError(f"a {kind} model needs the `{extra}` extra of ccrawl-dask: install it")


def _without_label(given: str) -> tuple[str, str]:
    """The label follows the first colon that belongs neither to an existing path nor to a URL's host."""
    colons = [match.start() for match in re.finditer(":", given)]
    existing = [end for end in (len(given), *colons) if os.path.exists(os.path.expanduser(given[:end]))]
    host = re.match(r"\w+://[^/]*", given)
    end = [*existing, *(end for end in colons if not host or end > host.end()), len(given)][0]
    return given[:end], given[end + 1 :]


def _one_file(path: str, storage_options: dict[str, Any] | None) -> tuple[SharedFile, str]:
    """The file on this machine, downloaded if need be, and its name for messages."""
    if os.path.isdir(os.path.expanduser(path)):
        raise UsageError(f"{path} is a folder. If it holds a Hugging Face model, write hf:{path}")
    file, *others = list_sources(path, storage_options)
    if others:
        raise UsageError(f"a model is one file, but {file.name} and {others[0].name} both match")
    if file.filesystem is None and file.size is not None:
        return _shared(file.path), file.name
    scratch = Scratch()
    with writing_to(scratch.path.parent), open(scratch.path / "model", "wb") as copy:
        copy.writelines(file.chunks())
    return _shared(copy.name, scratch), file.name


def _shared(path: str, scratch: Scratch | None = None) -> SharedFile:
    if (digest := file_digest(path)) is None:
        raise UsageError(f"{path} cannot be read")
    return SharedFile(os.path.abspath(path), digest, scratch=scratch)


def _hugging_face(name: str, label: str) -> Model:
    check_installed("Hugging Face")
    paths = model_files(name)
    labels = Transformer(folder := os.path.dirname(paths[0]), name, use_gpu=False).labels
    if not label and len(labels) <= 2:
        label = labels[-1]
        if len(labels) == 2:
            log.warning("%s is scored by its label %s. For the other, add :%s", name, label, labels[0])
    is_folder = os.path.isdir(os.path.expanduser(name))
    public_name = os.path.basename(os.path.abspath(folder)) if is_folder else name
    return Model("Hugging Face", public_name, list(map(_shared, paths)), _chosen(label, labels, name))


def _chosen(label: str, labels: Sequence[str], name: str) -> str:
    """The label as the model spells it. fastText's prefix may be left out."""
    short = {one.removeprefix("__label__"): one for one in labels}
    if label in labels or label in short:
        return short.get(label, label)
    nearest = difflib.get_close_matches(label, short, _LABELS_SHOWN, 0) if label else [*short][:_LABELS_SHOWN]
    more = f" and {len(short) - len(nearest):,} more" if len(short) > len(nearest) else ""
    problem = f"has no label {label}" if label else "needs a label, as in MODEL:LABEL"
    raise UsageError(f"{name} {problem}. It has {', '.join(nearest)}{more}")
