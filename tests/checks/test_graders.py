"""What a check takes from its case, and what it makes of a function's answer."""

import orjson
import pytest

from evalconf.core.case import Case, Place
from evalconf.core.output import Output
from evalconf.core.result import Grade, Scale
from evalconf.project.settings import CheckSettings
from evalconf.runs.graders.checks import BuiltinCheck, FunctionGrader, grade_score
from support.checks import grade_alone, grade_by


@pytest.mark.parametrize(
    ("kind", "file", "value", "text", "outcome"),
    [
        ("equals", "c.jsonl", None, "null", "pass"),
        ("equals", "c.parquet", None, "null", "na"),
        ("equals", "c.jsonl", "", "", "pass"),
        ("equals", "c.CSV", "", "", "na"),
        ("equals", "c.csv", [], "[]", "pass"),
        ("contains", "c.jsonl", [], "a", "na"),
        ("json_fields", "c.csv", {"a": "1"}, '{"a": 1}', "pass"),
        ("json_fields", "c.jsonl", {"a": "1"}, '{"a": 1}', "fail"),
        ("json_fields", "c.csv", {"a": ""}, "{}", "na"),
    ],
)
def test_what_a_value_means_depends_on_its_kind_of_file(kind, file, value, text, outcome):
    fields = {"expect": value}
    case = Case.of("c", fields, origin=Place(file), json=orjson.dumps(fields))
    grader = BuiltinCheck(CheckSettings.model_validate({"type": kind, "from": "expect"}))
    assert grade_by(grader, text, case).outcome == outcome


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ({"type": "max_tool_calls", "value": 1}, "error"),
        ({"type": "max_tool_calls", "value": 1, "of": "json"}, "pass"),
        ({"type": "max_length", "value": 9, "of": "tool_calls"}, "error"),
        ({"type": "contains", "from": "tool_calls[0].name"}, "error"),
        ({"type": "max_length", "value": 9}, "pass"),
    ],
)
def test_only_a_check_that_reads_the_calls_needs_them_reported(check, outcome):
    assert grade_alone(check, Output("[]", unreported="how")).outcome == outcome


class Returning:
    """Stands in for a worker whose function returns this."""

    def __init__(self, returned, parameters=()):
        self.returned, self.parameters = returned, set(parameters)

    def load(self, reference):
        pass

    def names(self, reference):
        return self.parameters

    async def call(self, *arguments, **named):
        return self.returned


@pytest.mark.parametrize(
    ("returned", "outcome", "reason"),
    [
        (False, "fail", "c.py:check returned False"),
        ([False, "why"], "fail", "why"),
        ((True, None), "pass", ""),
        ((None, 7), "na", "7"),
        ((True, "why", "more"), "error", "c.py:check must return True, False, a number, None"),
        ({True: 1, "why": 2}, "error", "c.py:check must return True, False, a number, None"),
    ],
)
def test_a_function_gives_a_verdict_or_a_pair(returned, outcome, reason):
    grader = FunctionGrader(Returning(returned), "c.py:check", 1, scale=Scale())
    grade = grade_by(grader, "a", Case.of("c", {}))
    assert (grade.outcome, grade.reason.partition(" or a pair")[0]) == (outcome, reason)


@pytest.mark.parametrize(
    ("parameters", "of", "outcome"),
    [(["steps"], "text", "error"), ([], "tool_calls", "error"), (["data"], "text", "pass")],
)
def test_only_a_function_that_reads_the_calls_needs_them_reported(parameters, of, outcome):
    grader = FunctionGrader(Returning(True, parameters), "c.py:check", 1, of)
    assert grade_by(grader, Output("", unreported="how"), Case.of("c", {})).outcome == outcome


def test_a_score_may_be_off_its_range_by_a_millionth():
    assert grade_score(-1e-6, Scale()) == Grade("na", "", score=0)


def test_a_missed_mark_says_on_which_side():
    assert grade_score(0.7, Scale(better="low", pass_at=0.5)).reason == "scores 0.7, over 0.5"
