"""Whose fault it is when an expected passage was retrieved, and the answer still lacks a fact."""

import pytest

from evalconf.core.case import Case
from evalconf.core.chunk import Chunk
from evalconf.core.output import Output
from evalconf.core.result import Grade, blame_of
from evalconf.core.steps import Passage, Retrieval
from evalconf.project.fixtures import Fixture
from evalconf.project.loading import load_project
from evalconf.runs.graders.checks import BuiltinCheck
from evalconf.runs.graders.panel import CauseFinder
from support.checks import grade_by

SEAT = "A seat on the plan for teams is billed at the start of each month and costs 45 euros"
DOCS = {"p#seat": SEAT, "p#disk": "Storage costs 7 euros.", "q#help": "The hotline opens at 8."}
SAYS = {"type": "contains", "from": "expect.says"}
FOUND = {"type": "retrieval", "from": "expect.refs"}
NUMBER = SAYS | {"type": "number"}
QUOTES = [f"{SEAT} with all taxes", "p#seat"]


def fixture_of(docs):
    return Fixture("docs", ["en"], [Chunk("", at, *one) for at, one in enumerate(docs.items())])


@pytest.fixture
def blame(evals, workspace):
    def find(fact, says=SAYS, found=FOUND, refs="p#seat", got=None, earlier=None, docs=DOCS):
        evals.setup(["x"], checks={"says": says, "found": found, "unused": FOUND}, lock=False)
        project = load_project(workspace.root)
        checks = project.config.checks
        case = Case.of("c", {"expect": {"says": fact, "refs": refs}}, fixture="docs")
        passages = tuple(Passage(*one) for one in (got or {"p#seat": SEAT}).items())
        output = Output("No idea.", (Retrieval(None, passages),), {"refs": ["p#seat"], "a": "b"})
        grades = {n: grade_by(BuiltinCheck(checks[n]), output, case) for n in ("says", "found")}
        finder = CauseFinder(
            project,
            {name: checks[name] for name in ("found", "unused")},
            {"docs": fixture_of(docs)} if docs else {},
            [fixture_of(DOCS), fixture_of(DOCS | earlier)] if earlier else [],
        )
        return blame_of(finder.add_blame(case, output, grades | {"judge": Grade("fail", "")}))

    return find


@pytest.mark.parametrize(
    ("fact", "given", "cause"),
    [
        ("45 euros", {}, "answer"),
        ("540 a year", {}, "answer"),
        ("opens at 8", {}, "answer"),
        ("STORAGE costs", {}, "search"),
        ("7 euros", {"docs": None}, "answer"),
        ("7 euros", {"got": {"p#seat": SEAT, "q#help": ""}}, "search"),
        ("7 euros", {"got": {"p#seat": ""}}, "answer"),
        ("7 euros", {"found": FOUND | {"of": "data.refs"}}, "answer"),
        ("7 euros", {"says": SAYS | {"of": "data.a"}}, "answer"),
        ("7 euros", {"says": {"type": "contains", "value": "7 euros"}}, "answer"),
        (["45 euros", "7 euros"], {}, "search"),
        (["45 euros", "7 euros"], {"says": SAYS | {"type": "contains_any"}}, "answer"),
        (["No idea", "7 euros"], {"says": SAYS | {"negate": True}}, "answer"),
        (7, {"says": NUMBER}, "answer"),
        (39, {"says": NUMBER, "earlier": {"p#seat": "It is 39."}}, "docs"),
        (39, {"says": NUMBER, "earlier": {"p#disk": "It is 39."}}, "answer"),
        (45, {"says": NUMBER, "earlier": {"p#disk": "It is 45."}}, "answer"),
        ("39 euros", {"earlier": {"p#disk": "It is 39 euros."}}, "docs"),
        ("7 euros", {"earlier": {"p#seat": "It is 7 euros."}}, "docs"),
        ("7 euros", {"earlier": {"p#seat": "It is 7 euros.", "p#disk": "Free."}}, "search"),
        (["all taxes", "VAT"], {"says": SAYS | {"type": "contains_any"}, "refs": QUOTES}, "docs"),
        ("all taxes", {"refs": QUOTES, "docs": None}, "search"),
    ],
)
def test_the_cause_of_a_missing_fact(blame, fact, given, cause):
    assert blame(fact, **given).cause == cause


@pytest.mark.parametrize(
    ("refs", "by_text"),
    [
        (["p#seat"], False),
        (["This was never in the docs."], True),
        (["q#help", "It is not in the docs."], False),
    ],
)
def test_what_was_missed_is_named_by_text_only_if_all_of_it_is(blame, refs, by_text):
    assert blame("45 euros", refs=refs).by_text == by_text
