import csv
import gzip
import io
import json
import random
import shutil

import pandas as pd
import pytest

import ccrawl_dask as cc
from benchmarks.decontaminate import FORMATTINGS
from ccrawl_dask.stages.decontaminate import files
from ccrawl_dask.stages.decontaminate.files import read_benchmarks
from ccrawl_dask.stages.decontaminate.index import ItemIndex, Match
from tests.commands import run
from tests.curation.documents import by_name, paragraph, save

PROBLEM = (
    "Noor’s café bakes 1,200 rolls a day. She sells 3/4 of them for $0.50 each, and gives the rest to a shelter. "
    "How much does she earn in a five-day week?"
)
SHORT = "Which river runs through both Basel and Rotterdam?"
CHINESE = "小明有十二个苹果，他给了妹妹三个，又买了五个。请问他现在一共有多少个苹果？"
THAI = "แม่ค้ามีส้มสี่สิบห้าผล ขายไปยี่สิบผล แล้วซื้อมาเพิ่มอีกสิบผล ตอนนี้แม่ค้ามีส้มกี่ผล"
CODE = (
    'def clamp_all(values: list[int], low: int) -> list[int]:\n    """Raise each value to at least low."""\n'
)
ITEMS = [PROBLEM, 'She said "no";\nwhy, then?']
INSTRUCTION = "Read the following question with care, think about it step by step, and give the best answer."


def inside(text):
    return f"{paragraph(1)}\n\n{text}\n\n{paragraph(2)}"


@pytest.mark.parametrize("formatting", FORMATTINGS)
def test_an_item_is_found_in_any_formatting(formatting):
    items = [PROBLEM, SHORT, CHINESE, THAI, CODE]
    documents = [inside(FORMATTINGS[formatting](item)) for item in items]
    if formatting == "without punctuation":  # it takes Thai's vowel signs for punctuation
        documents[3] = THAI.replace(" ", "")
    assert ItemIndex.of(items).find(["", *documents]) == [None, *(Match(n, True) for n in range(5))]


def test_most_of_an_item_counts_only_in_one_place():
    item = paragraph("item", 96)
    parts = item.split(". ")
    documents = [
        item.replace(parts[3], "changed"),
        ". ".join(parts[:3]),
        f". {paragraph(0, 240)} ".join(parts),
    ]
    assert ItemIndex.of([item]).find(documents) == [Match(0, False), None, None]


def test_a_short_item_must_be_whole_and_in_one_document():
    documents = [SHORT[:-3], SHORT[-3:], SHORT.replace("Rotterdam", "Cologne"), SHORT]
    assert ItemIndex.of([SHORT]).find(documents) == [None, None, None, Match(0, True)]


def test_stock_phrases_and_short_items_remove_nothing():
    stock = "Which one of the following statements about this is correct?"
    questions = [paragraph(f"question{n}", 12) for n in range(4)]
    items = [
        *(f"{INSTRUCTION} {question}" for question in questions),
        f"{INSTRUCTION} Who was Gauss?",
        *[stock] * 3,
        *("What is the capital of France?", "中国的首都是哪里？", "", "?"),
    ]
    index = ItemIndex.of(items)
    assert index.is_too_short.tolist() == [False] * 5 + [True] * 7
    assert index.find([inside(text) for text in (INSTRUCTION, "Who was Gauss?", *items[5:])]) == [None] * 9
    assert index.find([questions[2], items[4]]) == [Match(2, False), Match(4, True)]


def test_copies_and_variants_of_a_long_item_are_not_stock_phrases():
    variants = [
        f"{name} says: {INSTRUCTION} {number}" for name in ("Ann", "Bo", "Cy") for number in (1, 2, 3)
    ]
    index = ItemIndex.of([*[PROBLEM] * 5, *variants])
    assert not index.is_too_short.any()
    assert index.find([PROBLEM[:-20], variants[4], INSTRUCTION]) == [Match(0, False), Match(9, True), None]


def test_items_that_differ_only_in_their_last_letter():
    items = [f"{SHORT} Part {letter}" for letter in "abcd"]
    assert ItemIndex.of(items).find([SHORT, items[2]]) == [None, Match(2, True)]


