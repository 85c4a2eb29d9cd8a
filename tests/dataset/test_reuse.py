import dataclasses
import json
import random

import pandas as pd
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from tests.archives import ENGLISH, VIETNAMESE, numbered, page, requested, rows, write_files
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")
KINDS = ("added", "changed", "removed", "unchanged")


def texts(out):
    return [(row["url"], row["markdown"]) for row in rows(out)]


def files_of(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


def contents_of(folder):
    return {path.relative_to(folder): content for path, (content, _) in files_of(folder).items()}


def crawl(server, number, site):
    pages = [
        dataclasses.replace(one, url=url, timestamp=f"2026{number + 1:02}10120000")
        for url, one in site.items()
    ]
    random.Random(number).shuffle(pages)
    return write_files(server.root, {f"{number}/{n}.warc.gz": pages[n::2] for n in range(2)})


def next_site(dice, site, history, serial):
    """Pages change, change back, move, vanish and appear. Some are no documents."""
    site = dict(site)
    for url in dice.sample(sorted(site), 8):
        history.setdefault(url, []).append(site[url])
        match dice.choice(["change", "change", "revert", "move", "remove", "break"]):
            case "change":
                site[url] = page(next(serial), dice.choice([ENGLISH, ENGLISH, VIETNAMESE]))
            case "revert":
                site[url] = dice.choice(history[url])
            case "move":
                site[f"{url}/moved"] = site.pop(url)
            case "remove":
                del site[url]
            case "break":
                site[url] = page(next(serial), status=404)
    return site | {f"https://site.example/new/{n}": page(n) for n in (next(serial), next(serial))}


@pytest.mark.parametrize(
    ("seed", "options"), [(0, {}), (1, {"keep_records": True}), (2, {"dedup_digest": True})]
)
@pytest.mark.slow_cases
def test_each_reused_export_equals_a_fresh_one_and_requests_only_what_changed(
    server, export, tmp_path, seed, options
):
    dice, serial, history = random.Random(seed), iter(range(100, 1000)), {}
    options = {"lang": "eng", "gap": 0, "part_size": 7, **options}
    site = {f"https://site.example/{n}": page(n, VIETNAMESE if n < 3 else ENGLISH) for n in range(16)}
    before = crawl(server, 0, site)
    export(before, old := tmp_path / "0", **options)
    cc.dump(old, mirror := tmp_path / "mirror", format="md")
    for number in range(1, 4):
        site = next_site(dice, site, history, serial)
        locations, new, untouched = crawl(server, number, site), tmp_path / str(number), files_of(old)
        fresh = export(locations, tmp_path / f"fresh{number}", **options)
        held = {(one["url"], one["digest"]) for one in before}
        lacking = [one for one in locations if (one["url"], one["digest"]) not in held]
        server.reset()
        estimate = export(locations, new, reuse=old, dry_run=True, **options)
        report = export(locations, new, reuse=old, **options)
        assert requested(server, locations) == lacking and estimate.requests == report.requests
        assert texts(new) == texts(tmp_path / f"fresh{number}") and report.skipped == fresh.skipped
        assert files_of(old) == untouched
        was, now = ({row["url"]: row for row in rows(one)} for one in (old, new))
        expected = dict.fromkeys(was, "removed") | dict.fromkeys(now.keys() - was.keys(), "added")
        for url in was.keys() & now.keys():
            is_same = was[url]["content_digest"] == now[url]["content_digest"]
            expected[url] = "unchanged" if is_same else "changed"
            assert (was[url] == now[url]) == is_same
        assert (
            dict(zip(*pq.read_table(new / "changes.parquet").to_pydict().values(), strict=True)) == expected
        )
        stored = json.loads((new / "report.json").read_text())
        assert [stored[kind] for kind in KINDS] == [list(expected.values()).count(kind) for kind in KINDS]
        assert estimate.unchanged == report.unchanged and f"{report.unchanged} unchanged" in str(estimate)
        for folder in (mirror, dumped := tmp_path / f"dump{number}"):
            cc.dump(new, folder, format="md", sync=True)
        assert contents_of(mirror) == contents_of(dumped)
        old, before = new, locations


def test_with_other_options_the_kept_records_serve_or_else_all_is_fetched(server, export, tmp_path, caplog):
    site = {
        f"https://site.example/{n}": page(n, f'<a href="/x">{ENGLISH}</a> {ENGLISH * 3}') for n in range(6)
    }
    first = crawl(server, 0, site)
    export(first, tmp_path / "kept", keep_records=True)
    export(first, tmp_path / "plain")
    second = crawl(server, 1, site | {"https://site.example/0": page(99)})
    export(second, tmp_path / "fresh", links=False)
    for name, requests in (("kept", 1), ("plain", 6)):
        server.reset()
        export(second, new := tmp_path / f"from {name}", reuse=tmp_path / name, links=False, gap=0)
        assert texts(new) == texts(tmp_path / "fresh") != texts(tmp_path / name)
        assert len(requested(server, second)) == requests
        assert sum(row["warc_filename"].startswith("0/") for row in rows(new)) == 6 - requests
    assert "links was true and is now false" in caplog.text


def test_kept_records_of_a_reuse_give_its_rows_again(server, export, tmp_path):
    site = {f"https://site.example/{n}": page(n) for n in range(6)}
    export(crawl(server, 0, site), tmp_path / "old", keep_records=True)
    export(crawl(server, 1, site), tmp_path / "new", reuse=tmp_path / "old", keep_records=True)
    cc.export_markdown(records_from=tmp_path / "new", out=tmp_path / "again")
    assert sorted(rows(tmp_path / "again"), key=str) == sorted(rows(tmp_path / "old"), key=str)


def with_length(frame):
    return frame.assign(letters=frame["markdown"].str.len())


@pytest.mark.slow
def test_a_reused_row_has_the_new_inputs_columns_and_what_transforms_added(server, export, tmp_path):
    site = {f"https://site.example/{n}": page(n) for n in range(6)}
    first, second = ([{**one, "score": n} for one in crawl(server, n, site)] for n in (0, 1))
    for name, options, requests in (
        ("plain", {}, 0),
        ("where", {"where": "score > 0"}, 6),
        ("capture", {"where": "fetch_time > '2026-02-01'"}, 6),
    ):
        export(first, tmp_path / name, keep_columns="score", **options)
        server.reset()
        export(second, new := tmp_path / f"{name} 2", reuse=tmp_path / name, keep_columns="score", **options)
        assert [row["score"] for row in rows(new)] == [1] * 6 and len(requested(server, second)) == requests
    export(first, tmp_path / "scored", transform=with_length)
    server.reset()
    export(second, tmp_path / "scored 2", reuse=tmp_path / "scored", transform=with_length)
    assert not server.log and all(
        row["letters"] == len(row["markdown"]) for row in rows(tmp_path / "scored 2")
    )


def test_a_reuse_resumes_is_repaired_and_can_be_appended_to(server, export, tmp_path, out):
    site = {f"https://site.example/{n}": page(n) for n in range(10)}
    export(crawl(server, 0, site), old := tmp_path / "old")
    locations = crawl(server, 1, site | {f"https://site.example/{n}": page(n + 50) for n in range(4)})
    changed = [one for one in locations if int(one["url"].rpartition("/")[2]) < 4]
    server.fault = matching("/1/", Status(503))
    with pytest.raises(cc.IncompleteError):
        export(locations, reuse=old, gap=0, part_size=4)
    server.reset()
    report = export(locations, reuse=old, gap=0, part_size=4)
    assert requested(server, locations) == changed and (report.changed, report.unchanged) == (4, 6)
    whole = rows(out)
    (out / "data/part-00001.parquet").unlink()
    server.reset()
    export(locations, reuse=old, gap=0, part_size=4)
    assert rows(out) == whole and all(one in changed for one in requested(server, locations))
    changes = (out / "changes.parquet").read_bytes()
    (out / "changes.parquet").write_bytes(changes[:50])
    export(locations, reuse=old, gap=0, part_size=4)
    assert (out / "changes.parquet").read_bytes() == changes
    more = cc.export_markdown(
        pd.DataFrame(locations[1:]), out, append=True, archive=cc.Archive(server.data_url)
    )
    assert more.documents == 10


def test_what_cannot_be_reused_is_refused_before_any_request(server, export, tmp_path, out):
    locations = numbered(server.root, 1, 3)
    export(locations, old := tmp_path / "old")
    cc.curate(old, tmp_path / "curated")
    server.reset()
    bare = [{**one, "digest": None} for one in locations]
    for given, options, message in (
        (bare, {"reuse": old}, "no digests.*--locations"),
        (locations, {"reuse": tmp_path / "curated"}, "written by curate"),
        (locations, {"reuse": tmp_path / "none"}, "no dataset"),
        (locations, {"reuse": old, "out": old}, "never changes"),
        (locations, {"reuse": old, "append": True}, "does not go with append"),
    ):
        with pytest.raises(cc.UsageError, match=message):
            export(given, **options)
    assert not server.log and export(locations, reuse=old).unchanged == 3


@pytest.mark.slow
def test_the_job_for_a_mirror_refreshes_the_sample_site(tmp_path):
    cc.run("conf/mirror.yaml", out=(old := str(tmp_path / "old")))
    fresh = cc.run("conf/mirror.yaml", out=str(tmp_path / "fresh"), set={"search.at": "2026-12-31"})
    report = cc.run("conf/mirror.yaml", out=str(tmp_path / "new"), reuse=old, set={"search.at": "2026-12-31"})
    assert texts(tmp_path / "new") == texts(tmp_path / "fresh") and 0 < report.unchanged < fresh.documents


def is_recent(document):
    return document["fetch_time"].month > 1


def test_a_filter_that_reads_the_capture_judges_the_new_one(server, export, tmp_path):
    site = {f"https://site.example/{n}": page(n) for n in range(4)}
    assert export(crawl(server, 0, site), tmp_path / "old", filter=is_recent).documents == 0
    assert (
        export(crawl(server, 1, site), tmp_path / "new", reuse=tmp_path / "old", filter=is_recent).documents
        == 4
    )
