"""What the gate says changed in the docs, and which of that no case checks."""

import random

import pytest

from evalconf.gate.changes import find_matches
from support.knowledge import TOPICS
from support.model_server import Reply
from support.suites import RETRIEVE

SENTENCE = "Refunds are paid to the card that was charged"
OTHER = "Our office is closed on public holidays and at night."


def changes_between(docs, before, after):
    docs.workspace.write("docs/page.md", before)
    first = docs.create()
    docs.workspace.write("docs/page.md", after)
    return docs.run("snapshot", "diff", first, docs.create(), "--json").json["changes"]


def facts_in(changes):
    return [(fact["was"], fact["now"]) for change in changes for fact in change["facts"]]


def html_table(*rows):
    cells = "".join(f"<tr><td>{row.replace('|', '</td><td>')}</td></tr>" for row in rows)
    return f"<table><tr><th>Plan</th><th>Price</th></tr>{cells}</table>\n\n"


def test_numbers_amounts_dates_and_negations_are_listed(docs):
    pairs = [
        ("14 days", "7 days"),
        ("14 days", "14 weeks"),
        ("45 €", "45 $"),
        ("1,450.50", "1,450.05"),
        ("-5", "5"),
        ("1 April", "1 May"),
        ("2026-01-31", "2026-03-31"),
        ("Monday", "Friday"),
        ("three", "five"),
        ("v2", "v3"),
        ("can", "cannot"),
        ("", "nicht"),
    ]
    before, after = (
        "\n\n".join(
            f"The {topic} has {pair[side]} here." for topic, pair in zip(TOPICS, pairs, strict=True)
        )
        for side in (0, 1)
    )
    assert facts_in(changes_between(docs, before, after)) == pairs


TABLE = "| Feature | Free | Pro |\n|---|---|---|\n"
SEATS, SPACE = "| Seats | 5 | 100 |\n", "| Space | 2 GB | 50 GB |\n"
PRICE = "### Price\n\nA seat costs 45 €.\n\nIt is billed as you go.\n\n"
EDITS = [
    (f"{TABLE}| SSO | | ✓ |", f"{TABLE}| SSO | ✓ | |", [("– ✓", "✓ –")]),
    (f"{TABLE}| SSO | - | Yes |", f"{TABLE}| SSO | Yes | - |", [("– Yes", "Yes –")]),
    (f"{TABLE}| SSO | - | x |", f"{TABLE}| SSO | x | x |", [("–", "x")]),
    (f"{TABLE}| SSO | 🔴 | 🟢 |", f"{TABLE}| SSO | 🟢 | 🟢 |", [("🔴", "🟢")]),
    (f"{TABLE}| Seats | 5 | 100 |", f"{TABLE}| Seats | 100 | 5 |", [("5 100", "100 5")]),
    ("| Price (€) |\n|-|\n| 45 |", "| Price ($) |\n|-|\n| 45 |", [("€", "$")]),
    ("| Space in GB |\n|-|\n| 45 |", "| Space in MB |\n|-|\n| 45 |", [("GB", "MB")]),
    ("- Pro: 45 €\n- Go: 9 €", "- Go: 45 €\n- Pro: 9 €", [("Pro", "Go"), ("Go", "Pro")]),
    (f"{TABLE}{SEATS}{SPACE}", f"{TABLE}{SPACE}{SEATS}", []),
    (f"{TABLE}{SEATS}{SPACE}", f"{TABLE}{SPACE}| Seats | 7 | 100 |", [("5", "7")]),
    (html_table("Go|9 €", "Pro|45 €"), html_table("Pro|45 €", "Go|9 €"), []),
    ("- Pro: 45 €\n- Go: 9 €", "- Go: 9 €\n- Pro: 45 €", []),
    ("- [x] SSO", "- [ ] SSO", [("[x]", "[ ]")]),
    ("It is ~~39~~ or so.", "It is 39 or so.", [("~~39~~", "39")]),
    ("Files < 5 MB pass.", "Files > 5 MB pass.", [("< 5 MB", "> 5 MB")]),
    ("```\nif a == b: go()\n```", "```\nif a != b: go()\n```", [("==", "!=")]),
    ("```\nretries=-1\n```", "```\nretries=1\n```", [("-1", "1")]),
    ("```\nverify: true\n```", "```\nverify: false\n```", [("true", "false")]),
    ("The fee is .5% here.", "The fee is 5% here.", [(".5%", "5%")]),
    ("Keep it at –5 °C.", "Keep it at 5 °F.", [("–5 °C", "5 °F")]),
    ("It is 45 € per month.", "It is 45 € per year.", [("month", "year")]),
    ("Es sind fünfundzwanzig.", "Es sind siebzig.", [("fünfundzwanzig", "siebzig")]),
    ("Offen ist Mo–Fr.", "Offen ist Mo–Sa.", [("Fr", "Sa")]),
    ("15. des Monats.", "20. des Monats.", [("15", "20")]),
    ("Das ist möglich.", "Das ist unmöglich.", [("möglich", "unmöglich")]),
    ("Es gibt Gebühren.", "Es gibt keinerlei Gebühren.", [("", "keinerlei")]),
    ("45 € inkl. MwSt.", "45 € zzgl. MwSt.", [("inkl", "zzgl")]),
    (
        f"## Pro\n\nFor all.\n\n{PRICE}## Team\n\n",
        f"## Pro\n\nFor all.\n\n## Team\n\n{PRICE}",
        [("45 €", ""), ("", "45 €")],
    ),
    ("You can ask within 14 days of purchase.", "Within 14 days of purchase, you can ask.", []),
    ("You can ask us for it within 14 days.", "Within 14 days, you may ask us for it.", []),
    ("Go costs 5 and Pro costs 7.", "Pro costs 7 and Go costs 5.", []),
    ("Go costs 5 and Pro costs 7.", "Go costs 7 and Pro costs 5.", [("5", "7"), ("7", "5")]),
    (
        "Ask us for it in 3 days. It is 5 €.",
        "In 3 days, ask us for it. It is 6 €.",
        [("5 €", "6 €")],
    ),
    ("It costs 1,000 € a day.", "It costs €1,000 daily.", []),
    ("1. Ask\n2. Wait\n3. Pay", "1. Wait\n2. Pay", []),
    ("```\n$ make\n```", "```\nmake\n```", []),
]


