"""Small WARC files of numbered pages, and ways to look at what became of them."""

import gzip
import json
import random
from pathlib import Path

import pyarrow.parquet as pq

from ccrawl_dask.sample.records import Page, write_warc

ENGLISH = (
    "The river rose in the night, and the people of the village carried their boats up to the higher road."
)
VIETNAMESE = (
    "Nước sông dâng cao trong đêm, và người dân trong làng đã cùng nhau đưa thuyền lên con đường cao hơn."
)


def page(number, text=ENGLISH, **fields):
    body = f"<html><head><title>Page {number}</title></head><body><h1>Page {number}</h1><p>{text * 3}</p></body></html>"
    return Page(
        fields.pop("url", f"https://site.example/{number}"), fields.pop("body", body.encode()), **fields
    )


def write_files(root, files):
    """Write `{name: pages}` and give the pages' locations, in file and offset order."""
    locations = []
    for name, pages in sorted(files.items()):
        for one, (offset, length) in zip(pages, write_warc(Path(root, name), pages), strict=True):
            locations.append(
                {"filename": name, "offset": offset, "length": length, "url": one.url, "digest": one.digest}
            )
    return locations


def numbered(root, files, each):
    return write_files(
        root, {f"w/{f:03}.warc.gz": [page(f * each + n) for n in range(each)] for f in range(files)}
    )


def raw_record(block, *headers, kind="response", url="http://site.example/", zipped=True):
    lines = [
        "WARC/1.0",
        f"WARC-Type: {kind}",
        f"WARC-Target-URI: {url}",
        *headers,
        f"Content-Length: {len(block)}",
    ]
    record = "\r\n".join([*lines, "", ""]).encode() + block + b"\r\n\r\n"
    return gzip.compress(record, mtime=0) if zipped else record


def shuffled(rows, seed=1):
    return random.Random(seed).sample(rows, len(rows))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def save(path, rows):
    path.write_bytes(lines(rows))
    return path


def parts(out, folder="data"):
    return {path.name: pq.read_table(path).to_pylist() for path in sorted(Path(out, folder).glob("*"))}


def rows(out, folder="data"):
    return [row for part in parts(out, folder).values() for row in part]


def requested(server, locations):
    """The locations that lie inside a range that was asked for."""
    ranges = {}
    for request in server.log:
        first, last = map(int, request.range.removeprefix("bytes=").split("-"))
        ranges.setdefault(request.path.lstrip("/"), []).append((first, last + 1))
    return [
        row
        for row in locations
        if any(
            a <= row["offset"] and row["offset"] + row["length"] <= b
            for a, b in ranges.get(row["filename"], ())
        )
    ]
