from support.evals import counts
from support.model_server import Reply


def test_an_async_python_target_imports_its_own_package(evals, workspace):
    workspace.write("shop_app/__init__.py", "")
    workspace.write("shop_app/words.py", "WORD = 'ok'")
    workspace.write(
        "shop_app/main.py",
        """
        from shop_app.words import WORD

        async def draft(case):
            return {"output": f"{WORD} [doc:a]", "retrieved": [{"ref": "a", "text": case["text"]}]}
        """,
    )
    checks = {"cites": {"type": "citations_resolve"}}
    evals.setup(["x"], targets={"t": {"python": "shop_app/main.py:draft"}}, checks=checks)
    assert evals.run()["counts"] == counts(1)


def test_a_python_target_is_cached_only_on_what_it_depends_on(evals, workspace):
    workspace.write("app.py", "def draft(case): return 'ok'")
    workspace.write("data.txt", "one")
    evals.setup(["x"], targets={"t": {"python": "app.py:draft"}})
    assert [evals.run()["calls"]["live"] for _ in range(2)] == [1, 1]
    evals.setup(targets={"t": {"python": "app.py:draft", "depends_on": ["*.txt"]}})
    assert [evals.run()["calls"]["live"] for _ in range(2)] == [1, 0]
    workspace.write("data.txt", "two")
    assert evals.run()["calls"]["live"] == 1


def test_slow_python_targets_run_side_by_side(evals, workspace):
    source = "import threading\nALL = threading.Barrier(4, timeout=30)\n"
    workspace.write("app.py", source + "def draft(case):\n    ALL.wait()\n    return 'ok'")
    evals.setup(list("abcd"), targets={"t": {"python": "app.py:draft"}})
    assert evals.run("--concurrency", 4)["counts"] == counts(4)


def test_an_http_target_is_not_sent_the_answer(evals, server):
    server.script(Reply(status=503), Reply(raw={"reply": {"text": "ok"}}))
    http = {"url": "${MODEL_URL}/draft", "output": "reply.text"}
    evals.setup([{"text": 'a "quote"', "expect": {"x": 1}}], targets={"t": {"http": http}})
    assert evals.run()["counts"] == counts(1)
    assert server.calls[-1].body == {"id": "c0", "text": 'a "quote"'}


def test_a_missing_field_is_an_error_of_that_case(evals, server):
    evals.with_model(["ok", {"other": 1}]).run(code=4)
    assert "'text' is undefined" in evals.cases()["c1"]["error"]


def test_retrieval_is_built_in_or_the_users_own(evals, workspace):
    workspace.write(
        "docs/a.md", "## Preise\n\nEin Platz kostet 45 €.\n\n## Nacht\n\nDie Zuschläge."
    )
    workspace.write("app.py", "def first(query, chunks, top_k): return chunks[:top_k]")
    evals.setup(
        ["ok Zuschlag"], collections={"docs": {"sources": "docs", "language": "de"}}, lock=False
    )
    fixture = evals.cli("snapshot", "freeze", "docs", "--json").json["fixture"]
    workspace.write("docs/a.md", "The sources have moved on.")
    for own, ref in [({}, "a#nacht"), ({"python": "app.py:first"}, "a#preise")]:
        target = {"field": "text", "retrieve": {"query": "{{ text }}", "top_k": 1, **own}}
        evals.setup(targets={"t": target}, suite={"fixture": fixture}).run()
        assert [passage["ref"] for passage in evals.cases()["c0"]["retrieved"]] == [ref]


def test_selecting_cases(evals):
    evals.setup([{"text": "ok", "plan": "Pro"}, {"text": "no", "plan": "Starter"}])
    assert evals.run("--where", "plan=Pro")["counts"] == counts(1)
    assert evals.run("--case", "c1", code=1)["counts"] == counts(failed=1)
    assert "no case has plan=Free" in evals.cli("run", "--where", "plan=Free", code=2).text
    assert "did you mean 'smoke'" in evals.cli("run", "--tier", "smok", code=2).text
