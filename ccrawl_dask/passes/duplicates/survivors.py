"""Choosing the documents that are kept, best first, and giving each of the others its survivor."""

from __future__ import annotations

import re
from array import array
from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.passes.duplicates.keys import KEYS
from ccrawl_dask.passes.duplicates.resemblance import Sketch
from ccrawl_dask.passes.scans import Reader
from ccrawl_dask.runner.steps import PART, RANK
from ccrawl_dask.schema import with_columns
from ccrawl_dask.urlkey import urlkey

# `reason` and `duplicate_of` are null for a survivor. `cluster_size` counts it and those that it stands for.
# `survivor_hash` is its `text_hash`, and is null for one of `against`.
DECISIONS = pa.schema(
    [PART, RANK, ("reason", pa.string()), ("duplicate_of", pa.large_string()), ("cluster_size", pa.int64())]
).append(pa.field("survivor_hash", pa.binary(16)))
# Sorted by these columns, each set of linked documents begins with its best.
MEMBER_ORDER = ["set", "is_new", "url_kind", "negated_time", "url_length", "url", "text_hash", "part", "rank"]

# These keep the time linear and the memory bounded, and can only let a duplicate through. A band that many kept
# documents share, as boilerplate gives, stands for its first and its last few. A very large set is taken in pieces.
_ENDS_OF_A_BAND, _MOST_KEPT = 4, 50_000
_BATCH_ROWS = 5_000

# Parameters that say where a visitor came from, or who they are, and do not change the page.
_TRACKING = re.compile(
    r"[?&;](?:(?:utm|mtm|pk|hsa)_\w+|(?:fb|g|d|ms|y|tt|tw)clid|[gw]braid|gad_source|srsltid|igshid|mc_[ce]id"
    r"|_ga|_gl|_hsenc|_hsmi|mkt_tok|ref_src|phpsessid|jsessionid)=",
    re.IGNORECASE,
)


class UrlKind(IntEnum):
    """How well a URL stands for its page, best first."""

    CANONICAL = 0
    CANONICAL_SPELLED_DIFFERENTLY = 1  # such as with http for https, or with www
    NO_CANONICAL_DECLARED = 2
    CANONICAL_IS_ELSEWHERE = 3
    TRACKING = 4


def url_kind(url: str, canonical_url: str | None) -> UrlKind:
    """
    >>> url_kind("https://mirror.example/a", "https://example.com/a").name
    'CANONICAL_IS_ELSEWHERE'
    """
    # Checked first, because many sites declare whichever URL was requested as the canonical one.
    if _TRACKING.search(url):
        return UrlKind.TRACKING
    if not canonical_url:
        return UrlKind.NO_CANONICAL_DECLARED
    if url == canonical_url:
        return UrlKind.CANONICAL
    try:
        is_same_page = urlkey(url) == urlkey(canonical_url)
    except ValueError:
        return UrlKind.NO_CANONICAL_DECLARED
    return UrlKind.CANONICAL_SPELLED_DIFFERENTLY if is_same_page else UrlKind.CANONICAL_IS_ELSEWHERE


def as_members(sets: pa.Array | pa.ChunkedArray | np.ndarray, keys: pa.Table) -> pa.Table:
    """The keys, with the columns of `MEMBER_ORDER`."""
    kinds = map(url_kind, keys["url"].to_pylist(), keys["canonical_url"].to_pylist())
    return with_columns(
        keys.select([*KEYS.names, "url", "part", "rank"]),
        set=sets,
        is_new=pc.invert(keys["against"]),
        url_kind=np.fromiter(kinds, np.int8),
        negated_time=pc.negate(keys["fetch_time"].cast(pa.int64())),  # nulls are sorted last
        url_length=pc.binary_length(keys["url"]),
    )


@dataclass(slots=True)
class _Document:
    # Its place among the documents that this task has kept.
    number: int
    text_hash: bytes
    bands: list[bytes]
    sketch: Sketch | None


class _KeptDocuments:
    def __init__(self) -> None:
        self.by_text: dict[bytes, _Document] = {}
        self._by_band: defaultdict[bytes, list[_Document]] = defaultdict(list)

    def add(self, document: _Document) -> None:
        self.by_text.setdefault(document.text_hash, document)
        for band in document.bands:
            (sharing := self._by_band[band]).append(document)
            if len(sharing) > 2 * _ENDS_OF_A_BAND:
                del sharing[_ENDS_OF_A_BAND]

    def most_alike(self, document: _Document, threshold: float) -> _Document | None:
        """The one of which this document is a near duplicate, if there is any."""
        sharing = {other.number: other for band in document.bands for other in self._by_band.get(band, ())}
        best, least, own = None, threshold, document.sketch
        for other in sharing.values():
            assert own and other.sketch
            similarity = own.similarity(other.sketch)
            if (similarity > least or (not best and similarity == least)) and own.has_the_same_subject(
                other.sketch, similarity
            ):
                best, least = other, similarity
        return best


def choose_survivors(threshold: float | None, read: Reader) -> pa.Table:
    """The `DECISIONS` about whole sets of members, which `read` gives in order."""
    kept, current = _KeptDocuments(), None
    urls: list[str] = []
    hashes: list[bytes | None] = []
    # For each new document: its part, its rank, its survivor, and 0 if that is itself, 1 if it has the same text, or 2.
    found = array("q")
    for batch in (batch for table in read() for batch in table.to_batches(_BATCH_ROWS)):
        names = ("set", "is_new", "url", "part", "rank", *KEYS.names)
        for linked, is_new, url, part, rank, text_hash, bands, *sketch in zip(
            *(batch[name].to_pylist() for name in names), strict=True
        ):
            if linked != current or len(kept.by_text) > _MOST_KEPT:
                kept, current = _KeptDocuments(), linked
            survivor, kind = kept.by_text.get(text_hash), 1
            if survivor is None:
                own_bands = [bands[start : start + 8] for start in range(0, len(bands or b""), 8)]
                document = _Document(len(urls), text_hash, own_bands, Sketch.of(*sketch) if bands else None)
                survivor, kind = kept.most_alike(document, threshold) if is_new and threshold else None, 2
                if survivor is None:
                    survivor, kind = document, 0
                    kept.add(document)
                    urls.append(url)
                    hashes.append(text_hash if is_new else None)
            if is_new:
                found.extend((part, rank, survivor.number, kind))
    parts, ranks, survivors, kinds = np.frombuffer(found, np.int64).reshape(-1, 4).T
    sizes = 1 + np.bincount(survivors[kinds > 0], minlength=len(urls))[survivors]
    reasons = pa.array([None, "duplicate_text", "near_duplicate"]).take(kinds)
    survivor_urls = pa.array(urls, pa.large_string()).take(pa.array(survivors, mask=kinds == 0))
    columns = [parts, ranks, reasons, survivor_urls, sizes, pa.array(hashes, pa.binary(16)).take(survivors)]
    return pa.table(columns, schema=DECISIONS).filter(sizes > 1)
