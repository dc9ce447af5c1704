"""Pins: the hashes and settings of all that can change a result, and the moves between two sets.

Only settings that can change a result are pinned, and only those that differ from their default,
so that a new option in a later version moves no pin.
"""

import os
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins

from evalconf.checks import RULES
from evalconf.checks.rule import TEXT
from evalconf.core.environment import expand_variables
from evalconf.core.errors import InputError
from evalconf.core.fields import as_text
from evalconf.core.files import guard_read
from evalconf.core.hashing import digest, short_hash
from evalconf.core.run import ModelPins, Pins, PinTree, definition
from evalconf.core.secrets import safe_message
from evalconf.core.text import excerpt
from evalconf.project.cases import Dataset
from evalconf.project.code import Identity, find_program_files
from evalconf.project.loading import Project
from evalconf.project.prompts import PromptMessage, read_prompt, read_prompt_file, read_user_prompt
from evalconf.project.targets import McpEnvironment

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")


def _settings(project: Project, section: str, name: str, unpinned: Any) -> PinTree:
    # Through the whole file, whose serializer is built already. An entry would build its own.
    which: dict[str, Any] = {"include": {section: {name}}, "exclude": {section: {name: unpinned}}}
    whole = project.config.model_dump(mode="json", by_alias=True, exclude_defaults=True, **which)
    return dict(whole[section][name])


def _code_pins(project: Project, reference: str) -> PinTree:
    if project.supplied and reference in project.supplied.hashes:
        return {"code": project.supplied.hashes[reference]}
    identity = Identity(project.root, reference)
    imports = {project.relative(path): one for path, one in identity.import_hashes.items()}
    return {"code": identity.file_hash, **({"imports": imports} if imports else {})}


def model_pins(project: Project, name: str) -> PinTree:
    model = project.config.models[name]
    return {"name": model.name, "params": model.params}


def pin_target(project: Project, name: str) -> PinTree:
    target = project.config.targets[name]
    unpinned = {"timeout": True, **target.kind.unpinned}
    pins = _settings(project, "targets", name, unpinned)
    if target.model:
        pins["model"] = model_pins(project, target.model)
        pins["prompt"] = _prompt_hash(read_prompt(project, name))
    if target.tools:
        pins["tools"] = digest(target.tools)
    if isinstance(target.environment, McpEnvironment):
        files = find_program_files(project.root, target.environment.mcp)
        pins["environment"]["code"] = digest(_hashes(project, files))
    elif reference := target.environment:
        pins["environment"] = {"python": reference, **_code_pins(project, reference)}
    if target.user and target.user.model:
        pins["user"]["model"] = model_pins(project, target.user.model)
        pins["user"]["prompt"] = _prompt_hash(read_user_prompt(project, name))
    return pins


def _prompt_hash(messages: list[PromptMessage]) -> str:
    return digest([(one.role, one.source) for one in messages])


def pin_judge(project: Project, name: str) -> PinTree:
    """All that shapes a judge's verdicts. How far it is trusted is not among it."""
    judge = project.config.judges[name]
    unpinned = {"drafts", "labels", "labellers", "trust", "timeout", "question"}
    pins = _settings(project, "judges", name, unpinned)
    if judge.model and judge.prompt:
        pins["model"] = model_pins(project, judge.model)
        pins["prompt"] = digest(read_prompt_file(project.root / judge.prompt))
        if (schema := project.config.models[judge.model].reply_schema) != "auto":
            pins["reply_schema"] = schema
    if judge.python:
        pins |= _code_pins(project, judge.python)
    return pins


def check_pins(project: Project, name: str) -> PinTree:
    check = project.config.checks[name]
    pins = _settings(project, "checks", name, {"timeout"})
    if check.python:
        pins |= _code_pins(project, check.python)
    if check.type:
        rule = RULES[check.type](**check.options)
        if meaning := rule.meaning(check.value, of_part=check.of != TEXT):
            pins["meaning"] = meaning
    if check.embedder:
        pins["model"] = model_pins(project, check.embedder)
    return pins


def default_target(project: Project, suite: str) -> str | None:
    """The target that a suite runs on unless another is named."""
    only = next(iter(project.config.targets)) if len(project.config.targets) == 1 else None
    return project.config.suites[suite].target or only


def dataset_pins(dataset: Dataset) -> PinTree:
    return {"dataset": dataset.name, "cases": dataset.hash, "fixture": sorted(dataset.fixtures)}


