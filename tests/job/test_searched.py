"""A job whose source is a search."""

import dataclasses

import ccrawl_dask as cc
from ccrawl_dask.index.cache import cache_root
from ccrawl_dask.index.options import Selection
from ccrawl_dask.job.options import ExportOptions
from ccrawl_dask.job.searched import searched
from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sample.records import Page
from ccrawl_dask.sources.locations import Locations
from tests.indexes import CRAWL


def test_the_cache_is_removed_although_a_task_ran_twice(tmp_path, served, private_cache):
    pages = [Page(f"https://a.test/{number}", b"<p>Some text.</p>") for number in range(80)]
    build_archive(tmp_path / "archive", {CRAWL: pages}, block_lines=1, wet=False)
    server, selection = served(tmp_path / "archive"), Selection.of(pattern="a.test/*", crawls=CRAWL)
    source = searched(
        Locations, selection, ExportOptions(out="out"), cc.Archive(server.data_url, server.index_url), False
    )

    def load():
        frame = source.load()
        captures = frame.compute()
        frame.partitions[0].compute()  # as Dask does after a worker has died
        assert list(cache_root().iterdir())
        return captures

    assert dataclasses.replace(source, load=load).stored(0).num_rows == 80
    assert list(cache_root().iterdir()) == []
