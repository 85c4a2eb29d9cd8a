"""The pass that removes the pages which robots.txt forbids."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.engine import StoredTable, sort, store, task
from ccrawl_dask.dataset.card import plain
from ccrawl_dask.dataset.open import RowRange
from ccrawl_dask.errors import CcrawlError, IncompleteError
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.crawls import choose_crawls
from ccrawl_dask.passes.robots.lookup import (
    FOUND,
    HOSTS,
    NO_CAPTURE,
    NO_FILE,
    SERVER_ERROR,
    SORT_BUFFER,
    UNREADABLE,
    RobotsLookup,
)
from ccrawl_dask.passes.robots.rules import Robots, origin_of
from ccrawl_dask.passes.scans import Reader
from ccrawl_dask.runner.passes import counts_in
from ccrawl_dask.runner.steps import PART, RANK, Pass, PassContext
from ccrawl_dask.schema import CAPTURES, TEXT, conformed, with_columns
from ccrawl_dask.spellings import counted, format_duration, format_size
from ccrawl_dask.warc.plan import equals_previous

log = logging.getLogger("ccrawl_dask")

# Pages are judged in blocks of this many, each with the files of its own hosts.
_BLOCK_ROWS = 50_000
_FIRST_CRAWL_WITH_ROBOTS = "CC-MAIN-2016-36"
# Of two outcomes for one host, the one that comes first here counts.
_OUTCOMES = (UNREADABLE, FOUND, NO_FILE, SERVER_ERROR, NO_CAPTURE)
_DECISIONS = pa.schema([PART, RANK, ("reason", pa.string()), ("detail", pa.string())])


@dataclass
class RespectRobots(Pass):
    agents: tuple[str, ...]
    crawl: tuple[str, ...] | None
    archive: Archive

    input_columns = ("url", "crawl")
    key_columns = pa.schema({"url": TEXT, "crawl": TEXT})
    topics = ("robots.txt",)

    @property
    def reasons(self) -> dict[str, str]:
        return {"robots_txt": "The site's robots.txt forbids it"}

    @property
    def sentence(self) -> str:
        return (
            f"A page was removed if its site's robots.txt forbids it to any of {plain(', '.join(self.agents))}, or "
            "refuses AI training. The files are those in the archive, and a site may have changed its own since. "
            "The pages of a site with none there were kept."
        )

    def findings(self, figures: Mapping[str, Any]) -> list[str]:
        if cost := figures.get("robots_lookup"):
            return [
                f"A whole run looks up the robots.txt of {counted(cost['hosts'], 'host')}: up to "
                f"{counted(cost['requests'], 'request')}, {format_size(cost['index_bytes'])} of the index, and "
                f"{format_duration(cost['seconds'])}. Redirects, and hosts that are looked up again in their pages' "
                "own crawl, add to that."
            ]
        hosts = ", ".join(f"{name} {count:,}" for name, count in figures.get("robots_hosts", {}).items())
        return (
            [f"hosts by their robots.txt in {', '.join(figures.get('robots_crawls', ()))}: {hosts}"]
            if hosts
            else []
        )

    def settings(self) -> dict[str, Any]:
        return {"robots_agents": ",".join(self.agents), "robots_crawl": ",".join(self.crawl or ["latest"])}

    def keys(self, batch: pa.Table) -> pa.Table:
        return batch

    def decide(self, keys: StoredTable, context: PassContext) -> StoredTable:
        crawls, lookup = choose_crawls(self.archive, self.crawl), RobotsLookup(self.archive, context)
        log.info("looking up robots.txt in %s", ", ".join(crawls))
        starts = range(0, keys.num_rows, _BLOCK_ROWS)
        listing = [keys.range_task("list-hosts", partial(_hosts, n), n, n + _BLOCK_ROWS) for n in starts]
        newest = lookup.answered(store(listing, HOSTS), crawls)
        found = [newest, *_in_their_own_crawls(lookup, newest.transform(_unsettled), crawls)]
        hosts = store([one for table in found for one in table.tasks("join-robots", pa.table)], HOSTS)
        outcomes = store(
            hosts.tasks("read-outcomes", _ranked, ["origin", "outcome"]), _ranked(HOSTS.empty_table()).schema
        )
        counts = counts_in(sort(outcomes, ["origin", "place"], together=1, finish=_firsts), "outcome")
        context.figures.update(robots_hosts=dict(sorted(counts.items())), robots_crawls=crawls)
        if context.all_input:
            context.figures["robots_lookup"] = _price(lookup, context.all_input, crawls)
        hosts = sort(hosts, ["block", "origin"], max_buffer=SORT_BUFFER, consume=True)
        sizes, tasks, first = counts_in(hosts, "block"), [], 0
        for start in starts:
            pages = keys.reader(start, start + _BLOCK_ROWS)
            files = hosts.reader(first, first := first + sizes[start])
            tasks.append(task("apply-robots", partial(_forbidden, self.agents), pages, files))
        return store(tasks, _DECISIONS)


def _hosts(block: int, read: Reader) -> pa.Table:
    pages = pa.concat_tables(read())
    found = dict.fromkeys(
        zip(map(origin_of, pages["url"].to_pylist()), pages["crawl"].to_pylist(), strict=True)
    )
    hosts = [
        {"block": block, "origin": one, "crawl": crawl, "url": f"{one}/robots.txt"}
        for one, crawl in found
        if one
    ]
    return pa.Table.from_pylist(hosts, HOSTS)


def _unsettled(hosts: pa.Table) -> pa.Table:
    """The hosts that gave no answer, ready to be looked up again."""
    hosts = hosts.filter(pc.is_in(hosts["outcome"], pa.array([NO_CAPTURE, SERVER_ERROR], TEXT)))
    urls = pa.array([f"{origin}/robots.txt" for origin in hosts["origin"].to_pylist()], TEXT)
    return conformed(with_columns(hosts.drop_columns(["outcome", "content"]), url=urls), HOSTS)


def _in_their_own_crawls(
    lookup: RobotsLookup, hosts: StoredTable, tried: Sequence[str]
) -> Iterable[StoredTable]:
    """A crawl has the robots.txt of only some hosts, and nearly always of those whose pages it has."""
    for crawl in sorted(filter(None, counts_in(hosts, "crawl").keys() - set(tried))):
        if re.fullmatch(r"CC-MAIN-\d{4}-\d\d", crawl) and crawl >= _FIRST_CRAWL_WITH_ROBOTS:
            try:
                yield lookup.answered(hosts.transform(partial(_of_crawl, crawl)), [crawl])
            except IncompleteError:
                raise
            except CcrawlError as error:
                log.warning("robots.txt was not looked up in the pages' own crawl: %s", error)


def _of_crawl(crawl: str, hosts: pa.Table) -> pa.Table:
    return hosts.filter(pc.equal(hosts["crawl"], crawl))


def _ranked(hosts: pa.Table) -> pa.Table:
    places = pc.index_in(hosts["outcome"], pa.array(_OUTCOMES, TEXT))
    return pa.table({"origin": hosts["origin"], "outcome": hosts["outcome"], "place": places})


def _firsts(hosts: pa.Table) -> pa.Table:
    return hosts.filter(~equals_previous(hosts, ["origin"]))


def _forbidden(agents: Sequence[str], read_pages: Reader, read_hosts: Reader) -> pa.Table:
    """The decisions about one block. A host may come twice, from the newest crawl and from its pages' own."""
    pages = defaultdict(list)
    for page in pa.concat_tables(read_pages()).to_pylist():
        pages[origin_of(page["url"]), page["crawl"]].append(page)
    verdicts: dict[tuple[str, str], tuple[int, list[dict[str, Any]]]] = {}
    for host in (
        row for table in read_hosts() for batch in table.to_batches(100) for row in batch.to_pylist()
    ):
        key, place = (host["origin"], host["crawl"]), _OUTCOMES.index(host["outcome"])
        if host["outcome"] == UNREADABLE:
            raise IncompleteError(
                f"a robots.txt could not be read from the archive ({host['content']}), and its host is not taken to "
                "allow its pages. Run the same command again. If this lasts, use another robots_crawl "
                "and another folder"
            )
        robots, removed = Robots(host["content"]) if host["outcome"] == FOUND else None, []
        for page in pages[key]:
            objection = robots and robots.objection(page["url"], agents)
            if host["outcome"] == SERVER_ERROR:
                objection = f"has {host['content']}, which forbids everything"
            if objection:
                removed.append({**page, "reason": "robots_txt", "detail": f"{host['url']} {objection}"})
        if key not in verdicts or place < verdicts[key][0]:
            verdicts[key] = place, removed
    return pa.Table.from_pylist([page for _, removed in verdicts.values() for page in removed], _DECISIONS)


def _price(lookup: RobotsLookup, parts: Sequence[RowRange], crawls: Sequence[str]) -> dict[str, float]:
    """The first round of the lookup for all the input: the index's blocks, and at most one request a host."""
    columns = RespectRobots.key_columns
    listed = store(
        [task("list-hosts", partial(_hosts, 0, partial(rows.read, columns))) for rows in parts], HOSTS
    )
    hosts = sort(listed, ["origin"], finish=_firsts, consume=True)
    route = lookup.route(hosts, crawls)
    with route.reading():
        cost = sum(route.costs(CAPTURES).values(), Cost(requests=hosts.num_rows))
    seconds = round(cost.seconds(route.rate), 1)
    return {"hosts": hosts.num_rows, "requests": cost.requests, "index_bytes": cost.bytes, "seconds": seconds}
