"""One attempt at an HTTP request: its redirects are resolved once for a cluster, and its reply is checked."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import email.utils
import functools
import re
import time
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from urllib.parse import urljoin, urlsplit

import aiohttp
from yarl import URL

from ccrawl_dask.archive import loop
from ccrawl_dask.archive.attempt import LONGEST_PAUSE, THROTTLING, BadReplyError, FileVersion, Sink, past_end
from ccrawl_dask.archive.config import hub_url, is_http, origin, redact
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.errors import UnreadableError

# Statuses that are worth a retry. 401 and 407 are, because credentials can be renewed and the file is fine.
_TEMPORARY = (401, 407, 408, 425, *THROTTLING)
# A reply that is slower than this many bytes per second counts as stalled.
_TRICKLE = 256
# An unfiltered CDX page is under 10 MB.
_LONGEST_ANSWER = 256 << 20
_ERROR_BYTES = 4096
_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,20})-(\d{1,20})/(\d{1,20}|\*)", re.IGNORECASE)
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 8
# What a signed URL answers once it has expired, or to a range that it was not signed for.
_EXPIRED = (401, 403, 410)
# For a run and a host, whether it redirects files. If it does not, the scheduler need not be asked for targets.
_is_mirror: dict[tuple[str, str], bool] = {}


async def pull(requester: Requester, url: str, sink: Sink, check: Callable[[], None]) -> None:
    """Feed `sink` the range that it wants, or as much of it as the file has."""
    start, stop = sink.wanted()
    headers = {"Accept-Encoding": "identity"}
    if start < 0:
        headers["Range"] = f"bytes={start}"
    elif start or stop is not None:
        headers["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"
    async with _reply(requester, url, headers, check, is_file=True) as reply:
        # A server that ignores ranges can still resume a download: the bytes before `start` are dropped.
        unwanted = start if reply.status == 200 and start > 0 and stop is None else 0
        expected, size = _checked_lengths(reply, redact(url), start - unwanted, stop)
        sink.opened(FileVersion(size, reply.headers.get("ETag", ""), reply.headers.get("Last-Modified", "")))
        received = 0
        async for data in _body(requester, reply):
            received += len(data)
            if expected is not None and received > expected:
                raise BadReplyError(f"the body is longer than the {expected:,} bytes announced")
            if received > unwanted:
                await sink.feed(data[unwanted - received :])
        if received < (least := max(expected or 0, unwanted)):
            raise BadReplyError(f"the body ended after {received:,} of {least:,} bytes")


async def get(requester: Requester, url: str, params: list[tuple[str, str]]) -> tuple[int, bytes]:
    """The status and body of a small answer, such as an index page."""
    full = str(URL(url).extend_query(params))
    async with _reply(requester, full, {"Accept-Encoding": "gzip"}, lambda: None, is_file=False) as reply:
        body = bytearray()
        async for data in _body(requester, reply):
            body += data
            if len(body) > _LONGEST_ANSWER:
                raise UnreadableError("too_large", f"{redact(url)} answered with more than 256 MiB")
        return reply.status, bytes(body)


def _checked_lengths(
    reply: aiohttp.ClientResponse, name: str, start: int, stop: int | None
) -> tuple[int | None, int | None]:
    """The lengths of the body and of the file. Raises unless the headers describe the range asked for."""
    status, length = reply.status, reply.content_length
    if status in (404, 410):
        raise UnreadableError("not_found", f"{name} answered {status}")
    if status == 416:
        total = reply.headers.get("Content-Range", "").rpartition("/")[2]
        raise past_end(name, int(total) if total.isdecimal() else None)
    if status >= 400:
        raise UnreadableError("refused", f"{name} answered {status}")
    if status == 200 and start == 0 and stop in (None, length):
        return length, length
    if status != 206:
        raise BadReplyError(f"status {status} instead of the range asked for")
    header = reply.headers.get("Content-Range", "")
    if match := _CONTENT_RANGE.fullmatch(header.strip()):
        first, end = int(match[1]), int(match[2]) + 1
        size = None if match[3] == "*" else int(match[3])
        if size is not None:
            start, stop = max(0, size + start) if start < 0 else start, min(stop or size, size)
        if first < end and (first, end) == (start, stop) and length in (None, end - first):
            return end - first, size
    raise BadReplyError(f"Content-Range {header[:80]!r} with a length of {length} is not the range asked for")


async def _body(requester: Requester, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """aiohttp drops unread data when a connection breaks, so callers should await nothing else meanwhile."""
    waited = received = 0.0
    while True:
        before = time.monotonic()
        if not (data := await reply.content.readany()):
            return
        waited += time.monotonic() - before
        received += len(data)
        requester.count("bytes", len(data))
        if waited > requester.archive.timeout + received / _TRICKLE:
            raise BadReplyError("the reply was too slow")
        yield data


@contextlib.asynccontextmanager
async def _reply(
    requester: Requester, url: str, headers: dict[str, str], check: Callable[[], None], *, is_file: bool
) -> AsyncIterator[aiohttp.ClientResponse]:
    try:
        if is_file:
            reply = await request_file(requester, url, headers, check)
        else:
            reply, _ = await follow(requester, url, headers, check)
        try:
            if reply.status in _TEMPORARY or reply.status >= 500:
                pause = pause_asked_for(reply.headers)
                if reply.status in THROTTLING:
                    await requester.slow_down(str(reply.url), min(pause, LONGEST_PAUSE))
                if reply.status == 403 and await _says_denied(reply):
                    raise BadReplyError("status 403 (AccessDenied)", 403, pause, denied=True)
                raise BadReplyError(f"status {reply.status}", reply.status, pause)
            yield reply
        finally:
            if reply.content.is_eof():
                reply.release()
            else:  # the rest of the body may be a gigabyte, so drop the connection rather than drain it
                reply.close()
    except TimeoutError:
        raise BadReplyError(f"no answer for {requester.archive.timeout:g} s") from None
    except aiohttp.InvalidURL:
        raise UnreadableError("bad_location", f"{redact(url)!r} is not a URL") from None
    except aiohttp.ClientResponseError as error:
        # Its text holds the URL, which may be signed, or the proxy's, which may have a password.
        raise BadReplyError(
            f"an invalid or refused HTTP exchange ({error.status} {error.message[:80]!r})"
        ) from None
    except (aiohttp.ClientError, ConnectionError) as error:
        raise BadReplyError(f"{type(error).__name__}: {error}") from None


async def _says_denied(reply: aiohttp.ClientResponse) -> bool:
    """Whether a 403 is S3's or CloudFront's denial. A rate limiter's 403 has another body."""
    try:
        start = await reply.content.readexactly(_ERROR_BYTES)
    except asyncio.IncompleteReadError as short:
        start = short.partial
    return b"AccessDenied" in start


