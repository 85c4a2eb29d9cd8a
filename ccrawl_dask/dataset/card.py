"""The dataset card, `README.md`, which `datasets` and the Hugging Face Hub also read."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

import yaml

from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.version import __version__

_TAGGED_LANGUAGES = 20


def card(manifest: Manifest, report: Report) -> str:
    # No `num_examples`: one that is out of date makes `datasets` refuse the dataset.
    header = {
        "configs": [{"config_name": "default", "data_files": [{"split": "train", "path": "data/*.parquet"}]}],
        "language": [code for code in report.languages if code][:_TAGGED_LANGUAGES],
        "tags": ["common-crawl", "markdown"],
    }
    incomplete = f"**Incomplete**: {report.final_parts:,} of {report.parts:,} parts were finished.\n"
    sections = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n",
        "# Web pages as Markdown\n",
        *([] if report.complete else [incomplete]),
        f"{report.documents:,} documents from {report.locations:,} {report.unit}, written by ccrawl_dask "
        f"{__version__} {_how(manifest)}\n",
        f"Crawls: {', '.join(map(_code, report.crawls)) or 'none named'}.\n",
        *([f"**Damaged input**: {report.damage()}.\n"] if report.damaged_lines else []),
        "## Source\n",
        _table("Setting", "Value", manifest.source),
        "## Options\n",
        _table("Setting", "Value", manifest.options),
        "## Counts\n",
        _table("Outcome", report.unit.capitalize(), {"documents": report.documents, **report.skipped}),
        *([_table("robots.txt", "Hosts", report.robots_hosts)] if report.robots_hosts else []),
        "## Languages\n",
        _table(
            "Language", "Documents", {code or "unknown": count for code, count in report.languages.items()}
        ),
        "The pages remain their authors'. Content from Common Crawl is under its "
        "[Terms of Use](https://commoncrawl.org/terms-of-use).\n",
    ]
    text = "\n".join(sections)
    return text + _checksum(text)


def was_edited(text: str) -> bool:
    """Whether someone has changed a card since it was written. Cards of format 1 have no checksum."""
    if match := re.search(r"\n<!-- checksum [0-9a-f]+ -->\n", text):
        return text != text[: match.start()] + _checksum(text[: match.start()])
    return bool(text.strip("\0 \n")) and "written by ccrawl_dask" not in text


def _checksum(text: str) -> str:
    return f"\n<!-- checksum {zlib.crc32(text.encode()):08x} -->\n"


def _how(manifest: Manifest) -> str:
    if manifest.curated:
        return "with `curate`. `skipped/` lists every document that was removed, with the reason."
    extractors = ", then ".join(map(_code, [*manifest.earlier_extractors, manifest.options["extractor"]]))
    return (
        f"with the extractor {extractors}. Each row names the WARC record that it came from, and `skipped/` "
        "lists every location that gave no document, with the reason."
    )


def _table(key: str, value: str, rows: Mapping[str, Any]) -> str:
    lines = [f"| {key} | {value} |", "| --- | --- |"]
    for name, cell in rows.items():
        if cell is not None:
            text = f"{cell:,}" if type(cell) is int else _code(cell).replace("|", "\\|")
            lines.append(f"| {name} | {text} |")
    return "\n".join(lines) + "\n"


def _code(value: object) -> str:
    """A code span on one line, which no text can break out of."""
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
