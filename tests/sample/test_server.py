import http.client
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import UsageError
from ccrawl_dask.sample import open_sample
from tests.faults import (
    FlippedByte,
    Redirect,
    Reset,
    ShortBody,
    Stall,
    Status,
    WholeFile,
    WrongRange,
    first,
    matching,
)
from tests.indexes import places
from tests.servers import serve

DATA = random.Random(0).randbytes(600_000)


@pytest.fixture
def server(served, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "outside").write_bytes(DATA)
    (tmp_path / "root/file").symlink_to(tmp_path / "outside")
    return served(tmp_path / "root")


def send(url, path="/file", wanted="100-199", method="GET"):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, path, headers={"Range": f"bytes={wanted}"} if wanted else {})
    return closing(connection)


def get(server, *arguments, **options):
    with send(server.data_url, *arguments, **options) as connection:
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read()


@pytest.mark.parametrize(
    ("wanted", "start", "end"),
    [
        ("0-0", 0, 1),
        ("5-550000", 5, 550_001),
        ("599990-", 599_990, 600_000),
        ("599990-700000", 599_990, 600_000),
        ("-10", 599_990, 600_000),
        ("-700000", 0, 600_000),
    ],
)
def test_a_range_gives_exactly_its_bytes_and_is_logged(server, wanted, start, end):
    status, headers, body = get(server, wanted=wanted)
    assert (status, headers["Content-Range"]) == (206, f"bytes {start}-{end - 1}/600000")
    assert body == DATA[start:end]
    assert [(r.path, r.range, r.status, r.sent) for r in server.log] == [
        ("/file", f"bytes={wanted}", 206, end - start)
    ]


@pytest.mark.parametrize("wanted", [None, "9-5", "0-1,5-6"])
def test_anything_but_one_range_gives_the_whole_file(server, wanted):
    assert get(server, wanted=wanted)[::2] == (200, DATA)


@pytest.mark.parametrize("wanted", ["600000-600010", "-0"])
def test_a_range_past_the_end_is_416(server, wanted):
    status, headers, _ = get(server, wanted=wanted)
    assert (status, headers["Content-Range"]) == (416, "bytes */600000")


@pytest.mark.parametrize("path", ["/absent", "/", "/../outside", "/%2e%2e/outside", "/file%00"])
def test_only_files_under_the_root_are_served(server, path):
    assert get(server, path)[0] == 404


def test_head_gives_the_size_and_no_body(server):
    _, headers, _ = get(server, wanted=None, method="HEAD")
    assert (headers["Content-Length"], server.log[0].sent) == ("600000", 0)


def test_faults_that_give_a_complete_but_wrong_reply(server):
    def under(fault):
        server.fault = fault
        return get(server)

    status, headers, _ = under(Status(429, retry_after=7))
    assert (status, headers["Retry-After"]) == (429, "7")
    status, headers, _ = under(Redirect(server.data_url + "other"))
    assert (status, headers["Location"]) == (302, server.data_url + "other")
    _, headers, body = under(WrongRange(3))
    assert (headers["Content-Range"], body) == ("bytes 103-202/600000", DATA[103:203])
    assert under(Status(200, body=b"[]"))[::2] == (200, b"[]")
    assert under(WholeFile())[::2] == (200, DATA)
    assert under(ShortBody(declared=True))[::2] == (206, DATA[100:150])
    assert under(FlippedByte(10))[2] == DATA[100:110] + bytes([DATA[110] ^ 255]) + DATA[111:200]
    assert under(Stall(0.01, after=10))[2] == DATA[100:200]


def test_faults_that_break_the_connection(server):
    server.fault = ShortBody(30)
    with pytest.raises(http.client.IncompleteRead) as cut:
        get(server)
    assert cut.value.partial == DATA[100:130]
    for server.fault in (Reset(), Reset(after=30)):
        with pytest.raises(ConnectionResetError):
            get(server)
    assert [(r.status, r.sent) for r in server.log] == [(206, 30), (0, 0), (206, 30)]


def test_stalled_requests_count_towards_the_peak_and_do_not_hold_up_closing(tmp_path):
    (tmp_path / "file").write_bytes(DATA)
    with ExitStack() as clients, serve(tmp_path) as server:
        get(server)
        assert server.peak == 1
        server.fault = Stall(after=1)
        for _ in range(3):
            assert clients.enter_context(send(server.data_url)).getresponse().read(1) == DATA[100:101]
        assert server.peak == 3
    assert [request.sent for request in server.log] == [100, 1, 1, 1]


def test_a_client_that_leaves_stops_the_stream(server):
    with (server.root / "large").open("wb") as file:
        file.truncate(2**30)
    with send(server.data_url, "/large", None) as connection:
        connection.getresponse().close()
    get(server)
    assert server.log[0].sent < 2**26


def test_rules_choose_the_requests_that_fail(server):
    server.fault = first(2, matching("fi.e", Status(503)))
    assert [get(server, path)[0] for path in ("/other", "/file", "/file", "/file")] == [404, 503, 503, 206]
    server.fault = first(1, Status(503), each=True)
    assert [get(server, wanted=wanted)[0] for wanted in ("0-1", "2-3", "0-1")] == [503, 503, 206]


def test_the_log_can_be_switched_off(server):
    server.logging = False
    get(server)
    assert (server.log, server.requests) == ([], 1)


def test_a_taken_port_is_a_usage_error(server):
    with pytest.raises(UsageError, match="Cannot listen"):
        open_sample(port=urlsplit(server.data_url).port)


def test_the_shipped_server_answers_as_the_tests_server_does():
    with open_sample() as sample, serve(sample.root) as server:
        for path in ("/urls.txt", "/absent", "/../sample/urls.txt"):
            for wanted in (None, "3-9", "-4", "7-", "5-99999", "99999-"):
                shipped, ours = get(sample.archive, path, wanted), get(server, path, wanted)
                assert shipped[0] == ours[0] and (ours[0] >= 400 or shipped[2] == ours[2]), (path, wanted)


def test_every_route_of_the_shipped_server_gives_the_same_captures():
    with open_sample() as sample:
        for pattern in ("*.example", "news.example/thoi-su/*", "news.example", "no.example"):
            searches = (
                cc.search(pattern, crawls="all", status=200, via=via, archive=sample.archive)
                for via in ("zipnum", "cdx", "columnar")
            )
            by_zipnum, by_cdx, by_columns = map(places, searches)
            assert by_zipnum == by_cdx == by_columns and bool(by_zipnum) == (pattern != "no.example")


def test_closing_the_sample_leaves_no_folder_and_no_thread():
    def servers():
        return {thread for thread in threading.enumerate() if thread.name == "ccrawl-sample-server"}

    before = servers()
    with open_sample() as sample:
        assert get(sample.archive, "/urls.txt", None)[2] == (sample.root / "urls.txt").read_bytes()
    sample.close()
    assert not sample.root.exists()
    assert servers() == before


def test_the_program_prints_its_urls_and_cleans_up_on_sigterm(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "ccrawl_dask.sample"],
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as process:
        try:
            _, _, flag, url = process.stdout.readline().split()
            with send(url, "/collinfo.json", None) as connection:
                assert (flag, connection.getresponse().status) == ("--index-url", 200)
            assert list(tmp_path.iterdir())
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert not list(tmp_path.iterdir())
