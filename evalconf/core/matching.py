"""Finding things in a text: through its typography and markup, and by users' patterns.

`**can’t**` also reads `can't`. A pattern must not run or grow without end.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from evalconf.core import limits
from evalconf.core.errors import UndecidedError
from evalconf.core.text import INVISIBLE, PLAIN_CHARACTERS, Span

if TYPE_CHECKING:
    from regex import Pattern

# Spaces, the ellipsis, ligatures and wide forms. NFKC on the whole text would also make 2³ 23.
_COMPATIBLE = (
    "\u00a0\u2000-\u200a\u202f\u205f\u3000…\ufb00-\ufb06\ufe69\ufe6a\uff01-\uff5e\uffe0-\uffe6"
)
_ACCENTS = "\u0300-\u0333"  # those that stand after their letter
_ODD = f"{''.join(PLAIN_CHARACTERS)}{_COMPATIBLE}{INVISIBLE}"
_ODD_CHARACTER = f"[{_ODD}]|[A-Za-z][{_ACCENTS}]{{1,3}}"
_SIGN_OF_ODD = f"[{_ODD}{_ACCENTS}]"
_MARKUP = (
    # Beginning with one class of characters lets the search skip all others at no cost.
    r"[\\&*_`<#\[](?:"
    r"(?P<escaped>(?<=\\)[!-/:-@\[-`{-~])|(?P<entity>(?<=&)#?\w{2,8};)"
    r"|(?P<mark>(?<=\*)\**|(?<=_)_*|(?<=`)`*)|(?P<heading>(?<=^#)#{0,5} +)"
    r"|(?P<tag>(?<=<)/?(?i:b|i|u|em|strong|code|mark)>)"
    r"|(?P<link>(?<=\[)(?=(?P<label>[^\[\]\n]{1,200})(?P<address>\]\([^\s()]{1,500}\)))))"
)
_MARKS = frozenset("\\&*_`<")  # all that begin markup, but for headings and links
# Most of a text is these, and dropping them is far quicker than searching it.
_NO_SIGN = bytes(code for code in range(128) if chr(code) not in _MARKS)

Replacement = tuple[int, int, str]  # a start, an end, and what stands for the text between

_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(\d+)\s*(?:,\s*\d*\s*)?\}|\S", re.DOTALL)


class Form(NamedTuple):
    """One reading of a text, and the way back to the places in it as it was written."""

    text: str
    starts: Sequence[int] = ()  # of each edit, in this text
    edits: Sequence[Replacement] = ()

    def written(self, span: Span) -> Span:
        start = self.source_of(span[0])[0]
        return start, self.source_of(span[1] - 1)[1] if span[1] > span[0] else start

    def source_of(self, at: int) -> Span:
        if not (number := bisect_right(self.starts, at)):
            return at, at + 1
        start, end, new = self.edits[number - 1]
        past = at - self.starts[number - 1] - len(new)
        return (start, end) if past < 0 else (end + past, end + past + 1)


def text_forms(text: str) -> Iterator[Form]:
    """The forms of a text that differ: as written, with plain characters, and without markup."""
    yield Form(text)
    yield from _list_plainer_forms(text)


def plain_form(text: str) -> Form:
    """The plainest form of a text."""
    return (Form(text), *_list_plainer_forms(text))[-1]


def locate_in_forms(text: str, locate: Callable[[str], Span | None]) -> Span | None:
    """Search each form of a text, and return the place in the text as it is written."""
    if span := locate(text):
        return span
    for form in _list_plainer_forms(text):
        if span := locate(form.text):
            return form.written(span)
    return None


@lru_cache(maxsize=16)  # each of a case's checks asks for the same text
def _list_plainer_forms(text: str) -> tuple[Form, ...]:
    signs = text.encode(errors="ignore").translate(None, _NO_SIGN).decode()
    has_odd = not signs.isascii() and re.search(_SIGN_OF_ODD, signs)
    has_markup = not _MARKS.isdisjoint(signs) or "](" in text or "\n#" in text or text[:1] == "#"
    if not (has_odd or has_markup):
        return ()
    found = re.finditer(_ODD_CHARACTER, text) if has_odd else ()
    characters = [(*match.span(), _plain_character(match[0])) for match in found]
    markup = list(_find_markup(text)) if has_markup else []
    edits = [characters] if characters else []
    if markup:
        edits.append(sorted(characters + markup))
    return tuple(_apply_edits(text, some) for some in edits)


@lru_cache(maxsize=1024)
def _plain_character(character: str) -> str:
    if re.fullmatch(f"[{INVISIBLE}]", character):
        return ""
    return PLAIN_CHARACTERS.get(character) or unicodedata.normalize("NFKC", character)


def _find_markup(text: str) -> Iterator[Replacement]:
    opened: dict[str, list[int]] = {}  # by character, the places of the marks that wait for a pair
    last = 0
    for match in re.finditer(_MARKUP, text, re.MULTILINE):
        kind, (start, end) = match.lastgroup, match.span()
        if text.find("\n\n", last, start) >= 0:
            opened.clear()
        last = start
        if kind == "mark":
            waiting = opened.setdefault(match[0][0], [])
            opens, closes = _sides(
                match[0], text[start - 1 : start] or " ", text[end : end + 1] or " "
            )
            if closes and waiting:
                for at in range(start, start + min(end - start, len(waiting))):
                    pair = waiting.pop()
                    yield from ((pair, pair + 1, ""), (at, at + 1, ""))
            elif opens:
                waiting.extend(range(start, end))
        elif kind == "escaped":
            yield start, start + 1, ""
        elif kind == "entity":
            from html import unescape

            if len(character := unescape(match[0])) == 1:
                yield (
                    start,
                    end,
                    re.sub(_ODD_CHARACTER, lambda m: _plain_character(m[0]), character),
                )
        else:
            yield start, end, ""
            if match["address"]:
                yield *match.span("address"), ""


def _sides(mark: str, before: str, after: str) -> tuple[bool, bool]:
    """Whether a mark can open emphasis, and close it. In `2*3` and `snake_case` it can neither."""
    if len(mark) > (1 if mark[0] == "`" else 3):
        return False, False
    if mark[0] == "_" or mark == "*":
        return not (after.isspace() or before.isalnum()), not (before.isspace() or after.isalnum())
    is_power = before.isdigit() and after.isdigit()
    return not (after.isspace() or is_power), not (before.isspace() or is_power)


def _apply_edits(text: str, edits: list[Replacement]) -> Form:
    parts, starts, made, at, length = [], [], [], 0, 0
    for start, end, new in edits:
        if start >= at:  # not within a link's address, which is gone already
            parts += [text[at:start], new]
            starts.append(length + start - at)
            made.append((start, end, new))
            at, length = end, starts[-1] + len(new)
    return Form("".join([*parts, text[at:]]), starts, made)


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str, ignore_case: bool = False) -> "Pattern[str]":
    import regex

    check_repeats(pattern)
    try:
        return regex.compile(pattern, regex.IGNORECASE | regex.FULLCASE if ignore_case else 0)
    except regex.error as error:
        raise ValueError(f"'{pattern}' is not a valid regular expression: {error}") from None


def validate_pattern(pattern: str) -> str:
    """The pattern as it is. A ValueError says why it cannot be used."""
    if "\b" in pattern:
        raise ValueError(
            "the pattern holds a backspace: in JSON or double-quoted YAML, write \\\\b for \\b"
        )
    compile_pattern(pattern, False)
    return pattern


def search_pattern(pattern: str, text: str, ignore_case: bool = False) -> Span | None:
    """Find where a pattern first matches. Running past the time limit is the case's error."""
    try:
        match = compile_pattern(pattern, ignore_case).search(text, timeout=limits.REGEX_SECONDS)
    except TimeoutError:
        raise UndecidedError(
            f"the pattern /{pattern}/ ran past the limit of {limits.REGEX_SECONDS:g} s"
        ) from None
    return match.span() if match else None


def check_repeats(pattern: str) -> None:
    """Refuse a pattern such as `((a{100}){100}){100}`, before compiling it takes all memory."""
    groups, last = [0], 0  # the size so far of each open group, and of what a repeat would repeat
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
        elif part[1]:
            more = last * max(int(part[1][:12]) - 1, 0)
            groups[-1], last = groups[-1] + more, last + more
        else:
            last = groups.pop() if part[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
        if len(groups) > limits.NESTING:
            raise ValueError(f"the pattern is nested deeper than the limit of {limits.NESTING}")
        if groups[-1] > limits.REGEX_UNROLLED + len(pattern):
            raise ValueError(
                f"the pattern's repeats add up to over the limit of {limits.REGEX_UNROLLED:,} "
                "characters"
            )
