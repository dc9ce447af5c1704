import csv
import io
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from support.evals import HAS_OK, PYTHON_JUDGE

HOSTILE = "=cmd() <script>alert(1)</script> a|b `c` @name **d** [e](f) \\| \x1b[31m\x00 مرحبا"
SHOWN = HOSTILE.replace("\x1b", "\ufffd").replace("\x00", "\ufffd")


@pytest.fixture
def report(evals):
    fields = {"id": HOSTILE, "plan": HOSTILE}
    before, after = evals.with_sides([("ok", HOSTILE, fields), ("ok", "ok", {"plan": "Pro"})])
    return lambda form: (
        evals.cli("report", after, "--against", before, "--by", "plan", "--format", form).stdout
    )


def test_markdown_keeps_text_as_text(report):
    page = LexborHTMLParser(MarkdownIt("commonmark").enable("table").render(report("markdown")))
    assert not page.css("script, a, code *")
    broken = page.css("table")[0]
    cells = {
        th.text(): td.text() for th, td in zip(broken.css("th"), broken.css("td"), strict=True)
    }
    assert [cells["case"], cells["got"], cells["failed"]] == [SHOWN, SHOWN, "ok: lacks 'ok'"]
    assert f"plan={SHOWN}" in page.text().replace("\u200b", "")
    for code in page.css("code"):
        code.decompose()
    assert "@name" not in page.text()


def test_html_keeps_text_as_text_and_loads_nothing(report):
    page = LexborHTMLParser(report("html"))
    assert len(page.css("script")) == 1
    assert not page.css("[src], [href]")
    outputs = page.css(".sides")[0].css('[data-part="output"] pre')
    assert [output.text() for output in outputs] == ["ok", SHOWN]
    assert len(page.css("svg")) == 8


def test_junit_keeps_text_as_text(report):
    case = ElementTree.fromstring(report("junit")).find(".//testcase")
    assert (case.get("name"), case.find("system-out").text) == (SHOWN, SHOWN)


def test_csv_holds_no_formula(report):
    row = next(csv.DictReader(io.StringIO(report("csv"))))
    assert (row["id"], row["output"], row["change"]) == (f"'{SHOWN}", f"'{SHOWN}", "broke")


def test_the_terminal_gets_no_control_characters_or_markup(evals):
    evals.setup([f"{HOSTILE} [/INST] [doc:a#b]"]).run(code=1)
    assert f"{SHOWN} [/INST] [doc:a#b]" in evals.cli("show", "latest", "--case", "c0").stdout


def test_junit_fails_only_what_blocks(evals, workspace):
    workspace.write("j.py", PYTHON_JUDGE)
    evals.setup(
        ["known"], judges={"j": {"python": "j.py:judge", "when": {"output_matches": "BAD"}}}
    )
    evals.run(code=1)
    evals.cli("baseline", "set", "latest")
    evals.setup(["known", "new", "ok BAD", {}, {"text": "", "checks": []}, "ok"])
    evals.run("--tier", "regression", "--junit", "out.xml", code=1)
    suite = ElementTree.parse(workspace.root / "out.xml").find("testsuite")
    kinds = [next((child.tag for child in case), None) for case in suite.findall("testcase")]
    assert kinds == ["skipped", "failure", "skipped", "error", "skipped", None]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("6113")


def test_markdown_fits_a_comment(evals):
    checks = {f"check_{n}": HAS_OK["ok"] for n in range(30)}
    before, after = evals.with_sides([("ok", "<|>" * 500)] * 300, checks=checks)
    text = evals.cli("report", after, "--against", before).stdout
    assert len(text.encode()) < 65_536
    assert "300 broken cases" in text
    assert "250 more" in text


def test_a_run_appends_to_the_job_summary(evals, workspace, monkeypatch):
    evals.setup(["ok"]).run()
    evals.cli("baseline", "set", "latest")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(workspace.write("summary.md", "Earlier step\n")))
    evals.run()
    assert workspace.read("summary.md").startswith("Earlier step\n")
    assert "No case changed against the baseline" in workspace.read("summary.md")


def test_the_page_and_the_terminal_show_the_same_parts_of_a_case(evals):
    checks = {"cites": {"type": "citations_resolve"}}
    case = {"question": "Why?", "text": "\nSo\r\n[doc:a#b]", "note": "<b>old</b>"}
    evals.setup([case], checks=checks).run(code=1)
    page = LexborHTMLParser(evals.cli("report", "--format", "html").stdout)
    parts = {one.attrs["data-part"]: one.css_first("pre") for one in page.css("[data-part]")}
    assert list(parts) == ["question", "output", "checks", "note", "input"]
    assert parts["output"].text() == "\nSo\n[doc:a#b]"
    assert parts["output"].css_first(".offending").text() == "[doc:a#b]"
    assert parts["note"].text() == "<b>old</b>"
    shown = evals.cli("show", "--case", "c0").text
    assert all(" ".join(part.text().split()) in shown for part in parts.values())
