import asyncio
import json
from time import sleep

from evalconf.cli.tui import notes
from evalconf.traces.notes import Notebook
from support.evals import HAS_OK, MODEL
from support.knowledge import TOPICS
from support.tui import SMALL, driven, opened


@driven
async def test_runs_show_up_live_with_changed_pins_and_lead_to_a_comparison(evals, workspace):
    evals.setup(["ok", "no"]).run(code=1)
    async with opened(workspace, "runs") as user:
        later = evals.setup(["ok", "no", "ok, too"]).run(code=1)["id"]
        await user.until(later)
        assert "◆ cases, dataset" in user.screen
        await user.press("g", "c")
        assert "Compared on the 2 cases" in user.screen
        await user.press("2", "enter")
        assert later in user.text_of("#status")


@driven
async def test_comparing_and_blind_preferences(evals, workspace):
    before, after = evals.with_sides([(f"ok old {n}", f"[new] {n}") for n in range(7)])
    async with opened(workspace, "compare", size=SMALL) as user:
        await user.press("p")
        await user.enter(before)
        await user.enter(after)
        assert "▼ worse" in user.screen
        assert user.text_of("#right").startswith("[new] 0")
        await user.press("x")
        assert not any(word in user.screen for word in ("worse", "fail", "broke", "Before"))
        for _ in range(6):
            await user.press("h" if "[new]" in user.text_of("#left") else "l")
        await user.press("equals_sign", "x")
        assert "6/6 100.0% [61.0%, 100.0%], 1 tied: after is preferred" in user.screen
    assert [row["preferred"] for row in workspace.lines("suites/s/preferences.jsonl")] == [
        after
    ] * 6 + [None]


@driven
async def test_more_checks_than_fit_hide_neither_a_verdict_nor_the_preferences(evals, workspace):
    checks = {f"ok{n}": HAS_OK["ok"] for n in range(9)}
    pair = evals.with_sides([("ok", "no")] * 7, checks=checks)
    async with opened(workspace, "compare", size=SMALL, pair=tuple(pair)) as user:
        await user.press("x", "equals_sign", "x")
        assert ("1 tied" in user.screen, "all cases" in user.screen) == (True, False)
        await user.press("v")
        listed = " ".join(user.text_of("#text Line").split())
        assert all(f"{name} inconclusive" in listed for name in checks)
        assert "all cases ▼ worse" in listed


@driven
async def test_gating_approving_and_rolling_back_each_ask_first(docs, workspace):
    first = docs.release(1)
    docs.configure(gate={"approval": "required"})
    docs.write_edition(2)
    async with opened(workspace, "promotions") as user:
        await user.press("s", "p", "y")
        assert "can be approved" in user.screen
        await user.press("a", "enter")
        assert docs.live()[0] == first
        await user.press("a", "y")
        assert docs.live()[1] == {2}
        await user.press("r", "y")
    assert docs.live()[0] == first
    assert docs.actions()[1:] == ["awaiting_approval", "approved", "promoted", "rolled_back"]


@driven
async def test_a_blocked_or_stale_result_cannot_be_approved(docs, workspace):
    docs.release(1)
    docs.configure(gate={"approval": "required"})
    docs.write_edition(2)
    docs.promote(code=5)
    docs.ask_about(TOPICS[1:])
    docs.write_edition(3, TOPICS[:-1])
    blocked = docs.promote(code=1)["snapshotId"]
    async with opened(workspace, "promotions") as user:
        await user.press("a")
        assert "the eval set has changed" in user.messages
        await user.press("k", "a")
        assert "was blocked by the gate" in user.messages
        assert "before guide#lemon" in " ".join(user.text_of("#questions").split())
        await user.press("x", "enter")
        await user.enter("lost a page")
    assert (docs.statuses()[blocked], docs.history()[-1]["why"]) == ("rejected", "lost a page")
    assert docs.live()[1] == {1}


@driven
async def test_traces_become_notes_and_failure_modes(evals, server, workspace):
    evals.setup(["ok"], models={"m": MODEL})
    workspace.write("t.jsonl", [{"id": f"t{n}", "draft": "39 €", "sent": "45 €"} for n in range(4)])
    workspace.run("traces", "import", "t.jsonl")
    server.script(json.dumps({"groups": [{"name": f"group {n}", "notes": [n]} for n in (1, 2, 3)]}))
    async with opened(workspace, "traces") as user:
        assert user.text_of("#sent") == "[-39-] {+45+} €"
        await user.press("f")
        for note in ("one", "two", "three"):
            await user.press("n")
            await user.enter(note)
        await user.press("7", "c", "y", "x", "y", "m", "enter", "r")
        await user.enter("wrong price")
        await user.press("s", "enter")
    found = workspace.run("traces", "modes", "--json").json
    assert [(m["name"], m["traces"], m["measured_by"]) for m in found["modes"]] == [
        ("wrong price", ["t2", "t3"], "ok")
    ]
    assert (found["fine"], found["ungrouped"]) == (1, ["t1"])


@driven
async def test_a_slow_reading_does_not_bring_back_a_discarded_mode(evals, workspace, monkeypatch):
    evals.setup(["ok"])
    workspace.run("traces", "import", workspace.write("t.jsonl", [{"id": "t", "draft": "39 €"}]))
    workspace.run("traces", "note", "t", "Names 39", "--mode", "wrong price")
    async with opened(workspace, "modes") as user:
        page, read = user.app.screen, Notebook
        monkeypatch.setattr(notes, "Notebook", lambda project: (read(project), sleep(0.2))[0])
        page.change_notes("discarding", lambda book: (sleep(0.1), book.discard("wrong price")))
        page.refresh_decisions()
        await user.settle()
        assert "wrong price" not in user.screen
        assert "(no mode yet)" in user.screen


@driven
async def test_runs_shows_the_date_and_the_tier_on_a_small_screen(evals, workspace):
    run = evals.setup(["ok"]).run("--tier", "regression")
    async with opened(workspace, "runs", SMALL) as user:
        [row] = (line for line in user.lines if "▸" in line)
        assert run["started"][:10] in row and "regression" in row and "1/1" in row
        assert "✓ The one case of s passed." in user.screen


@driven
async def test_a_run_is_stopped_and_keeps_what_it_has_done(evals, workspace):
    code = """import asyncio, pathlib
async def answer(case):
    while case["text"] == "slow" and not pathlib.Path("go").exists():
        await asyncio.sleep(0.05)
    return "ok"
"""
    workspace.write("app.py", code)
    evals.setup(["quick", "slow"], targets={"t": {"python": "app.py:answer"}})
    async with opened(workspace, "runs", SMALL) as user:
        await user.press("r")
        await user.pilot.press("enter")
        async with asyncio.timeout(60):
            while "running 1/2" not in user.screen or "x Stop" not in user.screen:
                await user.pilot.pause(0.05)
        await user.press("x")
        assert "evalconf run --resume" in user.messages and "stopped 1/2" in user.screen
    workspace.write("go", "")
    assert evals.run("--resume")["counts"]["pass"] == 2
