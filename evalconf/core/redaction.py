"""Stand-ins for e-mail addresses, phone numbers, IBANs, card numbers and keys.

A stand-in has the shape of its value and comes from a hash of it, so it is the same on every
machine. It carries a mark, so redacting twice changes nothing.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from hashlib import shake_256
from string import ascii_letters, ascii_lowercase, digits
from typing import Any
from urllib.parse import unquote

from evalconf.core.fields import as_text
from evalconf.core.messages import parse_if_json
from evalconf.core.secrets import Edit, holds_secret, secret_replacer

KINDS = ("email", "phone", "iban", "card", "key")

_EMAIL = re.compile(
    r"(?<![\w.%+-])[\w.%+'-]{1,64}(?:@|%40)(?:[\w-]+\.)+"
    r"(?!(?:png|jpe?g|gif|svg|webp)\b)[^\W\d_]{2,}"
)
_IBAN = re.compile(
    r"\b[A-Z]{2}\d\d[ \u00a0-]?[A-Z\d]{4}(?:[ \u00a0-]?(?=[A-Z]{0,3}\d)[A-Z\d]{4}){1,6}"
    r"(?:[ \u00a0-]?\d[A-Z\d]{0,2})?\b",
    re.IGNORECASE,
)
_PHONE = re.compile(
    r"""(?<![\w+#/-])(?<!\d[.,:])(?!\d\d?[./-]\d\d?[./-](?:19|20)\d\d\b)  # no date
    (?![\da-f]{8}-[\da-f]{4}-)(?:  # no UUID
        (?:\+|\(\+|00)[1-9](?:[ \u00a0()./-]{0,3}\d){6,15}  # international
        | \(?0[1-9](?:[ \u00a0()/-]{0,3}\d){6,12}  # national, with a leading zero
        | 0[1-9](?:\.\d\d){4}
        | (?:1[ .-])?(?:\(\d{3}\)[ ]?|\d{3}[.-])\d{3}[ .-]\d{4}  # North American
    )(?![\w]|[.,:]\d)""",
    re.VERBOSE,
)
_CARD = re.compile(
    r"""(?<![\w+])(?<!\d[.,-])(?:
        (?:4\d|5[1-8]|2[2-7]|6\d|35)\d\d(?P<gap>[ \u00a0.-]?)\d{4}(?:(?P=gap)\d{4}){2}
        | 3[04678]\d\d[ \u00a0-]?\d{6}[ \u00a0-]?\d{4,5}
        | [46]\d{18}
    )(?!\w|-\w{4})""",
    re.VERBOSE,
)
# Bare digits in these only look like numbers to call.
_IDENTIFIER = re.compile(r"(.*_)?id|.*[a-z]Id|ref|created")
_PHONE_FIELD = re.compile(
    r"(?i)(phone|telefon|mobile?|fax|(\b|_)tel|msisdn)"
    r"[ _-]?(n(umber|ummer|um|r|o))?s?[ _-]?(\d*|home|work)$"
)
_BARE_PHONE = re.compile(r"(?!\d{4}-\d\d-\d\d)\D{0,12}(\d\D{0,6}){6,20}")
# The patterns above are slow, so they see only the stretches of a text that could match.
_NUMBER = re.compile(r"\d(?:\D{0,9}\d){3,}")
_MARGIN = 5  # what a match, and its look around, reach beyond the digits
_LOCAL_PART = 66
_DOMAIN = re.compile(r"(?:@|%40)[\w.@%+'-]*")
# Each digit as 0 and each letter as a, so that a search for bytes tells where to look at all.
_SHAPES = bytes.maketrans((digits + ascii_letters).encode(), b"0" * 10 + b"a" * 52)
_ZERO = ord("0")
_IN_PHONES = " \u00a0()./-".encode()
_KEY_PREFIX = re.compile(r"(?:Bearer |Basic )?(?:[a-z]{2,6}[-_](?=.{12})|AKIA|AIza|eyJ)?")
_STAND_IN_DOMAIN = "@redacted.example"
_STAND_IN_KEY = re.compile(r"redacted[a-z]{8}")
_STAND_IN_MARK = "000"
_LONGEST_REMEMBERED = 8000  # characters
_Finder = tuple[str, re.Pattern[str], Callable[[str], str | None]]


class Redactor:
    """Replaces personal data with stand-ins.

    With no kinds it changes nothing. With any, it also replaces card numbers and keys.
    """

    def __init__(self, kinds: Collection[str] = KINDS) -> None:
        self.kinds = frozenset([*kinds, "card", "key"] if kinds else ())

    def redact(self, value: Any, field: str = "") -> Any:
        """Replace the personal data in a JSON value. `field` is the name under which it stands."""
        if not self.kinds:
            return value
        if isinstance(value, str):
            edit = self._recurring_text if len(value) <= _LONGEST_REMEMBERED else self._redact_text
            return edit(value, field)
        if isinstance(value, dict):
            return {self._name(key): self.redact(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact(item, field) for item in value]
        if isinstance(value, int) and value >= 10**5:
            return int(self._redact_text(str(value), field))
        return value

    def redact_id(self, name: str) -> str:
        """Two ids stay two, although two numbers may share a stand-in."""
        changed: str = self.redact(name, "id")
        is_distinct = changed == name or ("@" in name and name.islower())
        return changed if is_distinct else f"{changed}-{_hashed(name, ascii_lowercase, 6)}"

    def redact_for_others(self, value: Any, *, in_output: bool = False) -> Any:
        """A run's JSON without its secrets, or the personal data in tool results and `data`.

        The rest of it was graded, and may be graded again.
        """
        if isinstance(value, str):
            return self.without_keys(value)
        if isinstance(value, list | tuple):
            return [self.redact_for_others(item, in_output=in_output) for item in value]
        if not isinstance(value, dict):
            return value
        is_tool = "tool" in (value.get("kind"), value.get("role"))
        returned = ("result", "text") if is_tool else ("data",) if in_output else ()
        return {
            self.without_keys(key): self.redact(item)
            if key in returned
            else self.redact_for_others(item, in_output=in_output and key != "arguments")
            for key, item in value.items()
        }

    def keeping(self, earlier: Any) -> "Redactor":
        """One that also replaces the kinds that were replaced in an earlier copy."""
        return Redactor(self.kinds | set(_list_kinds_replaced(as_text(earlier))))

    @cached_property
    def without_keys(self) -> Edit:
        return secret_replacer(_key)

    @cached_property
    def _name(self) -> Edit:
        return lru_cache(maxsize=4096)(self.redact_id)

    @cached_property
    def _recurring_text(self) -> Callable[[str, str], str]:
        """Traces repeat their passages, system prompts and short fields."""
        return lru_cache(maxsize=2048)(self._redact_text)

    def _redact_text(self, text: str, field: str) -> str:
        # Arguments and results are often JSON in a text, whose escapes would hide a match.
        if text[:1] in '{["' and (inner := parse_if_json(text)) is not text:
            changed = self.redact(inner, field)
            return text if changed == inner else as_text(changed)
        is_phone, is_id, may_be_secret = _names(field)
        if may_be_secret and holds_secret(field, text):
            return _key(text)
        if is_phone and "phone" in self.kinds and _BARE_PHONE.fullmatch(text):
            return _phone(text)
        shape = text.encode(errors="replace").translate(_SHAPES)
        if len(text) >= 8:
            text = self.without_keys(text)
        if ("@" in text or "%40" in text) and "email" in self.kinds:
            text = _near(
                text, _DOMAIN, _LOCAL_PART, 0, lambda part: _replace_found(part, [_EMAILS])
            )
        if _ZERO not in shape:
            return text
        joined = shape.translate(None, _IN_PHONES)
        if b"aa00" not in shape and b"0000000" not in joined:
            return text
        phones = _PHONES if is_phone or not is_id else _PHONES_IN_IDS
        finders = [finder for finder in (_IBANS, _CARDS, phones) if finder[0] in self.kinds]
        return _near(text, _NUMBER, _MARGIN, _MARGIN, lambda part: _replace_found(part, finders))


@lru_cache(maxsize=4096)
def _names(field: str) -> tuple[bool, bool, bool]:
    """Whether the field's name says that it holds a phone number, an identifier or a secret."""
    is_phone, is_id = bool(_PHONE_FIELD.search(field)), bool(_IDENTIFIER.fullmatch(field))
    return is_phone, is_id, holds_secret(field, "a1" * 8)


def _near(text: str, anchor: re.Pattern[str], before: int, after: int, edit: Edit) -> str:
    """Edits the stretch around each match of the anchor."""
    parts, done = [], 0
    for found in anchor.finditer(text):
        start, end = max(done, found.start() - before), found.end() + after
        parts += [text[done:start], edit(text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def _replace_found(text: str, finders: Sequence[_Finder]) -> str:
    """Each finder sees what those before it left, since an IBAN's digits resemble a phone's."""
    if not finders:
        return text
    (_, pattern, stand_in), *others = finders
    parts, done, at = [], 0, 0
    while found := pattern.search(text, at):
        at = found.start() + 1
        if (new := stand_in(found[0])) is not None:
            parts += [_replace_found(text[done : found.start()], others), new]
            done = at = found.end()
    return "".join([*parts, _replace_found(text[done:], others)])


def _list_kinds_replaced(text: str) -> Iterator[str]:
    text = text.replace("\\n", " ")
    # Version 0.2 wrote a kind's name in brackets.
    yield from (kind for kind in KINDS if f"[{kind}]" in text)
    if _STAND_IN_KEY.search(text):
        yield "key"
    for kind, pattern, stand_in in (_EMAILS, _IBANS, _CARDS, _PHONES):
        if any(stand_in(found[0]) == found[0] for found in pattern.finditer(text)):
            yield kind


def _hashed(value: str, alphabet: str, length: int) -> str:
    drawn = shake_256(value.encode(errors="replace")).digest(length)
    return "".join(alphabet[byte % len(alphabet)] for byte in drawn)


def _email(address: str) -> str:
    if "@" not in address:  # as in a URL
        return _email(unquote(address)).replace("@", "%40")
    if address.endswith(_STAND_IN_DOMAIN):
        return address
    own = address.lstrip("'")
    quote = address.removesuffix(own)
    return quote + _hashed(own.casefold(), ascii_lowercase, 10) + _STAND_IN_DOMAIN


def _key(key: str) -> str:
    if _STAND_IN_KEY.search(key):
        return key
    prefix = found[0] if (found := _KEY_PREFIX.match(key)) else ""
    own = key.removeprefix("Bearer ")
    return f"{prefix}redacted{_hashed(own, ascii_lowercase, max(8, len(key) - len(prefix) - 8))}"


def _phone(number: str) -> str:
    own = _digits(number)
    exit_code = "00" if own.startswith("00") and len(own) > 8 else ""
    return _laid_out(number, exit_code + _other_digits(own.removeprefix(exit_code), 2, 1))


def _phone_in_id(number: str) -> str | None:
    return _phone(number) if re.search(r"[+( /]", number) else None


def _card(number: str) -> str | None:
    own = _digits(number)
    if _luhn_digit(own[:-1]) != own[-1]:
        return None
    other = _other_digits(own[:-1], 2, 3)
    return _laid_out(number, other + _luhn_digit(other))


def _luhn_digit(number: str) -> str:
    doubled = (int(digit) * (2 - at % 2) for at, digit in enumerate(reversed(number)))
    return str(-sum(sum(divmod(one, 10)) for one in doubled) % 10)


def _iban(number: str) -> str | None:
    """A mistyped one is personal too, so capitals count as much as a right checksum."""
    plain = re.sub(r"\W", "", number)
    if len(plain) < 15 or not plain.isascii() or not (plain.isupper() or _remainder(plain) == 1):
        return None
    account = _laid_out(plain[4:], _other_digits(_digits(plain[4:]), 0, 3))
    check = 98 - _remainder(f"{plain[:2]}00{account}")
    return _laid_out(number, f"{check:02}{_digits(account)}")


def _remainder(iban: str) -> int:
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97


def _other_digits(own: str, kept: int, checks: int) -> str:
    """As many digits: the first ones, the mark, some from a hash, and a check of all those."""
    if own[kept:].startswith(_STAND_IN_MARK) and own.endswith(
        _hashed(own[:-checks], digits, checks)
    ):
        return own
    start = (own[:kept] + _STAND_IN_MARK + _hashed(own, digits, len(own)))[: len(own) - checks]
    return start + _hashed(start, digits, checks)


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _laid_out(like: str, new_digits: str) -> str:
    each = iter(new_digits)
    return re.sub(r"\d", lambda old: next(each, old[0]), like)


_EMAILS: _Finder = ("email", _EMAIL, _email)
_IBANS: _Finder = ("iban", _IBAN, _iban)
_CARDS: _Finder = ("card", _CARD, _card)
_PHONES: _Finder = ("phone", _PHONE, _phone)
_PHONES_IN_IDS: _Finder = ("phone", _PHONE, _phone_in_id)
