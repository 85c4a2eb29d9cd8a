import gzip
import json
import pickle
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ccrawl_dask as cc
from ccrawl_dask.classifier import examples
from ccrawl_dask.classifier.inputs import Document
from ccrawl_dask.stages.score.features import FEATURES, counted_features, named_features
from ccrawl_dask.stages.score.models import open_model
from tests.commands import run
from tests.topics import COMMON, SEA, TAX, json_lines, text, texts

STORED = Path(__file__).parents[1] / "stored" / "model-1"


@pytest.fixture
def train(tmp_path):
    """Trains on paths, or on lists of texts or rows."""

    def train(positive=texts(SEA), negative=texts(TAX)):  # noqa: B008
        paths = [
            json_lines(tmp_path / f"{name}.jsonl", side) if isinstance(side, list) else side
            for name, side in (("positive", positive), ("negative", negative))
        ]
        return cc.train(*paths, tmp_path / "model.npz")

    return train


def scores(path, documents):
    return open_model(str(path)).load()(documents)


def test_the_command_says_how_good_the_model_is_and_the_model_ranks_new_texts(tmp_path):
    first, second = (json_lines(tmp_path / f"{n}.jsonl", texts(SEA, 50, 50 * n)) for n in (0, 1))
    negative, model = json_lines(tmp_path / "tax.jsonl", texts(TAX, 100)), tmp_path / "new/sea.npz"
    result = run("train", "--positive", first, second, "--negative", negative, "--out", model)
    [figures] = result.rows
    assert figures["positives"] == figures["negatives"] == {"given": 100, "used": 100, "is_sample": False}
    assert figures["auc"] > 0.99 and "warning" not in result.errors
    assert figures["thresholds"][2] == {"threshold": 0.5, "precision": 1, "recall": 1, "negatives_kept": 0}
    assert set(figures["positive_words"][:8]) == set(SEA) and set(figures["negative_words"][:8]) == set(TAX)
    assert all(word in result.errors for word in ("AUC", "precision", "recall", "'harbour'"))
    assert min(scores(model, texts(SEA, 20, 500))) > 0.5 > max(scores(model, texts(TAX, 20, 500)))
    assert 0 < scores(model, [""])[0] < 1


def test_a_stored_model_scores_as_it_did():
    """Never rewrite `stored/model-1`. A change to the features needs a new format, beside this one."""
    expected = json.loads((STORED / "scores.json").read_text())
    assert list(scores(STORED / "model.npz", list(expected))) == pytest.approx(
        list(expected.values()), abs=1e-9
    )


def test_the_features_are_the_words_their_starts_and_ends_and_the_pairs():
    words = ["the", "harbours", ",", "the", "harbour", "潮", "汐", "हिन्दी", "the"]
    expected = Counter(
        [
            *words,
            *zip(words, words[1:], strict=False),  # noqa: RUF007
            *(f"{word[:5]}-" for word in words if len(word) > 5),
            *(f"-{word[-3:]}" for word in words if len(word) > 4),
        ]
    )
    document = "The har\u00adbours, the ＨＡＲＢＯＵＲ潮汐 हिन्दी\nthe"
    assert sorted(counted_features(document)[1]) == sorted(1 + np.log(list(expected.values())))
    assert {*words, "潮汐", "the harbour"} <= set(named_features(document, np.ones(FEATURES, bool)).values())


@pytest.mark.parametrize("letters", ["潮汐海港税收", "กขคงจฉ", "바다항구세금"])
def test_a_script_without_spaces_is_learnt_from_the_order_of_its_characters(train, letters):
    def documents(word):
        dice = random.Random(word)
        return ["".join(dice.choices([word, *letters[2:]], k=20)) for _ in range(30)]

    found = train(documents(letters[:2]), documents(letters[1::-1]))
    assert found.auc > 0.95 and letters[:2] in found.positive_words[:3]


def test_every_form_of_the_same_examples_gives_the_same_file(train, tmp_path, client, s3):
    plain, urls = texts(SEA), [f"https://site{n}.example/_p/{n}" for n in range(30)]
    train(plain)
    expected = (tmp_path / "model.npz").read_bytes()
    marked = [
        "# {}\n\n1. **{}** [{}](../x_(y)) ![A logo](l.png)\n\n- _{}_\n> {}".format(*one.split(" ", 4))
        for one in plain
    ]
    cc.write_dataset(pd.DataFrame({"url": urls, "markdown": marked}), tmp_path / "dataset")
    cc.dump(tmp_path / "dataset", tmp_path / "md", format="md")
    cc.dump(tmp_path / "dataset", tmp_path / "dump.jsonl.zst")
    pd.DataFrame({"Text": [*plain[::-1], None, plain[0]]}).to_parquet(tmp_path / "other.parquet")
    lines = "\r\n\r\n".join(json.dumps({"markdown": one}) for one in reversed(marked))
    (tmp_path / "windows.jsonl.gz").write_bytes(gzip.compress(lines.encode("utf-8-sig")))
    (mixed := tmp_path / "mixed/deep").mkdir(parents=True)
    (mixed.parent / "README.md").write_text("About these files")
    json_lines(mixed.parent / "some.jsonl", plain[:10])
    for number, one in enumerate(plain[10:]):
        (mixed / f"{number}.TXT").write_text(one, encoding="utf-16" if number % 2 else "utf-8-sig")
    with_urls = ["dataset", "md", "md/*/*/*.md", "dump.jsonl.zst"]
    for name in (*with_urls, "other.parquet", "windows.jsonl.gz", "mixed"):
        assert train(tmp_path / name).held_back_by_host == (name in with_urls), name
        assert (tmp_path / "model.npz").read_bytes() == expected, name

    s3.system.put(str(tmp_path / "md"), f"{s3.bucket}/md", recursive=True)
    remote = f"s3://{s3.bucket}"
    cc.train(f"{remote}/md", tmp_path / "negative.jsonl", f"{remote}/m.npz", storage_options=s3.options)
    assert s3.system.cat_file(f"{s3.bucket}/m.npz") == expected


