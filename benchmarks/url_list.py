"""Resolve a URL list against a generated ZipNum index over HTTP: no block twice, no process above 1 GB."""

from __future__ import annotations

import argparse
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from isal import igzip

from benchmarks.measure import CACHE, PROGRAM, measure, show
from ccrawl_dask.sample.indexes import index_folder
from tests.faults import Request
from tests.servers import serve

CRAWL = "CC-MAIN-2026-30"
BLOCK_LINES = 3000
SHARD_BLOCKS = 500
PAGES_A_SITE = 200
# Not a divisor of a block's lines, so that keys span blocks.
CAPTURES_A_PAGE = 7

# Each run of `#` is filled with digits, and the run of `@` with a digest.
LINE = (
    b'example,site#######)/articles/a-page-about-something-### 202607######## {"url": '
    b'"https://www.site#######.example/articles/a-page-about-something-###", "mime": "text/html", '
    b'"mime-detected": "text/html", "status": "200", "digest": "' + b"@" * 32 + b'", "length": "1####", '
    b'"offset": "1########", "filename": "crawl-data/CC-MAIN-2026-30/segments/1783000000000.##/warc/'
    b'CC-MAIN-20260710000000-20260710030000-00###.warc.gz", "charset": "UTF-8", "languages": "eng"}\n'
)


def block_lines(first: int, count: int, random: np.random.Generator) -> bytes:
    """Index lines from number `first` on. All are equally long, so they are filled as a matrix."""
    template = np.frombuffer(LINE, np.uint8)
    lines = np.tile(template, (count, 1))
    pages, capture = np.divmod(np.arange(first, first + count), CAPTURES_A_PAGE)
    site, page = np.divmod(pages, PAGES_A_SITE)
    numbers = [site, page, (10 + capture) * 10**6, site, page, *random.integers(10**8, size=(4, count))]
    holes = np.flatnonzero(template == ord("#"))
    for columns, values in zip(np.split(holes, np.flatnonzero(np.diff(holes) > 1) + 1), numbers, strict=True):
        lines[:, columns] = values[:, None] // 10 ** np.arange(len(columns))[::-1] % 10 + ord("0")
    base32 = np.frombuffer(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", np.uint8)
    lines[:, template == ord("@")] = base32[random.integers(32, size=(count, 32))]
    return lines.tobytes()


def write_index(root: Path, rows: int) -> None:
    folder = index_folder(root, CRAWL)
    if (folder / "cluster.idx").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    random, entries = np.random.default_rng(0), []
    blocks = enumerate(range(0, rows, BLOCK_LINES))
    for shard, members in itertools.groupby(blocks, key=lambda block: block[0] // SHARD_BLOCKS):
        with open(folder / f"cdx-{shard:05d}.gz", "wb") as file:
            for number, first in members:
                lines = block_lines(first, min(BLOCK_LINES, rows - first), random)
                offset, length = file.tell(), file.write(igzip.compress(lines, 1))
                key = lines[: lines.index(b" {")].decode()
                entries.append(f"{key}\tcdx-{shard:05d}.gz\t{offset}\t{length}\t{number + 1}\n")
    (folder / "cluster.idx").write_text("".join(entries))


def write_urls(path: Path, count: int, rows: int) -> dict[str, int]:
    """Different URLs in random order, of which a tenth are absent and a hundredth invalid."""
    counts = {"found": 0, "absent": 0, "invalid": 0}
    pages = rows // CAPTURES_A_PAGE
    with open(path, "w") as file:
        for line, number in enumerate(
            np.random.default_rng(1).permutation(max(pages, count))[:count].tolist()
        ):
            outcome = (
                "invalid" if line % 100 == 1 else "absent" if line % 10 == 0 or number >= pages else "found"
            )
            site, page = divmod(number, PAGES_A_SITE)
            url = f"http://site{site:07d}.example/articles/a-page-about-something-{page:03d}"
            file.write({"found": f"{url}\n", "absent": f"{url}x\n", "invalid": f"no URL {line}\n"}[outcome])
            counts[outcome] += 1
    return counts


def overlapping_reads(log: list[Request]) -> int:
    """How many reads of a shard share a byte with another."""
    reads = []
    for request in log:
        if request.path.endswith(".gz"):
            first, last = (request.range or "").removeprefix("bytes=").split("-")
            reads.append((request.path, int(first), int(last)))
    return sum(one[0] == other[0] and other[1] <= one[2] for one, other in itertools.pairwise(sorted(reads)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--urls", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2)
    sizes = parser.parse_args()

    root = CACHE / f"zipnum-{sizes.rows}"
    write_index(root, sizes.rows)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, serve(root) as server:
        urls, out, report = (Path(folder, name) for name in ("urls.txt", "out.parquet", "report.json"))
        expected = write_urls(urls, sizes.urls, sizes.rows)
        command = [*PROGRAM, "search", "--urls", urls, "-c", CRAWL, "--out", out, "--report", report]
        command += [
            "--data-url",
            server.data_url,
            "--index-url",
            server.index_url,
            "--workers",
            sizes.workers,
        ]
        run = measure(command, env={"XDG_CACHE_HOME": folder})
        counts = {name: json.loads(report.read_text())[name] for name in expected}
        captures, twice = pq.read_metadata(out).num_rows, overlapping_reads(server.log)

    wanted = expected["found"] * CAPTURES_A_PAGE
    print(f"{sizes.urls:,} URLs against {sizes.rows:,} index rows, {sizes.workers} workers")
    for name, count in counts.items():
        show(f"lines {name}", f"{count:,}", f"{expected[name]:,}", count == expected[name])
    show("captures", f"{captures:,}", f"{wanted:,}", captures == wanted)
    show("reads that overlap another", str(twice), "0", twice == 0)
    show("requests", f"{len(server.log):,}")
    show("time", f"{run.seconds:.1f} s")
    show("CPU time", f"{run.cpu_seconds:.1f} s")
    show(
        "peak memory, client and scheduler",
        f"{run.client_memory / 1e6:.0f} MB",
        "1 GB",
        run.client_memory < 1e9,
    )
    show("peak memory, largest process", f"{run.peak_memory / 1e6:.0f} MB", "1 GB", run.peak_memory < 1e9)


if __name__ == "__main__":
    main()
