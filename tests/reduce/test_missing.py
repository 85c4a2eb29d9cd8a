import gc
import json
import logging
import random

import dask.dataframe as dd
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ccrawl_dask.errors import UsageError
from ccrawl_dask.reduce.choose import latest
from ccrawl_dask.reduce.missing import missing_from
from ccrawl_dask.schema import DOCUMENTS, SKIPPED

GO_COLUMNS = pa.schema(list(DOCUMENTS)[:12])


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
        with pytest.raises(UsageError, match=f"no dataset: {tmp_path}"):
            missing_from(captures_of([1]), path)
    (tmp_path / "report.json").write_text(json.dumps({"documents": 5}))
    with pytest.raises(UsageError, match="no dataset"):
        missing_from(captures_of([1]), tmp_path)
    (tmp_path / "report.json").write_text(json.dumps({"documents": 0}))
    assert len(missing_from(captures_of([1]), tmp_path)) == 1
