"""Work that pauses between its steps, so that several pages can take each step one after the other.

A step's code and tables then stay in the processor's caches, which saves over a tenth of the time.
The pages share only the process's limits; `guard.guarded_each` keeps those from changing a result.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import Any, TypeVar

from ccrawl_dask.errors import UnreadableError

T = TypeVar("T")

# A generator that yields after each step, and returns its result.
Steps = Generator[None, None, T]


def finish(work: Steps[T]) -> T:
    """Take all the steps now."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result


def finish_together(works: Iterable[Steps[T]]) -> list[T | UnreadableError]:
    """Take one step of each in turn. Gives each one's result, or the `UnreadableError` that it raised."""
    running = dict(enumerate(works))
    results: list[Any] = [None] * len(running)
    while running:
        for place, work in list(running.items()):
            try:
                next(work)
                continue
            except StopIteration as end:
                results[place] = end.value
            except UnreadableError as error:
                results[place] = UnreadableError(error.reason, error.detail)
            del running[place]
    return results


def steps_of(work: Steps[T] | T) -> Steps[T]:
    """The steps of a generator, or none if `work` is a result already."""
    return (yield from work) if isinstance(work, Generator) else work
