"""`evalconf tui` and `serve`."""

import gc
import sys
from ipaddress import ip_address
from typing import TYPE_CHECKING

import click

from evalconf.core.errors import InputError, missing_extra

from .. import console
from ..options import config_option, current_project, run_picker
from ..tui.page import PAGES

if TYPE_CHECKING:
    from evalconf.project.loading import Project

# The commands that do the work of each page.
_WITHOUT_A_TERMINAL = {
    "triage": "use `evalconf show latest --failed` or `evalconf report`",
    "runs": "use `evalconf runs list`",
    "compare": "use `evalconf compare`",
    "promotions": "use `evalconf history`, `promote`, `approve`, `reject` or `rollback`",
    "label": (
        "fill in the sheet that `evalconf judge export {judge} -o {judge}.csv` writes, "
        "then run `evalconf judge import {judge} {judge}.csv --by NAME`"
    ),
    "traces": "use `evalconf traces list`, `traces show` and `traces note`",
    "modes": "see them with `evalconf traces modes`",
    "disputes": "see them with `evalconf judge agreement {judge}`",
    "cases": "edit the suite's case files, then run `evalconf lock --bump`",
}


@click.command("tui")
@click.argument("names", nargs=-1, metavar="[RUN [RUN_B]]")
@click.option("--case", metavar="ID", help="Open on this case of the run.")
@click.option("--collection", metavar="NAME", help="Open this collection's promotions.")
@click.option("--judge", metavar="NAME", help="Label this judge's drafts.")
@click.option("--page", type=click.Choice(list(PAGES), case_sensitive=False), help="Start here.")
@run_picker
@config_option
def tui(
    names: tuple[str, ...],
    case: str | None,
    collection: str | None,
    judge: str | None,
    page: str | None,
    suite: str | None,
    target: str | None,
) -> None:
    """Triage failures, compare runs, approve promotions and label drafts.

    It opens on the latest run's failures. One RUN opens that run, and two open their comparison.
    Press ? for the keys.

    \b
    Examples:
      evalconf tui
      evalconf tui baseline latest
      evalconf tui --collection docs
    """
    if len(names) > 2:
        raise click.UsageError("give one run to triage, or two to compare")
    implied = {"compare": names[1:], "promotions": collection, "label": judge, "triage": True}
    page = page or next(name for name in implied if implied[name])
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError(
            "the TUI needs a terminal",
            hint=f"without one, {_WITHOUT_A_TERMINAL[page].format(judge=judge or 'JUDGE')}",
            code="NO_TERMINAL",
        )
    from ..tui.app import EvalconfApp
    from ..tui.page import Subjects

    project = current_project()
    if not names and (case or suite or target):
        names = ("latest",)
    ids = _find_run_ids(project, names, suite, target, case)
    subjects = Subjects(
        run=ids[-1] if ids else None,
        case=case,
        pair=(ids[0], ids[1]) if len(ids) == 2 else None,
        collection=collection and project.pick("collections", collection),
        judge=judge and project.pick("judges", judge),
    )
    app = EvalconfApp(project, page, subjects)
    # Drawing makes many small objects, and collecting them would come between a key and its answer.
    gc.freeze()
    gc.set_threshold(50_000)
    app.run()
    if app.crash:
        raise app.crash


def _find_run_ids(
    project: "Project",
    names: tuple[str, ...],
    suite: str | None,
    target: str | None,
    case: str | None,
) -> list[str]:
    from evalconf.runs.archive import Archive

    with Archive(project, suite, target) as archive:
        runs = list(map(archive.find, names))
        if case is not None:
            archive.result(runs[-1], case)
    return [run.id for run in runs]


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port. 0 takes any that is free.",
)
@config_option
def serve(host: str, port: int) -> None:
    """Serve search, promotion and rollback over HTTP, and take OpenTelemetry's traces.

    Requests carry `Authorization: Bearer $EVALCONF_TOKEN`. Where that variable is not set, a token
    is made and printed. EVALCONF_READ_TOKEN, if set, can only search and list, and
    EVALCONF_TRACES_TOKEN can only send spans to /v1/traces. /docs describes the routes.

    \b
    Example:
      evalconf serve --port 8000
    """
    try:
        from ..server import access, app
    except ModuleNotFoundError:
        raise missing_extra("`evalconf serve`", "serve") from None

    if not host.strip():  # an unset shell variable, which would open every interface
        raise InputError("the host is empty", hint="check the variable that should hold it")
    project = current_project()
    tokens = access.Tokens.from_environment()
    server = app.create_server(app.create_app(project, tokens))
    with app.listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        console.say(f"Serving {', '.join(project.config.collections) or 'traces'} at {url}")
        if tokens.is_generated:
            console.say(f"EVALCONF_TOKEN={tokens.admin}")
            console.hint("that token lasts until the server stops; set the variable to keep one")
        sys.stdout.flush()
        console.hint(f"{url}{access.PAGE} describes the routes; its password is the token")
        if not ip_address(address).is_loopback:
            console.warn("other machines can connect, and HTTP is not encrypted: put TLS in front")
        server.run([listener])
