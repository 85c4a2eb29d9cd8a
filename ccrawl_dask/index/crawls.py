"""The list of crawls, and which of them a search reads."""

from __future__ import annotations

import json
import logging
import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

from ccrawl_dask.archive.attempt import BadReplyError
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import ask
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.options import words
from ccrawl_dask.spellings import parse_date

log = logging.getLogger("ccrawl_dask")

# A crawl holds only a sample of most sites, so a date is looked for in a few crawls on each side of it.
AROUND_A_DATE = timedelta(days=90)
# No crawl holds a whole site, so the site as it stood at a date is put together from a year of them.
BEFORE_A_DATE = timedelta(days=365)

_PREFIX = "CC-MAIN-"
_ID = re.compile(r"(?:CC-MAIN-)?(\d{4}-\d{2}|\d{4}-\d{4})|CC-MAIN-(\d{4})", re.ASCII)
_STAMP = "%Y%m%d%H%M%S"


@dataclass(frozen=True)
class Crawl:
    """One crawl, with the 14-digit times of its first and last captures."""

    id: str
    name: str
    first: str
    last: str


def list_crawls(archive: Archive) -> list[Crawl]:
    """Every crawl that the index server lists, newest first."""
    url = f"{archive.index_url.rstrip('/')}/collinfo.json"
    return ask(archive, url, [], _parse_listing)


def _parse_listing(status: int, body: bytes) -> list[Crawl]:
    if status != 200:
        raise CcrawlError(f"the index server answers {status} for collinfo.json; check --index-url")
    try:
        crawls = [
            Crawl(row["id"], row.get("name", ""), parse_date(row["from"]), parse_date(row["to"], end=True))
            for row in json.loads(body)
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise BadReplyError(f"collinfo.json is not a list of crawls ({error!r})") from None
    if not crawls:
        raise BadReplyError("collinfo.json lists no crawls, as it does during an outage")
    return sorted(crawls, key=lambda crawl: crawl.first, reverse=True)


def choose_crawls(
    archive: Archive,
    crawls: Any = None,
    *,
    from_: str | None = None,
    to: str | None = None,
    at: str | None = None,
    not_after: bool = False,
) -> list[str]:
    """The ids that `crawls` names or, without it, that the 14-digit dates call for; else the latest.

    Ids are not checked against the list of crawls, so they work without the index server.
    """
    choices = words(crawls)
    if not choices and (from_ or to or at):
        chosen = _by_dates(list_crawls(archive), from_, to, at, not_after)
        log.info("Crawls chosen from the dates: %s", ", ".join(chosen) or "none covers them")
        return chosen
    listing = cache(partial(list_crawls, archive))
    chosen = []
    for choice in choices or ["latest"]:
        chosen += [named] if (named := crawl_id(choice)) else _from_listing(choice, listing)
    return list(dict.fromkeys(chosen))


def named_crawls(crawls: Any) -> list[str]:
    """The crawls that are given by id, and not by a word, a year or a count."""
    return list(filter(None, map(crawl_id, words(crawls) or ())))


def crawl_id(text: str) -> str | None:
    """The id in its full spelling, if the text has the form of one."""
    named = _ID.fullmatch(text.strip().upper())
    return _PREFIX + (named[1] or named[2]) if named else None


def _from_listing(choice: str, listing: Any) -> list[str]:
    word = choice.lower()
    if not re.fullmatch(r"latest|all|[1-9][0-9]{0,3}", word):
        raise UsageError(
            f"crawls: {choice!r} is not latest, all, an id such as CC-MAIN-2024-10, a year or a count"
        )
    ids = [crawl.id for crawl in listing()]
    if word == "all":
        return ids
    if word == "latest":
        log.info("Latest crawl: %s", ids[0])
        return ids[:1]
    if len(word) < 4:
        return ids[: int(word)]
    of_year = [crawl for crawl in ids if word in crawl.split("-")]
    if not of_year:
        raise UsageError(f"there is no crawl of {word}; the nearest are {_neighbours(_PREFIX + word, ids)}")
    return of_year


def _by_dates(
    listing: list[Crawl], from_: str | None, to: str | None, at: str | None, not_after: bool
) -> list[str]:
    crawls = [crawl for crawl in listing if crawl.last >= (from_ or "") and crawl.first <= (to or "9")]
    if at and not_after:
        crawls = [crawl for crawl in crawls if crawl.first <= at]
    if at and not from_:
        before = [crawl.last for crawl in crawls if crawl.last < at]
        earliest = min(
            max(before, default=at), _shifted(at, -(BEFORE_A_DATE if not_after else AROUND_A_DATE))
        )
        crawls = [crawl for crawl in crawls if crawl.last >= earliest]
    if at and not to:
        after = [crawl.first for crawl in crawls if crawl.first > at]
        latest = max(min(after, default=at), _shifted(at, AROUND_A_DATE))
        crawls = [crawl for crawl in crawls if crawl.first <= latest]
    return [crawl.id for crawl in crawls]


def _shifted(stamp: str, by: timedelta) -> str:
    return (datetime.strptime(stamp, _STAMP) + by).strftime(_STAMP)


def absent_crawl(archive: Archive, crawl: str, detail: str) -> CcrawlError:
    """The error for a crawl whose index was not found. For an unknown id it suggests the nearest ids."""
    try:
        ids = [known.id for known in list_crawls(archive)]
    except CcrawlError:
        return UsageError(f"no index of {crawl} was found ({detail}); check the id and the archive's address")
    if crawl in ids:
        return CcrawlError(f"{crawl} is a listed crawl, but its index was not found ({detail})")
    return UsageError(f"there is no crawl {crawl}; the nearest are {_neighbours(crawl, ids)}")


def _neighbours(crawl: str, ids: list[str]) -> str:
    ordered = sorted(ids)
    place = bisect_left(ordered, crawl)
    return ", ".join(ordered[max(place - 2, 0) : place + 2])
