"""The dataset card, `README.md`, which `datasets` and the Hugging Face Hub also read.

Each step brings its own words. No text from a user or a page becomes markup.
"""

from __future__ import annotations

import json
import logging
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import yaml

from ccrawl_dask.dataset.folder import CARD, DATA, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.history import Description, History
from ccrawl_dask.dataset.licenses import hub_license
from ccrawl_dask.dataset.manifest import KEPT_RECORDS, Manifest
from ccrawl_dask.dataset.report import Report, added
from ccrawl_dask.dataset.results import read_result
from ccrawl_dask.dataset.totals import Totals, most_first, rules_of
from ccrawl_dask.reasons import UNFETCHABLE
from ccrawl_dask.spellings import counted, format_size
from ccrawl_dask.version import __version__

log = logging.getLogger("ccrawl_dask")

_TITLE = "Web pages as Markdown"
_TAGGED_LANGUAGES = _MOST_INPUTS = _MOST_SOURCES = 20
_OPT_OUTS = {
    "noai": "`noai` in a robots meta tag or `X-Robots-Tag`, or a refusal of training in `Content-Usage` or "
    "`Content-Signal`",
    "tdm": "`tdm-reservation`, which reserves text and data mining",
    "noindex": "`noindex` in a robots meta tag or `X-Robots-Tag`",
}
# What a reader must be told if no step in the dataset's history took care of it.
_UNLESS_COVERED = {
    "personal data": "Personal data was not removed",
    "quality": "No quality rules were applied",
    "exact duplicates": "Duplicates were not removed",
    "near duplicates": "Near duplicates were not removed",
    "robots.txt": "Common Crawl's crawler obeys robots.txt. A site's rules for other crawlers were not applied",
}


def write_card(folder: Folder, manifest: Manifest, report: Report) -> None:
    """Write the card, unless someone has edited it. While the dataset is incomplete it has fewer figures."""
    if folder.exists(CARD) and _was_edited(
        folder.system.cat_file(folder.path(CARD)).decode(errors="replace")
    ):
        if report.complete:
            log.warning("%s/%s was edited, so it is kept, and it may be out of date", folder.name, CARD)
        return
    description = report.description or Description()
    totals = _totals(folder, manifest) if report.complete else None
    title, license = manifest.card.get("title") or _TITLE, manifest.card.get("license")
    codes = [name for name in report.languages if re.fullmatch("[a-z]{2,3}", name or "")]
    loadable = codes if len(report.languages) > 1 else []
    patterns = {split: f"{DATA}/{split}-*.parquet" for split in manifest.splits} or {
        "train": f"{DATA}/*.parquet"
    }
    files = [{"split": split, "path": pattern} for split, pattern in patterns.items()]
    header = {
        "pretty_name": title,
        **({"license": hub_license(license)} if license else {}),
        "language": codes[:_TAGGED_LANGUAGES],
        "tags": ["common-crawl", "markdown"],
        # No `num_examples`: one that is out of date makes `datasets` refuse the dataset.
        "configs": [
            {"config_name": "default", "data_files": files},
            *({"config_name": c, "data_files": files, "filters": [["language", "==", c]]} for c in loadable),
        ],
    }
    incomplete = f"**Incomplete**: {report.final_parts:,} of {counted(report.parts, 'part')} finished.\n"
    paragraphs = [
        front_matter(header),
        f"# {plain(title)}\n",
        *([] if report.complete else [incomplete]),
        f"{report.headline}, written by ccrawl_dask {__version__} {_how(manifest)}\n",
        *([f"**Damaged input**: {report.damage()}.\n"] if report.damaged_lines else []),
        _size(report, totals),
        *(_loading(loadable, patterns) if report.documents else []),
        *_languages(report),
        "## How it was made\n",
        *_history(description.history, 3),
        *_additions(report),
        *_removed(report, totals, description),
        *_opt_outs(description, totals),
        *_columns(description),
        *_terms(license),
        *_limits(description.history, report, totals),
    ]
    text = "\n".join(paragraphs)
    folder.write_text(CARD, text + _checksum(text))


def front_matter(header: Mapping[str, Any]) -> str:
    # Through JSON, so that a list which is used twice is written twice, and not as a YAML alias.
    values = json.loads(json.dumps(header, default=str))
    text = yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True, width=sys.maxsize, default_flow_style=None
    )
    return f"---\n{text}---\n"


def code(value: object) -> str:
    """A code span on one line, which no text can break out of."""
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def plain(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"[\\`*\[\]<>#~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)", r"\\\g<0>", " ".join(text.split()))


