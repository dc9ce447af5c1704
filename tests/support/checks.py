"""Grading outputs with one check: through the command, or by its grader alone."""

import asyncio

from evalconf.core.case import Case
from evalconf.core.errors import NothingToCheckError, UndecidedError
from evalconf.core.output import Output
from evalconf.core.result import Grade
from evalconf.project.settings import CheckSettings
from evalconf.runs.graders.checks import BuiltinCheck


def graded(evals, check, cases):
    """Each case's grade, in order."""
    evals.setup(cases, checks={"c": check}, lock=False).run("--unlocked", code=None)
    found = evals.cases()
    return [found[f"c{n}"]["results"]["c"] for n in range(len(cases))]


def outcomes(evals, check, cases):
    return [grade["outcome"] for grade in graded(evals, check, cases)]


def grade_by(grader, output, case, caller=None):
    output = Output(output) if isinstance(output, str) else output
    try:
        return asyncio.run(grader.grade(case, output, caller))
    except NothingToCheckError as nothing:
        return Grade("na", str(nothing))
    except UndecidedError as undecided:
        return Grade("error", str(undecided))


def grade_alone(check, output, **fields):
    """A built-in check's grade of a text or an Output. It takes a hundredth of a command's time."""
    grader = BuiltinCheck(CheckSettings.model_validate(check))
    return grade_by(grader, output, Case.of("c", fields))


def said(grade):
    """The reason of a failure, or else the outcome."""
    return grade.reason if grade.outcome == "fail" else grade.outcome
