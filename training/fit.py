"""Fitting the network. Everything learned, the vocabulary and the scaling too, comes from the given pages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ccrawl_dask.extract.model.measures import Floats, Indices
from ccrawl_dask.extract.model.network import ROUNDS, Graph, Operations, graph_of, logits
from ccrawl_dask.extract.model.stems import Stems
from ccrawl_dask.extract.model.weights import Model
from training.batches import join_graphs
from training.examples import Example
from training.pages import SNIPPETS
from training.sites import SITES
from training.tape import Tape

# How often a page is drawn, by its type. Most pages are articles, and the rare types are the hardest.
_DRAWS = {"article": 0.6, SNIPPETS: 0.5, SITES: 0.4, "documentation": 1.0, "forum": 1.6, "service": 1.6}
_DRAWS_OF_OTHERS = 2.2


@dataclass(frozen=True)
class Settings:
    """The network's sizes, and how it is trained."""

    teachers: int = 4
    epochs: int = 12
    batch: int = 8
    rate: float = 0.006
    decay: float = 0.2
    min_sites: int = 15  # a markup word that fewer sites use says more about the site than about the block
    word_dropout: float = 0.35
    foreign: float = 0.1  # the share of passes that lose most words, like a site in another language
    dropout: float = 0.2
    altered: float = 0.35  # the share of passes over an article that see an altered copy of the page
    passage_weight: float = 0.12  # of one labelled passage, against a page with a reference text
    teacher_weight: float = 0.08  # of the teachers' opinion of one block, against one labelled passage
    evenness: float = 0.3  # the weight of counting every block alike, whatever its length
    word_width: int = 16
    region_width: int = 32
    block_width: int = 48
    message_width: int = 12
    seed: int = 0


def fit(pages: Sequence[Sequence[Example]], settings: Settings) -> Model:
    """Train several teachers, then the model on a blend of their predictions and the labels (distillation).

    The model scores about as well as the teachers together, at the cost of one network. The same input gives
    the same model.
    """
    seeds = range(settings.seed + 1, settings.seed + 1 + settings.teachers)
    if teachers := [_train(pages, replace(settings, seed=seed)) for seed in seeds]:
        pages = [[_blended(example, teachers, settings) for example in copies] for copies in pages]
    return _train(pages, settings)


def _blended(example: Example, teachers: Sequence[Model], settings: Settings) -> Example:
    graph = graph_of(example.regions, example.sizes, teachers[0].vocabulary)
    odds = np.array([logits(Operations(each.weights), graph, example.numbers)[:, 0] for each in teachers])
    chances = (1 + np.tanh(odds / 2).mean(axis=0)) / 2
    if example.kind != SNIPPETS:
        return replace(example, targets=(example.targets + chances) / 2)
    # Most blocks of these pages have no label, and get one from the teachers alone.
    votes = example.votes + settings.teacher_weight
    targets = (example.votes * example.targets + settings.teacher_weight * chances) / votes
    return replace(example, targets=targets, votes=votes)


