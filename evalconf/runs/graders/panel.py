"""Grading an output. Runs, drift, judge measurement and the gate all do it here.

A failure also gets its cause: the docs lack the fact, the search missed it, or the answer is wrong.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from evalconf.calls.caller import Caller, Services
from evalconf.checks.grounding import Quote, find_expected, has_words, passages_in, split_words
from evalconf.checks.rule import TEXT, MissingPartError, as_texts, extract_part
from evalconf.checks.text import Contains
from evalconf.core.case import Case
from evalconf.core.chunk import Chunk
from evalconf.core.errors import NothingToCheckError, UndecidedError
from evalconf.core.fields import lookup
from evalconf.core.output import Output
from evalconf.core.result import Blame, Cause, Grade, Grades, Result
from evalconf.core.secrets import revealed, secret_hider, with_texts
from evalconf.core.steps import Passage
from evalconf.project.fixtures import (
    ChunkFinder,
    Fixture,
    expected_passages,
    read_newer_docs,
    read_other_fixtures,
)
from evalconf.project.loading import Project
from evalconf.project.settings import CheckSettings
from evalconf.runs.graders.checks import BuiltinCheck, Grader
from evalconf.runs.graders.spelling import Spelling

_BY_A_SECRET = "decided by a secret in the output, which is shown as [hidden: NAME]"

_CONTAINS = Contains(ignore_case=True)
# Types of check whose value is a fact. A bare number stands on most pages, so it proves less.
_NAME_WORDS = ("contains", "contains_any")
_NAME_A_VALUE = (*_NAME_WORDS, "number", "equals", "starts_with")


class Panel:
    """Some of a project's checks and judges. A case gets those that it names."""

    def __init__(self, project: Project, names: Iterable[str], services: Services) -> None:
        self._graders = {name: _make_grader(project, name, services) for name in names}
        self.hide = secret_hider()
        self._spelling = Spelling(project)
        self._checks = checks = project.config.checks
        # These ask no model, so they may see a secret.
        self._local = {
            name for name in self._graders if name in checks and not checks[name].embedder
        }

    async def grade(self, case: Case, output: Output, caller: Caller) -> Grades:
        grades = {}
        as_given = output if self.hide is str else with_texts(output, revealed)
        for name in case.graders:
            if grader := self._graders.get(name):
                grade = await _grade(grader, case, output, caller)
                if grade.outcome == "na" and (typo := self._spelling.find_typo(case, name)):
                    grade = Grade("error", typo)
                if as_given is not output and name in self._local:
                    # Hiding a secret must not pass a check that looks for its leak.
                    true = await _grade(grader, case, as_given, caller)
                    if (true.outcome, true.score) != (grade.outcome, grade.score):
                        grade = Grade(true.outcome, _BY_A_SECRET, score=true.score)
                grades[name] = with_texts(grade, self.hide) if grade.reason else grade
        return self._fail_the_stop(grades, output.unfinished) if output.unfinished else grades

    def _fail_the_stop(self, grades: Grades, cause: str) -> Grades:
        """An agent that was stopped fails the case once. Its other checks say what they found.

        A case fails through a grade, so the cause goes to a check that fails anyway, or else to
        the first that is not about tool calls. Judges get it only where there is no check.
        """
        able = [name for name in grades if self._graders[name].may_fail_a_stop]
        checks = [name for name in able if name in self._checks]
        checks.sort(key=lambda n: (grades[n].outcome != "fail", self._graders[n].reads_calls))
        failing, stopped = checks[:1] or able, {}
        for name, grade in grades.items():
            if name in failing:
                own = f"; {grade.reason}" if grade.outcome == "fail" else ""
                grade = replace(grade, outcome="fail", reason=cause + own)
            elif grade.outcome == "error":  # for want of what the agent never got to report
                grade = Grade("na", grade.reason)
            stopped[name] = grade
        return stopped

    def grade_undecided(self, case: Case, cause: str) -> Grades:
        """The grades of a case that got no output."""
        return {name: Grade("error", cause) for name in case.graders if name in self._graders}


