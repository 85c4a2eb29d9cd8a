from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.sample.build import build_sample
from tests.servers import serve


def served_sample(server, captures):
    archive = Archive(server.data_url, server.index_url)
    return SimpleNamespace(archive=archive, root=server.root, server=server, captures=captures)


@pytest.fixture(scope="session")
def shared_sample(offline, tmp_path_factory):
    root = tmp_path_factory.mktemp("sample")
    captures = build_sample(root)
    with serve(root) as server:
        yield served_sample(server, captures)


@pytest.fixture
def private_cache(tmp_path_factory, monkeypatch):
    """A cache folder for this test alone, so that what one test left cannot answer another's requests."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


@pytest.fixture
def sample(shared_sample, private_cache):
    """The sample, with an empty log and no fault. Its files are shared by all tests: do not change them.

    Each test gets a server of its own, because clients remember by host that they were throttled.
    """
    with serve(shared_sample.root) as server:
        yield served_sample(server, [dict(row) for row in shared_sample.captures])


@pytest.fixture
def served(private_cache):
    """`served(folder)` gives a server that runs until the test ends."""
    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(serve(folder))
