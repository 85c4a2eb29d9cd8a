import pytest

from ccrawl_dask.errors import UnreadableError, UsageError
from ccrawl_dask.extract import convert as module
from ccrawl_dask.extract.convert import Conversion, convert
from ccrawl_dask.extract.guard import guarded
from ccrawl_dask.extract.limits import MAX_PDF_PAGES
from ccrawl_dask.extract.metadata import Metadata
from tests.pdfs import WITH_PDF, markdown, pdf, text


def reason(body, conversion=WITH_PDF):
    with pytest.raises(UnreadableError) as caught:
        convert(body, "", "application/pdf", conversion)
    return caught.value.reason


LEFT = [
    "The river rose through the night,",
    "and by morning the lower streets",
    "were under water, as far as the",
]
RIGHT = [
    "old market and the steps of the",
    "church, where the boats were tied",
    "up until the water went down.",
]
REPORT = pdf(
    text(50, 50, "The flood", size=20) + text(50, 90, *LEFT, *RIGHT),
    info="/Title (A wet year) /Author (Ada Okafor) /Subject (Notes) "
    "/CreationDate (D:20240305233000-08'00') /ModDate (D:20250101)",
)


@pytest.mark.parametrize("declared", ["application/pdf", "application/octet-stream", "text/html", ""])
def test_a_pdf_gives_its_row_in_the_guarded_child(declared):
    row = guarded(convert, REPORT, "https://site.example/a.pdf", declared, WITH_PDF)
    assert row.markdown == "# The flood\n\n" + " ".join(LEFT + RIGHT)
    assert (row.title, row.language) == ("A wet year", "eng")
    assert row.metadata == Metadata("application/pdf", "2024-03-05", "Ada Okafor", "Notes")
    assert row.extractor == WITH_PDF.pdf_label and row.extractor.startswith("pdf@")


def test_pdfs_are_an_option_and_an_extra(monkeypatch):
    assert reason(REPORT, Conversion()) == "binary"
    assert convert(b"<p>A page", "", "text/html", WITH_PDF).extractor == Conversion().label
    monkeypatch.setattr(module, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="the `pdf` extra"):
        Conversion(pdf=True)


def test_a_file_name_is_no_title():
    body = pdf(
        text(50, 50, "The flood", size=20) + text(50, 90, *LEFT), info="/Title (Microsoft Word - draft3.doc)"
    )
    assert convert(body, "", "", WITH_PDF).title == "The flood"


@pytest.mark.parametrize("drawn", ["in order", "right first", "row by row", "title last"])
def test_columns_are_read_one_after_the_other(drawn):
    title, left, right = (
        text(200, 50, "The great flood", size=20),
        text(50, 100, *LEFT),
        text(320, 100, *RIGHT),
    )
    commands = {
        "in order": title + left + right,
        "right first": title + right + left,
        "row by row": title + [line for row in zip(left, right, strict=True) for line in row],
        "title last": left + right + title,
    }
    assert markdown(commands[drawn]) == "# The great flood\n\n" + " ".join(LEFT + RIGHT)


def test_the_rows_of_a_table_stay_rows():
    rows = [("Leeds", "12", "wet"), ("York", "7", "dry"), ("Hull", "31", "wet"), ("Bath", "2", "dry")]
    cells = [
        text(50 + 150 * x, 50 + 12 * y, cell)[0] for y, row in enumerate(rows) for x, cell in enumerate(row)
    ]
    assert markdown(cells).split("\n\n") == [" ".join(row) for row in rows]


def test_paragraphs_end_at_space_at_an_indent_and_at_a_short_line():
    page = text(50, 50, *LEFT, *RIGHT) + text(50, 140, *LEFT, "old market and the steps of it.")
    page += text(68, 188, "Then the rain stopped, and the") + text(
        50, 200, "sun came out.", "Nobody was hurt that night at all."
    )
    assert [paragraph.split()[0] for paragraph in markdown(page).split("\n\n")] == [
        "The",
        "The",
        "Then",
        "Nobody",
    ]


def test_hyphens_at_line_ends():
    lines = [
        "A well-known gauge stood in the neigh-",
        "bourhood of the equally well-",
        "known bridge, in pre-",
        "and post-war years, with anti-",
        "Roman walls built in 1914-",
        "1918.",
    ]
    assert markdown(text(50, 50, *lines)) == (
        "A well-known gauge stood in the neighbourhood of the equally well-known bridge, "
        "in pre- and post-war years, with anti-Roman walls built in 1914-1918."
    )


def test_a_paragraph_runs_on_past_page_numbers_and_running_heads():
    pages = [
        text(50, 20, "Valley Notebook") + text(50, 100, *lines) + text(300, 770, str(number))
        for number, lines in enumerate([LEFT, RIGHT, LEFT, RIGHT], 1)
    ]
    assert markdown(*pages).split("\n\n") == ["Valley Notebook", *[" ".join(LEFT + RIGHT)] * 2]


def test_lists_exponents_and_markup_characters():
    page = (
        text(50, 50, "• Boats <b>", "• *Sand*") + text(50, 100, "It held 3 x 10") + text(134, 96, "6", size=7)
    )
    assert (
        markdown(page + text(144, 100, "litres."))
        == "- Boats \\<b>\n- \\*Sand\\*\n\nIt held 3 x 10^6 litres."
    )


def test_each_kind_of_unreadable_pdf_has_its_reason():
    locked = (
        f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >> /ID [<01> <01>]"
    )
    image = "q 99 0 0 99 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q"
    assert reason(pdf(text(50, 50, *LEFT), trailer=locked)) == "pdf_encrypted"
    assert reason(pdf([image])) == "pdf_no_text"
    assert reason(REPORT[:-200]) == reason(REPORT + b"9 0 obj\n<< /Length 90") == "pdf_truncated"
    assert reason(b"%PDF-1.4\nnothing\n%%EOF") == reason(b"<p>Not found") == "pdf_damaged"
    assert reason(pdf(*[[]] * (MAX_PDF_PAGES + 1))) == "too_large"


def test_real_pdfs(real_data):
    folder = real_data / "pdf"
    assert reason((folder / "py-pdf/libreoffice-writer-password.pdf").read_bytes()) == "pdf_encrypted"
    assert reason((folder / "py-pdf/grayscale-image.pdf").read_bytes()) == "pdf_no_text"
    for name in ("multi_page", "picture_classification", "right_to_left_01"):
        found = convert((folder / f"docling/{name}.pdf").read_bytes(), "", "", WITH_PDF).markdown
        expected = set((folder / f"docling/{name}.md").read_text().split())
        assert len(expected & set(found.split())) > 0.9 * len(expected), name


@pytest.mark.parametrize(
    ("base", "rise", "script", "expected"),
    [("log", -2, "2", "log₂"), ("1011", -2, "2", "1011₂"), ("2", 4, "n", "2^n"), ("4.5%", 4, "3", "4.5%^3")],
)
def test_small_raised_and_lowered_type_is_marked(base, rise, script, expected):
    line = f"BT /F 10 Tf 50 700 Td (We take {base}) Tj /F 7 Tf {rise} Ts ({script}) Tj /F 10 Tf 0 Ts ( as given.) Tj ET"
    assert markdown([line]) == f"We take {expected} as given."
