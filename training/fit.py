"""Fitting the network. Everything learned, the vocabulary and the scaling too, comes from the given pages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ccrawl_dask.extract.model.measures import Floats
from ccrawl_dask.extract.model.network import ROUNDS, graph_of, logits
from ccrawl_dask.extract.model.stems import Stems
from ccrawl_dask.extract.model.weights import Model
from training.examples import Example
from training.pages import SNIPPETS
from training.tape import Tape

# Over half the pages are articles, and products are the fewest and the hardest.
_KIND_WEIGHTS = {"article": 1.0, "product": 2.0}


@dataclass(frozen=True)
class Recipe:
    """The network's sizes, and how it is trained."""

    epochs: int = 7
    batch: int = 8
    rate: float = 0.006
    decay: float = 0.1
    min_sites: int = 15  # a markup word that fewer sites use says more about the site than about the block
    word_dropout: float = 0.2
    foreign: float = 0.05  # the share of passes that lose most words, like a site in another language
    dropout: float = 0.1
    unspaced: float = 0.25  # the share of passes that see the page in an unspaced script
    passage_weight: float = 0.12  # of one labelled passage, against a page with a reference text
    evenness: float = 0.3  # the weight of counting every block alike, whatever its length
    word_width: int = 16
    region_width: int = 32
    block_width: int = 48
    message_width: int = 12
    seed: int = 0


def fit(examples: Sequence[Example], recipe: Recipe) -> Model:
    """Train by AdamW and give the average of the later steps. The same input gives the same model."""
    random = np.random.default_rng(recipe.seed)
    vocabulary = _vocabulary(examples, recipe.min_sites)
    graphs = [graph_of(example.regions, example.sizes, vocabulary) for example in examples]
    matrices: list[dict] = [{} for _ in examples]
    sample = np.concatenate([example.numbers[0][::7] for example in examples])
    centre, spread = sample.mean(axis=0), sample.std(axis=0) + np.float32(0.1)

    shapes = layer_shapes(recipe, len(vocabulary), len(centre))
    flat, slope, first, second, average = np.zeros((5, sum(map(np.prod, shapes.values()))), np.float32)
    weights, gradients = _views(flat, shapes), _views(slope, shapes)
    for name, array in weights.items():
        if array.ndim == 2:
            array[:] = random.normal(0, 0.02 if name == "words" else 0.7 / len(array) ** 0.5, array.shape)

    order = np.concatenate([random.permutation(len(examples)) for _ in range(recipe.epochs)])
    steps = -(-len(order) // recipe.batch)
    averaged = 0
    for step in range(1, steps + 1):
        slope[:] = 0
        for number in order[(step - 1) * recipe.batch : step * recipe.batch]:
            example = examples[number]
            word_dropout = 0.7 if random.random() < recipe.foreign else recipe.word_dropout
            tape = Tape(weights, gradients, matrices[number], random, word_dropout, recipe.dropout)
            numbers = example.numbers[int(random.random() < recipe.unspaced)]
            odds = logits(tape, graphs[number], (numbers - centre) / spread)
            tape.backward(odds, _loss_gradient(example, odds.value[:, 0], recipe)[:, None])
        slope /= max(1.0, float(np.linalg.norm(slope)) / recipe.batch**0.5)
        first += 0.1 * (slope - first)
        second += 0.005 * (slope * slope - second)
        rate = recipe.rate * min(step / 50, 1.2 - step / steps, 1)
        flat *= 1 - rate * recipe.decay
        flat -= rate * first / (np.sqrt(second / (1 - 0.995**step)) + 1e-4)
        if step > 0.6 * steps:
            averaged += 1
            average += (flat - average) / averaged

    final = _views(average, shapes)
    # The scaling of the numbers folds into the first layer.
    final["region"][: len(centre)] /= spread[:, None]
    final["region_bias"] -= centre @ final["region"][: len(centre)]
    return Model(vocabulary, final)


def layer_shapes(recipe: Recipe, words: int, numbers: int) -> dict[str, tuple[int, ...]]:
    """The shape of every array of weights."""
    layers = {
        "region": (numbers + recipe.word_width, recipe.region_width),
        "enclosing": (recipe.region_width, recipe.word_width),
        "block": (4 * recipe.region_width + recipe.word_width, recipe.block_width),
        "out": (recipe.block_width, 1),
    }
    for number in range(ROUNDS):
        layers[f"message{number}"] = recipe.block_width, recipe.message_width
        layers[f"round{number}"] = recipe.block_width + 8 * recipe.message_width, recipe.block_width
    biases = {f"{name}_bias": shape[1:] for name, shape in layers.items()}
    return {"words": (words + 1, recipe.word_width), **layers, **biases}


def _views(flat: Floats, shapes: dict[str, tuple[int, ...]]) -> dict[str, Floats]:
    pieces = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes.values()])[:-1])
    return {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}


def _vocabulary(examples: Sequence[Example], min_sites: int) -> Stems:
    uses = {(word, example.site) for example in examples for word in example.regions.words.tolist()}
    sites = Counter(word for word, _ in uses)
    return np.array(sorted(word for word, count in sites.items() if count >= min_sites), np.uint64)


def _loss_gradient(example: Example, odds: Floats, recipe: Recipe) -> Floats:
    """Cross-entropy, less the page's expected word F1 where there is a reference text."""
    chances = (1 + np.tanh(odds / 2)) / 2
    errors, votes = chances - example.targets, example.votes
    if example.kind == SNIPPETS:
        return recipe.passage_weight * votes * errors
    total = float(votes @ chances) + example.reference_words + 1
    f1 = 2 * float(votes * example.targets @ chances) / total
    f1_slope = votes * (2 * example.targets - f1) / total * chances * (1 - chances)
    # By words, as the score counts; and a little by blocks, since bylines and captions are short.
    by_words = votes / (0.5 * float(votes.sum()) + example.reference_words + 1)
    by_blocks = recipe.evenness / len(votes)
    gradient = (by_words + by_blocks) * errors - f1_slope
    return (_KIND_WEIGHTS.get(example.kind, 1.3) * gradient).astype(np.float32)
