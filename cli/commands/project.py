"""`evalconf init`, `import`, `schema` and `lock`."""

import shlex
from datetime import date
from pathlib import Path

import click
from msgspec.structs import asdict

from evalconf.calls.prices import warn_of_ending_models
from evalconf.core.files import shown_path
from evalconf.core.json_files import json_page
from evalconf.core.text import plural
from evalconf.project.git_merge import lock_project
from evalconf.project.lock import FIXTURES, list_old_fixtures
from evalconf.project.settings import json_schema

from .. import console
from ..options import config_option, json_option, output_option
from ..starter.init import start_project
from ..starter.promptfoo.conversion import Conversion, import_promptfoo


@click.command("init")
@click.argument(
    "folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path)
)
@click.option(
    "--for",
    "kind",
    type=click.Choice(["rag", "agent", "extraction"], case_sensitive=False),
    help="What you test: answers from docs (the default), an agent with tools, or text to JSON.",
)
@click.option(
    "--docs",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    help="Start from your own docs, which stay where they are.",
)
@click.option(
    "--ci",
    type=click.Choice(["github", "gitlab"], case_sensitive=False),
    is_flag=False,
    flag_value="github",
    help="Also write a CI workflow. Alone, it means github.",
)
@json_option
def init(folder: Path, kind: str | None, docs: Path | None, ci: str | None, as_json: bool) -> None:
    """Start a small project that runs at once, with no key. Nothing is overwritten.

    \b
    Examples:
      evalconf init my-evals --for agent
      evalconf init my-evals --docs docs --ci
      evalconf init --ci gitlab
    """
    if docs and kind not in (None, "rag"):
        raise click.UsageError(f"--docs starts a project that answers from docs, not --for {kind}")
    written, warnings = start_project(folder, kind, ci=ci, docs=docs)
    listing = "\n  ".join(["Wrote", *written])
    console.report(as_json, lambda: {"written": written}, lambda: console.say(listing))
    for warning in warnings:
        console.warn(warning)
    if "evals.yaml" in written:
        there = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        step = "try it with `{}evalconf run`"
        if docs:
            step = "draft cases with `{}evalconf cases draft faq --from docs --model drafter`"
        console.hint(f"{step.format(there)}; evals.yaml explains each part")
        if not docs:
            demo = ", ".join(Path(name).name for name in written if name.endswith((".py", ".j2")))
            console.hint(
                f"once evals.yaml names your own code, delete the target llm and the demo: {demo}"
            )


@click.group("import")
def import_() -> None:
    """Convert another tool's configuration into a project.

    \b
    Example:
      evalconf import promptfoo promptfooconfig.yaml
    """


@import_.command("promptfoo")
@click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    default=".",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the project goes. Default: here.",
)
@json_option
def promptfoo(config: Path, output: Path, as_json: bool) -> None:
    """Convert prompts, providers, tests and assertions, and list all that could not be.

    Nothing is overwritten.

    \b
    Example:
      evalconf import promptfoo promptfooconfig.yaml -o evals
    """
    done = import_promptfoo(config, output)
    console.report(as_json, lambda: asdict(done), lambda: console.say(_summarise_conversion(done)))
    targets = "".join(f" --target {name}" for name in done.targets[:2] if done.targets[1:])
    console.hint(
        f"run `evalconf run --tier regression{targets}`" if done.targets else "add a target"
    )


def _summarise_conversion(done: Conversion) -> str:
    sections = [["Wrote", *done.written]]
    if done.unconverted:
        sections.append(["Not converted, or not exactly", *done.unconverted])
    counts = [
        f"Converted {plural(done.cases, 'case')}, {plural(len(done.targets), 'target')} and "
        f"{done.converted:,} of {plural(done.assertions, 'assertion')}",
        f"{plural(done.unchecked, 'case')} left with nothing to check",
    ]
    if done.only_judged:
        counts.append(
            f"{plural(done.only_judged, 'case')} left with only judges, "
            "which cannot block a run until you measure them"
        )
    return "\n".join("\n  ".join(lines) for lines in [*sections, counts])


@click.command("schema")
@output_option
def schema(output: Path | None) -> None:
    """Print the JSON Schema of evals.yaml, which gives editors completion.

    \b
    Example:
      evalconf schema -o evals.schema.json
    """
    console.deliver([json_page(json_schema())], output, False, {})


@click.command("lock")
@click.option("--check", is_flag=True, help="Write nothing, and exit 3 if the lock is not current.")
@click.option(
    "--bump", is_flag=True, help="Raise the tags of changed suites, and settle a git merge."
)
@click.option("--write-ids", "ids", is_flag=True, help="Write their ids into cases that have none.")
@json_option
@config_option
def lock(check: bool, bump: bool, ids: bool, as_json: bool) -> None:
    """Pin models, judges, datasets, prompts and fixtures in evals.lock.

    \b
    Examples:
      evalconf lock           # after changing a prompt, model, check or judge
      evalconf lock --bump    # after changing cases, or after a git merge
    """
    if check and (bump or ids):
        other = "--bump" if bump else "--write-ids"
        raise click.UsageError(f"--check writes nothing, so it cannot be combined with {other}")
    done = lock_project(
        click.get_current_context().meta.get("config"), check=check, bump=bump, ids=ids
    )
    project, (moves, created, bumped) = done.project, done.locked
    for warning in warn_of_ending_models(done.project.config.models, date.today()):
        console.warn(warning)
    name = shown_path(done.path)
    if as_json:
        changes = [] if created else [move.to_json() for move in moves]
        body = {"created": created, "moved": changes, "bumped": bumped}
        more = {"merged": [project.relative(path) for path in done.merged], "ids": done.ids}
        return console.print_json(body | {key: value for key, value in more.items() if value})
    for path in done.merged:
        console.say(f"Merged both sides of {shown_path(path)}")
    for suite, count in done.ids.items():
        console.say(f"Wrote {plural(count, 'id')} into the cases of {suite}")
    for suite, tag in bumped.items():
        console.say(f"Raised the tag of {suite} to {tag} in {shown_path(project.source.path)}")
    if created or not moves:
        return console.say(f"Wrote {name}" if created else f"{name} is up to date")
    console.say("\n  ".join([f"Updated {name}", *done.moves_in_words]))
    if any(move.path[0] == FIXTURES for move in moves) and (old := list_old_fixtures(project)):
        console.note(f"`evalconf runs prune` removes {plural(len(old), 'old fixture')}.")
    return console.note("Commit it with your change. `evalconf run` shows the effect.")
