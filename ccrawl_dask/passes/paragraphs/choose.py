"""From the long paragraphs of a whole corpus to the copies that are removed.

Duplicates of a document count as one page with it. They all keep a paragraph or all lose it, so they are still
duplicates when the pass for those comes.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ccrawl_dask.compute.engine import DEFAULT_MAX_BUFFER, StoredTable, sort
from ccrawl_dask.passes.paragraphs.lines import PARAGRAPH
from ccrawl_dask.passes.scans import Groups, Scanner, results
from ccrawl_dask.runner.steps import PART, RANK
from ccrawl_dask.schema import conformed, with_columns
from ccrawl_dask.warc.plan import equals_previous

# For each document: its `PARAGRAPH`s, or null if it has none; its bytes; and whether the quality rules remove it.
KEYS = pa.schema({"paragraphs": pa.large_binary(), "length": pa.int64(), "is_junk": pa.bool_()})
REMOVED = pa.schema(
    [PART, RANK, ("hash", pa.int64()), ("start", pa.int32()), ("end", pa.int32()), ("size", pa.int32())]
)

_DOCUMENTS = pa.schema([PART, RANK, *KEYS, ("text_hash", pa.binary(16)), ("reason", pa.string())])
_COPIES = pa.schema(
    [
        *REMOVED,
        *((name, pa.int32()) for name in ("section", "section_lines")),
        ("is_first", pa.bool_()),
        ("negated_prose", pa.int64()),
        ("goes_later", pa.bool_()),
        ("negated_length", pa.int64()),
        ("page", pa.int64()),
    ]
)
_SURPLUS = _COPIES.append(pa.field("is_rare", pa.bool_()))
# Sorted by these columns, the copies of a paragraph begin with one of the page that keeps it. Of the pages that stay,
# that is the one with the longest unbroken prose: an article, and not a longer list of articles that quotes it.
_BEST_FIRST = ["hash", "goes_later", "negated_prose", "negated_length", "page", "part", "rank"]
# What tells another version of a page from a page with a notice; see `_is_in_a_version`.
_VERSION_PARAGRAPHS, _RARE_COPIES, _MOST_OF_A_TEXT, _MUCH_OF_A_TEXT = 3, 4, 0.5, 0.25


def find_repeats(
    keys: StoredTable, duplicates: StoredTable, max_buffer: int = DEFAULT_MAX_BUFFER
) -> StoredTable:
    """One row of `REMOVED` for each copy that goes. The result does not depend on how `keys` is partitioned.

    Args:
        keys: For each document: `KEYS`, `text_hash`, `part` and `rank`.
        duplicates: What `find_duplicates` says about these documents.
        max_buffer: How many rows may be in memory, for all workers together.
    """
    scanner = Scanner(max_buffer)
    tasks = [
        *scanner.ranges(keys, _with_paragraphs, _DOCUMENTS.names[:-1]),
        *scanner.ranges(duplicates, _removed_duplicates),
    ]
    joined = scanner.sort(tasks, _DOCUMENTS, ["part", "rank", "reason"], together=2, finish=_copies)
    copies = sort(joined, _BEST_FIRST, max_buffer=max_buffer, consume=True)
    surplus = scanner.groups(copies, "hash", _of_other_pages)
    removed = scanner.sort(surplus, _SURPLUS, ["part", "rank", "start"], together=2, finish=_removable)
    copies.release()
    return removed


def commonest(removed: StoredTable, most: int) -> list[dict[str, Any]]:
    """A row of `REMOVED` for each of the paragraphs of which most copies go, with the number of those `copies`."""
    scanner = Scanner(DEFAULT_MAX_BUFFER)
    by_hash = sort(removed, ["hash", "part", "rank", "start"])
    found = results(scanner.groups(by_hash, "hash", partial(_count_copies, most)))
    by_hash.release()
    return list(_most_copies(pa.concat_tables(found), most).to_pylist()) if found else []


def _with_paragraphs(keys: pa.Table) -> pa.Table:
    return conformed(keys.filter(pc.is_valid(keys["paragraphs"])), _DOCUMENTS)


def _removed_duplicates(duplicates: pa.Table) -> pa.Table:
    removed = duplicates.filter(pc.is_valid(duplicates["reason"]))
    return conformed(with_columns(removed, text_hash=removed["survivor_hash"]), _DOCUMENTS)


def _copies(rows: pa.Table) -> pa.Table:
    """A row for each paragraph. In `rows`, a duplicate's own row follows one with its survivor's `text_hash`."""
    places = np.flatnonzero(pc.is_valid(rows["paragraphs"]).to_numpy())
    is_duplicate = equals_previous(rows, ["part", "rank"])[places]
    pages = rows["text_hash"].take(places - is_duplicate)
    # A duplicate of a document in `against` has no page. It stays as it is, or it would resemble that one no more.
    has_page = pc.is_valid(pages).to_numpy()
    documents, is_duplicate = rows.take(places[has_page]), is_duplicate[has_page]
    paragraphs = np.frombuffer(b"".join(documents["paragraphs"].to_pylist()), PARAGRAPH)
    counts = pc.binary_length(documents["paragraphs"]).to_numpy() // PARAGRAPH.itemsize
    of_documents = {
        "part": documents["part"].to_numpy(),
        "rank": documents["rank"].to_numpy(),
        "goes_later": is_duplicate | documents["is_junk"].to_numpy(),
        "negated_length": -documents["length"].to_numpy(),
        "page": np.frombuffer(b"".join(pages.drop_null().to_pylist()), "<i8")[::2],
    }
    copies = pa.table(
        {name: np.repeat(values, counts) for name, values in of_documents.items()}
        | {name: np.ascontiguousarray(paragraphs[name]) for name in PARAGRAPH.names or ()}
    )
    is_first = ~equals_previous(copies, ["part", "rank"])
    runs = np.cumsum(_starts_run(copies)) - 1
    longest = np.maximum.reduceat(np.bincount(runs, paragraphs["size"])[runs], np.flatnonzero(is_first))
    return conformed(
        with_columns(copies, is_first=is_first, negated_prose=-np.repeat(longest, counts)), _COPIES
    )


def _of_other_pages(groups: Groups) -> pa.Table:
    copies = with_columns(groups.rows, is_rare=groups.sizes <= _RARE_COPIES)
    return copies.filter(pc.not_equal(copies["page"], groups.first["page"]))


def _removable(surplus: pa.Table) -> pa.Table:
    """Of all the surplus copies in some documents, those without which the document still makes sense."""
    sections = np.cumsum(~equals_previous(surplus, ["part", "rank", "section"])) - 1
    is_whole_section = np.bincount(sections)[sections] == surplus["section_lines"].to_numpy()
    return surplus.filter(~is_whole_section & ~_is_in_a_version(surplus)).select(REMOVED.names)


def _is_in_a_version(surplus: pa.Table) -> NDArray[np.bool_]:
    """Which copies are the text itself of a document that is another version of a page, as a syndicated story is.

    Such a document would lose several paragraphs: most of its text from the first on, or much that few pages have.
    """
    documents = np.cumsum(~equals_previous(surplus, ["part", "rank"])) - 1
    is_first, is_rare = surplus["is_first"].to_numpy(), surplus["is_rare"].to_numpy()
    shares = surplus["size"].to_numpy() / -surplus["negated_length"].to_numpy()

    def total(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(documents, values)[documents]

    loses_most = (total(np.ones(len(surplus))) >= _VERSION_PARAGRAPHS) & (total(shares) >= _MOST_OF_A_TEXT)
    holes = total(is_rare & _starts_run(surplus))
    least_rare_share = np.where(holes > 1, _MUCH_OF_A_TEXT, _MOST_OF_A_TEXT)
    loses_rare_text = (total(is_rare) >= _VERSION_PARAGRAPHS) & (total(is_rare * shares) >= least_rare_share)
    return (loses_most & (total(is_first) > 0)) | loses_rare_text


def _starts_run(copies: pa.Table) -> NDArray[np.bool_]:
    """Which paragraphs do not directly follow the one in the row before."""
    gaps = copies["start"].to_numpy() - np.roll(copies["end"].to_numpy(), 1)
    return np.asarray(~equals_previous(copies, ["part", "rank"]) | (gaps > len("\n\n")))


def _count_copies(most: int, groups: Groups) -> pa.Table:
    return _most_copies(with_columns(groups.rows, copies=groups.sizes).filter(groups.is_first), most)


def _most_copies(paragraphs: pa.Table, most: int) -> pa.Table:
    return paragraphs.sort_by([("copies", "descending"), ("size", "descending"), ("hash", "ascending")])[
        :most
    ]
