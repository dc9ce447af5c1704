"""Removing e-mail addresses, phone numbers and IBANs from a trace."""

import re
from collections.abc import Callable, Collection
from typing import Any

_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+'-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_IBAN = re.compile(
    r"\b[A-Z]{2}\d\d[ \u00a0-]?[A-Z\d]{4}(?:[ \u00a0-]?(?=[A-Z]{0,3}\d)[A-Z\d]{4}){1,6}"
    r"(?:[ \u00a0-]?\d[A-Z\d]{0,2})?\b",
    re.IGNORECASE,
)
_PHONE = re.compile(
    r"""(?<![\w+#/-])(?<!\d[.,:])(?!\d\d?[./-]\d\d?[./-](?:19|20)\d\d\b)(?:
        (?:\+|\(\+|00)[1-9](?:[ \u00a0()./-]{0,3}\d){6,15}  # international
        | \(?0[1-9](?:[ \u00a0()/-]{0,3}\d){6,12}  # national, with a leading zero
        | 0[1-9](?:\.\d\d){4}
        | (?:1[ .-])?(?:\(\d{3}\)[ ]?|\d{3}[.-])\d{3}[ .-]\d{4}  # North American
    )(?![\w]|[.,:]\d)""",
    re.VERBOSE,
)
# These only look like numbers to call, and joins depend on them.
_IDENTIFIER = re.compile(r"(.*_)?id|ref|created")
_PHONE_FIELD = re.compile(r"phone|telefon|mobil|\bfax|\btel\b", re.IGNORECASE)


def _iban(match: re.Match[str]) -> str:
    """A mistyped one is personal too, so capitals count as much as a right checksum."""
    plain = re.sub(r"\W", "", match[0])
    digits = "".join(str(int(character, 36)) for character in plain[4:] + plain[:4])
    is_iban = len(plain) >= 15 and (plain.isupper() or int(digits) % 97 == 1)
    return "[iban]" if is_iban else match[0]


# IBANs go before phone numbers, which their digits resemble.
_REMOVERS: dict[str, Callable[[str], str]] = {
    "email": lambda text: _EMAIL.sub("[email]", text) if "@" in text else text,
    "iban": lambda text: _IBAN.sub(_iban, text),
    "phone": lambda text: _PHONE.sub("[phone]", text),
}


def redacted(value: Any, kinds: Collection[str], field: str = "") -> Any:
    if isinstance(value, dict):
        return {key: redacted(item, kinds, key) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item, kinds, field) for item in value]
    if "phone" in kinds and _PHONE_FIELD.search(field) and re.search(r"(\d\D{0,3}){6}", str(value)):
        return "[phone]"
    if isinstance(value, str):
        for kind, remove in _REMOVERS.items():
            if kind in kinds and not (kind == "phone" and _IDENTIFIER.fullmatch(field)):
                value = remove(value)
    return value
