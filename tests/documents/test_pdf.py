import io

import pypdf
import pytest

from evalconf.documents.pdf import _Glyph, _with_ligatures_in_order
from support.documents import pdf


def test_all_that_a_pdf_shows_arrives_in_order(read):
    raised = ") Tj /F 7 Tf 4 Ts (1) Tj /F 12 Tf 0 Ts ("
    lines = (
        f"A seat is $45{raised} and non-",
        "refundable on cancel-",
        "lation, for 10-",
        "20 days:",
    )
    found = read("p.pdf", pdf(*lines, "Seat 12", "Room 7", typed="Valid from May"))
    text = "A seat is $45^1 and non-refundable on cancellation, for 10-20 days: Seat 12\nRoom 7"
    assert found.placed == [("p#page-1", f"{text} Valid from May")]


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["Die Ein-", "und Ausfuhr"], "Die Ein- und Ausfuhr"),
        (["a thousand, or a thous-", "and"], "a thousand, or a thousand"),
        (["we re-sign, you re-", "sign"], "we re-sign, you re-sign"),
        (["by e-", "mail, a 30-", "day Pro-", "Tarif"], "by e-mail, a 30-day Pro-Tarif"),
        (["state-of-the-", "art"], "state-of-the-art"),
    ],
)
def test_only_a_hyphen_that_breaks_a_word_is_removed(read, lines, text):
    assert read("p.pdf", pdf(*lines)).texts == [text]


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-256"])
def test_a_pdf_that_opens_without_a_password_is_read(read, algorithm):
    assert read("p.pdf", pdf("Within 30 days.", algorithm=algorithm)).texts == ["Within 30 days."]


def test_text_that_is_drawn_twice_is_read_once(read):
    bold = [(20 + 6.7 * n + shift, 700, c) for n, c in enumerate("4500") for shift in (0, 0.3)]
    steps = [(20, 680 - 14 * n, f"Step {n} is free.") for n in range(8)]
    shadow = [(x + 0.5, y - 0.5, text) for x, y, text in steps]
    found = read("p.pdf", pdf(placed=bold + steps + shadow))
    assert found.texts == [" ".join(["4500", *(text for _, _, text in steps)])]


def test_a_tables_values_keep_their_rows_and_columns(read):
    cells = [
        *[(20, 700, "Plan"), (150, 700, "Seats"), (280, 700, "Support"), (410, 700, "Price")],
        *[(20, 680, "Basic"), (280, 680, "by mail on"), (280, 666, "workdays"), (410, 680, "19")],
        *[(20, 646, "Team for"), (20, 632, "schools"), (150, 646, "25"), (410, 646, "49")],
    ]
    assert read("p.pdf", pdf(placed=cells)).texts[0].splitlines() == [
        "Plan | Seats | Support | Price",
        "Basic |  | by mail on workdays | 19",
        "Team for schools | 25 |  | 49",
    ]


def test_wide_gaps_in_justified_prose_make_no_table(read):
    words = [(20, 700, "It ends."), (90, 700, "A seat costs 45 euros for each")]
    words += [(20, 686, "month that has begun."), (170, 686, "Rooms are free.")]
    assert read("p.pdf", pdf(placed=words)).texts == [" ".join(text for _, _, text in words)]


def test_a_page_reads_alike_however_it_is_turned(read):
    words = [(20, 700, "Prices"), (20, 680, "A seat is 45."), (20, 660, "Rooms are free.")]
    writer = pypdf.PdfWriter()
    for angle in (0, 90, 180, 270):
        for is_drawn_turned in (False, True):
            page = writer.add_page(pypdf.PdfReader(io.BytesIO(pdf(placed=words))).pages[0])
            page.rotate(angle)
            if is_drawn_turned:
                page.transfer_rotation_to_content()
    writer.write(file := io.BytesIO())
    assert read("p.pdf", file.getvalue()).texts == ["Prices A seat is 45. Rooms are free."] * 8


def test_a_damaged_pdf_is_not_taken_for_a_scan(workspace):
    workspace.write("evals.yaml", "collections: {docs: {sources: docs}}")
    workspace.write("docs/a.pdf", pdf().replace(b"\n", b"\r\n"))
    workspace.write("docs/b.pdf", pdf())
    damaged, scan = workspace.run("snapshot", "create", "--json").json["sources"]
    assert "line ends" in damaged["error"] and "OCR" in scan["error"]


def test_a_table_keeps_its_header_on_the_next_page(read):
    writer = pypdf.PdfWriter()
    for rows in ([("Plan", "Price"), ("Basic", "19")], [("Team", "49"), ("Scale", "149")]):
        cells = [(20 + 99 * x, 700 - 20 * y, rows[y][x]) for y in (0, 1) for x in (0, 1)]
        writer.append(io.BytesIO(pdf(placed=cells)))
    writer.write(file := io.BytesIO())
    found = read("p.pdf", file.getvalue())
    assert found.placed[1] == ("p#page-2", "Plan | Price\nTeam | 49\nScale | 149")


def test_a_glyphs_name_is_no_text_and_a_forms_value_is(read):
    content = pdf("\\002 Daily backups", encoding="/G42bullet", field=("Seats", "12"))
    assert read("p.pdf", content).texts == ["Daily backups Seats: 12"]


@pytest.mark.parametrize("given", ["خالل", "خلال"])
def test_an_arabic_ligature_keeps_the_order_of_its_letters(given):
    places = zip(given, (30, 20, 20, 10), strict=True)
    drawn = [_Glyph(letter, left, left + 10, 0, 10, "") for letter, left in places]
    assert "".join(glyph.text for glyph in _with_ligatures_in_order(drawn)) == "خلال"
