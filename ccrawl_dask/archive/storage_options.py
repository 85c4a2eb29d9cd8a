"""Which of a job's `storage_options` are for HTTP, and keeping them from other hosts."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import fsspec

# A job has one set of options for all its files, so those for aiohttp are picked out by name.
_HTTP_OPTIONS = {
    *("headers", "auth", "cookies", "params", "timeout", "ssl", "proxy", "proxy_auth", "proxy_headers"),
    *("allow_redirects", "max_redirects", "trust_env", "encoded", "get_client"),
}


def without_http_options(url: str, storage_options: Mapping[str, Any] | None) -> dict[str, Any]:
    """The options for a URL that is not HTTP. s3fs fails on an option that it does not know."""
    unknown = {*_HTTP_OPTIONS, "http", "https"} if url.startswith(("s3://", "s3a://")) else set()
    options = {name: value for name, value in (storage_options or {}).items() if name not in unknown}
    if session := options.get("client_kwargs"):
        options["client_kwargs"] = {name: value for name, value in session.items() if name not in unknown}
    return options


def http_options(url: str, storage_options: Mapping[str, Any]) -> dict[str, Any]:
    """The options for aiohttp that apply to this URL. A user name and password become a header."""
    given = {**storage_options, **storage_options.get(url.partition("://")[0].lower(), {})}
    session = given.get("client_kwargs") or {}
    options = {name: value for name, value in {**session, **given}.items() if name in _HTTP_OPTIONS}
    if options:
        headers = {**session.get("headers", {}), **given.get("headers", {})}
        options["headers"] = {name: str(value) for name, value in headers.items()}
    if isinstance(options.get("auth"), list | tuple):
        login = ":".join(map(str, options.pop("auth"))).encode()
        options["headers"]["Authorization"] = f"Basic {b64encode(login).decode()}"
    return options


def http_filesystem(url: str, storage_options: Mapping[str, Any]) -> Any:
    """fsspec's HTTP file system with the options that apply to it. Credentials go to `url`'s server only."""
    from yarl import URL

    named, options = URL(url), http_options(url, storage_options)
    if not options:
        return fsspec.filesystem("http")

    async def drop_credentials(request: Any, send: Any) -> Any:
        """After a redirect to another server, aiohttp would still send a header such as X-Api-Key."""
        is_upgrade = (named.port, request.url.port, request.url.host) == (80, 443, named.host)
        if request.url.origin() != named.origin() and not is_upgrade:
            for name in (*options["headers"], "Authorization", "Cookie"):
                request.headers.popall(name, None)
        return await send(request)

    session = {"middlewares": [drop_credentials], "trust_env": options.pop("trust_env", False)}
    return fsspec.filesystem("http", client_kwargs=session, skip_instance_cache=True, **options)
