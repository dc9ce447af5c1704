"""Turning traces into cases, or into a judge's drafts."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from rapidfuzz import fuzz, process

from evalconf.core.case import RESERVED
from evalconf.core.errors import InputError, StateError, UndecidedError, notify
from evalconf.core.fields import Where, as_text, assign, lookup
from evalconf.core.files import append_lines, lines_of, read_text, shown_path, write_atomically
from evalconf.core.hashing import digest, short_hash
from evalconf.core.json_files import json_line, write_json
from evalconf.core.output import logged_case, read_logged_output
from evalconf.core.redaction import Redactor
from evalconf.core.text import loose_form
from evalconf.project.cases import (
    Dataset,
    apply_aliases,
    find_case_roots,
    fixed_part,
    list_expected_fields,
)
from evalconf.project.labels import add_drafts, read_drafts, writable_path
from evalconf.project.loading import Project
from evalconf.project.overlap import (
    FROM_TRACE,
    REQUEST_FIELDS,
    EvalCases,
    find_particulars,
    find_request_field,
    first_cases,
    situation_text,
)
from evalconf.runs.graders.judge import judge_applies
from evalconf.runs.probe import find_uncaught
from evalconf.store.database import Store
from evalconf.store.traces import Trace
from evalconf.traces import sampling
from evalconf.traces.importing import open_traces
from evalconf.traces.notes import Notebook, NoteEntry, NoteSubject
from evalconf.traces.sampling import apportion, find_traces, group_into_strata, require_trace
from evalconf.traces.trace import case_inputs, redacted

MODE_TAG = "mode:"

_NEAR_DUPLICATE = 85  # of 100, over sorted words
_COMPARED_CHARACTERS = 10_000
_ALL_COMPARED_UP_TO = 100  # texts
_PIECE_BYTES = 6
_PIECES = 32  # that stand for a text
_HOLDERS = 50  # of one piece. More than that have it because they share a template.
_CANDIDATES = 20


@dataclass
class ChosenTraces:
    """The traces that are to become cases, and those that were passed over."""

    traces: list[Trace] = field(default_factory=list)
    already: dict[str, str] = field(default_factory=dict)  # the case that a trace is
    similar: dict[str, str] = field(default_factory=dict)  # the trace or case that it resembles


def _find_incident_traces(
    notebook: Notebook, store: Store, modes: Sequence[str], where: Where
) -> list[Trace]:
    """The traces in which a reader found a fault, of any mode unless some are named."""
    wanted = {notebook.mode(name).name for name in modes}
    ids = {
        trace_id
        for trace_id, entry in notebook.traces().items()
        if (entry.mode in wanted if wanted else not entry.fine)
    }
    return [
        trace for trace in find_traces(store, where) if notebook.redactor.redact_id(trace.id) in ids
    ]


def _choose_incidents(
    project: Project, traces: Iterable[Trace], *, keep_similar: bool
) -> ChosenTraces:
    """One trace for each situation. Those that differ in a particular are two situations."""
    choice, cases = ChosenTraces(), EvalCases(project)
    asked = Lookalikes((about, about) for about in cases.situations)
    taken: dict[frozenset[tuple[str, str]], Lookalikes] = defaultdict(lambda: Lookalikes(()))
    for trace in _for_git(project, traces):
        about = situation_text(trace.data) or loose_form(trace.data["draft"])
        alike = taken[frozenset(find_particulars(trace.data).items())]
        if case := cases.find_same(trace.id, trace.data):
            choice.already[trace.id] = case
            alike.add(case, about)
            continue
        like_cases = cases.situations.get(asked.nearest(about) or "", [])
        if near := alike.nearest(about) or cases.find_agreeing(like_cases, trace.data):
            choice.similar[trace.id] = near
        if keep_similar or not near:
            alike.add(trace.id, about)
            choice.traces.append(trace)
    return choice


def _choose_ordinary(
    project: Project, store: Store, where: Where, size: int, by: str | None, seed: int
) -> ChosenTraces:
    """A random draw, in the proportions that a field has in all the traces."""
    choice, cases, chance = ChosenTraces(), EvalCases(project), random.Random(seed)
    strata = group_into_strata(find_traces(store, where), by)
    for value, share in apportion({v: len(ids) for v, ids in strata.items()}, size).items():
        full = len(choice.traces) + share
        for trace_id in chance.sample(sorted(strata[value]), len(strata[value])):
            if len(choice.traces) == full:
                break
            (trace,) = _for_git(project, [require_trace(store, trace_id)])
            if case := cases.find_same(trace.id, trace.data):
                choice.already[trace.id] = case
            else:
                choice.traces.append(trace)
    return choice


def _add_traces_as_drafts(
    project: Project, store: Store, judge: str, where: Where, size: int | None, seed: int
) -> dict[str, int]:
    """Add the traces that the judge applies to, and that are no eval cases, to its drafts."""
    settings, cases = project.config.judges[judge], EvalCases(project)
    suites = [suite for suite in project.config.suites.values() if judge in suite.judges]
    aliases = {alias: path for suite in suites for alias, path in suite.fields.items()}
    present = {draft.id for draft in read_drafts(project, judge)}
    counts = dict.fromkeys(("added", "present", "not_applicable", "eval_cases"), 0)
    ids = []
    redactor = Redactor(project.config.traces.redact)
    for stored in find_traces(store, where):
        trace = redacted(stored, redactor)
        if not present.isdisjoint((trace.id, stored.id)):
            counts["present"] += 1
        elif not judge_applies(
            settings,
            *logged_case(trace.id, trace.data["draft"], apply_aliases(trace.data, aliases)),
        ):
            counts["not_applicable"] += 1
        elif cases.find(trace.id, trace.data):
            counts["eval_cases"] += 1
        else:
            ids.append(stored.id)
    drawn = sorted(random.Random(seed).sample(ids, min(size or len(ids), len(ids))))
    traces = _for_git(project, (require_trace(store, one) for one in drawn))
    rows = (_as_draft(apply_aliases(trace.data, aliases)) for trace in traces)
    return counts | {"added": add_drafts(project, judge, rows)}


def _for_git(project: Project, traces: Iterable[Trace]) -> Iterator[Trace]:
    """Redacted, also where they were stored as they came."""
    redactor = Redactor(project.config.traces.redact)
    return (redacted(trace, redactor) for trace in traces)


def _as_draft(data: dict[str, Any]) -> dict[str, Any]:
    source = data.get("source") or lookup(data, "ticket.id") or data["id"]
    rest = {name: value for name, value in data.items() if name not in ("id", "sent", "source")}
    return {**rest, "draft_id": data["id"], "source": as_text(source)}


class TraceSelection(NamedTuple):
    """Which traces become cases: those named, ordinary traffic, or else the noted incidents."""

    where: Where
    ids: Sequence[str] = ()
    modes: Sequence[str] = ()
    keep_similar: bool = False
    ordinary: int | None = None
    by: str | None = None
    seed: int = 0

    @property
    def kind(self) -> str:
        return "ordinary" if self.ordinary else "incident"


@dataclass
class Additions:
    """All that writing some cases put on the disk, so that it can be taken back."""

    files: dict[Path, str] = field(default_factory=dict)  # the new ones, with their text
    lines: list[str] = field(default_factory=list)  # appended to a JSONL file

    def write_file(self, path: Path, content: Any) -> Path:
        """Write JSON under this name, or under a longer one if it is taken."""
        while path.exists():
            path = path.with_stem(f"{path.stem}-2")
        write_json(path, content)
        self.files[path] = read_text(path)
        return path


class WrittenCases(NamedTuple):
    """The cases that were made of traces, and where they went."""

    files: dict[str, Path]  # by the case's id
    destination: Path
    fixture: str | None
    choice: ChosenTraces
    renamed: dict[str, str]  # the traces' fields that the suite calls otherwise
    # The incidents whose faulty draft passes the checks. None where that could not be tried.
    uncaught: list[str] | None
    additions: Additions


def make_cases(
    project: Project,
    wanted: TraceSelection,
    suite: str | None,
    output: Path | None,
    fixture_of: Callable[[str | None], str | None],
) -> WrittenCases:
    """Write the chosen traces as cases. `fixture_of` gives the docs for a suite's new cases."""
    if suite or not output:
        suite = project.pick("suites", suite)
    destination = output.absolute() if output else _choose_destination(project, suite or "")
    notebook = Notebook(project)
    with open_traces(project) as store:
        choice = _choose(notebook, store, wanted)
    fixture = fixture_of(suite) if choice.traces else None
    names = _SuiteNames(project, suite)
    files, added = _write_cases(notebook, choice.traces, wanted.kind, names, destination, fixture)
    uncaught = None
    if suite and wanted.kind == "incident":
        uncaught = _find_uncaught_incidents(notebook, suite, choice.traces)
    return WrittenCases(
        files=files,
        destination=destination,
        fixture=fixture,
        choice=choice,
        renamed=names.renamed,
        uncaught=uncaught,
        additions=added,
    )


