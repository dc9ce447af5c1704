"""How far a judge may be believed."""

from collections.abc import Mapping
from typing import Any

from evalconf.config.project import Project


def current_trust(project: Project, judge: str) -> dict[str, Any]:
    """JSON that a run keeps. Its `status` is trusted, untrusted or unmeasured."""
    return {"status": "unmeasured"}


def may_block(trust: Mapping[str, Any], case: Mapping[str, Any]) -> bool:
    """Whether, in a blocking tier, this judge's failure of this case blocks."""
    return bool(trust["status"] == "trusted")
