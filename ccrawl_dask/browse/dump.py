"""`dump`: a dataset as JSON Lines, or as a folder of Markdown files."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import redact
from ccrawl_dask.browse.names import open_names
from ccrawl_dask.browse.outputs import check_place, refuse_replacing, whole_file, whole_folder, write_files
from ccrawl_dask.browse.spell import Document, documents_of, id_of, is_json_line, json_line, markdown_file
from ccrawl_dask.compute.tasks import progress_bar
from ccrawl_dask.dataset.folder import Folder, store_outages
from ccrawl_dask.dataset.open import Dataset, RowRange, columns_of, fetch_times, open_input
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.outputs import is_stream
from ccrawl_dask.schema import document_fields

_ONE_FILE = re.compile(r"\.(?:jsonl?|ndjson|gz|bz2|xz|zst)\Z", re.IGNORECASE)


def dump(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: Literal["jsonl", "md"] = "jsonl",
    storage_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> int:
    """Write a finished dataset in a form that other tools read, and give the number of documents.

    Args:
        dataset: An export, a curated dataset, or Parquet files with `url` and `markdown`.
        out: A new or empty folder, local or any fsspec URL. For `jsonl` it may also be one file, whose name
            ends in `.jsonl`, `.jsonl.gz` or `.jsonl.zst`.
        format: `jsonl` has `id`, `text` and `metadata`, as datatrove and Dolma read them. `md` is a file
            `host/path.md` for each document, with its other columns as YAML front matter.
        storage_options: Passed to fsspec for the dataset and the output.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    >>> import ccrawl_dask as cc, tempfile
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample, tempfile.TemporaryDirectory() as folder:
    ...     cc.dump(sample.root / "existing", f"{folder}/pages.jsonl.gz") > 0
    True
    """
    name = os.fspath(out)
    if format not in ("jsonl", "md"):
        raise UsageError(f"format: {format!r} is not jsonl or md")
    if not name:
        raise UsageError("out: the path is empty")
    if format == "md" and (name == "-" or _ONE_FILE.search(name)):
        raise UsageError(
            f"md writes a file for each document, so out must be a folder, and not {redact(name)}"
        )
    opened, target = open_input(dataset, storage_options), Folder.at(name, storage_options)
    source, total = opened.folder, opened.num_rows
    schema = pa.unify_schemas([columns_of([opened]), pa.schema({"markdown_length": pa.int64()})])
    check_place(target, source)
    with contextlib.ExitStack() as stack:
        stack.enter_context(store_outages(name if source.is_local else dataset))
        unique = (names := stack.enter_context(open_names())).unique
        bar = stack.enter_context(progress_bar(total, " documents", "dumping", progress))

        def batches(*parts: RowRange) -> Iterator[list[Document]]:
            for table in (table for part in parts for table in part.read(schema)):
                place = schema.get_field_index("markdown_length")
                lengths = pc.binary_length(table["markdown"])
                yield documents_of(table.set_column(place, "markdown_length", lengths))
                bar.update(len(table))

        if name == "-":
            _write_lines(sys.stdout.buffer, batches(*opened.parts), unique)
        elif format == "jsonl" and (_ONE_FILE.search(name) or is_stream(name)):
            refuse_replacing(target, is_json_line, "an earlier dump")
            _write_lines(stack.enter_context(whole_file(target)), batches(*opened.parts), unique)
        else:
            folder = stack.enter_context(whole_folder(target, f"{format}, {opened.description}"))
            if format == "md":
                files = names.of_files(_captures(opened))
                for batch in batches(*opened.parts):
                    write_files(folder, {next(files): markdown_file(document) for document in batch})
            for number, part in enumerate(opened.parts if format == "jsonl" else ()):
                with whole_file(
                    dataclasses.replace(folder, root=folder.path(f"part-{number:05d}.jsonl"))
                ) as file:
                    _write_lines(file, batches(part), unique)
    return total


def _write_lines(file: IO[bytes], batches: Iterable[list[Document]], unique: Callable[[str], str]) -> None:
    for batch in batches:
        file.write(b"".join([json_line(document, unique(id_of(document))) for document in batch]))


def _captures(dataset: Dataset) -> Iterator[tuple[str, int | None]]:
    for part in dataset.parts:
        for table in part.read(pa.schema(document_fields("url fetch_time crawl_date"))):
            yield from zip(
                table["url"].to_pylist(), fetch_times(table).cast(pa.int64()).to_pylist(), strict=True
            )
