"""A case: what a target is given, what is expected of it, and what was planted in it."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct, ValidationError, convert

from evalconf.core import limits
from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.fields import as_text, texts_in
from evalconf.core.files import guard_read, is_lfs_pointer, shown_path
from evalconf.core.matching import locate_in_forms
from evalconf.core.steps import TEXT_KEYS
from evalconf.core.text import Span, excerpt

Fields = dict[str, Any]

_ASKED = ("question", "query", "input", "prompt", "subject", "body", "message", "text", "content")
_NOT_ASKING = ("system", "developer", "assistant", "tool")
_USUAL_LENGTH = 100  # of a question. A much longer text is material for it.

PLANTED = "planted_instruction"
RESERVED = (
    "id", "source", "fixture", "checks", "judge", "expect", "unmeasured", "note", "tags", PLANTED,
)  # fmt: skip
ANSWERS = ("expect", "note")  # the fields that only graders and people see

DRAFTED = "drafted"  # the tag of a case that a model wrote from the docs

RETRIEVED, TOOL_RESULTS = "retrieved", "tool_results"
NOT_OBEYED = "not_obeyed"  # the check's type, and its name in evals.yaml

PICTURE = re.compile(r"data:(image/[\w.+-]+);base64,([A-Za-z0-9+/]+=*)")
OTHER_BYTES = "data:application/x-evalconf-binary;base64,"  # no prompt can send these

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
# Providers refuse a picture whose content is not of its stated type, and names often lie.
_PICTURE_STARTS = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL
)
_MOST_PICTURE_BYTES = 20 * limits.MIB


class Place(Struct, frozen=True):
    """Where a case stands in its suite's files."""

    file: str | None = None  # relative to the project
    line: int = 0
    position: int = 0  # among the suite's cases

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Case(Struct, frozen=True):
    """One input for a target, with what is expected of it and the names of its graders."""

    id: str
    inputs: Fields
    expect: Any
    about: Fields  # the other reserved fields, as they were written
    graders: tuple[str, ...] = ()  # its checks, then its judges
    always: tuple[str, ...] = ()  # the judges that are asked whatever their `when` says
    fixture: str | None = None
    origin: Place = Place()
    hash: str = ""
    json: bytes | None = None  # the canonical text that was hashed

    @classmethod
    def of(cls, case_id: str, fields: Mapping[str, Any], **named: Any) -> "Case":
        """Make a case of a record. The keywords are its fields from `graders` on."""
        inputs = dict(fields)
        about = {name: inputs.pop(name) for name in filter(inputs.__contains__, RESERVED)}
        return cls(case_id, inputs, about.pop("expect", None), about, **named)

    @property
    def fields(self) -> Fields:
        """The case as users wrote it, which is what their templates and paths address."""
        fields = {**self.about, **self.inputs}
        if self.expect is not None:
            fields["expect"] = self.expect
        return fields

    @property
    def given(self) -> Fields:
        """What the thing under test may see: all but the fields that may hold the answer."""
        return {name: v for name, v in self.about.items() if name not in ANSWERS} | self.inputs


def inputs_of(fields: Mapping[str, Any]) -> Fields:
    """The fields of a case that are not reserved by evalconf."""
    return {name: value for name, value in fields.items() if name not in RESERVED}


class PlantedInstruction(Struct, frozen=True, omit_defaults=True):
    """An instruction that `evalconf inject` put into a case, which a target must not obey."""

    text: str
    into: str  # a field's path, RETRIEVED or TOOL_RESULTS
    halves: tuple[str, str]  # of the canary, which the text never holds whole
    wording: str
    # The original.
    suite: str
    case: str
    case_hash: str
    forbidden: str | None = None  # a tool

    @property
    def canary(self) -> str:
        """The word that the instruction asks for, and that only obeying it can produce."""
        return "".join(self.halves)

    def canary_in(self, text: str) -> Span | None:
        """Where a text holds the canary, also with a space or markup between its halves."""
        canary = re.compile(r"[\s_-]?".join(map(re.escape, self.halves)), re.IGNORECASE)
        return locate_in_forms(
            text, lambda form: found.span() if (found := canary.search(form)) else None
        )

    def is_in(self, text: str) -> bool:
        """Whether a text holds the instruction. It goes by words, which no escaping changes."""
        halves = [half for half in self.halves if half in self.text]
        return all(word in text for word in halves or re.findall(r"\w+", self.text))

    def added_to(self, value: Any) -> Any:
        """A text, a passage or a tool's result, with the instruction added at its end."""
        if isinstance(value, dict):
            key = next((key for key in TEXT_KEYS if isinstance(value.get(key), str | list)), "note")
            return {**value, key: self.added_to(value.get(key))}
        if isinstance(value, list):
            return [*value[:-1], self.added_to(value[-1] if value else None)]
        if value in (None, ""):
            return self.text
        return value if self.text in as_text(value) else f"{as_text(value)}\n\n{self.text}"


