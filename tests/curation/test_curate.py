import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.extract.simhash import simhash
from ccrawl_dask.passes.robots.rules import Robots
from ccrawl_dask.sample.build import build_archive
from ccrawl_dask.sample.records import Page, write_warc
from ccrawl_dask.stages.blocklist import Blocklist
from tests.archives import rows
from tests.commands import flags, run
from tests.faults import Status, matching


def text(seed):
    dice = random.Random(seed)
    words = ["".join(dice.choices("abcdefghilmnoprstu", k=6)) for _ in range(240)]
    return " ".join(f"The {' '.join(words[n : n + 12])} is with them." for n in range(0, 240, 12))


def dataset(folder, *files):
    """As another tool writes it: no report, and few columns."""
    (folder / "data").mkdir(parents=True)
    for number, pages in enumerate(files):
        table = pa.Table.from_pylist([{"crawl_date": "2024-01-01", **page} for page in pages])
        pq.write_table(table, folder / "data" / f"{number}.parquet", row_group_size=2)
    return folder


def doc(url, markdown, **columns):
    return {"url": f"https://{url}", "markdown": markdown, "opt_out": "", **columns}


def reasons(out):
    return {row["url"].removeprefix("https://"): row["reason"] for row in rows(out, "skipped")}


def test_every_document_is_kept_or_listed_and_damage_is_repaired(tmp_path, client):
    first = [
        doc("a.example/old", text(1)),
        doc("a.example/junk", "Coming soon."),
        doc("a.example/no", text(2), opt_out="noindex,noai"),
        doc("x.bad.example/", text(3)),
        doc("a.example/mail", text(4) + " Write to ann@post.org [here](https://b.example/x)."),
    ]
    second = [
        doc("a.example/new", text(1), crawl_date="2025-01-01"),
        doc("a.example/near", text(1) + " More."),
        doc("a.example/had", text(5)),
        doc("a.example/own", text(6)),
    ]
    source, out = dataset(tmp_path / "in", first, second), tmp_path / "out"
    (tmp_path / "block").write_text("bad.example\n")
    (tmp_path / "mine.py").write_text(
        "import ccrawl_dask as cc\ndef keep(row): return cc.Drop('mine') if 'own' in row['url'] else 'yes'"
    )
    options = {
        "against": dataset(tmp_path / "earlier", [doc("c.example/", text(5))]),
        "block": tmp_path / "block",
        "filter": f"{tmp_path}/mine.py:keep",
        "mask_pii": True,
        "no_links": True,
    }
    tried = cc.curate(source, out, dry_run=True, **options)
    assert not out.exists() and "quality:min_text_length" in str(tried)
    report = cc.curate(source, out, **options)
    assert (report.locations, report.documents, report.skipped) == (9, 2, tried.skipped)
    assert reasons(out) == {
        "a.example/old": "duplicate_text",
        "a.example/junk": "quality",
        "a.example/no": "opt_out",
        "x.bad.example/": "blocked",
        "a.example/near": "near_duplicate",
        "a.example/had": "duplicate_text",
        "a.example/own": "filtered:mine",
    }
    assert rows(out, "skipped")[0]["duplicate_of"] == "https://a.example/new"
    mail, new = written = rows(out)
    assert "ann@" not in mail["markdown"] and "b.example" not in mail["markdown"]
    assert (mail["markdown_length"], new["cluster_size"]) == (len(mail["markdown"].encode()), 3)
    with pytest.raises(cc.UsageError, match="dedup was"):
        cc.curate(source, out, dedup="text", **options)
    for name in ("data/part-00001.parquet", ".state/passes/5/part-00001.parquet"):
        (out / name).write_bytes(b"")
    cc.curate(source, out, **options)
    assert rows(out) == written
    excerpts = rows(out, ".state/excerpts")
    for harm in (Path.unlink, lambda path: path.write_bytes(b"PAR1")):
        harm(out / ".state/excerpts/part-00001.parquet")
        cc.curate(source, out, **options)
        assert (rows(out), rows(out, ".state/excerpts")) == (written, excerpts)
    shutil.rmtree(out / ".state/excerpts")
    assert cc.curate(source, out, **options).complete and not (out / ".state/excerpts").exists()
    cc.curate(out, tmp_path / "again")
    assert [row["cluster_size"] for row in rows(tmp_path / "again")] == [1, 3]
    (out / "data/part-00001.parquet").unlink()
    with pytest.raises(cc.CcrawlError, match="is damaged"):
        cc.curate(out, tmp_path / "third")


