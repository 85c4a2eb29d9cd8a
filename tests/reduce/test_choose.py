import gc
import logging
import random
import resource
from datetime import datetime, timedelta

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ccrawl_dask as cc
from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.reduce.choose import dedup, latest, nearest
from ccrawl_dask.reduce.rules import epoch_seconds
from ccrawl_dask.schema import CAPTURES, to_frame, to_table

NEW_YEAR = datetime(2024, 1, 1)


def capture(page, hours, digest, offset, scheme="https"):
    return dict.fromkeys(CAPTURES.names) | {
        "url": f"{scheme}://a.test/{page}",
        "urlkey": f"test,a)/{page}",
        "timestamp": f"{NEW_YEAR + timedelta(hours=hours):%Y%m%d%H%M%S}",
        "digest": digest,
        "filename": "a.warc.gz",
        "offset": offset,
        "length": 1,
    }


def many(count, pages, seed=0):
    pick = random.Random(seed).randrange
    return [
        capture(pick(pages), pick(-40, 40) * 500, f"D{pick(pages)}" if pick(9) else None, offset)
        for offset in range(count)
    ]


def frame_of(rows, parts=3):
    return dd.from_pandas(to_frame(pa.Table.from_pylist(rows, CAPTURES)), npartitions=parts)


def rows_of(frame):
    return to_table(frame.compute(), CAPTURES).to_pylist()


def by_dictionary(rows, key, at=None, not_after=False):
    def since(row):
        return (datetime.strptime(row["timestamp"], "%Y%m%d%H%M%S") - NEW_YEAR).total_seconds()

    def tie(row):
        return row["url"], row["offset"], row["digest"] is None, row["digest"] or ""

    best = {}
    for place, row in sorted(
        enumerate(rows), key=lambda pair: (abs(since(pair[1])) if at else 0, -since(pair[1]), tie(pair[1]))
    ):
        if not (not_after and since(row) > 0):
            best.setdefault(row[key] or place, row)
    return sorted(
        best.values(),
        key=lambda row: (-since(row), row[key] is None, row[key] or "", row["offset"], tie(row)),
    )


captures = st.lists(
    st.builds(
        capture,
        st.integers(0, 5),
        st.sampled_from([-9000, -24, -1, 0, 1, 24, 3600]),
        st.sampled_from([None, "", "A", "B", "C"]),
        st.integers(0, 3),
        st.sampled_from(["http", "https"]),
    ),
    max_size=40,
)
shapes = {"rows": captures, "parts": st.integers(1, 5), "budget": st.sampled_from([1, 7, 10**6])}
pers = st.sampled_from(["url", "urlkey"])


@settings(max_examples=18)
@given(**shapes, per=pers, not_after=st.booleans())
@pytest.mark.slow
def test_nearest_agrees_with_a_dictionary(rows, parts, budget, per, not_after):
    result = nearest(frame_of(rows, parts), "2024-01-01", per=per, not_after=not_after, max_buffer=budget)
    assert rows_of(result) == by_dictionary(rows, per, at=True, not_after=not_after)


@settings(max_examples=12)
@given(**shapes, per=pers)
def test_latest_and_dedup_agree_with_a_dictionary(rows, parts, budget, per):
    frame = frame_of(rows, parts)
    assert rows_of(latest(frame, per=per, max_buffer=budget)) == by_dictionary(rows, per)
    assert rows_of(dedup(frame, max_buffer=budget)) == by_dictionary(rows, "digest")


@pytest.mark.slow
def test_reductions_combine_on_a_cluster_and_announce_scratch_once(client, caplog):
    rows = many(16_000, pages=9000)
    with caplog.at_level(logging.INFO, "ccrawl_dask"):
        result = dedup(nearest(frame_of(rows, 7), "2024", max_buffer=50).query("length > 0"), max_buffer=50)
    gc.collect()
    assert rows_of(result) == by_dictionary(by_dictionary(rows, "url", at=True), "digest")
    assert caplog.text.count("using scratch files") == 1


def test_a_tiny_budget_on_many_rows_leaves_only_its_result_in_scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    rows = many(20_000, pages=9000)
    result = latest(frame_of(rows, 3), max_buffer=50)
    assert rows_of(result) == by_dictionary(rows, "url")
    assert len(list(tmp_path.glob("*/partition-*"))) <= 2 * result.npartitions
    del result
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.slow_cases
def test_rare_repeats_are_found_in_partitions_that_are_not_reduced_by_themselves(parts):
    rows = [capture(page, page % 700, None, page) for page in range(33_000)]
    rows += [capture(page, page % 700 + page % 3 - 1, None, 40_000 + page) for page in range(0, 33_000, 97)]
    assert rows_of(latest(frame_of(rows, parts), max_buffer=20_000)) == by_dictionary(rows, "url")


