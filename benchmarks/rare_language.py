"""One language from whole WARC files: `--lang`, which rules pages out early, beside converting every page."""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import itertools
import random
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from benchmarks.export import even_mix
from benchmarks.measure import CACHE, PROGRAM, Measured, measure, served, show
from benchmarks.race import add_race_options, race
from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.convert import Conversion, convert
from ccrawl_dask.extract.language import language_code
from ccrawl_dask.sample.records import Page, write_warc

SPEED_UP = 3
WANTED_SHARE = 0.05
MIN_CONFIDENCE = 0.8
_DISTINCT_PAGES = 1500
_FILES = 8


def pack(folder: Path, count: int, code: str) -> Path:
    """WARC files of `count` pages, of which one in twenty is in this language. Pages repeat under other URLs."""
    root = CACHE / f"rare-{code}-{count}-{hashlib.sha256(bytes(folder.resolve())).hexdigest()[:8]}"
    if (root / "packed").exists():
        return root
    wanted: list[tuple[str, bytes, str]] = []
    others: list[tuple[str, bytes, str]] = []
    for url, body, kind in even_mix(folder, min(count, _DISTINCT_PAGES)):
        with contextlib.suppress(UnreadableError):
            found = convert(body, url, kind, Conversion())
            is_wanted = found.language == code and found.language_confidence >= MIN_CONFIDENCE
            (wanted if is_wanted else others).append((url, body, kind))
    if not wanted or not others:
        raise SystemExit(f"{folder} needs pages in {code} and in other languages: choose another --lang")
    few = round(count * WANTED_SHARE)
    chosen = [
        *itertools.islice(itertools.cycle(wanted), few),
        *itertools.islice(itertools.cycle(others), count - few),
    ]
    pages = [Page(f"{url}#{n}", body, content_type=kind) for n, (url, body, kind) in enumerate(chosen)]
    random.Random(0).shuffle(pages)
    for number in range(_FILES):
        write_warc(root / "warc" / f"{number}.warc.gz", pages[number::_FILES])
    (root / "packed").touch()
    return root


def export(root: Path, url: str, kept: list[pa.Table], *flags: object) -> Measured:
    """Time an export. Its rows are added to `kept`, and must equal those of the earlier runs."""
    with tempfile.TemporaryDirectory() as out:
        places = ["--warc", root / "warc", "--out", out, "--data-url", url, "--index-url", url]
        run = measure([*PROGRAM, "markdown", "export", *places, "--workers", 2, *flags])
        kept.append(ds.dataset(Path(out, "data")).to_table().sort_by("url"))
    if not len(kept[-1]) or not kept[-1].equals(kept[0]):
        raise SystemExit(f"the runs must keep the same rows, and kept {[len(rows) for rows in kept]}")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_race_options(parser, count=6000)
    parser.add_argument("--lang", type=language_code, default="pol", help="the language to keep")
    arguments = parser.parse_args()
    code, kept = arguments.lang, list[pa.Table]()
    root = pack(arguments.pages, arguments.count, code)
    condition = f"language == '{code}' and language_confidence >= {MIN_CONFIDENCE}"
    with served(root) as url:
        run = partial(export, root, url, kept)
        sides = {
            "with the early check": partial(run, "--lang", code, "--min-lang-confidence", MIN_CONFIDENCE),
            "converting all": partial(run, "--where", condition),
        }
        race(sides, root / "runs.json", SPEED_UP, arguments)
    if len(kept) > 1:
        show(f"rows in {code}, equal in {len(kept)} runs", f"{len(kept[0]):,}")


if __name__ == "__main__":
    main()
