"""The start of a few documents that each rule removed, kept for `inspect` in `.state/`, which is never pushed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from ccrawl_dask.curation.text import mask_pii
from ccrawl_dask.dataset.folder import SKIPPED, STATE, Folder, part_name
from ccrawl_dask.dataset.fragments import fragments_of
from ccrawl_dask.dataset.results import PartResult
from ccrawl_dask.dataset.totals import rules_of

EXCERPTS = f"{STATE}/excerpts"
FOR_EACH_RULE, CHARACTERS = 4, 1_500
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


def save_excerpts(
    folder: Folder,
    number: int,
    read: Callable[[Folder, Sequence[str], Sequence[pa.Field]], pa.Table],
    mask: bool,
) -> None:
    """Call this once the part is written, and while its fragments are still there. `read` is as for `assemble`."""
    if not folder.exists(part_name(SKIPPED, number)):
        return
    skipped = folder.read_table(part_name(SKIPPED, number), ["url", "reason", "detail"])
    places = drawn(rules_of(skipped), lots(number, 0, len(skipped)))
    names = fragments_of(folder, number)
    outcomes = read(folder, names, [])
    chosen = outcomes.filter(pc.is_valid(outcomes["reason"])).take(places)
    fragments, rows = chosen["fragment"].to_numpy(), chosen["row"].to_numpy()

    def shown(text: str | None) -> str:
        # Masked before it is cut, since half an address would not be recognised.
        return excerpt(mask_pii((text or "")[: 4 * CHARACTERS]) if mask else text or "")

    found = []
    for fragment in np.unique(fragments):
        with folder.parquet(names[fragment], whole=True) as file:
            columns = [name for name in ("url", "title", "markdown") if name in file.schema_arrow.names]
            documents = file.read(columns, use_threads=False).take(rows[fragments == fragment]).to_pylist()
        for place, one in zip(np.array(places)[fragments == fragment], documents, strict=True):
            texts = {"title": shown(one.get("title")), "text": shown(one["markdown"])}
            found.append({"row": place, "url": one["url"], **texts})
    folder.write_table(part_name(EXCERPTS, number), pa.Table.from_pylist(found, _SCHEMA))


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
