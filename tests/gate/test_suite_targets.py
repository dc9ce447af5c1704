"""Stage 3: what a target is given, and what that costs."""

import pytest

from support.evals import MODEL
from support.knowledge import TOPICS
from support.suites import APP, RETRIEVE, Priced


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("kind", ["model", "python"])
def test_cases_with_the_same_passages_cost_no_call(priced, docs, server, workspace, kind, is_warm):
    if kind == "model":
        docs.sections["models"] = {"m": MODEL}
        prompt = [{"role": "user", "content": "{{ retrieved[0].text }}"}]
        priced.set_target({"model": "m", "prompt": prompt, "retrieve": RETRIEVE})

    def calls():
        return len(server.calls if kind == "model" else workspace.read("calls").split())

    priced.promote()
    if not is_warm:
        docs.run("runs", "prune", "--cache")
    gate = priced.promote(wrong=["apple"], code=1)["qualityGate"]
    confirming = 2 * 3  # further draws of the one case that broke, on each side
    assert calls() - 12 - confirming == (1 if is_warm and kind == "model" else 2)
    assert gate["suites"]["faq"]["n"] == (12 if is_warm else 1)


def test_the_verdict_does_not_depend_on_the_cache(priced, docs):
    priced.configure(tolerance=0.1)
    priced.promote()
    docs.run("runs", "prune", "--cache")
    priced.promote(wrong=["apple", "bridge"], code=1)
    docs.run("runs", "prune", "--cache")
    priced.promote(wrong=["apple"])


def test_a_change_that_no_case_retrieves_passes_with_an_empty_cache(priced, docs):
    priced.promote()
    docs.run("runs", "prune", "--cache")
    docs.write_edition(1, ["melon"], "more.md")
    gate = docs.promote()["qualityGate"]
    assert (gate["suiteCheck"], gate["suites"]["faq"]["broke"]) == ("pass", 0)


def test_a_target_that_names_chunks_gets_each_snapshots(priced):
    priced.set_target({"python": "app.py:search", "depends_on": "app.py"})
    priced.promote()
    [case] = priced.promote(wrong=["lemon"], code=1)["qualityGate"]["brokenCases"]
    assert "99 euros" in case["passages"][0]["after"]


def test_a_search_of_the_users_own_gets_each_snapshots_chunks(priced):
    priced.set_target({"python": "app.py:quote", "retrieve": {**RETRIEVE, "python": "app.py:find"}})
    priced.promote()
    assert priced.promote(wrong=["lemon"], code=1)["qualityGate"]["suites"]["faq"]["broke"] == 1


@pytest.mark.parametrize("target", [{"python": "app.py:quote"}, {"field": "question"}])
def test_a_target_that_cannot_be_given_the_snapshot_is_refused(priced, docs, target):
    priced.set_target(target)
    assert "'app' of the suite 'faq' cannot be given a snapshot" in docs.promote(code=2)["reason"]
    assert docs.statuses() == {}


def test_a_target_that_reads_beyond_its_passages_is_always_run(priced):
    priced.set_target({"python": "app.py:reread", "retrieve": {**RETRIEVE, "query": "apple"}})
    priced.promote()
    assert priced.promote(wrong=["lemon"], code=1)["reason"].startswith("right broke in 1 case")


def test_a_search_that_fails_on_the_live_snapshot_is_an_error(priced, docs, workspace):
    priced.write(wrong=["apple"])
    workspace.edit("docs/guide.md", "99 euros", "99 cents")
    docs.promote()
    priced.set_target({"python": "app.py:quote", "retrieve": {**RETRIEVE, "python": "app.py:find"}})
    priced.write()
    assert docs.promote(code=4)["code"] == "GATE_INCOMPLETE"


def test_the_gate_may_name_its_own_target(priced, docs):
    docs.sections["targets"]["blind"] = {"field": "question"}
    docs.sections["suites"]["faq"]["target"] = "blind"
    priced.configure(target="app")
    priced.promote()
    priced.promote(wrong=["apple"], code=1)


def test_a_holdout_and_a_suite_on_another_collection_are_refused(priced, docs):
    docs.sections["suites"]["faq"]["fixture"] = "wiki@1234567"
    docs.configure(lock=False)
    assert "snapshot of 'docs', as it reads wiki@1234567" in docs.promote(code=2)["reason"]
    docs.sections["suites"]["faq"]["holdout"] = True
    docs.configure(lock=False)
    assert "is a holdout" in docs.promote(code=2)["reason"]


