"""`inspect --hosts`: how many of each host's pages were fetched and how many were kept, as CSV."""

from __future__ import annotations

import contextlib
import logging
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.browse.survey import hosts_of
from ccrawl_dask.compute.engine import sort, store, task
from ccrawl_dask.dataset.open import Dataset, RowRange
from ccrawl_dask.reasons import NOT_READ
from ccrawl_dask.spellings import counted
from ccrawl_dask.urlkey import ascii_host

log = logging.getLogger("ccrawl_dask")

HEADER = b"host,fetched,kept"
_COUNTS = pa.schema({"host": pa.string(), "fetched": pa.int64(), "kept": pa.int64()})
_READ = pa.schema({"url": pa.string(), "reason": pa.string()})


def write_hosts(dataset: Dataset, file: IO[bytes]) -> None:
    """The hosts with the most kept pages come first."""
    tasks = [task("count-hosts", _counts, part, True) for part in dataset.parts]
    if dataset.report.get("skipped"):
        tasks += [task("count-hosts", _counts, part, False) for part in dataset.skipped().parts]
    totals = sort(store(tasks, _COUNTS), ["host"], finish=_added_up, consume=True)
    file.write(HEADER + b"\n")
    for table in sort(totals, [("kept", "descending"), "fetched", "host"], consume=True).tables():
        for host, fetched, kept in zip(*table.to_pydict().values(), strict=True):
            if host:
                file.write(f"{host},{fetched},{kept}\n".encode())
            else:
                log.warning("the list of hosts leaves out %s with no valid host", counted(fetched, "page"))


def _counts(rows: RowRange, are_kept: bool) -> pa.Table:
    urls = pa.concat_tables(rows.read(_READ))
    if not are_kept:
        urls = urls.filter(pc.invert(pc.is_in(urls["reason"], pa.array(sorted(NOT_READ)))))
    found = pc.value_counts(hosts_of(urls["url"]))
    names, fetched = list(map(_plain_name, found.field("values").to_pylist())), found.field("counts")
    return pa.table([names, fetched, pc.multiply(fetched, int(are_kept))], schema=_COUNTS)


def _plain_name(host: str | None) -> str:
    """Empty unless `--hosts-file` accepts it and no spreadsheet takes it for a formula."""
    with contextlib.suppress(ValueError):
        if host and (name := ascii_host(host))[0] not in "=+-" and "*" not in name:
            return name
    return ""


def _added_up(counts: pa.Table) -> pa.Table:
    sums = counts.group_by("host", use_threads=False).aggregate([("fetched", "sum"), ("kept", "sum")])
    return sums.rename_columns(_COUNTS.names)