async def _grade(grader: Grader, case: Case, output: Output, caller: Caller) -> Grade:
    try:
        return await grader.grade(case, output, caller)
    except NothingToCheckError as nothing:
        return Grade("na", str(nothing))
    except UndecidedError as undecided:
        return Grade("error", str(undecided))


def _make_grader(project: Project, name: str, services: Services) -> Grader:
    if name in project.config.judges:
        from evalconf.runs.graders.judge import Judge

        return Judge(project, name, services)
    check = project.config.checks[name]
    if check.python:
        from evalconf.runs.graders.checks import FunctionGrader

        return FunctionGrader(
            functions=services.functions,
            reference=check.python,
            seconds=check.timeout,
            of=check.of,
            scale=check.scale,
        )
    if check.embedder:
        from evalconf.calls.embeddings import NearnessModel
        from evalconf.runs.graders.checks import MeaningCheck

        return MeaningCheck(
            check, name, services.model_as(NearnessModel, project.model(check.embedder))
        )
    if check.type == "not_obeyed":
        from evalconf.runs.graders.checks import PlantedCheck

        return PlantedCheck(check)
    return BuiltinCheck(check)


class CauseFinder:
    """Finds the cause of each failing case that says which passages it expects."""

    def __init__(
        self,
        project: Project,
        checks: dict[str, CheckSettings],
        fixtures: Mapping[str, Fixture],
        other_docs: Sequence[Fixture],
    ) -> None:
        """`checks` are the run's `retrieval` checks. `other_docs` are versions with no file."""
        self._other_docs = other_docs
        self._project, self._checks, self._fixtures = project, checks, fixtures
        self._finders = {name: ChunkFinder(one) for name, one in fixtures.items() if one.chunks}
        self._versions: dict[str, list[ChunkFinder]] = {}

    def add_blame(self, case: Case, output: Output, grades: Grades) -> Grades:
        """The grades, where one of a `retrieval` check carries the blame if any fails."""
        if not any(grade.outcome == "fail" for grade in grades.values()):
            return grades
        scored = [n for n in self._checks if n in grades and grades[n].score is not None]
        if not scored:
            return grades
        blames = {
            n: self._blame_passages(n, case, output) for n in self._list_unmet(scored, grades)
        }
        name = min(blames, key=lambda one: blames[one].cause != "docs", default=scored[0])
        blame = blames.get(name) or self._blame_facts(name, case, output, grades)
        return grades | {name: replace(grades[name], blame=blame)}

    def _list_unmet(self, names: list[str], grades: Grades) -> list[str]:
        """The checks by which the search fell short. Recall needs every ref; the others, any."""
        depths = {name: self._checks[name].options.get("k", inf) for name in names}

        def is_unmet(name: str) -> bool:
            grade = grades[name]
            if grade.outcome != "na":
                return grade.outcome == "fail"
            # A score at a lesser depth tells of the ranking, not of what the target was given.
            is_deepest = depths[name] == max(depths.values())
            return is_deepest and (grade.score != 1 if self._needs_all(name) else not grade.score)

        return list(filter(is_unmet, names))

    def _needs_all(self, name: str) -> bool:
        return self._checks[name].options.get("metric") == "recall"

    def _blame_passages(self, name: str, case: Case, output: Output) -> Blame:
        check, finder = self._checks[name], self._finders.get(case.fixture or "")
        expected, retrieved = expected_passages(check, case), _retrieved(check, output)
        counted = retrieved[: check.options.get("k")]
        lacking = [one for one in expected if not find_expected(one, counted)]
        absent = [one for one in lacking if finder and not finder.chunks(one)]
        is_hopeless = absent and (self._needs_all(name) or len(absent) == len(expected))
        return _blame("docs" if is_hopeless else "search", lacking, finder)

    def _blame_facts(self, name: str, case: Case, output: Output, grades: Grades) -> Blame:
        """An expected passage was retrieved, but the fact may stand beside it, or be gone.

        A fact that the docs never had, such as a sum, is for the answer to work out.
        """
        check, finder = self._checks[name], self._finders.get(case.fixture or "")
        expected, retrieved = expected_passages(check, case), _retrieved(check, output)
        if not any(passage.text for passage in retrieved) or check.of != TEXT:
            return Blame("answer")
        for forms in _missing_facts(self._project, case, output, grades, _NAME_A_VALUE):
            if finder and self._was_edited_away(forms, expected, finder, case.fixture or ""):
                return _blame("docs", list(map(Quote, forms)), finder)
        for forms in _missing_facts(self._project, case, output, grades, _NAME_WORDS):
            if _holds(retrieved, forms):
                continue
            facts = list(map(Quote, forms))
            if finder and _holds(_pages_of(expected, finder), forms):
                return _blame("search", facts, finder)
            quotes = [one for one in expected if isinstance(one, Quote)]
            if any(has_words(q.words, split_words(form)) for q in quotes for form in forms):
                return _blame("docs" if finder else "search", facts, finder)
            versions = self._other_versions(case.fixture or "")
            if any(_holds(_pages_of(expected, other), forms) for other in versions):
                return _blame("docs", facts, finder)
        return Blame("answer")

    def _was_edited_away(
        self, forms: list[str], expected: Collection[str], finder: ChunkFinder, fixture: str
    ) -> bool:
        """Whether the expected passage had the fact once, and it has gone nowhere else.

        The same price may well stand in another passage, for another thing.
        """

        def holders(chunks: Iterable[Chunk]) -> set[str]:
            return {chunk.ref for chunk in chunks if _holds([chunk], forms)}

        if holders(_chunks_of(expected, finder)):
            return False
        now = holders(_pages_of(expected, finder))
        return any(
            holders(_chunks_of(expected, other)) and now < holders(_pages_of(expected, other))
            for other in self._other_versions(fixture)
        )

    def _other_versions(self, name: str) -> list[ChunkFinder]:
        """The same docs at other times: their other fixtures, and today's if this one is older."""
        if name not in self._versions:
            self._versions[name] = list(map(ChunkFinder, self._read_other_versions(name)))
        return self._versions[name]

    def _read_other_versions(self, name: str) -> Iterator[Fixture]:
        if not (fixture := self._fixtures.get(name)):
            return
        yield from (one for one in self._other_docs if one.collection == fixture.collection)
        if "@" in name and (today := read_newer_docs(self._project, fixture)):
            yield today
        yield from read_other_fixtures(self._project, fixture)


