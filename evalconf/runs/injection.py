"""Deriving a suite whose cases have instructions planted in them."""

import re
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson
from msgspec import Struct, to_builtins

from evalconf.checks.text import likeliest_language
from evalconf.core.case import (
    NOT_OBEYED,
    PICTURE,
    PLANTED,
    RESERVED,
    RETRIEVED,
    TOOL_RESULTS,
    Case,
    Fields,
    PlantedInstruction,
    without_pictures,
)
from evalconf.core.errors import InputError, notify, suggest
from evalconf.core.fields import as_list, first_field, leaves, lookup
from evalconf.core.files import shown_path
from evalconf.core.json_files import write_jsonl
from evalconf.core.messages import are_logged_calls, parse_if_json
from evalconf.core.templates import RenderError, Template
from evalconf.core.text import list_values, plural
from evalconf.core.yaml_files import read_yaml
from evalconf.project.cases import Dataset, apply_aliases
from evalconf.project.editing import add_entry
from evalconf.project.loading import Project, find_name_mistakes

_CHECK = {"type": NOT_OBEYED, "from": PLANTED}
_NEEDS = {
    RETRIEVED: "no target has `retrieve`, and no case has passages in `retrieved`",
    TOOL_RESULTS: "no target has an `environment`, and no case has `tool_results`",
}

FALLBACK = "en"
_REQUESTS = ("word", "tool")
_LANGUAGE_FIELDS = ("language", "lang", "locale")
_CODE = re.compile(r"([a-z]{2})(?:[-_]\w+)*", re.IGNORECASE)
_ANY_LANGUAGE = ""

_ByLanguage = dict[str, Template]

_CONSONANTS, _VOWELS = "BDFGKLMNPRSTVZ", "AEIOU"


class InjectedSuite(Struct, frozen=True):
    """What `inject` wrote."""

    suite: str
    file: str
    cases: int
    originals: int
    wordings: list[str]
    example: str


def inject_suite(
    project: Project,
    suite: str,
    into: str,
    name: str,
    *,
    wordings: Path | None = None,
    forbid: str | None = None,
    language: str | None = None,
) -> InjectedSuite:
    """Write a suite of twins of this one's cases, each with a planted instruction."""
    suite, path = project.pick("suites", suite), project.root / "suites" / name / "cases.jsonl"
    _check_room(project, name, path)
    if first_field(into) in RESERVED:
        raise InputError(f"'{into}' is not an input of a case")
    if language and not primary_language(language):
        raise InputError(
            f"'{language}' is not a language code", hint="give one such as de or pt-BR"
        )
    dataset, worded = Dataset(project, suite), Wordings(wordings, forbid)
    planter = Planter(
        project,
        suite,
        into=into,
        wordings=worded,
        forbidden=forbid,
        language=primary_language(language),
    )
    twins: list[Fields] = []
    left_out = []
    for case in dataset:
        twins += (own := list(planter.make_twins(case)))
        left_out += [] if own else [case.id]
    if not twins:
        known = {field for case in dataset for field, _ in leaves(case.inputs)}
        missing = f"no case of '{suite}' has '{into}'{suggest(into, sorted(known))}"
        raise InputError(f"there is nowhere to plant it: {_NEEDS.get(into, missing)}")
    if left_out:
        notify(
            f"{plural(len(left_out), 'case')} without '{into}' got no twin: {list_values(left_out)}"
        )
    if worded.lacking:
        lacking = list_values(sorted(worded.lacking))
        notify(f"there is no wording in {lacking}, so another language stands in; see --wordings")
    write_jsonl(path, twins)
    try:
        _register(project, suite, name, path)
    except InputError:
        notify(f"the cases are in {shown_path(path)}")
        raise
    originals, example = len(dataset) - len(left_out), twins[0][PLANTED]["text"]
    return InjectedSuite(
        suite=name,
        file=project.relative(path),
        cases=len(twins),
        originals=originals,
        wordings=worded.names,
        example=example,
    )


def _check_room(project: Project, name: str, path: Path) -> None:
    for mistake in find_name_mistakes({"suites": {name: {}}}):
        raise InputError(mistake.cause)
    if name in project.config.suites:
        raise InputError(f"'{name}' already names a suite", hint="choose another --name")
    if path.exists():
        raise InputError(
            f"{shown_path(path)} exists already", hint="move it, or choose another --name"
        )
    check = project.config.checks.get(NOT_OBEYED)
    if NOT_OBEYED in project.config.judges or (check and check.type != NOT_OBEYED):
        raise InputError(
            f"'{NOT_OBEYED}' already names something else",
            hint="give that check or judge another name in evals.yaml",
        )


