import json
import shlex
import signal
import threading

import pytest

from support.manual import blocks, text_of
from support.model_server import Reply
from support.tui import SMALL, driven, opened

FILE = "suites/faq/cases/drafted.jsonl"
SEAT = "A seat costs 45 euros on the Pro plan."


def draft(workspace, *flags, code=0):
    return workspace.run("cases", "draft", "faq", "--json", *flags, code=code).json


def answers(workspace):
    return [case["expect"]["says"] for case in workspace.lines(FILE)]


def test_a_drafted_case_has_its_answer_quote_and_page(drafted):
    first = drafted.lines(FILE)[0]
    assert first.pop("id").startswith("plans-")
    assert first == {
        "question": "What does a seat cost on Pro?",
        "expect": {"says": "45 euros", "quote": SEAT},
        "source": "plans.md",
        "tags": ["drafted"],
    }
    assert 'language: ["en"]' in drafted.read("evals.yaml")
    assert "says_expected 3/3" in drafted.run("run").text


def test_five_commands_lead_from_a_folder_of_docs_to_a_gated_suite(
    folder, server, monkeypatch, loopback_only
):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    commands = blocks(text_of("rag.md"), "sh")[0].splitlines()
    assert len(commands) == 5
    printed = [folder.run(*shlex.split(command)[1:]).text for command in commands]
    assert "Drafted 3 cases for faq" in printed[1]
    folder.edit("docs/plans.md", "45", "54")
    assert "45 euros" in folder.run("promote", "docs", "--snapshot", code=1).text


def test_the_pages_take_turns_and_no_more_is_asked_than_needed(started, server):
    assert draft(started, "-n", 2)["passages"] == len(server.calls) == 2
    assert answers(started) == ["45 euros", "3 minutes"]
    draft(started, "-n", 1)
    assert answers(started) == ["45 euros", "3 minutes", "14 days"]
    again = draft(started)
    assert (again["kept"], again["dropped"]) == (0, {"repeated": 3})
    assert len(server.calls) == 4


def test_what_code_cannot_prove_is_dropped_and_counted(started, server):
    offered = [
        ("What does a seat cost?", "39 euros", "A seat costs 39 euros on the Pro plan."),
        ("What does a seat cost?", "5 euros", SEAT),
        ("What does a seat cost?", "45 euros", "on the Pro plan"),
        ("Does a seat cost 45 euros?", "45 euros", SEAT),
        ("What price is named in the passage?", "45 euros", SEAT),
        ("", "45 euros", SEAT),
        ("What does a seat cost?", 45, "a seat costs **45** euros"),
        ("what does a seat COST", "Pro", SEAT),
        ("How much is one seat?", "45", SEAT),
    ]
    cases = [dict(zip(("question", "answer", "quote"), one, strict=True)) for one in offered]
    server.answer = lambda call: json.dumps({"cases": cases if SEAT in call.prompt else []})
    assert draft(started)["dropped"] == {
        "quote_not_in_passage": 1,
        "answer_not_in_quote": 2,
        "gives_answer_away": 1,
        "about_the_passage": 1,
        "incomplete": 1,
        "repeated": 2,
    }
    assert answers(started) == ["45"]


def test_a_question_is_asked_for_and_kept_in_the_language_of_its_passage(started, server):
    quote = "Die Rechnung ist innerhalb von 30 Tagen nach dem Kauf zu bezahlen."
    started.write("docs/rechnung.md", quote)
    started.edit("evals.yaml", 'language: ["en"]', "language: [en, de]")
    questions = ["How long do I have to pay the invoice?", "Bis wann muss ich die Rechnung zahlen?"]
    cases = [{"question": one, "answer": "30 Tagen", "quote": quote} for one in questions]
    server.answer = lambda call: json.dumps({"cases": cases if quote in call.prompt else []})
    assert draft(started)["dropped"] == {"other_language": 1}
    assert [case["question"] for case in started.lines(FILE)] == questions[1:]
    asked = next(call.prompt for call in server.calls if quote in call.prompt)
    assert asked.endswith("Write the question in German.")


@pytest.mark.parametrize(
    "odd",
    [
        "Sorry, I cannot.",
        '{"cases": [null, 7, {"question": ["a"], "answer": {}, "quote": "\\ud800"}]}',
        "[" * 100_000,
        Reply('{"cases": [{"question": "Wha', truncated=True),
        Reply(None, refused=True),
        Reply(raw={"choices": []}),
        Reply("too long", status=400),
    ],
    ids=["prose", "shapes", "deep", "cut", "refused", "no-choice", "rejected"],
)
def test_an_odd_reply_costs_one_passage(started, server, odd):
    usual = server.answer
    server.answer = lambda call: odd if SEAT in call.prompt else f"```json\n{usual(call)}\n```"
    draft(started)
    assert answers(started) == ["3 minutes", "14 days"]


def test_useless_replies_are_shown_and_so_is_the_way_past_the_cache(started, server):
    usual, server.answer = server.answer, lambda call: "hello"
    useless = started.run("cases", "draft", "faq", code=4).text
    assert "4 replies held no case, such as 'hello'" in useless
    server.answer = usual
    assert "Ask again with `--no-cache`" in started.run("cases", "draft", "faq", code=4).text
    assert draft(started, "--no-cache")["kept"] == 3


