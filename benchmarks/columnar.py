"""The columnar index over HTTP: the bytes of a one-domain query, and a language query against DuckDB."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.columnar_index import CRAWL, generate
from benchmarks.measure import CACHE, PROGRAM, measure, served, show, warm
from ccrawl_dask.spellings import format_size

_GB = 10**9
_LANGUAGE = "list_contains(string_split(content_languages, ','), 'vie') AND fetch_status = 200"


def same_rows(one: Path, other: Path) -> tuple[int, bool]:
    """How many rows the first file has, and whether the second has the same ones."""

    def rows(path: Path) -> list[int]:
        with path.open() as lines:
            return sorted(
                hash(
                    frozenset(
                        (k, str(v)) for k, v in json.loads(line).items() if v is not None and k != "crawl"
                    )
                )
                for line in lines
            )

    ours = rows(one)
    return len(ours), bool(ours) and ours == rows(other)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # A real file has about five row groups of up to 2M rows.
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--files", type=int, default=2)
    parser.add_argument("--group-rows", type=int, default=2_000_000)
    parser.add_argument("--workers", help="Run on a local cluster of this size, and not on threads.")
    given = parser.parse_args()
    root = CACHE / f"columnar-{given.rows}-{given.files}-{given.group_rows}"
    files = generate(root, given.rows, given.files, given.group_rows)
    size = sum(file.stat().st_size for file in files)
    show(f"index of {given.rows:,} rows, {given.group_rows:,} in a row group", format_size(size))
    domains = pq.ParquetFile(files[len(files) // 2]).read_row_group(0, ["url_host_registered_domain"])[0]
    domain = domains[len(domains) // 2].as_py()

    with served(root) as url, tempfile.TemporaryDirectory() as folder:
        ours, theirs, report = (Path(folder, name) for name in ("ours", "theirs", "report"))
        locations = [*PROGRAM, "columnar", "locations", "--crawl", CRAWL, "-o", "jsonl", "--report", report]
        locations += ["--data-url", url, "--index-url", url]
        if given.workers:
            locations += ["--workers", given.workers]
        peer = [sys.executable, "-m", "benchmarks.columnar_duckdb", theirs]
        urls = [f"{url.rstrip('/')}/{file.relative_to(root)}" for file in files]

        one = measure([*locations, "--domain", domain], stdout=ours)
        traffic = json.loads(report.read_text())
        # A row group is the least that can be read, so the share of a small index would say little.
        share = traffic["warc_bytes"] / (size * given.group_rows / given.rows)
        show(
            f"one domain: bytes as a share of one row group, in {traffic['requests']} requests",
            f"{share:.2%}",
            "< 100%",
            share < 1,
        )
        measure([*peer, f"url_host_registered_domain = '{domain}'", *files])
        count, same = same_rows(ours, theirs)
        show("one domain: rows", f"{count:,}", "DuckDB's", same)

        by_language = [*locations, "--lang", "vie", "--status", "200"]
        measure([*by_language, "--dry-run"])
        estimate = json.loads(report.read_text())["estimate"]
        warm(root)
        language = measure(by_language, stdout=ours)
        ratio = json.loads(report.read_text())["warc_bytes"] / estimate["bytes"]
        show(
            "one language: bytes against the dry run's", f"{ratio:.2f}x", "0.9x to 1.1x", 0.9 <= ratio <= 1.1
        )
        show(
            f"one language: time, in {json.loads(report.read_text())['requests']} requests",
            f"{language.seconds:.1f} s",
        )
        for name, paths in (("on the local files", files), ("over HTTP, by fsspec", urls)):
            seconds = measure([*peer, _LANGUAGE, *paths]).seconds
            ratio = language.seconds / seconds
            show(f"  against DuckDB {name} ({seconds:.1f} s)", f"{ratio:.2f}x", "<= 1.5x", ratio <= 1.5)
        count, same = same_rows(ours, theirs)
        show("one language: rows", f"{count:,}", "DuckDB's", same)

        every = measure([*locations, "--tld", "de"])
        for name, run in (("one domain", one), ("one language", language), ("15% of all rows", every)):
            show(f"{name}: largest process", format_size(run.peak_memory), "<= 1 GB", run.peak_memory <= _GB)


if __name__ == "__main__":
    main()
