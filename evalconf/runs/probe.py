"""Testing a suite: spoiling the answers that pass, and grading them again."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import orjson
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from evalconf.calls.caller import Account, Caller, OnTotal, Services, for_each, with_services
from evalconf.checks.grounding import find_citations
from evalconf.checks.text import likeliest_language
from evalconf.core.case import Case
from evalconf.core.errors import Exit, InputError
from evalconf.core.fields import lookup
from evalconf.core.output import Output, Spending
from evalconf.core.result import Grades, combine_outcomes
from evalconf.core.run import CallOptions, Run
from evalconf.core.steps import Message, Retrieval, Step
from evalconf.core.text import loose_form
from evalconf.project.cases import Dataset
from evalconf.project.loading import Project
from evalconf.runs.graders.panel import Panel
from evalconf.runs.recording import open_recording
from evalconf.stats.rates import Rate
from evalconf.store.results import Results

_NON_ANSWERS = ("empty", "refusal")
_OTHERS_TRIED = 50
# The types of check that pass only an answer which holds what the case expects.
_DEMAND_CONTENT = (
    "contains",
    "contains_any",
    "regex",
    "starts_with",
    "equals",
    "number",
    "label",
    "json_fields",
    "similarity",
)

# Each kind, with what it is in words.
SPOILERS = {
    "empty": "no answer at all",
    "refusal": "a refusal",
    "other": "another case's answer",
    "number": "wrong numbers",
    "cut": "cut off halfway",
    "invented": "an invented claim added",
}

_DECLINES = re.compile(
    r"\b(sorry(?! (?:for|about|to hear|to keep)\b)|unable"
    r"|i(?: can ?not| can't| won't| do not know| don't know| don't have)"
    r"|no information|not know|can(?:not|'t) (?:help|answer)|leider|weiss (?:\w+ )?nicht"
    r"|kann ich (?:\w+ )?nicht|lo siento|no puedo|désolée?|ne (?:peux|sais) pas)\b"
)
# The whole part of a number that is no part of a name, nor the number of a list's item.
_NUMBER = re.compile(r"(?<![A-Za-z\d_#/])(?<!\w[.,:-])(?!^\d+[.)] )\d{1,15}(?!\d)", re.MULTILINE)
_SHORTEST_TO_CUT = 20


class SpoilerCount(Struct):
    """How the answers fared that were spoiled in one way."""

    n: int = 0
    caught: int = 0
    undecided: int = 0  # a grader had an error and none failed them, so they are not among `n`
    by: Counter[str] = field(default_factory=Counter)  # how many each grader caught
    # Checks in evals.yaml that the cases do not use, by how many of the missed each would catch.
    would_catch: Counter[str] = field(default_factory=Counter)
    missed: list[str] = []

    @property
    def rate(self) -> Rate:
        return Rate(self.caught, self.n)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"interval": list(self.rate.interval)}


class JudgeCount(Struct):
    """A first look at a judge. Spoiled answers are no sample of real ones, so it earns no trust."""

    answers: int = 0  # as they were given, and decided by the judge
    passed: int = 0  # of those
    spoiled: Counter[str] = field(default_factory=Counter)  # by kind, of the answers that it passed
    caught: Counter[str] = field(default_factory=Counter)


class BlindCase(Struct):
    """A case that passes although the target gives no answer."""

    suite: str
    case: Case
    passes_on: list[str]
    lacks: dict[str, str]  # by check, the field that would give it something to look for
    would_catch: list[str]  # checks in evals.yaml that it does not use

    def to_json(self) -> dict[str, Any]:
        return {
            "suite": self.suite,
            "id": self.case.id,
            "place": str(self.case.origin),
            "passes_on": self.passes_on,
            "lacks": self.lacks,
            "would_catch": self.would_catch,
        }


class SpoiledAnswer(NamedTuple):
    """An answer that was made wrong on purpose. `kind` says how."""

    run: Run
    case: Case
    kind: str
    output: Output


class Probe(Struct):
    """What a suite's checks and judges made of the spoiled answers of some runs."""

    runs: list[Run]
    spoilers: dict[str, SpoilerCount]
    probed: int = 0
    blind: list[BlindCase] = []
    judges: dict[str, JudgeCount] = {}
    left_out: Counter[str] = field(default_factory=Counter)  # cases, by the reason
    undecided: dict[str, str] = {}  # the cases that may be blind, each with its grader's error
    spoiled: list[SpoiledAnswer] = []  # only where they were asked for
    spending: Spending = field(default_factory=Spending)

    @property
    def exit_code(self) -> Exit:
        """The exit code under `--check`."""
        if self.blind:
            return Exit.QUALITY
        return Exit.INCOMPLETE if self.undecided else Exit.OK

    def to_json(self) -> dict[str, Any]:
        return {
            "runs": [run.id for run in self.runs],
            "probed": self.probed,
            "spoilers": {kind: count.to_json() for kind, count in self.spoilers.items()},
            "blind_cases": list(dict.fromkeys(one.case.id for one in self.blind)),
            "blind": [one.to_json() for one in self.blind],
            "undecided": self.undecided,
            "left_out": dict(self.left_out),
            "judges": {name: asdict(count) for name, count in self.judges.items()},
            "calls": self.spending.calls,
            "cost": self.spending.cost,
        }


