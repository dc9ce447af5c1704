"""Judges: writing one, labelling its drafts, and measuring how often it is right."""

from evalconf.judges.drafts import (
    DrawnDrafts,
    RunName,
    add_drafts_from_run,
    add_spoiled_drafts,
    audit_run,
)
from evalconf.judges.findings import (
    Findings,
    LabellerAgreement,
    SliceGap,
    VersionComparison,
    compare_judge_versions,
    labeller_agreement,
    measure_agreement,
)
from evalconf.judges.labelling import (
    Workload,
    WrittenLabel,
    confirm_rewording,
    load_workload,
    overrule,
    refresh_workload,
    set_label,
    settle_dispute,
    stamp_labels,
    undo_label,
)
from evalconf.judges.measurement import measure_judge, shown_to_judge
from evalconf.judges.new import create_judge, usual_prompt
from evalconf.judges.piles import Split, pick_examples, split_drafts
from evalconf.judges.sheets import ExportedSheet, ImportedLabels, export_sheet, import_sheet
from evalconf.project.labels import PileShares

__all__ = [
    "DrawnDrafts",
    "ExportedSheet",
    "Findings",
    "ImportedLabels",
    "LabellerAgreement",
    "PileShares",
    "RunName",
    "SliceGap",
    "Split",
    "VersionComparison",
    "Workload",
    "WrittenLabel",
    "add_drafts_from_run",
    "add_spoiled_drafts",
    "audit_run",
    "compare_judge_versions",
    "confirm_rewording",
    "create_judge",
    "export_sheet",
    "import_sheet",
    "labeller_agreement",
    "load_workload",
    "measure_agreement",
    "measure_judge",
    "overrule",
    "pick_examples",
    "refresh_workload",
    "set_label",
    "settle_dispute",
    "shown_to_judge",
    "split_drafts",
    "stamp_labels",
    "undo_label",
    "usual_prompt",
]
