"""Deciding, before the stages run, which documents robots.txt forbids. The result is in `.state/robots/`."""

from __future__ import annotations

import contextlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from protego import Protego

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.engine import StoredTable, sort, store, task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.curation.by_part import count_values, for_each_part
from ccrawl_dask.curation.inputs import RowRange
from ccrawl_dask.curation.robots_lookup import FOUND, HOSTS, SERVER_ERROR, SORT_BUFFER, UNREADABLE, look_up
from ccrawl_dask.dataset.folder import STATE, Folder, part_name
from ccrawl_dask.errors import DamagedError, IncompleteError
from ccrawl_dask.schema import TEXT
from ccrawl_dask.warc.plan import equals_previous

log = logging.getLogger("ccrawl_dask")

ROBOTS = f"{STATE}/robots"
# One row for each host of a part, with the ranks of its forbidden documents and a detail for each.
_DECIDED = pa.schema(
    {"origin": TEXT, "outcome": TEXT, "ranks": pa.list_(pa.int64()), "details": pa.list_(pa.string())}
)
_OUTCOMES = pa.schema({"origin": TEXT, "outcome": TEXT})
_ORIGIN = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)", re.IGNORECASE)
_AGENT_LINE = re.compile(r"\s*user[- ]?agent\s*[:\s]([^#]*).*", re.IGNORECASE)
# A crawler's name ends where its version or a remark begins, as in `GPTBot/1.0`.
_AGENT_NAME = re.compile(r"[\w.-]+")


def decide_robots(
    folder: Folder, parts: Sequence[RowRange], agents: Sequence[str], archive: Archive, crawls: Sequence[str]
) -> dict[str, int]:
    """Decide the parts that earlier runs have not, and count the hosts of all parts by outcome.

    A part is left undecided if any of its hosts' robots.txt cannot be read. That raises `IncompleteError`.
    """
    numbers = range(len(parts))
    decided = computed(task("check-robots", _is_decided, folder, number) for number in numbers)
    if left := {n: parts[n] for n, is_decided in zip(numbers, decided, strict=True) if not is_decided}:
        calls = {n: partial(_decide_and_save, folder, n, rows, agents) for n, rows in left.items()}
        _raise_if_unreadable(for_each_part("apply-robots", _hosts_by_part(left, archive, crawls), calls))
    hosts = store([task("read-robots", _outcomes, folder, number) for number in numbers], _OUTCOMES)
    distinct = sort(hosts, [("origin", "ascending")], finish=_distinct, consume=True)
    return dict(sorted(count_values(distinct, "outcome").items()))


def forbidden_in_part(folder: Folder, number: int) -> dict[int, str]:
    """The rank of each document that robots.txt forbids, with a detail."""
    return _by_rank(folder.read_table(part_name(ROBOTS, number), ["ranks", "details"]))


def forbidden_in_sample(
    sample: Sequence[RowRange], agents: Sequence[str], archive: Archive, crawls: Sequence[str]
) -> list[dict[int, str]]:
    """As `forbidden_in_part` for each range of a sample, without a folder."""
    calls = {number: partial(_decide, rows, agents) for number, rows in enumerate(sample)}
    decided = list(
        for_each_part("apply-robots", _hosts_by_part(dict(enumerate(sample)), archive, crawls), calls)
    )
    _raise_if_unreadable(unreadable for _, unreadable in decided)
    return [_by_rank(table) for table, _ in decided]


def _by_rank(decided: pa.Table) -> dict[int, str]:
    return dict(
        zip(*(pc.list_flatten(decided[name]).to_pylist() for name in ("ranks", "details")), strict=True)
    )


def _raise_if_unreadable(problems: Iterable[str | None]) -> None:
    if found := list(filter(None, problems)):
        raise IncompleteError(
            f"a robots.txt could not be read from the archive ({found[0]}), and its host is not taken to allow "
            "its pages. Run the same command again. If this lasts, use another robots_crawl and another folder"
        )


