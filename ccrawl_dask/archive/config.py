"""Where an archive is, how fast it may be read, and the token for its mirror on the Hugging Face Hub."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import posixpath
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ccrawl_dask.errors import UnreadableError, UsageError
from ccrawl_dask.version import __version__

DATA_URL = "https://data.commoncrawl.org/"
INDEX_URL = "https://index.commoncrawl.org/"
RETRIES = 5
TIMEOUT = 20.0

# The data host serves a few thousand requests a second to all its users together.
_DATA_HOST, _DATA_RATE = "data.commoncrawl.org", 10.0
# The index host is one small server, and blocks clients that are faster than its own.
_INDEX_HOST, _INDEX_RATE = "index.commoncrawl.org", 1.0
# Common Crawl's status page allows a few thousand a second. When its bucket is overloaded, all users get 503s.
_BUCKET_ORIGINS, _BUCKET_RATE = ("s3://commoncrawl", "s3a://commoncrawl"), 2000.0

_SIGNED = re.compile(r"(?:sig|token|key|auth|credential|secret|pass)[^&=]*=", re.IGNORECASE)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_BUCKET = re.compile(r"hf://buckets/(?P<name>[^/]+/[^/]+)(?:/(?P<path>.*))?", re.DOTALL)


def is_url(name: str) -> bool:
    return _SCHEME.match(name) is not None


def is_http(url: str) -> bool:
    return url[:8].lower().startswith(("http://", "https://"))


def origin(url: str) -> str:
    """`scheme://host[:port]` without credentials: the unit for rate limits and tokens."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower()


def redact(url: str) -> str:
    """`url` without the password or signature that it may carry, for messages and manifests."""
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0] if is_url(url) else url


def citable(name: str) -> str:
    """A file's name as a dataset stores it. Like `redact`, but a query stays unless it looks like a signature."""
    query = name.partition("?")[2] if is_url(name) else ""
    return redact(name) + (f"?{query}" if query and not _SIGNED.search(query) else "")


