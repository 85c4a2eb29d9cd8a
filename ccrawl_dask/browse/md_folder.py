"""A folder with a Markdown file for each document: writing a new one, and bringing an earlier one up to date.

The folder holds a listing of the files that a dump wrote, with their digests. A file that is not in the listing, or has
another digest, is the user's and is never changed. A sync first adds the digests that it is about to write to the
listing, so whichever version a kill leaves behind is still known as ours.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from ccrawl_dask.browse.names import Names, path_of
from ccrawl_dask.browse.outputs import MARKER, write_files
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.errors import UsageError
from ccrawl_dask.spellings import counted

log = logging.getLogger("ccrawl_dask")

# No host's folder starts with a dot. After a line with the format and any chosen fields, each line is
# [name, URL, age, digests], where the age is 1 for a URL's newest capture, 2 for the one before, and so on.
LISTING, _FORMAT = ".dump-listing", 1
_DRAFT = ".dump-draft"
_NOTICE = b"This sync has not finished. Run it again.\n"
_SHOWN = 10

# Gives the content of each document's file, in batches and in the dataset's order.
Contents = Callable[[], Iterable[list[bytes]]]


class MarkdownFolder:
    """The tables are on disk, so that memory does not grow with the dataset."""

    def __init__(
        self,
        folder: Folder,
        names: Names,
        captures: Iterable[tuple[str, int | None]],
        fields: list[str] | None,
    ) -> None:
        self.head = {"format": _FORMAT} | ({} if fields is None else {"fields": fields})
        self.folder, self.names, self.database = folder, names, names.database
        self.database.executescript(
            "CREATE TABLE captures (url TEXT, time INTEGER);"
            "CREATE TABLE pages (row INTEGER PRIMARY KEY, url TEXT, age INTEGER, name TEXT, digest TEXT);"
            # `row` is that of the page which the file is for. It is null if the page is gone.
            "CREATE TABLE files (name TEXT PRIMARY KEY, url TEXT, age INTEGER, digests TEXT, row INTEGER)"
        )
        self.database.executemany("INSERT INTO captures VALUES (?, ?)", captures)
        self.database.executescript(
            "INSERT INTO pages SELECT rowid, url, row_number() OVER (PARTITION BY url ORDER BY time DESC, rowid), "
            "NULL, NULL FROM captures; DROP TABLE captures"
        )

    def write(self, contents: Contents) -> None:
        """Fill a new folder."""
        self._name_new_pages(lambda name: True)
        for batch in self._with_rows(contents):
            write_files(self.folder, {name: content for _, name, content in batch})
            self._save_digests(batch)
        self._list_pages()
        self._write_listing()

    def sync(self, contents: Contents) -> None:
        is_listed = self.folder.exists(LISTING)
        if is_listed:
            self._keep_listed_names()
        self._name_new_pages(self._is_free if is_listed else lambda name: True)
        for batch in self._with_rows(contents):
            self._save_digests(batch)
        self._list_pages()
        if not is_listed:
            self._refuse_unknown_files()
        if self._listing_differs():
            self._write_listing()
            write_files(self.folder, {MARKER: _NOTICE})
        counts, edited = Counter[str](), list[str]()

        def count(outcome: str, name: str) -> None:
            counts[outcome] += 1
            if outcome == "edited" and len(edited) < _SHOWN:
                edited.append(name)

        for (name,) in self.database.execute("SELECT name FROM files WHERE row IS NULL ORDER BY name"):
            count(self._remove(name), name)
        self.database.execute("DELETE FROM files WHERE digests = ''")
        for batch in self._with_rows(contents):
            found = self.folder.each(self._digest_of, [name for _, name, _ in batch])
            for (_, name, content), digest in zip(batch, found, strict=True):
                count(self._update(name, content, digest), name)
        if self._listing_differs():
            self._write_listing()
        self.folder.remove(MARKER, _DRAFT)
        log.info(", ".join(f"{counts[one]:,} {one}" for one in ("added", "changed", "removed", "unchanged")))
        if edited:
            log.warning(
                "kept %s that you have edited: %s%s. Delete a file to get the dataset's version at the next sync",
                *(counted(counts["edited"], "file"), ", ".join(edited)),
                " and more" if counts["edited"] > len(edited) else "",
            )

    def _keep_listed_names(self) -> None:
        self.database.executemany(
            "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, NULL)", self._read_listing()
        )
        self.database.executescript(
            "CREATE INDEX by_url ON pages (url, age);"
            "UPDATE files SET row = (SELECT row FROM pages WHERE pages.url = files.url AND pages.age = files.age);"
            "CREATE INDEX by_row ON files (row);"
            "UPDATE pages SET name = (SELECT name FROM files WHERE files.row = pages.row)"
        )
        # The name of a page that is gone is free again, unless its file has to stay.
        for name, row in self.database.execute("SELECT name, row FROM files"):
            if row is not None or not self._is_ours(name, self._digest_of(name)):
                self.names.unique(name.removesuffix(".md"))

    def _is_free(self, name: str) -> bool:
        return bool(self._digests(name)) or not self.folder.exists(name)

    def _name_new_pages(self, is_free: Callable[[str], bool]) -> None:
        # Where URLs share a name, the plain one goes to https before http, and to lower case before upper case.
        for row, url in self.database.execute(
            "SELECT row, url FROM pages WHERE name IS NULL ORDER BY instr(url, '#') > 0, url DESC, age"
        ):
            while not is_free(name := f"{self.names.unique(path_of(url))}.md"):
                pass
            self.database.execute("UPDATE pages SET name = ? WHERE row = ?", (name, row))

    def _with_rows(self, contents: Contents) -> Iterator[list[tuple[int, str, bytes]]]:
        first = 1
        for batch in contents():
            names = self.database.execute(
                "SELECT row, name FROM pages WHERE row >= ? ORDER BY row LIMIT ?", (first, len(batch))
            )
            yield [(row, name, content) for (row, name), content in zip(names, batch, strict=True)]
            first += len(batch)

    def _save_digests(self, batch: Iterable[tuple[int, str, bytes]]) -> None:
        digests = ((_digest(content), row) for row, _, content in batch)
        self.database.executemany("UPDATE pages SET digest = ? WHERE row = ?", digests)

    def _list_pages(self) -> None:
        self.database.execute(
            "INSERT INTO files SELECT name, url, age, digest, row FROM pages WHERE true ON CONFLICT (name) DO UPDATE "
            "SET url = excluded.url, age = excluded.age, row = excluded.row, digests = CASE "
            "WHEN instr(digests, excluded.digests) THEN digests ELSE digests || ' ' || excluded.digests END"
        )

    def _refuse_unknown_files(self) -> None:
        """With no listing, a file is known as a dump's only if this dataset gives the very same."""
        for root, subfolders, files in self.folder.system.walk(self.folder.root):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            inside = posixpath.relpath(root, self.folder.root)
            for name in (f"{inside}/{file}" for file in files if inside != "." and file.endswith(".md")):
                if not self._is_ours(name, self._digest_of(name)):
                    raise UsageError(
                        f"{self.folder.name} has no {LISTING}, so nothing tells whether a dump or you wrote {name}. "
                        "Choose a new folder, or first sync once from the dataset that this one was dumped from"
                    )

    def _remove(self, name: str) -> str:
        if not self._is_ours(name, found := self._digest_of(name)):
            return "edited"
        self.folder.remove(name)
        if self.folder.is_local:
            with contextlib.suppress(OSError):  # it stops at the first folder that is not empty
                os.removedirs(os.path.dirname(self.folder.path(name)))
        self.database.execute("UPDATE files SET digests = '' WHERE name = ?", (name,))
        return "removed" if found else "removed before"

    def _update(self, name: str, content: bytes, found: str | None) -> str:
        if not self._is_ours(name, found):
            return "edited"
        if found != (digest := _digest(content)):
            with self._replacing(name) as file:
                file.write(content)
        self.database.execute("UPDATE files SET digests = ? WHERE name = ?", (digest, name))
        return "added" if found is None else "unchanged" if found == digest else "changed"

    @contextlib.contextmanager
    def _replacing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that appears whole. One that a kill had cut short would look edited."""
        if not self.folder.is_local:
            with self.folder.writing(name) as file:
                yield file
            return
        with open(self.folder.path(_DRAFT), "wb") as file:
            yield file
        self.folder.make_parent(name)
        os.replace(self.folder.path(_DRAFT), self.folder.path(name))

    def _digests(self, name: str) -> list[str]:
        found = self.database.execute("SELECT digests FROM files WHERE name = ?", (name,)).fetchone()
        return found[0].split() if found else []

    def _is_ours(self, name: str, digest: str | None) -> bool:
        return digest is None or digest in self._digests(name)

    def _digest_of(self, name: str) -> str | None:
        """None if there is no such file."""
        try:
            return _digest(self.folder.system.cat_file(self.folder.path(name)))
        except FileNotFoundError:
            return None
        except (IsADirectoryError, NotADirectoryError):
            return "not a file"

    def _lines(self) -> Iterator[bytes]:
        yield f"{json.dumps(self.head)}\n".encode()
        for entry in self.database.execute("SELECT name, url, age, digests FROM files ORDER BY name"):
            yield f"{json.dumps(entry)}\n".encode()

    def _listing_differs(self) -> bool:
        if not self.folder.exists(LISTING):
            return True
        with self.folder.system.open(self.folder.path(LISTING)) as file:
            return any(line != file.read(len(line)) for line in self._lines()) or bool(file.read(1))

    def _write_listing(self) -> None:
        with self._replacing(LISTING) as file:
            file.writelines(self._lines())

    def _read_listing(self) -> Iterator[tuple[str, str, int, str]]:
        with self.folder.system.open(self.folder.path(LISTING), "r", encoding="latin-1") as file:
            number = 1
            try:
                if (format := json.loads(file.readline())["format"]) > _FORMAT:
                    raise UsageError(
                        f"{self.folder.name} has dump format {format}: upgrade ccrawl_dask to sync it"
                    )
                for line in file:
                    number += 1
                    name, url, age, digests = json.loads(line)
                    if not name.endswith(".md") or {"", ".", ".."} & set(name.split("/")):
                        raise ValueError
                    yield name, str(url), int(age), str(digests)
            except (ValueError, TypeError, KeyError, AttributeError):
                raise UsageError(
                    f"{self.folder.name}/{LISTING} is damaged at line {number}: restore it, or dump to a new folder"
                ) from None


def listed_fields(folder: Folder) -> list[str] | None:
    """The fields that an earlier dump chose. A damaged listing is reported when it is read whole."""
    with (
        contextlib.suppress(OSError, ValueError, TypeError, KeyError),
        folder.system.open(folder.path(LISTING)) as file,
    ):
        return list(map(str, json.loads(file.readline())["fields"]))
    return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
