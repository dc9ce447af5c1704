"""Finding every mistake in evals.yaml at once.

Names and files are checked on the raw values, so that a typo in one key hides no other mistake.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError

from evalconf.config.schema import Config
from evalconf.core.environment import VARIABLE
from evalconf.core.errors import InputError, suggest
from evalconf.core.queries import check_path
from evalconf.formats.yamlfile import Keys
from evalconf.usercode.loading import split_reference

_NAMED_SECTIONS = ("models", "targets", "checks", "judges", "suites", "tiers", "collections")
# Names become file names and command-line arguments.
NAME = re.compile(r"\w[\w.-]*")

# Where a value names an entry of another section. `*` is any key.
_REFERENCES = {
    "targets.*.model": "models",
    "targets.*.user.model": "models",
    "checks.*.model": "models",
    "judges.*.model": "models",
    "suites.*.target": "targets",
    "suites.*.checks": "checks",
    "suites.*.judges": "judges",
    "tiers.*.suites": "suites",
    "traces.model": "models",
    "collections.*.retrieval.model": "models",
    "collections.*.gate.suites": "suites",
    "collections.*.gate.target": "targets",
    "collections.*.gate.grounding.model": "models",
    "collections.*.gate.grounding.judge": "judges",
}
_FILES = (
    "targets.*.prompt",
    "targets.*.user.prompt",
    "judges.*.prompt",
    "suites.*.cases",
    "suites.*.root",
    "collections.*.gate.grounding.prompt",
)
_PYTHON = (
    "targets.*.python",
    "targets.*.environment",
    "targets.*.retrieve.python",
    "checks.*.python",
    "judges.*.python",
    "collections.*.backend.python",
)
_PATHS = (
    "checks.*.from",
    "checks.*.of",
    "suites.*.cluster",
    "targets.*.field",
    "targets.*.history",
    "targets.*.messages",
    "targets.*.tool_results",
    "targets.*.user.script",
    "targets.*.http.messages",
    "targets.*.http.output",
    "targets.*.http.retrieved",
    "targets.*.http.tool_calls",
    "judges.*.sees",
    "judges.*.trust.by",
    "suites.*.fields.*",
    "traces.fields.*",
)
_ADDRESS_KEYS = {"api_base", "url", "headers", "dsn"}
# Here `${NAME}` is ordinary text, such as a placeholder that a check looks for.
_LITERAL_KEYS = {"value", "content", "output_matches", "citation", "question", "tools"}
_EXPECTED = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "list_type": "a list",
    "string_type": "text",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_pattern_mismatch": "letters, digits and . + - _",
}


class Mistake(NamedTuple):
    keys: Keys
    cause: str


def schema_mistakes(error: ValidationError) -> Iterator[Mistake]:
    for found in error.errors():
        keys = tuple(key for key in found["loc"] if not str(key).startswith("<"))
        kind, given, context = found["type"], found["input"], found.get("ctx", {})
        if kind == "extra_forbidden":
            cause = f"unknown key '{keys[-1]}'{suggest(keys[-1], _valid_keys(keys[:-1]))}"
        elif kind == "missing":
            keys, cause = keys[:-1], f"'{keys[-1]}' is missing"
        elif kind == "literal_error":
            choices = re.findall(r"[\w.]+", context["expected"].replace(" or ", " "))
            nearest = "; leave out the quotes" if given in choices else suggest(given, choices)
            cause = f"{given!r} is not allowed here{nearest}"
        elif kind == "value_error":
            cause = str(context["error"])
        elif kind in _EXPECTED:
            cause = f"expected {_EXPECTED[kind]}, found {'nothing' if given is None else given!r}"
        else:
            cause = f"{found['msg'].replace('Input should', 'must')}, found {given!r}"
        yield Mistake(keys, cause)


def _valid_keys(keys: Keys) -> list[str]:
    section: type[BaseModel] = Config
    skip_name = False
    for key in keys:
        if skip_name or key not in section.model_fields:
            skip_name = False
            continue
        skip_name = section is Config and key in _NAMED_SECTIONS
        section = next(_sections_in(section.model_fields[str(key)].annotation), section)
    return [field.alias or name for name, field in section.model_fields.items()]


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _texts_at(value: Any, pattern: str, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    first, _, rest = pattern.partition(".")
    if not pattern:
        if isinstance(value, str):
            yield keys, value
        elif isinstance(value, list):
            yield from (((*keys, at), v) for at, v in enumerate(value) if isinstance(v, str))
    elif isinstance(value, dict):
        for key in value:
            if first in ("*", key):
                yield from _texts_at(value[key], rest, (*keys, key))


def _entries(raw: dict[str, Any], section: str) -> dict[str, Any]:
    entries = raw.get(section)
    return entries if isinstance(entries, dict) else {}


def name_mistakes(raw: dict[str, Any]) -> Iterator[Mistake]:
    for section in _NAMED_SECTIONS:
        for name in _entries(raw, section):
            if not NAME.fullmatch(name):
                yield Mistake((section, name), "a name may hold only letters, digits and . - _")
    for name in _entries(raw, "judges").keys() & _entries(raw, "checks").keys():
        yield Mistake(("judges", name), "a check has this name too, and results go by name")
    for pattern, section in _REFERENCES.items():
        defined = _entries(raw, section)
        for keys, name in _texts_at(raw, pattern):
            if name not in defined:
                yield Mistake(keys, f"unknown {section[:-1]} '{name}'{suggest(name, defined)}")
    for keys, name in _texts_at(raw, "tiers.*.suites"):
        suite = _entries(raw, "suites").get(name)
        if isinstance(suite, dict) and suite.get("holdout") is True:
            yield Mistake(keys, f"'{name}' is a holdout, which belongs to no tier")
    for keys, fixture in _texts_at(raw, "suites.*.fixture"):
        if not re.fullmatch(r"[\w.-]+@[0-9a-f]+", fixture):
            yield Mistake(keys, f"'{fixture}' must look like docs@a91f4c7")
    yield from _variable_mistakes(raw, ())
    yield from _path_mistakes(raw)


def _path_mistakes(raw: dict[str, Any]) -> Iterator[Mistake]:
    for pattern in _PATHS:
        for keys, path in _texts_at(raw, pattern):
            try:
                check_path(path)
            except InputError as error:
                yield Mistake(keys, error.cause)


def _variable_mistakes(value: Any, keys: Keys) -> Iterator[Mistake]:
    if isinstance(value, str) and (variable := VARIABLE.search(value)):
        yield Mistake(keys, f"{variable[0]} works only in addresses and headers, never in a pin")
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if len(keys) < 2 or key not in {*_ADDRESS_KEYS, *_LITERAL_KEYS, "depends_on"}:
                yield from _variable_mistakes(child, (*keys, key))


def file_mistakes(raw: dict[str, Any], root: Path) -> Iterator[Mistake]:
    named = [found for pattern in _FILES for found in _texts_at(raw, pattern)]
    for pattern in _PYTHON:
        named += [(keys, split_reference(text)[0]) for keys, text in _texts_at(raw, pattern)]
    for keys, name in named:
        if "{{" in name or "\n" in name or len(name) > 250:
            inline = "; to write a prompt in place, use [{role: user, content: …}]"
            yield Mistake(keys, f"expected the path of a file{inline * (keys[0] == 'targets')}")
        elif name and not re.search(r"[*?\[]", name) and not (root / name).exists():
            folder = (root / name).parent
            beside = [path.name for path in folder.iterdir()] if folder.is_dir() else []
            nearest = suggest(Path(name).name, beside)
            yield Mistake(keys, f"there is no file '{name}'{nearest * nearest.endswith('?')}")
