"""Jobs under random kills, bad replies, a full disk and users' slips.

The jobs are a search, a reduction and an export; the same with a budget, and with an earlier export to reuse; an
append to a dataset that keeps its records; curate; and mix.
The slips are a damaged part or state file, a mistyped data URL, and a second run in the same folder.

Each round reruns its job until it is done, and must then equal the undisturbed run row for row and leave
nothing behind. Linux only: the disk that fills is a tmpfs, in a mount namespace of the soak's own.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq
import yaml

from benchmarks.measure import PROGRAM, show
from ccrawl_dask.sample import open_sample
from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sample.records import Page
from tests.faults import Fault, Request, Reset, ShortBody, Stall, Status, matching
from tests.servers import Server, serve

_JOBS = ("export", "budget", "reuse", "append", "curate", "mix")
_BLOWS = ("client", "scheduler", "worker", "child", "disk", "second run")
_SLIPS = ("damage", "wrong mirror", "damage when finished", "")
_BAD_REPLIES = (Status(503), Status(429, retry_after=1), Status(403), ShortBody(), Reset(), Stall(after=100))
_CRAWLS = ("CC-MAIN-2025-33", "CC-MAIN-2024-10")
_WORDS = "the river rose in the night and people of a village carried their boats up to one higher road"
# A finished part's files in these are not made again, so removing one would change the list of files.
_WORKING_FOLDERS = {"plan", "passes", "read", "candidates"}
_MOST_RUNS, _LONGEST_RUN = 12, 180


def build(root: Path) -> None:
    noise, crawls = random.Random(0), {}
    words = _WORDS.split()
    bodies = [f"<h1>Page {n}</h1><p>{' '.join(noise.choices(words, k=400))}</p>".encode() for n in range(500)]
    for crawl in _CRAWLS:
        crawls[crawl] = [
            Page(
                f"https://site.example/{n}",
                noise.choice(bodies),
                f"{crawl[8:12]}0301000000",
                lost=n % 97 == 0,
            )
            for n in noise.sample(range(600), 400)
        ]
        crawls[crawl].append(
            Page(
                "https://site.example/robots.txt",
                b"User-agent: GPTBot\nDisallow: /17",
                f"{crawl[8:12]}0301000000",
                content_type="text/plain",
            )
        )
    build_archive(root, crawls, files=15, block_lines=40, row_group_rows=1_000, wet=False)


class Cluster:
    """`dask scheduler` and two `dask worker` processes, which can be killed and started again."""

    def __init__(self, scratch: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address, self._scratch = f"tcp://127.0.0.1:{self.port}", scratch
        self.processes: list[psutil.Popen | None] = [None] * 3

    def mend(self) -> None:
        """Start what is not running. The workers of a dead scheduler go with it."""
        if (scheduler := self.processes[0]) and scheduler.poll() is not None:
            self.stop()
        for index, process in enumerate(self.processes):
            if process is None or process.poll() is not None:
                role = (
                    ["worker", self.address, "--no-nanny", "--nthreads", "1"]
                    if index
                    else ["scheduler", "--port", str(self.port)]
                )
                local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
                environment = {**os.environ, "TMPDIR": str(self._scratch)}
                command = [sys.executable, "-m", "dask", *role, *local]
                self.processes[index] = psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL)

    def stop(self) -> None:
        for process in filter(None, self.processes):
            if process.poll() is None:
                process.kill()
                process.wait()


class Soak:
    def __init__(self, disk: Path, job: Path, server: Server, cluster: Cluster) -> None:
        self.disk, self.job, self.server, self.cluster = disk, job, server, cluster
        self.landed: Counter[str] = Counter()
        self.exits: Counter[int] = Counter()
        self._family: set[psutil.Process] = set()
        self._second: psutil.Popen | None = None
        # Curate makes its few requests first, and mix none, so their blows fall within this many seconds after.
        self.curate_seconds = 0.0
        # For an append: the dataset that it starts from, and the job that wrote it.
        self.first_dataset, self.first_job = disk.parent / "first", disk.parent / "first.yaml"
        self._said = ""

    def run(
        self, local: bool, blow: str = "", after: int = 0, delay: float = 0, job: Path | None = None
    ) -> int:
        """Run the job once. The blow falls `delay` seconds after the server has seen `after` requests."""
        self.cluster.mend()
        # A second run needs seconds to start, by which time the first would be done.
        after = 0 if blow == "second run" else after
        lock = self.disk / "out/.state/lock"
        seen, started, due = len(self.server.log), time.monotonic(), None
        where = ["--workers", "2"] if local else ["--scheduler", self.cluster.address]
        environment = {
            **os.environ,
            "TMPDIR": str(self.disk / "tmp"),
            "XDG_CACHE_HOME": str(self.disk / "cache"),
        }
        with tempfile.TemporaryFile() as errors:
            client = psutil.Popen(
                [*PROGRAM, "run", str(job or self.job), *where], env=environment, stderr=errors
            )
            while client.poll() is None and time.monotonic() - started < _LONGEST_RUN:
                with contextlib.suppress(psutil.Error):
                    self._family.update(client.children(recursive=True))
                    if (
                        due is None
                        and len(self.server.log) - seen >= after
                        and (after or lock.exists() or blow == "second run")
                    ):
                        due = time.monotonic() + delay
                    if (
                        blow
                        and due
                        and time.monotonic() >= due
                        and self._strike(blow, client, local, environment)
                    ):
                        self.landed[blow] += 1
                        blow = ""
                time.sleep(0.05)
            if hung := client.poll() is None:
                client.kill()
            (self.disk / "ballast").unlink(missing_ok=True)
            errors.seek(0)
            said = errors.read().decode()
        # Either of two runs may be the one that finds the folder in use.
        self._said = said
        allowed = (0, 1, 75, -9, *([2] if self._second and "in use" in said else []))
        if second := self._second:
            self._second, said = None, said + second.communicate(timeout=_LONGEST_RUN)[1].decode()
            self.landed["second run refused"] += second.returncode == 2
        if hung or "Traceback" in said or client.returncode not in allowed:
            raise AssertionError(f"{'a hang' if hung else f'exit {client.returncode}'}:\n{said[-3000:]}")
        self.exits[client.returncode] += 1
        return int(client.returncode)

    def _strike(self, blow: str, client: psutil.Process, local: bool, environment: dict[str, str]) -> bool:
        if blow == "second run":
            command = [*PROGRAM, "run", str(self.job), "--scheduler", self.cluster.address]
            self._second = psutil.Popen(command, env=environment, stderr=subprocess.PIPE)
            return True
        if blow == "disk":
            with contextlib.suppress(OSError), (self.disk / "ballast").open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(1 << 20))
            return True
        running = [process for process in self.cluster.processes if process]
        family = client.children(recursive=True) if local else [c for p in running[1:] for c in p.children()]
        children = [process for process in family if "extract.child" in " ".join(process.cmdline())]
        workers = [p for p in family if p not in children and p.num_threads() > 4] if local else running[1:]
        # A local cluster's scheduler lives in the client.
        victims = {
            "client": [client],
            "scheduler": [client if local else running[0]],
            "worker": workers,
            "child": children,
        }
        for victim in victims[blow][:1]:
            self._family.update([victim, *victim.children(recursive=True)])
            victim.kill()
        return bool(victims[blow])

    def round(self, seed: int, requests: int) -> None:
        dice, weather = random.Random(seed), random.Random(-seed)

        def bad_reply(request: Request) -> Fault | None:
            if weather.random() < 0.04:
                self.landed["bad reply"] += 1
                return weather.choice(_BAD_REPLIES)
            return None

        shutil.rmtree(self.disk / "out", ignore_errors=True)
        if self.first_dataset.exists():
            shutil.copytree(self.first_dataset, self.disk / "out")
        self.server.reset()
        self.server.fault = bad_reply
        local, blows = (
            dice.random() < 0.2,
            [_BLOWS[seed % len(_BLOWS)], *dice.sample(_BLOWS, dice.randrange(2))],
        )
        slip = _SLIPS[seed // len(_BLOWS) % len(_SLIPS)]
        for number in range(_MOST_RUNS):
            blow = blows[number] if number < len(blows) else ""
            after = dice.randrange(1, max(2, requests // (number + 1))) if requests else 0
            done = self.run(local, blow, after, dice.random() * (self.curate_seconds or 0.3)) == 0
            if "Run the command that exported that source again" in self._said:
                self.run(local, job=self.first_job)
            if slip and (done or slip != "damage when finished"):
                self._slip(slip, dice, local)
                slip, done = "", False
            if done:
                return
        raise AssertionError(f"not done after {_MOST_RUNS} runs:\n{self._said[-3000:]}")

    def _slip(self, slip: str, dice: random.Random, local: bool) -> None:
        out = self.disk / "out"
        if slip == "wrong mirror":
            # Only the WARC files are missing there, so that a search which is not planned yet still works.
            weather = self.server.fault
            self.server.fault = matching(r"\.warc\.gz", Status(404))
            self.run(local)
            self.server.fault = weather
            self.landed[slip] += 1
            return
        # Without its manifest an export cannot be resumed, and says so.
        files = sorted(
            p for p in out.rglob("*") if p.is_file() and p.name not in ("manifest.json", "README.md")
        )
        for path in dice.sample(files, min(3, len(files))):
            data = path.read_bytes()
            harmed = dice.choice([b"", data[: len(data) // 2], bytes(len(data)), None])
            if harmed is None and _WORKING_FOLDERS.isdisjoint(path.relative_to(out).parts):
                path.unlink()
            else:
                path.write_bytes(harmed or b"")
            self.landed["damaged file"] += 1

    def left_behind(self) -> list[object]:
        _, alive = psutil.wait_procs(self._family, timeout=5)
        self._family = set()
        strays = [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
        cached = [path for path in (self.disk / "cache").rglob("*") if path.is_file()]
        return [*strays, *(self.disk / "tmp").iterdir(), *cached]

    def result(self) -> dict[str, Any]:
        """The name of everything in the output folder, with the rows of the dataset's files."""
        out = self.disk / "out"
        return {str(path.relative_to(out)): _content(path) for path in out.rglob("*")}


