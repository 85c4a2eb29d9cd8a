"""`--block`: lists of domains and URL prefixes. Each entry is kept as an 8-byte hash, so millions fit in memory."""

from __future__ import annotations

import csv
import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.sources import InputFile, list_sources
from ccrawl_dask.formats.streams import Utf8, decompressed
from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.runner.steps import Stage, dropping
from ccrawl_dask.urlkey import ascii_host

log = logging.getLogger("ccrawl_dask")

_LONGEST_LINE = 1 << 20
_MOST_TITLE_LINES = 20
_MOST_NAMED_LINES = 5
_PLAIN_DOMAIN = re.compile(r"(?:(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+)?((?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*)")
_URL = re.compile(
    r"(?:[a-z*][a-z0-9+]*://|//)?(?:[^/?#@]*@(?=.*/))?(\[[^\]]*\]|[^/?#:]*)(?::\d*)?([/?][^#]*)?(?:#.*)?",
    re.I,
)
_HOST = re.compile(r"(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]+|\d+\.\d+\.\d+\.\d+")
_COMMENT = re.compile(r"^(?:[#!]|; |// |\[[^\"']*\]$).*|\s(?:#|//\s|;\s).*")
# What sets a note apart from the entry before it. A single space does not: a title may start with a site.
_NOTE = re.compile(r"(?: [-–—|]+ | \(|  |\t).*")
# Between entries. A comma after a slash belongs to the URL.
_WORD = re.compile(r"[^\s,;/]*+/\S*[^\s,;]|[^\s,;]+")
# The address to which a hosts file sends its names, and the names that every such file has.
_HOSTS_LINE = re.compile(r"(?:0\.0\.0\.0|127\.[\d.]+|255\.[\d.]+|[0-9a-f]*::\S*)\s+", re.I)
_LOCAL_NAME = re.compile(r"local(?:host(?:\.localdomain)?)?|broadcasthost|ip6-\w+|0\.0\.0\.0")
_HEADING = re.compile(
    r"(?:blocked)?[ _]?(?:domain|host|site|website|url|prefix)(?:[ _]?(?:name|prefix))?(?:e?s)?|blocked"
)


@dataclass(frozen=True)
class Blocklist:
    """A domain blocks its subdomains too. An entry ignores the scheme, the port and a leading `www.`."""

    description: str
    # The lengths of the paths of all prefixes, in order.
    path_lengths: tuple[int, ...]
    # The sorted hashes of the domains, of the prefixes, and of `host/` for each host that has a prefix.
    hashes: np.ndarray = field(repr=False)

    @classmethod
    def read(cls, paths: Sequence[str], storage_options: dict[str, Any] | None) -> Blocklist:
        digests, lengths = bytearray(), set[int]()
        for file in list_sources(paths, storage_options):
            for host, path in _entries(file):
                if path:
                    host = host.removeprefix("www.")
                    digests += _digest(f"{host}/")
                    lengths.add(len(path))
                digests += _digest(host + path)
        hashes = np.frombuffer(digests, "<u8")
        hashes.sort()
        hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]]
        return cls(
            f"fingerprint {hashlib.sha256(hashes.data).hexdigest()[:16]}", tuple(sorted(lengths)), hashes
        )

    def match(self, url: str) -> str | None:
        """The entry that blocks this URL, if any does."""
        host, path = _split(url) or ("", "")
        labels, site = host.split("."), host.removeprefix("www.")
        # www.gov.uk blocks gov.uk, but not the other sites under it.
        domains = [f"www.{site}", *(".".join(labels[n:]) for n in range(len(labels)))]
        found = self._listed([f"{site}/", *domains])
        if found == [f"{site}/"]:
            found = self._listed(
                [site + path[:length] for length in self.path_lengths if length <= len(path)]
            )
        return found[-1] if found else None

    def _listed(self, entries: list[str]) -> list[str]:
        hashes, wanted = self.hashes, np.frombuffer(b"".join(map(_digest, entries)), "<u8")
        if not len(hashes):
            return []
        found = hashes.take(hashes.searchsorted(wanted), mode="clip") == wanted
        return [entry for entry, is_listed in zip(entries, found.tolist(), strict=True) if is_listed]


class DropBlocked(Stage):
    sentence = "The pages on a block list were removed."

    def __init__(self, blocklist: Blocklist) -> None:
        self.description, self.file = blocklist.description, SharedFile.holding(blocklist)

    @property
    def reasons(self) -> dict[str, str]:
        return {"blocked": "The URL is on a block list"}

    @property
    def shared_files(self) -> list[SharedFile]:
        return [self.file]

    def settings(self) -> dict[str, Any]:
        return {"block": self.description}

    def setup(self) -> None:
        self.blocklist: Blocklist = self.file.value()

    def run(self, batch: pa.Table) -> pa.Table:
        return dropping(batch, "blocked", list(map(self.blocklist.match, batch["url"].to_pylist())))


