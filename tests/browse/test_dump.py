import gzip
import json
import re
import shutil
import unicodedata
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import ccrawl_dask as cc
from ccrawl_dask.browse import dump as dumping
from ccrawl_dask.browse.names import path_of
from ccrawl_dask.browse.outputs import MARKER
from tests.archives import rows
from tests.commands import run
from tests.curation.test_curate import doc

STORED = Path(__file__).parents[1] / "stored/format-1"
TITLE = 'no\n---\nurl: "x" \x85\u2028\x00 😀'


def dataset(folder, *files):
    (folder / "data").mkdir(parents=True)
    for number, urls in enumerate(files):
        columns = {
            "url": urls,
            "markdown": [f"---\n{number} {place}\u2028é" for place in range(len(urls))],
            "title": [TITLE] * len(urls),
            "simhash": pa.array([2**64 - 1] * len(urls), pa.uint64()),
            "fetch_time": [datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)] * len(urls),
            "small": [1e-05] * len(urls),
            "no": [float("nan")] * len(urls),
        }
        pq.write_table(pa.table(columns), folder / "data" / f"{number}.parquet")
    return folder


@pytest.fixture
def source(tmp_path):
    return dataset(tmp_path / "in", ["https://a.example/x", "https://a.example/y"], ["https://a.example/x"])


def lines(content):
    return [json.loads(line) for line in content.decode().splitlines()]


def test_json_lines_have_unique_ids_and_values_that_any_reader_takes(source, tmp_path):
    first, _, again = found = lines(run("dump", source, "--format", "jsonl", "--out", "-").output)
    assert again["id"] == f"{first['id']}~2" and list(first) == ["id", "text", "metadata"]
    assert first["text"] == "---\n0 0\u2028é"
    assert first["metadata"] == {
        "url": "https://a.example/x",
        "markdown_length": 12,
        "simhash": str(2**64 - 1),
        "title": TITLE,
        "fetch_time": "2024-05-06T07:08:09Z",
        "small": 1e-05,
        "no": None,
    }
    for name in ("a.jsonl", "a.jsonl", "a.jsonl.gz", "a.jsonl.gz", "a.jsonl.zst", "a.jsonl.zst", "parts"):
        assert cc.dump(source, tmp_path / "out" / name) == 3
    for name in ("a.jsonl", "a.jsonl.gz", "a.jsonl.zst"):
        assert lines(pa.input_stream(tmp_path / "out" / name).read()) == found
    assert [lines(path.read_bytes()) for path in sorted(tmp_path.glob("out/parts/*"))] == [found[:2], [again]]
    assert len(list(tmp_path.glob("out/*"))) == 4


def test_no_url_escapes_the_folder_or_replaces_another_document(tmp_path):
    paths = [
        *("", "/", "/index", "/a", "/a", "/A", "/a~2", "/a/", "/a.md", "/a.md/b", "/a.MD/b", "/a?x=1", "/a#x"),
        *("/../../../up", "/%2e%2e/%2e%2e/up", "/..%2f..%2fup", "/..\\..\\up", "//etc/passwd", "/.git/config"),
        *("/caf%C3%A9", "/cafe%CC%81", "/stra%C3%9Fe", "/STRASSE", "/%ff%00", "/CON", "/nul.txt/aux", "/a./b%20"),
        *("/" + "中" * 300, "/" + "中" * 301, "/d" * 3000, "/d" * 3001, "/a?" + "q" * 5000, "/[x]*"),
    ]  # fmt: skip
    urls = [f"https://a.example{path}" for path in paths]
    urls += [
        "",
        "..",
        "http://../x",
        "http://[bad/x",
        "file:///etc/x",
        f"http://{'h' * 400}/",
        "//u:secret@b:81/",
    ]
    out = tmp_path / "deep/down/out"
    cc.dump(dataset(tmp_path / "in", urls), out, format="md")
    files = [path for path in (tmp_path / "deep").rglob("[!.]*") if path.is_file()]
    names = [str(path.relative_to(out)) for path in files]
    assert len({unicodedata.normalize("NFD", name).casefold() for name in names}) == len(urls)
    assert {"a.example/a.md", "a.example/a~2.md", "a.example/café.md", "b_81/index.md"} <= set(names)
    found = {}
    for path in files:
        _, front, text = path.read_bytes().decode().split("---\n", 2)
        front = yaml.safe_load(front)
        assert (front["title"], front["small"]) == (TITLE, 1e-05)
        found[int(text.split()[2])] = front.get("url", "")
    assert found == dict(enumerate(urls))


@given(st.lists(st.sampled_from(["/", ".", "..", "%2F", "?", "CON", ".md", "é" * 70, "\\", " "]) | st.text()))
def test_every_name_in_a_path_is_valid_everywhere(pieces):
    path = path_of("http://" + "".join(pieces))
    assert len(path.encode()) <= 230 and path.isprintable() and not set(path) & set('<>:"\\|?* ')
    host, *folders, file = path.split("/")
    for name in (host, *folders, file):
        assert name.strip(".") == name != "" and len(name.encode()) <= 121
        assert name.partition(".")[0].upper() != "CON"
    assert not any(name.lower().endswith(".md") for name in folders)


