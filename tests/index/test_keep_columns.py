"""The input's own columns, from any format through a search or a fetch and into any output."""

import datetime
import decimal
import io
import json

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.formats import parquet, text
from ccrawl_dask.schema import CAPTURES, RECORDS, TEXT
from ccrawl_dask.warc.plan import first_rows, store_locations
from tests.commands import flags, run

CRAWL = "CC-MAIN-2026-30"
# `rank` and `line` are names that a search has for itself too. A type must hold for the whole of a column.
OWN = pa.table(
    {
        "rank": [2**60 + 1, None, 3, -4, 5, 6],
        "Score": [1.0, 2.0, None, 3.0, -0.25, 1e-7],
        "line": pa.array(['a "b",\nc', "=1+1", None, "é", "NA", "7"], TEXT),
        "zip": pa.array(["10", "20", "30", "40", "50", "007"], TEXT),
        "ok": [None, None, True, False, True, None],
        "date": pa.array(["2024-03-01T10:00:00Z"] * 6, TEXT),
    }
)
NESTED = pa.table({"tags": [[], None, ["a"], ["b", "c"], [], []], "meta": [{"n": n} for n in range(6)]})
ONLY_IN_PARQUET = pa.table(
    {
        "small": pa.array([1, None, 3, 4, 5, 6], pa.uint8()),
        "single": pa.array([0.5] * 6, pa.float32()),
        "seen": pa.array([datetime.datetime(2024, 3, 1, 12), *[None] * 5], pa.timestamp("ms", "UTC")),
        "day": [datetime.date(2024, 3, 1)] * 6,
        "price": [decimal.Decimal("1.50")] * 6,
        "blob": [b"\xff"] * 6,
    }
)


def beside(*tables):
    return pa.table({name: table[name] for table in tables for name in table.column_names})


EVERYTHING = beside(OWN, NESTED, ONLY_IN_PARQUET)


@pytest.fixture
def pages(sample):
    wanted = [row for row in sample.captures if row["crawl"] == CRAWL and row["languages"]]
    keys = [row["urlkey"] for row in sample.captures if row["crawl"] == CRAWL]
    once = {row["digest"]: row for row in wanted if keys.count(row["urlkey"]) == 1}
    return pa.Table.from_pylist(list(once.values())[:6], CAPTURES).sort_by("url")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_LINES", 3)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 2)


def save(table, path):
    rows = table.to_pylist()
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".csv":
        table.to_pandas(types_mapper=pd.ArrowDtype).to_csv(path, index=False)
    else:
        path.write_text(
            json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows)) + "\n"
        )
    return path


def assert_carries(result, expected):
    if not isinstance(result, pa.Table):
        computed = result.compute()
        assert computed.dtypes.equals(result.dtypes)
        result = pa.table(computed.reset_index(drop=True))
    found = result.sort_by("url").select(expected.column_names)
    assert (found.schema.types, found.to_pydict()) == (expected.schema.types, expected.to_pydict())


@pytest.mark.parametrize(
    ("suffix", "own"),
    [("csv", OWN), ("jsonl", beside(OWN, NESTED)), ("json", beside(OWN, NESTED)), ("parquet", EVERYTHING)],
)
def test_each_format_gives_its_columns_with_their_types(suffix, own, pages, sample, tmp_path):
    path, names = save(beside(own, pages), tmp_path / f"in.{suffix}"), own.column_names
    locations = cc.read_locations(path, keep_columns=names)
    assert list(locations.columns) == [*CAPTURES.names, *names]
    assert_carries(locations, own)
    assert_carries(cc.search(urls=path, crawls=CRAWL, keep_columns=names, archive=sample.archive), own)
    records = cc.fetch(locations[locations["length"] > 0], archive=sample.archive)
    assert list(records.columns) == [*RECORDS.names, *names]
    assert_carries(records, own)


