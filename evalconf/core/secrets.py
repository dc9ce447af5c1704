"""The one place that knows what a secret is, and hides it in whatever is kept or shown."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from msgspec import Struct, convert, to_builtins
from msgspec.json import encode

from evalconf.core.text import make_json_safe

_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|_(PASS|PWD|PAT)$|CREDENTIAL|AUTH(?!OR(?!I[SZ]))|COOKIE",
    re.IGNORECASE,
)
# As in TOKEN_URL or TOKENIZER_MODEL: it says where or how a secret is used, and holds none.
_SETTING_NAME = re.compile(
    r"(?i)_(UR[LI]|HOST|DOMAIN|ENDPOINT|FILE|PATH|DIR|SOCK|NAME|MODEL|TYPE|HEADER|LIMIT)$"
    r"|KEYWORD|KEYBOARD|TOKENIZER|MAX_\w*TOKENS"
)
_PASSWORD_NAME = re.compile(r"(?i)passw|secret")
_PASSWORD_FIELD = re.compile(r"(?i)(passw(or)?[dt]|passphrase|secret)$")
_NAMES_A_SECRET = ("passw", "secret", "token", "key", "auth", "cookie")
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/:@]*:([^/@]+)@")
_CREDENTIAL_NAME = (
    r"(?i)(auth|authori[sz]ation|authentication|cookie|token|secret|password"
    r"|(^|api|access|secret|auth|subscription|functions|license|private|client|app)[-_]?key)$"
)
_ROUTING_KEY = (
    r"(?i)(virtual|rout(e|ing)|cache|partition|shard|idempotency|model|prompt|config|variant"
    r"|feature|flag|experiment|tenant|deployment|version)[-_]?key$"
)
_KEY_VARIABLE = re.compile(r"(KEY|TOKEN)$")
_URL_SECRETS = r"(?<=://)[^/@\s]+@|(?<=\?)[\w.-]+=[^\s'\"]*"
_URL_PASSWORD = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]+(?=@)")
_SECRET_FILE = re.compile(
    r"^\.|\.(env|pem|key|p12|pfx)$|^id_[a-z\d]+$|(secret|credential)s?(\.\w+)?$",
    re.IGNORECASE,
)
# A value that is given to a name: in quotes, or bare if it has both letters and digits.
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])([\w-]{1,80})(["']?\]?(?: *: *\w+)? *[:=] *)"""
    r"""(?:(["'])(?P<quoted>[^"'\n]+)(?=\3)|(?=[\w+/-]*\d)(?P<bare>[\w+/-]{8,}=*)(?![\w.(\[]))"""
)
_KEY_SHAPE = re.compile(
    r"\b(?:(?:[spr]k|gh[opsu]|github_pat|xox[abp]|hf|gsk|xai|glpat)[-_]|AKIA|AIza|eyJ)"
    r"(?=[\w.-]{0,80}\d)[\w.-]{11,}[\w-]|(?<=Bearer )(?=[\w.-]*\d)[\w.+/=-]{7,}[\w=-]"
    r"|(?<=PRIVATE KEY-----)(?:\s|\\+[rn])*[\w+/=]{16}(?:[\w\s+/=]|\\+[rn])*"
)
# That pattern is slow, and every text that it matches has one of these.
_LONG_TAIL = re.compile(r"[-_][\w.-]{12}")
_KEY_STARTS = ("AKIA", "AIza", "eyJ", "Bearer ", "PRIVATE KEY")
_HIDDEN = "[hidden]"
_HIDDEN_VARIABLE = re.compile(r"\[hidden: (\w+)\]")
Edit = Callable[[str], str]
_Value = TypeVar("_Value", bound=Struct)

# Every key that this process sends anywhere. Whoever gets one may echo it.
_sent: frozenset[str] = frozenset()


def is_secret_name(name: str) -> bool:
    """Whether a setting or variable of this name might hold a secret."""
    return bool(_SECRET_NAME.search(name))


@lru_cache(maxsize=256)  # an application sends the same headers with each call
def is_credential(name: str, value: str) -> bool:
    """Whether a header only proves who is calling, rather than choosing what answers."""
    if re.search(_CREDENTIAL_NAME, name):
        return True
    return name.lower().endswith("key") and not re.search(_ROUTING_KEY, name) and len(value) >= 16


def keep_secret(url: str | None, headers: Mapping[str, str], key: str | None = None) -> None:
    """Hide the credentials of these requests from now on, wherever they turn up."""
    global _sent
    query = re.findall(r"[?&]([^=&]+)=([^&#]*)", url or "")
    named = [*headers.items(), *query]
    values = [value for name, value in named if is_credential(name, value)]
    values += _PASSWORD_IN_ADDRESS.findall(url or "")
    # What follows a scheme such as "Bearer", and each cookie of several.
    found = [word for value in values for word in re.sub(r"^\w+ +", "", value).split("; ")]
    _sent = _sent.union(found, map(unquote, found), [key] if key else [])


def secret_hider() -> Edit:
    """A function that hides the known secrets in outputs.

    Those are graded, so it leaves what may be an ordinary word.
    """
    return _make_hider(frozenset(_known().items()))


def with_texts(value: _Value, edit: Edit) -> _Value:
    """A value with `edit` applied to each of its texts. It is the same object if none changes."""
    if edit is str or edit(whole := encode(value).decode()) == whole:
        return value
    return convert(make_json_safe(to_builtins(value), edit), type(value))


