"""The source behind `mix`: the documents of other datasets with their tokens counted, chosen and shuffled.

Counting is the slow step, so the counts are saved as they come. A later run lays the shards out again from them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import store, task
from ccrawl_dask.compute.progress import showing_progress
from ccrawl_dask.compute.tasks import computed, current_client, stop_if_cancelled
from ccrawl_dask.dataset.card import code
from ccrawl_dask.dataset.folder import PASSES, Folder, part_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.open import RowRange, columns_of, even_sample
from ccrawl_dask.dataset.report import Report, estimated
from ccrawl_dask.errors import DamagedError, UsageError
from ccrawl_dask.runner.fragments import ROW_BYTES, Fragments
from ccrawl_dask.runner.preflight import share_files
from ccrawl_dask.runner.shared_files import SharedFile, file_digest
from ccrawl_dask.runner.source import Part
from ccrawl_dask.runner.steps import Column
from ccrawl_dask.runner.work import Chunk, Work
from ccrawl_dask.schema import document_fields, text_hashes, with_columns
from ccrawl_dask.sources.dataset_rows import DatasetRows
from ccrawl_dask.sources.gather import PIECE, ROW, gather
from ccrawl_dask.sources.mix_options import ALL, SelectionOptions
from ccrawl_dask.sources.shards import KEYS, OVER_BUDGET, Layout, laid_out
from ccrawl_dask.spellings import counted
from ccrawl_dask.stages.fingerprint import fingerprint
from ccrawl_dask.text.tokenizer import Tokenizer

log = logging.getLogger("ccrawl_dask")

_ADDED = [
    Column("tokens", pa.int64(), "Tokens in the Markdown, without special ones"),
    Column("split", pa.string(), "`train` or `validation`"),
]
_HOST = r"(?s)^(?:[^:/?#]*://)?(?:[^/?#]*@)?(?:www\.)?(\[[^\]]*\]|[^/?#:]*?)\.?(?:[/?#:].*)?$"
_LANGUAGES_SHOWN = 8


@dataclass(eq=False)
class Mixture(DatasetRows):
    options: SelectionOptions
    # The tokenizer's file on this machine.
    tokenizer_path: str

    reasons = {OVER_BUDGET: "The budget of tokens had no room for it"}  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tokenizer = SharedFile(self.tokenizer_path, file_digest(self.tokenizer_path) or "")
        best_by = self.options.best_by
        for dataset in filter(lambda one: one.files, self.datasets):
            shared = [field for field in columns_of([dataset]) if dataset.has(field.name)]
            types = {field.name: field.type for field in shared}
            if self.is_by_language and "language" not in types:
                raise UsageError(f"{dataset.name} has no column language, which a budget by language needs")
            if best_by and not _is_number(types.get(best_by)):
                numbers = ", ".join(name for name, type in types.items() if _is_number(type)) or "none"
                raise UsageError(
                    f"best_by: {dataset.name} has no column {best_by} of numbers. It has {numbers}"
                )
            for column in _ADDED:
                if column.name in types:
                    log.warning("the column %s of %s is replaced by a new one", column.name, dataset.name)

    @property
    def is_by_language(self) -> bool:
        return ALL not in (self.options.tokens or [ALL])

    @property
    def columns(self) -> list[Column]:
        return [*super().columns, *_ADDED]

    def settings(self) -> dict[str, Any]:
        options = self.options.model_dump(include=set(SelectionOptions.model_fields))
        return {**options, "tokenizer": f"{self.tokenizer_name}#{self.tokenizer.digest[:16]}"}

    @property
    def tokenizer_name(self) -> str:
        """A file's folders are left out, because the card may be published."""
        given = os.path.expanduser(self.options.tokenizer)
        return os.path.basename(os.path.abspath(given)) if os.path.exists(given) else given

    @property
    def sentence(self) -> str:
        options = self.options
        how = f"from the highest {code(options.best_by)}" if options.best_by else "by a random draw"
        return " ".join(
            [
                f"Tokens were counted with {code(self.tokenizer_name)}.",
                *([f"A budget of tokens was filled {how}."] if options.tokens else []),
                *(["Whole hosts were held out for validation."] if options.validation else []),
                f"The documents were shuffled with the seed {options.seed}.",
            ]
        )

    def findings(self, figures: Mapping[str, Any]) -> list[str]:
        if "splits" not in figures:
            return []
        lines = [f"tokens: {figures['tokens']:,} of the input's {figures['input_tokens']:,}"]
        if len(languages := figures["tokens_by_language"]) > 1:
            lines.append(f"tokens by language: {_listed(languages)}")
        for name, one in figures["splits"].items():
            sizes = f"{counted(one['tokens'], 'token')} in {counted(one['documents'], 'document')}"
            if name == "validation":
                share = one["tokens"] / max(1, figures["tokens"])
                sizes += f" of {counted(figures['validation_hosts'], 'host')} ({share:.2%})"
            lines.append(f"{name}: {sizes}, {counted(one['shards'], 'shard')}")
        return lines + _shortfalls(figures)

    def dataset_rows(self) -> None:  # type: ignore[override]
        """Its parts are not those of the input."""

    @cached_property
    def pieces(self) -> list[RowRange]:
        return [piece for part in super().dataset_rows() for piece in part.split()]

    @cached_property
    def layout(self) -> Layout:
        if client := current_client():
            share_files(client, self.folder, [self.tokenizer])
        saved_in = (
            f"{PASSES}/tokens-{fingerprint([self.described(), self.tokenizer.digest, self.options.best_by])}"
        )
        keys = partial(_saved_keys, self.folder, saved_in, self.tokenizer, self.options.best_by)
        firsts = itertools.accumulate(map(len, self.pieces), initial=0)
        tasks = [
            task("count-tokens", partial(keys, n, piece, next(firsts))) for n, piece in enumerate(self.pieces)
        ]
        with showing_progress("counting tokens"):
            stored = store(tasks, KEYS)
        with showing_progress("choosing"):
            return laid_out(stored, self.options)

    def plan(self) -> Manifest:
        counts, figures = np.diff(self.layout.edges).tolist(), self.layout.figures
        for line in _shortfalls(figures):
            log.warning("%s", line)
        share = figures["splits"].get("validation", {}).get("tokens", 0) / max(1, figures["tokens"])
        if abs(share - self.options.validation) > self.options.validation / 4:
            log.warning(
                "whole hosts come no nearer to the validation share than %s of the tokens", f"{share:.2%}"
            )
        splits = {name: one["shards"] for name, one in figures["splits"].items()}
        return dataclasses.replace(self.planned(counts), figures=figures, splits=splits)

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        checks = (
            task("check-rows", _is_gathered, Fragments(self.folder, n), manifest.planned(n)) for n in numbers
        )
        if lacking := [
            number for number, is_whole in zip(numbers, computed(checks), strict=True) if not is_whole
        ]:
            if np.diff(self.layout.edges).tolist() != manifest.part_locations:
                raise UsageError(
                    f"{self.folder.name} was begun by a version that cuts the shards otherwise: choose another folder"
                )
            with showing_progress("shuffling"):
                columns = pa.schema({column.name: column.type for column in self.columns})
                gather(self.folder, self.pieces, columns, self.layout.places(lacking, self.is_by_language))
        return {number: _Gathered(number) for number in numbers}

    def conclude(self, manifest: Manifest) -> dict[str, Any]:
        self.folder.remove(PASSES)
        return {}

    def estimate(self) -> Report:
        """For a dry run: the input's tokens, scaled up from a sample."""
        sample, total = even_sample(super().dataset_rows()), sum(map(len, self.pieces))
        keys = pa.concat_tables(_keys(self.tokenizer, None, piece) for piece in sample)
        languages: Counter[str] = Counter()
        for language, tokens in zip(keys["language"].to_pylist(), keys["tokens"].to_pylist(), strict=True):
            languages[language] += tokens
        scaled = {name: round(tokens * total / len(keys)) for name, tokens in languages.most_common()}
        has = {**scaled, ALL: sum(scaled.values())}
        budgets = self.options.tokens or {ALL: has[ALL]}
        taken = sum(min(budget, has.get(name, 0)) for name, budget in budgets.items())
        size = keys["size"].to_numpy().sum() * total / len(keys) * taken / max(1, has[ALL])
        return estimated(
            self.folder.name,
            total,
            parts=max(1, int(-(-size // self.options.shard_size))),
            unit="input document",
            more={"tokens": taken, "input_tokens": has[ALL]},
            findings=[
                f"judged by {counted(len(keys), 'document')}, it takes about {taken:,} of {counted(has[ALL], 'token')}",
                f"the input's tokens by language: {_listed(scaled)}",
            ],
        )


class _Gathered(Part):
    """All its rows are in its fragments already."""

    def chunks(self, work: Work, later: int, threads: int) -> tuple[list[Chunk], int]:
        return [], 0


def _is_gathered(fragments: Fragments, planned: int) -> bool:
    if len(pc.unique(fragments.saved(repair=True)["rank"])) == planned:
        return True
    fragments.folder.remove(fragments.path)
    return False


def _is_number(type: pa.DataType | None) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return type is not None and any(test(type) for test in tests)


def _listed(tokens: Mapping[str, int]) -> str:
    shown = [f"{name or 'unknown'} {count:,}" for name, count in tokens.items()][:_LANGUAGES_SHOWN]
    return ", ".join(shown) + (f" and {len(tokens) - len(shown)} more" if len(tokens) > len(shown) else "")


def _shortfalls(figures: Mapping[str, Any]) -> list[str]:
    return [
        f"the budget of {counted(one['budget'], 'token')}{'' if name == ALL else f' for {name}'} cannot be filled: "
        + (
            f"the input has only {one['tokens']:,}"
            if one["tokens"] < one["budget"]
            else f"the documents that fit come to only {one['taken']:,}"
        )
        for name, one in figures["unfilled"].items()
    ]


def _saved_keys(
    folder: Folder,
    saved_in: str,
    tokenizer: SharedFile,
    best_by: str | None,
    number: int,
    piece: RowRange,
    first: int,
) -> pa.Table:
    name = part_name(saved_in, number)
    with contextlib.suppress(DamagedError):
        if (
            folder.exists(name)
            and (saved := folder.read_table(name)).schema == KEYS
            and len(saved) == len(piece)
        ):
            return saved
    rows = np.arange(len(piece))
    places = {PIECE.name: np.full(len(piece), number), ROW.name: rows, "number": first + rows}
    keys = with_columns(_keys(tokenizer, best_by, piece), **places).select(KEYS.names)
    folder.write_table(name, keys)
    return keys


def _keys(tokenizer: SharedFile, best_by: str | None, piece: RowRange) -> pa.Table:
    own = [piece.file.schema.field(best_by)] if best_by else []
    tables = []
    for rows in piece.read(pa.schema([*document_fields("url markdown language"), *own])):
        stop_if_cancelled()
        best = rows[best_by].cast(pa.float64(), safe=False) if best_by else pa.nulls(len(rows), pa.float64())
        # With and without www, it is one site.
        hosts = pc.replace_substring_regex(pc.utf8_lower(rows["url"]), _HOST, r"\1")
        columns = {
            "tokens": pa.array(_loaded(tokenizer).count(rows["markdown"].to_pylist()), pa.int64()),
            "size": pc.binary_length(rows["markdown"]).to_numpy().astype(np.int64) + ROW_BYTES,
            "host": text_hashes(hosts).view(np.int64),
            "language": rows["language"],
            "best": pc.if_else(pc.is_nan(best), None, best),
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)


_tokenizers: dict[str, Tokenizer] = {}


def _loaded(file: SharedFile) -> Tokenizer:
    """A process keeps the last tokenizer that it has loaded."""
    if (tokenizer := _tokenizers.get(file.digest)) is None:
        _tokenizers.clear()
        tokenizer = _tokenizers[file.digest] = Tokenizer(file.local_path())
    return tokenizer
