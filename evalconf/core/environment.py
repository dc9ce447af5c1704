"""What evalconf takes from its surroundings: variables, the clock, git and the user's name."""

import os
import re
import site
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from evalconf.core.errors import InputError

NEVER = datetime.min.replace(tzinfo=UTC)
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")

_OWN = Path(__file__).parent.parent
_NOT_USERS = tuple(
    f"{folder}{os.sep}"
    for folder in (
        _OWN,
        _OWN.with_name("cli"),
        Path(os.__file__).parent,
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)


def expand_variables(text: str, place: str) -> str:
    """Fill in `${VAR}` and `${VAR:-default}`. `place` names the setting in an error."""

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise InputError(
                f"{place} needs the environment variable {match[1]}, which is not set",
                hint="export it, or put it in the .env file beside evals.yaml",
            )
        return found

    return VARIABLE.sub(value, text)


def in_ci() -> bool:
    return os.environ.get("CI", "").strip().lower() in ("true", "1", "yes")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def parse_time(value: object) -> datetime:
    """Read an ISO 8601 time, for sorting. Any other value comes before all times."""
    try:
        when = datetime.fromisoformat(str(value))
    except ValueError:
        return NEVER
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def time_after(earlier: Iterable[datetime]) -> str:
    """The time now, but later than all of these, so that a correction wins whatever clocks say."""
    times = (when + timedelta(milliseconds=1) for when in earlier)
    return max([datetime.now(UTC), *times]).astimezone(UTC).isoformat(timespec="milliseconds")


def run_git(root: Path, *arguments: str) -> str:
    """What git prints, or nothing where there is no git or no repository."""
    import subprocess

    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=10,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""


def user_name(root: Path) -> str:
    """The name that goes on approvals, labels and notes."""
    return (
        os.environ.get("EVALCONF_USER")
        or os.environ.get("GITHUB_ACTOR")
        or run_git(root, "config", "user.name")
        or os.environ.get("USER")
        or os.environ.get("USERNAME")
        or "unknown"
    )


@cache  # each load of a user's function asks it about every imported module
def is_users(file: str) -> bool:
    """Whether a Python file is the user's own, and not evalconf's, Python's or a library's."""
    return not file.startswith(_NOT_USERS) and "site-packages" not in file
