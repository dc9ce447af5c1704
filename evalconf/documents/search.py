"""Keyword search by BM25: the terms of a text, the index, and the checksums that guard it.

An index is written once and ties have a fixed order, so every machine finds the same chunks.
"""

import math
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import regex
import Stemmer
import tantivy
from blake3 import blake3

from evalconf.core.settings import stemmers_for

# Indexes add 32-bit floats in an order of their own, so closer scores than this are one score.
_TIE = 1e-5
_FUSION_DAMPING = 60
FUSION_DEPTH = 50

_TERMS = "terms"
_POSITION = "position"
_WRITER_BYTES = 512_000_000

_FILE_NAME = "checksums"

# Raise the number when terms change: cached terms and indexes are then made again.
TOKENISER_VERSION = f"1-{Stemmer.version()}"

_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD_CHARACTER = r"[\p{L}\p{M}\p{N}]"
_RUNS = regex.compile(
    rf"(?V1)(?P<syllables>[{_SYLLABIC}]+)"
    rf"|(?P<letters>[[\p{{L}}\p{{M}}]&&[{_UNSPACED}]]+)"
    rf"|(?P<word>[{_WORD_CHARACTER}--[{_SYLLABIC}]--[[\p{{L}}\p{{M}}]&&[{_UNSPACED}]]]+)"
)
_LETTER_WITH_MARKS = regex.compile(r"\P{M}\p{M}*")
_IDEOGRAPH = regex.compile(r"[\p{Han}\p{Hangul}]")
_DIGIT = regex.compile(r"\p{Nd}")
# What writers may omit or cannot see: Arabic and Hebrew vowels, tatweel, soft hyphens, joiners.
_OPTIONAL = regex.compile(
    r"(?V1)[[\p{Mn}&&[\u0591-\u06ff]]\u0640\ufe00-\ufe0f[\p{Cf}--\u200b]]|(?<=i)\u0307"
)
# Only these scripts: the marks of Indic scripts are vowels, and Cyrillic's make other letters.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+")
_ALEF_FORMS = str.maketrans("أإآٱ", "اااا")
_LETTER_FORMS = str.maketrans(
    dict(zip("ةىیکёıłøđħς", "هييكеilodhσ", strict=True)) | {"æ": "ae", "œ": "oe"}
)

_PREFIX_LENGTH = 5
_LONGEST_WORD = 64
_REMEMBERED_WORDS = 1_000_000


class Scored(NamedTuple):
    """A chunk's position in an index, with its score for a query."""

    position: int
    score: float


def find_best_chunks(
    fetch: Callable[[int, int], Sequence[Scored]], top_k: int, size: int
) -> list[Scored]:
    """The `top_k` best of an index of `size` chunks. Among tied chunks the earlier one wins.

    `fetch(n, last)` gives the n highest scores, highest first, and may leave out the positions
    after `last`. While a tie reaches past what it gave, it is asked for earlier members of that
    tie, so that a tie of all chunks is never fetched whole.
    """
    if top_k < 1 or size < 1:
        return []
    limit, last = top_k + 1, size
    scores: dict[int, float] = {}
    while True:
        found = fetch(min(limit, size), last)
        scores = dict(found) | scores
        ranked = _rank(scores)[:top_k]
        if len(found) < limit or limit >= size or _is_below(found[-1].score, ranked[-1].score):
            return [Scored(position, round(score, 4)) for position, score in ranked]
        limit, last = limit * 8, ranked[-1].position


def fuse_rankings(rankings: Iterable[Sequence[Scored]], top_k: int) -> list[Scored]:
    """Merge rankings by reciprocal rank fusion, which needs no common scale for their scores."""
    totals: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, (position, _) in enumerate(ranking, start=1):
            totals[position] += 1 / (_FUSION_DAMPING + rank)
    fused = [Scored(position, round(total, 8)) for position, total in totals.items()]
    return sorted(fused, key=lambda scored: (-scored.score, scored.position))[:top_k]


def _rank(scores: dict[int, float]) -> list[Scored]:
    """Each chunk gets the highest score of its tie."""
    ranked: list[Scored] = []
    for position, score in sorted(scores.items(), key=lambda item: -item[1]):
        is_tied = ranked and not _is_below(score, ranked[-1].score)
        ranked.append(Scored(position, ranked[-1].score if is_tied else score))
    return sorted(ranked, key=lambda scored: (-scored.score, scored.position))


def _is_below(score: float, other: float) -> bool:
    return score < other and not math.isclose(score, other, rel_tol=_TIE)


