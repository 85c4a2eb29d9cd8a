import itertools
import random
import socket
import threading
import time

import pytest

from ccrawl_dask.archive import retry
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import download, read_file, read_range, read_ranges, read_window, traffic
from ccrawl_dask.errors import CcrawlError, UnavailableError, UnreadableError
from tests.faults import Redirect, Reset, ShortBody, Stall, Status, WholeFile, WrongRange, first, matching

DATA = random.Random(0).randbytes(300_000)
FAULTS = [WholeFile(), WrongRange(), ShortBody(), ShortBody(declared=True), Reset(), Reset(100), Status(500)]

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def server(tmp_path, served):
    for name in "abc":
        (tmp_path / name).write_bytes(DATA)
    return served(tmp_path)


@pytest.fixture(params=["http", "folder", "s3"])
def archive(request, server):
    if request.param != "s3":
        return Archive(server.data_url if request.param == "http" else str(server.root)).for_run()
    store = request.getfixturevalue("s3")
    store.system.pipe_file(f"{store.bucket}/a", DATA)
    return Archive(f"s3://{store.bucket}/", storage_options=store.options).for_run()


def test_every_kind_of_store_gives_exactly_the_bytes_or_says_why_not(archive):
    assert read_ranges(archive, [("a", 5, 10), ("a", 299_990, 10)]) == [DATA[5:15], DATA[-10:]]
    assert (traffic(archive).requests, traffic(archive).bytes) == (2, 20)
    assert (
        read_window(archive, "a", 299_990, 50)
        == read_window(archive, "a", -10, 10)
        == (DATA[-10:], len(DATA))
    )
    assert read_file(archive, "a") == DATA
    assert b"".join(download(archive, "a", 7)) == DATA[7:]
    for place, reason in [
        (("a", 299_990, 11), "past_end"),
        (("a", 300_000, 1), "past_end"),
        (("z", 0, 1), "not_found"),
    ]:
        with pytest.raises(UnreadableError) as caught:
            read_range(archive, *place)
        assert caught.value.reason == reason


@pytest.mark.parametrize(
    "fault", [*FAULTS, Stall(), Stall(after=100), Status(403), Status(429), Status(503)], ids=repr
)
def test_a_fault_is_retried_and_counted(server, fault):
    server.fault = first(1, fault)
    archive = Archive(server.data_url, timeout=1.5 if isinstance(fault, Stall) else 20).for_run()
    assert read_range(archive, "a", 1000, 5000) == DATA[1000:6000]
    assert traffic(archive).requests == len(server.log) == 2


@pytest.mark.parametrize("fault", FAULTS, ids=repr)
def test_wrong_bytes_never_pass(server, fault):
    server.fault = fault
    with pytest.raises(UnavailableError, match="/a failed"):
        read_range(Archive(server.data_url, retries=1), "a", 1000, 5000)


def test_a_200_to_a_range_is_closed_unread(server):
    with (server.root / "big").open("wb") as file:
        file.truncate(1 << 30)
    server.fault = first(1, WholeFile())
    assert read_range(Archive(server.data_url), "big", 10, 10) == bytes(10)
    assert server.log[0].sent < 64 << 20


def test_a_broken_download_goes_on_where_it_stopped(server):
    server.fault = first(4, ShortBody(50_000))
    assert b"".join(download(Archive(server.data_url, retries=1), "a")) == DATA
    starts = [int(request.range[6:-1]) for request in server.log[1:]]
    assert len(starts) == 4 and starts == sorted(set(starts)) and starts[0] > 0


def test_retry_after_holds_back_other_requests_too(server):
    server.fault = first(1, Status(429, retry_after=1))
    with pytest.raises(UnavailableError):
        read_range(Archive(server.data_url, retries=0), "a", 0, 1)
    read_range(Archive(server.data_url), "b", 0, 1)
    assert server.log[1].time - server.log[0].time >= 1


def test_a_wait_of_hours_ends_the_run_instead(server):
    server.fault = Status(503, retry_after=86400)
    with pytest.raises(retry.HostDownError, match="86400 s"):
        read_range(Archive(server.data_url).for_run(), "a", 0, 1)
    assert len(server.log) == 1


def test_a_file_that_alone_answers_403_is_missing(server):
    server.fault = matching("/a", Status(403))
    with pytest.raises(UnreadableError, match="403 while other files are served"):
        read_range(Archive(server.data_url, retries=1).for_run(["a", "b"]), "a", 0, 9)


