"""Counting and sampling a dataset's files, each as a task of its own, in bounded memory."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.browse.distribution import THIRDS, Distribution
from ccrawl_dask.dataset.excerpts import FOR_EACH_RULE, drawn, excerpt, lots
from ccrawl_dask.dataset.folder import Folder, part_number
from ccrawl_dask.dataset.open import RowRange
from ccrawl_dask.dataset.totals import counts_of, rules_of, word_counts
from ccrawl_dask.spellings import counted

KEPT_SHOWN, _FOR_EACH_THIRD = 12, 4
# With twice as many hosts the rarest are forgotten, down to this number.
_HOSTS_COUNTED = 100_000
# A longer document counts as this long, which bounds the number of different lengths.
_LONGEST = 100_000
_READ = pa.schema(
    [
        *(
            (name, pa.string())
            for name in ("url", "markdown", "title", "language", "crawl_date", "published")
        ),
        ("cluster_size", pa.int64()),
    ]
)
_HOST = r"^(?:[^:/?#]*:)?//(?:[^/?#]*@)?(?P<host>\[[^\]/]{0,60}\]|[^:/?#]{0,253})"


@dataclass(frozen=True)
class Sample:
    """A document or a skipped row, to be read."""

    url: str
    title: str = ""
    # The start of its Markdown. None if the dataset does not have it.
    text: str | None = None
    # Why it was removed, or for a document its language, length and date.
    note: str = ""
    duplicate_of: str = ""
    survivor: Sample | None = None
    # The value of the score for which it is shown.
    score: float | None = None
    # Its part and its row there, and the random number by which it was chosen.
    place: tuple[int, int] = field(default=(0, 0), repr=False)
    lot: int = field(default=0, repr=False)


def _lowest(samples: Iterable[Sample], count: int) -> list[Sample]:
    return sorted(samples, key=lambda sample: sample.lot)[:count]


@dataclass
class Removed:
    """The skipped rows by rule, with a sample for each."""

    counts: Counter[str] = field(default_factory=Counter)
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    curated: bool = False

    def add(self, other: Removed) -> None:
        self.counts.update(other.counts)
        self.curated |= other.curated
        for rule, samples in other.samples.items():
            self.samples[rule] = _lowest([*self.samples.get(rule, ()), *samples], FOR_EACH_RULE)


def survey_skipped(folder: Folder, name: str, meanings: Sequence[str]) -> Removed:
    found, number, first = Removed(), part_number(name) or 0, 0
    for table in folder.read_batches(name):
        if lacking := {"url", "reason", "detail"} - set(table.column_names):
            raise folder.damaged(name, f"it has no column {min(lacking)}")
        rules, numbers = rules_of(table, meanings), lots(number, first, len(table))
        samples = defaultdict(list)
        for place in drawn(rules, numbers):
            [row] = table.slice(place, 1).to_pylist()
            samples[rules[place].as_py()].append(
                Sample(
                    row["url"] or row.get("warc_filename") or "",
                    note=excerpt(row["detail"] or ""),
                    duplicate_of=row.get("duplicate_of") or "",
                    place=(number, first + place),
                    lot=int(numbers[place]),
                )
            )
        found.add(Removed(counts_of(rules), samples, "duplicate_of" in table.column_names))
        first += len(table)
    return found


@dataclass
class Kept:
    """Counts of documents, a sample of them, and the survivors of some duplicates."""

    words: int = 0
    markdown_bytes: int = 0
    languages: Counter[str] = field(default_factory=Counter)
    hosts: Counter[str] = field(default_factory=Counter)
    every_host: bool = True
    lengths: Counter[int] = field(default_factory=Counter)
    crawled: Counter[str] = field(default_factory=Counter)
    published: Counter[str] = field(default_factory=Counter)
    samples: list[Sample] = field(default_factory=list)
    # For each duplicate's place: the share of words that the survivor has in common with it, and the survivor.
    survivors: dict[tuple[int, int], tuple[float, Sample]] = field(default_factory=dict)
    # For each score, and for each score and third of its range.
    scores: dict[str, Distribution] = field(default_factory=dict)
    score_samples: dict[tuple[str, str], list[Sample]] = field(default_factory=dict)

    def add(self, other: Kept) -> None:
        self.words += other.words
        self.markdown_bytes += other.markdown_bytes
        for name in ("languages", "hosts", "lengths", "crawled", "published"):
            getattr(self, name).update(getattr(other, name))
        self.every_host &= other.every_host
        if len(self.hosts) > 2 * _HOSTS_COUNTED:
            self.hosts, self.every_host = Counter(dict(self.hosts.most_common(_HOSTS_COUNTED))), False
        self.samples = _lowest([*self.samples, *other.samples], KEPT_SHOWN)
        for place, match in other.survivors.items():
            self.offer(place, *match)
        for name, one in other.scores.items():
            self.scores.setdefault(name, Distribution(one.minimum, one.maximum)).add(one)
        for key, samples in other.score_samples.items():
            self.score_samples[key] = _lowest([*self.score_samples.get(key, ()), *samples], _FOR_EACH_THIRD)

    def offer(self, place: tuple[int, int], likeness: float, survivor: Sample) -> None:
        """Several kept documents may have the survivor's URL. The one that is most alike is taken."""
        if place not in self.survivors or likeness > self.survivors[place][0]:
            self.survivors[place] = likeness, survivor


