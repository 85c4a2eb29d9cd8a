"""Ten crawls of index rows, shaped like Common Crawl's, as Parquet files.

Each crawl holds a quarter of a common pool of URLs. A third of the pages never change, a few payloads (error
pages) are shared by many URLs, and one row in a hundred has no digest. Rows come in the pool's order, host by
host, as they do from an index; their WARC files and times are scattered.
"""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import CACHE
from ccrawl_dask.schema import CAPTURES, TEXT

CRAWLS = 10
_FILE_ROWS = 1_000_000
_GROUP_ROWS = 100_000
_POOL_PER_ROW = 4
_PAGES_PER_HOST = 2_000
_WARCS = 90_000
_BASE32 = np.frombuffer(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", dtype=np.uint8)


def generated(records: int) -> Path:
    """The folder that holds this many rows, made if it is not cached."""
    folder = CACHE / f"reduce-v1-{records}"
    if folder.exists():
        return folder
    making = folder.with_suffix(".partial")
    shutil.rmtree(making, ignore_errors=True)
    making.mkdir(parents=True)
    words = _words()
    for number in range(CRAWLS):
        crawl = _Crawl(number, words)
        rows = records // CRAWLS + (number < records % CRAWLS)
        for first in range(0, rows, _FILE_ROWS):
            path = making / f"{crawl.name}-{first // _FILE_ROWS:03}.parquet"
            with pq.ParquetWriter(path, CAPTURES, compression="zstd") as writer:
                for start in range(first, min(rows, first + _FILE_ROWS), _GROUP_ROWS):
                    writer.write_table(crawl.rows(start, min(rows, start + _GROUP_ROWS)))
    return making.rename(folder)


class _Crawl:
    def __init__(self, number: int, words: pa.Array) -> None:
        self.number, self.words = number, words
        self.random = np.random.default_rng(number)
        start = date(2023, 6, 5) + timedelta(number * 42)
        year, week, _ = start.isocalendar()
        self.name = f"CC-MAIN-{year}-{week:02}"
        self.days = np.array([int(f"{start + timedelta(day):%Y%m%d}") for day in range(14)])
        warc = np.arange(_WARCS)
        self.opened = warc // 900 * 11_000
        self.warcs = _join(
            f"crawl-data/{self.name}/segments/", _text((1700 + number) * 10**9 + warc // 900 * 7919),
            ".", _text(warc // 900), "/warc/CC-MAIN-", self._stamps(self.opened),
            "-", self._stamps(self.opened + 10_800),
            "-", pc.utf8_lpad(_text(warc % 900), 5, "0"), ".warc.gz",
        )  # fmt: skip

    def rows(self, start: int, stop: int) -> pa.Table:
        count, random = stop - start, self.random
        page = np.arange(start, stop) * _POOL_PER_ROW + random.integers(0, _POOL_PER_ROW, count)
        site = page // _PAGES_PER_HOST
        host = _join(self._word(site, 1), _text(site))
        path = _join(
            "/", self._word(page // 100, 2), "/", self._word(page, 3), "-", self._word(page, 4),
            "-", self._word(page, 5), "-", _text(page), ".html",
        )  # fmt: skip
        payload = np.where(_mix(page, 6) % 3 == 0, page * 16, page * 16 + self.number + 1)
        failed = random.random(count) < 0.04
        payload = np.where(failed, -random.zipf(1.5, count).clip(max=1000), payload)
        warc = random.integers(0, _WARCS, count)
        columns = {
            "crawl": pa.repeat(self.name, count),
            "urlkey": _join("com,example,", host, ")", path),
            "timestamp": self._stamps(self.opened[warc] + random.integers(0, 10_800, count)),
            "url": _join("https://", host, ".example.com", path),
            "mime": pa.repeat("text/html", count),
            "mime-detected": _pick(["text/html"] * 7 + ["application/xhtml+xml"], _mix(site, 7)),
            "status": pa.array(np.where(failed, 404, 200)),
            "digest": pc.if_else(random.random(count) < 0.01, None, _digests(payload)),
            "length": pa.array(random.lognormal(9.7, 0.9, count).astype(np.int64) + 400),
            "offset": pa.array(random.integers(0, 10**9, count)),
            "filename": self.warcs.take(warc),
            "languages": _pick(["eng", "eng", "eng", "deu", "vie,eng", "zho", "rus,eng"], _mix(site, 8)),
            "encoding": pa.repeat("UTF-8", count),
        }
        return pa.table([columns.get(f.name, pa.nulls(count)).cast(f.type) for f in CAPTURES], CAPTURES.names)

    def _stamps(self, seconds: np.ndarray) -> pa.Array:
        clock = seconds // 3600 % 24 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
        return _text(self.days[seconds // 86_400] * 10**6 + clock)

    def _word(self, numbers: np.ndarray, salt: int) -> pa.Array:
        # Squared, so that some words are far commoner than others.
        share = (_mix(numbers, salt) % 10**6 / 10**6) ** 2
        return self.words.take((share * len(self.words)).astype(np.int64))


def _words() -> pa.Array:
    random = np.random.default_rng(0)
    syllables = [a + b for a in "bcdfghklmnprstv" for b in ("a", "e", "i", "o", "u", "an", "er")]
    return pa.array(["".join(random.choice(syllables, random.integers(2, 5))) for _ in range(20_000)], TEXT)


def _mix(numbers: np.ndarray, salt: int) -> np.ndarray:
    """SplitMix64: what a page is depends on its number alone, so it is the same in every crawl."""
    mixed = numbers.astype(np.uint64) + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ mixed >> np.uint64(31)


def _digests(payloads: np.ndarray) -> pa.Array:
    noise = np.stack([_mix(payloads, salt) for salt in range(10, 14)], axis=1).view(np.uint8)
    buffers = [None, pa.py_buffer(np.arange(len(payloads) + 1) * 32), pa.py_buffer(_BASE32[noise & 31])]
    return pa.Array.from_buffers(TEXT, len(payloads), buffers)


def _pick(choices: Sequence[str], numbers: np.ndarray) -> pa.Array:
    return pa.array(choices, TEXT).take(numbers % len(choices))


def _text(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(TEXT)


def _join(*parts: str | pa.Array) -> pa.Array:
    arrays = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*arrays)