def search_pins(
    project: Project, dataset: Dataset, target: str, *, with_code: bool = False
) -> dict[str, PinTree]:
    """The pins of each collection whose own method or backend searches the suite's fixtures."""
    retrieve, collections = project.config.targets[target].retrieve, project.config.collections
    if not retrieve or retrieve.python or retrieve.search == "keywords":
        return {}
    found = {}
    for name in sorted({one.partition("@")[0] for one in dataset.fixtures} & collections.keys()):
        retrieval, backend = collections[name].retrieval, collections[name].backend
        pins = retrieval.model_dump(exclude_defaults=True, exclude={"batch_size"})
        if retrieval.model:
            pins["model"] = model_pins(project, retrieval.model)
        if backend and backend.postgres:
            pins |= {"backend": "postgres", "index": backend.postgres.index}
        elif backend and backend.python:
            pins["backend"] = backend.python
            if with_code:
                pins |= _code_pins(project, backend.python)
        if pins:
            found[name] = pins
    return found


def pin_suite(project: Project, dataset: Dataset) -> PinTree:
    """Make a suite's entry in the lock: its cases, its own target, and its graders."""
    target = default_target(project, dataset.suite)
    of_target = pin_target(project, target) if target else {}
    judges = {name: pin_judge(project, name) for name in dataset.judges}
    search = search_pins(project, dataset, target) if target else {}
    return {
        **dataset_pins(dataset),
        **({"search": search} if search else {}),
        "target": target,
        **{pin: of_target[pin] for pin in ("model", "prompt") if pin in of_target},
        "checks": sorted(dataset.settings.checks),
        "judges": sorted(dataset.settings.judges),
        "judge": {
            name: {pin: pins[pin] for pin in ("model", "prompt", "code") if pin in pins}
            for name, pins in judges.items()
        },
    }


class Move(Struct, frozen=True):
    """A pin whose value differs between two sets of pins."""

    path: tuple[str, ...]
    old: Any  # None where the pin is new
    new: Any

    @property
    def pin(self) -> str:
        return ".".join(self.path)

    @property
    def change(self) -> str:
        if isinstance(self.old or self.new, dict) and None in (self.old, self.new):
            return "added" if self.old is None else "removed"
        return f"{pin_text(self.old)} → {pin_text(self.new)}"

    def to_json(self) -> dict[str, Any]:
        return {"pin": self.pin, "old": self.old, "new": self.new}


def pin_text(value: Any) -> str:
    """A pin's value as people are shown it."""
    if value is None or value == []:
        return "(unset)"
    if isinstance(value, list):
        return ", ".join(map(pin_text, value))
    text = as_text(value)
    if not text.strip():
        return repr(text)
    return short_hash(text) if text.startswith("sha256:") else excerpt(text, 70)


