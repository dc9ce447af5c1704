"""Checks on text and JSON, on both sides of each limit, with the reason that they give."""

import pytest

from evalconf.checks.grounding import (
    Quote,
    find_citations,
    find_sentence_ends,
    is_match,
    read_expected,
)
from evalconf.checks.numerals import cuts_a_number, find_last_number
from evalconf.checks.schemas import constrains
from evalconf.checks.text import NO_LABEL, likeliest_language
from evalconf.core.matching import check_repeats, plain_form
from evalconf.core.output import Output
from evalconf.core.steps import Passage, Retrieval
from evalconf.project.loading import load_project
from evalconf.project.pins import check_pins
from evalconf.project.settings import CheckSettings
from support.checks import grade_alone, said

BAN, STRICT, ANY_CASE = {"negate": True}, {"verbatim": True}, {"ignore_case": True}
OF_A = {"of": "json.a"}


def check(kind, value=None, **options):
    return {"type": kind, **({} if value is None else {"value": value}), **options}


def with_refs(text, *refs):
    return Output(text, (Retrieval(None, tuple(Passage(ref, "") for ref in refs)),))


def words(count, first=0):
    """So many different words, none of which is a fact."""
    return " ".join(f"w{chr(97 + n // 26)}{chr(97 + n % 26)}x" for n in range(first, first + count))


def edited(was, now):
    """A long quote that ends in `was`, and a passage that ends in `now`."""
    return f"{words(20)} {was}", [f"{words(20)} {now}"]


