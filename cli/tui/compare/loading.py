"""Reading two runs, and the votes on them, away from the screen's thread."""

from typing import NamedTuple

from evalconf.app.archive import Archive, browsing
from evalconf.comparison.preferences import Preferences
from evalconf.comparison.values import Comparison
from evalconf.config.project import Project


class Loaded(NamedTuple):
    comparison: Comparison
    changed: list[tuple[str, str]]  # each case's id, and how it changed
    shuffled: list[str]  # the cases whose outputs differ
    preferences: Preferences


def load_pair(project: Project, pair: tuple[str, str]) -> Loaded:
    with Archive(project) as archive:
        found = archive.compare(pair, common=True)
        results = archive.results(found.after)
        differing = browsing.cases_with_other_output(results, found.before)
        other_calls = browsing.cases_with_other_calls(results, found.before)
        preferences = archive.preferences(found)
    changed: dict[str, str] = {}
    kinds = {
        "broke": found.broken,
        "broke more": found.also_broken,
        "fixed": found.fixed,
        "other path": other_calls,
        "reworded": differing,
    }
    for kind, ids in kinds.items():
        changed |= {case_id: kind for case_id in ids if case_id not in changed}
    return Loaded(found, list(changed.items()), sorted(differing, key=preferences.lot), preferences)
