"""python -m benchmarks.kills [PART]...: is anything lost when a command is killed, or has rivals?

A kill is placed by the command's own writes and not by the clock, so neither imports nor a busy
machine move it. Commands are forked from this process, which has done the imports.
"""

import argparse
import gc
import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import chdir, closing
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from pkgutil import walk_packages
from typing import Any, NamedTuple

import evalconf
from benchmarks.timing import PROGRAMS
from benchmarks.workload import WORDS, serving, write_suite
from evalconf.checks.text import likeliest_language
from evalconf.cli.main import cli
from evalconf.project.settings import Config

_COMMANDS = ("cases", "project", "promote", "run", "runs", "show", "snapshot")
_LIBRARIES = ("aiohttp", "filelock", "regex", "sqlite_utils", "Stemmer", "tantivy")
_FILE_EVENTS = ("os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir")
_LATEST_KILL_SECONDS = 0.002


class Kill(NamedTuple):
    """Just before a command's nth write, or so long after that began."""

    write: int
    seconds: float


class Command:
    def __init__(self, *arguments: str, kill: Kill | None = None, home: str = "") -> None:
        self._output, self._marks = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._kill, self.writes = kill, 0
        self._pid = os.fork()
        if not self._pid:
            os.dup2(self._output.fileno(), 1)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            os.environ["EVALCONF_HOME"] = home
            self._watch_writes()
            try:
                cli([*arguments, "--json"])
            except SystemExit as ending:
                sys.stdout.flush()
                os._exit(int(ending.code or 0))
            os._exit(70)

    def wait(self) -> tuple[int, Any]:
        """Its exit code, which is negative if it was killed, and its JSON."""
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        with self._output as output, self._marks as marks:
            self.writes = os.fstat(marks.fileno()).st_size
            output.seek(0)
            return code, json.loads(output.read()) if code >= 0 else None

    def _watch_writes(self) -> None:
        """A write opens, links, moves or removes a file, or begins or commits a transaction."""
        connect = sqlite3.connect

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if opens_to_write or event in _FILE_EVENTS:
                self._note_write()

        def on_statement(statement: str) -> None:
            if statement.startswith(("BEGIN", "COMMIT")):
                self._note_write()

        def connect_watched(*arguments: Any, **options: Any) -> sqlite3.Connection:
            connection = connect(*arguments, **options)
            connection.set_trace_callback(on_statement)
            return connection

        sys.addaudithook(on_event)
        sqlite3.connect = connect_watched

    def _note_write(self) -> None:
        self.writes += os.write(self._marks.fileno(), b".")
        if self._kill and self._kill.write == self.writes:
            if not self._kill.seconds:
                os.kill(os.getpid(), signal.SIGKILL)
            # With no handler, the timer's signal ends a process as SIGKILL does.
            signal.setitimer(signal.ITIMER_REAL, self._kill.seconds)


def ask(*arguments: str, codes: tuple[int, ...] = (0,), home: str = "") -> Any:
    code, body = Command(*arguments, home=home).wait()
    assert code in codes, f"`{' '.join(arguments)}` exited with {code}: {body}"
    return body


def at_once(*commands: Sequence[str], homes: Sequence[str] = ("", "", "")) -> list[int]:
    """Their exit codes."""
    racers = [Command(*one, home=home) for one, home in zip(commands, homes, strict=True)]
    return [racer.wait()[0] for racer in racers]


def read_lines(path: Path) -> list[Any]:
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [json.loads(line) for line in lines]
    except ValueError:
        raise AssertionError(f"{path} has a broken line") from None


def write_docs(edition: int) -> None:
    parts = (
        f"## The {word}\n\nAll that there is to say about a {word} stands in edition {edition}\n"
        for word in WORDS
    )
    Path("docs").mkdir(exist_ok=True)
    Path("docs/guide.md").write_text("\n".join(parts), "utf-8")


class Subject:
    """A new project in the working directory, and the command that is killed or raced in it."""

    command: tuple[str, ...]
    model = ("server", 0.01)

    def __init__(self, url: str) -> None:
        raise NotImplementedError

    def prepare(self, number: int) -> None:
        """Give the command something to do."""
        raise NotImplementedError

    def check(self, number: int) -> str:
        """Assert that nothing is lost and that the work can be finished. Say how far it had got."""
        raise NotImplementedError

    def race(self, number: int) -> str:
        """Start three commands at once, assert that nothing is lost, and say how it ended."""
        raise NotImplementedError


