"""A job's dry run. If its search would read much of an index, the figures are scaled up from a sample."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ccrawl_dask.dataset.report import Report
from ccrawl_dask.errors import NoMatchError
from ccrawl_dask.index.search import search_frame
from ccrawl_dask.job.searched import Searched
from ccrawl_dask.runner.run import Run
from ccrawl_dask.sources.forecast import forecast as exact_forecast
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
    if not isinstance(source := run.source, Searched):
        return exact_forecast(run)
    route, scale = source.route, 1.0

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
        report = Report(run.folder.name, complete=False, locations=0, documents=0, skipped={}, dry_run=True)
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
