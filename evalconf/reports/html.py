"""Blocks as one HTML page that needs nothing else. A run's page also has all its cases."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from itertools import chain, islice
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup
from msgspec import Struct

from evalconf.core.blocks import (
    SIGNS,
    Block,
    CaseSection,
    classify_diff_line,
    join_phrases,
    split_phrases,
)
from evalconf.core.case import gist_of
from evalconf.core.json_files import json_page
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.core.text import printable
from evalconf.core.transcript import find_divergence
from evalconf.project.loading import Project
from evalconf.reports.case import CaseSections, describe_question
from evalconf.reports.ranking import describe_ranking, plot_of
from evalconf.reports.run import Slices, cause_of, find_first_reason, standing_word
from evalconf.reports.summary import describe_report
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.compare.ranking import Ranking
from evalconf.store.results import Results

MOST_CASES = 2000  # a browser is slow with more
_CASES_ON_TOP = 3  # of each kind. The list below them has the rest.
_MOST_ROWS = 200


class _Case(Struct, frozen=True, kw_only=True):
    """An entry of the page's list of cases, which opens to show the case in full."""

    id: str
    outcome: str
    question: str
    reason: str
    tags: list[str]  # the filter goes by these, and by the checks that `failed`
    failed: list[str]
    parting: str  # where the steps of the two runs first differ
    above: list[CaseSection]
    sides: dict[str, list[CaseSection]]  # by title
    below: list[CaseSection]


def render_page(title: str, blocks: Iterable[Block]) -> str:
    """Render any report as a page."""
    return _fill("page.html", title=title, blocks=list(blocks))


def render_html(
    project: Project,
    results: Results,
    comparison: Comparison | None = None,
    rankings: Sequence[Ranking] = (),
    slices: Slices | None = None,
    *,
    ranking_leads: bool = False,
) -> str:
    """A run's page: its report, and a list of its cases that can be filtered.

    The rankings are folded under the report, unless they are what the page is for.
    """
    run = results.run
    blocks = describe_report(
        results,
        comparison,
        slices,
        most_cases=_CASES_ON_TOP,
        most_rows=_MOST_ROWS,
        fold_known=False,
    )
    return _fill(
        "run.html",
        script=_asset("page.js"),
        title=f"{run.pins.dataset} · {run.target}",
        blocks=blocks,
        rankings=[(describe_ranking(project, one), plot_of(one)) for one in rankings],
        ranking_leads=ranking_leads,
        run=run,
        is_compared=comparison is not None,
        cases=list(_list_cases(CaseSections(project), results, comparison)),
    )


@cache
def _make_environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
    )
    environment.globals.update(
        signs=SIGNS,
        kind_of=lambda block: type(block).__name__,
        split_phrases=split_phrases,
        join_phrases=join_phrases,
        classify_diff_line=classify_diff_line,
        json_page=json_page,
    )
    return environment


def _fill(template: str, script: str = "", **values: Any) -> str:
    page = _make_environment().get_template(template)
    return page.render(
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        **values,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _printable(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _list_cases(
    sections: CaseSections, results: Results, comparison: Comparison | None
) -> Iterator[_Case]:
    """The cases that changed, then the most urgent."""
    changes: dict[str, str] = {}
    if comparison:
        changes |= dict.fromkeys([*comparison.broken, *comparison.also_broken], "broke")
        changes |= dict.fromkeys(comparison.fixed, "fixed")
    others = results.ids(order="standing", limit=MOST_CASES)
    for case_id in islice(dict.fromkeys(chain(changes, others)), MOST_CASES):
        if now := results.get(case_id):
            earlier = None
            if comparison and (before := results.of_run(comparison.before).get(case_id)):
                earlier = comparison.before, before
            yield _describe_case(sections, results.run, now, earlier, changes.get(case_id, ""))


def _describe_case(
    sections: CaseSections, run: Run, now: Result, earlier: tuple[Run, Result] | None, change: str
) -> _Case:
    parting = find_divergence(earlier[1], now) if earlier else None
    old_step, new_step = (entry.number if entry else 0 for entry in parting or (None, None))
    sides = {"Before": sections.describe_outcome(*earlier, old_step)} if earlier else {}
    sides["After" if earlier else ""] = sections.describe_outcome(run, now, new_step)
    tags = [change, standing_word(now), cause_of(now.grades), "flaky" if now.flaky else ""]
    return _Case(
        id=now.case.id,
        outcome=now.outcome,
        question=gist_of(now.case),
        reason=find_first_reason(now),
        tags=list(dict.fromkeys(filter(None, tags))),
        failed=[name for name, grade in now.grades.items() if grade.outcome == "fail"],
        parting=str(parting) if parting else "",
        above=describe_question(now),
        sides=sides,
        below=sections.describe_inputs(now),
    )
