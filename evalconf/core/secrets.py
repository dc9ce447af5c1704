"""Keeping keys out of the store, recordings and output."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|AUTH|COOKIE", re.IGNORECASE)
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
    r"(?=[\w.-]{0,80}\d)[\w.-]{12,}|(?<=Bearer )(?=[\w.-]*\d)[\w.+/=-]{8,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\]*"
)
_HIDDEN = "[hidden]"

# Every key that this process sends anywhere. Whoever gets one may echo it.
_sent: frozenset[str] = frozenset()


def is_secret_name(name: str) -> bool:
    """Whether a setting or variable of this name might hold a secret."""
    return bool(_SECRET_NAME.search(name))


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
    values += re.findall(r"://[^/:@]*:([^/@]+)@", url or "")
    # What follows a scheme such as "Bearer", and each cookie of several.
    found = [word for value in values for word in re.sub(r"^\w+ +", "", value).split("; ")]
    _sent = _sent.union(found, map(unquote, found), [key] if key else [])


def key_hider() -> Callable[[str], str]:
    """Hides keys in outputs. They are graded, so it leaves what may be an ordinary word."""
    keys = {key for key in _sent if _is_no_word(key)}
    for name in filter(_KEY_VARIABLE.search, os.environ):
        if re.fullmatch(r"(?=.*\d)\S{20,}", value := os.environ[name].strip()):
            keys.add(value)
    return _hider(frozenset(keys))


def safe_message(text: str, passwords: Iterable[str] = ()) -> str:
    """An error message without keys, secrets from the environment, or credentials in a URL.

    Call it before the message is cut short: half a key is no longer recognised.
    """
    secrets = (value.strip() for name, value in os.environ.items() if is_secret_name(name))
    keys = set(filter(_is_no_word, [*secrets, *_sent]))
    keys |= {key for key in (*passwords, *filterfalse(str.isalpha, _sent)) if len(key) >= 5}
    return re.sub(_URL_SECRETS, "", _hider(frozenset(keys))(text))


def is_secret_file(path: Path) -> bool:
    """Whether its name says that it is there to hold secrets, as `.env` does."""
    return bool(_SECRET_FILE.search(path.name))


def without_secrets(text: str) -> str:
    """Code or a prompt, less the environment's secrets and whatever is named or shaped like one."""

    def hidden(match: re.Match[str]) -> str:
        value = match["quoted"] or match["bare"]
        is_secret = is_credential(match[1], value) or re.search(r"(?i)passw|secret", match[1])
        return match[0].removesuffix(value) + _HIDDEN if is_secret else match[0]

    secrets = (value.strip() for name, value in os.environ.items() if is_secret_name(name))
    text = _hider(frozenset(filter(_is_no_word, [*secrets, *_sent])))(text)
    return _NAMED_VALUE.sub(hidden, _URL_PASSWORD.sub(_HIDDEN, _KEY_SHAPE.sub(_HIDDEN, text)))


def _is_no_word(key: str) -> bool:
    """A placeholder such as "ollama" or "not-needed" is a word."""
    return len(key) >= 20 or (len(key) >= 8 and not re.fullmatch(r"[A-Za-z]+(-[a-z]+)?", key))


@lru_cache(maxsize=8)
def _hider(keys: frozenset[str]) -> Callable[[str], str]:
    if not keys:
        return str
    longest_first = sorted(keys, key=len, reverse=True)
    pattern = re.compile("|".join("".join(map(_spellings, key)) for key in longest_first))
    return lambda text: pattern.sub(_HIDDEN, text)


def _spellings(character: str) -> str:
    """A character as it is, and as JSON, a URL or HTML escapes it."""
    if character.isalnum():
        return character
    code = ord(character)
    escaped = rf"\\{{1,4}}u{code:04x}|%{code:02x}|&#x{code:x};|&#{code};"
    return rf"(?:\\{{0,7}}{re.escape(character)}|(?i:{escaped}))"