def test_signs_cells_labels_and_opposites_are_facts_too(docs, workspace):
    snapshots = []
    for side in (0, 1):
        for at, edit in enumerate(EDITS):
            workspace.write(f"docs/{at}.md", edit[side])
        snapshots.append(docs.create())
    changes = docs.run("snapshot", "diff", *snapshots, "--json").json["changes"]
    for at, (_, after, facts) in enumerate(EDITS):
        assert facts_in(one for one in changes if one["source"] == f"{at}.md") == facts, after


def test_markup_and_moved_sections_change_nothing(docs):
    before = (
        f"## Pay\n\n{SENTENCE} in 14 days. Fees are 2%.\n\n- Ask\n- Wait\n\n## Hours\n\n{OTHER}"
    )
    after = (
        f"### Hours\n\n{OTHER}\n\n### Pay\n\n{SENTENCE} in **14**\n[days](x.md?v=2).\n\n"
        "Fees are `2%`.\n\n1. Ask\n2. Wait"
    )
    assert changes_between(docs, before, after) == []


def test_a_long_table_that_is_sorted_anew_is_a_change_but_of_no_fact(docs):
    docs.configure(chunking={"max_chars": 200, "overlap": 30})
    head = "| Product | Price in € for 2026 | Price in € for 2027 |\n|---|---|---|\n"
    rows = [f"| {topic} | {3**at} | {2 * 3**at} |\n" for at, topic in enumerate(TOPICS)]
    before, after = head + "".join(rows), head + "".join(reversed(rows))
    changes = changes_between(docs, before, after)
    assert changes and facts_in(changes) == []
    edited = after.replace("| 81 |", "| 80 |")
    assert facts_in(changes_between(docs, before, edited)) == [("81", "80")]