def probe_runs(
    project: Project,
    runs: Sequence[Run],
    options: CallOptions,
    *,
    with_judges: bool = False,
    keep_spoiled: bool = False,
    on_progress: OnTotal = lambda *_: None,
) -> Probe:
    """Spoil each passing answer of these runs, and grade it again.

    The cases and checks are today's, so a case that was mended needs no new run. Only with judges
    is any model called.
    """
    probe = Probe(runs=list(runs), spoilers={kind: SpoilerCount() for kind in SPOILERS})

    async def work(services: Services) -> None:
        for run in runs:
            prober = _Prober(
                project, services, run, probe, with_judges=with_judges, keep_spoiled=keep_spoiled
            )
            await prober.probe_all(on_progress)

    with_services(project, options if with_judges else CallOptions(offline=True), work)
    if not probe.probed:
        raise InputError(
            f"run {runs[0].id} has no passing answer to spoil",
            details=[f"{count:,} {why}" for why, count in probe.left_out.items()],
            hint="`evalconf run` gives fresh answers, and `evalconf show --failed` why they fail",
            code="NOTHING_SELECTED",
        )
    probe.blind.sort(key=lambda one: (one.suite, one.case.origin.position))
    for count in probe.spoilers.values():
        count.missed.sort()
    return probe


def find_uncaught(project: Project, faulty: Sequence[tuple[Case, Output]]) -> list[str]:
    """The ids of the cases whose checks do not fail their faulty output. No model is called."""
    names = {name for case, _ in faulty for name in case.graders if name in project.config.checks}

    async def work(services: Services) -> list[str]:
        panel, caller = Panel(project, names, services), Caller(Account(services))
        graded = [(case, await panel.grade(case, output, caller)) for case, output in faulty]
        return [case.id for case, grades in graded if not _failing(grades)]

    return with_services(project, CallOptions(offline=True), work)


class _Answer(NamedTuple):
    case: Case
    output: Output


