import csv
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.delimited import Delimited
from ccrawl_dask.formats.fields import LOCATIONS
from ccrawl_dask.formats.json_lines import JsonLines, parse_index_lines
from ccrawl_dask.formats.rows import Place, check_rows
from ccrawl_dask.formats.streams import split_lines
from ccrawl_dask.formats.values import as_timestamp
from ccrawl_dask.schema import CAPTURES

TABLE = Delimited(",", 4, {"filename": 0, "offset": 1, "length": 2, "url": 3})
VALUES = st.sampled_from(
    [
        0,
        7,
        -1,
        2**63,
        1.0,
        1.5,
        1e22,
        True,
        None,
        [],
        ["a"],
        {},
        "",
        "-",
        " 7",
        "7.0",
        "é",
        "a.gz",
        "\ud800",
        "2024-03-01",
    ]
)
NAMES = st.sampled_from(
    ["filename", "offset", "Length", "length", "url", "fetch_time", "status", "digest", "x"]
)
OBJECTS = st.dictionaries(NAMES, VALUES, max_size=2).map(
    {"filename": "a.gz", "offset": 1, "length": 2}.__or__
)
CELLS = st.text('17a,"\n\r é.', max_size=4)


def outcome(layout, data):
    try:
        cells = layout.parse(split_lines(data), LOCATIONS, Place("x"), CAPTURES.names)
        return check_rows(cells, LOCATIONS, Place("x"), CAPTURES).table.to_pylist()
    except UsageError:
        return "refused"


@given(st.lists(OBJECTS, min_size=1, max_size=3), st.sampled_from(["", "k)/ 20240301120000 "]))
def test_json_is_read_alike_at_once_and_line_by_line(objects, key):
    data = "".join(key + json.dumps(row) + "\n" for row in objects).encode()
    assert outcome(JsonLines(), data) == outcome(JsonLines(), data + b"a note\n")


@given(
    st.lists(
        st.tuples(CELLS, st.sampled_from(["1", " 2", "3.0", ""]), st.just(5), CELLS), min_size=1, max_size=3
    )
)
def test_csv_is_read_alike_at_once_and_row_by_row_and_cut_between_rows(rows):
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    data = file.getvalue().encode()
    assert outcome(TABLE, data) == outcome(TABLE, data + b"a note\n")
    assert TABLE.whole_rows(data + b'a,1,2,"open\n') == TABLE.whole_rows(data) == len(data)


@given(st.from_regex(r"\A(1900|2000|2023|2024)[01][0-9][0-3][0-9][0-2][0-9][056][09][056][09]\Z"))
def test_timestamps_are_judged_alike_at_once_and_one_by_one(stamp):
    assert as_timestamp(pa.array([stamp]))[0][0] == as_timestamp(pa.array([stamp, "never"]))[0][0]


def test_an_index_block_gives_captures_and_allows_no_other_line():
    line = b'k)/ 20240301120000 {"url": "http://k/", "status": "-", "digest": "sha1:AB", "charset": "GBK"}\n'
    assert parse_index_lines(line, "block", "C").to_pylist() == [
        dict.fromkeys(CAPTURES.names)
        | {"crawl": "C", "urlkey": "k)/", "timestamp": "20240301120000", "url": "http://k/"}
        | {"digest": "AB", "encoding": "GBK"}
    ]
    for other in (line[:-9], b"null\n", b"k)/ 20240301120000 \n"):
        with pytest.raises(UsageError, match="block, line 2"):
            parse_index_lines(line + other, "block")


def test_deep_nesting_and_endless_keys_do_no_harm():
    row = b'{"filename": "a", "offset": 1, "length": 2, "%b": %b}\n'
    plain, deep = row % (b"x", b"1"), row % (b"y", b"[" * 200_000 + b"]" * 200_000)
    assert len(outcome(JsonLines(), plain + deep)) == 1
    assert len(outcome(JsonLines(), b"".join(row % (b"k%d" % n, b"1") for n in range(5000)))) == 5000
