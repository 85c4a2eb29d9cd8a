"""The stages that run what the user wrote: a filter, a transform, or a `where` expression."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ccrawl_dask.dataset.card import code
from ccrawl_dask.errors import UsageError
from ccrawl_dask.runner.files_read import note_file
from ccrawl_dask.runner.fragments import unified
from ccrawl_dask.runner.steps import RESERVED, Stage, dropping
from ccrawl_dask.schema import conformed, from_series, to_frame, with_columns
from ccrawl_dask.stages.fingerprint import describe_function, named_files
from ccrawl_dask.stages.named_function import NamedFunction

_LONGEST_DETAIL = 500
_TIME_WITH_ZONE = re.compile(r"\d ?(?:Z|UTC|[+-]\d\d:\d\d)['\"]|:\d\d ?[+-]\d{4}['\"]|tz_")


@dataclass(frozen=True)
class Drop:
    """What a filter returns to drop a document for a reason of its own. It counts as false.

    The document is counted and listed as `filtered:` and that reason, with `detail` beside it.

    >>> def keep(row):
    ...     return row["markdown_length"] >= 500 or Drop("too_short", f"{row['markdown_length']} bytes")
    >>> keep({"markdown_length": 80})
    Drop(reason='too_short', detail='80 bytes')
    """

    reason: str
    detail: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.reason, str) and re.fullmatch(r"\w[\w .-]{0,59}", self.reason)):
            raise ValueError(f"the reason {self.reason!r} is not a short name, such as too_short")

    def __bool__(self) -> bool:
        return False


@dataclass
class _OwnFunction(Stage):
    """Calls a function, or an object of a class that each worker makes once."""

    function: Callable[..., Any]

    runs_user_code = True

    @property
    def loaded(self) -> Callable[..., Any]:
        return self.function.load() if isinstance(self.function, NamedFunction) else self.function

    @property
    def function_name(self) -> str:
        return str(getattr(self.loaded, "__name__", type(self.loaded).__name__))

    def setup(self) -> None:
        for path in named_files(self.loaded):
            note_file(path)
        self.call: Any = self.loaded
        if inspect.isclass(self.call) and issubclass(self.call, Callable):  # type: ignore[arg-type]
            try:
                self.call = self.call()
            except (Exception, SystemExit) as error:
                raise UsageError(f"cannot set up {self.function_name}: {_described(error)}") from None


@dataclass
class Filter(_OwnFunction):
    """Keeps the documents for which the function, given their columns as a dict, returns true."""

    failure = "filter_failed"
    name = "the filter"

    @property
    def reasons(self) -> dict[str, str]:
        return {
            "filtered": "The job's own filter or condition dropped it",
            "filter_failed": "The job's own filter raised an error",
        }

    @property
    def sentence(self) -> str:
        return f"The job's own filter {code(self.function_name)} chose among the documents."

    def settings(self) -> dict[str, Any]:
        return {"filter": describe_function(self.loaded)}

    def run(self, batch: pa.Table) -> pa.Table:
        reasons, details = zip(*map(self._verdict, _documents(batch).to_pylist()), strict=True)
        return with_columns(
            batch, reason=pa.array(reasons, pa.string()), detail=pa.array(details, pa.string())
        )

    def _verdict(self, document: dict[str, Any]) -> tuple[str | None, str | None]:
        try:
            answer = self.call(document)
            if isinstance(answer, Drop):
                return f"filtered:{answer.reason}", _storable(str(answer.detail or answer.reason))
            return (None, None) if answer else ("filtered", "the filter function did not keep it")
        except (Exception, SystemExit) as error:
            return "filter_failed", _described(error)


@dataclass
class Transform(_OwnFunction):
    """Gives the function a pandas frame of documents, and takes the columns that it adds or changes."""

    # Its place among the job's transforms, from 1.
    number: int = 1
    batch_size: int = 64

    failure = "transform_failed"
    name = "the transform"

    @property
    def reasons(self) -> dict[str, str]:
        return {"transform_failed": "The job's own transform raised an error"}

    @property
    def sentence(self) -> str:
        return f"The job's own transform {code(self.function_name)} added or changed columns."

    def settings(self) -> dict[str, Any]:
        return {
            "transform" if self.number == 1 else f"transform_{self.number}": describe_function(self.loaded)
        }

    def run(self, batch: pa.Table) -> pa.Table:
        pieces = (batch[start : start + self.batch_size] for start in range(0, len(batch), self.batch_size))
        results = [
            one for rows in pieces for one in _sparing_the_others(self._transformed, rows, "transform_failed")
        ]
        schema = unified([result.schema for result in results])
        return pa.concat_tables(conformed(result, schema) for result in results)

    def _transformed(self, batch: pa.Table) -> pa.Table:
        frame = self.call(to_frame(_documents(batch), nullable=True))
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(
                f"{self.function_name} must return the frame, and returned {type(frame).__name__}"
            )
        if len(frame) != len(batch):
            raise ValueError(
                f"{self.function_name} must return all the rows. To drop some, add a column and use where"
            )
        if sorted(frame.index) == list(range(len(batch))):
            frame = frame.sort_index()
        before = batch["url"].to_pylist()
        after = list(frame.get("url", before))
        if after != before and sorted(after) == sorted(before):
            raise ValueError(f"{self.function_name} must keep the order of the rows, or their index")
        columns = {}
        for name, values in frame.items():
            if not isinstance(name, str) or name in (*RESERVED, "duplicate_of"):
                raise ValueError(f"{self.function_name} adds the column {name!r}, which needs another name")
            columns[name] = from_series(values)
            if name in batch.column_names and not pa.types.is_null(batch[name].type):
                columns[name] = columns[name].cast(batch[name].type)
            elif pa.types.is_nested(columns[name].type):  # Parquet cannot store every such type
                pq.write_table(pa.table({name: columns[name][:0]}), pa.BufferOutputStream())
        if "markdown" in columns and columns["markdown"].null_count:
            raise ValueError(f"{self.function_name} left markdown without a value")
        return with_columns(batch, **columns)


@dataclass
class Where(Stage):
    """Keeps the documents for which a pandas `query` expression is true."""

    expression: str

    failure = "where_failed"
    name = "the where expression"

    @property
    def reasons(self) -> dict[str, str]:
        return {
            "filtered": "The job's own filter or condition dropped it",
            "where_failed": "The job's own condition raised an error",
        }

    @property
    def sentence(self) -> str:
        return f"Only documents where {code(self.expression)} were kept."

    def settings(self) -> dict[str, Any]:
        return {"where": self.expression}

    def check(self, columns: pa.Schema, may_be_more: bool) -> None:
        """Refuse an expression that cannot work. `may_be_more` says that transforms add unknown columns."""
        try:
            self._kept(columns.empty_table())
        except pd.errors.UndefinedVariableError as error:
            if not may_be_more:
                raise UsageError(f"where: {error}. The columns are {', '.join(columns.names)}") from None
        except Exception as error:
            raise UsageError(
                f"where: {self.expression!r} is no condition on the columns: {_described(error)}"
            ) from None

    def run(self, batch: pa.Table) -> pa.Table:
        return pa.concat_tables(_sparing_the_others(self._kept, batch, "where_failed"))

    def _kept(self, batch: pa.Table) -> pa.Table:
        named = [name for name in batch.column_names if name in self.expression and name not in RESERVED]
        frame = to_frame(batch.select(named), nullable=True)
        if not _TIME_WITH_ZONE.search(
            self.expression
        ):  # a date such as '2024-01-01' is then taken to be in UTC
            zoned = [name for name in named if getattr(batch[name].type, "tz", None)]
            frame = frame.assign(**{name: frame[name].dt.tz_convert(None) for name in zoned})
        answers = frame.eval(self.expression, engine="python", local_dict={}, global_dict={})
        if not isinstance(answers, pd.Series) or pd.api.types.infer_dtype(answers) not in (
            "boolean",
            "empty",
        ):
            raise TypeError("it must be true or false for each document, as in `score > 0.5`")
        detail = _storable(f"not {self.expression}")
        return dropping(batch, "filtered", [None if one else detail for one in answers.fillna(False)])


def _documents(batch: pa.Table) -> pa.Table:
    return batch.select([name for name in batch.column_names if name not in RESERVED])


def _sparing_the_others(
    function: Callable[[pa.Table], pa.Table], batch: pa.Table, failure: str
) -> list[pa.Table]:
    """The function's result. If it raises, it gets each half of the batch, until the rows that cause it are alone."""
    try:
        return [function(batch)]
    except (Exception, SystemExit) as error:
        if len(batch) == 1:
            return [dropping(batch, failure, [_described(error)])]
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return [result for half in halves for result in _sparing_the_others(function, half, failure)]


def _described(error: BaseException) -> str:
    return _storable(f"{type(error).__name__}: {error}")


def _storable(detail: str) -> str:
    return detail[:_LONGEST_DETAIL].encode(errors="replace").decode()
