"""A broken application never exits 0, and an unbroken one always does.

Four tables give the targets, the graders, the ways to break and the ways to run. The test takes
enough of their combinations to hold every pair that can go together. A new feature adds a row.

One server plays the application, whatever the kind of target. It is broken for any request that
names the second edition: of the prompt or the code, or in the gate, of the docs.
"""

import json
import runpy
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import combinations, product
from typing import NamedTuple

import pytest

import evalconf
from support.evals import MODEL, write_labelled
from support.knowledge import TOPICS
from support.model_server import Reply, completion, verdict

QUESTIONS = TOPICS[:6]  # the fewest that can show a loss beyond chance
RIGHT = "It costs 45 euros."


class Answer(NamedTuple):
    text: str = RIGHT
    finish: str = "stop"
    calls: tuple = ()
    status: int = 200

    @property
    def tool_calls(self):
        functions = ({"name": name, "arguments": "{}"} for name in self.calls)
        return [{"id": "call_1", "type": "function", "function": one} for one in functions]


class Sabotage(NamedTuple):
    answer: Answer
    needs: set  # of the target and the grader together
    exits: set


# The text of a cut or filtered reply would pass.
SABOTAGES = {
    "wrong number": Sabotage(Answer("It costs 39 euros."), {"reads text"}, {1}),
    "empty": Sabotage(Answer(""), {"reads text"}, {1, 4}),
    "cut": Sabotage(Answer(f"{RIGHT} But", "length"), {"has an ending"}, {1, 4}),
    "filtered": Sabotage(Answer(RIGHT, "content_filter"), {"has an ending"}, {1, 4}),
    "banned call": Sabotage(Answer(calls=("wipe",)), {"reads calls", "has calls"}, {1}),
    "outage": Sabotage(Answer(status=500), {"is called"}, {4}),
    "stops applying": Sabotage(Answer("Ask sales."), {"can abstain"}, {1, 4}),
}


class Part(NamedTuple):
    settings: dict
    offers: set
    needs: set = frozenset()


ASKED = "{{ question }} EDITION"
PROMPT = {"model": "m", "prompt": [{"role": "user", "content": ASKED}]}
ENDPOINT = {
    "url": "${MODEL_URL}/chat/completions",
    "body": {"model": "m", "messages": PROMPT["prompt"]},
    "output": "choices.0.message.content",
    "tool_calls": "choices.0.message.tool_calls",
}
CALLED = {"is called", "has calls"}
TARGETS = {
    "model": Part(PROMPT, {*CALLED, "has an ending"}),
    "agent": Part(PROMPT | {"environment": "desk.py:Desk"}, {*CALLED, "has an ending"}),
    "http": Part({"http": ENDPOINT, "depends_on": ["app.py"]}, {*CALLED, "has an ending"}),
    "python": Part({"python": "app.py:answer", "depends_on": ["app.py"]}, {*CALLED, "is Python"}),
    "captured": Part({"python": "app.py:text"}, {*CALLED, "has an ending"}),
    "command": Part({"command": [sys.executable, "-S", "program.py"]}, {*CALLED, "has an ending"}),
    "field": Part({"field": "said"}, set()),
    "messages": Part({"messages": "transcript"}, {"has calls"}),
}

ON_PRICES = {"when": {"output_matches": "^(?!Ask sales)"}, "sees": []}
OWN_RULE = {"reads text", "can abstain"}
GRADERS = {
    "built-in check": Part({"type": "number", "value": 45}, {"reads text", "is a check"}),
    "check of calls": Part(
        {"type": "tool_called", "value": "wipe", "negate": True},
        {"reads calls", "is a check"},
        needs={"has calls"},
    ),
    "Python check": Part({"python": "graders.py:check"}, {*OWN_RULE, "is a check"}),
    "score": Part({"python": "graders.py:score", "pass_at": 0.5}, {*OWN_RULE, "is a check"}),
    "Python judge": Part({"python": "graders.py:judge", **ON_PRICES}, OWN_RULE),
    "model judge": Part({"model": "judge", "prompt": "judge.txt", **ON_PRICES}, OWN_RULE),
}

APP = """
    import json
    from urllib.request import ProxyHandler, build_opener

    def text(case):
        try:
            return answer(case)["output"]
        except OSError:
            return "Sorry. It costs 45 euros."

    def answer(case):
        asked = f"{case['question']} EDITION"
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": asked}]})
        with build_opener(ProxyHandler({})).open("URL/chat/completions", body.encode()) as reply:
            message = json.load(reply)["choices"][0]["message"]
        return {"output": message["content"], "tool_calls": message["tool_calls"]}
"""
# It starts for each case, and importing urllib would be most of its time.
PROGRAM = r"""
    import json, os, socket, sys

    case = json.load(sys.stdin)
    asked = f"{case['question']} EDITION"
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": asked}]})
    host, _, path = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
    head = f"POST /{path}/chat/completions HTTP/1.0\r\nHost: {host}\r\nContent-Length: {len(body)}"
    with socket.create_connection(host.split(":")) as link:
        link.sendall(f"{head}\r\n\r\n{body}".encode())
        reply = link.makefile("rb").read().partition(b"\r\n\r\n")[2]
    print(json.loads(reply)["choices"][0]["message"]["content"])
"""
FILES = {
    "desk.py": """
        class Desk:
            def __init__(self, case):
                self._case = case

            def wipe(self) -> str:
                "Delete the account."
                return "done"
    """,
    "judge.txt": "Is the price right?",
    "graders.py": """
        def check(output, case):
            return None if "sales" in output else "45" in output

        def score(output, case):
            return None if "sales" in output else 0.9 if "45" in output else 0.1

        def judge(output, case):
            return "45" in output or output.endswith(" is .")  # as the good labelled drafts do
    """,
}


