import json
import random
import shutil
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

import ccrawl_dask as cc
from ccrawl_dask.compute import engine
from ccrawl_dask.passes.duplicates.survivors import DECISIONS
from ccrawl_dask.passes.paragraphs.choose import find_repeats
from ccrawl_dask.passes.paragraphs.lines import paragraphs_of, without_lines
from tests.commands import run
from tests.curation.documents import by_name, paragraph, save

NOTICE, APPEAL = paragraph("notice"), paragraph("appeal")
CHINESE = "我们的报道离不开读者的支持。如果您喜欢这篇文章，请考虑每月捐助一点。" * 2


def article(name, count=3):
    return "\n\n".join([f"# About {name}", *(paragraph(f"{name}{n}") for n in range(count))])


def found_in(text):
    return [text[one["start"] : one["end"]] for one in paragraphs_of([text])[0]]


def removed_from(texts, files=1, max_buffer=1_000_000):
    """What `find_repeats` leaves of texts that have no duplicates."""
    keys = pa.table(
        {
            "part": np.arange(len(texts)) % files,
            "rank": np.arange(len(texts)),
            "paragraphs": pa.array(
                [own.tobytes() or None for own in paragraphs_of(texts)], pa.large_binary()
            ),
            "length": [len(text.encode()) for text in texts],
            "is_junk": [False] * len(texts),
            "text_hash": pa.array([random.Random(text).randbytes(16) for text in texts], pa.binary(16)),
        }
    )
    tasks = [engine.task("keys", keys.take, list(range(n, len(keys), files))) for n in range(files)]
    removed = find_repeats(engine.store(tasks, keys.schema), engine.store([], DECISIONS), max_buffer)
    spans = defaultdict(list)
    for row in (row for table in removed.tables() for row in table.to_pylist()):
        spans[row["rank"]].append((row["start"], row["end"]))
    return [without_lines(text, spans[n]) if n in spans else text for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    "block",
    [
        f"```\n\n{NOTICE}\n\n```",
        f"~~~text\n{NOTICE}\n~~~",
        f"    {NOTICE}",
        f"<pre>\n\n{NOTICE}\n</pre>",
        f"{NOTICE} Run `make`.",
        f"{NOTICE} if (a) {{ b() }}",
        f"| a |\n| - |\n| {NOTICE} |",
        f"a | b\n- | -\n{NOTICE} | c",
        f"$$\n{NOTICE}\n$$",
        f"\\begin{{align}}\n{NOTICE}\n\\end{{align}}",
        f"{NOTICE} So $x^2$ grows.",
        f"{NOTICE} So E = mc².",
        f"## {NOTICE}",
        f"{NOTICE}\n===",
        f"- {NOTICE}",
        f"1. Step\n\n   {NOTICE}",
        f"> {NOTICE}",
        f"[^1]: {NOTICE}",
        f"{NOTICE} Then do this:",
        "\n".join(NOTICE.split(". ")),
        f"[Read on](https://example.org/{'long/' * 60}) " + "a " * 30,
        "Поддержите независимую журналистику ежемесячным пожертвованием. " * 2,
    ],
    ids=lambda block: block.replace(NOTICE, "TEXT")[:30],
)
def test_only_long_prose_is_a_paragraph(block):
    assert found_in(f"{APPEAL}\n\n{block}\n\n{CHINESE}") == [APPEAL, CHINESE]


def test_paragraphs_are_equal_if_their_words_are():
    first, rest = NOTICE.split(" ", 1)
    same = [NOTICE, f"*{NOTICE.upper()}*", f"[{first}](https://a.example/?from=1)  {rest}\r"]
    other = [f"{rest} {first}", f"{NOTICE} 2024", f"{NOTICE} 2025"]
    hashes = [own["hash"].item() for own in paragraphs_of([*same, *other])]
    assert len(set(hashes[:3])) == 1 and len(set(hashes)) == 4


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("N\n\nOwn.\n", "Own.\n"),
        ("Own.\nN\nMore.\nA", "Own.\nMore."),
        ("Own.\nN\n\nA\nMore.", "Own.\n\nMore."),
        ("# Title\n\nN\n\n## Part\n\nOwn.", "# Title\n\n## Part\n\nOwn."),
        ("## Code\n\nN\n\n```\n# x\n```", "## Code\n\n```\n# x\n```"),
        (
            "Own.\n\nA\n\n## Help\n\nN\n\n---\n\n## Next\n\nOwn.",
            "Own.\n\n## Help\n\nN\n\n---\n\n## Next\n\nOwn.",
        ),
        ("Own.\n\n## Help\n\nN\n\nA", None),
        ("Own.\n\nHelp\n----\n\nN", None),
        ("Own.\n\n**About us**\n\nN", None),
        ("# Title\n\nN\n\n## Nothing below", None),
        ("N\n\nA", None),
    ],
)
def test_no_heading_or_document_is_left_empty(before, after):
    def spelled(text):
        return "\n".join({"N": NOTICE, "A": APPEAL}.get(line, line) for line in text.split("\n"))

    keeper = f"{article('long')}\n\n{NOTICE}\n\n{APPEAL}"
    assert removed_from([spelled(before), keeper]) == [spelled(after or before), keeper]


def test_an_article_keeps_its_opening_and_another_version_stays_whole():
    story = [paragraph(f"story{n}") for n in range(8)]
    texts = [
        "\n\n".join(["# Story", *story]),
        "\n\nRead on\n\n".join(["# All stories", *(paragraph(n) for n in range(9)), story[0]]),
        "\n\n".join(["# Shortened", "By Ann", *story[1:5]]),
        "\n\n".join(["# Rewritten", *(one for n in (5, 6, 7) for one in (paragraph(f"own{n}"), story[n]))]),
    ]
    assert removed_from(texts) == [texts[0], texts[1].removesuffix(f"\n\n{story[0]}"), *texts[2:]]


