"""The whole export on an even mix of real pages, beside the usual script."""

from __future__ import annotations

import argparse
import contextlib
import gzip
import hashlib
import itertools
import json
import random
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import CACHE, PROGRAM, Measured, measure, served, show
from benchmarks.race import add_race_options, race
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert
from ccrawl_dask.sample.records import Page, write_warc
from ccrawl_dask.warc.record import parse_record
from ccrawl_dask.warc.whole import cut_records

SPEED_UP = 5
_PAGES_A_FILE = 200


def real_pages(folder: Path) -> Iterator[tuple[str, bytes, str]]:
    """The URL, body and content type of each page in a folder's JSON Lines and WARC files."""
    for path in sorted(folder.rglob("*.jsonl.gz")):
        for line in gzip.decompress(path.read_bytes()).splitlines():
            if "html" in (row := json.loads(line)):
                url = row["url"] or f"https://page.example/{row['id']}"
                yield url, row["html"].encode(errors="replace"), "text/html; charset=utf-8"
    for path in sorted([*folder.rglob("*.warc.gz"), *folder.rglob("*.warc")]):
        with path.open("rb") as file:
            for cut in cut_records(iter(partial(file.read, 1 << 20), b"")):
                if cut.type == "response" and isinstance(cut.record, bytes):
                    record = parse_record(cut.record)
                    if record.status == 200 and record.is_html:
                        yield record.url, record.body, record.content_type


def even_mix(folder: Path, count: int, largest: int | None = None) -> list[tuple[str, bytes, str]]:
    """Up to `count` pages, each as likely as any other. Of the labelled data, only the extraction sets."""
    dice, chosen = random.Random(0), []
    folders = sorted(folder.glob("extraction*/")) or [folder]
    pages = itertools.chain.from_iterable(map(real_pages, folders))
    for number, page in enumerate(page for page in pages if not largest or len(page[1]) <= largest):
        if number < count:
            chosen.append(page)
        elif (place := dice.randrange(number + 1)) < count:
            chosen[place] = page
    dice.shuffle(chosen)
    return chosen


def pack(folder: Path, count: int, largest: int | None = None) -> Path:
    """An archive of `count` pages, repeating the folder's under other URLs if it has fewer."""
    root = CACHE / f"mix-{count}-{hashlib.sha256(bytes(folder.resolve())).hexdigest()[:8]}"
    if largest:
        root = root.with_name(f"{root.name}-{largest}")
    if (root / "locations.jsonl").exists():
        return root
    found = even_mix(folder, count, largest)
    if not found:
        raise SystemExit(
            f"{folder} holds no pages: name a folder of WARC files, as in `make bench PAGES=...`"
        )
    pages = [
        Page(f"{url}#{number}", body, content_type=kind)
        for number, (url, body, kind) in zip(range(count), itertools.cycle(found))
    ]
    random.Random(0).shuffle(pages)
    locations = []
    for first in range(0, count, _PAGES_A_FILE):
        name, batch = f"warc/{first:07}.warc.gz", pages[first : first + _PAGES_A_FILE]
        for page, (offset, length) in zip(batch, write_warc(root / name, batch), strict=True):
            locations.append({"url": page.url, "filename": name, "offset": offset, "length": length})
    random.Random(1).shuffle(locations)
    lines = [json.dumps(location) + "\n" for location in locations]
    (root / "few.jsonl").write_text("".join(lines[:4]))
    (root / "locations.jsonl").write_text("".join(lines))
    return root


def export(locations: Path, data_url: str, *flags: object) -> Measured:
    with tempfile.TemporaryDirectory() as out:
        urls = ["--data-url", data_url, "--index-url", data_url]
        run = measure([*PROGRAM, "markdown", "export", "--locations", locations, "--out", out, *urls, *flags])
        report = json.loads(Path(out, "report.json").read_text())
    if report["documents"] < 0.9 * report["locations"] > 10:
        raise SystemExit(f"too few documents for the time to mean anything: {report}")
    return run