async def request_file(
    requester: Requester, url: str, headers: dict[str, str], check: Callable[[], None]
) -> aiohttp.ClientResponse:
    """Request a file from its host or, if that is a mirror, from where the mirror redirects to."""
    key, stale = (requester.archive.run_id, origin(url)), None
    while _is_mirror.get(key, True):
        target, is_claimed = await requester.call_budget("target", url, stale)
        if target is None:
            await asyncio.sleep(0.02)
            check()
            continue
        if is_claimed and target == url:
            return await _resolve(requester, url, headers, check)
        _is_mirror[key], confirmed = True, None
        try:
            reply, _ = await follow(requester, target, headers, check)
            if reply.status not in _EXPIRED or target == url or (stale and not is_claimed):
                confirmed = target
                return reply
            reply.close()
            stale = target
        finally:
            if is_claimed:
                requester.tell("set_target", url, confirmed, True)
    reply, final = await follow(requester, url, headers, check)
    if final != url:
        _is_mirror[key] = True
    return reply


async def _resolve(
    requester: Requester, url: str, headers: dict[str, str], check: Callable[[], None]
) -> aiohttp.ClientResponse:
    """Find a file's target for the whole cluster, and request the file."""
    key, found = (requester.archive.run_id, origin(url)), None
    # The Hub signs a `Range` into its redirect, so a mirror is asked without one. Any other host is first
    # taken to serve the file itself, which saves a request. If it redirects, the target is checked later.
    is_hub = origin(url) == origin(hub_url()) or "/resolve/" in urlsplit(url).path
    is_mirror = is_hub or _is_mirror.get(key, False)
    try:
        if not is_mirror:
            reply, final = await follow(requester, url, headers, check)
            if final != url:
                _is_mirror[key], found = True, final
            elif reply.ok:
                _is_mirror.setdefault(key, False)
            return reply
        # Common Crawl's own client asks the Hub with HEAD. Others may sign the method too, and so get a GET.
        reply, final = await follow(requester, url, {}, check, "HEAD" if is_hub else "GET", to_signed=False)
        if not reply.ok:
            return reply
        reply.release()
        found = final
    finally:
        requester.tell("set_target", url, found, is_mirror)
    return (await follow(requester, found, headers, check))[0]


