"""A reply before it is sent: files and their ranges, and error pages."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from email.utils import formatdate
from http.client import responses

_CHUNK = 256 * 1024
_RANGE = re.compile(r"bytes=(\d{0,19})-(\d{0,19})")


@dataclass(frozen=True)
class Slice:
    """A range of a file, which is read only as it is sent."""

    path: str
    start: int
    length: int

    def __len__(self) -> int:
        return self.length


@dataclass(frozen=True)
class Reply:
    """A status, headers and a body. A `chunked` one does not declare its length."""

    status: int
    headers: dict[str, str]
    body: bytes | Slice = b""
    chunked: bool = False

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        """Bytes `start` to `end` of the body, a little at a time."""
        if isinstance(self.body, bytes):
            yield self.body[start:end]
            return
        descriptor = os.open(self.body.path, os.O_RDONLY)
        try:
            for at in range(start, end, _CHUNK):
                yield os.pread(descriptor, min(_CHUNK, end - at), self.body.start + at)
        finally:
            os.close(descriptor)


def error_page(status: int) -> Reply:
    """The HTML that a proxy answers with."""
    title = f"{status} {responses.get(status, 'Error')}"
    page = f"<html>\r\n<head><title>{title}</title></head>\r\n<body><h1>{title}</h1></body>\r\n</html>\r\n"
    return Reply(status, {"Content-Type": "text/html"}, page.encode())


def file_reply(root: str, path: str, range_header: str | None, shift: int = 0) -> Reply:
    """The file at the URL's `path`, or one range of it moved by `shift`.

    As on S3, there is no listing, and a header that is not one valid range gets the whole file.
    """
    if ".." in path.split("/"):
        return error_page(404)
    try:
        found = os.stat(root + path)
    except (OSError, ValueError):
        return error_page(404)
    if not stat.S_ISREG(found.st_mode):
        return error_page(404)
    size = found.st_size
    headers = {
        "Content-Type": "application/octet-stream",
        "Accept-Ranges": "bytes",
        "ETag": f'"{size:x}-{found.st_mtime_ns:x}"',
        "Last-Modified": formatdate(found.st_mtime, usegmt=True),
    }
    wanted = _parse_range(range_header, size)
    if wanted is None:
        return Reply(200, headers, Slice(root + path, 0, size))
    start, end = wanted
    if start >= size:
        return Reply(416, {"Content-Range": f"bytes */{size}"})
    start = min(max(start + shift, 0), size - 1)
    end = min(max(end + shift, start + 1), size)
    headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    return Reply(206, headers, Slice(root + path, start, end - start))


def _parse_range(header: str | None, size: int) -> tuple[int, int] | None:
    match = _RANGE.fullmatch(header or "")
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return max(size - int(last), 0), size
    if not last:
        return int(first), size
    return (int(first), int(last) + 1) if int(first) <= int(last) else None
