"""Putting a converted project together, and writing it."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct

from evalconf.core.errors import InputError
from evalconf.core.files import shown_path
from evalconf.core.json_files import json_line
from evalconf.core.yaml_files import dump_yaml
from evalconf.project.loading import CONFIG_NAME, load_project
from evalconf.project.lock import write_lock

from ..init import write_new_files, write_project
from .cases import (
    PromptDraft,
    Test,
    expand_scenarios,
    expand_tests,
    fill_in,
    fit_prompts,
    read_prompts,
    read_tests,
)
from .graders import Graders
from .source import (
    FOLDER,
    RENAMED,
    PromptfooFiles,
    UnconvertibleError,
    choose_unique_name,
    read_any,
)
from .targets import Models, Targets, read_providers

_TAKEN = (
    "prompts",
    "providers",
    "targets",
    "tests",
    "scenarios",
    "defaultTest",
    "description",
    "$schema",
    "assertionTemplates",
)
_CASES = f"{FOLDER}/cases.jsonl"


class Conversion(Struct, frozen=True):
    """What an import wrote, and what it had to leave out."""

    written: list[str]
    cases: int
    targets: list[str]
    unconverted: list[str]
    assertions: int  # counted once for each case that has it
    converted: int  # of those
    unchecked: int  # cases with neither a check nor a judge
    only_judged: int  # cases with a judge, and no check that could block


def import_promptfoo(path: Path, root: Path) -> Conversion:
    """Write a project into `root` from the promptfoo configuration at `path`."""
    path, root = path.absolute(), root.absolute()
    config, source = _read_config(path), PromptfooFiles(path, root)
    source.leave_unknown(path.name, config, _TAKEN)
    try:
        given = list(read_prompts(source, config.get("prompts") or "{{ prompt }}"))
        tests = _gather_tests(source, config, given)
        providers = read_providers(source, config.get("providers") or config.get("targets"))
    except UnconvertibleError as cause:
        raise InputError(f"{shown_path(path)}: {cause}") from None
    if not tests:
        raise InputError(
            f"{shown_path(path)}: no test could be converted", details=source.unconverted
        )
    prompts: dict[str, PromptDraft] = {}
    for prompt in fit_prompts(source, given, tests):
        prompts[choose_unique_name(prompt.label, prompts)] = prompt
    targets = Targets(source, models := Models(source), providers)
    targets.add_all(prompts)
    fill_in(source, targets.variables, tests)
    graders = Graders(source, models, targets.outputs, config)
    cases = [
        {"id": f"test-{number:03}", "source": f"promptfoo {test.place}"}
        | test.fields
        | graders.convert_test(test)
        for number, test in enumerate(tests, 1)
    ]
    suite = {"tag": "v1", "cases": _CASES, "target": next(iter(targets.settings), None)}
    sections = {"models": models.settings, "targets": targets.settings, "checks": graders.checks}
    sections |= {"judges": graders.judges, "suites": {"promptfoo": suite}}
    notes = [str(config.get("description") or "")]
    notes += [f"Not converted, or not exactly: {note}" for note in source.unconverted]
    head = "".join(f"# {line}\n" for note in notes for line in note.splitlines())
    files = {
        CONFIG_NAME: head + dump_yaml({"version": 1} | {k: v for k, v in sections.items() if v}),
        _CASES: "".join(map(json_line, cases)),
    }
    written = _write(path, root, files | targets.files | graders.files)
    graded = [("checks" in case, "judge" in case) for case in cases]
    return Conversion(
        written=written,
        cases=len(cases),
        targets=list(targets.settings),
        unconverted=source.unconverted,
        assertions=graders.kept + graders.lost,
        converted=graders.kept,
        unchecked=graded.count((False, False)),
        only_judged=graded.count((False, True)),
    )


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = read_any(path)
    except UnconvertibleError:
        config = None
    if not isinstance(config, dict) or not config.keys() & {"prompts", "providers", "tests"}:
        raise InputError(
            f"{shown_path(path)}: expected YAML or JSON with prompts, providers and tests"
        )
    return config


def _gather_tests(
    source: PromptfooFiles, config: dict[str, Any], prompts: list[PromptDraft]
) -> list[Test]:
    if not isinstance(default := source.resolve_reference(config.get("defaultTest")) or {}, dict):
        raise UnconvertibleError("`defaultTest` must be a mapping, like a test")
    as_typed = {new: old for old, new in RENAMED.items()}
    names = {as_typed.get(name, name) for prompt in prompts for name in prompt.variables}
    own = config.get("tests") or ([] if config.get("scenarios") else [{}])
    found = [
        *read_tests(source, own, names),
        *expand_scenarios(source, config.get("scenarios"), names),
    ]
    return [test for place, given in found for test in expand_tests(source, default, place, given)]


def _write(config: Path, root: Path, files: dict[str, str]) -> list[str]:
    """It is tried elsewhere first, so that a project that cannot work leaves nothing behind."""
    with TemporaryDirectory() as folder:
        write_new_files(trial := Path(folder).resolve(), files)
        try:
            write_lock(load_project(trial))
        except InputError as error:
            raise InputError(
                f"{shown_path(config)}: nothing was written, because the project would "
                "not be valid",
                details=str(error).replace(f"{shown_path(trial)}/", "").splitlines(),
            ) from None
    written = write_project(root, files)
    write_lock(load_project(root))
    return [*written, "evals.lock"]
