"""The `evalconf` command. A subcommand's module is imported only when it runs."""

import codecs
import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, NoReturn, TextIO

import click

from evalconf import __version__
from evalconf.calls.python import isolation
from evalconf.core.errors import EvalconfError, Exit, IncompleteError, InputError, collect_notices

# Python's own 700 would collect hundreds of times during the imports that come later.
_ALLOCATIONS_A_COLLECTION = 100_000

_CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended
_ASCII = {"→": "->", "…": "...", "−": "-", "–": "-", "·": "-", "×": "x", "✓": "+", "✗": "x"}


class Entry(NamedTuple):
    """A command. Its summary stands here, so that --help imports no command."""

    function: str  # as `module:name`, below commands/
    summary: str


COMMANDS = {
    "Start a project": {
        "init": Entry("project:init", "Write a small project that runs at once, with no key."),
        "import": Entry("project:import_", "Convert another tool's configuration."),
        "schema": Entry("project:schema", "Print the JSON Schema of evals.yaml, for editors."),
    },
    "Run cases and read the results": {
        "run": Entry("run:run", "Run the cases, check the outputs, and store the run."),
        "show": Entry("show:show", "Show a run, or one of its cases."),
        "tui": Entry("apps:tui", "Browse failures, compare, approve and label in the terminal."),
        "report": Entry("show:report", "Write a run as Markdown, HTML, JUnit XML or CSV."),
        "runs": Entry("runs:runs", "List, export, import, merge and prune runs."),
    },
    "Decide on a change": {
        "compare": Entry("compare:compare", "Tell a real change between two runs from noise."),
        "rank": Entry("compare:rank", "Rank variants, and name the cheapest of the best."),
        "trend": Entry("compare:trend", "Say whether things are better than before, with a chart."),
        "lock": Entry("project:lock", "Accept a change to a model, prompt, judge, cases or docs."),
        "ci": Entry("ci:ci", "Test a pull request against its base branch, and comment on it."),
        "baseline": Entry(
            "runs:baseline", "Accept a run's failures as known, so that only new ones block."
        ),
    },
    "Improve the cases and judges": {
        "cases": Entry("cases:cases", "Draft cases from the docs, and test what a suite catches."),
        "suite": Entry("cases:suite", "Show what a suite's cases cover."),
        "judge": Entry("judge:judge", "Write a judge, and measure it against labels."),
        "inject": Entry("cases:inject", "Copy a suite, with an instruction planted in each case."),
    },
    "Learn from production": {
        "traces": Entry("traces:traces", "Turn production traces into failure modes and cases."),
        "drift": Entry("traces:drift", "Compare production's failure rates with a suite's."),
    },
    "Release the docs of a knowledge base": {
        "snapshot": Entry(
            "snapshot:snapshot", "Create, list, diff and freeze snapshots of the docs."
        ),
        "promote": Entry("promote:promote", "Make a snapshot live, if it passes the quality gate."),
        "approve": Entry("promote:approve", "Approve a snapshot that passed the gate."),
        "reject": Entry("promote:reject", "Reject a snapshot."),
        "rollback": Entry("promote:rollback", "Go back to a snapshot that was live before."),
        "history": Entry("promote:history", "Show gate results, approvals and rollbacks."),
        "search": Entry("snapshot:search", "Search the live snapshot."),
        "serve": Entry("apps:serve", "Serve search and promotion over HTTP."),
    },
}

_ENTRIES = {name: entry for group in COMMANDS.values() for name, entry in group.items()}

# What people type who know other tools, and the command that they mean.
_SYNONYMS = {
    "diff": "compare",
    "eval": "run",
    "test": "run",
    "view": "show",
    "results": "show",
    "list": "runs",
    "ls": "runs",
    "new": "init",
}


