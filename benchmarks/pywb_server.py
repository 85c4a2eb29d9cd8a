"""Serve an archive's ZipNum index with pywb, on loopback. It runs in pywb's environment, not the package's.

Only the addresses are Common Crawl's: `/CRAWL-index` and `/collinfo.json`. Every CDX reply is pywb's own.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from pywb.warcserver.warcserver import WarcServer


class QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def main(root: Path, page_size: int) -> None:
    collections = {
        index.parent.parent.name: {
            "index": {
                "type": "zipnum",
                "path": str(index),
                "max_blocks": page_size,
                "shard_index_loc": {"match": "^(.*)$", "replace": r"\1"},
            }
        }
        for index in root.glob("cc-index/collections/*/indexes/cluster.idx")
    }
    pywb = WarcServer(None, custom_config={"collections": collections, "enable_auto_colls": False})

    def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/collinfo.json":
            start_response("200 OK", [("Content-Type", "application/json")])
            return [(root / "collinfo.json").read_bytes()]
        environ["PATH_INFO"] = environ["PATH_INFO"].removesuffix("-index") + "/index"
        return pywb(environ, start_response)

    with make_server("127.0.0.1", 0, application, handler_class=QuietHandler) as server:
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