def test_a_row_whose_place_gives_it_its_meaning_changes_a_fact_by_moving(docs, workspace):
    pages = [
        TABLE + "| Cloud | | |\n{0}| Own server | | |\n{1}",
        TABLE + "{0}| | 1 | 2 |\n{1}",
        TABLE + "{0}{1}| | 1 | 2 |\n",
        TABLE + "| Place | EU | US |\n{0}| Place | UK | CH |\n{1}",
        TABLE + "{0}\n" + TABLE.replace("Free", "Go") + "{1}",
    ]
    snapshots = []
    for rows in ((SEATS, SPACE), (SPACE, SEATS)):
        for at, page in enumerate(pages):
            workspace.write(f"docs/{at}.md", page.format(*rows))
        snapshots.append(docs.create())
    changes = docs.run("snapshot", "diff", *snapshots, "--json").json["changes"]
    assert len({one["source"] for one in changes if one["facts"]}) == len(pages)


def test_prices_that_trade_places_have_changed(docs):
    page = "## Pro\n\nA seat costs {} €.\n\n## Team\n\nA seat costs {} €."
    facts = facts_in(changes_between(docs, page.format(45, 39), page.format(39, 45)))
    assert facts == [("45 €", "39 €"), ("39 €", "45 €")]


def test_an_edit_beside_a_new_paragraph_is_told_apart_from_it(docs):
    added = "The fee for the card is 3 € in all."
    changes = changes_between(docs, f"{SENTENCE} in 14 days.", f"{added}\n\n{SENTENCE} in 7 days.")
    assert [(one["kind"], one["was"], one["now"]) for one in changes] == [
        ("edited", f"{SENTENCE} in 14 days.", f"{SENTENCE} in 7 days."),
        ("added", "", added),
    ]


def test_a_renamed_page_that_is_cut_anew_lists_only_its_edit(docs, workspace):
    text = " ".join(f"Rule {n} is about the {topic}." for n, topic in enumerate(TOPICS))
    workspace.write("docs/rules.md", text)
    first = docs.create()
    (workspace.root / "docs/rules.md").unlink()
    workspace.write("docs/rules.txt", text.replace("Rule 7", "Rule 70"))
    docs.configure(chunking={"max_chars": 90, "overlap": 30})
    diff = docs.run("snapshot", "diff", first, docs.create(), "--json").json
    assert facts_in(diff["changes"]) == [("7", "70")]


def test_a_short_page_that_is_renamed_and_edited_lists_its_edit(docs, workspace):
    workspace.write("docs/help.md", "We answer in 3 minutes, and are there for you Mon to Fri.")
    first = docs.create()
    (workspace.root / "docs/help.md").unlink()
    workspace.write("docs/desk.md", "We answer in 3 minutes, and are there for you Mon to Thu.")
    diff = docs.run("snapshot", "diff", first, docs.create(), "--json").json
    assert facts_in(diff["changes"]) == [("Fri", "Thu")]


@pytest.mark.parametrize("size", [30, 3000])
def test_matches_are_true_in_order_and_miss_little(size):
    generator = random.Random(size)
    for _ in range(10):
        before = [str(generator.randrange(size)) for _ in range(size)]
        after = [
            generator.choice([word] * 9 + ["new"]) for word in before if generator.random() < 0.95
        ]
        old = new = 0
        matches = find_matches(before, after)
        for at, to, length in matches:
            assert at >= old and to >= new and before[at : at + length] == after[to : to + length]
            old, new = at + length, to + length
        assert sum(length for _, _, length in matches) >= 0.8 * (len(after) - after.count("new"))


def test_a_change_is_tested_only_if_a_case_changed_its_outcome(priced, docs, workspace):
    priced.promote()
    priced.write(wrong=["apple"])
    workspace.edit(
        "docs/guide.md", "lemon is sold for 10 euros a", "lemon is sold for 10 euros a 2 kg"
    )
    gate = docs.promote(code=1)["qualityGate"]
    assert [(one["ref"], one["tested"]) for one in gate["changes"]] == [
        ("guide#lemon", False),
        ("guide#apple", True),
    ]
    assert facts_in(gate["changes"]) == [("", "2 kg"), ("10 euros", "99 euros")]
    [answer] = gate["changedAnswers"]
    assert (answer["id"], answer["now"]) == (
        "lemon",
        "The lemon is sold for 10 euros a 2 kg piece.",
    )


