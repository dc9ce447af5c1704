"""Checks on an output's text: its words, length, language, class and likeness to a reference."""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Annotated, Any, ClassVar

from pydantic import Field

from evalconf.checks.grounding import find_citations, mask_citations
from evalconf.checks.numerals import cuts_a_number
from evalconf.checks.rule import HOLDS, Finding, Negate, Rule, TextRule, as_amount, as_texts
from evalconf.core.errors import NothingToCheckError, UndecidedError
from evalconf.core.fields import as_list, as_text, texts_in
from evalconf.core.matching import (
    compile_pattern,
    locate_in_forms,
    plain_form,
    search_pattern,
    validate_pattern,
)
from evalconf.core.output import Output
from evalconf.core.text import Span, excerpt, quoted

_BAN = re.compile(r"(\(\?[a-z]+\))?(\^|\\A)(\(\?:|\()?(\[\^|\(\?!|\[\\x00-|\[\\x20-|\[ -~)")

_CODE = r"```(?s:.*?)(?:```|\Z)|`[^`\n]*+`"
_ADDRESS = r"https?://[!-~]++|(?<![!-~])[!-?A-~]++@[!-~]++|\0+"
_LETTERS_TO_TELL_LANGUAGE = 12
_CHARACTERS_READ = 10_000
# How many times likelier one side must be than the other. A wrong failure would block a run.
_ODDS_TO_HOLD, _ODDS_TO_FAIL = 2, 20
_SAME_LANGUAGE = {"nb": "no", "nn": "no", "wuu": "zh", "yue": "zh", "ary": "ar", "arz": "ar"}

Threshold = Annotated[float, Field(ge=0, le=1, description="The least similarity that passes.")]
EmbedderName = Annotated[
    str | None, Field(description="An embedding model from `models`, to compare by meaning.")
]

NO_LABEL = "(no label)"
_LONGEST_LABEL = 60


def _searchable(part: Any) -> str:
    """A list of texts as lines. Any other value as JSON, then the texts that JSON has to escape."""
    if all(isinstance(one, str) for one in as_list(part)) and part is not None:
        return "\n".join(as_list(part))
    written = as_text(part)
    return "\n".join([written, *(one for one in texts_in(part) if as_text([one])[2:-2] != one)])


class Contains(TextRule, frozen=True):
    """The output holds every value. Negated, it holds none, as a list of bans would mean."""

    def meaning(self, literal: Any, *, of_part: bool) -> str | None:
        has_digits = literal is None or any(
            re.search(r"^\s*\d|\d.?$", v) for v in as_texts(literal)
        )
        return "whole numbers" if has_digits and not self.verbatim else None

    def locate(self, value: str, text: str) -> Span | None:
        """Find the value in a text as it is written, but not as a part of a longer number."""
        for span in self._find_places(value, text):
            if self.verbatim or not cuts_a_number(text, span, lenient=self.negate):
                return span
        return None

    def _find_places(self, value: str, text: str) -> Iterator[Span]:
        if self.ignore_case:
            matches = compile_pattern(re.escape(value), True).finditer(text, overlapped=True)
            yield from (match.span() for match in matches)
            return
        start = -1
        while (start := text.find(value, start + 1)) >= 0:
            yield start, start + len(value)

    def found(self, value: str, text: str) -> Span | None:
        """Find the value in any form of a text."""
        if self.verbatim:
            return self.locate(value, text)
        if self.is_cut_when_plain(value, text):
            return None
        return locate_in_forms(text, partial(self.locate, value))

    def is_cut_when_plain(self, value: str, text: str) -> bool:
        """Whether markup hides that a number goes on, as in `**45**.90`."""
        if self.negate or not any(map(str.isdecimal, value[:1] + value[-1:])):
            return False
        plain = plain_form(text).text
        places = list(self._find_places(value, plain)) if plain != text else []
        return bool(places) and all(cuts_a_number(plain, span) for span in places)

    def find_in(self, part: Any, output: Output, values: list[str]) -> Finding:
        return self.find(Output(as_text(part) if self.verbatim else _searchable(part)), values)

    def named(self, value: str) -> str:
        return quoted(value)

    def hit(self, verb: str, output: Output, span: Span) -> Finding:
        if not self.negate:
            return HOLDS
        return Finding(True, f"{verb} {quoted(output.text[slice(*span)])}", span)

    def find(self, output: Output, values: list[str]) -> Finding:
        missing = []
        for value in values:
            if (span := self.found(value, output.text)) is None:
                missing.append(value)
            elif self.negate:
                return self.hit("contains", output, span)
        if self.negate:
            return Finding(False, "")
        return Finding(False, f"lacks {', '.join(map(self.named, missing))}") if missing else HOLDS


