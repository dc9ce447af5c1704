import json
from collections import Counter

import pytest

from evalconf.store.database import open_store
from evalconf.store.traces import read_traces
from support.messages import SHAPES


def stored(workspace):
    with open_store(workspace.root / ".evalconf") as store:
        return list(read_traces(store))


def test_importing_again_updates_and_adds_no_duplicates(imported, workspace):
    assert imported(["a", "b"])["added"] == 2
    again = imported(["a", {"draft": "b", "sent": "c"}, "d"])
    assert [again[count] for count in ("added", "updated", "unchanged")] == [1, 1, 1]
    assert len(stored(workspace)) == 3


def test_a_faulty_file_adds_nothing(imported, workspace):
    imported(["a"])
    workspace.write("more.jsonl", [{"id": "x", "draft": "a"}, {"id": "x", "draft": "b"}])
    assert (
        "more.jsonl:2: the id 'x' is already"
        in workspace.run("traces", "import", "more.jsonl", code=2).text
    )
    assert len(stored(workspace)) == 1


def test_a_helpdesks_export_is_mapped(imported, workspace):
    imported(["a"])
    rows = "Export Juni\n\nTicket #;KI-Entwurf;Antwort;Datum;Tarif\n"
    rows += '0123456;"Hallo;\nda";Hallo;02.06.2026 10:30;Pro\n'
    workspace.write("export.csv", rows)
    assert "--map draft=COLUMN" in workspace.run("traces", "import", "export.csv", code=2).text
    columns = (
        "id=Ticket #",
        "draft=ki-entwurf",
        "sent=Antwort",
        "created=Datum",
        "customer.plan=Tarif",
    )
    workspace.run("traces", "import", "export.csv", *(f"--map={column}" for column in columns))
    assert stored(workspace)[-1].data == {
        "id": "0123456",
        "draft": "Hallo;\nda",
        "sent": "Hallo",
        "created": "2026-06-02T10:30:00Z",
        "customer": {"plan": "Pro"},
    }


@pytest.mark.parametrize(
    ("dates", "flags"),
    [
        (["2026-06-02T02:00:00+02:00"], []),
        (["2 June 2026"], []),
        (["Jun 2, 2026"], []),
        (["2026/06/02"], []),
        ([1780358400], []),
        (["46175"], []),
        (["02/06/2026", "13/06/2026"], []),
        (["06/02/2026", "06/13/2026"], []),
        (["06/02/2026"], ["--dates", "mdy"]),
    ],
)
def test_a_date_in_any_spelling(imported, workspace, dates, flags):
    imported([{"created": date} for date in dates], *flags)
    assert stored(workspace)[0].created == "2026-06-02T00:00:00Z"


def test_a_date_that_is_ambiguous_or_none_is_named(imported, workspace):
    assert "traces.jsonl:1: 'soon' is not a date" in imported([{"created": "soon"}])["warnings"][0]
    workspace.write("more.jsonl", [{"id": "x", "draft": "a", "created": "01/02/2026"}])
    assert "--dates dmy" in workspace.run("traces", "import", "more.jsonl", code=2).text


def test_rows_without_an_id_get_one_from_their_content(evals, workspace):
    evals.setup(["ok"])
    workspace.write("a.csv", "Draft,Plan\nHello,Pro\nHello,Pro\nBye,Pro\n")
    workspace.write("b.csv", "Draft,Plan\nNew,Pro\nBye,Pro\n")
    assert workspace.run("traces", "import", "a.csv", "--json").json["added"] == 3
    again = workspace.run("traces", "import", "b.csv", "--json", "--redact").json
    assert (again["added"], again["unchanged"]) == (1, 1)
    listed = workspace.run("traces", "list", "--json", "--limit", 1).json
    assert (listed["total"], listed["traces"][0]["input"]) == (4, {"plan": "Pro"})