def _digest(entry: str) -> bytes:
    return hashlib.blake2b(entry.encode(errors="replace"), digest_size=8).digest()


def _split(url: str) -> tuple[str, str] | None:
    """The host in lower-case ASCII, and the path and query without their escapes."""
    if not (match := _URL.fullmatch(url)):
        return None
    try:
        host = match[1] if _PLAIN_DOMAIN.fullmatch(match[1]) else ascii_host(match[1])
    except ValueError:
        return None
    return host, "/" + unquote(match[2] or "").removeprefix("/")


def _entry(text: str) -> tuple[str, str] | None:
    """A domain with "", or a host with the start of a path. None if the text is neither."""
    text = text.strip("\"'").removeprefix("||").removesuffix("^")  # an ad blocker writes ||domain^
    text, wildcards = re.subn(r"^(?:[a-z*]+://)?\*?\.", "", text.rstrip("*"))
    # An ad blocker's example.com##.banner hides a part of the page, and does not block the site.
    if (
        re.match(r"[^/]*[#\s]", text)
        or "*" in text.partition("//")[2 if "://" in text else 0]
        or not (found := _split(text))
    ):
        return None
    host, path = found
    # Without its dot, a top-level domain cannot be told from a word.
    if not (_HOST.fullmatch(host) or (wildcards and re.fullmatch("[a-z][a-z0-9-]+", host))):
        return None
    return host, "" if path == "/" else path


def _entries(file: InputFile) -> Iterator[tuple[str, str]]:
    """The entries of a plain list, a hosts file or a table. Other lines are named in a warning."""
    lines = _lines(file)
    first_lines = list(islice(lines, _MOST_TITLE_LINES))
    header, column = _header(first_lines)
    is_table = column is not None or bool(re.search(r"\.[ct]sv\b", file.name, re.I))
    entries, unread, named, first_with_more = 0, 0, "", 0
    for number, line in enumerate(chain(first_lines[header:], lines), header + 1):
        has_more = False
        if not column and (plain := _PLAIN_DOMAIN.fullmatch(line)):
            found: list[tuple[str, str] | None] = [(plain[1], "")]
        elif not (line := _COMMENT.sub("", line.strip(" "))).strip(',;\t" '):
            continue
        elif is_table:
            cells = _cells(line, first_lines[header - 1] if header else line)
            cells = cells if column is None else cells[column : column + 1]
            listed = list(filter(None, (_entry(_NOTE.sub("", cell)) for cell in cells)))
            has_more = len({host.removeprefix("www.") for host, _ in listed}) > 1
            # Under a header that we do not know, the first of several sites may be only the source.
            found = [listed[0] if listed and not (has_more and unread) else None]
        elif address := _HOSTS_LINE.match(line):
            names = line[address.end() :].split()
            found = [_entry(name) for name in names if not _LOCAL_NAME.fullmatch(name)]
        else:
            found = [_entry(word) for word in _WORD.findall(_NOTE.sub("", line.strip()))]
            has_more = any(map(_entry, re.split(r"\t\s*|  +", line.strip())[1:]))
        if all(found):
            entries += len(found)
            if has_more and not first_with_more:
                first_with_more = number
            yield from filter(None, found)
        else:
            unread += 1
            named += f"; line {number}: {line[:80]!r}" if unread <= _MOST_NAMED_LINES else ""
    if unread and not entries:
        raise UsageError(f"{file.name} lists no domain or URL prefix{named}")
    if first_with_more:
        log.warning(
            "%s: line %d names a second site, which is taken for a note and not blocked",
            file.name,
            first_with_more,
        )
    if unread:
        log.warning("%s: skipped lines that are not plainly a domain or URL: %d%s", file.name, unread, named)
    elif not entries:
        log.warning("%s is empty, so it blocks nothing", file.name)


def _header(lines: list[str]) -> tuple[int, int | None]:
    """The number of the line that is a header, or 0, and the column of entries if there are several columns."""
    for number, line in enumerate(lines, 1):
        cells = _cells(line, line)
        if cells and _entry(cells[0]):
            break
        for column, cell in enumerate(cells):
            if _HEADING.fullmatch(cell.lower()) and not any(map(_entry, cells)):
                return number, column if len(cells) > 1 else None
    return 0, None


def _cells(line: str, header: str) -> list[str]:
    delimiter = "\t" if "\t" in header else max(",;", key=header.count)
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _lines(file: InputFile) -> Iterator[str]:
    rest = b""
    for chunk in Utf8(decompressed(file.chunks(), file.name)[0], file.name):
        whole, found, rest = (rest + chunk).rpartition(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise UsageError(f"{file.name} has a line of over 1 MiB: give one domain or URL prefix per line")
        if found:
            yield from whole.decode().replace("\r", "").split("\n")
    yield rest.decode().rstrip("\r")
