"""Panels laid out as rows of text: wrapped, framed, and stacked or side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from textual.content import Content
from textual.geometry import Offset

from ..text import Piece, clipped, line

_FRAME_WIDTH = 4


class TextPanel:
    """Text under a title. It takes no room while it is empty."""

    def __init__(self, id: str, title: str = "", hang: int = 0) -> None:
        """`hang` is the width of a margin that each line starts with, and wraps beside."""
        self.id, self.title, self.content, self.hang = id, line(title), Content(), hang

    def show(self, text: Piece, title: Piece | None = None) -> None:
        """A very long text is cut, and says so."""
        self.content = line(text) if self.hang else clipped(line(text))
        self.title = self.title if title is None else line(title)


@dataclass(frozen=True)
class Columns:
    """Two stacks of panels, side by side on a wide screen or `always`."""

    left: Sequence[TextPanel]
    right: Sequence[TextPanel]
    always: bool = False


class PanelRow(NamedTuple):
    """One row of one panel: text between two pieces of frame."""

    before: str
    text: Content
    after: str
    start: Offset  # in the sheet's lines
    is_frame: bool = False


class Sheet:
    """`rows` are what is drawn. `lines` are the texts unwrapped, which a selection counts in."""

    def __init__(
        self, parts: Sequence[TextPanel | Columns], width: int, *, wide: bool, boxed: bool
    ) -> None:
        self.rows: list[Sequence[PanelRow]] = []
        self.lines: list[str] = []
        self._panel_starts: list[int] = []
        self._boxed = boxed
        if width < 2 * (_FRAME_WIDTH + 2):
            return
        for part in parts:
            if isinstance(part, Columns) and (wide or part.always):
                self._add_side_by_side(part, width)
            else:
                self.rows += zip(self._stack(panels_of([part]), width))

    def panel_around(self, y: int) -> tuple[Offset, Offset]:
        """Where the text of the panel with this line starts and ends."""
        first = max(start for start in self._panel_starts if start <= y)
        last = min(start for start in (*self._panel_starts, len(self.lines)) if start > y) - 1
        return Offset(0, first), Offset(len(self.lines[last]), last)

    def _filler(self, frame: str) -> PanelRow:
        """A row with no text, which a selection counts as the end of the text so far."""
        end = Offset(len(self.lines[-1]), len(self.lines) - 1) if self.lines else Offset()
        return PanelRow(frame, Content(), "", end, is_frame=True)

    def _add_side_by_side(self, columns: Columns, width: int) -> None:
        halves = (columns.left, width // 2), (columns.right, width - width // 2)
        stacks = [(self._stack(panels, half), self._filler(" " * half)) for panels, half in halves]
        height = max(len(rows) for rows, _ in stacks)
        self.rows += zip(
            *(rows + [gap] * (height - len(rows)) for rows, gap in stacks), strict=True
        )

    def _stack(self, panels: Sequence[TextPanel], width: int) -> list[PanelRow]:
        return [row for panel in panels if panel.content for row in self._framed(panel, width)]

    def _framed(self, panel: TextPanel, width: int) -> list[PanelRow]:
        self._panel_starts.append(len(self.lines))
        rows = [self._top(panel.title, width)]
        before, after = ("│ ", " │") if self._boxed else (" ", " ")
        room = width - len(before) - len(after)
        for unwrapped in panel.content.split(allow_blank=True):
            whole, x = unwrapped.expand_tabs(), 0
            for indent, text in _wrapped(whole, room, panel.hang):
                x = max(x, whole.plain.find(text.plain, x))  # past the spaces that a break drops
                start, gap = Offset(x, len(self.lines)), room - indent - text.cell_length
                rows.append(PanelRow(before + " " * indent, text, " " * gap + after, start))
                x += len(text)
            self.lines.append(whole.plain)
        if self._boxed:
            rows.append(self._filler(f"╰{'─' * (width - 2)}╯"))
        return rows

    def _top(self, title: Content, width: int) -> PanelRow:
        before, after = ("╭─", "─╮") if self._boxed else ("─", "─")
        room = width - len(before) - len(after)
        if title:
            title = title.first_line.truncate(room - 2, ellipsis=True).stylize("bold")
            title = title.pad(1 if self._boxed else 0, 1)
        after = "─" * (room - title.cell_length) + after
        return PanelRow(before, title, after, Offset(0, len(self.lines)), is_frame=True)


def _wrapped(whole: Content, room: int, hang: int) -> list[tuple[int, Content]]:
    """Each row's indent and text."""
    if not hang or room < 2 * hang or whole.cell_length <= room:
        return [(0, text) for text in whole.wrap(room)]
    first, *rest = whole[hang:].wrap(room - hang)
    return [(0, whole[:hang] + first), *((hang, text) for text in rest)]


def panels_of(parts: Sequence[TextPanel | Columns]) -> list[TextPanel]:
    stacks = (
        [part] if isinstance(part, TextPanel) else [*part.left, *part.right] for part in parts
    )
    return [panel for stack in stacks for panel in stack]
