"""Opening a cluster, and closing it however the run ends."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ccrawl_dask.archive.config import Archive, is_url, redact
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.job.head_start import shielded_from_ctrl_c, start_method

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("ccrawl_dask")

# Common Crawl's bucket is there, so reading it is fast and free of transfer charges.
_COILED_REGION = "us-east-1"
_CONNECT_SECONDS = 15
# The range within which Coiled would adapt by default.
_COILED_MACHINES = (4, 20)
# Requests a second that the fewest of those, with four cores each, can convert.
_RATE_OF_FEW_MACHINES = 1000
_WORKER_PER_CORE = "ccrawl_dask.compute.machine.WorkerPerCore"

# For every cluster that is started here.
_CONFIG = {
    # Sampling stacks a hundred times a second costs several per cent of a worker.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "200ms",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Without this, a worker that is killed a few times is never replaced.
    "distributed.deploy.lost-worker-timeout": "1h",
    "distributed.scheduler.allowed-failures": 10,
    # The defaults let a shuffle hold a gigabyte in each worker.
    "distributed.p2p.comm.buffer": "32MiB",
    "distributed.p2p.storage.buffer": "32MiB",
    "distributed.p2p.threads": 1,
    # A full disk looks like a broken connection, which would be retried for minutes.
    "distributed.p2p.comm.retry.count": 2,
}


@contextlib.contextmanager
def open_cluster(
    scheduler: str | None, workers: int | None, options: Mapping[str, Any], archive: Archive | None = None
) -> Iterator[Client]:
    """A client of a new local cluster, of a new one on Coiled, or of the scheduler at an address."""
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError
    from distributed.comm import CommClosedError
    from distributed.utils import silence_logging_cmgr

    from ccrawl_dask.compute.workers import check_workers

    if scheduler is None:
        opening = _local(workers, options)
    elif scheduler == "coiled":
        opening = _coiled(workers, options, archive or Archive())
    else:
        opening = _remote(scheduler)
    # A failure is reported as one of our errors. Dask would add pages of tracebacks to it.
    with silence_logging_cmgr(logging.CRITICAL), opening as client:
        try:
            if scheduler is not None:
                check_workers(client)
            if client.dashboard_link:
                log.info("dashboard: %s", redact(client.dashboard_link))
            yield client
        except KilledWorker as error:
            raise IncompleteError(f"workers kept dying on {error.task}; run the same command again") from None
        except Exception as error:
            lost = isinstance(error, CommClosedError | FutureCancelledError) or client.status != "running"
            if lost and not isinstance(error, CcrawlError):
                raise IncompleteError(
                    f"the cluster was lost ({type(error).__name__}); run the same command again"
                ) from None
            raise


@contextlib.contextmanager
def _local(workers: int | None, options: Mapping[str, Any]) -> Iterator[Client]:
    import dask
    from distributed import Client, LocalCluster

    from ccrawl_dask.compute.machine import workers_that_fit
    from ccrawl_dask.compute.scratch import scratch_folder

    config = {**_CONFIG, "distributed.worker.multiprocessing-method": start_method.get()}
    with scratch_folder() as folder, dask.config.set({**config, "temporary-directory": str(folder)}):
        settings = {
            "n_workers": workers or workers_that_fit(),
            # Each worker has an I/O thread and a conversion child; a second task would only share its core.
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
            "silence_logs": logging.CRITICAL,
            **options,
        }
        opened = contextlib.ExitStack()

        def start() -> Client:
            with shielded_from_ctrl_c():
                client = Client(opened.enter_context(LocalCluster(**settings)))
                opened.callback(client.close)
                return client

        with opened:
            # Dask cannot clean up a start that is interrupted. In a thread it runs to its end, even on Ctrl-C.
            with ThreadPoolExecutor(1) as thread:
                try:
                    client = thread.submit(start).result()
                except (TypeError, ValueError, RuntimeError) as error:
                    cause = error.__cause__ or error
                    if options:
                        raise UsageError(
                            f"cannot start a local cluster with cluster_options: {cause}"
                        ) from None
                    raise CcrawlError(f"cannot start a local cluster: {cause}") from None
            with client:
                yield client


@contextlib.contextmanager
def _remote(address: str) -> Iterator[Client]:
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except ValueError as error:
        raise UsageError(
            f"{redact(address)!r} is not local, coiled or a scheduler's address: {error}"
        ) from None
    except OSError:
        raise CcrawlError(f"no Dask scheduler answers at {redact(address)}") from None
    with client:
        yield client


def check_output_is_shared(scheduler: str | None, out: str, options: Mapping[str, Any]) -> None:
    """Refuse a local output folder before Coiled starts any machine, since none of them could write to it."""
    is_mounted = options.get("mount_bucket") or options.get("filestores_to_attach")
    if scheduler == "coiled" and (out.startswith("file://") or not is_url(out)) and not is_mounted:
        raise UsageError(
            f"Coiled's machines cannot write to the local folder {out}: set out to a location that all can "
            "reach, such as s3://my-bucket/pages"
        )


def _coiled_size(wanted: Any, archive: Archive) -> Any:
    """A fixed number of machines, in place of a range.

    Dask adapts a cluster to the tasks that are queued, and we queue only a few for each worker. That
    keeps a cluster small when it could do more, and grows it when its tasks only wait for the rate limit.
    """
    if not isinstance(wanted, list | tuple) or len(wanted) not in (2, 3):
        return wanted
    if 0 < (rate := archive.rate_for(archive.data_url)) < _RATE_OF_FEW_MACHINES:
        size, why = max(1, wanted[0]), f"more would only wait for the limit of {rate:g} requests per second"
    else:
        size, why = wanted[-1], "the rate limit will not hold them back"
    log.info("a new Coiled cluster gets %s machines, since %s. Set workers to choose", size, why)
    return size


@contextlib.contextmanager
def _coiled(workers: int | None, options: Mapping[str, Any], archive: Archive) -> Iterator[Client]:
    """No AWS keys are sent from here: Coiled forwards temporary credentials, which keys would override."""
    import dask
    from distributed import Client

    try:
        import coiled
    except ImportError:
        raise UsageError("cluster: coiled needs the `coiled` extra of ccrawl-dask") from None
    wanted = options.get("n_workers")
    size = _coiled_size((workers or _COILED_MACHINES) if wanted is None else wanted, archive)
    settings = {"region": _COILED_REGION, **options, "n_workers": size}
    try:
        if "worker_class" not in options:
            # By default a machine has one worker, with a thread for each core.
            settings["worker_class"] = _WORKER_PER_CORE
            settings["worker_options"] = {"nthreads": 1, **(options.get("worker_options") or {})}
        with dask.config.set(_CONFIG):  # Coiled copies the current configuration to the cluster
            cluster = coiled.Cluster(**settings)
    except TypeError as error:
        raise UsageError(f"cluster_options: {error}") from None
    except Exception as error:
        raise CcrawlError(f"Coiled could not start a cluster: {error}") from None
    # Unlike `shutdown`, `close` leaves a cluster running that was only attached to by its name.
    with contextlib.closing(cluster), Client(cluster) as client:
        yield client
