"""A dry run of a job whose search would read a large index."""

import json

import pytest

import ccrawl_dask as cc
from ccrawl_dask.index.routes import slices
from ccrawl_dask.index.routes.columnar import plan, route
from ccrawl_dask.sample.build import write_manifest
from ccrawl_dask.sample.indexes import columnar_name, columnar_table, index_line, write_columnar, write_zipnum
from ccrawl_dask.urlkey import urlkey
from tests.indexes import CRAWL

URLS = [f"http://a.test/{number:04d}" for number in range(3960)]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """40 slices of ZipNum blocks, and 40 row groups. As in a real crawl, most of a language is in one place."""
    root = tmp_path_factory.mktemp("large")
    rows = [
        {
            "urlkey": urlkey(url),
            "timestamp": "20240210000000",
            "url": url,
            "status": 200,
            "length": 1000,
            "offset": number * 5000,
            "filename": f"crawl-data/{CRAWL}/segments/1/warc/{number % 7}.warc.gz",
            "languages": "vie" if number >= 3860 or number % 100 == 0 else "eng",
        }
        for number, url in enumerate(URLS)
    ]
    write_zipnum(root, CRAWL, map(index_line, rows), block_lines=3)
    write_columnar(root / columnar_name(CRAWL, "warc", 0), columnar_table(rows), row_group_rows=99)
    write_manifest(root, CRAWL, "cc-index-table", [columnar_name(CRAWL, "warc", 0)])
    (root / "urls.txt").write_text("\n".join(URLS))
    return root


@pytest.fixture
def dry_run(index, served, tmp_path, monkeypatch):
    """Gives the report and the bytes that were read."""
    server = served(index)
    monkeypatch.setattr(plan, "SCAN_ROWS", 99)

    def run(search, large):
        for module in (slices, route):
            monkeypatch.setattr(module, "SAMPLE_BYTES", 1000 if large else 1 << 30)
        job = {
            "search": {**search, "crawls": CRAWL},
            "data_url": server.data_url,
            "index_url": server.index_url,
        }
        (tmp_path / "job.yaml").write_text(json.dumps({**job, "out": str(tmp_path / "out")}))
        server.reset()
        report = cc.run(tmp_path / "job.yaml", dry_run=True)
        return report, sum(request.sent for request in server.log)

    return run


@pytest.mark.parametrize("search", [{"pattern": "a.test/*"}, {"lang": "vie"}], ids=str)
def test_a_sample_gives_the_figures_for_a_share_of_the_reading(dry_run, search):
    exact, all_bytes = dry_run(search, large=False)
    estimate, sample_bytes = dry_run(search, large=True)
    assert "sample" not in str(exact)
    assert "an estimate from a sample" in str(estimate)
    assert 0 < estimate.figures()["sampled_locations"] < exact.locations
    assert estimate.locations == pytest.approx(exact.locations, rel=0.05)
    assert estimate.record_bytes == pytest.approx(exact.record_bytes, rel=0.05)
    assert estimate.skipped == {"dry_run": estimate.locations}
    assert sample_bytes < 0.7 * all_bytes


def test_a_url_list_is_sampled_and_its_unmatched_file_is_not_written(dry_run, index, tmp_path):
    estimate, _ = dry_run({"urls": str(index / "urls.txt"), "unmatched": str(tmp_path / "rest")}, large=True)
    assert estimate.sampled_locations < estimate.locations == pytest.approx(len(URLS), rel=0.05)
    assert not (tmp_path / "rest").exists()


def test_an_estimate_stays_within_the_limit(dry_run):
    assert (
        dry_run({"pattern": "a.test/*", "latest_only": True, "limit": 1000}, large=True)[0].locations == 1000
    )


def test_an_empty_sample_is_not_called_an_empty_result(dry_run):
    estimate, _ = dry_run({"pattern": "a.test/*", "url_contains": "/0000"}, large=True)
    assert "a sample of 0 locations" in str(estimate)