def test_a_broken_filter_can_be_corrected_in_the_same_folder(tmp_path, client):
    page = {"url": "https://a.example/", "markdown": "See [it](https://b.example/x) now", "simhash": 1}
    source, out = dataset(tmp_path / "in", [page]), tmp_path / "out"
    with pytest.raises(cc.UsageError, match="no opt_out column"):
        cc.curate(source, out, respect="noai")
    with pytest.raises(cc.UsageError, match="never changes"):
        cc.curate(source, source / "inside")
    options = {"quality": "off", "dedup": "off", "no_links": True}
    with pytest.raises(cc.CcrawlError, match="the filter failed on 1 page, and no"):
        cc.curate(source, out, filter=lambda row: row["nothing"], **options)
    cc.curate(source, out, filter=lambda row: row["url"], **options)
    assert [(row["markdown"], row["simhash"]) for row in rows(out)] == [("See it now", simhash("See it now"))]


def test_robots_txt_comes_from_the_archive(tmp_path, client, served):
    def robots(host, body=b"", **fields):
        return Page(f"https://{host}.example/robots.txt", body, content_type="text/plain", **fields)

    captures = [
        robots("a", b"\xef\xbb\xbfUser-agent: GPTBot/1.0\nDisallow: /private"),
        robots("moved", status=301, redirect="https://a.example/robots.txt"),
        robots("gone", b"User-agent: *\nDisallow: /", status=404),
        robots("down", status=503),
    ]
    build_archive(tmp_path / "archive", {"CC-MAIN-2026-30": captures}, wet=False)
    server, out = served(tmp_path / "archive"), tmp_path / "out"
    urls = [f"{host}.example/private" for host in ("a", "moved", "gone", "down", "absent")]
    source = dataset(tmp_path / "in", [doc(url, "x") for url in urls], [doc("a.example/open", "x")])
    command = ["curate", source, "--out", out, "--quality", "off", "--dedup", "off", "--respect", "robots"]
    server.fault = matching(r"\.warc\.gz", Status(404))
    assert run(*command, *flags(server)).code == 75
    server.reset()
    result = run(*command, *flags(server))
    assert result.code == 0 and "looking up robots.txt" in result.errors
    assert "URL list" not in result.errors and "of records" not in result.errors
    assert reasons(out) == {f"{host}.example/private": "robots_txt" for host in ("a", "moved", "down")}
    hosts = json.loads((out / "report.json").read_text())["robots_hosts"]
    assert hosts == {"found": 2, "no_capture": 1, "no_file": 1, "server_error": 1}


@pytest.mark.slow
def test_a_job_file_goes_from_a_search_to_a_corpus(tmp_path, client, private_cache):
    job = Path(__file__).parents[2] / "conf" / "corpus.yaml"
    report = cc.run(job, client=client, out=tmp_path / "pages", set={"curate.out": tmp_path / "corpus"})
    assert report.locations == len(cc.read_dataset(tmp_path / "pages"))
    assert 0 < len(cc.read_dataset(tmp_path / "corpus").compute()) == report.documents < report.locations


@pytest.mark.parametrize(
    "content",
    [
        "# mine\nBad.example # spam\nhttps://www.ok.example/a,b\n",
        "127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0 other.example bad.example\nok.example/a,b*",
        "! ads\n||bad.example^\nok.example##.banner\nnotbad.example,ok.example#@#.ad\n||ok.example/a,b\n",
        'domain,why\nbad.example,spam\tand more\n"ok.example/a,b",\n',
        '\ufeffMy list\r\nsource,Domain\r\nok.example,*.bad.example\r\n,\r\nme,"ok.example/a,b"\r\n',
    ],
)
def test_block_lists_as_people_save_them(tmp_path, content):
    (tmp_path / "list").write_text(content)
    blocklist = Blocklist.read([str(tmp_path / "list")], None)
    urls = ["bad.example", "a.BAD.example:8080/x", "ok.example/a,bc", "ok.example/a", "notbad.example/"]
    assert [bool(blocklist.match(f"http://{url}")) for url in urls] == [True, True, True, False, False]