def test_a_large_input_gives_the_same_bounded_sample_in_any_order(monkeypatch):
    monkeypatch.setattr(examples, "_SAMPLE_BYTES", 20_000)
    documents = [Document(text(SEA, n % 400) * (1 + n % 4), f"https://{n}.example/", "") for n in range(600)]
    samples = [examples.sampled("", random.Random(n).sample(documents, 600)) for n in range(4)]
    assert all(one == samples[0] for one in samples) and samples[0].is_sample and samples[0].given == 600
    assert 18_000 < sum(len(one.text) + 400 for one in samples[0].examples.values()) <= 20_000


def test_examples_are_held_back_by_host(train, caplog):
    def side(name, hosts):
        """Only the site's own name tells the sides apart."""
        sites = [f"{random.Random(f'{name}{n % hosts}').getrandbits(60):x}" for n in range(100)]
        return [
            {"text": f"{text(COMMON, f'{name}{n}')} {f'{site} ' * 9}", "url": f"https://{site}.example/{n}"}
            for n, site in enumerate(sites)
        ]

    found = train(side("a", 20), side("b", 20))
    assert found.held_back_by_host and found.auc < 0.7
    found = train(side("a", 1), side("b", 20))
    assert not found.held_back_by_host and found.auc > 0.99
    assert "most positives come from very few hosts" in caplog.text


def test_a_crawl_sample_may_hold_some_positives_but_not_mostly(train, tmp_path, caplog):
    train()
    expected = (tmp_path / "model.npz").read_bytes()
    assert train(negative=[*texts(TAX), f"# {text(SEA, 2).upper()}"]).on_both_sides == 1
    assert "1 text is on both sides" in caplog.text and "negative.jsonl line 31" in caplog.text
    assert (tmp_path / "model.npz").read_bytes() == expected
    with pytest.raises(cc.UsageError, match="30 of the 55 negatives are also positives"):
        train(negative=[*texts(SEA), *texts(TAX, 25)])


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("few.jsonl", '{"text": "a"}\n' * 50, "too few positive examples: 1 usable text in 50 documents"),
        ("lines.txt", "one\ntwo\n", "a .md or .txt file is one document"),
        ("cut.jsonl", '{"text": "a"}\n\n{"text": "b', "cut.jsonl line 3 is not a whole JSON object"),
        ("keys.jsonl", '{"body": "a"}', "keys.jsonl line 1 has neither `text` nor `markdown`, but body"),
        ("list.jsonl", '{"text": ["a"]}', "list.jsonl line 1: text is not a string"),
        ("table.csv", "text\na\n", "Give datasets, Parquet or JSON Lines"),
        ("bad.parquet", "PAR1", "bad.parquet is damaged"),
        ("missing.parquet", None, "missing.parquet: no such file"),
    ],
)
def test_wrong_examples_are_refused_with_their_place(train, tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(cc.CcrawlError, match=message):
        train(tmp_path / name)
    assert not (tmp_path / "model.npz").exists()


def test_only_an_earlier_model_is_replaced(train, tmp_path):
    np.savez(tmp_path / "model.npz", mine=[1])
    with pytest.raises(cc.UsageError, match="is not an earlier model"):
        train()
    assert list(np.load(tmp_path / "model.npz")) == ["mine"]


def test_a_damaged_later_or_pickled_model_is_refused(tmp_path):
    class Marks:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    path, arrays = tmp_path / "m.npz", dict(np.load(STORED / "model.npz"))
    for change, message in (
        ({"ccrawl_dask_model_format": 2}, "has model format 2: upgrade"),
        ({"weights": np.array([Marks()])}, "damaged"),
        ({"weights": arrays["weights"][:9]}, "damaged"),
        ({"bias": np.nan}, "damaged"),
    ):
        np.savez(path, **{**arrays, **change})
        with pytest.raises(cc.UsageError, match=message):
            open_model(str(path))
    for content in ((STORED / "model.npz").read_bytes()[:-50], pickle.dumps(Marks()), b""):
        path.write_bytes(content)
        with pytest.raises(cc.UsageError, match="that `train` wrote"):
            open_model(str(path))
    assert not (tmp_path / "unpickled").exists()


def test_it_learns_what_people_call_good_english(train, tmp_path, real_data):
    with gzip.open(real_data / "labelled/quality-english.jsonl.gz") as file:
        rows = list(map(json.loads, file))
    train(*([one for one in rows if (one["split"], one["label"]) == ("train", label)] for label in (1, 0)))
    test = [one for one in rows if one["split"] == "test"]
    found = scores(tmp_path / "model.npz", [one["text"] for one in test])
    assert roc_auc_score([one["label"] for one in test], found) >= 0.91
