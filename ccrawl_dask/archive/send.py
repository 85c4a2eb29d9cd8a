"""Sending HTTP requests and following redirects, so that a cluster resolves a mirror's file only once."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import email.utils
import functools
import re
import time
import urllib.request
from collections.abc import Callable, Mapping
from urllib.parse import urljoin, urlsplit

import aiohttp
from yarl import URL

from ccrawl_dask.archive import loop
from ccrawl_dask.archive.attempt import LONGEST_PAUSE, BadReplyError
from ccrawl_dask.archive.config import is_http, origin
from ccrawl_dask.archive.hub import hub_url
from ccrawl_dask.archive.requester import Requester

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 8
# What a signed URL answers once it has expired, or to a range that it was not signed for.
_EXPIRED = (401, 403, 410)

# For a run and a host, whether it redirects files. If it does not, the scheduler need not be asked for targets.
_is_mirror: dict[tuple[str, str], bool] = {}


async def request_file(
    requester: Requester, url: str, headers: dict[str, str], check: Callable[[], None]
) -> aiohttp.ClientResponse:
    """Request a file from its host or, if that is a mirror, from where the mirror redirects to."""
    key, stale = (requester.archive.run_id, origin(url)), None
    while _is_mirror.get(key, True):
        target, is_claimed = await requester.budget.call("target", url, stale)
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
