"""The dry run: the same stages on a sample, with nothing written."""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import traffic
from ccrawl_dask.compute.engine import store, task
from ccrawl_dask.curation.duplicates import INPUT_SCHEMA, find_duplicates
from ccrawl_dask.curation.inputs import RowRange
from ccrawl_dask.curation.robots import forbidden_in_sample
from ccrawl_dask.curation.run import Curation
from ccrawl_dask.curation.verdicts import against_keys, keys_of_kept
from ccrawl_dask.curation.work import through_stages
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.index.crawls import choose_crawls
from ccrawl_dask.spellings import counted
from ccrawl_dask.views import charts

# A larger input is sampled as this many evenly spaced runs of rows.
_RUNS, _RUN_ROWS = 40, 100


@dataclass(frozen=True)
class Preview(Report):
    """A report whose counts are those of the sample."""

    input_documents: int = 0
    # As `skipped`, with `quality` divided by rule. `examples` has a URL for each.
    rules: dict[str, int] = field(default_factory=dict)
    sampled: bool = False

    def __str__(self) -> str:
        lines = [f"dry run on {self.locations:,} of {counted(self.input_documents, 'document')}"]
        counts = {"kept": self.documents, **self.rules}
        width = max(map(len, counts))
        for name, count in counts.items():
            example = "".join(filter(str.isprintable, self.examples.get(name, "")))[:100]
            lines.append(f"{name:<{width}} {count:>6,} {count / self.locations:>6.1%}  {example}".rstrip())
        if self.sampled:
            lines.append("Duplicates are found only within the sample, so a whole run removes more of them.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        bars = charts.bars("What each rule would remove", {"kept": self.documents, **self.rules}, "kept")
        return charts.panel(
            "Dry run", f"{self.locations:,} of {counted(self.input_documents, 'document')}", [bars]
        )


def preview(curation: Curation, archive: Archive) -> Preview:
    """What each rule would remove. A document is counted under the first rule that it breaks."""
    options, pipeline = curation.options, curation.pipeline()
    sample, against = _sample(curation.parts), _sample(curation.against_parts)
    forbidden: list[dict[int, str]] = [{} for _ in sample]
    if options.respects_robots:
        crawls = choose_crawls(archive, options.robots_crawl)
        forbidden = forbidden_in_sample(sample, options.agents, archive, crawls)
    outcomes, keys = [], []
    for number, rows in enumerate(sample):
        table = pa.concat_tables(through_stages(pipeline, rows, 0, forbidden[number]))
        outcomes.append(table.select(["url", "reason", "detail"]).to_pylist())
        if options.dedup != "off":
            keys.append(task("sample-keys", pa.table, keys_of_kept(table, number)))
    if keys:
        found = find_duplicates(store([*keys, *against_keys(pipeline, against)], INPUT_SCHEMA), options.dedup)
        for verdict in (row for table in found.tables() for row in table.to_pylist()):
            outcomes[verdict["part"]][verdict["rank"]]["reason"] = verdict["reason"]
    removed = [row for part in outcomes for row in part if row["reason"]]
    size, total = sum(map(len, sample)), sum(map(len, curation.parts))
    return Preview(
        curation.folder.name,
        complete=False,
        locations=size,
        documents=size - len(removed),
        skipped=dict(Counter(row["reason"] for row in removed).most_common()),
        parts=len(curation.parts),
        requests=traffic(archive).requests,
        dry_run=True,
        examples={_rule(row): row["url"] for row in reversed(removed)},
        curated=True,
        input_documents=total,
        rules=dict(Counter(map(_rule, removed)).most_common()),
        sampled=size < total or against != curation.against_parts,
    )


def _rule(row: dict[str, str]) -> str:
    return f"quality:{row['detail'].partition(':')[0]}" if row["reason"] == "quality" else row["reason"]


def _sample(parts: Sequence[RowRange]) -> list[RowRange]:
    starts = [0, *itertools.accumulate(map(len, parts))]
    if starts[-1] <= _RUNS * _RUN_ROWS:
        return list(parts)
    sample = []
    for run in range(_RUNS):
        number = bisect_right(starts, row := run * starts[-1] // _RUNS) - 1
        sample.append(parts[number].within(row - starts[number], row - starts[number] + _RUN_ROWS))
    return sample
