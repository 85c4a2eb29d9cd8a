"""Columns as they were saved, turned into text, whole numbers and timestamps.

Each function tries the whole column at once, and looks at single values only where that fails.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.schema import TEXT, bounds_and_bytes
from ccrawl_dask.spellings import YEARS, parse_date

# What is wrong with a value, by its row.
Problems = dict[int, str]

# Not "nan", which is the language code of Min Nan.
_MISSING = ["", "-", "NULL", "null", "None", "NaN", "NaT", "NA", "N/A", "n/a", "#N/A", "<NA>", "\\N"]
_BLANKS = " \t\r\n\u00a0\u202f\u200b\ufeff"
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'’_ \u00a0\u202f])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,]0+)?")
_NUMBER = re.compile(r"[+-]?[0-9]{1,30}(?:[.,][0-9]{0,30})?(?:[eE][+-]?[0-9]{1,3})?")
# Where ISO 8601 has a separator that the 14 digits do not.
_SEPARATORS = {4: "-", 7: "-", 10: " ", 13: ":", 16: ":"}


def as_text(column: pa.Array) -> pa.Array:
    """Trimmed text, with null for every way of writing "no value"."""
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
    column = column.cast(TEXT)
    if column.null_count == len(column):
        return column
    if _may_be_padded(column):
        column = pc.utf8_trim(column, _BLANKS)
    if pc.min(pc.binary_length(column)).as_py() <= max(map(len, _MISSING)):
        missing = pc.is_in(column, pa.array(_MISSING, TEXT))
        if missing.true_count:
            column = pc.if_else(missing, pa.scalar(None, TEXT), column)
    return column


def _may_be_padded(column: pa.Array) -> bool:
    """Whether a value starts or ends with anything but visible ASCII. This check is cheaper than trimming."""
    bounds, data = bounds_and_bytes(column)
    filled = bounds[1:] > bounds[:-1]
    if not filled.any():
        return False
    signed = np.frombuffer(data, np.int8)
    return bool(min(signed[bounds[:-1][filled]].min(), signed[bounds[1:][filled] - 1].min()) <= ord(" "))


def as_digest(column: pa.Array) -> pa.Array:
    """Digests without the `sha1:` that WARC headers put before them."""
    column = as_text(column)
    if (pc.max(pc.binary_length(column)).as_py() or 0) == 32 == pc.min(pc.binary_length(column)).as_py():
        return column
    return as_text(pc.replace_substring_regex(column, "^(?i:sha-?1):", ""))


def as_integer(column: pa.Array, low: int, high: int) -> tuple[pa.Array, Problems]:
    """Whole numbers from `low` to `high`, with null and a problem for any other value."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    elif not pa.types.is_integer(column.type):
        column = as_text(column)
    exact_to = 2**24 if column.type == pa.float32() else high
    with suppress(pa.ArrowInvalid):
        numbers = _plain_integers(column)
        least, most = (value.as_py() for value in pc.min_max(numbers).values())
        if least is None or low <= least <= most <= min(high, exact_to):
            return numbers, {}

    def read(value: object) -> int:
        number = _integer(str(value))
        if number < 0 and number < low:
            raise ValueError(f"{_shown(value)} is negative")
        if not low <= number <= high:
            raise ValueError(f"{_shown(value)} is absurd: it must be from {max(low, 0)} to {high:,}")
        if number > exact_to:
            raise ValueError(f"{_shown(value)} was rounded to a 32-bit float; export it as an integer")
        return number

    return _one_by_one(column, read, pa.int64())


def _plain_integers(column: pa.Array) -> pa.Array:
    if column.type == TEXT and pc.ascii_is_decimal(column).false_count:
        column = pc.replace_substring_regex(column, r"\.00?$", "")
        if pc.ascii_is_decimal(column).false_count:  # the cast would take hexadecimal
            raise pa.ArrowInvalid("not digits")
    return column.cast(pa.int64())