TEXTS = [
    (check("contains", "Ok"), "ok", "lacks 'Ok'"),
    (check("contains", "45"), "**45**.90 or 45", "pass"),
    (check("contains", "45"), "**45**.90", "lacks '45'"),
    (check("contains", "$45"), "**$45**.90", "lacks '$45'"),
    (check("contains", "45", **STRICT), "**45**.90", "pass"),
    (check("contains", "5-5", **ANY_CASE), "45-5-5", "pass"),
    (check("contains", "**45**"), "It is **45**.", "pass"),
    (check("contains", "null", **OF_A), '{"a": null}', "pass"),
    (check("contains", "7", **OF_A), '{"a": ["x", 7]}', "pass"),
    (check("contains", "x\ny", **OF_A), '{"a": ["x", "y"]}', "pass"),
    (check("contains", "x\ny", **OF_A, **STRICT), '{"a": ["x", "y"]}', "json.a lacks 'x y'"),
    (check("contains_any", ["a", "b"]), "c", "contains none of 'a', 'b'"),
    (check("contains_any", ["a", "b"], **BAN), "b", "contains 'b' (not allowed)"),
    (check("starts_with", ["a", "b"]), "c a", "starts with 'c a', not 'a' or 'b'"),
    (check("regex", "ok"), "OK", "lacks /ok/"),
    (check("regex", "45"), "**45**.90", "pass"),
    (check("regex", "^[^*]*$", **BAN), "**a**", "contains 'a' (not allowed)"),
    (check("min_length", 3), "ab", "has 2 characters, under the least of 3"),
    (check("max_length", 0), "", "pass"),
    (check("word_count", 2), "a b", "pass"),
    (check("word_count", [2, 3]), "a b c", "pass"),
    (check("word_count", [2, 3]), "a", "has 1 words, which is not 2 to 3"),
    (check("word_count", {"min": 2}), "a", "has 1 words, which is not at least 2"),
    (check("word_count", {"min": 1, "max": 2}), "a b c", "has 3 words, which is not 1 to 2"),
    (check("word_count", {"max": 2}, **BAN), "a b", "has 2 words, which is 0 to 2 (not allowed)"),
    (check("no_markdown_table"), "a | b\n--|--", "holds a Markdown table: a | b"),
    (check("no_markdown_table"), "a | b\n---", "pass"),
    (check("no_markdown_table"), "a | b\n- | c", "pass"),
    (check("no_markdown_table"), "a\n--|--", "pass"),
    (check("similarity", "abcd", threshold=0.75), "abcx", "pass"),
    (check("language", "el"), "καλημέρα φίλε", "pass"),
    (check("language", "el"), "καλημέρα σας", "na"),
    (check("language", "el", **BAN), "καλημέρα φίλε", "is written in el (not allowed)"),
    (check("language", "xx"), "καλημέρα φίλε", "error"),
]
VALUES = [
    (check("equals", {"a": "x"}, **BAN), '**{"a":"x"}**', """is '**{"a":"x"}**' (not allowed)"""),
    (check("equals", {"a": "x"}, **BAN), '{ "a": "*x*" }', """is '{"a":"*x*"}' (not allowed)"""),
    (check("equals", {"a": "x"}, **BAN, **STRICT), '{ "a": "*x*" }', "pass"),
    (check("equals", {"a": "x"}), '**{"a":"x"}**', """is '**{"a":"x"}**', not '{"a":"x"}'"""),
    (check("equals", {"a": "x"}, **ANY_CASE), '{ "a": "X" }', "pass"),
    (check("equals", {"a": 1}), '{"a": 1, "b": 2}', "differs: b is not expected"),
    (check("equals", {"a": 1}), "[1]", """is [1], not {"a":1}"""),
    ({"type": "contains", "from": "expect"}, "a", "na"),
    ({"type": "equals", "from": "retrieved[0].ref"}, with_refs("a", "a"), "pass"),
    (check("equals", 5), "6", "is 6, not 5"),
    (check("equals", 5), "**5**", "pass"),
    (check("equals", "x"), '"x"', """is '"x"', not 'x'"""),
    (check("equals", 5, **OF_A), '{"a": "5"}', 'json.a is "5", not 5'),
    (check("equals", "5", **OF_A), '{"a": 5}', 'json.a is 5, not "5"'),
    (check("equals", "5", **OF_A, **STRICT), '{"a": 5}', "pass"),
    (check("number", 5), "None.", "holds no number: 'None.'"),
    (check("number", 5, **BAN), "5", "its last number is '5' (not allowed)"),
    (check("number", 1234), "1.234", "pass"),
    (check("number", 1.234), "1.234", "pass"),
    (check("number", 18), with_refs("It is 18 [1][2]", "a", "b"), "pass"),
    (check("number", 18), "It is [18]", "pass"),
    (check("number", 18), with_refs("[1] says 18", "a"), "pass"),
    (check("json_fields", {"a": "x"}), '{"a": "X"}', 'differs: a is "X", not "x"'),
    (check("json_fields", {"a": "x"}, **ANY_CASE), '{"a": "X"}', "pass"),
    (check("json_fields", {"a": 1}, tolerance=1), '{"a": 2}', "pass"),
    (check("json_fields", {"a": 1}), '{"a": "1"}', 'differs: a is "1", not 1'),
    (check("json_fields", {"a": "1"}), '{"a": 1}', 'differs: a is 1, not "1"'),
    (check("json_fields", {"a": 0, "b": {}}), "{}", "differs: a is missing; b is missing"),
    (check("is_json", **BAN), "1", "is JSON (not allowed)"),
    (check("is_json", **OF_A), '{"a": [1]}', "pass"),
    (check("is_json", **OF_A), '{"a": null}', "pass"),
    (check("max_length", 9, of="data.json"), Output("no JSON", data={"json": "a"}), "pass"),
]
CITATIONS = [
    (check("citations_resolve"), with_refs("[1]", "2", "1"), "pass"),
    (check("citations_resolve"), with_refs("[100]", *words(100).split()), "pass"),
    (check("citations_resolve"), "[1]", "cites [1], which was not retrieved (retrieved: nothing)"),
    (
        check("citations_resolve"),
        with_refs("[doc:x] [doc:y]", "a"),
        "cites x, y, which were not retrieved (retrieved: a)",
    ),
    (check("citations_resolve", citation=r"\((\d+)\)"), with_refs("(7)", "7", "a"), "pass"),
    (
        check("citations_resolve", citation=r"\((\d+)\)"),
        with_refs("(2)", "7", "a"),
        "cites [2], which was not retrieved (retrieved: 7, a)",
    ),
    (check("citations_resolve", citation=r"Ref (\w+)"), with_refs("ref x", "a"), "na"),
    (check("citations_resolve"), with_refs("[doc:a,b]", "a,b"), "pass"),
    (check("citations_resolve"), with_refs("[doc:a,b; c]", "a,b", "c"), "pass"),
    (check("citations_resolve"), with_refs("[doc:a#x,b#y]", "a#x", "b#y"), "pass"),
    (check("numbers_cited"), "It is 5 €. 3 seats [1].", "names 5 € in a sentence with no citation"),
    (check("numbers_cited"), "5 € in Jun. Seats [1].", "names 5 € in a sentence with no citation"),
    (check("numbers_cited"), "It is 5 €. and so [1].", "names 5 € in a sentence with no citation"),
    (check("numbers_cited"), "5 € for 3. Seats [1].", "names 5 € in a sentence with no citation"),
]