def _table(heads: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    """Cells are Markdown, or numbers."""
    text = ""
    for row in [heads, ["---"] * len(heads), *rows]:
        cells = [f"{cell:,}" if isinstance(cell, int) else cell.replace("|", "\\|") for cell in row]
        text += f"| {' | '.join(cells)} |\n"
    return text


def _settings(values: Mapping[str, Any]) -> str:
    rows = [(name, one if type(one) is int else code(one)) for name, one in values.items() if one is not None]
    return _table(("Setting", "Value"), rows)


def _was_edited(text: str) -> bool:
    """Whether someone has changed a card since it was written. Cards of format 1 have no checksum."""
    if match := re.search(r"\n<!-- checksum [0-9a-f]+ -->\n", text):
        return text != text[: match.start()] + _checksum(text[: match.start()])
    return bool(text.strip("\0 \n")) and "written by ccrawl_dask" not in text


def _checksum(text: str) -> str:
    return f"\n<!-- checksum {zlib.crc32(text.encode()):08x} -->\n"


def _how(manifest: Manifest) -> str:
    if "extractor" not in manifest.options:
        return f"with `{manifest.command}`."
    extractors = ", then ".join(map(code, [*manifest.earlier_extractors, manifest.options["extractor"]]))
    return f"with the extractor {extractors}. Each row names the WARC record that it came from."


def _totals(folder: Folder, manifest: Manifest) -> Totals:
    def of_part(number: int) -> Totals:
        if (result := read_result(folder, number)) and result.totals:
            return result.totals
        # The part was written in format 1, or its result was counted again from its files.
        totals = Totals()
        for table in batches(part_name(DATA, number)):
            totals.count_documents(table)
        for table in batches(part_name(SKIPPED, number)):
            totals.count_skipped(rules_of(table, ()))
        return totals

    def batches(name: str) -> Iterable[pa.Table]:
        return folder.read_batches(name) if folder.exists(name) else ()

    totals = Totals()
    for part in folder.each(of_part, range(manifest.all_parts)):
        totals.add(part)
    return totals


def _size(report: Report, totals: Totals | None) -> str:
    rows: list[tuple[str, str | int]] = [("Documents", report.documents)]
    if totals:
        size = totals.markdown_bytes
        rows.append(("Words, counted between spaces", totals.words))
        rows.append(("Bytes of Markdown", f"{size:,} ({format_size(size)})"))
        if totals.days:
            rows.append(("Crawled", " to ".join(map(plain, dict.fromkeys(totals.days)))))
    rows.append(("Crawls", ", ".join(map(code, report.crawls)) or "none named"))
    return _table(("Figure", "Value"), rows)


def _loading(languages: list[str], patterns: Mapping[str, str]) -> Iterator[str]:
    yield "## Loading\n"
    lines = [
        'documents = load_dataset(path, split="train")  # the path of this folder, or ORG/NAME on the Hub'
    ]
    if "validation" in patterns:
        lines.append('held_out = load_dataset(path, split="validation")')
    if languages:
        only = f'filters=[("language", "==", "{languages[0]}")]'
        lines.append(f'one_language = load_dataset(path, split="train", {only})')
    yield "\n".join(["```python", "from datasets import load_dataset", "", *lines, "```\n"])
    files = " and ".join(map(code, patterns.values()))
    yield f"The documents are the Parquet files {files}, which DuckDB, Dask and pandas read too.\n"


def _languages(report: Report) -> Iterator[str]:
    if report.languages:
        yield "## Languages\n"
        rows = [
            (plain(name) or "unknown", count, f"{count / report.documents:.1%}")
            for name, count in report.languages.items()
        ]
        yield _table(("Language", "Documents", "Share"), rows)


def _history(history: History, level: int, number: str = "") -> Iterator[str]:
    """The last command first, and then those that made its inputs."""
    if not history.command:
        yield "Its folder does not say how it was made.\n"
        return
    yield f"It was written by {code(history.command)}.\n"
    if history.sentences:
        yield "".join(f"- {sentence}\n" for sentence in history.sentences)
    # A set of rules is shown by its name. Its thresholds stand beside what they removed.
    settings = {
        name: value["base"] if isinstance(value, dict) and "base" in value else value
        for name, value in history.settings.items()
    }
    if any(value is not None for value in settings.values()):
        yield _settings(settings)
    for source in history.sources[:_MOST_SOURCES]:
        yield f"It read {_kind_of(source)}:\n"
        yield _settings(source)
    for place, one in enumerate(history.inputs[:_MOST_INPUTS], 1):
        yield f"{'#' * min(level, 6)} Input {number}{place}\n"
        yield from _history(one, level + 1, f"{number}{place}.")
    if (more := len(history.inputs[_MOST_INPUTS:]) + len(history.sources[_MOST_SOURCES:])) > 0:
        yield f"`report.json` describes {counted(more, 'more input')}.\n"


def _kind_of(source: Mapping[str, Any]) -> str:
    if "locations_fingerprint" in source:
        return "a list of locations in the archive"
    if KEPT_RECORDS in source:
        return "the records that an earlier export kept"
    if source.keys() & {"shards", "files"}:
        return "whole files of the archive"
    if "frame" in source:
        return "a dataframe"
    return "these datasets" if "datasets" in source else "the captures that this query of the index found"


def _additions(report: Report) -> Iterator[str]:
    if report.additions:
        yield "## Additions\n"
        rows = [
            (f"Addition {number}", added(one), one["first_part"], one["already_held"])
            for number, one in enumerate(report.additions, 1)
        ]
        yield _table(("Source", "It added", "From part", "Already in the dataset"), rows)


def _removed(report: Report, totals: Totals | None, description: Description) -> Iterator[str]:
    yield "## What was removed\n"
    yield (
        f"The input had {report.inputs}. Each is counted once, under the first rule that removed it. "
        "`skipped/` lists them with the reason, and without their text.\n"
    )
    counts = dict(report.skipped)
    if totals:
        divided = {rule.partition(":")[0] for rule in totals.rules}
        counts = {rule: 0 for rule in description.rules if rule not in divided} | totals.rules
    rows = [("documents", report.documents, "Kept")]
    for rule, count in most_first(counts).items():
        meaning = description.meanings.get(rule) or description.meanings.get(rule.partition(":")[0], "")
        rows.append((rule if re.fullmatch(r"[a-z0-9_:]+", rule) else code(rule), count, plain(meaning)))
    yield _table(
        ("Outcome", f"{report.unit.capitalize()}s", "Share", "Why"),
        [(rule, count, f"{count / max(1, report.locations):.1%}", why) for rule, count, why in rows],
    )


def _opt_outs(description: Description, totals: Totals | None) -> Iterator[str]:
    yield "## Opt-outs\n"
    history = description.history
    if "opt_out" not in description.columns and not any(map(history.touches, _OPT_OUTS)):
        yield "The opt-outs that pages declare, such as `noai`, were not recorded, so **none was respected**.\n"
        return
    if history.command == "export":
        yield (
            "**No page was removed for opting out.** The column `opt_out` has what each declares, and "
            "`ccrawl-dask curate` removes those.\n"
        )
    rows = []
    for name, text in _OPT_OUTS.items():
        respected = "yes" if history.covers(name) else "in some inputs" if history.touches(name) else "no"
        rows.append((text, respected, totals.opt_outs.get(name, 0) if totals else "not counted"))
    yield _table(("Opt-out", "Respected", "Documents here that declare it"), rows)


def _columns(description: Description) -> Iterator[str]:
    yield "## Columns\n"
    columns = description.columns
    rows = [
        (code(name), plain(one["type"]), one["content"]) for name, one in columns.items() if one["content"]
    ]
    yield _table(("Column", "Type", "Content"), rows)
    if others := [name for name, one in columns.items() if not one["content"]]:
        yield f"Also: {', '.join(map(code, others))}.\n"


def _terms(license: str | None) -> Iterator[str]:
    yield "## Licence and terms\n"
    stated = f"The dataset's licence is {code(license)}." if license else "The dataset states no licence."
    yield (
        f"{stated} The pages remain their authors', and a licence for the collection grants no rights in them. "
        "Content from Common Crawl is also under its [Terms of Use](https://commoncrawl.org/terms-of-use).\n"
    )


def _limits(history: History, report: Report, totals: Totals | None) -> Iterator[str]:
    yield "## Known limits\n"
    points = [
        "A crawl has only a sample of the web and of each site, as it was then, and runs no JavaScript.",
        "Text, language and metadata were found automatically. Some documents keep boilerplate or lack content.",
        "Nothing was checked for being true, lawful or inoffensive.",
    ]
    for topic, warning in _UNLESS_COVERED.items():
        if not history.covers(topic):
            points.append(
                f"{warning}, except in some of the inputs." if history.touches(topic) else f"{warning}."
            )
    if totals and totals.truncated:
        points.append(f"The crawler cut {totals.truncated:,} of the documents short; see `truncated`.")
    if lost := sum(report.skipped.get(reason, 0) for reason in UNFETCHABLE):
        points.append(f"The archive gave no usable record for {lost:,} of the locations.")
    if report.languages.keys() & {"zho", "jpn", "tha", "lao", "khm", "mya", "bod"}:
        points.append("The count of words is too low for languages that are written without spaces.")
    yield "".join(f"- {point}\n" for point in points)
