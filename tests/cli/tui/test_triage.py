import re
import sys

import pytest

from evalconf.cli.tui.text import OFFENDING
from support.evals import HAS_OK, PYTHON_JUDGE
from support.tui import SMALL, driven, opened

ODD = "[/INST] [doc:pricing#plans] [bold]مرحبا BAD"


@pytest.fixture
def triaged(evals, workspace):
    """c0 is a known failure, c1 passes, c2 is an error, and c3 and c4 are new failures."""
    workspace.write("j.py", PYTHON_JUDGE)
    checks = HAS_OK | {"cites": {"type": "citations_resolve"}}
    evals.setup(["known"], checks=checks, judges={"j": {"python": "j.py:judge"}}).run(code=1)
    evals.cli("baseline", "set", "latest")
    evals.setup(["known", "ok", {}, {"text": ODD, "plan": "Pro"}, "other"])
    evals.run("--tier", "regression", code=1)
    return evals


def case_in_view(user):
    return next(
        word for word in user.text_of("#heading").split() if word[0] == "c" and word[1].isdigit()
    )


@driven
async def test_new_failures_come_first_and_text_is_literal(triaged, workspace):
    async with opened(workspace, size=SMALL) as user:
        assert ODD in user.screen
        output = user.content_of("#output")
        assert [ODD[s.start : s.end] for s in output.spans if s.style == OFFENDING] == [
            "[doc:pricing#plans]"
        ]
        seen = []
        for key in ("j", "down", "j", "k"):
            await user.press(key)
            seen.append(case_in_view(user))
        assert seen == ["c4", "c0", "c2", "c0"]
        assert "history ✗ [✗]" in user.screen


@driven
async def test_filters_and_search(triaged, workspace):
    async with opened(workspace) as user:
        for key, typed, first, count in [
            ("slash", "OTHER", "c4", 1),
            ("c", "cites", "c3", 2),
            ("f", "plan=Pro", "c3", 1),
            ("o", "pass", "c1", 1),
        ]:
            await user.press("escape", key)
            await user.enter(typed)
            assert (case_in_view(user), f"1 of {count}" in user.screen) == (first, True)
        await user.press("slash")
        await user.enter("nowhere")
        assert "has no case under" in user.screen
        await user.press("escape")
        assert "1 of 4" in user.screen


@driven
async def test_notes_and_modes_follow_the_case_into_later_runs(triaged, workspace):
    async with opened(workspace) as user:
        await user.press("n")
        await user.enter("cites [old] prices")
        await user.press("m")
        await user.enter("stale price")
    rows = workspace.lines("traces/notes/ada.jsonl")
    assert [(r["case"], r.get("note") or r["mode"]) for r in rows] == [
        ("c3", "cites [old] prices"),
        ("c3", "stale price"),
    ]
    triaged.run(code=1)
    async with opened(workspace) as user:
        assert user.text_of("#notes") == "ada: cites [old] prices\nmode: stale price"


@driven
async def test_disagreeing_adds_a_label_to_the_dev_pile(triaged, workspace):
    async with opened(workspace) as user:
        await user.press("d")
        await user.enter("BAD is a place")
    [row] = triaged.cli("judge", "measure", "--pile", "dev", "--json").json["disagreements"]
    assert (row["draft"], row["label"]) == (ODD, {"verdict": "pass", "reason": "BAD is a place"})


@driven
async def test_the_prompt_the_editor_and_a_rerun(evals, server, workspace, monkeypatch):
    evals.with_model(["say [no]"]).run(code=1)
    script = "import sys, pathlib\np = pathlib.Path(sys.argv[1])\n"
    script += "p.write_text(p.read_text().replace('no', 'ok'))"
    monkeypatch.setenv("EDITOR", f"{sys.executable} {workspace.write('editor.py', script)}")
    async with opened(workspace) as user:
        await user.press("p")
        assert "--- user" in user.screen
        await user.press("escape", "e", "r")
        assert (user.messages, user.text_of("#output")) == ("c0 now passes.", "say [ok]")
    assert evals.cli("show", "latest", "--json").json["unlocked"]


@driven
async def test_an_error_is_a_message(triaged, workspace):
    async with opened(workspace) as user:
        workspace.write("evals.yaml", "suites: [")
        await user.press("r")
        assert "not valid YAML" in user.messages
        await user.press("j")
        assert case_in_view(user) == "c4"


@driven
async def test_empty_pages_name_the_command_and_help_and_themes_work(evals, workspace):
    evals.setup(["ok"])
    async with opened(workspace, size=SMALL) as user:
        hints = ["evalconf run"] * 3 + [
            "collections:",
            "judge new",
            "traces import",
            "--page traces",
            "judge new",
        ]
        for number, hint in enumerate(hints, 1):
            await user.press(str(number), "j", "m")
            assert hint in user.screen
        await user.press("t", "question_mark")
        assert (user.app.theme, "Light or dark theme" in user.text_of("#text Line")) == (
            "evalconf-light",
            True,
        )
        await user.press("escape", "ctrl+p")
        await user.until("Go to Compare")


@driven
async def test_a_run_without_failures_opens_on_all_its_cases(evals, workspace):
    evals.setup(["ok"]).run()
    async with opened(workspace) as user:
        assert (case_in_view(user), "all cases" in user.screen) == ("c0", True)
        await user.press("escape")
        assert ("has no case under" in user.screen, "Answer" in user.screen) == (True, False)


@driven
async def test_the_question_comes_first_and_a_wider_screen_shows_more(evals, workspace):
    question = "What does one more seat cost on the Pro plan, if we pay for a whole year?"
    evals.setup([{"text": "39 €", "question": question, "plan": "Pro"}] * 6).run(code=1)
    rows = {}
    for size in (SMALL, (120, 30)):
        async with opened(workspace, size=size) as user:
            assert f"Question {question} Answer" in re.sub(r"[─│╭╮╰╯ ]+", " ", user.screen)
            rows[size] = [line.strip(" │") for line in user.lines if "✗ new" in line]
    narrow, wide = rows.values()
    assert len(wide) > len(narrow) and len(wide[0]) > len(narrow[0])