def _keep_summaries_whole(command: click.Command) -> None:
    """Give each subcommand its first sentence as a summary, which click would cut to one line."""
    if isinstance(command, click.Group):
        for one in command.commands.values():
            one.short_help = one.get_short_help_str(limit=sys.maxsize)
            _keep_summaries_whole(one)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_ENTRIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _ENTRIES:
            return None
        command: click.Command = resolve_name(
            f"{__package__}.commands.{_ENTRIES[cmd_name].function}"
        )
        _keep_summaries_whole(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _ENTRIES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from evalconf.core.errors import suggest

            meant = _SYNONYMS.get(args[0], args[0])
            ctx.fail(f"unknown command '{args[0]}'{suggest(meant, _ENTRIES)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", one.summary) for name, one in commands.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with report_failures(as_json="--json" in args):
            ctx.meta["arguments"] = list(args)
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with report_failures(as_json="--json" in ctx.meta["arguments"]), isolation.isolate():
            return super().invoke(ctx)


@click.group(
    cls=_LazyGroup,
    name="evalconf",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="evalconf")
@click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    help="The evals.yaml to use. Default: the nearest one, from here upwards.",
)
@click.pass_context
def cli(context: click.Context, config: Path | None) -> None:
    """Pinned LLM evals that tell change from noise, and a gate for knowledge bases.

    \b
    Example:
      evalconf init my-evals && cd my-evals
      evalconf run
    """
    context.meta["config"] = config
    if not gc.isenabled():
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
        gc.enable()


def main() -> None:
    # Imports allocate a lot and free nothing, so collecting during them is wasted time.
    gc.disable()
    tolerate_any_locale(sys.stdout, sys.stderr)
    if "--json" in sys.argv:
        _keep_stdout_for_data()
    try:
        cli(prog_name="evalconf")
    except SystemExit as ending:
        if isolation.left_running:
            # Python would wait for any pool of threads that such a call is stuck in.
            sys.stderr.flush()
            os._exit(int(ending.code or 0))
        raise


def _keep_stdout_for_data() -> None:
    """What a user's backend starts, or prints from native code, then goes to stderr."""
    if sys.stdout and sys.stderr:
        data = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.stdout = os.fdopen(data, "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)


def tolerate_any_locale(*streams: TextIO) -> None:
    """Where a stream cannot encode a character, write a stand-in rather than crash."""

    def stand_in(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        characters = error.object[error.start : error.end]
        return "".join(_ASCII.get(character, "?") for character in characters), error.end

    codecs.register_error("evalconf", stand_in)
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="evalconf")


@contextmanager
def report_failures(*, as_json: bool) -> Iterator[None]:
    """Turn any failure inside into a message and an exit code."""
    try:
        try:
            with collect_notices(_warn):
                yield
        finally:
            sys.stdout.flush()
    except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
        raise
    except EvalconfError as error:
        _fail(error, as_json)
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        hint = f"see `{context.command_path} --help`" if context else ""
        _fail(InputError(error.format_message(), hint=hint, code="USAGE"), as_json)
    except (KeyboardInterrupt, click.Abort):
        interrupted = EvalconfError("interrupted", code="INTERRUPTED")
        interrupted.exit_code = Exit.INTERRUPTED
        _fail(interrupted, as_json)
    except BrokenPipeError:
        _give_up_stdout()
        sys.exit(_CLOSED_PIPE)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(IncompleteError(f"{place}{error.strerror or error}", code="SYSTEM"), as_json)
    except Exception as error:
        import traceback

        traceback.print_exc()
        cause = f"this is a bug in evalconf: {type(error).__name__}: {error}"
        _fail(EvalconfError(cause, hint="please report it, with the traceback above"), as_json)


def _warn(message: str) -> None:
    from . import console

    console.warn(message)


def _give_up_stdout() -> None:
    """Python flushes stdout once more as it exits, which would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(error: EvalconfError, as_json: bool) -> NoReturn:
    from . import console

    console.error(error)
    try:
        if as_json:
            console.print_json(error.to_json())
        sys.stdout.flush()
    except OSError:  # stdout itself is what cannot be written
        _give_up_stdout()
    sys.exit(error.exit_code)
