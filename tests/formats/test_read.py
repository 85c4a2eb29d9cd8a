import bz2
import csv
import gc
import gzip
import io
import json
import lzma
import sys

import dask.dataframe as dd
import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats import parquet, streams, text
from ccrawl_dask.formats.fields import URLS
from ccrawl_dask.formats.json_document import as_json_lines
from ccrawl_dask.formats.read import input_bytes, read_captures, read_locations, read_urls, skipped_lines
from ccrawl_dask.schema import CAPTURES, DOCUMENTS, SKIPPED, to_table

ROWS = [
    {
        "url": f"https://example.com/café,{n}",
        "timestamp": f"202403{n + 1:02}120000",
        "digest": f"{n:A>32}",
        "length": 1000 + n,
        "offset": 1_200_000_000 * n,
        "filename": f"crawl-data/CC-MAIN-2024-10/segments/1/warc/{n}.warc.gz",
    }
    for n in range(12)
]
FRAME = pd.DataFrame(ROWS)
COLUMNAR = FRAME.rename(
    columns={"filename": "warc_filename", "offset": "warc_record_offset", "length": "warc_record_length"}
).pipe(
    lambda frame: frame.drop(columns=["timestamp", "digest"]).assign(
        fetch_time=pd.to_datetime(frame["timestamp"]), content_digest="sha1:" + frame["digest"]
    )
)
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = FRAME.to_csv(index=False)
CDX = "".join(
    "k)/ {timestamp} {url} - - {digest} - - {length} {offset} {filename}\n".format(**row) for row in ROWS
)
CDXJ = "".join(
    f"k)/ {row['timestamp']} {json.dumps({k: str(v) for k, v in row.items() if k != 'timestamp'})}\n"
    for row in ROWS
)
SPELLINGS = {
    "jsonl": JSONL,
    "jsonl with no last newline": JSONL.strip(),
    "jsonl of floats": FRAME.astype({"offset": float}).to_json(orient="records", lines=True),
    "jsonl of mixed names": JSONL.replace('"offset"', '"WARC_Record_Offset"', 3).replace("1005", '"1005"'),
    "indented objects": "".join(json.dumps(row, indent=2) + "\n" for row in ROWS),
    "jsonl with a comma too many": JSONL.replace('"}', '",}', 2),
    "jsonl with a word after it": JSONL + "done",
    "array under a comment": "// saved today\n" + json.dumps(ROWS, indent=1),
    "array": json.dumps(ROWS, indent=1),
    "array under a key": json.dumps({"count": 12, "rows": ROWS}),
    "arrays under a header": json.dumps([list(ROWS[0]), *(list(row.values()) for row in ROWS)]),
    **{
        f"pandas {way}": FRAME.to_json(orient=way)
        for way in ("columns", "split", "index", "table", "records")
    },
    "csv": CSV,
    "athena": COLUMNAR.to_csv(index=False, quoting=csv.QUOTE_ALL, date_format="%Y-%m-%d %H:%M:%S.000"),
    "index column and floats": FRAME.astype({"offset": float, "length": float}).to_csv(),
    "excel": "\ufeffsep=;\r\nMy pages;;\r\n;;\r\n"
    + FRAME.rename(columns=str.upper).to_csv(sep=";", lineterminator="\r\n")
    + ";;;\r\n",
    "thousands": FRAME.assign(offset=FRAME["offset"].map("{:,}".format)).to_csv(),
    "cells of several lines": FRAME.assign(note='one\n"two",\nthree').to_csv(),
    "two joined": CSV[: CSV.index("\n") + 1] + CSV,
    "mac": CSV.replace("\n", "\r"),
    "cp1252": CSV.encode("cp1252"),
    "array in cp1252": json.dumps(ROWS, ensure_ascii=False).encode("cp1252"),
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16-le", "utf-32-le", "utf-32-be")},
    "utf-32": CSV.encode("utf-32"),
    "utf-16": FRAME.to_csv(sep="\t").encode("utf-16"),
    "utf-16 with no mark": JSONL.encode("utf-16-be"),
    "cdxj": CDXJ,
    "cdx": " CDX N b a m s k r M S V g\n" + CDX,
    "cdx with no header": CDX,
    "cdx blocks joined with no newline": CDX.replace("2.warc.gz\n", "2.warc.gz"),
    "gzip members": gzip.compress(CDXJ[:500].encode()) + gzip.compress(CDXJ[500:].encode()),
    "zstd": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "parquet": COLUMNAR.to_parquet(),
    "gzipped parquet": gzip.compress(FRAME.astype({"filename": "category", "offset": float}).to_parquet()),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_LINES", 5)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 5)


def rows_of(frame):
    return to_table(frame.compute(), CAPTURES).select(ROWS[0]).to_pylist()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_rows_in_small_partitions(spelling, saved, small_blocks):
    frame = read_locations(saved(SPELLINGS[spelling]))
    assert frame.npartitions >= 3
    assert rows_of(frame) == ROWS


@pytest.mark.parametrize("spelling", ["jsonl", "parquet", "gzip members"])
def test_standard_input_is_spooled_until_the_frame_is_gone(spelling, monkeypatch, tmp_path):
    content = SPELLINGS[spelling]
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    frame = read_locations("-")
    assert rows_of(frame) == rows_of(frame) == ROWS
    assert any(tmp_path.iterdir())
    del frame
    gc.collect()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options", ["FORMAT csv", "FORMAT json", "FORMAT json, ARRAY true", "FORMAT parquet"]
)
def test_duckdb_exports(options, tmp_path):
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        database.register("found", pa.table(COLUMNAR))
        database.execute(f"COPY found TO '{tmp_path / 'export'}' ({options})")
    assert rows_of(read_captures(tmp_path / "export")) == ROWS


