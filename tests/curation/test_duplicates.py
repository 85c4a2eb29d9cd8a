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
from ccrawl_dask.passes.duplicates.find import find_duplicates
from ccrawl_dask.passes.duplicates.keys import keys_of
from ccrawl_dask.passes.duplicates.resemblance import Sketch
from ccrawl_dask.passes.duplicates.step import RemoveDuplicates
from ccrawl_dask.passes.scans import Scanner

INPUT_SCHEMA = pa.schema([*RemoveDuplicates.key_columns, ("part", pa.int64()), ("rank", pa.int64())])
THRESHOLDS = {"near": 0.8, "text": None}

# For each script, its words and what stands between them.
SCRIPTS = {
    "spaced": ([f"w{n}" for n in range(5000)], " "),
    "chinese": ([chr(0x4E00 + n) for n in range(5000)], ""),
    "thai": ([chr(0x0E01 + n) for n in range(46)], ""),
    "mixed": ([chr(0x4E00 + n) for n in range(2000)] + [f" w{n} " for n in range(2000)], ""),
}
ARTICLE = " ".join(f"word{n}" for n in range(300))


def keys(texts, mode="near"):
    return keys_of(texts, [""] * len(texts), THRESHOLDS[mode])


def table_of(documents, mode):
    found = keys([document["text"] for document in documents], mode).to_pylist()
    rows = [
        {
            "part": n // 50,
            "rank": n % 50,
            "url": f"https://a.example/{n}",
            "against": False,
            **document,
            **key,
        }
        for n, (document, key) in enumerate(zip(documents, found, strict=True))
    ]
    return pa.Table.from_pylist(rows, INPUT_SCHEMA)


def tasks_of(table, count):
    edges = [len(table) * n // count for n in range(count + 1)]
    return [engine.task("rows", table.take, np.arange(a, b)) for a, b in itertools.pairwise(edges)]


def rows_of(stored):
    rows = [row for table in stored.tables() for row in table.to_pylist()]
    return sorted(rows, key=lambda row: (row.get("part"), row.get("rank")) if "part" in row else ())


def find(documents, mode="near"):
    """The result's rows, by the number of their document."""
    stored = engine.store(tasks_of(table_of(documents, mode), 1), INPUT_SCHEMA)
    return {row["part"] * 50 + row["rank"]: row for row in rows_of(find_duplicates(stored, THRESHOLDS[mode]))}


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
        ("so x + y is 3", "so x - y is 3", False),
        ("A\n\n| a | b |\n|---|---|\n| 1 | 2 |", "A\n\n|a|b|\n|-|-|\n|1|2|", True),
        ("See [it](https://a.example/)\n```py\nf(1,  2)\n```", "See *it*\n```\nf(1, 2)\n```", True),
        ("now here", "nowhere", False),
        ("कल", "काल", False),
        ("🙂 🙂", "🎉 🎉", False),
        ("lone \ud800 surrogate", "lone surrogate", True),
    ],
)
def test_texts_are_equal_when_their_words_are(one, other, equal):
    first, second = keys([one, other]).to_pylist()
    assert (first["text_hash"] == second["text_hash"]) == equal


def test_keys_do_not_depend_on_the_batch():
    texts = ["", "\xada\xad", "\xad", "one two", "...", ARTICLE, "中文", ARTICLE * 200, " ", "a b c d e", "z"]
    alone = [keys([text]).to_pylist()[0] for text in texts]
    assert keys(texts).to_pylist() == alone
    assert keys(texts, "text")["text_hash"].to_pylist() == [one["text_hash"] for one in alone]
    assert keys([]).num_rows == 0


def test_a_long_text_has_the_same_keys_wherever_it_is_cut():
    first, second = keys([ARTICLE * 200, "... " + ARTICLE * 200]).to_pylist()
    assert first == second


def test_keys_are_the_same_in_another_process():
    code = "from ccrawl_dask.passes.duplicates.keys import *; print(keys_of(['a b c d e f'], [''], 0.8).to_pylist())"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == str(keys(["a b c d e f"]).to_pylist())


