"""The keywords of `cc.search`, for editors and type checkers. `Selection` describes and validates them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

_Path: TypeAlias = str | PathLike[str]
_Texts: TypeAlias = str | Iterable[str]
_Date: TypeAlias = str | int | date


class SearchKeywords(TypedDict, total=False):
    match: Literal["exact", "prefix", "host", "domain"] | None
    unmatched: _Path | None
    input: _Path | Iterable[_Path] | None

    status: int | str | Iterable[int | str] | None
    mime: _Texts | None
    lang: _Texts | None
    main_lang: bool | _Texts | None
    from_: _Date | None
    to: _Date | None
    url_contains: _Texts | None
    url_not_contains: _Texts | None
    domain: _Texts | None
    host: _Texts | None
    tld: _Texts | None
    subset: _Texts | None
    hosts_file: _Path | None
    domains_file: _Path | None
    sample: float | None

    missing_from: _Path | None
    at: _Date | None
    not_after: bool
    latest_only: bool
    per: Literal["url", "urlkey"]
    dedup: bool
    max_buffer: int | str
    limit: int | str | None