def test_a_row_group_too_large_to_slice_is_rewritten(saved, small_blocks, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_GROUP_ROWS", 10)
    frame = read_locations(saved(SPELLINGS["parquet"]))
    assert (frame.npartitions, rows_of(frame)) == (3, ROWS)


def test_slices_of_a_row_group_can_be_read_in_any_order(saved, small_blocks):
    frame = read_locations(saved(SPELLINGS["parquet"]))
    for number in (2, 0, 2, 1, 1, 2):
        assert rows_of(frame.partitions[number]) == ROWS[4 * number : 4 * number + 4]


def test_folders_globs_lists_and_urls(saved, tmp_path, served):
    lines = JSONL.splitlines(keepends=True)
    paths = [saved("".join(lines[:5]), "my rows/a [1]"), saved("".join(lines[5:]), "my rows/b/c")]
    for beside in ("_SUCCESS", ".a.crc", "a.csv.metadata", "README.md"):
        saved(b"\0\1", f"my rows/{beside}")
    memory = fsspec.filesystem("memory")
    memory.pipe({f"{tmp_path}/0": FRAME[:5].to_parquet(), f"{tmp_path}/1": FRAME[5:].to_csv().encode()})
    url = served(tmp_path).data_url.rstrip("/") + "/my%20rows/b/c"
    for named in (
        paths,
        tmp_path / "my rows",
        f"{tmp_path}/my rows/**",
        [paths[0], url],
        f"memory:/{tmp_path}",
    ):
        assert rows_of(read_locations(named)) == ROWS
    assert input_bytes(tmp_path / "my rows") == len(JSONL)
    for absent in (tmp_path / "none", tmp_path / "*.none", url + "x?signature=secret"):
        with pytest.raises(UsageError, match="no such file") as refusal:
            read_locations(absent)
        assert "secret" not in str(refusal.value)


def test_both_folders_of_a_dataset_are_locations(tmp_path):
    rows = COLUMNAR.assign(language="nan", input_url="typed").to_dict("records")
    for name, schema in (
        ("data", DOCUMENTS.append(pa.field("input_url", pa.string()))),
        ("skipped", SKIPPED),
    ):
        pq.write_table(pa.Table.from_pylist(rows, schema), tmp_path / name)
        assert read_locations(tmp_path / name)["offset"].compute().tolist() == FRAME["offset"].tolist()
    first = read_captures(tmp_path / "data").compute().iloc[0]
    assert first[["crawl", "urlkey", "languages", "input_url"]].tolist() == [
        *("CC-MAIN-2024-10", "com,example)/caf%c3%a9,0", "nan", "typed")
    ]


def test_only_the_columns_asked_for_are_made(saved, monkeypatch):
    monkeypatch.setattr("ccrawl_dask.formats.rows.urlkey_or_none", None)
    frame = read_captures(saved(JSONL))
    assert frame[["offset", "url"]].compute().to_dict("list") == FRAME[["offset", "url"]].to_dict("list")


@pytest.mark.parametrize(
    "content", ["", "\n \n", "\ufeff", "[]", "filename,offset,length\n", gzip.compress(b"", mtime=0)]
)
def test_an_empty_input_is_an_empty_frame(content, saved):
    frame = read_locations(saved(content)).compute()
    assert (len(frame), list(frame.columns)) == (0, CAPTURES.names)


@pytest.mark.parametrize("content", [JSONL, CDXJ, CSV, CDX])
def test_other_lines_are_counted_in_one_warning(content, saved, small_blocks, caplog):
    lines = content.splitlines()
    lines[2:2] = ["Fetching page 2", "", "null"]
    lines[11:11] = ['{"message": "No Captures found"}']
    frame = read_locations(path := saved("\n".join(lines) + "\n"))
    assert skipped_lines(frame).lines == 3 and caplog.messages  # before anything is computed
    assert rows_of(frame) == rows_of(frame) == ROWS
    assert caplog.messages == [f"Skipped 3 lines that are not locations (first: {path}, line 3)"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("-5", "negative"),
        ("1.5", "fractional"),
        ("1.2E+09", "rounded"),
        ("1" + "0" * 19, "absurd"),
        ("null", "missing"),
    ],
)
@pytest.mark.parametrize("field", ["offset", "length"])
def test_a_damaged_location_is_named_by_line_and_field(field, value, cause, saved, small_blocks):
    for content, line in ((JSONL, 8), (CSV, 9)):
        path = saved(content.replace(str(ROWS[7][field]), value))
        with pytest.raises(UsageError, match=f"input, line {line}: {field} .*{cause}"):
            read_locations(path).compute()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JSONL[:-20], "line 12: the last line is cut off"),
        (JSONL[:-20] + "\n", "line 12: the last line is cut off"),
        (JSONL[:-1] + " \t", "ended incomplete"),
        ('{"incomplete": "', "cut off"),
        (CDXJ + "com,exam", "line 13: the last line is cut off"),
        (CSV[:-70], "line 13: the last line is cut off"),
        (CSV[:-6], "cut off"),
        (CSV + '"incomplete', "cut off"),
        (CDX[:-5], "cut off"),
        (json.dumps(ROWS)[:-1], "cut off"),
        (gzip.compress(JSONL.encode())[:-5], "compressed data is cut off"),
        (SPELLINGS["zstd"][:-5], "compressed data is cut off"),
        (SPELLINGS["bzip2"][:-5], "compressed data is cut off"),
        (SPELLINGS["xz"][:-5], "compressed data is cut off"),
        (SPELLINGS["utf-16"][:-1], "UTF-16 text is cut off"),
        (SPELLINGS["parquet"][:-5], "Parquet file is cut off"),
        ('{"url": "https://example.com/"}\n', "holds no locations"),
        ("filename,offset\na,1\n", "line 1 lacks length"),
        (FRAME[["url"]].to_parquet(), "lacks filename, offset, length"),
        (FRAME.astype({"offset": "float32"}).to_parquet(), "row 2: offset .* rounded"),
        ("filename,offset,length,Offset\na,1,2,3\n", "more than one column is named offset"),
        ('{"filename": "a", "offset": 1, "length": 2, "offset": 3}\n', "offset is given twice"),
        ("filename;offset;length\na;1.000;2\n", "line 2: offset '1.000' is ambiguous"),
        ("filename,offset,length\na,0x10,2\n", "line 2: offset '0x10' is not a number"),
        ("url,filename,offset,length\nhttp://a/b,c,a.gz,1,2\n", "line 2: 5 cells where 4"),
        ('filename,offset,length,note\na,1,2,"open\nb,3,4,\n', "line 2: a quote is never closed"),
        (b"PK\x03\x04\x14\0\0\0", "save a workbook as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value and len(value) < 50 else "",
)
def test_what_cannot_be_trusted_is_refused(content, message, saved):
    with pytest.raises(UsageError, match=message):
        read_locations(saved(content)).compute()


