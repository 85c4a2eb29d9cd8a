"""What a search asks for, and the one definition of its filters for every route."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.archive.config import redact
from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.language import language_code
from ccrawl_dask.formats.fields import DOMAINS, HOSTS, Kind
from ccrawl_dask.formats.sources import split_paths
from ccrawl_dask.index.filters import Filters
from ccrawl_dask.index.pattern import KeyRange, Pattern, domain_ranges, merged, parse_pattern
from ccrawl_dask.options import words
from ccrawl_dask.schema import CAPTURES, TEXT, text_hashes
from ccrawl_dask.spellings import parse_date
from ccrawl_dask.urlkey import ascii_host, host_key

log = logging.getLogger("ccrawl_dask")

SUBSETS = ("warc", "crawldiagnostics", "robotstxt")

# A filter, as the columns that it reads and a function from those columns to a mask.
Condition = tuple[tuple[str, ...], Callable[..., Any]]

_UNDECODED = re.compile(r"[\ud800-\udfff]")
_URL_HOST = r"^\s*(?:[A-Za-z][A-Za-z0-9+.-]*:/+)?(?:[^/?#]*@)?(?P<host>[^/?#:]*)"
# A top-level domain, or a usual second level under a country's: names are registered directly below these.
_SUFFIX = r"(?:(?:ac|co|com|edu|go|gob|gov|ne|net|or|org)\.[a-z]{2}|[^./?#:]+)"
_WWW_NAME = (
    r"(?i)^\s*(?:[a-z][a-z0-9+.-]*:/+|//)?(?:[^/?#]*@)?(?:www\d*\.)*"
    rf"www(?P<number>\d+)\.{_SUFFIX}\.?(?:[:/?#]|$)"
)
_FIELD_FILTER = re.compile(r"(?P<negated>!?)(?P<kind>[=~]?)(?P<field>[\w-]+):(?P<regex>.*)", re.DOTALL)


@dataclass(frozen=True)
class Query:
    """A capture must pass every filter that is set, and passes one by matching any of its values."""

    pattern: Pattern | None = None
    status: tuple[int, ...] = ()
    mime: tuple[str, ...] = ()  # declared or detected
    lang: tuple[str, ...] = ()
    main_lang: tuple[str, ...] = ()
    from_: str | None = None  # 14 digits, inclusive
    to: str | None = None
    url_contains: tuple[str, ...] = ()  # all of them
    url_not_contains: tuple[str, ...] = ()  # none of them
    field_filters: tuple[tuple[str, str, bool], ...] = ()  # field, regex, negated; all of them
    domains: frozenset[str] = frozenset()  # these hosts and all below them
    hosts: frozenset[str] = frozenset()  # exactly, `www` included
    tlds: frozenset[str] = frozenset()
    subsets: tuple[str, ...] = ()
    sample: float | None = None  # a share of the urlkeys

    def keep(self, table: pa.Table) -> pa.Table:
        """The rows that pass. The table needs only `columns`."""
        for names, test in self.conditions():
            if table.num_rows:
                table = table.filter(test(*(table[name] for name in names)))
        return table

    @property
    def columns(self) -> set[str]:
        """The columns of a captures table that the filters read."""
        return {name for names, _ in self.conditions() for name in names}

    def of_urls(self) -> Query:
        """Only the filters that look at the URL. All the captures of a URL pass these, or none does."""
        on_url = tuple(one for one in self.field_filters if one[0] in ("url", "urlkey"))
        return replace(
            self,
            status=(),
            mime=(),
            lang=(),
            main_lang=(),
            from_=None,
            to=None,
            subsets=(),
            field_filters=on_url,
        )

    def key_ranges(self) -> tuple[KeyRange, ...]:
        """Sorted, disjoint ranges that hold every match's urlkey. There are none if any key may match."""
        if self.pattern:
            return self.pattern.ranges
        keys = [host_key(name) for name in self.hosts or self.domains or self.tlds]
        if self.hosts:
            ranges = [(key + ")", key + "*") for key in keys]
        else:
            ranges = [one for name in self.domains or self.tlds for one in domain_ranges(name)]
        with_ports = [(key + ":", key + ";") for key in keys]
        return merged(ranges + with_ports)

    def conditions(self) -> Iterator[Condition]:
        """Each filter that is set, the cheap ones first. A null fails all but `field_filters`."""
        if pattern := self.pattern:
            yield ("urlkey",), partial(_in_ranges, pattern.ranges)
            if pattern.match == "domain":
                if pattern.url.startswith("www"):  # the first range also holds the domain without its `www`
                    yield ("url",), partial(_within, frozenset([pattern.url]))
            elif re.fullmatch(_SUFFIX, ".".join(reversed(pattern.host_key.partition(":")[0].split(",")))):
                name = www_names(pa.array([pattern.url]))[0]
                yield ("url",), lambda urls: pc.equal(www_names(urls), name)
        if self.status:
            yield ("status",), lambda status: pc.is_in(status, pa.array(self.status, status.type))
        if self.from_:
            yield ("timestamp",), partial(pc.less_equal, self.from_)
        if self.to:
            yield ("timestamp",), partial(pc.greater_equal, self.to)
        if self.lang:
            yield ("languages",), partial(_matches, f"(^|,)({'|'.join(self.lang)})(,|$)")
        if self.main_lang:
            yield ("languages",), partial(_matches, f"^({'|'.join(self.main_lang)})(,|$)")
        if self.mime:
            yield ("mime", "mime-detected"), partial(_has_mime, self.mime)
        if self.subsets:
            yield ("filename",), partial(_in_subsets, self.subsets)
        for text in self.url_contains:
            yield ("url",), partial(pc.match_substring, pattern=text)
        for text in self.url_not_contains:
            yield ("url",), lambda urls, text=text: pc.invert(pc.match_substring(urls, text))
        for field, regex, negated in self.field_filters:  # never sent to the CDX server, so all routes agree
            yield (field,), partial(_field_matches, regex, negated)
        if self.hosts:
            yield ("url",), lambda urls: _by_host(urls, self.hosts.__contains__)
        for parents in filter(None, (self.domains, self.tlds)):
            yield ("url",), partial(_within, parents)
        if self.sample is not None:
            yield ("urlkey",), partial(_sampled, self.sample)


