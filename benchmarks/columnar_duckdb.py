"""The columnar benchmark's peer, in a module of its own so that it pays for none of our imports."""

import sys
from datetime import datetime
from typing import Any

import duckdb

_COLUMNS = """
    url_surtkey AS urlkey, strftime(fetch_time AT TIME ZONE 'UTC', '%Y%m%d%H%M%S') AS "timestamp", url,
    content_mime_type AS mime, content_mime_detected AS "mime-detected", fetch_status AS status,
    content_digest AS digest, warc_record_length AS length, warc_record_offset AS "offset",
    warc_filename AS filename, content_languages AS languages, content_charset AS encoding,
    fetch_redirect AS redirect, content_truncated AS truncated
"""


def _http_filesystem() -> Any:
    from fsspec.implementations.http import HTTPFileSystem

    class Unchanging(HTTPFileSystem):
        protocol = "http"

        def modified(self, path: str) -> datetime:  # DuckDB asks, and fsspec cannot say
            return datetime(2026, 1, 1)

    return Unchanging(cache_type="none")


def run_duckdb(out: str, condition: str, *files: str) -> None:
    """Write the matching rows. HTTP goes through fsspec, since DuckDB would have to download its extension."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config) as database:
        if files[0].startswith("http"):
            database.register_filesystem(_http_filesystem())
        rows = f"SELECT {_COLUMNS} FROM read_parquet({list(files)}) WHERE {condition}"
        database.execute(f"COPY ({rows}) TO '{out}' (FORMAT json)")


if __name__ == "__main__":
    run_duckdb(*sys.argv[1:])
