"""A list of URLs, sorted by urlkey and merged against a ZipNum index so that each block is read once."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import math
import os
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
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

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_range
from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, StoredTable, rows_per_task, sort, store
from ccrawl_dask.compute.progress import showing_progress, with_progress
from ccrawl_dask.compute.tasks import computed, partitions
from ccrawl_dask.errors import CcrawlError, UnreadableError, UsageError
from ccrawl_dask.formats.fields import URLS
from ccrawl_dask.formats.keep_columns import with_kept
from ccrawl_dask.formats.outputs import open_file
from ccrawl_dask.formats.read import read_urls
from ccrawl_dask.index.crawls import crawl_id, list_crawls
from ccrawl_dask.index.query import Query, www_names
from ccrawl_dask.index.routes import zipnum
from ccrawl_dask.index.routes.cluster_idx import ZipnumBlock
from ccrawl_dask.index.routes.route import Route
from ccrawl_dask.index.routes.slices import IndexSlice
from ccrawl_dask.schema import CAPTURES, INPUT_URL, TEXT, text_hashes, to_frame, to_table
from ccrawl_dask.urlkey import older_key, urlkey_or_none
from ccrawl_dask.warc.plan import equals_previous

log = logging.getLogger("ccrawl_dask")

# A line's `crawl` is empty if it is looked up in every crawl. `variant` is a hash of its crawl and kept values.
# `repeat` marks a line that equals an earlier one in these and in the spelling of its URL.
_LINES = pa.schema(
    [
        ("line", pa.int64()),
        INPUT_URL,
        ("urlkey", TEXT),
        ("repeat", pa.bool_()),
        ("crawl", TEXT),
        ("variant", pa.uint64()),
    ]
)
_SAME_LINE = ("crawl", "urlkey", "input_url", "variant")
# Put before the names of the kept columns, which may be any of those above.
_KEPT = "kept "
# The values of `crawl_column`, as the list spells them.
_NAMED = "named crawl"
# A match also has the place of its line in the sorted list, and that line's variant.
_RANK, _VARIANT = pa.field("ccrawl-dask rank", pa.int64()), pa.field("ccrawl-dask variant", pa.uint64())
UNMATCHED = pa.schema([("line", pa.int64()), INPUT_URL, ("outcome", TEXT)])

# The crawl of an invalid line. With its number it is also its key, so such lines sort last and can span partitions.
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

    @cached_property
    def schema(self) -> pa.Schema:
        kept = [field.with_name(field.name.removeprefix(_KEPT)) for field in self._kept_fields]
        return pa.schema([*CAPTURES, INPUT_URL, *kept])

    @cached_property
    def _listed(self) -> dd.DataFrame:
        """`line`, `input_url`, the kept columns, and the crawls if a column names them."""
        columns = {_KEPT + name: source for name, source in self.selection.kept().items()}
        if self.selection.crawl_column:
            columns[_NAMED] = self.selection.crawl_column
        return _numbered(self.selection.urls, columns, self.storage_options)

    @cached_property
    def _kept_fields(self) -> list[pa.Field]:
        names = {_KEPT + name: _KEPT + name for name in self.kept}
        return with_kept(self._listed, names, "urls")[1] if names else []

    @cached_property
    def crawls(self) -> list[str]:
        if not self.selection.crawl_column:
            return super().crawls
        named = set().union(*partitions(self._listed[[_NAMED]], _named_crawls))
        crawls = self.figures["crawls"] = _known(self.archive, sorted(named, reverse=True))
        if unknown := sorted(named - {*crawls}):
            log.warning(
                "there is no crawl %s, so the lines that name one are invalid", " or ".join(unknown[:10])
            )
        return crawls

    @cached_property
    def lines(self) -> StoredTable:
        """The lines of the list in the order of their crawls and keys, with the invalid ones last.

        A line whose key was spelled differently in older crawls has a second row, with that spelling.
        """
        if self.crawls and (self._listed.npartitions > 1 or len(self._listed) > _FEW_URLS):
            self.start_cluster()
        schema = pa.schema([*_LINES, *self._kept_fields])
        by = [(name, "ascending") for name in (*_SAME_LINE, "line")]
        crawls, budget = self.crawls if self.selection.crawl_column else None, self.selection.max_buffer
        with showing_progress("sorting the URLs"):
            keyed = store(self._listed, schema, partial(_with_keys, schema, crawls))
            return sort(keyed, by, together=2, finish=_mark_repeats, max_buffer=budget, consume=True)

    @cached_property
    def _ranks(self) -> dict[str, list[tuple[int, int]]]:
        """For each value of `crawl`, the ranks that its lines have in each partition."""
        ranks, start = defaultdict(list), 0
        for counts in self.lines.map("count-urls", _lines_by_crawl, ["crawl"]):
            for crawl, count in counts:
                ranks[crawl].append((start, start + count))
                start += count
        return ranks

    def frame(self) -> dd.DataFrame:
        with contextlib.ExitStack() as stack:
            write: Callable[[pa.Table], Any] = len
            if path := self.selection.unmatched:
                # Opened first, so that a path that cannot be written is refused before the work.
                file = stack.enter_context(open_file(path, UNMATCHED, None, self.storage_options))
                write = file.write
            with showing_progress("reading the index"):
                matches = store(
                    list(self._tasks()),
                    pa.schema([*self.schema, _RANK, _VARIANT]),
                    max_buffer=self.selection.max_buffer,
                )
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
        return matches.to_frame(partial(_as_captures, self.kept))

    def tables(self, schema: pa.Schema) -> Generator[pa.Table]:
        if not self.limit:
            return Route.tables(self, schema)
        return with_progress(computed(self._tasks(), ahead=1), None, "slice", "reading the index")

    def _tasks(self) -> Iterator[Delayed]:
        """For each slice, a task that gives a row for each capture and each spelling of its URL in the list."""
        columns = ["urlkey", "repeat", "variant", "input_url", *(field.name for field in self._kept_fields)]
        for one in self.slices():
            yield self.lines.range_task(
                "match-urls", partial(_match, one, self.limit), one.low, one.high, columns
            )

    def identity(self) -> list[int]:
        sums = self.lines.map("hash-urls", _key_sum, ["crawl", "urlkey"])
        return [self.lines.num_rows, sum(sums) % 2**64]

    def plan(self, crawl: str) -> pa.Table:
        """Besides its blocks, a slice has the ranks from `low` to `high` of the URLs that they may hold."""
        # A task holds its matches several times over, and a kept column may have whole documents.
        most_lines = rows_per_task([self.lines], DEFAULT_MAX_BUFFER) // 4 if self.kept else math.inf
        rows, batch = [], list[tuple[ZipnumBlock, int, int]]()
        for block, low, high in self._blocks(crawl):
            if batch and (len(batch) >= zipnum.BLOCKS_PER_SLICE or high - batch[0][1] > most_lines):
                rows.append(_slice_of(batch))
                batch = []
            batch.append((block, low, high))
        rows += [_slice_of(batch)] if batch else []
        return pa.Table.from_pylist(rows, pa.schema({"units": TEXT, "low": pa.int64(), "high": pa.int64()}))

    def _blocks(self, crawl: str) -> Iterator[tuple[ZipnumBlock, int, int]]:
        index = zipnum.open_index(self.archive, crawl, self.kept_reads)

        def touched() -> Iterator[tuple[ZipnumBlock, int, int]]:
            # A partition at a time, because all the lines of a key are in one.
            ranks = self._ranks[crawl if self.selection.crawl_column else ""]
            reads = (self.lines.range_task("url-keys", _read_keys, *edges, ["urlkey"]) for edges in ranks)
            for (start, _), column in zip(ranks, computed(reads, ahead=1), strict=True):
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


def _slice_of(batch: list[tuple[ZipnumBlock, int, int]]) -> dict[str, Any]:
    blocks, lows, highs = zip(*batch, strict=True)
    return {"units": json.dumps(blocks), "low": lows[0], "high": highs[-1]}


def _account(
    listed: StoredTable, matches: StoredTable, filters: Query, write: Callable[[pa.Table], Any]
) -> dict[str, int]:
    """How many lines were found, absent and invalid. The last two go to `write` as `UNMATCHED`.

    Only the matches that pass `filters` count.
    """
    found = np.zeros(listed.num_rows, bool)
    by_older_key = []
    columns = sorted({_RANK.name, _VARIANT.name, "urlkey", "input_url", *filters.columns})
    for ranks, hashes in matches.map("found-urls", partial(_found, filters), columns):
        found[ranks] = True
        by_older_key.append(hashes)
    found_by_older_key = pd.Index(np.unique(np.concatenate(by_older_key)))
    counts = Counter({"found": 0, "absent": 0, "invalid": 0})
    original = start = 0
    for lines in listed.tables(_LINES.names, _BATCH_ROWS):
        if not len(lines):
            continue
        own = np.where(lines["repeat"].to_numpy(), original, np.arange(start, start + len(lines)))
        originals = np.maximum.accumulate(own)
        original, start = originals[-1], start + len(lines)
        is_line = pc.invert(pc.match_substring_regex(lines["urlkey"], _ESCAPED_TWICE)).to_numpy()
        rest = lines.filter(pa.array(is_line & ~found[originals]))
        if len(found_by_older_key):
            hashes = text_hashes(rest["input_url"]) ^ rest["variant"].to_numpy()
            rest = rest.filter(pa.array(found_by_older_key.get_indexer(hashes) < 0))
        is_invalid = pc.starts_with(rest["urlkey"], _INVALID)
        invalid = pc.sum(is_invalid, min_count=0).as_py()
        counts.update(found=int(is_line.sum()) - len(rest), absent=len(rest) - invalid, invalid=invalid)
        outcomes = pc.if_else(is_invalid, "invalid", "absent").cast(TEXT)
        write(pa.table([rest["line"], rest["input_url"], outcomes], schema=UNMATCHED))
    return dict(counts)


def _numbered(urls: Any, columns: dict[str, str], storage_options: dict[str, Any] | None) -> dd.DataFrame:
    """`line`, `input_url` and `columns`, from a file, a list of URLs, or a pandas or Dask series or frame."""
    if isinstance(urls, str | os.PathLike):
        return read_urls(urls, replace(URLS, kept=tuple(columns.items())), storage_options=storage_options)
    if not isinstance(urls, pd.DataFrame | dd.DataFrame | dd.Series):
        try:
            urls = pd.Series(list(urls), dtype=pd.StringDtype("pyarrow"))
        except (TypeError, ValueError) as error:
            raise UsageError(f"urls is not a file, a list of URLs or a frame: {error}") from None
    frame = urls.to_frame("url") if isinstance(urls, pd.Series | dd.Series) else urls
    names = [name for name in frame.columns if str(name).lower() in ("url", "input_url")] or frame.columns
    if len(names) != 1 and "input_url" not in names:
        raise UsageError("urls: the frame needs one column named url, or only one column")
    urls = frame["input_url" if "input_url" in names else names[0]].astype(pd.StringDtype("pyarrow"))
    frame, fields = with_kept(frame, columns, "urls")
    frame = frame.assign(input_url=urls)[["input_url", *columns]]
    if isinstance(frame, pd.DataFrame):
        frame = dd.from_pandas(frame.reset_index(drop=True), chunksize=_PARTITION_ROWS)
    # Stored first, because numbering the lines needs each partition's length.
    stored = store(frame, pa.schema([INPUT_URL, *fields]))
    step = min(_PARTITION_ROWS, rows_per_task([stored], DEFAULT_MAX_BUFFER))
    tasks = [
        stored.range_task("number-urls", partial(_number, start + 1), start, start + step)
        for start in range(0, max(1, stored.num_rows), step)
    ]
    return dd.from_delayed(tasks, meta=_number(1, lambda: [stored.schema.empty_table()]), verify_meta=False)


def _number(first: int, read: Callable[[], Iterable[pa.Table]]) -> Any:
    table = pa.concat_tables(read())
    numbered = table.append_column("line", pa.array(np.arange(first, first + len(table))))
    return to_frame(numbered, kept=table.column_names[1:])


def _crawl_ids(lines: pd.DataFrame) -> pa.Array:
    """The id that each line names; null if its value does not have the form of one."""
    distinct = (
        pa.table(lines[[_NAMED]].astype(pd.StringDtype("pyarrow")))[0].combine_chunks().dictionary_encode()
    )
    return pa.array(map(crawl_id, distinct.dictionary.to_pylist()), TEXT).take(distinct.indices)


def _named_crawls(lines: pd.DataFrame) -> list[str]:
    return list(_crawl_ids(lines).drop_null().unique().to_pylist())


def _known(archive: Archive, named: list[str]) -> list[str]:
    """The crawls that exist. The index server is asked only about those whose index is not served."""
    failures = {}
    for crawl in named:
        try:
            read_range(archive, zipnum.index_file(crawl, "cluster.idx"), 0, 1)
        except CcrawlError as error:
            failures[crawl] = error
    try:
        unknown = failures.keys() - {crawl.id for crawl in (list_crawls(archive) if failures else ())}
    except CcrawlError:
        # Without the list, only "not found" beside a crawl that is served tells an unknown id from a wrong address.
        absent = {crawl for crawl, error in failures.items() if isinstance(error, UnreadableError)}
        unknown = absent if len(failures) < len(named) else set()
    return [crawl for crawl in named if crawl not in unknown]


def _with_keys(schema: pa.Schema, crawls: list[str] | None, partition: pd.DataFrame) -> pa.Table:
    lines = to_table(partition, schema)
    urls, numbers = lines["input_url"], lines["line"].cast(TEXT)
    starts = range(0, len(urls), _BATCH_ROWS)
    keys = pa.chunked_array(
        [pa.array(map(urlkey_or_none, urls.slice(start, _BATCH_ROWS).to_pylist()), TEXT) for start in starts],
        TEXT,
    )
    ids, is_valid, compared = pa.scalar("", TEXT), keys.is_valid(), lines.columns[len(_LINES) :]
    if crawls is not None:
        ids = _crawl_ids(partition)
        is_valid, compared = pc.and_(is_valid, pc.is_in(ids, pa.array(crawls, TEXT))), [*compared, ids]
    keys = pc.if_else(is_valid, keys, pc.utf8_replace_slice(numbers, 0, 0, _INVALID))
    lines = lines.set_column(2, "urlkey", keys).set_column(4, "crawl", pc.if_else(is_valid, ids, _INVALID))
    lines = lines.set_column(5, "variant", [_row_hashes(compared, len(lines))])
    escaped = lines.filter(pc.match_substring_regex(keys, "%[89a-f]"))
    older = pa.array(map(older_key, escaped["urlkey"].to_pylist()), TEXT)
    again = escaped.set_column(2, "urlkey", older).filter(pc.not_equal(escaped["urlkey"], older))
    return pa.concat_tables([lines, again])


def _mark_repeats(lines: pa.Table) -> pa.Table:
    return lines.set_column(3, "repeat", pa.array(equals_previous(lines, _SAME_LINE)))


def _lines_by_crawl(lines: pa.Table) -> list[tuple[str, int]]:
    return sorted((one["values"], one["counts"]) for one in pc.value_counts(lines["crawl"]).to_pylist())


def _read_keys(read: Callable[[], Iterable[pa.Table]]) -> pa.ChunkedArray:
    return _keys(pa.concat_tables(read()))


def _keys(lines: pa.Table) -> pa.ChunkedArray:
    return lines["urlkey"].cast(pa.large_binary())


def _row_hashes(columns: list[pa.ChunkedArray], rows: int) -> np.ndarray:
    """For each row, a hash of its values in these columns, which may have any type."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        texts = column if column.type == TEXT else pa.array(map(repr, column.to_pylist()), TEXT)
        hashes = hashes * np.uint64(1_000_003) + text_hashes(texts)
    return hashes


