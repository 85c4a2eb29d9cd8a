"""A list of URLs, sorted by urlkey and merged against a ZipNum index so that each block is read once."""

from __future__ import annotations

import itertools
import json
import logging
import os
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.sort import sort
from ccrawl_dask.compute.staging import Run, Staged, keep, new_shelf, shelve, stage, task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.errors import UsageError
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes import zipnum
from ccrawl_dask.index.routes.cluster_idx import Block
from ccrawl_dask.index.routes.parts import Part
from ccrawl_dask.schema import CAPTURES, INPUT_URL, TEXT, to_frame
from ccrawl_dask.urlkey import urlkey

if TYPE_CHECKING:
    import dask.dataframe as dd
    from dask.delayed import Delayed

log = logging.getLogger("ccrawl_dask")

# `repeat` marks a line that spells its URL exactly as an earlier one does.
_LINES = pa.schema([("line", pa.int64()), INPUT_URL, ("urlkey", TEXT), ("repeat", pa.bool_())])
# `rank` is the place of the capture's URL in the sorted list.
MATCHES = pa.schema([*CAPTURES, INPUT_URL, ("rank", pa.int64())])
UNMATCHED = pa.schema([("line", pa.int64()), INPUT_URL, ("outcome", TEXT)])

# Lines that are no URL get this and their number as a key, so that they sort last and yet not in one piece.
_INVALID = "\x7f"
_RUN_ROWS = 50_000
_ROWS_A_PARTITION = 200_000
# Looking one key up in `cluster.idx` takes about ten requests, and reading all of it about sixty.
_FEW_KEYS = 16