@pytest.mark.parametrize(
    "stamp",
    [
        "20230229000000",
        "20241301000000",
        "20240100000000",
        "20240101240000",
        "20240101006000",
        "20240101000060",
    ],
)
def test_every_part_of_a_timestamp_must_be_real(stamp):
    real = [datetime(2024, 2, 29, 23, 59, 59), None, datetime(1969, 12, 31, 1, 2, 3)]
    stamps = [time and f"{time:%Y%m%d%H%M%S}" for time in real]
    assert epoch_seconds(pa.chunked_array([stamps])).cast(pa.timestamp("s")).to_pylist() == real
    with pytest.raises(UsageError, match=stamp):
        epoch_seconds(pa.chunked_array([[*stamps, stamp]]))


def test_nothing_is_announced_within_the_budget(caplog):
    with caplog.at_level(logging.INFO, "ccrawl_dask"):
        latest(frame_of(many(300, pages=50)))
    assert "scratch" not in caplog.text


@pytest.mark.parametrize("digest", ["HOT", None])
def test_neither_a_hot_key_nor_a_missing_one_makes_a_large_partition(digest):
    rows = [capture(offset, 0, digest, offset) for offset in range(4000)]
    result = dedup(frame_of(rows, 8), max_buffer=10)
    assert max(result.map_partitions(len).compute()) < 1500
    assert rows_of(result) == by_dictionary(rows, "digest")


@pytest.mark.parametrize("budget", [2, 1000])
def test_the_users_own_columns_keep_their_values_and_dtypes(budget):
    own = {
        "big": pd.array([2**62 + 1, None] * 4, dtype="Int64"),
        "hash": pd.Series([2**63 + 1] * 8, dtype="uint64"),
        "score": [0.5, float("nan")] * 4,
        "flag": [True, False] * 4,
        "kind": pd.Categorical(["b", "a"] * 4, categories=["b", "c", "a"]),
        "seen": pd.date_range("2024-01-01", periods=8, tz="Europe/Oslo"),
        "tags": [["x"], {"y": 1}, b"\xff", None] * 2,
        "nested": pd.array([[1], None] * 4, dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
        "digest": float("nan"),
        7: "seven",
    }
    frame = pd.DataFrame(
        {"url": list("abcdefgh"), "timestamp": [f"202{9 - n}0101000000" for n in range(8)], **own}
    )
    for reduction in (latest, dedup):
        result = reduction(frame[::-1], max_buffer=budget)
        assert result.dtypes.equals(frame.dtypes)
        pd.testing.assert_frame_equal(result.compute().reset_index(drop=True), frame)


def test_a_column_categorised_partition_by_partition_survives():
    rows = many(60, pages=20)
    frame = frame_of(rows).assign(own=lambda rows: rows.digest).astype({"url": "category", "own": "category"})
    result = latest(frame, max_buffer=5).compute()
    assert result.url.tolist() == [row["url"] for row in by_dictionary(rows, "url")]
    assert result.own.dropna().tolist() == result.digest.dropna().tolist()


def test_a_capture_without_a_time_loses_and_one_without_a_urlkey_gets_it():
    rows = [capture(1, 0, None, 0) | {"timestamp": None}, capture(1, 5, None, 1, "http") | {"urlkey": None}]
    assert [row["offset"] for row in rows_of(nearest(frame_of(rows), "2024", per="urlkey"))] == [1]
    assert [row["offset"] for row in rows_of(latest(frame_of(rows)))] == [1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: latest(rows, per="host"), "'url' or 'urlkey'"),
        (lambda rows: latest(rows, max_buffer=0), "max_buffer"),
        (lambda rows: dedup(rows.drop(columns="digest")), "needs the column digest"),
        (lambda rows: latest(rows.assign(timestamp="yesterday")), "'yesterday'"),
        (lambda rows: latest(rows.assign(timestamp="20241301000000")), "20241301000000"),
        (lambda rows: nearest(rows, "soon"), "soon"),
    ],
)
def test_wrong_usage_is_named(call, message):
    with pytest.raises(UsageError, match=message):
        call(frame_of(many(5, pages=2)))


@pytest.mark.parametrize(
    "timestamp",
    [
        "20240231000000",
        "20230229000000",
        "20240101240000",
        "20240101006000",
        "20240101000060",
        "2024111000000",
    ],
)
@pytest.mark.parametrize("kind", [str, int])
def test_a_time_that_does_not_exist_is_refused(timestamp, kind):
    rows = pd.DataFrame({"url": "https://a.test/", "timestamp": [kind("20240229235959"), kind(timestamp)]})
    assert len(cc.latest(rows[:1])) == 1
    with pytest.raises(UsageError, match=timestamp):
        cc.latest(rows)


def test_times_may_be_numbers_with_gaps():
    rows = pd.DataFrame({"url": "https://a.test/", "timestamp": [20240229235959, None, 20240229235958]})
    assert cc.latest(rows).compute().timestamp.tolist() == [20240229235959]


def test_a_full_disk_names_the_folder_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    frame = frame_of(many(3000, pages=3000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(CcrawlError, match=f"disk is full.*{tmp_path}"):
            dedup(frame, max_buffer=10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
