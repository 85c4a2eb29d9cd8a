"""One attempt to read a range through fsspec: from a folder, S3, or any other file system that it supports."""

from __future__ import annotations

import asyncio
import errno
import threading
from collections.abc import Callable
from typing import Any

import fsspec

from ccrawl_dask.archive.attempt import THROTTLING, BadReplyError, FileVersion, Sink, past_end
from ccrawl_dask.archive.config import Archive, redact
from ccrawl_dask.archive.loop import MOST_BLOCKING_READS
from ccrawl_dask.archive.requester import Requester
from ccrawl_dask.archive.storage_options import without_http_options
from ccrawl_dask.errors import CcrawlError, UnreadableError

# A range with no end is read in requests of this size.
_STEP = 16 << 20
_NO_CREDENTIALS = ("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound")
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_opening = threading.Lock()


async def pull(requester: Requester, url: str, sink: Sink, check: Callable[[], None]) -> None:
    """Feed `sink` the range that it wants, or as much of it as the file has."""
    start, stop = sink.wanted()
    try:
        system, path = await asyncio.to_thread(_open, requester.archive, url)
        version, step, is_stream = FileVersion(), _STEP, stop is None and start >= 0
        if stop is None:
            version = await asyncio.to_thread(_version, system, path)
            stop = version.size or 0
            start = max(0, stop + start) if start < 0 else start
        else:
            step = stop - start
        sink.opened(version)
        for first in range(start, stop, step):
            end = min(first + step, stop)
            await requester.admit(url, check)
            data = await asyncio.to_thread(system.cat_file, path, start=first, end=end)
            requester.count("bytes", len(data))
            if is_stream and first and version.differs_from(await asyncio.to_thread(_version, system, path)):
                raise BadReplyError("the file was replaced while it was being read")
            if len(data) != end - first:
                size = await asyncio.to_thread(system.size, path)
                if first >= size:
                    raise past_end(redact(url), size)
                if first + len(data) != size or size > end:
                    raise BadReplyError(f"{len(data):,} bytes arrived instead of {end - first:,}")
                sink.opened(FileVersion(size))
            await sink.feed(data)
    except (BadReplyError, CcrawlError):
        raise
    except Exception as error:
        failure = _explain(error, url)
        if isinstance(failure, BadReplyError) and failure.status in THROTTLING:
            await requester.slow_down(url, 0.0)
        raise failure from None


async def size(archive: Archive, url: str) -> int:
    system, path = await asyncio.to_thread(_open, archive, url)
    return int(await asyncio.to_thread(system.size, path))


def _version(system: Any, path: str) -> FileVersion:
    system.invalidate_cache(path)
    # Each file system has its own names for these.
    info = {key.lower().replace("_", ""): value for key, value in system.info(path).items()}
    modified = info.get("mtime") or info.get("lastmodified") or info.get("created") or ""
    return FileVersion(int(info["size"]), str(info.get("etag") or ""), str(modified))


def _open(archive: Archive, url: str) -> tuple[Any, str]:
    protocol, _, rest = url.partition("://")
    protocol = protocol.lower()
    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        remedy = "install the `s3` extra of ccrawl-dask" if protocol == "s3" else error
        raise CcrawlError(f"cannot read {redact(url)}: {remedy}") from None
    except ValueError:
        unknown = f"fsspec does not support {protocol}://"
        if url.startswith(archive.data_url):
            raise CcrawlError(f"data_url {redact(archive.data_url)}: {unknown}") from None
        raise UnreadableError("bad_location", unknown) from None
    options = {} if protocol == "file" else without_http_options(url, archive.storage_options)
    is_s3 = protocol in ("s3", "s3a")
    if is_s3:
        # Retries are left to `retry.py`, where they are rate limited and counted.
        options["config_kwargs"] = {
            "retries": {"total_max_attempts": 1},
            "read_timeout": archive.timeout,
            "user_agent_extra": archive.agent,
            "max_pool_connections": MOST_BLOCKING_READS,
            **options.get("config_kwargs", {}),
        }
    # fsspec would read "::" in a file's name as a chain of file systems, so it is hidden meanwhile.
    hidden = f"{protocol}://" + rest.replace("::", "\0")
    # Without the lock, each of the first reads would make a client of its own.
    with _opening:
        system, path = fsspec.url_to_fs(hidden, **options)
    if is_s3:
        system.retries = 1
    return system, path.replace("\0", "::")


def _explain(error: Exception, url: str) -> Exception:
    name = redact(url)
    response = getattr(error.__cause__, "response", None) or getattr(error, "response", None)
    code = response.get("Error", {}).get("Code", "") if isinstance(response, dict) else ""
    if type(error).__name__ in _NO_CREDENTIALS:
        return CcrawlError(
            f"no AWS credentials for {name}: S3 requests must be signed. Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or read over HTTPS"
        )
    if code in _BAD_CREDENTIALS:
        return CcrawlError(f"S3 refused the AWS credentials for {name} ({code})")
    if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return UnreadableError("not_found", f"there is no file {name}")
    if code == "InvalidRange":
        return past_end(name, None)
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return UnreadableError("bad_location", "the file name is too long")
    if isinstance(error, TypeError):
        return CcrawlError(f"cannot read {name}; check storage_options: {error}")
    if code in ("SlowDown", "ServiceUnavailable", "503"):
        return BadReplyError("status 503", 503, routine=True)
    if isinstance(error, PermissionError) and not url.startswith("file://"):
        return BadReplyError("status 403 (AccessDenied)", 403, denied=True)
    return BadReplyError(f"{type(error).__name__}: {error}")
