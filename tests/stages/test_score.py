"""`score`, with our models and real fastText files. `make check-models` runs Hugging Face classifiers."""

import importlib.util
import os
import shutil
from unittest.mock import Mock

import fasttext
import pyarrow as pa
import pytest

import ccrawl_dask as cc
from ccrawl_dask.job.file import load_job
from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.stages.score.models import open_model
from ccrawl_dask.stages.score.stage import Score
from tests.archives import rows
from tests.commands import flags, run
from tests.curation.test_curate import dataset, doc
from tests.topics import SEA, TAX, fasttext_model, json_lines, texts

PLAIN = {"quality": "off", "dedup": "off"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models") / "a:b,c"
    root.mkdir()
    sea, tax = json_lines(root / "sea.jsonl", texts(SEA)), json_lines(root / "tax.jsonl", texts(TAX))
    cc.train(sea, tax, root / "sea.npz")
    cc.train(tax, sea, root / "tax.npz")
    fasttext_model(root / "topics.bin")
    return root


@pytest.fixture
def pages(tmp_path):
    def side(name, words):
        return [doc(f"{name}.example/{n}", f"# Page\n\n{one}") for n, one in enumerate(texts(words, 6, 100))]

    return dataset(tmp_path / "in", side("sea", SEA), side("tax", TAX))


def test_curate_scores_for_where_and_transforms_and_the_card_names_the_models(
    models, pages, tmp_path, client
):
    report = cc.curate(
        pages,
        tmp_path / "out",
        score={"sea": models / "sea.npz", "tax": f"{models}/topics.bin:tax"},
        transform=lambda frame: frame.assign(lead=frame["sea"] - frame["tax"]),
        where="sea > 0.5 and lead > 0",
        batch_size=4,
        **PLAIN,
    )
    assert (report.documents, report.skipped) == (6, {"filtered": 6})
    own, library = open_model(f"{models}/sea.npz").load(), fasttext.load_model(f"{models}/topics.bin")
    for row in rows(tmp_path / "out"):
        theirs = dict(zip(*library.predict(row["markdown"].replace("\n", " "), k=2), strict=True))
        assert (row["sea"], row["tax"]) == (own([row["markdown"]])[0], theirs["__label__tax"])
        assert row["url"].startswith("https://sea.")
    card = (tmp_path / "out/README.md").read_text()
    assert "`sea.npz`" in card and "fastText model `topics.bin`, for the label `__label__tax`" in card
    for name in ("README.md", "report.json", ".state/manifest.json"):
        assert models.parent.name not in (tmp_path / "out" / name).read_text()


def test_an_export_scores_and_its_resume_goes_by_the_models_content(models, sample, tmp_path, client):
    def export(model):
        source = ["--locations", sample.root / "locations.jsonl", "--limit", 5, *flags(sample.server)]
        scores = f"one={model},two={models}/topics.bin:__label__sea"
        return run("markdown", "export", *source, "--out", tmp_path / "out", "--score", scores)

    assert export(models / "sea.npz").code == 0
    documents = rows(tmp_path / "out")
    expected = open_model(f"{models}/sea.npz").load()([row["markdown"] for row in documents])
    assert documents and [row["one"] for row in documents] == list(expected)
    assert export(shutil.copy(models / "sea.npz", tmp_path / "moved.npz")).code == 0
    changed = export(shutil.copy(models / "tax.npz", tmp_path / "moved.npz"))
    assert changed.code == 2 and "score_one was" in changed.errors


@pytest.mark.parametrize(
    "score, message",
    [
        ("{}/sea.npz", "NAME=MODEL"),
        ("a={0}/sea.npz,A={0}/tax.npz", "two scores have the name A"),
        ("a={}/none.npz", "no such file"),
        ("a={}", "is a folder"),
        ("a={}/sea.jsonl", "neither a model that `train` wrote nor a fastText file"),
        ("a={}/sea.npz:sea", "has no labels"),
        ("a={}/topics.bin", "needs a label, as in MODEL:LABEL. It has "),
        ("a={}/topics.bin:see", "has no label see. It has sea, tax"),
        ("my-score={}/sea.npz", "`where` could not use this name"),
        ("class={}/sea.npz", "`where` could not use this name"),
        *((f"{name}={{}}/sea.npz", "one of our own") for name in ("Language", "rank", "cluster_size")),
        ("a={}/sea.npz", "where: name 'b' is not defined"),
    ],
)
def test_a_mistake_is_refused_before_any_request(models, sample, tmp_path, score, message):
    (job := tmp_path / "job.yaml").write_text("search: {pattern: example.com/*}\nwhere: b > 0")
    settings = ["--set", f"score={score.format(models)}", "--set", f"out={tmp_path}/out"]
    result = run("run", job, *settings, *flags(sample.server))
    assert result.code == 2 and message in result.errors
    assert not sample.server.log and not (tmp_path / "out").exists()


def test_a_missing_library_is_named_by_its_extra(models, monkeypatch):
    stage = Score.opened("a", f"{models}/topics.bin:sea", 1, None)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(cc.UsageError, match="`fasttext` extra"):
        stage.versions()
    with pytest.raises(cc.UsageError, match="`models` extra"):
        open_model("hf:org/name")


@pytest.mark.parametrize("loss, quantized", [("softmax", False), ("hs", False), ("ova", True)])
def test_a_fasttext_file_works_whole_and_is_refused_if_cut_off(tmp_path, loss, quantized):
    model = fasttext_model(path := tmp_path / "m.bin", loss=loss)
    if quantized:
        model.quantize(qnorm=True, cutoff=300)
        model.save_model(str(path))
    sea, tax = open_model(f"{path}:sea").load()([texts(SEA)[0], texts(TAX)[0]])
    assert 1 >= sea > 0.5 > tax >= 0
    whole = path.read_bytes()
    for size in (4, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(cc.UsageError, match="cut off"):
            open_model(f"{path}:sea")


@pytest.mark.parametrize(
    "score", ["Edu=a.npz, b=hf:o/n:X", "[Edu=a.npz, b: 'hf:o/n:X']", "{Edu: a.npz, b: 'hf:o/n:X'}"]
)
def test_a_job_file_takes_a_line_a_list_or_a_mapping(tmp_path, score):
    (path := tmp_path / "job.yaml").write_text(f"shards: 0\nout: o\nscore: {score}\ncurate: {{out: c}}")
    job = load_job(path, {"curate.score.Law": "c.npz"})
    assert (job.score, job.curate.score) == ({"Edu": "a.npz", "b": "hf:o/n:X"}, {"Law": "c.npz"})


def test_a_score_replaces_only_an_earlier_score(models, tmp_path, client, caplog):
    source = dataset(tmp_path / "in", [doc("a.example/", texts(SEA)[0], old=-1.0, tag="mine")])
    with pytest.raises(cc.UsageError, match="already has a column tag"):
        cc.curate(source, tmp_path / "out", score=f"tag={models}/sea.npz", **PLAIN)
    cc.curate(source, tmp_path / "out", score=[f"old={models}/sea.npz"], **PLAIN)
    assert rows(tmp_path / "out")[0]["old"] > 0.5 and "replaces the input's column" in caplog.text


def test_workers_that_cannot_see_a_model_get_it_through_the_output(models, pages, s3, client, monkeypatch):
    def copy_and_remove(file, folder, copy_to=SharedFile.copy_to):
        copy_to(file, folder)
        os.remove(file.path)

    monkeypatch.setattr(SharedFile, "copy_to", copy_and_remove)
    for name in ("sea.npz", "topics.bin"):
        s3.system.put_file(str(models / name), f"{s3.bucket}/{name}")
    score = [f"a=s3://{s3.bucket}/sea.npz", f"b=s3://{s3.bucket}/topics.bin:sea"]
    options = {"score": score, "where": "a > 0.5 and b > 0.5", "storage_options": s3.options, **PLAIN}
    assert cc.curate(pages, f"s3://{s3.bucket}/out", **options).documents == 6
    assert not s3.system.find(f"{s3.bucket}/out/.state/tmp")


def test_a_model_gets_batches_of_the_size_asked_for_and_its_failure_is_explained(models):
    stage, batch = Score.opened("a", f"{models}/sea.npz", 3, None), pa.table({"markdown": ["x"] * 7})
    stage.scores_of = lambda texts: [float(len(texts))] * len(texts)
    assert stage.run(batch)["a"].to_pylist() == [3] * 6 + [1]
    stage.scores_of = Mock(side_effect=RuntimeError("out of memory"))
    with pytest.raises(cc.CcrawlError, match=r"score a: sea\.npz failed: out of memory.*batch_size"):
        stage.run(batch)
