from dataclasses import replace

import numpy as np
import pytest

from ccrawl_dask.extract.model.content import extract
from ccrawl_dask.extract.model.network import Operations, graph_of, logits
from ccrawl_dask.extract.model.weights import load_model
from training.examples import examples_of
from training.fit import Recipe, fit
from training.labels import from_text, words
from training.pages import LabelledPage, site_of
from training.scores import word_f1
from training.tape import Tape

RECIPE = Recipe(epochs=12, batch=1, min_sites=2, rate=0.02)


def labelled(number):
    texts = [f"paragraph {n} of page {number} has these words" for n in range(6)]
    classes = ["wheat", "chaff"] * 3 if number % 2 else ["chaff", "wheat"] * 3
    blocks = [f"<p class={name}>{text}</p>" for name, text in zip(classes, texts, strict=True)]
    html = f"<div>{''.join(blocks[:2])}</div><div>{''.join(blocks[2:])}</div>"
    wanted = [text for name, text in zip(classes, texts, strict=True) if name == "wheat"]
    return LabelledPage("", f"site{number}.example", "listing", html, "\n\n".join(wanted), (), ())


@pytest.fixture(scope="module")
def examples():
    pages = [labelled(number) for number in range(8)]
    return [
        replace(example, targets=np.array([1, 0] * 3 if number % 2 else [0, 1] * 3, np.float32))
        for number, page in enumerate(pages)
        for example in examples_of(page)
    ]


def test_training_learns_and_repeats_itself(examples, tmp_path):
    for name in ("first.npz", "second.npz"):
        fit(examples, RECIPE).save(tmp_path / name)
    assert (tmp_path / "first.npz").read_bytes() == (tmp_path / "second.npz").read_bytes()
    page, model = labelled(9), load_model(tmp_path / "first.npz")
    regions = next(examples_of(page))
    odds = logits(
        Operations(model.weights),
        graph_of(regions.regions, regions.sizes, model.vocabulary),
        regions.numbers[0],
    )
    assert (odds[:, 0] > 0).tolist() == [True, False] * 3
    assert "paragraph 0" in extract(page.html.encode(), "", True, False, model)[0]


def test_gradients_match_finite_differences(examples):
    model, example = fit(examples, replace(RECIPE, epochs=1)), examples[0]
    graph = graph_of(example.regions, example.sizes, model.vocabulary)
    random = np.random.default_rng(0)
    gradients = {name: np.zeros_like(array) for name, array in model.weights.items()}
    tape = Tape(model.weights, gradients, {}, random, word_dropout=0, dropout=0)
    pull = random.normal(size=(6, 1)).astype(np.float32)
    tape.backward(logits(tape, graph, example.numbers[0]), pull)
    for name, gradient in gradients.items():
        size = np.linalg.norm(gradient)
        ahead, behind = (
            logits(
                Operations({**model.weights, name: model.weights[name] + step * gradient / size}),
                graph,
                example.numbers[0],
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
