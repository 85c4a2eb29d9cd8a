"""`keep_columns`: the input's own columns, which are carried beside ours with their types."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.fields import LOCATIONS, bare_name, field_of
from ccrawl_dask.formats.values import as_text
from ccrawl_dask.options import words
from ccrawl_dask.schema import DOCUMENTS, KEPT, METADATA, RECORDS, SKIPPED, TEXT, to_frame

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

_OURS = [*RECORDS.names, *DOCUMENTS.names, *METADATA.names, *SKIPPED.names]
# A name goes into headers and cards, where it must stay one cell of text.
_PLAIN_NAME = re.compile(r"\w[\w .:/()%-]*")
# A leading zero, or more digits than a number holds, marks an identifier.
_TEXT_TYPES = {
    pa.int64(): "^-?(0|[1-9][0-9]{0,17}|[1-8][0-9]{18})$",
    pa.float64(): r"^-?(((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?|inf)$",
    pa.bool_(): "^(?i:true|false)$",
}


def kept_names(keep_columns: Any, also_ours: Iterable[str] = ()) -> dict[str, str]:
    """Check the option's names, and give for each kept column its name in the input.

    >>> kept_names(["id,score", "old_language=language"])
    {'id': 'id', 'score': 'score', 'old_language': 'language'}
    """
    if isinstance(keep_columns, list | tuple) and not keep_columns:
        return {}
    try:
        given = words(keep_columns) or ()
    except ValueError as error:
        raise UsageError(f"keep_columns: {error}") from None
    taken, kept = {bare_name(name): name for name in (*_OURS, *also_ours)}, dict[str, str]()
    for word in dict.fromkeys(given):
        name, _, source = (part.strip() for part in word.partition("="))
        source = source or name
        remedy = f"Keep it under another name, as in source_{bare_name(source)}={source}"
        if not name:
            raise UsageError("keep_columns: a name is empty")
        if not _PLAIN_NAME.fullmatch(name):
            raise UsageError(f"keep_columns: {name!r} cannot be the name of a column. {remedy}")
        if ours := taken.get(bare_name(name)) or (field_of(name, LOCATIONS) or [""])[0]:
            other = "another kept column" if ours in kept else "our column"
            raise UsageError(f"keep_columns: {name} clashes with {other} {ours}. {remedy}, or leave it out")
        kept[name], taken[bare_name(name)] = source, name
    return kept


def position_of(source: str, names: Sequence[str]) -> int | None:
    """Where a column is among these. As for our own, case and punctuation count only if two columns differ in them."""
    alike = [at for at, name in enumerate(names) if bare_name(name) == bare_name(source)]
    return next((at for at in alike if names[at] == source), alike[0] if alike else None)


def find_kept(kept: Iterable[tuple[str, str]], names: Sequence[str], place: str) -> dict[str, int]:
    """The position of each kept column among an input's columns. Raises if it lacks one."""
    positions = {}
    for name, source in kept:
        if (at := position_of(source, names)) is None:
            listed = ", ".join(map(str.strip, names[:40])) if names else "no header that names any"
            raise UsageError(f"{place} has no column {source}; it has {listed}")
        positions[name] = at
    return positions


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type that a kept column is carried in. Only the layout of its values may differ."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return TEXT
    return pa.float32() if pa.types.is_float16(kind) else kind


def from_cells(cells: pa.Array, kind: pa.DataType | None = None, decimal_mark: str = ".") -> pa.Array:
    """A column of a format with no types, such as CSV, as `kind`: by default the first type that fits every cell."""
    values = pc.replace_substring(as_text(cells), decimal_mark, ".")
    if kind is None and values.null_count < len(values):
        matches = partial(pc.match_substring_regex, values)
        kind = next((one for one, shape in _TEXT_TYPES.items() if not matches(shape).false_count), TEXT)
    if kind == TEXT:
        return pc.if_else(pc.equal(cells, ""), None, cells)
    return values.cast(kind) if kind else pa.nulls(len(cells))


def common_type(source: str, kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The type that holds a column's values from all parts of an input."""
    distinct = list(dict.fromkeys(kinds))
    try:
        schemas = [pa.schema({source: kind}) for kind in (pa.null(), *distinct)]
        kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        if any(map(pa.types.is_nested, distinct)):
            raise UsageError(
                f"the column {source} has several types: {', '.join(map(str, distinct))}"
            ) from None
        return TEXT
    return TEXT if pa.types.is_null(kind) else kind


def marked_as_kept(frame: dd.DataFrame | pd.DataFrame) -> list[str]:
    """The columns that an earlier step was asked to keep, as far as the frame still has them."""
    import dask.dataframe as dd

    known = dd.utils.make_meta(frame) if isinstance(frame, dd.DataFrame) else frame
    return [name for name in getattr(known, "attrs", {}).get(KEPT, ()) if name in frame.columns]


def with_kept(frame: Any, kept: Mapping[str, str], place: str) -> tuple[Any, list[pa.Field]]:
    """A Dask or pandas frame with the kept columns under their own names, and the fields that hold them."""
    import pandas as pd
    from dask.dataframe.utils import make_meta

    # The values of a Dask frame are not known yet, so a column of Python objects is taken for text.
    known = frame if isinstance(frame, pd.DataFrame) else make_meta(frame)
    columns, fields = {}, []
    for name, at in find_kept(kept.items(), list(map(str, frame.columns)), place).items():
        try:
            values = pa.array(known.iloc[:, at], from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise UsageError(f"the column {kept[name]} of {place} has no one type: {error}") from None
        fields.append(pa.field(name, common_type(kept[name], [plain_type(values.type)])))
        if known is frame:
            columns[name] = to_frame(pa.table({name: values.cast(fields[-1].type)}), kept=[name])[name].array
        else:
            columns[name] = frame[frame.columns[at]]
    return (frame.assign(**columns) if columns else frame), fields