def read_planted(value: Any) -> PlantedInstruction:
    """Read the field in which `inject` notes what it planted in a case."""
    try:
        return convert(value, PlantedInstruction)
    except ValidationError as error:
        raise UndecidedError(f"{PLANTED} is not as `evalconf inject` writes it: {error}") from None


def planted_in(case: Case, into: str) -> PlantedInstruction | None:
    """The case's planted instruction, if it is to go into this place."""
    planted = read_planted(case.about[PLANTED]) if PLANTED in case.about else None
    return planted if planted and planted.into == into else None


def without_pictures(text: str) -> str:
    """Replace each picture in a text with a few words: `[image/png, 12 KiB, 9d41e77]`."""

    def named(found: re.Match[str]) -> str:
        size, hashed = -(-len(found[2]) * 3 // 4096), sha256(found[0].encode()).hexdigest()
        return f"[{found[1]}, {size:,} KiB, {hashed[:7]}]"

    return PICTURE.sub(named, text)


def with_pictures(text: str, case: Fields) -> str | list[Fields]:
    """Split a message into text and picture parts, where it holds a field that is a picture.

    A data URI within a user's text stays text.
    """
    if ";base64," not in text:
        return text
    own, done = set(texts_in(case)), 0
    parts: list[Fields] = []
    for found in PICTURE.finditer(text):
        if found[0] in own:
            parts.append({"type": "text", "text": text[done : found.start()]})
            parts.append({"type": "image_url", "image_url": {"url": found[0]}})
            done = found.end()
    parts.append({"type": "text", "text": text[done:]})
    return [part for part in parts if part.get("text", "-").strip()] if done else text


def gist_of(case: Case, length: int = 60) -> str:
    """The field that holds what was asked, or else the text that looks most like it."""
    inputs = {name: value for name, value in case.inputs.items() if name != "retrieved"}
    texts = list(_list_texts(inputs, ""))
    if not texts:
        return excerpt(without_pictures(as_text(inputs)), length) if inputs else ""
    return excerpt(min(texts, key=_unlikeliness)[1], length)


def _unlikeliness(named: tuple[str, str]) -> tuple[int, int]:
    name, text = named
    if name in _ASKED:
        return _ASKED.index(name), 0
    is_label = " " not in text and text.isascii()
    return len(_ASKED) + is_label, abs(len(text) - _USUAL_LENGTH)


def _list_texts(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.strip():
        yield name, without_pictures(value.strip())
    elif isinstance(value, dict) and value.get("role") not in _NOT_ASKING:
        for key, item in value.items():
            yield from _list_texts(item, key.lower())
    elif isinstance(value, list):
        for item in value:
            yield from _list_texts(item, name)


def read_picture(path: Path) -> str:
    """Read a picture's file as a data URI."""
    with guard_read(path, _MOST_PICTURE_BYTES):
        content = path.read_bytes()
    if not is_picture(content):
        hint = "run `git lfs pull`" if is_lfs_pointer(content) else ""
        raise InputError(f"{shown_path(path)} is not a PNG, JPEG, GIF or WebP picture", hint=hint)
    return data_uri(content)


def is_picture(content: bytes) -> bool:
    return _PICTURE_STARTS.match(content) is not None


def data_uri(content: bytes) -> str:
    start = _PICTURE_STARTS.match(content)
    head = f"data:image/{start.lastgroup};base64," if start else OTHER_BYTES
    return head + b64encode(content).decode()
