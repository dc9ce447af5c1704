import json
import shutil

import pytest

from evalconf.checks.grounding import Quote
from support.model_server import Reply
from support.repository import commit_all, git

LONG = (
    "A seat costs 45 euros on the Pro plan, and is billed at the start of each month. "
    "Seats that you remove are credited with the next invoice that we send."
)


@pytest.mark.parametrize(
    ("quote", "passages", "holders"),
    [
        ("costs 45 €", ["It COSTS **45**\u00a0€.", "costs 450 €", "costs 45 $"], [0]),
        ("costs 4", ["costs 4.50"], []),
        ("每月45元", ["专业版每月45元。"], [0]),
        (LONG, ["Other words.", LONG[:110]], [1]),
        (f"<1-hop>\n\n## Seats\n{LONG}", [LONG], [0]),
        (LONG, [LONG[:46], "Other words.", LONG[46:95], LONG[95:]], [0, 2, 3]),
        (LONG, [LONG[:46]], []),
        (LONG, [LONG.replace("45", "39")], []),
        (LONG, [LONG.replace("are credited", "are not credited")], []),
        (LONG, [LONG.replace("are credited", "aren't credited")], []),
        (LONG, [LONG.replace("each month", "each year")], []),
        (LONG, [LONG.replace("Seats that", "2. Seats which")], [0]),
        (f"{LONG} It is 5 a day and 9 a week.", [f"{LONG} It is 6 a day and 8 a week."], []),
        (f"{LONG} The fee is 5 euros.", ["The fee is 5 euros.", "Other words.", LONG], [0, 2]),
        ("Pay now. It is 5 €.", ["Hello. Pay now.", "It is 5 €. Thanks."], [0, 1]),
        ("Pay now. It is 5 €.", ["Hello. Pay now. It", "now. It is 5 €."], [0, 1]),
        ("Pay now. It is 5 €.", ["Hello. Pay now.", "It is 6 €."], []),
        ("Ask within 14 days of purchase.", ["Hi. Within **14 days** of\npurchase, ask."], [0]),
        ("If you cancel, you pay 5 €.", ["You pay 5 € if you cancel."], [0]),
        ("If you cancel, you pay 5 €.", ["If you pay 5 €, you cancel."], []),
        ("Go costs 5 and Pro costs 7.", ["Pro costs 7 and Go costs 5."], [0]),
        ("Go costs 5 and Pro costs 7.", ["Go costs 7 and Pro costs 5."], []),
        ("Go costs 5 and Pro costs 7 for pupils.", ["For pupils, Go costs 5 and Pro costs 7."], []),
        ("For pupils, 5 €, for staff, 7 €.", ["For staff, 5 €, for pupils, 7 €."], []),
    ],
)
def test_a_passage_holds_a_quote_or_most_of_a_long_one(quote, passages, holders):
    assert Quote(quote).find_holders(passages) == holders


def causes(workspace, *flags):
    failing = workspace.run("run", "--json", *flags, code=1).json
    return {cause: count for cause, count in failing["runs"][0]["causes"].items() if count}


def test_an_edit_names_its_page_until_the_lock_freezes_it(drafted):
    drafted.edit("docs/plans.md", "## Seats", "## What it costs")
    for command in (["run"], ["lock", "--check"]):
        text = drafted.run(*command, code=3).text
        assert "plans.md changed" in text
        assert "support.md" not in text
    drafted.run("run", "--unlocked")
    assert len(list(drafted.root.glob("collections/docs/fixtures/*"))) == 1
    drafted.run("lock")
    shutil.rmtree(drafted.root / ".evalconf")
    assert "says_expected 3/3" in drafted.run("run").text


def test_prune_removes_the_fixtures_that_nothing_names_and_loses_none(drafted):
    def edit_and_lock(price):
        drafted.edit("docs/support.md", "you.", f"you. Tip {price}.")
        text = drafted.run("lock").text
        return json.loads(drafted.read("evals.lock"))["fixtures"]["docs"]["fixture"], text

    def names(pattern):
        return {f"docs@{path.stem[-7:]}" for path in drafted.root.glob(f"{pattern}/*.jsonl")}

    drafted.run("run")
    drafted.run("baseline", "set", "latest")
    [of_baseline] = names("collections/docs/fixtures")
    of_run, _ = edit_and_lock(1)
    drafted.run("run")
    git("init", "-q")
    commit_all()
    of_case, _ = edit_and_lock(2)
    unsaved, _ = edit_and_lock(3)
    locked, said = edit_and_lock(4)
    assert "`evalconf runs prune` removes 3 old fixtures" in said
    drafted.write("suites/faq/cases/incident.jsonl", [{"question": "Why?", "fixture": of_case}])
    assert len(drafted.run("runs", "prune", "--dry-run", "--json").json["fixtures"]) == 2
    assert len(names("collections/docs/fixtures")) == 5
    assert "Removed 2 old fixtures" in drafted.run("runs", "prune").text
    assert names("collections/docs/fixtures") == {of_baseline, of_case, locked}
    assert (names(".evalconf/fixtures"), names(".evalconf/old-fixtures")) == ({of_run}, {unsaved})
    drafted.run("runs", "prune", "--keep", 0)
    assert (names(".evalconf/fixtures"), names(".evalconf/old-fixtures")) == (set(), {unsaved})


def test_a_quote_that_is_gone_is_the_fault_of_the_docs(drafted):
    drafted.edit("docs/plans.md", "45", "54")
    assert causes(drafted, "--unlocked") == {"docs": 1}


