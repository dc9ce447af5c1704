"""The blocks that every report is made of.

A feature says once what it has to tell, as a list of blocks. The terminal, the TUI, Markdown and
HTML each lay that list out. Blocks hold plain text, and each renderer escapes it for its medium.
"""

from collections.abc import Mapping, Sequence
from math import ceil, floor
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from evalconf.core.text import excerpt

Tone = Literal[
    "plain", "muted", "strong", "pass", "fail", "error", "na", "better", "worse",
    "accent",  # a citation, a ref or a tool call
    "offending",  # the part of an answer that a check objects to
    "user", "assistant", "objection",  # in a conversation
]  # fmt: skip

_FOLDED_WIDTH = 100

# A sign goes with each colour, so that no meaning rests on colour alone.
SIGNS = {"pass": "✓", "fail": "✗", "error": "!", "na": "–", "better": "▲", "worse": "▼"}


class Phrase(Struct, frozen=True):
    """Some words with a tone. `verbatim` marks a user's own text, which Markdown sets as code."""

    text: str
    tone: Tone = "plain"
    verbatim: bool = False


Words = str | Phrase | Sequence[str | Phrase]


def split_phrases(words: Words) -> list[Phrase]:
    """Turn any form of `Words` into a list of phrases."""
    parts = [words] if isinstance(words, str | Phrase) else words
    return [Phrase(part) if isinstance(part, str) else part for part in parts]


def join_phrases(words: Words) -> str:
    """The text alone, without its tones."""
    return "".join(phrase.text for phrase in split_phrases(words))


class Headline(Struct, frozen=True):
    """The answer in a sentence or two. The renderer puts the sign of its tone in front."""

    text: Words
    tone: Tone = "plain"


class Heading(Struct, frozen=True):
    """The title of the blocks that follow."""

    text: Words


class Paragraph(Struct, frozen=True):
    text: Words


class Range(Struct, frozen=True):
    """A value with its interval, on an axis. HTML draws it, and the others leave it out."""

    value: float
    interval: tuple[float, float]
    axis: tuple[float, float] = (0.0, 1.0)
    tone: Tone = "plain"


class Row(Struct, frozen=True):
    """One line of a table."""

    cells: Sequence[Words]
    strong: bool = False  # a total, or the best of several
    nested: bool = False  # it is a part of the strong row above
    plot: Range | None = None


class Table(Struct, frozen=True):
    """A header that starts with `>` aligns its column to the right."""

    headers: Sequence[str]
    rows: Sequence[Row]
    remark: str = ""
    keys: int = 1  # the columns that name a row, which are repeated if the table must be split

    def without_empty_columns(self) -> "Table":
        """The table less those columns in which no row says anything."""
        kept = [
            at
            for at in range(len(self.headers))
            if at < self.keys or any(join_phrases(row.cells[at]) for row in self.rows)
        ]
        rows = [
            Row([row.cells[at] for at in kept], row.strong, row.nested, row.plot)
            for row in self.rows
        ]
        return Table([self.headers[at] for at in kept], rows, self.remark, self.keys)


class Facts(Struct, frozen=True):
    """Lines with a short label each. A line with an empty label continues the one before."""

    lines: Sequence[tuple[str, Words]]


class CaseEntry(Struct, frozen=True):
    """One case, or several that went alike, with lines such as `expected` and `got`."""

    name: str
    question: str = ""
    lines: Sequence[tuple[str, str]] = ()
    tone: Tone = "fail"
    remark: str = ""  # such as "known failure"


class Cases(Struct, frozen=True):
    """A list of cases, such as those that failed."""

    entries: Sequence[CaseEntry]
    left_out: int = 0  # how many more cases there are
    whole: bool = False  # a screen breaks its long lines, where it would cut them


class ChartPoint(Struct, frozen=True, kw_only=True):
    """A rate with its interval, at a `place` from 0 (the chart's left end) to 1."""

    place: float
    value: float
    interval: tuple[float, float]
    label: str
    mark: str = ""  # what changed here


class Chart(Struct, frozen=True):
    """A rate over time. `ends` name the two ends of the axis. Markdown leaves it out."""

    title: str
    points: Sequence[ChartPoint]
    ends: tuple[str, str]

    @property
    def axis(self) -> tuple[float, float]:
        """The span of the rates, in steps of 20%, so that noise does not look like a cliff."""
        low = min(floor(5 * min(point.interval[0] for point in self.points)), 4)
        high = max(ceil(5 * max(point.interval[1] for point in self.points)), low + 1)
        return low / 5, high / 5


class Listing(Struct, frozen=True):
    """Lines to be shown as they are: settings to copy, or a unified diff."""

    lines: Sequence[str]
    is_diff: bool = False


class Fold(Struct, frozen=True):
    """Details that a page hides until they are asked for. A terminal prints them."""

    title: str
    blocks: Sequence["Block"]


class NextStep(Struct, frozen=True):
    """A sentence that ends a report with one command, in backticks. It goes to stderr."""

    text: str


Block = Headline | Heading | Paragraph | Table | Facts | Cases | Chart | Listing | Fold | NextStep


class Lines(Struct, frozen=True):
    """Text that keeps its line breaks, such as an answer."""

    phrases: Sequence[Phrase]


class StepEntry(NamedTuple):
    """One step, in words."""

    number: int  # from 1, as reasons count
    who: str  # a message's role, `call` or `search`
    text: str
    detail: str = ""  # what may be folded: a result, passages or a system prompt
    is_error: bool = False
    objections: tuple[str, ...] = ()  # of the graders that failed on this step
    figures: str = ""  # of the application's own model call that gave it

    @property
    def is_long(self) -> bool:
        return len(self.detail) > _FOLDED_WIDTH

    @property
    def gist(self) -> str:
        return excerpt(self.detail[: 10 * _FOLDED_WIDTH], _FOLDED_WIDTH)


class Steps(Struct, frozen=True):
    """A conversation. `parts_at` is the number of the step at which another run differs."""

    entries: Sequence[StepEntry]
    parts_at: int = 0


class CaseFields(Struct, frozen=True):
    """A case's fields. They are shown as JSON, except in the TUI, which has less room."""

    fields: Mapping[str, Any]


class CaseSection(Struct, frozen=True):
    """One part of a case that is shown in full. The TUI puts it into the panel of its `name`."""

    name: str
    title: str
    body: Lines | Steps | CaseFields
    remark: str = ""  # beside the title
    is_aside: bool = False  # a page hides it until it is asked for

    @property
    def is_empty(self) -> bool:
        match self.body:
            case Lines(phrases):
                return not phrases
            case Steps(entries):
                return not entries
            case CaseFields(fields):
                return not fields


def classify_diff_line(line: str) -> Tone:
    """The tone of one line of a unified diff."""
    tones: dict[str, Tone] = {"+": "pass", "-": "fail", "@": "muted"}
    return tones.get(line[:1], "plain")
