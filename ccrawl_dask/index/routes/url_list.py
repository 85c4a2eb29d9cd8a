"""A list of URLs, sorted by urlkey and merged against a ZipNum index so that each block is read once."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import os
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ccrawl_dask.compute.engine import StoredTable, sort, store
from ccrawl_dask.compute.progress import showing_progress, with_progress
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.outputs import open_file
from ccrawl_dask.formats.read import read_urls
from ccrawl_dask.index.query import Query, www_names
from ccrawl_dask.index.routes import zipnum
from ccrawl_dask.index.routes.cluster_idx import ZipnumBlock
from ccrawl_dask.index.routes.route import Route
from ccrawl_dask.index.routes.slices import IndexSlice
from ccrawl_dask.schema import CAPTURES, INPUT_URL, TEXT, to_frame, to_table
from ccrawl_dask.urlkey import older_key, urlkey_or_none
from ccrawl_dask.warc.plan import equals_previous

log = logging.getLogger("ccrawl_dask")

# `repeat` marks a line that spells its URL exactly as an earlier one does.
_LINES = pa.schema([("line", pa.int64()), INPUT_URL, ("urlkey", TEXT), ("repeat", pa.bool_())])
# `rank` is the place of the capture's URL in the sorted list.
MATCHES = pa.schema([*CAPTURES, INPUT_URL, ("rank", pa.int64())])
UNMATCHED = pa.schema([("line", pa.int64()), INPUT_URL, ("outcome", TEXT)])

# The key of an invalid line is this and its number, so such lines sort last and can span partitions.
_INVALID = "\x7f"
# Only the older spelling of a key has this.
_ESCAPED_TWICE = "%25[89a-f][0-9a-f]"
_BATCH_ROWS = 50_000
_PARTITION_ROWS = 200_000
# Looking one key up in `cluster.idx` takes about ten requests, and reading all of it about sixty.
_FEW_KEYS = 16
# One process looks up this many URLs in about the time that a cluster takes to start.
_FEW_URLS = 5_000


class UrlListRoute(zipnum.ZipNumRoute):
    lazy = False

    @property
    def schema(self) -> pa.Schema:
        return CAPTURES.append(INPUT_URL)

    @cached_property
    def lines(self) -> StoredTable:
        """The lines of the list in the order of their keys, with the invalid ones last.

        A line whose key was spelled differently in older crawls has a second row, with that spelling.
        """
        lines = _numbered(self.selection.urls, self.storage_options)
        if self.crawls and (lines.npartitions > 1 or len(lines) > _FEW_URLS):
            self.start_cluster()
        by, budget = (
            [(name, "ascending") for name in ("urlkey", "input_url", "line")],
            self.selection.max_buffer,
        )
        with showing_progress("sorting the URLs"):
            keyed = store(lines, _LINES, _with_keys)
            return sort(keyed, by, together=1, finish=_mark_repeats, max_buffer=budget, consume=True)

    def frame(self) -> dd.DataFrame:
        with contextlib.ExitStack() as stack:
            write: Callable[[pa.Table], Any] = len
            if path := self.selection.unmatched:
                # Opened first, so that a path that cannot be written is refused before the work.
                file = stack.enter_context(open_file(path, UNMATCHED, None, self.storage_options))
                write = file.write
            with showing_progress("reading the index"):
                matches = store(list(self._tasks()), MATCHES, max_buffer=self.selection.max_buffer)
            if self.gaps.named():
                if not self.quiet:
                    log.warning(
                        "some of the index could not be read, so no URL is counted or listed as absent"
                    )
                if path:
                    file.discarded = True
            elif self.sample is None:
                waiting = self.filters if self.selection.drop_gone else Query()
                counts = _account(self.lines, matches, waiting, write)
                self.figures.update(counts)
                if not self.quiet:
                    log.info(
                        "Lines of the URL list: %s", ", ".join(f"{n:,} {name}" for name, n in counts.items())
                    )
        return matches.to_frame()[self.schema.names]

    def tables(self, schema: pa.Schema) -> Generator[pa.Table]:
        if not self.limit:
            return Route.tables(self, schema)
        return with_progress(computed(self._tasks(), ahead=1), None, "slice", "reading the index")

    def _tasks(self) -> Iterator[Delayed]:
        """For each slice, a task that gives a row for each capture and each spelling of its URL in the list."""
        for index_slice, row in self.slices():
            match = partial(_match, index_slice, self.limit, row["low"])
            columns = ["urlkey", "input_url", "repeat"]
            yield self.lines.range_task("match-urls", match, row["low"], row["high"], columns)

    def identity(self) -> list[int]:
        return [self.lines.num_rows, sum(self.lines.map("hash-urls", _key_sum, ["urlkey"])) % 2**64]

    def plan(self, crawl: str) -> pa.Table:
        """Besides its blocks, a slice has the ranks from `low` to `high` of the URLs that they may hold."""
        rows = []
        for batch in zipnum.batches(self._blocks(crawl), itertools.repeat(zipnum.BLOCKS_PER_SLICE)):
            blocks, lows, highs = zip(*batch, strict=True)
            rows.append({"units": json.dumps(blocks), "low": lows[0], "high": highs[-1]})
        return pa.Table.from_pylist(rows, pa.schema({"units": TEXT, "low": pa.int64(), "high": pa.int64()}))

    def _blocks(self, crawl: str) -> Iterator[tuple[ZipnumBlock, int, int]]:
        index = zipnum.open_index(self.archive, crawl, self.kept_reads)

        def touched() -> Iterator[tuple[ZipnumBlock, int, int]]:
            start = 0
            # Whole partitions, because all the lines of a key are in one.
            for column in self.lines.map("url-keys", _keys, ["urlkey"], ahead=1):
                keys = column.to_pylist()
                few = len(keys) <= _FEW_KEYS
                ranges = [(key, key) for key in dict.fromkeys(keys)] if few else [(keys[0], keys[-1])]
                for first, last in ranges:
                    for entry in index.between(first, last + b"!"):
                        low, high = bisect_left(keys, entry.first), bisect_right(keys, entry.last)
                        if low < high:
                            yield entry.block, start + low, start + high
                start += len(keys)

        for block, group in itertools.groupby(touched(), key=lambda hit: hit[0]):
            hits = list(group)
            yield block, hits[0][1], hits[-1][2]


def _account(
    listed: StoredTable, matches: StoredTable, filters: Query, write: Callable[[pa.Table], Any]
) -> dict[str, int]:
    """How many lines were found, absent and invalid. The last two go to `write` as `UNMATCHED`.

    Only the matches that pass `filters` count.
    """
    found = np.zeros(listed.num_rows, bool)
    by_older_key = []
    columns = sorted({"rank", "urlkey", "input_url", *filters.columns})
    for ranks, hashes in matches.map("found-urls", partial(_found, filters), columns):
        found[ranks] = True
        by_older_key.append(hashes)
    found_by_older_key = pd.Index(np.unique(np.concatenate(by_older_key)))
    counts = Counter({"found": 0, "absent": 0, "invalid": 0})
    original = start = 0
    for lines in listed.tables(rows=_BATCH_ROWS):
        if not len(lines):
            continue
        own = np.where(lines["repeat"].to_numpy(), original, np.arange(start, start + len(lines)))
        originals = np.maximum.accumulate(own)
        original, start = originals[-1], start + len(lines)
        is_line = pc.invert(pc.match_substring_regex(lines["urlkey"], _ESCAPED_TWICE)).to_numpy()
        rest = lines.filter(pa.array(is_line & ~found[originals]))
        if len(found_by_older_key):
            rest = rest.filter(pa.array(found_by_older_key.get_indexer(_hashes(rest["input_url"])) < 0))
        is_invalid = pc.starts_with(rest["urlkey"], _INVALID)
        invalid = pc.sum(is_invalid, min_count=0).as_py()
        counts.update(found=int(is_line.sum()) - len(rest), absent=len(rest) - invalid, invalid=invalid)
        outcomes = pc.if_else(is_invalid, "invalid", "absent").cast(TEXT)
        write(pa.table([rest["line"], rest["input_url"], outcomes], schema=UNMATCHED))
    return dict(counts)


def _numbered(urls: Any, storage_options: dict[str, Any] | None) -> dd.DataFrame:
    """`line` and `input_url` from a file, a list of URLs, or a pandas or Dask series or frame."""
    if isinstance(urls, str | os.PathLike):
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
        urls = dd.from_pandas(series, chunksize=_PARTITION_ROWS)
    # Stored first, because numbering the lines needs each partition's length.
    stored = store(urls.astype(pd.StringDtype("pyarrow")).to_frame("input_url"), pa.schema([INPUT_URL]))
    tasks = [
        stored.range_task("number-urls", partial(_number, start + 1), start, start + _PARTITION_ROWS)
        for start in range(0, max(1, stored.num_rows), _PARTITION_ROWS)
    ]
    return dd.from_delayed(tasks, meta=_number(1, lambda: [stored.schema.empty_table()]), verify_meta=False)


def _number(first: int, read: Callable[[], Iterable[pa.Table]]) -> Any:
    table = pa.concat_tables(read())
    return to_frame(table.append_column("line", pa.array(np.arange(first, first + len(table)))))


def _with_keys(partition: Any) -> pa.Table:
    lines = to_table(partition, _LINES)
    urls, numbers = lines["input_url"], lines["line"].cast(TEXT)
    starts = range(0, len(urls), _BATCH_ROWS)
    keys = [
        pa.array(map(urlkey_or_none, urls.slice(start, _BATCH_ROWS).to_pylist()), TEXT) for start in starts
    ]
    filled = pc.coalesce(pa.chunked_array(keys, TEXT), pc.utf8_replace_slice(numbers, 0, 0, _INVALID))
    lines = lines.set_column(2, "urlkey", filled)
    escaped = lines.filter(pc.match_substring_regex(filled, "%[89a-f]"))
    older = pa.array(map(older_key, escaped["urlkey"].to_pylist()), TEXT)
    again = escaped.set_column(2, "urlkey", older).filter(pc.not_equal(escaped["urlkey"], older))
    return pa.concat_tables([lines, again])


def _mark_repeats(lines: pa.Table) -> pa.Table:
    return lines.set_column(3, "repeat", pa.array(equals_previous(lines, ["urlkey", "input_url"])))


def _keys(lines: pa.Table) -> pa.ChunkedArray:
    return lines["urlkey"].filter(pc.less(lines["urlkey"], _INVALID)).cast(pa.large_binary())


def _hashes(texts: pa.ChunkedArray) -> np.ndarray:
    return pd.util.hash_array(texts.fill_null("").to_numpy(), categorize=False)


def _key_sum(lines: pa.Table) -> int:
    return int(_hashes(lines["urlkey"]).sum())


def _found(filters: Query, matches: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The ranks of these matches, and hashes of the URLs that were found by the older spelling of their key."""
    matches = filters.keep(matches)
    older = matches["input_url"].filter(pc.match_substring_regex(matches["urlkey"], _ESCAPED_TWICE))
    return np.unique(matches["rank"].to_numpy()), np.unique(_hashes(older))