@dataclass(frozen=True)
class UrlList:
    """The lines of a list in the order of their keys, with those that are no URL last."""

    lines: Staged

    @classmethod
    def sorted(cls, lines: dd.DataFrame, max_buffer: int) -> UrlList:
        """From the frame that `numbered` gives."""
        keyed = stage(lines, _LINES, _with_keys)
        by = [(name, "ascending") for name in ("urlkey", "input_url", "line")]
        return cls(sort(keyed, by, together=1, finish=_mark_repeats, max_buffer=max_buffer, consume=True))

    @cached_property
    def _runs(self) -> list[Run]:
        return self.lines.runs(_RUN_ROWS, in_order=True)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(run.rows for run in self._runs)]

    def fingerprint(self) -> list[int]:
        """Differs between lists whose keys differ, however they are cut into pieces."""
        sums = computed(run.task("hash-urls", _key_sum, columns=["urlkey"]) for run in self._runs)
        return [self._starts[-1], sum(sums) % 2**64]

    def plan(self, archive: Archive, crawl: str) -> pa.Table:
        """One row a part: its blocks as `units`, and the ranks from `low` to `high` that they may hold."""
        rows = []
        for part in zipnum.batches(self._blocks(archive, crawl), itertools.repeat(zipnum.BLOCKS_A_PART)):
            blocks, lows, highs = zip(*part, strict=True)
            rows.append({"units": json.dumps(blocks), "low": lows[0], "high": highs[-1]})
        return pa.Table.from_pylist(rows, pa.schema({"units": TEXT, "low": pa.int64(), "high": pa.int64()}))

    def _blocks(self, archive: Archive, crawl: str) -> Iterator[tuple[Block, int, int]]:
        index = zipnum.open_index(archive, crawl)

        def touched() -> Iterator[tuple[Block, int, int]]:
            # Whole pieces, because they never split a key's lines between them.
            pieces = computed(self.lines.each("url-keys", _keys, columns=["urlkey"]), ahead=1)
            for start, column in zip(itertools.accumulate([0, *self.lines.rows]), pieces, strict=False):
                keys = column.to_pylist()
                few = len(keys) <= _FEW_KEYS
                ranges = [(key, key) for key in dict.fromkeys(keys)] if few else [(keys[0], keys[-1])]
                for first, last in ranges:
                    for entry in index.between(first, last + b"!"):
                        low, high = bisect_left(keys, entry.first), bisect_right(keys, entry.last)
                        if low < high:
                            yield entry.block, start + low, start + high

        for block, group in itertools.groupby(touched(), key=lambda hit: hit[0]):
            hits = list(group)
            yield block, hits[0][1], hits[-1][2]

    def task(
        self, archive: Archive, query: Query, crawl: str, part: Part, low: int, high: int, limit: int | None
    ) -> Delayed:
        """One part's `MATCHES`: a row for each capture and each spelling of its URL in the list."""
        numbers = range(bisect_right(self._starts, low) - 1, bisect_left(self._starts, high))
        layout = [(self._runs[n].read, len(self._runs[n].handles), self._starts[n]) for n in numbers]
        handles = [handle for n in numbers for handle in self._runs[n].handles]
        read = partial(zipnum.read, archive, query, crawl, gradually=limit is not None)
        return task("match-urls", partial(_match, part, read, limit, layout, low, high), *handles)

    def account(self, matches: Staged, write: Callable[[pa.Table], None]) -> dict[str, int]:
        """How many lines were found, absent and invalid. The last two go to `write` as `UNMATCHED`."""
        found = np.zeros(self._starts[-1], bool)
        runs = matches.runs(_ROWS_A_PARTITION)
        for ranks in computed(run.task("found-urls", _ranks, columns=["rank"]) for run in runs):
            found[ranks] = True
        counts = Counter({"found": 0, "absent": 0, "invalid": 0})
        original = 0
        tables = computed(run.task("read-urls", _itself) for run in self._runs)
        for start, lines in zip(self._starts, tables, strict=False):
            if not len(lines):
                continue
            own = np.where(lines["repeat"].to_numpy(), original, np.arange(start, start + len(lines)))
            originals = np.maximum.accumulate(own)
            original = originals[-1]
            rest = lines.filter(pa.array(~found[originals]))
            is_invalid = pc.starts_with(rest["urlkey"], _INVALID)
            invalid = pc.sum(is_invalid, min_count=0).as_py()
            counts.update(found=len(lines) - len(rest), absent=len(rest) - invalid, invalid=invalid)
            outcomes = pc.if_else(is_invalid, "invalid", "absent").cast(TEXT)
            write(pa.table([rest["line"], rest["input_url"], outcomes], schema=UNMATCHED))
        log.info("Lines of the URL list: %s", ", ".join(f"{n:,} {name}" for name, n in counts.items()))
        return dict(counts)


def staged_matches(tasks: list[Delayed], max_buffer: int) -> Staged:
    """Run the tasks of `UrlList.task` now, and keep their rows."""
    tasks = tasks or [task("match-urls", MATCHES.empty_table)]
    shelf = new_shelf(len(tasks), max_buffer)
    store = partial(shelve, shelf, MATCHES, _itself)
    return keep([task("stage", store, matches) for matches in tasks], MATCHES, shelf)


def numbered(urls: Any, storage_options: dict[str, Any] | None) -> dd.DataFrame:
    """`line` and `input_url` from a file, a list of URLs, or a pandas or Dask series or frame."""
    import dask.dataframe as dd
    import pandas as pd

    if isinstance(urls, str | os.PathLike):
        from ccrawl_dask.formats.read import read_urls

        return read_urls(urls, storage_options=storage_options)
    if isinstance(urls, pd.DataFrame | dd.DataFrame):
        names = [name for name in urls.columns if str(name).lower() in ("url", "input_url")] or urls.columns
        if len(names) != 1 and "input_url" not in names:
            raise UsageError("urls: the frame needs one column named url, or only one column")
        urls = urls["input_url" if "input_url" in names else names[0]]
    if not isinstance(urls, dd.Series):
        try:
            series = pd.Series(list(urls), dtype=pd.StringDtype("pyarrow"))
        except (TypeError, ValueError) as error:
            raise UsageError(f"urls is not a file, a list of URLs or a frame: {error}") from None
        urls = dd.from_pandas(series, chunksize=_ROWS_A_PARTITION)
    # Staged first, because numbering the lines needs each partition's length.
    frame = urls.astype(pd.StringDtype("pyarrow")).to_frame("input_url")
    staged = stage(frame, pa.schema([INPUT_URL]))
    firsts = itertools.accumulate([1, *staged.rows])
    parts = [task("number-urls", _number, *both) for both in zip(staged.pieces(), firsts, strict=False)]
    return dd.from_delayed(parts, meta=_number(staged.schema.empty_table(), 1), verify_meta=False)


