"""The dialog that takes a note and its failure mode."""

from collections.abc import Mapping

from textual import on
from textual.app import ComposeResult
from textual.widgets import Input

from evalconf.app.review import Filing

from ..text import Piece
from .dialogs import Chooser, Field
from .rows import Rows


class FilingDialog(Chooser[Filing]):
    """`modes` has the key `current`. What is left as it was comes back as None."""

    KEYS = "tab type a mode · ↑↓ pick one · enter save · esc cancel"
    MOST_ROWS = 5

    def __init__(
        self, title: str, modes: Mapping[str, Piece], *, current: str, note: str, typed: str
    ) -> None:
        super().__init__(title, modes, current=current, new="new mode")
        self._note = note
        self._field = Field(typed or note, "The first thing that is wrong", saved=note)
        self.finder.placeholder = "Its failure mode: type to find, or to add"

    def controls(self) -> ComposeResult:
        yield self._field
        yield from super().controls()

    @on(Input.Submitted)
    @on(Rows.Chosen)
    def submit(self) -> None:
        note, mode = self._field.value.strip(), self.chosen
        self.answer(
            Filing(
                None if note == self._note else note,
                None if mode == self.current else mode,
                mode not in self.options,
            )
        )
