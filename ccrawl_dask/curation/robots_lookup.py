"""Finding the robots.txt of many hosts in the archive. No request ever goes to the hosts themselves."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from urllib.parse import urldefrag, urljoin

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.engine import StoredTable, sort, store
from ccrawl_dask.curation.by_part import count_values
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.search import open_route, search_frame
from ccrawl_dask.records.iterator import Chunk, Failure, as_record, read_records
from ccrawl_dask.schema import CAPTURES, INPUT_URL, TEXT, to_frame
from ccrawl_dask.warc.plan import KEY, Coalescing, equals_previous
from ccrawl_dask.warc.record import Record

# What the archive has for a host. RFC 9309 allows everything after a 4xx, and nothing after a 5xx.
FOUND, NO_CAPTURE, NO_FILE, SERVER_ERROR = "found", "no_capture", "no_file", "server_error"
# The index names a capture, and its record could not be read.
UNREADABLE = "unreadable"
_REDIRECT = "redirect"

# One row for each host of each part. `origin` is a scheme and a host, and `url` is where its robots.txt is
# looked for next. `content` is the file if it was found, and otherwise says what happened.
HOSTS = pa.schema({"part": pa.int64(), "origin": TEXT, "url": TEXT, "outcome": TEXT, "content": TEXT})
_CAPTURES = pa.schema([INPUT_URL, *map(CAPTURES.field, ("url", "timestamp", "status", *KEY))])
# RFC 9309 asks for at least five redirects and 500 KiB.
_MOST_REDIRECTS, _LARGEST_FILE = 5, 500 << 10
_RECORDS_PER_TASK = 500
# Rows in memory while sorting, for all workers together.
SORT_BUFFER = 200_000


def look_up(hosts: StoredTable, archive: Archive, crawls: Sequence[str]) -> StoredTable:
    """The rows of `hosts`, which have no outcome yet, each with its outcome and content."""
    for _ in range(_MOST_REDIRECTS + 1):
        if not count_values(hosts, "outcome")[None]:
            break
        answers = _fetched(_best_captures(hosts, archive, crawls), archive)
        both = [
            table.range_task("join-robots", _whole, *edge)
            for table in (hosts, answers)
            for edge in _edges(table, 20_000)
        ]
        # An answer has no part, so it sorts next to the rows that wait for it.
        hosts = sort(
            store(both, HOSTS), [("url", "ascending")], finish=_answered, max_buffer=SORT_BUFFER, consume=True
        )
    return hosts.transform(_without_redirects)


def _edges(table: StoredTable, rows: int) -> list[tuple[int, int]]:
    return [(start, start + rows) for start in range(0, table.num_rows, rows)]


def _whole(read: Callable[[], Iterable[pa.Table]]) -> pa.Table:
    return pa.concat_tables(read())


def _best_captures(hosts: StoredTable, archive: Archive, crawls: Sequence[str]) -> StoredTable:
    """One capture for each URL that waits for an answer and has any, in the order of the WARC files."""
    urls = hosts.to_frame(_waiting_urls)
    route = open_route(Selection.of(urls=urls, crawls=crawls), archive, quiet=True)
    captures = store(search_frame(route), _CAPTURES)
    best = sort(captures, [("input_url", "ascending")], finish=_best, consume=True)
    return sort(best, [(name, "ascending") for name in (*KEY, "input_url")], consume=True)


def _waiting_urls(hosts: pa.Table) -> object:
    return to_frame(pa.table({"url": pc.unique(hosts["url"].filter(pc.is_null(hosts["outcome"])))}))


def _best(captures: pa.Table) -> pa.Table:
    """The newest capture of the very URL, or else of the same URL under the other scheme.

    RFC 9309 lets a crawler go on using its copy while the server fails, so a 5xx is taken last. A revisit
    (304) has no content, and confirms the capture before it.
    """
    captures = captures.filter((pc.field("status") >= 200) & (pc.field("status") != 304))
    order = pa.table(
        {
            "input_url": captures["input_url"],
            "is_exact": pc.equal(captures["url"], captures["input_url"]),
            "has_answered": pc.less(captures["status"], 500),
            **{name: captures[name] for name in ("timestamp", *KEY)},
        }
    )
    captures = captures.take(pc.sort_indices(order, [(name, "descending") for name in order.column_names]))
    return captures.filter(~equals_previous(captures, ["input_url"]))


def _fetched(captures: StoredTable, archive: Archive) -> StoredTable:
    tasks = [
        captures.range_task("fetch-robots", partial(_fetch, archive), *edge)
        for edge in _edges(captures, _RECORDS_PER_TASK)
    ]
    return store(tasks, HOSTS, max_buffer=SORT_BUFFER)


def _fetch(archive: Archive, read: Callable[[], Iterable[pa.Table]]) -> pa.Table:
    """An answer for each of these captures. The index's status is enough for a 4xx or a 5xx."""
    captures, answers = _whole(read), {}
    needed = captures.filter(pc.less(captures["status"], 400)).select([*KEY, "url"])
    if len(needed):
        chunk = Chunk(needed.filter(~equals_previous(needed, KEY)), Coalescing(), in_order=False)
        with contextlib.closing(read_records(archive, chunk, as_record)) as records:
            for location, record in records:
                answers[tuple(map(location.get, KEY))] = _answer(location["url"], record)
    rows = []
    for capture in captures.to_pylist():
        outcome, content = answers.get(tuple(map(capture.get, KEY))) or _of_status(capture["status"])
        rows.append({"url": capture["input_url"], "outcome": outcome, "content": content})
    return pa.Table.from_pylist(rows, HOSTS)


def _of_status(status: int) -> tuple[str, str]:
    return SERVER_ERROR if status >= 500 else NO_FILE, f"status {status}"


def _answer(url: str, record: Record | Failure) -> tuple[str, str]:
    if not isinstance(record, Record):
        return UNREADABLE, f"{url}: {record}"
    if record.status is None or record.status < 300:
        body = record.body
        if len(body) > _LARGEST_FILE:
            # Half a rule would match more than the whole one.
            body = body[:_LARGEST_FILE].rpartition(b"\n")[0]
        return FOUND, body.decode("utf-8-sig", errors="replace")
    if record.status < 400 and (header := re.search(rb"(?im)^location:[ \t]*(\S.*)", record.headers)):
        with contextlib.suppress(ValueError):
            return _REDIRECT, urldefrag(urljoin(url, header[1].decode(errors="replace").strip())).url
    return _of_status(record.status)


def _answered(rows: pa.Table) -> pa.Table:
    """The hosts among these rows. Those that waited get their answer, or wait again for a redirect's target."""
    answers, hosts = (rows.filter(test(rows["part"])) for test in (pc.is_null, pc.is_valid))
    settled, waiting = (hosts.filter(test(hosts["outcome"])) for test in (pc.is_valid, pc.is_null))
    found = answers.take(pc.index_in(waiting["url"], answers["url"].combine_chunks()))
    outcome = pc.fill_null(found["outcome"], NO_CAPTURE)
    moved = pc.equal(outcome, _REDIRECT)
    url, outcome = pc.if_else(moved, found["content"], waiting["url"]), pc.if_else(moved, None, outcome)
    answered = pa.table([waiting["part"], waiting["origin"], url, outcome, found["content"]], schema=HOSTS)
    return pa.concat_tables([settled, answered])


def _without_redirects(hosts: pa.Table) -> pa.Table:
    """After too many redirects, RFC 9309 lets a crawler assume that there is no file."""
    return hosts.set_column(
        HOSTS.get_field_index("outcome"), "outcome", pc.fill_null(hosts["outcome"], NO_FILE)
    )