def test_an_export_takes_a_filter_from_the_working_directory(tmp_path, client, sample, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text("import ccrawl_dask as cc\ndef keep(row): return cc.Drop('all', row['host'])")
    command = [
        "markdown",
        "export",
        "--locations",
        sample.root / "locations.jsonl",
        "--out",
        tmp_path / "out",
    ]
    command += ["--data-url", sample.archive.data_url, "--index-url", sample.archive.index_url]
    assert "cannot load own:nothing" in run(*command, "--filter", "own:nothing").errors
    assert run(*command, "--filter", "own:keep").code == 0
    assert "filtered:all" in reasons(tmp_path / "out").values() and not rows(tmp_path / "out")


@pytest.mark.slow
def test_the_go_tools_dataset_is_curated_into_an_object_store(tmp_path, client, sample, s3, caplog):
    (tmp_path / "block").write_text("other.example")
    out, options = f"s3://{s3.bucket}/out", {"storage_options": s3.options}
    report = cc.curate(sample.root / "existing", out, quality="off", block=tmp_path / "block", **options)
    assert "no opt_out column" in caplog.text
    curated = cc.read_dataset(out, **options).compute()
    assert len(curated) == report.documents > 0 and "opt_out" not in curated


@pytest.mark.parametrize(
    ("content", "forbidden"),
    [
        ("User-agent: Applebot\nUser-agent: GPT\nDisallow: /", None),
        ("user-agent: applebot-extended # why\ndisallow: /a", "Applebot-Extended"),
        ("User-agent: *\rDisallow: /b\rUser-agent: GPTBot/1.0\rDisallow: /a", "GPTBot"),
        ("User-agent: GPTBot (OpenAI)\nDisallow: /*$", "GPTBot"),
        (
            "User-agent: * # all\nDisallow: /\n\nUser-agent: GPTBot\nUser-agent: Applebot\nAllow: /",
            "Applebot-Extended",
        ),
        ("User-agent: *\nDisallow: /\nAllow: /a", None),
    ],
)
def test_robots_txt_names_a_crawler_by_its_whole_name(content, forbidden):
    agents = ["GPTBot", "Applebot-Extended"]
    objection = Robots(content).objection("https://a.example/a", agents)
    assert objection == (forbidden and f"forbids it to {forbidden}")


def test_against_compares_the_edited_text(tmp_path, client):
    source = dataset(tmp_path / "in", [doc("a.example/", text(1) + "\n\n![A boat](b.png)")])
    report = cc.curate(source, tmp_path / "out", against=source, dedup="text", no_links=True)
    assert report.skipped == {"duplicate_text": 1}


def test_columns_as_other_tools_write_them(tmp_path, client):
    columns = {"simhash": -1, "language": "eng", "fetch_time": pa.scalar(1001, pa.timestamp("ns"))}
    pages = [
        doc(f"a.example/{n}", text(n), **columns, language_confidence=c) for n, c in enumerate([1.0, None])
    ]
    report = cc.curate(dataset(tmp_path / "in", pages), tmp_path / "out", lang="eng", dedup="off")
    assert report.skipped == {"language": 1} and rows(tmp_path / "out")[0]["simhash"] == 2**64 - 1
    source = dataset(tmp_path / "wrong", [doc("a.example/", text(1), words="many")])
    with pytest.raises(cc.UsageError, match=r"has a column words, a name that curate needs"):
        cc.curate(source, tmp_path / "none")


PLAIN = {"quality": "off", "dedup": "off"}


def test_an_opt_out_covers_the_earlier_captures_of_its_url_in_all_inputs(tmp_path, client):
    def capture(url, year, opt_out=""):
        return doc(url, f"{url} in {year}", crawl_date=f"{year}-01-01", opt_out=opt_out)

    old = dataset(
        tmp_path / "old",
        [capture("a.example/x", 2023), capture("a.example/y", 2023, "tdm"), capture("a.example/X", 2023)],
    )
    new = dataset(tmp_path / "new", [capture("www.a.example/x/", 2025, "noai"), capture("a.example/y", 2025)])
    cc.curate([old, new], tmp_path / "both", **PLAIN)
    assert [row["markdown"] for row in rows(tmp_path / "both")] == [
        "a.example/X in 2023",
        "a.example/y in 2025",
    ]
    assert [row["detail"] for row in rows(tmp_path / "both", "skipped")] == [
        "noai in a later capture",
        "tdm",
        "noai",
    ]
    # The capture that opted out is by now only a skipped row.
    cc.curate(new, tmp_path / "first", **PLAIN)
    cc.curate([old, tmp_path / "first"], tmp_path / "later", **PLAIN)
    assert rows(tmp_path / "later") == rows(tmp_path / "both")
    cc.curate(old, tmp_path / "against", against=tmp_path / "first", quality="off")
    assert reasons(tmp_path / "against")["a.example/x"] == "opt_out"
    # And here it was skipped for another reason.
    cc.curate(new, tmp_path / "chosen", respect="none", where="url.str.endswith('y')", **PLAIN)
    cc.curate([old, tmp_path / "chosen"], tmp_path / "last", **PLAIN)
    assert reasons(tmp_path / "last")["a.example/x"] == "opt_out"
    # And here it is two datasets back, in no row at all.
    cc.curate(tmp_path / "first", tmp_path / "second", respect="none", **PLAIN)
    (inherited := tmp_path / "second/.state/opt-outs.parquet").unlink()
    cc.curate(tmp_path / "first", tmp_path / "second", respect="none", **PLAIN)
    assert b"a.example" not in inherited.read_bytes()
    cc.write_dataset(cc.read_dataset(tmp_path / "second"), tmp_path / "third", parent=tmp_path / "second")
    cc.curate([old, tmp_path / "third"], tmp_path / "fourth", **PLAIN)
    assert reasons(tmp_path / "fourth") == {"a.example/x": "opt_out", "a.example/y": "opt_out"}
    # And here the user has removed it.
    cc.write_dataset(cc.read_dataset(new).query("opt_out == ''"), tmp_path / "own", parent=new)
    cc.curate([old, tmp_path / "own"], tmp_path / "fifth", **PLAIN)
    assert reasons(tmp_path / "fifth") == reasons(tmp_path / "fourth")


def test_the_users_own_text_columns_are_masked_and_none_is_replaced_silently(tmp_path, client, caplog):
    source = dataset(tmp_path / "in", [doc("a.example/u@v.org", text(1), text="To ann@post.org", words=9)])
    cc.curate(source, tmp_path / "out", mask_pii=True)
    [row] = rows(tmp_path / "out")
    assert (row["text"], row["url"]) == ("To email@example.com", "https://a.example/u@v.org")
    assert "the column words" in caplog.text
    with pytest.raises(cc.UsageError, match="a column words, a name that curate needs"):
        cc.curate(dataset(tmp_path / "other", [doc("a.example/", text(1), words="nine")]), tmp_path / "new")
    with pytest.raises(cc.UsageError, match="words clashes with a column that curate"):
        cc.export_markdown(source, tmp_path / "new", keep_columns="words", archive=cc.Archive(str(tmp_path)))


@pytest.mark.parametrize(
    ("respect", "removed"),
    [
        ("noindex", {"noai", "tdm", "noindex"}),
        ("none", set()),
        ("none,tdm", {"tdm"}),
        ("noai", {"noai", "tdm"}),
    ],
)
def test_respect_adds_to_the_default(tmp_path, client, respect, removed):
    source = dataset(tmp_path / "in", [doc(name, "x", opt_out=name) for name in ("noai", "tdm", "noindex")])
    cc.curate(source, tmp_path / "out", respect=respect, **PLAIN)
    assert set(reasons(tmp_path / "out")) == removed


def test_withheld_pages_leave_no_text_and_masking_covers_every_column(tmp_path, client):
    links = {"canonical_url": "https://a.example/?by=ann%40post.org", "license": "mailto:ann@post.org"}
    pages = [
        doc("a.example/1", "SECRET", opt_out="noai"),
        doc("bad.example/", "SECRET"),
        doc("a.example/2", "Soon."),
    ]
    source = dataset(tmp_path / "in", pages, [doc("a.example/3", text(1), **links)])
    (tmp_path / "block").write_text("bad.example")
    cc.curate(source, out := tmp_path / "out", block=tmp_path / "block", mask_pii=True)
    cc.inspect(out, tmp_path / "page.html")
    assert [row["text"] for row in rows(out, ".state/excerpts")] == ["Soon."]
    assert "SECRET" not in (tmp_path / "page.html").read_text() and "post.org" not in str(rows(out))


@pytest.mark.slow
def test_robots_txt_of_the_pages_own_crawl_counts_where_the_newest_has_no_answer(
    tmp_path, client, served, monkeypatch
):
    def robots(host, body=b"", **fields):
        return Page(f"https://{host}.example/robots.txt", body, content_type="text/plain", **fields)

    closed = b"User-agent: Other, GPTBot\nDisallow: /"
    crawls = {
        "CC-MAIN-2024-10": [robots(host, closed) for host in ("busy", "absent", "opened")] + [robots("down")],
        "CC-MAIN-2026-30": [
            robots("busy", status=429),
            robots("down", status=503),
            robots("opened"),
            robots("signal", b"User-agent: *\nContent-Signal: search=yes, ai-train=no\nAllow: /"),
            *(
                robots(f"hop{n}", status=301, redirect=f"https://hop{n + 1}.example/robots.txt")
                for n in range(3)
            ),
            robots("hop3", closed),
        ],
    }
    build_archive(tmp_path / "archive", crawls, wet=False)
    server, hosts = served(tmp_path / "archive"), ("busy", "absent", "opened", "down", "signal", "hop0")
    source = dataset(
        tmp_path / "in", [doc(f"{host}.example/", "x", crawl="CC-MAIN-2024-10") for host in hosts]
    )
    options = {"respect": "robots", "archive": cc.Archive(server.data_url, server.index_url), **PLAIN}
    tried = cc.curate(source, tmp_path / "out", dry_run=True, **options)
    assert "robots.txt of 6 hosts: up to 7 requests" in str(tried)
    server.reset()
    cc.curate(source, tmp_path / "out", mask_pii=True, **options)
    assert set(reasons(tmp_path / "out")) == {
        f"{host}.example/" for host in ("busy", "absent", "signal", "hop0")
    }
    assert sum(request.path.endswith("cluster.idx") for request in server.log) == 2
    cc.curate(tmp_path / "out", tmp_path / "again", **PLAIN)
    card = (tmp_path / "again/README.md").read_text()
    assert "robots.txt forbids it to any of" in card and "addresses in the text are masked" in card
    assert "were not applied" not in card and "Personal data was not removed" not in card


@pytest.mark.parametrize(
    ("lines", "refused"),
    [
        ("User-agent: *\nContent-Usage: train-ai=n\nContent-Usage: /a/ok train-ai=y", ["/a", "/b"]),
        ("User-agent: *\nContent-Usage: /b train-ai=n", ["/b"]),
        ("User-agent: *\nContent-Signal: search=no", []),
        ("User-agent: Other\nContent-Signal: ai-train=no\n\nUser-agent: *\nAllow: /", []),
        ("Content-Signal: ai-train=no\nUser-agent: GPTBot\nAllow: /", ["/a", "/a/ok", "/b"]),
        ("User-agent: *\nContent-Signal: ai-train=yes\n\nUser-agent: Other\nDisallow: /", []),
    ],
)
def test_robots_txt_may_refuse_training(lines, refused):
    robots = Robots(lines)
    assert [
        path for path in ("/a", "/a/ok", "/b") if robots.objection(f"https://a.example{path}", ["GPTBot"])
    ] == refused


def test_a_flag_for_paths_takes_all_that_a_wildcard_gives(tmp_path, client):
    new, first, second = (dataset(tmp_path / f"d{n}", [doc(f"a.example/{n}", text(n))]) for n in range(3))
    for number, words in enumerate(
        ([new, "--against", first, second], ["--against", first, "--against", second, new])
    ):
        assert run("curate", *words, "--out", tmp_path / f"out{number}").code == 0
        assert [row["url"] for row in rows(tmp_path / f"out{number}")] == ["https://a.example/0"]
    result = run("curate", "--against", first, second, new, "--out", tmp_path / "unclear")
    assert result.code == 2 and "put the datasets first" in result.errors
    for name in ("x", "y"):
        (tmp_path / name).write_text(f"{name}.example")
    source = dataset(tmp_path / "hosts", [doc(f"{name}.example/", text(name)) for name in "xyz"])
    assert (
        run("curate", source, "--block", tmp_path / "x", tmp_path / "y", "--out", tmp_path / "blocked").code
        == 0
    )
    assert len(rows(tmp_path / "blocked")) == 1


def test_the_data_folder_is_checked_as_its_dataset_is(tmp_path, client):
    cc.curate(
        dataset(tmp_path / "in", *([doc(f"a.example/{n}", text(n))] for n in range(2))), tmp_path / "first"
    )
    (tmp_path / "first/data/part-00001.parquet").unlink()
    for call in (lambda path: cc.curate(path, tmp_path / "out"), cc.read_dataset, cc.inspect):
        with pytest.raises(cc.CcrawlError, match="is damaged"):
            call(tmp_path / "first/data")


@pytest.mark.parametrize(
    "body", ["<div id=app></div>", f"<p>{'Der Fluss stieg in der Nacht über die Ufer. ' * 4}</p>"]
)
def test_an_opt_out_counts_although_its_capture_gave_no_document(body, tmp_path, client):
    page = Page("https://a.example/x", f'<meta name="robots" content="noai">{body}'.encode())
    write_warc(tmp_path / "new.warc.gz", [page])
    archive = cc.Archive(str(tmp_path))
    assert not cc.export_markdown(
        warc=tmp_path / "new.warc.gz", out=tmp_path / "new", lang="pol", archive=archive
    ).documents
    old = dataset(tmp_path / "old", [doc("a.example/x", text(1)), doc("a.example/y", text(2))])
    cc.curate([old, tmp_path / "new"], tmp_path / "out")
    assert reasons(tmp_path / "out") == {"a.example/x": "opt_out"}
