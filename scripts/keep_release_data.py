"""Write tests/released/VERSION: each kind of file that this version stores, from the example.

What the example has no use for is written by a second project, in the folder `shop`.

Run it once for each release that changes a format. Never edit what it wrote.
"""

import csv
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from evalconf import __version__
from evalconf.cases.drafted import DraftedCases
from evalconf.project.loading import load_project
from evalconf.runs.compare.votes import Preferences
from evalconf.store.database import open_store
from evalconf.store.runs import list_runs

ROOT = Path(__file__).parents[1]
JUDGE = "amount_supported"
CASES = ("case-002", "case-003", "case-013", "case-041", "case-047", "case-048")
SHOP = {
    "evals.yaml": """\
models:
  writer: {name: openai/writer, api_base: "${SHOP_MODEL}", price: {input: 1, output: 2}}
targets:
  app: {python: "app.py:answer"}
checks:
  says: {type: contains, from: says}
suites:
  orders: {cases: orders.jsonl, target: app, checks: [says]}
collections:
  docs: {sources: docs, eval_set: questions.json, gate: {approval: required, suites: []}}
""",
    "orders.jsonl": '{"id": "a", "ask": "Where is A-17?", "says": "shipped"}\n',
    "questions.json": '[{"question": "When is a refund paid?", "expectedSource": "terms.md"}]\n',
    "docs/terms.md": (
        "# Refunds\n\nA refund is paid within 14 days.\n\n"
        "# Shipping\n\nShipping a parcel costs 5 euros.\n"
    ),
    "app.py": """\
import json
import os
from urllib.request import Request, urlopen


def answer(case):
    body = {"model": "writer", "messages": [{"role": "user", "content": case["ask"]}]}
    url = os.environ["SHOP_MODEL"] + "/chat/completions"
    request = Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    with urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
""",
}
DRAFTED = (
    ("A refund is paid within 14 days.", "How soon do I get my money back?", "14 days"),
    ("Shipping a parcel costs 5 euros.", "What do you charge for delivery?", "5 euros"),
)


def evalconf(*arguments: str) -> None:
    done = subprocess.run([sys.executable, "-m", "evalconf.cli", *arguments], capture_output=True)
    if done.returncode not in (0, 1, 5):
        sys.exit(done.stderr.decode())


def copy_small_example() -> None:
    for name in ("suites", "judges", "collections"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__", "README*"))
    shutil.copy(ROOT / "evals.yaml", ".")
    suite = Path("suites/support-drafts")
    kept = "".join((suite / f"cases/{case}.json").read_text("utf-8") for case in CASES)
    for path in [*suite.glob("cases/*"), *suite.glob("tickets/*"), *suite.glob("baseline.*")]:
        if f'{path.stem}"' not in kept and f'{path.name}"' not in kept:
            path.unlink()
    traces = (ROOT / "traces/2026-06.jsonl").read_text("utf-8").splitlines(keepends=True)
    Path("week.jsonl").write_text("".join(traces[:5]), "utf-8")


def write_span() -> str:
    texts = {"gen_ai.prompt.0": ("user", "Hi"), "gen_ai.completion.0": ("assistant", "Hello")}
    attributes = [
        {"key": f"{key}.{part}", "value": {"stringValue": text}}
        for key, message in texts.items()
        for part, text in zip(("role", "content"), message, strict=True)
    ]
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "chat", "attributes": attributes}
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    Path("spans.json").write_text(json.dumps(export), "utf-8")
    return "spans.json"


def use_it() -> None:
    evalconf("lock")
    evalconf("run", "--tier", "regression", "--offline", "--record")
    evalconf("baseline", "set", "latest")
    evalconf("runs", "export", "-o", "runs.jsonl")
    evalconf("run", "--target", "plain")
    evalconf("promote", "docs", "--snapshot")
    shutil.copytree(ROOT / "traces/new-docs", "collections/docs/sources", dirs_exist_ok=True)
    evalconf("promote", "docs", "--snapshot")
    evalconf("traces", "import", "week.jsonl")
    evalconf("traces", "sample", "--reader", "example", "--save")
    evalconf("traces", "note", "tr-0001", "Names another plan's price", "--mode", "wrong plan")
    evalconf("traces", "modes", "wrong plan", "--measured-by", JUDGE)
    evalconf("drift", "week.jsonl", "--against", "latest")
    evalconf("judge", "audit", JUDGE, "latest", "--target", "assistant", "-n", "2")
    evalconf("traces", "import", write_span())
    project = load_project()
    with open_store(project.home) as store:
        Preferences(project, *list_runs(store)).record(CASES[0], None)


def replace_in(path: str, old: str, new: str) -> None:
    Path(path).write_text(Path(path).read_text("utf-8").replace(old, new), "utf-8")


def label_by_sheet() -> None:
    """Leave a filled sheet that is not yet imported, and a question that was reworded since."""
    evalconf("judge", "export", JUDGE, "-o", "sheet.csv", "-n", "2")
    evalconf("judge", "export", JUDGE, "-o", "sheet.xlsx", "-n", "2")
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"verdict": "yes"} for row in csv.DictReader(file)]
    with Path("sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    replace_in("evals.yaml", "Is every amount", "Is each amount")
    evalconf("judge", "reworded", JUDGE)
    evalconf("lock")


def reply_as_model(call: Any) -> str:
    cases = [
        {"quote": quote, "question": question, "answer": answer}
        for quote, question, answer in DRAFTED
        if quote in call.prompt
    ]
    return json.dumps({"cases": cases}) if cases else "It has shipped."


def use_shop() -> None:
    """Captured calls, a pruned run, drafted and dropped cases, and decisions on docs."""
    for name, text in SHOP.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, "utf-8")
    server = runpy.run_path(str(ROOT / "tests/support/model_server.py"))["ModelServer"]()
    server.answer = reply_as_model
    os.environ["SHOP_MODEL"] = server.url
    evalconf("lock")
    evalconf("run")
    evalconf("run", "--record")
    evalconf("baseline", "set", "latest")
    evalconf("runs", "prune", "--keep", "1")
    evalconf("cases", "draft", "faq", "--from", "docs", "--model", "writer")
    server.stop()
    project = load_project()
    drafted = DraftedCases(project, "faq")
    drafted.drop(next(case.id for case in drafted.read() if case.answer == "5 euros"))
    evalconf("lock", "--bump")
    evalconf("promote", "docs", "--snapshot")
    evalconf("approve", "docs", "--reason", "As in the contract")
    replace_in("docs/terms.md", "14 days", "41 days")
    evalconf("promote", "docs", "--snapshot")
    evalconf("reject", "docs", "--reason", "A typo")


def keep(destination: Path) -> None:
    """Copy the project and its store. Indexes are rebuilt from the store."""
    with open_store(load_project().home) as store:
        store.compact()
    shutil.copytree(".", destination, ignore=shutil.ignore_patterns(".evalconf", "__pycache__"))
    shutil.copy(".evalconf/evalconf.db", destination)


def main() -> None:
    destination = ROOT / "tests" / "released" / __version__
    os.environ.update(EVALCONF_USER="example", CI="")
    os.environ.pop("EVALCONF_HOME", None)
    with tempfile.TemporaryDirectory() as example, tempfile.TemporaryDirectory() as shop:
        os.chdir(example)
        copy_small_example()
        use_it()
        label_by_sheet()
        keep(destination)
        os.chdir(shop)
        use_shop()
        keep(destination / "shop")
        os.chdir(ROOT)


main()
