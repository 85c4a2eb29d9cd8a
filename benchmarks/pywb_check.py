"""Hold the CDX route, and the sample's CDX endpoint, to a real pywb that serves the sample's ZipNum index.

    python -m benchmarks.pywb_check [--python INTERPRETER]

pywb is GPL and pins old libraries, so it gets an environment of its own under .bench/.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from benchmarks.measure import CACHE, show
from ccrawl_dask.cli.main import execute
from ccrawl_dask.errors import EXIT_NO_MATCH
from ccrawl_dask.sample import open_sample
from ccrawl_dask.sample.sites import CRAWLS
from tests.servers import Server, serve

# pywb imports pkg_resources, which newer setuptools no longer has.
REQUIREMENTS = ("pywb==2.10.0", "setuptools<80")
# Small, so that most answers take several pages.
PAGE_SIZE = 2

PATTERNS = (
    ("news.example", None),
    ("https://www.news.example/", "exact"),
    ("news.example/thoi-su/mua-nuoc-noi", None),
    ("news.example/giao-duc/thu-vien?trang=1&id=42", None),
    ("amthuc.news.example/cong-thuc/phở-bò", None),
    ("news.example/chua-tung-co", None),
    ("news.example/*", None),
    ("news.example/thoi-su/*", None),
    ("news.example/k", "prefix"),
    ("example.com/blog/*", None),
    ("news.example", "host"),
    ("en.news.example", "host"),
    ("*.news.example", None),
    ("example.org", "domain"),
    ("*.example", None),
    ("*.aaa.example", None),
    ("*.zzz.example.org", None),
)
SEARCH_FILTERS = (
    (),
    ("--status", "200"),
    ("--status", "301,404"),
    ("--mime", "application/pdf"),
    ("--lang", "vie", "--status", "200"),
    ("--lang", "eng"),
    ("--from", "2024-02-25", "--to", "2025-08-08"),
    ("--url-contains", "www."),
    ("--url-not-contains", "thoi-su"),
)
SERVER_FILTERS = (
    (),
    (("filter", "status:30"),),
    (("filter", "=status:200"), ("filter", "!mime:pdf")),
    (("filter", "~languages:(.*,)?eng"),),
    (("filter", "!=redirect:"),),
    (("from", "20260715"), ("to", "20260719")),
    (("to", "2026-07-30"),),
    (("limit", "3"),),
)


def pywb_python(base: str) -> Path:
    """The interpreter of pywb's environment, which is made on first use."""
    folder = CACHE / "pywb"
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join([base, *REQUIREMENTS])
    if not stamp.is_file() or stamp.read_text() != wanted:
        made = subprocess.run([base, "-m", "venv", "--clear", folder], check=False)
        if made.returncode or subprocess.call([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS]):
            sys.exit(f"Cannot install pywb with {base}. Name another interpreter with --python.")
        stamp.write_text(wanted)
    return python


@contextlib.contextmanager
def running_pywb(python: Path, root: Path) -> Iterator[str]:
    """The URL of a pywb that serves the index under `root`."""
    script = Path(__file__).with_name("pywb_server.py")
    command = [str(python), "-I", "-W", "ignore", str(script), str(root), str(PAGE_SIZE)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            yield process.stdout.readline().strip() or sys.exit("pywb did not start")
        finally:
            process.terminate()


def ask(base: str, params: Sequence[tuple[str, object]]) -> tuple[int, list[dict[str, Any]]]:
    """One reply's status and rows, less what Common Crawl's fork is known to do otherwise than pywb.

    The fork answers an empty page with 404, says `encoding` for `charset`, and names no `source`.
    """
    query = urlencode([*params, ("output", "json"), ("allowFuzzy", "false")])
    try:
        with urllib.request.urlopen(f"{base}{CRAWLS[0]}-index?{query}", timeout=30) as reply:
            rows = [json.loads(line) for line in reply]
    except urllib.error.HTTPError as error:
        return (200 if b"No Captures found" in error.read() else error.code), []
    for row in rows:
        row.pop("source", None)
        row.pop("source-coll", None)
        if "charset" in row:
            row["encoding"] = row.pop("charset")
    return 200, rows


def endpoint_pairs(server: Server, pywb: str) -> Iterator[tuple[object, Any, Any]]:
    """Each page count and page, and the one past the end: the question, pywb's reply and the sample's."""
    server.page_size = PAGE_SIZE
    for pattern, match in PATTERNS:
        target = [("url", pattern), *([("matchType", match)] if match else [])]
        count = [*target, ("showNumPages", "true")]
        counted = ask(pywb, count)
        yield count, counted, ask(server.index_url, count)
        for filters, page in product(SERVER_FILTERS, range(counted[1][0]["pages"] + 1)):
            params = [*target, *filters, ("page", page)]
            yield params, ask(pywb, params), ask(server.index_url, params)


def search(arguments: Sequence[str], out: Path) -> tuple[int, list[str]]:
    """The exit code and rows of `ccrawl-dask search`, run in this process to spare hundreds of start-ups."""
    out.unlink(missing_ok=True)
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        code = execute(["search", *arguments, "-c", "all", "-o", "jsonl", "--out", str(out)])
    if code not in (0, EXIT_NO_MATCH):
        sys.exit(f"search {' '.join(arguments)} ended with {code}:\n{errors.getvalue()}")
    return code, sorted(out.read_text("utf-8").splitlines()) if out.exists() else []


def route_pairs(server: Server, pywb: str, out: Path) -> Iterator[tuple[object, Any, Any]]:
    """Each search: its arguments, its answer from pywb and its answer from the ZipNum files."""
    for (pattern, match), filters in product(PATTERNS, SEARCH_FILTERS):
        arguments = [pattern, *(["--match", match] if match else []), *filters]
        urls = ["--data-url", server.data_url, "--index-url", pywb]
        server.reset()
        from_pywb = search([*arguments, *urls, "--via", "cdx"], out)
        if server.log:
            sys.exit(f"--via cdx read {server.log[0].path} instead of asking pywb")
        yield arguments, from_pywb, search([*arguments, *urls, "--via", "zipnum"], out)


def agree(name: str, pairs: Iterator[tuple[object, Any, Any]]) -> bool:
    """Print how many pairs are equal, and those that are not. Empty answers alone prove nothing."""
    total = equal = rows = 0
    for question, theirs, ours in pairs:
        total += 1
        equal += theirs == ours
        rows += len(theirs[1])
        if theirs != ours:
            print(f"{question}\n  pywb: {str(theirs)[:400]}\n  ours: {str(ours)[:400]}")
    met = equal == total and rows > 0
    show(f"{name} ({rows:,} rows)", f"{equal} of {total}", "all", met)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--python", default=sys.executable, help="the interpreter to run pywb on")
    python = pywb_python(parser.parse_args().python)
    with (
        open_sample() as sample,
        serve(sample.root) as server,
        running_pywb(python, sample.root) as pywb,
        tempfile.TemporaryDirectory() as tmp,
    ):
        os.environ["XDG_CACHE_HOME"] = tmp
        results = [
            agree("Sample's CDX replies equal pywb's", endpoint_pairs(server, pywb)),
            agree(
                "--via cdx on pywb equals --via zipnum", route_pairs(server, pywb, Path(tmp, "rows.jsonl"))
            ),
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