def _integer(text: str) -> int:
    text = unicodedata.normalize("NFKC", _unwrapped(text))
    grouped = _GROUPED.fullmatch(text)
    if grouped and grouped[1] == "." and text.count(".") == 1 and "," not in text:
        raise ValueError(f"{_shown(text)} is ambiguous: a fraction, or thousands; write plain digits")
    if grouped:
        text = text.replace(grouped[1], "")
    if not _NUMBER.fullmatch(text):
        cause = "absurd" if text.isascii() and text.isdigit() else "not a number"
        raise ValueError(f"{_shown(text)} is {cause}")
    number = Decimal(text.replace(",", "."))
    if int(number.as_tuple().exponent) > 0:
        raise ValueError(
            f"{_shown(text)} was rounded, as spreadsheets do to long numbers; export it with all its digits"
        )
    if number != int(number):
        raise ValueError(f"{_shown(text)} is fractional, not a whole number")
    return int(number)


def _unwrapped(text: str) -> str:
    """Remove the `="..."` or `'` that makes a spreadsheet keep a number as text."""
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text.removeprefix("'")


def as_timestamp(column: pa.Array) -> tuple[pa.Array, Problems]:
    """14 digits in UTC, with null and a problem for what is not a date. No zone means UTC."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        column = _digits(column)
    elif pa.types.is_floating(column.type) and column.type != pa.float32():
        with suppress(pa.ArrowInvalid):
            column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())
    column = as_text(column)
    if times_of(column) is not None:
        return column, {}
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            digits = _digits(column.cast(pa.timestamp("us", zone)))
            if times_of(digits) is not None:
                return digits, {}
    return _one_by_one(column, _timestamp, TEXT)


def _timestamp(text: str) -> str:
    if _NUMBER.fullmatch(_unwrapped(text)) or _GROUPED.fullmatch(text):
        text = str(_integer(text))
    return parse_date(_unwrapped(text))


def _digits(times: pa.Array) -> pa.Array:
    """Times as 14 digits. Arrow's cast to text is several times faster than its `strftime`."""
    text = times.cast(pa.timestamp("s"), safe=False).cast(TEXT)
    for at in reversed(_SEPARATORS):
        text = pc.binary_replace_slice(text, at, at + 1, "")
    return text


def times_of(column: pa.Array, years: range = YEARS) -> pa.Array | None:
    """Timestamps of 14 digits as Arrow times, or None unless every one is a real time in these years."""
    if pc.equal(pc.binary_length(column), 14).false_count or pc.ascii_is_decimal(column).false_count:
        return None
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.timestamp("s"))
    numbers = column.cast(pa.int64())
    first, last = pc.min_max(numbers).as_py().values()
    if first // 10**10 not in years or last // 10**10 not in years:
        return None
    dates, clocks = np.divmod(numbers.fill_null(first).to_numpy(), 10**6)
    # There are few distinct dates, so only those are parsed.
    distinct = pa.array(dates).dictionary_encode()
    try:
        days = [date(n // 10_000, n // 100 % 100, n % 100) for n in distinct.dictionary.to_pylist()]
    except ValueError:
        return None
    clocks = clocks.astype(np.int32)
    hours, minutes, seconds = clocks // 10_000, clocks // 100 % 100, clocks % 100
    if hours.max() > 23 or minutes.max() > 59 or seconds.max() > 59:
        return None
    midnights = pa.array(days).cast(pa.timestamp("s")).to_numpy()[distinct.indices.to_numpy()]
    nulls = np.asarray(column.is_null()) if column.null_count else None
    return pa.array(midnights + (hours * 3600 + minutes * 60 + seconds), mask=nulls)


def _one_by_one(column: pa.Array, read: Callable, result: pa.DataType) -> tuple[pa.Array, Problems]:
    values, problems = [], {}
    for row, value in enumerate(column.to_pylist()):
        try:
            values.append(None if value is None or value == "nan" else read(value))
        except ValueError as error:
            values.append(None)
            problems[row] = str(error)
    return pa.array(values, result), problems


def _shown(value: object) -> str:
    return repr(str(value)[:60])