@pytest.mark.parametrize("source", ["--urls", "--input"])
@pytest.mark.parametrize(
    "steps",
    [
        "--status 200 --locations",
        "-n 6",
        "--latest-only --drop-gone --dedup --sort oldest --max-buffer 2",
        "--at 2026 --per urlkey --missing-from {held}",
    ],
)
@pytest.mark.slow_cases
def test_every_step_of_a_search_carries_them(source, steps, pages, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 6)  # a list of several partitions would start a cluster
    held = save(pa.table({"url": ["https://other.test/"]}), tmp_path / "held.parquet")
    result = run(
        *("search", source, save(beside(EVERYTHING, pages), tmp_path / "in.parquet"), *flags(sample.server)),
        *(
            "--keep-columns",
            ",".join(EVERYTHING.column_names),
            "-o",
            "parquet",
            *steps.format(held=held).split(),
        ),
    )
    assert result.code == 0, result.errors
    assert_carries(pq.read_table(io.BytesIO(result.output)), EVERYTHING)


@pytest.mark.parametrize("output", ["jsonl", "json", "csv", "tsv", "table"])
def test_every_output_can_hold_them_and_be_read_again(output, pages, sample, tmp_path):
    result = run(
        *(
            "search",
            "--input",
            save(beside(EVERYTHING, pages), tmp_path / "in.parquet"),
            *flags(sample.server),
        ),
        *("--keep-columns", ",".join(EVERYTHING.column_names), "-o", output, "--out", tmp_path / "out"),
    )
    assert result.code == 0, result.errors
    written = (tmp_path / "out").read_text()
    assert all(value in written for value in ("2024-03-01 12:00:00", "1.50", "ff"))
    if output != "table":
        own = beside(OWN, NESTED) if "json" in output else OWN
        assert_carries(cc.read_locations(tmp_path / "out", keep_columns=own.column_names), own)
        assert ("'=1+1" in written) == ("sv" in output)


@pytest.mark.parametrize("on_cluster", [False, True], ids=["pandas", "dask on a cluster"])
def test_a_frame_gives_its_columns(on_cluster, pages, sample, request):
    own = beside(OWN, NESTED)
    frame = beside(own, pages).to_pandas(types_mapper=pd.ArrowDtype).astype({"zip": "category"})
    if on_cluster:
        request.getfixturevalue("client")
        frame = dd.from_pandas(frame, npartitions=2)
    else:
        frame = frame.assign(tags=NESTED["tags"].to_pylist()).set_axis([7] * 6)
    found = cc.search(
        urls=frame, crawls=CRAWL, keep_columns=own.column_names, latest_only=True, archive=sample.archive
    )
    assert_carries(cc.fetch(found, archive=sample.archive), own)
    assert_carries(cc.fetch(frame, keep_columns=own.column_names, archive=sample.archive), own)
    assert list(cc.fetch(frame, archive=sample.archive).columns) == RECORDS.names