def find_moves(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[Move]:
    """Find the pins that differ, at any depth."""
    if isinstance(old, Struct):
        old, new = to_builtins(old), to_builtins(new)
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from find_moves(old.get(key), new.get(key), (*path, key))
    elif old != new:
        yield Move(path, old, new)


def pin_collection(project: Project, name: str) -> PinTree:
    """The pins of a collection. Its sources and chunking are left out: the gate tests those."""
    collection = project.config.collections[name]
    pins = pin_policy(project, name)
    if collection.eval_set:
        from evalconf.project.questions import load_eval_set

        eval_set = load_eval_set(project, name)
        pins |= {"eval_set": eval_set.digest, "questions": len(eval_set.questions)}
    if collection.retrieval.model:
        pins["embedding"] = model_pins(project, project.pick("models", collection.retrieval.model))
    return pins


def pin_policy(project: Project, name: str) -> PinTree:
    """The pins of the rules by which a collection's gate decides."""
    collection = project.config.collections[name]
    # These four always stand in the lock, so that a change to one reads as old → new.
    gate = collection.gate.model_dump(
        include={"max_chunk_change", "max_trivial", "tolerance", "approval"}
    ) | collection.gate.model_dump(exclude_defaults=True)
    if grounding := collection.gate.grounding:
        gate["grounding"] = {
            "model": model_pins(project, project.pick("models", grounding.model)),
            "prompt": grounding.prompt
            and digest(read_prompt_file(project.root / grounding.prompt)),
            "judge": pin_judge(project, project.pick("judges", grounding.judge)),
        }
    pins: PinTree = {"gate": gate, "top_k": collection.top_k}
    if backend := collection.backend:
        pins["backend"] = backend.python or "postgres"
    return pins


def pin_run(project: Project, dataset: Dataset, target: str, *, with_judges: bool) -> Pins:
    """Make the pins that a run of these cases on this target is stored with."""
    config, of_target = project.config, pin_target(project, target)
    judges = [name for name in config.judges if with_judges and name in dataset.judges]
    model, prompt = of_target.pop("model", None), of_target.pop("prompt", None)
    return Pins(
        **dataset_pins(dataset),
        search=search_pins(project, dataset, target, with_code=True),
        model=model and ModelPins(**model),
        prompt=prompt,
        code=_hash_code_under_test(project, target),
        target=of_target,
        checks={n: digest(check_pins(project, n)) for n in config.checks if n in dataset.checks},
        judges={name: pin_judge(project, name) for name in judges},
    )


def hash_meanings(project: Project, graders: Iterable[str]) -> dict[str, str]:
    """Hash each Python grader's settings and code, less its comments and layout."""
    meanings, config = {}, project.config
    for name in graders:
        reference = (config.checks.get(name) or config.judges[name]).python
        # A function that was handed over has no file, and its pin already leaves out the layout.
        if reference and not (project.supplied and reference in project.supplied.hashes):
            settings = {k: v for k, v in _pins_of(project, name).items() if k != "imports"}
            meanings[name] = digest({**settings, "code": Identity(project.root, reference).meaning})
    return meanings


def definitions_today(project: Project, graders: list[str]) -> dict[str, set[str]]:
    """What each check or judge is now, to hold against `Run.defines`."""
    meanings = hash_meanings(project, graders)
    return {name: definition(_pins_of(project, name), meanings.get(name)) for name in graders}


def _pins_of(project: Project, grader: str) -> PinTree:
    return (check_pins if grader in project.config.checks else pin_judge)(project, grader)


def endpoint_of(project: Project, target: str) -> str | None:
    """The address that a target calls, without its secrets."""
    address = project.config.targets[target].kind.address(project.config.models)
    try:
        return safe_message(expand_variables(address, "")) if address else None
    except InputError:
        return None  # a replayed run needs no address


def _hash_code_under_test(project: Project, target: str) -> str | None:
    settings = project.config.targets[target]
    retriever = settings.retrieve.python if settings.retrieve else None
    references = (*settings.kind.functions(), retriever)
    hashes = _hashes(project, settings.kind.files(project.root))
    for reference in filter(None, references):
        if project.supplied and reference in project.supplied.hashes:
            hashes[reference] = project.supplied.hashes[reference]
        else:
            # Imports are hashed as `depends_on` hashes them, so listing one moves nothing.
            identity = Identity(project.root, reference)
            hashes |= {reference: identity.file_hash, **_hashes(project, identity.imports)}
    for pattern in settings.depends_on or ():
        if variable := _VARIABLE.fullmatch(pattern):
            name = variable[1] or variable[2]
            hashes[f"${name}"] = digest(os.environ.get(name))
        else:
            hashes |= _file_hashes(project, pattern, project.place("targets", target, "depends_on"))
    return digest(hashes) if hashes else None


def dependency_files(project: Project, target: str) -> list[Path]:
    """The files that a target's `depends_on` names."""
    patterns = project.config.targets[target].depends_on or ()
    return [path for pattern in patterns for path in _matches(project, pattern)]


def _matches(project: Project, pattern: str) -> list[Path]:
    import glob

    search = f"{glob.escape(pattern)}/**" if (project.root / pattern).is_dir() else pattern
    names = glob.glob(search, root_dir=project.root, recursive=True)  # noqa: PTH207
    paths = (project.root / name for name in sorted(names) if "__pycache__" not in name)
    return [path for path in paths if path.is_file()]


def _hashes(project: Project, paths: Iterable[Path]) -> dict[str, str]:
    hashes = {}
    for path in paths:
        with guard_read(path):
            content = path.read_bytes().replace(b"\r\n", b"\n")
        hashes[project.relative(path)] = sha256(content).hexdigest()
    return hashes


def _file_hashes(project: Project, pattern: str, place: str) -> dict[str, str]:
    if not (hashes := _hashes(project, _matches(project, pattern))):
        raise InputError(
            f"{place}: '{pattern}' matches no file, so the cache would miss changes",
            hint="correct the pattern, which is relative to evals.yaml; a variable is ${NAME}",
        )
    return hashes
