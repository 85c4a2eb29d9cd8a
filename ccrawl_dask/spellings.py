"""Sizes, counts, durations and dates as people write them. Dask and pandas parse them.

Both guess where text could mean two things, so such text is refused first: pandas reads `01/02/2024` as January,
and Dask reads `1.5` as one byte.
"""

from __future__ import annotations

import re
import reprlib
from datetime import date

from ccrawl_dask.errors import UsageError

_MAX_SIZE = 2**62
_LONGEST_DATE = 100
_DATE_EXAMPLES = "2024, 2024-03, 2024-03-01, 2024-03-01T12:00:00Z or 20240301120000"
YEARS = range(1900, 3000)


def parse_size(value: str | int | float) -> int:
    """A number of bytes. `k` and `kB` are 1,000 and `KiB` is 1,024.

    >>> parse_size("1.5 KiB"), parse_size("64k"), parse_size("1_000")
    (1536, 64000, 1000)
    """
    from dask.utils import parse_bytes

    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", str(value).strip())
    try:
        if not text[:1].isdigit():
            raise ValueError
        size = int(parse_bytes(text))
    except (ValueError, OverflowError):
        cause = "it is negative" if text.startswith("-") else "write it like 1MiB, 64 kB or 1000000"
        raise UsageError(f"{reprlib.repr(value)} is not a size: {cause}") from None
    if re.fullmatch(r"\d+\.(?:\d*[1-9]\d*|000) *[Bb]?", text):
        raise UsageError(f"{value!r} is not a whole number of bytes: add a unit, or leave out the point")
    if size > _MAX_SIZE:
        raise UsageError(f"{reprlib.repr(value)} is too large to be a size")
    return size


def counted(number: int, noun: str) -> str:
    """The number with its noun, which is given in the singular.

    >>> counted(1, "part"), counted(1200, "input document")
    ('1 part', '1,200 input documents')
    """
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def format_size(size: float) -> str:
    """A number of bytes for people to read.

    >>> format_size(512), format_size(1536)
    ('512 B', '1.5 KiB')
    """
    if abs(size) < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB", "PiB"):  # noqa: B007
        size /= 1024
        if round(abs(size), 1) < 1024:
            break
    return f"{size:.1f} {unit}"


# Follows an estimated duration.
TIME_LEAVES_OUT = "to download, not counting conversion, slow replies or retries"


def format_duration(seconds: float) -> str:
    """A time in the largest unit of which it has at least two.

    >>> format_duration(200_000)
    '2.3 days'
    """
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s"


def parse_date(value: str | int | date, end: bool = False) -> str:
    """The 14 digits, in UTC, of the first second of the period named, or of its last second with `end`.

    >>> parse_date("1 March 2024"), parse_date("2024-02", end=True)
    ('20240301000000', '20240229235959')
    """
    import pandas as pd

    try:
        text = _unambiguous(value)
        if re.fullmatch("1[0-8][0-9]{8}(?:[0-9]{3})?", text):  # Unix time: no crawl dates from before 1900
            text = pd.Timestamp(int(text[:10]), unit="s").isoformat()
        try:
            moment, period = pd.Timestamp(text), pd.Period(text)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{error}; write it like {_DATE_EXAMPLES}") from None
        if moment.date() != period.start_time.date():  # pandas took the missing day from the clock
            raise ValueError("a time needs a year, a month and a day")
        if moment.year not in YEARS:
            raise ValueError(f"the year would be {moment.year}")
    except ValueError as error:
        raise UsageError(f"{reprlib.repr(str(value))} is not a date: {error}") from None
    if end:
        moment += period.end_time - period.start_time
    return f"{moment.tz_convert('UTC') if moment.tz else moment:%Y%m%d%H%M%S}"


def _unambiguous(value: object) -> str:
    """A date as text that pandas will not misread."""
    if isinstance(value, float):  # YAML reads 2024.10 as 2024.1, which would be January
        raise ValueError("it was read as a fraction; write it like 2024-10, or put it in quotes")
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if len(text) > _LONGEST_DATE or not re.search("[0-9]{4}", re.sub(r"[0-9]+:[-+:.0-9]+", "", text)):
        raise ValueError(f"it needs a year of four digits; write it like {_DATE_EXAMPLES}")
    if numbers := re.search(r"(?<![-/.:0-9])([0-9]{1,2})[-/., ]+([0-9]{1,2})[-/., ]+([0-9]{4})", text):
        first, second, year = map(int, numbers.groups())
        if first != second and max(first, second) <= 12:
            raise ValueError(
                "it is ambiguous, since the day or the month could come first; "
                f"write {year}-{second:02}-{first:02} or {year}-{first:02}-{second:02}"
            )
    # The start of an index's timestamp, at the lengths that pandas does not know.
    text = re.sub(r"^([0-9]{4})\.?([0-9]{2})$", r"\1-\2", text)
    text = re.sub(r"^((?:19|2[0-9])[0-9]{6})([0-9]{2})$", r"\1T\2", text)
    # dateutil takes UTC+2 for two hours behind UTC.
    return re.sub(r"(?i)(?:UTC|GMT)(?=[-+])", "", text)


def parse_bandwidth(value: object) -> int:
    """Bytes a second, from a size with or without "/s", or from bits as in "100Mbit" and "1 Gbps".

    >>> parse_bandwidth("100 Mbit/s"), parse_bandwidth("25MB/s")
    (12500000, 25000000)
    """
    text = str(value).strip().removesuffix("/s")
    bits = next((ending for ending in ("bits", "bit", "bps") if text.endswith(ending)), None)
    speed = parse_size(text.removesuffix(bits) + "B") // 8 if bits else parse_size(text.removesuffix("ps"))
    if speed < 1:
        raise UsageError(f"bandwidth {value!r} is too small: give bytes per second, such as 25MB or 200Mbit")
    return speed