def one_file(root: Path, url: str, workers: int) -> Measured:
    """An export of all the pages as one WARC file, which must take one request."""
    if not (joined := root / "all.warc.gz").exists():
        joined.write_bytes(b"".join(path.read_bytes() for path in sorted(root.glob("warc/*"))))
    with tempfile.TemporaryDirectory() as out:
        source = ["--warc", f"{url.rstrip('/')}/{joined.name}", "--data-url", url, "--index-url", url]
        run = measure([*PROGRAM, "markdown", "export", *source, "--out", out, "--workers", workers])
        report = json.loads(Path(out, "report.json").read_text())
    if report["requests"] != 1 or report["documents"] < 0.9 * report["locations"]:
        raise SystemExit(f"more than one request, or too few documents: {report}")
    return run


def bare_loop(root: Path) -> float:
    """CPU seconds to parse, decode and convert every page in this process, with its language and simhash."""
    locations = [json.loads(line) for line in (root / "locations.jsonl").read_text().splitlines()]
    conversion, spent = Conversion(), 0.0
    for location in locations:
        with (root / location["filename"]).open("rb") as file:
            file.seek(location["offset"])
            stored = file.read(location["length"])
        started = time.process_time()
        with contextlib.suppress(UnreadableError):
            record = parse_record(stored)
            convert(record.body, record.url, record.content_type, conversion)
        spent += time.process_time() - started
    return spent


def usual_script(locations: Path, data_url: str) -> Measured:
    with tempfile.NamedTemporaryFile() as out:
        return measure([PROGRAM[0], "-m", "benchmarks.usual_script", locations, data_url, out.name])


def show_details(root: Path, url: str) -> None:
    """One run each of a bare loop, one worker and a slow server."""
    locations = root / "locations.jsonl"
    idle = {workers: export(root / "few.jsonl", url, "--workers", workers) for workers in (1, 2)}
    show("start-up, two workers (left out of the ratios below)", f"{idle[2].seconds:.1f} s")
    two = export(locations, url, "--workers", 2)
    bare, ours = bare_loop(root), two.cpu_seconds - idle[2].cpu_seconds
    name = f"CPU: {ours:.1f} s, bare loop {bare:.1f} s"
    show(name, f"{ours / bare - 1:+.0%}", "at most +20%", ours <= 1.2 * bare)
    one = export(locations, url, "--workers", 1).seconds - idle[1].seconds
    both = two.seconds - idle[2].seconds
    show(
        f"two workers {both:.1f} s, one {one:.1f} s", f"{one / both:.2f}x", "at least 1.8x", one / both >= 1.8
    )
    with served(root, latency=0.1) as slow_url:
        for name, flags in (("coalesced", ()), ("one request a record", ("--gap", 0))):
            near = export(locations, url, "--workers", 2, *flags) if flags else two
            far = export(locations, slow_url, "--workers", 2, *flags)
            more = (far.seconds - near.seconds) / (near.seconds - idle[2].seconds)
            show(f"100 ms of latency, {name}", f"{more:+.0%}", "at most +15%", more <= 0.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_race_options(parser, count=10_000)
    parser.add_argument(
        "--details", action="store_true", help="measure overhead, scaling and latency instead"
    )
    parser.add_argument(
        "--race",
        choices=["script", "resiliparse", "one-file"],
        default="script",
        help="against the usual script; resiliparse against main; or one WARC file on two workers against one",
    )
    arguments = parser.parse_args()
    root = pack(arguments.pages, arguments.count)
    locations, few = root / "locations.jsonl", root / "few.jsonl"
    with served(root) as url:
        export(few, url)  # compiles bytecode and fills the disk cache
        if arguments.details:
            show_details(root, url)
            return
        ours = partial(export, locations, url, "--workers", 2)
        if arguments.race == "resiliparse":
            sides, target = {"resiliparse": partial(ours, "--extractor", "resiliparse"), "main": ours}, 1.5
        elif arguments.race == "one-file":
            sides, target = {f"{n} workers": partial(one_file, root, url, n) for n in (2, 1)}, 1.7
        else:
            usual_script(few, url)
            sides, target = (
                {"export": ours, "the usual script": partial(usual_script, locations, url)},
                SPEED_UP,
            )
        race(sides, root / f"{arguments.race}-runs.json", target, arguments)


if __name__ == "__main__":
    main()
