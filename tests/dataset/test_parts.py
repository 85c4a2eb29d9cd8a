from unittest import mock

import dask.dataframe as dd
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st

from ccrawl_dask.sources.parts import describe_locations, planned_parts
from ccrawl_dask.warc import plan

ROWS = st.lists(
    st.tuples(st.sampled_from("ab"), st.integers(0, 12), st.just(5), st.sampled_from(["X", "X", "Y", None])),
    min_size=1,
    max_size=40,
)


def staged(rows, partitions):
    frame = pd.DataFrame(rows, columns=["filename", "offset", "length", "digest"])
    return plan.store_locations(dd.from_pandas(frame, npartitions=partitions), count_repeats=True)


@settings(max_examples=25)
@given(ROWS, st.integers(1, 6), st.integers(1, 4))
@pytest.mark.slow
def test_parts_are_those_of_a_plain_sort_when_a_digest_spans_partitions(rows, part_size, partitions):
    ordered = sorted(rows, key=lambda row: (*row[:3], row[3] or "~"))
    firsts = {row[:3]: row[3] for row in reversed(ordered)}
    keys = sorted(firsts)
    expected = [[] for _ in range(0, len(keys), part_size)]
    for index, key in enumerate(keys):
        same = [other for other in keys if firsts[key] and firsts[other] == firsts[key]] or [key]
        repeats = sum(row[:3] == key for row in rows) - 1
        marks = [(False, key != same[0], key != same[-1])] + [(True, False, False)] * repeats
        expected[index // part_size] += [(*key, *mark) for mark in marks]
    with mock.patch.object(plan, "_SORT_BUFFER", 4):
        found = list(planned_parts(staged(rows, partitions), part_size, True))
    names = ["filename", "offset", "length", "repeat", "copy", "later"]

    def one_by_one(part):
        for row, times in zip(part.select(names).to_pylist(), part["times"].to_pylist(), strict=True):
            yield tuple(row.values())
            yield from [(*list(row.values())[:3], True, False, False)] * (times - 1)

    assert [list(one_by_one(part)) for part in found] == expected


def test_the_fingerprint_ignores_order_and_partitions_but_not_a_swap():
    rows = [("a", 1, 5, "X"), ("b", 2, 5, None), ("b", 9, 5, "Y")]
    described = describe_locations(staged(rows, 1), True)
    assert describe_locations(staged(rows[::-1], 3), True) == described
    assert describe_locations(staged([("b", 1, 5, "X"), ("a", 2, 5, None), rows[2]], 1), True) != described


def test_no_decompressed_partition_waits_on_a_worker_while_it_is_summed_or_marked(client):
    rows = [("a", offset, 5, "XYZ"[offset % 3]) for offset in range(40)]
    with get_task_stream(client) as stream, mock.patch.object(plan, "_SORT_BUFFER", 4):
        locations = staged(rows, 4)
        describe_locations(locations, True)
        assert sum(map(len, planned_parts(locations, 7, True))) == 40
    giving_tables = {key_split(task["key"]) for task in stream.data if task["typename"].endswith(".Table")}
    assert giving_tables == {"sample-keys", "read-stored"}
