import csv
from collections import Counter
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

import ccrawl_dask as cc
from ccrawl_dask.reasons import NOT_READ
from tests.archives import rows
from tests.commands import run


def test_the_hosts_of_an_export_are_counted_and_can_be_searched_again(sample, client, tmp_path, out):
    cc.export_markdown(sample.root / "locations.jsonl", out, lang="eng", archive=sample.archive)
    listed = tmp_path / "hosts.csv"
    assert run("inspect", out, "--hosts", listed).code == 0
    kept = Counter(urlsplit(row["url"]).hostname for row in rows(out))
    skipped = pq.read_table(out / "skipped").to_pylist()
    fetched = kept + Counter(
        urlsplit(row["url"]).hostname for row in skipped if row["reason"] not in NOT_READ
    )
    found = list(csv.DictReader(listed.read_text().splitlines()))
    assert {row["host"]: (int(row["fetched"]), int(row["kept"])) for row in found} == {
        host: (count, kept[host]) for host, count in fetched.items()
    }
    assert [int(row["kept"]) for row in found] == sorted((kept[host] for host in fetched), reverse=True)
    captures = cc.search(hosts_file=listed, archive=sample.archive).compute()
    assert {urlsplit(url).hostname for url in captures["url"]} == set(fetched)


def test_a_host_that_a_spreadsheet_would_run_is_left_out_and_counted(tmp_path, caplog):
    urls = ["https://=cmd.example/", 'https://a",b/', "no url", "https://Bücher.example:8/", "//u@b.example"]
    pq.write_table(pa.table({"url": urls, "markdown": urls}), tmp_path / "in.parquet")
    cc.inspect(tmp_path / "in.parquet", hosts=tmp_path / "hosts.csv")
    assert (
        tmp_path / "hosts.csv"
    ).read_text() == "host,fetched,kept\nb.example,1,1\nxn--bcher-kva.example,1,1\n"
    assert "leaves out 3 pages" in caplog.text
