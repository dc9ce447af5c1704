"""Finding evals.yaml and loading it, with every mistake in it reported at once.

Names and files are checked on the raw values, so that a typo in one key hides no other mistake.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

from msgspec import Struct
from pydantic import BaseModel, ValidationError

from evalconf.core.environment import VARIABLE
from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import check_path
from evalconf.core.files import check_version, shown_path
from evalconf.core.settings import DEFAULT_HOME, ModelEntry
from evalconf.core.text import plural
from evalconf.core.values import split_reference
from evalconf.core.yaml_files import Keys, YamlFile, read_yaml
from evalconf.project.settings import VERSION, Config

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

CONFIG_NAME = "evals.yaml"

STORE_ONLY = "needs-no-config"  # a file in the home, which lets its runs be read without one

_SECTIONS = Config.model_fields.keys()


class Supplied(NamedTuple):
    """The cases and functions that were handed to the Python API, and are in no file."""

    cases: Iterable[dict[str, Any]]  # read once
    functions: dict[str, Callable[..., Any]]  # by the reference that stands for each
    hashes: dict[str, str]  # of their code, by the same


class Mistake(NamedTuple):
    """Something wrong in evals.yaml, and the keys that lead to it."""

    keys: Keys
    cause: str


def list_schema_mistakes(error: ValidationError) -> Iterator[Mistake]:
    """Put pydantic's errors in plain words."""
    for found in error.errors():
        keys = _without_tags(found["loc"])
        kind, given, context = found["type"], found["input"], found.get("ctx", {})
        if kind == "extra_forbidden":
            keys = (*_without_tags(found["loc"][:-1]), found["loc"][-1])
            cause = f"unknown key '{keys[-1]}'{suggest(keys[-1], _list_valid_keys(keys[:-1]))}"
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


def _without_tags(keys: Keys) -> Keys:
    """pydantic also names the branch that it took in a union, such as `<path>`."""
    return tuple(key for key in keys if not str(key).startswith("<"))


def _list_valid_keys(keys: Keys) -> list[str]:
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


