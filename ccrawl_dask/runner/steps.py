"""What a step is. A stage works on one batch at a time, and a pass needs the whole corpus first.

A batch is an Arrow table of the documents that are still kept, with all their columns so far. It also has
`rank`, each row's place in its part, and `reason` and `detail`, which are null until a step drops the row.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.compute.engine import StoredTable
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.open import RowRange
from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.schema import STANDARD_COLUMNS, with_columns

RANK, PART = pa.field("rank", pa.int64()), pa.field("part", pa.int64())
# With `keep_records`, a row's WARC record travels beside it until its part is written, so a kill never parts them.
RECORD, RECORD_SIZE = pa.field("record", pa.large_binary()), pa.field("record_size", pa.int64())
# The runner's own columns of a batch. No column of a dataset may have one of these names.
RESERVED = ("reason", "detail", RANK.name, RECORD.name, RECORD_SIZE.name)

ReadTexts = Callable[[Sequence[tuple[int, int]]], list[str]]


class Column(NamedTuple):
    name: str
    type: pa.DataType
    # For the card.
    content: str = ""


def standard_columns(**contents: str) -> list[Column]:
    """Columns whose types the dataset's format fixes."""
    return [Column(name, STANDARD_COLUMNS.field(name).type, content) for name, content in contents.items()]


def dropping(batch: pa.Table, reason: str, details: Sequence[str | None]) -> pa.Table:
    """Drop the rows that have a detail, which says why. A row whose detail is None is kept."""
    detail = pa.array(details, pa.string())
    return with_columns(batch, reason=pc.if_else(pc.is_valid(detail), reason, None), detail=detail)


class Step:
    """What stages, passes and sources have in common. A step is sent to the workers, so it must be picklable.

    A subclass may set any of the properties as a plain class attribute.
    """

    # The reason that it gives when it breaks on a row. If it breaks on every row, the run fails.
    failure: str | None = None
    # What the error message calls it then.
    name = "a step"
    # Whether the card lists its reasons even if they removed nothing.
    is_rule = True
    # Whether it calls the user's own code. The files that it reads are then part of the resume check.
    runs_user_code = False
    # The same for all copies of one step, so that a worker sets it up only once.
    token: str

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        step = super().__new__(cls)
        vars(step)["token"] = uuid.uuid4().hex
        return step

    @property
    def columns(self) -> Sequence[Column]:
        """The columns that it adds to `data/`."""
        return ()

    @property
    def skipped_columns(self) -> Sequence[Column]:
        """The columns that it adds to `skipped/`."""
        return ()

    @property
    def reasons(self) -> Mapping[str, str]:
        """Each reason that it drops rows for, with its meaning.

        A key such as `quality:min_words` divides the reason `quality` by the start of its details.
        """
        return {}

    @property
    def verdicts(self) -> set[str]:
        """The reasons which show that it works as intended."""
        return {reason.partition(":")[0] for reason in self.reasons if reason != self.failure}

    @property
    def sentence(self) -> str:
        """What it did, in Markdown, for the card."""
        return ""

    @property
    def topics(self) -> Sequence[str]:
        """What it takes care of, such as "quality". A card warns of what no step in its history did."""
        return ()

    @property
    def shared_files(self) -> Sequence[SharedFile]:
        """Its data that is too large to send with every task."""
        return ()

    def settings(self) -> dict[str, Any]:
        """The options that decide its result. The card lists them, and a resume refuses a change."""
        return {}

    def versions(self) -> dict[str, str]:
        """As `settings`, for installed software. Each worker is asked, and all must agree."""
        return {}

    def findings(self, figures: Mapping[str, Any]) -> list[str]:
        """Its figures in the report, as lines of plain text for the summary and the card."""
        return []

    def can_judge(self, rows: pa.Table) -> pa.ChunkedArray | None:
        """Which of these finished rows show whether it works, if not all of them do."""
        return None

    def masked(self, text: str) -> str:
        """The text of a removed document, as it may be kept for `inspect`."""
        return text

    def setup(self) -> None:
        """Load what it needs. Each worker calls this once, before the first batch."""


class Stage(Step):
    """A step that may read any column, add columns, edit the text, and drop rows with `dropping`."""

    # How many rows it would like to get at once. A source that downloads gives fewer by default.
    batch_size = 1

    def run(self, batch: pa.Table) -> pa.Table:
        """The same rows in the same order. `markdown_length` and `simhash` follow a change of `markdown`."""
        raise NotImplementedError


@dataclass(frozen=True)
class PassContext:
    """What a pass has at hand while it decides."""

    # The dataset's folder, and the folder in it where the pass may keep files for a resume. A dry run, which sees
    # only a sample, has none.
    folder: Folder | None = None
    state: str = ""
    # In a dry run, the rows of which the pass sees a sample.
    all_input: Sequence[RowRange] = ()
    # Whatever is put here goes into the report.
    figures: dict[str, Any] = field(default_factory=dict)
    # Gives the Markdown of a few documents, each named by its part and its rank, as `keys` saw it. None in a dry
    # run, and for a pass with `input_columns`.
    read_texts: ReadTexts | None = None


class Pass(Step):
    """A step that sees the keys of all documents before it drops or changes any."""

    # If set, the keys need only these columns, and are taken from all input rows before any stage runs.
    input_columns: Sequence[str] = ()

    @property
    def key_columns(self) -> pa.Schema:
        """The columns that `keys` gives, but for `rank`."""
        raise NotImplementedError

    def keys(self, batch: pa.Table) -> pa.Table:
        """Any number of small rows for each document, with its `rank`. By default, its own `key_columns`."""
        return batch.select([*self.key_columns.names, RANK.name])

    def decide(self, keys: StoredTable, context: PassContext) -> StoredTable:
        """From all keys, which now have their `part` too, to rows with a `part` and a `rank`, in any order.

        This runs on the client, and leaves the work to the cluster through `compute.engine`.
        """
        raise NotImplementedError

    def apply(self, batch: pa.Table, decisions: pa.Table | None) -> pa.Table:
        """As `Stage.run`, given the decisions about this batch's part, if there are any.

        By default a document gets the columns of its decision, such as `reason` and `detail`.
        """
        if decisions is None:
            return batch
        found = decisions.take(pc.index_in(batch["rank"], decisions["rank"].combine_chunks()))
        names = [name for name in found.column_names if name not in (PART.name, RANK.name)]
        return with_columns(batch, **{name: found[name] for name in names})
