"""From docs to a suite: drafting cases, reviewing them, and seeing which passages they reach."""

from evalconf.cases.coverage import Coverage, describe_coverage, measure_coverage
from evalconf.cases.drafting import (
    Decision,
    DraftedCase,
    DraftedCases,
    Drafting,
    DraftingEstimate,
    describe_drafting,
    describe_estimate,
    draft_cases,
    estimate_drafting,
    plan_drafting,
)

__all__ = [
    "Coverage",
    "Decision",
    "DraftedCase",
    "DraftedCases",
    "Drafting",
    "DraftingEstimate",
    "describe_coverage",
    "describe_drafting",
    "describe_estimate",
    "draft_cases",
    "estimate_drafting",
    "measure_coverage",
    "plan_drafting",
]
