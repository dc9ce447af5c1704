"""Numbers and amounts, as people write them in English and German."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from evalconf.core.text import Span

Notation = Literal["en", "de"]

_POWERS = {
    3: r"thousand|tausend|tsd\.?",
    6: r"million(?:s|en)?|mio\.?",
    9: r"billions?(?!\w)|bn|milliarden?|mrd\.?",
    12: r"trillions?|billionen|bio\.",
}
_SCALE = "|".join(_POWERS.values())
_COMMA = r"(?:,|\{,\})"  # the second is LaTeX's
_DIGITS = (
    rf"[1-9]\d{{0,2}}(?:(?:(?:,\d\d){{0,6}}(?:{_COMMA}\d{{3}})+)(?:\.\d+)?"
    r"|(?:\.\d{3})+(?:,\d+)?|(?:[ ']\d{3})+(?:[.,]\d+)?)(?!\d)"
    rf"|\d+(?:(?:\.|{_COMMA})\d+)?|(?<![\w.)\]])\.\d+"
)
_NUMBER = (
    r"(?P<minus>(?<![\w)%-])-[€$£¥₹]?)?(?P<latex>\\[dt]?frac\{)?"
    r"(?<![A-Za-z\d_])"  # not the 2 of m2
    rf"(?:(?P<whole>\d{{1,9}}) (?=\d/[2-9](?![\d/])))?(?P<digits>{_DIGITS})"
    r"(?:[eE](?P<exponent>[-+]?\d{1,3})\b|(?(latex)\}\{|/)(?P<divisor>[1-9]\d{0,8})(?![\d/])\}?"
    r"|(?P<tens> ?(?:\\times|\\cdot|[x×·*]) ?10)?\^\{?(?P<power>-?\d{1,3})(?!\d)\}?"
    rf"| ?(?P<scale>(?i:{_SCALE})|(?<=\d)k)(?!\w))?"
)
# The exponent of a unit or the index of a variable, as in m^2, \text{cm}^{2} and x_{1}.
_SCRIPT = r"(?<![\d])\^(?:\{-?\d+\}|-?\d+)|_\{\d+\}"
# Digits with all that may join them into one number.
_DIGIT_RUN = r"(?:(?<![\w.)\]])\.)?\d++(?:[.,']\d++| \d{3}(?!\d))*+"
_PLAIN_SEPARATORS = str.maketrans("\u00a0\u2009\u202f’٫٬", "   '.,")
_DATE = r"\d\d?\.\d\d?\.\d{4}|\d{4}\.\d\d\.\d\d"
_MORE_OF_IT = rf"(?<=\d)(?:[^\S\n]?(?i:{_SCALE})|[kK]|\{{,\}}\d+)(?!\w)"
_MINUS = r"(?<![^\s(\[:=$€£])[-−]\Z"
_GERMAN = (
    r"\b(?:der|das|und|ist|sind|ein|eine|kostet|kosten|beträgt|macht|ergibt|für|von|mit|es|sie"
    r"|insgesamt|antwort|ergebnis|summe|preis|betrag|gesamt)\b|\d,\d\d?(?!\d)|\d\.\d{3}[.,]\d"
)
_ENGLISH = (
    r"\b(?:the|and|is|are|of|to|it|costs?|for|with|answer|total|about|has)\b"
    r"|[$£]\d|\d\.\d\d?(?![\d.])|\d,\d{3}[.,]\d"
)
_FIGURE = r"(?:\d+(?:[.,']\d+| \d{3}(?!\d)){0,8}+(?:[.,]-{1,2})?|[.,]\d+)"
_CURRENCY = (
    r"[€$£¥₹¢₩₺₽₪]|(?<![^\W\d])(?:T?EUR|USD|GBP|CHF|CAD|AUD|NZD|JPY|CNY|RMB|INR|SEK|NOK|DKK|PLN"
    r"|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|KRW|AED|S?Fr\.)(?![^\W\d])"
)
_UNIT = (
    r"[%‰]|v\. ?H\.|(?i:(?:(?:US|U\.S\.|canadian|australian|british|swiss|schweizer"
    r"|(?:kanad|austral|brit|amerikan)ischen?)[ -]?)?(?:eur(?:os?)?|usd|gbp|chf|dollars?|pounds?"
    r"|pfund|franken|francs?|yen|yuan|rupees?|kronen|bucks|(?:euro)?cents?|pence|ct"
    r"|prozent(?:punkte?n?)?|percent(?:age points?)?|per cent|pct))\b"
)
_AMOUNT = (
    rf"(?:{_CURRENCY}|\bEuro(?= \d+[.,][\d-]))[^\S\n]?-?{_FIGURE}"
    rf"|(?<![\w.,']){_FIGURE}(?:[^\S\n]?(?i:{_SCALE}|[km]))?(?:[^\S\n]|-)?"
    rf"(?:(?:US-?)?(?:{_CURRENCY})|{_UNIT})"
)
_SUM = rf"(?:(?:{_CURRENCY}) ?)?{_FIGURE} ?(?:{_CURRENCY}|%)?"
# As spreadsheets show a value whose last digits are not the number that was meant.
_NO_PLAIN_NUMBER = {
    rf"(?:(?:{_CURRENCY}) ?)?\({_SUM}\)(?: ?(?:{_CURRENCY}|%))?|{_SUM}(?<![.,-])-": (
        "may be a negative number"
    ),
    r"#[A-Z]+/0!": "is a spreadsheet's error",
    rf"{_DATE}|\d+/\d+/\d+|\d+(?:[-:T]\d+| \d\d?:\d+)+": "is a date, a time or a range",
}
_compiled = cache(re.compile)


class Numeral(NamedTuple):
    """A number in a text, with each value that it may have."""

    readings: tuple[Decimal, ...]  # the likelier first, where nothing says what `1.234` means
    span: Span


def amounts_in(plain: str) -> list[Span]:
    """Find where a text's plain form names sums of money and percentages."""
    return [match.span() for match in _compiled(_AMOUNT).finditer(plain)]


