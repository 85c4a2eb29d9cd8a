"""Finding the robots.txt of many hosts in the archive. No request ever goes to the hosts themselves."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urldefrag, urljoin

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.engine import StoredTable, sort, store
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.routes.cluster_idx import KeptReads
from ccrawl_dask.index.routes.route import Route
from ccrawl_dask.index.search import open_route, search_frame
from ccrawl_dask.records.iterator import Chunk, Failure, as_record, read_records
from ccrawl_dask.runner.passes import counts_in
from ccrawl_dask.runner.steps import PassContext
from ccrawl_dask.schema import CAPTURES, INPUT_URL, TEXT, to_frame, with_columns
from ccrawl_dask.warc.plan import KEY, Coalescing, equals_previous
from ccrawl_dask.warc.record import Record

# What the archive has for a host. RFC 9309 allows everything after a 4xx, and nothing after a 5xx.
FOUND, NO_CAPTURE, NO_FILE, SERVER_ERROR = "found", "no_capture", "no_file", "server_error"
# The index names a capture, and its record could not be read.
UNREADABLE = "unreadable"
_REDIRECT = "redirect"

# One row for each host of each block of pages. `origin` is a scheme and a host, `crawl` is that of its pages, and
# `url` is where its robots.txt is looked for next. `content` is the file if it was found, or says what happened.
HOSTS = pa.schema(
    {"block": pa.int64(), **dict.fromkeys(("origin", "crawl", "url", "outcome", "content"), TEXT)}
)
_CAPTURES = pa.schema([INPUT_URL, *map(CAPTURES.field, ("url", "timestamp", "status", *KEY))])
# RFC 9309 asks for at least five redirects and 500 KiB.
_MOST_REDIRECTS, _LARGEST_FILE = 5, 500 << 10
_RECORDS_PER_TASK = 500
# Rows in memory while sorting, for all workers together.
SORT_BUFFER = 200_000


@dataclass
class RobotsLookup:
    archive: Archive
    context: PassContext
    # Each round of redirects searches the same `cluster.idx`, which has 200 MB.
    kept_reads: KeptReads = field(default_factory=KeptReads)

    def answered(self, hosts: StoredTable, crawls: Sequence[str]) -> StoredTable:
        """The rows of `hosts`, which have no outcome yet, each with its outcome and content."""
        for _ in range(_MOST_REDIRECTS + 1):
            if not counts_in(hosts, "outcome")[None]:
                break
            both = [
                table.rows_task("join-robots", pa.table, *edge)
                for table in (hosts, self._answers(hosts, crawls))
                for edge in table.ranges(20_000)
            ]
            # An answer has no block, so it sorts next to the rows that wait for it.
            hosts = sort(store(both, HOSTS), ["url"], finish=_answered, max_buffer=SORT_BUFFER, consume=True)
        return hosts.transform(_without_redirects)

    def route(self, hosts: StoredTable, crawls: Sequence[str]) -> Route:
        """The search for the URLs that wait for an answer."""
        selection = Selection.of(urls=hosts.to_frame(_waiting_urls), crawls=crawls)
        return open_route(selection, self.archive, quiet=True, kept_reads=self.kept_reads)

    def _answers(self, hosts: StoredTable, crawls: Sequence[str]) -> StoredTable:
        captures = store(search_frame(self.route(hosts, crawls)), _CAPTURES)
        best = sort(captures, ["input_url"], finish=_best, consume=True)
        best = sort(best, [*KEY, "input_url"], consume=True)
        fetch = partial(_fetch_once, self.archive, PassContext(self.context.folder, self.context.state))
        tasks = [best.rows_task("fetch-robots", fetch, *edge) for edge in best.ranges(_RECORDS_PER_TASK)]
        return store(tasks, HOSTS, max_buffer=SORT_BUFFER)


def _waiting_urls(hosts: pa.Table) -> object:
    return to_frame(pa.table({"url": pc.unique(hosts["url"].filter(pc.is_null(hosts["outcome"])))}))


def _best(captures: pa.Table) -> pa.Table:
    """The newest capture of the very URL, or else of the same URL under the other scheme.

    RFC 9309 lets a crawler go on using its copy while the server fails, so a 5xx or a 429 is taken last. A revisit
    (304) has no content, and confirms the capture before it.
    """
    captures = captures.filter((pc.field("status") >= 200) & (pc.field("status") != 304))
    order = pa.table(
        {
            "input_url": captures["input_url"],
            "is_exact": pc.equal(captures["url"], captures["input_url"]),
            "has_answered": pc.and_(pc.less(captures["status"], 500), pc.not_equal(captures["status"], 429)),
            **{name: captures[name] for name in ("timestamp", *KEY)},
        }
    )
    captures = captures.take(pc.sort_indices(order, [(name, "descending") for name in order.column_names]))
    return captures.filter(~equals_previous(captures, ["input_url"]))


def _fetch_once(archive: Archive, context: PassContext, captures: pa.Table) -> pa.Table:
    """`_fetch`, unless an earlier run has saved the answers for the same captures."""
    if context.folder is None:
        return _fetch(archive, captures)
    name = f"{context.state}/{hashlib.sha256(repr(captures.to_pydict()).encode()).hexdigest()[:32]}.parquet"
    with contextlib.suppress(DamagedError):
        return context.folder.read_table(name, HOSTS.names)
    answers = _fetch(archive, captures)
    if UNREADABLE not in answers["outcome"].to_pylist():
        context.folder.write_table(name, answers)
    return answers


def _fetch(archive: Archive, captures: pa.Table) -> pa.Table:
    """An answer for each of these captures. The index's status is enough for a 4xx or a 5xx."""
    answers = {}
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
    """A 429 says that the server was busy, and not that it has no file. Common Crawl's crawler reads it so too."""
    return SERVER_ERROR if status >= 500 or status == 429 else NO_FILE, f"status {status}"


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
    answers, hosts = (rows.filter(test(rows["block"])) for test in (pc.is_null, pc.is_valid))
    settled, waiting = (hosts.filter(test(hosts["outcome"])) for test in (pc.is_valid, pc.is_null))
    found = answers.take(pc.index_in(waiting["url"], answers["url"].combine_chunks()))
    outcome = pc.fill_null(found["outcome"], NO_CAPTURE)
    moved = pc.equal(outcome, _REDIRECT)
    url, outcome = pc.if_else(moved, found["content"], waiting["url"]), pc.if_else(moved, None, outcome)
    answered = with_columns(waiting, url=url, outcome=outcome, content=found["content"])
    return pa.concat_tables([settled, answered])


def _without_redirects(hosts: pa.Table) -> pa.Table:
    """After too many redirects, RFC 9309 lets a crawler assume that there is no file."""
    return with_columns(hosts, outcome=pc.fill_null(hosts["outcome"], NO_FILE))
