import pytest
from selectolax.lexbor import LexborHTMLParser

from evalconf.core.case import Case, gist_of

CASES = [
    {"text": "ok", "plan": "Pro", "tags": ["a", "b"], "n": 0.2},
    {"text": "ok", "plan": "Pro", "tags": ["a"], "n": 0.4},
    {"text": "ok", "plan": "Team", "tags": ["a"], "n": 0.1},
    {"text": "no", "plan": "Starter", "tags": ["b"], "n": 0.9},
    {"text": "ok", "n": 0.8},
]


@pytest.fixture
def ran(evals, workspace):
    workspace.write("c.py", "def n(output, case):\n    return case['n']\n")

    def run(**scale):
        checks = {"ok": {"type": "contains", "value": "ok"}, "n": {"python": "c.py:n", **scale}}
        evals.setup(CASES, checks=checks).run(code=1)
        return lambda by: evals.cli("show", "--by", by, "--json").json["slices"]

    return run


def test_slices_come_worst_first_by_rate_and_then_by_score(evals, ran):
    slices = ran()("plan")
    assert list(slices) == ["Starter", "Team", "Pro", "(none)"]
    assert slices["Pro"]["checks"]["ok"]["pass"] == 2
    assert slices["Pro"]["scores"]["n"]["mean"] == pytest.approx(0.3)
    text = evals.cli("show", "--by", "plan").text
    assert "Pro 2/2 100.0% [34.2%, 100.0%] ok 2/2 100.0% [34.2%, 100.0%] n (score) 0.300" in text
    assert list(ran(better="low")("plan")) == ["Starter", "(none)", "Pro", "Team"]


def test_a_case_counts_under_each_item_of_a_list(ran):
    slices = ran()("tags")
    assert {tag: sum(one["counts"].values()) for tag, one in slices.items()} == {
        "b": 2,
        "a": 3,
        "(none)": 1,
    }


def test_a_field_that_no_case_has_is_refused(evals, ran):
    ran()
    assert "did you mean 'plan'?" in evals.cli("show", "--by", "pln", code=2).text


@pytest.mark.parametrize(
    ("fields", "gist"),
    [
        ({"context": "A long page. " * 99, "question": "Why\nso?"}, "Why so?"),
        ({"ticket": {"id": "T-1", "frage": "Was kostet es?"}, "locale": "de"}, "Was kostet es?"),
        (
            {"m": [{"role": "system", "content": "Be kind"}, {"role": "user", "content": "Hi"}]},
            "Hi",
        ),
        ({"a": 1, "expect": "not an input"}, '{"a":1}'),
        ({}, ""),
    ],
)
def test_the_start_of_the_input_is_what_was_asked(fields, gist):
    assert gist_of(Case.of("c", fields)) == gist


def test_a_list_shows_input_and_cause_and_a_case_what_was_missed(rag):
    evals = rag()
    evals.run(code=1)
    listed = evals.cli("show", "--failed").text
    assert "✗ missed What does help with" in listed and "the search missed help#phone" in listed
    missed = "Missed by the search help#phone The hotline opens at 8."
    assert missed in evals.cli("show", "--case", "missed").text
    assert "travel#bus (not in docs@" in evals.cli("show", "--case", "absent").text


def test_reports_give_slices_causes_and_the_missed_passage(rag):
    evals = rag()
    evals.run(code=1)
    page = LexborHTMLParser(evals.cli("report", "--by", "expect.says", "--format", "html").stdout)
    assert [row.css_first("td").text() for row in page.css("tr.strong")[:-1]] == [
        "3",
        "8",
        "9",
        "45",
    ]
    (case,) = page.css('[data-kind~="search"]')
    assert "What does help with a seat cost?" in case.css_first("summary").text()
    assert (
        case.css_first('[data-part="missed"] pre').text() == "help#phone\nThe hotline opens at 8."
    )
    assert "By expect.says, worst first" in evals.cli("report", "--by", "expect.says").text
    assert ',"docs"' in evals.cli("report", "--format", "csv").text
    evals.cli("report", "--by", "expect.says", "--format", "csv", code=2)
