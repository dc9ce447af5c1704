"""Which suites the gate takes, and which questions it makes of their cases."""

import pytest

from evalconf.core.errors import InputError
from evalconf.gate.suites import load_gate_inputs
from evalconf.project.loading import load_project

TOLD = {"http": {"url": "http://127.0.0.1/{{ snapshot }}"}}
OWN, OTHER = "docs@1234567", "wiki@1234567"
ASKS = {"question": "apple?", "expect": "guide#apple"}


@pytest.fixture
def inputs(evals, workspace):
    workspace.write("q.json", [{"question": "apple?", "expectedRef": "guide#apple"}])

    def load(cases=(ASKS,), suite=None, target=None, others=None, **docs):
        evals.setup(
            cases,
            suite=suite,
            lock=False,
            targets={"t": target or {"field": "question"}},
            checks={"found": {"type": "retrieval", "from": "expect"}},
            collections={
                "docs": {"sources": "docs", "eval_set": "q.json", **docs},
                **(others or {}),
            },
        )
        return load_gate_inputs(load_project(workspace.root), "docs")

    return load


@pytest.mark.parametrize(
    ("given", "taken", "named"),
    [
        ({}, 0, 0),
        ({"suite": {"fixture": OWN}}, 1, 0),
        ({"suite": {"fixture": OTHER}}, 0, 0),
        ({"cases": [ASKS | {"fixture": OWN}, ASKS | {"fixture": OTHER}]}, 1, 0),
        ({"target": TOLD}, 1, 0),
        ({"target": {"http": {"url": "http://127.0.0.1/"}}}, 0, 0),
        ({"target": TOLD, "suite": {"fixture": OTHER}}, 0, 0),
        ({"target": TOLD, "others": {"wiki": {"sources": "wiki"}}}, 0, 0),
        ({"suite": {"cases": "gone.jsonl"}}, 0, 1),
        ({"suite": {"cases": "gone.jsonl", "fixture": OTHER}}, 0, 1),
    ],
)
def test_a_suite_is_taken_if_it_reads_these_docs(inputs, given, taken, named):
    found = inputs(**given)
    assert (len(found.suites), len(found.not_run)) == (taken, named)


def test_a_suite_on_these_docs_that_cannot_be_read_stops_the_gate(inputs):
    with pytest.raises(InputError, match=r"gone\.jsonl"):
        inputs(suite={"cases": "gone.jsonl", "fixture": OWN})


@pytest.mark.parametrize(
    ("fields", "asked"),
    [({"topic": "pear", "query": "apple?"}, "apple?"), ({"topic": "pear", "number": 1}, "pear")],
)
def test_without_a_query_the_question_is_the_field_that_reads_as_one(inputs, fields, asked):
    cases = [fields | {"expect": "guide#apple"}, {"question": "Expects nothing"}]
    found = inputs([*cases, ASKS | {"fixture": OTHER}], {"fixture": OWN}, eval_set=None)
    assert [question.text for question in found.eval_set.questions] == [asked]


def test_a_case_with_two_texts_and_no_question_cannot_be_asked(inputs):
    with pytest.raises(InputError, match="cannot ask 'c0': it has no field `question`"):
        inputs([{"a": "x", "b": "y", "expect": "guide"}], {"fixture": OWN}, eval_set=None)


def test_questions_keep_the_clusters_of_their_cases(inputs):
    cases = [ASKS | {"page": page} for page in "aab"]
    found = inputs(cases, {"fixture": OWN, "cluster": "page"}, eval_set=None)
    first, second, third = (question.cluster for question in found.eval_set.questions)
    assert first == second != third


def test_the_cases_give_the_questions_only_without_an_eval_set(inputs):
    cases, suite = [ASKS | {"expect": "a; b"}], {"fixture": OWN}
    found = (inputs(cases, suite, eval_set=name).eval_set for name in ("q.json", None))
    assert [one.questions[0].any_of for one in found] == [(), ("a", "b")]


def test_the_gate_commits_no_fixture_of_another_collection(inputs, workspace):
    workspace.write("wiki/page.md", "A page of the wiki, which another case reads.")
    cases = [ASKS | {"fixture": OWN}, ASKS | {"fixture": "wiki"}]
    assert len(inputs(cases, others={"wiki": {"sources": "wiki"}}).suites) == 1
    assert not (workspace.root / "collections").exists()
