"""Word-level differences between two texts."""

import re
from collections.abc import Iterator

from rapidfuzz.distance import Indel
from textual.content import Content

from .text import BAD, GOOD, LONGEST_SHOWN, joined, line, literal

REMOVED = f"bold underline {BAD} on $error-muted"
ADDED = f"bold underline {GOOD} on $success-muted"

# A word or a sign with the space after it. Chinese and Japanese go by the character.
_WORD = re.compile(r"(?:[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:[.,:]\d+)*|\S)\s*|\s+")


def side_by_side(before: str, after: str) -> tuple[Content, Content]:
    """Each text unchanged, with the words that the other lacks underlined."""
    stretches = list(_stretches(before, after))
    return (
        joined(old if same else _words(old, REMOVED) for same, old, _ in stretches),
        joined(new if same else _words(new, ADDED) for same, _, new in stretches),
    )


def inline(before: str, after: str) -> Content:
    """One text, in git's notation: `[-removed-]{+added+}`."""
    return joined(
        new if same else line(_words(old, REMOVED, "[-", "-]"), _words(new, ADDED, "{+", "+}"))
        for same, old, new in _stretches(before, after)
    )


def _words(text: str, style: str, opening: str = "", closing: str = "") -> Content:
    words = text.rstrip()
    return line(literal(f"{opening}{words}{closing}" if words else "", style), text[len(words) :])


def _stretches(before: str, after: str) -> Iterator[tuple[bool, str, str]]:
    """Whether a stretch is the same in both, and its text in each."""
    # What lies past the limit is never shown, and the work grows with the square of the length.
    olds, news = (_WORD.findall(text[:LONGEST_SHOWN]) for text in (before, after))
    old_at = new_at = 0
    keys = ([word.strip() for word in words] for words in (olds, news))
    for old, new, size in Indel.opcodes(*keys).as_matching_blocks():
        yield False, "".join(olds[old_at:old]), "".join(news[new_at:new])
        old_at, new_at = old + size, new + size
        yield True, "".join(olds[old:old_at]), "".join(news[new:new_at])
    yield True, before[LONGEST_SHOWN:], after[LONGEST_SHOWN:]