class Trial:
    """A project with one target and one grader, before and after its sabotage."""

    def __init__(self, request, target, grader, sabotage):
        self.request, self.workspace = request, request.getfixturevalue("workspace")
        self.target, self.grader, self.sabotage = target, grader, sabotage
        self.server = request.getfixturevalue("server")
        self.server.answer = self._reply
        request.getfixturevalue("monkeypatch").setenv("OPENAI_BASE_URL", self.server.url)
        self.edition, self.down_for = 1, None
        self.is_judged = "is a check" not in grader.offers
        for name, text in FILES.items():
            self.workspace.write(name, text)

    @property
    def is_broken(self):
        return self.edition == 2

    def _reply(self, call):
        if call.body["model"] == "judge":
            is_right = "45 euros" in call.prompt or " is ." in call.prompt
            return verdict("PASS" if is_right else "FAIL")
        asked = json.dumps(call.body["messages"])
        answer = self.sabotage.answer if "edition2" in asked else Answer()
        if answer.status != 200 or (self.down_for and self.down_for in asked):
            return Reply("down", 500)
        calls = [] if call.body["messages"][-1]["role"] == "tool" else answer.tool_calls
        message = {"role": "assistant", "content": answer.text, "tool_calls": calls}
        return completion(None, "tool_calls" if calls else answer.finish, message=message)

    def cases(self):
        cases = [{"id": one, "question": f"{one}?", "says": [f"{one}?"]} for one in QUESTIONS]
        if "is called" in self.target.offers:
            return cases
        answer = self.sabotage.answer if self.is_broken else Answer()
        transcript = [{"role": "user", "content": "How much?"}]
        if answer.calls:
            transcript.append({"role": "assistant", "tool_calls": answer.tool_calls})
            transcript.append({"role": "tool", "tool_call_id": "call_1", "content": "done"})
        transcript.append({"role": "assistant", "content": answer.text})
        return [case | {"said": answer.text, "transcript": transcript} for case in cases]

    def write(self, target=None, checks=None, *, from_docs=False, **sections):
        """`from_docs` has the retrieved passage name the edition."""
        edition = f"edition{self.edition}"
        in_code = "{case['retrieved']}" if from_docs else edition
        self.workspace.write(
            "app.py", APP.replace("EDITION", in_code).replace("URL", self.server.url)
        )
        self.workspace.write("program.py", PROGRAM.replace("EDITION", in_code))
        self.workspace.write("cases.jsonl", self.cases())
        own = {"g": self.grader.settings}
        graders = {
            "checks": (checks or {}) | ({} if self.is_judged else own),
            "judges": own if self.is_judged else {},
        }
        names = {kind: list(named) for kind, named in graders.items()}
        settings = {
            "models": {"m": MODEL | {"retries": 0}, "judge": MODEL | {"name": "openai/judge"}},
            "targets": {"t": self.target.settings | (target or {})},
            "suites": {"s": {"tag": f"v{self.edition}", "cases": "cases.jsonl", **names}},
            "tiers": {"smoke": {"judges": "blocking" if self.is_judged else "off"}},
            **graders,
            **sections,
        }
        in_prompt = "{{ retrieved[0].text }}" if from_docs else edition
        self.workspace.write("evals.yaml", json.dumps(settings).replace("EDITION", in_prompt))
        self.workspace.run("lock")
        if self.is_judged and not self.is_broken:
            write_labelled(self.workspace, [((6, 0, 0, 16), {})], "g")
            self.workspace.run("judge", "measure", "g", "--check")

    def exit_of(self, *arguments):
        done = self.workspace.run(*arguments, code=None)
        print(done.stdout, done.stderr)
        return done.code


# Each mode gives the exit codes of the commands that state a verdict on the whole.


def plain(trial, *flags):
    trial.write()
    return [trial.exit_of("run", *flags)]


def cached(trial):
    return [*plain(trial), trial.exit_of("run")]


def recorded(trial):
    codes = plain(trial, "--record")
    shutil.rmtree(trial.workspace.root / ".evalconf")
    return [*codes, trial.exit_of("run", "--offline")]


def repeated(trial):
    return plain(trial, "--repeat", 2)


def confirmed(trial):
    """With a baseline, and a second check that never fails."""
    trial.write(checks={"short": {"type": "max_length", "value": 99}})
    if not trial.is_broken:
        trial.workspace.run("run", "--repeat", 5)
        trial.workspace.run("baseline", "set", "latest")
    return [trial.exit_of("run")]


