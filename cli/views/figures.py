"""Figures and outcomes, written the same way everywhere in the terminal."""

from rich.text import Text

from evalconf.common.text import money
from evalconf.models.usage import Usage

from ..console import styled

# A sign and a word go with each colour, so that no meaning rests on colour alone.
OUTCOME_LOOKS = {
    "pass": ("✓", "green"),
    "fail": ("✗", "red"),
    "error": ("!", "yellow"),
    "na": ("–", "dim"),
}
VERDICT_LOOKS = {"better": ("▲", "bold green"), "worse": ("▼", "bold red")}


def outcome_text(outcome: str) -> Text:
    sign, style = OUTCOME_LOOKS[outcome]
    return styled(f"{sign} {outcome}", style)


def verdict_text(verdict: str) -> Text:
    sign, style = VERDICT_LOOKS.get(verdict, ("", "dim"))
    return styled(f"{sign} {verdict}".strip(), style)


def calls_text(usage: Usage) -> str:
    calls = f"{usage.live:,} live, {usage.cached:,} cached, {usage.recorded:,} recorded"
    tokens = usage.tokens_in + usage.tokens_out
    spent = f"cost {money(usage.cost)}" if usage.live else "nothing spent"
    return " · ".join([calls, *[f"{tokens:,} tokens"] * bool(tokens), spent])
