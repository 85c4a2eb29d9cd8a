"""The index's columns under the names that captures use, and which of them each filter reads."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from ccrawl_dask.errors import UsageError
from ccrawl_dask.index.query import Condition, Query

COLUMN_OF = {
    "urlkey": "url_surtkey",
    "timestamp": "fetch_time",
    "url": "url",
    "mime": "content_mime_type",
    "mime-detected": "content_mime_detected",
    "status": "fetch_status",
    "digest": "content_digest",
    "length": "warc_record_length",
    "offset": "warc_record_offset",
    "filename": "warc_filename",
    "languages": "content_languages",
    "encoding": "content_charset",
    "redirect": "fetch_redirect",
    "truncated": "content_truncated",
    # Not a column of a capture. The filters on hosts read it because it is much smaller than the URL.
    "host": "url_host_name",
}
_ALWAYS = ("urlkey", "timestamp", "url", "filename", "offset", "length")
_WIDE = {"urlkey", "url"}


class MissingColumnError(UsageError):
    """A crawl's index lacks a column that a filter needs."""


def check_columns(query: Query, crawl: str, name: str, present: Collection[str]) -> None:
    """Refuse a filter that the file cannot answer, which would otherwise match nothing."""
    # Without detected media types, the filter uses the declared ones, as it does by the other routes.
    for field in sorted(replace(query, field_filters=()).columns - {"mime-detected"}):
        if COLUMN_OF[field] not in present:
            raise MissingColumnError(
                f"{crawl} has no column {COLUMN_OF[field]}, so it cannot be filtered by {field}; "
                "leave out that filter, or choose later crawls with -c or --from"
            )
    if lacking := [COLUMN_OF[field] for field in _ALWAYS if COLUMN_OF[field] not in present]:
        raise UsageError(f"{name} is not a file of the columnar index: it has no column {', '.join(lacking)}")


def present_columns(present: Collection[str], fields: Iterable[str]) -> list[str]:
    """The index's columns for these fields of a capture, as far as a file has them."""
    columns = dict.fromkeys(COLUMN_OF[field] for field in fields if field in COLUMN_OF)
    return [column for column in columns if column in present]


def fields_of(conditions: list[Condition]) -> list[str]:
    return [field for fields, _ in conditions for field in fields]


def filter_steps(query: Query, present: Collection[str]) -> list[list[Condition]]:
    """The filters on small columns, then those on the URL, which is read only where the first ones match."""
    by_host = Query(domains=query.domains, hosts=query.hosts, tlds=query.tlds)
    # A file's path names its subset.
    others = replace(query, domains=frozenset(), hosts=frozenset(), tlds=frozenset(), subsets=())
    host = "host" if COLUMN_OF["host"] in present else "url"
    conditions = [*others.conditions(), *(((host,), test) for _, test in by_host.conditions())]
    narrow = [condition for condition in conditions if _WIDE.isdisjoint(condition[0])]
    wide = [condition for condition in conditions if not _WIDE.isdisjoint(condition[0])]
    return [step for step in (narrow, wide) if step]