def _as_captures(kept: list[str], matches: pa.Table) -> pd.DataFrame:
    return to_frame(matches.drop_columns([_RANK.name, _VARIANT.name]), kept=kept)


def _key_sum(lines: pa.Table) -> int:
    return int(pd.util.hash_array(_row_hashes(lines.columns, len(lines))).sum())


def _found(filters: Query, matches: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The ranks of these matches, and hashes of the lines that were found by the older spelling of their key."""
    matches = filters.keep(matches)
    older = matches.filter(pc.match_substring_regex(matches["urlkey"], _ESCAPED_TWICE))
    hashes = text_hashes(older["input_url"]) ^ older[_VARIANT.name].to_numpy()
    return np.unique(matches[_RANK.name].to_numpy()), np.unique(hashes)


def _match(
    index_slice: IndexSlice, limit: int | None, read_lines: Callable[[], Iterable[pa.Table]]
) -> pa.Table:
    def spellings() -> Iterator[pa.Table]:
        """A table at a time, because millions of URLs can fall between two keys of the index."""
        start = index_slice.low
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
    # Joined by position, because Arrow cannot carry lists or objects through a join.
    rows = pa.table({"urlkey": wanted["urlkey"], "row": np.arange(len(wanted))})
    pairs = places.join(rows, "urlkey", join_type="inner", use_threads=False)
    pairs = pairs.sort_by([("place", "ascending"), ("row", "ascending")])
    matches, lines = captures.take(pairs["place"]), wanted.take(pairs["row"])
    for name in ("input_url", *(name for name in lines.column_names if name.startswith(_KEPT))):
        matches = matches.append_column(name.removeprefix(_KEPT), lines[name])
    matches = matches.append_column(_RANK, lines["rank"]).append_column(_VARIANT, lines["variant"])
    matches = matches.filter(pc.equal(www_names(matches["url"]), www_names(matches["input_url"])))
    if limit and len(matches) < limit <= len(captures):  # other sites' captures used up the limit
        return _match(index_slice, None, read_lines)
    return matches
