"""Coalescing, planning and the request budget."""

from __future__ import annotations

import argparse
import filecmp
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.locations import file_name, scattered
from benchmarks.measure import CACHE, PROGRAM, Measured, measure, served, show
from ccrawl_dask.sample.records import Page, response_record, write_warc
from tests.servers import serve

_NOWHERE = "http://127.0.0.1:1/"


def fetch(
    locations: Path, url: str, *flags: object, stdout: Path | None = None
) -> tuple[Measured, dict[str, Any]]:
    with tempfile.NamedTemporaryFile() as report:
        urls = ["--data-url", url, "--index-url", url]
        run = measure([*PROGRAM, "fetch", locations, "--report", report.name, *urls, *flags], stdout=stdout)
        return run, json.loads(Path(report.name).read_text())


def few_records(root: Path) -> None:
    """486 records in 20 files, among three times as many that are not wanted."""
    noise, rows = random.Random(0), []
    for number in range(20):
        wanted = 24 + (number < 6)
        pages = [
            Page(f"https://site.example/{number}/{n}", noise.randbytes(8_000)) for n in range(4 * wanted)
        ]
        places = write_warc(root / file_name(number), pages)[::4]
        rows += [
            {"filename": file_name(number), "offset": offset, "length": length} for offset, length in places
        ]
    pq.write_table(pa.Table.from_pylist(rows), listed := root / "all.parquet")
    pq.write_table(pa.Table.from_pylist(rows[:1]), one := root / "one.parquet")
    with serve(root) as server:
        start_up = min(fetch(one, server.data_url, "--rate", 5)[0].seconds for _ in range(3))
        single, _ = fetch(listed, server.data_url, "--rate", 5, stdout=root / "single")
        server.reset()
        batch, _ = fetch(listed, server.data_url, "--rate", 5, "--batch", stdout=root / "batch")
        show(f"{len(rows)} records in 20 files: requests", f"{len(server.log)}", "20", len(server.log) == 20)
        ratio = (single.seconds - start_up) / (batch.seconds - start_up)
        same = filecmp.cmp(root / "single", root / "batch", shallow=False)
        times = f"at --rate 5: {batch.seconds:.1f} s against {single.seconds:.1f} s, less {start_up:.1f} s"
        show(times, f"{ratio:.1f}x faster", "at least 14.7x", same and ratio >= 14.7)
        for workers in (2, 4):
            server.reset()
            fetch(listed, server.data_url, "--rate", 20, "--workers", workers)
            rate = (len(server.log) - 1) / (server.log[-1].time - server.log[0].time)
            show(
                f"{workers} workers at --rate 20, at the server",
                f"{rate:.2f}/s",
                "18 to 22",
                18 <= rate <= 22,
            )


def robots_archive(count: int) -> Path:
    """Ten locations of 1.6 kB a file on average, in files of 2 MB that are all links to one."""
    root = CACHE / f"robots-{count}"
    if (root / "locations.parquet").exists():
        return root
    noise, records, size = random.Random(0), [], 0
    root.mkdir(parents=True, exist_ok=True)
    with (root / "shared.warc.gz").open("wb") as file:
        while size < 2_000_000:
            body = noise.randbytes(1_080).hex().encode()
            record = response_record(
                Page(f"https://site{size}.example/robots.txt", body, content_type="text/plain")
            )
            records.append((size, len(record)))
            size += file.write(record)
    names = [file_name(number, "robotstxt") for number in range(count // 10)]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink(missing_ok=True)
        (root / name).symlink_to((root / "shared.warc.gz").resolve())
    picks = [divmod(pick, len(records)) for pick in noise.sample(range(len(names) * len(records)), count)]
    rows = [(names[file], *records[record]) for file, record in picks]
    columns = dict(zip(("filename", "offset", "length"), zip(*rows, strict=True), strict=True))
    pq.write_table(pa.table(columns), root / "locations.parquet", row_group_size=100_000)
    return root


def robots(count: int) -> None:
    root = robots_archive(count)
    _, forecast = fetch(root / "locations.parquet", _NOWHERE, "--batch", "--dry-run")
    with served(root) as url:
        run, report = fetch(root / "locations.parquet", url, "--batch", "--workers", 2)
    fewer = count / report["requests"]
    exact = report["records"] == count and all(
        report[name] == forecast[name] for name in ("requests", "warc_bytes")
    )
    show(
        f"{count:,} robots.txt locations: {report['requests']:,} requests",
        f"{fewer:.2f}x fewer",
        "at least 9x",
        fewer >= 9,
    )
    read = f"{report['warc_bytes'] / 1e9:.0f} GB for {report['record_bytes'] / 1e9:.1f} GB"
    show(
        f"fetched: {read}, largest process {run.peak_memory / 1e6:.0f} MB",
        f"{run.seconds:.0f} s",
        "as the dry run",
        exact,
    )


def planning(count: int) -> None:
    small, large = (
        fetch(scattered(n), _NOWHERE, "--batch", "--dry-run", "--workers", 2)[0] for n in (count // 10, count)
    )
    ratio = large.seconds / small.seconds
    show(
        f"planning {count:,}: {large.seconds:.1f} s, a tenth {small.seconds:.1f} s",
        f"{ratio:.1f}x",
        "at most 12x",
        ratio <= 12,
    )
    show(
        "planning: largest process",
        f"{large.peak_memory / 1e6:.0f} MB",
        "under 1 GB",
        large.peak_memory < 1e9,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["few", "robots", "planning"])
    parser.add_argument("--robots", type=int, default=1_000_000)
    parser.add_argument("--planned", type=int, default=10_000_000)
    arguments = parser.parse_args()
    if "few" in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            few_records(Path(folder))
    if "robots" in arguments.parts:
        robots(arguments.robots)
    if "planning" in arguments.parts:
        planning(arguments.planned)


if __name__ == "__main__":
    main()