def _content(path: Path) -> object:
    if path.parent.name not in ("data", "skipped", "records") and path.name != "changes.parquet":
        return None
    return pq.read_table(path).to_pylist() if path.suffix == ".parquet" else path.read_bytes()


def prepare(kind: str, folder: Path, out: Path, server: Server) -> None:
    """Write `job.yaml`. What comes before the job itself is exported now, so that no fault lands on it."""
    search = {"pattern": "site.example/*", "crawls": list(_CRAWLS)}
    job = {
        "search": {**search, "latest_only": True, "max_buffer": 300},
        "out": str(out),
        "dedup_digest": True,
        "part_size": 150,
        "retries": 2,
        "timeout": 2,
        "data_url": server.data_url,
        "index_url": server.index_url,
    }

    def export_first(first: dict[str, Any]) -> None:
        (folder / "first.yaml").write_text(yaml.safe_dump(first))
        subprocess.run([*PROGRAM, "run", folder / "first.yaml", "--quiet"], check=True)
        server.reset()

    if kind == "append":
        job |= {"search": search, "keep_records": True}
        export_first({**job, "search": {**search, "crawls": _CRAWLS[1]}})
        shutil.copytree(out, folder / "first")
        job["append"] = True
    elif kind == "curate":
        job |= {"out": str(folder / "export"), "dedup_digest": False}
        export_first(job)
        rules = {"respect": "noai,robots", "robots_crawl": _CRAWLS[0], "quality": "off", "mask_pii": True}
        job["curate"] = {"out": str(out), **rules}
    elif kind == "budget":
        job |= {"budget": 60, "where": "url.str.contains('7')"}
    elif kind == "reuse":
        export_first({**job, "search": {**search, "crawls": _CRAWLS[1]}, "out": str(folder / "old")})
        job["reuse"] = str(folder / "old")
    elif kind == "mix":
        job |= {"out": str(folder / "export"), "dedup_digest": False}
        export_first(job)
        with open_sample() as sample:
            tokenizer = shutil.copy(sample.root / "tokenizer.json", folder)
        job["mix"] = {"out": str(out), "tokenizer": tokenizer, "tokens": "300k", "shard_size": "100kB"}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))


