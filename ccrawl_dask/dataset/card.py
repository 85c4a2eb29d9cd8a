"""The dataset card, `README.md`, which `datasets` and the Hugging Face Hub also read."""

from __future__ import annotations

import dataclasses
import logging
import re
import sys
import zlib
from typing import Any

import yaml

from ccrawl_dask.dataset import card_sections as sections
from ccrawl_dask.dataset.card_text import code, plain
from ccrawl_dask.dataset.folder import CARD, DATA, SKIPPED, Folder, part_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.read import says_complete
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import read_result
from ccrawl_dask.dataset.totals import COUNTED_COLUMNS, Totals
from ccrawl_dask.spellings import counted
from ccrawl_dask.version import __version__

log = logging.getLogger("ccrawl_dask")

_TAGGED_LANGUAGES = 20
_TITLE = "Web pages as Markdown"


def write_card(folder: Folder, manifest: Manifest, report: Report) -> None:
    """Write the card, unless someone has edited it."""
    if folder.exists(CARD) and was_edited(folder.system.cat_file(folder.path(CARD)).decode(errors="replace")):
        if report.complete:
            log.warning("%s/%s was edited, so it is kept, and it may be out of date", folder.name, CARD)
        return
    folder.write_text(CARD, card(manifest, report, _totals(folder, manifest) if report.complete else None))


def with_card_values(folder: Folder, manifest: Manifest, report: Report, **given: Any) -> Manifest:
    """The manifest with the job's title, licence and inputs. Those that it does not give stay as they were.

    They decide no row, so a finished dataset just gets a new card.
    """
    values = {**manifest.card, **{name: value for name, value in given.items() if value is not None}}
    # The stored manifest, since the job's may name a newer extractor, which has made no row.
    if values != manifest.card and says_complete(folder, report) and (stored := Manifest.read(folder)):
        write_card(folder, stored := dataclasses.replace(stored, card=values), report)
        stored.write(folder)
    return dataclasses.replace(manifest, card=values)


def card(manifest: Manifest, report: Report, totals: Totals | None) -> str:
    """Without `totals`, as while the dataset is incomplete, it has only the report's counts."""
    title, license = manifest.card.get("title") or _TITLE, manifest.card.get("license")
    codes = [name for name in report.languages if re.fullmatch("[a-z]{2,3}", name or "")]
    loadable = codes if len(report.languages) > 1 else []
    header = {
        "pretty_name": title,
        **_license_keys(license),
        "language": codes[:_TAGGED_LANGUAGES],
        "tags": ["common-crawl", "markdown"],
        # No `num_examples`: one that is out of date makes `datasets` refuse the dataset.
        "configs": [
            _config("default"),
            *(_config(name, filters=[["language", "==", name]]) for name in loadable),
        ],
    }
    front = yaml.safe_dump(
        header, sort_keys=False, allow_unicode=True, width=sys.maxsize, default_flow_style=None
    )
    incomplete = f"**Incomplete**: {report.final_parts:,} of {counted(report.parts, 'part')} finished.\n"
    paragraphs = [
        f"---\n{front}---\n",
        f"# {plain(title)}\n",
        *([] if report.complete else [incomplete]),
        f"{report.headline}, written by ccrawl_dask {__version__} {_how(manifest)}\n",
        *([f"**Damaged input**: {report.damage()}.\n"] if report.damaged_lines else []),
        *sections.size(report, totals),
        *(sections.loading(loadable) if report.documents else []),
        *sections.languages(report),
        *sections.source(manifest, report),
        *sections.removed(manifest, report, totals),
        *sections.opt_outs(manifest, report, totals),
        *sections.columns(manifest),
        *sections.terms(license),
        *sections.limits(manifest, report, totals),
    ]
    text = "\n".join(paragraphs)
    return text + _checksum(text)


def was_edited(text: str) -> bool:
    """Whether someone has changed a card since it was written. Cards of format 1 have no checksum."""
    if match := re.search(r"\n<!-- checksum [0-9a-f]+ -->\n", text):
        return text != text[: match.start()] + _checksum(text[: match.start()])
    return bool(text.strip("\0 \n")) and "written by ccrawl_dask" not in text


def _checksum(text: str) -> str:
    return f"\n<!-- checksum {zlib.crc32(text.encode()):08x} -->\n"


def _config(name: str, **more: Any) -> dict[str, Any]:
    return {"config_name": name, "data_files": [{"split": "train", "path": f"{DATA}/*.parquet"}], **more}


def _license_keys(license: str | None) -> dict[str, str]:
    """The Hub takes only its own identifiers there, which are in lower case."""
    if not license:
        return {}
    return {"license": license.lower() if re.fullmatch(r"[A-Za-z0-9.+-]+", license) else "other"}


def _how(manifest: Manifest) -> str:
    if manifest.curated:
        return "with `curate`."
    extractors = ", then ".join(map(code, [*manifest.earlier_extractors, manifest.options["extractor"]]))
    return f"with the extractor {extractors}. Each row names the WARC record that it came from."


def _totals(folder: Folder, manifest: Manifest) -> Totals:
    def of_part(number: int) -> Totals:
        if (result := read_result(folder, number)) and result.totals:
            return result.totals
        # An earlier version wrote the part.
        totals = Totals()
        for name in filter(folder.exists, (part_name(DATA, number), part_name(SKIPPED, number))):
            with folder.parquet(name) as file:
                names = [column for column in file.schema_arrow.names if column in COUNTED_COLUMNS]
            for table in folder.read_batches(name, names):
                totals.count(table)
        return totals

    totals = Totals()
    for part in folder.each(of_part, range(manifest.all_parts)):
        totals.add(part)
    return totals
