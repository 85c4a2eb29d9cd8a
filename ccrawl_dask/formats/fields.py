"""What each kind of input must hold, and the column names that are accepted."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache


@dataclass(frozen=True)
class Kind:
    """A kind of input.

    A row needs every `required` field. An unreadable value is an error in a `strict` field and null in any
    other, so that a malformed date does not cost a location its document. In a list, a column with one of
    the `preferred` names is read before any other, and with `only_preferred` no other is read. `kept` has
    the further columns to carry, each as its name in the result and its name in the input.
    """

    noun: str
    required: tuple[str, ...]
    strict: tuple[str, ...]
    preferred: tuple[str, ...] = ()
    only_preferred: bool = False
    kept: tuple[tuple[str, str], ...] = ()

    @property
    def is_list(self) -> bool:
        """Whether a row is one URL or name, and every line is a row."""
        return self.required == ("url",)

    def lacking(self, fields: Container[str]) -> list[str]:
        """The required fields that are not among these."""
        return [field for field in self.required if field not in fields]


LOCATIONS = Kind("location", ("filename", "offset", "length"), ("offset", "length"))
SAVED_CAPTURES = Kind("capture", ("url", "timestamp"), ("timestamp", "status", "offset", "length"))
INDEX_ROWS = Kind("index row", ("url", "timestamp"), ("timestamp",))
URLS = Kind("URL", ("url",), ())
HOSTS = replace(URLS, preferred=("host", "hosts", "hostname", "urlhostname"))
DOMAINS = replace(URLS, preferred=("domain", "domains", "domainname", "urlhostregistereddomain"))
DIGESTS = replace(URLS, noun="digest", preferred=("contentdigest", "digest"), only_preferred=True)

# If a file has two names for one field, the earlier name wins: next to `warc_record_length`, a column
# called `length` is the length of something else.
_NAMES = {
    "crawl": "crawl crawl_id",
    "urlkey": "urlkey url_surtkey surt",
    "timestamp": "timestamp fetch_time warc_date",
    "url": "url warc_target_uri target_uri original uri",
    "mime": "mime content_mime_type mimetype",
    "mime-detected": "mime-detected content_mime_detected",
    "status": "fetch_status status statuscode http_status",
    "digest": "content_digest digest warc_payload_digest payload_digest",
    "length": "warc_record_length warc_length record_length length",
    "offset": "warc_record_offset warc_offset record_offset offset",
    "filename": "warc_filename warc_file warc_path filename file",
    "languages": "languages content_languages language",
    "encoding": "encoding charset content_charset",
    "redirect": "redirect fetch_redirect",
    "truncated": "truncated content_truncated",
    "input_url": "input_url",
}
_URL_LIST_NAMES = {
    "url": _NAMES["url"] + " input_url urls page_url link links href website address host domain"
}
# What a value of each field looks like, even if only its first characters are left. A skipped line
# that starts like a row is counted as damaged, and any other is taken for a title or a comment.
STARTS = {
    "url": re.compile(r"^\S*https?:|^ht{0,2}p?s?$"),
    "urlkey": re.compile(r"^\S*[\w:]\)/|^[a-z0-9-]+,[a-z0-9,:)-]*$"),
    "filename": re.compile(r"^(?=\S*$).*\w[/.]\w|^cr?a?w?l?[-dat/]*$"),
    "crawl": re.compile(r"CC-MAIN|^C[-CMAI]*$"),
    "digest": re.compile(r"^(?:sha1:)?[A-Z2-7]{8}"),
    "timestamp": re.compile(r"^[0-9][-0-9:. TZ+]*$"),
}


def bare_name(name: str) -> str:
    """A column's name without its case and punctuation."""
    return re.sub(r"[\W_]+", "", name.lower())


def _ranked(names: dict[str, str]) -> dict[str, tuple[str, int]]:
    return {
        bare_name(name): (field, rank)
        for field, known in names.items()
        for rank, name in enumerate(known.split())
    }


_FIELDS, _URL_LIST_FIELDS = _ranked(_NAMES), _ranked(_URL_LIST_NAMES)


@lru_cache(maxsize=1024)
def field_of(name: str, kind: Kind) -> tuple[str, int] | None:
    """The field that a column holds, whatever its case and punctuation, and the rank of that name for it."""
    if bare_name(name) in kind.preferred:
        return "url", kind.preferred.index(bare_name(name)) - len(kind.preferred)
    if kind.only_preferred:
        return None
    return (_URL_LIST_FIELDS if kind.is_list else _FIELDS).get(bare_name(name))


def find_fields(names: Iterable[str], kind: Kind) -> dict[str, list[int]]:
    """For each field present, the positions of its best-named columns: several only if a name repeats."""
    best: dict[str, tuple[int, list[int]]] = {}
    for position, name in enumerate(names):
        if found := field_of(name, kind):
            field, rank = found
            if field not in best or rank < best[field][0]:
                best[field] = (rank, [position])
            elif rank == best[field][0]:
                best[field][1].append(position)
    return {field: positions for field, (_, positions) in best.items()}


def describe_required(kind: Kind) -> str:
    """The fields that a row needs, for a message."""
    if kind.noun == LOCATIONS.noun:
        return "filename, offset and length (or warc_filename, warc_record_offset, warc_record_length)"
    if kind == DIGESTS:
        return "content_digest"
    return "url" if kind.is_list else "url and timestamp (or fetch_time)"
