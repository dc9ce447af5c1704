"""From docs to a suite: drafting cases, reviewing them, and seeing which passages they reach."""

from evalconf.cases.coverage import describe_coverage, measure_coverage
from evalconf.cases.drafted import CaseReview, DraftedCase, DraftedCases
from evalconf.cases.drafting import (
    describe_drafting,
    describe_estimate,
    draft_cases,
    estimate_drafting,
    plan_drafting,
)
from evalconf.cases.requoting import describe_requoting, requote_cases

__all__ = [
    "CaseReview",
    "DraftedCase",
    "DraftedCases",
    "describe_coverage",
    "describe_drafting",
    "describe_estimate",
    "describe_requoting",
    "draft_cases",
    "estimate_drafting",
    "measure_coverage",
    "plan_drafting",
    "requote_cases",
]
