import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

PROMPT = "suites/support-drafts/prompt.j2"
TICKET = "suites/support-drafts/tickets/T-48213.json"


def test_a_missing_or_stale_lock_is_exit_3_unless_unlocked(evals, server):
    evals.with_model(["ok"], lock=False)
    assert "there is no evals.lock" in evals.cli("run", code=3).text
    evals.cli("lock")
    evals.with_model(None, {"params": {"temperature": 1}}, lock=False)
    assert "model.params.temperature (unset) → 1" in evals.cli("run", code=3).text
    assert not server.calls
    assert evals.run("--unlocked")["unlocked"]


@pytest.mark.parametrize(
    ("file", "old", "new", "pin"),
    [
        (PROMPT, "short", "brief", "prompt"),
        ("judges/amount_supported/prompt.txt", "one short", "a", "the prompt of the judge"),
        ("suites/support-drafts/checks.py", "def ", "import os\ndef ", "code"),
        ("collections/docs/eval-set.json", "?", "!", "eval_set"),
        ("evals.yaml", "max_tokens: 300", "max_tokens: 301", "300 → 301"),
    ],
)
def test_each_pin_moves_with_its_input(example, file, old, new, pin):
    example.edit(file, old, new)
    locked = example.read("evals.lock")
    assert pin in example.run("lock", "--check", code=3).text
    assert example.read("evals.lock") == locked
    example.run("lock")
    example.run("lock", "--check")


def test_reformatting_a_crlf_checkout_and_the_code_under_test_move_nothing(example):
    example.write(TICKET, json.dumps(json.loads(example.read(TICKET)), indent=8))
    example.edit("suites/support-drafts/plain_assistant.py", "def draft", "import os\ndef draft")
    for path in (path for path in example.root.rglob("*") if path.is_file()):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "up to date" in example.run("lock", "--check").text


def test_a_changed_ticket_needs_a_new_tag_and_bump_keeps_comments(example):
    config = example.read("evals.yaml")
    example.edit(TICKET, "Pro", "Starter")
    assert "lock --bump" in example.run("lock", code=3).text
    example.run("lock", "--bump")
    assert example.read("evals.yaml") == config.replace("tag: v4", "tag: v5")
    example.edit("evals.yaml", "tag: v5", "tag: v4")
    example.run("lock", code=3)


def test_an_edited_fixture_is_refused(example):
    fixture = next((example.root / "collections/docs/fixtures").iterdir())
    example.edit(fixture, "45 €", "46 €")
    assert "does not match its hash" in example.run("run", code=3).text


def test_a_holdout_runs_only_when_named_and_its_uses_are_counted(evals, workspace, monkeypatch):
    workspace.write("held.jsonl", [{"id": "h", "text": "ok"}])
    evals.config["suites"]["held"] = {"cases": "held.jsonl", "checks": ["ok"], "holdout": True}
    evals.setup(["ok"], lock=False)
    assert "shares cases" in evals.cli("lock", code=2).text
    evals.setup(["ok, but another"])
    assert [run["suite"] for run in evals.cli("run", "--json").json["runs"]] == ["s"]
    evals.run("--suite", "held")
    monkeypatch.setenv("CI", "true")
    assert "--allow-holdout" in evals.cli("run", "--suite", "held", code=2).text
    assert "use 2 of the holdout" in evals.cli("run", "--suite", "held", "--allow-holdout").text
    assert evals.cli("suite", "held", "--json").json["holdout_uses"] == 2


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs"]), min_size=1), min_size=1, max_size=5),
    st.randoms(),
)
def test_the_lock_follows_the_cases_and_not_their_order(evals, workspace, texts, chance):
    evals.setup(["ok"], lock=False)
    (workspace.root / "evals.lock").unlink(missing_ok=True)
    cases = [{"id": f"c{n}", "text": text} for n, text in enumerate(texts)]
    workspace.write("cases.jsonl", cases)
    evals.cli("lock")
    chance.shuffle(cases)
    workspace.write("cases.jsonl", [dict(reversed(case.items())) for case in cases])
    evals.cli("lock", "--check")
    chance.choice(cases)["text"] += "x"
    workspace.write("cases.jsonl", cases)
    evals.cli("lock", "--check", code=3)
