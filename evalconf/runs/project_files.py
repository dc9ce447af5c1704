"""Keeping the prompt and the code that a run depended on, as far as its commit does not."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from evalconf.core import limits
from evalconf.core.environment import run_git
from evalconf.core.hashing import digest
from evalconf.core.run import ProjectFile, ProjectFiles, Run
from evalconf.core.secrets import is_secret_file, without_secrets
from evalconf.core.values import split_reference
from evalconf.core.yaml_files import dump_yaml
from evalconf.project.code import find_program_files, with_imports
from evalconf.project.editing import apply_overrides
from evalconf.project.loading import Project
from evalconf.project.pins import dependency_files
from evalconf.project.targets import McpEnvironment

_PROMPT_OR_CODE = (
    r"(?i)\.(py|[mc]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|swift|c|cc|cpp|h|exs?|lua|sh"
    r"|j2|jinja2?|prompty?|tmpl|hbs|mustache)$|prompt.*\.(md|txt)$"
)


def collect_project_files(project: Project, run: Run) -> ProjectFiles:
    """The prompts and code that a run depends on, with the text of what is not committed."""
    if project.supplied:
        return {}
    project = apply_overrides(project, run.target, run.scope.overrides)
    texts = {}
    for key, path in _list_files(project, run):
        with suppress(OSError, UnicodeDecodeError):
            if path.stat().st_size <= limits.KEPT_SOURCE_BYTES and not is_secret_file(path):
                texts[key] = project.relative(path), path.read_text(encoding="utf-8-sig")
    committed, ignored = _in_git(project, run) if texts else (set(), set())
    kept, room = {}, limits.KEPT_SOURCE_BYTES
    if isinstance(prompt := project.config.targets[run.target].prompt, list):
        text = dump_yaml([turn.model_dump() for turn in prompt]).replace("\\n", "\n")
        kept["prompt"] = ProjectFile(
            f"the prompt of {run.target}", digest(text), without_secrets(text)
        )
    for key, (name, text) in texts.items():
        if ignored.intersection((name, *(f"{one.as_posix()}/" for one in Path(name).parents))):
            kept[key] = ProjectFile(name, digest(text))
        elif name in committed and key != "prompt":
            kept[key] = ProjectFile(name, digest(text), is_committed=True)
        else:
            is_kept = len(text) <= room
            room -= len(text) if is_kept else 0
            kept[key] = ProjectFile(
                name,
                digest(text),
                without_secrets(text) if is_kept else None,
                is_prompt=project.root / name in _prompts(project, run),
            )
    return kept


def without_data(kept: ProjectFiles) -> ProjectFiles:
    """The files as others may have them: prompts and code whole, and any other file's hash."""
    return {
        key: replace(one, text=one.text and without_secrets(one.text))
        if key == "prompt" or one.is_prompt or re.search(_PROMPT_OR_CODE, one.name)
        else replace(one, text=None)
        for key, one in kept.items()
    }


def edited_between(before: ProjectFiles, after: ProjectFiles) -> list[str]:
    """The files that differ, by name."""
    return [one.name for key, one in after.items() if before.get(key, one).hash != one.hash]


def _list_files(project: Project, run: Run) -> Iterator[tuple[str, Path]]:
    """The prompt has a key of its own, so that two files in that role are set side by side."""
    config, target = project.config, project.config.targets[run.target]
    judges = [config.judges[name] for name in run.pins.judges]
    code = [
        *target.kind.functions(),
        target.environment if isinstance(target.environment, str) else None,
        target.retrieve and target.retrieve.python,
    ]
    code += [judge.python for judge in judges]
    code += [config.checks[name].python for name in run.pins.checks]
    if isinstance(target.prompt, str):
        yield "prompt", project.root / target.prompt
    files = _prompts(project, run)
    files += with_imports(project.root, (project.root / split_reference(r)[0] for r in code if r))
    files += target.kind.files(project.root)
    if isinstance(target.environment, McpEnvironment):
        files += find_program_files(project.root, target.environment.mcp)
    files += dependency_files(project, run.target)
    yield from ((f"./{project.relative(path)}", path) for path in dict.fromkeys(files))


def _prompts(project: Project, run: Run) -> list[Path]:
    """Those of the simulated user and the judges."""
    config, user = project.config, project.config.targets[run.target].user
    names = [user and user.prompt, *(config.judges[name].prompt for name in run.pins.judges)]
    return [project.root / name for name in names if isinstance(name, str)]


def _in_git(project: Project, run: Run) -> tuple[set[str], set[str]]:
    """The files that are as the commit has them, and the files and folders that git ignores."""

    def listed(*arguments: str) -> set[str]:
        return set(run_git(project.root, *arguments, "-z").split("\0"))

    edited = listed("diff", "HEAD", "--name-only", "--relative") if run.git_dirty else set()
    ignored = listed("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return listed("ls-files") - edited if run.git_commit else set(), ignored - {"./"}
