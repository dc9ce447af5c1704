"""A judge's standing, beside its figures in a run."""

from rich.text import Text

from evalconf.store.runs import Run

from ..console import styled


def trust_lines(run: Run, judge: str) -> list[Text]:
    """What stands under a run's table about one judge."""
    return [styled(f"{judge} is {run.trust[judge]['status']}", "dim")]
