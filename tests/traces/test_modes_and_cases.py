import json
import random
import subprocess

from evalconf.traces.cases import Lookalikes
from support.evals import MODEL, PYTHON_JUDGE
from support.spans import calls, chat, export, gives, says, tool
from support.workspace import shared_data

QUESTION = "What does one more seat cost us each month on the Pro plan"


def modes(workspace, *arguments):
    rows = workspace.run("traces", "modes", *arguments, "--json").json["modes"]
    return [(row["name"], row["count"], row["status"]) for row in rows]


def test_modes_count_each_trace_once_and_can_be_edited(imported, workspace):
    imported(["a"] * 5)
    for trace, mode in [("t0", "price"), ("t1", "Price"), ("t2", "tone"), ("t3", "rude")]:
        workspace.run("traces", "note", trace, "something", "--mode", mode)
    workspace.run("traces", "note", "t0", "the same", "--mode", "price", "--reader", "ben")
    workspace.run("traces", "note", "t4", "Fine.")
    assert "price 2/5 40.0% [11.8%, 76.9%] unmeasured" in workspace.run("traces", "modes").text
    modes(workspace, "price", "--measured-by", "ok")
    modes(workspace, "rude", "--merge-into", "tone")
    edited = modes(workspace, "tone", "--rename", "manners", "--fixed", "new prompt")
    assert edited == [("manners", 2, "fixed"), ("price", 2, "measured")]
    modes(workspace, "price", "--discard")
    assert workspace.run("traces", "modes", "--json").json["ungrouped"] == ["t0", "t1"]


def test_notes_on_two_branches_merge_in_git(imported, workspace):
    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@b.c", *arguments], check=True
        )

    imported(["a"] * 4)
    git("init", "-q", "-b", "main")
    for branch, traces in [("start", ["t0"]), ("one", ["t1"]), ("two", ["t2", "t3"])]:
        git("checkout", "-q", "-b", branch, *["start"] * (branch != "start"))
        for trace in traces:
            workspace.run("traces", "note", trace, "wrong", "--mode", branch)
        git("add", ".")
        git("commit", "-qm", branch)
    git("merge", "-q", "--no-edit", "one")
    assert [row[:2] for row in modes(workspace)] == [("two", 2), ("one", 1), ("start", 1)]


def test_clustering_goes_in_batches_and_loses_no_note(evals, imported, server, workspace):
    evals.setup(["ok"], models={"m": MODEL}, traces={"batch": 3})
    imported(["a"] * 7)
    for n in range(7):
        workspace.run("traces", "note", f"t{n}", f"note {n}")
    groups = [{"name": "price", "notes": [1, 2, 9]}, {"name": "tone", "notes": [2]}]
    server.script(json.dumps({"groups": groups}), json.dumps({"groups": groups}), "no JSON")
    found = workspace.run("traces", "cluster", "--json", code=4).json
    assert (list(found["assigned"]), found["ungrouped"]) == (
        ["t0", "t1", "t3", "t4"],
        ["t2", "t5", "t6"],
    )
    assert json.loads(server.calls[1].prompt)["known_modes"][0]["name"] == "price"
    assert modes(workspace) == [("price", 4, "unmeasured")]
    assert workspace.run("traces", "note", "t6", "--json").json["notes"] == {"ada": "note 6"}


def test_clustering_leaves_what_a_person_decided_meanwhile(evals, imported, server, workspace):
    evals.setup(["ok"], models={"m": MODEL})
    imported(["a"] * 3)
    for n in range(3):
        workspace.run("traces", "note", f"t{n}", f"note {n}")

    def answer(call):
        workspace.fork("traces", "note", "t0", "--mode", "mine").communicate()
        workspace.fork("traces", "note", "t1", "fine").communicate()
        return json.dumps({"groups": [{"name": "price", "notes": [1, 2, 3]}]})

    server.answer = answer
    assert workspace.run("traces", "cluster", "--json").json["assigned"] == {"t2": "price"}
    assert modes(workspace) == [("mine", 1, "unmeasured"), ("price", 1, "unmeasured")]


def test_near_duplicates_are_found_among_many_texts_of_one_template():
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(2000)]
    texts = [f"dear support team {' '.join(chance.sample(words, 20))} regards" for _ in range(400)]
    known = Lookalikes((str(at), text) for at, text in enumerate(texts[:300]))
    edited = [text.replace(text.split()[5], "other") for text in texts]
    assert [known.nearest(text) for text in edited] == [*map(str, range(300)), *[None] * 100]


