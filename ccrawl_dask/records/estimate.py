"""Estimating the cost of a fetch at several gaps."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from ccrawl_dask.archive.coalesce import BANDWIDTH, GAP, MAX_SPAN
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.errors import UsageError
from ccrawl_dask.spellings import TIME_LEAVES_OUT, counted, format_duration, format_size, parse_bandwidth
from ccrawl_dask.views import charts
from ccrawl_dask.warc.plan import KEY, Coalescing, sorted_by, store_locations, whole_spans
from ccrawl_dask.warc.price import price, resolve_gap

if TYPE_CHECKING:
    import dask.dataframe as dd

_LEGEND = (
    "Fewer: than with one request per record. Amplification: bytes read for each byte of a record. "
    f"Time: {TIME_LEAVES_OUT}."
)


class Estimate(pd.DataFrame):
    """A pandas frame with a row for each gap, which a notebook shows with charts. Slices are ordinary frames."""

    @classmethod
    def of(
        cls,
        locations: Callable[[], Iterable[pa.Table]],
        choices: Iterable[Coalescing | None],
        archive: Archive,
        bandwidth: int,
    ) -> Estimate:
        """A row for each choice, where None is one request per record. `locations()` gives the sorted list."""
        rows = []
        for choice in choices:
            coalescing = resolve_gap(choice, locations(), archive, bandwidth) if choice else None
            cost = price(whole_spans(locations(), coalescing), coalescing, archive, bandwidth)
            rows.append({"gap": coalescing.gap if coalescing else None, **cost.figures()})
        fastest = min(rows, key=lambda row: (row["seconds"], row["requests"]))
        return cls([{**row, "fastest": row is fastest} for row in rows])

    def spelled(self) -> pd.DataFrame:
        """The same figures as text for people."""
        return pd.DataFrame(
            {
                "gap": ["none" if pd.isna(gap) else format_size(gap) for gap in self["gap"]],
                "locations": self["locations"].map("{:,}".format),
                "requests": self["requests"].map("{:,}".format),
                "fewer": self["times_fewer"].map("{:.1f}x".format),
                "bytes read": self["warc_bytes"].map(format_size),
                "record bytes": self["record_bytes"].map(format_size),
                "amplification": self["amplification"].map("{:.2f}x".format),
                "time": self["seconds"].map(format_duration),
                "": ["fastest" if fastest and len(self) > 1 else "" for fastest in self["fastest"]],
            }
        )

    def as_text(self) -> str:
        """The table for a terminal, and what its figures mean."""
        return f"{self.spelled().to_string(index=False)}\n{_LEGEND}"

    def _repr_html_(self) -> str:
        table = self.spelled()
        gaps, fastest = list(table["gap"]), table["gap"][self["fastest"]].iloc[0]
        figures = [
            charts.bars(title, dict(zip(gaps, self[column], strict=True)), fastest, spell)
            for title, column, spell in (
                ("Requests, by gap", "requests", "{:,.0f}".format),
                ("Bytes read", "warc_bytes", format_size),
                ("Time to download", "seconds", format_duration),
            )
        ]
        locations = counted(int(self["locations"].iloc[0]), "location")
        title = f"{locations}, {table['record bytes'].iloc[0]} of records"
        numbers = table.drop(columns=["locations", "record bytes"]).to_html(index=False, border=0)
        return charts.panel(title, f"Fastest at a gap of {fastest}", figures) + f"{numbers}<p>{_LEGEND}</p>"


def estimate(
    captures: dd.DataFrame | pd.DataFrame,
    gaps: Iterable[int | str] | int | str = (GAP,),
    *,
    max_span: int | str = MAX_SPAN,
    bandwidth: int | str = BANDWIDTH,
    archive: Archive | None = None,
) -> Estimate:
    """What `fetch` would cost at each gap, exactly. The estimate downloads no records.

    The columns are `gap`, `locations`, `requests`, `warc_bytes` (gaps included), `record_bytes`,
    `seconds`, `times_fewer`, `amplification` and `fastest`. The time is what the archive's rate limit
    needs, or the download at `bandwidth` bytes per second, whichever is longer; conversion, slow
    replies and retries are not counted. `times_fewer` compares with one request per record. A gap of "auto" is
    replaced by the one that finishes soonest.

    >>> import ccrawl_dask as cc, pandas as pd
    >>> captures = pd.DataFrame({"filename": "a.warc.gz", "offset": [0, 5_000], "length": 1_000})
    >>> cc.estimate(captures, gaps=["1kB", "1MiB"])[["gap", "requests", "warc_bytes"]]
           gap  requests  warc_bytes
    0     1000         2        2000
    1  1048576         1        6000
    """
    gaps = [gaps] if isinstance(gaps, int | str) else list(gaps)
    choices = [Coalescing.of(gap, max_span) for gap in gaps]
    if not choices:
        raise UsageError("gaps is empty: give at least one, such as 1MiB")
    speed, archive = parse_bandwidth(bandwidth), archive or Archive()
    ordered = sorted_by(store_locations(captures))
    return Estimate.of(partial(ordered.tables, KEY), choices, archive, speed)
