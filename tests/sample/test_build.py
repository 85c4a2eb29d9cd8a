import gzip
import hashlib
import io
import json
from collections import Counter
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import pytest
from warcio.archiveiterator import ArchiveIterator

from ccrawl_dask.sample.build import build_archive, build_sample
from ccrawl_dask.sample.indexes import COLUMNAR
from ccrawl_dask.sample.records import Page
from ccrawl_dask.sample.sites import CRAWLS, LOST_URL
from ccrawl_dask.schema import CAPTURES, DOCUMENTS
from ccrawl_dask.urlkey import urlkey


def manifest(root, crawl, kind):
    return gzip.decompress((root / f"crawl-data/{crawl}/{kind}.paths.gz").read_bytes()).decode().split()


def records(path):
    with path.open("rb") as file:
        return [(r.rec_type, r.rec_headers, r.raw_stream.read()) for r in ArchiveIterator(file)]


def fingerprint(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root): hashlib.sha256(path.read_bytes()).digest() for path in files}


def test_a_second_build_gives_the_same_bytes(sample, tmp_path):
    assert build_sample(tmp_path) == sample.captures
    assert fingerprint(tmp_path) == fingerprint(sample.root)


def test_every_capture_but_the_lost_one_locates_its_own_record(sample):
    missing = []
    for capture in sample.captures:
        assert list(capture) == CAPTURES.names
        path = sample.root / capture["filename"]
        if not path.exists():
            missing.append((capture["url"], capture["status"]))
            continue
        member = path.read_bytes()[capture["offset"] :][: capture["length"]]
        assert gzip.decompress(member).endswith(b"\r\n\r\n")
        record = next(ArchiveIterator(io.BytesIO(member), check_digests="raise"))
        record.content_stream().read()
        assert record.rec_type == ("revisit" if capture["status"] == 304 else "response")
        assert record.rec_headers["WARC-Target-URI"] == capture["url"]
        assert record.rec_headers["WARC-Payload-Digest"] == (
            capture["digest"] and f"sha1:{capture['digest']}"
        )
        assert record.http_headers.get_statuscode() == str(capture["status"])
    assert missing == [(LOST_URL, 200)]