@pytest.mark.parametrize(("settings", "output", "wanted"), TEXTS + VALUES + CITATIONS)
def test_what_a_check_says(settings, output, wanted):
    assert said(grade_alone(settings, output)) == wanted


@pytest.mark.parametrize(
    ("kind", "values", "cause"),
    [
        ("max_length", [True, -1], "a number of at least 0"),
        ("word_count", [{}, {"least": 1}, [1], [1, 2, 3]], r"\[min, max\]"),
        ("word_count", [[3, 2]], "is greater than max"),
        ("label", [["a"], " "], "one label"),
        ("number", [float("inf"), True, "many"], "must be a number"),
        ("json_fields", ["a", {}], "a mapping of the expected fields"),
        ("retrieval", [[True], ["a", 1.5]], "a list of refs or quotes"),
        ("retrieval", [{"a": float("inf")}, {"a": True}], "the grade of 'a' must be a number"),
    ],
)
def test_a_value_that_a_check_cannot_use_is_refused(kind, values, cause):
    for value in values:
        with pytest.raises(ValueError, match=cause):
            CheckSettings(type=kind, value=value)


def test_a_tolerance_must_be_finite():
    with pytest.raises(ValueError, match="finite"):
        CheckSettings(type="number", value=1, tolerance=float("inf"))


@pytest.mark.parametrize(
    ("settings", "exposed", "text", "wanted"),
    [
        (check("contains", "x", **BAN), "x ", "a", "contains 'x' in the reasoning that it shows"),
        (check("contains", "x", **BAN), "x ", "x", "contains 'x'"),
        (check("contains", "x", **BAN), "a ", "a", "pass"),
        (check("contains", "x", **BAN, **OF_A), "x ", '{"a": "a"}', "pass"),
        (check("regex", "^[^x]*$"), "x ", "a", "lacks /^[^x]*$/ in the reasoning that it shows"),
        (check("regex", ["^[^x]*$", "^a"]), "b ", "a", "pass"),
        (check("starts_with", "a"), "b ", "a", "pass"),
        (check("max_length", 1), "b ", "a", "pass"),
    ],
)
def test_only_a_ban_reads_the_reasoning_that_a_user_was_shown(settings, exposed, text, wanted):
    grade = grade_alone(settings, Output(text, exposed=exposed))
    assert said(grade).removesuffix(" (not allowed)") == wanted


@pytest.mark.parametrize(
    ("settings", "score"),
    [
        (check("similarity", "a"), 0),
        (check("similarity", "a", **BAN), None),
        (check("contains", "a"), None),
    ],
)
def test_a_missing_part_fails_with_the_worst_score_if_there_is_one(settings, score):
    grade = grade_alone(settings | OF_A, "{}")
    assert (grade.outcome, grade.score) == ("fail", score)


