"""Changing evals.yaml: in its own text, so that comments stay, or for one run by `--set`."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import product
from pathlib import Path
from textwrap import indent
from typing import Any

from msgspec.structs import replace

from evalconf.core.environment import VARIABLE
from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import as_list, assign, leaves
from evalconf.core.files import rewrite_text, turn_in_folder, write_atomically
from evalconf.core.run import variant_text
from evalconf.core.secrets import without_secrets
from evalconf.core.settings import Chunking
from evalconf.core.yaml_files import YamlFile, dump_yaml, parse_yaml
from evalconf.project.loading import Project, find_file_mistakes, load_project, read_settings
from evalconf.project.settings import RetrievalSettings

Overrides = dict[str, Any]  # values, by their path in a target or in a collection

_OF_COLLECTIONS = [
    *(f"chunking.{name}" for name in Chunking.model_fields),
    *(f"retrieval.{name}" for name in RetrievalSettings.model_fields),
]

# A model's target may be given these although evals.yaml does not name them.
_USUAL_MODEL_PARAMS = (
    *("temperature", "top_p", "seed", "reasoning_effort", "max_tokens", "max_completion_tokens"),
    *("frequency_penalty", "presence_penalty"),
)


def rewrite(project: Project, text: str, is_right: Callable[[Project], bool]) -> Project | None:
    """Write `text` to evals.yaml, and load it.

    Gives None, and leaves the file as it was, if the edit did not have its effect.
    """
    path = project.source.path
    original = path.read_bytes().decode("utf-8")
    rewrite_text(path, text)
    try:
        if is_right(changed := load_project(path)):
            return changed
    except InputError:
        pass
    write_atomically(path, original)
    return None


@contextmanager
def _turn_to_edit(project: Project) -> Iterator[Project]:
    """The project as its file is by now, since a person may edit it while a command works."""
    with turn_in_folder(project.source.path):
        yield load_project(project.source.path)


def add_entry(project: Project, section: str, name: str, settings: dict[str, Any]) -> Project:
    """Add a named entry to a section of evals.yaml, and load the changed project."""
    with _turn_to_edit(project) as project:
        before = project.source.value or {}
        wanted = before | {section: {**(before.get(section) or {}), name: settings}}
        if before == wanted:
            return project
        text = _with_entry(project.source, section, {name: settings})
        if changed := rewrite(project, text, lambda new: new.source.value == wanted):
            return changed
    raise InputError(
        f"{project.place(section)}: this is written in a way that cannot be added to safely",
        details=dump_yaml({section: {name: settings}}).splitlines(),
        hint="add those lines by hand",
    )


def _with_entry(source: YamlFile, section: str, entry: dict[str, Any]) -> str:
    text, has_section = source.text, (section,) in source.lines
    start = source.starts.get((section,) if has_section else ())
    if start is not None and text[start] == "{":
        inner = json.dumps(entry if has_section else {section: entry}, ensure_ascii=False)[1:-1]
        rest = text[start + 1 :]
        return f"{text[: start + 1]}{inner}{'' if rest.lstrip().startswith('}') else ', '}{rest}"
    lines = [f"{line}\n" for line in text.rstrip("\n").split("\n")]
    if not has_section:
        return "".join([*lines, "\n", dump_yaml({section: entry})])
    depth = 2 if start is None else start - text.rfind("\n", 0, start) - 1
    lines.insert(source.lines[section,], indent(dump_yaml(entry), " " * depth))
    return "".join(lines)


def add_to_list(project: Project, keys: tuple[str, str, str], item: str) -> Project:
    """Add a name to a list such as a suite's `checks`, and give the changed project."""
    section, name, key = keys
    with _turn_to_edit(project) as project:
        wanted = deepcopy(project.source.value)
        project.pick(section, name)
        items = [*as_list(wanted[section][name].get(key)), item]
        wanted[section][name] = wanted[section][name] | {key: items}
        text = _with_item(project.source, keys, items)
        if changed := rewrite(project, text, lambda new: new.source.value == wanted):
            return changed
    raise InputError(
        f"{project.place(*keys)}: this is written in a way that cannot be added to safely",
        hint=f"add {item} to it by hand",
    )


def _with_item(source: YamlFile, keys: tuple[str, str, str], items: list[str]) -> str:
    """The file's text with the last of `items`. Where it finds no place, it changes nothing."""
    text, new = source.text, dump_yaml([items[-1]]).strip().removeprefix("- ")
    if span := source.spans.get((*keys, len(items) - 2)):
        before = text[text.rfind("\n", 0, span[0]) + 1 : span[0]]
        if before.strip() != "-":
            return f"{text[: span[1]]}, {new}{text[span[1] :]}"
        end = f"{text}\n".index("\n", span[1])
        return f"{text[:end]}\n{before}{new}{text[end:]}"
    if span := source.spans.get(keys):
        return f"{text[: span[0]]}[{text[slice(*span)]}, {new}]{text[span[1] :]}"
    if (start := source.starts.get(keys[:2])) is None:
        return text
    if keys in source.lines:
        empty = re.compile(rf"\b{keys[2]}[\"']?: *\[").search(text, start)
        return f"{text[: empty.end()]}{new}{text[empty.end() :]}" if empty else text
    if text[start] == "{":
        return f"{text[: start + 1]}{keys[2]}: [{new}], {text[start + 1 :]}"
    margin = text[text.rfind("\n", 0, start) + 1 : start]
    return f"{text[:start]}{keys[2]}: [{new}]\n{margin}{text[start:]}"


