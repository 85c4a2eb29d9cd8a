import gzip
import io
import zlib

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from warcio.archiveiterator import ArchiveIterator

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.warc.record import as_gzip_member, parse_record
from ccrawl_dask.warc.whole import cut_records
from tests.archives import raw_record

HTML = b"<html><body><p>" + "Một đoạn văn. ".encode() * 40 + b"</p></body></html>"


def response(body, *headers, warc=(), **options):
    head = "\r\n".join(["HTTP/1.1 200 ", "content-type: text/html", *headers, "", ""]).encode()
    return raw_record(head + body, *warc, **options)


def chunked(body):
    return b"".join(b"%x;a=b\r\n%s\r\n" % (len(piece), piece) for piece in (body[:50], body[50:], b""))


ENCODED = {
    "Transfer-Encoding: chunked": chunked(HTML),
    "Content-Encoding: gzip": gzip.compress(HTML),
    "Content-Encoding: br": brotli.compress(HTML),
    "Content-Encoding: deflate": zlib.compress(HTML),
    "Content-Encoding: DEFLATE": zlib.compress(HTML, wbits=-15),
    "Content-Encoding: gzip\r\nTransfer-Encoding: chunked": chunked(gzip.compress(HTML)),
    "Content-Encoding: gzip, br": brotli.compress(gzip.compress(HTML)),
    "X-Nothing: said": gzip.compress(HTML),
    f"Content-Length: {len(HTML)}": b"\r\n" + HTML,
}


@pytest.mark.parametrize("header", ENCODED)
def test_an_encoding_is_undone_when_true_and_ignored_when_false(header):
    assert parse_record(response(ENCODED[header], header)).body == HTML
    assert parse_record(response(HTML, header)).body == HTML


def test_text_that_looks_like_a_chunk_size_is_kept():
    body = b"abc\r\n" + HTML * 9
    assert parse_record(response(body, "Transfer-Encoding: chunked")).body == body


def test_a_cut_payload_gives_what_there_is():
    assert parse_record(response(chunked(HTML)[:40], "Transfer-Encoding: chunked")).body == HTML[:32]
    assert parse_record(response(gzip.compress(HTML)[:-8], "Content-Encoding: gzip")).body == HTML


@pytest.mark.parametrize("coding", ["gzip", "br"])
def test_a_payload_that_inflates_past_the_limit_is_refused(coding):
    zeros = bytes(70 << 20)
    bomb = gzip.compress(zeros, 1) if coding == "gzip" else brotli.compress(zeros, quality=0)
    with pytest.raises(UnreadableError, match="64 MiB") as caught:
        parse_record(response(bomb, f"Content-Encoding: {coding}"))
    assert caught.value.url == "http://site.example/"


@pytest.mark.parametrize("date", ["yesterday", "", "2024-13-45T00:00:00Z", "0001-01-01T00:00:00+05:00"])
def test_an_unreadable_date_costs_only_itself(date):
    record = parse_record(response(HTML, warc=[f"WARC-Date: {date}"]))
    assert (record.fetch_time, record.body, record.status) == (None, HTML, 200)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_slice_that_is_off_is_no_record(zipped):
    stored = response(HTML, zipped=zipped)
    for wrong in (stored[1:], stored[:-9], b"", b"a b c d 0\n"):
        with pytest.raises(UnreadableError) as caught:
            parse_record(wrong)
        assert caught.value.reason == "bad_record"
    assert gzip.decompress(as_gzip_member(stored + stored)) == response(HTML, zipped=False)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 220), st.binary(max_size=4)), max_size=4), st.booleans())
def test_damage_gives_a_record_or_a_reason_and_nothing_else(edits, zipped):
    stored = bytearray(response(chunked(HTML), "Transfer-Encoding: chunked", zipped=False))
    for place, replacement in edits:
        stored[place : place + 2] = replacement
    stored = gzip.compress(stored) if zipped else bytes(stored)
    for candidate in [
        stored,
        *(cut.record for cut in cut_records(iter([stored])) if isinstance(cut.record, bytes)),
    ]:
        try:
            assert isinstance(parse_record(candidate).body, bytes)
        except UnreadableError as error:
            assert error.reason == "bad_record"


@given(st.integers(0, 10_000), st.integers(1, 700))
def test_a_damaged_member_of_a_whole_file_fails_alone(place, block):
    members = [response(HTML, url=f"http://site.example/{n}") for n in range(4)]
    data = bytearray(b"".join(members))
    # Past the gzip header, parts of which nothing checks.
    data[len(members[0]) + 10 + place % (len(members[1]) - 20)] ^= 0xFF
    cuts = list(cut_records(bytes(data[i : i + block]) for i in range(0, len(data), block)))
    assert [(cut.length, isinstance(cut.record, bytes)) for cut in cuts] == [
        (len(member), n != 1) for n, member in enumerate(members)
    ]


def test_a_file_that_is_cut_short_says_so():
    for zipped in (True, False):
        whole, cut = cut_records(iter([(response(HTML, zipped=zipped) * 2)[:-30]]))
        assert parse_record(whole.record).body == HTML and cut.record.reason == "bad_record"


def test_every_real_file_is_cut_where_warcio_cuts_it(real_data):
    for path in sorted(real_data.glob("warc/*/*")):
        data = path.read_bytes()
        cuts = list(cut_records(iter([data])))
        if "single-gzip-member" in path.name:
            assert [cut.offset for cut in cuts] == [None] * 6
            continue
        records = ArchiveIterator(io.BytesIO(data), no_record_parse=True)
        expected = [(records.get_record_offset(), records.get_record_length()) for _ in records]
        assert [(cut.offset, cut.length) for cut in cuts] == expected, path
        for cut in cuts:
            assert parse_record(data[cut.offset : cut.offset + cut.length]) == parse_record(cut.record)


def test_a_sloppy_url_is_repaired_without_logging(caplog):
    assert parse_record(response(HTML, url="<http://site.example/a b>")).url == "http://site.example/a%20b"
    assert not caplog.records
