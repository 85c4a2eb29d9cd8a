"""The options of an export, declared and validated once for the flags, the keywords and the job file."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ccrawl_dask.archive.coalesce import GAP, MAX_SPAN
from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.convert import Conversion
from ccrawl_dask.extract.language import can_identify, language_code
from ccrawl_dask.spellings import parse_size

M = TypeVar("M", bound=BaseModel)

# A part's locations are held whole by the client and by the task that assembles it.
_LARGEST_PART = 1_000_000


def _count(value: Any) -> Any:
    return value.replace(",", "") if isinstance(value, str) and value[-4:-3] == "," else value


def _extractor(value: Any) -> Any:
    name = value.strip().lower() if isinstance(value, str) else value
    if isinstance(name, str) or callable(name):
        return Conversion(name).extractor
    raise ValueError("give an extractor's name, or a function of (html, url)")


Size = Annotated[int, BeforeValidator(parse_size)]
PathText = Annotated[
    str,
    BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path),
    Field(min_length=1),
]
Language = Annotated[
    str | None, BeforeValidator(lambda code: None if code is None else language_code(str(code)))
]


class ExportOptions(BaseModel):
    """Where a dataset goes, and what is kept in it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    out: PathText = Field(description="The dataset's folder, local or any fsspec URL.")
    lang: Language = Field(None, description="Keep only this language, judged on the extracted text.")
    min_lang_confidence: float = Field(0.8, ge=0, le=1, description="The least confidence that `lang` takes.")
    dedup_digest: bool = Field(False, description="Keep one copy of each payload.")
    extractor: Annotated[str | Callable[[str, str], str] | None, BeforeValidator(_extractor)] = Field(
        None, description="main (the default), resiliparse, raw, trafilatura or wet."
    )
    source_kind: Literal["warc", "wet"] | None = Field(
        None, description="`wet` is the same as the extractor."
    )
    links: bool = Field(True, description="Write links as Markdown links.")
    images: bool = Field(False, description="Write images.")
    filter: Callable[[dict[str, Any]], bool] | None = Field(None, description="Says which rows to keep.")
    part_size: Annotated[int, BeforeValidator(_count)] = Field(
        50_000, ge=1, le=_LARGEST_PART, description="Locations a part."
    )
    gap: Size = Field(GAP, description="Records at most this far apart share a request.")
    max_span: Size = Field(MAX_SPAN, ge=1, description="The most that a shared request reads.")
    strict: bool = Field(False, description="Fail if any location can never be fetched.")
    push: bool = Field(False, description="Upload the finished dataset to the Hugging Face Hub.")
    repo: str | None = Field(None, description="The Hub's ORG/NAME to push to.")
    storage_options: dict[str, Any] | None = Field(None, repr=False, description="Passed to fsspec.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.source_kind and self.extractor and (self.source_kind == "wet") != (self.extractor == "wet"):
            raise ValueError(f"source_kind {self.source_kind} does not go with that extractor")
        if self.lang and not can_identify(self.lang):
            raise ValueError(
                f"lang: the language identifier never gives {self.lang}, so nothing would be kept"
            )
        if self.push and not self.repo:
            raise ValueError("push needs a repo, as ORG/NAME")
        return self

    @property
    def conversion(self) -> Conversion:
        return Conversion(
            self.extractor or ("wet" if self.source_kind == "wet" else "main"), self.links, self.images
        )


def validated(
    model: type[M], values: Mapping[str, Any], place: Callable[[tuple[str, ...]], str] = ".".join
) -> M:
    """`model` from `values`, or a `UsageError` that names each wrong key, at its `place`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        # An unknown key comes first, since it is often why another is missing.
        for problem in sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden"):
            path, keys = _known_part(model, problem["loc"])
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                message = f"there is no such key; {nearest_key(path[-1], keys)}"
            elif problem["type"] == "missing":
                message = "this is required"
            problems.setdefault(place(path), message)
        lines = [f"{where}: {message}" if where else message for where, message in problems.items()]
        raise UsageError("\n".join(lines)) from None


def nearest_key(wrong: str, keys: Iterable[str]) -> str:
    return f"the nearest is `{difflib.get_close_matches(wrong, list(keys), n=1, cutoff=0)[0]}`"


def _known_part(model: type[BaseModel], location: tuple[int | str, ...]) -> tuple[tuple[str, ...], list[str]]:
    """The keys of an error's location, less pydantic's names for union members, and the last one's siblings."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not location:
        return (), list(fields)
    key = str(location[0])
    inner = getattr(fields[key].annotation, "__args__", ()) if key in fields else ()
    for kind in inner:
        if location[1:] and isinstance(kind, type) and issubclass(kind, BaseModel):
            path, keys = _known_part(kind, location[1:])
            return (key, *path), keys
    return (key,), list(fields)