def list_tested(gate):
    return [(one["ref"], facts_in([one]), one["tested"]) for one in gate["changes"]]


def test_a_case_tests_only_the_fact_that_it_names_of_two_in_its_passage(priced, docs, workspace):
    priced.write()
    old = "apple is sold for 10 euros a piece."
    workspace.edit("docs/guide.md", old, f"{old} It keeps 5 days.")
    docs.promote()
    workspace.edit("docs/guide.md", "10 euros a piece. It keeps 5", "9 euros a piece. It keeps 8")
    assert list_tested(docs.promote(code=1)["qualityGate"]) == [
        ("guide#apple", [("5 days", "8 days")], False),
        ("guide#apple", [("10 euros", "9 euros")], True),
    ]


def test_a_value_that_stands_twice_in_its_passage_is_tested_nowhere(priced, docs, workspace):
    priced.write()
    old = "apple is sold for 10 euros a piece."
    workspace.edit("docs/guide.md", old, f"{old} Its box is 10 euros.")
    docs.promote()
    workspace.edit(
        "docs/guide.md", "10 euros a piece. Its box is 10", "9 euros a piece. Its box is 2"
    )
    assert [one["tested"] for one in docs.promote(code=1)["qualityGate"]["changes"]] == [False]


def test_a_case_does_not_test_another_passage_that_it_was_given(priced, docs, workspace):
    priced.set_target({"python": "app.py:quote", "retrieve": RETRIEVE | {"top_k": 2}})
    workspace.write("docs/pie.md", "A big pie with some apple in it is ours for just 10 euros now.")
    priced.promote()
    workspace.edit("docs/pie.md", "10 euros", "12 euros")
    gate = priced.promote(wrong=["apple"], code=1)["qualityGate"]
    assert {one["ref"] for one in gate["brokenCases"][0]["passages"]} == {"guide#apple", "pie"}
    assert list_tested(gate) == [
        ("pie", [("10 euros", "12 euros")], False),
        ("guide#apple", [("10 euros", "99 euros")], True),
    ]


def test_the_same_words_on_another_page_are_not_tested_by_that(priced, docs, workspace):
    workspace.write("docs/old.md", "# Archive\n\n10 euros")
    priced.promote()
    workspace.write("docs/old.md", "# Archive\n\n12 euros")
    workspace.edit("app.py", "return text\n", "return own(case, text)\n")
    own = "\ndef own(case, text):\n    return {'output': text, 'retrieved': [text]}\n"
    workspace.write("app.py", workspace.read("app.py") + own)
    gate = priced.promote("--waive", "suite", "--reason", "new", wrong=["apple"])["qualityGate"]
    tested = {one["source"]: one["tested"] for one in gate["changes"]}
    assert tested == {"old.md": False, "guide.md": True}


def test_a_changed_price_is_the_fault_of_the_docs_although_others_still_cost_that(priced):
    priced.promote()
    causes = priced.promote(wrong=["apple"], code=1)["qualityGate"]["suites"]["faq"]["causes"]
    assert causes["moved"] == [{"from": "pass", "to": "docs", "cases": ["apple"]}]


def test_a_case_whose_answer_is_in_neither_version_is_named_as_stale(priced, docs, workspace):
    priced.promote()
    priced.promote("--waive", "suite", "--reason", "a new price", wrong=["apple"])
    workspace.edit("docs/guide.md", "99 euros", "990 euros")
    [case] = docs.promote()["qualityGate"]["staleCases"]
    assert (case["id"], case["expected"]) == ("apple", "10 euros")
    assert priced.promote()["qualityGate"]["staleCases"] == []