def _hosts_by_part(parts: dict[int, RowRange], archive: Archive, crawls: Sequence[str]) -> StoredTable:
    log.info("looking up robots.txt in %s", ", ".join(crawls))
    hosts = store([task("list-hosts", partial(_hosts, *one)) for one in parts.items()], HOSTS)
    by = [("part", "ascending"), ("origin", "ascending")]
    return sort(look_up(hosts, archive, crawls), by, max_buffer=SORT_BUFFER, consume=True)


def _urls_by_origin(rows: RowRange) -> dict[str, list[tuple[int, str]]]:
    """The rank and URL of each document, by its scheme and host. What is not on the web has no robots.txt."""
    found = defaultdict(list)
    urls = (url for table in rows.read(pa.schema({"url": pa.string()})) for url in table["url"].to_pylist())
    for rank, url in enumerate(urls):
        if match := _ORIGIN.match(url):
            scheme, host = match[1].lower(), match[2].lower()
            found[f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"].append(
                (rank, url)
            )
    return found


def _hosts(number: int, rows: RowRange) -> pa.Table:
    hosts = [{"part": number, "origin": one, "url": f"{one}/robots.txt"} for one in _urls_by_origin(rows)]
    return pa.Table.from_pylist(hosts, HOSTS)


def _decide(rows: RowRange, agents: Sequence[str], hosts: Iterable[pa.Table]) -> tuple[pa.Table, str | None]:
    """A part's table of decisions, and why one of its hosts could not be decided, if there is such a host."""
    urls, decided, unreadable = _urls_by_origin(rows), [], None
    for host in (row for table in hosts for batch in table.to_batches(100) for row in batch.to_pylist()):
        forbidden: dict[int, str] = {}
        if host["outcome"] == UNREADABLE:
            unreadable = host["content"]
        elif host["outcome"] == SERVER_ERROR:
            detail = f"{host['url']} has {host['content']}, which forbids everything"
            forbidden = {rank: detail for rank, _ in urls[host["origin"]]}
        elif host["outcome"] == FOUND:
            rules = parse_robots(host["content"])
            for rank, url in urls[host["origin"]]:
                if agent := first_forbidden(rules, url, agents):
                    forbidden[rank] = f"{host['url']} forbids it to {agent}"
        ranks, details = list(forbidden), list(forbidden.values())
        decided.append(
            {"origin": host["origin"], "outcome": host["outcome"], "ranks": ranks, "details": details}
        )
    return pa.Table.from_pylist(decided, _DECIDED), unreadable


def parse_robots(content: str) -> Protego:
    """The rules of a robots.txt, for `first_forbidden`."""
    lines = (
        f"user-agent: {_whole_name(agent[1])}" if (agent := _AGENT_LINE.match(line)) else line
        for line in content.splitlines()
    )
    return Protego.parse("\n".join(lines))


def _whole_name(agent: str) -> str:
    """RFC 9309 compares whole names. Without brackets, Protego would give Applebot's rules to Applebot-Extended."""
    name = _AGENT_NAME.search(agent)
    return f"[{name[0]}]" if name and agent.split()[0] != "*" else "".join(agent.split()[:1])


def first_forbidden(rules: Protego, url: str, agents: Sequence[str]) -> str | None:
    """The first of these crawlers that may not fetch the URL."""
    # Rules are about the path and query. Python refuses to parse some hosts that crawls have.
    path = "/" + _ORIGIN.sub("", url, count=1).removeprefix("/")
    return next((one for one in agents if not rules.can_fetch(f"http://host{path}", _whole_name(one))), None)


def _decide_and_save(
    folder: Folder, number: int, rows: RowRange, agents: Sequence[str], hosts: Iterable[pa.Table]
) -> str | None:
    decided, unreadable = _decide(rows, agents, hosts)
    if not unreadable:
        folder.write_table(part_name(ROBOTS, number), decided)
    return unreadable


def _is_decided(folder: Folder, number: int) -> bool:
    with contextlib.suppress(DamagedError):
        folder.read_table(part_name(ROBOTS, number), _DECIDED.names)
        return True
    return False


def _outcomes(folder: Folder, number: int) -> pa.Table:
    return folder.read_table(part_name(ROBOTS, number), _OUTCOMES.names)


def _distinct(hosts: pa.Table) -> pa.Table:
    return hosts.filter(~equals_previous(hosts, ["origin"]))
