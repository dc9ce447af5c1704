"""Text to search terms: Unicode folding, Snowball stems, and n-grams where words have no spaces."""

import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import regex
import Stemmer

from evalconf.config.languages import stemmers_for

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
