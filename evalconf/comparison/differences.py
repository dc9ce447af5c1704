"""What differs between two runs, and so may have caused a change."""

from typing import Any

from evalconf.core.run import Run
from evalconf.lock.moves import Move, moves_between


def pin_moves(before: Run, after: Run) -> list[Move]:
    # A tier that turns judges off has not changed them.
    skipped = "judges" if "off" in (before.scope.judges, after.scope.judges) else None
    return [move for move in moves_between(before.pins, after.pins) if move.path[0] != skipped]


def circumstances(before: Run, after: Run) -> list[Move]:
    """What no pin holds. A figure that only one run knows is no difference."""
    moves = moves_between(_circumstances(before), _circumstances(after))
    return [move for move in moves if None not in (move.old, move.new)]


def _circumstances(run: Run) -> dict[str, Any]:
    commit = run.git_commit and run.git_commit[:7] + (" with edits" if run.git_dirty else "")
    return {
        "tier": run.tier,
        "repeat": run.scope.repeat,
        "endpoint": run.scope.endpoint,
        "reported_model": {name: sorted(names) for name, names in run.usage.reported.items()},
        "commit": commit,
    }
