"""From one record to one row: the stages that every source of records shares."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import pyarrow as pa

from ccrawl_dask.archive.config import citable
from ccrawl_dask.errors import UnavailableError, UnreadableError
from ccrawl_dask.extract.convert import Conversion, Converted, convert
from ccrawl_dask.extract.guard import guarded_each
from ccrawl_dask.reasons import UNAVAILABLE
from ccrawl_dask.schema import DOCUMENTS, INPUT_URL
from ccrawl_dask.warc.record import Record, parse_record
from ccrawl_dask.warc.spans import Fetched

Row = dict[str, Any]
L = TypeVar("L", bound=Mapping[str, Any])
# Pages go to the conversion child in batches of up to this much.
_BATCH_PAGES, _BATCH_BYTES = 16, 2 << 20
_CRAWL = re.compile(r"(?:^|/)(CC-MAIN-\d{4}(?:-\d{2}|-\d{4})?)/")


@dataclass(frozen=True)
class Recipe:
    """How records become rows, and which rows are kept."""

    conversion: Conversion
    lang: tuple[str, ...] | None = None
    min_lang_confidence: float = 0.8
    filter: Callable[[Row], bool] | None = None


def document_schema(with_input_url: bool) -> pa.Schema:
    return with_input(DOCUMENTS, with_input_url)


def with_input(schema: pa.Schema, with_input_url: bool) -> pa.Schema:
    return schema.append(INPUT_URL.with_type(pa.string())) if with_input_url else schema


def outcome_schema(with_input_url: bool) -> pa.Schema:
    """A document's columns, then `reason` and `detail`, which are null for a document."""
    return pa.schema([*document_schema(with_input_url), ("reason", pa.string()), ("detail", pa.string())])


def skip(location: Mapping[str, Any], reason: str | None, detail: str | None) -> Row:
    return {
        "url": location.get("url") or "",
        "warc_filename": citable(location["filename"]),
        "warc_record_offset": location["offset"],
        "warc_record_length": location["length"],
        INPUT_URL.name: location.get(INPUT_URL.name),
        "reason": reason,
        "detail": detail,
    }


def outcomes(records: Iterable[tuple[L, Fetched | Record]], recipe: Recipe) -> Iterator[tuple[L, Row]]:
    """Each location in turn with its document, or the reason that there is none."""
    batch: list[tuple[L, Record | Row]] = []
    size = 0
    for location, fetched in records:
        batch.append((location, page := _page(location, fetched, recipe)))
        size += len(page.body) if isinstance(page, Record) else 0
        if len(batch) == _BATCH_PAGES or size > _BATCH_BYTES:
            yield from _converted(batch, recipe)
            batch, size = [], 0
    yield from _converted(batch, recipe)


def _page(location: Mapping[str, Any], fetched: Fetched | Record, recipe: Recipe) -> Record | Row:
    """A record that is worth converting, or else its row."""
    if isinstance(fetched, UnavailableError):
        return skip(location, UNAVAILABLE, str(fetched))
    if isinstance(fetched, UnreadableError):
        return skip(location, fetched.reason, fetched.detail)
    try:
        record = parse_record(fetched) if isinstance(fetched, bytes) else fetched
        location = {**location, "url": record.url or location.get("url") or ""}
        _require_page(record, recipe.conversion)
    except UnreadableError as error:
        return skip({**location, "url": error.url or location.get("url")}, error.reason, error.detail)
    return record if record.url else dataclasses.replace(record, url=location["url"])


def _converted(batch: list[tuple[L, Record | Row]], recipe: Recipe) -> Iterator[tuple[L, Row]]:
    calls = [(r.body, r.url, r.content_type, recipe.conversion) for _, r in batch if isinstance(r, Record)]
    pages = iter(guarded_each(convert, calls) if calls else ())
    for location, record in batch:
        if not isinstance(record, Record):
            yield location, record
            continue
        cited = {**location, "url": record.url}
        try:
            if isinstance(page := next(pages), UnreadableError):
                raise page
            row = _document(cited, record, page, recipe.conversion)
            _require_wanted(row, recipe)
        except UnreadableError as error:
            row = skip(cited, error.reason, error.detail)
        yield location, row


def _require_page(record: Record, conversion: Conversion) -> None:
    if conversion.extractor == "wet":
        if record.type != "conversion":
            raise UnreadableError(
                "not_response", f"a {record.type} record; the wet extractor reads WET files"
            )
    elif record.type == "revisit":
        raise UnreadableError("revisit", "the page had not changed, so the crawler stored no body")
    elif record.type == "conversion":
        raise UnreadableError("not_response", "a WET record, which needs the wet extractor")
    elif record.type != "response":
        raise UnreadableError("not_response", f"a {record.type} record")
    elif record.status is None:
        raise UnreadableError("not_response", "the record holds no HTTP response")
    elif record.status != 200:
        raise UnreadableError("status", str(record.status))
    elif not record.is_html:
        raise UnreadableError("not_html", record.content_type[:200] or "no content type")


def _document(location: Mapping[str, Any], record: Record, page: Converted, conversion: Conversion) -> Row:
    url = location["url"]
    crawl = _CRAWL.search(location["filename"])
    return {
        **skip(location, None, None),
        "doc_id": hashlib.sha256(url.encode()).hexdigest()[:32],
        "host": _host(url),
        "crawl_date": record.fetch_time.date().isoformat() if record.fetch_time else "",
        "warc_record_id": record.record_id,
        "html_length": len(record.body),
        "markdown_length": len(page.markdown.encode()),
        "markdown": page.markdown,
        "language": page.language,
        "language_confidence": page.language_confidence,
        "extractor": conversion.label,
        "simhash": page.simhash,
        "title": page.title,
        "crawl": crawl[1] if crawl else location.get("crawl") or "",
        "fetch_time": record.fetch_time,
        "content_digest": record.digest,
        "truncated": record.truncated,
    }


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _require_wanted(row: Row, recipe: Recipe) -> None:
    language, confidence = row["language"], row["language_confidence"]
    if recipe.lang and (language not in recipe.lang or confidence < recipe.min_lang_confidence):
        raise UnreadableError(
            "language", f"{language} at {confidence:.2f}" if language else "too little to tell"
        )
    if recipe.filter is None:
        return
    try:
        kept = bool(recipe.filter({name: row[name] for name in (*DOCUMENTS.names, INPUT_URL.name)}))
    except Exception as error:
        raise UnreadableError("filter_failed", f"{type(error).__name__}: {error}"[:500]) from None
    if not kept:
        raise UnreadableError("filtered", "the filter function did not keep it")
