"""A small Common Crawl, built on disk and served on loopback. Most of its pages are under `news.example`."""

from ccrawl_dask.sample.server import open_sample

__all__ = ["open_sample"]
