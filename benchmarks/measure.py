"""Timing a command and all its descendants, and printing a figure beside its target."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

CACHE = Path(__file__).parent.parent / ".bench"
PROGRAM = [sys.executable, "-m", "ccrawl_dask"]
_SAMPLE_SECONDS = 0.25
# Adding up shared pages takes 3 ms a process, which would slow the command if it were done for every sample.
_SAMPLES_A_TOTAL = 4


@dataclass(frozen=True)
class Measured:
    seconds: float
    # Of the command and every descendant.
    cpu_seconds: float
    # Resident bytes: the most that any one process held, and the most that the command's own process did.
    peak_memory: int
    client_memory: int
    # The most that all the processes held together, sampled. On Linux a shared page counts once.
    total_memory: int
    # Bytes under the command's TMPDIR, at their most.
    peak_scratch: int
    code: int


def measure(
    command: Sequence[object],
    *,
    stdout: Path | None = None,
    env: Mapping[str, str] | None = None,
    codes: Sequence[int] = (0,),
) -> Measured:
    """Run `command` with a TMPDIR of its own. An exit code outside `codes` ends the benchmark."""
    CACHE.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile() as errors,
        open(stdout or os.devnull, "wb") as output,
    ):
        started = time.perf_counter()
        environment = {**os.environ, **(env or {}), "TMPDIR": scratch}
        process = psutil.Popen([str(part) for part in command], stdout=output, stderr=errors, env=environment)
        memory: dict[int, int] = {}
        cpu: dict[int, float] = {}
        peak_scratch = peak_total = samples = 0
        while process.poll() is None:
            total, samples = 0, samples + 1
            with contextlib.suppress(psutil.Error):
                for member in [process, *process.children(recursive=True)]:
                    with contextlib.suppress(psutil.Error):
                        memory[member.pid] = max(memory.get(member.pid, 0), _high_water(member))
                        cpu[member.pid] = sum(member.cpu_times()[:2])
                        if samples % _SAMPLES_A_TOTAL == 0:
                            total += _share_of_memory(member)
            peak_total = max(peak_total, total)
            peak_scratch = max(peak_scratch, _folder_bytes(scratch))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - started
        if process.returncode not in codes:
            errors.seek(0)
            sys.exit(f"{command} ended with {process.returncode}:\n{errors.read().decode()[-4000:]}")
    peak, own = max(memory.values(), default=0), memory.get(process.pid, 0)
    return Measured(seconds, sum(cpu.values()), peak, own, peak_total, peak_scratch, process.returncode)


def _high_water(process: psutil.Process) -> int:
    """Linux keeps the true peak, which sampling would miss."""
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return int(process.memory_info().rss)


def _share_of_memory(process: psutil.Process) -> int:
    """The proportional set size where the system has one, and otherwise the resident size."""
    return int(process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss)


def _folder_bytes(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.stat(os.path.join(parent, name)).st_size
    return total


def warm(folder: Path) -> None:
    """Read every file once, so that whoever runs first does not pay for the disk alone."""
    for path in folder.rglob("*.parquet"):
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def show(name: str, figure: str, target: str = "", met: bool | None = None) -> None:
    """One line of results."""
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{name:<58} {figure:>16}   {target:<18} {verdict}".rstrip(), flush=True)


@contextlib.contextmanager
def served(root: Path, latency: float = 0.0) -> Iterator[str]:
    """Serve a folder from a process of its own, and give its data URL."""
    command = [sys.executable, "-m", "tests.servers", str(root.absolute()), str(latency)]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout is not None
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
