"""Time, memory and scratch of `search --at` and `--dedup` on ten crawls, beside DuckDB on the same files.

python -m benchmarks.reduce [--records 2M 5M 20M] [--peer-up-to 20M] [--runs 3]
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import duckdb

from benchmarks.measure import CACHE, PROGRAM, Measured, measure, show, warm
from benchmarks.reduce_rows import generated
from ccrawl_dask.spellings import parse_size

WORKERS = 2
MAX_BUFFER = 1_000_000
PEER_MEMORY = "2GB"
PEER_TARGET, PEER_TARGET_FROM = 1.5, 5_000_000

_TIES = 'timestamp DESC, url, filename, "offset", length'
_DISTANCE = "abs(epoch(strptime(timestamp, '%Y%m%d%H%M%S')) - epoch(TIMESTAMP '2024-01-01'))"
# Our flags, and the same question for DuckDB.
REDUCTIONS = {
    "--at 2024-01-01": f"row_number() OVER (PARTITION BY url ORDER BY {_DISTANCE}, {_TIES}) = 1",
    "--dedup": f"digest IS NULL OR row_number() OVER (PARTITION BY digest ORDER BY {_TIES}) = 1",
}
_PEER = """
import sys, duckdb
threads, memory, scratch, rows, kept, out = sys.argv[1:]
database = duckdb.connect(config={"threads": threads, "memory_limit": memory, "temp_directory": scratch})
database.read_parquet(rows + "/*.parquet").query(
    "captures", f"SELECT * FROM captures QUALIFY {kept} ORDER BY timestamp DESC"
).write_parquet(out, compression="zstd")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=parse_size, nargs="+", default=[2_000_000, 5_000_000, 20_000_000])
    parser.add_argument(
        "--peer-up-to", type=parse_size, default="20M", help="the most records to give DuckDB"
    )
    parser.add_argument("--runs", type=int, default=3, help="how often to run each program, in turns")
    arguments = parser.parse_args()
    for records in arguments.records:
        rows = generated(records)
        for flags in REDUCTIONS:
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                compare(rows, records, flags, Path(folder), arguments.runs, records <= arguments.peer_up_to)


def compare(rows: Path, records: int, flags: str, folder: Path, runs: int, with_peer: bool) -> None:
    """Run one reduction by each program in turn. Print each run, then the median times and the highest peaks."""
    name = f"{flags}, {records / 1e6:g}M:"
    # Saved rows need no archive; an empty folder stands for it.
    archive = ["--data-url", folder, "--index-url", "http://127.0.0.1:9/"]
    search = [*PROGRAM, "search", "--input", rows, *flags.split(), *archive, "--max-buffer", MAX_BUFFER]
    # Left to itself, a search of this size may need no cluster.
    ours = {"default": [], f"{WORKERS} workers": ["--workers", WORKERS]}
    files = {program: folder / f"{program}.parquet" for program in [*ours, "DuckDB"]}
    commands = {program: [*search, *more, "--out", files[program]] for program, more in ours.items()}
    if with_peer:
        settings = [WORKERS, PEER_MEMORY, folder / "spill"]
        commands["DuckDB"] = [
            sys.executable,
            "-c",
            _PEER,
            *settings,
            rows,
            REDUCTIONS[flags],
            files["DuckDB"],
        ]
        warm(rows)
    results: dict[str, list[Measured]] = {program: [] for program in commands}
    for number in range(1, runs + 1):
        for program, command in commands.items():
            results[program].append(run := measure(command))
            show(f"{name} run {number}, {program}", f"{run.seconds:.1f} s, {run.cpu_seconds:.1f} s of CPU")
    seconds = {program: median(run.seconds for run in runs) for program, runs in results.items()}
    if with_peer:
        peer_memory = max(run.peak_memory for run in results["DuckDB"])
        show(f"{name} DuckDB, limit {PEER_MEMORY}", f"{seconds['DuckDB']:.1f} s, {peer_memory / 1e6:.0f} MB")
    for program in ours:
        own, found = f"{name} {program},", answer(files[program])
        show(f"{own} time", f"{seconds[program]:.1f} s")
        show_peaks(own, results[program], records)
        if not with_peer:
            show(f"{own} rows kept", f"{found[0]:,}")
            continue
        ratio = seconds[program] / seconds["DuckDB"]
        met = ratio <= PEER_TARGET if records >= PEER_TARGET_FROM else None
        show(f"{own} over DuckDB", f"{ratio:.2f}x", "" if met is None else f"at most {PEER_TARGET}x", met)
        show(f"{own} rows kept", f"{found[0]:,}", "DuckDB's answer", found == answer(files["DuckDB"]))


def show_peaks(name: str, runs: list[Measured], records: int) -> None:
    largest, scratch = max(run.peak_memory for run in runs), max(run.peak_scratch for run in runs) / records
    show(f"{name} largest process", f"{largest / 1e6:.0f} MB", "at most 1000 MB", largest <= 1e9)
    show(f"{name} all processes", f"{max(run.total_memory for run in runs) / 1e6:.0f} MB")
    show(f"{name} scratch a record", f"{scratch:.0f} B", "at most 150 B", scratch <= 150)


def answer(file: Path) -> tuple[int, ...]:
    """A result's row count, a checksum of its rows, and how often its time steps forward."""
    row = 'crawl, urlkey, timestamp, url, status::INT, digest, length, "offset", filename'
    query = f"""SELECT count(*), sum(hash({row})), count_if(timestamp > before)
                FROM (SELECT *, lag(timestamp) OVER () AS before FROM read_parquet(?))"""
    return duckdb.execute(query, [str(file)]).fetchall()[0]


if __name__ == "__main__":
    main()
