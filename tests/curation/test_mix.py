import json
import random
import shutil
from collections import Counter
from functools import partial
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client

import ccrawl_dask as cc
from ccrawl_dask.compute.engine import store, task
from ccrawl_dask.schema import conformed
from ccrawl_dask.sources import mixture, shards
from ccrawl_dask.sources.mix_options import SelectionOptions
from tests import commands
from tests.archives import parts, rows

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(scope="module")
def tokenizer(shared_sample):
    return shared_sample.root / "tokenizer.json"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """600 documents in two datasets, on 60 hosts of very different sizes."""
    dice, folder = random.Random(0), tmp_path_factory.mktemp("inputs")
    words = ["river", "night", "boats", "über", "東京", "road", "<|endoftext|>"]
    for name, first in (("a", 0), ("b", 300)):
        documents = [
            {
                "url": f"https://{dice.choice(['', 'www.', 'WWW.'])}h{int(dice.paretovariate(0.4)) % 60}.example/{n}",
                "markdown": " ".join(dice.choices(words, k=dice.randint(5, 60))),
                "language": dice.choice(["eng", "eng", "deu", "fra"]),
                "score": dice.choice([dice.random()] * 9 + [None, float("nan")]),
            }
            for n in range(first, first + 300)
        ]
        (folder / name).mkdir()
        for start in (0, 150):
            pq.write_table(
                pa.Table.from_pylist(documents[start : start + 150]), folder / name / f"{start}.parquet"
            )
    return [folder / "a", folder / "b"]


@pytest.fixture
def mix(inputs, tokenizer, tmp_path):
    def mix(name="out", given=inputs, **options):
        report = cc.mix(given, tmp_path / name, tokenizer=tokenizer, **options)
        assert report.locations == report.documents + sum(report.skipped.values())
        return report, rows(tmp_path / name)

    return mix


def site(row):
    return urlsplit(row["url"]).hostname.removeprefix("www.")


def files_of(out):
    return {path.name: path.read_bytes() for path in out.glob("data/*")}


