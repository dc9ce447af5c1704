"""promptfoo's tests as the inputs of cases, and its prompts as messages fitted to those."""

import re
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from msgspec import Struct

from evalconf.core.fields import as_list, as_text
from evalconf.core.files import guard_read, read_text
from evalconf.core.records import TABLE_SUFFIXES, read_records
from evalconf.core.tables import read_table
from evalconf.core.text import loose_form
from evalconf.project.prompts import ROLES

from .source import (
    CODE,
    FILE,
    LOADED,
    MEDIA,
    RENAMED,
    PromptfooFiles,
    UnconvertibleError,
    added_variables,
    as_jinja,
    as_mapping,
    is_reference,
    match_nunjucks_printing,
    names_in,
    print_as_javascript,
    read_any,
    render_nunjucks,
)

_PATH = re.compile(r"[^\s{}]+\.(?:txt|md|j2|json|ya?ml)")
_BUILDS = re.compile(r"\s*\[\s*(\{%.*?%\}\s*)*\{\s*\"role\"", re.DOTALL)

MessageEntry = dict[str, Any]

_NESTED = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LEVELS = 5

Variables = dict[str, Any]

_TEST_KEYS = (
    "vars",
    "assert",
    "description",
    "metadata",
    "options",
    "threshold",
    "assertScoringFunction",
)
_OPTIONS = (
    "disableVarExpansion",
    "disableDefaultAsserts",
    "provider",
    "prefix",
    "suffix",
    "transform",
    "postprocess",
    "transformVars",
    "rubricPrompt",
)
_OBSTACLES = {
    "provider": "the test has a `provider` of its own",
    "providerOutput": "the test brings its own `providerOutput`",
}

Placed = tuple[str, dict[str, Any]]
READ_FROM = "<folder>"  # in a test from a file, where the paths of its files of variables start

# In a table, a cell that starts with none of these names is the expected output itself.
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:i?contains(?:-\w+)?|is-[\w-]+|equals|regex|starts-with|word-count|latency|cost"
    r"|llm-rubric|grade|similar|levenshtein|javascript|python|fn|eval|webhook|factuality|bleu|gleu"
    r"|rouge-n|meteor|perplexity[\w-]*|classifier|moderation|g-eval|answer-relevance|context-\w+"
    r"|model-graded-\w+|finish-reason|select-best))(?:\((\d*\.?\d+)\))?(?::\s*(.*))?",
    re.DOTALL,
)
_SIMILAR_IN_A_TABLE = 0.8
_JOINED = ("vars", "assert")