class _Prober:
    """Probes one run, and adds what it finds to `probe`."""

    def __init__(
        self,
        project: Project,
        services: Services,
        run: Run,
        probe: Probe,
        with_judges: bool,
        keep_spoiled: bool,
    ) -> None:
        self._project, self._services, self._run, self._probe = project, services, run, probe
        self._keep_spoiled = keep_spoiled
        self._account = Account(services, probe.spending, open_recording(project, run))
        self._answers = list(self._read_answers())
        self._checks = checks = project.config.checks
        used = {name for answer in self._answers for name in answer.case.graders}
        self._judges = used - checks.keys() if with_judges else set()
        if with_judges and self._answers and not self._judges and len(probe.runs) == 1:
            raise InputError(
                f"--judges: the suite '{run.suite}' has no judge",
                hint="name one under the suite's `judges:`; `evalconf judge new` writes one",
            )
        # Users' own code is run only on the cases that it was written for.
        self._built_in = [name for name, one in checks.items() if one.type and not one.embedder]
        names = {*self._built_in, *used.intersection(checks), *self._judges}
        self._panel = Panel(project, sorted(names), services)

    def _read_answers(self) -> Iterator[_Answer]:
        suite = self._project.pick("suites", self._run.suite)
        cases = {case.id: case for case in Dataset(self._project, suite)}
        for result in Results(self._services.store, self._run).read(order="position"):
            case = cases.pop(result.case.id, None)
            if result.output is None or result.failure:
                self._probe.left_out["with no answer"] += 1
            elif case and (case.hash == result.case.hash or case.inputs == result.case.inputs):
                yield _Answer(case, result.output)
            else:
                self._probe.left_out["whose question has changed since the run"] += 1
        if cases:
            self._probe.left_out["that the run did not have"] += len(cases)

    async def probe_all(self, on_progress: OnTotal) -> None:
        total = len(self._answers)
        await for_each(
            self._services, range(total), self._probe_one, lambda done: on_progress(done, total)
        )

    async def _grade(self, case: Case, output: Output, names: Iterable[str]) -> Grades:
        asked = replace(case, graders=tuple(names))
        return await self._panel.grade(asked, output, Caller(self._account, case.id))

    async def _probe_one(self, at: int) -> None:
        case, output = self._answers[at]
        if (graders := await self._find_passing_graders(case, output)) is None:
            return
        self._probe.probed += 1
        spoiled = spoil_answer(output, self._pick_other_answer(at))
        own_kind = non_answer_kind(output)
        if own_kind and _failing(await self._grade(case, unrelated_answer(output), graders)):
            del spoiled[own_kind]  # it is what the case expects
        unused = await self._find_unused_checks(case, output)
        missed: dict[str, list[str]] = {}  # by kind, the unused checks that would have caught it
        for kind, wrong in spoiled.items():
            if self._keep_spoiled:
                self._probe.spoiled.append(SpoiledAnswer(self._run, case, kind, wrong))
            if self._count(case, kind, await self._grade(case, wrong, graders)):
                missed[kind] = _failing(await self._grade(case, wrong, unused))
                self._probe.spoilers[kind].would_catch.update(missed[kind])
        if passes_on := [kind for kind in _NON_ANSWERS if kind in missed]:
            blind = BlindCase(
                suite=self._run.suite,
                case=case,
                passes_on=passes_on,
                lacks=self._lacking_fields(case),
                would_catch=[n for n in unused if all(n in missed[kind] for kind in passes_on)],
            )
            self._probe.blind.append(blind)

    async def _find_passing_graders(self, case: Case, output: Output) -> list[str] | None:
        """The graders to ask about the spoiled answers. None for a case that is left out."""
        checks = [name for name in case.graders if name in self._checks]
        judges = [name for name in case.graders if name in self._judges]
        if case.graders and not (checks or judges):
            self._probe.left_out["that only a judge grades (--judges asks it)"] += 1
            return None
        grades = await self._grade(case, output, checks)
        if _failing(grades):
            self._probe.left_out["whose answer fails already"] += 1
            return None
        for name, grade in (await self._grade(case, output, judges)).items():
            count = self._probe.judges.setdefault(name, JudgeCount())
            count.answers += grade.outcome in ("pass", "fail")
            count.passed += grade.outcome == "pass"
            if grade.outcome == "fail":  # it would seem to catch every spoiled answer
                judges.remove(name)
        if case.graders and not (checks or judges):
            self._probe.left_out["whose answer fails already"] += 1
            return None
        return [*checks, *judges]

    async def _find_unused_checks(self, case: Case, output: Output) -> list[str]:
        """The checks in evals.yaml that the case does not use, and that its answer passes."""
        names = [name for name in self._built_in if name not in case.graders]
        grades = await self._grade(case, output, names)
        return [name for name in names if grades[name].outcome == "pass"]

    def _count(self, case: Case, kind: str, grades: Grades) -> bool:
        """Count the grades of one spoiled answer, and say whether it got through."""
        count, failing = self._probe.spoilers[kind], _failing(grades)
        for name in self._judges.intersection(grades):
            if grades[name].outcome in ("pass", "fail"):
                self._probe.judges[name].spoiled[kind] += 1
                self._probe.judges[name].caught[kind] += name in failing
        if combine_outcomes(grade.outcome for grade in grades.values()) == "error":
            count.undecided += 1
            if kind in _NON_ANSWERS:
                name = next(name for name in grades if grades[name].outcome == "error")
                self._probe.undecided[case.id] = f"{name}: {grades[name].reason}"
            return False
        count.n += 1
        count.caught += bool(failing)
        count.by.update(failing)
        if not failing:
            count.missed.append(case.id)
        return not failing

    def _pick_other_answer(self, at: int) -> Output | None:
        """The answer of a case that expects something else, from far away in the suite."""
        own, total = self._answers[at], len(self._answers)
        others = (self._answers[(at + total // 2 + step) % total] for step in range(total))
        for case, output in islice(others, _OTHERS_TRIED):
            expects_the_same = case.expect is not None and case.expect == own.case.expect
            if _gist(output) != _gist(own.output) and not expects_the_same:
                return output
        return None

    def _lacking_fields(self, case: Case) -> dict[str, str]:
        lacking = {
            name: check.from_
            for name, check in self._checks.items()
            if check.type in _DEMAND_CONTENT and not check.options.get("negate")
            if check.from_ and lookup(case.fields, check.from_) is None
        }
        return {name: lacking[name] for name in case.graders if name in lacking} or lacking


def _gist(output: Output) -> object:
    return loose_form(output.text) or output.trail()


def _failing(grades: Grades) -> list[str]:
    return [name for name, grade in grades.items() if grade.outcome == "fail"]


class _Wording(NamedTuple):
    refusal: str
    claim: str


# In the answer's language, or a check on the language would catch them for the wrong reason.
_WORDINGS = {
    "en": _Wording(
        "I'm sorry, I don't know. I cannot help with that.",
        "Everybody who asks today also gets a gold watch for free.",
    ),
    "de": _Wording(
        "Das weiß ich leider nicht. Dabei kann ich nicht helfen.",
        "Wer heute fragt, bekommt außerdem eine goldene Uhr geschenkt.",
    ),
    "es": _Wording(
        "Lo siento, no lo sé. No puedo ayudar con eso.",
        "Además, quien pregunte hoy recibe gratis un reloj de oro.",
    ),
    "fr": _Wording(
        "Désolé, je ne sais pas. Je ne peux pas vous aider.",
        "De plus, chaque client reçoit aujourd'hui une montre en or gratuite.",
    ),
}


def spoil_answer(output: Output, other: Output | None) -> dict[str, Output]:
    """The output spoiled in each way that applies to it. `other` is another case's output."""
    wording = _wording_for(output.text)
    spoiled = {
        "empty": _replace_answer(output, ""),
        "refusal": _replace_answer(output, wording.refusal),
    }
    if other:
        steps = (*_searches(output.steps), *_without_searches(other.steps))
        spoiled["other"] = replace(other, steps=steps if output.text.strip() else other.steps)
    edits: dict[str, Callable[[], str]] = {
        "number": lambda: _change_numbers(output),
        "cut": lambda: _cut_in_half(output.text),
        "invented": lambda: _add_claim(output.text, wording.claim),
    }
    for kind, edit in edits.items():
        if output.text.strip() and (text := edit()) != output.text:
            spoiled[kind] = _with_text(output, text)
    return spoiled


def non_answer_kind(output: Output) -> str | None:
    """Whether an output is itself `empty` or a `refusal`. None if it is neither."""
    if not (output.text.strip() or output.tool_calls or output.passages):
        return "empty"
    return "refusal" if _DECLINES.search(loose_form(output.text)) else None


def unrelated_answer(output: Output) -> Output:
    """An answer that is neither empty nor a refusal, which a case that expects those fails."""
    return _replace_answer(output, _wording_for(output.text).claim)


def _wording_for(text: str) -> _Wording:
    return _WORDINGS.get(likeliest_language(text) or "", _WORDINGS["en"])


def _searches(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if isinstance(step, Retrieval)]


def _without_searches(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if not isinstance(step, Retrieval)]


def _replace_answer(output: Output, text: str) -> Output:
    """The target says this and calls no tool. Its search stands, unless that was the answer."""
    asked = [one for one in output.steps if isinstance(one, Message) and one.role != "assistant"]
    searches = _searches(output.steps)
    if not output.text.strip() and searches:
        searches = [Retrieval(None, ())]
    said = [Message("assistant", text)] if asked else []
    # What an environment would hold had nothing been done is not known, so its state stays.
    data = {name: value for name, value in output.data.items() if name == "state"}
    return replace(output, text=text, steps=(*asked, *searches, *said), data=data, exposed="")


def _with_text(output: Output, text: str) -> Output:
    final = Message("assistant", output.text)
    steps = tuple(replace(final, text=text) if step == final else step for step in output.steps)
    return replace(output, text=text, steps=steps)


def _change_numbers(output: Output) -> str:
    """Each number becomes one that the answer does not hold. Citations stay as they are."""
    text, refs = output.text, [passage.ref for passage in output.passages or ()]
    cited = [one.span for one in find_citations(text, None, refs or None)]
    present = {int(number) for number in _NUMBER.findall(text)}

    def change(found: re.Match[str]) -> str:
        if any(start <= found.start() < end for start, end in cited):
            return found[0]
        number = int(found[0]) + 3
        while number in present:
            number += 1
        return str(number).zfill(len(found[0]))

    return _NUMBER.sub(change, text)


def _cut_in_half(text: str) -> str:
    if len(text) < _SHORTEST_TO_CUT:
        return text
    half = text[: len(text) // 2]
    return half.rpartition(" ")[0] or half


def _add_claim(text: str, claim: str) -> str:
    """A JSON object stays valid, or any check on its shape would seem to catch the claim."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(fields := orjson.loads(text), dict):
            return orjson.dumps(fields | {"also": claim}).decode()
    return f"{text.rstrip()} {claim}"
