"""Chunks, the unit of search, with the sources that they come from and the hits that name them."""

import re
import unicodedata
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

LONGEST_TRIVIAL = 100
TOP = "top"  # the anchor of what stands above a page's first heading, as browsers know it

_AMPLE = re.compile(rf"(?:[\W_]*+[^\W_]){{{LONGEST_TRIVIAL}}}")


class Chunk(NamedTuple):
    """A piece of a document, which a search finds whole.

    `heading` is the trail of headings above the text. It helps search and is not shown.
    It is a named tuple because users' own backends are handed it, and call `_asdict`.
    """

    source: str
    ordinal: int
    ref: str
    text: str
    heading: str = ""

    @property
    def searchable(self) -> str:
        """The text with its context: a paragraph seldom repeats what its page is about."""
        name = self.source.rpartition("/")[2]
        return f"{name.rpartition('.')[0] or name}\n{self.heading}\n{self.text}"


class Source(Struct, frozen=True):
    """What became of one document. One with a hard `error` has no chunks."""

    name: str
    chunks: tuple[Chunk, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None

    def short_lengths(self) -> list[int]:
        """The letters and digits in each chunk that is short enough for a gate to call trivial."""
        doubtful = (chunk.text for chunk in self.chunks if not _AMPLE.match(chunk.text))
        return sorted(n for n in map(_letters_and_digits, doubtful) if n < LONGEST_TRIVIAL)


class FileKey(NamedTuple):
    """The hashes by which a parsed file is cached.

    `content` covers its name, bytes and chunking. `reading` also covers what reads it.
    """

    content: str
    reading: str


def bare_ref(source: str) -> str:
    """A source's name without its suffix, which is the ref of the whole page."""
    return source.removesuffix(PurePosixPath(source).suffix)


def _letters_and_digits(text: str) -> int:
    # A Chinese, Japanese or Korean character says at least as much as two letters.
    return sum(
        2 if unicodedata.east_asian_width(character) == "W" else 1
        for character in text
        if unicodedata.category(character)[0] in "LMN"
    )


class Hit(Struct, frozen=True, array_like=True):
    """A chunk that a search found, with its score. A recording holds it as an array."""

    source: str
    ordinal: int
    ref: str
    text: str
    score: float

    @classmethod
    def of(cls, chunk: Chunk, score: float) -> "Hit":
        return cls(
            source=chunk.source, ordinal=chunk.ordinal, ref=chunk.ref, text=chunk.text, score=score
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