class Bm25Index:
    """Finds chunks by their position in the order in which they were indexed."""

    def __init__(self, index: tantivy.Index) -> None:
        index.config_reader(reload_policy="manual")
        self._schema = index.schema
        self._searcher = index.searcher()

    @classmethod
    def build(cls, chunk_terms: Iterable[str], folder: Path | None = None) -> "Bm25Index":
        """Index each chunk's space-separated terms, in `folder` or else in memory."""
        schema = tantivy.SchemaBuilder()
        schema.add_text_field(_TERMS, tokenizer_name="whitespace", index_option="freq")
        schema.add_integer_field(_POSITION, fast=True)
        index = tantivy.Index(schema.build(), path=str(folder) if folder else None)
        writer = index.writer(_WRITER_BYTES, num_threads=1)
        for position, terms in enumerate(chunk_terms):
            document = tantivy.Document()
            document.add_text(_TERMS, terms)
            document.add_integer(_POSITION, position)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        return cls(index)

    @classmethod
    def open(cls, folder: Path) -> "Bm25Index":
        return cls(tantivy.Index.open(str(folder)))

    def search(self, terms: str, top_k: int) -> list[Scored]:
        # Term queries, never the query parser: a user's text has no operators.
        clauses = [
            (tantivy.Occur.Should, tantivy.Query.term_query(self._schema, _TERMS, term, "freq"))
            for term in sorted(set(terms.split()))
        ]
        if not clauses:
            return []
        query = tantivy.Query.boolean_query(clauses)
        return find_best_chunks(partial(self._fetch, query), top_k, self._searcher.num_docs)

    def _fetch(self, query: tantivy.Query, limit: int, last: int) -> list[Scored]:
        if last < self._searcher.num_docs:
            early = tantivy.Query.range_query(
                self._schema, _POSITION, tantivy.FieldType.Integer, 0, last
            )
            unscored = tantivy.Query.const_score_query(early, 0)
            query = tantivy.Query.boolean_query(
                [(tantivy.Occur.Must, query), (tantivy.Occur.Must, unscored)]
            )
        hits = self._searcher.search(query, limit, count=False).hits
        positions = self._searcher.fast_field_values(_POSITION, [address for _, address in hits])
        return [
            Scored(int(position or 0), score)
            for position, (score, _) in zip(positions, hits, strict=True)
        ]


def write_checksums(folder: Path) -> None:
    """Record the hashes of an index's files, for `matches_checksums`."""
    (folder / _FILE_NAME).write_bytes(_list_checksums(folder))


def matches_checksums(folder: Path) -> bool:
    """Whether an index is as it was built. A damaged one can still answer, only worse."""
    try:
        return (folder / _FILE_NAME).read_bytes() == _list_checksums(folder)
    except OSError:
        return False


def _list_checksums(folder: Path) -> bytes:
    lines = []
    for path in sorted(folder.iterdir()):
        # Hidden files are tantivy's locks and notes, which no search reads.
        if path.name != _FILE_NAME and not path.name.startswith("."):
            content = blake3()
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    content.update(block)
            lines.append(f"{content.hexdigest()}  {path.name}\n")
    return "".join(lines).encode(errors="replace")


class Tokeniser:
    """Turns text into space-separated terms. One instance may serve several threads.

    A word gives its stem in each language, and the start of a long stem as well. That start
    joins what Snowball leaves apart (compounds, derived words, inflected names), and is all the
    stemming that a language without a Snowball stemmer gets.
    """

    def __init__(self, stemmers: Sequence[str]) -> None:
        self._stemmers = [Stemmer.Stemmer(name, 0) for name in stemmers]
        self._stemmer_lock = threading.Lock()
        self._known = _Memo(self._piece_terms)

    def terms(self, text: str) -> str:
        # Words repeat, so the slow Unicode work is done once for each distinct one.
        return " ".join(map(self._known.__getitem__, text.split()))

    def _piece_terms(self, piece: str) -> str:
        if piece.isascii() and piece.isalnum():
            return " ".join(self._word_terms(piece.lower()))
        terms: list[str] = []
        for run in _RUNS.finditer(_fold(piece)):
            if run.lastgroup == "word":
                terms += self._word_terms(run[0])
            elif run.lastgroup == "syllables":
                terms += _syllable_grams(run[0])
            else:
                terms += _letter_grams(run[0])
        return " ".join(terms)

    def _word_terms(self, word: str) -> list[str]:
        word = word[:_LONGEST_WORD]
        with self._stemmer_lock:
            stems = [stemmer.stemWord(word) or word for stemmer in self._stemmers] or [word]
        if not word.isascii():
            stems = [_without_accents(stem) for stem in stems]
        starts = [stem[:_PREFIX_LENGTH] for stem in stems if not _DIGIT.search(stem)]
        return list(dict.fromkeys(stems + starts))


@cache
def tokeniser_for(languages: tuple[str, ...]) -> Tokeniser:
    """The tokeniser for these languages, which is made once."""
    return Tokeniser(stemmers_for(languages))


class _Memo(dict[str, str]):
    """A bounded cache whose hits cost one dictionary lookup and no Python call."""

    def __init__(self, compute: Callable[[str], str]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> str:
        value = self._compute(key)
        if len(key) <= _LONGEST_WORD:
            if len(self) >= _REMEMBERED_WORDS:
                self.clear()
            self[key] = value
        return value


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    text = _OPTIONAL.sub("", text).translate(_ALEF_FORMS)
    return _DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)


def _without_accents(stem: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", stem))
    return unicodedata.normalize("NFC", bare).translate(_LETTER_FORMS)


def _syllable_grams(run: str) -> Iterator[str]:
    """Pairs, and single characters where one can be a word: kana alone are only sounds."""
    yield from _IDEOGRAPH.findall(run) if len(run) > 1 else run
    yield from _grams(run, 2)


def _letter_grams(run: str) -> Iterator[str]:
    letters = _LETTER_WITH_MARKS.findall(run)
    if len(letters) == 1:
        yield run
    yield from _grams(letters, 2)
    yield from _grams(letters, 3)


def _grams(units: Sequence[str], size: int) -> Iterator[str]:
    return ("".join(units[start : start + size]) for start in range(len(units) - size + 1))
