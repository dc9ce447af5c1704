"""Which settings move a pin, when the lock is written, and how a move is worded."""

import json

import pytest

from evalconf.core.errors import InputError, StateError
from evalconf.project.cases import Dataset
from evalconf.project.fixtures import Fixture, write_fixture
from evalconf.project.loading import load_project
from evalconf.project.lock import check_lock, describe_move, parse_lock, write_lock
from evalconf.project.pins import Move, pin_policy, pin_run, pin_suite
from support.evals import MODEL

HASH, OTHER = "sha256:" + "1" * 64, "sha256:" + "2" * 64
SEARCHING = {"field": "text", "retrieve": {"query": "{{ text }}"}}


def project_of(evals, cases=("a",), **sections):
    return load_project(evals.setup(cases, lock=False, **sections).workspace.root)


def pins_of(evals, target="t", **sections):
    project = project_of(evals, **sections)
    return pin_run(project, Dataset(project, "s"), target, with_judges=True)


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (Move(("dataset",), "s@1", "s@2"), "tag s@1 → s@2"),
        (Move(("fixture",), ["a"], []), "the docs changed (a → (unset))"),
        (Move(("params", "stop"), " ", None), "params.stop ' ' → (unset)"),
        (Move(("user",), None, {"a": 1}), "user added"),
        (Move(("user",), {"a": 1}, None), "user removed"),
        (Move(("user",), {"a": 1}, 2), 'user {"a":1} → 2'),
        (Move(("prompt",), None, HASH), "the prompt was added"),
        (Move(("prompt",), HASH, None), "the prompt was removed"),
        (Move(("checks",), HASH, OTHER), "the checks changed"),
        (Move(("checks", "c"), HASH, OTHER), "the check c changed"),
        (Move(("user", "prompt"), HASH, OTHER), "the user.prompt changed"),
        (Move(("imports", "a.py"), HASH, OTHER), "the imported file a.py changed"),
    ],
)
def test_a_move_in_words(move, words):
    assert describe_move(move) == words


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("t.txt", "s: the prompt changed (t.txt)"),
        ("other.txt", "target other: the prompt changed (other.txt)"),
        ("j.txt", "s: the prompt of the judge j changed (j.txt)"),
        ("c.py", "check c: the code changed (c.py)"),
        ("q.json", "collection docs: the questions of the eval_set changed (q.json)"),
    ],
)
def test_a_stale_lock_names_each_file_once(evals, workspace, file, line):
    for name in ("t", "other", "j"):
        workspace.write(f"{name}.txt", f"Say hello, {name}")
    workspace.write("c.py", "def check(output, case): return output == 'hello'")
    workspace.write("q.json", [{"question": "hello", "expectedRef": "a"}])
    sections = {
        "models": {"m": MODEL},
        "targets": {name: {"model": "m", "prompt": f"{name}.txt"} for name in ("t", "other")},
        "checks": {"c": {"python": "c.py:check"}},
        "judges": {"j": {"model": "m", "prompt": "j.txt"}},
        "collections": {"docs": {"sources": "docs", "eval_set": "q.json"}},
    }
    write_lock(project_of(evals, **sections))
    workspace.edit(file, "hello", "goodbye")
    with pytest.raises(StateError) as stale:
        check_lock(load_project(workspace.root))
    assert (list(stale.value.details), "--bump" in stale.value.hint) == ([line], False)


def test_a_check_that_was_added_or_set_otherwise_is_named(evals):
    write_lock(project_of(evals))
    checks = {"ok": {"type": "contains", "value": "OK"}, "new": {"type": "is_json"}}
    with pytest.raises(StateError) as stale:
        check_lock(project_of(evals, checks=checks))
    wanted = ["s: checks ok → new, ok", "check new: added", "check ok: value ok → OK"]
    assert list(stale.value.details) == wanted


