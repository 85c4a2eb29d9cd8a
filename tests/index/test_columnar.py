import gzip
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.errors import CcrawlError, IncompleteError, UsageError
from ccrawl_dask.index.cache import WHOLE
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.routes.columnar import plan, remote, route
from ccrawl_dask.index.search import open_route, search_tables
from ccrawl_dask.sample.indexes import columnar_name, columnar_table, write_columnar
from ccrawl_dask.sample.sites import CRAWLS
from ccrawl_dask.schema import CAPTURES, to_table
from ccrawl_dask.urlkey import urlkey
from tests.commands import flags, run, wait_until
from tests.faults import FlippedByte, Status, first

CRAWL = "CC-MAIN-2026-30"
HOSTS = [
    *("a.example", "www.a.example", "a.example:8080", "sub.a.example", "a-b.example", "aa.example"),
    *("b.example", "c.test", "xn--bcher-kva.test", "z.invalid"),
]


def capture(rng, number, host):
    url = f"https://{host}/{rng.getrandbits(64):x}"
    return dict.fromkeys(CAPTURES.names) | {
        "crawl": CRAWL,
        "urlkey": urlkey(url),
        "timestamp": f"202607{rng.randint(10, 20)}{rng.randint(10, 23)}5959",
        "url": url,
        "mime": rng.choice(["text/html", "TEXT/HTML", "application/pdf", None]),
        "status": rng.choice([200, 200, 404, None]),
        "digest": f"{rng.getrandbits(128):032X}",
        "length": 100,
        "offset": number * 100,
        "filename": f"crawl-data/{CRAWL}/segments/1/warc/0.warc.gz",
        "languages": rng.choice(["vie", "eng,vie", None] if host == "c.test" else ["eng", "nan"]),
    }


def write_index(root, rows, files, **options):
    names = [columnar_name(CRAWL, "warc", part) for part in range(files)]
    for part, name in enumerate(names):
        share = rows[len(rows) * part // files : len(rows) * (part + 1) // files]
        write_columnar(root / name, columnar_table(share), **options)
    manifest = root / f"crawl-data/{CRAWL}/cc-index-table.paths.gz"
    manifest.parent.mkdir(parents=True)
    manifest.write_bytes(gzip.compress("\n".join(names).encode()))
    return root


@pytest.fixture(scope="module")
def rows():
    rng = random.Random(1)
    made = [capture(rng, number, rng.choice(HOSTS)) for number in range(3000)]
    return sorted(made, key=lambda row: row["urlkey"])


@pytest.fixture(scope="module")
def new_index(rows, tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("new"), rows, 2, row_group_rows=250)


@pytest.fixture(scope="module")
def old_index(rows, tmp_path_factory):
    shuffled = random.Random(2).sample(rows, len(rows))
    return write_index(tmp_path_factory.mktemp("old"), shuffled, 2, row_group_rows=700, old=True)


def searching(archive, crawls=(CRAWL,), pattern=None, **filters):
    return open_route(Selection.of(pattern=pattern, crawls=crawls, via="columnar", **filters), archive)


def found(*arguments, **filters):
    tables = search_tables(searching(*arguments, **filters), CAPTURES)
    return [row for table in tables for row in table.to_pylist()]


def make_query(**filters):
    return Selection.of(via="columnar", **filters).query()


def unordered(rows):
    return Counter(tuple(row[name] for name in CAPTURES.names) for row in rows)


def host(row):
    return row["url"].split("/")[2].partition(":")[0]


def columns_requested(root, server):
    """The columns, by file and row group, whose middle byte was requested."""
    touched = set()
    for request in server.log:
        if request.path.endswith(".parquet") and not str(request.headers.get("Range")).startswith("bytes=-"):
            start, stop = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
            metadata = pq.read_metadata(root / request.path.lstrip("/"))
            for group in range(metadata.num_row_groups):
                for chunk in map(metadata.row_group(group).column, range(metadata.num_columns)):
                    if start <= chunk.dictionary_page_offset + chunk.total_compressed_size // 2 <= stop:
                        touched.add((request.path, group, chunk.path_in_schema))
    return touched


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({}, lambda row: True),
        ({"domain": "a.example"}, lambda row: host(row) in ("a.example", "www.a.example", "sub.a.example")),
        ({"host": "a.example"}, lambda row: host(row) == "a.example"),
        ({"host": "WWW.a.example,bücher.test"}, lambda row: host(row).startswith(("www", "xn--"))),
        (
            {"tld": "test", "status": 404, "subset": "warc"},
            lambda row: host(row).endswith(".test") and row["status"] == 404,
        ),
        ({"lang": "vie"}, lambda row: row["languages"] in ("vie", "eng,vie")),
        ({"main_lang": "vie,nan"}, lambda row: row["languages"] in ("vie", "nan")),
        ({"mime": "text/html"}, lambda row: row["mime"] in ("text/html", "TEXT/HTML")),
        ({"from_": "2026-07-12", "to": "2026-07-12"}, lambda row: row["timestamp"].startswith("20260712")),
        ({"pattern": "b.example/a*"}, lambda row: row["url"].startswith("https://b.example/a")),
        (
            {"url_contains": "ff", "lang": "eng"},
            lambda row: "ff" in row["url"] and "eng" in str(row["languages"]),
        ),
    ],
)
def test_sorted_and_old_files_give_what_a_plain_filter_gives(rows, new_index, old_index, filters, wanted):
    expected = [row for row in rows if wanted(row)]
    assert expected
    assert found(Archive(new_index), **filters) == expected
    assert unordered(found(Archive(old_index), **filters)) == unordered(expected)
    assert searching(Archive(new_index), **filters).count() == len(expected)


