"""Fitting the model, scoring each example while it is held back, and finding the words that weigh most."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.utils.class_weight import compute_sample_weight

from ccrawl_dask.stages.score.features import FEATURES, counted_features, named_features
from ccrawl_dask.stages.score.linear import LinearModel, tf_idf

log = logging.getLogger("ccrawl_dask")

FOLDS = 5
# This and the square root of the IDF did best in cross-validation on quality and genre in three languages.
_INVERSE_PENALTY = 30
_WORDS_SHOWN, _CANDIDATES = 20, 400


class Examples:
    """Labelled texts as a matrix, which has a column only for the features that some text has."""

    def __init__(self, texts: Sequence[str], labels: np.ndarray) -> None:
        self.labels, documents, ends = labels, np.zeros(FEATURES, np.int32), [0]
        for features, _ in map(counted_features, texts):
            documents[features] += 1
            ends.append(ends[-1] + len(features))
        self.idf = np.sqrt(1 + np.log((1 + len(texts)) / (1 + documents))).astype(np.float32)
        self.features, column_of = np.flatnonzero(documents), np.cumsum(documents > 0) - 1
        # The features are counted a second time, because keeping them would double the memory.
        columns, values = np.empty(ends[-1], np.int32), np.empty(ends[-1])
        for (start, end), (features, counts) in zip(
            pairwise(ends), map(counted_features, texts), strict=True
        ):
            columns[start:end], values[start:end] = column_of[features], tf_idf(counts, self.idf[features])
        self.matrix = csr_matrix((values, columns, ends), (len(texts), len(self.features)))

    def model(self) -> LinearModel:
        regression, weights = self._fitted(np.arange(len(self.labels))), np.zeros(FEATURES, np.float32)
        weights[self.features] = regression.coef_[0]
        return LinearModel(self.idf, weights, float(np.float32(regression.intercept_[0])))

    def held_back_scores(self, folds: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        scores = np.zeros(len(self.labels))
        for learnt, held_back in folds:
            scores[held_back] = self._fitted(learnt).predict_proba(self.matrix)[held_back, 1]
        return scores

    def _fitted(self, rows: np.ndarray) -> LogisticRegression:
        """Both sides weigh the same, whatever their sizes. Other rows weigh nothing, which saves a copy."""
        weights = np.zeros(len(self.labels))
        weights[rows] = compute_sample_weight("balanced", self.labels[rows])
        regression = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-5, max_iter=1000)
        return regression.fit(self.matrix, self.labels, weights)


def folds_of(hosts: Sequence[str], labels: np.ndarray) -> tuple[list[tuple[np.ndarray, np.ndarray]], bool]:
    """The rows to learn from and to hold back in each round, and whether every host is held back as a whole.

    A model that knows a site's other pages would look better than it is on new sites.
    """
    alone = np.array([f"/{row}" for row in range(len(hosts))], object)
    by_host = np.array([host or own for host, own in zip(hosts, alone, strict=True)], object)
    groups = by_host.copy()
    for name, side in (("positives", labels), ("negatives", ~labels)):
        [(_, largest)] = Counter(by_host[side]).most_common(1)
        if len(set(by_host[side])) < FOLDS or 2 * largest > side.sum():
            log.warning(
                "most %s come from very few hosts, so the figures may be too good for other sites", name
            )
            groups[side] = alone[side]
    folds = list(StratifiedGroupKFold(FOLDS).split(labels, labels, groups))
    return folds, any(hosts) and bool((groups == by_host).all())


def weightiest_words(model: LinearModel, texts: Sequence[str]) -> list[list[str]]:
    """The words and pairs that raise a score most, and those that lower it most."""
    order = np.argsort(model.weights * model.idf, kind="stable")
    ends, is_wanted = (order[::-1][:_CANDIDATES], order[:_CANDIDATES]), np.zeros(FEATURES, bool)
    is_wanted[np.concatenate(ends)] = True
    # Several words may share a feature. It is named after the most common.
    names: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for text in texts:
        for feature, name in named_features(text, is_wanted).items():
            names[feature][name] += 1
    found = [
        [names[one].most_common(1)[0][0] for one in features if sign * model.weights[one] > 0]
        for sign, features in zip((1, -1), ends, strict=True)
    ]
    return [list(filter(None, words))[:_WORDS_SHOWN] for words in found]
