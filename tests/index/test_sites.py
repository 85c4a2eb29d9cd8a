"""Hosts and domains by ZipNum, and the choice between it and the columnar index."""

from urllib.parse import urlsplit

import pytest

import ccrawl_dask as cc
from ccrawl_dask.index import search
from ccrawl_dask.index.cost import Cost
from ccrawl_dask.index.routes.cluster_idx import ClusterIndex
from ccrawl_dask.sample.indexes import index_line, write_zipnum
from tests.commands import flags, run
from tests.faults import Status, matching
from tests.indexes import CRAWL, archive_of, places, shard_bytes, write_index


@pytest.mark.parametrize("in_one_pass", [False, True])
@pytest.mark.parametrize("option", ["hosts_file", "domains_file"])
@pytest.mark.parametrize(
    "names", [["a.test"], ["www.a.test", "x.example", "0.aaa", "z.zzz"], ["m.a.test", "ab.test"]]
)
def test_zipnum_gives_the_captures_of_the_sites_and_no_others(
    tmp_path, served, monkeypatch, option, names, in_one_pass
):
    monkeypatch.setattr(ClusterIndex, "search_cost", lambda *_: Cost(bytes=in_one_pass << 40))
    rows, server = write_index(tmp_path), served(tmp_path)
    (tmp_path / "names").write_text("\n".join(names))
    found = cc.search(**{option: tmp_path / "names"}, crawls=CRAWL, via="zipnum", archive=archive_of(server))

    def is_wanted(host):
        return host in names or (
            option == "domains_file" and host.endswith(tuple(f".{name}" for name in names))
        )

    assert places(found) == places(row for row in rows if is_wanted(urlsplit(row["url"]).hostname)) != []
    read = shard_bytes(server)
    assert max(read.values()) == 1 and len(read) < 0.7 * sum(
        one.stat().st_size for one in tmp_path.rglob("*.gz")
    )


def test_cluster_idx_is_searched_for_a_few_sites_and_read_through_when_requests_are_scarce(tmp_path, served):
    rows = (
        {"urlkey": f"test,s{n:05})/", "timestamp": "20240301000000", "url": f"http://s{n:05}.test/"}
        for n in range(20_000)
    )
    write_zipnum(tmp_path, CRAWL, map(index_line, rows), block_lines=1)
    server, size = served(tmp_path), next(tmp_path.rglob("cluster.idx")).stat().st_size

    def traffic(sites, rate):
        server.reset()
        hosts = [f"s{n:05}.test" for n in range(7, 20_000, 20_000 // sites)]
        found = cc.search(
            host=hosts, crawls=CRAWL, via="zipnum", archive=cc.Archive(server.data_url, rate=rate)
        )
        sent = [request.sent for request in server.log]
        assert sorted(found["url"].compute()) == [f"http://{host}/" for host in hosts]
        return len(sent), sum(sent)

    assert traffic(2, 0)[1] < size / 3
    assert traffic(20, 100)[0] < traffic(20, 0)[0] / 2


def test_the_cheaper_route_is_the_default_and_is_named(sample, monkeypatch):
    def look_up():
        sample.server.log.clear()
        hosts = b"host,fetched,kept\nen.news.example,10,4\nexample.com,3,0\n"
        result = run("search", "--hosts-file", "-", "-c", "all", *flags(sample.server), stdin=hosts)
        suffixes = {request.path.rpartition(".")[2] for request in sample.server.log}
        return places(result.rows), result.errors, "parquet" in suffixes

    wanted = places(
        row for row in sample.captures if urlsplit(row["url"]).hostname in ("en.news.example", "example.com")
    )
    rows, messages, is_columnar = look_up()
    assert (rows, is_columnar) == (wanted, False) and "Route: zipnum" in messages
    sample.server.fault = matching("cluster.idx", Status(404))
    rows, messages, is_columnar = look_up()
    assert (rows, is_columnar) == (
        wanted,
        True,
    ) and "Route: columnar, because the ZipNum files were not" in messages
    sample.server.fault = None
    monkeypatch.setattr(search, "_MOST_SITES_BY_ZIPNUM", 1)
    rows, messages, is_columnar = look_up()
    assert (rows, is_columnar) == (wanted, True) and "Route: columnar, because 2 sites" in messages
