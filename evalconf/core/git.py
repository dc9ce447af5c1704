"""Reading a repository's past: the commit that a ref names, and files as they were in it."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from evalconf.core.environment import run_git
from evalconf.core.errors import InputError
from evalconf.core.files import shown_path

GIT_PREFIX = "git:"
FETCH_ALL = "git fetch --unshallow"


def resolve_commit(root: Path, ref: str) -> str:
    """Find the commit that a branch, tag or hash names.

    `main` also finds `origin/main`, which is all that a CI job's clone has.
    """
    for name in (ref, f"origin/{ref}") if ref else ():
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if commit := run_git(root, *verify):
            return commit
    if not run_git(root, "rev-parse", "--git-dir"):
        cause = f"{GIT_PREFIX}{ref} needs git, and git finds no repository at {shown_path(root)}"
        raise InputError(cause, code="UNKNOWN_REF")
    if not ref or ref.startswith("-"):
        cause = f"'{GIT_PREFIX}{ref}' names no branch, tag or commit"
        raise InputError(cause, hint=f"write it as {GIT_PREFIX}main", code="UNKNOWN_REF")
    shallow = is_shallow(root)
    hint = "`git branch --all` and `git tag` list those that it has"
    if run_git(root, "remote"):
        fetch = f"fetch it with `{_fetch_command(ref, shallow=shallow)}`"
        hint = fetch if shallow else f"if the name is right, {fetch}"
    clone = "shallow clone" if shallow else "repository"
    cause = f"this {clone} has no branch, tag or commit '{ref}'"
    raise InputError(cause, hint=hint, code="UNKNOWN_REF")


def _fetch_command(ref: str, *, shallow: bool) -> str:
    depth = " --depth=1" if shallow else ""
    everything = FETCH_ALL if shallow else "git fetch"
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref):
        return f"git fetch{depth} origin {ref}"
    name = re.split(r"[~^]|@\{", ref)[0].removeprefix("origin/")
    if name == "HEAD" or re.fullmatch(r"[0-9a-f]{7,}", name):
        return everything
    refspec = shlex.quote(f"{name}:refs/remotes/origin/{name}")
    is_ancestor = not ref.endswith(name)
    return f"{everything} origin {refspec}" if is_ancestor else f"git fetch{depth} origin {refspec}"


def is_shallow(root: Path) -> bool:
    """Whether the clone lacks the older part of its history."""
    return run_git(root, "rev-parse", "--is-shallow-repository") == "true"


def find_fork(root: Path, commit: str) -> str:
    """The commit at which the current branch left this one. Where that is not known, itself."""
    return run_git(root, "merge-base", "HEAD", commit) or commit


def is_changed(root: Path, commit: str, path: str) -> bool:
    """Whether a file or folder differs from a commit's, or has files that are new to git."""
    only = ("--", f":(literal){path}")
    return bool(
        run_git(root, "diff", "--name-only", commit, *only)
        or run_git(root, "ls-files", "--others", "--exclude-standard", *only)
    )


def is_tracked(root: Path, path: str) -> bool:
    return bool(run_git(root, "ls-files", "--", f":(literal){path}"))


def is_committed(root: Path, path: str) -> bool:
    """Whether the last commit has a file just as it is."""
    found = run_git(root, "rev-parse", "--verify", "--quiet", f"HEAD:./{path}")
    return bool(found) and not is_changed(root, "HEAD", path)


def list_commits(root: Path, file: str) -> list[tuple[str, datetime]]:
    """The commits that changed a file on this branch, with their times, the oldest first.

    What a merged branch did counts once, at the time of the merge.
    """
    log = ("log", "--first-parent", "--no-show-signature", "--reverse", "--format=%H %ct")
    lines = run_git(root, *log, "--", f":(literal){file}").splitlines()
    pairs = (line.split() for line in lines)
    return [(commit, datetime.fromtimestamp(int(time), UTC)) for commit, time in pairs]


def list_other_commits(root: Path) -> set[str]:
    """The commits of branches that are not merged into this one."""
    return set(run_git(root, "rev-list", "--branches", "--not", "HEAD").split())


def read_versions(root: Path, file: str, commits: Iterable[str]) -> Iterator[bytes | None]:
    """Read a file as each of these commits has it. None where one does not."""
    names = [f"{commit}:./{file}\n" for commit in commits]
    if not names:
        return
    with TemporaryFile() as asked:
        asked.write("".join(names).encode())
        asked.seek(0)
        command = ["git", "cat-file", "--batch"]
        with subprocess.Popen(command, cwd=root, stdin=asked, stdout=subprocess.PIPE) as git:
            assert git.stdout
            for _ in names:
                header = re.fullmatch(rb"\w+ \w+ (\d+)\n", git.stdout.readline())
                yield git.stdout.read(int(header[1]) + 1)[:-1] if header else None


def copy_commit(root: Path, commit: str, destination: Path, folder: str = "") -> bool:
    """Write a folder's files, as a commit has them, into `destination`. False if it has none.

    `folder` is relative to `root`. The index and the working tree are not touched.
    """
    tree = run_git(root, "rev-parse", "--verify", "--quiet", f"{commit}:./{folder}")
    if not tree:
        return False
    top = run_git(root, "rev-parse", "--show-toplevel")
    with TemporaryDirectory() as scratch:
        environment = os.environ | {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
        for step in (["read-tree", tree], ["checkout-index", "--all", f"--prefix={destination}/"]):
            done = subprocess.run(["git", *step], cwd=top, env=environment, capture_output=True)
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip()
                raise InputError(f"git cannot read the files of commit {commit[:7]}: {said}")
    return True
