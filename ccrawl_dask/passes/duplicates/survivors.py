"""Choose the document that each cluster keeps, and give the others their reason."""

from __future__ import annotations

import re
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.passes.duplicates.keys import KEY_FIELDS
from ccrawl_dask.passes.scans import Groups, Scanner
from ccrawl_dask.urlkey import urlkey

RESULT_SCHEMA = pa.schema(
    [
        ("part", pa.int64()),
        ("rank", pa.int64()),
        ("reason", pa.large_string()),
        ("duplicate_of", pa.large_string()),
        ("cluster_size", pa.int64()),
    ]
)

# Sorted by all of these columns, each cluster begins with its survivor.
_MEMBERS = pa.schema(
    [
        ("cluster", pa.int64()),
        ("is_new", pa.bool_()),
        ("url_kind", pa.int8()),
        ("negated_time", pa.int64()),
        ("url_length", pa.int64()),
        ("url", pa.large_string()),
        pa.schema(KEY_FIELDS).field("text_hash"),
        ("part", pa.int64()),
        ("rank", pa.int64()),
    ]
)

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


def choose_survivors(scanner: Scanner, documents: StoredTable, components: StoredTable) -> StoredTable:
    """The result of `find_duplicates`, from the `component` of each `node`, which is a position in `documents`."""
    columns = [name for name in documents.schema.names if name != "minhash"]
    ranked = scanner.look_up(components, "node", documents, columns, _rank_members)
    members = scanner.sort(ranked, _MEMBERS, _MEMBERS.names)
    return scanner.sort(scanner.groups(members, "cluster", _give_reasons), RESULT_SCHEMA, ["part", "rank"])


def _rank_members(components: pa.Table, documents: pa.Table) -> pa.Table:
    urls = documents["url"].fill_null("")
    kinds = map(url_kind, urls.to_pylist(), documents["canonical_url"].to_pylist())
    columns = {
        "cluster": components["component"],
        "is_new": pc.invert(documents["against"].fill_null(False)),
        "url_kind": np.fromiter(kinds, np.int8),
        "negated_time": pc.negate(documents["fetch_time"].cast(pa.int64())),  # nulls are sorted last
        "url_length": pc.binary_length(urls),
        "url": urls,
        **{name: documents[name] for name in ("text_hash", "part", "rank")},
    }
    return pa.table(columns, schema=_MEMBERS)


def _give_reasons(clusters: Groups) -> pa.Table:
    members, survivors = clusters.rows, clusters.first
    same_text = pc.equal(members["text_hash"], survivors["text_hash"])
    columns = {
        "part": members["part"],
        "rank": members["rank"],
        "reason": pc.if_else(
            clusters.is_first, None, pc.if_else(same_text, "duplicate_text", "near_duplicate")
        ),
        "duplicate_of": pc.if_else(clusters.is_first, None, survivors["url"]),
        "cluster_size": clusters.sizes,
    }
    return pa.table(columns).filter(members["is_new"])
