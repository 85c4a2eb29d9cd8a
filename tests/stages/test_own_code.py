"""`transform`, `where` and `write_dataset`: the user's own steps keep resume, the accounting and the card."""

import contextlib
import json
import pickle
import sqlite3
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ccrawl_dask as cc
from ccrawl_dask.extract.simhash import simhash
from ccrawl_dask.stages.fingerprint import describe_function
from tests.archives import numbered, rows, save
from tests.commands import run

pytestmark = pytest.mark.usefixtures("client")
PLAIN = {"quality": "off", "dedup": "off"}


@pytest.fixture(scope="module")
def pages(tmp_path_factory, shared_cluster):
    """An archive, and its export of twelve documents in three parts."""
    from distributed import Client

    root = tmp_path_factory.mktemp("pages")
    save(root / "l.jsonl", numbered(root, 1, 12))
    with Client(shared_cluster):
        cc.export_markdown(root / "l.jsonl", root / "out", archive=cc.Archive(root), part_size=4)
    return root / "out"


@pytest.fixture(params=["export", "curate"])
def write(request, pages, tmp_path):
    def write(**options):
        if request.param == "curate":
            return cc.curate(pages, tmp_path / "out", **PLAIN, **options)
        archive = cc.Archive(pages.parent)
        return cc.export_markdown(
            pages.parent / "l.jsonl", tmp_path / "out", archive=archive, part_size=4, **options
        )

    return write


def numbers(frame):
    return frame["url"].str.rpartition("/")[2].astype(int)


def test_a_transform_adds_and_edits_and_an_exception_costs_only_its_rows(write, tmp_path):
    def label(frame):
        if (numbers(frame) == 5).any():
            raise KeyError("five")
        assert len(frame) <= 3
        return frame.assign(number=numbers(frame), markdown=frame["markdown"].str.upper()).iloc[::-1]

    report = write(
        transform=[label, lambda frame: frame.assign(half=frame["number"] / 2)],
        where="half >= 1",
        batch_size=3,
    )
    assert report.skipped == {"filtered": 2, "transform_failed": 1}
    documents = rows(tmp_path / "out")
    assert [(row["number"], row["half"]) for row in documents] == [(n, n / 2) for n in range(2, 12) if n != 5]
    for row in documents:
        assert row["markdown"].startswith(f"# PAGE {row['number']}") and row["simhash"] == simhash(
            row["markdown"]
        )
    assert rows(tmp_path / "out", "skipped")[-1]["detail"] == "KeyError: 'five'"
    card = (tmp_path / "out/README.md").read_text()
    assert "`label`" in card and "`half >= 1`" in card and "| `half` | double |" in card


def test_all_parts_get_the_same_columns_whatever_each_batch_gave(write, tmp_path):
    def uneven(frame):
        first = numbers(frame).min()
        frame["value"] = [None, 1, 2.5][first // 4]
        return frame.assign(late="yes") if first == 8 else frame.assign(never=None)

    write(transform=uneven)
    assert len({pq.read_schema(path) for path in (tmp_path / "out/data").iterdir()}) == 1
    found = [(row["value"], row["late"], row["never"]) for row in rows(tmp_path / "out")]
    assert found[::4] == [(None, None, None), (1.0, None, None), (2.5, "yes", None)]
    assert write(transform=uneven).complete


def test_a_class_is_set_up_once_in_a_worker_and_a_file_that_it_reads_may_not_change(
    write, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("words-1.txt").write_text("Page 3")
    Path("mine.py").write_text(f"""
import os
class Mark:
    def __init__(self):
        with open({str(tmp_path / "log")!r}, "a") as log:
            print(os.getpid(), file=log)
        self.title = open(os.path.join({str(tmp_path)!r}, "words-" + str(len("x")) + ".txt")).read()
    def __call__(self, frame):
        return frame.assign(marked=frame["title"] == self.title)
""")
    options = {"transform": "mine:Mark", "where": "marked", "batch_size": 1}
    assert write(**options).documents == write(**options).documents == 1
    started = Path("log").read_text().split()
    assert len(started) == len(set(started))
    Path("words-1.txt").write_text("Page 4")
    with pytest.raises(cc.UsageError, match=r"words-1\.txt has changed"):
        write(**options)


def trained(wanted):
    texts = [f"page{n} river" for n in range(4)]
    model = make_pipeline(TfidfVectorizer(stop_words="english"), LogisticRegression())
    return model.fit(texts, np.arange(4) == wanted)


def test_a_retrained_model_is_another_job(write):
    def keeping(model):
        return lambda row: model.predict([row["markdown"]]) is not None

    model = trained(0)
    assert write(filter=keeping(model)).documents == 12
    model.predict(["it has been used"])
    assert write(filter=keeping(model)).documents == write(filter=keeping(trained(0))).documents == 12
    with pytest.raises(cc.UsageError, match="filter was"):
        write(filter=keeping(trained(1)))
    assert describe_function(keeping(pickle.loads(pickle.dumps(model)))) == describe_function(keeping(model))


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ({"transform": lambda frame: frame.head(0)}, "must return all the rows"),
        ({"transform": lambda frame: None}, "returned NoneType"),
        ({"transform": lambda frame: frame.assign(rank=1)}, "needs another name"),
        ({"transform": lambda frame: frame, "where": "scor > 1"}, "name 'scor' is not defined"),
    ],
)
def test_a_step_that_always_breaks_fails_the_run_and_may_be_corrected(write, broken, message):
    with pytest.raises(cc.CcrawlError, match=f"failed on 12 pages.*{message}"):
        write(**broken)
    corrected = {"where": "html_length > 1"} if "where" in broken else {"transform": lambda frame: frame}
    assert write(**{**broken, **corrected}).documents == 12


