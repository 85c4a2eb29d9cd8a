from contextlib import ExitStack

import pytest

from ccrawl_dask.sample import Sample, open_sample, serve


@pytest.fixture(scope="session")
def shared_sample(offline):
    with open_sample() as sample:
        yield sample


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
    with ExitStack() as stack:
        server = stack.enter_context(serve(shared_sample.root))
        with Sample(server, [dict(row) for row in shared_sample.captures], stack.pop_all()) as own:
            yield own


@pytest.fixture
def served(private_cache):
    """`served(folder)` gives a server that runs until the test ends."""
    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(serve(folder))
