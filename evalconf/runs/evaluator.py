"""Evaluating one case: the target's attempts at it, and their grades."""

import asyncio
from collections.abc import Callable, Iterable

from evalconf.calls.caller import Caller, Services
from evalconf.core.case import Case
from evalconf.core.errors import UndecidedError
from evalconf.core.result import Attempt, Result
from evalconf.core.secrets import with_texts
from evalconf.project.editing import apply_overrides
from evalconf.project.fixtures import retrieval_checks
from evalconf.project.loading import Project
from evalconf.runs.graders.panel import CauseFinder, Panel
from evalconf.runs.plan import Plan
from evalconf.runs.targets.base import Oracle, Target, TargetSetup
from evalconf.runs.targets.kinds import make_target
from evalconf.runs.targets.retrieval import WithPassages, check_fixture_reaches_target

Callers = Callable[[str, int], Caller]  # for a case's id and a repeat
_CUT_OFF = (
    "the reply was cut off at its token limit; raise max_tokens, or set allow_truncated on the "
    "target to grade it as far as it goes"
)


def make_target_setup(project: Project, plan: Plan, services: Services) -> TargetSetup:
    """What the plan's target is made from, with the run's overrides."""
    run, checks = plan.run, retrieval_checks(project, plan.run.pins.checks)
    oracle = Oracle(checks, plan.fixtures) if run.scope.oracle else None
    own = apply_overrides(project, run.target, run.scope.overrides)
    return TargetSetup(
        project=own,
        name=run.target,
        services=services,
        fixtures=plan.fixtures,
        pins=run.pins,
        oracle=oracle,
        snapshot=run.scope.snapshot,
        pictures=plan.dataset.pictures,
    )


class Evaluator:
    """A target and the graders of its outputs."""

    def __init__(
        self,
        target: Target,
        panel: Panel,
        cause_finder: CauseFinder | None = None,
        *,
        allow_truncated: bool = False,
    ) -> None:
        self._allow_truncated = allow_truncated
        self._target, self._panel, self._cause_finder = target, panel, cause_finder

    @classmethod
    def of(
        cls, project: Project, plan: Plan, services: Services, graders: Iterable[str]
    ) -> "Evaluator":
        setup = make_target_setup(project, plan, services)
        checks = retrieval_checks(project, plan.run.pins.checks)
        target = WithPassages(setup, make_target(setup))
        check_fixture_reaches_target(setup, plan)
        cause_finder = (
            CauseFinder(setup.project, checks, plan.fixtures, plan.other_docs) if checks else None
        )
        panel = Panel(project, graders, services)
        return cls(target, panel, cause_finder, allow_truncated=setup.settings.allow_truncated)

    async def evaluate(self, case: Case, callers: Callers, repeat: int = 1) -> Result:
        """The case's result, from `repeat` attempts that are made at once."""
        if repeat == 1:
            return Result.of(case, await self.attempt(case, callers(case.id, 0)))
        attempts = [
            asyncio.create_task(self.attempt(case, callers(case.id, n))) for n in range(repeat)
        ]
        try:
            return Result.of(case, *await asyncio.gather(*attempts))
        finally:
            for attempt in attempts:
                attempt.cancel()
            # Each gets to end its command and close its environment.
            await asyncio.wait(attempts)

    async def attempt(self, case: Case, caller: Caller) -> Attempt:
        """Run the target once, and grade its output."""
        try:
            output = with_texts(await self._target.run(case, caller), self._panel.hide)
        except UndecidedError as error:
            grades = self._panel.grade_undecided(case, str(error))
            return Attempt(
                output=None,
                grades=grades,
                failure=str(error),
                prompt=caller.prompt,
                cost=caller.cost,
                steps=error.steps,
            )
        if output.truncated and not self._allow_truncated:
            grades = self._panel.grade_undecided(case, _CUT_OFF)
            return Attempt(
                output=output,
                grades=grades,
                failure=_CUT_OFF,
                prompt=caller.prompt,
                cost=caller.cost,
            )
        grades = await self._panel.grade(case, output, caller)
        caller.finish()
        if self._cause_finder:
            grades = self._cause_finder.add_blame(case, output, grades)
        return Attempt(
            output=output, grades=grades, failure=None, prompt=caller.prompt, cost=caller.cost
        )