async def follow(
    requester: Requester,
    url: str,
    headers: dict[str, str],
    check: Callable[[], None],
    method: str = "GET",
    to_signed: bool = True,
) -> tuple[aiohttp.ClientResponse, str]:
    """The last reply and its URL. Each redirect is rate limited and counted, and no other host gets the token.

    Without `to_signed`, a redirect to a URL with a query is not followed, but returned with that URL.
    """
    archive = requester.archive
    for _ in range(_MOST_REDIRECTS):
        await requester.admit(url, check)
        sent = {**archive.headers.get(origin(url), {}), **headers, "User-Agent": archive.agent}
        # Encoded already, unless a person typed it; encoding again would break a signature.
        address = URL(url, encoded=url.isascii() and url.isprintable() and " " not in url)
        if address.user is None and (token := archive.token_for(url)):
            sent["Authorization"] = f"Bearer {token}"
        reply = await _session(asyncio.get_running_loop()).request(
            method,
            address,
            headers=sent,
            allow_redirects=False,
            auto_decompress=headers.get("Accept-Encoding") == "gzip",
            proxy=_proxy(origin(url), archive.run_id),
            timeout=aiohttp.ClientTimeout(sock_connect=archive.timeout, sock_read=archive.timeout),
        )
        if reply.status not in _REDIRECTS:
            return reply, url
        reply.release()
        if 0 < (pause := _until_rate_limit_resets(reply.headers)) <= LONGEST_PAUSE:
            await requester.slow_down(url, pause)
        try:
            url = urljoin(url, reply.headers.get("Location", ""))
        except ValueError:
            raise BadReplyError("a redirect to something that is not a URL") from None
        if not is_http(url):
            raise BadReplyError("a redirect away from HTTP")
        if "?" in url and not to_signed:
            return reply, url
    raise BadReplyError(f"more than {_MOST_REDIRECTS} redirects")


def pause_asked_for(headers: Mapping[str, str]) -> float:
    """The seconds that a reply tells us to wait, by `Retry-After` or by `RateLimit`."""
    text, pause = headers.get("Retry-After", ""), _until_rate_limit_resets(headers)
    with contextlib.suppress(ValueError):
        return max(pause, float(text))
    with contextlib.suppress(ValueError, OverflowError):
        return max(pause, email.utils.parsedate_to_datetime(text).timestamp() - time.time())
    return pause


def _until_rate_limit_resets(headers: Mapping[str, str]) -> float:
    """Seconds until a quota with no requests remaining (`r`) is reset (`t`).

    >>> _until_rate_limit_resets({"RateLimit": '"api";r=7;t=200, "resolvers"; t=55; r=0'})
    55.0
    """
    quotas = (
        dict(re.findall(r";\s*([rt])\s*=\s*(\d{1,9})", item))
        for item in headers.get("RateLimit", "").split(",")
    )
    return max((float(quota.get("t", 0)) for quota in quotas if quota.get("r") == "0"), default=0.0)


@functools.lru_cache(maxsize=256)
def _proxy(host: str, run_id: str) -> str | None:
    """Looked up once per run: aiohttp's own `trust_env` spends a thread switch on every request."""
    scheme, _, netloc = host.partition("://")
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _no_hidden_retry(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a request whose connection broke, which would be neither rate limited nor counted."""
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise BadReplyError(str(error)) from None


@functools.cache
def _session(running: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        # Idle connections are dropped before servers commonly drop them (5 s), which would fail a request.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(_no_hidden_retry,),
        read_bufsize=1 << 18,
    )
    atexit.register(lambda: loop.start(session.close()).result(5))
    return session
