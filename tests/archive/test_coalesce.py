import itertools

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.warc.plan import ChunkSize, Coalescing, chunks, spans, whole_spans
from ccrawl_dask.warc.price import price

# Few values, so that records overlap, repeat, and outgrow the span.
LOCATIONS = st.lists(
    st.tuples(st.sampled_from("ab"), st.integers(0, 120), st.integers(1, 50)), min_size=1
).map(sorted)
COALESCINGS = st.builds(Coalescing, st.integers(0, 30), st.integers(1, 80))


def table(locations):
    return pa.table(dict(zip(("filename", "offset", "length"), zip(*locations, strict=True), strict=True)))


def members(span):
    return [(span.filename, *pair) for pair in zip(span.offsets, span.lengths, strict=True)]


@given(LOCATIONS, COALESCINGS)
def test_spans_hold_every_record_once_within_the_gap_and_the_cap(locations, coalescing):
    found = spans(table(locations), coalescing)
    assert [member for span in found for member in members(span)] == locations
    for span in found:
        assert span.stop - span.offsets[0] <= coalescing.max_span or len(set(members(span))) == 1
        covered = {byte for _, offset, length in members(span) for byte in range(offset, offset + length)}
        assert all(b - a - 1 <= coalescing.gap for a, b in itertools.pairwise(sorted(covered)))


@given(LOCATIONS, COALESCINGS)
def test_a_span_ends_only_when_the_next_record_cannot_join(locations, coalescing):
    for span, following in itertools.pairwise(spans(table(locations), coalescing)):
        name, offset, length = members(following)[0]
        grown = max(span.stop, offset + length) - span.offsets[0]
        assert name != span.filename or offset - span.stop > coalescing.gap or grown > coalescing.max_span


@given(LOCATIONS, COALESCINGS, st.integers(1, 9), st.integers(1, 9))
def test_partitioning_and_chunking_change_no_request(locations, coalescing, piece_rows, chunk_rows):
    whole = table(locations)
    expected = spans(whole, coalescing)
    batches = list(
        whole_spans((whole[i : i + piece_rows] for i in range(0, len(whole), piece_rows)), coalescing)
    )
    cut = [chunk for batch in batches for chunk in chunks(batch, coalescing, lambda: ChunkSize(chunk_rows))]
    assert [span for chunk in cut for span in spans(chunk, coalescing)] == expected
    cost = price(batches, coalescing, Archive("http://127.0.0.1:1/", rate=2))
    assert (cost.locations, cost.requests, cost.seconds) == (len(locations), len(expected), len(expected) / 2)
    assert cost.warc_bytes == sum(span.stop - span.offsets[0] for span in expected)