def _train(pages: Sequence[Sequence[Example]], settings: Settings) -> Model:
    """Train one network by AdamW, and return the average of its weights over the later steps."""
    random = np.random.default_rng(settings.seed)
    examples = [example for copies in pages for example in copies]
    vocabulary = _vocabulary([copies[0] for copies in pages if copies], settings.min_sites)
    graphs = [graph_of(example.regions, example.sizes, vocabulary) for example in examples]
    sample = np.concatenate([example.numbers[::7] for example in examples])
    centre, spread = sample.mean(axis=0), sample.std(axis=0) + np.float32(0.1)

    shapes = layer_shapes(settings, len(vocabulary), len(centre))
    flat, slope, first, second, average = np.zeros((5, sum(map(np.prod, shapes.values()))), np.float32)
    weights, gradients = _views(flat, shapes), _views(slope, shapes)
    for name, array in weights.items():
        if array.ndim == 2:
            array[:] = random.normal(0, 0.02 if name == "words" else 0.7 / len(array) ** 0.5, array.shape)

    order = np.concatenate([_epoch(pages, settings, random) for _ in range(settings.epochs)])
    steps = -(-len(order) // settings.batch)
    averaged = 0
    for step in range(1, steps + 1):
        slope[:] = 0
        batch = order[(step - 1) * settings.batch : step * settings.batch]
        kept = np.concatenate([_kept_words(graphs[n], len(vocabulary), settings, random) for n in batch])
        tape = Tape(weights, gradients, random, kept, settings.dropout)
        numbers = np.concatenate([examples[n].numbers for n in batch])
        numbers -= centre
        numbers /= spread
        odds = logits(tape, join_graphs([graphs[n] for n in batch]), numbers)
        by_page = np.split(odds.value[:, 0], np.cumsum([len(examples[n].sizes) for n in batch])[:-1])
        errors = [_loss_gradient(examples[n], own, settings) for n, own in zip(batch, by_page, strict=True)]
        tape.backward(odds, np.concatenate(errors)[:, None])
        slope /= max(1.0, float(np.linalg.norm(slope)) / settings.batch**0.5)
        first += 0.1 * (slope - first)
        second += 0.005 * (slope * slope - second)
        rate = settings.rate * min(step / 50, 1.2 - step / steps, 1)
        flat *= 1 - rate * settings.decay
        flat -= rate * first / (np.sqrt(second / (1 - 0.995**step)) + 1e-4)
        if step > 0.6 * steps:
            averaged += 1
            average += (flat - average) / averaged

    final = _views(average, shapes)
    # The scaling of the numbers folds into the first layer.
    final["region"][: len(centre)] /= spread[:, None]
    final["region_bias"] -= centre @ final["region"][: len(centre)]
    return Model(vocabulary, final)


def _epoch(pages: Sequence[Sequence[Example]], settings: Settings, random: np.random.Generator) -> Indices:
    """The examples of one epoch, in random order. Each is a page as it is, or one of its altered copies."""
    order, first = [], 0
    for copies in filter(None, pages):
        draws = _DRAWS.get(copies[0].kind, _DRAWS_OF_OTHERS)
        for _ in range(int(draws + random.random())):
            altered = len(copies) > 1 and random.random() < settings.altered / max(draws, 1)
            order.append(first + (random.integers(1, len(copies)) if altered else 0))
        first += len(copies)
    return random.permutation(order)


def _kept_words(graph: Graph, words: int, settings: Settings, random: np.random.Generator) -> Floats:
    """Dropout for words. One is dropped from the whole page, as if the site had named things otherwise."""
    dropout = 0.7 if random.random() < settings.foreign else settings.word_dropout
    kept = random.random(words + 1, np.float32) >= dropout
    return kept[graph.words] * np.float32(min(1 / (1 - dropout), 1.25))


def layer_shapes(settings: Settings, words: int, numbers: int) -> dict[str, tuple[int, ...]]:
    """The shape of every array of weights."""
    layers = {
        "region": (numbers + settings.word_width, settings.region_width),
        "enclosing": (settings.region_width, settings.word_width),
        "block": (4 * settings.region_width + settings.word_width, settings.block_width),
        "out": (settings.block_width, 1),
    }
    for number in range(ROUNDS):
        layers[f"message{number}"] = settings.block_width, settings.message_width
        layers[f"round{number}"] = settings.block_width + 9 * settings.message_width, settings.block_width
    biases = {f"{name}_bias": shape[1:] for name, shape in layers.items()}
    return {"words": (words + 1, settings.word_width), **layers, **biases}


def _views(flat: Floats, shapes: dict[str, tuple[int, ...]]) -> dict[str, Floats]:
    pieces = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes.values()])[:-1])
    return {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}


def _vocabulary(examples: Sequence[Example], min_sites: int) -> Stems:
    by_site: dict[str, set[int]] = {}
    for example in examples:
        by_site.setdefault(example.site, set()).update(example.regions.words.tolist())
    sites = Counter(word for words in by_site.values() for word in words)
    return np.array(sorted(word for word, count in sites.items() if count >= min_sites), np.uint64)


def _loss_gradient(example: Example, odds: Floats, settings: Settings) -> Floats:
    """Cross-entropy, less the page's expected word F1 where there is a reference text."""
    chances = (1 + np.tanh(odds / 2)) / 2
    errors, votes = chances - example.targets, example.votes
    if example.kind == SNIPPETS:
        return settings.passage_weight * votes * errors
    total = float(votes @ chances) + example.reference_words + 1
    f1 = 2 * float(votes * example.targets @ chances) / total
    f1_slope = votes * (2 * example.targets - f1) / total * chances * (1 - chances)
    # By words, as the score counts; and a little by blocks, since bylines and captions are short.
    by_words = votes / (0.5 * float(votes.sum()) + example.reference_words + 1)
    by_blocks = settings.evenness / len(votes)
    gradient = (by_words + by_blocks) * errors - f1_slope
    return gradient.astype(np.float32)
