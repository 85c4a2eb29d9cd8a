import io
import random
import zipfile

import pytest

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.warc.record import as_gzip_member, parse_record
from ccrawl_dask.warc.whole import ARCHIVE_NAME, cut_records
from ccrawl_dask.warc.zstandard import Frames, zstd
from tests.archives import ENGLISH, raw_record


def response(number, zipped=False):
    words = random.Random(number).choices(ENGLISH.split(), k=200)
    block = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>{' '.join(words)}".encode()
    return raw_record(block, url=f"http://site.example/{number}", zipped=zipped)


RECORDS = [response(number) for number in range(6)]
PARSED = [parse_record(record) for record in RECORDS]
DICTIONARY = zstd.train_dict([response(number) for number in range(60)], 2000)


def frame(data, dictionary=None):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}, zstd_dict=dictionary)


def skippable(content, first_byte=b"\x5d"):
    return first_byte + b"\x2a\x4d\x18" + len(content).to_bytes(4, "little") + content


class Unseekable(io.BytesIO):
    """Makes zipfile write each entry's size after the entry, as crawlers that stream their output do."""

    def seek(self, *args):
        raise OSError


def wacz(file, method=zipfile.ZIP_STORED, zip64=False):
    members = [response(number, zipped=True) for number in range(6)]
    entries = [
        ("pages/pages.jsonl", b'{"text": "PK\x07\x08 WARC/1.0\r\n"}\n' * 3000, zipfile.ZIP_STORED),
        ("archive/a.warc.gz", b"".join(members[:3]), method),
        ("indexes/index.cdx", b"example,site)/ 2024\n" * 50, zipfile.ZIP_DEFLATED),
        ("archive/b.warc", b"".join(RECORDS[3:]), method),
        ("datapackage.json", b"{}", zipfile.ZIP_DEFLATED),
    ]
    with zipfile.ZipFile(file, "w") as archive:
        for name, content, compression in entries:
            info = zipfile.ZipInfo(name)
            info.compress_type = compression
            with archive.open(info, "w", force_zip64=zip64) as entry:
                entry.write(content)
    return file.getvalue()


WITH_DICTIONARY = b"".join(frame(record, DICTIONARY) for record in RECORDS)
WHOLE = b"".join(RECORDS)
LOCATED = {
    "zstd": b"".join(map(frame, RECORDS)),
    "zstd, dictionary": skippable(DICTIONARY.dict_content) + WITH_DICTIONARY,
    "zstd, compressed dictionary": skippable(frame(DICTIONARY.dict_content)) + WITH_DICTIONARY,
    "zstd, two frames a record": b"".join(frame(record[:300]) + frame(record[300:]) for record in RECORDS),
    "zstd, extension frames": b"".join(frame(record) + skippable(b"note", b"\x51") for record in RECORDS),
    "wacz": wacz(io.BytesIO()),
    "wacz, zip64": wacz(io.BytesIO(), zip64=True),
    "wacz, streamed": wacz(Unseekable()),
    "wacz, streamed zip64": wacz(Unseekable(), zip64=True),
}
UNLOCATED = {
    "zstd, one frame": frame(WHOLE),
    "pzstd": b"".join(
        skippable(b"size", b"\x50") + frame(WHOLE[at : at + 999]) for at in range(0, len(WHOLE), 999)
    ),
    "wacz, deflated": wacz(io.BytesIO(), zipfile.ZIP_DEFLATED),
    "wacz, deflated and streamed": wacz(Unseekable(), zipfile.ZIP_DEFLATED),
}
FILES = LOCATED | UNLOCATED


def reader(data):
    return lambda offset, length: data[offset : offset + length]


