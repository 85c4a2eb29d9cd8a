"""The CDX server. It gets one request at a time, and each page is checked, because some arrive cut short.

A cut inside a line is always noticed and retried. A cut between lines is noticed only if the page is unfiltered
and is not the last.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypeVar

import pyarrow as pa

from ccrawl_dask.archive.attempt import BadReplyError
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import ask
from ccrawl_dask.compute.tasks import current_worker, stop_if_cancelled
from ccrawl_dask.errors import UnavailableError, UnreadableError
from ccrawl_dask.formats.json_lines import parse_index_lines
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.crawls import absent_crawl
from ccrawl_dask.index.query import Query
from ccrawl_dask.index.routes.slices import BLOCK_LINES, Reader, SlicedRoute
from ccrawl_dask.schema import CAPTURES, TEXT

log = logging.getLogger("ccrawl_dask")

T = TypeVar("T")

_ROW_BYTES = 500  # about the length of a row as JSON
_ROWS_PER_SLICE = 100_000
_MAX_PAGES = 10_000_000  # a whole crawl has about 200,000
# When this many requests in a row have run out of retries, the server is down and gets no more.
_FAILURES_IN_A_ROW = 8

_EMPTY = (200, b"")

_one_at_a_time = threading.Lock()
_failures: Counter[str] = Counter()


class CdxRoute(SlicedRoute):
    @property
    def address(self) -> str:
        return self.archive.index_url

    def plan(self, crawl: str) -> pa.Table:
        """Each unit is a page's number, the number of pages, the blocks in a page, and its query's number."""
        pattern = self.query.pattern
        assert pattern is not None
        if pattern.match == "domain" and pattern.url != pattern.host_key and "," not in pattern.host_key:
            log.warning(
                "the CDX server can find the subdomains of %s only by listing all of .%s; "
                "--via zipnum reads far less",
                pattern.url,
                pattern.host_key,
            )
        slices = []
        for number, scope in enumerate(_scopes(self.query)):
            try:
                pages, size = _ask(self.archive, crawl, [*scope, ("showNumPages", "true")], _parse_count)
            except UnreadableError as error:
                raise absent_crawl(self.archive, crawl, error.detail) from None
            # Slices of equal size, so that each has other pages to compare a short one with.
            count = -(-pages // max(1, _ROWS_PER_SLICE // (size * BLOCK_LINES)))
            edges = itertools.pairwise([pages * one // count for one in range(count)] + [pages])
            slices += [[(page, pages, size, number) for page in range(*edge)] for edge in edges]
        return pa.table({"units": pa.array(map(json.dumps, slices), TEXT)})

    def cost(self, units: list[Any]) -> Cost:
        rows = sum(size for _, _, size, _ in units) * BLOCK_LINES
        return Cost(rows, len(units), 0, rows * _ROW_BYTES)

    def reader(self, crawl: str) -> Reader:
        return partial(read, self.archive, self.query, crawl, gradually=bool(self.limit))


def read(
    archive: Archive, query: Query, crawl: str, units: list[Any], *, gradually: bool = False
) -> Iterator[tuple[list[Any], pa.Table | str]]:
    """The captures on these pages. With `gradually`, each page is yielded before the next is requested."""
    filters = _filters(query)
    params = [*_scopes(query)[units[0][3]], ("output", "json"), *filters]
    fullest = 0
    parse = partial(_parse_page, crawl)
    empty_is_whole = cache(partial(_sends_empty_pages, archive, crawl))

    def fetch(unit: list[int]) -> pa.Table | str:
        nonlocal fullest
        request = partial(_ask, archive, crawl, [*params, ("page", str(unit[0]))])
        try:
            table = request(lambda status, body: None if (status, body) == _EMPTY else parse(status, body))
            if table is None:
                table = CAPTURES.empty_table() if empty_is_whole() else request(parse)
        except UnavailableError as error:
            return f"{crawl}, page {unit[0]}: {error}"
        fullest = max(fullest, len(table))
        return table

    def settled(unit: list[int], page: pa.Table | str) -> tuple[list[Any], pa.Table | str]:
        # A page cut at the end of a line looks whole, so an unfiltered page with few rows is requested again.
        # A page in which a shard ends also has few rows, but it has the same number every time.
        retries = 0 if filters else archive.retries + 1
        while retries and not isinstance(page, str) and _is_short(len(page), fullest, *unit[:3]):
            again, retries = fetch(unit), retries - 1
            same = not isinstance(again, str) and len(again) == len(page)
            if same and not _is_cut(len(page), fullest, unit[2]):
                break
            page = again
            if not retries and not isinstance(page, str) and _is_short(len(page), fullest, *unit[:3]):
                page = f"{crawl}, page {unit[0]}: it keeps arriving cut short, last with {len(page)} rows"
        return [unit], page if isinstance(page, str) else query.keep(page)

    # A page is held back until the next has arrived, which shows how many rows a whole page has.
    waiting: list[tuple[list[int], pa.Table | str]] = []
    for unit in units:
        page = fetch(unit)
        waiting.append((unit, page))
        held = 0 if gradually or filters or isinstance(page, str) else 1
        while len(waiting) > held:
            yield settled(*waiting.pop(0))
    yield from itertools.starmap(settled, waiting)


def _is_short(rows: int, fullest: int, page: int, pages: int, size: int) -> bool:
    if page == pages - 1:
        return False
    if fullest < BLOCK_LINES:  # blocks of another size, so compare only with the other pages
        return size > 2 and fullest > 0 and rows * 2 <= fullest
    return rows < (size - (page == 0)) * BLOCK_LINES  # a range starts somewhere in its first block


def _is_cut(rows: int, fullest: int, size: int) -> bool:
    """Whether more is missing than the ends of shards could explain."""
    return fullest >= BLOCK_LINES and rows < (size - 2) * BLOCK_LINES


def _scopes(query: Query) -> list[list[tuple[str, str]]]:
    assert query.pattern is not None
    queries = query.pattern.cdx_queries()
    return [[("url", url), ("matchType", match), ("allowFuzzy", "false")] for url, match in queries]


def _filters(query: Query) -> list[tuple[str, str]]:
    """The filters that the server can apply. Media types are not, since either of two fields may match."""
    filters = [f"url:{text}" for text in query.url_contains if text]
    filters += [f"!url:{text}" for text in query.url_not_contains if text]
    if query.status:
        codes = "|".join(map(str, query.status))
        filters.append(f"=status:{codes}" if len(query.status) == 1 else f"~status:({codes})$")
    for codes in filter(None, ("|".join(query.lang), "|".join(query.main_lang))):
        filters.append(f"~languages:.*({codes})" if "|" in codes else f"languages:{codes}")
    dates = [(name, stamp) for name, stamp in (("from", query.from_), ("to", query.to)) if stamp]
    return [("filter", text) for text in filters] + dates


def _ask(archive: Archive, crawl: str, params: list[tuple[str, str]], parse: Callable[[int, bytes], T]) -> T:
    if _failures[archive.run_id] >= _FAILURES_IN_A_ROW:
        raise UnavailableError("not requested, because the server has stopped answering")
    with _one_at_a_time, _cluster_lock():
        stop_if_cancelled()
        try:
            answer = ask(archive, f"{archive.index_url}{crawl}-index", params, parse)
        except UnavailableError:
            if archive.run_id:  # outside a run nothing would reset the count
                _failures[archive.run_id] += 1
            raise
    del _failures[archive.run_id]
    return answer


def _cluster_lock() -> contextlib.AbstractContextManager[Any]:
    if current_worker() is None:
        return contextlib.nullcontext()
    from distributed import Lock

    return Lock("ccrawl-dask-cdx")


def _no_captures(status: int, body: bytes) -> bool:
    with contextlib.suppress(ValueError, AttributeError):
        reply = json.loads(body) if status == 404 else {}
        return bool(reply.get("message", reply.get("error", "")).startswith("No Captures found"))
    return False


def _sends_empty_pages(archive: Archive, crawl: str) -> bool:
    """Whether an empty page means "no captures", as in pywb. From Common Crawl it means a page cut short."""
    nothing = [("url", "no-captures.invalid/"), ("output", "json"), ("allowFuzzy", "false")]
    return _ask(archive, crawl, nothing, lambda status, body: (status, body) == _EMPTY)


def _parse_count(status: int, body: bytes) -> tuple[int, int]:
    if _no_captures(status, body):
        return 0, 1
    if status == 404:
        raise UnreadableError("not_found", "the index server answers 404")
    try:
        reply = json.loads(body)
        pages, size = int(reply["pages"]), int(reply["pageSize"])
    except (ValueError, KeyError, TypeError, OverflowError):
        pages = size = -1
    if status != 200 or not 0 <= pages <= _MAX_PAGES or size < 1:
        raise BadReplyError(f"status {status} and no count of pages: {body[:100]!r}")
    return pages, size


def _parse_page(crawl: str, status: int, body: bytes) -> pa.Table:
    if _no_captures(status, body):
        return CAPTURES.empty_table()
    if status != 200:
        raise BadReplyError(f"status {status}: {body[:100]!r}")
    if not body.endswith(b"\n"):
        raise BadReplyError(f"a page cut short after {len(body)} bytes")
    try:
        table = parse_index_lines(body, "the reply", crawl)
    except ValueError as error:
        raise BadReplyError(f"a damaged page ({error})") from None
    if len(table) != body.count(b"\n") or table["urlkey"].null_count:
        raise BadReplyError("a page with lines that are not captures")
    return table