class Runs(Subject):
    command = ("run", "--no-cache", "--record")
    cases = 60

    def __init__(self, url: str) -> None:
        self.write_project(url)
        ask(*self.command, codes=(0, 1))
        self._path = Path("suites/s/recording.t.jsonl")
        self._whole, self._recording = self._results(), self._recorded()
        assert len(self._recording) > self.cases

    def write_project(self, url: str) -> None:
        write_suite(Path.cwd(), self.cases, url)

    def prepare(self, number: int) -> None:
        ask("runs", "prune", "--keep", "1")
        self._earlier = ask("runs", "list")["runs"]
        if number % 2:
            self._path.unlink(missing_ok=True)
        self._before = self._recorded()

    def check(self, number: int) -> str:
        assert self._recorded() in (self._before, self._recording), "the recording is damaged"
        resumed = "runs" in ask("run", "--resume", codes=(0, 1, 2))
        *new, earlier = ask("runs", "list")["runs"]
        assert [earlier] == self._earlier, "an earlier run has changed"
        assert self._results() == self._whole, "the results differ from an unbroken run's"
        assert not new or self._recorded() == self._recording, "the recording is not whole"
        return "resumed" if resumed else "had finished" if new else "had not begun"

    def race(self, number: int) -> str:
        self._path.unlink()
        shards = [(*self.command, "--shard", f"{shard}/3") for shard in (1, 2, 3)]
        codes = at_once(*shards, homes=("one", "two", "three"))
        assert set(codes) <= {0, 1}, f"the exit codes are {codes}"
        assert self._recorded() == self._recording, "the recording is not whole"
        return "recorded by three shards"

    def _results(self) -> dict[str, Any]:
        cases = ask("show")["cases"]
        return {one["id"]: (one["output"], one["results"], len(one["steps"])) for one in cases}

    def _recorded(self) -> list[Any]:
        lines = read_lines(self._path)
        for line in lines[1:]:
            line["response"].pop("latency", None)
        return lines


class CapturedCalls(Runs):
    cases = 20

    def write_project(self, url: str) -> None:
        os.environ["OPENAI_BASE_URL"] = url
        write_suite(Path.cwd(), self.cases, url)
        shutil.copy(PROGRAMS / "reviser.py", Path.cwd())
        settings = Path("evals.yaml").read_text("utf-8")
        settings = settings.replace("model: m, prompt: prompt.j2", 'python: "reviser.py:answer"')
        Path("evals.yaml").write_text(settings, "utf-8")
        ask("lock")


class Locks(Subject):
    command = ("lock", "--bump")

    def __init__(self, url: str) -> None:
        write_suite(Path.cwd(), 60, url)

    def prepare(self, number: int) -> None:
        with Path("cases.jsonl").open("a", encoding="utf-8") as cases:
            cases.write(json.dumps({"id": f"new-{number}", "ticket": "a"}) + "\n")

    def check(self, number: int) -> str:
        before = ask("lock", "--check", codes=(0, 3))
        assert before.get("code", "LOCK_STALE") == "LOCK_STALE", f"a file is damaged: {before}"
        bumped = ask(*self.command)["bumped"]
        ask("lock", "--check")
        assert f"tag: v{number + 2}" in Path("evals.yaml").read_text("utf-8"), "a tag was skipped"
        return "had finished" if "code" not in before else "had not begun" if bumped else "half way"


class Drafts(Subject):
    command = ("cases", "draft", "faq", "--no-cache")
    model = ("drafter",)

    def __init__(self, url: str) -> None:
        self._settings = (
            f'models:\n  m: {{name: openai/m, api_base: "{url}"}}\n'
            "targets:\n  t: {field: question}\n"
            "collections:\n  docs: {sources: docs, language: en}\n"
        )
        self._path = Path("suites/faq/cases/drafted.jsonl")
        self._whole = {}
        for passages in (1, 4):
            self._start_again(passages)
            ask(*self.command)
            self._whole[passages] = self._drafted()
            assert len(self._whole[passages][0]) == passages

    def prepare(self, number: int) -> None:
        # With one passage, the command that finishes the work has no new case to add.
        self._start_again(4 if number % 2 else 1)

    def check(self, number: int) -> str:
        whole, kept = self._whole[self._passages], read_lines(self._path)
        assert kept == whole[0][: len(kept)], "the cases are damaged"
        had_finished = self._drafted() == whole
        ask(*self.command)
        assert self._drafted() == whole, "the cases or settings differ from an unbroken command's"
        return "had finished" if had_finished else "half way" if kept else "had not begun"

    def race(self, number: int) -> str:
        self._start_again(4)
        codes = at_once(self.command, self.command, ("cases", "draft", "other", "--no-cache"))
        assert codes == [0, 0, 0], f"the exit codes are {codes}"
        ask("lock")  # which refuses a case that stands twice
        drafted = {path.parts[1]: read_lines(path) for path in Path("suites").glob("*/cases/*")}
        suites = json.loads(Path("evals.lock").read_bytes())["suites"]
        assert suites.keys() == drafted.keys(), "a suite is missing from evals.yaml"
        cases = [case for own in drafted.values() for case in own]
        assert all(case in cases for case in self._whole[4][0]), "a case was lost"
        return "drafted by three commands"

    def _start_again(self, passages: int) -> None:
        self._passages = passages
        parts = (f"## The {word}\n\nThe code for a {word} is {word[::-1]}\n" for word in WORDS)
        Path("docs").mkdir(exist_ok=True)
        Path("docs/guide.md").write_text("\n".join(list(parts)[:passages]), "utf-8")
        Path("evals.yaml").write_text(self._settings, "utf-8")
        Path("evals.lock").unlink(missing_ok=True)
        shutil.rmtree("suites", ignore_errors=True)

    def _drafted(self) -> tuple[list[Any], str]:
        return read_lines(self._path), Path("evals.yaml").read_text("utf-8")


