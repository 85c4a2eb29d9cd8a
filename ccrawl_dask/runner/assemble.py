"""Writing one part's files in `data/` and `skipped/`, in order and in bounded memory."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ccrawl_dask.compute.engine import task
from ccrawl_dask.compute.tasks import computed, stop_if_cancelled
from ccrawl_dask.dataset.excerpts import ExcerptWriter
from ccrawl_dask.dataset.folder import DATA, FRAGMENTS, SKIPPED, Folder, data_name, part_name
from ccrawl_dask.dataset.results import PartResult, read_result
from ccrawl_dask.dataset.totals import Totals, counts_of, rules_of
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.runner.evidence import Check, Evidence
from ccrawl_dask.runner.fragments import ROW_BYTES, Fragments, unified
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.runner.source import Part, Replacements
from ccrawl_dask.runner.work import Work, note_examples
from ccrawl_dask.schema import conformed
from ccrawl_dask.spellings import counted

_ROW_GROUP_BYTES = 32 << 20
# Few values repeat in these columns, or they are too long for a dictionary to help.
_PLAIN = ("markdown", "title", "url", "doc_id", "warc_record_id", "content_digest", "simhash")


def assemble(
    work: Work, part: Part, replacements: Replacements, planned: int | None, checks: Iterable[Check]
) -> PartResult:
    """Write a part from its fragments. Every input is then either a document or a skipped row.

    `planned` is the number of its inputs, if that is known.
    """
    pipeline, saved = work.pipeline, work.fragments(part.number).indexed()
    # Dask may run a task twice. By then the first result may be recorded, and the fragments gone.
    if (recorded := read_result(work.folder, part.number)) and recorded.final:
        return recorded
    added = pipeline.added_columns(saved.schema)
    batches = part.rows(saved, pa.schema([*pipeline.outcomes, *added]), replacements)
    if work.phase + 1 < len(pipeline.phases):
        batches = map(work.steps_for(part.number, work.phase + 1), batches)
    result = write_part(work, part.number, batches, added, planned, checks)
    return dataclasses.replace(
        result,
        final=result.final and not replacements.undecided,
        opened=replacements.opened,
        closed=replacements.closed,
        sizes=result.sizes | part.write_records(saved, replacements),
    )


def write_part(
    work: Work,
    number: int,
    batches: Iterable[pa.Table],
    added: list[pa.Field],
    planned: int | None,
    checks: Iterable[Check],
) -> PartResult:
    """Write finished rows as a part, and count them. `added` are the columns that no step declares."""
    folder, pipeline, meanings = work.folder, work.pipeline, work.pipeline.meanings()
    totals, evidence, excerpts = Totals(), Evidence(), ExcerptWriter(number, pipeline.masked)
    reasons, languages, crawls = Counter[str](), Counter[str](), set[str]()
    examples: dict[str, str] = {}
    with (
        _part_file(
            folder, data_name(number, work.splits), _stored(pa.schema([*pipeline.documents, *added]))
        ) as data,
        _part_file(folder, part_name(SKIPPED, number), pipeline.skipped) as skipped,
    ):
        for rows in batches:
            stop_if_cancelled()
            evidence.add_rows(checks, rows)
            documents, dropped = rows, rows[:0]
            if rows["reason"].null_count < len(rows):
                documents, dropped = (rows.filter(test(rows["reason"])) for test in (pc.is_null, pc.is_valid))
                rules = rules_of(dropped, meanings)
                totals.count_skipped(rules)
                reasons += counts_of(dropped["reason"])
                note_examples(examples, dropped)
                if pipeline.reads_datasets:
                    excerpts.add(dropped, rules)
            totals.count_documents(documents)
            described = conformed(documents, pa.schema({"language": pa.string(), "crawl": pa.string()}))
            languages += counts_of(described["language"])
            crawls.update(counts_of(described["crawl"]))
            data.add(documents)
            skipped.add(dropped)
        if (total := languages.total() + reasons.total()) != (planned or total):
            raise DamagedError(
                f"part {number} of {folder.name} has {counted(total, 'row')} for {counted(planned or 0, 'location')}, "
                "so a file under .state/ was changed or lost. Run the same command again"
            )
    excerpts.save(folder)
    return PartResult(
        number,
        final=UNAVAILABLE not in reasons,
        documents=languages.total(),
        skipped=dict(reasons),
        languages=dict(languages),
        crawls=sorted(crawls - {""}),
        examples=examples,
        sizes={DATA: data.size, SKIPPED: skipped.size},
        totals=totals,
        passed=sorted(evidence.passed),
        added_columns={field.name: str(field.type) for field in added} if languages else {},
    )


def record_part(folder: Folder, result: PartResult) -> None:
    """Record that a part is written. Its fragments go if it is final, and are otherwise kept for the next run.

    This is a task of its own, started once the client has the result, so that `assemble` can be repeated.
    """
    result.write(folder)
    if result.final:
        folder.remove(part_name(FRAGMENTS, result.number, ""))
    else:
        Fragments(folder, result.number).confirm()


def with_agreed_columns(
    folder: Folder, pipeline: Pipeline, results: Mapping[int, PartResult]
) -> dict[int, PartResult]:
    """Write again the parts to which a user's transform gave other columns, or other types, than to the rest."""
    written = [result for _, result in sorted(results.items()) if result.documents]
    if len({tuple(result.added_columns.items()) for result in written}) < 2:
        return {}

    def added_to(result: PartResult) -> pa.Schema:
        with folder.parquet(part_name(DATA, result.number)) as file:
            fields = pipeline.added_columns(file.schema_arrow)
        # A column that has no value in this part says nothing about its type.
        return pa.schema(
            one.with_type(pa.null()) if result.added_columns.get(one.name) == "null" else one
            for one in fields
        )

    added = list(unified(folder.each(added_to, written)))
    types = [(field.name, str(field.type)) for field in added]
    rewrite = partial(_with_schema, folder, schema=pa.schema([*pipeline.documents, *added]), added=added)
    others = (one for one in written if list(one.added_columns.items()) != types)
    return {one.number: one for one in computed(task("add-columns", partial(rewrite, one)) for one in others)}