def score_ranges(rows: RowRange, names: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The least and the greatest value of each of these columns that has any. Only they are read."""
    found: dict[str, tuple[float, float]] = {}
    for table in rows.read(pa.schema((name, pa.float64()) for name in names)):
        for name in names:
            if len(values := _finite(table[name])[1]):
                widen(found, name, float(values.min()), float(values.max()))
    return found


def widen(ranges: dict[str, tuple[float, float]], name: str, *ends: float) -> None:
    ends = (*ends, *ranges.get(name, ()))
    ranges[name] = min(ends), max(ends)


def _finite(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the values that are neither missing nor infinite, and those values."""
    values = column.to_numpy()
    places = np.flatnonzero(np.isfinite(values))
    return places, values[places]


def _scored(table: pa.Table, name: str, spread: Distribution, words: np.ndarray, numbers: np.ndarray) -> Kept:
    found, (places, values) = Kept(scores={name: spread}), _finite(table[name])
    thirds = spread.add_values(values)
    for number, third in enumerate(THIRDS):
        inside = places[thirds == number]
        found.score_samples[name, third] = [
            dataclasses.replace(_document(table, n, words), lot=int(numbers[n]), score=table[name][n].as_py())
            for n in inside[np.argsort(numbers[inside])[:_FOR_EACH_THIRD]].tolist()
        ]
    return found


def survey_documents(
    number: int, rows: RowRange, duplicates: Sequence[Sample], ranges: Mapping[str, tuple[float, float]]
) -> Kept:
    found, first = Kept(), 0
    wanted = pa.array([one.duplicate_of for one in duplicates], pa.string())
    for table in rows.read(pa.schema([*_READ, *((name, pa.float64()) for name in ranges)])):
        words, numbers = word_counts(table["markdown"]), lots(number, first, len(table))
        chosen = np.argsort(numbers)[:KEPT_SHOWN].tolist()
        found.add(
            Kept(
                words=int(words.sum()),
                markdown_bytes=pc.sum(pc.binary_length(table["markdown"])).as_py(),
                languages=counts_of(table["language"]),
                hosts=counts_of(hosts_of(table["url"])),
                lengths=Counter(np.minimum(words, _LONGEST).tolist()),
                crawled=_days(table["crawl_date"]),
                published=_days(table["published"]),
                samples=[
                    dataclasses.replace(_document(table, n, words), lot=int(numbers[n])) for n in chosen
                ],
            )
        )
        for name, ends in ranges.items():
            found.add(_scored(table, name, Distribution(*ends), words, numbers))
        survived = pc.and_(pc.is_in(table["url"], wanted), pc.greater(table["cluster_size"], 1))
        for place in np.flatnonzero(pc.fill_null(survived, False).to_numpy()).tolist():
            survivor = _document(table, place, words)
            for one in duplicates:
                if one.duplicate_of == survivor.url:
                    found.offer(one.place, _likeness(one.text or "", survivor.text or ""), survivor)
        first += len(table)
    return found


def hosts_of(urls: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lower(pc.struct_field(pc.extract_regex(urls, _HOST), "host"))


def _days(column: pa.ChunkedArray) -> Counter[str]:
    return counts_of(pc.struct_field(pc.extract_regex(column, r"^(?P<day>[12]\d{3}-[01]\d-[0-3]\d)"), "day"))


def _document(table: pa.Table, place: int, words: np.ndarray) -> Sample:
    [row] = table.slice(place, 1).to_pylist()
    facts = [
        row["language"],
        counted(words[place], "word"),
        row["crawl_date"] and f"crawled {row['crawl_date']}",
    ]
    return Sample(
        row["url"], excerpt(row["title"] or ""), excerpt(row["markdown"]), ", ".join(filter(None, facts))
    )


def _likeness(one: str, other: str) -> float:
    first, second = set(one.split()), set(other.split())
    return len(first & second) / (len(first | second) or 1)
