import gc
import json
import logging
import random
import shutil
from pathlib import Path

import dask.dataframe as dd
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import UsageError
from ccrawl_dask.reduce.choose import latest
from ccrawl_dask.reduce.missing import missing_from
from ccrawl_dask.schema import DOCUMENTS, SKIPPED

GO_COLUMNS = pa.schema(list(DOCUMENTS)[:12])
STORED = Path(__file__).parents[1] / "stored/format-1"


def url(page):
    return f"https://a.test/{page}"


def write(path, pages, schema=GO_COLUMNS):
    with fsspec.open(str(path), "wb", auto_mkdir=True) as file:
        pq.write_table(pa.Table.from_pylist([{"url": url(page)} for page in pages], schema), file)


def captures_of(pages, parts=5):
    urls = pd.array([None if page is None else url(page) for page in pages], dtype="string")
    rows = pd.DataFrame({"url": urls, "timestamp": "20240101000000", "place": range(len(pages))})
    return dd.from_pandas(rows, npartitions=parts)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("budget", [10, 10**6])
def test_it_agrees_with_a_set_and_keeps_the_order(on_cluster, budget, tmp_path, request, caplog):
    if on_cluster:
        request.getfixturevalue("client")
    pick = random.Random(0)
    pages = [pick.choice([pick.randrange(600), 7, 8, None]) for _ in range(1200)]
    held = [7, *pick.sample(range(9, 900), 400)]
    write(tmp_path / "data/part-00000.parquet", held[:250])
    write(tmp_path / "data/part-00001.parquet", held[200:])
    with caplog.at_level(logging.INFO, "ccrawl_dask"):
        result = missing_from(captures_of(pages), tmp_path, max_buffer=budget)
        gc.collect()
        assert result.compute().place.tolist() == [n for n, page in enumerate(pages) if page not in held]
        if not on_cluster:
            latest(result, max_buffer=budget)
    assert caplog.text.count("using scratch files") == (budget == 10)


@pytest.mark.parametrize("inside", ["", "/", "/data", "/data/part-00000.parquet", "/data/*", "/**/*.parquet"])
@pytest.mark.parametrize("protocol", ["", "memory://"])
def test_a_skipped_page_is_still_missing_however_the_dataset_is_named(protocol, inside, tmp_path):
    root = f"{protocol}{tmp_path}"
    write(f"{root}/data/part-00000.parquet", [1], DOCUMENTS)
    write(f"{root}/skipped/part-00000.parquet", [2], SKIPPED)
    assert missing_from(captures_of([1, 2, 3]), root + inside).compute().url.tolist() == [url(2), url(3)]


def test_a_folder_of_crawls_is_read_whole(tmp_path):
    write(tmp_path / "crawl=CC-MAIN-2024-10/000000.parquet", [1])
    write(tmp_path / "crawl=CC-MAIN-2024-18/000000.parquet", [3])
    (tmp_path / "stats.csv").write_text(f"url\n{url(2)}\n")
    assert missing_from(captures_of([1, 2, 3]).compute(), tmp_path).compute().url.tolist() == [url(2)]


def test_only_a_finished_dataset_may_be_empty(tmp_path):
    write(tmp_path / "skipped/part-00000.parquet", [1], SKIPPED)
    for path in (tmp_path, tmp_path / "mistyped", tmp_path / "*.parquet"):
        with pytest.raises(UsageError, match=f"--missing-from: .*{tmp_path}"):
            missing_from(captures_of([1]), path)
    (tmp_path / "report.json").write_text(json.dumps({"documents": 5, "complete": True, "skipped": {}}))
    with pytest.raises(UsageError, match="holds 0 rows"):
        missing_from(captures_of([1]), tmp_path)
    (tmp_path / "report.json").write_text(json.dumps({"documents": 0, "complete": True, "skipped": {}}))
    assert len(missing_from(captures_of([1]), tmp_path)) == 1


@pytest.mark.parametrize("budget", [2, 1000])
def test_several_datasets_leave_out_what_any_of_them_has(budget, tmp_path):
    write(tmp_path / "a/data/part-00000.parquet", [1, 2])
    write(tmp_path / "b/data/part-00000.parquet", [2, 4])
    captures = captures_of([1, 2, 3, 4, 5])
    result = cc.missing_from(captures, [tmp_path / "a", str(tmp_path / "b")], max_buffer=budget)
    assert result.compute().url.tolist() == [url(3), url(5)]
    assert len(cc.missing_from(captures, [])) == 5
    with pytest.raises(UsageError, match=f"{tmp_path}/c: no such file"):
        cc.missing_from(captures, [tmp_path / "a", tmp_path / "c"])


@pytest.mark.parametrize("inside", ["", "data"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "rows, and report.json counts 11"),
        (lambda part: part.write_bytes(b""), "part-00001.parquet is damaged"),
        (lambda part: part.write_bytes(part.read_bytes()[:900]), "part-00001.parquet is damaged"),
    ],
)
def test_a_dataset_with_a_missing_or_cut_part_is_refused(damage, message, inside, tmp_path, caplog):
    dataset = shutil.copytree(STORED / "finished", tmp_path / "dataset")
    assert len(cc.missing_from(captures_of([1]), dataset / inside)) == 1
    assert not caplog.text
    damage(dataset / "data/part-00001.parquet")
    with pytest.raises(UsageError, match=f"{message}.*again to re(pair|build)"):
        cc.missing_from(captures_of([1]), dataset / inside)


@pytest.mark.parametrize("report", ["incomplete", "missing", "cut"])
def test_an_unfinished_dataset_is_used_with_a_warning(report, tmp_path, caplog):
    dataset = shutil.copytree(STORED / "half", tmp_path / "dataset")
    if report == "missing":
        (dataset / "report.json").unlink()
    if report == "cut":
        (dataset / "report.json").write_text('{"complete": tr')
    urls = [*pq.read_table(dataset / "data")["url"].to_pylist(), url("new")]
    assert cc.missing_from(pd.DataFrame({"url": urls}), dataset).compute().url.tolist() == [url("new")]
    assert "is incomplete" in caplog.text


@pytest.mark.parametrize("budget", [2, 1000])
def test_by_digest_a_changed_page_is_missing_and_a_moved_one_is_not(budget, tmp_path):
    held = {
        "url": [url(n) for n in range(5)],
        "content_digest": ["A" * 32, "sha1:" + "B" * 32, "", None, "C" * 32],
    }
    pq.write_table(pa.table(held), tmp_path / "part.parquet")
    pages = {0: "A" * 32, "moved": "B" * 32, 1: "N" * 32, 2: "", 3: None}
    captures = pd.DataFrame({"url": list(map(url, pages)), "digest": list(pages.values())})
    found = missing_from(captures, tmp_path, missing_by="digest", max_buffer=budget)
    assert found.compute().url.tolist() == [url(1), url(2), url(3)]


@pytest.mark.parametrize("schema", [GO_COLUMNS, pa.schema([DOCUMENTS.field("url")])])
def test_by_digest_a_dataset_without_digests_is_refused(schema, tmp_path):
    write(tmp_path / "part.parquet", [1], schema)
    with pytest.raises(UsageError, match=r"part.parquet holds no digests\. It needs content_digest"):
        missing_from(pd.DataFrame({"digest": ["A"]}), tmp_path, missing_by="digest")