@pytest.mark.parametrize("where", ["scor > 1", "html_length >", "html_length + 1", "@os"])
def test_a_wrong_where_is_refused_before_any_work(write, tmp_path, where):
    with pytest.raises(cc.UsageError, match="where"):
        write(where=where)
    assert not (tmp_path / "out").exists()


def test_a_frame_becomes_a_dataset_that_continues_its_parents_card(pages, tmp_path):
    cc.curate(pages, tmp_path / "masked", mask_pii=True, **PLAIN)
    frame = cc.read_dataset(tmp_path / "masked")
    frame = frame[frame["title"] != "Page 0"].assign(score=0.5, markdown=frame["markdown"] + " More.")
    for given, out in ((frame, tmp_path / "a"), (frame.compute().set_index("url"), tmp_path / "b")):
        report = cc.write_dataset(given, out, parent=tmp_path / "masked", title="Mine")
        assert (report.locations, report.documents) == (11, 11) and len(cc.read_dataset(out)) == 11
        assert all(row["simhash"] == simhash(row["markdown"]) and row["score"] == 0.5 for row in rows(out))
        card = (out / "README.md").read_text()
        assert (
            "addresses in the text are masked" in card and "a list of locations" in card and "# Mine" in card
        )
    assert rows(tmp_path / "a") == rows(tmp_path / "b") and not (tmp_path / "a/.state/tmp").exists()
    assert cc.write_dataset(frame, tmp_path / "a", parent=tmp_path / "masked").complete
    with pytest.raises(cc.UsageError, match="belongs to another job"):
        cc.write_dataset(frame.assign(markdown="other"), tmp_path / "a")
    with pytest.raises(cc.UsageError, match="no column markdown"):
        cc.write_dataset(frame[["url"]], tmp_path / "c")


@pytest.mark.parametrize("call", [cc.curate, cc.dump, cc.inspect, lambda frame, out: cc.read_dataset(frame)])
def test_a_frame_is_no_path(pages, tmp_path, call):
    with pytest.raises(cc.UsageError, match=r"cc\.write_dataset"):
        call(cc.read_dataset(pages), tmp_path / "out")


def test_parquet_as_dask_writes_it_opens_everywhere(pages, tmp_path):
    frame = cc.read_dataset(pages).compute().assign(group=[7, 10] * 6)
    dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path / "in", partition_on=["language", "group"])
    cc.curate(tmp_path / "in", tmp_path / "out", lang="eng", **PLAIN)
    for found in (cc.read_dataset(tmp_path / name).compute() for name in ("in", "out")):
        assert "__null_dask_index__" not in found and set(found["language"]) == {"eng"}
        assert dict(zip(found["url"], found["group"], strict=True)) == dict(
            zip(frame["url"], frame["group"], strict=True)
        )
    assert json.loads(run("inspect", tmp_path / "in").text)["documents"] == 12


READERS = {
    "joined in C": 'pq.read_table(os.path.join(ROOT, "w.parquet"))["n"][0].as_py()',
    "database": 'sqlite3.connect(ROOT + "/" + "w.db".lower()).execute("SELECT n FROM t").fetchone()[0]',
}


@pytest.mark.parametrize("reader", READERS)
def test_a_file_that_a_library_opens_may_not_change_but_a_cache_may(write, tmp_path, reader):
    def save(n):
        pd.DataFrame({"n": [n]}).to_parquet(tmp_path / "w.parquet")
        with contextlib.closing(sqlite3.connect(tmp_path / "w.db")) as database:
            pd.DataFrame({"n": [n]}).to_sql("t", database, if_exists="replace")

    (tmp_path / "mine.py").write_text(f"""
import os, sqlite3, pyarrow.parquet as pq
ROOT = {str(tmp_path)!r}
def mark(frame):
    sqlite3.connect(ROOT + "/cache.db").execute(f"CREATE TABLE t{{os.urandom(8).hex()}} (n)")
    return frame.assign(n={READERS[reader]})
""")
    save(1)
    options = {"transform": f"{tmp_path}/mine.py:mark", "batch_size": 1}
    assert write(**options).documents == write(**options).documents > 0
    save(2)
    with pytest.raises(cc.UsageError, match=r"w\.(db|parquet) has changed"):
        write(**options)


def test_every_named_level_of_an_index_is_a_column(pages, tmp_path):
    cc.write_dataset(cc.read_dataset(pages).compute().set_index(["host", "title"]), tmp_path / "indexed")
    assert {"host", "title"} <= set(cc.read_dataset(tmp_path / "indexed").columns)