def test_a_block_is_told_in_plain_words_wherever_it_is_recalled(docs):
    docs.promote()
    docs.write_edition(2, TOPICS[:11])
    blocked = docs.promote(code=1)["snapshotId"]
    for command, code in (("history", 0), ("approve", 3)):
        text = docs.run(command, "--snapshot", blocked, code=code).text
        assert "blocked by the gate: the hit rate dropped" in text
        assert "hit_rate" not in text and "eval-set" not in text
    assert "no net loss ✗" in docs.run("history", "--snapshot", blocked).text


def test_only_an_untested_fact_waits_for_a_person(priced, docs, workspace):
    priced.configure(untested="approval")
    workspace.write("docs/refunds.md", f"{SENTENCE} in 14 days.")
    priced.promote(wrong=["apple"])
    priced.promote()  # a case notices this one
    workspace.edit("docs/refunds.md", "are paid", "go back")
    live = docs.promote()["snapshotId"]
    workspace.edit("docs/refunds.md", "14 days", "7 days")
    assert docs.promote(code=5)["previousSnapshotId"] == live
    assert docs.run("approve", "--json").json["status"] == "active"


def test_a_dry_run_under_a_waiver_is_not_called_passed(docs):
    docs.promote()
    docs.write_edition(2, TOPICS[:11])
    gate = docs.promote("--dry-run", "--waive", "eval", "--reason", "retired")["qualityGate"]
    assert gate["verdict"] == "waived"


@pytest.mark.parametrize("lines", [[], [{"source": "faq/refunds", "text": " "}]])
def test_ready_made_chunks_that_are_emptied_block(docs, workspace, lines):
    workspace.write("docs/export.jsonl", [{"source": "faq/refunds", "text": SENTENCE}])
    docs.promote()
    workspace.write("docs/export.jsonl", lines)
    assert "had text, and gives none" in docs.promote(code=1)["reason"]
    (workspace.root / "docs/export.jsonl").rename(workspace.root / "docs/never-had-text.jsonl")
    workspace.write("docs/never-had-text.jsonl", [])
    assert docs.promote()["qualityGate"]["pagesRemoved"] == ["faq/refunds"]


@pytest.mark.parametrize(
    "http",
    [
        {"url": "${MODEL_URL}", "body": {"question": "{{ question }}", "index": "{{ snapshot }}"}},
        {"url": "${MODEL_URL}", "headers": {"X-Index": "{{snapshot}}"}},
        {"url": "${MODEL_URL}/{{ snapshot }}"},
    ],
    ids=["body", "header", "address"],
)
def test_a_service_that_is_told_the_snapshot_is_gated(priced, docs, workspace, server, http):
    priced.write(wrong=["apple"])
    wrong = docs.create()

    def answer(call):
        is_wrong = wrong in repr(call) and call.body["question"] == "apple?"
        return Reply(raw={"text": "99 euros" if is_wrong else "10 euros"})

    server.answer = answer
    workspace.write("VERSION", "1")
    docs.sections["suites"]["faq"]["checks"] = ["right"]
    priced.set_target({"http": http | {"output": "text"}, "depends_on": ["VERSION"]})
    docs.run("run", "--record")
    assert "active" in repr(server.calls[0])
    priced.promote()
    [case] = priced.promote(wrong=["apple"], code=1)["qualityGate"]["brokenCases"]
    assert (case["id"], case["was"], case["now"]) == ("apple", "10 euros", "99 euros")


def test_the_hint_of_a_check_that_switches_nothing_promises_no_release(priced, docs):
    priced.promote()
    priced.write(wrong=["apple"])
    text = docs.run("promote", "--snapshot", "--dry-run", code=1).text
    assert "To let them through this check anyway" in text and "To release" not in text


@pytest.mark.parametrize(
    ("was", "now", "fact"),
    [
        ("100 Mbit/s", "100 kbit/s", ("100 Mbit", "100 kbit")),
        ("10 euros/mo", "10 euros/yr", ("mo", "yr")),
        ("7 Tage", "mindestens 7 Tage", ("", "mindestens")),
        ("on weekdays", "on weekends", ("weekdays", "weekends")),
    ],
)
def test_short_units_and_bounds_are_facts(docs, was, now, fact):
    assert facts_in(changes_between(docs, f"{SENTENCE} {was}.", f"{SENTENCE} {now}.")) == [fact]
