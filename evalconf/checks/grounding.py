"""Checks on what a search found, and on an output's citations of it.

A quote is found in passages whatever their markup, typography and chunk size.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import pairwise
from math import isfinite, log2
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from evalconf.checks.numerals import amounts_in
from evalconf.checks.rule import HOLDS, Finding, Rule
from evalconf.core import limits
from evalconf.core.chunk import TOP, Hit
from evalconf.core.errors import NothingToCheckError
from evalconf.core.facts import flatten, is_fact, is_reordered, pair_facts
from evalconf.core.fields import as_list, as_text
from evalconf.core.matching import compile_pattern, plain_form, text_forms, validate_pattern
from evalconf.core.messages import read_passages
from evalconf.core.output import Output
from evalconf.core.steps import Passage
from evalconf.core.text import Span, list_values, loose_form, quoted, visible

CitationPattern = Annotated[
    Annotated[str, AfterValidator(validate_pattern)] | None,
    Field(description="A pattern for citations, whose first group is the ref."),
]
_DOC = r"(?i:doc) ?[:：]"
_LEAD = rf"[ *`^]{{0,3}}(?:[^\W\d]{{1,12}}[.:]? )?{_DOC}"  # such as "see doc:"
_NAMED = (
    rf"\\?[\[【［〔⟦]{_LEAD}([^\[\]【】［］〔〕⟦⟧\n]*+)[\]】］〕⟧]"
    rf"|[(（{{<]{_LEAD}([^()（）{{}}<>\[\]\n]*+)[)）}}>]"
)
_NEXT_REF = rf"(?:[,;，；|]|\s(?:and|und|&)\s|\s)\s?{_DOC}"
_RANGE = r"\d{1,3}(?: ?[-–] ?\d{1,3})?"
_NTH = rf"(?:(?i:sources?|quellen?|do[ck](?:ument)?|passage) ?)?{_RANGE}"
_POSITIONAL = (
    r"```(?s:.*?)(?:```|\Z)|`[^`\n]*+`|(?<=\w)\[0\]"  # in code, `items[1]` is no citation
    rf"|\\?[\[【［]\^?({_NTH}(?: ?[,;，] ?{_NTH})*+)(?:†[^\[\]【】\n]{{0,80}})?\\?[\]】］]"
)
_compiled = cache(re.compile)

_ABBREVIATION = (
    r"inkl|exkl|zzgl|abzgl|mwst|ust|bzw|ca|ggf|evtl|vgl|bspw|nr|max|min|mind|mtl|monatl|jährl"
    r"|std|mio|mrd|tsd|abs|gem|lt|sog|bzgl|gesetzl|tägl|einschl|zusätzl|ziff|kap|stk|pkt|fr|sfr"
    r"|incl|excl|approx|vs|cf|mr|mrs|ms|dr|prof|fig|avg"
)
_MONTH = r"Jan|Feb|März|Apr|Mai|Jun|Jul|Aug|Sep|Okt|Nov|Dez"
_ARTICLE = r"[Aa]m|[Ii]m|[Dd]e[mnrs]|[Dd]ie|[Dd]as|[Vv]om|[Zz]u[mr]|[Jj]ede[mnrs]?|[Aa]b"
# What stands before a full stop that ends nothing: an abbreviation, an initial or an ordinal.
_NO_END = rf"(?:\b(?i:{_ABBREVIATION})|(?<![\w'/])[^\W\d_]|\b(?:{_ARTICLE}) \d\d?\d?)\Z"
_GOES_ON = rf"\. (?:\(?[a-zäöüß]|(?<=\d\. )(?:{_MONTH}))"
# These end no sentence where a number follows, as in `Jan. 5` and `Art. 3`.
_BEFORE_A_NUMBER = (
    r"\b(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|O[ck]t|Nov|De[cz]|Nos?|Art|Sec|Ch|Vol|Tel|[Ee]xt|pp)\Z"
)
# A letter that names one of several is no initial, so a sentence may end in `Plan B.`
_LETTERED = (
    r"\b(?i:plan|tier|option|type|typ|class|klasse|zone|group|gruppe|level|stufe|model|modell|size"
    r"|größe|grade|package|paket|tarif|variante?|category|kategorie|section|part|teil|annex"
    r"|appendix|anhang|anlage|vitamin|usb)[ -][A-Z]\Z"
)
_MAY_END = r"(?:\d|\b(?i:etc|usw|inc|ltd|co|corp|no|mo|yr|jan|feb|aug|sept?|oct|nov|dec)|\.)\Z"
_END = r"(?<![.!?])[.!?؟]++[\"')\]]*+(?=[\s\0]|$)|[。\n]|(?<=[\u3040-\u9fff])[!?]"
# A citation that trails the full stop still belongs to the sentence before it.
_TRAILING_CITATIONS = r"(?:[^\S\n]*+\(?\0++\)?[.,]?)*+"

Metric = Annotated[
    Literal["hit", "recall", "precision", "mrr", "ndcg"],
    Field(description="What `retrieval` measures. Only `hit` decides without `pass_at`."),
]
Depth = Annotated[int | None, Field(ge=1, description="How many passages count. Default: all.")]
ExpectedBy = Annotated[
    Literal["ref", "text"],
    Field(description="Whether `retrieval` expects passages by their refs, or by quotes of them."),
]
Relevance = dict[str, float]  # the grade of each expected ref or quote

_WORDS_OF_A_SENTENCE = 5
_WORDS_OF_PROSE = 15  # where there is no full stop

_SUFFIXES = (
    "md", "markdown", "mdx", "txt", "rst", "html", "htm", "pdf", "docx", "pptx", "xlsx", "csv",
    "tsv", "ipynb", "jsonl",
)  # fmt: skip

# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[^\W\d_{_UNSPACED}]+|\d+(?:[.,]\d+)*|[{_UNSPACED}%€$£¥]"
_STRUCK = r"(?<!~)~~[^\s~][^~]*~~(?!~)"
_HOP = r"\A\s*<\d+-hop>"  # Ragas puts this before each context of a multi-hop question

_LONG = 15  # words, from which most of a quote is enough
_RUN = 4  # words in a row that a passage must share with a quote for them to count
_PIECE = 8  # words that make a passage a part of a quote, and a gap a part that was cut off
_SMALL_EDIT = 3  # words
_NEAR = 0.4  # the share of words in common, from which a sentence is much like a quote

Words = tuple[str, ...]


class Citation(NamedTuple):
    """A ref that an output cites, and where it does."""

    ref: str
    span: Span


def find_citations(
    text: str, pattern: str | None = None, retrieved: Sequence[str] | None = None
) -> list[Citation]:
    """Find a text's citations, in their order.

    With the `retrieved` refs, `[1]` cites the first, and each ref is spelt as it is there.
    """
    refs = retrieved or ()
    known = {_folded(ref): ref for ref in refs} | {ref: ref for ref in refs}
    if pattern:
        found = list(_find_by_pattern(text, pattern))
        if not any(map(str.isdecimal, refs)):  # else a number is an id
            found = [Citation(_at_position(ref, refs), span) for ref, span in found]
    else:
        found = list(_find_named(text, known))
        if retrieved is not None:
            found += _find_positional(text, refs)
    spelt = (Citation(known.get(ref) or known.get(_folded(ref), ref), span) for ref, span in found)
    return sorted(spelt, key=lambda citation: citation.span)


def _folded(ref: str) -> str:
    return plain_form(ref).text.casefold()


def _find_by_pattern(text: str, pattern: str) -> Iterator[Citation]:
    taken = bytearray(len(text))
    for form in text_forms(text):
        for match in compile_pattern(pattern).finditer(form.text, timeout=limits.REGEX_SECONDS):
            start, end = form.written(match.span())
            if not any(taken[start:end]):
                taken[start:end] = b"\1" * (end - start)
                yield Citation((match[1 if match.re.groups else 0] or "").strip(), (start, end))


def _find_named(text: str, known: dict[str, str]) -> Iterator[Citation]:
    for match in _compiled(_NAMED).finditer(text):
        for part in _compiled(_NEXT_REF).split(match[1] or match[2] or ""):
            whole = part.strip(" \t\\*`,;")
            # A comma may also be part of a file's name.
            between = r"[,;，；]" if "#" in whole.partition(",")[0] else r"[;，；]|,\s"
            for ref in [whole] if _folded(whole) in known else re.split(between, whole):
                yield Citation(ref.strip(), match.span())


def _find_positional(text: str, refs: Sequence[str]) -> Iterator[Citation]:
    for match in _compiled(_POSITIONAL).finditer(text):
        for numbers in re.findall(_RANGE, match[1] or ""):
            ends = [int(number) for number in re.findall(r"\d+", numbers)]
            for number in dict.fromkeys([*range(ends[0], min(ends[-1], len(refs))), *ends]):
                yield Citation(_at_position(str(number), refs), match.span())


def _at_position(ref: str, refs: Sequence[str]) -> str:
    is_position = ref.isdecimal() and len(ref) <= 3 and 1 <= int(ref) <= len(refs)
    return refs[int(ref) - 1] if is_position and ref not in refs else ref


def mask_citations(text: str, citations: Iterable[Citation]) -> str:
    """Put NULs for the citations, whose digits and dots are neither numbers nor full stops."""
    parts, at = [], 0
    for _ref, (start, end) in citations:
        if start >= at:
            parts += [text[at:start].replace("\0", " "), "\0" * (end - start)]
            at = end
    return "".join([*parts, text[at:].replace("\0", " ")])


class CitationsResolve(Rule, frozen=True):
    """Every citation names a passage that was retrieved."""

    citation: CitationPattern = None

    def find(self, output: Output, value: None) -> Finding:
        retrieved = [passage.ref for passage in output.passages or ()]
        if not (citations := find_citations(output.text, self.citation, retrieved)):
            raise NothingToCheckError("cites nothing")
        if not (unknown := [citation for citation in citations if citation.ref not in retrieved]):
            return HOLDS
        refs = {f"[{ref}]" if ref.isdecimal() else visible(ref): None for ref, _span in unknown}
        return Finding(
            False,
            f"cites {list_values(refs)}, which {'was' if len(refs) == 1 else 'were'} not retrieved "
            f"(retrieved: {list_values(retrieved, 20) or 'nothing'})",
            unknown[0].span,
        )


class NumbersCited(Rule, frozen=True):
    """Every sentence that names an amount also has a citation."""

    citation: CitationPattern = None

    def find(self, output: Output, value: None) -> Finding:
        text = output.text
        form = plain_form(mask_citations(text, find_citations(text, self.citation, ())))
        if not (amounts := amounts_in(form.text)):
            raise NothingToCheckError("names no amount")
        ends = find_sentence_ends(form.text)
        cited = {bisect_right(ends, mask.start()) for mask in re.finditer("\0+", form.text)}
        if not (bare := [span for span in amounts if bisect_right(ends, span[0]) not in cited]):
            return HOLDS
        named = list_values(form.text[slice(*span)] for span in bare)
        return Finding(
            False, f"names {named} in a sentence with no citation", form.written(bare[0])
        )


def find_sentence_ends(plain: str) -> list[int]:
    """Find where the sentences end in a text's plain form, whose citations are masked."""
    ends: list[int] = []
    for end in _compiled(_END).finditer(plain):
        if (ends and end.end() <= ends[-1]) or _goes_on(plain, end):
            continue
        trailing = end[0] != "\n" and _compiled(_TRAILING_CITATIONS).match(plain, end.end())
        ends.append((trailing or end).end())
    return ends


