"""No option of a search is dropped silently, and no slip destroys a file."""

import json
import shutil

import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.index.options import Selection
from ccrawl_dask.job.options import ExportOptions
from ccrawl_dask.job.searched import searched
from ccrawl_dask.sample.sites import CRAWLS
from ccrawl_dask.sources.locations import Locations
from tests.commands import flags, run
from tests.faults import Status, matching

URLS = [f"http://{name}.test/" for name in "abc"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Three saved captures, and datasets that each hold one of the pages."""
    monkeypatch.chdir(tmp_path)
    rows = [
        {"url": url, "timestamp": "20240101000000", "languages": language}
        for url, language in zip(URLS, ["deu", "eng,deu", "vie"], strict=True)
    ]
    (tmp_path / "saved.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for name, url in {"a": URLS[0], "b": URLS[1], "x,y": URLS[2]}.items():
        (tmp_path / name / "data").mkdir(parents=True)
        pd.DataFrame({"url": [url]}).to_parquet(tmp_path / name / "data" / "part-00000.parquet")
        (tmp_path / f"{name}.txt").write_text(url.split("/")[2] + "\n")
    return tmp_path


def hosts(*arguments):
    result = run("search", "--input", "saved.jsonl", *arguments)
    assert result.code == 0, result.errors
    return "".join(row["url"][7] for row in result.rows)


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ("--missing-from a --missing-from b", "c"),
        ("--missing-from a,b", "c"),
        ("--missing-from x,y", "ab"),
        ("--missing-from x,y --missing-from a", "b"),
        ("--hosts-file a.txt --hosts-file b.txt", "ab"),
        ("--domains-file a.txt,b.txt", "ab"),
        ("--hosts-file x,y.txt", "c"),
        ("--lang de", "ab"),
        ("--lang vi-VN --lang EN", "bc"),
        ("--main-lang de --main-lang vi", "ac"),
        ("--lang de --main-lang", "a"),
    ],
)
def test_every_value_of_an_option_is_used(folder, arguments, kept):
    assert hosts(*arguments.split()) == kept


@pytest.mark.parametrize("datasets", ["a,b", ["a/data", "b/data"]])
def test_python_takes_several_datasets(folder, datasets):
    assert cc.search(input="saved.jsonl", missing_from=datasets)["url"].compute().tolist() == URLS[2:]


def test_a_job_takes_several_datasets(sample, folder):
    search = {"pattern": "*.news.example", "status": 200, "latest_only": True}
    urls = cc.search(**search, archive=sample.archive)["url"].compute()
    for name, url in zip("ab", urls, strict=False):
        pd.DataFrame({"url": [url]}).to_parquet(folder / name / "data" / "part-00000.parquet")
    job = {"search": {**search, "missing_from": ["a/data", "b/data"]}, "out": "out", "sample": True}
    (folder / "job.yaml").write_text(json.dumps(job))
    assert cc.run("job.yaml", dry_run=True).locations == len(urls) - 2


def test_one_path_is_described_as_the_first_release_stored_it(folder):
    """Otherwise an export that it began would be refused as another job."""
    (folder / "old.parquet").write_bytes(b"0" * 10)
    (folder / "in.txt").write_text("")
    selection = Selection.of(input="in.txt", missing_from="old.parquet", hosts_file="x,y.txt", lang="deu")
    assert searched(Locations, selection, ExportOptions(out="out"), cc.Archive(str(folder)), False).query == {
        "lang": ("deu",),
        "input": "1 file, d0bca111f8628137",
        "hosts_file": "1 file, d15f9f294ec4da20",
        "missing_from": "1 file, 41164c427f4cf681",
    }


@pytest.mark.parametrize(
    "arguments",
    [
        "--input saved.jsonl --out ./saved.jsonl",
        "--input *.jsonl --out saved.jsonl",
        "--input saved.jsonl --report saved.jsonl",
        "--input saved.jsonl.partial --out saved.jsonl",
        "--input saved.jsonl --out new --report new",
        "--input saved.jsonl --hosts-file a.txt,b.txt --out b.txt",
        "--input saved.jsonl --domains-file a.txt --report a.txt",
        "--input saved.jsonl --missing-from a,b --out b/data/part-00000.parquet",
        "--input saved.jsonl --missing-from a --report a/report.json",
        "--urls a.txt --unmatched a.txt",
        "--urls a.txt --out a.txt",
        "--urls a.txt --unmatched new --report new",
    ],
)
def test_an_output_may_not_be_an_input_or_another_output(sample, folder, arguments):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    shutil.copy("saved.jsonl", "saved.jsonl.partial")
    (folder / "a" / "report.json").write_text('{"documents": 1}')
    before = contents()
    result = run("search", *arguments.split(), *flags(sample.server))
    assert (result.code, contents(), sample.server.log) == (2, before, [])
    assert "would overwrite" in result.errors or "the same file" in result.errors


def test_a_count_does_not_write_its_report_over_its_input(sample, folder):
    result = run("columnar", "count", "--hosts-file", "a.txt", "--report", "a.txt", *flags(sample.server))
    assert (result.code, (folder / "a.txt").read_text()) == (2, "a.test\n")


def test_files_are_kept_when_there_is_nothing_to_put_there(sample, folder):
    names = ["old.jsonl", "old.jsonl.partial", "rest.csv", "rest.csv.partial"]
    for name in names:
        (folder / name).write_text("earlier")
    search = ["search", "-c", CRAWLS[0], "--out", "old.jsonl", "--retries", 0, *flags(sample.server)]
    nothing = run(*search, "nowhere.example")
    assert (nothing.code, "old.jsonl is left as it was" in nothing.errors) == (3, True)
    sample.server.fault = matching("cluster", Status(504))
    assert run(*search, "--urls", "a.txt", "--unmatched", "rest.csv").code == 75
    assert [(folder / name).read_text() for name in names] == ["earlier"] * 4
    assert not list(folder.glob(".*"))


def test_a_line_that_was_cut_off_is_reported_and_fails_strict(folder):
    first, second, third = (folder / "saved.jsonl").read_text().splitlines()
    search = ["search", "--input", "saved.jsonl", "--report", "report.json"]
    (folder / "saved.jsonl").write_text(f"{first}\na note\n{third}\n")
    assert run(*search, "--strict").code == 0
    (folder / "saved.jsonl").write_text(f"{first}\n{second[:45]}\n{third}\n")
    assert len(run(*search).rows) == 2
    assert json.loads((folder / "report.json").read_text())["damaged_lines"] == 1
    strict = run(*search, "--strict", "--out", "out.jsonl")
    assert (strict.code, "saved.jsonl line 2" in strict.errors) == (1, True)
    assert not (folder / "out.jsonl").exists()
