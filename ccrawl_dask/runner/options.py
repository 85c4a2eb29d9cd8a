"""The options of every command that writes a dataset."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from ccrawl_dask.options import Flag, PathText, option


def _one_line(value: Any) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise ValueError(f"{value!r} is not a text")
    # A byte of a command line that is not UTF-8 cannot be written to the card.
    return None if value is None else " ".join(str(value).encode(errors="replace").decode().split())


class OutputOptions(BaseModel):
    """Where a dataset goes, and what its card says."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    out: Annotated[PathText, Flag("DIR")] = option(..., "The dataset's folder, local or any fsspec URL.")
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
    replace: bool = option(False, "Let push delete the parts of another dataset in the repository.")
    storage_options: dict[str, Any] | None = option(
        None, "Passed to fsspec for the output and the input files.", repr=False
    )

    @model_validator(mode="after")
    def _push_has_a_repo(self) -> Self:
        if self.push and not self.repo:
            raise ValueError("push needs a repo, as ORG/NAME")
        if self.replace and not self.push:
            raise ValueError("replace is about the repository on the Hub, so it needs push")
        return self