def test_it_agrees_with_a_plain_search():
    dice = random.Random(0)
    items = [paragraph(n, dice.randrange(8, 60)) for n in range(1_500)]
    documents = [" ".join(paragraph(dice.randrange(6_000), 60) for _ in range(3)) for _ in range(200)]
    documents.append("filler " * 71_420 + items[7] + " filler" * 40_000)
    whole = [next((n for n, item in enumerate(items) if item[:-14] in text), None) for text in documents]
    found = ItemIndex.of(item[:-14] for item in items).find(documents)
    assert [match and match.item for match in found] == whole and 50 < whole.count(None) < 150


def table(rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


FRAME = pd.DataFrame({"answer": ["1", "2"], "question": ITEMS})
FILES = {
    "JSON Lines": lines({"text": "A passage", "Problem": item} for item in ITEMS).encode(),
    "compressed": gzip.compress(lines({"prompt": item} for item in ITEMS).encode()),
    "mixed rows": lines([{"question": ITEMS[0]}, {"question": None, "problem": ITEMS[1]}]).encode(),
    "with tests": lines({"question": item, "tests": [{"input": "1 2"}]} for item in ITEMS).encode(),
    "ARC": lines({"question": {"choices": [{"text": "A"}], "stem": item}} for item in ITEMS).encode(),
    "chat": lines(
        {"prompt": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": item}]}
        for item in ITEMS
    ).encode(),
    "BIG-bench": json.dumps(
        {"name": "x", "examples": [{"input": item} for item in ITEMS]}, indent=1
    ).encode(),
    "SQuAD": json.dumps(
        {"data": [{"qas": [{"question": item, "answers": [{"text": "A"}]} for item in ITEMS]}]}
    ).encode(),
    "texts": json.dumps(ITEMS).encode(),
    **{orient: FRAME.to_json(orient=orient).encode() for orient in ("records", "columns", "split", "index")},
    "Parquet": FRAME.to_parquet(),
    "nested Parquet": pd.DataFrame({"question": [{"stem": item} for item in ITEMS]}).to_parquet(),
    "CSV": FRAME.to_csv().encode("utf-8-sig"),
    "Excel's CSV": table(
        [["Questions"], [], ["No", "QUESTION "], *enumerate(ITEMS), ["", ""]], delimiter=";"
    ).encode("cp1252"),
    "TSV": FRAME.to_csv(sep="\t").encode("utf-16"),
    "one column": FRAME[["question"]].to_csv(index=False).encode(),
    "MMLU": table([item, "input", "text", "c", "d", "B"] for item in ITEMS).encode(),
    "MGSM": table(([item, "2,125"] for item in ITEMS), delimiter="\t").encode(),
}


@pytest.mark.parametrize("kind", FILES)
def test_files_as_benchmarks_are_published(kind, tmp_path):
    (tmp_path / "file").write_bytes(FILES[kind])
    assert [one.items for one in read_benchmarks([str(tmp_path / "file")], None)] == [ITEMS]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no items"),
        (b"question,answer\n", "holds no items"),
        (b'{"story": "a", "meta": {"by": "b"}}\n', "'story', 'meta.by'"),
        (b"story;label\na;b\n", "'story', 'label'"),
        (b'{"question": "a"}\n{"question": "b', "line 2: the JSON is cut off"),
        (b'question\n"a\n', "line 2"),
        (b"question\nIf so, why?\n", "line 2: the row has more cells"),
        (FILES["Parquet"][:-20], "cut off or damaged"),
        (FILES["compressed"][:-20], "cut off or damaged"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_file_is_refused(content, message, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(cc.UsageError, match=f"bad.*{message}"):
        read_benchmarks([str(tmp_path / "bad")], None)


def test_a_named_column_and_the_limit(tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_text(lines([{"question": "Why?", "meta": {"story": PROBLEM}}, {"id": 2}]))
    [found] = read_benchmarks([f"{tmp_path}/a.jsonl:meta.story"], None)
    assert (found.name, found.items) == ("a.jsonl:meta.story", [PROBLEM, ""])
    monkeypatch.setattr(files, "_MOST_CHARACTERS", 3)
    with pytest.raises(cc.UsageError, match="over 3 characters"):
        read_benchmarks([f"{tmp_path}/a.jsonl"], None)


@pytest.mark.slow
def test_curate_names_the_file_and_the_item(tmp_path, client):
    benchmarks = {"maths": ["What is 2 + 2?", PROBLEM], "quiz": [SHORT], "unused": [THAI]}
    for name, items in benchmarks.items():
        (tmp_path / "sets" / name).mkdir(parents=True)
        rows = [{"id": f"{name}/{n}", "question": item} for n, item in enumerate(items)]
        (tmp_path / "sets" / name / "test.jsonl").write_text(lines(rows))
    texts = {
        "a": inside(PROBLEM),
        "b": inside(PROBLEM[:-20]),
        "c": inside(SHORT),
        "d": inside("What is 2 + 2?"),
    }
    source, out = save(tmp_path / "in", texts, 2), tmp_path / "out"
    tried = cc.curate(source, out, decontaminate=tmp_path / "sets", dry_run=True)
    assert tried.rules == {"contaminated:maths/test.jsonl": 2, "contaminated:quiz/test.jsonl": 1}
    command = ["curate", source, "--out", out, "--decontaminate"]
    assert run(*command, *(tmp_path / "sets" / name / "test.jsonl" for name in benchmarks)).code == 0
    assert by_name(out, "detail", "skipped") == {
        "a": "maths/test.jsonl: item 2 (id maths/1)",
        "b": "maths/test.jsonl: most of item 2 (id maths/1)",
        "c": "quiz/test.jsonl: item 1 (id quiz/0)",
    }
    assert cc.inspect(out).skipped == {"contaminated": 3}
    card = (out / "README.md").read_text()
    assert (
        "`contaminated:maths/test.jsonl` | 2 |" in card and "`contaminated:unused/test.jsonl` | 0 |" in card
    )
    assert "maths/test.jsonl: 2 items, 1 too short" in card and str(tmp_path) not in card
    shutil.move(tmp_path / "sets", tmp_path / "moved")
    assert cc.curate(source, out, decontaminate=tmp_path / "moved").complete
    assert (
        "overwrite an input"
        in run(*command, tmp_path / "moved", "--report", tmp_path / "moved/quiz/test.jsonl").errors
    )
    (tmp_path / "moved/quiz/test.jsonl").write_text(lines([{"question": CHINESE}]))
    with pytest.raises(cc.UsageError, match="decontaminate was"):
        cc.curate(source, out, decontaminate=tmp_path / "moved")


def test_a_job_refuses_a_bad_file_before_it_exports(tmp_path):
    job = {
        "sample": True,
        "search": {"pattern": "example.com/blog/*"},
        "out": str(tmp_path / "pages"),
        "curate": {
            "out": str(tmp_path / "out"),
            "dedup_paragraphs": True,
            "decontaminate": "sample:locations.jsonl",
        },
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    with pytest.raises(cc.UsageError, match=r"locations.jsonl has no text in a column .*'filename'"):
        cc.run(tmp_path / "job.yaml")
    assert not (tmp_path / "pages").exists()


def test_a_problem_is_found_however_many_prompts_and_benchmarks_have_it():
    problems = [paragraph(f"problem{n}", 30) for n in range(30)]
    items = [
        form.format(one) for form in ("Question: {}", "Q: {}", "{} Think step by step.") for one in problems
    ]
    for firsts in ([0], [0, 30, 60]):
        found = ItemIndex.of(items, firsts).find([inside(one) for one in problems])
        assert [match.item for match in found] == list(range(30))
    preamble = f"{INSTRUCTION} {INSTRUCTION[::-1]}"
    assert ItemIndex.of(f"{preamble} {one}" for one in problems[:5]).find([preamble]) == [None]
    assert ItemIndex.of(f"{preamble} What is {n}?" for n in range(30)).find([preamble]) == [None]


def test_alpacas_layout_and_a_file_for_each_item(tmp_path):
    (tmp_path / "MATH/algebra").mkdir(parents=True)
    for n in range(101):
        row = {"instruction": paragraph(n, 30), "input": "Use whole numbers."}
        (tmp_path / f"MATH/algebra/{n:03}.json").write_text(json.dumps(row))
    [found] = read_benchmarks([str(tmp_path / "MATH")], None)
    assert (found.name, len(found.items), found.ids[7]) == ("algebra", 101, "007.json")
    assert ItemIndex.of(found.items).find([paragraph(7, 30)]) == [Match(7, False)]
