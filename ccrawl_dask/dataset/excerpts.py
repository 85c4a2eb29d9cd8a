"""The start of a few documents that each rule removed, kept for `inspect` in `.state/`, which is never pushed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import TypedDict

import numpy as np
import pyarrow as pa
from pandas.util import hash_array
from pydantic import TypeAdapter, ValidationError

from ccrawl_dask.dataset.folder import EXCERPTS, Folder, part_name
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.reasons import WITHHELD

log = logging.getLogger("ccrawl_dask")

FOR_EACH_RULE, CHARACTERS = 4, 1_500
# The paragraphs that `--dedup-paragraphs` removed most often are kept too.
MOST_PARAGRAPHS = 20
_PARAGRAPHS, _PARAGRAPHS_FORMAT = f"{EXCERPTS}/paragraphs.json", 1
# `row` is the document's place in its part of `skipped/`.
_SCHEMA = pa.schema(
    [("row", pa.int64()), ("url", pa.string()), ("title", pa.string()), ("text", pa.string())]
)


def lots(number: int, first: int, count: int) -> np.ndarray:
    """A fixed random number for each of these rows of a part. The rows with the lowest are the sample."""
    return hash_array(np.arange(first, first + count, dtype=np.uint64) + np.uint64((number + 1) << 32))


def drawn(rules: pa.ChunkedArray, numbers: np.ndarray) -> list[int]:
    """The places of the rows with the lowest numbers for each rule."""
    codes = rules.combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy()
    order = np.lexsort((numbers, codes))
    within = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return order[within < FOR_EACH_RULE].tolist()


def excerpt(text: str) -> str:
    return text if len(text) <= CHARACTERS else f"{text[:CHARACTERS]}…"


class ExcerptWriter:
    """Draws the sample of one part's skipped rows while they are written."""

    def __init__(self, number: int, masked: Callable[[str], str]) -> None:
        self._number, self._masked, self._rows = number, masked, 0
        self._found: list[dict[str, object]] = []

    def add(self, skipped: pa.Table, rules: pa.ChunkedArray) -> None:
        for place in drawn(rules, lots(self._number, self._rows, len(skipped))):
            [row] = skipped.slice(place, 1).to_pylist()
            if row["reason"] not in WITHHELD and row["markdown"] is not None:
                texts = {"title": self._shown(row.get("title")), "text": self._shown(row["markdown"])}
                self._found.append({"row": self._rows + place, "url": row["url"], **texts})
        self._rows += len(skipped)

    def save(self, folder: Folder) -> None:
        if self._rows:
            folder.write_table(part_name(EXCERPTS, self._number), pa.Table.from_pylist(self._found, _SCHEMA))

    def _shown(self, text: str | None) -> str:
        # Masked before it is cut, since half an address would not be recognised.
        return excerpt(self._masked((text or "")[: 4 * CHARACTERS]))


def lost_excerpts(folder: Folder, results: Iterable[PartResult]) -> dict[int, str]:
    """For each of these parts whose excerpts are missing or cut short, what is wrong."""
    if not (sizes := folder.parts(EXCERPTS)):
        return {}  # users delete the folder before they share a dataset
    names = {result.number: part_name(EXCERPTS, result.number) for result in results if result.skipped}
    return {
        number: f"{name} is missing or damaged"
        for number, name in names.items()
        if not sizes.get(number) or (folder.is_local and folder.row_count(name) is None)
    }


def read_excerpts(folder: Folder, number: int) -> dict[tuple[int, str], tuple[str, str]]:
    """The title and text of a part's excerpts, by row and URL. Empty if the folder has none."""
    if not folder.exists(name := part_name(EXCERPTS, number)):
        return {}
    rows = folder.read_table(name, _SCHEMA.names).to_pylist()
    return {(one["row"], one["url"]): (one["title"], one["text"]) for one in rows}


class CommonParagraph(TypedDict):
    text: str
    # How many copies of it were removed.
    copies: int


def save_common_paragraphs(folder: Folder, paragraphs: Iterable[tuple[str, int]]) -> None:
    shown = [(excerpt(text), copies) for text, copies in paragraphs]
    folder.write_json(_PARAGRAPHS, {"format": _PARAGRAPHS_FORMAT, "paragraphs": shown})


def read_common_paragraphs(folder: Folder) -> list[CommonParagraph]:
    """The commonest first. Empty if the folder has none."""
    try:
        saved = TypeAdapter(list[tuple[str, int]]).validate_python(
            folder.read_json(_PARAGRAPHS).get("paragraphs")
        )
        return [CommonParagraph(text=text, copies=copies) for text, copies in saved]
    except (FileNotFoundError, DamagedError, ValidationError):
        log.warning(
            "%s/%s is missing or damaged, so no repeated paragraph is shown", folder.name, _PARAGRAPHS
        )
        return []
