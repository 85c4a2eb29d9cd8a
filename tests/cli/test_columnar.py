import json

from ccrawl_dask.sample import CRAWLS
from tests.commands import flags, run


def test_locations_and_count_agree_with_the_captures(sample, tmp_path):
    query = ["--crawl", CRAWLS[0], "--lang", "vie", "--status", 200, *flags(sample.server)]
    expected = sorted(
        (row["filename"], row["offset"])
        for row in sample.captures
        if row["crawl"] == CRAWLS[0] and row["status"] == 200 and "vie" in (row["languages"] or "")
    )
    listed = run("columnar", "locations", *query, "-o", "jsonl")
    assert sorted((row["filename"], int(row["offset"])) for row in listed.rows) == expected != []

    sample.server.reset()
    counted = run("columnar", "count", *query, "--report", tmp_path / "report.json")
    assert (counted.code, counted.text) == (0, f"{len(expected)}\n")
    assert json.loads((tmp_path / "report.json").read_text())["requests"] == len(sample.server.log)


def test_no_match_and_a_missing_column_have_their_exit_codes(sample):
    nothing = run("columnar", "count", "-c", CRAWLS[0], "--tld", "zz", "-o", "jsonl", *flags(sample.server))
    assert (nothing.code, nothing.rows) == (3, [{"count": 0}])
    for name in ("count", "locations"):
        refused = run("columnar", name, "-c", CRAWLS[-1], "--lang", "vie", *flags(sample.server))
        assert (refused.code, refused.text) == (2, "")
        assert "content_languages" in refused.errors
