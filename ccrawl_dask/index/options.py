"""Every option of a search, declared once for the command line, the job file and Python."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from ccrawl_dask.errors import UsageError
from ccrawl_dask.index.query import Query, make_query
from ccrawl_dask.spellings import parse_date, parse_size


def _text(value: Any) -> str:
    if isinstance(value, PathLike):
        return str(fspath(value))
    if isinstance(value, bool | Mapping) or value is None:
        raise ValueError(f"{value!r} is not a text or a number")
    return str(value)


def _texts(value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    texts = tuple(map(_text, value if several else [value]))
    if not texts:
        raise ValueError("the list is empty; give a value or leave the option out")
    return texts


def _path(value: Any) -> str | None:
    if value == "":  # as an unset shell variable gives
        raise ValueError("the path is empty; give one or leave the option out")
    return None if value is None else _text(value)


def _count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if "b" not in value.lower():
        with suppress(UsageError):
            return parse_size(value)
    raise ValueError(f"{value!r} is not a number of records, such as 500000, 5M or 1e6")


def _date(value: Any) -> str | None:
    if value is not None:
        parse_date(value)
    return None if value is None else value.isoformat() if isinstance(value, date) else str(value)


Texts = Annotated[tuple[str, ...] | None, BeforeValidator(_texts)]
Flagged = Annotated[
    bool | tuple[str, ...] | None,
    BeforeValidator(lambda value: value if isinstance(value, bool) else _texts(value)),
]
Path = Annotated[str | None, BeforeValidator(_path)]
Count = Annotated[int, BeforeValidator(_count)]
Date = Annotated[str | None, BeforeValidator(_date)]

_FILTERS = (
    *("match", "status", "mime", "lang", "main_lang", "from_", "to", "url_contains", "url_not_contains"),
    *("domain", "host", "tld", "subset", "hosts_file", "domains_file", "sample"),
)


class Selection(BaseModel):
    """Which captures to take: a source, filters, and reductions, which apply in that order."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)

    pattern: str | None = Field(None, description="A URL, `example.com/blog/*` or `*.example.com`.")
    match: Literal["exact", "prefix", "host", "domain"] | None = Field(
        None, description="How to read the pattern; by default its wildcard decides."
    )
    urls: Any = Field(None, description="A file of URLs to look up, or the URLs as a list or a frame.")
    unmatched: Path = Field(None, description="A file for the lines of `urls` that are absent or invalid.")
    input: Texts = Field(None, description="Files of saved captures, read instead of an index.")
    crawls: Texts = Field(
        None,
        validation_alias=AliasChoices("crawls", "crawl"),
        description="`latest`, `all`, ids, years, or a number of the newest. By default the dates decide.",
    )
    via: Literal["auto", "zipnum", "cdx", "columnar"] = Field(
        "auto", description="The index to read. `auto` is `zipnum` for URLs and patterns, else `columnar`."
    )

    status: Texts = Field(None, description="HTTP statuses, such as 200 or 3xx.")
    mime: Texts = Field(None, description="Media types, declared or detected.")
    lang: Texts = Field(None, description="ISO 639-3 codes, anywhere among a capture's languages.")
    main_lang: Flagged = Field(None, description="Codes of the main language; true holds `lang` to it.")
    from_: Date = Field(None, alias="from", description="Captures from this date on.")
    to: Date = Field(None, description="Captures up to the end of this date.")
    url_contains: Texts = Field(None, description="Texts that the URL must all contain.")
    url_not_contains: Texts = Field(None, description="Texts that the URL must not contain.")
    domain: Texts = Field(None, description="Domains, with their subdomains.")
    host: Texts = Field(None, description="Host names exactly, `www` included.")
    tld: Texts = Field(None, description="Top-level domains.")
    subset: Texts = Field(None, description="`warc`, `crawldiagnostics` or `robotstxt`.")
    hosts_file: Path = Field(None, description="A file of host names.")
    domains_file: Path = Field(None, description="A file of domains.")
    sample: float | None = Field(None, description="A repeatable share of the pages, such as 0.01.")

    missing_from: Path = Field(None, description="Leave out the pages that this dataset already has.")
    at: Date = Field(None, description="For each URL, the capture nearest to this date.")
    not_after: bool = Field(False, description="With `at`, take no capture later than the date.")
    latest_only: bool = Field(False, description="For each URL, its newest capture.")
    per: Literal["url", "urlkey"] = Field(
        "url", description="`urlkey` makes http, https and www variants one page for `at` and `latest_only`."
    )
    dedup: bool = Field(False, description="For each payload digest, its newest capture.")
    max_buffer: Count = Field(
        5_000_000, ge=1, description="Records in memory at once, for all workers together."
    )
    limit: Count | None = Field(None, ge=1, description="Stop after this many captures.")

    @classmethod
    def of(cls, **options: Any) -> Self:
        """As the constructor, but a wrong option is a `UsageError`."""
        try:
            return cls(**options)
        except ValidationError as error:
            problems = (
                ": ".join([*map(str, problem["loc"][:1]), problem["msg"].removeprefix("Value error, ")])
                for problem in error.errors()
            )
            message = "; ".join(problems).replace("Extra inputs are not permitted", "there is no such option")
            raise UsageError(message) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        listed = self.urls is not None
        filtered = any(getattr(self, name) for name in _FILTERS)
        refusals = [
            (listed and (self.pattern is not None or self.input), "urls goes without a pattern and input"),
            (listed and self.via not in ("auto", "zipnum"), "a URL list is looked up via zipnum only"),
            (
                self.input and (self.crawls or self.via != "auto"),
                "input reads files, so it takes no crawls or via",
            ),
            (
                self.via in ("zipnum", "cdx") and not listed and self.pattern is None,
                f"via {self.via} needs a pattern",
            ),
            (
                self.via == "auto" and not (self.pattern is not None or listed or self.input or filtered),
                "say what to search for: a pattern, urls, input, or a filter such as lang or domain",
            ),
            (self.unmatched and not listed, "unmatched lists lines of urls, which was not given"),
            (self.unmatched == "-", "unmatched needs a file, because standard output is for the captures"),
            (self.unmatched and self.limit, "limit stops early, so unmatched could not be complete"),
            (self.at and self.latest_only, "at and latest_only each choose one capture a URL: give only one"),
            (self.not_after and not self.at, "not_after needs at"),
            (self.per != "url" and not (self.at or self.latest_only), "per needs at or latest_only"),
        ]
        for refused, message in refusals:
            if refused:
                raise UsageError(message)
        # Files are left for the run, so that checking a job reads nothing.
        self.model_copy(update={"hosts_file": None, "domains_file": None}).query()
        return self

    @property
    def route(self) -> str:
        """`input`, `urls`, `zipnum`, `cdx` or `columnar`."""
        if self.input or self.urls is not None:
            return "input" if self.input else "urls"
        if self.via == "auto":
            return "columnar" if self.pattern is None else "zipnum"
        return self.via

    @property
    def reduces(self) -> bool:
        """Whether every capture must be read before the first can be given."""
        return bool(self.missing_from or self.at or self.latest_only or self.dedup)

    def query(self, storage_options: dict[str, Any] | None = None) -> Query:
        filters = {name: getattr(self, name) for name in _FILTERS}
        return make_query(self.pattern, storage_options=storage_options, **filters)
