"""`train`: learning a classifier from examples, and saying how far it can be trusted."""

from __future__ import annotations

import dataclasses
import io
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from ccrawl_dask.archive.config import is_http
from ccrawl_dask.browse.outputs import COMPRESSIONS, whole_file
from ccrawl_dask.classifier.examples import Side, check_enough, remove_overlap, sampled
from ccrawl_dask.classifier.fit import Examples, folds_of, weightiest_words
from ccrawl_dask.classifier.inputs import Document, read_documents
from ccrawl_dask.compute.tasks import progress_bar
from ccrawl_dask.dataset.folder import Folder, store_outages
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.sources import split_paths
from ccrawl_dask.options import path_text, texts
from ccrawl_dask.stages.score.linear import LinearModel

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True, repr=False)
class Training:
    """How a model does on examples that it did not learn from."""

    model: str
    # For each side: the documents `given`, the examples `used`, and whether those are a sample.
    positives: dict[str, int]
    negatives: dict[str, int]
    on_both_sides: int
    held_back_by_host: bool
    auc: float
    # Each has `threshold`, `precision`, `recall` and `negatives_kept`. With nothing kept, precision is None.
    thresholds: list[dict[str, Any]]
    positive_words: list[str]
    negative_words: list[str]

    def figures(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        lines = [f"{self.model} learnt from"]
        for name, side in (("positives", self.positives), ("negatives", self.negatives)):
            why = "a random sample of" if side["is_sample"] else "without copies and empty texts, of"
            lines.append(
                f"  {side['used']:,} {name}"
                + ("" if side["used"] == side["given"] else f" ({why} {side['given']:,})")
            )
        how = ", with the other pages of its host" if self.held_back_by_host else ""
        lines += [
            "",
            f"AUC {self.auc:.3f}, where 0.5 is chance. Each example was scored while it was held back{how}.",
            "",
            "  score above  precision  recall  negatives kept",
        ]
        for row in self.thresholds:
            precision = "-" if row["precision"] is None else f"{row['precision']:.1%}"
            lines.append(
                f"{row['threshold']:>13}{precision:>11}{row['recall']:>8.1%}{row['negatives_kept']:>16.1%}"
            )
        lines.append("Precision is for this mix of examples. It is lower where wanted pages are rarer.")
        for title, words in (("raise", self.positive_words), ("lower", self.negative_words)):
            lines += ["", f"Words that {title} the score most"]
            lines += ["  " + ", ".join(map(repr, words[at : at + 7])) for at in range(0, len(words), 7)]
        return "\n".join(lines)


def train(
    positive: Paths,
    negative: Paths,
    out: str | os.PathLike[str],
    *,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Training:
    """Learn to tell wanted pages from others, and write a model for the option `score`.

    It runs in this process, and samples a large input. The same examples give the same file.

    Args:
        positive: Examples of what is wanted: datasets, Parquet or JSON Lines with `text` or `markdown`, or
            folders of `.md` and `.txt` files.
        negative: Examples of what is not. An unlabelled sample of the crawl will do.
        out: The model's file, such as `maths.npz`, local or any fsspec URL. It replaces only an earlier model.
        storage_options: Passed to fsspec for the examples and the model.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    >>> import ccrawl_dask as cc, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for word in ("tides", "taxes"):
    ...         lines = [f'{{"text": "Page {number} is about {word}"}}' for number in range(100)]
    ...         _ = pathlib.Path(folder, f"{word}.jsonl").write_text("\\n".join(lines))
    ...     cc.train(f"{folder}/tides.jsonl", f"{folder}/taxes.jsonl", f"{folder}/tides.npz").auc
    1.0
    """
    storage = dict(storage_options or {})
    paths = {
        "positive": _paths("positive", positive, storage),
        "negative": _paths("negative", negative, storage),
    }
    target = _checked_output(out, storage)
    with progress_bar(None, " documents", "reading", progress) as bar:

        def documents(name: str) -> Iterator[Document]:
            for path in paths[name]:
                for document in read_documents(path, storage):
                    bar.update()
                    yield document

        positives, negatives = (sampled(name, documents(name)) for name in paths)
    on_both_sides = remove_overlap(positives, negatives)
    check_enough(positives, negatives)

    chosen = [example for side in (positives, negatives) for _, example in sorted(side.examples.items())]
    labels, contents = np.arange(len(chosen)) < len(positives.examples), [one.text for one in chosen]
    folds, by_host = folds_of([one.host for one in chosen], labels)
    # With several threads, sums are taken in another order, and the weights differ in their last digits.
    with threadpool_limits(1):
        examples = Examples(contents, labels)
        scores, model = examples.held_back_scores(folds), examples.model()
    model.write(content := io.BytesIO())
    with store_outages(out), whole_file(target) as file:
        file.write(content.getvalue())
    return Training(
        target.name,
        _counts(positives),
        _counts(negatives),
        on_both_sides,
        by_host,
        float(roc_auc_score(labels, scores)),
        [_at_threshold(threshold, scores > threshold, labels) for threshold in _THRESHOLDS],
        *weightiest_words(model, contents),
    )


def _paths(option: str, value: Any, storage_options: dict[str, Any]) -> list[str]:
    try:
        paths = [str(path_text(path)) for path in texts([] if value is None else value) or ()]
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
    return split_paths(paths, storage_options)


def _checked_output(path: str | os.PathLike[str], storage_options: dict[str, Any]) -> Folder:
    name, out = os.fspath(path), Folder.at(path, storage_options)
    if name in ("", "-") or is_http(name) or posixpath.splitext(name.lower())[1] in COMPRESSIONS:
        raise UsageError("out must name a file on a disk or an object store, such as model.npz")
    with store_outages(path):
        if out.system.isdir(out.root):
            raise UsageError(f"{out.name} is a folder: name a file, such as model.npz")
        if out.system.exists(out.root) and out.system.size(out.root):
            with out.system.open(out.root) as file:
                try:
                    LinearModel.read(file, out.name)
                except UsageError:
                    raise UsageError(
                        f"{out.name} exists and is not an earlier model: remove it, or choose another name"
                    ) from None
    return out


def _counts(side: Side) -> dict[str, int]:
    return {"given": side.given, "used": len(side.examples), "is_sample": side.is_sample}


def _at_threshold(threshold: float, is_kept: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    return {
        "threshold": threshold,
        "precision": float(labels[is_kept].mean()) if is_kept.any() else None,
        "recall": float(is_kept[labels].mean()),
        "negatives_kept": float(is_kept[~labels].mean()),
    }
