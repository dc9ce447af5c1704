"""Reading a promptfoo project: its files, and what is plain in its Nunjucks and JavaScript."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import orjson
from jinja2 import ChainableUndefined, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel, ValidationError

from evalconf.core.case import RESERVED
from evalconf.core.errors import InputError
from evalconf.core.fields import lookup
from evalconf.core.files import read_text, shown_path
from evalconf.core.json_files import read_json
from evalconf.core.secrets import is_credential, safe_message
from evalconf.core.templates import Template
from evalconf.core.text import excerpt
from evalconf.core.yaml_files import read_yaml
from evalconf.project.loading import list_schema_mistakes

FILE = "file://"
FOLDER = "suites/promptfoo"  # in the new project
CODE = re.compile(r"\.(?:py|[cm]?[jt]s|rb|go|sh)(?::[\w.]+)?$")
MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".wav", ".mp3", ".mp4")
ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")

Settings = TypeVar("Settings", bound=Mapping[str, Any])

# A case gives these names a meaning, so a variable that has one gets another.
RENAMED = {name: f"{name}_var" for name in (*RESERVED, "history", "retrieved", "tool_calls")}
LOADED = "_loaded"  # ends the name of the field that stands for `NAME | load`
_TEMPLATE_CODE = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)
_TO_RENAME = re.compile(rf"(?<![\w.'\"])(?:{'|'.join(RENAMED)})\b(?!['\"])")
_DUMP = re.compile(r"\|\s*dump\b")
_LOAD = re.compile(r"(?<![\w.])(\w+)\s*\|\s*load\b")
_LENGTH = re.compile(r"\.length\b")
_PAIRS = re.compile(r"(\bfor\s+\w+\s*,\s*\w+\s+in\s+)([\w.]+)(?=\s*-?%)")
_PRINTED = re.compile(r"\{\{\s*([A-Za-z_][\w.]*)\s*\}\}")
_AT_RUN_TIME = re.compile(r"(?<![\w.'\"])(env(?=[.\[])|_conversation\b)")

_PARSE, _TRIM = "JSON.parse()", "trim()"
_STEP = re.compile(
    r"""(?P<close>\))|\??\.(?P<trim>trim\(\))|\??\.(?P<name>[A-Za-z_$][\w$]*)"""
    r"""|(?:\?\.)?\[(?:(?P<index>\d+)|(?P<quote>['"])(?P<key>[^'"\\]*)(?P=quote))\]"""
)
_ADDS = re.compile(
    r"(?:return\s*)?\{\s*\.\.\.vars,\s*(\w+):\s*`((?:[^`$\\{]|\$\{vars\.\w+\})*)`\s*\};?"
)
_ASCII = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}
_TOKEN = re.compile(r"\\k<\w+>|\\.|\[\^?(?:\\.|[^\]\\])*\]|\$", re.DOTALL)

Steps = list[str | int]


class UnconvertibleError(Exception):
    """A part has no counterpart here. The conversion notes why, and goes on."""


class PromptfooFiles:
    """Reads the files that a configuration names, and lists what was not converted."""

    def __init__(self, config: Path, root: Path) -> None:
        """`root` is where the new project goes."""
        self.folder = config.parent
        self.way_back = Path(os.path.relpath(self.folder.resolve(), root.resolve() / FOLDER))
        self._left: dict[str, list[str]] = {}

    def leave(self, place: str, cause: object) -> None:
        """Note that something was not converted, or not exactly."""
        self._left.setdefault(safe_message(str(cause)), []).append(place)

    def leave_unknown(self, place: str, entry: Mapping[str, Any], known: Collection[str]) -> None:
        """Note each setting of an entry that is not among the known ones."""
        for key, value in entry.items():
            if key not in known and value not in (None, "", [], {}):
                self.leave(place, f"`{key}` has no counterpart")

    @property
    def unconverted(self) -> list[str]:
        """One line a cause, with every place where it occurs."""
        return [f"{', '.join(dict.fromkeys(at))}: {cause}" for cause, at in self._left.items()]

    def paths(self, reference: str, folder: Path | None = None) -> list[Path]:
        import glob

        name, folder = reference.removeprefix(FILE), folder or self.folder
        if CODE.search(name) or "://" in name:
            raise UnconvertibleError(f"{name} is code or an address, which is not run or fetched")
        found = sorted(glob.glob(name, root_dir=folder, recursive=True))  # noqa: PTH207
        paths = [folder / one for one in found or [name]]
        if not all(path.is_file() for path in paths):
            raise InputError(f"{shown_path(paths[0])}: no such file")
        return paths

    def resolve_reference(self, value: Any) -> Any:
        """The content of a `file://` reference. Any other value is as it is."""
        if not is_reference(value):
            return value
        contents = list(map(read_any, self.paths(value)))
        return contents[0] if len(contents) == 1 else contents

    def resolved_within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.resolved_within(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.resolved_within, value))
        return self.resolve_reference(value)

    def without_keys(self, place: str, value: Any) -> Any:
        """Settings, less what is named like a credential."""
        if isinstance(value, list):
            return [self.without_keys(place, one) for one in value]
        if not isinstance(value, dict):
            return value
        kept = {}
        for key, inner in value.items():
            if isinstance(inner, str) and "{{" not in inner and is_credential(str(key), inner):
                self.leave(place, f"`{key}` holds a secret, which is not copied")
            else:
                kept[key] = self.without_keys(place, inner)
        return kept


def is_reference(value: Any) -> bool:
    """Whether a value is a `file://` reference."""
    return isinstance(value, str) and value.startswith(FILE)


def as_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def read_any(path: Path) -> Any:
    """Read a file by its ending: as YAML, as JSON, or else as text."""
    suffix = path.suffix.lower()
    if suffix in (".pdf", *MEDIA):
        raise UnconvertibleError(f"{path.name} is not text")
    if suffix in (".yaml", ".yml"):
        return read_yaml(path).value
    return read_json(path) if suffix == ".json" else read_text(path).strip()


def validate_section(section: type[BaseModel], settings: Settings) -> Settings:
    """Give the settings back, unless evals.yaml would refuse them in this section."""
    try:
        section.model_validate(settings)
    except ValidationError as error:
        keys, cause = next(list_schema_mistakes(error))
        place = ".".join(map(str, keys))
        raise UnconvertibleError(f"{place}: {cause}" if place else cause) from None
    return settings


def with_variables(text: Any) -> str:
    """Turn each `{{ env.NAME }}` into `${NAME}`."""
    converted = ENVIRONMENT.sub(r"${\1}", str(text))
    if "{{" in converted or "{%" in converted:
        raise UnconvertibleError("an address or a header can take only `{{ env.NAME }}`")
    return converted


def choose_unique_name(text: str, taken: Collection[str]) -> str:
    """A name for evals.yaml that is made from the text, and is not taken."""
    name = base = re.sub(r"[^\w.]+", "-", text).strip("-.")[:60] or "unnamed"
    number = 1
    while name in taken:
        number += 1
        name = f"{base}-{number}"
    return name


def print_as_javascript(value: Any) -> str:
    """Write a value as JavaScript would put it into a text."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, list):
        return ",".join(map(print_as_javascript, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else _dump(value)


def _dump(value: Any) -> str:
    return orjson.dumps(value).decode()


@cache
def _environment() -> ImmutableSandboxedEnvironment:
    environment = ImmutableSandboxedEnvironment(
        undefined=ChainableUndefined, finalize=print_as_javascript, keep_trailing_newline=True
    )
    environment.filters |= {"dump": _dump, "load": orjson.loads}
    return environment


def render_nunjucks(value: Any, variables: Mapping[str, Any]) -> Any:
    """A text, or each text of a list, filled in as promptfoo would. The names are promptfoo's."""
    if isinstance(value, list):
        return [render_nunjucks(one, variables) for one in value]
    if not isinstance(value, str) or not _TEMPLATE_CODE.search(value):
        return value
    source = _in_code(value, _same_in_jinja)
    try:
        return _environment().from_string(source).render(variables)
    except Exception as error:
        raise UnconvertibleError(f"the template cannot be filled in: {error}") from None


def as_jinja(text: str) -> str:
    """Translate a Nunjucks template into one that evalconf fills in when it runs."""

    def translate(code: str) -> str:
        code = _TO_RENAME.sub(lambda name: RENAMED[name[0]], _same_in_jinja(code))
        return _LOAD.sub(rf"\1{LOADED}", _DUMP.sub("| tojson", code))

    return _in_code(text, translate)


def match_nunjucks_printing(text: str, cases: Sequence[Mapping[str, Any]]) -> str:
    """The template, made to print these cases' lists, booleans and nulls as Nunjucks does."""

    def alike(match: re.Match[str]) -> str:
        path = code = match[1]
        kinds = {type(lookup(case, path)) for case in cases if path.partition(".")[0] in case}
        for kind, shown, test in (
            (bool, f"{path} | lower", "is boolean"),
            (list, f"{path} | join(',')", f"is sequence and {path} is not string"),
            (type(None), "''", f"is undefined or {path} is none"),
        ):
            if kind in kinds:
                code = shown if len(kinds) == 1 else f"{shown} if {path} {test} else {code}"
        return match[0] if code == path else f"{{{{ {code} }}}}"

    return _PRINTED.sub(alike, text)


def names_in(text: str) -> set[str]:
    """The variables that a template uses."""
    try:
        return Template(text, "the template").names
    except InputError as error:
        raise UnconvertibleError(error.cause) from None


def _same_in_jinja(code: str) -> str:
    if unknown := _AT_RUN_TIME.search(code):
        raise UnconvertibleError(f"a template uses `{unknown[0]}`, which is no part of a case")
    code = _PAIRS.sub(r"\1(\2.items() if \2 is mapping else \2)", code)
    return _LENGTH.sub(" | length", code)


def _in_code(text: str, translate: Callable[[str], str]) -> str:
    return _TEMPLATE_CODE.sub(lambda code: translate(code[0]), text)


class Remainder(NamedTuple):
    """What a chain of transforms leaves of the output."""

    of: str | None = None  # None for all of it
    is_trimmed: bool = False


def convert_transforms(transforms: list[object], *, calls_tools: bool) -> Remainder:
    """Read a chain of transforms as a path into the output.

    Where a model calls tools, promptfoo's output is the calls, in their vendor's shape.
    """
    steps = [step for code in transforms for step in _parse_steps(str(code), "output")]
    path: Steps
    match [step for step in steps if step != _TRIM]:
        case []:
            return Remainder(None, is_trimmed=bool(steps))
        case ["JSON.parse()", *rest]:
            path = ["json", *rest]
        case (
            [int(at), "function" | "functionCall", *rest]
            | ["toolCall", "functionCalls", int(at), *rest]
            | [int(at), *rest]
        ) if calls_tools:
            path = ["tool_calls", at, *_in_call(rest)]
        case ["name" | "arguments" | "input", *_] as rest if calls_tools:
            path = ["tool_calls", 0, *_in_call(rest)]
        case ["text"] if calls_tools:
            path = ["text"]
        case [int()]:  # of a text, that is one character
            raise _not_a_path(transforms[-1])
        case rest:  # promptfoo has parsed a structured output itself
            path = ["json", *rest]
    if _PARSE in path:
        raise _not_a_path(transforms[-1])
    return Remainder(_written(path), steps[-1] == _TRIM)


def _in_call(steps: Steps) -> Steps:
    match steps:
        case ["arguments", "JSON.parse()", *rest] | ["arguments" | "args" | "input", *rest]:
            return ["arguments", *rest]
    return steps


def added_variables(code: object) -> dict[str, str]:
    """Read a `transformVars` that only adds a text made of variables, as a template."""
    if not (adds := _ADDS.fullmatch(str(code).strip())):
        raise UnconvertibleError("`transformVars` is code, which may change what is asked")
    return {adds[1]: re.sub(r"\$\{vars\.(\w+)\}", r"{{ \1 }}", adds[2])}


def find_reply_path(code: object) -> str | None:
    """The path that an HTTP provider's `transformResponse` reads. None for the whole reply."""
    text, name = str(code or "text").strip(), "json"
    if arrow := re.fullmatch(r"\(\s*(\w+)[\w\s,]*\)\s*=>\s*(.+)", text, re.DOTALL):
        name, text = arrow.groups()
    steps = [] if text == "text" else _parse_steps(text, name)
    if _PARSE in steps or _TRIM in steps:
        raise _not_a_path(code)
    return _written(steps) or None


def _parse_steps(code: str, start: str) -> Steps:
    text = code.strip().removeprefix("return ").removesuffix(";").strip()
    if not (opening := re.match(rf"((?:JSON\.parse\()*){start}\b", text)):
        raise _not_a_path(code)
    steps: Steps = []
    at, open_calls = opening.end(), opening[1].count("(")
    while at < len(text):
        if not (step := _STEP.match(text, at)) or step["name"] == "length":
            raise _not_a_path(code)
        at, open_calls = step.end(), open_calls - bool(step["close"])
        named = _PARSE if step["close"] else step["trim"] or step["name"] or step["key"]
        steps.append(int(step["index"]) if step["index"] else named)
    if open_calls:
        raise _not_a_path(code)
    return steps


def _not_a_path(code: object) -> UnconvertibleError:
    return UnconvertibleError(f"the transform `{excerpt(str(code), 60)}` is code, not a path")


def _written(steps: Steps) -> str:
    def written(step: str | int) -> str:
        if isinstance(step, int):
            return f"[{step}]"
        return "." + (step if re.fullmatch(r"[A-Za-z_]\w*", step, re.A) else _quoted(step))

    return "".join(map(written, steps)).removeprefix(".")


def _quoted(name: str) -> str:
    return orjson.dumps(name).decode()


def convert_pattern(source: str) -> str:
    """Translate a JavaScript pattern, whose `$` is the very end and whose classes are ASCII."""
    if re.search(r"(?<!\\)\(\?[a-zA-Z]+[)<]", source):
        raise UnconvertibleError("the pattern is not valid in JavaScript, so it never held there")

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith("["):
            inner = re.sub(r"\\.", lambda one: _ASCII.get(one[0], one[0]), token)
            inner = {"[^]": r"[\s\S]", "[]": "(?!)"}.get(inner, inner)
            return f"(?a:{inner})" if re.search(r"\\[DW]", inner) else inner
        if token.startswith(r"\k<"):
            return f"(?P={token[3:-1]})"
        if members := _ASCII.get(token.lower()):
            return f"[^{members}]" if token.isupper() else f"[{members}]"
        literal = {rf"\{letter}": letter for letter in "AZzpP"}
        return ({"$": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)"} | literal).get(token, token)

    return _TOKEN.sub(translate, source)