def soak(folder: Path, seeds: range, kind: str) -> bool:
    disk = folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
    for name in ("tmp", "cache", "workers"):
        (disk / name).mkdir()
    build(folder / "archive")
    with contextlib.ExitStack() as stack:
        stack.callback(subprocess.run, ["umount", "--lazy", disk])
        server, cluster = stack.enter_context(serve(folder / "archive")), Cluster(disk / "workers")
        stack.callback(cluster.stop)
        prepare(kind, folder, disk / "out", server)
        trial = Soak(disk, folder / "job.yaml", server, cluster)
        if trial.run(local=False):
            raise SystemExit("the undisturbed run failed")
        expected, requests, passed = trial.result(), len(server.log), 0
        if kind in ("curate", "mix"):
            trial.curate_seconds = json.loads((disk / "out" / "report.json").read_text())["seconds"] / 2
        for seed in seeds:
            try:
                trial.round(seed, requests)
                found = trial.result()
                if differing := [
                    name for name in {*found, *expected} if found.get(name, 0) != expected.get(name, 0)
                ]:
                    raise AssertionError(f"differs in {differing}")
                if strays := trial.left_behind():
                    raise AssertionError(f"left {strays}")
                passed += 1
                print(f"{kind}, seed {seed}: equal", flush=True)
            except AssertionError as error:
                print(f"{kind}, seed {seed}: {error}", flush=True)
    show(
        f"{kind}: rounds equal to the undisturbed run, with nothing left",
        f"{passed} of {len(seeds)}",
        "all",
        passed == len(seeds),
    )
    print(f"faults that landed: {dict(trial.landed)}; exit codes: {dict(trial.exits)}")
    return passed == len(seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=24, help="for each job")
    parser.add_argument("--first", type=int, default=1, help="the first round's seed")
    parser.add_argument("--jobs", nargs="+", choices=_JOBS, default=_JOBS)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        namespace = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
        os.execvp("unshare", [*namespace, sys.executable, "-m", "benchmarks.soak", *sys.argv[1:], "--inside"])
    seeds, passed = range(arguments.first, arguments.first + arguments.rounds), []
    for kind in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            passed.append(soak(Path(folder), seeds, kind))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
