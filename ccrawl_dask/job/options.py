"""The options of an export and of `curate`, declared once for the flags, the keywords and the job file."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.extract.language import can_identify, language_code
from ccrawl_dask.index.filters import Paths
from ccrawl_dask.options import Count, Flag, PathText, option, path_text, texts, words
from ccrawl_dask.runner.options import OutputOptions
from ccrawl_dask.sources.mix_options import SelectionOptions
from ccrawl_dask.sources.options import FetchOptions
from ccrawl_dask.stages.named_function import NamedFunction

# What the `opt_out` column may hold.
OPT_OUTS = ("noai", "noindex", "tdm")
_RESPECTED_BY_DEFAULT = ("noai", "tdm")
# Common Crawl's crawler, and those whose operators say that they gather or govern training data.
_AGENTS = (
    *("CCBot", "GPTBot", "ClaudeBot", "anthropic-ai", "Google-Extended", "Applebot-Extended"),
    *("Meta-ExternalAgent", "Bytespider", "cohere-training-data-crawler", "AI2Bot"),
)


def _extractor(value: Any) -> Any:
    name = value.strip().lower() if isinstance(value, str) else value
    if isinstance(name, str) or callable(name):
        return Conversion(name).extractor
    raise ValueError("give an extractor's name, or a function of (html, url)")


def _languages(value: Any) -> tuple[str, ...] | None:
    names = words(value)
    codes = names and tuple(sorted(set(map(language_code, names))))
    for code in codes or ():
        if not can_identify(code):
            raise ValueError(f"the language identifier does not know {code}, so no such page would be kept")
    return codes


def _function(value: Any) -> Any:
    return NamedFunction.parse(value) if isinstance(value, str) else value


def _functions(value: Any) -> tuple[Any, ...]:
    given = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return tuple(
        _function(one) for item in given for one in ((isinstance(item, str) and words(item)) or [item])
    )


def _scores(value: Any) -> dict[str, str]:
    """Each model by its column's name, from `NAME=MODEL`, a mapping, or a list of those."""
    pairs: list[tuple[Any, Any]] = []
    for item in value if isinstance(value, list | tuple) else [] if value is None else [value]:
        if isinstance(item, Mapping):
            pairs += item.items()
        else:
            pairs += [text.partition("=")[::2] for text in re.split(r",\s*(?=\w+\s*=)", str(item))]
    scores: dict[str, str] = {}
    for name, model in ((str(name).strip(), model) for name, model in pairs):
        if not (name and model):
            raise ValueError("give a column's name and a model as NAME=MODEL, such as maths=maths.npz")
        if name.lower() in map(str.lower, scores):
            raise ValueError(f"two scores have the name {name}")
        scores[name] = str(path_text(model)).strip()
    return scores


class StepOptions(BaseModel):
    """The steps that both an export and `curate` can have."""

    lang: Annotated[tuple[str, ...] | None, BeforeValidator(_languages), Flag("CODES", several=True)] = (
        option(None, "Keep only these languages (deu,eng or de,en), judged on the extracted text.")
    )
    min_lang_confidence: Annotated[float, Flag("SHARE")] = option(
        0.8, "Minimum confidence for lang.", ge=0, le=1
    )
    filter: Annotated[Callable[..., Any] | None, BeforeValidator(_function), Flag("MODULE:FUNCTION")] = (
        option(
            None, "Your own function, which gets a document's columns as a dict and says whether to keep it."
        )
    )
    score: Annotated[dict[str, str], BeforeValidator(_scores), Flag("NAME=MODEL", several=True)] = option(
        {},
        "Add the column NAME, with scores from a file of train, a fastText FILE:LABEL, or hf:ORG/NAME[:LABEL].",
    )
    transform: Annotated[
        tuple[Callable[..., Any], ...], BeforeValidator(_functions), Flag("MODULE:NAME", several=True)
    ] = option(
        (), "Your own function or class, which gets a pandas frame of documents and adds or changes columns."
    )
    batch_size: Count = option(
        64, "The most documents that a model or a transform gets at once.", ge=1, le=100_000
    )
    where: Annotated[str | None, Flag("EXPRESSION")] = option(
        None, "Keep only the documents for which this pandas query expression is true.", min_length=1
    )