@pytest.mark.parametrize("key", ["data", "tickets"])
def test_rows_may_be_wrapped_in_an_object(evals, workspace, key):
    evals.setup(["ok"])
    rows = [{"ID": "a", "Draft": "one"}, {"ID": "b", "Draft": "two"}]
    workspace.write("a.json", {"id": "export", "links": [{"next": None}], key: rows})
    workspace.run("traces", "import", "a.json")
    assert [trace.id for trace in stored(workspace)] == ["a", "b"]
    workspace.write("a.json", json.dumps({key: [*rows, {"id": "c"}]}, indent=1))
    assert (
        "a.json:11: 'draft' is missing" in workspace.run("traces", "import", "a.json", code=2).text
    )


def test_a_row_of_messages_is_a_trace_with_steps(evals, workspace):
    evals.setup(["ok"])
    messages = [["user", "Hi"], ["assistant", "Hello"], ["user", "Thanks"]]
    workspace.write("a.json", {"id": "a", "messages": messages})
    workspace.run("traces", "import", "a.json")
    shown = workspace.run("traces", "show", "a", "--json").json
    assert (shown["input"], shown["draft"], len(shown["steps"])) == ("Hi", "Hello", 3)


def test_a_row_that_ends_at_a_tools_result_has_no_earlier_answer_for_its_draft(evals, workspace):
    evals.setup(["ok"])
    turn = SHAPES["chat"][:-1]
    earlier = [["user", "Hi"], ["assistant", "Hello"]]
    workspace.write(
        "a.json", [{"id": "a", "messages": earlier + turn}, {"id": "b", "messages": turn}]
    )
    workspace.run("traces", "import", "a.json")
    for name in "ab":
        shown = workspace.run("traces", "show", name, "--json").json
        assert (shown["input"], shown["draft"]) == ("Close it.", "")


def test_a_huge_draft_is_compared_only_where_that_is_quick(imported, workspace):
    draft = "abc def " * 125_000
    imported([{"draft": draft, "sent": f"x{draft[1:-2]}x "}])
    assert stored(workspace)[0].distance == pytest.approx(2e-6, rel=0.01)
    workspace.write("a.jsonl", [{"draft": draft, "sent": "xyz qrs " * 125_000}])
    said = workspace.run("traces", "import", "a.jsonl", code=2).text
    assert "a.jsonl:1: the draft and what was sent" in said and "over the limit" in said


def test_ranking_puts_the_most_rewritten_first(imported, workspace):
    sent = ["kitten\r\n", "sitting", "xyz", None]
    imported(
        [{"draft": "kitten", "sent": s, "created": f"2026-06-0{6 + n}"} for n, s in enumerate(sent)]
    )
    found = workspace.run("traces", "rank", "--json").json
    assert [tuple(row.values()) for row in found["traces"]] == [
        ("t2", 1),
        ("t1", pytest.approx(3 / 7)),
        ("t0", 0),
    ]
    assert [(w["week"], w["rewritten"]["k"], w["rewritten"]["n"]) for w in found["weeks"]] == [
        ("2026-W23", 1, 2),
        ("2026-W24", 1, 1),
    ]
    assert "1 trace" in workspace.run("traces", "rank").stdout


def test_samples_repeat_keep_proportions_and_split_among_readers(imported, workspace):
    imported([{"locale": "de" if n < 30 else "en"} for n in range(40)])

    def sample(*flags):
        rows = workspace.run("traces", "sample", "-n", 8, "--json", *flags).json["traces"]
        return [(int(row["id"][1:]), row["reader"]) for row in rows]

    assert sample() == sample() != sample("--seed", 1)
    numbers = [number for number, _ in sample("--method", "consecutive")]
    assert numbers == list(range(numbers[0], numbers[0] + 8))
    drawn = sample("--by", "locale", "--reader", "ada", "--reader", "ben")
    assert sorted(Counter((n < 30, reader) for n, reader in drawn).values()) == [1, 1, 3, 3]
