"""The options that say how an export reads the archive."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from ccrawl_dask.archive.coalesce import BANDWIDTH, GAP, MAX_SPAN
from ccrawl_dask.options import Count, Flag, OptionalPath, Size, Texts, option
from ccrawl_dask.spellings import parse_bandwidth, parse_size

# A part's locations are held whole by the client and by the task that cuts it into chunks.
_LARGEST_PART = 1_000_000


def _gap(value: Any) -> int | str:
    return "auto" if str(value).strip().lower() == "auto" else parse_size(value)


class FetchOptions(BaseModel):
    dedup_digest: bool = option(False, "Keep one copy of each payload.")
    part_size: Count = option(50_000, "Locations per Parquet file.", ge=1, le=_LARGEST_PART)
    gap: Annotated[int | str, BeforeValidator(_gap), Flag("SIZE|auto")] = option(
        GAP,
        "Merge records into one request when they are at most this far apart. auto takes the gap that "
        "finishes soonest.",
    )
    bandwidth: Annotated[int, BeforeValidator(parse_bandwidth), Flag("SPEED")] = option(
        BANDWIDTH, "Download speed to assume for gap auto and for time estimates, such as 25MB or 200Mbit."
    )
    limit: Annotated[Count, Flag("COUNT", ("-n",))] = option(
        0, "Export only the first so many locations, or whole files. 0 means all.", ge=0
    )
    budget: Annotated[Count | None, Flag("COUNT")] = option(
        None, "Fetch at most this many of the locations, chosen so that as many as possible are kept.", ge=1
    )
    reuse: Annotated[OptionalPath, Flag("DATASET")] = option(
        None, "Take the pages that have not changed from this earlier export, and fetch only the others."
    )
    keep_columns: Annotated[Texts, Flag("NAMES", several=True)] = option(
        None, "Carry these columns of the input into the dataset. NEW=OLD keeps one under another name."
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