def test_a_failure_is_blamed_by_the_snapshots_own_chunks(priced, docs):
    priced.set_target({"python": "app.py:quote", "retrieve": {**RETRIEVE, "query": "apple"}})
    priced.promote()
    # The apple's passage is found, and its price was edited. The other passages are not found.
    runs = priced.promote(wrong=TOPICS, code=1)["qualityGate"]["suites"]["faq"]["runs"]
    causes = docs.run("show", runs["after"]["id"], "--json").json["causes"]
    assert causes == {"docs": 1, "search": 11, "answer": 0}


def test_a_job_with_an_empty_store_still_runs_on_the_live_index(python_docs, monkeypatch, tmp_path):
    priced = Priced(python_docs)
    priced.promote()
    monkeypatch.setenv("EVALCONF_HOME", str(tmp_path / "empty"))
    waiver = "--waive", "sanity", "--reason", "its chunks cannot be counted"
    assert priced.promote(*waiver, wrong=["apple"], code=1)["reason"].startswith("right broke")
    priced.set_target({"python": "app.py:search"})
    assert "its chunks are not in this store" in python_docs.promote(*waiver, code=3)["reason"]


@pytest.mark.parametrize(
    "target",
    [
        {"field": "expect.price"},
        {"model": "m", "prompt": [{"role": "user", "content": "{{ question }}"}]},
        {"http": {"url": "${MODEL_URL}", "body": {"q": "{{ question }}"}}},
    ],
)
def test_a_target_that_answers_without_its_passages_is_refused(priced, server, target):
    priced.docs.sections["models"] = {"m": MODEL}
    priced.set_target(target | {"retrieve": RETRIEVE})
    refusal = priced.promote(code=2)
    assert ("cannot be given a snapshot" in refusal["reason"], server.calls) == (True, [])
    assert "do not depend on the passages" in refusal["hint"]


def test_a_suite_of_the_search_alone_needs_no_answer(priced):
    priced.docs.sections["suites"]["faq"]["checks"] = ["found"]
    priced.set_target({"field": "question", "retrieve": RETRIEVE})
    assert priced.promote()["qualityGate"]["suiteCheck"] == "pass"


KEEPS_INDEX = """

    INDEX = []


    def once(case, chunks):
        INDEX[:] = INDEX or chunks
        return reread(case, INDEX)


    def find_once(query, chunks, top_k):
        INDEX[:] = INDEX or chunks
        return find(query, INDEX, top_k)


    def outdated(case, chunks):
        return search(case, [one | {"text": one["text"].replace("99", "10")} for one in chunks])
"""


@pytest.mark.parametrize(
    "target",
    [
        {"python": "app.py:once"},
        {"python": "app.py:quote", "retrieve": RETRIEVE | {"python": "app.py:find_once"}},
    ],
)
def test_an_index_that_is_built_once_is_built_for_each_snapshot(priced, workspace, target):
    workspace.write("app.py", APP + KEEPS_INDEX)
    priced.set_target(target)
    priced.promote()
    broken = priced.promote(wrong=["apple"], code=1)["qualityGate"]["brokenCases"]
    assert [case["id"] for case in broken] == ["apple"]


def test_a_target_that_answers_from_the_other_snapshot_is_refused(priced, docs, workspace):
    workspace.write("app.py", APP + KEEPS_INDEX)
    priced.set_target({"python": "app.py:outdated"})
    priced.promote()
    priced.write(wrong=["apple"])
    said = docs.run("promote", "--snapshot", code=2).text
    assert "retrieved guide#apple from the other snapshot" in said


def test_an_excerpt_that_was_a_whole_chunk_before_is_no_other_snapshots(priced, docs, workspace):
    trims = "def trims(case, chunks): return search(case, [cut(one) for one in chunks])"
    cut = "def cut(one): return one | {'text': one['text'].partition(' It')[0]}"
    workspace.write("app.py", f"{APP}\n    {trims}\n    {cut}\n")
    priced.set_target({"python": "app.py:trims"})
    priced.promote()
    old = "apple is sold for 10 euros a piece."
    workspace.edit("docs/guide.md", old, f"{old} It is red.")
    assert docs.promote()["status"] == "active"
