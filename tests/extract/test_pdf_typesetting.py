"""Text that a PDF draws otherwise than it is read, each beside the ordinary text that resembles it."""

import pytest

from ccrawl_dask.errors import UnreadableError
from tests.pdfs import COURIER, markdown, text

LINES = [
    "The river rose through the night,",
    "and by morning the lower streets",
    "were under water, as far as the",
    "old market and the steps of the",
    "church, where the boats were tied",
    "up until the water went down.",
]
PARAGRAPH = " ".join(LINES)
BODY = text(60, 100, *LINES)


def in_own_font(runs):
    """The Markdown of (x, y, text) in a font that says which character each of its glyphs stands for."""
    codes = {
        sign: f"{n:02x}" for n, sign in enumerate(sorted({sign for *_, run in runs for sign in run}), 48)
    }
    page = [f"BT /F 10 Tf {x} {800 - y} Td <{''.join(map(codes.get, run))}> Tj ET\n" for x, y, run in runs]
    pairs = " ".join(f"<{code}> <{ord(sign):04x}>" for sign, code in codes.items())
    cmap = f"1 begincodespacerange <00> <ff> endcodespacerange {len(codes)} beginbfchar {pairs} endbfchar"
    stream = f"<< /Length {len(cmap)} >>\nstream\n{cmap}\nendstream"
    return markdown(page, font=COURIER.replace(">>", "/ToUnicode 7 0 R >>"), more_objects=[stream])


def in_numbered_font(shift):
    """The Markdown of a font that gives only the numbers of its glyphs, which are ASCII plus `shift`."""
    font = "<< /Type /Font /Subtype /Type0 /BaseFont /Own /Encoding /Identity-H /DescendantFonts [<< /DW 600 >>] >>"
    page = [
        f"BT /F 10 Tf 60 {700 - 12 * n} Td <{''.join(f'{ord(sign) + shift:04x}' for sign in line)}> Tj ET\n"
        for n, line in enumerate(LINES)
    ]
    return markdown(page, font=font)


def slanted(x, y, words, size):
    return [f"BT /F {size} Tf 0.7 0.7 -0.7 0.7 {x} {800 - y} Tm ({words}) Tj ET\n"]


@pytest.mark.parametrize("shift", [-29, -31, 3, 160])
def test_a_font_that_does_not_name_its_characters_gives_no_gibberish(shift):
    with pytest.raises(UnreadableError, match="do not say which characters") as caught:
        in_numbered_font(shift)
    assert caught.value.reason == "pdf_no_text"


def test_such_a_font_is_read_if_its_numbers_are_those_of_ascii():
    assert in_numbered_font(0) == PARAGRAPH


def test_an_accent_joins_the_letter_that_it_is_drawn_over():
    line = "BT /F 10 Tf 60 700 Td [(Un ´) 600 (el`) 600 (eve, un garc) 600 (¸on, M¨) 600 (uller)] TJ ET"
    assert markdown([line]) == "Un élève, un garçon, Müller"
    capital = text(60, 100, "Bonjour Emile, entre") + text(108, 97.5, "´")
    assert markdown(capital) == "Bonjour Émile, entre"
    assert markdown(text(60, 100, "It´s a^b")) == "It´s a^b"


def test_radicals_become_the_characters_that_they_look_like():
    assert in_own_font([(60, 100, "\u2f24\u2edb和\u2ee2\u2ecb")]) == "大风和马车"


@pytest.mark.parametrize("order", [1, -1])
def test_vertical_writing_is_read_from_the_right(order):
    columns = ["川は夜のあいだに水かさを増し、朝", "には低い通りがすべて水につかりま", "した。"]
    runs = [
        (400 - 15 * n, 100 + 10 * row, sign)
        for n, column in list(enumerate(columns))[::order]
        for row, sign in enumerate(column)
    ]
    assert in_own_font(runs) == "".join(columns)


