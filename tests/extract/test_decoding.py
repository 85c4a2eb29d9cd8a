import gzip
import random
import unicodedata

import pytest

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.decoding import to_utf8

RUSSIAN = (
    "Москва стоит на реке, и каждую осень в город возвращаются студенты, чтобы начать новый учебный год. " * 3
)
CHINESE = "今天的天气很好，我们一起去公园散步，看到很多人在那里锻炼身体，孩子们也玩得非常开心。" * 3
JAPANESE = "今日はとても良い天気なので、公園へ散歩に行きました。子どもたちが楽しそうに遊んでいます。" * 3
KOREAN = "오늘은 날씨가 좋아서 공원에 산책을 하러 갔습니다. 아이들이 즐겁게 놀고 있었습니다. " * 3
GERMAN = "Die Bäckerei an der Straße öffnet früh, und die Brötchen kosten „nur“ 1 €. " * 3
POLISH = "Zażółć gęślą jaźń, bo żółw śpi pod źdźbłem, a łódź płynie wzdłuż brzegu. " * 3
THAI = "วันนี้อากาศดีมากเราจึงไปเดินเล่นที่สวนสาธารณะและเห็นเด็กกำลังเล่นกันอย่างสนุกสนาน " * 3


@pytest.mark.parametrize(
    ("text", "encoding", "header", "meta"),
    [
        (RUSSIAN, "cp1251", "windows-1251", ""),
        (RUSSIAN, "cp1251", "", ""),
        (RUSSIAN, "cp1251", "utf-8", ""),
        (RUSSIAN, "cp1251", "iso-8859-1", ""),
        (RUSSIAN, "cp1251", "koi8-r", ""),
        (RUSSIAN, "cp1251", "no-such-charset", "rot13"),
        (RUSSIAN, "koi8-r", "windows-1251", "koi8-r"),
        (RUSSIAN, "utf-8", "windows-1251", "windows-1251"),
        (RUSSIAN, "utf-8-sig", "utf-16", ""),
        (RUSSIAN, "utf-16", "", ""),
        (RUSSIAN, "utf-16-be", "", ""),
        (CHINESE + "镕", "gbk", "", "gb2312"),
        (CHINESE, "gbk", "", ""),
        (CHINESE, "gbk", "iso-8859-1", ""),
        (CHINESE, "gbk", "windows-1251", ""),
        (CHINESE, "gbk", "big5", ""),
        (JAPANESE + "①", "cp932", "Shift_JIS", ""),
        (JAPANESE, "euc-jp", "", ""),
        (JAPANESE, "euc-jp", "shift_jis", ""),
        (JAPANESE, "iso-2022-jp", "", ""),
        (KOREAN, "cp949", "ks_c_5601-1987", ""),
        (GERMAN, "cp1252", "iso-8859-1", ""),
        (GERMAN, "cp1252", "utf-8", ""),
        (GERMAN, "cp1252", "gb2312", ""),
        (GERMAN, "cp1252", "windows-1251", ""),
        (GERMAN, "cp1252", "utf-16", ""),
        (POLISH, "iso-8859-2", "iso-8859-1", "iso-8859-2"),
        (THAI, "cp874", "windows-874", ""),
        ("Да", "cp1251", "", "windows-1251"),
        ("café", "cp1252", "", ""),
    ],
    ids=lambda value: value[:12],
)
def test_text_is_read_whatever_its_label(text, encoding, header, meta):
    page = f'<html><meta charset="{meta}"><p>{text}</p>'
    assert to_utf8(page.encode(encoding), f"text/html; charset={header}").decode() == page


def test_windows_1258_composes_to_vietnamese():
    body = "<p>Tiê\u0301ng Viê\u0323t đươ\u0323c</p>".encode("cp1258")
    text = to_utf8(body, "text/html; charset=windows-1258").decode()
    assert unicodedata.normalize("NFC", text) == "<p>Tiếng Việt được</p>"


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_cut_last_character_is_dropped(encoding):
    assert to_utf8(CHINESE.encode(encoding)[:-1]).decode() == CHINESE[:-1]


def test_one_bad_byte_does_not_spoil_utf8():
    assert to_utf8(b"\xff " + RUSSIAN.encode(), "text/html; charset=latin1").decode() == "\ufffd " + RUSSIAN


@pytest.mark.parametrize(
    "body",
    [
        b"%PDF-1.4\n1 0 obj",
        b"\x89PNG\r\n",
        gzip.compress(b"<p>a"),
        random.Random(0).randbytes(3000),
        bytes(500),
    ],
    ids=["pdf", "png", "gzip", "noise", "zeros"],
)
def test_binary_is_refused(body):
    with pytest.raises(UnreadableError) as caught:
        to_utf8(body, "text/html")
    assert caught.value.reason == "binary"


@pytest.mark.parametrize(
    ("text", "encoding", "label"),
    [
        ("<!-- <meta charset=iso-8859-1> --><meta charset=iso-8859-2><p>Zażółć gęślą", "iso8859-2", ""),
        ("<p>café", "cp1252", "windows-1252"),
        ("<p>Hô\u0300i đơ\u0300i ngươ\u0300i ba\u0309o nhau đa\u0303 vê\u0300.", "cp1258", "iso-8859-1"),
        ("<p>Così però andò là, e ciò finì. Þú átt góðan dag.", "cp1252", "iso-8859-1"),
    ],
)
def test_labels_that_mislead(text, encoding, label):
    assert to_utf8(text.encode(encoding), f"text/html; charset={label}").decode() == text


def test_long_utf8_is_kept_whole_but_for_a_cut_last_character():
    for padding in range(4):
        body = ("a" * padding + "é水😀" * 5000).encode()
        assert to_utf8(body) == body
        assert to_utf8(body[:-1]) == body[:-4]