def test_a_bad_date_is_an_error_for_a_capture_and_empty_for_a_location(saved):
    path = saved(CSV.replace("20240302120000", "2.02403E+13").replace("20240303", "20240230"))
    assert read_locations(path)["timestamp"].compute().isna().tolist()[:4] == [False, True, True, False]
    with pytest.raises(UsageError, match=r"line 3: timestamp .* rounded"):
        read_captures(path).compute()


@pytest.mark.parametrize("day", ["20240231", "20230229", "20240431"])
def test_a_day_that_does_not_exist_is_unreadable(day, saved):
    with pytest.raises(UsageError, match=r"line 2: timestamp .* is not a date"):
        read_captures(saved(CSV.replace("20240301", day))).compute()


def test_a_character_split_between_chunks_of_a_json_array_is_kept():
    data = json.dumps(["https://a.test/é日😀"], ensure_ascii=False).encode()
    for at in range(len(data)):
        lines = b"".join(as_json_lines(iter([data[:at], data[at:]]), URLS, "x"))
        assert json.loads(lines) == {"url": "https://a.test/é日😀"}


def test_a_file_that_changes_before_it_is_computed_is_refused(saved):
    frame = read_locations(saved(JSONL))
    saved(JSONL * 2)
    with pytest.raises(UsageError, match="was changed"):
        frame.compute()