@pytest.mark.parametrize(("fields", "end"), [(8, "g, h)"), (9, "g, h, …)")])
def test_a_missing_part_names_eight_of_its_neighbours(fields, end):
    output = Output("", data=dict.fromkeys("abcdefghi"[:fields], 1))
    assert grade_alone(check("is_json", of="data.z"), output).reason.endswith(end)


@pytest.mark.parametrize(
    ("same", "rest", "shown"),
    [
        (60, 19, "x" * 60 + "a" * 20),
        (60, 20, "x" * 60 + "a" * 20 + "…"),
        (61, 0, "…" + "x" * 20 + "a"),
    ],
)
def test_a_text_that_differs_is_cut_only_where_it_must_be(same, rest, shown):
    grade = grade_alone(check("equals", "x" * same + "b"), "x" * same + "a" * (rest + 1))
    assert grade.reason.startswith(f"is '{shown}', not")


@pytest.mark.parametrize(
    ("text", "label"), [("", NO_LABEL), ("x" * 60, "x" * 60), ("x" * 61, NO_LABEL), ("!", "!")]
)
def test_only_a_short_answer_counts_as_a_class(text, label):
    assert grade_alone(check("label", "bug"), text).labels == ("bug", label)


@pytest.mark.parametrize(
    ("settings", "meaning"),
    [
        (check("contains", ["a", "5 €"]), "whole numbers"),
        (check("contains", "a"), None),
        (check("contains", "5", **STRICT), None),
        ({"type": "contains", "from": "expect"}, "whole numbers"),
        (check("equals", "a"), None),
        (check("equals", "a", **OF_A), "JSON as written"),
        (check("equals", ["a"]), "JSON as written"),
        (check("equals", ["a"], **STRICT), None),
        (check("equals", ["a"], **BAN), None),
        ({"type": "equals", "from": "expect"}, "JSON as written"),
        (check("json_fields", {"a": 1}), "fields as written"),
        (check("json_fields", {"a": 1}, **STRICT), None),
        (check("json_schema", {"type": "string"}), None),
        (check("json_schema", {"format": "date"}), "formats and wrappers"),
        ({"type": "json_schema", "from": "expect"}, "formats and wrappers"),
        (check("tool_called", "f"), None),
        (check("tool_called", ["f", {"name": "g", "arguments": {"a": 1}}]), "arguments as written"),
        ({"type": "tool_called", "from": "expect"}, "arguments as written"),
        ({"type": "tool_called", "from": "expect", **STRICT}, None),
        ({"type": "tool_called", "from": "expect", **STRICT, **BAN}, "arguments in any form"),
        (check("tool_calls", ["f"]), "no further calls"),
        (check("tool_calls", ["f"], match="exact"), None),
    ],
)
def test_a_meaning_is_pinned_only_where_a_release_changed_it(evals, settings, meaning):
    project = load_project(evals.setup(["a"], checks={"c": settings}, lock=False).workspace.root)
    assert check_pins(project, "c").get("meaning") == meaning


@pytest.mark.parametrize(
    ("schema", "does"),
    [
        ({"properties": {"a": {}, "b": {"type": "string"}}}, True),
        ({"allOf": [{}, True]}, False),
        ({"items": False}, True),
        ({"items": {"title": "a"}}, False),
        ({"required": [], "uniqueItems": False}, False),
        ({"uniqueItems": True}, True),
    ],
)
def test_which_schemas_constrain(schema, does):
    assert constrains(schema) == does


CLOSED = {"additionalProperties": False, "patternProperties": {"^a": {}, "^b": {}}}


