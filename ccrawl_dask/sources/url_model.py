"""Which pages are worth a request, judged by their URLs and by what became of the pages that were fetched.

A logistic regression on a URL's host, folders and words gives each page its chance to be kept. That alone would never
find a rich site that it knows nothing about. So a page of a large host or folder in which nothing was kept yet is also
worth what its success would reveal: the other pages there.
"""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.schema import text_hashes
from ccrawl_dask.text.words import mix, words_in_groups

# `host` and `folder` are hashes, and `features` are places among the model's weights.
URL_KEYS = pa.schema({"host": pa.int64(), "folder": pa.int64(), "features": pa.large_list(pa.int32())})
_WEIGHTS = 1 << 22
_MOST_CHARACTERS, _MOST_WORDS = 400, 24
# Until a page is kept, the chance is as if one had been kept among this many more.
_PAGES_ASSUMED = 50
# A folder in which more than this share was kept is on the subject.
_LEAST_RICH_SHARE = 0.2
_PARTS = (
    r"(?s)^(?:[^:/?#]*://)?(?:[^/?#]*@)?(?:www\.)?(?P<host>\[[^\]/]*\]|[^/?#:]*)[^/?#]*"
    r"(?P<path>(?P<first>/[^/?#]*/)?(?P<second>[^/?#]*/)?[^#]*)"
)
# The share that is wanted of a host or folder that is on the subject.
_RICH_SHARE = 0.6
# Each page that was not kept leaves a host or folder this much of its chance to be rich.
_AFTER_A_MISS = 0.5
# For each page that was kept in a folder, this many more are taken in one round before the chance is doubted.
_FOR_EACH_HIT = 6


def url_keys(urls: pa.ChunkedArray) -> pa.Table:
    """One row of `URL_KEYS` for each URL."""
    parts = pc.extract_regex(
        pc.utf8_lower(pc.utf8_slice_codeunits(pc.fill_null(urls, ""), 0, _MOST_CHARACTERS)).combine_chunks(),
        _PARTS,
    )
    host, path, first, second = (pc.struct_field(parts, name) for name in ("host", "path", "first", "second"))
    # A folder that is a number, such as a year, says nothing, and the next one takes its place.
    first, second = (pc.replace_substring_regex(one, r"^/?[0-9]*/$", "") for one in (first, second))
    hosts, firsts, seconds = map(text_hashes, (host, first, second))
    is_plain = pc.equal(first, "").to_numpy(zero_copy_only=False)
    folders = mix(hosts + np.where(is_plain, seconds, firsts))
    domains = text_hashes(pc.replace_substring_regex(host, r"^.*\.([^.]{4,}\.[^.]+)$", r"\1"))
    endings = text_hashes(pc.replace_substring_regex(host, r"^.*\.", "."))
    # A site's own domain would only count its host twice.
    fixed = [hosts, folders, mix(folders + seconds), np.where(domains == hosts, endings, domains), endings]
    rows, hashes = [np.repeat(np.arange(len(urls)), len(fixed))], [np.stack(fixed, 1).ravel()]
    texts = pc.replace_substring_regex(
        pc.binary_join_element_wise(host, path, pa.scalar(" ", host.type)), r"[0-9]+", " "
    )
    for start, words in words_in_groups(map(unquote, texts.to_pylist())):
        row = np.repeat(np.arange(len(words.counts)), words.counts)
        is_early = np.arange(len(row)) - (np.cumsum(words.counts) - words.counts)[row] < _MOST_WORDS
        rows.append(start + row[is_early])
        hashes.append(words.hashes[is_early])
    pairs = np.sort(np.concatenate(rows) * _WEIGHTS + (np.concatenate(hashes) % _WEIGHTS).astype(np.int64))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # five times as fast as np.unique
    offsets = np.searchsorted(pairs, np.arange(len(urls) + 1) * _WEIGHTS)
    features = pa.LargeListArray.from_arrays(offsets, (pairs % _WEIGHTS).astype(np.int32))
    return pa.table([hosts.view(np.int64), folders.view(np.int64), features], schema=URL_KEYS)


@dataclass(frozen=True)
class Tally:
    """For each host, or each folder, how many of its pages were fetched and how many were kept."""

    keys: np.ndarray
    fetched: np.ndarray
    kept: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, is_kept: np.ndarray) -> Tally:
        distinct, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(distinct, counts, np.bincount(places, is_kept, len(distinct)))

    def look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(self.keys):
            return np.zeros(len(keys)), np.zeros(len(keys))
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        is_known = self.keys[places] == keys
        return self.fetched[places] * is_known, self.kept[places] * is_known


