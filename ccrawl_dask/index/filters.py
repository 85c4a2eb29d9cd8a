"""The options that make a query: its pattern and its filters, as the user gives them."""

from __future__ import annotations

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from ccrawl_dask.options import Flag, Texts, option, path_text, texts
from ccrawl_dask.spellings import parse_date


def _paths(value: Any) -> tuple[str | None, ...] | None:
    found = texts(value)
    return found and tuple(map(path_text, found))


def _date(value: Any) -> str | None:
    if value is None:
        return None
    parse_date(value)
    return value.isoformat() if isinstance(value, date) else str(value)


Codes = Annotated[Texts, Flag("CODES", several=True)]
Names = Annotated[Texts, Flag("NAMES", several=True)]
Phrases = Annotated[Texts, Flag("TEXT", several=True)]
CodesOrTrue = Annotated[
    bool | tuple[str, ...] | None,
    BeforeValidator(lambda value: value if isinstance(value, bool) else texts(value)),
    Flag("[CODES]", several=True, optional_value=True),
]
Paths = Annotated[
    tuple[str, ...] | None,
    BeforeValidator(_paths),
    Flag("FILE", several=True, paths=True),
]
Date = Annotated[str | None, BeforeValidator(_date), Flag("DATE")]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    pattern: str | None = option(None, "A URL, example.com/blog/* or *.example.com.")
    match: Literal["exact", "prefix", "host", "domain"] | None = option(
        None, "How to read the pattern. By default its wildcard decides."
    )
    status: Codes = option(None, "HTTP statuses, such as 200 or 3xx.")
    mime: Annotated[Texts, Flag("TYPES", several=True)] = option(None, "Media types, declared or detected.")
    lang: Codes = option(None, "Language codes such as de or deu, anywhere among a capture's languages.")
    main_lang: CodesOrTrue = option(
        None, "Codes of the main language. Without codes, lang must be the main language."
    )
    from_: Date = option(None, "Captures from this date on.", alias="from")
    to: Date = option(None, "Captures up to the end of this date.")
    url_contains: Phrases = option(None, "Text that the URL must contain.")
    url_not_contains: Phrases = option(None, "Text that the URL must not contain.")
    filter: Annotated[Texts, Flag("FIELD:REGEX", several=True)] = option(
        None, "A regular expression that a field must contain, as in mime:html. A leading ! negates it."
    )
    domain: Names = option(None, "Domains, with their subdomains.")
    host: Names = option(None, "Exact host names, including any www.")
    tld: Names = option(None, "Top-level domains.")
    subset: Names = option(None, "warc, crawldiagnostics or robotstxt.")
    hosts_file: Paths = option(None, "Files of host names.")
    domains_file: Paths = option(None, "Files of domains.")
    sample: Annotated[float | None, Flag("SHARE")] = option(
        None, "Keep this share of the pages, such as 0.01. Every run keeps the same ones."
    )


FILTERS = [name for name in Filters.model_fields if name not in ("pattern", "match")]
