"""Messages read as ordinary sentences, whatever the number or the slip."""

import re

import pytest

import ccrawl_dask as cc
from ccrawl_dask.warc.price import Price
from tests.archives import numbered, save
from tests.commands import flags, run


@pytest.fixture
def server(served, tmp_path):
    (root := tmp_path / "archive").mkdir()
    return served(root)


@pytest.mark.parametrize(
    ("flag", "value", "wanted"),
    [
        ("--rate", "fast", "requests per second, or a delay such as 200ms"),
        ("--rate", "slowish", "requests per second, or a delay such as 200ms"),
        ("--timeout", "ages", "seconds, or a duration such as 1m30s"),
        ("--retries", "many", "a whole number"),
        ("--workers", "0", "at least 1"),
        ("--min-lang-confidence", "80", "at most 1"),
        ("--part-size", "2000000", "at most 1,000,000"),
    ],
)
def test_a_wrong_value_is_named_with_what_is_wanted(server, tmp_path, flag, value, wanted):
    source = ["--locations", tmp_path / "l.jsonl", "--out", tmp_path / "out"]
    result = run("markdown", "export", *source, flag, value, *flags(server))
    assert (result.code, result.errors) == (2, f"error: {flag}: must be {wanted}, not {value!r}\n")


def test_wrong_storage_options_are_not_repeated(tmp_path):
    (job := tmp_path / "job.yaml").write_text("sample: true\nout: x\nstorage_options: secret=abc\n")
    with pytest.raises(cc.UsageError, match=r"must be keys with values$"):
        cc.run(job)


def test_one_of_anything_is_singular(client, server, tmp_path):
    locations = save(tmp_path / "l.jsonl", numbered(server.root, 1, 1))
    pages, corpus = tmp_path / "pages", tmp_path / "corpus"
    export = ["markdown", "export", "--locations", locations, "--out", pages, *flags(server)]
    curate = ["curate", pages, "--out", corpus, "--quality", "off", *flags(server)]
    results = [
        run(*command)
        for command in (
            ["fetch", locations, "--meta", *flags(server)],
            *([*export, "--dry-run"], export, ["status", pages], ["inspect", pages]),
            *([*curate, "--dry-run"], curate, ["inspect", corpus], ["dump", corpus, "--out", "-"]),
        )
    ]
    assert [result.code for result in results] == [0] * len(results)
    cards = [(folder / "README.md").read_text() for folder in (pages, corpus)]
    said = "\n".join([*(result.errors for result in results), *cards])
    # This description is stored in the manifest, where a resume compares it.
    said = said.replace("1 documents, fingerprint", "")
    assert not re.findall(
        r"(?<![\d,.])1 (?:input )?(?:location|record|request|document|part|file|host)s.*", said
    )


def test_a_price_has_short_lines_and_no_ratio_of_one():
    assert str(Price(1, 1, 405, 405, 0.1)).splitlines()[:2] == [
        "1 location in 1 request",
        "  405 B for 405 B of records",
    ]
    many = str(Price(2_000_000, 250_000, 1 << 40, 1 << 35, 25_000))
    assert "8.0x fewer than" in many and max(map(len, many.splitlines())) < 90


def test_export_alone_names_the_whole_command():
    result = run("export", "--out", "pages")
    assert result.code == 2 and "Did you mean 'markdown export'?" in result.errors