def find_last_number(plain: str, notation: Notation | None = None) -> Numeral | None:
    """Read the last number of a text's plain form, which is usually the result."""
    plain = _compiled(_SCRIPT).sub(lambda script: "\0" * len(script[0]), plain)
    if not (last := deque(_compiled(_NUMBER).finditer(plain), maxlen=1)):
        return None
    match = last[0]
    readings = _list_readings(match["digits"].replace("{,}", ","), plain, notation)
    # With room for every digit, so that long numbers are not rounded.
    with localcontext(prec=len(match[0]) + 28, Emax=MAX_EMAX, Emin=MIN_EMIN):
        return Numeral(tuple(_compute_value(match, Decimal(one)) for one in readings), match.span())


def doubt_about(plain: str) -> str | None:
    """Why a text that is given as one number cannot be taken for its last one."""
    forms = _NO_PLAIN_NUMBER.items()
    return next((why for form, why in forms if _compiled(form).fullmatch(plain.strip())), None)


def _compute_value(match: re.Match[str], digits: Decimal) -> Decimal:
    factor = Decimal(-1 if match["minus"] else 1)
    factor = factor.scaleb(int(match["exponent"] or 0)) / int(match["divisor"] or 1)
    if match["tens"]:
        factor = factor.scaleb(int(match["power"]))
    elif match["power"] and digits:
        digits **= int(match["power"])
    if scale := match["scale"]:
        powers = (n for n, words in _POWERS.items() if re.fullmatch(words, scale.lower()))
        factor = factor.scaleb(next(powers, 3))
    return Decimal(match["whole"] or 0).copy_sign(factor) + digits * factor


def cuts_a_number(text: str, span: Span, *, lenient: bool = False) -> bool:
    """Whether the span begins or ends within a longer number: 45 in 450, but not in 45.00.

    Where the text can be read either way, as `1 450`, `-45` and `45k` can, `lenient` says no.
    """
    start, end = span
    if text[start : start + 1].isdecimal():
        if _number_around(text, start, lenient):
            return True
        if not lenient and _compiled(_MINUS).search(text, max(start - 1, 0), start):
            return True
    ends_in_digit = text[end - 1 : end].isdecimal()
    if ends_in_digit and not lenient and _compiled(_MORE_OF_IT).match(text, end):
        return True
    if not (number := _number_around(text, end, lenient)):
        return False
    part, whole = (text[number[0] : at].translate(_PLAIN_SEPARATORS) for at in (end, number[1]))
    if not (part[-1].isdecimal() and re.fullmatch(r"[.,]?0+", whole[len(part) :])):
        return True
    return len({Decimal(one) for n in (part, whole) for one in _list_readings(n, text, None)}) > 1


def _number_around(text: str, at: int, lenient: bool) -> Span | None:
    """The number that has characters on both sides of a place."""
    if not (text[at - 1 : at].isdecimal() or text[at : at + 1].isdecimal()):
        return None
    numbers = _numbers_in(text, lenient)
    before = bisect_left(numbers, (at, 0)) - 1
    return numbers[before] if before >= 0 and at < numbers[before][1] else None


@lru_cache(maxsize=8)
def _numbers_in(text: str, lenient: bool) -> list[Span]:
    spans: list[Span] = []
    for run in _compiled(_DIGIT_RUN).finditer(text.translate(_PLAIN_SEPARATORS)):
        before, after = text[run.start() - 1 : run.start()], text[run.end() : run.end() + 1]
        is_list = before == "," or before + after == "[]"  # as JSON and CSV write one
        spans += _split(run[0], run.start(), is_list=is_list, lenient=lenient)
    return spans


def _split(run: str, start: int, *, is_list: bool, lenient: bool) -> Iterator[Span]:
    """The numbers in a run of digits: one in `1,450.50`, and three in `44,45,46` or a date."""
    is_number = _compiled(_DIGITS).fullmatch(run)
    if " " in run and (lenient or not is_number):
        mark = " "
    elif "," in run and (is_list or not is_number):
        mark = ","
    elif "'" in run and not is_number:
        mark = "'"
    elif "." in run and not is_number and (lenient or re.fullmatch(_DATE, run)):
        mark = "."
    else:
        yield start, start + len(run)
        return
    for part in run.split(mark):
        yield from _split(part, start, is_list=is_list, lenient=lenient)
        start += len(part) + 1


def _list_readings(digits: str, text: str, notation: Notation | None) -> list[str]:
    marks = re.findall("[.,]", digits)
    whole = re.sub(r"\D", "", digits)
    if not marks or (len(marks) > 1 and len(set(marks)) == 1):
        return [whole]
    places = len(digits.rpartition(marks[-1])[2])
    decimal = f"{whole[:-places]}.{whole[-places:]}"
    if not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        return [decimal]
    if notation := notation or _notation_of(text):
        return [whole if (marks[0] == ",") == (notation == "en") else decimal]
    if marks[0] == ".":
        return [decimal, whole]
    return [whole] if digits.endswith("0") else [whole, decimal]  # nobody means 18 by 18,000


@lru_cache(maxsize=8)
def _notation_of(text: str) -> Notation | None:
    german, english = (len(_compiled(signs).findall(text.lower())) for signs in (_GERMAN, _ENGLISH))
    return None if german == english else "de" if german > english else "en"
