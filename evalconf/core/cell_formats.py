"""A spreadsheet's value as its number format shows it: 0.19 under `0%` is 19%.

A workbook does not store the reader's language, so the separators and month names are English,
and a date in the system's own format is ISO 8601.
"""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|e[-+]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL
)
_CONDITION = re.compile(r"\[([<>=]{1,2})(-?\d+(?:\.\d+)?)\]")
_COMPARE = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
# The formats that follow the system, those that are ISO already, and names in another language.
_SHOWN_AS_ISO = re.compile(
    r"mm-dd-yy$|m/d/yy h:mm$|yyyy\\?-mm\\?-dd|h:mm:ss$|\[\$-(F[48]00|x-sys)"
    r"|\[\$-(?!\w*09\]|en).*(mmm|ddd)",
    re.IGNORECASE,
)
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def format_as_stored(value: object, number_format: str | None) -> str:
    """A cell's value as text, without its number format."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int | float) and abs(value) < 1e15 and value == int(value):
        # The format 0000000 is how a spreadsheet keeps an id's leading zeros.
        width = len(number_format) if number_format and set(number_format) == {"0"} else 0
        return str(int(value)).zfill(width)
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")


def format_as_shown(value: object, number_format: str | None) -> str:
    """A cell's value as its number format shows it."""
    code = number_format or "General"
    if isinstance(value, timedelta):
        return _format_duration(round(value.total_seconds()), _sections(code)[0])
    if isinstance(value, datetime | time):
        moment = value if isinstance(value, datetime) else datetime.combine(date.min, value)
        if ".0" not in code and moment.year < date.max.year:
            # A time is stored as a fraction of a day, which often falls just short.
            moment = (moment + timedelta(milliseconds=500)).replace(microsecond=0)
        if _SHOWN_AS_ISO.match(code):
            return format_as_stored(moment if isinstance(value, datetime) else moment.time(), None)
        return _format_moment(moment, _sections(code)[0])
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        # A format can hide a value altogether, which must not make it an empty cell.
        return _format_number(value, _sections(code)).strip() or _general(value)
    return format_as_stored(value, None)


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:255]):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]  # a currency
    if token[0] in "[_*":
        return ""  # a colour, or padding
    return token[1:] if token[0] == "\\" else token.strip('"')


def _general(value: float) -> str:
    """Spreadsheets keep 15 digits, so 0.1 + 0.2 shows as 0.3."""
    return format_as_stored(value if isinstance(value, int) else float(f"{value:.15g}"), None)


def _choose_section(value: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The part of a format that applies, and whether it leaves the minus sign to us."""
    tests = [next(filter(None, map(_CONDITION.fullmatch, one)), None) for one in sections[:3]]
    if any(tests):
        for section, test in zip(sections, tests, strict=False):
            if not test or _COMPARE.get(test[1], eq)(value, float(test[2])):
                return section, True
    numeric = [section for section in sections[:3] if "@" not in section] or [["General"]]
    if value < 0 and len(numeric) > 1:
        return numeric[1], False
    return numeric[2 if value == 0 and len(numeric) > 2 else 0], True


def _format_number(value: float, sections: list[list[str]]) -> str:
    tokens, signed = _choose_section(value, sections)
    sign = "-" if signed and value < 0 else ""
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        text = _general(abs(value))
        return sign + "".join(text if t.lower() == "general" else _literal(t) for t in tokens)
    if "/" in tokens and "?" in tokens:
        return sign + _format_fraction(abs(value), tokens)
    number = Decimal(_general(abs(value))).scaleb(2 * tokens.count("%"))
    tail = "".join(tokens[places[-1] + 1 :])
    number = number.scaleb(-3 * (len(tail) - len(tail.lstrip(","))))  # `0,` shows thousands
    point = tokens.index(".") if "." in tokens[: places[-1] + 2] else len(tokens)
    whole = [at for at in places if at < point]
    decimals = places[len(whole) :]
    step = Decimal(1).scaleb(-len(decimals))
    parts = ["" if token == "," else _literal(token) for token in tokens]
    for at, token in enumerate(tokens):
        if token[:2].lower() in ("e+", "e-"):
            power = Decimal(f"{number:.{len(decimals)}e}").adjusted() if number else 0
            power -= power % max(len(whole), 1)
            number = number.scaleb(-power)
            parts[at] = f"E{power:+0{len(token) - 1}d}"
    rounded = number.quantize(step, context=_EXACT)
    left, _, right = f"{rounded:f}".partition(".")
    left = left.lstrip("0").zfill(sum(tokens[at] == "0" for at in whole))
    if whole and "," in tokens[whole[0] : whole[-1]]:
        left = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", left)
    for at in reversed(whole):  # the first place takes all the digits that are left
        parts[at], left = (left, "") if at == whole[0] else (left[-1:], left[:-1])
    if not whole:
        parts[point] = left + "."
    right = right.rstrip("0").ljust(sum(tokens[at] == "0" for at in decimals), "0")
    for index, at in enumerate(decimals):
        parts[at] = right[index : index + 1]
    if decimals and not right:
        parts[point] = parts[point].rstrip(".")
    return (sign if rounded else "") + "".join(parts).strip()


def _format_fraction(value: float, tokens: list[str]) -> str:
    before, _, after = "".join(tokens).partition("/")
    if fixed := re.match(r"[1-9]\d*", after):
        below = int(fixed[0])
    else:
        below = Fraction(value).limit_denominator(max(10 ** after.count("?") - 1, 1)).denominator
    above = round(value * below)
    whole, above = divmod(above, below) if " " in before.strip() else (0, above)
    return f"{whole or ''} {above}/{below}".strip() if above else str(whole)


def _format_duration(seconds: int, tokens: list[str]) -> str:
    parts = []
    for token in tokens:
        letters = token.strip("[]").lower()
        if len(set(letters)) == 1 and (unit := {"h": 3600, "m": 60, "s": 1}.get(letters[0])):
            count = abs(seconds) // unit
            parts.append(str(count if token[0] == "[" else count % 60).zfill(len(letters)))
        else:
            parts.append(_literal(token))
    sign = "-" if seconds < 0 else ""
    return sign + "".join(parts)


def _format_moment(moment: datetime, tokens: list[str]) -> str:
    kinds = [token[0].lower() for token in tokens if token[0].lower() in "ymdhs"]
    twelve = any(token.lower() == "am/pm" for token in tokens)
    hour = (moment.hour - 1) % 12 + 1 if twelve else moment.hour
    numbers = {"d": moment.day, "h": hour, "s": moment.second, "m": moment.month}
    names = {"m": _MONTHS.split()[moment.month - 1], "d": _DAYS.split()[moment.weekday()]}
    parts, seen, fraction = [], 0, iter(f"{moment.microsecond:06}")
    for token in tokens:
        kind, width = token[0].lower(), len(token)
        if token.lower() == "am/pm":
            parts.append("AM" if moment.hour < 12 else "PM")
        elif kind not in "ymdhs":
            parts.append(next(fraction, "0") if token == "0" else _literal(token))
        else:
            # Beside hours or seconds, `m` means minutes.
            minutes = kinds[seen - 1 : seen] == ["h"] or kinds[seen + 1 : seen + 2] == ["s"]
            seen += 1
            if kind == "y":
                parts.append(str(moment.year)[0 if width > 2 else -2 :])
            elif kind in names and width > 2:
                parts.append(names[kind][: 3 if width == 3 else None])
            else:
                number = moment.minute if kind == "m" and minutes else numbers[kind]
                parts.append(str(number).zfill(width))
    return "".join(parts).strip()