def test_the_gate_does_not_blame_the_search_for_a_quote_that_is_gone(drafted):
    drafted.run("promote", "--snapshot")
    drafted.edit("docs/plans.md", "45", "54")
    text = drafted.run("promote", "--snapshot", code=1).text
    case = case_id(drafted)
    assert f"case {case} quotes words that the new docs no longer have" in text
    assert "nearest A seat costs 54 euros" in text and "misses" not in text
    assert "the suites, which have not run yet" in text and "To release" not in text
    waivers = "--waive", "eval", "--waive", "suite", "--reason", "a new price"
    assert f"Update the case {case}," in drafted.run("promote", "--snapshot", *waivers).text
    drafted.edit("docs/plans.md", "54", "540")
    assert (
        f"guards nothing until it is updated: ✗ {case}" in drafted.run("promote", "--snapshot").text
    )


def test_a_phrase_that_moves_to_the_front_is_released_and_shown_once(drafted):
    drafted.run("promote", "--snapshot")
    drafted.edit(
        "docs/plans.md",
        "A seat costs 45 euros on the Pro plan",
        "On the Pro plan, a seat costs 45 euros",
    )
    text = drafted.run("promote", "--snapshot").text
    assert "fact" not in text
    assert text.partition("and still pass")[2].count("now On the Pro plan") == 1


def test_a_fact_that_only_earlier_docs_had_is_the_fault_of_the_docs(workspace):
    workspace.run("init")
    workspace.edit("collections/docs/sources/shipping.md", "$5 ", "$50 ")
    workspace.run("lock")
    assert causes(workspace) == {"docs": 1}


def test_a_fact_beside_the_retrieved_passage_is_the_fault_of_the_search(drafted):
    drafted.edit("docs/plans.md", "Pro plan.", "Pro plan.\n\nAdd 19 percent VAT.")
    drafted.edit("suites/faq/cases/drafted.jsonl", '"45 euros"', '"19 percent"')
    assert causes(drafted, "--unlocked", "--set", "retrieve.top_k=1") == {"search": 1}
    assert "Add 19 percent VAT." in drafted.run("show", "--case", case_id(drafted)).text
    drafted.edit("suites/faq/cases/drafted.jsonl", '"19 percent"', '"540 a year"')
    assert causes(drafted, "--unlocked") == {"answer": 1}


def case_id(workspace):
    return workspace.lines("suites/faq/cases/drafted.jsonl")[0]["id"]


def test_a_fixture_with_a_hash_says_when_it_is_older_than_the_docs(drafted):
    name = drafted.run("snapshot", "freeze").stdout.strip()
    drafted.edit("evals.yaml", "    fixture: docs\n", f"    fixture: {name}\n")
    drafted.edit("docs/plans.md", "45", "54")
    assert "older" not in drafted.run("run", "--unlocked").text
    drafted.edit("suites/faq/cases/drafted.jsonl", "45 euros", "54 euros")
    text = drafted.run("run", "--unlocked", code=1).text
    assert f"{name}, which is older than the docs and differs in plans.md" in text
    sweep = ["run", "--unlocked", "--set", "chunking.max_chars=20,800"]
    assert "chunks are frozen" in drafted.run(*sweep, code=2).text


def test_chunk_size_is_swept(drafted):
    runs = drafted.run("run", "--set", "chunking.max_chars=20,800", "--json", code=None).json[
        "runs"
    ]
    assert [run["counts"]["pass"] for run in runs] == [0, 3]
    assert "20 " in drafted.run("rank").text
    assert "did you mean" in drafted.run("run", "--set", "chunking.max_char=9", code=2).text


def test_a_short_quote_is_found_across_the_border_of_two_chunks(drafted):
    drafted.edit("docs/plans.md", "45 euros on", "45 euros\n\non")
    assert drafted.run("cases", "coverage", "--json").json["not_in_docs"] == []
    drafted.run("run", "--unlocked")


def test_the_search_method_is_swept(drafted, server):
    pytest.importorskip("numpy")
    sweep = ["run", "--set", "retrieval.method=bm25,hybrid"]
    assert "--set retrieval.model=NAME" in drafted.run(*sweep, code=2).text

    def embed(call):
        vectors = ([1.0, len(text) / 100] for text in call.body["input"])
        data = [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)]
        return Reply(raw={"data": data, "usage": {"prompt_tokens": 1}})

    server.answer = embed
    runs = drafted.run(*sweep, "--set", "retrieval.model=drafter", "--json").json["runs"]
    methods = [run["pins"].get("search", {}).get("docs", {}).get("method") for run in runs]
    assert methods == [None, "hybrid"]
    assert server.calls[-1].path.endswith("/embeddings")


def test_the_opening_of_a_page_has_a_ref_of_its_own(started):
    started.write("docs/sso.md", "We speak SAML with providers.\n\n## Timeouts\n\nSix hours.\n")
    started.write("docs/plain.txt", "No heading is here.\n")
    gaps = started.run("cases", "coverage", "--json").json["gaps"]
    assert (gaps["sso.md"], gaps["plain.txt"]) == (["sso#top", "sso#timeouts"], ["plain"])


def test_init_writes_nothing_without_documents_and_never_reads_its_own_files(workspace):
    workspace.write("docs/logo.png", b"")
    assert "holds no documents" in workspace.run("init", "--docs", "docs", code=2).text
    assert "no folder" in workspace.run("init", "--docs", "dogs", code=2).text
    assert not (workspace.root / "evals.yaml").exists()
    workspace.write(
        "docs/preise.md", "Ein Platz kostet im Monat 45 Euro und ist jederzeit kündbar."
    )
    workspace.run("init", "docs/evals", "--docs", "docs")
    settings = workspace.read("docs/evals/evals.yaml")
    assert 'sources: ".."\n    exclude: ["evals"]\n    language: ["de"]' in settings
