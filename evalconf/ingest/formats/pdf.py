"""PDF. A chunk's anchor is its page, as in `manual#page-12`."""

import io
import logging
import re
import statistics
from collections.abc import Iterator

from pypdf import PdfReader
from pypdf.errors import DependencyError

from evalconf.ingest.outline import Outline, UnreadableError

_ENCRYPTED = "the PDF is encrypted; save a copy without a password"
_MARKER_WINDOW = 1024
_LIGATURES = str.maketrans(
    {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬅ": "st", "ﬆ": "st"}
)
_CONTROL_OR_HALF_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_WORD_SPLIT_BY_LINE = re.compile(r"(?<=[^\W\d_])-\n(?=([^\W\d_]))")
_SENTENCE_ENDS = tuple('.!?:。！？؟।”"')
_FULL_LINE = 0.85
_SHORTEST_PARAGRAPH = 80


def parse(data: bytes) -> Outline:
    # pypdf logs each quirk of a font that it works around, which says nothing about the text.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    outline = Outline()
    pages_without_text = []
    for number, page in enumerate(_open(data).pages, start=1):
        text = _CONTROL_OR_HALF_CHARACTER.sub("", page.extract_text()).translate(_LIGATURES)
        if not any(character.isalnum() for character in text):
            pages_without_text.append(number)
            continue
        outline.set_anchor(f"page-{number}")
        for paragraph in _paragraphs(text):
            outline.add_paragraph(_unwrap(paragraph))
    if not outline.paragraphs:
        raise UnreadableError("the PDF has no text; a scan needs OCR first")
    if pages_without_text:
        listed = ", ".join(map(str, pages_without_text[:10]))
        outline.warnings.append(f"pages without text: {len(pages_without_text)} ({listed})")
    return outline


def _open(data: bytes) -> PdfReader:
    if b"%PDF-" not in data[:_MARKER_WINDOW]:
        raise UnreadableError("the file is not a PDF")
    # pypdf would salvage the pages before the cut, and the loss of the rest would go unseen.
    if b"%%EOF" not in data.rstrip(b"\0 \r\n")[-_MARKER_WINDOW:]:
        raise UnreadableError("the PDF is truncated; copy or export it again")
    try:
        reader = PdfReader(io.BytesIO(data))
    except DependencyError:
        raise UnreadableError(_ENCRYPTED) from None
    if reader.is_encrypted:
        raise UnreadableError(_ENCRYPTED)
    return reader


def _paragraphs(page: str) -> Iterator[str]:
    """A PDF has only lines. A paragraph ends where a sentence ends short of the margin."""
    lines = [line.strip() for line in page.split("\n")]
    width = statistics.median_high(len(line) for line in lines if line)
    left = sum(map(len, lines))
    held: list[str] = []
    held_length = 0
    for line in lines:
        held.append(line)
        held_length += len(line)
        left -= len(line)
        ends = not line or (line.endswith(_SENTENCE_ENDS) and len(line) < _FULL_LINE * width)
        # A caption or a page number is no paragraph of its own.
        if ends and min(held_length, left) >= _SHORTEST_PARAGRAPH:
            yield "\n".join(held)
            held, held_length = [], 0
    yield "\n".join(held)


def _unwrap(paragraph: str) -> str:
    joined = _WORD_SPLIT_BY_LINE.sub(lambda match: "" if match[1].islower() else "-", paragraph)
    return " ".join(joined.split())
