"""Deciding whether a line that gave no row is a damaged row, or only a title or a comment."""

from __future__ import annotations

import re

from ccrawl_dask.formats.fields import Kind, field_of

_JSON_KEY = re.compile(r"""["']([\w -]{1,40})["']\s*:""")
_NUMBER = re.compile(r"^[0-9]+$")
# What a value of each field looks like, even if only its first characters are left.
_VALUES = {
    "url": re.compile(r"^\S*https?:|^ht{0,2}p?s?$"),
    "urlkey": re.compile(r"^\S*[\w:]\)/|^[a-z0-9-]+,[a-z0-9,:)-]*$"),
    "filename": re.compile(r"^(?=\S*$).*\w[/.]\w|^cr?a?w?l?[-dat/]*$"),
    "crawl": re.compile(r"CC-MAIN|^C[-CMAI]*$"),
    "digest": re.compile(r"^(?:sha1:)?[A-Z2-7]{8}"),
    "timestamp": re.compile(r"^[0-9][-0-9:. TZ+]*$"),
}
_WHOLE_VALUES = {"filename": re.compile(r"(?i)\.(?:gz|w?arc|zst)(?![.\w])"), "digest": re.compile(r"\w{32}")}


def is_damaged_json(line: str, whole_line: str, kind: Kind) -> bool:
    """Whether a line that is not valid JSON was a row. `whole_line` is a row of the same file."""
    line, whole_line = line.strip(" \t\r\n\0\ufeff"), whole_line.strip()
    if line.startswith(("#", "//")) or not line:
        return False
    fields = {named[0] for key in _JSON_KEY.findall(line) if (named := field_of(key, kind))}
    if line.startswith("{"):
        first_key = whole_line.partition(":")[0] + ":"
        return bool(fields) or first_key.startswith(line) or line.startswith(first_key)
    is_end_of_row = line.endswith('"}') and "{" not in line
    is_start_of_cdxj = not whole_line.startswith("{") and _VALUES["urlkey"].search(line)
    return bool(is_end_of_row or is_start_of_cdxj or fields & {*kind.required})


def is_damaged_row(
    cells: list[str], positions: dict[str, int], width: int, kind: Kind, example: str, lacks_end: bool
) -> bool:
    """Whether the cells of a CSV or CDX line are a row that was cut off, or two rows run together.

    `example` is a whole row of the same file. `lacks_end` says that the line is known not to be a whole row.
    """
    cells = [cell.strip() for cell in cells]
    if kind.is_list or not cells or cells[0].startswith("#"):
        return False
    present = sorted((at, field) for field, at in positions.items() if at < len(cells) and cells[at])
    first, field = present[0] if present else (0, "")
    starts_like_row = bool(_VALUES.get(field, _NUMBER).search(cells[first]))
    if len(cells) > width:
        # Counted from the end, this cell is where a second row would start.
        second_start = cells[len(cells) - width]
        pattern = _VALUES.get(field) if first == 0 else None
        numbers = [cells[positions[field]] for field in kind.required[1:]]
        is_shifted = any(cells[width:]) or not all(number[:1].isdigit() for number in numbers)
        return is_shifted and bool(re.search(pattern or r"[0-9]$", second_start)) and starts_like_row
    last_needed = max(positions[field] for field in kind.required)
    if lacks_end or len(cells) <= last_needed or (len(cells) < width and not any(cells[last_needed:])):
        is_end_of_row = cells[-1].endswith("arc.gz") and any(map(str.isdigit, cells))
        return starts_like_row or is_end_of_row
    if not starts_like_row or positions.get("filename") != len(cells) - 1 or "filename" not in kind.required:
        return False
    is_start_of_name = _VALUES["filename"].search(cells[-1]) if cells[-1] else cells[-2].isdigit()
    return bool(is_start_of_name) and cells[-1][:4] in example and ends_short(cells, positions, example)


def ends_short(cells: list[str], positions: dict[str, int], example: str) -> bool:
    """Whether the last cell is a filename or digest that lacks the ending which it has in `example`."""
    return any(
        positions.get(field) == len(cells) - 1 and whole.search(example) and not whole.search(cells[-1])
        for field, whole in _WHOLE_VALUES.items()
    )
