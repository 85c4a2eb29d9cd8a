import itertools
import os
import random
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from ccrawl_dask.compute import engine
from ccrawl_dask.passes.duplicates import components
from ccrawl_dask.passes.duplicates.find import INPUT_SCHEMA, find_duplicates
from ccrawl_dask.passes.duplicates.keys import keys_of, signature_matrix
from ccrawl_dask.passes.scans import Scanner

# For each script, its words and what stands between them.
SCRIPTS = {
    "spaced": ([f"w{n}" for n in range(5000)], " "),
    "chinese": ([chr(0x4E00 + n) for n in range(5000)], ""),
    "thai": ([chr(0x0E01 + n) for n in range(46)], ""),
    "mixed": ([chr(0x4E00 + n) for n in range(2000)] + [f" w{n} " for n in range(2000)], ""),
}
ARTICLE = " ".join(f"word{n}" for n in range(300))


def table_of(documents, mode):
    keys = keys_of([document["text"] for document in documents], mode).to_pylist()
    rows = [
        {
            "part": n // 50,
            "rank": n % 50,
            "url": f"https://a.example/{n}",
            "against": False,
            **document,
            **key,
        }
        for n, (document, key) in enumerate(zip(documents, keys, strict=True))
    ]
    return pa.Table.from_pylist(rows, INPUT_SCHEMA)


def tasks_of(table, count):
    edges = [len(table) * n // count for n in range(count + 1)]
    return [engine.task("rows", table.take, np.arange(a, b)) for a, b in itertools.pairwise(edges)]


def rows_of(stored):
    return [row for table in stored.tables() for row in table.to_pylist()]


def find(documents, mode="near"):
    """The result's rows, by the number of their document."""
    keys = engine.store(tasks_of(table_of(documents, mode), 1), INPUT_SCHEMA)
    return {row["part"] * 50 + row["rank"]: row for row in rows_of(find_duplicates(keys, mode))}


def edited(words, vocabulary, edits, rng):
    words = list(words)
    for place in rng.sample(range(len(words)), edits):
        words[place] = rng.choice(vocabulary)
    return words


def shingles(words):
    return {tuple(words[n : n + 5]) for n in range(len(words) - 4)}


def jaccard(one, other):
    return len(one & other) / len(one | other)


def brute_force_components(edges):
    neighbors, smallest = defaultdict(list), {}
    for one, other in edges:
        neighbors[one].append(other)
        neighbors[other].append(one)
    for start in sorted(neighbors):
        waiting = [start]
        while waiting:
            if (node := waiting.pop()) not in smallest:
                smallest[node] = start
                waiting += neighbors[node]
    return smallest


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("It’s a “Test” – really.", 'it\'s a  "test" -\nREALLY', True),
        ("Café Straße ﬁn", "cafe\u0301 STRASSE fin", True),
        ("hy\xadphen\xa0ated\u200e", "hyphen ated", True),
        ("今日は、ＰＣを買った。", "今日は PC を\n買った", True),
        ("It costs 10 euros", "It costs 12 euros", False),
        ("dog bites man", "man bites dog", False),
        ("now here", "nowhere", False),
        ("कल", "काल", False),
        ("🙂 🙂", "🎉 🎉", False),
        ("lone \ud800 surrogate", "lone surrogate", True),
    ],
)
def test_texts_are_equal_when_their_words_are(one, other, equal):
    first, second = keys_of([one, other], "near").to_pylist()
    assert (first["text_hash"] == second["text_hash"]) == equal


def test_keys_do_not_depend_on_the_batch():
    texts = ["", "\xada\xad", "\xad", "one two", "...", ARTICLE, "中文", ARTICLE * 200, " ", "a b c d e", "z"]
    alone = [keys_of([text], "near").to_pylist()[0] for text in texts]
    assert keys_of(texts, "near").to_pylist() == alone
    assert keys_of(texts, "text")["text_hash"].to_pylist() == [keys["text_hash"] for keys in alone]
    assert keys_of([], "near").num_rows == 0


