import csv
import io
import json

import dask.dataframe as dd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.read import skipped_lines

ROWS = [
    {
        "url": f"https://example.com/page/{n}",
        "timestamp": "20240301120000",
        "length": 1000 + n,
        "offset": 5000 * n,
        "filename": f"crawl-data/CC-MAIN-2024-10/{n}.warc.gz",
    }
    for n in range(4)
]
NOTES = [
    *("Fetching page 2", "# filename, offset, length", "done", "Total,12", "see https://example.com/help"),
    *("{not json}", '{"message": "No Captures found"}', "null", "-----", "Saved today, by hand", "[1/3] ok"),
]


def table(**dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([ROWS[0], *(row.values() for row in ROWS)])
    return file.getvalue().splitlines()


CDX = "com,example)/page {timestamp} {url} text/html 200 - - - {length} {offset} {filename}"
FORMATS = {
    "jsonl": [json.dumps(row) for row in ROWS],
    "cdxj": [f"com,example)/page {row['timestamp']} {json.dumps(row)}" for row in ROWS],
    "csv": table(),
    "tsv": table(delimiter="\t"),
    "quoted csv": table(quoting=csv.QUOTE_ALL),
    "cdx": [CDX.format(**row) for row in ROWS],
}


def read(path, lines):
    path.write_text("\n".join(lines) + "\n")
    frame = cc.read_locations(path)
    return frame["offset"].compute().tolist(), skipped_lines(frame)


@pytest.mark.parametrize("name", FORMATS)
def test_a_line_cut_at_any_place_is_damaged(name, tmp_path):
    *above, line, below = FORMATS[name]
    # Under four characters could be a word, and `.warc` could be a whole name.
    cuts = [line[:end] for end in range(4, len(line)) if not line[:end].endswith(".warc")]
    offsets, skipped = read(tmp_path / "x", [*above, *(text for cut in cuts for text in (cut, below))])
    assert offsets == [0, 5000] + [15000] * len(cuts)
    assert skipped.damaged == skipped.lines == len(cuts)
    assert skipped.first_damaged == f"{tmp_path}/x line {len(above) + 1}"


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_line_that_runs_into_the_next_is_damaged(name, tmp_path):
    *above, line, below = FORMATS[name]
    joined = [line[:end] + below for end in range(32, len(line) - 1)]
    offsets, skipped = read(tmp_path / "x", [*above, *(text for both in joined for text in (both, below))])
    assert offsets == [0, 5000] + [15000] * len(joined)
    assert skipped.damaged == skipped.lines == len(joined)


@pytest.mark.parametrize("name", FORMATS)
def test_notes_are_not_damage(name, tmp_path):
    *above, below = FORMATS[name]
    offsets, skipped = read(tmp_path / "x", [*above, *NOTES, below])
    assert offsets == [0, 5000, 10000, 15000]
    assert (skipped.lines, skipped.damaged, skipped.first_damaged) == (len(NOTES), 0, "")


def test_rows_with_optional_cells_left_out_or_a_delimiter_too_many_are_whole(tmp_path):
    lines = ["filename,offset,length,note", "a/b.warc.gz,1,2", "a/b.warc.gz,3,4,,", "a/b.warc.gz,5,6,x"]
    offsets, skipped = read(tmp_path / "x", lines)
    assert (offsets, skipped.lines) == ([1, 3, 5], 0)


def test_a_filename_of_another_kind_is_not_taken_for_a_cut_one(tmp_path):
    lines = ["offset,length,filename", "1,2,data/a.warc.gz", "3,4,mine/records.bin", "5,6,data/b.warc"]
    assert read(tmp_path / "x", lines)[0] == [1, 3, 5]


def test_a_comma_in_an_unquoted_url_is_still_an_error(tmp_path):
    header, first, second, *_ = FORMATS["csv"]
    with pytest.raises(UsageError, match="line 3: 6 cells where 5 are expected; put quotes"):
        read(tmp_path / "x", [header, first, second.replace("page", "a,b")])


@pytest.fixture
def cut_frame(tmp_path):
    first, second, *rest = FORMATS["jsonl"]
    (tmp_path / "x").write_text("\n".join([first, second[:50], *rest]) + "\n")
    return cc.read_locations(tmp_path / "x")


@pytest.mark.parametrize(
    "step",
    [
        lambda frame: frame[["offset"]].optimize(),
        lambda frame: frame.assign(end=frame["offset"] + frame["length"]).persist(),
        lambda frame: dd.from_delayed(frame.to_delayed(), meta=frame),
        lambda frame: cc.dedup(cc.latest(frame.assign(status=200), drop_gone=True)),
    ],
    ids=["optimised", "persisted", "delayed", "reduced"],
)
def test_damage_follows_a_frame_through_other_steps(cut_frame, step, tmp_path, caplog):
    filtered = step(cut_frame[cut_frame["offset"] > 0])
    assert (len(filtered.compute()), skipped_lines(filtered).damaged) == (2, 1)
    (warning,) = caplog.get_records("setup")
    assert f"Cut off or damaged: 1 (first: {tmp_path}/x line 2)" in warning.message
    assert read(tmp_path / "whole", FORMATS["jsonl"])[1].damaged == 0


@pytest.mark.parametrize(
    "options", [{"limit": 1}, {"sort": "newest"}, {"url_contains": "page", "dedup": True}]
)
def test_damage_follows_a_search_of_saved_captures(cut_frame, options, tmp_path):
    assert skipped_lines(cc.search(input=tmp_path / "x", **options)).damaged == 1


def test_a_cell_may_be_longer_than_the_csv_module_allows(tmp_path):
    limit = csv.field_size_limit()
    lines = ["filename,offset,length,text", f'a.gz,1,2,"{"x" * 200_000}\nmore"', "a note", "a.gz,3,4,"]
    assert read(tmp_path / "x", lines)[0] == [1, 3]
    assert csv.field_size_limit() == limit < 200_000