def undo_cases(written: WrittenCases) -> None:
    """Remove the cases that `make_cases` wrote. If one was edited since, all of them stay."""
    added, destination = written.additions, written.destination
    edited = [p for p, text in added.files.items() if p.exists() and read_text(p) != text]
    lines = lines_of(destination) if added.lines else []
    if not set(added.lines) <= set(lines):
        edited.append(destination)
    if edited:
        raise StateError(
            f"the new case in {shown_path(edited[0])} was edited since, so it stays",
            hint="delete it there if you do not want it",
            code="STALE",
        )
    if added.lines:
        write_atomically(destination, [line for line in lines if line not in added.lines])
    for path in added.files:
        path.unlink(missing_ok=True)


def _choose(notebook: Notebook, store: Store, wanted: TraceSelection) -> ChosenTraces:
    project, where = notebook.project, wanted.where
    if wanted.ordinary:
        return _choose_ordinary(project, store, where, wanted.ordinary, wanted.by, wanted.seed)
    named = [sampling.require_trace(store, trace_id) for trace_id in dict.fromkeys(wanted.ids)]
    if not (traces := named or _find_incident_traces(notebook, store, wanted.modes, where)):
        raise InputError(
            "none of these traces has a note about a fault",
            hint="note some with `evalconf traces note`, name traces, or pass --ordinary N",
            code="NOTHING_SELECTED",
        )
    return _choose_incidents(project, traces, keep_similar=wanted.keep_similar or bool(named))


