"""Choosing among the candidates of a budget, in bounded memory. The choice depends on nothing but the data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable, sort, store, task
from ccrawl_dask.compute.tasks import computed, current_client
from ccrawl_dask.dataset.folder import DATA, SKIPPED, Folder
from ccrawl_dask.reasons import DUPLICATE, REPEATED
from ccrawl_dask.runner.preflight import share_files
from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.schema import conformed, document_fields, text_hashes, with_columns
from ccrawl_dask.sources.plan import LOCATION_COLUMNS, cited
from ccrawl_dask.sources.url_model import URL_KEYS, UrlModel, url_keys
from ccrawl_dask.text.words import mix
from ccrawl_dask.warc.plan import equals_previous

# `lot` is a hash of the location, which both identifies it and draws it at random. `payload` is a hash of the digest.
_KEYS = pa.schema([*URL_KEYS, ("lot", pa.int64()), ("payload", pa.int64())])
# Their names beside a location's columns. No kept column can start like this.
_STORED_NAMES = [f"#{name}" for name in _KEYS.names]
_OUTCOMES = pa.schema([*_KEYS, ("kept", pa.bool_()), ("counts", pa.bool_()), ("part", pa.int32())])
_RANKED = pa.schema({"worth": pa.float64(), "lot": pa.int64(), "row": pa.int64()})
_READ = pa.schema(
    [
        *document_fields("url content_digest"),
        *document_fields(" ".join(LOCATION_COLUMNS)),
        ("reason", pa.string()),
    ]
)
# The ranges are fixed, because a page's worth depends on the other pages of its host in the range.
_RANGE_ROWS = 100_000
_MOST_EXAMPLES, _LEAST_OTHERS = 50_000, 2_000


@dataclass(frozen=True)
class Fetched:
    """What became of the locations in some parts of a dataset."""

    # `_OUTCOMES` without the features. A row `counts` unless it is a repeat or a copy, which cost no request.
    outcomes: pa.Table
    # With the features, a random sample of those that were kept and of the others.
    kept: pa.Table
    others: pa.Table

    @classmethod
    def of(cls, outcomes: pa.Table) -> Fetched:
        counting = outcomes.filter(outcomes["counts"])
        sides = counting.filter(counting["kept"]), counting.filter(pc.invert(counting["kept"]))
        return cls(outcomes.drop_columns("features"), *map(_sample, sides))

    @classmethod
    def joined(cls, pieces: Iterable[Fetched]) -> Fetched:
        total = cls.of(_OUTCOMES.empty_table())
        for one in pieces:
            total = cls(
                pa.concat_tables([total.outcomes, one.outcomes]),
                _sample(pa.concat_tables([total.kept, one.kept])),
                _sample(pa.concat_tables([total.others, one.others])),
            )
        return total

    @classmethod
    def read(cls, folder: Folder, parts: range) -> Fetched:
        files = [
            file for kind in (DATA, SKIPPED) for file in folder.part_files(kind).items() if file[0] in parts
        ]
        return cls.joined(
            computed(task("read-outcomes", partial(_read_outcomes, folder, *file)) for file in files)
        )

    @property
    def requested(self) -> pa.Table:
        return self.outcomes.filter(self.outcomes["counts"])


@dataclass(frozen=True)
class _Knowledge:
    """What the workers need for one round. Without a model, all pages are worth the same."""

    model: UrlModel | None
    # Sorted: the lots of the locations that are dealt with, and the payloads of which no more copy is wanted.
    lots: np.ndarray
    payloads: np.ndarray

    def still_open(self, pages: pa.Table) -> pa.Table:
        is_done = _is_in(pages["lot"].to_numpy(), self.lots) | _is_in(
            pages["payload"].to_numpy(), self.payloads
        )
        return pages.filter(~(is_done | equals_previous(pages, ["lot"])))


@dataclass(eq=False)
class Candidates:
    """All the locations of a source, those that earlier rounds chose included."""

    locations: StoredTable
    folder: Folder
    learns: bool
    dedup_digest: bool

    @cached_property
    def _sorted(self) -> StoredTable:
        schema = self.locations.schema
        ranges = self.locations.ranges(_RANGE_ROWS)
        keyed = [self.locations.rows_task("read-urls", _with_keys, *edges) for edges in ranges]
        stored = store(keyed, pa.schema([*schema, *map(pa.field, _STORED_NAMES, _KEYS.types)]))
        ties = [field.name for field in schema if not pa.types.is_nested(field.type)]
        return sort(
            stored, ["#host", "#folder", "#lot", *ties], together=3, consume=True, max_buffer=1_000_000
        )

    def best(self, fetched: Fetched, count: int) -> tuple[StoredTable, int]:
        """The `count` locations that are most worth a request, and how many are left after them."""
        best, left = _RANKED.empty_table(), 0
        for ranked, rows in self._for_each_range("rank-candidates", fetched, partial(_ranked, count)):
            best, left = _top(pa.concat_tables([best, ranked]), count), left + rows
        numbers = np.sort(best["row"].to_numpy())
        tasks = [
            self._sorted.rows_task(
                "take-candidates", partial(_taken, own - start), start, stop, self.locations.schema.names
            )
            for start, stop in self._sorted.ranges(_RANGE_ROWS)
            if len(own := numbers[numbers.searchsorted(start) : numbers.searchsorted(stop)])
        ]
        return store(tasks, self.locations.schema), left - len(best) if len(best) == count else 0

    def wanted_left(self, fetched: Fetched, from_part: int) -> int:
        """About how many more would be kept, judged by the parts from this one on, which a budget chose."""
        requested = fetched.requested
        chosen = requested.filter(pc.greater_equal(requested["part"], from_part))
        model = UrlModel.learned(requested, fetched.kept[:0], fetched.others[:0])
        count = partial(_wanted, model.stray_share(chosen))
        return round(sum(self._for_each_range("count-wanted", fetched, count, model)))

    def _for_each_range(
        self,
        name: str,
        fetched: Fetched,
        function: Callable[[_Knowledge, pa.Table], Any],
        model: UrlModel | None = None,
    ) -> Iterator[Any]:
        outcomes = fetched.outcomes
        payloads = (
            outcomes["payload"].filter(outcomes["kept"]).to_numpy()
            if self.dedup_digest
            else np.zeros(0, np.int64)
        )
        model = model or (self._model(fetched) if self.learns else None)
        file = SharedFile.holding(
            _Knowledge(model, np.sort(outcomes["lot"].to_numpy()), np.sort(payloads[payloads != 0]))
        )
        if client := current_client():
            share_files(client, self.folder, [file])
        yield from computed(
            self._sorted.rows_task(
                name, partial(_on_open_pages, function, file, start), start, stop, _STORED_NAMES
            )
            for start, stop in self._sorted.ranges(_RANGE_ROWS)
        )

    def _model(self, fetched: Fetched) -> UrlModel:
        others = fetched.others
        if len(fetched.kept) > 10 * len(others):
            # Known good pages alone show nothing to avoid. Most candidates are not wanted, so some stand in.
            tasks = (
                self._sorted.rows_task("sample-candidates", _some, *edges, _STORED_NAMES)
                for edges in self._sorted.ranges(_RANGE_ROWS)
            )
            unknown = _sample(pa.concat_tables(computed(tasks)), _LEAST_OTHERS)
            others = pa.concat_tables([others, conformed(unknown, _OUTCOMES)])
        return UrlModel.learned(fetched.requested, fetched.kept, others)


def _keys(urls: pa.ChunkedArray, locations: pa.Table, digests: pa.ChunkedArray) -> pa.Table:
    lots = text_hashes(locations[LOCATION_COLUMNS[0]])
    for name in LOCATION_COLUMNS[1:]:
        lots = mix(lots ^ pc.fill_null(locations[name], 0).to_numpy().astype(np.uint64))
    has_digest = pc.not_equal(pc.fill_null(digests, ""), "").to_numpy()
    payloads = text_hashes(digests).view(np.int64) * has_digest
    return with_columns(url_keys(urls), lot=lots.view(np.int64), payload=payloads)


def _with_keys(rows: pa.Table) -> pa.Table:
    keys = _keys(rows["url"], pa.table(cited(rows)), rows["digest"])
    return with_columns(rows, **dict(zip(_STORED_NAMES, keys.columns, strict=True)))


def _read_outcomes(folder: Folder, number: int, name: str) -> Fetched:
    own = "content_digest" if name.startswith(DATA) else "reason"

    def outcomes(table: pa.Table) -> Fetched:
        rows = conformed(table, _READ)
        is_free = pc.is_in(rows["reason"], pa.array([REPEATED, DUPLICATE]))
        keys = _keys(rows["url"], rows, rows["content_digest"])
        parts = np.full(len(rows), number, np.int32)
        return Fetched.of(
            with_columns(keys, kept=pc.is_null(rows["reason"]), counts=pc.invert(is_free), part=parts)
        )

    return Fetched.joined(map(outcomes, folder.read_batches(name, ["url", *LOCATION_COLUMNS, own])))


def _sample(pages: pa.Table, rows: int = _MOST_EXAMPLES) -> pa.Table:
    return pages.take(np.argsort(pages["lot"].to_numpy(), kind="stable")[:rows])


def _some(pages: pa.Table) -> pa.Table:
    return _sample(pages.rename_columns(_KEYS.names), _LEAST_OTHERS)


def _on_open_pages(
    function: Callable[[_Knowledge, pa.Table], Any], file: SharedFile, start: int, pages: pa.Table
) -> Any:
    knowledge, pages = file.value(), pages.rename_columns(_KEYS.names)
    return function(knowledge, knowledge.still_open(with_columns(pages, row=start + np.arange(len(pages)))))


def _ranked(count: int, knowledge: _Knowledge, pages: pa.Table) -> tuple[pa.Table, int]:
    model = knowledge.model
    worth = model.worth(pages, model.chances(pages)) if model and len(pages) else np.zeros(len(pages))
    return _top(pa.table([worth, pages["lot"], pages["row"]], schema=_RANKED), count), len(pages)


def _top(ranked: pa.Table, count: int) -> pa.Table:
    ranked = ranked.sort_by([("worth", "descending"), ("lot", "ascending"), ("row", "ascending")])
    # A location that is in the input twice may be in two ranges.
    return ranked.take(np.sort(np.unique(ranked["lot"].to_numpy(), return_index=True)[1])[:count])


def _taken(rows: np.ndarray, locations: pa.Table) -> pa.Table:
    return with_columns(locations.take(rows), times=np.ones(len(rows), np.int64))


def _wanted(stray_share: float, knowledge: _Knowledge, pages: pa.Table) -> float:
    assert knowledge.model
    return knowledge.model.wanted_among(pages, stray_share)


def _is_in(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(ordered.searchsorted(values), mode="clip") == values