@pytest.mark.parametrize("script", SCRIPTS)
def test_sketches_estimate_jaccard(script):
    (vocabulary, space), rng = SCRIPTS[script], random.Random(1)
    originals = [rng.choices(vocabulary, k=150) for _ in range(300)]
    copies = [edited(words, vocabulary, 10, rng) for words in originals]
    exact = np.array([jaccard(shingles(a), shingles(b)) for a, b in zip(originals, copies, strict=True)])
    one, other = (
        [
            Sketch.of(*list(row.values())[2:])
            for row in keys([space.join(words) for words in texts]).to_pylist()
        ]
        for texts in (originals, copies)
    )
    errors = np.array(list(map(Sketch.similarity, one, other))) - exact
    assert abs(errors.mean()) < 0.012 and errors.std() < 0.035


@pytest.mark.slow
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

    stored = engine.store(tasks_of(table_of(documents, "near"), 3), INPUT_SCHEMA)
    found = rows_of(find_duplicates(stored, 0.8, max_buffer=190))
    assert [{name: row[name] for name in expected[0]} for row in found] == expected


def test_borderline_pairs_do_not_depend_on_order_or_partitions():
    (vocabulary, _), rng = SCRIPTS["spaced"], random.Random(3)
    template = rng.choices(vocabulary, k=100)
    documents = [{"text": " ".join(edited(template, vocabulary, rng.randint(1, 6), rng))} for _ in range(200)]
    table = table_of(documents, "near")
    shuffled = table.take(rng.sample(range(200), 200))
    stored = engine.store(tasks_of(shuffled, 5), INPUT_SCHEMA)
    whole = rows_of(find_duplicates(engine.store(tasks_of(table, 1), INPUT_SCHEMA), 0.8))
    assert 20 < len(whole) < 180
    assert rows_of(find_duplicates(stored, 0.8, max_buffer=10)) == whole


@pytest.mark.parametrize("ending", ["", " number {}"], ids=["exact", "near"])
def test_a_repeated_template_is_one_cluster_and_never_one_partition(ending, monkeypatch):
    count, sorted_tables, sort = 600, [], engine.sort

    def recording_sort(*args, **options):
        table = sort(*args, **options)
        sorted_tables.append((table.num_rows, max(table.map("count", len))))
        return table

    monkeypatch.setattr(engine, "sort", recording_sort)
    table = table_of([{"text": ARTICLE + ending.format(n)} for n in range(count)], "near")
    rows = rows_of(find_duplicates(engine.store(tasks_of(table, 2), INPUT_SCHEMA), 0.8, max_buffer=10))
    assert [row["cluster_size"] for row in rows] == [count] * count
    assert [row["rank"] for row in rows if row["reason"] is None] == [0]
    assert max(total for total, _ in sorted_tables) <= 14 * count
    assert all(largest < total / 2 for total, largest in sorted_tables if total >= count)


@pytest.mark.parametrize("shape", ["chain", "ordered chain", "random"])
@pytest.mark.slow_cases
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


def prose(seed, words):
    return " ".join(random.Random(seed).choices(SCRIPTS["spaced"][0], k=words)) + "."


def table(*cells):
    return "| Item | Price |\n| --- | --- |\n" + "".join(
        f"| {prose(n, 80)} | {one} |\n" for n, one in enumerate(cells)
    )


LONG = prose("long", 600)
DISTINCT = {
    "code": [f"# Start\n\n{LONG}\n\n```\n{code}\n```" for code in ("a = b(1)", "a := b(1)", "A = B(1)")],
    "inline code": [f"{LONG} Run `{code}`." for code in ("pip add x", "npm add x")],
    "one cell": [f"{LONG}\n\n{table(1, 2, last)}" for last in (3, 4, -4)],
    "formulas": [f"{LONG} Solve ${tex}$." for tex in ("x^2 + 1", "x^2 - 1", "x_2 + 1")],
    "plain formulas": [f"{LONG} Solve {text} now." for text in ("2x + 1 = 7", "2x - 1 = 7", "2x + 1 = 9")],
    "prices in a list": [
        "\n".join(f"- {prose(n, 90)} {base + n} euros" for n in range(12)) for base in (10, 50)
    ],
    "press releases": [f"# {prose(f'h{n}', 7)}\n\n{prose(n, 36)}\n\n{LONG}" for n in range(40)],
    "one headline": [f"# News\n\n{prose(n, 36)}\n\n{LONG}" for n in range(10)],
    "notice above": [f"# {prose(f'h{n}', 9)}\n\n{LONG}\n\n{prose(n, 36)}" for n in range(10)],
}
COPIES = {
    "footers": [f"# Story\n\n{LONG}\n\n{prose(n, 30)}" for n in range(5)],
    "bylines and footers": [f"# Story\n\n{prose(f'b{n}', 8)}\n\n{LONG}\n\n{prose(n, 20)}" for n in range(5)],
    "one has a preface": [f"# Story\n\n{LONG}", f"# Story\n\n{prose(1, 45)}\n\n{LONG}"],
    "headlines": [f"# {prose(n, 6)}\n\n{LONG}" for n in range(5)],
    "same table": [f"{LONG}\n\n{table(1, 2)}\n\nRead {n} times, 2024-0{n}-11 10:3{n}" for n in range(1, 5)],
}