class PromptDraft(NamedTuple):
    """One of promptfoo's prompts, before it is written to a file."""

    label: str
    messages: list[MessageEntry]
    variables: set[str]
    # A template whose result is the messages' JSON. It is filled in for each case at the import.
    script: str | None = None
    history: str | None = None  # the field that then holds all but the last message

    @property
    def text(self) -> str | None:
        """The prompt's text, if it is a single message from the user."""
        match self.messages:
            case [{"role": "user", "content": str(text)}]:
                return text
        return None

    def rewritten(self, rewrite: Callable[[str], str]) -> "PromptDraft":
        return self._replace(messages=map_texts(self.messages, rewrite))


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of a value with `change` applied to each text in it."""
    if isinstance(value, dict):
        return {key: map_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def read_prompts(source: PromptfooFiles, given: Any) -> Iterator[PromptDraft]:
    if isinstance(given, dict):
        given = [{"id": path, "label": label} for path, label in given.items()]
    for at, entry in enumerate(as_list(given)):
        place, entry = f"prompts[{at}]", entry if isinstance(entry, dict) else {"raw": entry}
        source.leave_unknown(place, entry, ("id", "raw", "label"))
        try:
            contents = list(_read_contents(source, entry.get("raw") or entry.get("id")))
        except UnconvertibleError as cause:
            source.leave(place, cause)
            continue
        for name, content in contents:
            try:
                yield _make_prompt(str(entry.get("label") or name or f"prompt-{at + 1}"), content)
            except UnconvertibleError as cause:
                source.leave(place, cause)
            else:
                if re.search(r"\|\s*dump\b", str(content)) and not _is_script(content):
                    source.leave(place, "`dump` is now `tojson`, which sorts keys and escapes more")


def _read_contents(source: PromptfooFiles, raw: Any) -> Iterator[tuple[str, Any]]:
    is_text = isinstance(raw, str)
    is_path = is_text and (_PATH.fullmatch(raw) or (CODE.search(raw) and " " not in raw))
    if not (is_path or (is_text and (raw.startswith(FILE) or re.fullmatch(r"\w+://\S+", raw)))):
        yield "", raw
        return
    for path in source.paths(raw):
        if path.suffix.lower() in (".csv", ".jsonl"):
            raise UnconvertibleError(f"{path.name} is a table of prompts; list them in the config")
        yield from ((path.stem, part) for part in _parts(path) if part)


def _parts(path: Path) -> list[Any]:
    if path.suffix.lower() == ".txt":
        return [part.strip() for part in re.split(r"(?m)^---\s*$", read_text(path))]
    return [read_text(path).strip() if path.suffix.lower() == ".json" else read_any(path)]


def _is_script(content: Any) -> bool:
    return (
        isinstance(content, str)
        and _parse_content(content) is content
        and bool(_BUILDS.match(content))
    )


def _parse_content(content: Any) -> Any:
    if isinstance(content, str) and content.lstrip().startswith("["):
        with suppress(orjson.JSONDecodeError):
            if any(isinstance(one, dict) for one in orjson.loads(content)):
                return orjson.loads(content)
    return content


def _make_prompt(label: str, content: Any) -> PromptDraft:
    if _is_script(content):
        as_jinja(content)  # refuses what only promptfoo's run knows
        return PromptDraft(label, [], set(), content)
    variables: set[str] = set()

    def converted(text: str) -> str:
        variables.update(names_in(text := as_jinja(text)))
        return text

    return PromptDraft(label, map_texts(messages_of(content), converted), variables)


def messages_of(content: Any) -> list[MessageEntry]:
    """A prompt as chat messages, whether it was a text, JSON or a list."""
    content = _parse_content(content)
    messages = content if isinstance(content, list) else [{"role": "user", "content": content}]
    return list(map(_convert_message, messages))


def _convert_message(message: Any) -> MessageEntry:
    match message:
        case {"role": role, "content": str() | list() as content, **rest} if (
            role in ROLES and not rest
        ):
            parts = content if isinstance(content, str) else list(map(_convert_part, content))
            match parts:
                case [{"type": "text", "text": text}]:
                    parts = text
            return {"role": role, "content": parts}
    raise UnconvertibleError("a prompt must be text, or messages of a role and a content")


def _convert_part(part: Any) -> dict[str, Any]:
    """In OpenAI's chat shape."""
    match part:
        case {"type": "text" | "input_text", "text": str(text)} | {
            "modality": "text",
            "value": str(text),
        }:
            return {"type": "text", "text": text}
        case {"type": "image_url" | "input_audio"}:
            return dict(part)
        case (
            {"type": "input_image", "image_url": str(url)}
            | {"type": "image", "source": {"url": str(url)}}
            | {"modality": "image", "value": {"url": str(url)}}
        ):
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}} | {
            "modality": "image",
            "value": {"media_type": str(kind), "base64": str(data)},
        }:
            media_type = kind if "/" in kind or "{" in kind else f"image/{kind}"
            url = f"data:{media_type};base64,{data}"
            return {"type": "image_url", "image_url": {"url": url}}
    raise UnconvertibleError("a part of a message must be a text, an image or a sound")