def test_a_dry_run_makes_no_call_and_offline_drafts_nothing(started, server):
    before = started.read("evals.yaml")
    estimate = draft(started, "--dry-run", "-n", 3)
    assert (estimate["live"], estimate["passages"]) == (3, 4)
    assert estimate["cost"] > 0
    assert draft(started, "--offline", code=4)["code"] == "CALLS_FAILED"
    assert not server.calls
    assert started.read("evals.yaml") == before


def test_the_budget_stops_it_and_what_was_kept_stays(started):
    output = started.run("cases", "draft", "faq", "--budget", 0.5, "--concurrency", 1, code=4)
    assert "before this stopped" in output.text
    assert 0 < len(answers(started)) < 3
    started.run("lock")


def test_ctrl_c_keeps_the_cases_so_far(started, server):
    usual, is_waiting = server.answer, threading.Event()

    def answer(call):
        if SEAT in call.prompt:
            return usual(call)
        is_waiting.set()
        return Reply(delay=60)

    server.answer = answer
    process = started.fork("cases", "draft", "faq", "-n", 2)
    assert is_waiting.wait(120)
    process.send_signal(signal.SIGINT)
    assert "kept 1 case" in process.communicate()[1]
    assert process.returncode == 130
    assert answers(started) == ["45 euros"]


def test_changed_asks_only_about_what_differs_from_the_live_docs(drafted, server):
    assert draft(drafted, "--changed", code=3)["code"] == "NO_ACTIVE_SNAPSHOT"
    drafted.run("promote", "docs", "--snapshot")
    assert draft(drafted, "--changed")["passages"] == 0
    drafted.edit("docs/plans.md", "45", "54")
    assert draft(drafted, "--changed")["passages"] == 1
    assert answers(drafted)[-1] == "54 euros"


@pytest.mark.parametrize(
    "suite",
    [
        "  faq: {cases: own.jsonl, target: assistant, fixture: docs}",
        "  faq: {cases: [own.jsonl], target: assistant, fixture: docs, checks: []}",
        "  faq:\n    cases:\n      - own.jsonl # ours\n    target: assistant\n    fixture: docs\n"
        "    checks: says_expected",
    ],
)
def test_a_suite_that_exists_gains_the_file_and_the_checks(started, suite):
    started.write("own.jsonl", [{"id": "own", "question": "When does the TRIAL end?"}])
    started.write("evals.yaml", f"{started.read('evals.yaml')}suites:\n{suite}\n")
    assert draft(started)["dropped"] == {"repeated": 1}
    started.run("lock")
    assert "says_expected 2/2 · quote_found 2/2" in started.run("run", code=None).text


def test_coverage_puts_the_largest_gap_first(drafted):
    assert drafted.run("cases", "coverage", "--json").json["sources"] == {
        "support.md": {"passages": 2, "covered": 1},
        "plans.md": {"passages": 2, "covered": 2},
    }
    drafted.edit("docs/plans.md", "45", "54")
    text = drafted.run("cases", "coverage", "docs").text
    assert "reach 2 of 4 passages of docs, on 2 of 2 pages" in text
    assert "plans.md 1 2 #seats" in text
    assert "the docs lack what plans-" in text


@driven
async def test_cases_are_kept_edited_and_dropped_in_the_tui(drafted):
    async with opened(drafted, "cases", SMALL) as user:
        assert "3 drafted cases, 3 to read" in user.screen
        await user.press("y", "x", "u", "x", "a")
        await user.enter("15 days")
        assert "must be words of the quote" in user.messages
        await user.press("e")
        await user.enter("How long is the trial?")
        assert "2 drafted cases, 0 to read" in user.screen
    kept = [(case["question"], case["tags"]) for case in drafted.lines(FILE)]
    tags = ["drafted", "reviewed"]
    assert kept == [("What does a seat cost on Pro?", tags), ("How long is the trial?", tags)]
    assert draft(drafted)["kept"] == 0


def test_the_readme_leads_from_a_folder_of_docs_to_a_gate(
    folder, server, monkeypatch, loopback_only
):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    (job,) = (one for one in blocks(text_of("../README.md"), "sh") if "--docs" in one)
    for command in job.splitlines():
        folder.run(*shlex.split(command, comments=True)[1:])
    folder.edit("docs/plans.md", "45", "54")
    assert "45 euros" in folder.run("promote", "docs", "--snapshot", code=1).text


def test_what_others_write_while_the_model_drafts_stays(started, server):
    def meanwhile(call):
        started.write("evals.yaml", f"# Edited meanwhile.\n{settings}")
        started.write(FILE, [first])
        return write_case(call)

    settings, write_case = started.read("evals.yaml"), server.answer
    draft(started, "-n", 1)
    [first] = started.lines(FILE)
    started.write("evals.yaml", settings)
    started.write(FILE, "")
    server.answer = lambda call: meanwhile(call) if "45 euros" in call.prompt else write_case(call)
    assert draft(started, "-n", 1, "--no-cache")["dropped"] == {"repeated": 1}
    assert answers(started) == ["45 euros", "3 minutes"]
    assert started.read("evals.yaml").startswith("# Edited meanwhile.")
    started.run("lock")
    assert "says_expected 2/2" in started.run("run").text


