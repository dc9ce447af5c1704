"""Small operations on users' text."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from evalconf.core import limits
from evalconf.core.errors import UndecidedError

# Control characters other than tab and newline, and the overrides that reorder a line.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

# Soft hyphens, joiners, marks of direction and the like, for use in a pattern's brackets.
INVISIBLE = (
    "\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f"
)
PLAIN_CHARACTERS = {
    **dict.fromkeys("‘’‚‛ʼ′´‹›", "'"),
    **dict.fromkeys("“”„‟″«»", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("\u2028\u2029", "\n"),
    "٪": "%",
}
_TYPOGRAPHY = f"[{''.join(PLAIN_CHARACTERS)}{INVISIBLE}]"
_HARD_TO_SEE = f"[{INVISIBLE}\0\u00a0\u2000-\u200a\u2010\u2011\u2028\u2029\u202f\u205f\u3000]"

Span = tuple[int, int]
_NESTED = (dict, list, tuple)


_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _MARKS))})")
# Some chat templates put the opening mark into the prompt, so the reply has only the closing one.
# One that stands in a sentence or in quotes is being talked about.
_LONE_CLOSING = re.compile(r"</think>(?=[ \t]*\r?$)|(?<![ `'\"])</think>", re.MULTILINE)


def visible(text: str) -> str:
    """Spell out the characters that look like nothing, or like a plain space or hyphen."""
    return re.sub(_HARD_TO_SEE, lambda found: f"<U+{ord(found[0]):04X}>", text)


def quoted(text: str, width: int = 80) -> str:
    """The start of a text in quotes, for a grade's reason."""
    return f"'{excerpt(visible(text.strip(' ')[: width * 20]), width)}'"


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def storable(text: str) -> str:
    """Text without lone surrogates, which neither SQLite nor JSON can hold."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


def join_surrogates(text: str) -> str:
    """Replace each pair of UTF-16 surrogates with the character that it stands for."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def loose_form(text: str) -> str:
    """A text without differences of white space, letter case and typography, for comparing."""
    if not text.isascii():
        text = re.sub(_TYPOGRAPHY, lambda found: PLAIN_CHARACTERS.get(found[0], ""), text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def excerpt(text: str, width: int = 80) -> str:
    """The start of a text, on one line."""
    words = width // 2 + 2  # are sure to be too long, so the rest need not be split
    line = " ".join(text.split(maxsplit=words)[:words])
    return line if len(line) <= width else line[: width - 1] + "…"


def some_of(names: Iterable[str], most: int = 5) -> str:
    """List the first few names, and say how many more there are."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if every[most:] else ""
    return ", ".join(every[:most]) + more


def list_values(names: Iterable[str], most: int = 8) -> str:
    """List the first few values of a user's data, each once and cut short."""
    distinct = list(dict.fromkeys(names))
    return some_of([excerpt(name, 120) for name in distinct[:most]] + distinct[most:], most)


def describe_value(value: object) -> str:
    """Describe any value, however large or deep, in a few words."""
    try:
        return storable(reprlib.repr(value))[:200]
    except ValueError:  # a number with thousands of digits
        return f"a huge {type(value).__name__}"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def money(dollars: float | None) -> str:
    """An amount of US dollars for people. None is an unknown amount."""
    if dollars is None:
        return "unknown"
    if dollars == 0 or dollars >= 1:
        return f"${dollars:,.2f}"
    return f"${dollars:.4f}" if dollars >= 0.0001 else "under $0.0001"


def make_json_safe(value: Any, edit: Callable[[str], str] = storable, depth: int = 0) -> Any:
    """A JSON value without lone surrogates, or numbers that do not fit 64 bits.

    `edit` is applied to each text in it. Nesting past the limit is that case's error.
    """
    if isinstance(value, str):
        return edit(value)
    if isinstance(value, int):
        if -(2**63) <= value < 2**63:
            return value
        return float(value) if value.bit_length() < 1000 else None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if not isinstance(value, _NESTED):
        return value
    if depth >= limits.NESTING:
        raise too_deep_error()
    if isinstance(value, dict):
        return {
            make_json_safe(key, edit): make_json_safe(item, edit, depth + 1)
            for key, item in value.items()
        }
    return [make_json_safe(item, edit, depth + 1) for item in value]


def too_deep_error() -> UndecidedError:
    return UndecidedError(f"the response is nested more than {limits.NESTING} deep")


def split_reasoning(text: str) -> tuple[str, str]:
    """Split a reply into its answer and the reasoning before it.

    Reasoning that never ends leaves no answer.
    """
    thoughts, at = [], 0
    while opening := _OPENING.match(text, at):
        closing = _MARKS[opening[1]]
        end = text.find(closing, opening.end())
        end = len(text) if end < 0 else end
        thoughts.append(text[opening.end() : end])
        at = min(end + len(closing), len(text))
    if not thoughts and "</think>" in text and (lone := _LONE_CLOSING.search(text)):
        before = text[: lone.start()]
        if "<think>" not in before and not before.lstrip().startswith(("{", "[", "```")):
            thoughts, at = [before], lone.end()
    if not thoughts:
        return text, ""
    return text[at:].lstrip(), "\n\n".join(filter(None, map(str.strip, thoughts)))
