"""What a release wrote must open, and resume, in every later one. Add to `stored/`; never rewrite it.

`format-1/` holds an archive of 12 pages in three files, with:
- `finished/`: their export, with `OPTIONS`;
- `half/`: the same export after exit 75, when the second file could not be had;
- `ledger`: that of a `fetch` which had the same failure.

`format-2/` has `finished/` and `half/` again, now with kept records, and:
- `appended/`: the first four locations, and then an append of all but the first two;
- `half-appended/`: the first four, and then an append of all after exit 75, when the third file could not be had;
- `curated/`, `half-curated/`: `finished/` after curate, and after one that could not look up robots.txt.

`format-3/` has resume state of format 3:
- `half/`: an export after exit 75, when the second file could not be had;
- `budget/`: one with a budget of five, and `reused/`: one of all the locations that reuses it;
- `curated/`: that one after curate, and `mix/`: a mix of that, which was pushed.

`model-1/` and `dump-1/` are read by the tests of `score` and of `dump`.
`opt-outs-1.parquet` is a `.state/opt-outs.parquet` in which https://a.example/x declares `noai`.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.extract.language import identifier
from tests import commands
from tests.archives import page, parts, requested, save, write_files

STORED = Path(__file__).parent / "stored" / "format-1"
STORED_2, STORED_3 = STORED.with_name("format-2"), STORED.with_name("format-3")
LOCATIONS = [json.loads(line) for line in (STORED / "locations.jsonl").read_text().splitlines()]
OPTIONS = {"part_size": 5, "dedup_digest": True, "extractor": "raw"}


@pytest.fixture
def server(served):
    return served(STORED / "archive")


def test_a_finished_dataset_opens_whole():
    documents = cc.read_dataset(STORED / "finished").compute()
    assert list(documents["title"]) == [f"Page {number}" for number in range(11)]
    assert list(cc.read_dataset(STORED / "finished", skipped=True)["reason"].compute()) == [
        "duplicate_digest"
    ]
    assert commands.run("status", STORED / "finished").rows[0]["state"] == "complete"


def test_a_half_finished_dataset_resumes(server, client, tmp_path):
    out = shutil.copytree(STORED / "half", tmp_path / "out")
    # The language identifier differs by platform, and is not what this test is about.
    manifest = json.loads((out / ".state/manifest.json").read_text())
    manifest["options"]["language_identifier"] = identifier()
    (out / ".state/manifest.json").write_text(json.dumps(manifest))
    report = cc.export_markdown(
        STORED / "locations.jsonl", out, archive=cc.Archive(server.data_url), **OPTIONS
    )
    assert report.complete and requested(server, LOCATIONS) == LOCATIONS[4:8]
    columns = ["doc_id", "markdown", "simhash", "fetch_time", "warc_record_offset"]
    assert (
        cc.read_dataset(out)[columns]
        .compute()
        .equals(cc.read_dataset(STORED / "finished")[columns].compute())
    )
    assert parts(out, "skipped") == parts(STORED / "finished", "skipped")


def test_a_ledger_resumes(server, tmp_path):
    ledger = shutil.copy(STORED / "ledger", tmp_path)
    result = commands.run(
        "fetch", STORED / "locations.jsonl", "--meta", "--ledger", ledger, *commands.flags(server)
    )
    assert [row["url"] for row in result.rows] == [row["url"] for row in LOCATIONS[4:8]]


def test_state_of_a_later_format_is_refused_rather_than_misread(tmp_path):
    out = shutil.copytree(STORED / "half", tmp_path / "out")
    manifest = out / ".state/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))
    result = commands.run("status", out)
    assert result.code == 2 and "format 99" in result.errors


def test_an_upgrade_keeps_the_columns_of_format_1_and_warns_once(server, client, tmp_path, caplog):
    out = shutil.copytree(STORED / "half", tmp_path / "out")
    manifest = out / ".state/manifest.json"
    manifest.write_text(manifest.read_text().replace("pycld2@0.42", identifier()))
    for _ in range(2):
        cc.export_markdown(STORED / "locations.jsonl", out, archive=cc.Archive(server.data_url), **OPTIONS)
    assert caplog.text.count("was begun with the extractor raw@1") == 1
    documents = cc.read_dataset(out).compute()
    assert list(documents.columns) == list(cc.read_dataset(STORED / "finished").columns)
    assert [name == "raw@1" for name in documents["extractor"]] == [True] * 4 + [False] * 4 + [True] * 3
    assert json.loads((out / "report.json").read_text())["format"] == 1
    assert "`raw@1`, then `raw@" in (out / "README.md").read_text()


def copy_of(name, tmp_path, stored=STORED_2):
    out = shutil.copytree(stored / name, tmp_path / name)
    manifest = out / ".state/manifest.json"
    manifest.write_text(manifest.read_text().replace("pycld2@0.42", identifier()))
    return out


@pytest.mark.parametrize(("name", "documents"), [("finished", 11), ("appended", 11), ("curated", 1)])
def test_a_dataset_of_format_2_opens_whole(name, documents):
    kept, skipped = (cc.read_dataset(STORED_2 / name, skipped=which).compute() for which in (False, True))
    assert len(kept) == documents and set(kept["media_type"]) == {"text/html"}
    assert len(kept) + len(skipped) == (11 if name == "curated" else 12)
    assert commands.run("status", STORED_2 / name).rows[0]["state"] == "complete"
    assert commands.run("inspect", STORED_2 / name).code == 0


@pytest.mark.parametrize("name", ["finished", "appended"])
def test_kept_records_convert_again(name, tmp_path):
    cc.export_markdown(records_from=STORED_2 / name, out=tmp_path, **OPTIONS)
    columns = ["url", "markdown", "warc_filename", "warc_record_offset"]
    again, first = (cc.read_dataset(one)[columns].compute() for one in (tmp_path, STORED_2 / name))
    assert again.values.tolist() == first.values.tolist()


def test_a_half_finished_dataset_of_format_2_resumes_with_its_records(server, tmp_path):
    out = copy_of("half", tmp_path)
    report = cc.export_markdown(
        STORED / "locations.jsonl", out, archive=cc.Archive(server.data_url), **OPTIONS
    )
    assert report.documents == 11 and requested(server, LOCATIONS) == LOCATIONS[4:8]
    assert report.kept_bytes == json.loads((STORED_2 / "finished/report.json").read_text())["kept_bytes"]


def test_an_appended_dataset_knows_its_addition(server, tmp_path):
    out, archive = copy_of("appended", tmp_path), cc.Archive(server.data_url)
    report = cc.export_markdown(STORED / "locations.jsonl", out, archive=archive, append=True, **OPTIONS)
    assert [one["locations"] for one in report.additions] == [8] and not server.log


def test_a_dataset_of_format_1_can_be_appended_to(served, tmp_path):
    out = shutil.copytree(STORED / "finished", tmp_path / "out")
    manifest = out / ".state/manifest.json"
    manifest.write_text(manifest.read_text().replace("pycld2@0.42", identifier()))
    before, new = parts(out), write_files(tmp_path, {"new.warc.gz": [page(100)]})
    archive = cc.Archive(served(tmp_path).data_url)
    report = cc.export_markdown(
        save(tmp_path / "new.jsonl", LOCATIONS + new), out, archive=archive, append=True, **OPTIONS
    )
    assert (report.format, report.documents) == (1, 12) and before.items() <= parts(out).items()
    assert "media_type" not in cc.read_dataset(out).compute().columns


def test_an_unfinished_append_resumes_with_nothing_fetched_again(server, client, tmp_path):
    out, archive = copy_of("half-appended", tmp_path), cc.Archive(server.data_url)
    report = cc.export_markdown(STORED / "locations.jsonl", out, archive=archive, append=True, **OPTIONS)
    assert report.documents == 11 and requested(server, LOCATIONS) == LOCATIONS[8:11]


def test_an_unfinished_curation_starts_again_and_a_finished_one_stays(client, tmp_path, caplog):
    assert cc.curate(STORED_2 / "finished", copy_of("half-curated", tmp_path), quality="off").complete
    assert "starts again from its input" in caplog.text
    out = copy_of("curated", tmp_path)
    assert cc.curate(STORED_2 / "finished", out, quality="off", mask_pii=True).documents == 1
    assert parts(out) == parts(STORED_2 / "curated") and not (out / ".state/excerpts").exists()
    cc.curate(out, tmp_path / "again", quality="off")
    assert "Personal data was not removed" not in (tmp_path / "again/README.md").read_text()


@pytest.mark.parametrize(("name", "documents"), [("budget", 4), ("reused", 11), ("curated", 10), ("mix", 9)])
def test_a_dataset_of_format_3_opens_whole(name, documents):
    assert len(cc.read_dataset(STORED_3 / name).compute()) == documents
    assert commands.run("status", STORED_3 / name).rows[0]["state"] == "complete"
    assert commands.run("inspect", STORED_3 / name).code == 0


def test_state_of_format_3_resumes_and_takes_a_larger_budget(server, client, tmp_path):
    options = {"extractor": "raw", "archive": cc.Archive(server.data_url), "gap": 0}
    out = copy_of("half", tmp_path, STORED_3)
    assert cc.export_markdown(STORED / "locations.jsonl", out, part_size=5, **options).documents == 12
    assert requested(server, LOCATIONS) == LOCATIONS[4:8]
    server.reset()
    out = copy_of("budget", tmp_path, STORED_3)
    report = cc.export_markdown(
        STORED / "locations.jsonl", out, budget=8, where="title != 'Page 3'", **options
    )
    assert report.locations == 8 and len(requested(server, LOCATIONS)) == 3


def test_inherited_opt_outs_of_format_1_still_count(client, tmp_path):
    later = shutil.copytree(STORED_3 / "curated", tmp_path / "later")
    shutil.copy(STORED.with_name("opt-outs-1.parquet"), later / ".state/opt-outs.parquet")
    cc.write_dataset(pd.DataFrame({"url": ["https://a.example/x"], "markdown": "Hello"}), tmp_path / "old")
    report = cc.curate([tmp_path / "old", later], tmp_path / "out", quality="off", dedup="off")
    assert report.skipped == {"opt_out": 1}
