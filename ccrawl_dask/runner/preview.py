"""The dry run of a command that reads datasets: the same steps on a sample, with nothing written."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.reads import traffic
from ccrawl_dask.compute.engine import task
from ccrawl_dask.dataset.open import even_sample
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.totals import counts_of, rules_of
from ccrawl_dask.runner.passes import input_batches, keys_of, stored_keys
from ccrawl_dask.runner.pipeline import Pipeline, forget_steps
from ccrawl_dask.runner.run import Run
from ccrawl_dask.runner.steps import Pass, PassContext
from ccrawl_dask.spellings import counted
from ccrawl_dask.views import charts


@dataclass(frozen=True)
class SampleReport(Report):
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
        return "\n".join([*lines, *self.findings])

    def _repr_html_(self) -> str:
        bars = charts.bars("What each rule would remove", {"kept": self.documents, **self.rules}, "kept")
        title = f"{self.locations:,} of {counted(self.input_documents, 'document')}"
        return charts.panel("Dry run", ". ".join([title, *self.findings]), [bars])


def preview(run: Run) -> SampleReport:
    """What each rule would remove. A document is counted under the first rule that it breaks."""
    parts = run.source.dataset_rows() or ()
    pipeline = Pipeline(run.steps, run.source.columns, run.source.skipped_columns, reads_datasets=True)
    sample = (rows for part in even_sample(parts) for rows in input_batches(pipeline, part, 0))
    rows = pa.concat_tables(sample)
    rows = given = rows.set_column(rows.schema.get_field_index("rank"), "rank", pa.arange(0, len(rows)))
    context = PassContext(all_input=parts)
    try:
        for place, step in enumerate(run.steps):
            decisions = None
            if isinstance(step, Pass):
                seen = rows.filter(pc.is_null(rows["reason"])) if pipeline.needs_saved_rows(step) else given
                keys = stored_keys(step, [task("sample-keys", partial(keys_of, pipeline, step, 0, [seen]))])
                decided = step.decide(keys, context)
                decisions = pa.concat_tables(decided.tables()).sort_by("rank") if decided.num_rows else None
            rows = pipeline.run(rows, [place], {place: decisions}.get)
    finally:
        forget_steps(step.token for step in run.steps)
    removed, total = rows.filter(pc.is_valid(rows["reason"])), sum(map(len, parts))
    rules = rules_of(removed, pipeline.meanings())
    return SampleReport(
        run.folder.name,
        complete=False,
        locations=len(rows),
        documents=len(rows) - len(removed),
        skipped=dict(counts_of(removed["reason"]).most_common()),
        parts=len(parts),
        requests=traffic(run.archive).requests,
        dry_run=True,
        examples=dict(zip(rules.to_pylist()[::-1], removed["url"].to_pylist()[::-1], strict=True)),
        unit="input document",
        more=context.figures,
        findings=[line for step in run.steps for line in step.findings(context.figures)],
        input_documents=total,
        rules=dict(counts_of(rules).most_common()),
        sampled=len(rows) < total,
    )