def revealed(text: str, may_show: Callable[[str], bool] = bool) -> str:
    """A text with the variables' values put back, for a check that looks for a leak."""

    def value(mark: re.Match[str]) -> str:
        return next(filter(may_show, _secrets_of(mark[1], os.environ.get(mark[1], ""))), mark[0])

    return _HIDDEN_VARIABLE.sub(value, text)


def safe_message(text: str, passwords: Iterable[str] = ()) -> str:
    """An error message without keys, secrets from the environment, or credentials in a URL.

    Call it before the message is cut short: half a key is no longer recognised.
    """
    keys = {*_known(), *(k for k in (*passwords, *filterfalse(str.isalpha, _sent)) if len(k) >= 5)}
    return re.sub(_URL_SECRETS, "", _make_hider(frozenset((key, _HIDDEN) for key in keys))(text))


def secret_replacer(stand_in: Edit = lambda _: _HIDDEN) -> Edit:
    """A function that replaces known secrets, and what is named or shaped like one.

    It is for a text that others get.
    """
    known = _make_hider(frozenset((key, stand_in(key)) for key in _known()))

    def replace_named(match: re.Match[str]) -> str:
        value = match["quoted"] or match["bare"]
        is_secret = holds_secret(match[1], value)
        return match[0].removesuffix(value) + stand_in(value) if is_secret else match[0]

    def replace(text: str) -> str:
        text = known(text)
        if "://" in text:
            text = _URL_PASSWORD.sub(lambda match: stand_in(match[0]), text)
        if _LONG_TAIL.search(text) or any(map(text.__contains__, _KEY_STARTS)):
            text = _KEY_SHAPE.sub(lambda match: stand_in(match[0]), text)
        lower = text.lower()
        return (
            _NAMED_VALUE.sub(replace_named, text)
            if any(map(lower.__contains__, _NAMES_A_SECRET))
            else text
        )

    return replace


def holds_secret(field: str, value: str) -> bool:
    """Whether a field of someone's data holds a secret. A `key` or `token` is often just a word."""
    if _PASSWORD_FIELD.search(field):
        return len(value) >= 5 and not value.startswith("[hidden")
    is_random = re.fullmatch(r"(\w+ )?(?=\S*\d)(?=\S*[A-Za-z])\S{16,}", value)
    return bool(is_random and field.lower() != "key" and re.search(_CREDENTIAL_NAME, field))


def is_secret_file(path: Path) -> bool:
    """Whether its name says that it is there to hold secrets, as `.env` does."""
    return bool(_SECRET_FILE.search(path.name))


def without_secrets(text: str) -> str:
    """Code or a prompt, less the environment's secrets and whatever is named or shaped like one."""

    def hidden(match: re.Match[str]) -> str:
        value = match["quoted"] or match["bare"]
        is_secret = is_credential(match[1], value) or _PASSWORD_NAME.search(match[1])
        return match[0].removesuffix(value) + _HIDDEN if is_secret else match[0]

    return _NAMED_VALUE.sub(hidden, secret_replacer()(text))


def _known() -> dict[str, str]:
    """Each secret of the environment and of the requests, and what stands in its place."""
    # The undecoded variables tell of a change as well, and are far quicker to list.
    state = tuple(getattr(os.environ, "_data", os.environ).items())
    return _of_variables(state) | dict.fromkeys(filter(_is_no_word, _sent), _HIDDEN)


@lru_cache(maxsize=1)  # it is asked for with each call, and the environment seldom changes
def _of_variables(state: object) -> dict[str, str]:
    """The environment's secrets. `state` only decides when they are read again."""
    known: dict[str, str] = {}
    for name, value in sorted(os.environ.items()):
        is_key = _KEY_VARIABLE.search(name) and re.fullmatch(r"(?=.*\d)\S{20,}", value.strip())
        mark = _HIDDEN if is_key else f"[hidden: {name}]"
        known |= dict.fromkeys(_secrets_of(name, value), mark)
    return known


def _secrets_of(name: str, value: str) -> list[str]:
    found = [value.strip()] if is_secret_name(name) and not _SETTING_NAME.search(name) else []
    if "://" in value:
        passwords = _PASSWORD_IN_ADDRESS.findall(value)
        found += [*passwords, *map(unquote, passwords)]
    return list(filter(_is_no_word, found))


def _is_no_word(key: str) -> bool:
    """A placeholder such as "ollama" or "not-needed" is a word."""
    return len(key) >= 20 or (len(key) >= 8 and not re.fullmatch(r"[A-Za-z]+(-[a-z]+)?", key))


@lru_cache(maxsize=8)
def _make_hider(secrets: frozenset[tuple[str, str]]) -> Edit:
    """Each secret comes with what replaces it."""
    if not secrets:
        return str
    longest_first = sorted(secrets, key=lambda pair: (-len(pair[0]), pair))
    spelled = [(re.compile("".join(map(_spellings, key))), mark) for key, mark in longest_first]
    # A pattern without groups is searched several times faster.
    any_secret = re.compile("|".join(pattern.pattern for pattern, _ in spelled))

    def replacement(match: re.Match[str]) -> str:
        return next(mark for pattern, mark in spelled if pattern.fullmatch(match[0]))

    return lambda text: any_secret.sub(replacement, text)


def _spellings(character: str) -> str:
    """A character as it is, and as JSON, a URL or HTML escapes it."""
    if character.isalnum():
        return character
    code = ord(character)
    escaped = rf"\\{{1,4}}u{code:04x}|%{code:02x}|&#x{code:x};|&#{code};"
    return rf"(?:\\{{0,7}}{re.escape(character)}|(?i:{escaped}))"