@pytest.mark.parametrize("served_every", [0, 3])
def test_a_rate_limiter_is_not_taken_for_a_missing_file(server, served_every):
    count = itertools.count(1)
    server.fault = lambda request: None if served_every and next(count) % served_every == 0 else Status(403)
    with pytest.raises(UnavailableError):
        read_range(Archive(server.data_url, retries=1).for_run(["a", "b"]), "a", 0, 9)


def test_the_user_agent_is_ours_and_the_users(server):
    read_range(Archive(server.data_url, user_agent="lab@x.example"), "a", 0, 1)
    agent = server.log[0].headers["User-Agent"]
    assert agent.startswith("ccrawl_dask/") and agent.endswith(" lab@x.example")


def test_proxy_variables_are_honoured(server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        seen = []

        def answer():
            with proxy.accept()[0] as connection:
                seen.append(connection.recv(4096).split()[1].decode())
                connection.sendall(
                    b"HTTP/1.1 206 x\r\nContent-Range: bytes 0-1/9\r\nContent-Length: 2\r\n\r\nhi"
                )

        threading.Thread(target=answer, daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert read_range(Archive(server.data_url).for_run(), "a", 0, 2) == b"hi"
        assert seen == [server.data_url.rstrip("/") + "/a"]
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert read_range(Archive(server.data_url).for_run(), "a", 0, 2) == DATA[:2]


def test_a_mirror_is_resolved_once_a_file_and_keeps_its_token(server, served, client):
    mirror, signature = served(server.root), [1]
    mirror.fault = lambda request: Redirect(
        f"{server.data_url.rstrip('/')}{request.path}?sig=a%2F{signature[0]}"
    )
    server.fault = lambda request: None if request.query == f"sig=a%2F{signature[0]}" else Status(410)
    archive = Archive(mirror.data_url, token="secret").for_run()
    ranges = [(name, offset, 9) for name in "ab" for offset in range(8)]
    expected = [DATA[offset : offset + 9] for _, offset, _ in ranges]
    futures = [
        client.submit(read_ranges, archive, ranges, workers=[w], pure=False) for w in client.nthreads()
    ]
    assert client.gather(futures) == [expected, expected]
    assert sorted(request.path for request in mirror.log) == ["/a", "/b"]
    signature[0] = 2
    assert read_ranges(archive, ranges) == expected
    assert [request.headers["Authorization"] for request in mirror.log] == ["Bearer secret"] * 4
    assert not any("Authorization" in request.headers for request in server.log)


def test_workers_share_one_rate(server, client):
    def read_on_every_worker(archive, count):
        ranges = [("a", offset, 1) for offset in range(count)]
        client.gather(
            [client.submit(read_ranges, archive, ranges, workers=[w], pure=False) for w in client.nthreads()]
        )

    # The time that the workers take to import must not pass for pacing.
    read_on_every_worker(Archive(server.data_url).for_run(), 1)
    server.reset()
    archive, began = Archive(server.data_url, rate=40).for_run(), time.monotonic()
    read_on_every_worker(archive, 20)
    # Only the lower bound: a busy machine may be as slow as it likes.
    assert server.log[-1].time - began > 0.7
    assert traffic(archive).requests == len(server.log) == 40


def test_missing_s3_credentials_fail_at_once_and_say_so(s3, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    archive = Archive(
        f"s3://{s3.bucket}/", storage_options={**s3.options, "skip_instance_cache": True}
    ).for_run()
    with pytest.raises(CcrawlError, match="no AWS credentials"):
        read_range(archive, "a", 0, 1)
    assert traffic(archive).requests == 1


def test_a_download_from_a_server_that_ignores_ranges_and_states_no_length_is_whole():
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def answer():
            for body in (DATA[:100_000], DATA[:50], DATA, DATA):
                with listener.accept()[0] as connection:
                    connection.recv(4096)
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + body)

        threading.Thread(target=answer, daemon=True).start()
        assert b"".join(download(Archive(f"http://127.0.0.1:{listener.getsockname()[1]}"), "a")) == DATA


def test_two_colons_in_a_name_are_not_a_chain_of_file_systems(tmp_path):
    (tmp_path / "a::b").write_bytes(b"hello")
    assert read_range(Archive(tmp_path), "a::b", 1, 2) == b"el"
