import shutil

import pytest

from ccrawl_dask.errors import IncompleteError, UsageError
from ccrawl_dask.index.crawls import choose_crawls, list_crawls
from ccrawl_dask.index.search import search
from tests.indexes import archive_of


@pytest.fixture
def server(real_data, tmp_path, served):
    shutil.copy(real_data / "cdx" / "collinfo-2026-25.json", tmp_path / "collinfo.json")
    return served(tmp_path)


def short(ids):
    return [crawl.removeprefix("CC-MAIN-") for crawl in ids]


def test_every_way_of_naming_crawls(server):
    archive = archive_of(server)
    assert short(choose_crawls(archive, "2024-10, cc-main-2012,2008-2009")) == [
        "2024-10",
        "2012",
        "2008-2009",
    ]
    assert server.log == []
    assert short(choose_crawls(archive)) == ["2026-25"]
    assert len(choose_crawls(archive, "all")) == 125
    assert short(choose_crawls(archive, [2, "latest"])) == ["2026-25", "2026-21"]
    assert short(choose_crawls(archive, 2009)) == ["2009-2010", "2008-2009"]
    for wrong in ("newest", "0", "../x", "", 2011):
        with pytest.raises(UsageError, match="crawl"):
            choose_crawls(archive, wrong)


def test_dates_choose_crawls_and_say_which(server, caplog):
    def chosen(**dates):
        return short(choose_crawls(archive_of(server), **dates))

    with caplog.at_level("INFO", "ccrawl_dask"):
        assert chosen(from_="20240301000000", to="20240430000000") == ["2024-18", "2024-10"]
    assert "CC-MAIN-2024-18, CC-MAIN-2024-10" in caplog.text
    assert chosen(at="20240101000000") == ["2024-10", "2023-50", "2023-40"]
    assert chosen(at="20240101000000", not_after=True) == [
        "2023-50",
        "2023-40",
        "2023-23",
        "2023-14",
        "2023-06",
    ]
    assert chosen(at="20240101000000", not_after=True, from_="20230901000000") == ["2023-50", "2023-40"]
    assert chosen(at="20110601000000") == ["2012", "2009-2010"]
    assert chosen(from_="20110101000000", to="20110201000000") == []


@pytest.mark.parametrize("via", ["zipnum", "cdx"])
def test_an_unknown_id_names_its_neighbours(server, via):
    with pytest.raises(UsageError, match="CC-MAIN-2024-10, CC-MAIN-2024-18"):
        search("a.test", crawls="2024-11", via=via, archive=archive_of(server))


def test_an_empty_listing_is_an_outage(tmp_path, served):
    (tmp_path / "collinfo.json").write_text("[]")
    with pytest.raises(IncompleteError, match="no crawls"):
        list_crawls(archive_of(served(tmp_path)))
