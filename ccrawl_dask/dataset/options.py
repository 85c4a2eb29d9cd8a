"""The options of an export, declared and validated once for the flags, the keywords and the job file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from ccrawl_dask.archive.coalesce import BANDWIDTH, GAP, MAX_SPAN
from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.extract.language import can_identify, language_code
from ccrawl_dask.options import Flag, PathText, Size, option, words
from ccrawl_dask.spellings import parse_bandwidth, parse_size
from ccrawl_dask.stages.named_function import NamedFunction

# A part's locations are held whole by the client and by the task that assembles it.
_LARGEST_PART = 1_000_000


def _count(value: Any) -> Any:
    return value.replace(",", "") if isinstance(value, str) and value[-4:-3] == "," else value


def _gap(value: Any) -> int | str:
    return "auto" if str(value).strip().lower() == "auto" else parse_size(value)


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


def _one_line(value: Any) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise ValueError(f"{value!r} is not a text")
    # A byte of a command line that is not UTF-8 cannot be written to the card.
    return None if value is None else " ".join(str(value).encode(errors="replace").decode().split())


def _function(value: Any) -> Any:
    return NamedFunction.parse(value) if isinstance(value, str) else value


Languages = Annotated[tuple[str, ...] | None, BeforeValidator(_languages), Flag("CODES", several=True)]
Filter = Annotated[
    Callable[[dict[str, Any]], object] | None, BeforeValidator(_function), Flag("MODULE:FUNCTION")
]


class ExportOptions(BaseModel):
    """Where a dataset goes, and what is kept in it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    out: Annotated[PathText, Flag("DIR")] = option(..., "The dataset's folder, local or any fsspec URL.")
    lang: Languages = option(
        None, "Keep only these languages (deu,eng or de,en), judged on the extracted text."
    )
    min_lang_confidence: Annotated[float, Flag("SHARE")] = option(
        0.8, "Minimum confidence for lang.", ge=0, le=1
    )
    dedup_digest: bool = option(False, "Keep one copy of each payload.")
    extractor: Annotated[
        str | Callable[[str, str], str] | None, BeforeValidator(_extractor), Flag("NAME")
    ] = option(None, "main (the default), resiliparse, raw, trafilatura or wet.")
    source_kind: Literal["warc", "wet"] | None = option(None, "wet is the same as the extractor wet.")
    links: Annotated[bool, Flag(negatable=True)] = option(True, "Write links as Markdown links.")
    images: Annotated[bool, Flag(negatable=True)] = option(False, "Write images.")
    pdf: bool = option(False, "Convert PDFs too. This needs the extra `pdf`.")
    filter: Filter = option(
        None, "Your own function, which gets a document's columns as a dict and says whether to keep it."
    )
    part_size: Annotated[int, BeforeValidator(_count), Flag("COUNT")] = option(
        50_000, "Locations per Parquet file.", ge=1, le=_LARGEST_PART
    )
    gap: Annotated[int | str, BeforeValidator(_gap), Flag("SIZE|auto")] = option(
        GAP,
        "Merge records into one request when they are at most this far apart. auto takes the gap that "
        "finishes soonest.",
    )
    bandwidth: Annotated[int, BeforeValidator(parse_bandwidth), Flag("SPEED")] = option(
        BANDWIDTH, "Download speed to assume for gap auto and for time estimates, such as 25MB or 200Mbit."
    )
    limit: Annotated[int, BeforeValidator(_count), Flag("COUNT", ("-n",))] = option(
        0, "Export only the first so many locations, or whole files. 0 means all.", ge=0
    )
    max_span: Size = option(MAX_SPAN, "Maximum size of a merged request.", ge=1)
    strict: bool = option(False, "Fail if a location can never be fetched, or an input line is cut off.")
    keep_records: bool = option(
        False, "Store every fetched record in the dataset's folder, to convert again with records_from."
    )
    append: bool = option(
        False, "Add this source to the finished dataset in out, leaving out what it has already."
    )
    retry_failed: bool = option(
        False,
        "Fetch again the locations that earlier runs skipped as not_found, refused, past_end or bad_record.",
    )
    title: Annotated[str | None, BeforeValidator(_one_line), Flag("TEXT")] = option(
        None, "The dataset's title, for its card."
    )
    license: Annotated[str | None, BeforeValidator(_one_line), Flag("NAME")] = option(
        None, "The dataset's licence, for its card. The Hub knows identifiers such as odc-by and cc-by-4.0."
    )
    push: Annotated[bool, Flag("[true|false]", optional_value=True)] = option(
        False, "Upload the finished dataset to the Hugging Face Hub."
    )
    repo: Annotated[str | None, Flag("ORG/NAME")] = option(None, "The Hub repository to push to.")
    storage_options: dict[str, Any] | None = option(
        None, "Passed to fsspec for the output and the input files.", repr=False
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.source_kind and self.extractor and (self.source_kind == "wet") != (self.extractor == "wet"):
            raise ValueError(f"source_kind {self.source_kind} does not go with that extractor")
        if self.push and not self.repo:
            raise ValueError("push needs a repo, as ORG/NAME")
        return self

    @property
    def conversion(self) -> Conversion:
        return Conversion(
            self.extractor or ("wet" if self.source_kind == "wet" else "main"),
            self.links,
            self.images,
            self.pdf,
        )
