"""One search, from its source through its filters and reductions, as a frame or a stream of tables."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.tasks import Task, computed, in_order, partitions, progress_bar, thread_count
from ccrawl_dask.formats.writers import open_file
from ccrawl_dask.index.cache import Cache
from ccrawl_dask.index.crawls import choose_crawls
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.parts import Gaps, Part, Reader, incomplete
from ccrawl_dask.index.routes.planning import Planner, read_and_tidy
from ccrawl_dask.options import with_keywords
from ccrawl_dask.schema import CAPTURES, INPUT_URL, empty_frame, to_frame, to_table
from ccrawl_dask.spellings import parse_date

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import Delayed

    from ccrawl_dask.index.routes.url_list import UrlList

log = logging.getLogger("ccrawl_dask")

# Starting a cluster takes as long as reading about this many blocks, or partitions, in one process.
_FEW_BLOCKS = 300
_FEW_PARTITIONS = 8
_FEW_URLS = 5_000
_FIRST_WITH_LANGUAGES = "CC-MAIN-2018-34"


@with_keywords(Selection)
def search(
    pattern: str | None = None,
    *,
    crawls: str | int | Iterable[str | int] | None = None,
    via: str = "auto",
    urls: Any = None,
    archive: Archive | None = None,
    storage_options: dict[str, Any] | None = None,
    **options: Any,
) -> dd.DataFrame:
    """The captures that an index has for a URL, a pattern, a list of URLs or some filters.

    Args:
        pattern: A URL, `example.com/blog/*` or `*.example.com`.
        crawls: `"latest"`, `"all"`, ids, years, or a number of the newest. By default the crawls that
            the dates call for, or else the latest.
        via: `"zipnum"`, `"cdx"` or `"columnar"`. `"auto"` is zipnum, or columnar when there is no URL.
        urls: URLs to look up: a file, a list, or a pandas or Dask series or frame. Rows get `input_url`.
        archive: Endpoints, rate and retries; by default Common Crawl's.
        storage_options: Passed to fsspec for the files that options name.
        **options: Any other flag of `ccrawl-dask search`, with underscores: `status=200`, `lang="vie"`,
            `from_="2024-03"`, `input=[...]`, `at=...`, `limit=10`. docs/search.md lists them.

    Returns:
        A plain Dask dataframe. Finding the index's blocks or pages happens now and reading them is lazy,
        except that a URL list, a reduction or a limit does all its reading now.

    Raises:
        IncompleteError: A page or block never arrived, now or when the frame is computed. The same call
            again requests only what is missing.

    Examples:
        >>> from ccrawl_dask.sample import open_sample
        >>> with open_sample() as sample:
        ...     captures = search("*.news.example", status=200, archive=sample.archive).compute()
        >>> set(captures["status"].tolist())
        {200}
    """
    selection = Selection.of(pattern=pattern, crawls=crawls, via=via, urls=urls, **options)
    return Search(selection, archive or Archive(), storage_options).frame()


@dataclass
class Search:
    """One run of a selection.

    Attributes:
        gaps: Unless strict, what never arrives is passed over, and `tables` raises only at its end.
        on_large: Called before the heavy work when there is enough of it for a cluster.
        figures: Filled with what the run counts.
    """

    selection: Selection
    archive: Archive
    storage_options: dict[str, Any] | None = None
    gaps: Gaps = field(default_factory=Gaps)
    on_large: Callable[[], None] = lambda: None
    figures: dict[str, Any] = field(default_factory=dict)
    _cache: Cache | None = None

    def frame(self) -> dd.DataFrame:
        """The answer as a Dask dataframe."""
        if self.selection.limit:
            calls = [partial(pa.concat_tables, [table]) for table in self.tables() if len(table)]
            return _from_calls(calls, self.schema, "captures")
        frame = self._reduced(self._source())
        if self.selection.reduces or self.selection.route == "urls":
            self._conclude()
        return frame

    def tables(self, schema: pa.Schema | None = None) -> Generator[pa.Table]:
        """The answer, or these columns of it, a table at a time. Reading stops at the limit."""
        schema = schema or self.schema
        left = self.selection.limit
        try:
            with contextlib.closing(self._stream(schema)) as tables:
                for table in tables:
                    yield table.select(schema.names).slice(0, left)
                    if left is not None and (left := left - len(table)) <= 0:
                        break
            self._conclude()
        finally:
            if self._cache:
                self._cache.clear_unless_incomplete()

    def count(self) -> int:
        """How many captures of the columnar index pass the filters."""
        from ccrawl_dask.index.routes.columnar.search import count_columnar

        cache = self._columnar_cache([])
        try:
            total = count_columnar(self._query, self.crawls, self.archive, cache)
            self._conclude()
        finally:
            cache.clear_unless_incomplete()
        return total

    @cached_property
    def schema(self) -> pa.Schema:
        """The answer's columns."""
        route = self.selection.route
        carries = route == "urls" or (route == "input" and INPUT_URL.name in self._saved.columns)
        return CAPTURES.append(INPUT_URL) if carries else CAPTURES

    @cached_property
    def _query(self) -> Query:
        return self.selection.query(self.storage_options)

    @cached_property
    def crawls(self) -> list[str]:
        """The ids of the crawls to read."""
        chosen = self.selection
        at = chosen.at and parse_date(chosen.at)
        dates = {"from_": self._query.from_, "to": self._query.to, "at": at}
        self.figures["crawls"] = choose_crawls(
            self.archive, chosen.crawls, not_after=chosen.not_after, **dates
        )
        return list(self.figures["crawls"])

    @cached_property
    def _saved(self) -> dd.DataFrame:
        from ccrawl_dask.formats.read import read_captures

        return read_captures(list(self.selection.input or ()), storage_options=self.storage_options)

    def _stream(self, schema: pa.Schema) -> Generator[pa.Table]:
        route, limit = self.selection.route, self.selection.limit
        if self.selection.reduces or route == "input" or (route == "urls" and not limit):
            frame = self._reduced(self._source())
            yield from partitions(frame, partial(to_table, schema=schema), ahead=1 if limit else None)
        elif route == "columnar":
            from ccrawl_dask.index.routes.columnar.search import stream_columnar

            # No cluster: Arrow decodes outside the GIL, so threads do as well and need no start-up.
            cache = self._columnar_cache(schema.names)
            yield from stream_columnar(self._query, self.crawls, self.archive, cache, schema)
        elif route == "urls":
            yield from computed(self._matches(self._url_list()), ahead=1)
        elif limit or route == "cdx":
            # One request at a time leaves a cluster nothing to do, and later crawls may never be needed.
            yield from (part.read(reader, limit) for part, reader in self._parts())
        else:
            reads = [Task("read-zipnum", partial(part.read, reader)) for part, reader in self._all_parts()]
            show = None if len(reads) > _FEW_PARTITIONS else False
            with (
                progress_bar(len(reads), "part", "index", show) as bar,
                contextlib.closing(in_order(reads, ahead=2 * thread_count())) as tables,
            ):
                for table in tables:
                    bar.update()
                    yield table

    def _source(self) -> dd.DataFrame:
        route = self.selection.route
        if route == "urls":
            return self._listed()
        if route in ("zipnum", "cdx"):
            parts = self._all_parts()
            if self.selection.reduces:
                reads = [partial(part.read, reader) for part, reader in parts]
            else:
                reads = [partial(read_and_tidy, part, reader, len(parts)) for part, reader in parts]
            if not parts:
                self._conclude()
            return _from_calls(reads, CAPTURES, f"read-{route}")
        if route == "input":
            frame = self._saved
            if self._query.columns:
                frame = frame.map_partitions(filter_captures, self._query, self.schema, meta=frame._meta)
        elif self.crawls:
            from ccrawl_dask.index.routes.columnar.search import search_columnar

            frame = search_columnar(
                self._query, self.crawls, self.archive, self._columnar_cache(CAPTURES.names)
            )
        else:
            frame = _from_calls([], CAPTURES, "captures")
        if frame.npartitions > _FEW_PARTITIONS and (self.selection.reduces or not self.selection.limit):
            self.on_large()
        return frame

    def _reduced(self, frame: dd.DataFrame) -> dd.DataFrame:
        chosen = self.selection
        if not chosen.reduces:
            return frame
        from ccrawl_dask.reduce.choose import dedup, latest, nearest
        from ccrawl_dask.reduce.missing import missing_from

        budget = chosen.max_buffer
        if chosen.missing_from:
            frame = missing_from(
                frame, chosen.missing_from, storage_options=self.storage_options, max_buffer=budget
            )
        if chosen.at:
            frame = nearest(frame, chosen.at, not_after=chosen.not_after, per=chosen.per, max_buffer=budget)
        if chosen.latest_only:
            frame = latest(frame, per=chosen.per, max_buffer=budget)
        return dedup(frame, max_buffer=budget) if chosen.dedup else frame

    def _plan(self, urls: UrlList | None = None) -> tuple[Planner, Cache]:
        chosen = self.selection
        limit = None if chosen.reduces else chosen.limit
        if self._query.lang or self._query.main_lang:
            _warn_of_no_languages(self.crawls)
        planner = Planner(chosen.route, self.archive, self._query, self.crawls, limit, self.gaps, urls)
        self._cache = planner.open_cache()
        return planner, self._cache

    def _columnar_cache(self, columns: Sequence[str]) -> Cache:
        from ccrawl_dask.index.routes.columnar.search import open_cache

        self._cache = open_cache(self._query, self.crawls, self.archive, columns)
        return self._cache

    def _parts(self) -> Iterator[tuple[Part, Reader]]:
        planner, cache = self._plan()
        return planner.parts(cache)

    def _matches(self, urls: UrlList) -> Iterator[Delayed]:
        planner, cache = self._plan(urls)
        return planner.matches(cache)

    def _all_parts(self) -> list[tuple[Part, Reader]]:
        parts = list(self._parts())
        blocks = itertools.accumulate(len(part) for part, _ in parts)
        if self.selection.route == "zipnum" and any(count > _FEW_BLOCKS for count in blocks):
            self.on_large()
        return parts

    def _url_list(self) -> UrlList:
        from ccrawl_dask.index.routes.url_list import UrlList, numbered

        lines = numbered(self.selection.urls, self.storage_options)
        if self.crawls and (lines.npartitions > 1 or len(lines) > _FEW_URLS):
            self.on_large()
        return UrlList.sorted(lines, self.selection.max_buffer)

    def _listed(self) -> dd.DataFrame:
        from ccrawl_dask.index.routes.url_list import UNMATCHED, staged_matches

        path = self.selection.unmatched
        opening = open_file(path, UNMATCHED, None, self.storage_options) if path else contextlib.nullcontext()
        # Opened first, so that a path that cannot be written is refused before the work.
        with contextlib.suppress(_UnaccountedError), opening as file:
            urls = self._url_list()
            matches = staged_matches(list(self._matches(urls)), self.selection.max_buffer)
            if self.gaps.named():
                log.warning(
                    "part of the index is missing, so no line of the list is counted or listed as absent"
                )
                raise _UnaccountedError
            self.figures.update(urls.account(matches, file.write if file else lambda table: None))
        return matches.to_frame()[self.schema.names]

    def _conclude(self) -> None:
        if gaps := self.gaps.named():
            if self._cache:
                self._cache.mark_incomplete()
            raise incomplete(gaps)
        if self._cache:
            self._cache.clear()


class _UnaccountedError(Exception):
    """Discards the file of unmatched lines."""


def _warn_of_no_languages(crawls: list[str]) -> None:
    if early := [crawl for crawl in crawls if crawl < _FIRST_WITH_LANGUAGES]:
        log.warning(
            "The index names no languages, so the language filter keeps nothing, in %s", ", ".join(early)
        )


def filter_captures(frame: pd.DataFrame, query: Query, schema: pa.Schema) -> pd.DataFrame:
    return to_frame(query.keep(to_table(frame, schema)))


def _from_calls(calls: Sequence[Callable[[], pa.Table]], schema: pa.Schema, label: str) -> dd.DataFrame:
    import dask.dataframe as dd

    return dd.from_map(_call, calls or [schema.empty_table], meta=empty_frame(schema), label=label)


def _call(call: Callable[[], pa.Table]) -> pd.DataFrame:
    return to_frame(call())