class Regex(Contains, frozen=True):
    """Every pattern matches somewhere in the output. Negated, none does."""

    parse: ClassVar[Any] = staticmethod(
        lambda value: [validate_pattern(pattern) for pattern in as_texts(value)]
    )

    def meaning(self, literal: Any, *, of_part: bool) -> str | None:
        return None

    def locate(self, value: str, text: str) -> Span | None:
        return search_pattern(value, text, self.ignore_case)

    def is_cut_when_plain(self, value: str, text: str) -> bool:
        return False

    def named(self, value: str) -> str:
        return f"/{value}/"

    def bans(self, value: list[str]) -> bool:
        return self.negate or all(map(_BAN.match, value))

    def found(self, value: str, text: str) -> Span | None:
        # `^[^*]*$` is a ban, which the plain form would always get past.
        if not self.negate and _BAN.match(value):
            return self.locate(value, text)
        return super().found(value, text)


class ContainsAny(Contains, frozen=True):
    """The output holds at least one of the values."""

    def find(self, output: Output, values: list[str]) -> Finding:
        for value in values:
            if span := self.found(value, output.text):
                return self.hit("contains", output, span)
        return Finding(False, f"contains none of {', '.join(map(quoted, values))}")


class StartsWith(Contains, frozen=True):
    """The output starts with one of the values."""

    def locate(self, value: str, text: str) -> Span | None:
        span = super().locate(value if self.verbatim else value.lstrip(), text)
        return span if span and not self.trimmed(text[: span[0]]) else None

    def find(self, output: Output, values: list[str]) -> Finding:
        for value in values:
            if span := self.found(value, output.text):
                return self.hit("starts with", output, span)
        wanted = " or ".join(map(self.named, values))
        return Finding(False, f"starts with {quoted(output.text, 40)}, not {wanted}")


class MaxLength(Rule, frozen=True):
    """The output has at most so many characters."""

    parse = as_amount

    def find(self, output: Output, limit: float) -> Finding:
        if (length := len(output.text)) <= limit:
            return HOLDS
        words = f"has {length:,} characters, over the limit of {limit:,.0f}"
        return Finding(False, words, (int(limit), length))


class MinLength(Rule, frozen=True):
    """The output has at least so many characters."""

    parse = as_amount

    def find(self, output: Output, limit: float) -> Finding:
        words = f"has {len(output.text):,} characters, under the least of {limit:,.0f}"
        return Finding(len(output.text) >= limit, words)


def _read_range(value: Any) -> tuple[float, float]:
    if isinstance(value, dict) and value and value.keys() <= {"min", "max"}:
        low, high = value.get("min", 0), value.get("max", "inf")
    elif isinstance(value, list) and len(value) == 2:
        low, high = value
    elif isinstance(value, dict | list):
        raise ValueError("the value must be a number, [min, max] or {min: …, max: …}")
    else:
        low = high = value
    if as_amount(low) > as_amount(high):
        raise ValueError(f"min ({low}) is greater than max ({high})")
    return as_amount(low), as_amount(high)


class WordCount(Rule, frozen=True):
    """The output's number of words lies in a range."""

    parse = _read_range
    negate: Negate = False

    def find(self, output: Output, bounds: tuple[float, float]) -> Finding:
        count, (low, high) = len(output.text.split()), bounds
        wanted = f"at least {low:g}" if high == float("inf") else f"{low:g} to {high:g}"
        holds = low <= count <= high
        return Finding(holds, f"has {count:,} words, which is {'' if holds else 'not '}{wanted}")


def _is_table_rule(line: str) -> bool:
    cells = line.lstrip(" \t>").rstrip().removeprefix("|").removesuffix("|").split("|")
    return "|" in line and all(re.fullmatch(":?-+:?", cell.strip()) for cell in cells)