@dataclass(frozen=True)
class UrlModel:
    # The features that have a weight, and their weights.
    features: np.ndarray
    weights: np.ndarray
    intercept: float
    hosts: Tally
    folders: Tally

    @classmethod
    def learned(cls, fetched: pa.Table, kept: pa.Table, others: pa.Table) -> UrlModel:
        """From the `host`, `folder` and `kept` of all fetched pages, and the `features` of a sample of each side."""
        from scipy.sparse import csr_matrix
        from sklearn.linear_model import LogisticRegression

        is_kept = fetched["kept"].to_numpy()
        hosts, folders = (Tally.of(fetched[name].to_numpy(), is_kept) for name in ("host", "folder"))
        if not (len(kept) and len(others)):
            return cls(
                np.zeros(0, np.int32), np.zeros(0), -np.log(len(fetched) + _PAGES_ASSUMED), hosts, folders
            )
        samples = kept, others
        lists = pa.chunked_array(
            [chunk for one in samples for chunk in one["features"].chunks]
        ).combine_chunks()
        features, columns = np.unique(lists.flatten().to_numpy(), return_inverse=True)
        matrix = csr_matrix((np.ones(len(columns)), columns, lists.offsets.to_numpy()))
        sizes = list(map(len, samples))
        # Each example stands for the pages of its side that are not in the sample.
        shares = np.repeat(np.maximum(1, np.array([is_kept.sum(), (~is_kept).sum()]) / sizes), sizes)
        model = LogisticRegression(C=1.0, solver="liblinear", intercept_scaling=10, random_state=0)
        model.fit(matrix, np.repeat([1, 0], sizes), shares)
        return cls(features, model.coef_[0], float(model.intercept_[0]), hosts, folders)

    def chances(self, pages: pa.Table) -> np.ndarray:
        """The probability that each page would be kept."""
        weights, lists = np.zeros(_WEIGHTS, np.float32), pages["features"].combine_chunks()
        weights[self.features] = self.weights
        offsets = lists.offsets.to_numpy()
        sums = np.add.reduceat(
            weights[lists.flatten().to_numpy()], offsets[:-1] - offsets[0], dtype=np.float64
        )
        return 1 / (1 + np.exp(-self.intercept - sums))

    def worth(self, pages: pa.Table, chances: np.ndarray) -> np.ndarray:
        """For each page, the wanted pages that a request for it is expected to bring for each request that follows.

        `pages` has `URL_KEYS` and a random `lot`.
        """
        worth, lots = chances, pages["lot"].to_numpy()
        for name, tally in (("folder", self.folders), ("host", self.hosts)):
            keys = pages[name].to_numpy()
            fetched, kept = tally.look_up(keys)
            # A page's turn is the number of pages of its group that this round would take before it.
            turns, sizes = _turns(keys, -worth, lots)
            if name == "folder":
                worth = chances * np.minimum(1, (1 + _FOR_EACH_HIT * kept) / (1 + turns)) ** 0.5
            chance = chances * _AFTER_A_MISS ** np.minimum(fetched + turns, 60)
            probe = chance * (1 + (sizes - 1) * _RICH_SHARE) / (1 + chance * (sizes - 1))
            worth = np.maximum(worth, np.where(kept == 0, probe, 0))
        return worth

    def stray_share(self, fetched: pa.Table) -> float:
        """The share that was kept of these pages, outside the folders that their other pages show to be rich."""
        is_kept = fetched["kept"].to_numpy()
        tried, kept = self.folders.look_up(fetched["folder"].to_numpy())
        is_poor = kept - is_kept <= _LEAST_RICH_SHARE * (tried - 1)
        return float((is_kept[is_poor].sum() + 0.5) / (is_poor.sum() + 1))

    def wanted_among(self, pages: pa.Table, stray_share: float) -> float:
        """About how many of these pages would be kept.

        The sum of the model's chances is several times too high, because it learned from the likeliest pages.
        """
        tried, kept = self.folders.look_up(pages["folder"].to_numpy())
        is_rich = (kept > _LEAST_RICH_SHARE * tried) & (kept > 1)
        return float(np.where(is_rich, kept / (tried + 1), stray_share).sum())


def _turns(groups: np.ndarray, *order_by: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place in its group, and the size of that group."""
    order = np.lexsort([*order_by[::-1], groups])
    _, starts, places, sizes = np.unique(
        groups[order], return_index=True, return_inverse=True, return_counts=True
    )
    inverse = np.argsort(order)
    return (np.arange(len(order)) - starts[places])[inverse], sizes[places][inverse]