A, B = "https://a.example/x,y", "b.example/z"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"{A}\r\n\r\n  {B} \r\nnot a url", [(1, A), (3, B), (4, "not a url")]),
        (f'URL\n"{A}"\n{B}\n', [(2, A), (3, B)]),
        (f'My URLs\n\nid;Page URL\n1;"{A}"\n2;\n3;{B}\n', [(4, A), (5, ""), (6, B)]),
        (f'rank,target\n1,"{A}"\n2,{B}\n', [(2, A), (3, B)]),
        (f"1,{B}\n2,{B}\n", [(1, B), (2, B)]),
        (f"{A}\tnews\n{B}\tshop\n", [(1, A), (2, B)]),
        (f"Saved today,\n{A}\n{A}\n", [(1, "Saved today,"), (2, A), (3, A)]),
        ("host\na.example\n", [(2, "a.example")]),
        (json.dumps([A, B]), [(1, A), (2, B)]),
        (f'{{"url": "{A}"}}\nnull\n', [(1, A), (2, "")]),
        (pd.DataFrame({"page": [A, B]}).to_parquet(), [(1, A), (2, B)]),
    ],
    ids=range(11),
)
def test_url_lists_keep_every_line_and_its_number(content, expected, saved):
    assert list(read_urls(saved(content)).compute().itertuples(index=False, name=None)) == expected


def test_real_index_lines(real_data):
    columns = ["urlkey", "timestamp", "url", "digest", "length", "offset", "filename"]
    cdx, cdxj = (
        read_locations(real_data / f"cdx/pywb/iana.{kind}")[columns].compute() for kind in ("cdx", "cdxj")
    )
    assert len(cdx) == 171
    assert cdx.equals(cdxj)
    assert len(read_locations(real_data / "columnar/truncated-records-CC-MAIN-2018-43.csv")) == 413


@pytest.mark.parametrize(
    "text",
    [
        "domain,page\na.test,http://a.test/x\n",
        "Address;Home\n1 High Street;http://a.test/x\n",
        "address,website\n1 High Street,http://a.test/x\n",
        "address,name\nhttp://a.test/x,A\n",
    ],
)
def test_a_vague_column_name_yields_to_whole_urls(tmp_path, text):
    (tmp_path / "list").write_text(text)
    assert read_urls(tmp_path / "list").compute()["input_url"].tolist() == ["http://a.test/x"]


def test_joined_tables_with_their_columns_in_another_order_are_refused(tmp_path):
    (tmp_path / "both").write_text("filename,offset,length\na.gz,1,2\nfilename,length,offset\nb.gz,3,4\n")
    with pytest.raises(UsageError, match="line 3: a second header"):
        read_locations(tmp_path / "both").compute()


@pytest.mark.parametrize("key", ["", "test,a)/ 20240101000000 "])
def test_files_joined_without_a_newline_lose_no_row(tmp_path, key):
    lines = [f'{key}{{"filename": "a.gz", "offset": {offset}, "length": 5}}' for offset in range(4)]
    (tmp_path / "both").write_text("{}\n{}{}\n{}\n".format(*lines))
    assert read_locations(tmp_path / "both").compute()["offset"].tolist() == [0, 1, 2, 3]
    (tmp_path / "marked").write_text("{}\n{} \t{}\n{}\n".format(*lines))
    with pytest.raises(UsageError, match=r"line 2: .* incomplete"):
        read_locations(tmp_path / "marked").compute()