@pytest.mark.parametrize("x", [30, 290])
@pytest.mark.parametrize("step", [1, 5])
def test_line_numbers_are_left_out(x, step):
    numbers = [text(x, 100 + 12 * (n - 1), str(n + 20), size=7)[0] for n in range(step, 19, step)]
    assert markdown(text(60, 100, *LINES * 3) + numbers).split() == PARAGRAPH.split() * 3


def test_the_numbers_of_a_table_or_a_list_stay():
    numbers = text(30, 200, "1", "2", "3", "4")
    assert "3" in markdown(numbers + text(60, 200, *["Boats are tied up here"] * 4))
    values = text(60, 200, *["only when the river is high"] * 4)
    assert "3" in markdown(BODY + numbers + values + text(60, 300, *LINES))


def test_a_footnote_waits_for_the_end_of_the_sentence():
    notes = text(60, 700, "1 See the record of the parish.", size=8)
    found = markdown(text(60, 650, *LINES[:3]) + notes, text(60, 100, *LINES[3:]) + text(60, 160, "Later."))
    assert found.split("\n\n") == [PARAGRAPH, "1 See the record of the parish.", "Later."]


def test_a_watermark_is_left_out_but_a_slanted_label_stays():
    assert markdown(slanted(80, 200, "CONFIDENTIAL", 40) + BODY) == PARAGRAPH
    tiles = [slanted(x, 300, "Copy for Ada", 10)[0] for x in (50, 250, 450)]
    assert markdown(BODY + tiles) == PARAGRAPH
    assert "Rainfall" in markdown(BODY + slanted(80, 300, "Rainfall", 10))


def test_text_outside_the_page_is_left_out():
    assert markdown(BODY + text(60, 830, "flood.indd 1") + text(620, 100, "Spare text")) == PARAGRAPH
    assert markdown(text(500, 100, LINES[0])) == LINES[0]


@pytest.mark.parametrize(("right", "down"), [(0, 0), (1, 1), (1.5, 0)])
def test_text_that_is_drawn_twice_is_written_once(right, down):
    shadow = text(60 + right, 100 + down, *LINES)
    assert markdown(shadow + BODY) == PARAGRAPH
    assert markdown([line for pair in zip(shadow, BODY, strict=True) for line in pair]) == PARAGRAPH


def test_text_that_is_said_twice_stays():
    assert markdown(text(60, 100, "Row on, row on, row on, row on")) == "Row on, row on, row on, row on"
    assert markdown(text(60, 100, "Hello Hello")) == "Hello Hello"


@pytest.mark.parametrize(
    ("initial", "rest", "start"),
    [("T", "he river", "The river"), ("A", "fter dark it", "After dark it"), ("A", "brook", "A brook")],
)
@pytest.mark.parametrize("is_drawn_first", [True, False])
def test_a_drop_cap_joins_its_word(initial, rest, start, is_drawn_first):
    cap, beside = text(60, 112, initial, size=30), text(82, 100, f"{rest} rose in the night,", LINES[1])
    page = (cap + beside if is_drawn_first else beside + cap) + text(60, 124, *LINES[2:])
    assert markdown(page) == " ".join([f"{start} rose in the night,", *LINES[1:]])


def test_letter_spaced_words_are_words():
    spaced = " -350 ".join(f"({letter})" for letter in "FLOOD REPORT")
    assert markdown([f"BT /F 10 Tf 60 750 Td [{spaced}] TJ ET\n", *BODY]) == f"FLOOD REPORT\n\n{PARAGRAPH}"
    words = " -600 ".join(f"({word})" for word in ["Press", "q", "u", "i", "t", "together"])
    assert markdown([f"BT /F 10 Tf 60 750 Td [{words}] TJ ET"]) == "Press q u i t together"


def test_a_table_of_contents_loses_its_dots():
    entries = ["The night" + " ." * 12 + " 1", "the morning" + "." * 21 + "12", "Index" + "…" * 27 + "iv"]
    assert markdown(text(60, 100, *entries)).split("\n\n") == ["The night 1", "the morning 12", "Index iv"]
    assert markdown(text(60, 100, "Wait . . . and see.... 3")) == "Wait . . . and see.... 3"
