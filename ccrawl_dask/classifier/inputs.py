"""Reading examples from datasets, Parquet, JSON Lines, and folders of text files."""

from __future__ import annotations

import glob
import json
import logging
import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from ccrawl_dask.archive.config import is_http
from ccrawl_dask.browse.outputs import MARKER
from ccrawl_dask.dataset.folder import CARD, REPORT, STATE, Folder, store_outages
from ccrawl_dask.dataset.open import open_input
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.sources import InputFile, list_sources
from ccrawl_dask.formats.streams import Utf8, decompressed
from ccrawl_dask.spellings import counted
from ccrawl_dask.stages.score.features import CHARACTERS

log = logging.getLogger("ccrawl_dask")

_COMPRESSED = r"(?:\.(?:gz|bz2|xz|zstd?))?\Z"
_TEXT_FILE = re.compile(rf"\.(?:md|markdown|txt){_COMPRESSED}", re.I)
_JSON_FILE = re.compile(rf"\.(?:jsonl?|ndjson){_COMPRESSED}", re.I)
_PARQUET_FILE = re.compile(r"\.(?:parquet|pq)\Z", re.I)
_FRONT_MATTER = re.compile(
    r"""\s*+(---|\+\+\+)[ \r]*\n(["']?[\w-]+["']? ?[:=].*?\n)\1[ \r]*(?:\n|\Z)""", re.S
)
_URL_KEY = re.compile(r"""^url ?[:=] *["']?([^"'\s]+)""", re.M)
_LONGEST_LINE = 32 << 20
_FORMATS = "Give datasets, Parquet or JSON Lines with `text` or `markdown`, or .md and .txt files"


class Document(NamedTuple):
    text: str
    url: str
    # Where it stands, for messages.
    place: str


def read_documents(path: str, storage_options: dict[str, Any] | None) -> Iterator[Document]:
    """The documents of a file, a folder or a glob, one at a time and without their front matter."""
    with store_outages(path):
        for text, url, place in _of_path(path, storage_options):
            if matter := _FRONT_MATTER.match(text):
                named = _URL_KEY.search(matter[2])
                text, url = text[matter.end() :], url or (named[1] if named else "")
            yield Document(text.strip()[:CHARACTERS], url, place)


def _of_path(path: str, storage_options: dict[str, Any] | None) -> Iterator[Document]:
    # `list_sources` leaves out the .md files of a folder or glob, and holds all names in memory.
    folder = None if is_http(path) else Folder.at(path, storage_options)
    if folder and folder.system.isdir(folder.root):
        yield from _of_folder(folder, storage_options)
    elif (
        folder
        and glob.has_magic(path)
        and not folder.system.exists(folder.root)
        and (matches := folder.system.glob(folder.root))
    ):
        for match in matches:
            yield from _of_path(_address(folder, match), storage_options)
    elif _PARQUET_FILE.search(path):
        list_sources(path, storage_options)  # names a missing file
        yield from _of_dataset(path, storage_options)
    else:
        for file in list_sources(path, storage_options):
            yield from _of_file(file)


def _address(folder: Folder, path: str) -> str:
    return path if folder.is_local else str(folder.system.unstrip_protocol(path))


def _of_folder(folder: Folder, storage_options: dict[str, Any] | None) -> Iterator[Document]:
    others, example = 0, ""
    for root, subfolders, files in folder.system.walk(folder.root, detail=True, on_error="raise"):
        if STATE in subfolders or (REPORT in files and CARD in files and "data" in subfolders):
            subfolders.clear()
            yield from _of_dataset(_address(folder, root), storage_options)
            continue
        if MARKER in files:
            raise UsageError(f"{_address(folder, root)} is a dump that has not finished: run it again")
        for name in [name for name in subfolders if name.startswith((".", "__MACOSX"))]:
            del subfolders[name]
        # A README that stands alone at the top describes the data.
        is_card = root == folder.root and [*filter(_TEXT_FILE.search, files)] == [CARD]
        for name, entry in files.items():
            path = _address(folder, posixpath.join(root, name))
            if name.startswith(".") or (is_card and name == CARD):
                continue
            if _PARQUET_FILE.search(name):
                yield from _of_dataset(path, storage_options)
            elif _TEXT_FILE.search(name) or _JSON_FILE.search(name):
                yield from _of_file(InputFile(path, entry["name"], entry["size"], folder.system))
            elif entry["size"]:
                others, example = others + 1, example or path
    if others:
        log.warning(
            "%s: left out %s of another kind, such as %s", folder.name, counted(others, "file"), example
        )


def _of_dataset(path: str, storage_options: dict[str, Any] | None) -> Iterator[Document]:
    for file in open_input(path, storage_options, needs=()).files:
        place = posixpath.join(file.folder.name, file.name)
        text, url = _text_and_url_keys(file.schema.names, place)
        # With `markdown` among the columns, even if the file lacks it, the batches are small.
        schema = pa.schema({name: pa.string() for name in ("markdown", text, url)})
        for table in file.rows.read(schema) if len(file.rows) else ():
            for values in zip(table[text].to_pylist(), table[url].to_pylist(), strict=True):
                yield Document(values[0] or "", values[1] or "", place)


def _of_file(file: InputFile) -> Iterator[Document]:
    if _TEXT_FILE.search(file.name):
        text = ""
        for line in _lines(file):
            text += f"{line}\n"
            if len(text) > 10 * CHARACTERS:  # which leaves room for front matter
                break
        yield Document(text, "", file.name)
        return
    for number, line in enumerate(_lines(file), 1):
        if not (line := line.strip("\ufeff \t\r")):
            continue
        place = f"{file.name} line {number}"
        try:
            row = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise UsageError(f"{place} is not a whole JSON object. {_FORMATS}")
        text_key, url_key = _text_and_url_keys(list(row), place)
        if not isinstance(row[text_key], str | None):
            raise UsageError(f"{place}: {text_key} is not a string")
        # Our own dumps, datatrove and Dolma keep the URL in `metadata`.
        metadata = row["metadata"] if isinstance(row.get("metadata"), dict) else {}
        yield Document(row[text_key] or "", str(row.get(url_key) or metadata.get("url") or ""), place)


def _text_and_url_keys(names: list[str], place: str) -> tuple[str, str]:
    spelled = {name.strip().lower(): name for name in names}
    if not (text := spelled.get("markdown") or spelled.get("text")):
        raise UsageError(
            f"{place} has neither `text` nor `markdown`, but {', '.join(names[:12]) or 'nothing'}"
        )
    return text, spelled.get("url", "url")


def _lines(file: InputFile) -> Iterator[str]:
    """The lines of a text file, whatever its compression and encoding."""
    chunks, rest = Utf8(decompressed(file.chunks(), file.name)[0], file.name), b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise UsageError(f"{file.name} has a line of over {_LONGEST_LINE >> 20} MiB. {_FORMATS}")
        yield from (line.decode() for line in lines)
    yield rest.decode()
