"""The pages, in the order of their number keys. Each is imported when it is first opened."""

from importlib import import_module
from typing import NamedTuple

from textual.screen import Screen


class PageEntry(NamedTuple):
    title: str
    purpose: str
    module: str
    page: str

    def create(self) -> Screen[None]:
        page: Screen[None] = getattr(import_module(self.module, __package__), self.page)()
        return page


PAGES = {
    "triage": PageEntry("Triage", "Step through a run's failures", ".triage.page", "TriagePage"),
    "runs": PageEntry("Runs", "Every run, with its pass rate and cost", ".runs.page", "RunsPage"),
    "compare": PageEntry("Compare", "Two runs, case by case", ".compare.page", "ComparePage"),
    "promotions": PageEntry(
        "Promotions", "Gate, approve and roll back snapshots", ".promotions.page", "PromotionsPage"
    ),
    "label": PageEntry(
        "Label", "Label the drafts that measure a judge", ".label.page", "LabelPage"
    ),
    "traces": PageEntry("Traces", "Read production traces", ".traces.reading", "TracesPage"),
    "modes": PageEntry(
        "Modes", "Rename, merge and discard failure modes", ".traces.modes", "ModesPage"
    ),
    "disputes": PageEntry(
        "Disputes", "Settle labels on which people disagree", ".label.disputes", "DisputesPage"
    ),
}
