"""`--budget`: the share of the wanted pages that it finds on a made-up web, and the cost of a round."""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.growth import small_pages
from benchmarks.made_up_web import made_up_web
from benchmarks.measure import CACHE, PROGRAM, measure, served, show
from ccrawl_dask.sample.records import Page, write_warc

_TEXT = "<p>The river rose in the night, and the people carried their boats up to the higher road.</p>" * 3
_FILES, _SEEDS = 20, range(100, 105)


def simulated(seed: int, telling: bool) -> tuple[float, float]:
    """A real export of a tenth of a made-up web: the share found, and the estimate of the rest over the truth."""
    web = made_up_web(seed, telling=telling)
    pages = [Page(url, f"<title>{'yes' if web[url] else 'no'}</title>{_TEXT}".encode()) for url in web]
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, served(root := Path(folder)) as url:
        locations = []
        for number in range(_FILES):
            own, name = pages[number::_FILES], f"{number}.warc.gz"
            for page, (offset, length) in zip(own, write_warc(root / name, own), strict=True):
                locations.append({"url": page.url, "filename": name, "offset": offset, "length": length})
        pq.write_table(pa.Table.from_pylist(locations), root / "locations.parquet")
        source = [
            "--locations",
            root / "locations.parquet",
            "--data-url",
            url,
            "--index-url",
            url,
            "--gap",
            0,
        ]
        choice = ["--where", "title == 'yes'", "--budget", len(web) // 10]
        measure([*PROGRAM, "markdown", "export", *source, *choice, "--out", root / "out", "--workers", 2])
        report = json.loads((root / "out/report.json").read_text())
    wanted = sum(web.values())
    return report["documents"] / wanted, report["wanted_left"] / (wanted - report["documents"])


def simulation() -> None:
    for telling, name, least in ((True, "URLs tell something", 0.8), (False, "URLs tell nothing", 0.09)):
        shares, estimates = zip(*(simulated(seed, telling) for seed in _SEEDS), strict=True)
        found, spread = statistics.median(shares), f"{min(shares):.1%} to {max(shares):.1%}"
        target = "at least 80%" if telling else "as chance, 10%"
        show(f"{name}: wanted pages found with a tenth ({spread})", f"{found:.1%}", target, found >= least)
        show("  estimate of those left, over their true number", f"{statistics.median(estimates):.1f}x")


def with_urls(count: int) -> Path:
    """`small_pages`, with the URLs of a made-up web under many domains."""
    if not (path := small_pages(count).with_name(f"{count}-urls.parquet")).exists():
        urls, source = pa.array(list(made_up_web(0))), pq.ParquetFile(small_pages(count))
        with pq.ParquetWriter(path, source.schema_arrow.append(pa.field("url", pa.string()))) as writer:
            for number, rows in enumerate(source.iter_batches(len(urls))):
                own = pc.replace_substring(urls.take(np.arange(len(rows))), "://", f"://n{number}")
                writer.write_batch(rows.append_column("url", own))
    return path


def growth(count: int) -> None:
    """A round's time is what ten more of them add to a run of two."""
    rounds, memory = [], 0
    with served(small_pages(1_000).parent) as url:
        for size in (count // 10, count):
            runs = []
            for budget in (20, 120):
                with tempfile.TemporaryDirectory(dir=CACHE) as out:
                    source = ["--locations", with_urls(size), "--data-url", url, "--index-url", url]
                    choice = ["--where", "url.str.endswith('7')", "--budget", budget, "--workers", 2]
                    runs.append(measure([*PROGRAM, "markdown", "export", *source, *choice, "--out", out]))
            rounds.append((runs[1].seconds - runs[0].seconds) / 10)
            memory = max(memory, *(run.peak_memory for run in runs))
            show(
                f"{size:,} candidates: two rounds take {runs[0].seconds:.0f} s, and one more",
                f"{rounds[-1]:.1f} s",
            )
    show(
        "a round at ten times the candidates",
        f"{rounds[1] / rounds[0]:.1f}x",
        "at most 12x",
        rounds[1] <= 12 * rounds[0],
    )
    show("largest process", f"{memory / 1e6:.0f} MB", "under 1 GB", memory < 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["simulation", "growth"])
    parser.add_argument("--candidates", type=int, default=10_000_000)
    arguments = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    if "simulation" in arguments.parts:
        simulation()
    if "growth" in arguments.parts:
        growth(arguments.candidates)


if __name__ == "__main__":
    main()