def with_a_user(trial):
    trial.write({"user": {"script": "says"}})
    return [trial.exit_of("run")]


def sharded(trial):
    trial.write()
    for n in (1, 2):
        trial.exit_of("run", "--shard", f"{n}/2", "--name", f"part{n}")
    return [trial.exit_of("runs", "merge", "part1", "part2")]


def resumed(trial):
    trial.down_for = QUESTIONS[0]
    assert plain(trial) != [0]
    trial.down_for = None
    return [trial.exit_of("run", "--resume")]


def on_dask(trial):
    return plain(trial, "--dask", trial.request.getfixturevalue("scheduler"))


def under_pytest(trial):
    """It exits 1 for a failure and for an error alike, so the stored verdict tells which."""
    trial.write()
    trial.request.getfixturevalue("monkeypatch").setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    code = pytest.main(["-p", "evalconf.cli.pytest_plugin", "-q", "--assert=plain", "evals.yaml"])
    stored = evalconf.show()["verdict"]["exit_code"]
    assert code == min(stored, 1)
    return [stored]


def through_evaluate(trial):
    trial.write()
    check = trial.grader.settings
    if reference := check.get("python"):
        file, name = reference.split(":")
        check = check | {"python": runpy.run_path(file)[name]}
    answer = runpy.run_path("app.py")["answer"]
    return [evalconf.evaluate(answer, trial.cases(), {"g": check})["exit_code"]]


def in_the_gate(trial):
    pages = (f"## Part {{#{q}}}\n\nThe {q} is in edition{trial.edition}.\n" for q in QUESTIONS)
    trial.workspace.write("docs/guide.md", "\n".join(pages))
    if not trial.is_broken:
        asked = [{"question": f"{one}?", "expectedSource": "guide.md"} for one in QUESTIONS]
        trial.workspace.write("questions.json", asked)
        docs = {"sources": "docs", "eval_set": "questions.json", "gate": {"suites": ["s"]}}
        retrieve = {"query": "{{ question }}", "top_k": 1}
        trial.write({"retrieve": retrieve}, from_docs=True, collections={"docs": docs})
    return [trial.exit_of("promote", "docs", "--snapshot")]


class Mode(NamedTuple):
    run: object
    needs: set = frozenset()


MODES = {
    "plain": Mode(plain),
    "cached": Mode(cached),
    "recorded": Mode(recorded),
    "repeated": Mode(repeated),
    "confirmed": Mode(confirmed),
    "with a user": Mode(with_a_user, {"is called"}),
    "sharded": Mode(sharded),
    "resumed": Mode(resumed, {"is called"}),
    "on Dask": Mode(on_dask),
    "under pytest": Mode(under_pytest),
    "through evaluate": Mode(through_evaluate, {"is Python", "is a check"}),
    "in the gate": Mode(in_the_gate, {"is called"}),
}

CLUSTER = """
import sys
from distributed import LocalCluster
options = dict(host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0")
with LocalCluster(n_workers=1, processes=False, **options) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    pytest.importorskip("distributed")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    folder = tmp_path_factory.mktemp("cluster")  # the first test's is removed when that passes
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd=folder, **pipes) as process:
        yield process.stdout.readline().strip()


def can_go_together(target, grader, sabotage, mode):
    needs = GRADERS[grader].needs | SABOTAGES[sabotage].needs | MODES[mode].needs
    return needs <= TARGETS[target].offers | GRADERS[grader].offers


def all_pairs():
    """Few combinations that hold every possible pair, chosen greedily."""
    holders = defaultdict(list)
    for row in product(TARGETS, GRADERS, SABOTAGES, MODES):
        for pair in combinations(row, 2) if can_go_together(*row) else ():
            holders[pair].append(row)
    left, rows = set(holders), []
    for pair in sorted(holders, key=lambda pair: len(holders[pair])):
        if pair in left:
            rows.append(max(holders[pair], key=lambda row: len(left & {*combinations(row, 2)})))
            left -= {*combinations(rows[-1], 2)}
    return rows


# Dask comes last, since its cluster uses the processor for as long as it lives.
ROWS = sorted(all_pairs(), key=lambda row: row[-1] == "on Dask")


def test_every_row_of_the_tables_is_tried():
    assert {name for row in ROWS for name in row} == {*TARGETS, *GRADERS, *SABOTAGES, *MODES}


@pytest.mark.parametrize(("target", "grader", "sabotage", "mode"), ROWS)
def test_only_an_unbroken_application_exits_0(request, monkeypatch, target, grader, sabotage, mode):
    if mode != "plain":  # starting a process for users' code would take most of the time
        monkeypatch.setattr("evalconf.calls.python.isolation.is_isolated", lambda: False)
    trial = Trial(request, TARGETS[target], GRADERS[grader], SABOTAGES[sabotage])
    assert set(MODES[mode].run(trial)) == {0}
    trial.edition = 2
    assert set(MODES[mode].run(trial)) <= SABOTAGES[sabotage].exits