def make_drafts(
    project: Project, judge: str, where: Where, size: int | None, seed: int
) -> tuple[dict[str, int], Path]:
    """Add traces to a judge's drafts. Gives the counts, and the file that they went to."""
    with open_traces(project) as store:
        counts = _add_traces_as_drafts(project, store, judge, where, size, seed)
    return counts, writable_path(project, judge, "drafts")


def _choose_destination(project: Project, suite: str) -> Path:
    """The folder or JSONL file that takes a suite's new cases."""
    for pattern in project.config.suites[suite].cases:
        base = fixed_part(project, pattern)
        if base.is_dir() and (base == project.root / pattern or pattern.endswith(("*", "*.json"))):
            return base
        if base == project.root / pattern and base.suffix in ("", ".jsonl"):
            return base
    raise InputError(
        f"{project.place('suites', suite, 'cases')}: names neither a folder nor a .jsonl file",
        hint="add one to it, or pass --output",
    )


class _SuiteNames:
    """Gives a trace's input the names under which the suite's target looks for it."""

    def __init__(self, project: Project, suite: str | None) -> None:
        self.suite = suite
        self.renamed: dict[str, str] = {}
        cases = first_cases(project, suite) if suite else []
        cases = [case for case in cases if not case.id.startswith(FROM_TRACE)] or cases
        self._fields = {field for case in cases for field in case.inputs}
        self._request = find_request_field(project, cases)
        if suite and not cases:  # then its prompts tell
            self._fields = set(list_expected_fields(project, suite)).difference(RESERVED)
            self._request = next((one for one in REQUEST_FIELDS if one in self._fields), None)

    def rename_fields(self, case: dict[str, Any]) -> None:
        if isinstance(given := case.get("input"), dict) and "input" not in self._fields:
            for name in sorted(self._fields.intersection(given).difference(case)):
                case[name] = given.pop(name)
                self.renamed[f"input.{name}"] = name
        if not self._request or lookup(case, self._request) is not None:
            return
        for name in REQUEST_FIELDS:
            if isinstance(case.get(name), str) and name not in self._fields:
                assign(case, self._request, case.pop(name))
                self.renamed[name] = self._request
                return


def _find_uncaught_incidents(
    notebook: Notebook, suite: str, traces: Sequence[Trace]
) -> list[str] | None:
    """The new cases that pass with the very draft in which a fault was noted."""
    drafts = {
        FROM_TRACE + trace.id: trace.data["draft"]
        for trace in traces
        if (entry := notebook.entry(NoteSubject(trace.id))).read and not entry.fine
    }
    if not drafts:
        return None
    try:
        cases = [case for case in Dataset(notebook.project, suite) if case.id in drafts]
        faulty = [(case, read_logged_output(drafts[case.id], case.fields)) for case in cases]
        return find_uncaught(notebook.project, faulty) if faulty else None
    except (InputError, UndecidedError) as error:  # the cases are written all the same
        notify(f"the new cases were not tried on their faulty drafts: {error}")
        return None


