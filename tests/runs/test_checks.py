import pytest

from support.evals import counts

GERMAN = "Guten Tag, der Nachtzuschlag gilt für jede Schicht, die nach zweiundzwanzig Uhr beginnt."
OBJECT = {"type": "object", "required": ["a"]}
# Each check, with the outcome that it gives each output.
CHECKS = [
    ({"type": "equals", "value": "Ja", "ignore_case": True}, {"ja": "pass", "ja!": "fail"}),
    ({"type": "contains", "value": ["a", "b"]}, {"b a": "pass", "a": "fail"}),
    ({"type": "contains", "value": ["a", "b"], "negate": True}, {"c": "pass", "b": "fail"}),
    ({"type": "contains", "value": "straße", "ignore_case": True}, {"STRASSE": "pass"}),
    ({"type": "contains_any", "value": ["a", "b"]}, {"b": "pass", "c": "fail"}),
    ({"type": "regex", "value": r"\b45\s?€"}, {"45 €": "pass", "145 €": "fail"}),
    ({"type": "starts_with", "value": "Hi"}, {"Hi there": "pass", "Oh, Hi": "fail"}),
    ({"type": "max_length", "value": 3}, {"äöü": "pass", "abcd": "fail"}),
    ({"type": "min_length", "value": 3}, {"abc": "pass", "": "fail"}),
    ({"type": "word_count", "value": [2, 3]}, {"a b": "pass", "a": "fail", "a b c d": "fail"}),
    ({"type": "similarity", "value": "the pro plan"}, {"the pro plans": "pass", "no": "fail"}),
    ({"type": "is_json"}, {'{"a": 1}': "pass", "{a: 1}": "fail"}),
    ({"type": "json_schema", "value": OBJECT}, {'{"a": 1}': "pass", "{}": "fail", "x": "fail"}),
    ({"type": "no_markdown_table"}, {"a | b": "pass", "| a | b |\n|---|---|\n| 1 | 2 |": "fail"}),
    (
        {"type": "language", "value": "de"},
        {GERMAN: "pass", "The surcharge applies at night.": "fail"},
    ),
    ({"type": "citations_resolve"}, {"[doc:p#a]": "pass", "[doc:p#old]": "fail", "None.": "na"}),
    (
        {"type": "numbers_cited"},
        {
            "Es kostet ca. 1.234,50 € inkl. MwSt. im Monat [doc:p#a].": "pass",
            "It is $1,234.50. [doc:p#a]": "pass",
            "See [doc:p#a]. It is 45 €.": "fail",
            "At 21:45, on page 3.": "na",
        },
    ),
]


@pytest.mark.parametrize(("check", "expected"), CHECKS, ids=[check["type"] for check, _ in CHECKS])
def test_a_builtin_check(evals, check, expected):
    cases = [{"text": text, "retrieved": [{"ref": "p#a", "text": "x"}]} for text in expected]
    evals.setup(cases, checks={"c": check}).run(code=None)
    found = evals.cases().values()
    assert {case["output"]: case["outcome"] for case in found} == expected
    assert all(case["results"]["c"]["reason"] for case in found if case["outcome"] == "fail")


def test_latency_and_cost_are_those_of_the_first_call(evals, server):
    checks = {
        "fast": {"type": "max_latency", "value": 60},
        "cheap": {"type": "max_cost", "value": 1e-5},
    }
    evals.with_model(["ok"], checks=checks)
    for _ in range(2):
        assert evals.run(code=1)["checks"] == {"fast": counts(1), "cheap": counts(failed=1)}


def test_what_a_python_check_returns_or_raises(evals, workspace):
    workspace.write(
        "c.py",
        """
        def check(output, case):
            print("noise")
            while output == "loop":
                pass
            return {"yes": True, "no": (False, "too curt"), "skip": None, "odd": "yes"}[output]
        """,
    )
    checks = {"c": {"python": "c.py:check", "timeout": 1}}
    run = evals.setup(["yes", "no", "skip", "odd", "boom", "loop"], checks=checks).run(code=1)
    assert run["counts"] == counts(1, 1, 3, 1)
    reasons = [case["results"]["c"]["reason"] for case in evals.cases().values()]
    assert reasons[1] == "too curt"
    assert "must return" in reasons[3]
    assert "KeyError: 'boom' (c.py:5)" in reasons[4]
    assert "limit of 1 s" in reasons[5]


def test_a_runaway_pattern_is_an_error(evals, monkeypatch):
    monkeypatch.setattr("evalconf.core.limits.REGEX_SECONDS", 0.05)
    evals.setup(["a" * 60 + "!"], checks={"c": {"type": "regex", "value": "(a|aa)+$"}}).run(code=4)
    assert "limit" in evals.cases()["c0"]["results"]["c"]["reason"]


def test_the_summary_names_idle_checks_and_unmeasured_modes(evals):
    checks = {"cites": {"type": "citations_resolve"}, "any": {"type": "min_length", "value": 1}}
    text = evals.setup([{"text": "ok", "unmeasured": ["tone"]}], checks=checks).cli("run").text
    assert "the check 'cites' applied to no case" in text
    text = evals.cli("show").text
    assert "unmeasured tone (1)" in text
    assert "1/1 100.0% [20.7%, 100.0%]" in text


SAYS = {"says": {"type": "contains", "from": "expect.says"}}


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        ({"expect": {"say": "b"}}, "expect.say"),
        ({"expect": {"Says": "b"}}, "expect.Says"),
        ({"expect": {"syas": "b"}}, "expect.syas"),
        ({"expect": {"sais": "b"}}, "expect.sais"),
        ({"expect": [{"says": "b"}]}, "says in a list under expect"),
        ({"expect.says": "b"}, "a field with a dot in its name, 'expect.says'"),
        ({"expected": {"says": "b"}}, "expected.says"),
    ],
)
def test_a_misspelt_expectation_is_an_error_and_no_pass(evals, workspace, fields, written):
    workspace.write("own.py", "def check(output, case): return True")
    cases = [{"text": "ok", "expect": {"says": "ok"}}, {"text": "ok", **fields}]
    evals.setup(cases, checks=SAYS | {"own": {"python": "own.py:check"}})
    said = evals.cli("run", code=4).text
    assert f"the case has {written}, which nothing reads; did you mean expect.says?" in said


@pytest.mark.parametrize(
    ("key", "other"),
    [
        ("why", {}),
        ("says2", {}),
        ("not_says", {}),
        ("say", {"other": {"type": "contains", "from": "expect.say"}}),
        ("say", {"other": {"python": "own.py:check"}}),
    ],
)
def test_a_key_that_is_unlike_or_may_be_read_is_no_misspelling(evals, workspace, key, other):
    workspace.write("own.py", "def check(output, case): return case['expect'].get('say') != 0")
    cases = [{"text": "ok", "expect": {name: "ok"}} for name in ("says", key)]
    assert evals.setup(cases, checks=SAYS | other).run()["counts"]["error"] == 0


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("text: ok, expect: {says: 45,90 euros}", "90 euros"),
        ("text: ok, expect: {says:ok}", "says:ok"),
        ("text: ok, then, expect: {says: ok}", "then"),
    ],
)
def test_a_yaml_key_that_a_comma_or_a_missing_space_made_is_refused(evals, workspace, written, key):
    workspace.write("c.yaml", f"- {{text: ok, empty: , expect: {{says: ok}}}}\n- {{{written}}}")
    evals.setup(checks=SAYS, suite={"cases": "c.yaml"}, lock=False)
    assert f"c.yaml:2: '{key}' is a key with no value" in evals.cli("lock", code=2).text
