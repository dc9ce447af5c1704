"""Options that many commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from evalconf.config.project import Project

Command = TypeVar("Command", bound=Callable[..., Any])


def _remember_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is not None:
        context.meta["config"] = path


config_option = click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    expose_value=False,
    callback=_remember_config,
    help="The evals.yaml to use.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


seed_option = click.option(
    "--seed", type=int, default=0, show_default=True, help="The same seed gives the same draw."
)


def run_picker(command: Command) -> Command:
    """`--suite` and `--target`, for commands that take a RUN."""
    command = click.option("--target", help="Pick the run of this target.")(command)
    return click.option("--suite", help="Pick the run of this suite.")(command)


def current_project(*, check_files: bool = False) -> "Project":
    from evalconf.config.project import load_project

    return load_project(click.get_current_context().meta.get("config"), check_files=check_files)
