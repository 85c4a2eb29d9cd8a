"""The real hosts' behaviours, as the sample server imitates them."""

import importlib.metadata
from unittest import mock

import pytest
from aiobotocore.session import AioSession

from ccrawl_dask.archive import requester
from ccrawl_dask.archive.budget import Budget
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_ranges
from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.warc.spans import Span, fetch_spans
from tests import commands
from tests.archives import lines, numbered
from tests.faults import ACCESS_DENIED, SLOW_DOWN, every, hub_mirror, matching, signed_only

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def locations(tmp_path):
    return numbered(tmp_path, 5, 20)


@pytest.fixture
def server(tmp_path, served, locations):
    return served(tmp_path)


@pytest.fixture
def hub(server, served):
    hub = served(server.root)
    hub.fault, server.fault = hub_mirror(server.data_url), signed_only
    return hub


def fetch(rows, data_url, *flags):
    hosts = ["--data-url", data_url, "--index-url", "http://127.0.0.1:1/"]
    return commands.run("fetch", "-", "--meta", *hosts, *flags, stdin=lines(rows))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_hub_is_asked_once_a_file_and_without_a_range(hub, server, locations, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    result = fetch(locations, f"{hub.data_url}buckets/a/b/resolve/")
    assert (result.code, len(result.rows), len(server.log)) == (0, 100, 100)
    assert [(request.method, request.range) for request in hub.log] == [("HEAD", None)] * 5


@pytest.mark.parametrize("in_each_name", [False, True])
def test_a_hub_bucket_is_read_by_the_mirrors_route(hub, server, locations, in_each_name, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.data_url)
    monkeypatch.setenv("HF_TOKEN", "hf_x")
    if in_each_name:
        rows = [{**row, "filename": f"hf://buckets/a/b/{row['filename']}"} for row in locations]
        result = fetch(rows, server.root)
    else:
        result = fetch(locations, "hf://buckets/a/b")
    assert (result.code, len(result.rows), len(server.log)) == (0, 100, 100)
    assert sorted(
        (request.method, request.path, request.headers["Authorization"]) for request in hub.log
    ) == [("HEAD", f"/buckets/a/b/resolve/w/{number:03}.warc.gz", "Bearer hf_x") for number in range(5)]
    assert not any("Authorization" in request.headers for request in server.log)


def test_an_unknown_mirror_that_signs_ranges_costs_two_more_requests_a_file_at_first(hub, server, locations):
    result = fetch(locations, hub.data_url, "--lookahead", "20")
    assert (result.code, len(result.rows)) == (0, 100)
    assert len(hub.log) + len(server.log) <= 100 + 5 + 2 * 2


def test_the_hubs_rate_limit_is_waited_out(hub, server, locations):
    hub.fault = hub_mirror(server.data_url, limit=3, seconds=1)
    result = fetch(locations[::20], f"{hub.data_url}resolve/", "--lookahead", "1", "--retries", "0")
    assert (result.code, [request.status for request in hub.log]) == (0, [302] * 5)


def test_a_429_is_retried_when_the_rate_limit_header_says(hub, server, locations):
    hub.fault = hub_mirror(server.data_url, limit=3, seconds=2)
    result = fetch(locations[::20], f"{hub.data_url}resolve/", "--retries", "1")
    assert (result.code, len(result.rows)) == (0, 5)
    assert len(hub.log) <= 7


def test_a_denial_is_named_and_is_not_an_outage(server, locations):
    server.fault = ACCESS_DENIED
    result = fetch(locations, server.data_url, "--lookahead", "4")
    assert result.code == 1 and "is denied (403 AccessDenied)" in result.errors
    assert "same command" not in result.errors and len(server.log) < 30
    result = commands.run("crawls", *commands.flags(server))
    assert result.code == 1 and "is denied (403 AccessDenied)" in result.errors


def test_a_file_that_alone_is_denied_is_skipped(server, locations):
    server.fault = matching("001", ACCESS_DENIED)
    result = fetch(locations, server.data_url, "--lookahead", "4")
    assert (result.code, len(result.rows)) == (0, 80) and "refused: " in result.errors
    assert "is denied (403 AccessDenied) while other files are served" in result.errors


def test_the_sample_denial_is_the_reported_one(real_data):
    assert ACCESS_DENIED.body == (real_data / "reported/denied.xml").read_bytes().strip()


@pytest.fixture
def bucket(server, monkeypatch):
    """The server's folder `w`, read by the real S3 client."""
    monkeypatch.setattr(requester, "_own", Budget())
    return Archive("s3://w/", storage_options={"endpoint_url": server.data_url}).for_run(["001.warc.gz"])


def test_a_denial_by_s3_is_named(server, bucket):
    server.fault = ACCESS_DENIED
    with pytest.raises(CcrawlError, match=r"s3://w/000\.warc\.gz is denied") as caught:
        read_ranges(bucket, [("000.warc.gz", 0, 9)])
    assert caught.value.exit_code == 1


def test_s3_reads_are_in_flight_up_to_the_lookahead(server, bucket):
    spans = [Span("000.warc.gz", [offset], [9]) for offset in range(40)]
    server.latency = 1.5
    assert all(isinstance(record, bytes) for _, record in fetch_spans(bucket, spans, 40, True, lambda: None))
    assert 6 < server.peak <= 40


def test_all_reads_share_one_s3_client(server, bucket, monkeypatch):
    assert "fsspec>=2026.6" in importlib.metadata.requires("ccrawl-dask")
    create_client = mock.create_autospec(AioSession.create_client, side_effect=AioSession.create_client)
    monkeypatch.setattr(AioSession, "create_client", create_client)
    read_ranges(bucket, [("000.warc.gz", offset, 9) for offset in range(32)])
    assert create_client.call_count == 1


def test_scattered_503s_from_s3_are_retried_without_slowing_the_rest(server, bucket):
    server.fault = every(25, SLOW_DOWN)
    stored = (server.root / "w/000.warc.gz").read_bytes()
    ranges = [("000.warc.gz", offset, 9) for offset in range(100)]
    assert read_ranges(bucket, ranges) == [stored[offset : offset + 9] for offset in range(100)]
    assert len(server.log) == 104
    _, _, unlimited_for = requester._own.turn("s3://w", 0)
    assert unlimited_for > 0
