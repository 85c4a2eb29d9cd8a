import json
import logging
import random
import shutil

import pandas as pd
import pytest
from distributed import Client

import ccrawl_dask as cc
from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sources import budget, candidates
from tests import commands
from tests.archives import VIETNAMESE, page, parts, requested, rows, save, shuffled, write_files
from tests.faults import Stall, Status

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(budget, "_ROUNDS", 4)


def web():
    """300 pages, of which 40 are Vietnamese: one site, and one section of a portal."""
    urls = {f"https://rich.example/{n}": True for n in range(20)}
    urls |= {f"https://portal.example/{name}/{n}": name == "c" for name in "abcd" for n in range(20)}
    urls |= {f"https://small{n // 2}.example/{n}": False for n in range(200)}
    pages = [page(n, url=url, **({"text": VIETNAMESE} if urls[url] else {})) for n, url in enumerate(urls)]
    return shuffled(pages)


@pytest.fixture
def locations(server):
    pages = web()
    return write_files(server.root, {f"w/{n}.warc.gz": pages[n::5] for n in range(5)})


@pytest.fixture
def spend(server, out, locations):
    def spend(count, given=locations, out=out, **options):
        options = {"lang": "vie", "gap": 0, "archive": cc.Archive(server.data_url, retries=0), **options}
        report = cc.export_markdown(pd.DataFrame(given), out, budget=count, **options)
        assert report.locations == report.documents + sum(report.skipped.values())
        return report

    return spend


def test_a_budget_finds_the_rich_places_and_a_larger_one_goes_on(spend, server, locations, out, caplog):
    estimate = spend(40, dry_run=True)
    assert (estimate.locations, estimate.requests, estimate.candidates) == (40, 40, 300) and not server.log
    with caplog.at_level(logging.INFO, "ccrawl_dask"):
        report = spend(40)
    first = requested(server, locations)
    assert (report.locations, len(first), report.candidates, report.additions) == (40, 40, 300, [])
    assert report.documents >= 25 and 0 < report.wanted_left < 60
    assert [one["locations"] for one in report.rounds] == [10] * 4 and "round 4: kept" in caplog.text
    assert "40 of 300 candidates" in (out / "README.md").read_text()
    assert json.loads((out / "report.json").read_text())["candidates"] == 300
    server.reset()
    assert spend(40).documents == spend(20).documents == report.documents and not server.log
    assert spend(70, dry_run=True).locations == 30
    assert (spend(70).locations, len(rows(out))) == (70, 40)
    second = requested(server, locations)
    server.reset()
    with pytest.raises(cc.UsageError, match="made with a budget, which left 230 candidates"):
        spend(None)
    assert spend(None, append=True).locations == 300
    assert "wanted pages left" not in (out / "README.md").read_text()
    assert sorted(map(str, first + second + requested(server, locations))) == sorted(map(str, locations))


@pytest.mark.slow
def test_the_choice_depends_on_neither_workers_order_repeats_nor_failures(
    spend, server, locations, out, tmp_path, monkeypatch
):
    monkeypatch.setattr(candidates, "_RANGE_ROWS", 70)
    spend(30, out=tmp_path / "calm")
    server.reset()
    server.fault = lambda request: Status(503) if len(server.log) > 14 else None
    with pytest.raises(cc.IncompleteError):
        spend(30, shuffled(locations))
    assert not json.loads((out / "report.json").read_text())["complete"]
    server.reset()
    (out / ".state/plan/part-00001.parquet").unlink()
    with Client(processes=False, n_workers=1, threads_per_worker=3, dashboard_address=None):
        spend(30, shuffled(locations, 2))
    assert (parts(out), parts(out, "skipped")) == (
        parts(tmp_path / "calm"),
        parts(tmp_path / "calm", "skipped"),
    )
    server.reset()
    report = spend(1000, locations[:25] * 3, tmp_path / "repeats")
    assert (report.locations, report.candidates, len(requested(server, locations))) == (25, 75, 25)


@pytest.mark.slow
def test_after_a_kill_the_rounds_go_on_as_they_would_have(server, locations, tmp_path, monkeypatch):
    monkeypatch.undo()
    path = save(tmp_path / "l.jsonl", locations)
    command = ["markdown", "export", "--locations", path, "--lang", "vi", "--budget", 30, "--gap", 0]
    command += commands.flags(server)
    server.fault = lambda request: Stall() if len(server.log) > 13 else None
    process = commands.start(*command, "--out", tmp_path / "out", "--workers", 1)
    try:
        commands.wait_until(lambda: len(server.log) > 14, process)
    finally:
        process.kill()
        process.communicate()
    with pytest.raises(cc.IncompleteError):
        cc.read_dataset(tmp_path / "out")
    server.reset()
    assert commands.run(*command, "--out", tmp_path / "out").code == 0
    assert len(requested(server, locations)) <= 20
    assert commands.run(*command, "--out", tmp_path / "calm").code == 0
    assert parts(tmp_path / "out") == parts(tmp_path / "calm")


def test_it_learns_from_what_the_dataset_has(spend, export, locations, out):
    known = [one for one in locations if "/c/" in one["url"]][:5]
    export(known, lang="vie")
    report = spend(10, append=True)
    assert (report.locations, report.additions[0]["already_held"]) == (15, 5)
    assert sum("/c/" in row["url"] for row in rows(out)) >= 10


def test_with_nothing_to_learn_it_is_an_even_sample(spend, out, caplog):
    report = spend(100, lang=None)
    assert "even sample" in caplog.text and "even sample of 100 of 300" in str(report)
    assert 55 <= sum("small" in row["url"] for row in rows(out)) <= 78


def test_a_round_in_which_every_record_is_gone_does_not_end_the_job(spend, server, locations):
    spend(10)
    read = {one["filename"] for one in requested(server, locations)}
    server.reset()
    server.fault = lambda request: Status(404) if len(server.log) <= 10 else None
    report = spend(30)
    assert read and report.complete and report.locations == 30 and report.skipped["not_found"] >= 9


def test_a_search_is_made_once_for_all_budgets(server, out, tmp_path):
    dice = random.Random(0)
    pages = [page(n, text=dice.choice([VIETNAMESE, "The river rose. " * 9])) for n in range(40)]
    build_archive(server.root, {"CC-MAIN-2026-30": pages})
    (job := tmp_path / "job.yaml").write_text(
        json.dumps({"search": {"pattern": "site.example/*"}, "out": str(out), "lang": "vie"})
    )
    urls = {"data_url": server.data_url, "index_url": server.index_url}
    assert cc.run(job, budget=10, **urls).candidates == 40
    server.reset()
    assert cc.run(job, budget=20, **urls).locations == 20
    assert not [request for request in server.log if "cc-index" in request.path]
    shutil.rmtree(out / ".state/candidates")
    assert cc.run(job, budget=50, **urls).locations == 40


def test_what_a_budget_cannot_do_is_refused(spend, server, export, locations, out):
    with pytest.raises(cc.UsageError, match="budget goes with locations or a search"):
        cc.export_markdown(warc=str(server.root / "w"), out=out, budget=5)
    server.fault = lambda request: Status(503) if "/w/4" in request.path else None
    with pytest.raises(cc.IncompleteError):
        export(locations, lang="vie")
    with pytest.raises(cc.UsageError, match="begun without a budget"):
        spend(5)