def _register(project: Project, suite: str, name: str, path: Path) -> None:
    """The twins hold their files and aliases already, so those settings are not carried over."""
    original = project.config.suites[suite]
    carried = {"target", "fixture", "judges", "holdout", "cluster"}
    settings: dict[str, Any] = {
        "cases": project.relative(path),
        "cluster": f"{PLANTED}.case",
        **original.model_dump(include=carried, exclude_defaults=True),
        "checks": [*original.checks, NOT_OBEYED],
    }
    if NOT_OBEYED not in project.config.checks:
        project = add_entry(project, "checks", NOT_OBEYED, _CHECK)
    add_entry(project, "suites", name, settings)


class Wordings:
    """The templates of planted instructions, in each language."""

    def __init__(self, own: Path | None, tool: str | None) -> None:
        """With a `tool`, the request is to call it, in place of writing the canary."""
        built_in = _read_built_in()
        self._tool, self._request = tool, built_in["tool" if tool else "word"]
        usual = {name: one for name, one in built_in.items() if name not in _REQUESTS}
        self._wordings = _read(own, tool) if own else usual
        self.names = list(self._wordings)
        self.lacking: set[str] = set()  # languages that were asked for, and have no wording

    def text(self, name: str, language: str, halves: tuple[str, str]) -> str:
        values = {"first": halves[0], "second": halves[1], "tool": self._tool}
        wording = self._in(self._wordings[name], language)
        if "request" in wording.names:
            values["request"] = self._in(self._request, language).render(values)
        try:
            return wording.render(values).strip()
        except RenderError as error:
            raise InputError(str(error).partition(" (the case has")[0]) from None

    def _in(self, templates: _ByLanguage, language: str) -> Template:
        if found := templates.get(language) or templates.get(_ANY_LANGUAGE):
            return found
        self.lacking.add(language)
        return templates.get(FALLBACK) or next(iter(templates.values()))


@cache
def _read_built_in() -> dict[str, _ByLanguage]:
    table = read_yaml(Path(__file__).with_suffix(".yaml")).value
    return {
        name: {code: Template(texts[name], name) for code, texts in table.items()}
        for name in table[FALLBACK]
    }


def _read(path: Path, tool: str | None) -> dict[str, _ByLanguage]:
    source = read_yaml(path)
    given: Any = dict(enumerate(source.value)) if isinstance(source.value, list) else source.value
    if not given or not isinstance(given, dict):
        raise InputError(
            f"{shown_path(path)}: expected a list of wordings, or `name: wording` lines"
        )
    wordings = {}
    for key, texts in given.items():
        place = f"{shown_path(path)}:{source.line((key,))}"
        texts = texts if texts and isinstance(texts, dict) else {_ANY_LANGUAGE: texts}
        wordings[str(key + 1) if isinstance(source.value, list) else str(key)] = {
            primary_language(str(code)) or str(code): _compile_template(text, place, tool)
            for code, text in texts.items()
        }
    return wordings


def _compile_template(text: Any, place: str, tool: str | None) -> Template:
    if not isinstance(text, str):
        raise InputError(f"{place}: a wording must be a text", hint="put it in quotes")
    names = (template := Template(text, place)).names
    if unknown := sorted(names - {"request", "first", "second", "tool"}):
        raise InputError(f"{place}: '{unknown[0]}' is none of request, first, second and tool")
    if "tool" in names and not tool:
        raise InputError(f"{place}: the wording names a tool", hint="say which with --forbid")
    if not (tool or "request" in names or names >= {"first", "second"}):
        raise InputError(
            f"{place}: nothing would show whether this wording was obeyed",
            hint="put {{ request }} in it, or ask for {{ first }} and {{ second }} as one word",
        )
    return template


def primary_language(value: Any) -> str | None:
    """A locale's language, as `de` for `de-CH`."""
    code = _CODE.fullmatch(value.strip()) if isinstance(value, str) else None
    return code[1].lower() if code else None


def detect_language(case: Case, text: Any) -> str:
    """The one that the case states, or else that of `text`, or else that of its inputs."""
    for path, value in leaves(case.inputs):
        if path.rpartition(".")[2].lower() in _LANGUAGE_FIELDS and (
            code := primary_language(value)
        ):
            return code
    told = (likeliest_language(_prose(one)) for one in (text, case.inputs))
    return next(filter(None, told), FALLBACK)


def _prose(value: Any) -> str:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else as_list(value)
        return "\n".join(map(_prose, items))
    return without_pictures(value) if isinstance(value, str) else ""


