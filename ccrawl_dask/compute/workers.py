"""Making sure, before any work, that a cluster's workers can do it."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from ccrawl_dask.errors import UsageError
from ccrawl_dask.version import __version__

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")


def check_workers(client: Client) -> None:
    """Refuse a cluster on which the package is missing or has another version."""

    # Defined here so that it is pickled by value, for processes that cannot import this module.
    def installed() -> str | None:
        import importlib

        try:
            return str(importlib.import_module("ccrawl_dask.version").__version__)
        except ImportError:
            return None

    if not client.nthreads():
        log.info("waiting for a worker to join")
        # Unlike `wait_for_workers`, a task also makes an adaptive cluster start one.
        client.submit(installed, pure=False).result()
    versions = {"the scheduler": client.run_on_scheduler(installed)}
    for address, version in client.run(installed, on_error="ignore").items():
        versions[f"worker {address}"] = version
    for name, version in versions.items():
        if version != __version__:
            found = f"ccrawl_dask {version}" if version else "no ccrawl_dask package"
            raise UsageError(f"{name} has {found}: install version {__version__} there, as on this machine")