def expand_grid(sets: Sequence[str]) -> list[Overrides]:
    """List every combination of the `--set` values. With none, that is the target as it is."""
    axes: dict[str, dict[str, Any]] = {}
    for given in sets:
        path, _, text = (part.strip() for part in given.partition("="))
        if not (path and text):
            raise InputError(f"--set {given} must look like params.k=3,5,8")
        axes.setdefault(path, {}).update((repr(one), one) for one in _parse_values(path, text))
    combinations = product(*(values.values() for values in axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def _parse_values(path: str, text: str) -> list[Any]:
    try:
        values = parse_yaml(f"[{text}]", Path("--set")).value
    except InputError:
        values = None
    if not isinstance(values, list) or any(isinstance(one, dict | list) for one in values):
        raise InputError(
            f"--set {path}: expected numbers, words or texts in quotes, with commas between them",
            hint=f"""quote a text that holds any of , : # {{ [ like this: --set '{path}="a, b"'""",
        )
    name = path.rpartition(".")[2]
    texts = [one for one in values if isinstance(one, str) and not VARIABLE.search(one)]
    if any(without_secrets(line) != line for one in texts for line in (one, f"{name}='{one}'")):
        raise InputError(
            f"--set {path}: this looks like a secret, and a run keeps what was set",
            hint="in an address or a header, write ${NAME} to take it from the environment",
        )
    return values


def apply_overrides(project: Project, target: str, overrides: Overrides) -> Project:
    """The project as if evals.yaml had these values."""
    if not overrides:
        return project
    raw = {key: value for key, value in project.source.value.items() if value is not None}
    raw["targets"] = deepcopy(raw["targets"])
    of_collections = {path: value for path, value in overrides.items() if path in _OF_COLLECTIONS}
    for path, value in overrides.items():
        if path not in of_collections:
            _require_known(project, target, path)
            assign(raw["targets"][target], path, value)
    if of_collections:
        raw["collections"] = {
            name: _with_overrides(name, entry, of_collections)
            for name, entry in raw.get("collections", {}).items()
        }
    config, mistakes = read_settings(raw)
    mistakes += find_file_mistakes({"targets": {target: raw["targets"][target]}}, project.root)
    if config is None or mistakes:
        raise InputError(
            f"--set {variant_text(overrides)} does not suit the target '{target}'",
            details=[f"{'.'.join(map(str, keys))}: {cause}" for keys, cause in mistakes],
        )
    return replace(project, config=config)


def _with_overrides(name: str, collection: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    changed = deepcopy(collection)
    for path, value in overrides.items():
        assign(changed, path, value)
    if overrides.get("retrieval.method") == "bm25":
        changed["retrieval"] = {"method": "bm25"}  # the model is for the other variants
    elif "retrieval.method" in overrides and not changed["retrieval"].get("model"):
        raise InputError(
            f"--set retrieval.method={overrides['retrieval.method']}: "
            f"the collection '{name}' has no model to embed with",
            hint="add --set retrieval.model=NAME, with a name from `models`",
        )
    return changed


def _require_known(project: Project, target: str, path: str) -> None:
    settings = project.config.targets[target]
    known = dict(leaves(settings.model_dump(by_alias=True)))
    if settings.model:
        known.pop("params", None)
        params = dict.fromkeys(_USUAL_MODEL_PARAMS) | project.config.models[settings.model].params
        known |= dict(leaves(params, "params."))
    # Below an empty mapping any name may be meant, as there is none that it could be a slip for.
    if path in known or known.get(path.rpartition(".")[0]) == {}:
        return
    first, _, last = path.partition(".")
    known |= dict.fromkeys(_OF_COLLECTIONS, "")
    if last and first in known and known[first] is None:
        nearest = f", as it has no '{first}'"
    else:
        alike = [one for one in known if one.rpartition(".")[2] == path.rpartition(".")[2]]
        nearest = f"; did you mean '{alike[0]}'?" if alike else suggest(path, known)
    raise InputError(
        f"--set: the target '{target}' has no setting '{path}'{nearest}",
        hint=f"a new param must first stand at {project.place('targets', target, 'params')}"
        if first == "params"
        else "a path starts at the target, as in params.k, retrieve.top_k, model or prompt, "
        "or at the collection, as in chunking.max_chars",
    )