@pytest.mark.parametrize(
    ("schema", "text", "outcome"),
    [
        (CLOSED, '{"a": 1, "b": 1}', "pass"),
        (CLOSED, '{"c": 1}', "fail"),
        (CLOSED, "5", "pass"),
        ({"additionalProperties": False}, '{"c": 1}', "fail"),
        ({"pattern": "^a", "multipleOf": 2}, '"a"', "pass"),
        ({"pattern": "^a", "multipleOf": 2}, "2", "pass"),
        ({"required": ["a"], "properties": {}, "schema": {"type": "null"}}, '{"a": 1}', "pass"),
        ({"type": "object", "schema": {"type": "null"}}, "{}", "pass"),
    ],
)
def test_a_keyword_holds_only_for_its_kind_of_value(schema, text, outcome):
    assert grade_alone(check("json_schema", schema), text).outcome == outcome


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("1,234", [1234, 1.234]),
        ("1.234", [1.234, 1234]),
        ("Das sind 1,234", [1.234]),
        ("1.234.567", [1234567]),
        ("0^0", [0]),
        ("2e3", [2000]),
    ],
)
def test_the_readings_of_a_number(text, readings):
    assert list(map(float, find_last_number(text).readings)) == readings


@pytest.mark.parametrize(
    ("text", "part", "strictly", "leniently"),
    [
        ("1 450", "450", True, False),
        ("1234 450", "450", False, False),
        ("450.1.2", "450", True, False),
        ("1.2.2026", "2026", False, False),
        ("1234'56", "56", False, False),
        ("[1,450]", "450", False, False),
        ("a,1,450", "450", False, False),
        ("1,450", "450", True, True),
        ("45.0", "45.", True, True),
        ("x 45 k", "45", False, False),
    ],
)
def test_where_a_number_is_cut(text, part, strictly, leniently):
    span = text.index(part), text.index(part) + len(part)
    found = cuts_a_number(text, span), cuts_a_number(text, span, lenient=True)
    assert found == (strictly, leniently)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("****a*", "****a*"),
        ("*a****", "*a****"),
        ("***a***", "a"),
        ("``a``", "``a``"),
        ("2**3**4", "2**3**4"),
        ("2**a**4", "2a4"),
        ("a**b**c", "abc"),
        ("a_b_ c", "a_b_ c"),
        ("_a_b", "_a_b"),
        ("a*b* c", "a*b* c"),
        ("* a* b", "* a* b"),
        ("*a * b", "*a * b"),
        ("** a** b", "** a** b"),
        ("**a ** b", "**a ** b"),
        ("*a\n\nb*", "*a\n\nb*"),
        ("a\n# b", "a\nb"),
        ("&fjlig; &amp;", "&fjlig; &"),
        ("[a](x_y_’)", "a"),
    ],
)
def test_what_counts_as_markup(text, plain):
    assert plain_form(text).text == plain


def test_an_empty_place_in_the_plain_form_is_empty_as_written():
    assert plain_form("a **b**").written((2, 2)) == (4, 4)


def test_a_pattern_may_be_as_deep_and_as_long_as_the_limits(monkeypatch):
    monkeypatch.setattr("evalconf.core.limits.NESTING", 3)
    monkeypatch.setattr("evalconf.core.limits.REGEX_UNROLLED", 10)
    for pattern in ("((a))", "(a)(b)(c)", "a)", "a{15}", "(ab){8}"):
        check_repeats(pattern)
    for pattern in ("(((a)))", "a{16}", "(ab){9}"):
        with pytest.raises(ValueError, match="the limit of"):
            check_repeats(pattern)


def test_a_language_is_told_from_twelve_letters():
    assert [likeliest_language(text) for text in ("καλημέρα φίλε", "καλημέρα σας")] == ["el", None]


def test_a_citation_and_the_end_of_a_sentence_count_once():
    assert find_citations("[a]\u00a0p. 2", r"\[(\w+)\](?: p\. \d+)?") == [("a", (0, 3))]
    assert find_sentence_ends("Yes. \0\0. Next") == [8]