def test_records_come_in_triples_and_the_wet_file_holds_their_text(sample):
    warcs, wets = (manifest(sample.root, CRAWLS[0], kind) for kind in ("warc", "wet"))
    text = ""
    for warc, wet in zip(warcs, wets, strict=True):
        _, *found = records(sample.root / warc)
        assert [kind for kind, _, _ in found] == ["request", "response", "metadata"] * (len(found) // 3)
        html = [head for _, head, _ in found if head["WARC-Identified-Payload-Type"] == "text/html"]
        _, *converted = records(sample.root / wet)
        assert [head["WARC-Refers-To"] for _, head, _ in converted] == [
            head["WARC-Record-ID"] for head in html
        ]
        text += "".join(body.decode() for _, _, body in converted)
    assert {"Nấu phở bò tại nhà", "На реке начался ледоход", "山村的春茶开始采摘"} <= set(text.split("\n"))
    assert "window.visits" not in text


@pytest.mark.parametrize("crawl", CRAWLS)
def test_zipnum_holds_the_captures_in_order_and_a_key_spans_blocks(sample, crawl):
    folder = sample.root / f"cc-index/collections/{crawl}/indexes"
    entries = [line.split("\t") for line in (folder / "cluster.idx").read_text().splitlines()]
    lines = []
    for number, (key, shard, offset, length, sequence) in enumerate(entries, start=1):
        block = gzip.decompress((folder / shard).read_bytes()[int(offset) :][: int(length)]).decode()
        assert block.startswith(key + " {") and int(sequence) == number
        lines += block.splitlines()
    assert lines == sorted(lines)
    found = [json.loads(line.split(" ", 2)[2]) for line in lines]
    assert [(row["filename"], row["offset"], row.get("charset")) for row in found] == [
        (c["filename"], str(c["offset"]), c["encoding"]) for c in sample.captures if c["crawl"] == crawl
    ]
    assert len({entry[1] for entry in entries}) > 1
    assert Counter(entry[0].split()[0] for entry in entries)["example,news)/"] >= 3


def test_some_urlkey_spans_two_shards(sample):
    spanning = []
    for crawl in CRAWLS:
        shards = sorted(sample.root.glob(f"cc-index/collections/{crawl}/indexes/cdx-*.gz"))
        keys = [{line.split()[0] for line in gzip.decompress(s.read_bytes()).splitlines()} for s in shards]
        spanning += [key for key, count in Counter(k for shard in keys for k in shard).items() if count > 1]
    assert spanning


@pytest.mark.parametrize("crawl", CRAWLS)
def test_the_columnar_index_holds_the_captures_in_the_form_of_its_time(sample, crawl):
    old = crawl == CRAWLS[-1]
    found = []
    for name in manifest(sample.root, crawl, "cc-index-table"):
        file = pq.ParquetFile(sample.root / name)
        rows = file.read().to_pylist()
        found += [(r["url"], f"{r['fetch_time']:%Y%m%d%H%M%S}", r["warc_record_offset"]) for r in rows]
        keys = [row["url_surtkey"] for row in rows]
        assert (keys == sorted(keys)) != old
        assert file.metadata.row_group(0).column(0).is_stats_set != old
        assert ("content_languages" in file.schema.names) != old
        assert (file.schema.column(file.schema.names.index("fetch_time")).physical_type == "INT96") == old
        if "subset=warc" in name:
            assert {row["fetch_status"] for row in rows} == {200}
            assert file.num_row_groups > 1
    expected = [(c["url"], c["timestamp"], c["offset"]) for c in sample.captures if c["crawl"] == crawl]
    assert sorted(found) == sorted(expected)


def test_the_columnar_schema_is_the_real_one(real_data):
    fields = json.loads((real_data / "columnar/cc-index-schema-flat.json").read_text())["fields"]
    types = {"string": "string", "integer": "int32", "short": "int16", "timestamp": "timestamp[ms, tz=UTC]"}
    expected = [(f["name"], types[f["type"]]) for f in fields if f["name"] not in ("crawl", "subset")]
    assert {(field.name, str(field.type)) for field in COLUMNAR} <= set(expected)


def test_the_sample_stays_on_reserved_hosts_and_has_every_oddity(sample):
    hosts = {urlsplit(capture["url"]).hostname for capture in sample.captures}
    assert all(host.endswith(".example") or host in ("example.com", "example.org") for host in hosts)
    assert {capture["status"] for capture in sample.captures} == {200, 301, 304, 404, 503}
    assert {"application/pdf", "image/png"} <= {capture["mime-detected"] for capture in sample.captures}
    versions = {(c["url"], c["digest"]) for c in sample.captures if c["status"] == 200}
    assert max(Counter(url for url, _ in versions).values()) > 1
    assert max(Counter(digest for _, digest in versions).values()) > 1


def test_the_inputs_beside_the_sample_refer_to_it(sample):
    places = {(capture["filename"], capture["offset"]) for capture in sample.captures}
    locations = [json.loads(line) for line in (sample.root / "locations.jsonl").read_text().splitlines()]
    assert {(row["filename"], row["offset"]) for row in locations} <= places
    assert LOST_URL in {row["url"] for row in locations}

    keys = {capture["urlkey"] for capture in sample.captures}
    urls = (sample.root / "urls.txt").read_text("utf-8").splitlines()
    assert [urlkey(url) in keys for url in urls[:-2]] == [True] * 5 + [False] * 2
    for invalid in urls[-2:]:
        with pytest.raises(ValueError):
            urlkey(invalid)

    existing = pq.read_table(sample.root / "existing/data/part-00000.parquet")
    assert existing.schema.names == DOCUMENTS.names[:12]
    news = {c["url"] for c in sample.captures if c["languages"] and "news.example" in c["url"]}
    assert set(existing["url"].to_pylist()) < news
    assert 0.25 < existing.num_rows / len(news) < 0.4


def test_pages_of_ones_own_are_dealt_to_files_and_a_crawl_may_be_empty(tmp_path):
    pages = [Page(f"https://a.example/{number}", b"<p>%d</p>" % number) for number in range(7)]
    captures = build_archive(tmp_path, {"CC-MAIN-2024-10": [], "CC-MAIN-2026-30": pages}, files=2, wet=False)
    assert sorted(Counter(capture["filename"] for capture in captures).values()) == [3, 4]
    assert manifest(tmp_path, "CC-MAIN-2024-10", "warc") == []
    listed = json.loads((tmp_path / "collinfo.json").read_text())
    assert [crawl["id"] for crawl in listed] == ["CC-MAIN-2026-30", "CC-MAIN-2024-10"]
