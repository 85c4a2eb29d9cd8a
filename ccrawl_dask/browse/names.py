"""A file name for any URL, and names that are never given twice."""

from __future__ import annotations

import contextlib
import hashlib
import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from ccrawl_dask.compute.scratch import scratch_folder

# In bytes. They leave room for a number and ".md" within the 255 that a file system allows a name.
_LONGEST_NAME, _LONGEST_PATH = 120, 230
# What is left of a path for its file, however many folders the URL has.
_ROOM_FOR_A_FILE = 40
# Unlike `urlsplit`, this accepts every text.
_URL = re.compile(r"(?:[A-Za-z][\w+.-]*:)?(?://(?:[^/?#]*@)?([^/?#]*))?([^?#]*)(?:\?([^#]*))?")
_UNSAFE = re.compile(r'[\s<>:"/\\|?*]|^[.~-]|\.\Z')
_DEVICE = re.compile(r"(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³])(?:\.|\Z)", re.IGNORECASE)


def path_of(url: str) -> str:
    """`host/path`, without ".md". Every name in it is valid on Linux, macOS and Windows.

    >>> path_of("https://example.org/a/../caf%C3%A9/?page=2")
    'example.org/a/__/café/index_page=2'
    """
    host, path, query = _URL.match(url).groups("")  # type: ignore[union-attr]
    *segments, last = path.split("/")
    folders = _name(host.lower() or "no-host")
    for segment in filter(None, segments):
        # Every file ends in ".md" and no folder below a host does, so the two never share a name.
        name = _name(segment)
        longer = f"{folders}/{name}_" if folded(name).endswith(".md") else f"{folders}/{name}"
        if len(longer.encode()) > _LONGEST_PATH - _ROOM_FOR_A_FILE:
            break
        folders = longer
    stem = (last or "index") + (f"?{query}" if query else "")
    return f"{folders}/{_name(stem, min(_LONGEST_NAME, _LONGEST_PATH - len(folders.encode()) - 1))}"


def _name(text: str, longest: int = _LONGEST_NAME) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        text = unquote(text, errors="strict")
    if not text.isprintable():
        text = "".join(sign if sign.isprintable() else "_" for sign in text)
    name = _UNSAFE.sub("_", unicodedata.normalize("NFC", text))
    encoded = (f"_{name}" if _DEVICE.match(name) else name).encode()
    if len(encoded) > longest:
        return f"{encoded[: longest - 9].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:8]}"
    return encoded.decode()


def folded(name: str) -> str:
    """The same for names that a file system may take for one: in another case, or another Unicode form."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", name).upper().casefold())


class Names:
    """Names that are never given twice. They are kept on disk, so that memory does not grow with the dataset."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -65536;"
            "CREATE TABLE names (hash BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID"
        )

    def unique(self, name: str) -> str:
        """The name itself the first time, and after that with `~2`, `~3` and so on."""
        while (times := self._times_asked_for(name)) > 1:
            # Another URL may be spelled with this very number.
            if self._times_asked_for(numbered := f"{name}~{times}") == 1:
                return numbered
        return name

    def _times_asked_for(self, name: str) -> int:
        key = (hashlib.blake2b(folded(name).encode(), digest_size=12).digest(),)
        if self.database.execute("INSERT OR IGNORE INTO names VALUES (?, 1)", key).rowcount:
            return 1
        self.database.execute("UPDATE names SET times = times + 1 WHERE hash = ?", key)
        return int(self.database.execute("SELECT times FROM names WHERE hash = ?", key).fetchone()[0])


@contextlib.contextmanager
def open_names() -> Iterator[Names]:
    with scratch_folder() as scratch, contextlib.closing(sqlite3.connect(scratch / "names")) as database:
        try:
            yield Names(database)
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot write in {scratch}: {error}. TMPDIR chooses another place") from None
