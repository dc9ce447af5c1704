import pytest

from support.knowledge import TOPICS
from support.model_server import Reply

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