class VariableReader:
    """Reads the variables of one test. `folder` is that of the file that holds the test."""

    def __init__(self, source: PromptfooFiles, place: str, folder: Path) -> None:
        self.lacks_some = False
        self._source, self._place, self._folder = source, place, folder

    def list_combinations(self, levels: list[Any], *, expand: bool) -> list[Variables]:
        """A list of texts, or a pattern of files, makes a test for each. Later levels win."""
        given: Variables = {}
        for part in (part for level in levels for part in as_list(level)):
            try:
                given |= self._read_mapping(part)
            except UnconvertibleError as cause:
                self._lack(cause)
        choices = [self._list_choices(value, expand=expand) for value in given.values()]
        names = list(map(str, given))
        return [
            self._fill_nested(dict(zip(names, values, strict=True))) for values in product(*choices)
        ]

    def _lack(self, cause: object) -> None:
        self.lacks_some = True
        self._source.leave(self._place, cause)

    def _read_mapping(self, part: Any) -> Variables:
        is_file = isinstance(part, str)
        found = map(read_any, self._source.paths(part, self._folder)) if is_file else [part]
        merged: Variables = {}
        for one in found:
            if not isinstance(one, dict):
                raise UnconvertibleError("`vars` must map names to values")
            merged |= one
        return merged

    def _list_choices(self, value: Any, *, expand: bool) -> list[Any]:
        if is_reference(value):
            try:
                return list(map(_content, self._source.paths(value)))
            except UnconvertibleError as cause:
                self._lack(cause)
                return [""]
        if expand and isinstance(value, list) and value and isinstance(value[0], str):
            return [one for item in value for one in self._list_choices(item, expand=False)]
        if isinstance(value, float) and value.is_integer():
            return [int(value)]
        return [value.removesuffix("\n") if isinstance(value, str) else value]

    def _fill_nested(self, variables: Variables) -> Variables:
        """A variable may name others."""

        def other(match: re.Match[str]) -> str:
            return print_as_javascript(variables[match[1]]) if match[1] in variables else match[0]

        for _ in range(_LEVELS):
            for name, value in variables.items():
                if isinstance(value, str) and name not in _NESTED.findall(value):
                    variables[name] = _NESTED.sub(other, value)
        filled = dict(variables)
        for name, value in variables.items():
            try:
                filled[name] = (
                    render_nunjucks(value, variables) if isinstance(value, str) else value
                )
            except UnconvertibleError as cause:
                self._lack(f"`{name}` stays as it is written: {cause}")
        return filled


def _content(path: Path) -> str:
    if path.suffix.lower() in MEDIA:
        with guard_read(path):
            return b64encode(path.read_bytes()).decode()
    return read_text(path).strip() if path.suffix.lower() == ".json" else as_text(read_any(path))


class Test(Struct):
    """One test with one choice of its variables."""

    place: str
    variables: Variables  # under promptfoo's names
    fields: dict[str, Any]
    options: dict[str, Any]
    assertions: list[tuple[str, Any]]
    obstacle: str | None = None  # why none of its assertions would mean the same
    scored_by: str | None = None  # why it could pass though an assertion failed
    asked: str = ""  # what a judge is told of the request


def expand_tests(
    source: PromptfooFiles, default: dict[str, Any], place: str, given: dict[str, Any]
) -> Iterator[Test]:
    """Expand one of promptfoo's tests into a test for each choice of its variables."""
    for at, one in (("defaultTest", default), (place, given)):
        source.leave_unknown(at, one, (*_TEST_KEYS, READ_FROM))
        source.leave_unknown(f"{at}.options", as_mapping(one.get("options")), _OPTIONS)
    options = as_mapping(default.get("options")) | as_mapping(given.get("options"))
    levels = [] if options.get("disableDefaultAsserts") else [("defaultTest", default)]
    assertions = [
        (f"{at}.assert[{number}]", one)
        for at, test in [*levels, (place, given)]
        for number, one in enumerate(as_list(source.resolve_reference(test.get("assert"))))
    ]
    if not assertions:
        source.leave(place, "has no assertion, so its case will be `na`")
    merged = default | given
    obstacle = next((why for key, why in _OBSTACLES.items() if merged.get(key)), None)
    scored_by = _describe_scoring(merged, [one for _, one in assertions])
    own = [default.get("vars"), given.get("vars")]
    try:
        own += [added_variables(options["transformVars"])] if options.get("transformVars") else []
    except UnconvertibleError as cause:
        source.leave(place, cause)
        obstacle = "the test has a `transformVars`"
    reader = VariableReader(source, place, given.get(READ_FROM) or source.folder)
    choices = reader.list_combinations(own, expand=not options.get("disableVarExpansion"))
    obstacle = obstacle or ("a variable could not be read" if reader.lacks_some else None)
    metadata = as_mapping(default.get("metadata")) | as_mapping(given.get("metadata"))
    for variables in choices:
        for name in variables.keys() & RENAMED:
            source.leave("vars", f"`{name}` is reserved, so it is now {RENAMED[name]}")
        about = {"note": given.get("description"), "metadata": metadata}
        fields = {key: value for key, value in about.items() if value}
        fields |= {RENAMED.get(name, name): value for name, value in variables.items()}
        yield Test(
            place=place,
            variables=variables,
            fields=fields,
            options=options,
            assertions=assertions,
            obstacle=obstacle,
            scored_by=scored_by,
        )