def test_a_users_files_and_the_dataset_are_never_replaced(source, tmp_path):
    (tmp_path / "mine").mkdir()
    for name in ("mine/notes.jsonl", "mine/notes.jsonl.gz"):
        (tmp_path / name).write_text('{"id": "1", "text": "mine"}\n')
    (tmp_path / "link").symlink_to(source / "data")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for out in (
        "mine",
        "mine/notes.jsonl",
        "mine/notes.jsonl.gz",
        "mine/notes.jsonl/x",
        "in",
        "link/a.jsonl",
    ):
        for format in ("jsonl", "md"):
            result = run("dump", source, "--format", format, "--out", tmp_path / out)
            assert result.code == 2 and str(tmp_path / out) in result.errors
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_dump_that_stopped_is_absent_or_marked_and_can_be_repeated(source, tmp_path, monkeypatch):
    def stopping(table):
        if len(table) == 1:
            raise KeyboardInterrupt
        return documents_of(table)

    out, documents_of = tmp_path / "out", dumping.documents_of
    for name in ("empty", "here"):
        (out / name).mkdir(parents=True)
    monkeypatch.chdir(out / "here")
    with monkeypatch.context() as patch:
        patch.setattr(dumping, "documents_of", stopping)
        for name, format in (
            ("a.jsonl", "jsonl"),
            ("parts", "jsonl"),
            ("new", "md"),
            ("empty", "md"),
            ("here", "md"),
        ):
            assert run("dump", source, "--format", format, "--out", out / name).code == 130
    assert sorted(out.iterdir()) == [out / "empty", out / "here"] and (out / "here" / MARKER).exists()
    assert not any((out / "empty").iterdir())
    with pytest.raises(cc.UsageError, match="not empty"):
        cc.dump(source, ".")
    for folder in (out / "empty", out / "here"):
        cc.dump(source, folder, format="md")
        assert sorted(path.name for path in folder.rglob("[!.]*")) == ["a.example", "x.md", "x~2.md", "y.md"]


def test_format_1_is_dumped_unless_it_is_incomplete_or_damaged(tmp_path):
    source, out = shutil.copytree(STORED / "finished", tmp_path / "in"), tmp_path / "a.jsonl"
    cc.dump(source, out)
    assert [(one["metadata"]["doc_id"], one["text"]) for one in lines(out.read_bytes())] == [
        (row["doc_id"], row["markdown"]) for row in rows(source)
    ]
    with pytest.raises(cc.UsageError, match="is incomplete"):
        cc.dump(STORED / "half", tmp_path / "b.jsonl")
    next(source.glob("data/*")).unlink()
    with pytest.raises(cc.CcrawlError, match="is damaged"):
        cc.dump(source, tmp_path / "b.jsonl")
    assert not (tmp_path / "b.jsonl").exists()


def test_both_sides_may_be_on_an_object_store(source, s3):
    s3.system.put(str(source), f"{s3.bucket}/in", recursive=True)
    for name, format in (("a.jsonl.gz", "jsonl"), ("parts", "jsonl"), ("md", "md")):
        cc.dump(
            f"s3://{s3.bucket}/in", f"s3://{s3.bucket}/out/{name}", format=format, storage_options=s3.options
        )
    assert len(lines(gzip.decompress(s3.system.cat_file(f"{s3.bucket}/out/a.jsonl.gz")))) == 3
    assert [name.partition("/out/")[2] for name in s3.system.find(f"{s3.bucket}/out")] == [
        *("a.jsonl.gz", "md/.dump-listing", "md/a.example/x.md", "md/a.example/x~2.md", "md/a.example/y.md"),
        *("parts/part-00000.jsonl", "parts/part-00001.jsonl"),
    ]


def test_the_documented_file_names_are_the_real_ones():
    page = (Path(__file__).parents[2] / "docs/inspect-and-dump.md").read_text()
    examples = dict(re.findall(r"^\| `(https://\S+)` \| `(\S+)` \|", page, re.MULTILINE))
    assert examples and {url: f"{path_of(url)}.md" for url in examples} == examples


def test_md_makes_no_folder_with_the_name_of_a_jsonl_file(tmp_path):
    with pytest.raises(cc.UsageError, match="out must be a folder"):
        cc.dump(STORED / "finished", tmp_path / "corpus.jsonl.gz", format="md")
    assert not list(tmp_path.iterdir())


def test_a_urls_newest_capture_gets_the_plain_name(tmp_path):
    pages = [doc("a.example/x", str(year), crawl_date=f"{year}-01-01") for year in (2023, 2025, 2024)]
    pq.write_table(pa.Table.from_pylist(pages), tmp_path / "in.parquet")
    cc.dump(tmp_path / "in.parquet", tmp_path / "out", format="md")
    found = {path.name: path.read_text().split()[-1] for path in (tmp_path / "out/a.example").iterdir()}
    assert found == {"x.md": "2025", "x~2.md": "2024", "x~3.md": "2023"}
