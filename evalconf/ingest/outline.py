"""A document as every parser sees it: paragraphs under headings."""

import re
import unicodedata
from typing import NamedTuple

_BLANK_LINES = re.compile(r"\n\s*\n")


class UnreadableError(Exception):
    """A hard error of one source. The message is part of a snapshot's id, so it names no path."""


class Paragraph(NamedTuple):
    text: str
    anchor: str
    heading: str


class Outline:
    """Collects paragraphs, each with the anchor and the trail of the headings above it."""

    def __init__(self) -> None:
        self.paragraphs: list[Paragraph] = []
        self.warnings: list[str] = []
        self._open_headings: list[tuple[int, str]] = []
        self._anchor_uses: dict[str, int] = {}
        self._anchor = ""
        self._trail = ""

    def add_heading(self, level: int, title: str, anchor: str | None = None) -> None:
        title = unicodedata.normalize("NFC", " ".join(title.split()))
        self._enter(level, title)
        self.set_anchor(anchor or self._unused(slug(title)))

    def set_title(self, title: str) -> None:
        """Name the whole document. That gives context to every paragraph, and no anchor."""
        self._enter(0, unicodedata.normalize("NFC", " ".join(title.split())))

    def set_anchor(self, anchor: str) -> None:
        self._anchor = unicodedata.normalize("NFC", anchor)
        self._anchor_uses.setdefault(self._anchor, 0)

    def add_paragraph(self, text: str) -> None:
        if text := text.strip():
            text = unicodedata.normalize("NFC", text)
            self.paragraphs.append(Paragraph(text, self._anchor, self._trail))

    def add_plain_text(self, text: str) -> None:
        for paragraph in _BLANK_LINES.split(text):
            self.add_paragraph(paragraph)

    def _enter(self, level: int, title: str) -> None:
        above = [entry for entry in self._open_headings if entry[0] < level]
        self._open_headings = [*above, (level, title)]
        titles = dict.fromkeys(title for _, title in self._open_headings if title)
        self._trail = " > ".join(titles)

    def _unused(self, base: str) -> str:
        anchor = base
        while anchor and anchor in self._anchor_uses:
            self._anchor_uses[base] += 1
            anchor = f"{base}-{self._anchor_uses[base]}"
        return anchor


def slug(title: str) -> str:
    """The anchor that GitHub gives a heading: lower case, no punctuation, hyphens for spaces."""
    kept = (c for c in title.lower() if c in " -_" or unicodedata.category(c)[0] in "LMN")
    return "".join(kept).replace(" ", "-")
