"""A new step needs one file and one line, and then works wherever it stands, in an export and in a curation."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.extract.simhash import simhash
from ccrawl_dask.job import steps
from ccrawl_dask.runner.steps import Stage
from ccrawl_dask.schema import with_columns
from tests.archives import ENGLISH, page, requested, rows, write_files
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")
DOCUMENTED = {"__name__": "__main__"}
for example in re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/architecture.md").read_text(), re.S
):
    exec(example, DOCUMENTED)
CountWords, LimitHosts = DOCUMENTED["CountWords"], DOCUMENTED["LimitHosts"]
KEPT = [f"https://{host}.example/{n}" for host, n in ["a1", "b2", "a3", "b4", "a5", "b6"]]


@dataclass
class SignWithHost(Stage):
    def run(self, batch):
        pairs = zip(batch["markdown"].to_pylist(), batch["host"].to_pylist(), strict=True)
        return with_columns(batch, markdown=[f"{text} From {host}." for text, host in pairs])


@pytest.fixture
def locations(tmp_path):
    pages = [
        page(n, f"{ENGLISH} " * (2 if n else 1), url=f"https://{'ba'[n % 2]}.example/{n}") for n in range(10)
    ]
    return write_files(tmp_path, {"1.warc.gz": pages[:5], "2.warc.gz": pages[5:]})


@pytest.fixture(params=["export", "curate"])
def write(request, locations, tmp_path, monkeypatch):
    def export(out):
        return cc.export_markdown(
            pd.DataFrame(locations), out, archive=cc.Archive(str(tmp_path)), part_size=4
        )

    def write(*added):
        monkeypatch.setattr(steps, "own_steps", lambda options: list(added))
        if request.param == "export":
            return export(tmp_path / "out")
        return cc.curate(tmp_path / "pages", tmp_path / "out", quality="off", dedup="off")

    if request.param == "curate":
        export(tmp_path / "pages")
    return write


def test_the_documented_steps_reach_the_schema_the_report_the_card_and_the_resume_check(write, tmp_path):
    out = tmp_path / "out"
    write(CountWords(), LimitHosts())
    assert [row["url"] for row in rows(out)] == KEPT
    assert all(row["word_count"] == len(row["markdown"].split()) for row in rows(out))
    assert json.loads((out / "report.json").read_text())["skipped"] == {"host_is_full": 3, "too_short": 1}
    card = (out / "README.md").read_text()
    for words in (
        "| min_word_count | 70 |",
        "Words between spaces",
        "Only the first documents",
        "has enough documents",
    ):
        assert words in card
    with pytest.raises(cc.UsageError, match="most_of_a_host was 3 and is now 5"):
        write(CountWords(), LimitHosts(5))
    before = rows(out), rows(out, "skipped")
    for name in (
        "data/part-00001.parquet",
        *(str(path) for path in out.glob(".state/passes/*/part-00001.parquet")),
    ):
        (out / name).write_bytes(b"")
    write(CountWords(), LimitHosts())
    assert (rows(out), rows(out, "skipped")) == before


def test_a_stage_may_follow_a_pass_read_any_column_and_edit_the_text(write, tmp_path):
    write(LimitHosts(4), SignWithHost(), CountWords(), LimitHosts())
    assert [row["url"] for row in rows(tmp_path / "out")] == KEPT
    for row in rows(tmp_path / "out"):
        assert row["markdown"].endswith(f"From {row['host']}.") and row["word_count"] == len(
            row["markdown"].split()
        )
        assert (row["markdown_length"], row["simhash"]) == (
            len(row["markdown"].encode()),
            simhash(row["markdown"]),
        )


def test_a_pass_waits_for_an_outage_to_end_and_nothing_is_fetched_twice(
    locations, served, tmp_path, monkeypatch
):
    monkeypatch.setattr(steps, "own_steps", lambda options: [CountWords(), LimitHosts()])
    server, out = served(tmp_path), tmp_path / "out"
    archive = cc.Archive(server.data_url, retries=0)
    server.fault = matching("2.warc", Status(500))
    with pytest.raises(cc.IncompleteError):
        cc.export_markdown(pd.DataFrame(locations), out, archive=archive, part_size=4, keep_records=True)
    assert not rows(out)
    server.reset()
    cc.export_markdown(pd.DataFrame(locations), out, archive=archive, part_size=4)
    assert [row["url"] for row in rows(out)] == KEPT and requested(server, locations) == locations[5:]
    assert (
        sum(len(pd.read_parquet(path).dropna(subset="kept_offset")) for path in out.glob("records/*.parquet"))
        == 10
    )