def _with_schema(folder: Folder, result: PartResult, schema: pa.Schema, added: list[pa.Field]) -> PartResult:
    """Write a part's documents again with these columns, of which `added` are those that no step declares."""
    name = part_name(DATA, result.number)
    with _part_file(folder, name, _stored(schema)) as file:
        for rows in folder.read_batches(name):
            file.add(rows)
    types = {field.name: str(field.type) for field in added}
    result = dataclasses.replace(result, sizes=result.sizes | {DATA: file.size}, added_columns=types)
    result.write(folder)
    return result


def _stored(schema: pa.Schema) -> pa.Schema:
    """A column of the type null would make the `datasets` library refuse the whole dataset."""
    return pa.schema(one.with_type(pa.string()) if pa.types.is_null(one.type) else one for one in schema)


class _PartFile:
    """A Parquet file whose bytes do not depend on how its rows arrive. It is opened at its first row group."""

    def __init__(self, folder: Folder, name: str, schema: pa.Schema, stack: contextlib.ExitStack) -> None:
        self._folder, self._name, self._schema, self._stack = folder, name, schema, stack
        self._opened: tuple[IO[bytes], pq.ParquetWriter] | None = None
        self._waiting = [schema.empty_table()]
        self._bytes = self.size = 0

    def add(self, rows: pa.Table) -> None:
        sizes = np.full(len(rows), ROW_BYTES)
        if "markdown" in self._schema.names:
            sizes += pc.binary_length(rows["markdown"]).to_numpy()
        groups = (self._bytes + np.append(0, sizes).cumsum()) // _ROW_GROUP_BYTES
        rows, start = conformed(rows, self._schema), 0
        for end in (np.flatnonzero(np.diff(groups)) + 1).tolist():
            self._waiting.append(rows[start:end])
            self._write_group()
            start = end
        self._waiting.append(rows[start:])
        self._bytes += int(sizes.sum())

    def finish(self) -> None:
        self._write_group()
        if self._opened is None:
            # A file with no rows would make the `datasets` library refuse the whole dataset.
            self._folder.remove(self._name)
        else:
            self._opened[1].close()
            self.size = self._opened[0].tell()

    def _write_group(self) -> None:
        rows, self._waiting = pa.concat_tables(self._waiting).combine_chunks(), [self._schema.empty_table()]
        if not len(rows):
            return
        if self._opened is None:
            file = self._stack.enter_context(self._folder.writing(self._name))
            writer = pq.ParquetWriter(
                file,
                self._schema,
                compression="zstd",
                use_dictionary=[name for name in self._schema.names if name not in _PLAIN],
                write_statistics=[name for name in self._schema.names if name != "markdown"],
                write_page_checksum=True,
            )
            self._opened = file, self._stack.enter_context(writer)
        self._opened[1].write_table(rows)


@contextlib.contextmanager
def _part_file(folder: Folder, name: str, schema: pa.Schema) -> Iterator[_PartFile]:
    """The file appears only if the block succeeds."""
    with contextlib.ExitStack() as stack:
        yield (file := _PartFile(folder, name, schema, stack))
        file.finish()
