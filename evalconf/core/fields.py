"""A case's fields, found by a path such as `ticket.customer.plan` or by JMESPath."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import orjson

from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.text import too_deep_error

Where = Mapping[str, Sequence[str]]

_FIRST_NAME = re.compile(r'(?:[a-z_]+\()*(?:"([^"]+)"|([^.\[|,)]+))')
_LAST_STEP = re.compile(r'\[(-?\d+)\]$|(?:^|\.)(?:"([^"]*)"|([^.\[\]"]+))$')

_SYNTAX = re.compile(r"""[\[{("'`|*@&!<>=]""")
# A column may be called `Price (EUR)` or `Q&A`, and a record may lack it. No name looks like this.
_SURELY_MEANT = re.compile(r"""(?<!\s)\[([-\d?*:\]'"]|[^\]]*$)|(^|\.)["{]|^[a-z_]+\(|\]\s*[.|]""")
_HINT = 'write names joined by dots, or JMESPath such as messages[-1].content or meta."a.b"'


def lookup(data: Any, path: str) -> Any:
    """The value at the path, or None. A number in the path picks an item of a list.

    A path that names nothing in this dotted form is read as JMESPath.
    """
    found = data
    for part in path.split("."):
        if isinstance(found, dict) and part in found:
            found = found[part]
        elif isinstance(found, list) and part.isdecimal() and int(part) < len(found):
            found = found[int(part)]
        else:
            return query_path(data, path)
    return found


def required_field(fields: Mapping[str, Any], path: str) -> Any:
    """The value at a path. Where there is none, that is the case's error."""
    if (value := lookup(fields, path)) is None:
        names = ", ".join(sorted(fields))
        raise UndecidedError(f"the case has no field '{path}' (it has: {names})")
    return value


def has_null(data: Any, path: str) -> bool:
    """Whether a null stands at the path, which `lookup` cannot tell from nothing."""
    if not (step := _LAST_STEP.search(path)):
        return False
    parent = lookup(data, path[: step.start()]) if step.start() else data
    key = step[step.lastindex or 0]
    if isinstance(parent, list) and re.fullmatch(r"-?\d{1,9}", key):
        return -len(parent) <= int(key) < len(parent) and parent[int(key)] is None
    return isinstance(parent, dict) and parent.get(key, False) is None


@lru_cache(maxsize=256)
def first_field(path: str) -> str:
    """The field at which a path starts: `messages` for `messages[-1].content`."""
    name = _FIRST_NAME.match(path)
    return (name[1] or name[2]).strip() if name else path


def assign(data: dict[str, Any], path: str, value: Any) -> None:
    """Set the value at a dotted path, and make the mappings on the way."""
    *parents, last = path.split(".")
    for part in parents:
        if not isinstance(data.get(part), dict):
            data[part] = {}
        data = data[part]
    data[last] = value


def leaves(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is no mapping, under its dotted path."""
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def texts_in(value: Any) -> Iterator[str]:
    """Each string in a value, however deep."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    try:
        return orjson.dumps(value).decode()
    except TypeError as error:
        if "Recursion" in str(error):
            raise too_deep_error() from None
        if "64-bit" not in str(error):
            raise
        return msgspec.json.encode(value).decode()


def as_list(value: Any) -> list[Any]:
    """A list as it is, None as an empty one, and any other value as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def matches(data: Mapping[str, Any], where: Where) -> bool:
    """Whether each field has one of its wanted values. A list matches by any of its items."""
    return all(
        any(as_text(value) in wanted for value in as_list(lookup(data, path)))
        for path, wanted in where.items()
    )


def query_path(data: Any, path: str) -> Any:
    """What a JMESPath finds, or None. A path that is clearly a faulty one is an InputError."""
    if (query := _compile_query(path)) is None:
        return None
    from jmespath.exceptions import JMESPathError, JMESPathTypeError

    try:
        return query.search(data)
    except (JMESPathTypeError, TypeError):
        return None  # such as the length of a field that this record lacks
    except (JMESPathError, ValueError) as error:
        _refuse_if_meant(path, str(error))
        return None


def check_path(path: str) -> None:
    """Refuse a path that can name nothing, before there is any data to try it on."""
    _compile_query(path)


@lru_cache(maxsize=1024)
def _compile_query(path: str) -> Any:
    if not _SYNTAX.search(path):
        return None
    import jmespath
    from jmespath.exceptions import IncompleteExpressionError, JMESPathError

    try:
        return jmespath.compile(path)
    except IncompleteExpressionError:
        cause = "it ends too early"
    except JMESPathError as error:
        at = getattr(error, "lexer_position", getattr(error, "lex_position", 0))
        cause = f"it cannot be read from '{path[at:]}' on" if path[at:] else "it ends too early"
    except RecursionError:
        cause = "it is nested too deeply"
    _refuse_if_meant(path, cause)
    return None


def _refuse_if_meant(path: str, cause: str) -> None:
    if _SURELY_MEANT.search(path):
        raise InputError(f"'{path}' is neither a dotted path nor JMESPath: {cause}", hint=_HINT)
