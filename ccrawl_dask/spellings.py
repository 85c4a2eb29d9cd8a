"""Sizes, counts, durations and dates as people write them. Text that could mean two things is refused.

The usual libraries guess instead: dateutil reads `01/02/2024` as January and `UTC+2` as two hours behind UTC,
and Dask's `parse_bytes` reads `1.5` as one byte.
"""

from __future__ import annotations

import calendar
import numbers
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from ccrawl_dask.errors import UsageError

# Far longer than any real size or date. The limit keeps the regular expressions quick on any text.
_MAX_CHARACTERS = 100
_MAX_SIZE = 2**62

_SIZE = re.compile(
    r"\+?(?P<number>[0-9.,][0-9_.,' ]*(?:e[+-]?[0-9]{1,2})?)"
    r" ?(?:(?P<prefix>[kmgtp])(?P<binary>i)?)?(?:b|bytes?)?"
)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+(?:\.[0-9]+)?")
_DECIMAL = re.compile(r"(?:[0-9]+(?:_[0-9]+)*(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]+)?")


def parse_size(value: str | int | float) -> int:
    """A number of bytes. As in Dask, `k` and `kB` are 1,000 and `KiB` is 1,024.

    >>> parse_size("1.5 KiB"), parse_size("64k"), parse_size("1_000")
    (1536, 64000, 1000)
    """
    text = _tidy(value)
    match = _SIZE.fullmatch(text)
    number = match["number"].strip() if match else ""
    if _GROUPED.fullmatch(number):
        number = re.sub("[,' ]", "", number)
    if not match or not _DECIMAL.fullmatch(number):
        cause = "it is negative" if text.startswith("-") else "write it like 1MiB, 64 kB or 1000000"
        raise UsageError(f"{_shown(value)} is not a size: {cause}")
    size = Decimal(number.replace(",", "."))
    if match["prefix"]:
        size *= (1024 if match["binary"] else 1000) ** ("kmgtp".index(match["prefix"]) + 1)
    elif size != int(size) or re.fullmatch(r"[1-9][0-9]{0,2}\.000", match["number"].strip()):
        raise UsageError(
            f"{_shown(value)} is not a whole number of bytes: add a unit, or leave out the point"
        )
    if size > _MAX_SIZE:
        raise UsageError(f"{_shown(value)} is too large to be a size")
    return int(size)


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


