"""The rate limits and counts that a whole cluster shares. It does no I/O; `shared.py` says where it is kept."""

from __future__ import annotations

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Turns are given out only this far ahead, so that a slow-down reaches everyone who is still waiting.
_HORIZON = 0.1
# Without a limit, a process asks again after this long rather than before every request.
_LEASE = 0.05
# A host with no limit that throttles us is assumed to have had the first rate. At the second, the limit ends.
_ASSUMED_RATE, _FREE_RATE = 40.0, 500.0
_SLOWEST = 1.0
# The requests in flight are refused together, so refusals within this many seconds count as one.
_ONE_SIGNAL = 0.5
# A lowered rate is held for this many seconds, and then doubles in as many.
_RECOVERY = 1.0
_CLAIM_SECONDS = 10.0
_REMEMBERED = 4096


@dataclass
class _Pace:
    next_turn: float = -math.inf
    slowed_to: float = math.inf
    slowed_at: float = -math.inf
    resumes_at: float = -math.inf

    def rate(self, allowed: float, now: float) -> float:
        doublings = min(max(0.0, (now - self.resumes_at) / _RECOVERY - 1), 64)
        recovered = self.slowed_to * 2**doublings
        if allowed:
            return min(allowed, recovered)
        return recovered if recovered < _FREE_RATE else math.inf


class Budget:
    """The request rate of each host, the targets of its redirects, and the traffic of each run."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._paces: dict[str, _Pace] = {}
        # A target, or the time at which a worker began to look it up.
        self._targets: OrderedDict[str, str | float] = OrderedDict()
        self._traffic: OrderedDict[str, Counter[str]] = OrderedDict()

    def turn(self, host: str, allowed: float) -> tuple[bool, float, float]:
        """Ask to send one request: (granted, seconds to wait first, seconds in which not to ask again)."""
        now = self._clock()
        pace = self._paces.setdefault(host, _Pace())
        rate = pace.rate(allowed, now)
        # A caller who is a little late still gets the turn that was due, so that round trips cost no time.
        due = max(pace.next_turn, pace.resumes_at, now - min(1 / rate, _HORIZON) / 2)
        if due - now > _HORIZON:
            return False, min(due - now - _HORIZON / 2, 1.0), 0.0
        pace.next_turn = due + 1 / rate
        return True, max(0.0, due - now), _LEASE if rate == math.inf else 0.0

    def slow_down(self, host: str, allowed: float, pause: float) -> None:
        """The host throttled a request: halve the rate, and send nothing for `pause` seconds."""
        now = self._clock()
        pace = self._paces.setdefault(host, _Pace())
        if now - pace.slowed_at >= _ONE_SIGNAL:
            rate = pace.rate(allowed, now)
            pace.slowed_to = max(_SLOWEST, (rate if allowed else min(rate, _ASSUMED_RATE)) / 2)
            pace.slowed_at = now
        pace.resumes_at = max(pace.resumes_at, now + pause)

    def recover(self, host: str) -> None:
        """What looked like throttling was a missing file. A pause that the host asked for still holds."""
        self._paces.setdefault(host, _Pace()).slowed_to = math.inf

    def target(self, url: str, stale: str | None) -> str | None:
        """The known target of `url`; or `url` itself if the caller should look it up; or None while another does."""
        known = self._targets.get(url)
        if isinstance(known, str) and known != stale:
            return known
        if isinstance(known, float) and self._clock() - known < _CLAIM_SECONDS:
            return None
        _remember(self._targets, url, float(self._clock()))
        return url

    def set_target(self, url: str, target: str | None) -> None:
        if target is None:
            self._targets.pop(url, None)
        else:
            _remember(self._targets, url, target)

    def count(self, run: str, amounts: dict[str, int]) -> dict[str, int]:
        """Add to a run's traffic, and give its totals."""
        totals = self._traffic.get(run, Counter())
        totals.update(amounts)
        _remember(self._traffic, run, totals)
        return dict(totals)


def _remember(recent: OrderedDict[str, Any], key: str, value: object) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > _REMEMBERED:
        recent.popitem(last=False)
