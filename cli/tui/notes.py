"""Notes and failure modes, which the pages on cases and on traces both take."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input

from evalconf import traces
from evalconf.core.errors import EvalconfError
from evalconf.core.text import excerpt
from evalconf.traces import (
    FINE,
    Notebook,
    NotebookEdit,
    NoteChange,
    NoteEntry,
    NoteSubject,
    may_mean_fine,
)

from .dialogs import Chooser, Confirm, Field, Pick
from .page import Page, UndoableAction
from .text import ACCENT, MUTED, Piece, join, line, literal
from .widgets import Rows

_SEVERAL = "\0"  # stands for the modes of traces that differ in them
_MOST_LISTED = 5
Then = Callable[[NoteChange], object]


class NotingPage(Page):
    """A page on which notes are taken.

    The notebook in view is never written to: a change is saved aside, and then replaces it.
    """

    notebook: Notebook

    def on_mount(self) -> None:
        self.when_changed(lambda: traces.notes_stamp(self.project), self.refresh_decisions)

    def show_notes(self) -> None:
        """Show the notebook, which has changed."""
        self.show_current()

    def return_to(self, about: NoteSubject) -> None:
        """Have this in view when the page is next shown."""

    def refresh_decisions(self) -> None:
        # In turn with the changes, or a reading from before one could replace its result.
        self.save(partial(Notebook, self.project), self._take)

    def _take(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.show_notes()

    def change_notes(
        self,
        what: str,
        change: Callable[[Notebook], object],
        then: Callable[[], object] = lambda: None,
        about: NoteSubject | None = None,
    ) -> None:
        """Save a change of the notebook, and offer to undo it under the name `what`."""
        project = self.project

        def on_done(result: tuple[Notebook, NotebookEdit]) -> None:
            notebook, edit = result
            if edit.before != edit.after:
                back = partial(traces.undo_edit, project, edit)
                self.shell.undoable.append(
                    UndoableAction(what, back, lambda: self.return_to(about) if about else None)
                )
            self._take(notebook)
            then()

        def on_failure(error: EvalconfError) -> None:
            self.shell.show_error(error)
            self.refresh_decisions()

        self.save(partial(traces.change_notes, project, change), on_done, failed=on_failure)

    def ask_note(self, abouts: Sequence[NoteSubject], then: Then = lambda _: None) -> None:
        seen, key = self.notebook, tuple(abouts)
        modes, current = self._list_mode_options(abouts)
        own = seen.entry(abouts[0]).notes.get(seen.reader, "") if len(abouts) == 1 else ""

        def on_answer(change: NoteChange) -> None:
            self.shell.unsaved[key] = change.note or ""
            if change.note and not change.mode and may_mean_fine(change.note):
                options = {FINE: "Yes: nothing is wrong", change.note: "No: it names a fault"}
                dialog = Pick("Did you mean fine?", options, f"'{change.note}' counts as a fault.")
                self.ask(dialog, lambda note: save(change._replace(note=note)))
            else:
                save(change)

        def save(change: NoteChange) -> None:
            self.save_note(seen, abouts, change, then, edits_note=len(abouts) == 1)

        typed = self.shell.unsaved.pop(key, "")
        title = f"Note on {_name_subjects(abouts)}"
        self.ask(NoteDialog(title, modes, current=current, note=own, typed=typed), on_answer)

    def ask_mode(self, abouts: Sequence[NoteSubject], then: Then = lambda _: None) -> None:
        seen, (modes, current) = self.notebook, self._list_mode_options(abouts)
        note = excerpt(seen.entry(abouts[0]).note, 200) if len(abouts) == 1 else ""

        def assign(mode: str) -> None:
            change = NoteChange(None, None if mode == current else mode, mode not in modes)
            self.save_note(seen, abouts, change, then)

        title = f"Failure mode of {_name_subjects(abouts)}"
        self.ask(Pick(title, modes, note, current=current, new="new mode"), assign)

    def save_note(
        self,
        seen: Notebook,
        abouts: Sequence[NoteSubject],
        change: NoteChange,
        then: Then,
        *,
        edits_note: bool = False,
    ) -> None:
        """Save a note or mode. Ask first if that replaces words that were not up for editing."""

        def on_done() -> None:
            self.shell.unsaved.pop(tuple(abouts), None)
            then(change)

        def write(_: object = None) -> None:
            what = f"the {'mode of' if change.note is None else 'note on'} {_name_subjects(abouts)}"
            self.change_notes(
                what, lambda n: traces.file_note(n, seen, abouts, change), on_done, abouts[0]
            )

        lost = (
            []
            if edits_note
            else [t for one in abouts if (t := _describe_replaced(seen, one, change))]
        )
        if not lost:
            return write()
        more = f"… and {len(lost) - _MOST_LISTED:,} more" if lost[_MOST_LISTED:] else ""
        text = join([*lost[:_MOST_LISTED], more], "\n")
        title = f"Replace this with '{excerpt(change.note or '', 30)}'?"
        return self.ask(Confirm(title, text, "Replace"), write)

    def _list_mode_options(self, abouts: Sequence[NoteSubject]) -> tuple[dict[str, Piece], str]:
        """The options, and the one that changes nothing."""
        had = {self.notebook.entry(about).mode for about in abouts}
        options: dict[str, Piece] = {}
        if len(had) > 1:
            options[_SEVERAL] = literal("(each keeps its own)", MUTED)
        options[""] = literal("(no mode)", MUTED)
        for mode in self.notebook.modes():
            options[mode.name] = join([mode.name, literal(mode.description, MUTED)], "  ")
        return options, _SEVERAL if len(had) > 1 else had.pop()


def _describe_replaced(seen: Notebook, about: NoteSubject, change: NoteChange) -> str:
    entry = seen.entry(about)
    own = entry.notes.get(seen.reader, "")
    note = own if change.note not in (None, own) else ""
    mode = f"(mode: {entry.mode})" if change.note == FINE and entry.mode else ""
    return f"{about.id}: {excerpt(note, 200)} {mode}" if note or mode else ""


def _name_subjects(abouts: Sequence[NoteSubject]) -> str:
    first, *others = abouts
    return f"{first.id} and {len(others):,} more" if others else first.id


def entry_text(entry: NoteEntry) -> Content:
    notes = (line(literal(f"{reader}: ", MUTED), note) for reader, note in entry.notes.items())
    mode = line(literal("mode: ", MUTED), literal(entry.mode, ACCENT)) if entry.mode else ""
    return join([*notes, mode], "\n")


class NoteDialog(Chooser[NoteChange]):
    """Asks for a note and its failure mode. What is left as it was comes back as None."""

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
            NoteChange(
                None if note == self._note else note,
                None if mode == self.current else mode,
                mode not in self.options,
            )
        )