def cut(data, start=0):
    return list(
        cut_records((data[at : at + 701] for at in range(start, len(data), 701)), start, reader(data))
    )


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_its_records_and_nothing_else_from_any_resume_offset(kind):
    cuts = cut(FILES[kind])
    assert [parse_record(one.record) for one in cuts] == PARSED
    assert all((one.offset is not None) == (kind in LOCATED) for one in cuts)
    for done, one in enumerate(cuts, 1):
        if one.next_offset is not None:
            assert cut(FILES[kind], one.next_offset) == cuts[done:]


@pytest.mark.parametrize("kind", LOCATED)
def test_a_record_is_read_by_its_location(kind):
    data = FILES[kind]
    frames = Frames(reader(data))
    stored = [frames.standalone(data[one.offset : one.offset + one.length]) for one in cut(data)]
    assert [parse_record(record) for record in stored] == PARSED
    assert [parse_record(as_gzip_member(record)) for record in stored] == PARSED


def test_a_missing_dictionary_is_named():
    with pytest.raises(UnreadableError, match="needs a dictionary"):
        parse_record(frame(RECORDS[0], DICTIONARY))
    [only] = cut(WITH_DICTIONARY)
    assert "needs a dictionary" in only.record.detail and only.length == len(WITH_DICTIONARY)


@pytest.mark.parametrize("kind", ["zstd", "zstd, dictionary"])
def test_a_damaged_frame_fails_alone(kind):
    sound = cut(FILES[kind])
    for place in range(sound[2].offset + 12, sound[3].offset, 7):
        data = bytearray(FILES[kind])
        data[place] ^= 0xFF
        cuts = cut(bytes(data))
        assert cuts[:2] + cuts[3:] == sound[:2] + sound[3:]
        assert cuts[2] == sound[2] or cuts[2].record.reason == "bad_record"


@pytest.mark.parametrize("kind", FILES)
def test_a_file_that_is_cut_off_says_so(kind):
    data = FILES[kind]
    for size in (len(data) // 2 + 1, len(data) - 3):
        assert cut(data[:size])[-1].record.reason == "bad_record"


def test_a_frame_that_expands_past_the_limit_is_refused():
    with pytest.raises(UnreadableError, match="64 MiB"):
        parse_record(zstd.compress(RECORDS[0] + bytes(65 << 20), 1))


@pytest.mark.parametrize(
    ("url", "is_web"), [("https://site.example/", True), ("urn:text:https://site.example/", False)]
)
def test_only_a_resource_with_a_web_url_is_a_page(url, is_web):
    record = parse_record(raw_record(b"<p>Saved", "Content-Type: text/html", kind="resource", url=url))
    assert (record.is_web_resource, record.media_type, record.body) == (is_web, "text/html", b"<p>Saved")


@pytest.mark.parametrize(
    ("declared", "body", "expected"),
    [
        ("Application/PDF; qs=0.001", b"", "application/pdf"),
        ("application/octet-stream", b"%PDF-1.4", "application/pdf"),
        ("text/html", b"\r\n%PDF-1.7", "application/pdf"),
        ("application/xhtml+xml", b"<p>%PDF-1.4", "text/html"),
        ("image/PNG", b"\x89PNG", "image/png"),
    ],
)
def test_the_media_type_follows_the_bytes_and_the_header(declared, body, expected):
    block = f"HTTP/1.1 200 OK\r\nContent-Type: {declared}\r\n\r\n".encode() + body
    assert parse_record(raw_record(block)).media_type == expected


def test_a_folder_lists_archives_but_not_their_indexes():
    names = [
        "a.warc",
        "a.WARC.ZST",
        "a.arc.gz",
        "a.warc.wet.gz",
        "a.wacz",
        "a.cdx.gz",
        "a.zip",
        "a.warc.os.cdx.zst",
    ]
    assert list(filter(ARCHIVE_NAME.fullmatch, names)) == names[:5]


def test_the_reported_zstd_file_gives_its_pages(real_data):
    cuts = cut((real_data / "reported/zst.warc.zst").read_bytes())
    assert any(b"eleven evenings" in parse_record(one.record).body for one in cuts)