@pytest.mark.parametrize(
    ("flags", "tiers", "is_kept", "words"),
    [
        ([], {}, False, "2 cases were added and 1 was edited"),
        ([], {}, True, "2 cases were added and 1 was edited"),
        (["--case", "c0"], {}, False, "the cases changed"),
        ([], {"smoke": {"where": {"text": "ok"}}}, False, "the cases changed"),
        ([], {"smoke": {"where": {"text": "ok"}}}, True, "the cases changed"),
    ],
)
def test_only_a_whole_run_or_baseline_tells_which_cases_changed(
    evals, workspace, flags, tiers, is_kept, words
):
    evals.setup(["ok", "ok b", "ok c"], tiers=tiers).run(*flags)
    if is_kept:
        evals.cli("baseline", "set", "latest")
        (workspace.root / ".evalconf").rename(workspace.root / "elsewhere")
    with pytest.raises(StateError) as refused:
        write_lock(project_of(evals, ["ok", "ok b", "edited", "d", "e"]))
    assert refused.value.details[0].endswith(f": {words} (cases.jsonl)")


def test_the_lock_is_written_only_where_it_lacks_something(evals, workspace):
    project = project_of(evals)
    assert (write_lock(project).created, write_lock(project).created) == (True, False)
    written = workspace.read("evals.lock")
    lock = json.loads(written)
    assert "fixtures" not in lock
    workspace.write("evals.lock", lock)
    write_lock(project)
    assert workspace.read("evals.lock") == json.dumps(lock) + "\n"
    write_lock(project, merged=lock | {"fixtures": {}})
    assert workspace.read("evals.lock") == written
    workspace.write("evals.lock", lock | {"tags": {}})
    write_lock(project)
    assert workspace.read("evals.lock") == written


def test_a_project_with_nothing_to_pin_gets_a_lock(workspace):
    workspace.write("evals.yaml", {"models": {"m": MODEL}})
    workspace.run("lock")
    workspace.run("lock", "--check")


def test_one_entry_that_is_no_pins_damages_the_lock(tmp_path):
    with pytest.raises(StateError, match="something other than pins"):
        parse_lock('{"version": 1, "checks": {"a": {}, "b": 1}}', tmp_path / "evals.lock")


@pytest.mark.parametrize(("name", "is_held"), [("a", False), ("z", False), ("z", True)])
def test_a_case_that_a_holdout_shares_is_named_once(evals, name, is_held):
    evals.config["suites"][name] = {"cases": "cases.jsonl", "holdout": is_held}
    with pytest.raises(InputError) as refused:
        write_lock(project_of(evals, suite={"holdout": True}))
    [leak] = refused.value.details
    assert f"of the holdout 's' is also c0 of '{name}'" in leak


@pytest.mark.parametrize(
    "suites",
    [
        "{a: {cases: a.jsonl, tag: &tag v1}, b: {cases: b.jsonl, tag: *tag}}",
        "{a: &suite {cases: a.jsonl}}\n",
    ],
)
def test_a_tag_is_raised_only_where_that_moves_nothing_else(workspace, suites):
    for name in "ab":
        workspace.write(f"{name}.jsonl", [{"id": "c", "text": "old"}])
    settings = f"targets: {{t: {{field: text}}}}\nsuites: {suites}"
    workspace.write("evals.yaml", settings)
    write_lock(load_project(workspace.root))
    workspace.edit("a.jsonl", "old", "new")
    with pytest.raises(InputError, match="cannot be raised safely"):
        write_lock(load_project(workspace.root), bump=True)
    assert workspace.read("evals.yaml") == settings


def test_several_tags_are_raised_at_once(evals, workspace):
    evals.config["suites"]["other"] = {"cases": "cases.jsonl", "tag": "v9"}
    write_lock(project_of(evals, suite={"tag": "v9"}))
    changes = write_lock(project_of(evals, ["edited"]), bump=True)
    assert changes.bumped == {"s": "v10", "other": "v10"}
    check_lock(load_project(workspace.root))


def test_a_fixture_that_only_this_machine_has_cannot_be_locked(evals):
    fixture = Fixture("docs", ["en"], [])
    project = project_of(evals, suite={"fixture": fixture.name})
    write_fixture(project, fixture, is_trial=True)
    with pytest.raises(InputError, match="there is no fixture"):
        write_lock(project)


