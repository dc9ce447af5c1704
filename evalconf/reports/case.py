"""One case in full, as sections, which `show --case`, the TUI and the HTML page each lay out."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import orjson

from evalconf.checks.grounding import Citation, Quote, find_citations
from evalconf.core.blocks import SIGNS, CaseFields, CaseSection, Lines, Phrase, Steps, Tone
from evalconf.core.case import gist_of
from evalconf.core.errors import EvalconfError
from evalconf.core.fields import as_text, leaves
from evalconf.core.json_files import json_page
from evalconf.core.result import WORST_FIRST, Grade, Grades, Result, blame_of
from evalconf.core.run import Run
from evalconf.core.steps import Passage, Step
from evalconf.core.text import Span, excerpt, money, plural
from evalconf.core.transcript import abridge_inputs, has_conversation, list_step_entries
from evalconf.project.fixtures import ChunkFinder, load_fixture
from evalconf.project.loading import Project
from evalconf.reports.run import describe_cause, missing_output, with_score

_QUESTION_LENGTH = 300
_ATTEMPT_LENGTH = 100
_CHUNKS_SHOWN = 5  # of one ref, which may be a whole document
_ORIGINS = {"cached": "from the cache", "recorded": "from the recording"}

_ANSWER_TONES: tuple[Tone, ...] = ("plain", "accent", "offending")
_SAME_TONE = re.compile(rb"\x00+|\x01+|\x02+")


class CaseSections:
    """Describes a project's cases, and leaves out sections that would be empty.

    It reads each fixture once, to show the passages that a search missed.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._pattern = next(iter(project.config.citation_patterns), None)
        self._finders: dict[str, ChunkFinder | None] = {}

    def describe(self, run: Run, result: Result) -> list[CaseSection]:
        """Describe what was asked, what came of it, and what the target had to go on."""
        return [
            *describe_question(result),
            *self.describe_outcome(run, result),
            *self.describe_inputs(result),
        ]

    def describe_outcome(self, run: Run, result: Result, parts_at: int = 0) -> list[CaseSection]:
        """Describe the steps, the answer and the grades.

        `parts_at` is the number of the step at which another run went another way.
        """
        output = result.output
        if output:
            spans = [g.span for g in result.grades.values() if g.outcome == "fail" and g.span]
            answer = mark_answer(output.text, spans, self._pattern)
        else:
            answer = [] if result.failure else [Phrase(missing_output(result), "muted")]
        worst = "of the worst attempt" if len(result.attempts) > 1 else ""
        steps = describe_steps(result.steps, result.grades, parts_at)
        reasoning = _as_lines(output.reasoning if output else None, "muted")
        return _drop_empty(
            CaseSection("conversation", "Conversation", steps, remark=worst),
            CaseSection("reasoning", "Reasoning", reasoning, remark="not graded", is_aside=True),
            CaseSection("output", "Answer", Lines(answer), remark=_describe_call(result)),
            CaseSection("error", "Error", _as_lines(result.failure, "error")),
            CaseSection("checks", "Checks", _describe_checks(run, result)),
            CaseSection("attempts", "Attempts", _list_attempts(result)),
        )

    def describe_inputs(self, result: Result) -> list[CaseSection]:
        """Describe the case's note and fields, and the passages that were missed or found."""
        case = result.case
        retrieved = (result.output and result.output.passages) or ()
        cited = find_cited(result.text or "", retrieved, self._pattern)
        fields = abridge_inputs(
            orjson.loads(case.json) if case.json else case.fields, result.output
        )
        return _drop_empty(
            CaseSection("note", "Note", _as_lines(as_text(case.about.get("note") or ""))),
            CaseSection(
                "missed", "Missed by the search", list_passages(self._list_missed(result.grades))
            ),
            CaseSection("retrieved", "Retrieved", list_passages(retrieved, cited), is_aside=True),
            CaseSection("input", "Input", CaseFields(fields), is_aside=True),
        )

    def _list_missed(self, grades: Grades) -> list[Passage]:
        """A passage that has no text to show says why."""
        if not (blame := blame_of(grades)) or not blame.missed:
            return []
        if not (finder := self._finder(blame.fixture) if blame.fixture else None):
            lack = f"no fixture {blame.fixture}" if blame.fixture else "the case has no fixture"
            return [Passage(ref, f"({lack} to show it from)") for ref in blame.missed]
        found = []
        for ref in blame.missed:
            chunks = finder.chunks(Quote(ref) if blame.by_text else ref)
            found += [Passage(chunk.ref, chunk.text) for chunk in chunks[:_CHUNKS_SHOWN]]
            if not chunks:
                found.append(Passage(ref, f"(not in {blame.fixture})"))
            elif more := chunks[_CHUNKS_SHOWN:]:
                found.append(Passage(ref, f"(and {plural(len(more), 'more passage')})"))
        return found

    def _finder(self, fixture: str) -> ChunkFinder | None:
        if fixture not in self._finders:
            try:
                self._finders[fixture] = ChunkFinder(load_fixture(self._project, fixture))
            except EvalconfError:  # it was deleted, or is a snapshot that the gate ran on
                self._finders[fixture] = None
        return self._finders[fixture]


def _drop_empty(*sections: CaseSection) -> list[CaseSection]:
    return [section for section in sections if not section.is_empty]


def _as_lines(text: str | None, tone: Tone = "plain") -> Lines:
    return Lines([Phrase(text, tone)] if text else [])


def _join_lines(lines: Iterable[Sequence[Phrase]], gap: str = "\n") -> Lines:
    return Lines([phrase for line in lines for phrase in (Phrase(gap), *line)][1:])


