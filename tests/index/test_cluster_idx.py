import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.index.routes.cluster_idx import LAST_KEY, ClusterIndex


def opened(data, window, reads=None):
    def read(offset, length):
        if reads is not None:
            reads.append(length)
        return data[offset : offset + length], len(data)

    return ClusterIndex("cluster.idx", read, window)


def listing(keys):
    return b"".join(b"%s 2024\tcdx-00000.gz\t%d\t1\t%d\n" % (key, n, n + 1) for n, key in enumerate(keys))


def by_brute_force(keys, start, end):
    return [n for n, key in enumerate(keys) if key < end and [*keys, LAST_KEY][n + 1] >= start]


KEYS = st.builds(
    lambda text, long: text.encode() + b"x" * long, st.text("ab", min_size=1), st.sampled_from([0, 300])
)


@given(st.lists(KEYS, min_size=1, max_size=40).map(sorted), KEYS, st.integers(1, 200), st.booleans())
def test_bisecting_finds_the_blocks_that_a_scan_finds(keys, start, window, final_newline):
    index = opened(listing(keys) if final_newline else listing(keys)[:-1], window)
    for end in (start + b"!", start + b"c"):
        assert [entry.block.offset for entry in index.between(start, end)] == by_brute_force(keys, start, end)


@pytest.mark.parametrize("name", ["cluster-2017-08-head.idx", "pywb/zipnum-sample.idx"])
def test_every_real_key_finds_its_blocks(real_data, name):
    data = (real_data / "cdx" / name).read_bytes()
    lines = [line.split(b"\t") for line in data.splitlines()]
    keys = [line[0].split(b" ")[0] for line in lines]
    for key in keys:
        found = [entry.block.offset for entry in opened(data, 64).between(key, key + b"!")]
        assert found == [int(lines[n][2]) for n in by_brute_force(keys, key, key + b"!")]


def test_a_lookup_reads_little_and_a_scan_reads_in_few_requests():
    data, reads = listing([b"k%07d" % n for n in range(50_000)]), []
    index = opened(data, 1024, reads)
    assert len(list(index.between(b"k0031234", b"k0031234!"))) == 2
    assert len(reads) <= 14
    assert len(list(index.between(b"a", b"z"))) == 50_000
    assert len(reads) <= 40 < len(data) / 1024 / 40


@given(st.integers(0, 200), st.integers(0, 30), st.binary(max_size=5))
def test_damage_is_our_error_or_leaves_usable_blocks(at, lost, inserted):
    data = listing([b"k%d" % n for n in range(7)])
    try:
        entries = list(opened(data[:at] + inserted + data[at + lost :], 32).between(b"k2", b"k6"))
    except CcrawlError as error:
        assert "cluster.idx" in str(error)
    else:
        assert all(entry.block.length > 0 and "/" not in entry.block.shard for entry in entries)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"<html>503</html>\n",
        b"a 1\t../x\t0\t1\t1\n",
        b"a 1\tx\t0\t0\t1\n",
        b"a 1\tx\t0\t1",
        listing([b"b", b"a"]),
    ],
)
def test_what_is_no_index_is_never_read_as_no_captures(data):
    with pytest.raises(CcrawlError, match=r"cluster\.idx"):
        list(opened(data, 1024).between(b"a", b"z"))
