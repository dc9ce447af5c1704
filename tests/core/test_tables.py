"""Each kind of table gives the same result, however it was saved."""

import csv
import io
import json
import unicodedata

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from evalconf.core.errors import InputError
from evalconf.core.records import read_records
from support.evals import PYTHON_JUDGE


def as_csv(rows, delimiter=",", ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return text.getvalue()


def as_sheet(rows):
    book, file = Workbook(), io.BytesIO()
    for row in [["Our table"], [], *rows]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def as_objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


FORMS = {
    "bom-crlf.csv": lambda rows: ("\ufeff" + as_csv(rows, ending="\r\n")).encode(),
    "semicolons.csv": lambda rows: as_csv(rows, ";").encode(),
    "fenced.csv": lambda rows: f"```csv\n{as_csv(rows)}```\n".encode(),
    "tabs.csv": lambda rows: as_csv(rows, "\t").encode(),
    "title-blanks.csv": lambda rows: as_csv(
        [["Our table"], [], rows[0], [""] * 3, *rows[1:], []]
    ).encode(),
    "headers.csv": lambda rows: as_csv(
        [[f" {name.upper()} " for name in rows[0]], *rows[1:]]
    ).encode(),
    "decomposed.csv": lambda rows: unicodedata.normalize("NFD", as_csv(rows)).encode(),
    "sheet.xlsx": as_sheet,
    "list.json": lambda rows: json.dumps(as_objects(rows)).encode(),
    "list.yaml": lambda rows: "".join(
        "- " + "\n  ".join(f"{k}: {v}" for k, v in row.items()) + "\n" for row in as_objects(rows)
    ).encode(),
}


@pytest.fixture(params=FORMS)
def saved(request, workspace):
    def save(stem, rows):
        return workspace.write(f"{stem}-{request.param}", FORMS[request.param](rows)).name

    return save


def test_cases(evals, saved):
    rows = [
        ["id", "text", "expect.says"],
        ["0123456", "Grüße, Zoë", "Zoë"],
        ["1234e56", "a; b", "c"],
    ]
    if not (name := saved("cases", rows)).endswith(("csv", "xlsx")):
        name = saved("cases", [["id", "text", "says"], *rows[1:]])
    says = "expect.says" if name.endswith(("csv", "xlsx")) else "says"
    evals.setup(suite={"cases": name}, checks={"c": {"type": "contains", "from": says}}).run(code=1)
    found = [(case["id"], case["output"], case["outcome"]) for case in evals.cases().values()]
    assert found == [("0123456", "Grüße, Zoë", "pass"), ("1234e56", "a; b", "fail")]


def test_drafts_and_labels(evals, saved, workspace):
    workspace.write("j.py", PYTHON_JUDGE)
    drafts = saved("drafts", [["draft_id", "draft"], ["0123456", "BAD"], ["é", "good"]])
    labels = [
        ["draft_id", "verdict", "pile"],
        ["0123456", "FAIL", "Sealed"],
        ["é", "Pass ", "sealed"],
    ]
    judges = {"j": {"python": "j.py:judge", "drafts": drafts, "labels": saved("labels", labels)}}
    found = evals.setup(["ok"], judges=judges).cli("judge", "measure", "--json").json
    assert (found["tp"], found["tn"]) == (1, 1)


def test_traces(evals, saved):
    name = saved(
        "traces", [["id", "draft", "sent"], ["0123456", "Grüß", "Grün"], ["1234e56", "a", "a"]]
    )
    evals.setup(["ok"]).cli("traces", "import", name)
    ranked = evals.cli("traces", "rank", "--json").json["traces"]
    assert ranked == [{"id": "0123456", "distance": 0.25}, {"id": "1234e56", "distance": 0}]


def test_eval_sets(docs, saved):
    header = ["question", "expectedSource", "expectedOrdinalRange"]
    docs.configure(
        eval_set=saved("set", [header, ["apple", "guide.md", "0-0"], ["lemon", "guide.md", "0-1"]])
    )
    assert docs.promote()["qualityGate"]["evalHitRate"] == 0.5


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("c.csv", b"id,text\n1,a,b\n", "c.csv:2: column 3 holds 'b', but has no name"),
        ("c.csv", b'id,text\n1,"a\n2,b\n', "c.csv:2: a quoted cell is not closed"),
        ("c.csv", b"id,text,Text\n1,a,b\n", "two columns are named 'text'"),
        ("c.csv", b"id,text\n1,Gr\xfc\xdfe\n", "c.csv:2: this is not UTF-8"),
        ("c.csv", b"id,text\n1,a\n1,b\n", "c.csv:3: the id '1' is already taken, at c.csv:2"),
        ("c.jsonl", b'{"id": 1}\n{"id": \n', "c.jsonl:2: not valid JSON"),
        ("c.jsonl", b'[\n{"id": 1}\n]', "c.jsonl:1: this is a JSON list"),
        ("c.jsonl", '{"id": "é", "n": NaN}'.encode(), "column 18: a value that is missing is"),
        (
            "c.json",
            b"[\n// mine\n{}]",
            "c.json:2: not valid JSON at column 1: JSON has no comments",
        ),
        (
            "c.json",
            b"```json\n[]\n```",
            "c.json:1: not valid JSON at column 1: take the code fence",
        ),
        ("c.yaml", b"- id: a\n\ttext: b", "c.yaml:2: not valid YAML: a tab stands"),
        ("c.yaml", "- id:\xa0a\n  text: b".encode(), "on line 1, a no-break space"),
        ("c.yaml", "- expect:\n    says:\xa0b".encode(), "c.yaml:2: a no-break space"),
        ("c.yaml", "expect:\n\xa0\xa0says: b".encode(), "c.yaml:2: a no-break space"),
        ("c.xlsx", b"id,text", "not a readable .xlsx"),
    ],
)
def test_what_is_ambiguous_is_named_with_its_line(evals, workspace, name, content, words):
    workspace.write(name, content)
    assert words in evals.setup(suite={"cases": name}, lock=False).cli("lock", code=2).text


def test_a_no_break_space_within_a_yaml_text_stays(workspace):
    path = workspace.write("c.yaml", "a: 45\xa0€\nb: |\n  \xa0x\n  Note:\xa0y\n")
    assert next(read_records(path)).data == {"a": "45\xa0€", "b": "\xa0x\nNote:\xa0y\n"}


def test_an_escaped_emoji_is_one_character_in_a_yaml_key_too(workspace):
    path = workspace.write("c.yaml", r'{"\ud83d\ude00": "\ud83d\ude00", "half \udc00": 1}')
    assert next(read_records(path)).data == {"😀": "😀", "half \ufffd": 1}


CELLS = st.text('ab ,;\t"|\n0é', min_size=1).map(str.strip).filter(bool)
reusing_files = settings(
    max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@reusing_files
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_cell_survives_any_separator(workspace, rows, delimiter):
    path = workspace.write("t.csv", as_csv([("id", "text"), *rows], delimiter).encode())
    assert [
        tuple(record.data.values()) for record in read_records(path, known=["id", "text"])
    ] == rows


@reusing_files
@given(
    st.text('id: -,"[]{}&*!%?|\n\t1é\0', max_size=25),
    st.sampled_from(["csv", "jsonl", "json", "yaml"]),
)
def test_any_text_is_read_or_refused_with_its_file(workspace, text, suffix):
    try:
        assert all(
            record.line >= 1
            for record in read_records(workspace.write(f"t.{suffix}", text.encode()))
        )
    except InputError as error:
        assert f"t.{suffix}:" in str(error)