def describe_question(result: Result) -> list[CaseSection]:
    """Describe what was asked. Where that is a subject line, the body that goes with it follows."""
    gist = gist_of(result.case, _QUESTION_LENGTH)
    if not gist or gist == excerpt(result.text or "", _QUESTION_LENGTH):
        return []  # the case holds at most a logged answer
    values, asked = dict(leaves(result.case.inputs)), [Phrase(gist)]
    for path, value in values.items():
        if path.endswith("subject") and value == gist:
            body = as_text(values.get(f"{path.removesuffix('subject')}body", ""))
            asked = [Phrase(gist, "strong"), Phrase(f"  {excerpt(body, _QUESTION_LENGTH)}")]
            break
    return [CaseSection("question", "Question", Lines(asked))]


def describe_steps(steps: Sequence[Step], grades: Grades | None = None, parts_at: int = 0) -> Steps:
    """Describe a conversation. It is empty if the steps hold neither a message nor a call."""
    return Steps(list_step_entries(steps, grades) if has_conversation(steps) else [], parts_at)


def mark_answer(
    text: str, offending: Iterable[Span] = (), pattern: str | None = None
) -> list[Phrase]:
    """Split an answer into phrases that mark its citations, and what a check objects to."""
    if not text:
        return [Phrase("(empty)", "muted")]
    tones = bytearray(len(text))  # for each character, its place in _ANSWER_TONES
    cited = (citation.span for citation in _find_citations(text, pattern))
    for tone, spans in ((b"\x01", cited), (b"\x02", offending)):
        for start, end in spans:
            tones[start:end] = tone * len(tones[start:end])
    for line_end in re.finditer("\r\n", text):  # half of one would show as a control character
        tones[line_end.start()] = tones[line_end.start() + 1]
    stretches = (one.span() for one in _SAME_TONE.finditer(tones))
    return [Phrase(text[start:end], _ANSWER_TONES[tones[start]]) for start, end in stretches]


def find_cited(text: str, retrieved: Sequence[Passage], pattern: str | None = None) -> set[str]:
    """Find the refs that a text cites, of those that were retrieved."""
    refs = [passage.ref for passage in retrieved]
    return {citation.ref for citation in _find_citations(text, pattern, refs)} if refs else set()


def _find_citations(
    text: str, pattern: str | None, refs: Sequence[str] | None = None
) -> list[Citation]:
    try:
        return find_citations(text, pattern, refs)
    except TimeoutError:  # the check with that pattern says so, and the case must still show
        return []


def _describe_call(result: Result) -> str:
    origin = _ORIGINS.get(result.output.usage.origin or "") if result.output else ""
    latency = "" if result.latency is None else f"{result.latency:.2f} s"
    cost = f"cost {money(result.cost)}" if result.cost else ""
    return " · ".join(filter(None, ["cut off" if result.truncated else "", origin, latency, cost]))


def _describe_checks(run: Run, result: Result) -> Lines:
    titles = {name: f"{name} (judge, {trust.word})" for name, trust in run.trust.items()}
    for name in result.known:
        titles[name] = f"{titles.get(name, name)} (known)"
    grades = list_grades(result.grades, titles)
    if cause := describe_cause(result):
        return _join_lines([grades.phrases, [Phrase("cause  ", "muted"), Phrase(cause)]])
    return grades


def list_grades(grades: Mapping[str, Grade], titles: Mapping[str, str] | None = None) -> Lines:
    """List what each check and judge said, the worst first."""
    width = max((len(grade.outcome) for grade in grades.values()), default=0)
    lines = []
    for name, grade in sorted(grades.items(), key=lambda item: WORST_FIRST.index(item[1].outcome)):
        is_bad = grade.outcome in ("fail", "error")
        line = [
            Phrase(f"{SIGNS[grade.outcome]} {grade.outcome:{width}}  ", grade.outcome),
            Phrase((titles or {}).get(name, name), "strong" if is_bad else "plain"),
        ]
        if reason := with_score(grade):
            line += [Phrase("  "), Phrase(reason, "plain" if is_bad else "muted")]
        lines.append(line)
        if grade.quote:
            lines.append([Phrase("  quote  ", "muted"), Phrase(grade.quote)])
    return _join_lines(lines)


def _list_attempts(result: Result) -> Lines:
    attempts = result.attempts if len(result.attempts) > 1 else ()
    return _join_lines(
        [
            Phrase(f"{number}  "),
            Phrase(f"{one.outcome:5}  ", one.outcome),
            Phrase(excerpt(one.output.text if one.output else "", _ATTEMPT_LENGTH)),
        ]
        for number, one in enumerate(attempts, 1)
    )


def list_passages(passages: Iterable[Passage], cited: Collection[str] = ()) -> Lines:
    """List passages under their refs, with a mark on those that were cited."""
    listed = (
        [
            Phrase(one.ref, "accent"),
            *([Phrase("  ← cited", "muted")] if one.ref in cited else []),
            Phrase(f"\n{one.text}"),
        ]
        for one in passages
    )
    return _join_lines(listed, "\n\n")


def describe_prompt(result: Result) -> list[CaseSection]:
    """Describe the prompt that was sent, if there was one."""
    text = prompt_text(result) if result.worst.prompt else ""
    return _drop_empty(CaseSection("prompt", "Prompt", _as_lines(text), is_aside=True))


def prompt_text(result: Result) -> str:
    """The prompt that was sent, message by message."""
    prompt = orjson.loads(result.worst.prompt or b"null")
    if not isinstance(prompt, list) or not all(isinstance(m, dict) and "role" in m for m in prompt):
        return json_page(prompt)
    return "\n".join(f"--- {m['role']}\n{as_text(m.get('content'))}" for m in prompt)