def split_sentences(text: str) -> list[str]:
    """A text's sentences, each with its citations. A line break may stand within one."""
    line = flatten(text)
    ends = find_sentence_ends(mask_citations(line, find_citations(line)))
    parts = (line[start:end].strip() for start, end in pairwise([0, *ends, len(line)]))
    return [part for part in parts if part]


def _goes_on(text: str, end: re.Match[str]) -> bool:
    if end[0] not in (".", "..."):
        return False
    stop = end.end() - 1
    before = (text, max(stop - 12, 0), stop)
    if _compiled(_LETTERED).search(*before):
        return bool(_compiled(_GOES_ON).match(text, stop))
    if _compiled(_NO_END).search(*before):
        return True
    if re.fullmatch(r"\. \d", text[stop : stop + 3]) and _compiled(_BEFORE_A_NUMBER).search(
        *before
    ):
        return True
    return bool(_compiled(_MAY_END).search(*before) and _compiled(_GOES_ON).match(text, stop))


def read_expected(value: Any, by: str = "ref") -> Relevance:
    """The expected passages with their grades, from a list, `{ref: grade}` or a table's cell.

    Each is a ref or a `Quote`. A sentence can be no ref, so it is a quote even `by` ref.
    """
    if not isinstance(value, dict):
        is_cell = isinstance(value, str) and by == "ref" and not _is_prose(value)
        listed = _split_cell(value) if is_cell else as_list(value)
        if any(isinstance(one, bool) or not isinstance(one, str | int) for one in listed):
            raise ValueError("the value must be a list of refs or quotes, or {ref: grade}")
        value = dict.fromkeys(map(as_text, listed), 1)
    expected: Relevance = {}
    for written, grade in value.items():
        if type(grade) not in (int, float) or not isfinite(grade):
            raise ValueError(f"the grade of '{written}' must be a number, not {grade!r}")
        name = str(written).strip()
        if grade > 0:
            expected[Quote(name) if by == "text" or _is_prose(name) else name] = grade
    return expected


