"""Our command against a peer's: the median of three alternating runs, each saved so that they can be made in pieces."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from statistics import median

from benchmarks.measure import Measured, show

ROUNDS = 3


def add_race_options(parser: argparse.ArgumentParser, count: int) -> None:
    parser.add_argument("pages", type=Path, help="the labelled data, or a folder of WARC files")
    parser.add_argument("--count", type=int, default=count, help="how many pages")
    parser.add_argument("--runs", type=int, help=f"stop after this many of the {2 * ROUNDS} runs")
    parser.add_argument("--resume", action="store_true", help="keep the saved runs, and make the rest")


def race(
    sides: Mapping[str, Callable[[], Measured]], saved: Path, target: float, arguments: argparse.Namespace
) -> None:
    """`sides` has our command first, then the peer's. The peer should take `target` times as long."""
    turns = list(sides) * ROUNDS
    runs = (
        [Measured(**run) for run in json.loads(saved.read_text())]
        if arguments.resume and saved.exists()
        else []
    )
    for name, run in zip(turns, runs, strict=False):
        _show_run(f"{name} (saved)", run)
    for name in turns[len(runs) :][: arguments.runs]:
        runs.append(sides[name]())
        saved.write_text(json.dumps([asdict(run) for run in runs]))
        _show_run(name, runs[-1])
    if len(runs) < len(turns):
        print(f"{len(runs)} of {len(turns)} runs are saved in {saved}. Make the rest with --resume.")
        return
    ours, theirs = (median(run.seconds for run in runs[side::2]) for side in (0, 1))
    name = f"{arguments.count:,} pages, medians of {ours:.1f} s and {theirs:.1f} s"
    show(name, f"{theirs / ours:.2f}x faster", f"at least {target:g}x", theirs / ours >= target)
    largest = max(run.peak_memory for run in runs[::2])
    show("our largest process", f"{largest / 1e6:.0f} MB", "under 1 GB", largest < 1e9)


def _show_run(name: str, run: Measured) -> None:
    memory = f"largest process {run.peak_memory / 1e6:.0f} MB, all {run.total_memory / 1e6:.0f} MB"
    show(name, f"{run.seconds:.1f} s", f"CPU {run.cpu_seconds:.1f} s, {memory}")
