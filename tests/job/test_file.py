from pathlib import Path

import pytest

import ccrawl_dask as cc
from ccrawl_dask.job.file import load_job, parse_setting
from ccrawl_dask.sample.sites import REMOVED_URL
from tests import commands
from tests.archives import rows

CONF = Path(__file__).parents[2] / "conf"
JOB = "out: my données/out 1\nlang: no\n"
JOB += "search:\n  pattern: a.example\n  crawls: [2024-10]\n  to: 20240105\ngap: 64 KiB\n"


def load(tmp_path, text, *settings):
    path = tmp_path / "job.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_job(path, dict(map(parse_setting, settings)))


@pytest.mark.parametrize(
    "saved",
    [
        JOB,
        JOB.replace("\n", "\r\n").encode("utf-8-sig"),
        JOB.encode("utf-16"),
        JOB.encode("cp1252"),
        JOB.replace("gap:", "GAP:").replace("  ", "\u00a0\u00a0"),
        f"---\n\n{JOB}dedup-digest: no\nrepo:\npart_size: 50,000\n",
    ],
)
def test_values_mean_what_was_typed_however_the_file_was_saved(tmp_path, saved):
    job = load(tmp_path, saved)
    assert (job.out, job.lang, job.gap, job.dedup_digest) == ("my données/out 1", ("nor",), 65536, False)
    assert (job.search.crawls, job.search.to, job.part_size) == (("2024-10",), "20240105", 50_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "dedupe_digest: true\n", "line 8: dedupe_digest: .*`dedup_digest`"),
        (JOB.replace("pattern", "patern"), "line 4: search.patern: .*`pattern`"),
        (JOB + "lang: vi\n", "line 8: lang is repeated from line 2"),
        (JOB.replace("20240105", "01/02/2024"), "line 6: search.to"),
        (JOB.replace("64 KiB", "wide"), "line 7: gap"),
        (JOB.replace("a.example", "*.a.example"), "line 4: .*quotes"),
        (JOB + "shards: 0\n", "search and shards"),
        ("locations: x\n", "out: this is required"),
        ("", "no `key: value`"),
        ("a: &a [*a]\n", "limit"),
        ("a: " + "[" * 5000, "nested"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_wrong_job_names_the_line_and_the_cause(tmp_path, text, message):
    with pytest.raises(cc.UsageError, match=message):
        load(tmp_path, text)


def test_set_replaces_keys(tmp_path):
    settings = [
        "search.pattern=*.b.example",
        "lang=",
        "search.crawls=[2023, latest]",
        "cluster_options.n_workers=3",
    ]
    job = load(tmp_path, JOB, *settings)
    assert (job.search.pattern, job.lang, job.search.crawls) == ("*.b.example", None, ("2023", "latest"))
    assert job.cluster_options == {"n_workers": 3}


@pytest.mark.parametrize("name", ["language", "site-as-of", "url-list"])
def test_the_real_archive_jobs_run_when_pointed_at_the_sample(name, sample, client, tmp_path):
    changes = {
        "language": {"search.sample": 0.9},
        "site-as-of": {"search.pattern": "*.news.example"},
        "url-list": {
            "search.urls": str(sample.root / "urls.txt"),
            "search.unmatched": str(tmp_path / "u.csv"),
        },
    }[name]
    urls = {"data_url": sample.server.data_url, "index_url": sample.server.index_url}
    report = cc.run(CONF / f"{name}.yaml", client=client, set=changes, out=tmp_path / "out", **urls)
    assert report.complete and report.documents == len(rows(tmp_path / "out")) > 0
    assert ("input_url" in rows(tmp_path / "out")[0]) == (name == "url-list")
    assert REMOVED_URL not in {row["url"] for row in rows(tmp_path / "out")}
    sample.server.reset()
    cc.run(CONF / f"{name}.yaml", client=client, set=changes, out=tmp_path / "out", **urls)
    assert {request.path for request in sample.server.log} == {"/collinfo.json"}


def test_the_recovery_job_converts_only_what_the_dataset_lacks(sample, client, tmp_path):
    result = commands.run("run", CONF / "recovery.yaml", "--set", f"out={tmp_path}")
    assert result.code == 0 and "sample archive" in result.errors
    had, found = {row["url"] for row in rows(sample.root / "existing")}, rows(tmp_path)
    assert found and not had & {row["url"] for row in found + rows(tmp_path, "skipped")}
    assert {row["language"] for row in found} == {"vie"}
    assert commands.run("run", CONF / "recovery.yaml", "--set", f"out={tmp_path}").code == 0
    changed = commands.run(
        "run", CONF / "recovery.yaml", "--set", f"out={tmp_path}", "--set", "search.crawls=1"
    )
    assert changed.code == 2 and "crawls was" in changed.errors
    nothing = ["--set", f"out={tmp_path}/n", "--set", "search.pattern=nowhere.example"]
    assert commands.run("run", CONF / "recovery.yaml", *nothing).code == 3
