"""A conversation, for a panel whose `hang` is MARGIN."""

from collections.abc import Mapping, Sequence
from itertools import islice

from textual.content import Content

from evalconf.core.grade import Grade
from evalconf.core.steps import Step
from evalconf.formats.transcript import MARGIN, Tone, entries, has_conversation, lines

from .text import ACCENT, BAD, GOOD, LONGEST_SHOWN, MUTED, WARN, joined, line, literal
from .widgets.sheet import TextPanel

_MOST_LINES = 2000
_STYLES: dict[Tone, str] = {
    "plain": "", "muted": MUTED, "user": f"bold {WARN}", "assistant": f"bold {GOOD}",
    "tool": ACCENT, "bad": f"bold {BAD}",
}  # fmt: skip


def conversation_panel() -> TextPanel:
    return TextPanel("conversation", "Conversation", hang=MARGIN)


def conversation(
    steps: Sequence[Step],
    grades: Mapping[str, Grade] | None = None,
    *,
    folded: bool = True,
    start: int = 0,
) -> Content:
    """Empty where the steps hold neither a message nor a call."""
    drawn = lines(entries(steps, grades)[start:], folded=folded) if has_conversation(steps) else ()
    # Each line is cut alone, so that one long result does not hide the steps after it.
    rows = (line(*(literal(_cut(t), _STYLES[tone]) for t, tone in one)) for one in drawn)
    shown = list(islice(rows, _MOST_LINES))
    more = literal("… and more, which `evalconf show --case ID --full` prints", MUTED)
    return joined([*shown, more if next(rows, None) else ""], "\n")


def _cut(text: str) -> str:
    more = len(text) - LONGEST_SHOWN
    return f"{text[:LONGEST_SHOWN]}… and {more:,} more characters" if more > 0 else text
