"""The base of every built-in check, and the parts of an output that one can read."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar

import orjson
from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field

from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import as_list, as_text, check_path, first_field, has_null, lookup
from evalconf.core.json_files import load_exactly
from evalconf.core.matching import text_forms
from evalconf.core.output import Output
from evalconf.core.text import Span

Negate = Annotated[bool, Field(description="Pass where the check would fail.")]
IgnoreCase = Annotated[bool, Field(description="Ignore letter case.")]
Verbatim = Annotated[bool, Field(description="Match the output only as written, margins included.")]

TEXT = "text"
_STARTS = (TEXT, "json", "retrieved", "tool_calls", "data")


class Finding(Struct, frozen=True):
    """Whether a rule holds, in words that serve as the reason either way, so `negate` works."""

    holds: bool | None  # None where it only measures
    words: str = ""
    span: Span | None = None
    score: float | None = None  # from 0 to 1
    step: int | None = None  # the offending one, by its place among the output's
    labels: tuple[str, str] | None = None
    fields: dict[str, bool] | None = None


HOLDS = Finding(True)


class Rule(Struct, frozen=True):
    """A built-in check, whose fields are its options in evals.yaml.

    A rule imports a library only where it uses it.
    """

    # Turns `value`, or the case's field, into what `find` is given, or raises ValueError.
    parse: ClassVar[Callable[[Any], Any] | None] = None
    # Those that it takes as expectations. With any other, there is nothing to check.
    empty_values: ClassVar[tuple[Any, ...]] = ()
    scores: ClassVar[bool] = False

    def find(self, output: Output, value: Any) -> Finding:
        """Check an output. Raises NothingToCheckError for `na`, and UndecidedError for `error`."""
        raise NotImplementedError

    def find_in(self, part: Any, output: Output, value: Any) -> Finding:
        """Check the part of an output that `of` names. By default it stands in for the text."""
        return self.find(replace(output, text=as_text(part)), value)

    def bans(self, value: Any) -> bool:
        """Whether it forbids something, and so must see all that a user is shown."""
        return False

    def without_part(self, value: Any) -> Finding:
        """The score and labels of an output that lacks the part that was to be checked."""
        return Finding(False, score=0.0 if self.scores else None)

    def meaning(self, literal: Any, *, of_part: bool) -> str | None:
        """A few words to pin, where the same settings meant something else in an earlier release.

        They move the lock, and take a baseline's known failures away. `literal` is the check's
        `value`, or None with `from`.
        """
        return None


def as_texts(value: Any) -> list[str]:
    """Read a check's value as a list of texts."""
    return [as_text(one) for one in as_list(value)]


def as_amount(value: Any) -> float:
    """Read a check's value as a number of at least 0, or raise ValueError."""
    try:
        if not isinstance(value, bool) and (number := float(value)) >= 0:
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f"the value must be a number of at least 0, not {value!r}")


class TextRule(Rule, frozen=True):
    """A rule that compares texts, and by default sees through their markup and typography."""

    parse: ClassVar[Any] = as_texts
    negate: Negate = False
    ignore_case: IgnoreCase = False
    verbatim: Verbatim = False

    def bans(self, value: Any) -> bool:
        return self.negate

    def trimmed(self, text: str) -> str:
        return text if self.verbatim else text.strip()

    def comparable(self, text: str) -> str:
        return self.trimmed(text).casefold() if self.ignore_case else self.trimmed(text)

    def readings(self, text: str) -> Iterable[str]:
        """The comparable texts that an output stands for."""
        read = [text] if self.verbatim else (form.text for form in text_forms(text))
        return map(self.comparable, read)


class MissingPartError(Exception):
    """The output lacks what is to be checked, which fails the check even where it is negated."""

    def __init__(self, words: str, span: Span | None = None) -> None:
        super().__init__(words)
        self.span = span


def validate_part(path: str) -> str:
    """Give back a path for `of`, or raise ValueError if it leads to no part of an output."""
    try:
        check_path(path)
    except InputError as error:
        raise ValueError(error.cause) from None
    if not starts_of(path):
        starts = f"{', '.join(_STARTS[:-1])} or {_STARTS[-1]}"
        near = suggest(first_field(path), _STARTS)
        hint = near if near.endswith("?") else f", as in json.{path}"
        raise ValueError(f"'{path}' must start at {starts}{hint}")
    return path


def starts_of(path: str) -> list[str]:
    """The parts of an output that a path reads, such as `json` or `tool_calls`."""
    if (first := first_field(path)) in _STARTS:
        return [first]
    is_query = re.search(r"[\[{(<>=!|&]", path)  # such as `[json.net, json.tax]`
    return re.findall(rf"(?<![\w.'\"])({'|'.join(_STARTS)})\b", path) if is_query else []


def parse_output_json(text: str) -> Any:
    """Parse an output's text as JSON, or raise MissingPartError with the place that is none."""
    try:
        return load_exactly(text, integer=int)
    except orjson.JSONDecodeError as error:
        cause = "it is wrapped in a code fence" if text.lstrip().startswith("```") else error.msg
        words = f"is not JSON: {cause} (line {error.lineno}, column {error.colno})"
        raise MissingPartError(words, (error.pos, min(error.pos + 1, len(text)))) from None


def extract_part(output: Output, path: str) -> Any:
    """The part of an output that a path names. Raises MissingPartError where there is none."""
    whole: dict[str, Any] = {TEXT: output.text, "retrieved": [], "tool_calls": []}
    whole |= {"data": output.data, **output.trail()}
    if "json" in path:
        try:
            whole["json"] = parse_output_json(output.text)
        except MissingPartError:
            if "json" in starts_of(path):
                raise
    if (part := lookup(whole, path)) is None and not has_null(whole, path):
        raise MissingPartError(f"has nothing at {path}{_what_is_there(whole, path)}")
    return part


def _what_is_there(whole: dict[str, Any], path: str) -> str:
    while path := path.rpartition(".")[0] if path.replace(".", "_").isidentifier() else "":
        if isinstance(parent := lookup(whole, path), dict):
            names = ", ".join(name[:40] for name in list(parent)[:8])
            if len(parent) > 8:
                names += ", …"
            return f" ({path} has {names})" if parent else f" ({path} is empty)"
    return ""
