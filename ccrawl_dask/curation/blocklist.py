"""Lists of blocked domains and URL prefixes. Each entry is kept as an 8-byte hash, so millions fit in memory."""

from __future__ import annotations

import csv
import functools
import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ccrawl_dask.dataset.folder import STATE, Folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.sources import InputFile, list_sources
from ccrawl_dask.formats.streams import Utf8, decompressed
from ccrawl_dask.urlkey import ascii_host

log = logging.getLogger("ccrawl_dask")

STORED = f"{STATE}/blocked.parquet"
_LONGEST_LINE = 1 << 20
_PLAIN_DOMAIN = re.compile(r"(?:(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+)?((?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]*)")
_URL = re.compile(
    r"(?:[a-z*][a-z0-9+]*://|//)?(?:[^/?#@]*@(?=.*/))?(\[[^\]]*\]|[^/?#:]*)(?::\d*)?([/?][^#]*)?(?:#.*)?",
    re.I,
)
_HOST = re.compile(r"(?:[a-z0-9_-]+\.)+[a-z][a-z0-9-]+|\d+\.\d+\.\d+\.\d+")
_COMMENT = re.compile(r"^(?:[#!;]|// |\[.*\]$).*|\s#.*")
# An ad blocker's rule that hides a part of a page, such as `example.com##.banner`. It does not block the site.
_HIDING_RULE = re.compile(r"[\w.,~*-]+#[@?$%]{0,2}#")
# The address to which a hosts file sends its names, and the names that every such file has.
_HOSTS_LINE = re.compile(r"(?:\d+\.\d+\.\d+\.\d+|[0-9a-f]*:[0-9a-f]*:\S*)\s+(?=[^\d\s]|\S*[a-z])", re.I)
_LOCAL_NAME = re.compile(r"local(?:host(?:\.localdomain)?)?|broadcasthost|ip6-\w+")
_HEADING = re.compile(
    r"(?:blocked)?[ _]?(?:domain|host|site|website|url|prefix)(?:[ _]?(?:name|prefix))?(?:e?s)?"
)


@dataclass(frozen=True)
class Blocklist:
    """A domain blocks its subdomains too. A prefix ignores the scheme, the port and a leading `www.`."""

    description: str
    # The lengths of the paths of all prefixes, in order.
    path_lengths: tuple[int, ...]
    # Gives the sorted hashes of the domains, of the prefixes, and of `host/` for each host that has a prefix.
    hashes: Callable[[], np.ndarray] = field(repr=False)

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
            f"fingerprint {hashlib.sha256(hashes.data).hexdigest()[:16]}",
            tuple(sorted(lengths)),
            lambda: hashes,
        )

    def stored_in(self, folder: Folder) -> Blocklist:
        """The same list, small enough to send with every task. Each worker reads it from the folder once."""
        folder.write_table(STORED, pa.table({"hash": self.hashes()}), "none")
        return Blocklist(self.description, self.path_lengths, _StoredHashes(self.description, folder))

    def match(self, url: str) -> str | None:
        """The entry that blocks this URL, if any does."""
        host, path = _split(url) or ("", "")
        labels, site = host.split("."), host.removeprefix("www.")
        found = self._listed([f"{site}/", *(".".join(labels[n:]) for n in range(len(labels)))])
        if found == [f"{site}/"]:
            found = self._listed(
                [site + path[:length] for length in self.path_lengths if length <= len(path)]
            )
        return found[-1] if found else None

    def _listed(self, entries: list[str]) -> list[str]:
        hashes, wanted = self.hashes(), np.frombuffer(b"".join(map(_digest, entries)), "<u8")
        if not len(hashes):
            return []
        found = hashes.take(hashes.searchsorted(wanted), mode="clip") == wanted
        return [entry for entry, is_listed in zip(entries, found.tolist(), strict=True) if is_listed]


@dataclass(frozen=True)
class _StoredHashes:
    description: str
    folder: Folder = field(compare=False)

    def __call__(self) -> np.ndarray:
        return _load(self)


@functools.lru_cache(1)
def _load(stored: _StoredHashes) -> np.ndarray:
    return stored.folder.read_table(STORED)["hash"].to_numpy()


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
    text = text.strip().strip("\"'")
    if text.startswith("||"):  # an ad blocker's list
        text = text[2:].removesuffix("^")
    text, wildcards = re.subn(r"^(?:[a-z*]+://)?\*?\.", "", text.rstrip("*"))
    if " " in text.partition("/")[0] or not (found := _split(text)):
        return None
    host, path = found
    # Without its dot, a top-level domain cannot be told from a word.
    if not (_HOST.fullmatch(host) or (wildcards and re.fullmatch("[a-z][a-z0-9-]+", host))):
        return None
    return host, "" if path == "/" else path


def _entries(file: InputFile) -> Iterator[tuple[str, str]]:
    """The entries of a plain list, a hosts file or a table. Other lines are counted in a warning."""
    is_table, column = bool(re.search(r"\.[ct]sv\b", file.name, re.I)), None
    delimiter, entries, ignored, first_ignored = "", 0, 0, ""
    for number, line in enumerate(_lines(file), 1):
        if plain := _PLAIN_DOMAIN.fullmatch(line):
            entries += 1
            yield plain[1], ""
            continue
        if not (line := _COMMENT.sub("", line).strip(" ")).strip(',;\t" '):
            continue
        if _HIDING_RULE.match(line):
            cells = [""]
        elif address := _HOSTS_LINE.match(line):
            cells = [name for name in line[address.end() :].split() if not _LOCAL_NAME.fullmatch(name)]
        else:
            if not entries and (heading := _heading(line)) is not None:
                # What stood above the header was a title.
                delimiter, column, ignored = _delimiter(line), heading, 0
                is_table = delimiter in line
                continue
            cells = _cells(line, delimiter or _delimiter(line)) if is_table else _words(line)
            if is_table and column is not None:
                cells = cells[column : column + 1] or [""]
        found = list(filter(None, map(_entry, cells)))[: 1 if is_table else None]
        entries += len(found)
        yield from found
        if cells and not found:
            first_ignored = first_ignored if ignored else f"line {number}: {line[:80]!r}"
            ignored += 1
    if ignored and not entries:
        raise UsageError(f"{file.name} lists no domain or URL prefix ({first_ignored})")
    if ignored:
        log.warning(
            "%s: %s lines are neither a domain nor a URL (first: %s)",
            file.name,
            f"{ignored:,}",
            first_ignored,
        )
    elif not entries:
        log.warning("%s is empty, so it blocks nothing", file.name)


def _heading(line: str) -> int | None:
    """The number of the column of entries, if the line is a table's header."""
    cells = _cells(line, _delimiter(line))
    headings = (n for n, cell in enumerate(cells) if _HEADING.fullmatch(cell.strip().lower()))
    return None if any(map(_entry, cells)) else next(headings, None)


def _delimiter(line: str) -> str:
    return "\t" if "\t" in line else max(",;", key=line.count)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))


def _words(line: str) -> list[str]:
    # Outside a table, a comma after a slash belongs to the URL.
    return [cell for word in line.split() for cell in re.findall(r"[^,;/]*/.*[^,;]|[^,;]+", word)]


def _lines(file: InputFile) -> Iterator[str]:
    rest = b""
    for chunk in Utf8(decompressed(file.chunks(), file.name)[0], file.name):
        whole, found, rest = (rest + chunk).rpartition(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise UsageError(f"{file.name} has a line of over 1 MiB: give one domain or URL prefix per line")
        if found:
            yield from whole.decode().replace("\r", "").split("\n")
    yield rest.decode().rstrip("\r")