def _write_cases(
    notebook: Notebook,
    traces: Sequence[Trace],
    kind: str,
    names: _SuiteNames,
    destination: Path,
    fixture: str | None,
) -> tuple[dict[str, Path], Additions]:
    """Write traces as cases, and give each case's file. No file is overwritten."""
    project, written, added = notebook.project, {}, Additions()
    unmeasured = {mode.name for mode in notebook.modes() if mode.status(project) == "unmeasured"}
    for trace in traces:
        case = _make_case(trace, notebook.entry(NoteSubject(trace.id)), unmeasured, kind, fixture)
        if "note" in case:
            case["note"] = notebook.redactor.redact(case["note"])
        if names.suite:
            names.rename_fields(case)
            _move_to_files(project, names.suite, case, added)
        if destination.suffix == ".jsonl":
            added.lines.append(json_line(case))
            written[case["id"]] = destination
        else:
            written[case["id"]] = added.write_file(destination / _file_name(case["id"]), case)
    if added.lines:
        append_lines(destination, added.lines)
    return written, added


def _make_case(
    trace: Trace, entry: NoteEntry, unmeasured: set[str], kind: str, fixture: str | None
) -> dict[str, Any]:
    origin = [f"trace {trace.id}", trace.data.get("source"), (trace.created or "")[:10]]
    inputs = case_inputs(trace)
    reserved = {
        "id": FROM_TRACE + trace.id,
        "source": ", ".join(as_text(part) for part in origin if part),
        "fixture": fixture,
        "tags": [kind, *([MODE_TAG + re.sub(r"[,;|]", " ", entry.mode)] if entry.mode else [])],
        "note": " / ".join(entry.faults),
        "unmeasured": [entry.mode] if entry.mode in unmeasured else None,
        # Under `expect`, so that a target over HTTP is not sent the answer.
        "expect": {"sent": inputs.pop("sent")} if "sent" in inputs else None,
    }
    return {field: value for field, value in reserved.items() if value} | inputs


def _move_to_files(project: Project, suite: str, case: dict[str, Any], added: Additions) -> None:
    """The suite expects a path in each of its `files` fields."""
    root = find_case_roots(project, suite)[0]
    for name in project.config.suites[suite].files:
        if content := lookup(case, name):
            path = added.write_file(root / f"{name}s" / _file_name(case["id"]), content)
            assign(case, name, path.relative_to(root).as_posix())


def _file_name(case_id: str) -> str:
    """An id may hold anything, a path included."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", case_id)[:80]
    return f"{plain}.json" if plain == case_id else f"{plain}-{short_hash(digest(case_id))}.json"


class Lookalikes:
    """An index that finds a text's near-duplicate without comparing it with all others.

    Nearly equal texts share most of their pieces, and so most of those that hash lowest. Only the
    texts that share the most of these are compared.
    """

    def __init__(self, texts: Iterable[tuple[str, str]]) -> None:
        self._texts: dict[str, str] = {}
        self._holders: dict[int, list[str]] = defaultdict(list)
        for label, text in texts:
            self.add(label, text)

    def add(self, label: str, text: str) -> None:
        self._texts[label] = words = _sorted_words(text)
        for piece in _pieces(words):
            if len(holders := self._holders[piece]) < _HOLDERS:
                holders.append(label)

    def nearest(self, text: str) -> str | None:
        """The label of the most similar text, if that is nearly equal."""
        words, candidates = _sorted_words(text), self._texts
        if len(candidates) > _ALL_COMPARED_UP_TO:
            shared = Counter(
                one for piece in _pieces(words) for one in self._holders.get(piece, ())
            )
            candidates = {one: self._texts[one] for one, _ in shared.most_common(_CANDIDATES)}
        near = process.extractOne(
            words, candidates, scorer=fuzz.ratio, score_cutoff=_NEAR_DUPLICATE
        )
        return near[2] if near else None


def _sorted_words(text: str) -> str:
    return " ".join(sorted(text[:_COMPARED_CHARACTERS].split()))


def _pieces(words: str) -> list[int]:
    data = words.encode()
    starts = range(max(1, len(data) - _PIECE_BYTES + 1))
    return sorted({crc32(data[at : at + _PIECE_BYTES]) for at in starts})[:_PIECES]
