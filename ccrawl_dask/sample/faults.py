"""The ways in which the server can be told to misbehave, and rules for when."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass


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


@dataclass(frozen=True)
class Redirect(Fault):
    """Send the client to `url`."""

    url: str
    code: int = 302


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


def matching(pattern: str, rule: Rule) -> Rule:
    """Apply `rule` to the requests in whose `path?query` the regular expression is found."""
    search = re.compile(pattern).search

    def chosen(request: Request) -> Fault | None:
        target = f"{request.path}?{request.query}" if request.query else request.path
        return rule(request) if search(target) else None

    return chosen
