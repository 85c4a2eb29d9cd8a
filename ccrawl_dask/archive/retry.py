"""Retrying requests, and telling a temporary failure from a missing file or a host that is down."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import random
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from ccrawl_dask.archive import http, stores
from ccrawl_dask.archive.attempt import LONGEST_PAUSE, AccessDeniedError, BadReplyError, Collector, Sink
from ccrawl_dask.archive.config import is_http, origin, redact
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.errors import CcrawlError, UnavailableError, UnreadableError

T = TypeVar("T")

# A host counts as down only for this long, so that a dataframe that is computed again tries it again.
_DOWN_SECONDS = 10.0
# A file's 403s slow the whole run, so they are investigated after this many retries at most.
_FORBIDDEN_RETRIES = 3
# A 403 that says AccessDenied is unlikely to be throttling.
_DENIED_RETRIES = 1
_FILES_REMEMBERED = 1024


class HostDownError(UnavailableError):
    """Nothing on the host answers any more, so working through the list would only waste its time."""


@dataclass
class _Streak:
    """Consecutive failures."""

    count: int = 0
    since: float = 0.0

    def extend(self) -> None:
        self.since = self.since if self.count else time.monotonic()
        self.count += 1

    def outlasts(self, retries: int, error: BadReplyError) -> bool:
        """Whether one request would have run out of retries by now, if it had not waited for its turns."""
        patience = sum(_backoff(attempt, error) for attempt in range(retries))
        return self.count > retries and time.monotonic() - self.since >= patience


@dataclass
class _File:
    served: bool = False
    # The reason and the detail, once it is known that this file alone cannot be read.
    unreadable: tuple[str, str] | None = None
    failures: int = 0
    forbidden: _Streak = field(default_factory=_Streak)


@dataclass
class _Host:
    """What this process has learned of one host in one run."""

    failing: _Streak = field(default_factory=_Streak)
    files: OrderedDict[str, _File] = field(default_factory=OrderedDict)
    last_served: str = ""
    down_until: float = 0.0
    down_because: str = ""
    down_error: type[CcrawlError] = HostDownError
    examining: asyncio.Lock = field(default_factory=asyncio.Lock)

    def file(self, url: str) -> _File:
        if url not in self.files and len(self.files) >= _FILES_REMEMBERED:
            self.files.popitem(last=False)
        return self.files.setdefault(url, _File())

    def stop(self, error: type[CcrawlError], because: str) -> None:
        self.down_until, self.down_error, self.down_because = time.monotonic() + _DOWN_SECONDS, error, because

    def served(self, url: str) -> None:
        self.failing, self.last_served = _Streak(), url
        self.file(url).served = True


@functools.lru_cache(maxsize=256)
def _host(run_id: str, name: str) -> _Host:
    return _Host()


def _backoff(attempt: int, error: BadReplyError) -> float:
    if error.routine:
        # Records are read in order, so a wait holds up those that follow. s3fs has already waited 0.1 s.
        return min(0.05 * 4.0 ** min(attempt, 16), 30.0) if attempt else 0.0
    # Common Crawl asks for at most one retry a second after an error status. A broken connection is no load.
    return min((1.0 if error.status else 0.25) * 1.6 ** min(attempt, 16), 30.0)


async def _pause(attempt: int, error: BadReplyError, check: Callable[[], None]) -> None:
    until = time.monotonic() + max(_backoff(attempt, error) * random.uniform(1, 1.2), error.retry_after)
    while (left := until - time.monotonic()) > 0:
        await asyncio.sleep(min(left, 0.5))
        check()


def _gave_up(url: str, tries: int, error: BadReplyError) -> str:
    wait = f", and it asks for a wait of {error.retry_after:.0f} s" if error.retry_after else ""
    times = "once, with" if tries == 1 else f"{tries} times, most recently with"
    return f"{redact(url)} failed {times} {error}{wait}"


def _denial(url: str) -> str:
    return (
        f"access to {redact(url)} is denied (403 AccessDenied), so running again will not help. Check the "
        "address, and that your credentials or token may read it"
    )


async def ask(
    requester: Requester, url: str, params: list[tuple[str, str]], parse: Callable[[int, bytes], T]
) -> T:
    """GET an answer until `parse` accepts it."""
    attempt = 0
    while True:
        try:
            return await asyncio.to_thread(parse, *await http.get(requester, url, params))
        except BadReplyError as error:
            if error.denied and attempt >= min(requester.archive.retries, _DENIED_RETRIES):
                raise AccessDeniedError(_denial(url)) from None
            if attempt == requester.archive.retries or error.retry_after > LONGEST_PAUSE:
                raise UnavailableError(_gave_up(url, attempt + 1, error)) from None
            await _pause(attempt, error, lambda: None)
            attempt += 1


async def pull(requester: Requester, url: str, sink: Sink) -> None:
    """Feed `sink` its range of `url`. An attempt that made progress does not count against the retries."""
    retries = requester.archive.retries
    host = _host(requester.archive.run_id, origin(url)) if requester.archive.run_id else _Host()
    file = host.file(url)

    def check() -> None:
        if file.unreadable:
            raise UnreadableError(*file.unreadable)
        if time.monotonic() < host.down_until:
            raise host.down_error(host.down_because)

    attempt = 0
    while True:
        before = sink.wanted()
        try:
            await _try(requester, url, sink, check)
        except BadReplyError as error:
            if sink.wanted() != before and retries:
                attempt = 0
                host.served(url)
            host.failing.extend()
            file.failures += 1
            if error.status == 403:
                file.forbidden.extend()
            await _examine(requester, url, host, error, check)
            check()
            if attempt == retries:
                raise UnavailableError(_gave_up(url, attempt + 1, error)) from None
            await _pause(attempt, error, check)
            attempt += 1
        else:
            host.served(url)
            return


async def _try(requester: Requester, url: str, sink: Sink, check: Callable[[], None]) -> None:
    await (http.pull if is_http(url) else stores.pull)(requester, url, sink, check)


async def _examine(
    requester: Requester, url: str, host: _Host, error: BadReplyError, check: Callable[[], None]
) -> None:
    """When failures go on, find out whether the file is missing or the host is down."""
    retries, file = requester.archive.retries, host.file(url)
    async with host.examining:
        check()
        if error.retry_after <= LONGEST_PAUSE:
            patience = min(retries, _DENIED_RETRIES if error.denied else _FORBIDDEN_RETRIES)
            suspect = not file.served and file.forbidden.outlasts(patience, error)
            if not suspect and not host.failing.outlasts(retries, error):
                return
            with requester.priority(url):
                served = await _find_served_file(requester, url, host)
                if suspect and served is not None and await _is_missing(requester, url, served, host):
                    # S3 also denies a file that does not exist, to those who may not list the bucket.
                    reason, answer = (
                        ("refused", "is denied (403 AccessDenied)")
                        if error.denied
                        else ("not_found", "keeps answering 403")
                    )
                    file.unreadable = reason, f"{redact(url)} {answer} while other files are served"
                    await requester.call_budget("recover", origin(url))
            if error.denied and served is None:
                host.stop(AccessDeniedError, _denial(url))
                return
            if not host.failing.outlasts(retries, error):
                return
        host.stop(
            HostDownError, f"nothing on {origin(url)} answers: {_gave_up(url, host.failing.count, error)}"
        )


async def _find_served_file(requester: Requester, url: str, host: _Host) -> str | None:
    """A file on the same host that is served right now, if there is one."""
    others = [host.last_served] if host.last_served else []
    # From the end of the list, since the problem may be with the files that the run is reading now.
    for name in reversed(requester.archive.witnesses):
        with contextlib.suppress(UnreadableError):
            others.append(requester.archive.url(name))
    candidates = [
        other
        for other in dict.fromkeys(others)
        if other != url and origin(other) == origin(url) and not host.file(other).unreadable
    ]
    for candidate in sorted(candidates, key=lambda other: host.file(other).failures) or [url]:
        if await _probe(requester, candidate, host) == 206:
            return candidate
    return None


async def _is_missing(requester: Requester, url: str, served: str, host: _Host) -> bool:
    """Request the two files in turn, because a rate limiter also lets one request through now and then."""
    for _ in range(2):
        if await _probe(requester, url, host) != 403 or await _probe(requester, served, host) != 206:
            return False
    return not host.file(url).served


async def _probe(requester: Requester, url: str, host: _Host) -> int:
    """The status of a request for one byte."""
    try:
        await _try(requester, url, Collector(0, 1), lambda: None)
    except BadReplyError as error:
        host.file(url).failures += 1
        return error.status
    except UnreadableError:
        host.failing = _Streak()
        return 404
    host.served(url)
    return 206
