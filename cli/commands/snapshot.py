"""`evalconf snapshot`: create, list, diff and freeze snapshots."""

import click

from evalconf.common.files import shown
from evalconf.common.text import plural

from .. import console
from ..options import config_option, current_project, json_option


@click.group("snapshot")
def command() -> None:
    """Create, list, diff and freeze snapshots of a collection.

    \b
    Example:
      evalconf snapshot freeze docs
    """


@command.command()
@click.argument("collection", required=False)
@config_option
@json_option
def freeze(collection: str | None, as_json: bool) -> None:
    """Write the chunks into a fixture, for suites to retrieve from. Prints its name.

    \b
    Example:
      evalconf snapshot freeze docs
    """
    from evalconf.gate import freezing

    project = current_project()
    frozen = freezing.freeze(project, project.pick("collections", collection))
    if as_json:
        console.print_json(frozen.to_json(project))
        return
    console.say(frozen.fixture.name)
    console.note(f"{plural(len(frozen.fixture.chunks), 'chunk')} in {shown(frozen.path)}")
