"""The script that people write themselves: one GET a record, warcio, trafilatura, two processes.

Usage: python -m benchmarks.usual_script LOCATIONS DATA_URL OUT
"""

from __future__ import annotations

import io
import json
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import trafilatura
import urllib3
from warcio.archiveiterator import ArchiveIterator

_http = urllib3.PoolManager()


def document(location: dict[str, Any]) -> dict[str, Any]:
    last = location["offset"] + location["length"] - 1
    url = f"{sys.argv[2].rstrip('/')}/{location['filename']}"
    reply = _http.request("GET", url, headers={"Range": f"bytes={location['offset']}-{last}"})
    html = next(ArchiveIterator(io.BytesIO(reply.data))).content_stream().read()
    markdown = trafilatura.extract(html, url=location["url"], output_format="markdown", include_links=True)
    return {"url": location["url"], "markdown": markdown}


if __name__ == "__main__":
    locations = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    with multiprocessing.Pool(2) as pool:
        rows = pool.map(document, locations, chunksize=16)
    pq.write_table(pa.Table.from_pylist(rows), sys.argv[3], compression="zstd")
