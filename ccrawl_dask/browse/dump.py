"""`dump`: a dataset as JSON Lines, as a folder of Markdown files, or as tokens."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import IO, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import redact
from ccrawl_dask.browse.md_folder import LISTING, MarkdownFolder, listed_fields
from ccrawl_dask.browse.names import open_names
from ccrawl_dask.browse.outputs import (
    MARKER,
    check_place,
    refuse_replacing,
    whole_file,
    whole_file_in,
    whole_folder,
)
from ccrawl_dask.browse.spell import Document, documents_of, id_of, is_json_line, json_line, markdown_file
from ccrawl_dask.browse.tokens import COLUMNS as TOKEN_COLUMNS
from ccrawl_dask.browse.tokens import TokenFiles
from ccrawl_dask.compute.tasks import progress_bar
from ccrawl_dask.dataset.folder import Folder, store_outages
from ccrawl_dask.dataset.open import Dataset, RowRange, columns_of, fetch_times, open_input
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.outputs import is_stream
from ccrawl_dask.options import words
from ccrawl_dask.schema import document_fields, with_columns

_ONE_FILE = re.compile(r"\.(?:jsonl?|ndjson|gz|bz2|xz|zst)\Z", re.IGNORECASE)


def dump(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: Literal["jsonl", "md", "tokens"] = "jsonl",
    fields: str | Sequence[str] | None = None,
    sync: bool = False,
    tokenizer: str | os.PathLike[str] | None = None,
    end_token: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> int:
    """Write a finished dataset in a form that other tools read, and give the number of documents.

    Args:
        dataset: An export, a curated dataset, or Parquet files with `url` and `markdown`.
        out: A new or empty folder, local or any fsspec URL. For `jsonl` it may also be one file, whose name
            ends in `.jsonl`, `.jsonl.gz` or `.jsonl.zst`.
        format: `jsonl` has `id`, `text` and `metadata`, as datatrove and Dolma read them. `md` is a file
            `host/path.md` for each document, with its other columns as YAML front matter. `tokens` is
            Megatron's `.bin` and `.idx`, for each split.
        fields: The columns for the front matter or the metadata, `none` or `all`. By default all, or
            with `sync` those of the earlier dump.
        sync: With `md`, bring an earlier dump in `out` up to date. Files that you wrote or edited are kept.
        tokenizer: With `tokens`, a Hugging Face tokenizer: its name, or its `tokenizer.json`.
        end_token: The token after each document, if it is not the tokenizer's own end-of-text token.
        storage_options: Passed to fsspec for the dataset and the output.
        progress: Whether to show a progress bar; by default in a notebook or on a terminal.

    >>> import ccrawl_dask as cc, tempfile
    >>> from ccrawl_dask.sample import open_sample
    >>> with open_sample() as sample, tempfile.TemporaryDirectory() as folder:
    ...     cc.dump(sample.root / "existing", f"{folder}/pages.jsonl.gz") > 0
    True
    """
    name = os.fspath(out)
    _check_options(name, format, fields is not None, sync, tokenizer is not None, end_token is not None)
    opened, target = open_input(dataset, storage_options), Folder.at(name, storage_options)
    source, total = opened.folder, opened.num_rows
    schema = pa.unify_schemas([columns_of([opened]), pa.schema({"markdown_length": pa.int64()})])
    if sync and fields is None:
        with store_outages(name):
            fields = listed_fields(target)
    columns = [column for column in schema.names if column != "markdown"]
    chosen = _chosen(fields, columns)
    shown = columns if chosen is None else chosen
    check_place(target, source)
    token_files = None if tokenizer is None else TokenFiles(os.fspath(tokenizer), end_token, opened)
    content = f"{format}, {opened.description}" + ("" if chosen is None else f", fields {chosen}")
    with contextlib.ExitStack() as stack:
        stack.enter_context(store_outages(name if source.is_local else dataset))
        names = stack.enter_context(open_names())
        sync = sync and _holds_an_earlier_dump(target)
        bar = stack.enter_context(progress_bar(total * (2 if sync else 1), " documents", "dumping", progress))

        def tables(columns: pa.Schema, *parts: RowRange) -> Iterator[pa.Table]:
            for table in (table for part in parts for table in part.read(columns)):
                yield table
                bar.update(len(table))

        def batches(*parts: RowRange) -> Iterator[list[Document]]:
            for table in tables(schema, *parts):
                yield documents_of(with_columns(table, markdown_length=pc.binary_length(table["markdown"])))

        def write_lines(file: IO[bytes], *parts: RowRange) -> None:
            for batch in batches(*parts):
                file.write(b"".join([json_line(one, names.unique(id_of(one)), shown) for one in batch]))

        def markdown_files() -> Iterator[list[bytes]]:
            return ([markdown_file(one, shown) for one in batch] for batch in batches(*opened.parts))

        if token_files:
            folder = stack.enter_context(whole_folder(target, f"{content}, {token_files.description}"))
            for part in opened.parts:
                token_files.write(folder, tables(TOKEN_COLUMNS, part))
            token_files.say_totals()
        elif sync:
            MarkdownFolder(target, names, _captures(opened), chosen).sync(markdown_files)
        elif format == "md":
            folder = stack.enter_context(
                whole_folder(target, content, ", or update an earlier dump with sync")
            )
            MarkdownFolder(folder, names, _captures(opened), chosen).write(markdown_files)
        elif name == "-":
            write_lines(sys.stdout.buffer, *opened.parts)
        elif _ONE_FILE.search(name) or is_stream(name):
            refuse_replacing(target, partial(is_json_line, shown), "an earlier dump")
            write_lines(stack.enter_context(whole_file(target)), *opened.parts)
        else:
            folder = stack.enter_context(whole_folder(target, content))
            for number, part in enumerate(opened.parts):
                with whole_file_in(folder, f"part-{number:05d}.jsonl") as file:
                    write_lines(file, part)
    return total


def _check_options(out: str, format: str, fields: bool, sync: bool, tokenizer: bool, end_token: bool) -> None:
    if format not in ("jsonl", "md", "tokens"):
        raise UsageError(f"format: {format!r} is not jsonl, md or tokens")
    if not out:
        raise UsageError("out: the path is empty")
    if format != "jsonl" and (out == "-" or _ONE_FILE.search(out)):
        raise UsageError(f"{format} writes several files, so out must be a folder, and not {redact(out)}")
    if sync and format != "md":
        raise UsageError("sync needs the format md")
    if format == "tokens" and not tokenizer:
        raise UsageError("the format tokens needs a tokenizer: its name on the Hub, or its tokenizer.json")
    if format != "tokens" and (tokenizer or end_token):
        raise UsageError("tokenizer and end_token need the format tokens")
    if format == "tokens" and fields:
        raise UsageError("token files hold only the text, so they take no fields")


def _chosen(given: str | Sequence[str] | None, columns: list[str]) -> list[str] | None:
    """None stands for all."""
    chosen = list(dict.fromkeys(words(given) or ())) if given else []
    if given is None or chosen == ["all"]:
        return None
    if chosen == ["none"]:
        return []
    if unknown := [name for name in chosen if name not in columns]:
        raise UsageError(f"fields: {unknown[0]!r} is not one of all, none, {', '.join(columns)}")
    return chosen


def _holds_an_earlier_dump(folder: Folder) -> bool:
    """A first dump that was cut off has no listing yet, and is finished as an ordinary one."""
    if folder.system.isfile(folder.root):
        return False
    return folder.exists(LISTING) or (bool(folder.sizes("")) and not folder.exists(MARKER))


def _captures(dataset: Dataset) -> Iterator[tuple[str, int | None]]:
    for part in dataset.parts:
        for table in part.read(pa.schema(document_fields("url fetch_time crawl_date"))):
            yield from zip(
                table["url"].to_pylist(), fetch_times(table).cast(pa.int64()).to_pylist(), strict=True
            )