def www_names(urls: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """For each URL, the number in a host such as www123.com or www123.co.uk, and otherwise "".

    A urlkey drops `www123` even where it is the site's name, so only this tells such sites apart.
    """
    return pc.struct_field(pc.extract_regex(urls, _WWW_NAME), "number").cast(TEXT).fill_null("")


def _in_ranges(ranges: tuple[KeyRange, ...], keys: pa.ChunkedArray) -> pa.ChunkedArray:
    return reduce(
        pc.or_, (pc.and_(pc.greater_equal(keys, start), pc.less(keys, end)) for start, end in ranges)
    )


def _field_matches(regex: str, negated: bool, column: pa.ChunkedArray) -> pa.ChunkedArray:
    matches = _matches(regex, column.cast(TEXT).fill_null(""))
    return pc.invert(matches) if negated else matches


def _matches(expression: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.match_substring_regex(column, expression)


def _has_mime(wanted: tuple[str, ...], *columns: pa.ChunkedArray) -> pa.ChunkedArray:
    return reduce(pc.or_, (pc.is_in(pc.ascii_lower(mime), pa.array(wanted, mime.type)) for mime in columns))


def _in_subsets(wanted: tuple[str, ...], filenames: pa.ChunkedArray) -> pa.ChunkedArray:
    # The oldest crawls have no subsets and no `/warc/` folder: all that they hold counts as `warc`.
    if "warc" in wanted:
        others = [name for name in SUBSETS if name not in wanted]
        return pc.invert(_matches(f"/({'|'.join(others)})/", filenames)) if others else filenames.is_valid()
    return _matches(f"/({'|'.join(wanted)})/", filenames)


def _within(parents: frozenset[str], urls: pa.ChunkedArray) -> pa.ChunkedArray:
    def test(host: str) -> bool:
        while host and host not in parents:
            host = host.partition(".")[2]
        return bool(host)

    return _by_host(urls, test)


def _by_host(urls: pa.ChunkedArray, test: Callable[[str], bool]) -> pa.ChunkedArray:
    def passes(host: str) -> bool:
        try:
            return test(host.lower().rstrip(".") if host.isascii() else ascii_host(host))
        except ValueError:
            return False

    hosts = pc.struct_field(pc.extract_regex(urls, _URL_HOST), "host")
    passing = [host for host in pc.unique(hosts).to_pylist() if host and passes(host)]
    return pc.is_in(hosts, pa.array(passing, hosts.type))


def _sampled(share: float, keys: pa.ChunkedArray) -> pa.Array:
    return pa.array((text_hashes(keys) >> 11) < share * 2**53)


def make_query(options: Filters, storage_options: dict[str, Any] | None = None) -> Query:
    """Check a search's pattern and filters, and read the files of names that it gives."""
    if options.match and options.pattern is None:
        raise UsageError("match needs a URL or pattern to apply to")
    lang, main_lang = options.lang, options.main_lang or None
    if main_lang is True:
        if not lang:
            raise UsageError("main_lang needs a language, as in --main-lang vie")
        lang, main_lang = None, lang
    if options.sample is not None and not 0 < options.sample <= 1:
        raise UsageError(f"sample: {options.sample} is not a share above 0 and at most 1, such as 0.01")
    first = options.from_ and parse_date(options.from_)
    last = options.to and parse_date(options.to, end=True)
    if first and last and first > last:
        raise UsageError(f"the date range is reversed: from {options.from_} is after to {options.to}")
    for texts in (options.url_contains, options.url_not_contains, options.mime, options.filter):
        if undecoded := [text for text in texts or () if _UNDECODED.search(text)]:
            raise UsageError(f"{undecoded[0]!r} is not UTF-8 text")
    statuses = _checked("status", options.status, r"[1-9](\d\d|xx)", "an HTTP status such as 200 or 3xx")
    listed = partial(_listed_names, storage_options)
    return Query(
        pattern=None if options.pattern is None else parse_pattern(options.pattern, options.match),
        status=tuple(code for word in statuses for code in _status_codes(word)),
        mime=_checked(
            "mime", options.mime, r"[^\s*/;]+/[^\s*;]+|unk", "a whole media type such as text/html"
        ),
        lang=_languages(lang),
        main_lang=_languages(main_lang),
        from_=first,
        to=last,
        url_contains=options.url_contains or (),
        url_not_contains=options.url_not_contains or (),
        field_filters=tuple(map(_field_filter, options.filter or ())),
        domains=_names("domain", words(options.domain)).union(*listed(options.domains_file, DOMAINS)),
        hosts=_names("host", words(options.host)).union(*listed(options.hosts_file, HOSTS)),
        tlds=_names("tld", words(options.tld)),
        subsets=_checked("subset", options.subset, "|".join(SUBSETS), f"one of {', '.join(SUBSETS)}"),
        sample=options.sample,
    )


def _checked(option: str, value: Any, shape: str, expected: str) -> tuple[str, ...]:
    given = words(value) or ()
    for word in given:
        if not re.fullmatch(shape, word.lower(), re.ASCII):
            raise UsageError(f"{option}: {word!r} is not {expected}")
    return tuple(sorted({word.lower() for word in given}))


def _languages(value: Any) -> tuple[str, ...]:
    codes = set()
    for word in words(value) or ():
        try:
            codes.add(language_code(word))
        except UsageError:
            # Saved captures may have ISO 639-3 codes that our identifiers never give.
            if not re.fullmatch("[a-z]{3}", word.lower()):
                raise
            codes.add(word.lower())
    return tuple(sorted(codes))


def capture_field(option: str, name: str, fields: list[str]) -> str:
    """One of `fields`, from its name in any case, with `_` for `-`, or as the index files spell it."""
    known = {field.lower().replace("_", "-"): field for field in fields} | {"charset": "encoding"}
    if (field := known.get(name.lower().replace("_", "-"))) is None:
        raise UsageError(f"{option}: {name!r} is not one of the fields {', '.join(fields)}")
    return field


def _field_filter(text: str) -> tuple[str, str, bool]:
    if not (given := _FIELD_FILTER.fullmatch(text)):
        raise UsageError(f"filter: {text!r} is not field:regex, as in 'mime:html' or '!url:\\.pdf$'")
    field = capture_field("filter", given["field"], [name for name in CAPTURES.names if name != "crawl"])
    # As on the CDX server, `=` compares the whole value and `~` matches from its start.
    regex = given["regex"]
    regex = {"": regex, "~": f"^(?:{regex})", "=": f"^{re.escape(regex)}$"}[given["kind"]]
    try:
        _matches(regex, pa.array([""]))
    except pa.ArrowInvalid as error:
        raise UsageError(f"filter: {text!r}: {error}. RE2 has no lookaround; put ! first to negate") from None
    return field, regex, bool(given["negated"])


def _status_codes(word: str) -> range:
    return range(int(word.replace("x", "0")), int(word.replace("x", "9")) + 1)


def _names(place: str, names: Iterable[str] | None) -> frozenset[str]:
    try:
        hosts = frozenset(ascii_host(name.strip()) for name in names or ())
    except ValueError as error:
        raise UsageError(f"{place}: {error}; give a bare name such as example.com") from None
    if starred := [host for host in hosts if "*" in host]:
        raise UsageError(f"{place}: {min(starred)!r} has a wildcard; a domain already covers its subdomains")
    return hosts


def _listed_names(
    storage_options: dict[str, Any] | None, paths: Iterable[str] | None, kind: Kind
) -> Iterator[frozenset[str]]:
    for path in split_paths(paths, storage_options):
        from ccrawl_dask.formats.read import read_urls

        lines = read_urls(path, kind, storage_options=storage_options)["input_url"].compute()
        if empty := int((lines == "").sum()):
            log.warning("%s: rows with no name, which are skipped: %s", redact(path), f"{empty:,}")
        names = _names(redact(path), (line for line in lines if line and not line.startswith("#")))
        if not names:
            raise UsageError(f"{redact(path)} lists no names")
        yield names
