"""The record of each written part, in `.state/done/`, and the check that its files still match that record."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter

from ccrawl_dask.dataset.folder import (
    DATA,
    DONE,
    FRAGMENTS,
    PLAN,
    RECORDS,
    REPORT,
    SKIPPED,
    Folder,
    data_name,
    part_name,
    part_number,
    warc_name,
)
from ccrawl_dask.dataset.manifest import Manifest, parsed
from ccrawl_dask.dataset.totals import Totals
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.spellings import counted

# The keys of the two files of a part's kept records, among the sizes in its result.
WARC_SIZE, INDEX_SIZE = "records", "records_index"


@dataclass(frozen=True)
class PartResult:
    """What one assembled part holds."""

    number: int
    # False while its rows may still change, because a temporary failure has yet to be retried.
    final: bool
    documents: int
    skipped: dict[str, int]
    languages: dict[str, int]
    crawls: list[str]
    # One detail for each reason, to show the user.
    examples: dict[str, str]
    # The digests that this part leaves open, and those that it closes; see `sources/copies.py`.
    opened: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    # The size in bytes of its file in `data` and in `skipped`, and of its kept records. Empty in state of format 1.
    sizes: dict[str, int] = field(default_factory=dict)
    # For the card. None in state of format 1.
    totals: Totals | None = None
    # The names of the checks that this part shows to pass; see `runner/evidence.py`. None before format 3.
    passed: list[str] | None = None
    # The type of each column that a user's transform has added to its documents.
    added_columns: dict[str, str] = field(default_factory=dict)

    @property
    def locations(self) -> int:
        return self.documents + sum(self.skipped.values())

    def write(self, folder: Folder) -> None:
        folder.write_json(result_name(self.number), asdict(self))


_PART_RESULT = TypeAdapter(PartResult)


def result_name(number: int) -> str:
    return part_name(DONE, number, ".json")


def read_result(folder: Folder, number: int) -> PartResult | None:
    try:
        return parsed(_PART_RESULT, folder.read_json(result_name(number)), folder, result_name(number))
    except FileNotFoundError:
        return None


def files_without_documents(results: Iterable[PartResult]) -> list[str]:
    """The files in `skipped/` and `records/` that these parts wrote."""
    return [
        name
        for result in results
        for name, written in (
            (part_name(SKIPPED, result.number), result.skipped),
            (warc_name(result.number), result.sizes.get(WARC_SIZE)),
            (part_name(RECORDS, result.number), result.sizes.get(INDEX_SIZE)),
        )
        if written
    ]


def state_from(folder: Folder, first: int) -> list[str]:
    """What `.state/` holds of the part `first` and of all later ones."""
    if not first:
        return [DONE, FRAGMENTS, PLAN]
    names = (name for kind in (DONE, FRAGMENTS, PLAN) for name in folder.sizes(kind))
    return [name for name in names if (part_number(name) or 0) >= first]


def read_results(folder: Folder, manifest: Manifest) -> tuple[dict[int, PartResult], dict[int, str]]:
    """The written parts that are intact, and for each of the others what is wrong with it."""
    sizes = {kind: folder.parts(kind) for kind in (DATA, SKIPPED)}
    records = folder.sizes(RECORDS) if manifest.keeps_records else {}

    def checked(number: int) -> PartResult | str | None:
        try:
            result = read_result(folder, number)
        except DamagedError:
            return f"{result_name(number)} cannot be read"
        if result is None:
            return None
        damage = _damage(folder, manifest, number, result, sizes)
        if manifest.keeps_records:
            damage = damage or _damage_to_records(folder, number, result.sizes, records)
        return damage or result

    numbers = [number for number in folder.parts(DONE) if number < manifest.all_parts]
    found = dict(zip(numbers, folder.each(checked, numbers), strict=True))
    return (
        {number: result for number, result in found.items() if isinstance(result, PartResult)},
        {number: damage for number, damage in found.items() if isinstance(damage, str)},
    )


def _damage(
    folder: Folder, manifest: Manifest, number: int, result: PartResult, sizes: dict[str, dict[int, int]]
) -> str | None:
    planned = manifest.planned(number) or result.locations
    if result.number != number or result.locations != planned:
        return f"{result_name(number)} counts {counted(result.locations, 'location')}, and the plan has {planned:,}"
    for kind, found in sizes.items():
        name = data_name(number, manifest.splits) if kind == DATA else part_name(kind, number)
        rows = result.documents if kind == DATA else sum(result.skipped.values())
        size = found.get(number)
        if size is None:
            if rows:
                return f"{name} is missing"
        elif size != result.sizes.get(kind, size):
            return f"{name} has {size:,} bytes, and was written with {result.sizes[kind]:,}"
        # An upload is whole or absent, so the size is enough there. A local file may hold zeros after a crash.
        elif (folder.is_local or kind not in result.sizes) and folder.row_count(name) != rows:
            return f"{name} does not hold the {counted(rows, 'row')} that it was written with"
    return None


def _damage_to_records(
    folder: Folder, number: int, written: dict[str, int], found: dict[str, int]
) -> str | None:
    """What is wrong with a part's kept records. `found` has the size of each file in `records/`."""
    warc, index = warc_name(number), part_name(RECORDS, number)
    for key, name in ((WARC_SIZE, warc), (INDEX_SIZE, index)):
        if written.get(key) and found.get(name) != written[key]:
            return f"{name} is missing" if name not in found else f"{name} has changed its size"
    if folder.is_local and INDEX_SIZE in written:
        if folder.row_count(index) is None:
            return f"{index} cannot be read"
        if written[WARC_SIZE] and not any(folder.system.cat_file(folder.path(warc), start=-8)):
            return f"{warc} does not end as it was written"
    return None


def unfinished(numbers: Iterable[int], results: Mapping[int, PartResult]) -> list[int]:
    return [number for number in numbers if not (number in results and results[number].final)]


def recounted(folder: Folder, manifest: Manifest, results: dict[int, PartResult]) -> list[PartResult]:
    """For an export of whole files, the lost records of parts whose files are intact.

    A file has no plan to check its part against, so this needs the counts of a complete `report.json`.
    """

    def count(number: int) -> PartResult:
        sizes = {kind: folder.parts(kind).get(number, 0) for kind in (DATA, SKIPPED)}

        def values(kind: str, column: str) -> list[str]:
            return (
                folder.read_table(part_name(kind, number), [column])[column].to_pylist()
                if sizes[kind]
                else []
            )

        languages, reasons = Counter(values(DATA, "language")), values(SKIPPED, "reason")
        examples = dict(zip(reasons[::-1], values(SKIPPED, "detail")[::-1], strict=True))
        crawls = sorted(filter(None, set(values(DATA, "crawl"))))
        return PartResult(
            number,
            True,
            languages.total(),
            dict(Counter(reasons)),
            dict(languages),
            crawls,
            examples,
            sizes=sizes,
        )

    with contextlib.suppress(FileNotFoundError, DamagedError):
        lost = [
            n for batch in manifest.batches if batch.whole_files for n in batch.numbers if n not in results
        ]
        if not lost or manifest.keeps_records:
            return []
        # A report from before an append knows nothing of the new parts, which are unwritten and not lost.
        if (report := folder.read_json(REPORT)).get("complete") and report.get("parts") == manifest.all_parts:
            found = list(map(count, lost))
            if sum(result.locations for result in (*found, *results.values())) == report.get("locations"):
                return found
    return []
