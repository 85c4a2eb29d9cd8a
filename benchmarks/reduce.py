"""Time, memory and scratch of `search --at` and `--dedup` on ten crawls, beside DuckDB on the same files.

python -m benchmarks.reduce [--records 2000000 5000000 20000000 100000000] [--peer-up-to 20000000]
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.measure import CACHE, PROGRAM, measure, show, warm
from benchmarks.reduce_rows import generated

WORKERS = 2
MAX_BUFFER = 1_000_000
PEER_TARGET_FROM = 5_000_000

_TIES = 'timestamp DESC, url, filename, "offset", length'
_DISTANCE = "abs(epoch(strptime(timestamp, '%Y%m%d%H%M%S')) - epoch(TIMESTAMP '2024-01-01'))"
# Our flags, and the same question for DuckDB.
REDUCTIONS = {
    "--at 2024-01-01": f"row_number() OVER (PARTITION BY url ORDER BY {_DISTANCE}, {_TIES}) = 1",
    "--dedup": f"digest IS NULL OR row_number() OVER (PARTITION BY digest ORDER BY {_TIES}) = 1",
}
_PEER = """
import sys, duckdb
threads, scratch, rows, kept, out = sys.argv[1:]
database = duckdb.connect(config={"threads": threads, "temp_directory": scratch})
database.read_parquet(rows + "/*.parquet").query(
    "captures", f"SELECT * FROM captures QUALIFY {kept} ORDER BY timestamp DESC"
).write_parquet(out, compression="zstd")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--records", type=int, nargs="+", default=[2_000_000, 5_000_000, 20_000_000, 100_000_000]
    )
    parser.add_argument("--peer-up-to", type=int, default=20_000_000, help="the most records to give DuckDB")
    arguments = parser.parse_args()
    for records in arguments.records:
        rows = generated(records)
        for flags in REDUCTIONS:
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                compare(rows, records, flags, Path(folder), with_peer=records <= arguments.peer_up_to)


def compare(rows: Path, records: int, flags: str, folder: Path, with_peer: bool) -> None:
    """Run one reduction, and print its figures."""
    name, ours_file, peer_file = (
        f"{flags}, {records:,} records:",
        folder / "ours.parquet",
        folder / "peer.parquet",
    )
    # Saved rows need no archive; an empty folder stands for it.
    archive = ["--data-url", folder, "--index-url", "http://127.0.0.1:9/"]
    budget = ["--workers", WORKERS, "--max-buffer", MAX_BUFFER]
    if with_peer:
        warm(rows)
    ours = measure(
        [
            *PROGRAM,
            "search",
            "--input",
            rows,
            *flags.split(),
            *archive,
            *budget,
            "-o",
            "parquet",
            "--out",
            ours_file,
        ]
    )
    show(f"{name} time", f"{ours.seconds:.1f} s")
    show(f"{name} CPU time", f"{ours.cpu_seconds:.1f} s")
    show(
        f"{name} largest process",
        f"{ours.peak_memory / 1e6:.0f} MB",
        "at most 1000 MB",
        ours.peak_memory <= 1e9,
    )
    show(
        f"{name} the client",
        f"{ours.client_memory / 1e6:.0f} MB",
        "at most 1000 MB",
        ours.client_memory <= 1e9,
    )
    scratch = ours.peak_scratch / records
    show(f"{name} scratch a record", f"{scratch:.0f} B", "at most 150 B", scratch <= 150)
    if not with_peer:
        show(f"{name} rows kept", f"{answer(ours_file)[0]:,}")
        return
    peer = measure(
        [sys.executable, "-c", _PEER, WORKERS, folder / "spill", rows, REDUCTIONS[flags], peer_file]
    )
    show(f"{name} DuckDB", f"{peer.seconds:.1f} s, {peer.peak_memory / 1e6:.0f} MB")
    ratio, judged = ours.seconds / peer.seconds, records >= PEER_TARGET_FROM
    target, met = ("at most 2x", ratio <= 2) if judged else ("", None)
    show(f"{name} time over DuckDB's", f"{ratio:.2f}x", target, met)
    found = answer(ours_file)
    show(f"{name} rows kept", f"{found[0]:,}", "DuckDB's answer", found == answer(peer_file))


def answer(file: Path) -> tuple[int, ...]:
    """A result's row count, a checksum of its rows, and how often its time steps forward."""
    row = 'crawl, urlkey, timestamp, url, status::INT, digest, length, "offset", filename'
    query = f"""SELECT count(*), sum(hash({row})), count_if(timestamp > before)
                FROM (SELECT *, lag(timestamp) OVER () AS before FROM read_parquet(?))"""
    return duckdb.execute(query, [str(file)]).fetchall()[0]


if __name__ == "__main__":
    main()