class Promotions(Subject):
    command = ("promote", "docs", "--snapshot")
    approval = "auto"

    def __init__(self, url: str) -> None:
        questions = [{"question": word, "expectedSource": "guide.md"} for word in WORDS]
        Path("questions.json").write_text(json.dumps(questions), "utf-8")
        settings = {"sources": "docs", "language": "en", "eval_set": "questions.json"}
        config = {"collections": {"docs": settings | {"gate": {"approval": self.approval}}}}
        Path("evals.yaml").write_text(json.dumps(config), "utf-8")
        write_docs(-1)
        ask("lock")
        if ask(*Promotions.command, codes=(0, 5))["status"] != "active":
            ask("approve")

    def prepare(self, number: int) -> None:
        write_docs(number)

    def check(self, number: int) -> str:
        edition = self.live()[1]
        assert edition in (number - 1, number), "a promotion was lost"
        ask(*self.command)
        assert self.live()[1] == number, "the promotion cannot be finished"
        return "had switched" if edition == number else "had not switched"

    def race(self, number: int) -> str:
        live, drafts = self.live()[0], []
        for edition in range(3 * number, 3 * number + 3):
            write_docs(edition)
            drafts.append(ask("snapshot", "create")["snapshotId"])
        codes = at_once(*((*self.command, draft, "--expect-active", live) for draft in drafts))
        assert sorted(codes) == [0, 3, 3], f"the exit codes are {codes}"
        assert self.live()[0] == drafts[codes.index(0)], "the winner is not live"
        return f"won by racer {codes.index(0) + 1}"

    def live(self) -> tuple[str, int]:
        """The snapshot on which the list, the history and a search agree, and its edition."""
        listed = ask("snapshot", "list")["snapshots"]
        found = ask("search", "docs", " ".join(WORDS), "-k", "99")
        promoted = next(one for one in ask("history")["history"] if one["action"] == "promoted")
        active = [one["snapshotId"] for one in listed if one["status"] == "active"]
        assert active == [found["snapshotId"]] == [promoted["snapshotId"]], "not one is live"
        editions = [int(hit["text"].split()[-1]) for hit in found["hits"]]
        assert editions == editions[:1] * len(WORDS), "the live snapshot is not whole"
        return active[0], editions[0]


class Approvals(Promotions):
    approval = "required"
    decide = "approve"

    def prepare(self, number: int) -> None:
        write_docs(number)
        self._waiting = ask(*Promotions.command, codes=(5,))["snapshotId"]
        self.command = (self.decide, "docs", "--snapshot", self._waiting)
        self._earlier = self._committed()

    def check(self, number: int) -> str:
        edition, added = self.live()[1], self._added()
        assert edition in (number - 1, number), "a promotion was lost"
        assert added or edition != number, "the docs are live, and no clone knows who approved"
        ask(*self.command)
        assert self.live()[1] == number, "the approval cannot be finished"
        assert set(self._added()) == {"approved"}, "no clone knows who approved"
        return "had switched" if edition == number else "half way" if added else "had not begun"

    def race(self, number: int) -> str:
        self.prepare(number)
        codes = at_once(self.command, ("reject", *self.command[1:]), self.command)
        assert codes in ([0, 3, 0], [3, 0, 3]), f"the exit codes are {codes}"
        decision = "approved" if codes[0] == 0 else "rejected"
        assert self._added() == [decision], f"it was {decision}, but the file has {self._added()}"
        assert (self.live()[1] == number) == (decision == "approved"), "the wrong docs are live"
        return decision

    def _committed(self) -> list[Any]:
        return read_lines(Path("collections/docs/decisions.jsonl"))

    def _added(self) -> list[str]:
        lines = self._committed()
        assert lines[: len(self._earlier)] == self._earlier, "an earlier decision was lost"
        return [line["decision"] for line in lines[len(self._earlier) :]]