def _match(
    index_slice: IndexSlice,
    limit: int | None,
    low: int,
    read_lines: Callable[[], Iterable[pa.Table]],
) -> pa.Table:
    def spellings() -> Iterator[pa.Table]:
        """A table at a time, because millions of URLs can fall between two keys of the index."""
        start = low
        for lines in read_lines():
            lines = lines.append_column("rank", pa.array(np.arange(start, start + len(lines))))
            start += len(lines)
            yield lines.filter(pc.invert(lines["repeat"])).drop_columns("repeat")

    def ranges() -> Iterator[tuple[bytes, bytes]]:
        return ((key, key + b"!") for lines in spellings() for key in _keys(lines).to_pylist())

    captures = replace(index_slice, reader=partial(index_slice.reader, ranges=ranges)).read(limit)
    keys = pc.unique(captures["urlkey"])
    wanted = pa.concat_tables(lines.filter(pc.is_in(lines["urlkey"], keys)) for lines in spellings())
    places = pa.table({"urlkey": captures["urlkey"], "place": np.arange(len(captures))})
    pairs = places.join(wanted, "urlkey", join_type="inner", use_threads=False)
    pairs = pairs.sort_by([("place", "ascending"), ("rank", "ascending")])
    columns = [*captures.take(pairs["place"]).columns, pairs["input_url"], pairs["rank"]]
    matches = pa.table(columns, schema=MATCHES)
    matches = matches.filter(pc.equal(www_names(matches["url"]), www_names(matches["input_url"])))
    if limit and len(matches) < limit <= len(captures):  # other sites' captures used up the limit
        return _match(index_slice, None, low, read_lines)
    return matches
