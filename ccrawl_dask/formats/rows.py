"""Checking parsed cells and making rows of them. Every format does so here, so all have the same rules."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.formats.fields import LOCATIONS, SAVED_CAPTURES, Kind, field_of
from ccrawl_dask.formats.keep_columns import from_cells, plain_type
from ccrawl_dask.formats.values import Problems, as_digest, as_integer, as_text, as_timestamp
from ccrawl_dask.schema import CAPTURES, INPUT_URL, TEXT
from ccrawl_dask.spellings import counted
from ccrawl_dask.urlkey import urlkey_or_none

URL_LINES = pa.schema([("line", pa.int64()), INPUT_URL])

# A WARC file is about 1 GB, and Common Crawl's own index keeps lengths in 32 bits.
MAX_OFFSET = 2**40
MAX_LENGTH = 2**31 - 1
_RANGES = {"offset": (0, MAX_OFFSET), "length": (1, MAX_LENGTH), "status": (-1, 999)}
_CRAWL_FOLDER = "crawl-data/CC-MAIN-0000-00/"
_CRAWL = r"(?:^|/)(?P<crawl>CC-MAIN-[0-9]{4}(?:-[0-9]{2}|-[0-9]{4})?)/"


@dataclass(frozen=True)
class Place:
    """Where a block starts, for messages. `unit` is "line", "row" or "item"."""

    name: str
    first: int = 1
    unit: str = "line"

    def at(self, index: int) -> str:
        return f"{self.name}, {self.unit} {self.first + index}"


@dataclass(frozen=True)
class Cells:
    """Unchecked columns by field name, with the line of each row and the lines that gave no row.

    Lines are counted from 0 at the start of the block.
    """

    columns: dict[str, pa.Array]
    lines: np.ndarray
    notes: Sequence[int] = ()
    damaged: Sequence[int] = ()
    # The kept columns that are text only because their format has no types, each with its decimal mark.
    untyped: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Skipped:
    """How many lines gave no row, how many of those are damaged rows, and where the first of each is."""

    lines: int = 0
    first: str = ""
    damaged: int = 0
    first_damaged: str = ""

    def __add__(self, later: Skipped) -> Skipped:
        first, first_damaged = self.first or later.first, self.first_damaged or later.first_damaged
        return Skipped(self.lines + later.lines, first, self.damaged + later.damaged, first_damaged)

    def figures(self) -> dict[str, int]:
        """For a command's report."""
        return {"skipped_lines": self.lines, "damaged_lines": self.damaged}

    def refuse_damage(self) -> None:
        """What `--strict` does."""
        if self.damaged:
            lines = counted(self.damaged, "cut-off or damaged line")
            raise CcrawlError(f"strict: the input has {lines}. The first is {self.first_damaged}")

    def describe(self, kind: Kind) -> str:
        """The text of the warning."""
        what = f"line that is not a {kind.noun}" if self.lines == 1 else f"lines that are not {kind.noun}s"
        damage = f". Cut off or damaged: {self.damaged:,} (first: {self.first_damaged})"
        return f"Skipped {self.lines:,} {what} (first: {self.first}){damage if self.damaged else ''}"


class ParsedLines(NamedTuple):
    """What some lines of an input gave."""

    table: pa.Table
    skipped: Skipped


def fields_needed(kind: Kind, wanted: Collection[str]) -> set[str]:
    """The fields to parse in order to give the columns `wanted`."""
    return {*wanted, *kind.required, *(["filename"] if "crawl" in wanted else [])}


def check_rows(cells: Cells, kind: Kind, place: Place, schema: pa.Schema) -> ParsedLines:
    """The columns of `schema` for each row of this kind. A row with an unusable value is an error.

    A kept column of the type null is given in the type that these rows have, or is left out if they lack it.
    """
    count, kept = len(cells.lines), [name for name, _ in kind.kept if name in schema.names]
    needed = fields_needed(kind, schema.names) - {*kept}
    columns = dict.fromkeys(needed, pa.nulls(count, TEXT))
    problems: dict[str, Problems] = {field: {} for field in (*needed, *kind.strict)}
    for field in needed & cells.columns.keys():
        try:
            columns[field], problems[field] = convert(field, cells.columns[field])
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise UsageError(f"{place.name}: the column for {field} cannot be read: {error}") from None

    if kind.is_list:
        columns.update(line=pa.array(cells.lines + place.first), input_url=columns["url"].fill_null(""))
        keep = np.ones(count, bool)
    else:
        keep = _meant_as_rows(cells, columns, problems, kind)
        _refuse_other_header(cells, keep, kind, place)
        _refuse_bad_values(columns, problems, keep, kind, place, cells.lines)
    if "crawl" in schema.names and columns["crawl"].null_count:
        columns["crawl"] = pc.coalesce(columns["crawl"], _crawls_of(columns["filename"]))
    if "urlkey" in schema.names and kind.noun != LOCATIONS.noun:
        columns["urlkey"] = fill_urlkeys(columns["urlkey"], columns["url"])

    rows = {}
    for name, wanted in zip(schema.names, schema.types, strict=True):
        column = cells.columns.get(name) if name in kept else columns[name]
        if column is not None:
            column = column if keep.all() else column.filter(keep)
            rows[name] = _typed(
                column, wanted, (cells.untyped or {}).get(name), f"{place.name}: the column {name}"
            )
        elif not pa.types.is_null(wanted):
            rows[name] = pa.nulls(keep.sum(), wanted)
    table, lines = pa.table(rows), [*cells.notes, *cells.damaged, *cells.lines[~keep]]
    if not lines:
        return ParsedLines(table, Skipped())
    first_damaged = f"{place.name} {place.unit} {place.first + cells.damaged[0]}" if cells.damaged else ""
    skipped = Skipped(len(lines), place.at(min(lines)), len(cells.damaged), first_damaged)
    return ParsedLines(table, skipped)