class Rejections(Approvals):
    decide = "reject"

    def check(self, number: int) -> str:
        added = self._added()
        is_rejected = ask("history", "--snapshot", self._waiting)["status"] == "rejected"
        assert is_rejected == bool(added), "it is rejected here, and a clone would release it"
        ask(*self.command)
        assert self._added() == ["rejected"], "it cannot be finished"
        ask("approve", *self.command[1:], codes=(3,))
        assert self.live()[1] == -1, "the wrong docs are live"
        return "had rejected" if added else "had not rejected"

    def race(self, number: int) -> str:
        homes, rejections = ("one", "two", "three"), []
        for edition, home in enumerate(homes, 3 * number):
            write_docs(edition)
            draft = ask("snapshot", "create", home=home)["snapshotId"]
            rejections.append(("reject", "docs", "--snapshot", draft))
        self._earlier = self._committed()
        codes = at_once(*rejections, homes=homes)
        assert codes == [0, 0, 0], f"the exit codes are {codes}"
        assert self._added() == ["rejected"] * 3, "a rejection was lost"
        return "rejected from three stores"


PARTS: dict[str, type[Subject]] = {
    "run": Runs,
    "capture": CapturedCalls,
    "lock": Locks,
    "draft": Drafts,
    "promote": Promotions,
    "approve": Approvals,
    "reject": Rejections,
}


def kill(subject: Subject, times: int, seen: Counter[str]) -> None:
    chance, writes = random.Random(1), 0
    for number in count():
        if seen.total() >= times:
            return
        subject.prepare(number)
        seconds = chance.choice([0, chance.uniform(0, _LATEST_KILL_SECONDS)])
        is_counting = number % 25 < 2  # an unbroken command shows how many writes there are
        at = None if is_counting else Kill(chance.randint(1, writes), seconds)
        command = Command(*subject.command, kill=at)
        killed = command.wait()[0] < 0
        writes = max(writes, command.writes)
        found = _finding(partial(subject.check, number))
        seen[found] += killed or found.startswith("WRONG")


def race(subject: Subject, times: int, seen: Counter[str]) -> None:
    seen.update(_finding(partial(subject.race, number)) for number in range(times))


def _finding(check: Callable[[], str]) -> str:
    try:
        found = check()
        assert not list(Path().rglob("*.tmp")), "a draft of a file was left behind"
    except AssertionError as error:
        return f"WRONG: {error}"
    return found


def _in_a_new_project(part: str, work: Callable[..., None], times: int) -> bool:
    seen: Counter[str] = Counter()
    kind, started = PARTS[part], sum(os.times()[:4])
    with tempfile.TemporaryDirectory() as folder, chdir(folder), serving(*kind.model) as url:
        work(kind(url), times, seen)
        for path in Path().glob("*/evalconf.db"):
            with closing(sqlite3.connect(path)) as store:
                [state] = store.execute("PRAGMA integrity_check").fetchone()
            seen[f"WRONG: {state}"] += state != "ok"
    counts = ", ".join(f"{n} {what}" for what, n in (+seen).most_common())
    cpu = sum(os.times()[:4]) - started
    print(f"{part}, {seen.total()} {work.__name__}s, {cpu:.0f} s of CPU: {counts}", flush=True)
    return not any(what.startswith("WRONG") for what in +seen)


def _import_everything() -> None:
    own = (module.name for module in walk_packages(evalconf.__path__, "evalconf."))
    commands = (f"evalconf.cli.commands.{name}" for name in _COMMANDS)
    for name in (*_LIBRARIES, *own, *commands):
        import_module(name)
    Config.model_validate({})  # which builds its validator
    likeliest_language(" ".join(WORDS))  # which loads its model
    gc.freeze()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kills")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--kills", type=int, default=100, help="of each part's command")
    parser.add_argument("--races", type=int, default=30, help="of three commands, in each part")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part '{min(unknown)}'")
    os.environ.update(CI="", EVALCONF_HOME="")
    _import_everything()
    held = []
    for part in options.parts or PARTS:
        if options.kills:
            held.append(_in_a_new_project(part, kill, options.kills))
        if options.races and PARTS[part].race is not Subject.race:
            held.append(_in_a_new_project(part, race, options.races))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
