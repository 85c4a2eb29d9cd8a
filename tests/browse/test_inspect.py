import json
import shutil
from collections import Counter
from html.parser import HTMLParser

import pytest

import ccrawl_dask as cc
from ccrawl_dask.browse import survey
from ccrawl_dask.browse.inspection import length_bands, median
from tests.archives import rows
from tests.browse.test_dump import STORED
from tests.commands import run
from tests.curation.test_curate import dataset, doc, text

FORMAT_2 = STORED.with_name("format-2")
MARKUP = '</div><script>alert(1)</script><img src="http://127.0.0.1:9/x"> ![a](http://127.0.0.1:9/y) \x1b[2J'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, shared_cluster):
    root, short = tmp_path_factory.mktemp("inspect"), text(1)[:1200]
    first = [
        *(doc(f"a.example/junk/{n}", f"Soon {n}: ann@post.org") for n in range(9)),
        doc("a.example/old", f"Yesterday {short}"),
        doc("a.example/no", f"Private {text(2)}", opt_out="noai"),
        doc("b.example/had", text(5)),
    ]
    second = [
        doc("a.example/new", text(7), title=""),
        doc("a.example/new", f"Today {short}", crawl_date="2025-03-01", title="Newer"),
        doc('<b>"\x1b/<i>', f"{MARKUP} {text(3)}", title=MARKUP),
        doc("a.example/junk/9", "Soon 9: ann@post.org"),
    ]
    source, earlier = dataset(root / "in", first, second), dataset(root / "had", [doc("c.example/", text(5))])
    with shared_cluster.get_client():
        cc.curate(source, root / "out", mask_pii=True, against=earlier)
    shutil.rmtree(source)
    return root / "out"


def test_the_figures_are_those_of_the_rows():
    source = STORED / "finished"
    result, documents = run("inspect", source), rows(source)
    [figures], report = result.rows, json.loads((source / "report.json").read_text())
    for name in ("locations", "documents", "skipped", "languages"):
        assert figures[name] == report[name]
    assert figures["words"] == sum(len(row["markdown"].split()) for row in documents)
    assert figures["top_hosts"] == Counter(row["host"] for row in documents)
    assert figures["crawled"] == Counter(row["crawl_date"][:7] for row in documents)
    assert f"Where the {report['locations']} locations went" in result.errors
    assert run("inspect", STORED / "half").code == 2


def test_removed_documents_are_shown_masked_and_beside_their_survivors_without_the_input(corpus):
    found = cc.inspect(corpus)
    assert found.rules == {
        "quality:min_text_length": 10,
        "duplicate_text": 1,
        "near_duplicate": 1,
        "opt_out": 1,
    }
    assert (
        found.skipped["quality"] == 10 and len(junk := found.removed_samples["quality:min_text_length"]) == 4
    )
    assert [one.text for one in junk] == [f"Soon {one.url[-1]}: email@example.com" for one in junk]
    [near], [had] = found.removed_samples["near_duplicate"], found.removed_samples["duplicate_text"]
    assert near.text.startswith("Yesterday") and near.survivor.title == "Newer"
    assert (had.duplicate_of, had.survivor) == ("https://c.example/", None)
    assert "<mark>Yesterday</mark>" in found._repr_html_() and "<mark>Today</mark>" in found._repr_html_()


def test_a_pages_text_stays_text_and_the_page_replaces_only_its_like(corpus, tmp_path):
    for _ in range(2):
        result = run("inspect", corpus, "--html", tmp_path / "a.html")
        assert result.code == 0 and "\x1b" not in result.errors
    page = Page((tmp_path / "a.html").read_text())
    assert page.tags <= {
        "html",
        "head",
        "meta",
        "title",
        "body",
        "div",
        "span",
        "details",
        "summary",
        "b",
        "mark",
    }
    assert not page.attributes & {"src", "href"} and page.text.count(MARKUP[:-4]) == 2
    (tmp_path / "mine.html").write_text("<p>mine")
    for path in (tmp_path / "mine.html", corpus / "README.md", corpus / "data/a.html", tmp_path):
        assert run("inspect", corpus, "--html", path).code == 2
    assert (tmp_path / "mine.html").read_text() == "<p>mine"


def test_a_pushed_copy_has_no_removed_text_and_damage_is_refused(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy", ignore=shutil.ignore_patterns(".state"))
    found = cc.inspect(copy)
    assert [(one.url, one.text) for one in found.removed_samples["opt_out"]] == [
        ("https://a.example/no", None)
    ]
    assert "lacks .state/excerpts" in found._repr_html_()
    (copy / "skipped/part-00001.parquet").unlink()
    with pytest.raises(cc.CcrawlError, match="skipped/ holds 12 rows"):
        cc.inspect(copy)


def test_nobody_is_told_to_delete_a_file_that_no_command_can_rebuild(tmp_path):
    (tmp_path / ".state").mkdir()
    (notes := tmp_path / "notes.parquet").write_text("my own notes")
    with pytest.raises(cc.CcrawlError, match="not a dataset's file") as raised:
        cc.inspect(notes)
    assert "Delete" not in str(raised.value)


@pytest.fixture(params=["inspect", "dump", "curate"])
def refusal(request, tmp_path):
    """What each command that reads a dataset says about a wrong one."""

    def message(path):
        out = [] if request.param == "inspect" else ["--out", tmp_path / "new"]
        result = run(request.param, path, *out)
        assert result.code == 2 and not (tmp_path / "new").exists()
        return result.errors

    return message


@pytest.mark.parametrize("name", ["report.json", "README.md", "records/part-00000.warc.gz"])
def test_a_file_that_is_not_parquet_is_wrong_usage_and_not_damage(refusal, name):
    message = refusal(FORMAT_2 / "finished" / name)
    assert "is not a dataset or a Parquet file" in message and "Delete" not in message


def test_a_folder_of_datasets_is_refused_with_the_name_of_one(refusal):
    assert f"such as {FORMAT_2}/appended\n" in refusal(FORMAT_2)


def test_an_incomplete_dataset_gets_advice_that_fits_every_command(refusal, tmp_path):
    pushed = shutil.copytree(FORMAT_2 / "finished", tmp_path / "copy")
    shutil.rmtree(pushed / ".state")
    (pushed / "report.json").unlink()
    for path in (pushed, FORMAT_2 / "half"):
        assert "is incomplete. Run the command that began it again" in refusal(path)


def test_rare_hosts_are_forgotten_and_the_result_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_HOSTS_COUNTED", 3)
    pages = [doc(f"{n if n % 2 else 'big'}.example/{n}", "one two") for n in range(40)]
    found = cc.inspect(dataset(tmp_path, pages))
    assert (found.skipped, found.hosts, found.top_hosts["big.example"]) == (None, None, 20)
    assert len(found.top_hosts) <= 6 and "at least" in str(found)


def test_lengths_are_banded_without_gaps():
    lengths = {49: 1, 50: 2, 250: 1}
    assert length_bands(lengths) == {"0 to 49": 1, "50 to 99": 2, "100 to 249": 0, "250 to 499": 1}
    assert (median(lengths), length_bands({}), length_bands({10_000: 1})) == (50, {}, {"10,000 or more": 1})
