"""The use cases on a collection, with what they give. Each opens and closes the collection."""

from evalconf.gate.decisions import approve, reject, rollback
from evalconf.gate.diffing import SnapshotDiff, diff_snapshots
from evalconf.gate.freezing import freeze
from evalconf.gate.overview import Candidate, Overview, candidate, overview
from evalconf.gate.promotion import PromoteOptions, promote
from evalconf.gate.report import (
    Answers,
    BrokenCase,
    GateReport,
    QuestionHits,
    Sanity,
    SearchComparison,
    Stage,
    StageName,
)
from evalconf.gate.results import Ending, Promotion
from evalconf.gate.searching import Found, search
from evalconf.gate.snapshots import Created, create_snapshot, drop_snapshot
from evalconf.store.history import Action, Event
from evalconf.store.snapshots import Snapshot, SnapshotStatus
from evalconf.store.sources import SourceFigures

__all__ = [
    "Action", "Answers", "BrokenCase", "Candidate", "Created", "Ending", "Event", "Found",
    "GateReport", "Overview", "PromoteOptions", "Promotion", "QuestionHits", "Sanity",
    "SearchComparison", "Snapshot", "SnapshotDiff", "SnapshotStatus", "SourceFigures", "Stage",
    "StageName", "approve", "candidate", "create_snapshot", "diff_snapshots", "drop_snapshot",
    "freeze", "overview", "promote", "reject", "rollback", "search",
]  # fmt: skip