def test_a_case_keeps_each_result_of_a_tool_that_gave_several(evals, workspace):
    evals.setup(["ok"])
    earlier = [says("user", "Hi"), calls("greet"), gives("old"), says("assistant", "Hello")]
    spans = [
        tool(1, "find", {"order": "A"}, gen_ai__tool__call__result="here"),
        tool(2, "find", {"order": "B"}, error="unknown"),
        chat(3, [says("system", "Be brief."), *earlier, says("user", "A, B?")], says("ai", "One")),
    ]
    workspace.run("traces", "import", workspace.write("spans.json", export(*spans)))
    workspace.run("traces", "to-cases", f"{1:032x}", "-o", "new.jsonl")
    (case,) = workspace.lines("new.jsonl")
    assert [said["role"] for said in case["history"]] == ["user", "assistant", "tool", "assistant"]
    assert {
        name: [(call["arguments"], call["result"], call["error"]) for call in own]
        for name, own in case["tool_results"].items()
    } == {"find": [({"order": "A"}, "here", False), ({"order": "B"}, "unknown", True)]}


def test_one_incident_case_stands_for_one_situation(evals, imported, workspace):
    other = "Why does the export to our payroll system stop halfway through?"
    imported(
        [{"text": f"{QUESTION}?"}, {"text": f"{QUESTION} now?"}, {"text": other}, {"text": "ok"}]
    )
    for trace, mode in [("t0", "price"), ("t1", "price"), ("t2", "export")]:
        workspace.run("traces", "note", trace, "wrong", "--mode", mode)
    found = workspace.run("traces", "to-cases", "--mode", "price", "--json").json
    assert ([case["id"] for case in found["cases"]], found["near_duplicates"]) == (
        ["trace-t0"],
        {"t1": "t0"},
    )
    case = workspace.lines("cases.jsonl")[-1]
    assert (case["source"], case["note"], case["unmeasured"]) == ("trace t0", "wrong", ["price"])
    assert "t0 is already the case trace-t0" in workspace.run("traces", "to-cases", "t0").text
    make_up = workspace.run("suite", "--json").json
    assert (make_up["groups"]["source"]["trace"], make_up["modes_without_case"]) == (1, ["export"])


def test_ordinary_cases_follow_production_and_no_id_leads_out_of_the_folder(imported, workspace):
    imported([{"id": f"../../{n}", "topic": "price" if n < 30 else "export"} for n in range(40)])
    workspace.run("traces", "to-cases", "--ordinary", 8, "--by", "topic", "-o", "new")
    topics = [json.loads(path.read_text("utf-8"))["topic"] for path in workspace.root.glob("new/*")]
    assert sorted(topics) == ["export"] * 2 + ["price"] * 6


def test_drafts_leave_out_eval_cases_and_what_the_judge_does_not_apply_to(
    evals, imported, workspace
):
    workspace.write("j.py", PYTHON_JUDGE)
    evals.setup([QUESTION], judges={"j": {"python": "j.py:judge", "when": {"output_matches": "€"}}})
    imported([{"draft": "45 €", "text": QUESTION}, "no amount", {"draft": "39 €", "sent": "45 €"}])
    counts = [workspace.run("traces", "to-drafts", "j", "--json").json for _ in range(2)]
    assert counts[0] == {"added": 1, "present": 0, "not_applicable": 1, "eval_cases": 1}
    assert workspace.lines("judges/j/drafts.jsonl") == [
        {"draft": "39 €", "draft_id": "t2", "source": "t2"}
    ]


def test_ragtruth_goes_from_import_to_a_locked_running_suite(evals, workspace):
    checks = {"short": {"type": "max_length", "value": 100_000}}
    evals.setup(
        targets={"t": {"field": "draft"}}, checks=checks, suite={"cases": "cases"}, lock=False
    )
    assert (
        workspace.run("traces", "import", shared_data("ragtruth-qa/drafts.jsonl"), "--json").json[
            "added"
        ]
        == 817
    )
    for row in workspace.run("traces", "sample", "-n", 3, "--json").json["traces"]:
        workspace.run("traces", "note", row["id"], "adds a fact", "--mode", "unsupported")
    workspace.run("traces", "to-cases")
    workspace.run("traces", "to-cases", "--ordinary", 30, "--by", "model")
    workspace.run("lock")
    assert evals.run()["counts"]["pass"] == 33


def test_a_mode_that_a_check_of_the_run_measures_is_not_listed_as_unmeasured(evals, workspace):
    evals.setup([{"text": "ok", "unmeasured": ["price", "tone"]}])
    workspace.write("traces/modes.json", {"version": 1, "modes": {"price": {}, "tone": {}}})
    assert evals.run()["unmeasured"] == {"price": 1, "tone": 1}
    evals.cli("traces", "modes", "price", "--measured-by", "ok", "--rename", "cost")
    assert evals.run()["unmeasured"] == {"tone": 1}
    assert "price" not in evals.cli("report", "previous").text
