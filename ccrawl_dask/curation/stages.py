"""The stages of `curate`, and their list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ccrawl_dask.curation.blocklist import Blocklist
from ccrawl_dask.curation.options import CurateOptions
from ccrawl_dask.curation.prose import prose_of
from ccrawl_dask.curation.quality import SIGNALS, Rules, judge
from ccrawl_dask.curation.text import mask_pii, without_links
from ccrawl_dask.extract.simhash import simhash
from ccrawl_dask.schema import INPUT_URL
from ccrawl_dask.stages.filter import UserFilter
from ccrawl_dask.stages.language import KeepLanguages
from ccrawl_dask.stages.pipeline import Pipeline
from ccrawl_dask.stages.stage import Row, Stage

CLUSTER_SIZE, DUPLICATE_OF = pa.field("cluster_size", pa.int64()), pa.field("duplicate_of", pa.string())
# The columns that the stages here read. A user's filter reads them all.
READ = ("url", "markdown", "title", "language", "language_confidence", "opt_out")
# Beside the Markdown, these hold text from the page.
MASKED = ("title", "author", "description")


def pipeline_of(
    options: CurateOptions, columns: pa.Schema, rules: Rules, blocklist: Blocklist | None
) -> Pipeline:
    """The stages in order. A document is listed under the first that removes it."""
    stages = [
        KeepColumns(columns),
        DropBlocked(blocklist) if blocklist else None,
        RespectOptOuts(options.opt_outs),
        RespectRobots(options.agents, options.robots_crawl) if options.respects_robots else None,
        KeepLanguages(options.lang, options.min_lang_confidence) if options.lang else None,
        JudgeQuality(rules),
        EditText(options.mask_pii, options.no_links) if options.mask_pii or options.no_links else None,
        UserFilter(options.filter) if options.filter else None,
        MarkDuplicates(options.dedup),
    ]
    return Pipeline(tuple(filter(None, stages)))


def prose(row: Row) -> str:
    """The prose of a row's Markdown. It is worked out once, and kept with the row's location."""
    if "prose" not in row.location:
        row.location["prose"] = prose_of(row.columns["markdown"])
    return row.location["prose"]


def text_to_compare(row: Row) -> str:
    """The prose, unless the page is mostly code, tables or formulas, whose prose says little about it."""
    text, markdown = prose(row), row.columns["markdown"]
    if 2 * len(text) < len(markdown) and 2 * len(text) < len(plain := without_links(markdown)):
        return plain
    return text


def without_rules(pipeline: Pipeline) -> Pipeline:
    """The stages that decide the text by which duplicates are found. They remove nothing."""
    kinds = (KeepColumns, EditText, MarkDuplicates)
    return Pipeline(tuple(stage for stage in pipeline.stages if isinstance(stage, kinds)))


@dataclass(frozen=True)
class KeepColumns(Stage):
    """Declares the input's columns, but for those of an earlier curation, which later stages make again."""

    columns: pa.Schema

    @property
    def fields(self) -> Sequence[pa.Field]:  # type: ignore[override]
        made_again = {field.name for field in (*SIGNALS, CLUSTER_SIZE)}
        return [field for field in self.columns if field.name not in made_again]

    @property
    def skipped_fields(self) -> Sequence[pa.Field]:  # type: ignore[override]
        return [field for field in self.columns if field.name == INPUT_URL.name]


@dataclass(frozen=True)
class DropBlocked(Stage):
    blocklist: Blocklist

    verdicts = ("blocked",)

    def settings(self) -> dict[str, Any]:
        return {"block": self.blocklist.description}

    def apply(self, row: Row) -> None:
        if entry := self.blocklist.match(row.columns["url"]):
            row.drop("blocked", entry)


@dataclass(frozen=True)
class RespectOptOuts(Stage):
    names: tuple[str, ...]

    verdicts = ("opt_out",)

    def settings(self) -> dict[str, Any]:
        return {"respect": ",".join(self.names) or "none"}

    def apply(self, row: Row) -> None:
        if declared := row.columns.get("opt_out"):
            names = {name.strip().lower() for name in declared.split(",")}
            if found := [name for name in self.names if name in names]:
                row.drop("opt_out", ",".join(found))


@dataclass(frozen=True)
class RespectRobots(Stage):
    """Drops what robots.txt forbids. That was decided for the whole dataset first, and is in each location."""

    agents: tuple[str, ...]
    crawl: tuple[str, ...] | None

    verdicts = ("robots_txt",)

    def settings(self) -> dict[str, Any]:
        return {"robots_agents": ",".join(self.agents), "robots_crawl": ",".join(self.crawl or ["latest"])}

    def apply(self, row: Row) -> None:
        if detail := row.location["forbidden"]:
            row.drop("robots_txt", detail)


@dataclass(frozen=True)
class JudgeQuality(Stage):
    rules: Rules

    fields = tuple(SIGNALS)
    verdicts = ("quality",)

    def settings(self) -> dict[str, Any]:
        return {"quality": self.rules.settings()}

    def apply(self, row: Row) -> None:
        columns = row.columns
        title, language = columns.get("title") or "", columns.get("language") or ""
        text = prose(row) if self.rules.thresholds or self.rules.languages else None
        signals, detail = judge(self.rules, columns["markdown"], title, language, text)
        columns.update(signals)
        if detail:
            row.drop("quality", detail)


@dataclass(frozen=True)
class EditText(Stage):
    mask_pii: bool
    no_links: bool

    def settings(self) -> dict[str, Any]:
        return {"mask_pii": self.mask_pii, "no_links": self.no_links}

    def apply(self, row: Row) -> None:
        columns = row.columns
        markdown = without_links(columns["markdown"]) if self.no_links else columns["markdown"]
        if self.mask_pii:
            columns.update({name: mask_pii(columns[name]) for name in MASKED if columns.get(name)})
            markdown = mask_pii(markdown)
        if markdown != columns["markdown"]:
            # Duplicates are found by the text that is stored.
            row.location.pop("prose", None)
            columns.update(
                markdown=markdown, markdown_length=len(markdown.encode()), simhash=simhash(markdown)
            )


@dataclass(frozen=True)
class MarkDuplicates(Stage):
    """Only declares the columns. They are filled in once every document has passed the stages."""

    mode: str

    fields = (CLUSTER_SIZE,)
    skipped_fields = (DUPLICATE_OF,)

    def settings(self) -> dict[str, Any]:
        return {"dedup": self.mode}

    def run(self, rows: Sequence[Row]) -> None:
        pass