def test_a_notice_of_several_paragraphs_goes_from_short_pages():
    terms = "\n\n".join(paragraph(f"terms{n}") for n in range(4))
    own = [article(n, 2 if n == 0 else 1) for n in range(6)]
    assert removed_from([f"{text}\n\n{terms}" for text in own]) == [f"{own[0]}\n\n{terms}", *own[1:]]


def test_the_longest_keeps_each_paragraph_however_the_rows_are_divided():
    dice, notices = random.Random(0), [paragraph(f"notice{n}") for n in range(12)]
    pages = [[paragraph(n, 48 + n), *dice.sample(notices, dice.randrange(3))] for n in range(60)]
    texts = ["\n\n".join(page) for page in pages]
    keepers = {one: max((text for text in texts if one in text), key=len) for one in notices}
    expected = [
        "\n\n".join(one for one in page if keepers.get(one, text) == text)
        for page, text in zip(pages, texts, strict=True)
    ]
    assert removed_from(texts) == expected != texts
    assert removed_from(texts[::-1], files=3, max_buffer=60) == expected[::-1]


@pytest.mark.slow
def test_with_duplicates_quality_and_opt_outs(tmp_path, client):
    mail = f"{paragraph('mail')} Write to ann@post.org."
    secret, code = paragraph("secret"), "\n\n```\n" + "print(1)\n" * 80 + "```"
    texts = {
        "keeper": f"{article('keeper', 6)}\n\n{NOTICE}\n\n{mail}",
        "page": f"{article('page', 1)}{code}\n\n{NOTICE}",
        "page-copy": f"{article('page', 1)}{code}\n\n{NOTICE}",
        "story": f"{article('story', 9)}\n\n{APPEAL[:20]}",
        # Longer than "small", and removed later.
        "story-copy": f"{article('story', 9)}\n\n{APPEAL}",
        "junk": "Ã©Ã¨Ã¶ " * 500 + f"\n\n{APPEAL}",
        "small": f"{article('small', 1)}\n\n{APPEAL}\n\n{mail}",
        "stub": f"Coming soon.\n\n{NOTICE}",
        "had": f"{article('had', 1)}\n\n{NOTICE}",
        "no": f"{article('no', 12)}\n\n{NOTICE}\n\n{secret}",
        "blocked": f"{article('blocked', 12)}\n\n{NOTICE}\n\n{secret}",
    }
    source, out = save(tmp_path / "in", texts, 3, opt_out={"no": "noai"}), tmp_path / "out"
    (tmp_path / "block").write_text("blocked.example")
    earlier = save(tmp_path / "earlier", {"earlier": texts["had"]})
    options = {"dedup_paragraphs": True, "block": tmp_path / "block", "against": earlier}
    report = cc.curate(source, out, **options)
    kept = {
        "keeper": texts["keeper"],
        "page": article("page", 1) + code,
        "story": texts["story"],
        "small": f"{article('small', 1)}\n\n{APPEAL}",
    }
    assert by_name(out) == kept
    assert by_name(out, "markdown_length")["small"] == len(kept["small"])
    assert by_name(out, "reason", "skipped") == {
        "page-copy": "duplicate_text",
        "story-copy": "near_duplicate",
        "junk": "quality",
        "stub": "quality",
        "had": "duplicate_text",
        "no": "opt_out",
        "blocked": "blocked",
    }
    assert by_name(out, "duplicate_of", "skipped")["page-copy"] == "https://page.example/"
    size = 3 * len(NOTICE) + 2 * len(APPEAL) + len(mail)
    assert report.repeated_paragraphs == {"paragraphs": 6, "documents": 6, "bytes": size}
    assert f"{size:,} bytes" in (out / "README.md").read_text()
    assert cc.curate(source, tmp_path / "dry", dry_run=True, **options).more == report.more

    found = cc.inspect(out, tmp_path / "page.html")
    shown = [(NOTICE, 3), (APPEAL, 2), (mail.replace("ann@post.org", "email@example.com"), 1)]
    assert [(one["text"], one["copies"]) for one in found.figures()["repeated_paragraphs"]] == shown
    assert f"3 {NOTICE[:50]}" in str(found) and NOTICE in (tmp_path / "page.html").read_text()
    for name in ("README.md", "report.json"):
        assert NOTICE[:30] not in (out / name).read_text()

    with pytest.raises(cc.UsageError, match="dedup_paragraphs was true"):
        cc.curate(source, out, **{**options, "dedup_paragraphs": False})
    (out / "data/part-00001.parquet").unlink()
    assert cc.curate(source, out, **options).more == report.more and by_name(out) == kept
    shutil.rmtree(out / ".state")
    assert cc.inspect(out).repeated_paragraphs == []


def test_copies_of_a_page_stay_whole_if_duplicates_are_kept(tmp_path, client):
    texts = {"one": article("one", 1) + "\n\nEnd.", "two": article("one", 1) + "\n\nEnd.", "short": "Hello."}
    source, out = save(tmp_path / "in", texts), tmp_path / "out"
    result = run("curate", source, "--out", out, "--dedup-paragraphs", "--dedup", "off", "--quality", "off")
    assert result.code == 0 and by_name(out) == texts
    assert json.loads((out / "report.json").read_text())["repeated_paragraphs"]["bytes"] == 0


def test_no_document_reaches_the_pass(tmp_path, client):
    source = save(tmp_path / "in", {"no": NOTICE}, opt_out={"no": "noai"})
    assert cc.curate(source, tmp_path / "out", dedup_paragraphs=True).skipped == {"opt_out": 1}