def test_shards_are_even_shuffled_and_split_by_host(mix, inputs, tokenizer, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(shards, "_RANGE_ROWS", 130)
    report, found = mix(validation="10%", shard_size="60kB")
    given = {row["url"]: row["markdown"] for one in inputs for row in pq.read_table(one).to_pylist()}
    assert {row["url"]: row["markdown"] for row in found} == given and len(found) == 600
    assert all(row["tokens"] == len(row["markdown"].encode()) for row in found)  # a token for each byte
    train, held_out = ([row for row in found if row["split"] == split] for split in ("train", "validation"))
    assert not {*map(site, train)} & {*map(site, held_out)}
    assert sum(row["tokens"] for row in held_out) / report.tokens == pytest.approx(0.1, rel=0.03)
    files = parts(tmp_path / "out")
    assert all({row["split"] for row in own} == {name.partition("-")[0]} for name, own in files.items())
    sizes = [
        sum(row["markdown_length"] + 500 for row in own) for name, own in files.items() if "train" in name
    ]
    assert len(sizes) > 4 and max(sizes) <= 61_000 and max(sizes) - min(sizes) < 2_000
    numbers = [int(row["url"].rpartition("/")[2]) for row in train]
    assert abs(np.corrcoef(numbers, range(len(numbers)))[0, 1]) < 0.15
    loaded = datasets.load_dataset(str(tmp_path / "out"), "default", cache_dir=str(tmp_path / "cache"))
    assert [list(loaded[split]["url"]) for split in ("train", "validation")] == [
        [row["url"] for row in own] for own in (train, held_out)
    ]
    assert f"tokens: {report.tokens:,}" in (card := (tmp_path / "out/README.md").read_text())
    with pytest.raises(cc.UsageError, match="validation split among the rest"):
        cc.curate(tmp_path / "out", tmp_path / "curated")
    assert str(tokenizer.parent) not in card and len(cc.read_dataset(tmp_path / "out")) == 600


def test_the_same_seed_gives_the_same_files_on_other_workers_and_after_damage(mix, tmp_path):
    options = {"tokens": "30k", "validation": 0.1, "shard_size": "30kB", "seed": 7}
    report, found = mix(**options)
    assert 29_700 <= report.tokens == sum(row["tokens"] for row in found) <= 30_000
    assert report.skipped == {"over_budget": 600 - len(found)}
    expected = files_of(tmp_path / "out")
    with Client(processes=False, n_workers=1, threads_per_worker=3, dashboard_address=None):
        mix("again", **options)
    assert files_of(tmp_path / "again") == expected
    (tmp_path / "out/data/train-00001.parquet").write_bytes(b"")
    mix(**options)
    assert files_of(tmp_path / "out") == expected
    with pytest.raises(cc.UsageError, match="seed was 7 and is now 8"):
        mix(**{**options, "seed": 8})
    assert {row["url"] for row in mix("other", **{**options, "seed": 8})[1]} != {row["url"] for row in found}


def test_budgets_by_language_take_the_best_and_say_what_cannot_be_filled(mix, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(shards, "_RANGE_ROWS", 70)
    everything = mix("all")[1]
    report, found = mix(tokens="en=30k,deu=1B", best_by="score")
    has = sum(row["tokens"] for row in everything if row["language"] == "deu")
    assert f"for deu cannot be filled: the input has only {has:,}" in caplog.text
    assert f"only {has:,}" in (tmp_path / "out/README.md").read_text()
    scored = [row for row in everything if row["language"] == "eng" and (row["score"] or 0) > 0]
    best = sorted(scored, key=lambda row: -row["score"])
    fitting = np.cumsum([row["tokens"] for row in best]).searchsorted(30_000, "right")
    assert {row["url"] for row in found if row["language"] == "eng"} == {row["url"] for row in best[:fitting]}
    assert report.tokens_by_language.keys() == {"eng", "deu"}
    halves = [Counter(row["language"] for row in half) for half in (found[:100], found[-100:])]
    assert min(half[language] for half in halves for language in ("eng", "deu")) > 20


@pytest.mark.parametrize("seed", range(20))
def test_filling_equals_taking_one_at_a_time(seed):
    dice = np.random.default_rng(seed)
    sizes, budget = (dice.pareto(0.8, 200) * 10).astype(np.int64), int(dice.integers(1, 5_000))
    expected, room, is_full = [], budget, False
    for size in sizes:
        is_full = is_full or (size > room and room <= budget / 100)
        expected.append(not is_full and size <= room)
        room -= size * expected[-1]
    filling = shards._Filling(budget)
    taken = np.concatenate([filling.take(some) for some in np.array_split(sizes, 1 + seed % 7)])
    assert taken.tolist() == expected


def test_a_budget_of_a_few_documents_is_filled_by_a_swap(monkeypatch):
    monkeypatch.setattr(shards, "_RANGE_ROWS", 2)
    sizes = [400, 300, 250, 500, 345, 60]
    keys = {"tokens": sizes, "size": sizes, "best": np.arange(6.0, 0, -1), "number": np.arange(6)}
    table = conformed(pa.table({**keys, "language": [""] * 6, "host": [0] * 6}), shards.KEYS)
    options = SelectionOptions(tokenizer="none", tokens=1000, best_by="best")
    layout = shards.laid_out(store([task("keys", partial(pa.table, table))], shards.KEYS), options)
    rows = pa.concat_tables(layout.ordered.tables()).to_pylist()
    assert sorted(row["tokens"] for row in rows if row["side"] == 0) == [250, 345, 400]
    assert (layout.figures["tokens"], layout.figures["unfilled"]) == (995, {})


def test_counts_that_an_interrupted_run_saved_are_not_made_again(mix, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mixture, "gather", interrupted)
        mix()
    with pytest.raises(cc.IncompleteError):
        cc.read_dataset(tmp_path / "out")
    first, *_, last = sorted(tmp_path.glob("out/.state/passes/*/*"))
    counts = pq.read_table(first)
    pq.write_table(counts.set_column(3, "tokens", pa.repeat(1, len(counts))), first)
    last.write_bytes(b"cut")
    assert [row["tokens"] for row in mix()[1]].count(1) == len(counts)


def test_a_job_file_goes_from_a_search_to_shards(tmp_path, sample):
    outs = {f"{name}out": str(tmp_path / name.strip(".") or "pages") for name in ("curate.", "mix.")}
    report = cc.run("conf/shards.yaml", out=str(tmp_path / "pages"), set=outs)
    assert report.splits.keys() == {"train", "validation"}
    card = (tmp_path / "mix/README.md").read_text()
    assert all(word in card for word in ("`mix`", "`curate`", "`export`", "*.news.example"))
    assert json.loads((tmp_path / "mix/report.json").read_text())["format"] == 3


def test_a_dry_run_estimates_and_writes_nothing(mix, inputs, tokenizer, tmp_path):
    result = commands.run("mix", *inputs, "--tokenizer", tokenizer, "--out", tmp_path / "dry", "--dry-run")
    assert result.rows[0]["tokens"] == mix()[0].tokens and not (tmp_path / "dry").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": "ten"}, "not a number of tokens"),
        ({"tokens": "eng=1B,2B"}, "one number for all"),
        ({"tokens": 3}, "no document fits"),
        ({"best_by": "score"}, "needs tokens"),
        ({"best_by": "url", "tokens": "1k"}, "no column url of numbers. It has score"),
        ({"validation": "5"}, "not a share"),
    ],
)
def test_what_cannot_be_done_is_refused(mix, options, message):
    with pytest.raises(cc.UsageError, match=message):
        mix(**options)


def test_one_host_cannot_be_split_and_of_two_the_smaller_is_held_out(mix, inputs, tmp_path):
    table = pq.read_table(inputs[0])[:10]
    for name, hosts in (("one", "aaaaaaaaaa"), ("two", "aaaaaaaabb")):
        urls = [f"https://{host}.example/{n}" for n, host in enumerate(hosts)]
        pq.write_table(table.set_column(0, "url", [urls]), tmp_path / f"{name}.parquet")
    with pytest.raises(cc.UsageError, match="of one host"):
        mix(given=tmp_path / "one.parquet", validation="1%")
    shutil.rmtree(tmp_path / "out")
    found = mix(given=tmp_path / "two.parquet", validation="1%")[1]
    assert {(site(row), row["split"]) for row in found} == {
        ("a.example", "train"),
        ("b.example", "validation"),
    }