def test_a_url_that_is_listed_twice_gives_a_row_for_each_of_its_values(pages, sample, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_LINES", 6)
    url = pages["url"][0]
    (tmp_path / "in").write_text(f"URL;SCORE\n{url};1\n{url};2\n{url};1\nnot a url;3\n")
    result = run(
        "search",
        "--urls",
        tmp_path / "in",
        "--keep-columns",
        "score",
        "--fields",
        "score",
        *flags(sample.server),
    )
    assert sorted(row["score"] for row in result.rows) == [1, 2]
    assert "3 found, 0 absent, 1 invalid" in result.errors


def test_a_clashing_column_is_kept_under_another_name(pages, sample, tmp_path):
    c4 = pa.table({"text": ["a"] * 6, "timestamp": ["2019-04-25T12:57:54Z"] * 6, "url": pages["url"]})
    found = cc.search(
        urls=save(c4, tmp_path / "c4.jsonl"),
        keep_columns="text,c4_time=timestamp,c4_url=url",
        archive=sample.archive,
    ).compute()
    assert found[["text", "c4_time", "c4_url"]].sort_values("c4_url").values.T.tolist() == [
        *c4.to_pydict().values()
    ]
    assert found["timestamp"].str.startswith("2026").all()


@pytest.mark.parametrize(
    "name", ["timestamp", "language", "Title", "body", "warc_date", "WARC-Filename", "input_url"]
)
def test_one_of_our_names_is_refused_with_the_remedy(name):
    for call in (
        lambda: cc.search(urls="unread", keep_columns=name),
        lambda: cc.read_locations("unread", keep_columns=["id", name]),
        lambda: cc.fetch(pd.DataFrame({name: []}), keep_columns=name),
    ):
        with pytest.raises(
            cc.UsageError, match=f"{name} clashes with our column .* as in source_[a-z]+={name}"
        ):
            call()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_column_that_a_file_lacks_is_refused(suffix, pages, tmp_path):
    paths = [save(beside(OWN, pages), tmp_path / f"a.{suffix}"), save(pages, tmp_path / f"b.{suffix}")]
    with pytest.raises(cc.UsageError, match=rf"b\.{suffix} has no column score"):
        cc.read_locations(paths, keep_columns="score")


def test_other_mistakes_are_named(tmp_path, sample):
    (tmp_path / "plain").write_text("https://a.test/\n")
    for options, message in (
        ({"urls": tmp_path / "plain", "keep_columns": "score"}, "has no column score; it has no header"),
        ({"urls": ["a.test"], "keep_columns": "score"}, "urls has no column score"),
        ({"pattern": "a.test", "keep_columns": "score"}, "needs urls or input"),
        ({"urls": ["a.test"], "keep_columns": "a=x,A=y"}, "clashes with another kept column"),
        ({"urls": ["a.test"], "keep_columns": '@a"'}, "cannot be the name"),
    ):
        with pytest.raises(cc.UsageError, match=message):
            cc.search(**options, archive=sample.archive)


def test_json_values_of_several_types_become_text_and_long_integers_stay_exact(tmp_path):
    values = {
        "mixed": [1, 2, 3, "x", 5, True],
        "hash": [2**64 - 1, 2, 3, 4, 5, 6],
        "grown": [{"a": 1}] * 3 + [{"b": "x"}] * 3,
    }
    rows = [
        {"filename": "a", "offset": n, "length": 1, **{key: values[key][n] for key in values}}
        for n in range(6)
    ]
    (tmp_path / "in").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = cc.read_locations(tmp_path / "in", keep_columns=list(values)).compute()
    assert found["mixed"].tolist() == ["1", "2", "3", "x", "5", "true"]
    assert found["hash"].tolist() == list(map(str, values["hash"]))
    assert found["grown"].tolist()[2:4] == [{"a": 1, "b": None}, {"a": None, "b": "x"}]


def test_a_column_that_dask_partitioned_on_is_kept_and_its_index_is_not(pages, tmp_path):
    frame = pages.to_pandas().assign(bucket=[1, 1, 2, 2, 3, 3], split="a/b")
    dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path, partition_on=["bucket", "split"])
    expected = pa.table({"bucket": frame["bucket"], "split": pa.array(frame["split"], TEXT)})
    assert_carries(cc.read_locations(tmp_path, keep_columns="bucket,split"), expected)
    with pytest.raises(cc.UsageError, match="has no column __null_dask_index__"):
        cc.read_locations(tmp_path, keep_columns="__null_dask_index__")


def test_whole_documents_make_smaller_partitions(pages, tmp_path, monkeypatch):
    for module, name, limit in (
        (text, "BLOCK_BYTES", 2500),
        (parquet, "BLOCK_BYTES", 2500),
        (parquet, "BLOCK_ROWS", 99),
    ):
        monkeypatch.setattr(module, name, limit)
    monkeypatch.setattr(text, "BLOCK_LINES", 99)
    path = save(beside(pages, pa.table({"text": [str(n) * 1000 for n in range(6)]})), tmp_path / "in.parquet")
    assert cc.read_locations(path, keep_columns="text").npartitions > 2 * cc.read_locations(path).npartitions


@pytest.mark.parametrize(("delimiter", "expected"), [(";", [0.25, 3.0]), ("\t", ["0,25", "3"])])
def test_a_comma_is_a_decimal_mark_between_semicolons(delimiter, expected, tmp_path):
    (tmp_path / "in").write_text(
        "filename;offset;length;score\na;1;2;0,25\na;3;4;3\n".replace(";", delimiter)
    )
    assert cc.read_locations(tmp_path / "in", keep_columns="score")["score"].compute().tolist() == expected


def test_the_first_locations_are_stored_with_them(pages, tmp_path):
    names = EVERYTHING.column_names
    locations = cc.read_locations(
        save(beside(EVERYTHING, pages), tmp_path / "in.parquet"), keep_columns=names
    )
    stored = store_locations(first_rows(locations, 5, names), count_repeats=True, keep_columns=names)
    assert_carries(pa.concat_tables(stored.tables()), EVERYTHING[:5])
