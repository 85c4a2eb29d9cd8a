"""The options of `curate`, declared and validated once for the flags, the keywords and the job file."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from ccrawl_dask.dataset.options import ExportOptions, Filter, Languages
from ccrawl_dask.index.filters import Paths
from ccrawl_dask.options import Flag, PathText, option, path_text, words

# What the `opt_out` column may hold.
OPT_OUTS = ("noai", "noindex", "tdm")
_RESPECTED_BY_DEFAULT = ("noai", "tdm")
# Common Crawl's crawler, and those whose operators say that they gather or govern training data.
_AGENTS = (
    *("CCBot", "GPTBot", "ClaudeBot", "anthropic-ai", "Google-Extended", "Applebot-Extended"),
    *("Meta-ExternalAgent", "Bytespider", "cohere-training-data-crawler", "AI2Bot"),
)


def _as_in_an_export(name: str) -> Any:
    return ExportOptions.model_fields[name]


def _quality(value: Any) -> str | None:
    text = "off" if value is False else str(path_text(value))
    return text.strip().lower() if text.strip().lower() in ("basic", "fineweb", "off") else text


def _dedup(value: Any) -> str:
    return "off" if value is False else str(value).strip().lower()


def _respect(value: Any) -> tuple[str, ...] | None:
    if (given := words(value)) is None:
        return None
    names = {name.lower() for name in given}
    if unknown := names - {*OPT_OUTS, "robots", "none"}:
        raise ValueError(f"{min(unknown)!r} is not one of noai, tdm, noindex, robots and none")
    if "none" in names and len(names) > 1:
        raise ValueError("none cannot be combined with other values")
    return tuple(sorted(names - {"none"}))


def _agents(value: Any) -> tuple[str, ...] | None:
    names = words(value)
    for name in names or ():
        if not re.fullmatch(r"[\w .*-]+", name):
            raise ValueError(f"{name!r} is not a crawler's name as robots.txt has it, such as GPTBot")
    return names


class CurateOptions(BaseModel):
    """Where a curated dataset goes, and what is removed from it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    out: Annotated[PathText, Flag("DIR")] = option(
        ..., "The curated dataset's folder, local or any fsspec URL."
    )
    quality: Annotated[str, BeforeValidator(_quality), Flag("basic|fineweb|off|FILE")] = option(
        "basic", "The quality rules: a built-in set, or a YAML file of thresholds."
    )
    dedup: Annotated[Literal["near", "text", "off"], BeforeValidator(_dedup)] = option(
        "near", "Keep one of each set of documents whose text is nearly the same, or the same."
    )
    against: Annotated[Paths, Flag("DATASET", several=True)] = option(
        None, "Also remove the duplicates of documents that these datasets already have."
    )
    respect: Annotated[tuple[str, ...] | None, BeforeValidator(_respect), Flag("NAMES", several=True)] = (
        option(
            None,
            "The opt-outs to respect: any of noai, tdm, noindex and robots, or none. By default noai,tdm.",
        )
    )
    robots_agents: Annotated[
        tuple[str, ...] | None, BeforeValidator(_agents), Flag("NAMES", several=True)
    ] = option(
        None,
        "Remove a page if robots.txt forbids it to any of these crawlers. By default CCBot and the "
        "well-known AI training crawlers.",
    )
    robots_crawl: Annotated[tuple[str, ...] | None, BeforeValidator(words), Flag("CRAWL", several=True)] = (
        option(None, "The crawl in which to look up robots.txt. By default the latest.")
    )
    block: Paths = option(None, "Remove the domains and URL prefixes that these files list.")
    lang: Languages = _as_in_an_export("lang")
    min_lang_confidence: float = _as_in_an_export("min_lang_confidence")
    mask_pii: bool = option(False, "Replace e-mail addresses and public IP addresses.")
    no_links: bool = option(False, "Keep only the text of links.")
    filter: Filter = _as_in_an_export("filter")
    title: str | None = _as_in_an_export("title")
    license: str | None = _as_in_an_export("license")
    push: bool = _as_in_an_export("push")
    repo: str | None = _as_in_an_export("repo")
    storage_options: dict[str, Any] | None = _as_in_an_export("storage_options")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.against and self.dedup == "off":
            raise ValueError("against finds duplicates, so it needs dedup near or text")
        if (self.robots_agents or self.robots_crawl) and not self.respects_robots:
            raise ValueError("robots_agents and robots_crawl need robots in respect, as in noai,tdm,robots")
        if self.push and not self.repo:
            raise ValueError("push needs a repo, as ORG/NAME")
        return self

    @property
    def opt_outs(self) -> tuple[str, ...]:
        """The values of the `opt_out` column that remove a document."""
        respected = _RESPECTED_BY_DEFAULT if self.respect is None else self.respect
        return tuple(name for name in respected if name in OPT_OUTS)

    @property
    def respects_robots(self) -> bool:
        return "robots" in (self.respect or ())

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.robots_agents or _AGENTS)))