def test_a_long_text_has_the_same_keys_wherever_it_is_cut():
    first, second = keys_of([ARTICLE * 200, "... " + ARTICLE * 200], "near").to_pylist()
    assert first == second


def test_keys_are_the_same_in_another_process():
    code = "from ccrawl_dask.passes.duplicates.keys import *; print(keys_of(['a b c d e f'], 'near').to_pylist())"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == str(keys_of(["a b c d e f"], "near").to_pylist())


@pytest.mark.parametrize("script", SCRIPTS)
def test_signatures_estimate_jaccard_as_independent_hashes_would(script):
    (vocabulary, space), rng = SCRIPTS[script], random.Random(1)
    originals = [rng.choices(vocabulary, k=150) for _ in range(300)]
    copies = [edited(words, vocabulary, 10, rng) for words in originals]
    exact = np.array([jaccard(shingles(a), shingles(b)) for a, b in zip(originals, copies, strict=True)])
    one, other = (
        signature_matrix(keys_of([space.join(words) for words in texts], "near")["minhash"])
        for texts in (originals, copies)
    )
    errors = (one == other).mean(axis=1) - exact
    assert abs(errors.mean()) < 0.012
    assert errors.std() < 0.055  # 112 independent hashes give 0.047


def test_clusters_match_brute_force_on_a_cluster_with_a_small_buffer(client):
    rng, texts = random.Random(2), []
    for vocabulary, space in SCRIPTS.values():
        for _ in range(8):
            words = rng.choices(vocabulary, k=200)
            family = [words, words, *(edited(words, vocabulary, edits, rng) for edits in (1, 1, 18, 25))]
            texts += [(space.join(member), shingles(member)) for member in family]
    rng.shuffle(texts)
    pairs = itertools.combinations(range(len(texts)), 2)
    similarities = {(a, b): jaccard(texts[a][1], texts[b][1]) for a, b in pairs}
    assert not any(0.6 < similarity < 0.9 for similarity in similarities.values())
    cluster_of = brute_force_components(pair for pair, value in similarities.items() if value >= 0.9)
    # The first document of each cluster is its newest.
    documents = [{"text": text, "fetch_time": 10**9 - n} for n, (text, _) in enumerate(texts)]
    expected = []
    for n, survivor in sorted(cluster_of.items()):
        row = {"part": n // 50, "rank": n % 50, "reason": None, "duplicate_of": None, "cluster_size": 4}
        if n != survivor:
            row["reason"] = "duplicate_text" if texts[n][0] == texts[survivor][0] else "near_duplicate"
            row["duplicate_of"] = f"https://a.example/{survivor}"
        expected.append(row)

    keys = engine.store(tasks_of(table_of(documents, "near"), 3), INPUT_SCHEMA)
    assert rows_of(find_duplicates(keys, "near", max_buffer=1600)) == expected


def test_borderline_pairs_do_not_depend_on_order_or_partitions():
    (vocabulary, _), rng = SCRIPTS["spaced"], random.Random(3)
    template = rng.choices(vocabulary, k=100)
    documents = [{"text": " ".join(edited(template, vocabulary, rng.randint(1, 6), rng))} for _ in range(200)]
    table = table_of(documents, "near")
    shuffled = table.take(rng.sample(range(200), 200))
    frame = engine.store(tasks_of(shuffled, 5), INPUT_SCHEMA).to_frame()
    whole = rows_of(find_duplicates(engine.store(tasks_of(table, 1), INPUT_SCHEMA), "near"))
    assert 20 < len(whole) < 180
    assert rows_of(find_duplicates(frame, "near", max_buffer=10)) == whole


@pytest.mark.parametrize("ending", ["", " number {}"], ids=["exact", "near"])
def test_a_repeated_template_is_one_cluster_and_never_one_partition(ending, monkeypatch):
    count, sorted_tables, sort = 600, [], engine.sort

    def recording_sort(*args, **options):
        table = sort(*args, **options)
        sorted_tables.append((table.num_rows, max(table.map("count", len))))
        return table

    monkeypatch.setattr(engine, "sort", recording_sort)
    table = table_of([{"text": ARTICLE + ending.format(n)} for n in range(count)], "near")
    rows = rows_of(find_duplicates(engine.store(tasks_of(table, 2), INPUT_SCHEMA), "near", max_buffer=10))
    assert [row["cluster_size"] for row in rows] == [count] * count
    assert [row["rank"] for row in rows if row["reason"] is None] == [0]
    assert max(total for total, _ in sorted_tables) <= 14 * count
    assert all(largest < total / 2 for total, largest in sorted_tables if total >= count)


@pytest.mark.parametrize("shape", ["chain", "ordered chain", "random"])
def test_components_match_brute_force_in_few_rounds(shape, monkeypatch):
    rng, rounds, results = np.random.default_rng(4), [], components.results
    nodes = np.arange(1024) if shape == "ordered chain" else rng.permutation(1024)
    one, other = nodes[1:], nodes[:-1]
    if shape == "random":
        one, other = rng.integers(0, 500, 600) * 2, rng.integers(0, 500, 600) * 2 + 1
    monkeypatch.setattr(components, "results", lambda tasks: rounds.append(1) or results(tasks))
    edges = tasks_of(components.edges_between(one, other), 3)
    found = rows_of(components.connected_components(Scanner(10), edges))
    expected = brute_force_components(zip(one.tolist(), other.tolist(), strict=True))
    assert [(row["node"], row["component"]) for row in found] == sorted(expected.items())
    assert 1 < len(rounds) <= 10


def page(url, canonical_url="", year=2020, **more):
    time = year and datetime(year, 1, 1, tzinfo=UTC)
    return {"text": ARTICLE, "url": url, "canonical_url": canonical_url, "fetch_time": time, **more}


HOME = "https://example.com/a/long/path"


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (page(HOME, HOME), page("https://m.example/", HOME, 2024)),
        (page(HOME, HOME), page("https://m.example/", "", 2024)),
        (page(HOME), page("https://m.example/", HOME, 2024)),
        (page(HOME), page(HOME + "?utm_source=rss", "", 2024)),
        (page(HOME, None), page(HOME + "?id=1&fbclid=x", None, 2024)),
        (page(HOME), page(HOME + "?utm_source=rss", HOME + "?utm_source=rss", 2024)),
        (page(HOME, HOME), page(HOME.replace("https", "http"), HOME, 2024)),
        (page(HOME + "/", HOME), page("https://m.example/", "", 2024)),
        (page(HOME + "?page=1", "", 2024), page(HOME)),
        (page(HOME, "not a URL", 2024), page("https://m.example/")),
        (page(HOME, "", 1969), page("https://m.example/", "", None)),
        (page("https://z.example/"), page(HOME)),
    ],
)
def test_the_survivor(winner, loser):
    found = find([loser, winner], "text")
    assert (found[0]["reason"], found[0]["duplicate_of"]) == ("duplicate_text", winner["url"])
    assert (found[1]["reason"], found[1]["duplicate_of"], found[1]["cluster_size"]) == (None, None, 2)


def test_an_earlier_corpus_always_wins_and_is_not_in_the_result():
    earlier = page("https://m.example/?utm_source=x", HOME, 2001, against=True)
    others = [page(HOME, text="only in the earlier corpus", against=True)] * 2
    found = find([page(HOME, HOME), page(HOME, HOME, text=ARTICLE + " more"), earlier, *others])
    assert {n: (row["reason"], row["duplicate_of"]) for n, row in found.items()} == {
        0: ("duplicate_text", earlier["url"]),
        1: ("near_duplicate", earlier["url"]),
    }


def test_text_mode_keeps_near_copies():
    assert find([{"text": ARTICLE}, {"text": ARTICLE + " more"}], "text") == {}


@pytest.mark.parametrize("texts", [[], ["", "", " \n"], ["+", "-", "one", "two", "one two", "two one"]])
def test_blank_and_short_texts_are_not_duplicates_of_each_other(texts):
    assert find([{"text": text} for text in texts]) == {}
