"""The words of a text, which of them are facts, and the facts that an edit changes."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import zip_longest

from msgspec import Struct

_MONTH = (
    "Jan(?:uary?)?|Feb(?:ruary?)?|Mar(?:ch)?|März|Apr(?:il)?|Ma[iy]|Ju[nl][eiy]?|Aug(?:ust)?"
    "|Sep(?:t|tember)?|O[ck]t(?:ober)?|Nov(?:ember)?|De[cz](?:ember)?"
)
_UNIT = (
    r"(?:second|minute|hour|day|week|month|year|dollar|euro|pound|cent|franc)s?|ms|sec|min|h"
    r"|(?:sekunde|minute|stunde|woche)n?|(?:(?:werk|arbeits|kalender)?tag|monat|jahr)(?:en?)?"
    r"|(?:business|working|calendar) days?|[kmgt]i?b|[kmc]?m|[km]?g|percent|prozent|[ap]m|uhr"
    r"|eur|usd|gbp|chf|franken|°[cf]|[kmgt]?(?:bit|byte|bps)s?"
)
_SCALE = r"thousand|tausend|million(?:en)?|billion|milliarden?|mio|mrd"
_IDEOGRAPHS = r"\u3040-\u30ff\u3400-\u9fff"
# A number is one word with its sign, currency, month and unit, so that a change to those counts.
_NUMBER = (
    rf"(?:(?=[A-S])(?:{_MONTH}|EUR|CHF|GBP)\.? |USD |(?<![^ (=:\[])(?:[-−–+]|[<>≤≥]=? ?))?"
    r"(?:[€$£¥₹] ?)?(?:(?<![^ (=$€£-])\.(?=\d))?"
    r"[A-Za-z_]*+\d+(?:[.,:/'’–-]\d+| \d{3}(?!\d))*+[A-Za-z]*+(?:\+(?![\w+]))?"
    rf"(?:\.? (?:{_MONTH})\b)?(?i: (?:{_SCALE})\b)?"
    rf"(?: ?[%‰€$£¥₹](?!\d)|(?i:(?:[ -]|(?=°))(?:{_UNIT})\b))?"
)
# Signs that say something by themselves. A `$` before a word is a shell's.
_SIGN = r"[✓✔✅☑☐☒✗✘✖❌🚫⛔🔴🟠🟡🟢€£¥₹]|\[[x ]\]|[<>!=]=|[≤≥≠±]|\$(?![ {(]?[A-Za-z_./])"
_WORD = (
    rf"~~[^~]{{1,80}}~~|{_NUMBER}|[{_IDEOGRAPHS}]|[^\W\d{_IDEOGRAPHS}]+(?:['’][^\W\d]+)?|{_SIGN}"
    r"|(?<= )[<>](?= )|(?<=\| )–(?= \|)|[\u2600-\u27bf\u2b50\U0001f300-\U0001faff]"
)
_GERMAN_ONES = "zwei|drei|vier|fünf|sechs|sieben|acht|neun"
_FACT = (
    rf".*[\d¼-¾⅐-⅞²³].*|{_SIGN}|[不没無无]|(?i:(?=.{{4}})(?:{_MONTH})"
    r"|no[nt]?|never|none|nor|neither|nothing|nobody|nowhere|cannot|without|except|unless"
    r"|\w+n['’]t|nicht|nichts|nie|niemals|niemand(?:e[mn])?|nirgend\w+|nein|weder|ohne|au(?:ß|ss)er"
    r"|kein\w*|(?:mon|tues|wednes|thurs|fri|satur|sun)days?|(?:mon|diens|donners|frei|sams|sonn)tags?"
    r"|mindestens|höchstens|frühestens|spätestens|maximal|least"
    r"|mittwochs?|zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|dozen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|twice|half|unlimited|unbegrenzt|hälfte"
    rf"|(?:{_GERMAN_ONES}|\w*zehn|elf|zwölf|\w*(?:zwan|vier|fünf|sech|sieb|acht|neun)zig"
    rf"|\w*drei(?:ß|ss)ig|\w*hundert|\w*tausend)(?:mal|fach|tägig\w*|wöchig\w*|monatig\w*)?|{_SCALE})"
)

# Everyday words, which are a fact only where one takes the place of another in its line.
_ALTERNATIVES = (
    "seconds?|sekunden? minutes?|minuten hours?|hrs?|hourly|stunden?|stündlich\\w* "
    "days?|daily|tag(?:e[ns]?)?|täglich\\w* (?:werk|arbeits)tag(?:en?|s)? "
    "weeks?|wk|weekly|wochen?|wöchentlich\\w* months?|mo|monthly|monat(?:en?|s|lich\\w*)?|mtl "
    "quarter(?:s|ly)?|quartal\\w*|vierteljährlich\\w* "
    "years?|yrs?|yearly|annual(?:ly)?|jahr(?:e[ns]?)?|jährlich\\w*",
    "business|working calendar",
    "weekdays?|werktags|wochentags weekends?|wochenenden?",
    "bytes? ki?b|kilobytes? mi?b|megabytes? gi?b|gigabytes? ti?b|terabytes?",
    "mm cm km miles? mg kg lbs? ml lit(?:er|re)s?",
    "€|eur|euros? \\$|usd|dollars? £|gbp|pounds? chf|franken|francs? cents?",
    "jan feb m[aä]r apr ma[iy] jun jul aug sep o[ck]t nov de[cz]",
    "mon? tue|di wed|mi thu|do fri? sat? sun|so",
    "first|erste[mnrs]? second|zweite[mnrs]? third|dritte[mnrs]? fourth|vierte[mnrs]? "
    "fifth|fünfte[mnrs]? last|letzte[mnrs]?",
    "least|min|minimum|mindestens|frühestens most|max|maximum|maximal|höchstens|spätestens",
    ">|more|over|above|mehr|über <|less|fewer|under|below|weniger|unter",
    "before|until|vor|bis after|nach|ab",
    "incl|include[ds]?|including|inkl|inklusive|brutto|gross "
    "excl|exclude[ds]?|excluding|plus|extra|exkl|exklusive|zzgl|zuzüglich|netto|net",
    "free|kostenlos\\w*|kostenfrei\\w*|gratis paid|kostenpflichtig\\w*|gebührenpflichtig\\w*",
    "true|on|enabled?|aktiviert false|off|disabled?|deaktiviert",
    "allowed|permitted|erlaubt|gestattet forbidden|prohibited|verboten|untersagt",
    "required|mandatory|erforderlich|verpflichtend optional|freiwillig",
    "– x|yes|ja|included",
)
_NEGATED = r"(?:un|in|im|il|ir|dis|non)(.{4,})"
_FEW_WORDS = 3

# What opens a phrase that means the same at either end of its sentence.
_OPENER = (
    "within|after|before|until|during|for|in|on|at|from|by|with|without|under|since|upon"
    "|if|when|unless|once|while|because|innerhalb|binnen|nach|vor|bis|ab|für|im|am|bei|mit|von"
)
_JOINT = r"(?i)[,;:](?!\d)|[|(—]| [-–] |\b(?:and|or|but|whereas|than|und|oder|aber|sondern|als)\b"
_AND = r",? (?:and|und) |; "

_LIST_NUMBER = r"[ \t]*(\d{1,3})[.)] "
# What follows a German ordinal, which may well begin a line.
_DATED = rf"(?:{_MONTH}|des|eines|jede[ns]|\w*[Tt]ag|Woche|Monat|Quartal|\w*[Jj]ahr)\b"
_EMPTY_CELL = r"(?<=\|) +(?:[-—] +)?(?=\|)"

_compiled = cache(re.compile)


class FactChange(Struct, frozen=True):
    """A number, amount, date or negation that changed. A side is empty where it has none."""

    was: str
    now: str


def flatten(text: str) -> str:
    """A text on one line, without the numbers of a list, and with a dash in each empty cell."""
    lines, is_list, is_mid_sentence = [], False, False
    for line in text.splitlines():
        item = _compiled(_LIST_NUMBER).match(line)
        if item and not _compiled(_DATED).match(line, item.end()):
            is_list = is_list or item[1] == "1" or not is_mid_sentence
            lines.append(line[item.end() :] if is_list else line)
        elif line.startswith("|"):
            lines.append(_compiled(_EMPTY_CELL).sub(" – ", line))
        else:
            lines.append(line.lstrip("> ") if line.startswith("> ") else line)
        is_mid_sentence = line[-1:].isalpha()
    return " ".join(" ".join(lines).split())


def find_words(line: str) -> list[re.Match[str]]:
    """The words of a flattened text with their places, and without its punctuation."""
    return list(_compiled(_WORD).finditer(line))


def list_words(line: str) -> list[str]:
    return _compiled(_WORD).findall(line.replace("’", "'"))


def is_fact(word: str) -> bool:
    """Whether a word is a number, amount, date, negation or tick."""
    return bool(_compiled(_FACT).fullmatch(word))


def pair_facts(before: Sequence[str], after: Sequence[str]) -> list[FactChange]:
    """The facts that changed where some words took the place of others."""
    old, new = (list(filter(is_fact, side)) for side in (before, after))
    shared = Counter(map(_key, old)) & Counter(map(_key, new))
    old, new = (_without(side, shared) for side in (old, new))
    if len(old) + len(new) == 1 and max(len(before), len(after)) <= _FEW_WORDS and not shared:
        return [FactChange(" ".join(before), " ".join(after))]  # such as can → cannot
    changes = [FactChange(was, now) for was, now in zip_longest(old, new, fillvalue="")]
    return changes + [one for one in _pair_opposites(before, after) if one not in changes]


def _key(fact: str) -> str:
    """Alike for `14 days`, `14-day` and `14days`, and for `€45` and `45 €`."""
    plain = re.sub(r" |-(?=[a-z])|(?<=[a-z]{3})s$", "", re.sub("[−–]", "-", fact.casefold()))
    return re.sub(r"^([€$£¥₹])(.+)", r"\2\1", plain)


def _without(facts: list[str], shared: Counter[str]) -> list[str]:
    left, kept = shared.copy(), []
    for fact in facts:
        if left[_key(fact)] > 0:
            left[_key(fact)] -= 1
        else:
            kept.append(fact)
    return kept


def _pair_opposites(before: Sequence[str], after: Sequence[str]) -> list[FactChange]:
    """Such as month → year, or möglich → unmöglich."""
    if not (before and after):
        return []
    old, new = ({one: word for word in side for one in _meanings(word)} for side in (before, after))
    came = {group: word for (group, side), word in new.items() if (group, side) not in old}
    gone = ((word, group) for (group, side), word in old.items() if (group, side) not in new)
    return list(dict.fromkeys(FactChange(was, came[group]) for was, group in gone if group in came))


@lru_cache(maxsize=4096)
def _meanings(word: str) -> list[tuple[str, int]]:
    """Each group of alternatives that a word belongs to, and which of them it is."""
    word = word.lower()
    negated = _compiled(_NEGATED).fullmatch(word)
    meanings = [(word, 0), (negated[1], 1)] if negated else [(word, 0)]
    for group in _ALTERNATIVES:
        if found := _compiled(f"({group.replace(' ', ')|(')})").fullmatch(word):
            meanings.append((group, found.lastindex or 0))
    return meanings


def is_reordered(before: str, after: str) -> bool:
    """Whether two sentences surely say the same, with their clauses in another order."""
    old, new = _fold_words(before), _fold_words(after)
    if old == new or sorted(old) != sorted(new):
        return False
    if _is_fronted(before, after) or _is_fronted(after, before):
        return True
    first, second = (
        [_fold_words(part) for part in _compiled(_AND).split(one)] for one in (before, after)
    )
    # Of three clauses, one may borrow its subject from another.
    return len(first) == 2 and first == second[::-1] and all(map(_stands_alone, first))


def _fold_words(sentence: str) -> list[str]:
    return [word.casefold() for word in list_words(sentence)]


def _is_opener(word: str) -> bool:
    return bool(_compiled(_OPENER).fullmatch(word))


def _stands_alone(clause: Sequence[str]) -> bool:
    """Whether it has a subject and a value, and no opening phrase that may cover the next too."""
    is_plain = len(clause) >= _FEW_WORDS and not (_is_opener(clause[0]) or is_fact(clause[0]))
    return is_plain and any(map(is_fact, clause))


def _is_one_clause(sentence: str) -> bool:
    """Whether nothing divides it, except a comma after an opening phrase."""
    joints = _compiled(_JOINT).findall(sentence)
    return not joints or (joints == [","] and any(map(_is_opener, _fold_words(sentence)[:1])))


def _is_fronted(fronted: str, plain: str) -> bool:
    """Whether one sentence opens with the phrase that the other ends with."""
    words, other = _fold_words(fronted), _fold_words(plain)
    # With several facts, a phrase that moves could come to cover another.
    is_simple = sum(map(is_fact, words)) <= 1 or not _compiled(_JOINT).search(plain)
    if not (is_simple and _is_opener(words[0])):
        return False
    phrase, *rest = re.split(r",(?!\d)", fronted, maxsplit=1)
    sizes = [len(_fold_words(phrase))] if rest else range(2, len(words) - 1)
    return any(words[size:] + words[:size] == other for size in sizes)


def find_kept_fact(before: str, after: str) -> str | None:
    """The only fact of a clause that was reworded, if it kept its phrase: `within 14 days`."""
    old, new = _fold_words(before), _fold_words(after)
    if not (_is_one_clause(before) and _is_one_clause(after)) or pair_facts(old, new):
        return None
    was, now = (
        [tuple(side[max(at - 1, 0) : at + 1]) for at, word in enumerate(side) if is_fact(word)]
        for side in (old, new)
    )
    is_kept = len(was) == 1 and was == now and _is_opener(was[0][0])
    return was[0][-1] if is_kept and any(map(str.isdigit, was[0][-1])) else None
