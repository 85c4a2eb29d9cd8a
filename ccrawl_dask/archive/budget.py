"""The rate limits and counts that a whole cluster shares. It does no I/O; `requester.py` says where it is kept."""

from __future__ import annotations

import math
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ccrawl_dask.archive.config import is_http, origin

# Turns are given out only this far ahead, so that a slow-down reaches everyone who is still waiting.
_HORIZON = 0.1
# Without a limit, a process asks again after this long rather than before every request.
_LEASE = 0.05
# If a host with no limit throttles us, slowing down starts from `_ASSUMED_RATE`. The limit is lifted again
# once the rate has recovered to `_FREE_RATE`.
_ASSUMED_RATE, _FREE_RATE = 40.0, 500.0
_SLOWEST = 1.0
# The requests in flight are refused together, so refusals within this many seconds count as one.
_ONE_SIGNAL = 0.5
# A lowered rate is held for this many seconds. After that, it doubles each time that as many have passed.
_RECOVERY = 1.0
# An object store refuses some requests whatever their rate. It is slowed only if, within a window of these
# many seconds, it refuses more than this number plus this share of them.
_WINDOW, _HARMLESS_REFUSALS, _HARMLESS_SHARE = 2.0, 3, 0.1
# An object store's turns are given out in batches of up to this many seconds, to spare the scheduler.
_BATCH = 0.01
_CLAIM_SECONDS = 10.0
_LONG_PAUSE = 10.0
_REMEMBERED = 4096


@dataclass
class _Window:
    """The recent requests to a host."""

    began: float = -math.inf
    sent: int = 0
    refused: int = 0


@dataclass
class _Pace:
    next_turn: float = -math.inf
    slowed_to: float = math.inf
    slowed_at: float = -math.inf
    resumes_at: float = -math.inf
    free_at_rate: float = _FREE_RATE
    window: _Window = field(default_factory=_Window)

    def rate(self, allowed: float, now: float) -> float:
        doublings = min(max(0.0, (now - self.resumes_at) / _RECOVERY - 1), 64)
        recovered = self.slowed_to * 2**doublings
        if allowed:
            return min(allowed, recovered)
        return recovered if recovered < self.free_at_rate else math.inf

    def count(self, sent: int, now: float) -> None:
        if now - self.window.began > _WINDOW:
            self.window = _Window(now)
        self.window.sent += sent

    def halve(self, rate: float, now: float) -> None:
        self.slowed_to, self.slowed_at = max(_SLOWEST, rate / 2), now
        self.resumes_at = max(self.resumes_at, now)


@dataclass
class _Target:
    """Where a file's requests go."""

    url: str
    # False until it is known to serve any range.
    checked: bool = False
    claimed_at: float = -math.inf


class Budget:
    """The request rate of each host, the targets of its redirects, and the traffic of each run."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        self._targets: OrderedDict[str, _Target] = OrderedDict()
        self._traffic: OrderedDict[str, Counter[str]] = OrderedDict()

    def turn(self, host: str, allowed: float, waiting: int = 1, sent: int = 1) -> tuple[int, float, float]:
        """Ask to send the `waiting` requests of a process, which has `sent` requests since its last call.

        Returns how many may go, the seconds to wait first, and the seconds during which any number may go.
        """
        now, pace = self._clock(), self._paces[host]
        pace.count(sent, now)
        rate = pace.rate(allowed, now)
        # A caller who is a little late still gets the turn that was due, so that round trips cost no time.
        due = max(pace.next_turn, pace.resumes_at, now - min(1 / rate, _HORIZON) / 2)
        if due - now > _HORIZON:
            return 0, min(due - now - _HORIZON / 2, 1.0), 0.0
        turns = max(1, int(min(waiting, rate * _BATCH))) if _is_store(host) else 1
        pace.next_turn = due + turns / rate
        return turns, max(0.0, due - now), _LEASE if rate == math.inf else 0.0

    def slow_down(self, host: str, allowed: float, pause: float, sent: int = 0) -> bool:
        """The host throttled a request: halve the rate, and send nothing for `pause` seconds.

        An object store's rate is halved only if it keeps refusing. Returns whether a long pause has begun.
        """
        now, pace = self._clock(), self._paces[host]
        rate, is_new = pace.rate(allowed, now), now - pace.slowed_at >= _ONE_SIGNAL
        if not _is_store(host):
            if is_new:
                pace.halve(rate if allowed else min(rate, _ASSUMED_RATE), now)
            before = max(pace.resumes_at, now)
            pace.resumes_at = max(before, now + pause)
            return pace.resumes_at - before >= _LONG_PAUSE
        pace.count(sent, now)
        window = pace.window
        window.refused += 1
        if not is_new:
            pace.window = _Window(now)
        elif window.refused > _HARMLESS_REFUSALS + _HARMLESS_SHARE * window.sent:
            measured = window.sent / max(now - window.began, _ONE_SIGNAL)
            if rate == math.inf:
                pace.free_at_rate = max(_FREE_RATE, 2 * measured)
            pace.halve(min(rate, measured), now)
            pace.window = _Window(now)
        return False

    def recover(self, host: str) -> None:
        """What looked like throttling was a missing file. A pause that the host asked for still holds."""
        self._paces[host].slowed_to = math.inf

    def target(self, url: str, stale: str | None) -> tuple[str | None, bool]:
        """The URL to request a file from, and whether this caller must check it and then call `set_target`.

        The URL is None while another caller is checking it. If no target is known yet, it is `url` itself.
        `stale` is a target that has refused the caller.
        """
        now, known = self._clock(), self._targets.get(url, _Target(url))
        if known.checked and known.url != stale:
            return known.url, False
        # A claim expires in case its worker has died, but not while that worker waits out a pause.
        since = max(known.claimed_at, self._paces[origin(url)].resumes_at)
        if known.claimed_at > -math.inf and now - since < _CLAIM_SECONDS:
            return None, False
        target = url if known.url == stale else known.url
        _remember(self._targets, url, _Target(target, claimed_at=now))
        return target, True

    def set_target(self, url: str, target: str | None, checked: bool) -> None:
        if target is None:
            self._targets.pop(url, None)
        else:
            _remember(self._targets, url, _Target(target, checked))

    def count(self, run: str, amounts: dict[str, int]) -> dict[str, int]:
        """Add to a run's traffic, and give its totals."""
        totals = self._traffic.get(run, Counter())
        totals.update(amounts)
        _remember(self._traffic, run, totals)
        return dict(totals)


def _is_store(host: str) -> bool:
    return "://" in host and not is_http(host)


def _remember(recent: OrderedDict[str, Any], key: str, value: object) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > _REMEMBERED:
        recent.popitem(last=False)
