import dataclasses
import datetime
import enum
import functools
import logging
import re
import types
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.stages.fingerprint import describe_function
from tests.archives import numbered


@dataclasses.dataclass
class Rule:
    least: object


class Settings:
    def __init__(self, least):
        self._least = least

    def keep(self, row):
        return self._least


Level = enum.Enum("Level", ["low", "high"])
KINDS = {
    "datetime": lambda n: datetime.datetime(2024, n, 1, tzinfo=datetime.UTC),
    "timedelta": lambda n: datetime.timedelta(n),
    "path": lambda n: Path(str(n)),
    "decimal": Decimal,
    "fraction": Fraction,
    "numpy number": np.int64,
    "array": lambda n: np.arange(5_000) * (np.arange(5_000) != n + 2_000),
    "series": lambda n: pd.Series(["a", str(n)]),
    "timestamp": lambda n: pd.Timestamp(2024, n, 1),
    "enum": Level,
    "range": range,
    "dataclass": Rule,
    "own class": Settings,
    "method": lambda n: Settings(n).keep,
    "namespace": lambda n: types.SimpleNamespace(least=n),
    "method of a pattern": lambda n: re.compile(str(n)).search,
    "deep inside": lambda n: {"a": [{"b": [(Rule({Decimal(n)}),)]}]},
    "swapped": lambda n: [Path(str(n)), Path(str(3 - n))],
    "cached function": lambda n: functools.cache(lambda: n),
}


def capturing(value):
    return lambda row: value is not None


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_the_fingerprint_follows_a_captured_value(make):
    first, again, second = (describe_function(capturing(make(n))) for n in (1, 1, 2))
    assert first == again != second


def test_state_that_is_no_setting_does_not_count():
    looped = []
    looped.append(looped)
    logger = logging.getLogger("a test")
    before = describe_function(capturing([looped, logger, object()]))
    logger.isEnabledFor(logging.DEBUG)
    assert describe_function(capturing([looped, logger, object()])) == before


def test_a_resume_refuses_a_filter_whose_date_changed(tmp_path, client):
    def since(day):
        return lambda row: row["fetch_time"].date() > day

    def export(day):
        frame = pd.DataFrame(numbered(tmp_path, 1, 2))
        return cc.export_markdown(
            frame, tmp_path / "out", filter=since(day), archive=cc.Archive(str(tmp_path))
        )

    assert export(datetime.date(2000, 1, 1)).documents == export(datetime.date(2000, 1, 1)).documents == 2
    with pytest.raises(cc.UsageError, match="filter was"):
        export(datetime.date(2000, 1, 2))
