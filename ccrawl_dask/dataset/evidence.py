"""Telling failures that are the pages' own from failures that are the job's fault.

A missing file and a mistyped `data_url` both give `not_found`. A page that breaks a filter and a filter that
breaks on every page both give `filter_failed`. So a step's failures count as final only once the same step is
known to work. Until then they are saved as unconfirmed, and no part is written.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from ccrawl_dask.reasons import DOCUMENT, NOT_READ, UNFETCHABLE
from ccrawl_dask.stages.pipeline import Pipeline


@dataclass(frozen=True)
class Step:
    """Reading the archive, or one stage that can break."""

    name: str
    failures: frozenset[str]
    # For a stage, the outcomes that show it working, and the names of its settings.
    proofs: frozenset[str] | None = None
    settings: frozenset[str] = frozenset()

    def worked(self, outcomes: Iterable[str]) -> bool:
        # A filter's own reason, such as `filtered:too_short`, counts as `filtered`.
        found = {outcome.partition(":")[0] for outcome in outcomes}
        return bool(found - NOT_READ if self.proofs is None else found & self.proofs)

    def failed(self, outcomes: Mapping[str, int]) -> int:
        return sum(outcomes.get(reason, 0) for reason in self.failures)


READING = Step("reading", UNFETCHABLE)


def steps_of(pipeline: Pipeline) -> tuple[Step, ...]:
    """A stage has worked if a row got past it, or if it dropped a row with one of its verdicts."""
    steps, proofs = [], {DOCUMENT}
    for stage in reversed(pipeline.stages):
        proofs.update(stage.verdicts)
        if stage.failure:
            steps.append(
                Step(stage.name, frozenset([stage.failure]), frozenset(proofs), frozenset(stage.settings()))
            )
            proofs.add(stage.failure)
    return READING, *reversed(steps)


def in_doubt(unproven: Collection[Step], outcomes: Counter[str]) -> Step | None:
    """The first of these steps that has failed in these outcomes and has not also worked."""
    return next((step for step in unproven if step.failed(outcomes) and not step.worked(outcomes)), None)