# Spelled out because `calendar.month_name` follows the locale.
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_WEEKDAY = re.compile(r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? ")
_TIME = re.compile(
    r"(?P<day>.+?)(?:t|_|,? (?:at )?)"
    r"(?P<clock>[0-9]{1,2}(?::[0-9]{2}){1,2}|(?<=t)(?:[0-9]{2}){1,3}|[0-9]{1,2}(?= ?[ap]m))"
    r"(?P<fraction>[.,][0-9]+)? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<hours>[0-9]{1,2}?)(?::?(?P<minutes>[0-5][0-9]))?)?"
)
YEARS = range(1900, 3000)


def parse_date(value: str | int | date, end: bool = False) -> str:
    """The 14 digits, in UTC, of the first second of the period named, or of its last second with `end`.

    >>> parse_date("1 March 2024"), parse_date("2024-02", end=True)
    ('20240301000000', '20240229235959')
    """
    try:
        if isinstance(value, float):  # YAML reads 2024.10 as 2024.1, which would be January
            raise ValueError("it was read as a fraction; write it like 2024-10, or put it in quotes")
        fields, shift = _fields(_tidy(value.isoformat() if isinstance(value, date) else value))
        if fields[0] not in YEARS:
            raise ValueError(f"the year would be {fields[0]}")
        year, month, day, hour, minute, second = fields + [0, 1, 1, 0, 0, 0][len(fields) :]
        moment = datetime(year, month, day, hour, minute, second)
        if end:
            month = month if len(fields) > 1 else 12
            last = [year, month, calendar.monthrange(year, month)[1], 23, 59, 59]
            year, month, day, hour, minute, second = fields + last[len(fields) :]
            moment = datetime(year, month, day, hour, minute, second)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{_shown(value)} is not a date: {error}") from None
    return f"{moment - shift:%Y%m%d%H%M%S}"


def _fields(text: str) -> tuple[list[int], timedelta]:
    """The year and as many of the fields after it as `text` gives, and its offset from UTC."""
    match = _TIME.fullmatch(text)
    if not match:
        return _day_fields(text), timedelta()
    fields = _day_fields(match["day"])
    if len(fields) != 3:
        raise ValueError("a time needs a year, a month and a day before it")
    clock = [int(digits) for digits in re.findall("[0-9]{1,2}", match["clock"])]
    if match["fraction"] and len(clock) < 3:
        raise ValueError("only seconds can have a fraction")
    if match["half"]:
        if not 1 <= clock[0] <= 12:
            raise ValueError(f"there is no {clock[0]} {match['half']}")
        clock[0] = clock[0] % 12 + (12 if match["half"] == "pm" else 0)
    shift = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    if shift > timedelta(hours=14):
        raise ValueError("no time zone is that far from UTC")
    return fields + clock, -shift if match["sign"] == "-" else shift


def _day_fields(text: str) -> list[int]:
    if re.fullmatch("1[0-8][0-9]{8}(?:[0-9]{3})?", text):  # Unix time: no crawl dates from before 1900
        return list(datetime.fromtimestamp(int(text[:10]), UTC).timetuple()[:6])
    if re.fullmatch("[0-9]{4}(?:[0-9]{2}){0,5}", text):
        return [int(text[:4]), *(int(pair) for pair in re.findall("..", text[4:]))]
    text = re.sub(r"(?<=[0-9])(?:st|nd|rd|th)\b(?: of)?", "", _WEEKDAY.sub("", text))
    words = re.findall(r"[0-9]+|[a-z]+|[^-/., 年月日]", text) if text[:1].isalnum() else []
    shape = "".join(_word_shape(word) for word in words)
    values = {
        kind: _MONTHS.get(word) or int(word) for kind, word in zip(shape, words, strict=True) if kind != "?"
    }
    if shape in ("Y", "Yn", "Ynn"):
        return [int(word) for word in words]
    if shape in ("MY", "YM"):
        return [values["Y"], values["M"]]
    if shape in ("nMY", "MnY", "YMn"):
        return [values["Y"], values["M"], values["n"]]
    if shape == "nY":
        return [values["Y"], values["n"]]
    if shape == "nnY":
        first, second, year = (int(word) for word in words)
        if first != second and 1 <= min(first, second) <= max(first, second) <= 12:
            raise ValueError(
                "it is ambiguous, since the day or the month could come first; "
                f"write {year}-{second:02}-{first:02} or {year}-{first:02}-{second:02}"
            )
        return [year, min(first, second), max(first, second)]
    if shape in ("nnn", "nMn", "Mnn", "Mn"):
        raise ValueError("it is ambiguous without a year of four digits")
    raise ValueError("write it like 2024, 2024-03, 2024-03-01, 2024-03-01T12:00:00Z or 20240301120000")


def _word_shape(word: str) -> str:
    if word in _MONTHS:
        return "M"
    if word.isascii() and word.isdigit():
        return {1: "n", 2: "n", 4: "Y"}.get(len(word), "?")
    return "?"


def _tidy(value: object) -> str:
    """The value in lower case with single spaces, or "" if it cannot be a size or a date."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return ""
    if isinstance(value, int) and abs(value) > 10**_MAX_CHARACTERS:
        return ""
    text = str(value)
    return " ".join(text.lower().split()) if len(text) <= _MAX_CHARACTERS else ""


def _shown(value: object) -> str:
    if isinstance(value, int) and abs(value) > 10**_MAX_CHARACTERS:
        return "that number"
    return repr(str(value)[:_MAX_CHARACTERS])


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