def _number(table: pa.Table, first: int) -> Any:
    return to_frame(table.append_column("line", pa.array(np.arange(first, first + len(table)))))


def _with_keys(lines: pa.Table) -> pa.Table:
    def key(url: str | None) -> str | None:
        try:
            return urlkey(url or "")
        except ValueError:
            return None

    urls, numbers = lines["input_url"], lines["line"].cast(TEXT)
    starts = range(0, len(urls), _RUN_ROWS)
    keys = [pa.array(map(key, urls.slice(start, _RUN_ROWS).to_pylist()), TEXT) for start in starts]
    filled = pc.coalesce(pa.chunked_array(keys, TEXT), pc.utf8_replace_slice(numbers, 0, 0, _INVALID))
    return lines.set_column(2, "urlkey", filled)


def _mark_repeats(lines: pa.Table) -> pa.Table:
    repeats = np.zeros(len(lines), bool)
    if len(lines) > 1:
        repeats[1:] = pc.equal(lines["input_url"][1:], lines["input_url"][:-1]).fill_null(False).to_numpy()
    return lines.set_column(3, "repeat", pa.array(repeats))


def _keys(lines: pa.Table) -> pa.ChunkedArray:
    return lines["urlkey"].filter(pc.less(lines["urlkey"], _INVALID)).cast(pa.large_binary())


def _key_sum(lines: pa.Table) -> int:
    from pandas.util import hash_array

    return int(hash_array(lines["urlkey"].to_numpy(), categorize=False).sum())


def _ranks(matches: pa.Table) -> np.ndarray:
    return np.unique(matches["rank"].to_numpy())


def _itself(table: pa.Table) -> pa.Table:
    return table


def _match(
    part: Part,
    read: Callable[..., Any],
    limit: int | None,
    layout: list[tuple[Callable[..., Any], int, int]],
    low: int,
    high: int,
    *pieces: Any,
) -> pa.Table:
    def spellings() -> Iterator[pa.Table]:
        """A run at a time, because millions of URLs can fall between two keys of the index."""
        remaining = iter(pieces)
        for read_run, count, start in layout:
            lines = read_run(*itertools.islice(remaining, count)).select(["urlkey", "input_url", "repeat"])
            lines = lines.append_column("rank", pa.array(np.arange(start, start + len(lines))))
            lines = lines[max(low - start, 0) : high - start]
            yield lines.filter(pc.invert(lines["repeat"])).drop_columns("repeat")

    def ranges() -> Iterator[tuple[bytes, bytes]]:
        return ((key, key + b"!") for lines in spellings() for key in _keys(lines).to_pylist())

    captures = part.read(partial(read, ranges=ranges), limit)
    keys = pc.unique(captures["urlkey"])
    wanted = pa.concat_tables(lines.filter(pc.is_in(lines["urlkey"], keys)) for lines in spellings())
    places = pa.table({"urlkey": captures["urlkey"], "place": np.arange(len(captures))})
    pairs = places.join(wanted, "urlkey", join_type="inner", use_threads=False)
    pairs = pairs.sort_by([("place", "ascending"), ("rank", "ascending")])
    return pa.table(
        [*captures.take(pairs["place"]).columns, pairs["input_url"], pairs["rank"]], schema=MATCHES
    )
