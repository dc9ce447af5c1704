"""Whatever a file holds, each command gives a result or a message, and never exit 70."""

import csv
import io
import re

import openpyxl
import pytest

from support.mutations import in_conflict, mutated_file, mutated_text
from support.samples import (
    CONVERSATIONS,
    HEADER,
    PROMPTFOO,
    ROWS,
    documents,
    span_files,
    table,
    workbook,
)
from support.workspace import unpack_release

SUITE, JUDGE = "suites/support-drafts", "judges/zahl_durch_zitat_gedeckt"
RUN = "run --offline --unlocked --tier regression"
MEASURE = "judge measure --offline zahl_durch_zitat_gedeckt"
VIEWS = ["show latest", "show latest --json", "report latest --format html"]
# For each reader, the files of a whole project that it reads, and the commands that use them.
STORED = {
    "config": {"evals.yaml": ["lock --bump", RUN, "snapshot list"]},
    "lock": {"evals.lock": ["lock --check", "run --offline", "lock --bump"]},
    "baselines": {f"{SUITE}/baseline.*": [RUN, "compare baseline latest", "show baseline"]},
    "recordings": {
        f"{SUITE}/recording.assistant.jsonl": [RUN, f"{RUN} --record"],
        f"{JUDGE}/recording.jsonl": [MEASURE],
    },
    "exports": {
        "runs.jsonl": ["runs import runs.jsonl", "runs list", *VIEWS, "compare baseline latest"]
    },
    "cases": {
        f"{SUITE}/cases/*": [RUN, "suite"],
        f"{SUITE}/tickets/*": [RUN],
        "collections/docs/fixtures/*": [RUN],
        "collections/docs/eval-set.json": ["promote --snapshot --dry-run"],
    },
    "labels": {
        f"{JUDGE}/labels.jsonl": [
            MEASURE,
            "judge agreement zahl_durch_zitat_gedeckt",
            "judge split zahl_durch_zitat_gedeckt",
        ],
        f"{JUDGE}/drafts.jsonl": [MEASURE],
        f"{JUDGE}/calibration.json": [RUN, MEASURE, "judge compare zahl_durch_zitat_gedeckt"],
    },
    "logs": {
        "traces/notes/*.jsonl": ["traces modes", "traces rank"],
        "traces/modes.json": ["traces modes", "traces rank", "suite"],
        "traces/sample.json": ["traces sample -n 3 --save", "traces rank"],
        f"{SUITE}/preferences.jsonl": ["compare previous latest"],
        "week.jsonl": [
            "traces import week.jsonl",
            "traces list",
            "traces show tr-0001",
            "drift week.jsonl --offline",
        ],
    },
}
WITHOUT_STORE = ("recordings", "exports")
_LEADS_OUTSIDE = re.compile(rb"""(?:^|[\s"'\[,]|file://)(?:/[\w*"'\s]|\.\.[/"'\s])""")


def changed(chance, path):
    """Never so that a path in it leads out of the project."""
    old = path.read_bytes()
    new = mutated_file(chance, path.name, old)
    is_settings = path.suffix == ".yaml"
    return (
        old
        if is_settings and len(_LEADS_OUTSIDE.findall(new)) > len(_LEADS_OUTSIDE.findall(old))
        else new
    )


def changing(workspace, files):
    def change(chance):
        pattern = chance.choice(list(files))
        path = chance.choice(sorted(workspace.root.glob(pattern)))
        path.write_bytes(changed(chance, path))
        return files[pattern]

    return change


@pytest.mark.parametrize("reader", STORED)
def test_stored(reader, workspace, trials, server, monkeypatch):
    monkeypatch.setenv("LOCAL_MODEL_URL", server.url)  # the gate asks what is not recorded
    unpack_release(workspace, "0.1.0")
    if reader in WITHOUT_STORE:
        (workspace.root / ".evalconf/evalconf.db").unlink()
    workspace.run("runs", "list")
    trials(changing(workspace, STORED[reader]), 3)


def test_labelling_sheets(workspace, trials):
    unpack_release(workspace, "0.3.0")
    sheet = workspace.read("sheet.csv")
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(sheet.removeprefix("\ufeff"))):
        book.active.append(row)
    book.save(workspace.root / "sheet.xlsx")
    judge = "amount_supported"
    files = {
        name: [f"judge import {judge} {name} --by Grace", f"judge agreement {judge}"]
        for name in ("sheet.csv", "sheet.xlsx")
    }
    files[f"judges/{judge}/questions.jsonl"] = [*files["sheet.csv"], "lock --check"]
    files[f"judges/{judge}/audits/*"] = [f"judge audit {judge}", RUN]
    trials(changing(workspace, files), 2)