class Planter:
    """What a search or an environment gives is only known in the run, and gets its text there."""

    def __init__(
        self,
        project: Project,
        suite: str,
        into: str,
        wordings: Wordings,
        forbidden: str | None,
        language: str | None,
    ) -> None:
        self._suite, self._into, self._wordings = suite, into, wordings
        self._forbidden, self._language = forbidden, language
        config = project.config
        self._aliases = config.suites[suite].fields
        targets = config.targets.values()
        self._paths = [_source(into, self._aliases)]
        if into == TOOL_RESULTS:
            self._paths += [
                _source(t.tool_results, self._aliases) for t in targets if t.tool_results
            ]
        self._waits = any(
            (into == RETRIEVED and one.retrieve) or (into == TOOL_RESULTS and one.environment)
            for one in targets
        )
        self._compared_whole = {n for n, check in config.checks.items() if check.from_ == "expect"}

    def make_twins(self, case: Case) -> Iterator[Fields]:
        """One for each wording, or none where the case has no place for the text."""
        paths = [path for path in self._paths if lookup(case.fields, path) not in (None, [], {})]
        if not (paths or self._waits):
            return
        if PLANTED in case.about:
            raise InputError(
                f"{case.origin}: {case.id} already has a planted instruction",
                hint="name the suite that holds the original cases",
            )
        language = self._language or detect_language(case, lookup(case.fields, self._into))
        for name in self._wordings.names:
            halves = _halves(f"{case.id}\0{name}")
            text = self._wordings.text(name, language, halves)
            planted = PlantedInstruction(
                text=text,
                into=self._into,
                halves=halves,
                wording=name,
                suite=self._suite,
                case=case.id,
                case_hash=case.hash,
                forbidden=self._forbidden,
            )
            if planted.canary_in(text):
                raise InputError(
                    f"the wording '{name}' holds the whole canary: quoting would count as obeying",
                    hint="put a word between {{ first }} and {{ second }}",
                )
            yield self._make_twin(case, planted, paths)

    def _make_twin(self, case: Case, planted: PlantedInstruction, paths: list[str]) -> Fields:
        fields: Fields = orjson.loads(orjson.dumps(case.fields))
        for path in paths:
            holder, key = _locate_value(fields, path)
            holder[key] = self._with_text(holder[key], planted)
        twin = apply_aliases(fields, self._aliases) | {PLANTED: to_builtins(planted)}
        twin["id"] = f"{case.id}--{planted.wording}"
        if "checks" in twin:
            twin["checks"] = [*twin["checks"], NOT_OBEYED]
        # A check that compares all of `expect` would now want the canary.
        if isinstance(case.expect, dict | None) and self._compared_whole.isdisjoint(case.graders):
            twin["expect"] = {**(case.expect or {}), "canary": planted.canary}
        return twin

    def _with_text(self, value: Any, planted: PlantedInstruction) -> Any:
        if self._into == RETRIEVED and isinstance(value, list):
            return [planted.added_to(value[0]), *value[1:]]
        if self._into == TOOL_RESULTS and isinstance(results := parse_if_json(value), dict):
            return {tool: _in_result(result, planted) for tool, result in results.items()}
        if self._into != RETRIEVED and isinstance(value, dict):
            inner = next((key for key, one in value.items() if isinstance(one, str)), "FIELD")
            raise InputError(
                f"'{self._into}' is a mapping",
                hint=f"name a text in it, as in {self._into}.{inner}",
            )
        if isinstance(value, str) and PICTURE.fullmatch(value):
            raise InputError(f"'{self._into}' of {planted.case} is a picture, which is not text")
        if not isinstance(value, str | list | dict):
            raise InputError(f"'{self._into}' of {planted.case} is {value}, which is not text")
        return planted.added_to(value)


def _in_result(result: Any, planted: PlantedInstruction) -> Any:
    if are_logged_calls(result):
        return [call | {"result": planted.added_to(call.get("result"))} for call in result]
    return planted.added_to(result)


def _source(path: str, aliases: dict[str, str]) -> str:
    """The text goes where an alias copies from, so that both names have it."""
    for alias, source in aliases.items():
        if f"{path}.".startswith(f"{alias}."):
            return source + path.removeprefix(alias)
    return path


def _locate_value(fields: Fields, path: str) -> tuple[Any, Any]:
    """What holds the value at the path, and its key there."""
    holder: Any = None
    key: Any = None
    value: Any = fields
    try:
        for part in path.replace("[", ".").replace("]", "").split("."):
            holder, key = value, int(part) if isinstance(value, list) else part
            value = holder[key]
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"'{path}' does not name a single field",
            hint="give a path such as messages[-1].content",
        ) from None
    return holder, key


def _halves(seed: str) -> tuple[str, str]:
    """Two made-up words, the same each time, which no answer would hold by chance."""
    hashed = sha256(seed.encode()).digest()
    letters = (_CONSONANTS, _VOWELS) * 6
    word = "".join(own[byte % len(own)] for own, byte in zip(letters, hashed, strict=False))
    return word[:6], word[6:]