def _describe_scoring(test: dict[str, Any], assertions: list[Any]) -> str | None:
    if test.get("assertScoringFunction"):
        return "an `assertScoringFunction` decides whether the test passes"
    if not (threshold := test.get("threshold")):
        return None
    kinds = [str(as_mapping(one).get("type")).removeprefix("not-") for one in assertions]
    is_yes_or_no = all(
        k.startswith(("equals", "contains", "icontains", "regex", "is-")) for k in kinds
    )
    with suppress(TypeError, ValueError):
        if is_yes_or_no and (float(threshold) == 1 or (len(kinds) == 1 and float(threshold) < 1)):
            return None
    return "the test passes by a `threshold` on the mean score, and not by each assertion"


def fit_prompts(
    source: PromptfooFiles, prompts: list[PromptDraft], tests: list[Test]
) -> list[PromptDraft]:
    """The prompts that these tests can fill in. The tests get the fields that those need."""
    done = []
    for number, prompt in enumerate(prompts, 1):
        try:
            done.append(
                _move_script_to_cases(prompt, f"turns_{number}", tests) if prompt.script else prompt
            )
        except UnconvertibleError as cause:
            source.leave(f"the prompt {prompt.label}", cause)
    done = _with_affixes(done, tests)
    for test in tests:
        test.asked = _describe_request(done, test)
    fill_in(source, {name for prompt in done for name in prompt.variables}, tests)
    alike = partial(match_nunjucks_printing, cases=[test.fields for test in tests])
    return [prompt.rewritten(alike) for prompt in done]


def fill_in(source: PromptfooFiles, names: Iterable[str], tests: list[Test]) -> None:
    """Give each test the variables that it lacks, blank as in promptfoo, so no template fails."""
    stored = {str(test.options.get("storeOutputAs")) for test in tests}
    for name in sorted(names):
        for test in tests:
            if name in test.fields:
                continue
            if name in stored and test.options.get("storeOutputAs") != name:
                test.obstacle = f"`{name}` is the output of another test"
            test.fields[name] = ""
            try:
                test.fields[name] = orjson.loads(test.fields[name.removesuffix(LOADED)])
            except (KeyError, orjson.JSONDecodeError):
                source.leave(test.place, f"has no value for `{name}`, which stays blank")


def _move_script_to_cases(prompt: PromptDraft, field: str, tests: list[Test]) -> PromptDraft:
    built = [messages_of(render_nunjucks(prompt.script, test.variables)) for test in tests]
    for *before, last in built:
        if last["role"] != "user" or not isinstance(last["content"], str) or not before:
            raise UnconvertibleError("it must give messages as JSON, and end with a user's text")
    for test, (*before, last) in zip(tests, built, strict=True):
        test.fields[field] = {"before": before, "last": last["content"]}
    asks = [{"role": "user", "content": f"{{{{ {field}.last }}}}"}]
    return PromptDraft(prompt.label, asks, {field}, history=f"{field}.before")


def _with_affixes(prompts: list[PromptDraft], tests: list[Test]) -> list[PromptDraft]:
    affixed = [test for test in tests if test.options.get("prefix") or test.options.get("suffix")]
    if not affixed:
        return prompts
    for test in tests:
        for side in ("prefix", "suffix"):
            test.fields[f"prompt_{side}"] = ""
            try:
                text = print_as_javascript(test.options.get(side))
                test.fields[f"prompt_{side}"] = render_nunjucks(text, test.variables)
            except UnconvertibleError as cause:
                test.obstacle = str(cause)
    if any(prompt.text is None or prompt.history for prompt in prompts):
        for test in affixed:
            test.obstacle = "a `prefix` or `suffix` cannot be put around messages"
        return prompts
    around = "{{ prompt_prefix }}", "{{ prompt_suffix }}"
    return [one._replace(messages=messages_of(str(one.text).join(around))) for one in prompts]