class ExtractionOptions(BaseModel):
    extractor: Annotated[
        str | Callable[[str, str], str] | None, BeforeValidator(_extractor), Flag("NAME")
    ] = option(None, "main (the default), resiliparse, raw, trafilatura or wet.")
    source_kind: Literal["warc", "wet"] | None = option(None, "wet is the same as the extractor wet.")
    links: Annotated[bool, Flag(negatable=True)] = option(True, "Write links as Markdown links.")
    images: Annotated[bool, Flag(negatable=True)] = option(False, "Write images.")
    pdf: bool = option(False, "Convert PDFs too. This needs the extra `pdf`.")

    @model_validator(mode="after")
    def _one_extractor(self) -> Self:
        if self.source_kind and self.extractor and (self.source_kind == "wet") != (self.extractor == "wet"):
            raise ValueError(f"source_kind {self.source_kind} does not go with that extractor")
        return self

    @property
    def conversion(self) -> Conversion:
        extractor = self.extractor or ("wet" if self.source_kind == "wet" else "main")
        return Conversion(extractor, self.links, self.images, self.pdf)


class ExportOptions(FetchOptions, StepOptions, ExtractionOptions, OutputOptions):
    """Where an export goes, and what is kept in it."""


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
    return tuple(sorted(names))


def _agents(value: Any) -> tuple[str, ...] | None:
    names = words(value)
    for name in names or ():
        if not re.fullmatch(r"[\w .*-]+", name):
            raise ValueError(f"{name!r} is not a crawler's name as robots.txt has it, such as GPTBot")
    return names


class CleaningOptions(BaseModel):
    quality: Annotated[str, BeforeValidator(_quality), Flag("basic|fineweb|off|FILE")] = option(
        "basic", "The quality rules: a built-in set, or a YAML file of thresholds."
    )
    dedup: Annotated[Literal["near", "text", "off"], BeforeValidator(_dedup)] = option(
        "near", "Keep one of each set of documents whose text is nearly the same, or the same."
    )
    dedup_threshold: Annotated[float, Flag("SHARE")] = option(
        0.8, "The share of their runs of five words that near duplicates have in common.", ge=0.5, le=1
    )
    dedup_paragraphs: bool = option(
        False, "Keep one copy of each long paragraph that recurs across documents."
    )
    against: Annotated[Paths, Flag("DATASET", several=True, paths=True)] = option(
        None, "Also remove the duplicates of documents that these datasets already have."
    )
    respect: Annotated[tuple[str, ...] | None, BeforeValidator(_respect), Flag("NAMES", several=True)] = (
        option(
            None,
            "Opt-outs to respect beside noai and tdm: noindex or robots. none clears those two, as in none,tdm.",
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
    decontaminate: Paths = option(
        None,
        "Remove the documents that contain an item of these benchmarks, in JSON, CSV or Parquet. FILE:COLUMN "
        "names the column of the items.",
    )
    mask_pii: bool = option(False, "Replace e-mail addresses and public IP addresses.")
    no_links: bool = option(False, "Keep only the text of links.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.against and self.dedup == "off":
            raise ValueError("against finds duplicates, so it needs dedup near or text")
        if "dedup_threshold" in self.model_fields_set and self.dedup != "near":
            raise ValueError("dedup_threshold is for near duplicates, so it needs dedup near")
        if (self.robots_agents or self.robots_crawl) and not self.respects_robots:
            raise ValueError("robots_agents and robots_crawl need robots in respect, as in --respect robots")
        return self

    @property
    def opt_outs(self) -> tuple[str, ...]:
        """The values of the `opt_out` column that remove a document."""
        named = self.respect or ()
        return tuple(
            one for one in OPT_OUTS if one in named or (one in _RESPECTED_BY_DEFAULT and "none" not in named)
        )

    @property
    def threshold(self) -> float | None:
        return self.dedup_threshold if self.dedup == "near" else None

    @property
    def respects_robots(self) -> bool:
        return "robots" in (self.respect or ())

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.robots_agents or _AGENTS)))


class CurateOptions(StepOptions, CleaningOptions, OutputOptions):
    """Where a curated dataset goes, and what is removed from it."""


class MixOptions(SelectionOptions, OutputOptions):
    """Where a mix goes, and what is in it."""


_Examples = Annotated[tuple[str, ...], BeforeValidator(texts), Flag("PATH...", several=True, paths=True)]


class TrainOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    positive: _Examples = option(
        ...,
        "Wanted pages: datasets, Parquet or JSON Lines with text or markdown, or folders of .md and .txt files.",
    )
    negative: _Examples = option(
        ..., "Other pages, in the same formats. An unlabelled sample of the crawl will do."
    )
    out: Annotated[PathText, Flag("MODEL.npz")] = option(
        ..., "The model's file. It replaces only an earlier model."
    )