def test_decisions_drafted_cases_and_captured_calls(workspace, trials, server, monkeypatch):
    unpack_release(workspace, "0.3.0/shop")
    monkeypatch.setenv("SHOP_MODEL", server.url)
    gate = ["history", "promote --snapshot", "snapshot list", "reject"]
    drafting = ["cases draft faq --dry-run", "cases coverage"]
    files = {
        "collections/docs/decisions.jsonl": gate,
        "suites/faq/cases/drafted.jsonl": drafting,
        "suites/faq/dropped-cases.jsonl": drafting,
        "suites/orders/recording.app.jsonl": ["run --suite orders --offline"],
    }
    trials(changing(workspace, files), 2)


def test_conflicts(workspace, trials):
    unpack_release(workspace, "0.1.0")
    names = [
        "evals.lock",
        "evals.yaml",
        f"{SUITE}/baseline.assistant.json",
        f"{SUITE}/recording.assistant.jsonl",
        f"{JUDGE}/calibration.json",
        f"{JUDGE}/labels.jsonl",
        "traces/modes.json",
    ]

    def change(chance):
        path = workspace.root / chance.choice(names)
        path.write_bytes(in_conflict(chance, path.read_bytes(), changed(chance, path)))
        return ["lock --check", "lock --bump", "run --offline"]

    trials(change, 3)


CHECKS = {
    "says": {"type": "contains", "from": "expect.says"},
    "total": {"type": "number", "from": "expect.total"},
    "found": {"type": "retrieval", "from": "expect.refs"},
    "fields": {"type": "json_fields", "from": "expect"},
    "same": {"type": "equals", "of": "retrieved[*].ref", "from": "expect.refs"},
    "called": {"type": "tool_called", "from": "expect.says"},
}


@pytest.mark.parametrize("reader", ["tables", "workbooks"])
def test_cases_in(reader, evals, workspace, trials):
    files = {
        "t.csv": table([HEADER, *ROWS]),
        "u.csv": table([HEADER, *ROWS], ";"),
        "t.tsv": table([HEADER, *ROWS], "\t"),
    }
    files = files if reader == "tables" else {"t.xlsx": workbook()}
    evals.config["suites"] = {"s": {"cases": next(iter(files)), "target": "t"}} | {
        f"s{n}": {"cases": name, "target": "t", "checks": list(CHECKS)}
        for n, name in enumerate(files)
    }
    evals.setup(checks=CHECKS, lock=False)
    commands = {}
    for number, (name, content) in enumerate(files.items()):
        workspace.write(name, content)
        commands[name] = [
            f"run --unlocked --suite s{number}",
            f"traces import {name} --map draft=text",
        ]
    trials(changing(workspace, commands), 5)


def test_cells(evals, workspace, trials):
    evals.setup(checks=CHECKS, suite={"cases": "t.csv"}, lock=False)

    def change(chance):
        rows = [[f"c{number}", *map(str, chance.choice(ROWS)[1:])] for number in range(3)]
        for row in rows:
            at = chance.randrange(1, len(row))
            row[at] = mutated_text(chance, row[at])
        workspace.write("t.csv", table([HEADER, *rows]))
        return ["run --unlocked"]

    trials(change, 6)


def test_messages(evals, workspace, trials):
    checks = {"called": {"type": "tool_called", "value": {"name": "find", "arguments": {"q": "a"}}}}
    evals.setup(
        checks=checks,
        targets={"t": {"messages": "messages"}},
        suite={"cases": "m/c.json"},
        lock=False,
    )
    for number, messages in enumerate(CONVERSATIONS):
        workspace.write(f"m/{number}.json", [{"id": "a", "messages": messages}])

    def change(chance):
        path = workspace.root / f"m/{chance.randrange(len(CONVERSATIONS))}.json"
        workspace.write("m/c.json", changed(chance, path))
        return ["run --unlocked", "show latest --case a", "traces import m/c.json", "traces show a"]

    trials(change, 5)


def importing(workspace, files):
    workspace.write("evals.yaml", "version: 1")
    for name, content in files.items():
        workspace.write(name, content)
    commands = {
        name: [f"traces import {name} --redact", "traces list", f"traces show {1:032x}"]
        for name in files
    }
    return changing(workspace, commands)


def test_spans(workspace, trials):
    trials(importing(workspace, span_files()), 6)


def test_documents(workspace, trials):
    workspace.write("evals.yaml", "collections: {docs: {sources: docs, language: en}}")
    pages = documents()

    def change(chance):
        # Many files to a command, which starts its parsers only once.
        for number, (name, content) in enumerate(list(pages.items()) * 2):
            workspace.write(f"docs/{number}{name}", mutated_file(chance, name, content))
        return ["snapshot create"]

    trials(change, 1)


def test_promptfoo(workspace, trials):
    workspace.write("pf/config.yaml", PROMPTFOO)
    workspace.write("pf/chat.json", [{"role": "user", "content": "Say {{ text | dump }}"}])
    workspace.write(
        "pf/t.csv", 'text,__expected1,__expected2\nhi,similar(0.8): hi,"contains-any: x, 4"\n'
    )
    commands = ["import promptfoo pf/config.yaml", "lock"]
    trials(changing(workspace, {"pf/config.yaml": commands, "pf/*": commands}), 5)