def _find_texts(value: Any, pattern: str, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    first, _, rest = pattern.partition(".")
    if not pattern:
        if isinstance(value, str):
            yield keys, value
        elif isinstance(value, list):
            yield from (((*keys, at), v) for at, v in enumerate(value) if isinstance(v, str))
    elif isinstance(value, dict):
        for key in value:
            if first in ("*", key):
                yield from _find_texts(value[key], rest, (*keys, key))


def _entries(raw: dict[str, Any], section: str) -> dict[str, Any]:
    entries = raw.get(section)
    return entries if isinstance(entries, dict) else {}


def find_name_mistakes(raw: dict[str, Any]) -> Iterator[Mistake]:
    """Find bad names, paths and variables, and names that refer to nothing."""
    for section in _NAMED_SECTIONS:
        for name in _entries(raw, section):
            if not NAME.fullmatch(name):
                yield Mistake((section, name), "a name may hold only letters, digits and . - _")
    for name in _entries(raw, "judges").keys() & _entries(raw, "checks").keys():
        yield Mistake(("judges", name), "a check has this name too, and results go by name")
    for pattern, section in _REFERENCES.items():
        defined = _entries(raw, section)
        for keys, name in _find_texts(raw, pattern):
            if name not in defined:
                yield Mistake(keys, f"unknown {section[:-1]} '{name}'{suggest(name, defined)}")
    for keys, name in _find_texts(raw, "tiers.*.suites"):
        suite = _entries(raw, "suites").get(name)
        if isinstance(suite, dict) and suite.get("holdout") is True:
            yield Mistake(keys, f"'{name}' is a holdout, which belongs to no tier")
    for keys, fixture in _find_texts(raw, "suites.*.fixture"):
        known = _entries(raw, "collections")
        if fixture not in known and not re.fullmatch(r"[\w.-]+@[0-9a-f]+", fixture):
            cause = f"'{fixture}' must look like docs@a91f4c7, or name a collection"
            yield Mistake(keys, cause + suggest(fixture, known))
    yield from _variable_mistakes(raw, ())
    yield from _path_mistakes(raw)


def _path_mistakes(raw: dict[str, Any]) -> Iterator[Mistake]:
    for pattern in _PATHS:
        for keys, path in _find_texts(raw, pattern):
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


def find_file_mistakes(raw: dict[str, Any], root: Path) -> Iterator[Mistake]:
    """Find the settings that name a file which is not there."""
    named = [found for pattern in _FILES for found in _find_texts(raw, pattern)]
    for pattern in _PYTHON:
        named += [(keys, split_reference(text)[0]) for keys, text in _find_texts(raw, pattern)]
    for keys, name in named:
        if "{{" in name or "\n" in name or len(name) > 250:
            cause = "expected the path of a file"
            if keys[0] == "targets":
                cause += "; to write a prompt in place, use [{role: user, content: …}]"
            yield Mistake(keys, cause)
        elif name and not re.search(r"[*?\[]", name) and not (root / name).exists():
            folder = (root / name).parent
            beside = [path.name for path in folder.iterdir()] if folder.is_dir() else []
            nearest = suggest(Path(name).name, beside)
            guess = nearest if nearest.endswith("?") else ""
            yield Mistake(keys, f"there is no file '{name}'{guess}")


class Project(Struct, frozen=True):
    """A loaded evals.yaml, with the folders around it."""

    config: Config
    source: YamlFile
    home: Path  # the folder of the store
    supplied: Supplied | None = None

    @property
    def root(self) -> Path:
        return self.source.path.parent

    def relative(self, path: Path) -> str:
        """A path as committed files give it: the same on every machine."""
        return Path(os.path.relpath(path, self.root)).as_posix()

    def place(self, *keys: str | int) -> str:
        """Where a setting stands, such as `evals.yaml:12: models.drafter`."""
        return _place(self.source, keys)

    def model(self, name: str) -> ModelEntry:
        return ModelEntry(name, self.config.models[name], self.place("models", name))

    @property
    def model_entries(self) -> dict[str, ModelEntry]:
        return {name: self.model(name) for name in self.config.models}

    def pick(self, section: str, name: str | None) -> str:
        """Check a name that the user gave. It may be left out where the section has one entry."""
        defined = list(getattr(self.config, section))
        if name is None and len(defined) == 1:
            return str(defined[0])
        if name is None and not defined:
            raise InputError(f"{shown_path(self.source.path)} defines no {section}")
        if name is None:
            raise InputError(f"name one of the {section}: {', '.join(defined)}")
        if name not in defined:
            raise InputError(f"unknown {section[:-1]} '{name}'{suggest(name, defined)}")
        return name


def find_config(*, or_store: bool = False) -> Path:
    """Find the nearest evals.yaml, from here upwards.

    `or_store` also takes the place where `evaluate` has kept runs without that file.
    """
    here = Path.cwd()
    paths = [folder / CONFIG_NAME for folder in (here, *here.parents)]
    found = next(filter(Path.is_file, paths), None)
    if found := found or (next(filter(_is_store_only, paths), None) if or_store else None):
        return found
    raise InputError(
        f"there is no {CONFIG_NAME} in this folder or above it",
        hint="run `evalconf init` to start a project, or name the file with --config",
        code="NO_CONFIG",
    )


def load_project(path: str | Path | None = None, *, check_files: bool = False) -> Project:
    """Load evals.yaml, or report all its mistakes. `check_files` counts missing files too."""
    path = _config_at(path) if path else find_config(or_store=not check_files)
    is_absent = not check_files and _is_store_only(path)
    source = YamlFile(path, "") if is_absent else read_yaml(path, _is_name)
    config = _validate(source, check_files)
    return Project(config, source, _home_with_env(path.parent))


def _is_name(keys: Keys) -> bool:
    """A suite's tag, and the names that a filter asks for."""
    if keys[0] == "suites":
        return keys[2:] == ("tag",)
    return keys[-2:-1] == ("where",) and keys[-1] in ("id", "source", "tag")


def make_supplied_project(
    settings: dict[str, Any], supplied: Supplied, beside: str | Path | None
) -> Project:
    """Make a project of settings from the Python API.

    It shares the store of the project that it is made in. Elsewhere it starts one.
    """
    try:
        path = _config_at(beside) if beside else find_config(or_store=True)
    except InputError:
        path = Path.cwd() / CONFIG_NAME
    config, mistakes = read_settings(settings)
    if config is None or mistakes:
        details = [f"{'.'.join(map(str, keys))}: {cause}" for keys, cause in mistakes]
        cause = f"the settings have {plural(len(mistakes), 'mistake')}"
        raise InputError(cause, details=details, code="INVALID_CONFIG")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {shown_path(path.parent)}")
    return Project(config, YamlFile(path, ""), _home_with_env(path.parent), supplied)


def _config_at(given: str | Path) -> Path:
    path = Path(os.path.abspath(given))  # noqa: PTH100 (keeps links)
    return path / CONFIG_NAME if path.is_dir() else path


def _is_store_only(config: Path) -> bool:
    return not config.exists() and (_home(config.parent) / STORE_ONLY).exists()


def _home(root: Path) -> Path:
    home = os.environ.get("EVALCONF_HOME")
    return Path(home).expanduser().absolute() if home else root / DEFAULT_HOME


def _home_with_env(root: Path) -> Path:
    if (root / ".env").is_file():
        _load_env(root / ".env")
    return _home(root)


def _load_env(path: Path) -> None:
    from io import StringIO

    from dotenv import load_dotenv

    from evalconf.core.files import read_text

    load_dotenv(stream=StringIO(read_text(path)))


def _validate(source: YamlFile, check_files: bool) -> Config:
    if not isinstance(source.value, dict | None):
        raise InputError(f"{shown_path(source.path)}:1: expected sections such as `suites:`")
    # A heading with nothing below it is an empty section.
    raw = {k: v for k, v in (source.value or {}).items() if not (v is None and k in _SECTIONS)}
    if isinstance(raw.get("version"), int) and raw["version"] > VERSION:
        check_version(source.path, raw["version"], VERSION)
    config, mistakes = read_settings(raw)
    if mistakes or check_files:
        mistakes += find_file_mistakes(raw, source.path.parent)
    if config and not mistakes:
        return config
    mistakes.sort(key=lambda mistake: source.line(mistake.keys))
    raise InputError(
        f"{shown_path(source.path)} has {plural(len(mistakes), 'mistake')}",
        details=[f"{_place(source, keys)}: {cause}" for keys, cause in mistakes],
        code="INVALID_CONFIG",
    )


def read_settings(raw: dict[str, Any]) -> tuple[Config | None, list[Mistake]]:
    """Check raw settings. There is no config where they do not fit the schema."""
    mistakes = list(find_name_mistakes(raw))
    try:
        return Config.model_validate(raw), mistakes
    except ValidationError as error:
        return None, [*mistakes, *list_schema_mistakes(error)]


def _place(source: YamlFile, keys: tuple[str | int, ...]) -> str:
    path = ".".join(key for key in keys if isinstance(key, str))
    return f"{shown_path(source.path)}:{source.line(keys)}: {path}"