class NoMarkdownTable(Rule, frozen=True):
    """The output holds no Markdown table."""

    def find(self, output: Output, value: None) -> Finding:
        above, at = "", 0
        for line in output.text.split("\n") if "|" in output.text else ():
            if "|" in above and _is_table_rule(line):
                span = (at - len(above) - 1, at + len(line))
                return Finding(False, f"holds a Markdown table: {excerpt(above, 60)}", span)
            above, at = line, at + len(line) + 1
        return HOLDS


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _base_language(code: str) -> str:
    base = re.split("[-_]", code.strip().lower())[0]
    return _SAME_LANGUAGE.get(base, base)


def _prose(text: str) -> str:
    words = re.sub(_CODE, " ", mask_citations(text, find_citations(text)))[:_CHARACTERS_READ]
    return re.sub(_ADDRESS, " ", plain_form(words).text)


def _shares(prose: str) -> dict[str, float]:
    shares: dict[str, float] = {}
    for code, share in _identifier().rank(prose):
        base = _base_language(code)
        shares[base] = shares.get(base, 0.0) + share
    return shares


def likeliest_language(text: str) -> str | None:
    """A text's language. None where it is too short to tell, or could as well be in another."""
    if sum(map(str.isalpha, prose := _prose(text))) < _LETTERS_TO_TELL_LANGUAGE:
        return None
    (code, share), (_, next_share), *_ = sorted(_shares(prose).items(), key=lambda one: -one[1])
    return code if share >= _ODDS_TO_HOLD * next_share else None


class Language(Rule, frozen=True):
    """The output is written in one of these languages."""

    parse = as_texts
    negate: Negate = False

    def find(self, output: Output, codes: list[str]) -> Finding:
        wanted, prose = [_base_language(code) for code in codes], _prose(output.text)
        shares = _shares(prose)
        if unknown := [code for code in wanted if code not in shares]:
            raise UndecidedError(
                f"cannot detect '{unknown[0]}'; use one of {' '.join(sorted(shares))}"
            )
        if sum(map(str.isalpha, prose)) < _LETTERS_TO_TELL_LANGUAGE:
            raise NothingToCheckError("too little text to tell its language")
        own = max(wanted, key=shares.__getitem__)
        other = max((code for code in shares if code not in wanted), key=shares.__getitem__)
        if shares[own] >= _ODDS_TO_HOLD * shares[other]:
            return Finding(True, f"is written in {own}")
        if shares[other] >= _ODDS_TO_FAIL * shares[own]:
            return Finding(False, f"is written in {other}, not {' or '.join(wanted)}")
        raise NothingToCheckError(f"its language is not clear: it may be {own} or {other}")


class Similarity(TextRule, frozen=True):
    """The output is near enough to one of the references, by its letters or its meaning."""

    scores = True
    threshold: Threshold = 0.8
    model: EmbedderName = None  # with one, the grader finds the score by embeddings

    def find(self, output: Output, references: list[str]) -> Finding:
        from rapidfuzz.distance.Levenshtein import normalized_similarity

        texts = list(self.readings(output.text))
        score, nearest = max(
            (normalized_similarity(text, self.comparable(r)), r)
            for r in references
            for text in texts
        )
        return self.finding(score, nearest)

    def finding(self, score: float, nearest: str) -> Finding:
        words = f"has similarity {score:.2f} to {quoted(nearest, 60)}"
        return Finding(
            score >= self.threshold, f"{words} (threshold {self.threshold:g})", score=score
        )


def _label(value: Any) -> str:
    if isinstance(value, dict | list) or not as_text(value).strip():
        raise ValueError("the value must be one label")
    return as_text(value).strip()


def _bare(text: str) -> str:
    line = " ".join(plain_form(text).text.split())
    return line.lstrip("\"' ").rstrip("\"'.! ") or line


class RightLabel(Rule, frozen=True):
    """The output is the expected class, which a confusion table then counts."""

    parse = _label

    def find(self, output: Output, expected: str) -> Finding:
        got = _bare(output.text)
        if got.casefold() == _bare(expected).casefold():
            return Finding(True, labels=(expected, expected))
        # Prose would give the confusion table a column for each case.
        got = got if 0 < len(got) <= _LONGEST_LABEL else NO_LABEL
        words = f"is {quoted(output.text)}, not {quoted(expected)}"
        return Finding(False, words, labels=(expected, got))

    def without_part(self, expected: str) -> Finding:
        return Finding(False, labels=(expected, NO_LABEL))