def test_a_name_does_not_decide_the_compression(saved):
    assert rows_of(read_locations(saved(JSONL, "plain.gz"))) == ROWS
    assert rows_of(read_locations(saved(SPELLINGS["xz"], "other.gz"))) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be", "utf-32-le"])
def test_the_first_accent_may_come_late_and_at_any_place_in_a_chunk(
    encoding, saved, small_blocks, monkeypatch
):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 64)
    last = "é" if encoding == "cp1252" else "é日😀" * 30
    for pad in range(0, 64, 3):
        urls = [
            *(f"https://a.test/{n}" for n in range(20)),
            f"https://a.test/{'x' * pad}{last}",
            "https://a.test/ü",
        ]
        path = saved("\n".join(urls).encode(encoding))
        assert read_urls(path).compute()["input_url"].tolist() == urls


def test_text_in_two_encodings_is_never_misread_in_silence(saved, caplog, monkeypatch):
    path = saved(CSV[:800].encode() + CSV[800:].encode("cp1252"))
    read_locations(path)
    assert "is not valid UTF-8, so it is read as Windows-1252" in caplog.text
    monkeypatch.setattr(streams, "CHUNK_BYTES", 128)
    with pytest.raises(UsageError, match=r"the UTF-8 text is cut off or damaged at .*example\.com/caf"):
        read_locations(path)


@pytest.mark.parametrize("column", ["crawl", "mime", "status", "filename", "url"])
@pytest.mark.parametrize("writer", ["dask", "pandas"])
def test_a_column_that_parquet_was_partitioned_on_is_kept(column, writer, tmp_path):
    frame = FRAME[:3].assign(
        crawl=["CC-MAIN-2020-05", "CC-MAIN-2021-04", "CC-MAIN-2021-04"],
        mime=["text/html", "application/xhtml+xml", None],
        status=[200, 404, 200],
        url=["a.test/%20", "b.test", "c.test"],
    )
    if writer == "dask":
        dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path, partition_on=[column])
    else:
        frame.to_parquet(tmp_path, partition_cols=[column])
    for read in (read_locations, read_captures):
        found = read(tmp_path).compute().sort_values("offset")
        assert list(found.columns) == CAPTURES.names
        assert to_table(found, CAPTURES).select(frame.columns) == to_table(frame, CAPTURES).select(
            frame.columns
        )
    assert sorted(read_urls(tmp_path).compute()["input_url"]) == frame["url"].tolist()


def test_dasks_index_is_not_taken_for_a_column_of_a_url_list(tmp_path):
    dd.from_pandas(pd.DataFrame({"page": [A, B]}, index=["x", "y"]), npartitions=1).to_parquet(tmp_path)
    assert read_urls(tmp_path).compute()["input_url"].tolist() == [A, B]


@pytest.mark.parametrize("nothing", [None, "", "-", "NULL", "null", " "])
def test_parquet_is_checked_for_rows_to_skip_unless_its_footer_rules_them_out(nothing, saved, monkeypatch):
    frame = read_locations(saved(FRAME.replace({ROWS[3]["filename"]: nothing}).to_parquet()))
    assert (skipped_lines(frame).lines, len(frame)) == (1, 11)
    monkeypatch.setattr(parquet.ParquetBlock, "read", None)
    assert skipped_lines(read_locations(saved(FRAME.to_parquet()))).lines == 0


@pytest.mark.parametrize("as_dask", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        cc.read_locations,
        lambda frame: cc.missing_from(FRAME, frame),
        *(
            lambda frame, name=name: cc.search(**{name: frame})
            for name in ("input", "hosts_file", "missing_from")
        ),
        lambda frame: cc.search(urls=["a.test"], unmatched=frame),
    ],
)
def test_a_frame_in_place_of_a_path_is_named(call, as_dask):
    with pytest.raises(UsageError, match="a path is expected here, not a dataframe"):
        call(dd.from_pandas(FRAME) if as_dask else FRAME)