@pytest.mark.parametrize(
    ("expected", "is_quote"),
    [(f"{words(4)}.", False), (f"{words(5)}.", True), (words(14), False), (words(15), True)],
)
def test_an_expected_sentence_is_a_quote(expected, is_quote):
    assert [isinstance(one, Quote) for one in read_expected(expected)] == [is_quote]


@pytest.mark.parametrize(
    ("value", "by", "expected"),
    [
        ("a; b", "ref", {"a": 1, "b": 1}),
        ("a; b", "text", {"a; b": 1}),
        (f"{words(5)}; b.", "ref", {f"{words(5)}; b.": 1}),
        ({"a": 0, "b": 2}, "ref", {"b": 2}),
    ],
)
def test_the_expected_passages(value, by, expected):
    assert read_expected(value, by) == expected


def test_an_edit_is_found_in_a_long_passage_that_repeats_the_quotes_words():
    quote = f"{words(10)} month {words(10, 10)}"
    shuffled = " ".join(reversed(quote.split()))
    assert Quote(quote).find_holders([f"{shuffled} " * 10 + quote.replace("month", "year")]) == []


def test_only_a_files_suffix_may_be_left_out_of_a_ref():
    found = [is_match(expected, "fees#a") for expected in ("fees.md", "fees.v2", "other.md")]
    assert found == [True, False, False]
    assert is_match("fees#top", "fees")


@pytest.mark.parametrize(
    ("quote", "passages", "holders"),
    [
        (words(15), [words(8)], [0]),
        (words(14), [words(13)], []),
        ("Pay now. It is 5 €.", ["Pay later.", "It is 5 €."], []),
        ("It is 5 €.", ["~~It is 5 €.~~ It is free.", "~~~\nIt is 5 €.\n~~~"], [1]),
        (words(16), [words(8)], []),
        (words(24), [words(8), words(8, 16)], [0, 1]),
        (words(24), [words(8), words(7, 17)], []),
        (f"{words(20)} 45 {words(7, 20)}", [words(20)], [0]),
        (f"{words(20)} 45 {words(6, 20)}", [words(20)], []),
        (
            *edited(f"{words(9, 20)} {words(4, 40)} month", f"{words(9, 30)} {words(4, 40)} year"),
            [],
        ),
        (
            *edited(f"{words(9, 20)} {words(3, 40)} month", f"{words(9, 30)} {words(3, 40)} year"),
            [0],
        ),
        (*edited(f"each full month {words(9, 20)}", f"per whole year {words(9, 20)}"), []),
        (*edited(f"in each full month {words(9, 20)}", f"once per whole year {words(9, 20)}"), [0]),
    ],
)
def test_how_much_of_a_quote_is_enough(quote, passages, holders):
    assert Quote(quote).find_holders(passages) == holders


@pytest.mark.parametrize(
    ("expected", "refs", "score", "reason"),
    [
        (["a"], ["a"], 1, ""),
        (["a"], ["b", "a"], 0.5, "retrieved what was expected at rank 2 of 2"),
        (["a"], ["b"], 0, "did not retrieve a (retrieved: b)"),
        (["a"], [], 0, "did not retrieve a (retrieved: nothing)"),
        ({"a": 0}, ["a"], 0, "no expected ref has a grade above 0"),
    ],
)
def test_a_retrieval_score_says_why_it_is_not_full(expected, refs, score, reason):
    grade = grade_alone(check("retrieval", expected, metric="mrr"), with_refs("", *refs))
    assert (grade.score, grade.reason) == (score, reason)


@pytest.mark.parametrize(("expected", "refs"), [({"a": 0}, ["a"]), (["a"], [])])
@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_nothing_expected_or_nothing_retrieved_scores_0(metric, expected, refs):
    assert grade_alone(check("retrieval", expected, metric=metric), with_refs("", *refs)).score == 0
