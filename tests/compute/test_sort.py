import gc
import os
import random
import signal
import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from ccrawl_dask.compute import engine
from ccrawl_dask.compute.engine import compress, decompress, sort, storage, store, task
from ccrawl_dask.compute.engine.table import workers_holding
from ccrawl_dask.errors import IncompleteError
from ccrawl_dask.schema import TEXT, empty_frame, to_frame

SCHEMA = pa.schema([("name", TEXT), ("offset", pa.int64())])
BY = [("name", "ascending"), ("offset", "descending")]


def rows_of(seed, count=500):
    random = np.random.default_rng(seed)
    # Long random names, so that the result is too large to be held by the caller.
    names = [random.bytes(300).hex() for _ in range(count // 2)] + [None]
    picks = random.integers(0, len(names), count)
    return pa.table([[names[pick] for pick in picks], random.integers(0, 10**9, count)], schema=SCHEMA)


def logged_rows(seed, folder):
    (folder / f"{seed}-{uuid.uuid4()}").touch()
    return to_frame(rows_of(seed))


def logged_frame(folder, parts=6):
    return dd.from_map(logged_rows, range(parts), folder=folder, meta=empty_frame(SCHEMA))


def in_order(parts=6):
    rows = [row for seed in range(parts) for row in rows_of(seed).to_pylist()]
    return sorted(rows, key=lambda row: (row["name"] is None, row["name"] or "", -row["offset"]))


def read(stored):
    return [row for table in stored.tables() for row in table.to_pylist()]


def sizes(stored):
    return list(stored.map("count", len))


def stored_from(table, parts=4):
    return store(dd.from_pandas(to_frame(table), npartitions=parts), table.schema)


@pytest.mark.parametrize("direction", ["ascending", "descending"])
@pytest.mark.parametrize("kind", [TEXT, pa.int64(), pa.float64()])
def test_a_first_key_with_ties_and_nulls_is_sorted_in_either_direction(direction, kind):
    random = np.random.default_rng(0)
    values = np.where(random.random(900) < 0.3, 25, random.integers(0, 60, 900))
    table = pa.table({"key": pa.array(values, mask=random.random(900) < 0.3).cast(kind), "n": np.arange(900)})
    by = [("key", direction), ("n", "descending")]
    tasks = [task("rows", partial(table.slice, start, 300)) for start in (0, 300, 600)]
    result = sort(store(tasks, table.schema), by, max_buffer=1)
    assert read(result) == table.sort_by(by).to_pylist()
    assert max(sizes(result)) < 400


def test_compressed_tables_give_back_the_columns_asked_for():
    table = rows_of(0)
    streams = [compress(table[:7]), compress(table[7:7]), compress(table[7:])]
    assert decompress(streams, SCHEMA).equals(table)
    assert decompress(streams, SCHEMA, ["offset", "name"]).equals(table.select(["offset", "name"]))
    assert decompress([], SCHEMA, ["offset"]).equals(table[:0].select(["offset"]))


@pytest.mark.parametrize(
    "values", [["", "é", None, "x" * 70_000, "ab"], [None], [""], ["a" * 255, "b" * 256]]
)
def test_long_text_columns_survive_compression(values):
    names = pa.array(values + values[-1:] * 8000 + values, TEXT)
    # The nulls that `if_else` makes may still span bytes.
    holes = pc.if_else(np.arange(len(names)) % 3 == 0, pa.scalar(None, TEXT), names)
    table = pa.table({"name": names, "offset": np.arange(len(names)), "holes": holes})
    streams = [compress(table[:1]), compress(table[1:]), compress(pa.concat_tables([table[:1], table[1:]]))]
    expected = pa.concat_tables([table, table])
    found = decompress(streams, table.schema)
    found.validate(full=True)
    assert found.equals(expected)
    assert decompress(streams, table.schema, ["holes", "name"]).equals(expected.select(["holes", "name"]))


@pytest.mark.parametrize("max_buffer", [1, 100])
def test_every_range_of_rows_can_be_read(max_buffer, monkeypatch):
    monkeypatch.setattr(storage, "_BATCH_ROWS", 2)
    table = rows_of(0, 10)
    tables = [dask.delayed(table[a:b]) for a, b in pairwise([0, 0, 5, 5, 9, 10, 10])]
    stored = store(tables, SCHEMA, max_buffer=max_buffer)
    ranges = [(start, stop) for start in range(11) for stop in range(start, 12)]
    tasks = [stored.range_task("read", lambda read: pa.concat_tables(read()), *pair) for pair in ranges]
    assert list(dask.compute(*tasks)) == [table[start:stop] for start, stop in ranges]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_sort_is_global_and_runs_its_input_once(on_cluster, request, tmp_path):
    if on_cluster:
        request.getfixturevalue("client")
    result = sort(store(logged_frame(tmp_path), SCHEMA), BY, max_buffer=100)
    gc.collect()
    assert len(sizes(result)) > 2
    assert read(result) == read(result) == in_order()
    assert len(list(tmp_path.iterdir())) == 6


@pytest.mark.parametrize(
    "offsets", [np.arange(80_000), np.arange(80_000)[::-1], np.arange(80_000) ** 3 % 4096]
)
def test_partitions_stay_bounded_when_the_input_is_sorted_or_skewed(offsets):
    table = pa.table([["same"] * len(offsets), offsets], schema=SCHEMA)
    result = sort(stored_from(table, parts=1), BY, max_buffer=100)
    assert max(sizes(result)) < 2 * 4000 + np.bincount(offsets).max()
    assert result.to_frame().compute().offset.tolist() == sorted(offsets, reverse=True)


def test_rows_equal_in_the_leading_keys_share_a_partition():
    table = pa.table([[f"name {n % 7}" for n in range(700)], range(700)], schema=SCHEMA)

    def count(partition):
        return partition.group_by("name", use_threads=False).aggregate([([], "count_all")])

    result = sort(stored_from(table), BY, together=1, finish=count, max_buffer=10)
    assert len(sizes(result)) > 1
    assert read(result) == [{"name": f"name {n}", "count_all": 100} for n in range(7)]


def test_an_empty_input_keeps_its_columns():
    result = sort(stored_from(SCHEMA.empty_table()), BY).transform(lambda partition: partition)
    assert sizes(result) == [0]
    assert list(result.to_frame().compute().columns) == SCHEMA.names


def test_scratch_files_go_with_the_object_and_small_inputs_make_none(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    stored = stored_from(rows_of(0))
    small = sort(stored, BY)
    assert sizes(small) == [500]
    assert not list(tmp_path.iterdir())
    large = sort(stored, BY, max_buffer=10)
    assert len(list(tmp_path.glob("*/partition-*"))) == len(sizes(large))
    del large
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_partition_that_comes_back_in_another_order_is_refused():
    stored, reversed_ = (stored_from(rows, parts=1) for rows in (rows_of(0), rows_of(0)[::-1]))
    swapped = replace(stored, partitions=reversed_.partitions)
    with pytest.raises(IncompleteError, match="gave other rows"):
        read(swapped)


def die_once(marker, partition):
    if not len(partition):  # the client asks for the schema
        return partition
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)
    return partition


@pytest.mark.slow
def test_a_worker_killed_in_the_middle_of_the_shuffle_loses_nothing(tmp_path):
    from distributed import Client, LocalCluster

    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path / "w"),
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        stored = store(logged_frame(tmp_path), SCHEMA)
        result = sort(stored, BY, finish=partial(die_once, tmp_path / "died"), max_buffer=100, consume=True)
        assert read(result) == in_order()
    assert (tmp_path / "died").exists()


def test_neighbouring_partitions_lie_on_different_workers(client, tmp_path):
    result = sort(store(logged_frame(tmp_path, 12), SCHEMA), BY, max_buffer=100)
    workers = workers_holding(result.partitions)
    assert read(result) == in_order(12)
    assert sum(one != other for one, other in pairwise(workers)) > len(workers) / 4


def test_a_task_reads_fewer_rows_when_they_do_not_compress():
    def rows_in_a_task(data):
        table = pa.table(
            {"signature": pa.Array.from_buffers(pa.binary(200), 5_000, [None, pa.py_buffer(data)])}
        )
        stored = engine.store([engine.task("signatures", pa.table, table)], table.schema)
        return engine.rows_per_task([stored], max_buffer=10**9)

    assert rows_in_a_task(bytes(1_000_000)) == 500_000
    assert 20 << 20 < rows_in_a_task(random.Random(0).randbytes(1_000_000)) * 200 <= 28 << 20