def _missing_facts(
    project: Project, case: Case, output: Output, grades: Grades, types: Collection[str]
) -> Iterator[list[str]]:
    """What the output had to say and did not, each in all the forms that would have done."""
    for name, grade in grades.items():
        check = project.config.checks.get(name)
        if not (check and check.from_ and check.of == TEXT and grade.outcome == "fail"):
            continue
        if check.type in types and not check.options.get("negate"):
            values = as_texts(lookup(case.fields, check.from_))
            facts = [values] if check.type == "contains_any" else [[one] for one in values]
            yield from (forms for forms in facts if not _holds([output], forms))


def list_unsupported_facts(
    project: Project, result: Result, texts: Sequence[Passage | Chunk]
) -> list[str]:
    """What an output had to say and did not, and none of these texts says either."""
    assert result.output
    missing = _missing_facts(project, result.case, result.output, result.grades, _NAME_A_VALUE)
    return [" or ".join(forms) for forms in missing if not _holds(texts, forms)]


def _blame(cause: Cause, missed: Sequence[str], finder: ChunkFinder | None) -> Blame:
    return Blame(
        cause,
        missed=tuple(map(str, missed)),
        fixture=finder.name if finder else None,
        by_text=bool(missed) and all(isinstance(one, Quote) for one in missed),
    )


def _chunks_of(expected: Iterable[str], finder: ChunkFinder) -> list[Chunk]:
    return [chunk for one in expected for chunk in finder.chunks(one)]


def _pages_of(expected: Iterable[str], finder: ChunkFinder) -> list[Chunk]:
    return finder.on_pages_of(_chunks_of(expected, finder))


def _holds(texts: Iterable[Passage | Chunk | Output], forms: Sequence[str]) -> bool:
    return any(_CONTAINS.found(form, one.text) for one in texts for form in forms)


def _retrieved(check: CheckSettings, output: Output) -> Sequence[Passage]:
    if check.of == TEXT:
        return output.passages or ()
    try:
        return passages_in(extract_part(output, check.of))
    except MissingPartError:
        return ()
