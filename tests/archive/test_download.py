import os

import pytest

from ccrawl_dask.archive import stores
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import download, is_served
from ccrawl_dask.errors import UnavailableError
from tests.faults import ShortBody, Status
from tests.servers import serve


@pytest.fixture
def server(tmp_path):
    (tmp_path / "a").write_bytes(b"a" * 1000)
    with serve(tmp_path) as server:
        yield server


def replace(path, content):
    later = path.stat().st_mtime + 5
    path.write_bytes(content)
    os.utime(path, (later, later))


@pytest.mark.parametrize("local", [False, True])
def test_the_version_comes_first_and_changes_with_the_file(server, local):
    def events(start):
        seen = []
        for block in download(Archive(server.root if local else server.data_url), "a", start, seen.append):
            seen.append(block)
        return seen

    version, block = events(0)
    assert (version.size, block) == (1000, b"a" * 1000)
    assert version.modified
    assert events(400) == [version, b"a" * 600]
    assert events(1000) == [version]
    replace(server.root / "a", b"b" * 1000)
    assert events(400)[0].differs_from(version)
    replace(server.root / "a", b"b" * 10)
    assert [version.size for version in events(400)] == [10]


@pytest.mark.parametrize("size", [1000, 10])
def test_a_download_never_joins_two_versions(server, size):
    def break_then_replace(request):
        if server.requests == 1:
            return ShortBody()
        return replace(server.root / "a", b"b" * size)

    server.fault, blocks = break_then_replace, []
    with pytest.raises(UnavailableError, match="replaced"):
        blocks.extend(download(Archive(server.data_url, retries=1), "a"))
    assert blocks == [b"a" * 500]


def test_a_download_from_a_folder_never_joins_two_versions(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_STEP", 1 << 20)
    (tmp_path / "a").write_bytes(b"a" * (20 << 20))
    (tmp_path / "b").write_bytes(b"b" * (20 << 20))
    os.utime(tmp_path / "b", (1, 1))
    blocks = download(Archive(tmp_path, retries=0), "a")
    next(blocks)
    (tmp_path / "b").replace(tmp_path / "a")
    with pytest.raises(UnavailableError, match="replaced"):
        for block in blocks:
            assert b"b" not in block


def test_is_served_asks_the_host_now(server):
    archive = Archive(server.data_url, retries=0)
    assert is_served(archive, "a")
    assert not is_served(archive, "b")
    server.fault = Status(500)
    assert not is_served(archive, "a")
