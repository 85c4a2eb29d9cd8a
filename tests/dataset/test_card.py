import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

import ccrawl_dask as cc
from tests.archives import VIETNAMESE, page, rows, save, write_files
from tests.commands import run
from tests.test_docs import named, section

TITLE = "Rivers: <b>*all*</b> [of](x)\n---\n# them"


def read(out):
    _, front, body = (out / "README.md").read_text().split("---\n", 2)
    return yaml.safe_load(front), body


@pytest.fixture
def export(tmp_path, client):
    opted = b'<meta name="robots" content="noai"><p>' + b"This page is not for training, please. " * 5
    pages = [
        page(0, timestamp="20240102030405"),
        page(1, VIETNAMESE, timestamp="20250607080910"),
        page(2, "Soon.", timestamp="20240501000000"),
        page(3, body=opted, timestamp="20240501000000"),
        page(4, status=404, timestamp="20200101000000"),
    ]
    locations = save(tmp_path / "in.jsonl", write_files(tmp_path, {"a.warc.gz": pages}))
    common = ["--locations", locations, "--data-url", tmp_path, "--out", tmp_path / "out", "--part-size", 2]

    def export(*flags):
        result = run("markdown", "export", *common, "--index-url", "http://127.0.0.1:9", *flags)
        assert result.code == 0, result.errors
        return tmp_path / "out"

    return export


def test_the_cards_figures_are_those_of_the_rows_and_its_title_may_change(export):
    out = export("--license", "ODC-By")
    texts, (front, body) = [row["markdown"] for row in rows(out)], read(out)
    assert f"| Words, counted between spaces | {sum(len(text.split()) for text in texts)} |" in body
    assert f"| Bytes of Markdown | {sum(len(text.encode()) for text in texts):,} " in body
    assert "| Crawled | 2024-01-02 to 2025-06-07 |" in body and "| status | 1 | 20.0% |" in body
    assert re.search(r"`noai`.* \| no \| 1 \|", body) and front["license"] == "odc-by"
    report = (out / "report.json").read_bytes()
    # Parts that an earlier version wrote have no totals.
    for path in out.glob(".state/done/*"):
        path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "totals"}))
    front, again = read(export("--title", TITLE))
    assert (front["pretty_name"], front["license"]) == (" ".join(TITLE.split()), "odc-by")
    assert "<h1>Rivers: &lt;b&gt;*all*&lt;/b&gt; [of](x) --- # them</h1>" in MarkdownIt().render(again)
    assert (
        again.splitlines()[2:-1] == body.splitlines()[2:-1] and (out / "report.json").read_bytes() == report
    )


def test_a_curated_card_has_every_rule_and_its_inputs_source_and_loads_by_language(export, tmp_path):
    import datasets

    source, out = export(), tmp_path / "corpus"
    (rules := tmp_path / "rules.yml").write_text("{max_repeated_share: off, max_keyword_score: off}")
    cc.curate(source, out, quality=rules, title=" A\ncorpus", license="see https://site.example/terms")
    front, body = read(out)
    assert (front["pretty_name"], front["license"]) == ("A corpus", "other")
    for row in ("quality:min_text_length | 1 |", "quality:max_number_share | 0 |", "opt_out | 1 |"):
        assert f"| {row}" in body
    assert re.search(r"`noai`.* \| yes \| 0 \|", body) and re.search(r"`noindex`.* \| no \|", body)
    assert "| locations | 5 |" in body and str(tmp_path) not in body
    for name, languages in ((None, ["eng", "vie"]), ("vie", ["vie"]), ("eng", ["eng"])):
        loaded = datasets.load_dataset(str(out), name, split="train", cache_dir=str(tmp_path / "cache"))
        assert list(loaded["language"]) == languages


def test_a_card_does_not_claim_opt_outs_that_the_input_did_not_record(export, tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/finished", tmp_path / "old")
    cc.curate([export(), old], tmp_path / "mixed", quality="off", dedup="off")
    assert "kept whatever they declare" in read(tmp_path / "mixed")[1]


def test_every_documented_column_and_reason_has_its_words(export, tmp_path, sample):
    source = export("--lang", "eng", "--where", "html_length > 0")
    (tmp_path / "block").write_text("other.example")
    (tmp_path / "test.jsonl").write_text(
        '{"question": "How many boats did the seven villages carry up to the road?"}'
    )
    options = {
        "block": tmp_path / "block",
        "decontaminate": tmp_path / "test.jsonl",
        "respect": "robots",
        "filter": bool,
        "transform": lambda frame: frame,
    }
    cc.curate(source, tmp_path / "corpus", archive=sample.archive, **options)
    columns, meanings = {"input_url"}, set()
    for out in (source, tmp_path / "corpus"):
        description = json.loads((out / "report.json").read_text())["description"]
        columns |= {name for name, column in description["columns"].items() if column["content"]}
        meanings |= {rule.partition(":")[0] for rule in description["meanings"]}
    assert named(section("dataset.md", "Columns")) <= columns
    reasons = named(section("dataset.md", "Reasons")) | named(section("curate.md", "Input and output"))
    assert {reason.partition(":")[0] for reason in reasons} <= meanings
