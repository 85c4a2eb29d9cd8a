import gc
import os
import signal
import uuid
from contextlib import suppress
from functools import partial
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccrawl_dask.compute.blobs import Packed, pack, pack_slices, unpack
from ccrawl_dask.compute.sort import sort
from ccrawl_dask.compute.staging import holders, stage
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


def read(staged):
    return [row for piece in staged.pieces() for row in piece.compute().to_pylist()]


def staged_from(table, parts=4):
    return stage(dd.from_pandas(to_frame(table), npartitions=parts), table.schema)


texts = st.none() | st.text(max_size=3) | st.sampled_from([253, 254, 255, 70_000]).map(lambda n: "x" * n)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(texts, st.none() | st.integers(-9, 9), st.none() | st.booleans())), st.integers(0, 3)
)
def test_blobs_give_back_what_was_packed(rows, skipped):
    schema = pa.schema([("text", TEXT), ("number", pa.int16()), ("other", pa.bool_())])
    table = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)[
        skipped:
    ]
    blobs = [blob for _, blob in pack_slices(table, [0, len(table) // 2, len(table)])]
    assert unpack(blobs, schema).equals(table)
    backwards = np.arange(len(table))[::-1]
    assert Packed.of(blobs, schema).take(backwards).select(["text"]).equals(table[::-1].select(["text"]))


def test_a_null_that_hides_bytes_does_not_shift_its_neighbours():
    whole = pa.array(["abc", "de", "f"], TEXT)
    table = pa.table({"text": pa.Array.from_buffers(TEXT, 3, [pa.py_buffer(b"\x06"), *whole.buffers()[1:]])})
    assert unpack(pack(table), table.schema)["text"].to_pylist() == [None, "de", "f"]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_sort_is_global_and_runs_its_input_once(on_cluster, request, tmp_path):
    if on_cluster:
        request.getfixturevalue("client")
    result = sort(stage(logged_frame(tmp_path), SCHEMA), BY, max_buffer=100)
    gc.collect()
    assert len(result.rows) > 2
    assert read(result) == read(result) == in_order()
    assert len(list(tmp_path.iterdir())) == 6


@pytest.mark.parametrize(
    "offsets", [np.arange(80_000), np.arange(80_000)[::-1], np.arange(80_000) ** 3 % 4096]
)
def test_pieces_stay_bounded_when_the_input_is_sorted_or_skewed(offsets):
    table = pa.table([["same"] * len(offsets), offsets], schema=SCHEMA)
    result = sort(staged_from(table, parts=1), BY, max_buffer=100)
    assert max(result.rows) < 2 * 4000 + np.bincount(offsets).max()
    assert result.frame().compute().offset.tolist() == sorted(offsets, reverse=True)


def test_rows_equal_in_the_leading_keys_share_a_piece():
    table = pa.table([[f"name {n % 7}" for n in range(700)], range(700)], schema=SCHEMA)
    counts = pa.schema([("name", TEXT), ("count_all", pa.int64())])

    def count(piece):
        return piece.group_by("name", use_threads=False).aggregate([([], "count_all")])

    result = sort(staged_from(table), BY, together=1, finish=count, schema=counts, max_buffer=10)
    assert len(result.rows) > 1
    assert read(result) == [{"name": f"name {n}", "count_all": 100} for n in range(7)]


def test_an_empty_input_keeps_its_columns():
    result = sort(staged_from(SCHEMA.empty_table()), BY).map(lambda piece: piece)
    assert result.rows == [0]
    assert list(result.frame().compute().columns) == SCHEMA.names


def test_scratch_files_go_with_the_object_and_small_inputs_make_none(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    staged = staged_from(rows_of(0))
    small = sort(staged, BY)
    assert small.rows == [500]
    assert not list(tmp_path.iterdir())
    large = sort(staged, BY, max_buffer=10)
    assert len(list(tmp_path.glob("*/*"))) == len(large.rows)
    del large
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_piece_that_comes_back_in_another_order_is_refused():
    staged, reversed_ = (staged_from(rows, parts=1) for rows in (rows_of(0), rows_of(0)[::-1]))
    swapped = type(staged)(SCHEMA, reversed_.handles, staged.sizes, staged.shelf)
    with pytest.raises(IncompleteError, match="gave other rows"):
        read(swapped)


def die_once(marker, piece):
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)
    return piece


def test_a_worker_killed_in_the_middle_of_the_shuffle_loses_nothing(tmp_path):
    from distributed import Client, LocalCluster

    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path / "w"),
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        staged = stage(logged_frame(tmp_path), SCHEMA)
        result = sort(staged, BY, finish=partial(die_once, tmp_path / "died"), max_buffer=100, consume=True)
        assert read(result) == in_order()
    assert (tmp_path / "died").exists()


def test_neighbouring_pieces_lie_on_different_workers(client, tmp_path):
    result = sort(stage(logged_frame(tmp_path, 12), SCHEMA), BY, max_buffer=100)
    workers = holders(result.handles)
    assert read(result) == in_order(12)
    assert sum(one != other for one, other in pairwise(workers)) > len(workers) / 4
