"""Variants of a target: what `--set PATH=V1,V2` asks for, and the project that each one means."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalconf.config.mistakes import file_mistakes
from evalconf.config.project import Project, read_settings
from evalconf.core.environment import VARIABLE
from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import assign, leaves
from evalconf.core.run import variant_text
from evalconf.core.secrets import without_secrets
from evalconf.formats.yamlfile import parse_yaml

Overrides = dict[str, Any]  # values, by their path in a target

# A model's target may be given these although evals.yaml does not name them.
_USUAL_MODEL_PARAMS = (
    *("temperature", "top_p", "seed", "reasoning_effort", "max_tokens", "max_completion_tokens"),
    *("frequency_penalty", "presence_penalty"),
)


def grid(sets: Sequence[str]) -> list[Overrides]:
    """Every combination. With nothing set, there is one: the target as it is."""
    axes: dict[str, dict[str, Any]] = {}
    for given in sets:
        path, _, text = (part.strip() for part in given.partition("="))
        if not (path and text):
            raise InputError(f"--set {given} must look like params.k=3,5,8")
        axes.setdefault(path, {}).update((repr(one), one) for one in _values(path, text))
    combinations = product(*(values.values() for values in axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def _values(path: str, text: str) -> list[Any]:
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


def varied(project: Project, target: str, overrides: Overrides) -> Project:
    """The project as if evals.yaml had these values."""
    if not overrides:
        return project
    raw = {key: value for key, value in project.source.value.items() if value is not None}
    raw["targets"] = deepcopy(raw["targets"])
    for path, value in overrides.items():
        _require_known(project, target, path)
        assign(raw["targets"][target], path, value)
    config, mistakes = read_settings(raw)
    mistakes += file_mistakes({"targets": {target: raw["targets"][target]}}, project.root)
    if config is None or mistakes:
        raise InputError(
            f"--set {variant_text(overrides)} does not suit the target '{target}'",
            details=[f"{'.'.join(map(str, keys))}: {cause}" for keys, cause in mistakes],
        )
    return replace(project, config=config)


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
    if last and first in known and known[first] is None:
        nearest = f", as it has no '{first}'"
    else:
        alike = [one for one in known if one.rpartition(".")[2] == path.rpartition(".")[2]]
        nearest = f"; did you mean '{alike[0]}'?" if alike else suggest(path, known)
    raise InputError(
        f"--set: the target '{target}' has no setting '{path}'{nearest}",
        hint=f"a new param must first stand at {project.place('targets', target, 'params')}"
        if first == "params"
        else "a path starts at the target, as in params.k, retrieve.top_k, model or prompt",
    )