def _describe_request(prompts: list[PromptDraft], test: Test) -> str:
    """The request where all targets get the same, and else the variables that they are given."""
    if isinstance(query := test.variables.get("query"), str) and "context" in test.variables:
        return query
    with suppress(UnconvertibleError):
        if len(prompts) == 1 and prompts[0].text:
            return str(render_nunjucks(prompts[0].text, test.fields))
    used = {name for prompt in prompts for name in prompt.variables}
    return "\n".join(f"{k}: {as_text(v)}" for k, v in test.fields.items() if k in used)


def read_tests(source: PromptfooFiles, given: Any, variables: Collection[str]) -> Iterator[Placed]:
    """Read the `tests` section and the files that it names, each test with its place."""
    for at, entry in enumerate(as_list(given)):
        place = f"tests[{at}]"
        if isinstance(entry, dict) and "path" not in entry:
            yield place, entry
            continue
        try:
            for path in source.paths(str(entry["path"] if isinstance(entry, dict) else entry)):
                if path.suffix.lower() in TABLE_SUFFIXES:
                    yield from _read_rows(source, path, variables)
                else:
                    for record in read_records(path):
                        test = _wrapped(record.data) | {READ_FROM: path.parent}
                        yield f"{path.name}:{record.line}", test
        except UnconvertibleError as cause:
            source.leave(place, cause)


def expand_scenarios(
    source: PromptfooFiles, given: Any, variables: Collection[str]
) -> Iterator[Placed]:
    """Each test of a scenario, once for each entry of its `config`."""
    scenarios = [
        one for entry in as_list(given) for one in as_list(source.resolve_reference(entry))
    ]
    for at, scenario in enumerate(map(as_mapping, scenarios)):
        for shared in map(
            as_mapping, as_list(source.resolve_reference(scenario.get("config"))) or [{}]
        ):
            for place, test in read_tests(source, scenario.get("tests") or [{}], variables):
                joined = {key: as_list(shared.get(key)) + as_list(test.get(key)) for key in _JOINED}
                options = as_mapping(shared.get("options")) | as_mapping(test.get("options"))
                yield f"scenarios[{at}].{place}", shared | test | joined | {"options": options}


def _wrapped(data: dict[str, Any]) -> dict[str, Any]:
    """A file may hold bare variables."""
    return data if data.keys() & {"vars", "assert"} else {"vars": data}


def _read_rows(source: PromptfooFiles, path: Path, variables: Collection[str]) -> Iterator[Placed]:
    spelled = {loose_form(name): name for name in variables}
    rows = read_table(path, lambda cell: cell.startswith("__") or loose_form(cell) in spelled)
    header = next(rows, None)
    columns = [spelled.get(loose_form(cell), cell) for cell in header.cells] if header else []
    for row in rows:
        place = f"{path.name}:{row.line}"
        test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}}
        for at, cell in enumerate([*row.cells, *[""] * (len(columns) - len(row.cells))]):
            column = columns[at] if at < len(columns) else ""
            special = column.lower()
            if column and not column.startswith("__"):
                test["vars"][column] = cell
            elif not cell:
                continue
            elif special.startswith("__expected"):
                test["assert"].append(_read_cell_assertion(cell))
            elif special == "__description":
                test["description"] = cell
            elif special in ("__prefix", "__suffix"):
                test.setdefault("options", {})[special[2:]] = cell
            elif special == "__threshold":
                test["threshold"] = cell
            elif special.startswith("__metadata:"):
                test["metadata"][column.partition(":")[2]] = cell
            else:
                source.leave(place, f"the column `{column or at + 1}` has no counterpart")
        yield place, test


def _read_cell_assertion(cell: str) -> dict[str, Any]:
    if cell.startswith("file://"):
        code = CODE.search(cell)
        kind = "equals" if not code else "python" if code[0].startswith(".py") else "javascript"
        return {"type": kind, "value": cell}
    typed = _TYPED_CELL.fullmatch(cell)
    is_bare = re.match(r"(not-)?(is|contains|context|answer)-", cell)
    if not typed or not (typed[2] or typed[3] or is_bare):
        return {"type": "equals", "value": cell}
    kind, value = "llm-rubric" if typed[1] == "grade" else typed[1], typed[3]
    usual = _SIMILAR_IN_A_TABLE if kind.endswith("similar") else None
    return {"type": kind, "value": value, "threshold": float(typed[2]) if typed[2] else usual}