def test_cases_whose_command_died_before_it_added_their_suite_get_it(started):
    settings = started.read("evals.yaml")
    draft(started)
    whole = started.read("evals.yaml")
    started.write("evals.yaml", settings)
    assert (draft(started)["kept"], started.read("evals.yaml")) == (0, whole)


REWORDED = "On Pro, we charge 45 euros for a seat."


def test_a_reworded_quote_is_updated_and_then_guards_the_new_sentence(drafted):
    drafted.run("promote", "docs", "--snapshot")
    drafted.edit("docs/plans.md", SEAT, REWORDED)
    assert "`evalconf cases requote`" in drafted.run("promote", "docs", "--snapshot", code=1).text
    said = drafted.run("cases", "requote").text
    assert "Requoted 1 case." in said and SEAT in said and REWORDED in said
    assert drafted.lines(FILE)[0]["expect"] == {"says": "45 euros", "quote": REWORDED}
    assert drafted.run("cases", "requote", "--json").json == {"requoted": [], "left": []}
    drafted.run("lock", "--bump")
    drafted.run("promote", "docs", "--snapshot")
    drafted.edit("docs/plans.md", "45", "54")
    drafted.run("promote", "docs", "--snapshot", code=1)


@pytest.mark.parametrize(
    ("sentence", "obstacle"),
    [
        ("On Pro, we charge 54 euros for a seat.", "a fact changed: 45 euros → 54 euros"),
        ("A seat never costs 45 euros on the Pro plan.", "a fact changed: nothing → never"),
        ("A seat costs 45 euros on the Team plan.", "a name changed: Pro → Team"),
        ("A seat costs 45 euros on the plan.", "it lacks Pro, which the question names"),
        ("A seat costs at least 45 euros on the Pro plan.", "a fact changed: nothing → least"),
        ("A seat on Pro is a 45-euro item.", "it lacks the answer, 45 euros"),
        ("", "plans.md has no new sentence like it"),
    ],
)
def test_a_quote_whose_meaning_may_have_changed_is_left(started, sentence, obstacle):
    started.run("cases", "draft", "faq", "--from", "docs", "--model", "drafter")
    # It was there all along, so it is no rewording of the seat's price.
    started.edit("docs/plans.md", "## Trial", "A desk costs 45 euros on the Pro plan.\n\n## Trial")
    started.run("lock")
    before = started.read(FILE)
    started.edit("docs/plans.md", SEAT, sentence)
    [left] = started.run("cases", "requote", "--json", code=1).json["left"]
    assert (left["now"], left["obstacle"]) == (sentence, obstacle)
    assert started.read(FILE) == before


def test_a_quote_does_not_go_to_the_rewording_of_its_neighbour(started):
    desk = "A desk costs 45 euros on the Pro plan."
    started.run("cases", "draft", "faq", "--from", "docs", "--model", "drafter")
    started.edit("docs/plans.md", "## Trial", f"{desk}\n\n## Trial")
    started.run("lock")
    started.edit("docs/plans.md", desk, desk.replace("A desk", "Each desk"))
    started.edit("docs/plans.md", SEAT, "Seats are now 54 euros.")
    done = started.run("cases", "requote", "--json", code=1).json
    assert (done["requoted"], [one["now"] for one in done["left"]]) == ([], [""])


def test_a_quote_is_followed_to_its_renamed_page(drafted):
    (drafted.root / "docs/plans.md").rename(drafted.root / "docs/prices.md")
    drafted.run("lock")
    drafted.edit("docs/prices.md", SEAT, REWORDED)
    assert [one["now"] for one in drafted.run("cases", "requote", "--json").json["requoted"]] == [
        REWORDED
    ]
    (drafted.root / "docs/support.md").unlink()
    assert "support.md is gone" in drafted.run("cases", "requote", code=1).text


def test_a_requoted_case_does_not_vouch_for_the_fact_beside_it(started):
    started.run("cases", "draft", "faq", "--from", "docs", "--model", "drafter")
    started.edit("docs/plans.md", SEAT, f"{SEAT} The fee is 3 euros.")
    started.edit("evals.yaml", "    language:", "    gate: {untested: approval}\n    language:")
    started.run("lock")
    started.run("promote", "docs", "--snapshot")
    started.edit("docs/plans.md", f"{SEAT} The fee is 3", f"{REWORDED} The fee is 300")
    started.run("cases", "requote")
    started.run("lock", "--bump")
    assert "3 euros → 300 euros" in started.run("promote", "docs", "--snapshot", code=5).text


def test_an_outage_is_not_hidden_by_cached_replies_that_give_no_new_case(drafted, server):
    drafted.write("docs/new.md", "The new gadget costs 7 euros in our shop.")
    server.answer = lambda _: Reply("down", status=500)
    assert "1 of 5 calls failed" in drafted.run("cases", "draft", "faq", code=4).text
