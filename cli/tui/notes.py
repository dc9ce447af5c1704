"""Notes and failure modes, which the pages on cases and on traces both take."""

from collections.abc import Callable, Sequence
from functools import partial

from textual.content import Content

from evalconf.app import review
from evalconf.app.review import FINE, About, Edit, Filing, Notebook, Noted, may_mean_fine
from evalconf.core.errors import EvalconfError
from evalconf.core.text import excerpt

from .page import Page
from .shell import Deed
from .text import ACCENT, MUTED, Piece, joined, line, literal
from .widgets.dialogs import Confirm, Pick
from .widgets.filing import FilingDialog

_SEVERAL = "\0"  # stands for the modes of traces that differ in them
_MOST_LISTED = 5
Then = Callable[[Filing], object]


class NotingPage(Page):
    """The notebook in view is never written to: a change is saved aside, and replaces it."""

    notebook: Notebook

    def on_mount(self) -> None:
        self.when_changed(lambda: review.notes_stamp(self.project), self.refresh_decisions)

    def show_notes(self) -> None:
        """Show the notebook, which has changed."""
        self.show_current()

    def return_to(self, about: About) -> None:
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
        about: About | None = None,
    ) -> None:
        project = self.project

        def done(result: tuple[Notebook, Edit]) -> None:
            notebook, edit = result
            if edit.before != edit.after:
                back = partial(review.undo, project, edit)
                self.shell.deeds.append(
                    Deed(what, back, lambda: self.return_to(about) if about else None)
                )
            self._take(notebook)
            then()

        def failed(error: EvalconfError) -> None:
            self.shell.show_error(error)
            self.refresh_decisions()

        self.save(partial(review.change_notes, project, change), done, failed=failed)

    def ask_note(self, abouts: Sequence[About], then: Then = lambda _: None) -> None:
        seen, key = self.notebook, tuple(abouts)
        modes, current = self._modes(abouts)
        own = seen.entry(abouts[0]).notes.get(seen.reader, "") if len(abouts) == 1 else ""

        def answered(filing: Filing) -> None:
            self.shell.unsaved[key] = filing.note or ""
            if filing.note and not filing.mode and may_mean_fine(filing.note):
                options = {FINE: "Yes: nothing is wrong", filing.note: "No: it names a fault"}
                dialog = Pick("Did you mean fine?", options, f"'{filing.note}' counts as a fault.")
                self.ask(dialog, lambda note: file(filing._replace(note=note)))
            else:
                file(filing)

        def file(filing: Filing) -> None:
            self.file(seen, abouts, filing, then, edits_note=len(abouts) == 1)

        typed = self.shell.unsaved.pop(key, "")
        title = f"Note on {_named(abouts)}"
        self.ask(FilingDialog(title, modes, current=current, note=own, typed=typed), answered)

    def ask_mode(self, abouts: Sequence[About], then: Then = lambda _: None) -> None:
        seen, (modes, current) = self.notebook, self._modes(abouts)
        note = excerpt(seen.entry(abouts[0]).note, 200) if len(abouts) == 1 else ""

        def assign(mode: str) -> None:
            filing = Filing(None, None if mode == current else mode, mode not in modes)
            self.file(seen, abouts, filing, then)

        title = f"Failure mode of {_named(abouts)}"
        self.ask(Pick(title, modes, note, current=current, new="new mode"), assign)

    def file(
        self,
        seen: Notebook,
        abouts: Sequence[About],
        filing: Filing,
        then: Then,
        *,
        edits_note: bool = False,
    ) -> None:
        """Asks first where that replaces words which the person was not given to edit."""

        def done() -> None:
            self.shell.unsaved.pop(tuple(abouts), None)
            then(filing)

        def write(_: object = None) -> None:
            what = f"the {'mode of' if filing.note is None else 'note on'} {_named(abouts)}"
            self.change_notes(what, lambda n: review.file(n, seen, abouts, filing), done, abouts[0])

        lost = [] if edits_note else [t for one in abouts if (t := _replaced(seen, one, filing))]
        if not lost:
            return write()
        more = f"… and {len(lost) - _MOST_LISTED:,} more" * (len(lost) > _MOST_LISTED)
        text = joined([*lost[:_MOST_LISTED], more], "\n")
        title = f"Replace this with '{excerpt(filing.note or '', 30)}'?"
        return self.ask(Confirm(title, text, "Replace"), write)

    def _modes(self, abouts: Sequence[About]) -> tuple[dict[str, Piece], str]:
        """The options, and the one that changes nothing."""
        had = {self.notebook.entry(about).mode for about in abouts}
        options: dict[str, Piece] = {}
        if len(had) > 1:
            options[_SEVERAL] = literal("(each keeps its own)", MUTED)
        options[""] = literal("(no mode)", MUTED)
        for mode in self.notebook.modes():
            options[mode.name] = joined([mode.name, literal(mode.description, MUTED)], "  ")
        return options, _SEVERAL if len(had) > 1 else had.pop()


def _replaced(seen: Notebook, about: About, filing: Filing) -> str:
    entry = seen.entry(about)
    own = entry.notes.get(seen.reader, "")
    note = own if filing.note not in (None, own) else ""
    mode = f"(mode: {entry.mode})" if filing.note == FINE and entry.mode else ""
    return f"{about.id}: {excerpt(note, 200)} {mode}" if note or mode else ""


def _named(abouts: Sequence[About]) -> str:
    return abouts[0].id + f" and {len(abouts) - 1:,} more" * (len(abouts) > 1)


def entry_text(entry: Noted) -> Content:
    notes = (line(literal(f"{reader}: ", MUTED), note) for reader, note in entry.notes.items())
    mode = line(literal("mode: ", MUTED), literal(entry.mode, ACCENT)) if entry.mode else ""
    return joined([*notes, mode], "\n")