def _is_prose(text: str) -> bool:
    """Whether it reads as a sentence. A page's name may have spaces, but seldom a full stop."""
    if re.search(rf"\S#\S|\.(?i:{'|'.join(_SUFFIXES)})\s*(?:[;|,\n]|$)", text):
        return False
    longest = max(len(part.split()) for part in re.split(r"[;|\n]", text))
    has_stop = text.rstrip().endswith((".", "!", "?"))
    return longest >= (_WORDS_OF_A_SENTENCE if has_stop else _WORDS_OF_PROSE) or "。" in text


def _split_cell(cell: str) -> list[str]:
    # A comma may also be part of a file's name.
    parts = re.split(r"[;|\n]|,(?=[^,]*#)" if "#" in cell.partition(",")[0] else r"[;|\n]", cell)
    return [part for part in parts if part.strip()]


def is_match(expected: str, ref: str) -> bool:
    """Whether a passage's ref is the expected one. Without `#`, any chunk of that source is."""
    if expected == ref or "#" in expected:
        return expected in (ref, f"{ref}#{TOP}")
    source, (stem, _, suffix) = ref.partition("#")[0], expected.rpartition(".")
    # A chunk's ref leaves out its file's suffix.
    return source == expected or (source == stem and suffix.lower() in _SUFFIXES)


