"""Telling failures that are the pages' own from failures that are the job's fault.

A missing file and a mistyped `data_url` both give `not_found`. A page that breaks a filter and a filter that
breaks on every page both give `filter_failed`. So a step's failures count as final only once the same step is
known to work. Until then they are saved as unconfirmed, and no part is written.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from ccrawl_dask.dataset.totals import counts_of
from ccrawl_dask.reasons import DOCUMENT, NOT_READ
from ccrawl_dask.runner.pipeline import Pipeline

# The columns of a finished row that any check looks at.
JUDGED_COLUMNS = pa.schema((name, pa.string()) for name in ("reason", "warc_filename", "media_type"))
READING = "reading"


@dataclass(frozen=True)
class Check:
    """The question whether reading the archive works, or whether one stage that can break does."""

    name: str
    failures: frozenset[str]
    # Which rows bear on the question, if not all. A PDF says nothing about the extractor of HTML pages.
    can_judge: Callable[[pa.Table], pa.ChunkedArray | None]
    # For a stage: the outcomes that show it working, the names of its settings, and its phase.
    proofs: frozenset[str] | None = None
    settings: frozenset[str] = frozenset()
    phase: int = 0

    def is_passed_by(self, outcomes: Iterable[str]) -> bool:
        # A filter's own reason, such as `filtered:too_short`, counts as `filtered`.
        found = {outcome.partition(":")[0] for outcome in outcomes}
        return bool(found - NOT_READ if self.proofs is None else found & self.proofs)


@dataclass
class Evidence:
    """The checks that some rows have passed, and how many rows have failed each, by name."""

    passed: set[str] = field(default_factory=set)
    failed: Counter[str] = field(default_factory=Counter)

    def add(self, other: Evidence) -> None:
        self.passed |= other.passed
        self.failed += other.failed

    def add_rows(self, checks: Iterable[Check], rows: pa.Table) -> None:
        for check in checks:
            if check.name not in self.passed:
                bears = check.can_judge(rows)
                outcomes = counts_of(rows["reason"] if bears is None else rows["reason"].filter(bears))
                self.failed[check.name] += sum(outcomes[reason] for reason in check.failures)
                if check.is_passed_by(outcomes):
                    self.passed.add(check.name)

    def only_failed(self, checks: Collection[Check]) -> Check | None:
        """The first of these checks that has failed and has not also been passed."""
        return next((one for one in checks if self.failed[one.name] and one.name not in self.passed), None)


def stage_checks(pipeline: Pipeline) -> list[Check]:
    """A stage has worked if a row got past it, or if it dropped a row with one of its verdicts."""
    checks: dict[str, Check] = {}
    for phase, places in enumerate(pipeline.phases):
        for place in places:
            if not (step := pipeline.steps[place]).failure:
                continue
            # Steps with the same failure, such as several transforms, are checked together.
            alike = [one for one in pipeline.steps if one.failure == step.failure]
            later = pipeline.steps[place : places.stop]
            proofs = {
                DOCUMENT,
                *(reason for one in later for reason in (*one.verdicts, one.failure) if reason),
            }
            proofs -= {step.failure, *(reason for one in pipeline.steps[:place] for reason in one.verdicts)}
            settings = frozenset(name for one in alike for name in one.settings())
            checks[step.failure] = Check(
                step.name, frozenset([step.failure]), step.can_judge, frozenset(proofs), settings, phase
            )
    return list(checks.values())
