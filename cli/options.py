"""Options that many commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evalconf.core.run import DEFAULT_CONCURRENCY, CallOptions

if TYPE_CHECKING:
    from evalconf.project.loading import Project

Command = TypeVar("Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

output_option = click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, not to stdout.",
)
common_option = click.option(
    "--common", is_flag=True, help="Across datasets, compare the cases that are identical in both."
)
seed_option = click.option(
    "--seed", type=int, default=0, show_default=True, help="The same seed gives the same draw."
)


def concurrency_option(description: str) -> Callable[[Command], Command]:
    return click.option(
        "--concurrency",
        type=click.IntRange(1, 10_000),
        default=DEFAULT_CONCURRENCY,
        show_default=True,
        metavar="N",
        help=description,
    )


_OPTIONS = {
    "concurrency": concurrency_option("The most calls in flight."),
    "no_cache": click.option("--no-cache", is_flag=True, help="Ignore the cache and recordings."),
    "offline": click.option(
        "--offline", is_flag=True, help="Make no call: a response not stored is an error."
    ),
    "budget": click.option(
        "--budget", type=click.FloatRange(0), metavar="USD", help="Stop before spending more."
    ),
}
record_option = click.option(
    "--record", is_flag=True, help="Write the responses used to a file to commit."
)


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


def _at_equals(text: str) -> tuple[str, str, str]:
    """Split at the first `=` that is not part of a filter, as in `steps[?ok==`true`].name=x`."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character == "[") - (character == "]")
        if character == "=" and depth <= 0:
            return text[:at], "=", text[at + 1 :]
    return text.partition("=")


def parse_assignments(given: tuple[str, ...], example: str) -> list[tuple[str, str]]:
    """Split each NAME=VALUE. `example` shows the right form in an error."""
    parts = [_at_equals(one) for one in given]
    for name, equals, value in parts:
        if not name.strip() or not equals:
            raise click.BadParameter(f"'{name}{equals}{value}' must look like {example}")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def _where(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for field, value in parse_assignments(given, "customer.plan=Pro"):
        where.setdefault(field, []).append(value)
    return where


where_option = click.option(
    "--where", multiple=True, metavar="FIELD=VALUE", callback=_where, help="Only where this holds."
)


def run_picker(command: Command) -> Command:
    """Add `--suite` and `--target` to a command that takes a RUN."""
    command = click.option("--target", help="Pick the run of this target.")(command)
    return click.option("--suite", help="Pick the run of this suite.")(command)


def current_project(*, check_files: bool = False) -> "Project":
    from evalconf.project.loading import load_project

    return load_project(click.get_current_context().meta.get("config"), check_files=check_files)


def group_options(groups: Mapping[str, str], rest: str) -> type[click.Command]:
    """Each title has its flags, with spaces between them. All others stand under `rest`."""

    class Grouped(click.Command):
        def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            helps = {p.opts[-1]: p.get_help_record(ctx) for p in self.get_params(ctx)}
            left = {flag: record for flag, record in helps.items() if record}
            width = max(len(usage) for usage, _ in left.values())
            sections = {
                title: list(map(left.pop, flags.split())) for title, flags in groups.items()
            }
            for title, records in {**sections, rest: list(left.values())}.items():
                with formatter.section(title):
                    formatter.write_dl([(usage.ljust(width), text) for usage, text in records])

    return Grouped


def call_options(command: Command) -> Command:
    """Add the options of each command that calls models, such as --offline and --budget."""
    for option in reversed(_OPTIONS.values()):
        command = option(command)
    return command


def read_call_options(flags: dict[str, Any]) -> CallOptions:
    """Read the flags that `call_options` added."""
    if flags["offline"] and flags["no_cache"]:
        raise click.UsageError("--offline with --no-cache leaves no way to get a response")
    return CallOptions(**{name: flags[name] for name in _OPTIONS}, record=bool(flags.get("record")))