def _typed(column: pa.Array, wanted: pa.DataType, decimal_mark: str | None, place: str) -> pa.Array:
    kind = None if pa.types.is_null(wanted) else wanted
    try:
        if decimal_mark:
            return from_cells(column, kind, decimal_mark)
        return column.cast(kind or plain_type(column.type))
    except pa.ArrowException as error:
        raise UsageError(f"{place} cannot be read as {wanted}: {error}") from None


def convert(field: str, column: pa.Array) -> tuple[pa.Array, Problems]:
    """One field's values in their standard form, and what is wrong with each that cannot be read."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if field == "timestamp":
        return as_timestamp(column)
    if field not in _RANGES:
        return as_digest(column) if field == "digest" else as_text(column), {}
    numbers, problems = as_integer(column, *_RANGES[field])
    if field == "status":  # the columnar index writes -1 for "unknown"
        numbers = pc.if_else(pc.less(numbers, 0), None, numbers)
    return numbers.cast(CAPTURES.field(field).type), problems


def _meant_as_rows(
    cells: Cells, columns: dict[str, pa.Array], problems: dict[str, Problems], kind: Kind
) -> np.ndarray:
    """Which lines have a filename or URL and a value with digits, unlike a note, a total or a header."""
    name, *numbers = kind.required
    numeric = np.logical_or.reduce([np.asarray(columns[field].is_valid()) for field in numbers])
    for field in numbers:
        for row in problems[field]:
            numeric[row] |= any(character.isdigit() for character in str(cells.columns[field][row]))
    if kind.noun == SAVED_CAPTURES.noun and not numeric.all():
        numeric |= pc.match_substring(columns[name], "://").fill_null(False).to_numpy(zero_copy_only=False)
    return np.asarray(columns[name].is_valid()) & numeric


def _refuse_other_header(cells: Cells, keep: np.ndarray, kind: Kind, place: Place) -> None:
    """Joined files repeat their header. If its columns are in another order, later rows would be misread."""
    skipped = np.flatnonzero(~keep)
    if not len(skipped) or kind.lacking(cells.columns):
        return
    columns = [cells.columns[field].take(skipped).to_pylist() for field in kind.required]
    for row, *names in zip(skipped, *columns, strict=True):
        found = [field_of(name, kind) if isinstance(name, str) else None for name in names]
        fields = tuple(named[0] for named in found if named)
        if len(fields) == len(names) and fields != kind.required:
            raise UsageError(
                f"{place.at(cells.lines[row])}: a second header has its columns in another order; "
                "give each table as a file of its own"
            )


def _refuse_bad_values(
    columns: dict[str, pa.Array],
    problems: dict[str, Problems],
    keep: np.ndarray,
    kind: Kind,
    place: Place,
    lines: np.ndarray,
) -> None:
    bad = [
        (row, f"{field} {problem}")
        for field in kind.strict
        for row, problem in problems[field].items()
        if keep[row]
    ]
    for field in kind.required:
        lacking = np.flatnonzero(keep & np.asarray(columns[field].is_null()))
        bad += [(row, f"{field} is missing") for row in lacking[:1]]
    if bad:
        row, problem = min(bad, key=lambda found: found[0])
        raise UsageError(f"{place.at(lines[row])}: {problem}")


def _crawls_of(filenames: pa.Array) -> pa.Array:
    # A regular expression costs a microsecond a row, so where possible it runs on the few distinct folders.
    if not pc.starts_with(filenames, "crawl-data/CC-MAIN-").false_count:
        filenames = pc.utf8_slice_codeunits(filenames, 0, len(_CRAWL_FOLDER) + 2)
    distinct = filenames.dictionary_encode()
    return pc.struct_field(pc.extract_regex(distinct.dictionary, _CRAWL), "crawl").take(distinct.indices)


def fill_urlkeys(keys: pa.Array, urls: pa.Array) -> pa.Array:
    """`keys`, with each null replaced by the key of that row's URL, if it has one."""
    if not keys.null_count:
        return keys
    lacking = keys.is_null()
    distinct = urls.filter(lacking).dictionary_encode()
    made = pa.array([urlkey_or_none(url) for url in distinct.dictionary.to_pylist()], TEXT)
    return pc.replace_with_mask(keys, lacking, made.take(distinct.indices))
