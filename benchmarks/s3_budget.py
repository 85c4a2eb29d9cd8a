"""How much of S3's rate a cluster gets when S3 answers 503, with the real budget on a simulated clock.

Each worker reads in order with a window of requests, as `fetch` does, and waits before a retry as long as the
real code does. The network, the scheduler's own load and the workers' CPU are not simulated.
"""

from __future__ import annotations

import argparse
import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.measure import show
from ccrawl_dask.archive.attempt import BadReplyError
from ccrawl_dask.archive.budget import Budget
from ccrawl_dask.archive.retry import _backoff

S3, HTTPS = "s3://commoncrawl", "https://data.commoncrawl.org"
LOOKAHEAD, LATENCY, ROUND_TRIP = 32, 0.05, 0.002
# s3fs sleeps this long after a 503 before it gives up.
CLIENT_SLEEP = 0.1


@dataclass
class Read:
    attempt: int = 0
    done: bool = False


@dataclass
class Worker:
    window: deque[Read] = field(default_factory=deque)
    waiting: deque[Read] = field(default_factory=deque)
    asking: bool = False
    free_until: float = 0.0
    sent: int = 0


class Simulation:
    """`refuses(time)` is asked for each request, and says whether it gets a 503."""

    def __init__(self, host: str, workers: int, refuses: Callable[[float], bool]) -> None:
        self.host, self.refuses, self.now = host, refuses, 0.0
        self.budget = Budget(lambda: self.now)
        self.events: list[tuple] = []
        self.order = itertools.count()
        self.requests = self.served = 0
        for number in range(workers):
            self.after(LATENCY * number / workers, self.refill, Worker())

    def run(self, seconds: float) -> tuple[float, float]:
        """The requests sent, and those served, per second."""
        end, self.requests, self.served = self.now + seconds, 0, 0
        while self.events[0][0] < end:
            self.now, _, action, arguments = heapq.heappop(self.events)
            action(*arguments)
        self.now = end
        return self.requests / seconds, self.served / seconds

    def after(self, delay: float, action: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self.events, (self.now + delay, next(self.order), action, arguments))

    def refill(self, worker: Worker) -> None:
        while worker.window and worker.window[0].done:
            worker.window.popleft()
        while len(worker.window) < LOOKAHEAD:
            worker.window.append(Read())
            self.enqueue(worker, worker.window[-1])

    def enqueue(self, worker: Worker, read: Read) -> None:
        worker.waiting.append(read)
        if not worker.asking:
            self.send(worker, 0)

    def ask(self, worker: Worker) -> None:
        turns, delay, lease = self.budget.turn(self.host, 0, len(worker.waiting), worker.sent)
        worker.sent, worker.free_until = 0, self.now + lease
        self.after(delay, self.send, worker, turns)

    def send(self, worker: Worker, turns: int) -> None:
        while worker.waiting and (turns > 0 or self.now < worker.free_until):
            turns, worker.sent, self.requests = turns - 1, worker.sent + 1, self.requests + 1
            refused = self.refuses(self.now)
            outcome, delay = (self.retry, LATENCY + CLIENT_SLEEP) if refused else (self.finish, LATENCY)
            self.after(delay, outcome, worker, worker.waiting.popleft())
        worker.asking = bool(worker.waiting)
        if worker.asking:
            self.after(ROUND_TRIP, self.ask, worker)

    def retry(self, worker: Worker, read: Read) -> None:
        self.budget.slow_down(self.host, 0, 0.0, worker.sent)
        worker.sent, worker.free_until = 0, 0.0
        error = BadReplyError("", 503, routine=self.host == S3)
        self.after(_backoff(read.attempt, error), self.enqueue, worker, read)
        read.attempt += 1

    def finish(self, worker: Worker, read: Read) -> None:
        read.done, self.served = True, self.served + 1
        self.refill(worker)


def at_random(share: float) -> Callable[[float], bool]:
    draw = random.Random(0).random
    return lambda time: draw() < share


def above(capacity: float) -> Callable[[float], bool]:
    """A bucket that serves this many requests per second, in bursts of up to a tenth of that."""
    tokens, last = capacity / 10, 0.0

    def refuses(time: float) -> bool:
        nonlocal tokens, last
        tokens, last = min(capacity / 10, tokens + (time - last) * capacity), time
        refused = tokens < 1
        tokens -= not refused
        return refused

    return refuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=58)
    parser.add_argument("--seconds", type=float, default=30)
    given = parser.parse_args()

    def run(host: str, refuses: Callable[[float], bool]) -> tuple[float, float]:
        return Simulation(host, given.workers, refuses).run(given.seconds)

    offered = run(S3, at_random(0))[1]
    show("no 503", f"{offered:,.0f} requests/s", "", None)
    for one_in in (10_000, 1_000, 100):
        share = run(S3, at_random(1 / one_in))[1] / offered
        target = ("at least 80%", share >= 0.8) if one_in >= 1_000 else ("", None)
        show(f"S3, one 503 in {one_in:,}", f"{share * offered:,.0f}/s, {share:.0%}", *target)
    for name, refuses in {"half are 503": at_random(0.5), "503 above 5,500/s": above(5_500)}.items():
        sent, served = run(S3, refuses)
        show(
            f"S3, {name}", f"{sent:,.0f}/s sent, {served:,.0f}/s served", "under 20% sent", sent < offered / 5
        )
    show("HTTPS with --rate 0, one 503 in 1,000", f"{run(HTTPS, at_random(0.001))[1]:,.0f}/s", "", None)


if __name__ == "__main__":
    main()