@pytest.mark.parametrize("mode", THRESHOLDS)
@pytest.mark.parametrize("texts", DISTINCT.values(), ids=DISTINCT)
def test_pages_that_really_differ_all_stay(texts, mode):
    assert find([{"text": text} for text in texts], mode) == {}


@pytest.mark.parametrize("texts", COPIES.values(), ids=COPIES)
def test_one_of_a_storys_copies_stays(texts):
    assert (
        sum(row["reason"] is not None for row in find([{"text": text} for text in texts]).values())
        == len(texts) - 1
    )


@pytest.mark.parametrize("threshold", [0.6, 0.8, 0.92])
def test_a_chain_is_thinned_and_every_removed_text_resembles_its_survivor(threshold, monkeypatch):
    monkeypatch.setitem(THRESHOLDS, "near", threshold)
    texts = [" ".join(prose(item, 14) for item in range(first, first + 30)) for first in range(120)]
    found, sets = find([{"text": text} for text in texts]), [shingles(text.split()) for text in texts]
    removed = {n: int(row["duplicate_of"].rpartition("/")[2]) for n, row in found.items() if row["reason"]}
    assert len(removed) > 30 and removed.keys().isdisjoint(removed.values())
    assert min(jaccard(sets[n], sets[survivor]) for n, survivor in removed.items()) > threshold - 0.1


def own_words(name, count):
    return " ".join(f"{name}{n}" for n in range(count))


def prices(more):
    return "\n".join(f"- item{n}: £{20 + 7 * n + more}" for n in range(3))


YEARS = " ".join(f"In {1900 + n} it rose." for n in range(70))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        [f"# {own_words(name, 4)}\n\n{ARTICLE * 2}\n\n{own_words(name, 20)}" for name in "ab"],
        [f"{ARTICLE}\n\n{prices(more)}" for more in (0, 3)],
        [f"{ARTICLE} {YEARS}\n\n{prices(more)}" for more in (0, 3)],
        [f"{ARTICLE} They got {n}, {n + 1}, {n + 2} and {n + 3} votes." for n in (10, 20)],
        [f"{ARTICLE} Differentiate x<sup>{n}</sup> now." for n in (2, 3)],
        [f"{ARTICLE} Simplify {term} now." for term in ("2x + 3x", "4y + y")],
        [f"{name} developer wanted" for name in ("C#", "C")],
        [f"Convert {degrees} Celsius" for degrees in (-40, 40)],
        [f"{ARTICLE}\n\n```\nfor x in y:\n    a(x)\n{indent}b(x)\n```" for indent in ("", "    ")],
    ],
    ids=lambda text: text[-24:],
)
def test_pages_that_differ_in_what_they_state_stay(one, other):
    assert find([{"text": one}, {"text": other}]) == {}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        [
            f"# Flood\n\n{ARTICLE}\n\n{end}"
            for end in ("Only $5 a month. Call +44 20 7946 0000", "© 2024 Daily")
        ],
        [
            f"{ARTICLE} Updated {time}"
            for time in ("2024-03-05 10:22:01, 17 views", "2025-11-30 08:41:55, 950 views")
        ],
        [f"{ARTICLE}\n\n```\nfor x in y:\n{indent}a(x)\n```" for indent in ("\t", "  ")],
    ],
    ids=lambda text: text[-24:],
)
def test_another_footer_time_or_width_of_indentation_is_still_a_duplicate(one, other):
    assert len(find([{"text": one}, {"text": other}])) == 2


def test_many_formulas_in_plain_text_are_sampled():
    def sheet(step):
        return ARTICLE * 8 + " ".join(f"Solve this: x = y{n * step}z please." for n in range(1, 15))

    one, other, edited = keys([sheet(1), sheet(17), sheet(1) + " Or else = that"])["bands"]
    assert one != other and one == edited
