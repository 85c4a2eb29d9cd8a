"""The ways in which `tests.servers.serve` can be told to misbehave, and rules for when."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode


@dataclass
class Request:
    """One request. It is logged on arrival; `status` and `sent` are filled in as the reply goes out."""

    time: float  # of `time.monotonic`
    method: str
    path: str  # decoded, with its leading slash
    query: str  # as it was sent
    params: Mapping[str, str]  # the query, decoded; `params.getall(name)` for one that is repeated
    range: str | None  # the header: "bytes=0-99"
    headers: Mapping[str, str]
    status: int = 0
    sent: int = 0  # bytes of the body that were given to the socket


class Fault:
    """One wrong reply. Used as a rule, it applies to every request."""

    def __call__(self, request: Request) -> Fault:
        return self


Rule = Callable[[Request], Fault | None]


@dataclass(frozen=True)
class Status(Fault):
    """Answer with this status, and with `body` or else a short error page."""

    code: int
    retry_after: int | str | None = None
    body: bytes | None = None
    headers: tuple[tuple[str, str], ...] = ()


def _s3_error(status: int, code: str, message: str) -> Status:
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>{code}</Code><Message>{message}</Message></Error>'
    return Status(status, body=body.encode(), headers=(("Content-Type", "application/xml"),))


# As S3 and CloudFront answer. An S3 client can use the server as its endpoint, with a subfolder as the bucket.
ACCESS_DENIED = _s3_error(403, "AccessDenied", "Access Denied")
SLOW_DOWN = _s3_error(503, "SlowDown", "Please reduce your request rate.")


@dataclass(frozen=True)
class Redirect(Fault):
    """Send the client to `url`."""

    url: str
    code: int = 302
    headers: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class WholeFile(Fault):
    """Ignore the range: status 200 and the whole file."""


@dataclass(frozen=True)
class WrongRange(Fault):
    """Answer with a range `shift` bytes away from the one asked for, and say so in `Content-Range`."""

    shift: int = 1


@dataclass(frozen=True)
class ShortBody(Fault):
    """Close the connection after `keep` bytes of the body (default: half).

    With `declared`, `Content-Length` agrees with what is sent, so that only counting the bytes shows the loss.
    """

    keep: int | None = None
    declared: bool = False


@dataclass(frozen=True)
class Reset(Fault):
    """Reset the connection after `after` bytes of the body (default: before the status line)."""

    after: int | None = None


@dataclass(frozen=True)
class Stall(Fault):
    """Pause for `seconds` after `after` bytes of the body (default: before the status line), then go on."""

    seconds: float = 3600
    after: int | None = None


@dataclass(frozen=True)
class FlippedByte(Fault):
    """Invert byte `at` of the body (default: the middle one)."""

    at: int | None = None


@dataclass(frozen=True)
class CutPage(Fault):
    """End a page of CDX rows halfway, under status 200 and with no error on the wire.

    Every other reply, the page count included, is left alone.
    """

    at_line_end: bool = False


def first(times: int, rule: Rule, *, each: bool = False) -> Rule:
    """Apply `rule` until it has given a fault `times` times: in total, or for `each` distinct request."""
    given: Counter[object] = Counter()

    def limited(request: Request) -> Fault | None:
        key = (request.path, request.query, request.range) if each else None
        fault = rule(request) if given[key] < times else None
        given[key] += fault is not None
        return fault

    return limited


def every(nth: int, rule: Rule) -> Rule:
    """Apply `rule` to every `nth` request."""
    numbers = itertools.count(1)
    return lambda request: None if next(numbers) % nth else rule(request)


def hub_mirror(files_url: str, limit: int = 3000, seconds: int = 300) -> Rule:
    """Behave like the Hugging Face Hub, in front of another server that has the rule `signed_only`.

    A path, or whatever follows `/resolve/` in it, is redirected to a signed URL under `files_url`. A `Range`
    on the request is signed into that URL. After `limit` redirects in a window of `seconds` the answer is
    429. Every reply announces the limit in a `RateLimit` header, and none has `Retry-After`.
    """
    window_ends, left = -math.inf, 0

    def resolve(request: Request) -> Fault:
        nonlocal window_ends, left
        if request.time >= window_ends:
            window_ends, left = request.time + seconds, limit
        left -= 1
        headers = (("RateLimit", f'"resolvers";r={max(left, 0)};t={math.ceil(window_ends - request.time)}'),)
        if left < 0:
            return Status(429, headers=headers)
        name = request.path.rpartition("/resolve/")[2].lstrip("/")
        return Redirect(f"{files_url}{name}?{urlencode({'signed': request.range or 'any'})}", headers=headers)

    return resolve


def signed_only(request: Request) -> Fault | None:
    """Serve only the URLs that `hub_mirror` signs, and only for the range that was signed."""
    return None if request.params.get("signed", "") in ("any", request.range) else ACCESS_DENIED


def matching(pattern: str, rule: Rule) -> Rule:
    """Apply `rule` to the requests in whose `path?query` the regular expression is found."""
    search = re.compile(pattern).search

    def chosen(request: Request) -> Fault | None:
        target = f"{request.path}?{request.query}" if request.query else request.path
        return rule(request) if search(target) else None

    return chosen
