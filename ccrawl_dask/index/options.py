"""Every option of a search, declared once for the command line, the job file and Python."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, field_validator, model_validator

from ccrawl_dask.errors import UsageError
from ccrawl_dask.index.filters import FILTERS, Date, Filters, Paths
from ccrawl_dask.options import Flag, OptionalPath, Texts, option, validated
from ccrawl_dask.spellings import parse_size

if TYPE_CHECKING:
    from ccrawl_dask.index.query import Query


def _count(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if "b" not in value.lower():
        with suppress(UsageError):
            return parse_size(value)
    raise ValueError(f"{value!r} is not a number of records, such as 500000, 5M or 1e6")


Count = Annotated[int, BeforeValidator(_count), Flag("COUNT")]

REDUCTIONS = (
    *("missing_from", "missing_by", "at", "not_after", "latest_only", "per", "drop_gone"),
    *("dedup", "sort", "max_buffer"),
)


class Selection(Filters):
    """Which captures to take: a source, filters, and reductions, which apply in that order."""

    urls: Annotated[Any, Flag("FILE")] = option(
        None, "Look up a list of URLs: a text, CSV or Parquet file, or - for standard input."
    )
    unmatched: OptionalPath = option(None, "Write the listed URLs that are absent or invalid to this file.")
    input: Annotated[Texts, Flag("FILE...", several=True, paths=True)] = option(
        None, "Read files of saved captures instead of an index."
    )
    keep_columns: Annotated[Texts, Flag("NAMES", several=True)] = option(
        None, "Carry these columns of urls or input into the result. NEW=OLD keeps one under another name."
    )
    crawl_column: Annotated[str | None, Flag("NAME")] = option(
        None, "Look up each of the urls only in the crawl that this column of its row names.", min_length=1
    )
    crawls: Annotated[Texts, Flag("CRAWLS", ("-c", "--crawl"), several=True)] = option(
        None,
        "latest, all, crawl ids, years, or how many of the newest. By default the crawls that cover the "
        "dates, or else the latest.",
        validation_alias=AliasChoices("crawls", "crawl"),
    )
    via: Literal["auto", "zipnum", "cdx", "columnar"] = option(
        "auto",
        "The index to read. auto is zipnum for URLs, patterns, hosts and domains, and columnar otherwise.",
    )
    missing_from: Annotated[Paths, Flag("DATASET", several=True, paths=True)] = option(
        None, "Leave out the pages that these datasets already have."
    )
    missing_by: Literal["url", "digest"] = option(
        "url", "With digest, missing_from keeps the pages that have changed and leaves out those that moved."
    )
    at: Date = option(None, "For each URL, keep the capture nearest to this date.")
    not_after: bool = option(False, "With at, take no capture later than the date.")
    latest_only: bool = option(False, "For each URL, keep its newest capture.")
    per: Literal["url", "urlkey"] = option(
        "url", "With urlkey, the http, https and www variants of a URL count as one page."
    )
    drop_gone: bool = option(
        False,
        "With at or latest_only, leave out a page whose capture at that date is a 404, a 410 or a redirect, "
        "even if the filters would hide that capture.",
    )
    dedup: bool = option(False, "For each payload digest, keep its newest capture.")
    sort: Literal["newest", "oldest"] | None = option(None, "Order the captures by time.")
    max_buffer: Count = option(5_000_000, "Records in memory at once, for all workers together.", ge=1)
    limit: Annotated[Count | None, Flag("COUNT", ("-n",))] = option(
        None, "Stop after this many captures. 0 is no limit.", ge=0
    )

    @classmethod
    def of(cls, **options: Any) -> Self:
        """As the constructor, but a wrong option is a `UsageError`."""
        return validated(cls, options)

    @field_validator("limit")
    @classmethod
    def _zero_is_no_limit(cls, limit: int | None) -> int | None:
        return limit or None

    @model_validator(mode="after")
    def _check(self) -> Self:
        listed = self.urls is not None
        filtered = any(getattr(self, name) for name in ("match", *FILTERS))
        refusals = [
            (
                listed and (self.pattern is not None or self.input),
                "urls cannot be combined with a pattern or input",
            ),
            (listed and self.via not in ("auto", "zipnum"), "a URL list is looked up via zipnum only"),
            (
                self.input and (self.crawls or self.via != "auto"),
                "input reads files, so it takes no crawls or via",
            ),
            (self.via == "cdx" and self.pattern is None, "via cdx needs a pattern"),
            (
                self.via == "zipnum" and not (listed or self.pattern is not None or self.names_sites),
                "via zipnum needs a pattern, urls, hosts or domains",
            ),
            (
                self.keep_columns and not (listed or self.input),
                "keep_columns needs urls or input to take them from",
            ),
            (self.crawl_column and not listed, "crawl_column names a column of urls, which was not given"),
            (
                self.crawl_column and self.crawls,
                "crawls and crawl_column each choose the crawls: give only one",
            ),
            (
                self.via == "auto" and not (self.pattern is not None or listed or self.input or filtered),
                "say what to search for: a pattern, urls, input, or a filter such as lang or domain",
            ),
            (self.unmatched and not listed, "unmatched lists lines of urls, which was not given"),
            (self.unmatched == "-", "unmatched needs a file, because standard output is for the captures"),
            (self.unmatched and self.limit, "limit stops early, so unmatched could not be complete"),
            (
                self.at and self.latest_only,
                "at and latest_only each choose one capture for each URL: give only one",
            ),
            (self.not_after and not self.at, "not_after needs at"),
            (self.per != "url" and not (self.at or self.latest_only), "per needs at or latest_only"),
            (self.drop_gone and not (self.at or self.latest_only), "drop_gone needs at or latest_only"),
            (self.missing_by != "url" and not self.missing_from, "missing_by needs missing_from"),
        ]
        for refused, message in refusals:
            if refused:
                raise UsageError(message)
        # Checks the filters. Their files are left out, so that checking a job reads nothing.
        self.model_copy(update={"hosts_file": None, "domains_file": None}).query()
        self.kept()
        return self

    @property
    def names_sites(self) -> bool:
        return bool(self.host or self.domain or self.hosts_file or self.domains_file)

    @property
    def route(self) -> str:
        """`input`, `urls`, `zipnum`, `cdx` or `columnar`. With via auto, `open_route` may take zipnum for the last."""
        if self.input or self.urls is not None:
            return "input" if self.input else "urls"
        if self.via == "auto":
            return "columnar" if self.pattern is None else "zipnum"
        return self.via

    @property
    def reduces(self) -> bool:
        """Whether every capture must be read before the first can be returned."""
        return bool(self.missing_from or self.at or self.latest_only or self.dedup or self.sort)

    def kept(self) -> dict[str, str]:
        """For each column to keep, its name in the input."""
        from ccrawl_dask.formats.keep_columns import kept_names

        return kept_names(self.keep_columns)

    def query(self, storage_options: dict[str, Any] | None = None) -> Query:
        # Imported here so that `--help` need not load Arrow.
        from ccrawl_dask.index.query import make_query

        return make_query(self, storage_options)