@pytest.mark.parametrize("filters", [{}, {"subset": "robotstxt"}, {"subset": "warc", "status": 200}])
def test_every_crawl_of_the_sample_gives_its_captures(sample, filters):
    expected = make_query(**filters).keep(pa.Table.from_pylist(sample.captures, CAPTURES)).to_pylist()
    assert expected
    assert unordered(found(sample.archive, CRAWLS, **filters)) == unordered(expected)


def test_wide_columns_are_read_only_where_a_row_group_has_a_match(rows, new_index, served):
    server = served(new_index)
    found(Archive(server.data_url), lang="vie")
    touched = columns_requested(new_index, server)
    matching = {number // 250 for number, row in enumerate(rows) if "vie" in str(row["languages"])}
    assert sum(column == "url" for *_, column in touched) == len(matching) < 4
    assert not any(column == "url_path" for *_, column in touched)


def test_statistics_spare_other_domains_and_a_count_reads_only_its_filter(rows, new_index, served):
    server = served(new_index)
    searching(Archive(server.data_url), domain="b.example").count()
    touched = columns_requested(new_index, server)
    assert {column for *_, column in touched} == {"url_host_name"}
    assert len(touched) == len({number // 250 for number, row in enumerate(rows) if host(row) == "b.example"})
    # The manifest, two requests for the first footer and one for the second, and the chunks.
    assert len(server.log) == 4 + len(touched)


def test_a_large_row_group_is_streamed_and_split_into_partitions(rows, old_index, monkeypatch):
    monkeypatch.setattr(remote, "MAX_HELD", 2000)
    monkeypatch.setattr(remote, "BATCH_ROWS", 100)
    monkeypatch.setattr("ccrawl_dask.index.routes.columnar.scan.TABLE_ROWS", 100)
    monkeypatch.setattr(plan, "SCAN_ROWS", 200)
    monkeypatch.setattr(route, "SCAN_ROWS", 200)
    frame = searching(Archive(old_index)).frame()
    assert frame.map_partitions(len).compute().max() == 200
    assert unordered(to_table(frame.compute(), CAPTURES).to_pylist()) == unordered(rows)


def test_the_frame_runs_on_a_cluster_and_may_be_empty(rows, new_index, client):
    frame = searching(Archive(new_index), status=404, subset="warc").frame()
    assert frame["url"].compute().tolist() == [row["url"] for row in rows if row["status"] == 404]
    nothing = searching(Archive(new_index), status=599).frame().compute()
    assert (len(nothing), list(nothing.columns)) == (0, CAPTURES.names)


def test_a_sample_is_repeatable_and_of_a_large_index_reads_less(rows, new_index, served, monkeypatch):
    server = served(new_index)
    archive = Archive(server.data_url)
    whole = found(archive, sample=0.1)
    assert whole == make_query(sample=0.1).keep(pa.Table.from_pylist(rows, CAPTURES)).to_pylist()
    cost = len(columns_requested(new_index, server))
    server.reset()
    monkeypatch.setattr(plan, "SAMPLE_FILES", 1)
    cheap = found(archive, sample=0.1)
    assert len(columns_requested(new_index, server)) < 0.6 * cost
    assert cheap == found(archive, sample=0.1)
    assert 250 < len(cheap) < 350
    assert unordered(cheap) <= unordered(rows)


def test_a_filter_on_a_column_that_a_crawl_lacks_is_refused_before_any_row(sample):
    with pytest.raises(UsageError, match=f"{CRAWLS[-1]} has no column content_languages"):
        next(searching(sample.archive, CRAWLS, lang="vie").tables(CAPTURES))


def test_a_crawl_that_lacks_a_column_is_left_out_unless_it_was_named(sample, caplog):
    expected = found(sample.archive, CRAWLS[:-1], lang="vie")
    assert expected
    assert unordered(found(sample.archive, "all", lang="vie")) == unordered(expected)
    assert f"left out {CRAWLS[-1]}, whose index lacks a column" in caplog.text
    with pytest.raises(UsageError, match="has no column content_languages"):
        found(sample.archive, CRAWLS[-1].split("-")[2], lang="vie")


def test_an_unknown_crawl_names_its_neighbours(sample):
    with pytest.raises(UsageError, match=CRAWLS[0]):
        found(sample.archive, ["CC-MAIN-2026-31"])


def test_damage_is_read_again_and_is_an_error_if_it_stays(rows, new_index, served):
    server = served(new_index)
    archive = Archive(server.data_url, retries=1)

    def on_urls(fault):
        return lambda request: fault(request) if "bytes=4-" in request.headers.get("Range", "") else None

    server.fault = on_urls(first(1, FlippedByte()))
    assert found(archive) == rows
    server.fault = on_urls(lambda request: FlippedByte())
    with pytest.raises(CcrawlError, match="is damaged in row group 0"):
        found(archive)
    server.fault = lambda request: Status(404) if "part-00001" in request.path else None
    with pytest.raises(CcrawlError, match="part-00001"):
        found(archive)


WAYS = {
    "stream": lambda search: sum(map(len, search_tables(search, CAPTURES))),
    "count": lambda search: search.count(),
    "frame": lambda search: len(search.frame().compute(scheduler="sync")),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_rerun_after_an_outage_requests_only_what_is_missing(rows, new_index, served, private_cache, way):
    server = served(new_index)
    archive, expected = Archive(server.data_url, retries=0), sum(row["status"] == 200 for row in rows)

    def requested():
        asked = Counter((request.path, request.range) for request in server.log if request.status < 300)
        server.reset()
        return asked

    assert WAYS[way](searching(archive, status=200)) == expected
    healthy = requested()
    assert not list(private_cache.glob("*/*/*"))

    # The two files are scanned in either order, or at once. Only the very last request fails.
    server.fault = lambda request: Status(500) if len(server.log) == healthy.total() else None
    with pytest.raises(IncompleteError):
        WAYS[way](searching(archive, status=200))
    wait_until(lambda: list(private_cache.rglob(f"*{WHOLE}")))
    last = server.log[-1]
    requested()
    assert WAYS[way](searching(archive, status=200)) == expected
    again = requested()
    assert {path for path, _ in again} == {last.path}
    assert again < healthy
    assert not list(private_cache.glob("*/*/*"))


@pytest.mark.parametrize("command", ["count --lang eng", "locations --lang vie", "locations --status 200"])
def test_a_dry_run_reads_only_footers_and_brackets_the_real_run(new_index, served, command):
    server = served(new_index)
    query = ["columnar", *command.split(), "-c", CRAWL, *flags(server)]
    (estimate,) = run(*query, "--dry-run", "--rate", 1000).rows
    assert len(server.log) == 4  # the manifest and the footers
    server.reset()
    assert "The whole query reads" in run(*query).errors
    reads = [request for request in server.log if request.path.endswith(".parquet")]
    assert estimate["min_bytes"] <= sum(request.sent for request in reads) <= 1.25 * estimate["bytes"]
    assert len(reads) <= estimate["requests"]
    if "--status" in command:  # every row group has a match
        assert sum(request.sent for request in reads) >= estimate["bytes"]


def test_the_cost_is_said_before_any_row_group_is_read(new_index, served, monkeypatch, caplog):
    monkeypatch.setattr(route, "_WARN_ABOVE_BYTES", 1000)
    server = served(new_index)
    searching(Archive(server.data_url), lang="vie").frame()
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert ("The whole query reads between" in warning, len(server.log)) == (True, 4)
