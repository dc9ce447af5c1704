import re

import pytest

from support.knowledge import TOPICS
from support.model_server import Reply
from support.suites import RETRIEVE

SYNONYMS = {"fruit": "apple"}


def embed(call):
    """One dimension a topic, so that a synonym is near and shares no word."""
    texts = [" ".join(SYNONYMS.get(w, w) for w in text.split()) for text in call.body["input"]]
    vectors = [[0.01, *(float(topic in text) for topic in TOPICS)] for text in texts]
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    usage = {"prompt_tokens": 1, "total_tokens": 1}
    return Reply(raw={"object": "list", "data": data, "model": "e", "usage": usage})


@pytest.fixture(params=["docs", "postgres_docs"])
def dense(request, server):
    docs, server.answer = request.getfixturevalue(request.param), embed
    docs.sections = {
        "models": {"e": {"name": "openai/e", "api_base": "${MODEL_URL}", "retries": 0}}
    }
    return docs


@pytest.mark.parametrize("method", ["dense", "hybrid"])
def test_meaning_is_found_and_only_changed_chunks_are_embedded(dense, server, workspace, method):
    dense.configure(retrieval={"method": method, "model": "e", "batch_size": 5})
    assert dense.promote()["qualityGate"]["evalHitRate"] == 1
    assert max(len(call.body["input"]) for call in server.calls) == 5
    assert dense.run("search", "docs", "fruit", "--json").json["hits"][0]["ref"] == "guide#apple"
    server.calls.clear()
    workspace.edit("docs/guide.md", "lemon is", "lemon was")
    dense.promote()
    assert [len(call.body["input"]) for call in server.calls] == [1]


def test_another_embedding_model_goes_through_the_gate(dense, server):
    dense.configure(retrieval={"method": "dense", "model": "e"})
    first = dense.promote()["snapshotId"]
    dense.sections["models"]["e"]["name"] = "openai/other"
    dense.configure()
    server.answer = lambda call: Reply(status=500) if call.body["model"] == "other" else embed(call)
    dense.promote(code=4)
    assert dense.run("search", "docs", "fruit", "--json").json["snapshotId"] == first
    server.answer = embed
    assert dense.promote()["previousSnapshotId"] == first


def ask_for_fruit(docs):
    """A suite on a fixture, whose one question shares no word with its answer."""
    docs.workspace.write("faq.jsonl", [{"id": "fruit", "question": "fruit"}])
    docs.workspace.write("app.py", "def quote(case):\n    return str(case['retrieved'])")
    fixture = docs.run("snapshot", "freeze", "docs", "--json").json["fixture"]
    docs.sections |= {
        "targets": {"app": {"python": "app.py:quote", "retrieve": dict(RETRIEVE)}},
        "checks": {"right": {"type": "contains", "value": "The apple"}},
        "suites": {"faq": {"cases": "faq.jsonl", "checks": ["right"], "fixture": fixture}},
    }
    docs.configure()


def test_a_run_searches_by_the_collections_method_unless_told_otherwise(dense, server):
    ask_for_fruit(dense)
    dense.run("run", code=1)
    dense.configure(retrieval={"method": "dense", "model": "e"}, lock=False)
    assert "search" in dense.run("run", code=3).text
    dense.run("lock")
    dense.run("run", "--dry-run")
    assert "--record" in dense.run("run", "--offline", code=4).text
    assert server.calls == []
    dense.run("run")
    assert "changed search" in dense.run("compare", "previous", "latest").text
    dense.run("run", "--set", "retrieve.search=keywords", code=1)


def test_embeddings_count_in_the_estimate_the_budget_and_the_cost(dense, server):
    dense.configure(retrieval={"method": "dense", "model": "e"})
    ask_for_fruit(dense)
    assert "the price of 'e' is unknown" in dense.run("run", "--budget", 1, code=2).text
    dense.sections["models"]["e"]["price"] = {"input": 1000}
    dense.configure()
    assert re.search(
        r"embedding for the search 1 0 0 \d+ 0 \$0.1", dense.run("run", "--dry-run").text
    )
    assert "not cover embedding 12 texts" in dense.run("run", "--budget", 0.05, code=4).text
    assert [call.body["input"] for call in server.calls] == [["fruit"]]
    assert "1 tokens" in dense.run("run", "--budget", 1).text


def test_a_clone_replays_the_search_from_the_recording(dense, server, monkeypatch, tmp_path):
    dense.configure(retrieval={"method": "dense", "model": "e"})
    ask_for_fruit(dense)
    dense.run("run", "--record")
    server.calls.clear()
    monkeypatch.setenv("EVALCONF_HOME", str(tmp_path / "clone"))
    dense.run("run", "--offline")
    dense.run("run")
    assert server.calls == []


def test_a_run_asks_the_backend_and_changes_nothing_that_is_live(python_docs, workspace):
    live = python_docs.release(1)
    python_docs.write_edition(2)
    ask_for_fruit(python_docs)
    workspace.edit("backend.py", "query.lower()", "query.replace('fruit', 'apple')")
    before = python_docs.statuses(), python_docs.history()
    assert python_docs.run("run", "--json").json["runs"][0]["counts"]["pass"] == 1
    assert (python_docs.statuses(), python_docs.history()) == before
    assert python_docs.live() == (live, {1})
    [index] = (path.stem for path in workspace.root.glob("outside/fixture*.json"))
    assert "never goes live" in python_docs.promote(index, code=2)["reason"]
    python_docs.run("snapshot", "drop", "docs", "--snapshot", index)
    assert not list(workspace.root.glob("outside/fixture*"))
    workspace.write("outside/fault", "search")
    assert "the cluster is down" in python_docs.run("run", code=4).text