def find_expected(expected: str, passages: Sequence[Passage | Hit]) -> list[int]:
    """The places of the passages that have an expected ref, or that hold an expected quote."""
    if isinstance(expected, Quote):
        return expected.find_holders([passage.text for passage in passages])
    return [at for at, passage in enumerate(passages) if is_match(expected, passage.ref)]


def passages_in(part: Any) -> Sequence[Passage]:
    """Read a part of an output as passages. A bare text may be a ref, or the passage itself."""
    named = [
        {"ref": one, "text": str(one)} if type(one) in (str, int) else one for one in as_list(part)
    ]
    return read_passages(named) or ()


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _gains(expected: Relevance, places: dict[str, list[int]], count: int) -> list[float]:
    """The gain at each rank. What is expected pays once, however many chunks have it."""
    unpaid, gains = dict(expected), []
    for at in range(count):
        here = (one for one in unpaid if at in places[one])
        best = max(here, key=expected.__getitem__, default=None)
        gains.append(0 if best is None else unpaid.pop(best))
    return gains


def _valid_expectation(value: Any) -> Any:
    read_expected(value)
    return value


class Retrieved(Rule, frozen=True):
    """The search found the passages that the case expects."""

    parse = _valid_expectation
    scores = True
    metric: Metric = "hit"
    k: Depth = None
    by: ExpectedBy = "ref"

    def find(self, output: Output, value: Any) -> Finding:
        return self._measure(output.passages or (), read_expected(value, self.by))

    def find_in(self, part: Any, output: Output, value: Any) -> Finding:
        return self._measure(passages_in(part), read_expected(value, self.by))

    def _measure(self, ranked: Sequence[Passage], expected: Relevance) -> Finding:
        passages = ranked[: self.k]
        places = {one: find_expected(one, passages) for one in expected}
        score = self._score(passages, expected, places) if expected and passages else 0.0
        words = ""
        if not expected:
            words = "no expected ref has a grade above 0"
        elif lacking := [one for one in expected if not places[one]]:
            named = list_values(quoted(one) if isinstance(one, Quote) else one for one in lacking)
            within = f" in the top {self.k}" if len(passages) < len(ranked) else ""
            found = list_values(passage.ref for passage in passages) or "nothing"
            words = f"did not retrieve {named}{within} (retrieved: {found})"
        elif score < 1:
            gains = _gains(expected, places, len(passages))
            ranks = [str(rank) for rank, gain in enumerate(gains, 1) if gain]
            words = f"retrieved what was expected at rank {list_values(ranks)} of {len(passages)}"
        return Finding(score > 0 if self.metric == "hit" else None, words, score=score)

    def _score(
        self, passages: Sequence[Passage], expected: Relevance, places: dict[str, list[int]]
    ) -> float:
        if self.metric == "hit":
            return float(any(places.values()))
        if self.metric == "recall":
            return sum(map(bool, places.values())) / len(expected)
        if self.metric == "precision":
            # Chunks that share a ref count once, unless their own words were asked for.
            relevant = {
                passages[at].text if isinstance(one, Quote) else passages[at].ref
                for one in expected
                for at in places[one]
            }
            return min(len(relevant) / (self.k or len(passages)), 1.0)
        gains = _gains(expected, places, len(passages))
        if self.metric == "mrr":
            return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)
        ideal = sorted(expected.values(), reverse=True)[: self.k]
        return min(_discounted(gains) / _discounted(ideal), 1.0)


