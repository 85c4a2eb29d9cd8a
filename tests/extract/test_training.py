import gzip
import json
from dataclasses import replace

import numpy as np
import pytest

from ccrawl_dask.extract.html.tree import parse
from ccrawl_dask.extract.model.content import extract
from ccrawl_dask.extract.model.network import Operations, graph_of, logits
from ccrawl_dask.extract.model.weights import load_model
from training.batches import join_graphs
from training.examples import examples_of
from training.fit import Settings, fit
from training.labels import from_text, words
from training.pages import LabelledPage, read_pages, site_of
from training.scores import word_f1
from training.tape import Tape

SETTINGS = Settings(teachers=1, epochs=12, batch=2, min_sites=2, rate=0.02)


def labelled(number):
    texts = [f"paragraph {n} of page {number} has these words" for n in range(6)]
    classes = ["wheat", "chaff"] * 3 if number % 2 else ["chaff", "wheat"] * 3
    blocks = [f"<p class={name}>{text}</p>" for name, text in zip(classes, texts, strict=True)]
    html = f"<div>{''.join(blocks[:2])}</div><div>{''.join(blocks[2:])}</div>"
    wanted = [text for name, text in zip(classes, texts, strict=True) if name == "wheat"]
    return LabelledPage("", f"site{number}.example", "listing", html, "\n\n".join(wanted), (), ())


@pytest.fixture(scope="module")
def examples():
    return [
        [
            replace(example, targets=np.array([1, 0] * 3 if number % 2 else [0, 1] * 3, np.float32))
            for example in examples_of(labelled(number))
        ]
        for number in range(8)
    ]


def test_training_learns_and_repeats_itself(examples, tmp_path):
    for name in ("first.npz", "second.npz"):
        fit(examples, SETTINGS).save(tmp_path / name)
    assert (tmp_path / "first.npz").read_bytes() == (tmp_path / "second.npz").read_bytes()
    page, model = labelled(9), load_model(tmp_path / "first.npz")
    regions = examples_of(page)[0]
    odds = logits(
        Operations(model.weights),
        graph_of(regions.regions, regions.sizes, model.vocabulary),
        regions.numbers,
    )
    assert (odds[:, 0] > 0).tolist() == [True, False] * 3
    assert "paragraph 0" in extract(parse(page.html.encode()), "", True, False, model)[0]


def test_gradients_match_finite_differences(examples):
    model, example = fit(examples, replace(SETTINGS, epochs=1)), examples[0][0]
    graph = graph_of(example.regions, example.sizes, model.vocabulary)
    random = np.random.default_rng(0)
    gradients = {name: np.zeros_like(array) for name, array in model.weights.items()}
    tape = Tape(model.weights, gradients, random, np.ones(len(graph.words), np.float32), dropout=0)
    pull = random.normal(size=(6, 1)).astype(np.float32)
    tape.backward(logits(tape, graph, example.numbers), pull)
    for name, gradient in gradients.items():
        size = np.linalg.norm(gradient)
        ahead, behind = (
            logits(
                Operations({**model.weights, name: model.weights[name] + step * gradient / size}),
                graph,
                example.numbers,
            )
            for step in (0.001, -0.001)
        )
        assert ((ahead - behind) * pull).sum() / 0.002 == pytest.approx(size, rel=0.05), name


def test_a_short_line_is_content_only_beside_content():
    blocks = [
        "News",
        "Shop",
        "Help",
        "Jobs",
        "Maps",
        "News",
        "The bridge opened on Monday at noon",
        "Share this",
    ]
    targets = from_text(list(map(words, blocks)), "News\nThe bridge opened on Monday at noon")
    assert targets.tolist() == [0, 0, 0, 0, 0, 1, 1, 0]


def test_subdomains_are_one_site():
    assert (
        site_of("https://news.paper.co.uk/a")
        == site_of("http://www.paper.co.uk")
        != site_of("http://b.co.uk")
    )


def test_scores_ignore_markdown():
    assert word_f1("# A [b](http://x/y) ![c](z) d\\_e f", "a b d_e g") == 0.75


def test_each_chinese_or_japanese_character_is_a_token():
    assert word_f1("大桥ok", "大门 ok") == pytest.approx(2 / 3)


def test_pages_in_a_batch_do_not_affect_each_other(examples):
    model = load_model()
    story = "<h1>News</h1>" + "<div class=post><p>The bridge opened on Monday.<p>It is long.</div>" * 3
    batch = [examples[0][0], examples_of(replace(labelled(1), html=story))[0], examples[1][0]]
    graphs = [graph_of(example.regions, example.sizes, model.vocabulary) for example in batch]
    operations = Operations(model.weights)
    apart = [logits(operations, graph, example.numbers) for graph, example in zip(graphs, batch, strict=True)]
    together = logits(operations, join_graphs(graphs), np.concatenate([example.numbers for example in batch]))
    assert together == pytest.approx(np.concatenate(apart), abs=1e-3)


def test_a_site_is_in_one_fold_under_all_its_hosts(tmp_path):
    canonical = "<link rel=canonical href=https://www.paper.example/a>"
    files = {
        "extraction/old-0": [("https://paper.example/b", ""), ("https://other.example/", "")],
        "extraction-2/news-2023": [
            ("https://mirror.example/a", canonical),
            ("https://mirror.example/c", ""),
            ("", canonical),
            ("https://web.archive.org/web/2020/http://paper.example/d", ""),
        ],
        "extraction-scoring/unseen": [("https://unseen.example/", "")],
    }
    for name, pages in files.items():
        path = tmp_path / f"{name}.jsonl.gz"
        path.parent.mkdir()
        lines = [json.dumps({"id": n, "url": url, "html": html}) for n, (url, html) in enumerate(pages)]
        path.write_bytes(gzip.compress("\n".join(lines).encode()))
    pages = read_pages(tmp_path)
    assert [page.source for page in pages] == ["old"] * 2 + ["news-2023"] * 4
    assert [page.site == pages[0].site for page in pages] == [True, False, True, True, True, True]
