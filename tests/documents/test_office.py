"""Slides, workbooks, CSV files and notebooks as documents."""

import json

import docx
import openpyxl
import pptx
import pytest
from lxml import etree
from openpyxl.styles import Font
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from support.documents import as_strict, saved
from support.samples import notebook


def deck():
    slides = (presentation := pptx.Presentation()).slides
    slide = slides.add_slide(presentation.slide_layouts[1])
    slide.shapes.title.text = "Plans"
    paragraph = slide.placeholders[1].text_frame.paragraphs[0]
    paragraph.text = "<b> is $45"
    (mark := paragraph.add_run()).text = "1"
    mark.font._element.set("baseline", "30000")
    table = slide.shapes.add_table(3, 2, 0, 5_000_000, 100, 100).table
    for at, text in enumerate(["Plan", "Price", "Team", "49", "", "59"]):
        table.cell(*divmod(at, 2)).text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    chart = CategoryChartData()
    chart.categories = ["May"]
    chart.add_series("Seats", [12])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 6_000_000, 100, 100, chart)
    slide.notes_slide.notes_text_frame.text = "Until June."
    for text in ("A draft", "Questions"):
        slide = slides.add_slide(presentation.slide_layouts[6])
        slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = text
    slides[1].element.set("show", "0")
    return saved(presentation)


def workbook():
    sheet = (book := openpyxl.Workbook()).active
    sheet.title = "Prices"
    rows = [["From May"], [], ["Plan", "Rate", "Cost"], ["Team", 0.19, 3], [], ["Old", 39, 4]]
    for row in [*rows, [], ["Extra", "Fee"], ["Backup", 5], ["Sum", "=B9"]]:
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet["B4"].number_format = "0%"
    sheet["B6"].font = Font(strike=True)
    sheet.column_dimensions["C"].hidden = True
    book.create_sheet("Drafts").append(["secret"])
    book["Drafts"].sheet_state = "hidden"
    return saved(book)


def test_slides_and_workbooks_are_read_as_they_are_shown(read, workspace):
    workspace.write("docs/d.pptx", deck())
    found = read("w.xlsx", workbook())
    slide = "<b> is $45^1\nPlan | Price\nTeam | 49\nTeam | 59\nSeats: May 12\nUntil June."
    assert found.placed == [
        ("d#slide-1", slide),
        ("d#slide-3", "Questions"),
        ("w#prices", "From May\nPlan | Rate\nTeam | 19%\nOld | ~~39~~"),
        ("w#prices", "Extra | Fee\nBackup | 5\nSum |"),
    ]
    assert [chunk["heading"] for chunk in found.chunks] == ["Plans", "", "Prices", "Prices"]
    for what in ("hidden slide 2", "saved result", "hidden rows or columns", "sheet 'Drafts'"):
        assert what in " ".join(found.warnings)


def test_a_slides_formula_keeps_its_signs(read):
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[6])
    formula = etree.fromstring(
        '<m xmlns="http://schemas.microsoft.com/office/drawing/2010/main">'
        '<oMath xmlns="http://schemas.openxmlformats.org/officeDocument/2006/math">'
        "<f><num><r><t>1</t></r></num><den><r><t>2</t></r></den></f></oMath></m>"
    )
    slide.shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]._p.append(formula)
    assert read("d.pptx", saved(presentation)).texts == ["1/2"]


def test_strict_open_xml_reads_like_the_usual_kind(read, workspace):
    (document := docx.Document()).add_paragraph("Within 30 days.")
    files = {"docx": saved(document), "pptx": deck(), "xlsx": workbook()}
    for suffix, content in files.items():
        workspace.write(f"docs/strict/a.{suffix}", as_strict(content))
        workspace.write(f"docs/usual/a.{suffix}", content)
    texts = read("z.txt", "The end.").texts[:-1]
    assert texts[0] == "Within 30 days." and texts[:5] == texts[5:]