def test_a_timeout_moves_no_pin(evals, workspace):
    workspace.write("app.py", "def answer(case): return 'ok'")
    target = {"python": "app.py:answer"}
    found = [pins_of(evals, targets={"t": one}) for one in (target, target | {"timeout": 1})]
    assert found[0] == found[1]


@pytest.mark.parametrize("written", ["$STYLE", "${STYLE}"])
def test_a_variable_is_pinned_in_either_spelling(evals, workspace, monkeypatch, written):
    workspace.write("app.py", "def answer(case): return 'ok'")
    targets, found = {"t": {"python": "app.py:answer", "depends_on": [written]}}, set()
    for style in ("terse", "warm"):
        monkeypatch.setenv("STYLE", style)
        found.add(pins_of(evals, targets=targets).code)
    assert len(found) == 2


def test_a_folder_is_pinned_to_any_depth_without_its_compiled_files(evals, workspace):
    workspace.write("app/main.py", "def answer(case): return 'ok'")
    targets = {"t": {"python": "app/main.py:answer", "depends_on": "app"}}
    before = pins_of(evals, targets=targets)
    workspace.write("app/__pycache__/main.pyc", b"")
    assert pins_of(evals, targets=targets) == before
    workspace.write("app/prompts/de/answer.txt", "Hallo")
    assert pins_of(evals, targets=targets) != before


@pytest.mark.parametrize(("way", "pinned"), [("auto", None), ("off", "off")])
def test_how_a_judge_is_held_to_its_schema_is_pinned_unless_it_is_the_default(
    evals, workspace, way, pinned
):
    workspace.write("j.txt", "Is it right?")
    judges = {"j": {"model": "m", "prompt": "j.txt"}}
    pins = pins_of(evals, models={"m": MODEL | {"reply_schema": way}}, judges=judges)
    assert pins.judges["j"].get("reply_schema") == pinned


OWN_BACKEND = {"backend": {"python": "b.py:Search"}}


@pytest.mark.parametrize(
    ("collection", "retrieve", "in_lock", "in_run"),
    [
        ({}, {}, [], []),
        (OWN_BACKEND, {}, ["backend"], ["backend", "code"]),
        (OWN_BACKEND, {"search": "keywords"}, [], []),
        (OWN_BACKEND, {"python": "b.py:Search"}, [], []),
        ({"backend": {"postgres": {"url": "${DB}"}}}, {}, *[["backend", "index"]] * 2),
        ({"retrieval": {"method": "dense", "model": "m"}}, {}, *[["method", "model"]] * 2),
    ],
)
def test_a_search_is_pinned_where_it_is_the_collections_own(
    evals, workspace, collection, retrieve, in_lock, in_run
):
    workspace.write("b.py", "class Search: ...")
    project = project_of(
        evals,
        suite={"fixture": "docs@1234567"},
        models={"m": MODEL},
        targets={"t": SEARCHING | {"retrieve": SEARCHING["retrieve"] | retrieve}},
        collections={"docs": {"sources": "docs", **collection}},
    )
    dataset = Dataset(project, "s")
    assert list(pin_suite(project, dataset).get("search", {}).get("docs", ())) == in_lock
    assert list(pin_run(project, dataset, "t", with_judges=False).search.get("docs", ())) == in_run


def test_a_gates_pins_have_its_backend_and_its_prompt(evals, workspace):
    workspace.write("j.py", "def judge(output, case): return True")
    gate = {"grounding": {"model": "m", "judge": "j", "prompt": "draft.txt"}}
    sections = {"models": {"m": MODEL}, "judges": {"j": {"python": "j.py:judge"}}}
    project = project_of(
        evals, collections={"docs": {"sources": "docs", "gate": gate, **OWN_BACKEND}}, **sections
    )
    found = []
    for prompt in ("Answer.", "Answer briefly."):
        workspace.write("draft.txt", prompt)
        found.append(pin_policy(project, "docs"))
    assert found[0] != found[1] and found[0]["backend"] == "b.py:Search"
    assert "min_hit_rate" not in found[0]["gate"]