def split_words(text: str) -> Words:
    """A text's words and whole numbers, less letter case, markup, punctuation and deletions."""
    standing = _compiled(_STRUCK).sub(" ", text)
    return tuple(_compiled(_WORD).findall(loose_form(plain_form(standing).text)))


def has_words(words: Words, part: Words) -> bool:
    """Whether the words of `part` stand in a row among `words`."""
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(words)} "


class Quote(str):
    """An expected passage that is named by its words, where a plain `str` names it by its ref."""

    @cached_property
    def words(self) -> Words:
        return split_words(_compiled(_HOP).sub("", self))

    @property
    def is_long(self) -> bool:
        return len(self.words) >= _LONG

    def find_holders(self, texts: Sequence[str]) -> list[int]:
        """The places of the texts that hold the quote: all of a short one, or most of a long one.

        A quote may have been cut into several chunks, which then hold it together. Its clauses
        may stand in another order, where that surely says the same.
        """
        passages = [self._read_in_own_order(text) for text in texts]
        whole = [at for at, words in enumerate(passages) if has_words(words, self.words)]
        if (found := whole or self._find_parts(passages)) or not self.is_long:
            return found
        shared = {
            at: places
            for at, words in enumerate(passages)
            if len(places := self._shared_with(words)) >= _PIECE and not self._differs_from(words)
        }
        if alone := [at for at, places in shared.items() if self._is_most(places)]:
            return alone
        return list(shared) if self._is_most(set().union(*shared.values())) else []

    def overlaps(self, sentence: str) -> bool:
        """Whether the quote is a part of this sentence, or the sentence a part of the quote."""
        words = split_words(sentence)
        return has_words(words, self.words) or has_words(self.words, words)

    def find_nearest(self, sentences: Iterable[str]) -> str:
        """The sentence that is most like the quote. Empty if none is much like it."""
        likeness = {
            one: SequenceMatcher(None, self.words, split_words(one)).quick_ratio()
            for one in sentences
        }
        near = (one for one in likeness if likeness[one] >= _NEAR)
        return max(near, key=likeness.__getitem__, default="")

    @cached_property
    def _sentences(self) -> dict[str, set[str]]:
        """Each of its sentences, with the words that it has."""
        sentences = split_sentences(plain_form(_compiled(_HOP).sub("", self)).text)
        return {one: set(split_words(one)) for one in sentences}

    def _read_in_own_order(self, text: str) -> Words:
        """A text's words, with the quote's sentences for those that only reorder them."""
        words = split_words(text)
        if has_words(words, self.words):
            return words
        if not (near := [one for one, own in self._sentences.items() if own.issubset(words)]):
            return words
        sentences = split_sentences(plain_form(text).text)
        restored = [next((own for own in near if is_reordered(own, one)), one) for one in sentences]
        return words if restored == sentences else split_words(" ".join(restored))

    def _find_parts(self, passages: Sequence[Words]) -> list[int]:
        """Passages of which one ends with the quote's start, and the next goes on, to its end."""
        words = self.words
        routes: dict[int, list[int]] = {}  # by the number of its words that they hold
        for at, passage in enumerate(passages):
            for size in range(1, min(len(words) - 1, len(passage)) + 1):
                if passage[-size] == words[0] and passage[-size:] == words[:size]:
                    routes.setdefault(size, [at])
        for start in range(1, len(words)) if routes else ():
            # Chunks may overlap, so the next one can begin before the last has ended.
            route = next((routes[size] for size in sorted(routes) if size >= start), None)
            for at, passage in enumerate(passages):
                if route and passage[:1] == words[start : start + 1] and at not in route:
                    rest = words[start : start + len(passage)]
                    if passage[: len(rest)] == rest:
                        routes.setdefault(start + len(rest), [*route, at])
        return sorted(routes.get(len(words), ()))

    def _differs_from(self, passage: Words) -> bool:
        """Whether a passage that has a stretch of the quote states another fact in or beside it."""
        edits = SequenceMatcher(None, self.words, passage, autojunk=False).get_opcodes()
        runs = {at for at, (tag, a, b, *_) in enumerate(edits) if tag == "equal" and b - a >= _RUN}
        for at, (tag, start, end, own_start, own_end) in enumerate(edits):
            was, now = self.words[start:end], passage[own_start:own_end]
            if tag == "equal" or runs.isdisjoint((at - 1, at + 1)):
                continue
            if at in (0, len(edits) - 1):  # the passage may go on, or have been cut here
                now = now[len(now) - len(was) :] if at == 0 else now[: len(was)]
                if len(now) != len(was):
                    continue
            if max(len(was), len(now)) <= _SMALL_EDIT:
                changes = pair_facts(*(_with_negations(side) for side in (was, now)))
                # A number that is only added may be that of a list's item or a footnote.
                if any(one.was or not one.now.isdecimal() for one in changes):
                    return True
        return False

    def _shared_with(self, passage: Words) -> set[int]:
        """The places of its words that the passage has too, with their neighbours."""
        runs = {passage[at : at + _RUN] for at in range(len(passage) - _RUN + 1)}
        starts = (at for at in range(len(self.words)) if self.words[at : at + _RUN] in runs)
        return {start + step for start in starts for step in range(_RUN)}

    def _is_most(self, places: set[int]) -> bool:
        """A small gap may hide another fact, such as the price of another plan."""
        if 2 * len(places) <= len(self.words):
            return False
        marked = " ".join("|" if at in places else word for at, word in enumerate(self.words))
        gaps = (gap.split() for gap in marked.split("|"))
        return not any(len(gap) < _PIECE and any(map(is_fact, gap)) for gap in gaps)


def _with_negations(words: Words) -> list[str]:
    """`split_words` leaves only a `t` of the `n't` in `isn't`."""
    return ["not" if word == "t" else word for word in words]