@dataclass(frozen=True, repr=False)
class Archive:
    """The addresses of an archive, and the limits on requests to it.

    >>> Archive().rate_for("https://data.commoncrawl.org/crawl-data/x.warc.gz")
    10.0

    Attributes:
        data_url: The archive's root: http(s), `s3://`, any fsspec URL, or a folder.
        index_url: The CDX server, which also lists the crawls.
        rate: Requests a second to each host from the whole cluster; 0 is no limit. By default 10 to
            Common Crawl's data host, 1 to its index host, 2,000 to its S3 bucket, and no limit elsewhere.
        retries: How often a failed request is tried again.
        timeout: Seconds of silence after which a request counts as stalled.
        user_agent: Added to the User-Agent header, to say who you are.
        storage_options: Passed to fsspec for files that are neither local nor on HTTP.
        token: A bearer token, sent to `data_url`'s host alone. By default the Hugging Face token, when
            that host is the Hub.
    """

    data_url: str = DATA_URL
    index_url: str = INDEX_URL
    rate: float | None = None
    retries: int = RETRIES
    timeout: float = TIMEOUT
    user_agent: str = ""
    storage_options: Mapping[str, Any] | None = field(default=None, hash=False)
    token: str | None = None
    # Set by `for_run`.
    run_id: str = field(default="", compare=False)
    witnesses: tuple[str, ...] = field(default=(), compare=False)
    # Extra request headers, by the `origin` that alone may get them.
    headers: Mapping[str, Mapping[str, str]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        data_url = by_mirror_route(os.fspath(self.data_url))
        if not data_url.strip():
            raise UsageError("data_url is empty: give the archive's root, a URL or a folder")
        if not is_url(data_url):
            data_url = "file://" + os.path.abspath(os.path.expanduser(data_url))
        for name, url in (("data_url", data_url), ("index_url", self.index_url)):
            _check_url(name, url)
            object.__setattr__(self, name, url if url.endswith("/") else url + "/")
        if self.rate is not None and not (math.isfinite(self.rate) and self.rate >= 0):
            raise UsageError(f"rate is {self.rate}: give requests a second, or 0 for no limit")
        if self.retries < 0:
            raise UsageError(f"retries is {self.retries}: give 0 or more")
        if not 0 < self.timeout < math.inf:
            raise UsageError(f"timeout is {self.timeout}: give a number of seconds above 0")
        if not (self.user_agent.isascii() and self.user_agent.isprintable()):
            raise UsageError("user_agent must be one line of printable ASCII, since it goes into a header")
        if self.token is None and origin(data_url) == origin(hub_url()):
            object.__setattr__(self, "token", hub_token(self.storage_options))

    def __repr__(self) -> str:
        return (
            f"Archive(data_url={redact(self.data_url)!r}, index_url={redact(self.index_url)!r}, "
            f"rate={self.rate!r}, retries={self.retries!r})"
        )

    def url(self, name: str) -> str:
        """The address of a file: an absolute URL as it is, anything else under the data root."""
        if is_url(name):
            try:
                _check_url("the file name", name)
            except UsageError as error:
                raise UnreadableError("bad_location", str(error)) from None
            return by_mirror_route(name)
        if f"file://{name}".startswith(self.data_url):
            name = f"file://{name}".removeprefix(self.data_url)
        path = posixpath.normpath(name.lstrip("/"))
        if path == "." or "\0" in path or ".." in re.split(r"[/\\]", path):
            raise UnreadableError("bad_location", f"{name!r} is not a file under the data root")
        return self.data_url + (quote(path, safe="/=") if is_http(self.data_url) else path)

    def rate_for(self, url: str) -> float:
        """Requests a second allowed to the host of `url`; 0 is no limit."""
        host = (urlsplit(url).hostname or "").rstrip(".")
        if self.rate is None and origin(url) in _BUCKET_ORIGINS:
            return _BUCKET_RATE
        if self.rate is None:
            return {_DATA_HOST: _DATA_RATE, _INDEX_HOST: _INDEX_RATE}.get(host, 0.0)
        # A rate chosen for the data host must not get its user blocked by the index host.
        return float(min(self.rate, _INDEX_RATE) if host == _INDEX_HOST else self.rate)

    def token_for(self, url: str) -> str | None:
        """The bearer token of a request. Outside the data root's host, only a file in a Hub bucket gets one."""
        if origin(url) == origin(self.data_url):
            return self.token
        return hub_token(self.storage_options) if url.startswith(f"{hub_url()}/buckets/") else None

    @property
    def agent(self) -> str:
        return f"ccrawl_dask/{__version__} (Common Crawl to Markdown) {self.user_agent}".strip()

    def for_run(self, witnesses: Iterable[str] = ()) -> Archive:
        """A copy whose traffic is counted separately.

        `witnesses` are a few files of the job. When requests keep failing, one byte of each is requested,
        to tell a missing file from a host that is down or throttling.
        """
        return dataclasses.replace(self, run_id=uuid.uuid4().hex, witnesses=tuple(witnesses))


def _check_url(name: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        if is_http(url) and (not parts.hostname or parts.port == 0):
            raise ValueError("it names no host")
    except ValueError as error:
        raise UsageError(f"{name} {redact(url)!r} is not a URL: {error}") from None


def hub_url() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def by_mirror_route(url: str) -> str:
    """A URL with `hf://buckets/ORG/NAME/` replaced by the Hub's address that redirects to the bucket's files.

    Through fsspec each record would cost a resolve and two API calls, of 500 that are allowed in five minutes.
    """
    if not (bucket := _BUCKET.fullmatch(url)):
        return url
    return f"{hub_url()}/buckets/{bucket['name']}/resolve/{quote(bucket['path'] or '', safe='/=')}"


def hub_token(storage_options: Mapping[str, Any] | None = None) -> str | None:
    """The token in `storage_options`, or else the one that the user has set or saved."""
    given = (storage_options or {}).get("token")
    # Other file systems have an option of that name too.
    return given if isinstance(given, str) and given.startswith("hf_") else _saved_token()


def _saved_token() -> str | None:
    """The token as `huggingface_hub` finds it. That package is optional, so its usual places are read too."""
    try:
        with contextlib.suppress(ImportError):
            import huggingface_hub

            if token := huggingface_hub.get_token():
                return str(token)
        get = os.environ.get
        home = get("HF_HOME") or f"{get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
        saved = Path(os.path.expandvars(get("HF_TOKEN_PATH") or f"{home}/token")).expanduser()
        token = (
            get("HF_TOKEN") or get("HUGGING_FACE_HUB_TOKEN") or (saved.read_text() if saved.is_file() else "")
        )
    except Exception as error:
        raise UsageError(f"cannot read the Hugging Face token: {error}") from None
    return token.strip() or None
