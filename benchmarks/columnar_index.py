"""A generated columnar index in Common Crawl's schema: sorted by urlkey, gzip pages, hosts of uneven size."""

from __future__ import annotations

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ccrawl_dask.sample.indexes import columnar_name

# Common Crawl's flat schema.
_NAMES = """
    url_surtkey url url_host_name url_host_tld url_host_2nd_last_part url_host_3rd_last_part url_host_4th_last_part
    url_host_5th_last_part url_host_registry_suffix url_host_registered_domain url_host_private_suffix
    url_host_private_domain url_host_name_reversed url_protocol url_port url_path url_query fetch_time fetch_status
    fetch_redirect content_digest content_mime_type content_mime_detected content_charset content_languages
    content_truncated warc_filename warc_record_offset warc_record_length warc_segment
"""
_NOT_TEXT = {"fetch_time": pa.timestamp("ms", "UTC"), "fetch_status": pa.int16()}
_NOT_TEXT |= dict.fromkeys(["url_port", "warc_record_offset", "warc_record_length"], pa.int32())
COLUMNAR = pa.schema((name, _NOT_TEXT.get(name, pa.string())) for name in _NAMES.split())

CRAWL = "CC-MAIN-2026-30"
# Each top-level domain's share of the rows, and its hosts' usual language.
_TLDS = {
    "com": (0.5, "eng"),
    "de": (0.15, "deu"),
    "org": (0.2, "eng"),
    "ru": (0.14, "rus"),
    "vn": (0.01, "vie"),
}
# The share of all other hosts that are Vietnamese. It puts matches in every row group, as a real crawl does.
_STRAY = 0.005
_ROWS_A_HOST = 60
_START_MS = 1_783_641_600_000


def generate(root: Path, rows: int, files: int, group_rows: int) -> list[Path]:
    """Write the index under `root` unless it is there, and give its files."""
    names = [columnar_name(CRAWL, "warc", part) for part in range(files)]
    manifest = root / f"crawl-data/{CRAWL}/cc-index-table.paths.gz"
    if not manifest.exists():
        for part, name in enumerate(names):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            first, last = rows * part // files, rows * (part + 1) // files
            options = {"compression": "gzip", "compression_level": 1, "store_schema": False}
            with pq.ParquetWriter(root / name, COLUMNAR, **options) as writer:
                for start in range(first, last, group_rows):
                    table = _rows(start, min(start + group_rows, last), rows)
                    writer.write_table(table, row_group_size=group_rows)
        manifest.parent.mkdir(parents=True, exist_ok=True)
        manifest.write_bytes(gzip.compress("\n".join(names).encode()))
    return [root / name for name in names]


def _join(*parts: object) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _padded(numbers: np.ndarray, width: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def _letters(rng: np.random.Generator, count: int, width: int, alphabet: bytes) -> pa.Array:
    data = np.frombuffer(alphabet, np.uint8)[rng.integers(len(alphabet), size=count * width, dtype=np.uint8)]
    return pa.Array.from_buffers(pa.binary(width), count, [None, pa.py_buffer(data)]).cast(pa.string())


def _rows(start: int, stop: int, total: int) -> pa.Table:
    rng, count = np.random.default_rng(start), stop - start

    def pick(values: list[str] | pa.Array, chances: list[float] | None = None) -> pa.Array:
        return pa.array(values).take(rng.choice(len(values), count, p=chances))

    # A host is named after its first row, which keeps the keys in order.
    begins = rng.random(count) < 1 / _ROWS_A_HOST
    begins[0] = True
    firsts, host_of = np.flatnonzero(begins) + start, np.cumsum(begins) - 1
    kinds = np.searchsorted(np.cumsum([share for share, _ in _TLDS.values()]), firsts / total)
    spoken = pa.array([language for _, language in _TLDS.values()]).take(kinds)
    spoken = pc.if_else(rng.random(len(firsts)) < _STRAY, "vie", spoken).take(host_of)
    tld, site = pa.array(list(_TLDS)).take(kinds[host_of]), _join("site", _padded(firsts[host_of], 9))
    domain = _join(site, ".", tld)
    words = _letters(np.random.default_rng(0), 5000, 7, b"aaeeioubcdghklmnprst")
    page = _padded(np.arange(start, stop) - firsts[host_of], 4)
    path = _join("/", page, "/", pick(words), "-", pick(words), "-", pick(words), ".html")
    warc = rng.integers(100_000, size=count)
    segment = _join("17830", _padded(warc // 1000 * 7919, 8), ".42")
    folder = f"crawl-data/{CRAWL}/segments/"
    columns = {
        "url_surtkey": _join(tld, ",", site, ")", path),
        "url": _join("https://www.", domain, path),
        "url_host_name": _join("www.", domain),
        "url_host_tld": tld,
        "url_host_2nd_last_part": site,
        "url_host_3rd_last_part": pick(["www"]),
        "url_host_registry_suffix": tld,
        "url_host_registered_domain": domain,
        "url_host_private_suffix": tld,
        "url_host_private_domain": domain,
        "url_host_name_reversed": _join(tld, ".", site, ".www"),
        "url_protocol": pick(["https"]),
        "url_path": path,
        "fetch_time": pa.array(_START_MS + 1000 * rng.integers(14 * 86_400, size=count)),
        "fetch_status": pa.array(np.full(count, 200)),
        "content_digest": _letters(rng, count, 32, b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
        "content_mime_type": pick(["text/html", "application/pdf"], [0.98, 0.02]),
        "content_mime_detected": pick(["text/html", "application/xhtml+xml"], [0.9, 0.1]),
        "content_charset": pick(["UTF-8", "windows-1252"], [0.95, 0.05]),
        "content_languages": _join(spoken, pick(["", ",fra", ",spa,ita"], [0.7, 0.2, 0.1])),
        "warc_filename": _join(
            folder,
            segment,
            "/warc/CC-MAIN-20260710120000-20260710150000-",
            _padded(warc % 1000, 5),
            ".warc.gz",
        ),
        "warc_record_offset": pa.array(rng.integers(10**9, size=count)),
        "warc_record_length": pa.array(rng.integers(1000, 60_000, size=count)),
        "warc_segment": segment,
    }
    arrays = [columns.get(field.name, pa.nulls(count)).cast(field.type) for field in COLUMNAR]
    return pa.table(arrays, schema=COLUMNAR)