def test_a_csv_file_reads_alike_however_it_was_saved(read, workspace):
    semicolons = "Größe;Gebühr\r\nfür zwei;19,90 €\r\n"
    files = {
        "commas.csv": 'Größe,Gebühr\n"für\nzwei", "19,90 €"',
        "excel.csv": semicolons.encode("cp1252"),
        "hint.csv": f"\ufeffsep=;\r\n{semicolons}".encode(),
        "mac.csv": semicolons.replace("\n", "").encode(),
        "tabs.tsv": semicolons.replace(";", "\t").encode("utf-16"),
    }
    for name, content in files.items():
        workspace.write(f"docs/{name}", content)
    found = read("unclosed.csv", 'a,b\n"1,2\n3,4\n')
    assert found.warnings == ["is not UTF-8, so its encoding was guessed"]
    *same, broken = found.texts
    assert same == ["Größe | Gebühr\nfür zwei | 19,90 €"] * len(files)
    assert broken.endswith("\n3 | 4")


def test_a_notebook_gives_its_text_code_and_outputs(read):
    frame = {"text/html": "<table><tr><th>n<th>fee<tr><td>1<td>45</table>", "text/plain": "twice"}
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": ["\x1b[1m", "ready\n"]},
        {"output_type": "display_data", "data": frame, "metadata": {}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Fees\n", "They are **low**."], "metadata": {}},
        {"cell_type": "code", "source": "show(a < b)", "outputs": outputs, "metadata": {}},
    ]
    content = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    texts = ["They are low.", "show(a < b)", "ready", "n | fee\n1 | 45"]
    assert read("n.ipynb", json.dumps(content)).placed == [("n#fees", text) for text in texts]


@pytest.mark.parametrize("by", ["paragraph", "section"])
def test_each_piece_of_a_long_table_has_its_header(read, workspace, by):
    chunking = {"by": by, "max_chars": 120}
    workspace.write(
        "evals.yaml",
        json.dumps({"collections": {"docs": {"sources": "docs", "chunking": chunking}}}),
    )
    rows = [("Plan", "Price"), *((f"P{n}", str(n)) for n in range(60))]
    html = "".join(f"<tr><td>{plan}<td>{price}" for plan, price in rows)
    markdown = [f"| {plan} | {price} |" for plan, price in [rows[0], ("-", "-"), *rows[1:]]]
    workspace.write("docs/a.html", f"<ul><li><table>{html}</table></ul>")
    workspace.write("docs/b.md", "\n".join(["Our plans are these.", "", *markdown]))
    found = read("c.csv", "\n".join([*map(",".join, rows), f"{'long ' * 30},77"]))
    assert max(map(len, found.texts)) <= 120
    for number in range(60):
        holders = [text for text in found.texts if f"P{number} | {number}" in text]
        assert ["Plan | Price" in text for text in holders] == [True] * 3
    assert found.texts[-1].endswith("long | Price: 77")


def test_the_header_is_found_below_notes(read):
    rows = "".join(f"Plan {n},{n},49,yes\n" for n in range(500))
    texts = read("p.csv", f"Made by,Ada\nVersion,3\nPlan,Seats,Price,Support\n{rows}").texts
    assert ["\nPlan | Seats | Price | Support\n" in text for text in texts] == [True, True]


def test_a_file_that_cannot_be_read_is_named_and_the_others_are_kept(workspace):
    workspace.write("evals.yaml", "collections: {docs: {sources: docs, eval_set: docs/asked.csv}}")
    causes = {
        "a.pptx": (deck()[:9000], "truncated"),
        "b.xlsx": (deck(), "no XLSX"),
        "c.ipynb": (b'{"cells": [\n<<<<<<< HEAD', "line 2: not valid JSON"),
        "c2.ipynb": ("{}".encode("utf-16"), "not UTF-8"),
        "c3.ipynb": (notebook().replace(b'"markdown"', b'"Markdown"'), "cell 1 is neither"),
        "d.csv": (workbook(), "not text"),
        "d.html": (b"<table><tr><th>a" * 400, "nested too deeply"),
    }
    for name, (content, _) in causes.items():
        workspace.write(f"docs/{name}", content)
    workspace.write("docs/asked.csv", "question,expectedSource\nWhich plan?,e.csv")
    workspace.write("docs/e.csv", "Plan,Price\nTeam,49")
    sources = workspace.run("snapshot", "create", "--json").json["sources"]
    *broken, sound = (source["error"] for source in sources)
    assert sound is None
    assert all(cause in error for (_, cause), error in zip(causes.values(), broken, strict=True))
