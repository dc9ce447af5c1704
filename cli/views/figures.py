"""Figures and outcomes, written the same way everywhere in the terminal."""

from rich.text import Text

from evalconf.stats.proportions import Rate

from ..console import styled

# A sign and a word go with each colour, so that no meaning rests on colour alone.
OUTCOME_LOOKS = {
    "pass": ("✓", "green"),
    "fail": ("✗", "red"),
    "error": ("!", "yellow"),
    "na": ("–", "dim"),
}


def outcome_text(outcome: str) -> Text:
    sign, style = OUTCOME_LOOKS[outcome]
    return styled(f"{sign} {outcome}", style)


def rate_cells(rate: Rate) -> tuple[str, str, str]:
    """Count and denominator, the rate, and its interval."""
    if rate.value is None:
        return "0/0", "–", ""
    low, high = rate.interval
    return f"{rate.k:,}/{rate.n:,}", f"{rate.value:.1%}", f"[{low:.1%}, {high:.1%}]"
