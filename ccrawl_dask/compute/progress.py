"""Progress bars for steps that are usually quick. One appears only if its step is slow, and goes when it ends."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from ccrawl_dask.compute.tasks import progress_bar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")

DELAY_SECONDS = 1.0

# The name of the current step, and when it began.
_step: ContextVar[tuple[str, float]] = ContextVar("step", default=("", 0.0))


@contextlib.contextmanager
def showing_progress(step: str) -> Iterator[None]:
    """Show the progress of the tables that are stored or shuffled in this block, under the name `step`."""
    token = _step.set((step, time.monotonic()))
    try:
        yield
    finally:
        _step.reset(token)


class StepBar:
    """A bar for the step that `showing_progress` names, or for `step`. With no name it shows nothing.

    It is made only when it is due, because a log message draws every bar that exists, despite tqdm's `delay`.
    """

    def __init__(self, total: int | None, unit: str = "task", step: str | None = None) -> None:
        self.step, started = _step.get() if step is None else (step, time.monotonic())
        self._total, self._unit, self._done = total, unit, 0
        self._due = started + DELAY_SECONDS
        self._bar: tqdm[Any] | None = None
        self._lock = threading.Lock()
        self.update(0)

    def update(self, count: int = 1) -> None:
        with self._lock:
            self._done += count
            if self._bar is not None:
                self._bar.update(count)
            elif self.step and time.monotonic() >= self._due:
                self._bar = progress_bar(self._total, self._unit, self.step, initial=self._done, leave=False)

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """Make room for rows that are printed on the terminal that the bar is on."""
        if self._bar is None or not sys.stdout.isatty():
            yield
            return
        self._bar.clear()
        yield
        self._bar.refresh()

    def close(self) -> None:
        with self._lock:
            self.step = ""
            if self._bar is not None:
                self._bar.close()


def with_progress(
    items: Iterable[T], total: int | None, unit: str, step: str, *, prints: bool = True
) -> Generator[T]:
    """The items, counted on a `StepBar` as they come. Closing this closes `items` too.

    `prints` says whether the caller may write an item to standard output.
    """
    with contextlib.ExitStack() as stack:
        if isinstance(items, Generator):
            stack.callback(items.close)
        bar = stack.enter_context(contextlib.closing(StepBar(total, unit, step)))
        for item in items:
            bar.update()
            with bar.hidden() if prints else contextlib.nullcontext():
                yield item
