"""A job's dry run. If its search would read much of an index, the figures are scaled up from a sample."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ccrawl_dask.archive.config import origin
from ccrawl_dask.dataset.report import Report, estimated
from ccrawl_dask.errors import NoMatchError
from ccrawl_dask.index.routes.route import Route
from ccrawl_dask.index.search import search_frame
from ccrawl_dask.runner.run import Run
from ccrawl_dask.sources.budget import Budget
from ccrawl_dask.sources.forecast import forecast as exact_forecast
from ccrawl_dask.sources.locations import Locations
from ccrawl_dask.sources.reuse import Reuse
from ccrawl_dask.spellings import counted

if TYPE_CHECKING:
    import dask.dataframe as dd


@dataclass(frozen=True)
class SampledReport(Report):
    """A dry run's figures, scaled up from `sampled_locations`."""

    sampled_locations: int = 0

    def traffic(self) -> str:
        return (
            f"{super().traffic()}\nThis is an estimate from a sample of "
            f"{counted(self.sampled_locations, 'location')}, because the index is large. More records will share a "
            "request than in the sample, so expect fewer requests and more bytes."
        )


def forecast(run: Run) -> Report:
    """What the export would request now. Nothing is written and no record is read."""
    source = run.source
    # What can be reused is known only from all the captures.
    if isinstance(source, Locations) and source.route and not isinstance(source, Reuse):
        report = _from_a_sample(run, source, source.route)
    else:
        report = exact_forecast(run)
    return _within_budget(report, source) if isinstance(source, Budget) else report


def _within_budget(report: Report, source: Budget) -> Report:
    """The rounds are not known ahead, so this allows a request for each location."""
    candidates, chosen = report.locations, min(source.unspent, report.locations)
    if not chosen:
        return report
    record_bytes = round(report.record_bytes * chosen / candidates)
    rate = source.archive.rate_for(origin(source.archive.data_url))
    return dataclasses.replace(
        report,
        locations=chosen,
        skipped={"dry_run": chosen},
        parts=source.parts_for(chosen),
        requests=chosen,
        warc_bytes=record_bytes,
        record_bytes=record_bytes,
        kept_bytes=report.kept_bytes and record_bytes,
        seconds=max(record_bytes / source.options.bandwidth, chosen / rate if rate else 0.0),
        more={"candidates": candidates},
        findings=[
            f"budget: {chosen:,} of {counted(candidates, 'candidate')}, and at most one request for each"
        ],
    )


def _from_a_sample(run: Run, source: Locations, route: Route) -> Report:
    scale = 1.0

    def load_sample() -> dd.DataFrame:
        nonlocal scale
        scale = route.take_sample()
        return search_frame(route)

    # A limit ends the reading by itself. Without a stored query, a resume is checked against all the captures.
    if source.query is not None and not route.limit:
        source.load = load_sample
    try:
        report = exact_forecast(run)
    except NoMatchError:
        if scale == 1:
            raise
        # The rest of the index may have matches.
        report = estimated(run.folder.name, 0)
    if scale == 1:
        return report
    if route.selection.limit and report.locations:
        scale = min(scale, route.selection.limit / report.locations)
    locations = round(report.locations * scale)
    return dataclasses.replace(
        SampledReport(**vars(report), sampled_locations=report.locations),
        locations=locations,
        skipped=dict.fromkeys(report.skipped, locations),
        parts=-(-locations // source.options.part_size),
        requests=round(report.requests * scale),
        warc_bytes=round(report.warc_bytes * scale),
        record_bytes=round(report.record_bytes * scale),
        kept_bytes=report.kept_bytes and round(report.kept_bytes * scale),
        seconds=report.seconds * scale,
    )
