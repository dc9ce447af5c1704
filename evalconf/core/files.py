"""Reading and writing text files, with errors that name them."""

import codecs
import errno
import os
import re
import secrets
import shutil
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from evalconf.core import limits
from evalconf.core.errors import IncompleteError, InputError, StateError

_LFS_POINTER_BYTES = range(100, 1024)
_readers: list[Callable[[Path], None]] = []

_DRAFTS = f".*.{'[0-9a-f]' * 8}.tmp"

Stamp = tuple[tuple[str, int, int], ...]

MERGE = "run `evalconf lock --bump`, which merges what it can and names what is left for you"
BY_HAND = "keep what you want there and delete the markers, then run `evalconf lock --bump`"
# The files in which `lock --bump` can settle a conflict.
_MERGEABLE = ("*.lock", "*.y*ml", "*.jsonl", "*.[ct]sv", "baseline.*.json", "modes.json")

_START = re.compile(r"^<{7} .*$", re.MULTILINE)

_SURE_ENOUGH = 0.51  # better than a coin toss, since a lone £ is also Ł in Central Europe
_BROWSERS_DEFAULT = "whatwg-windows-1252"


def is_lfs_pointer(content: bytes) -> bool:
    return content.startswith(b"version https://git-lfs.github.com/spec/")


def shown_path(path: Path) -> str:
    """A path as messages give it: relative to the working directory, where it lies below."""
    try:
        return str(path.relative_to(Path.cwd()))
    except ValueError:
        return str(path)


@contextmanager
def note_reads(note: Callable[[Path], None]) -> Iterator[None]:
    """Tell of each file before it is read, also of one that then cannot be."""
    _readers.append(note)
    try:
        yield
    finally:
        _readers.remove(note)


@contextmanager
def guard_read(path: Path, limit: int = limits.FILE_BYTES) -> Iterator[None]:
    """Refuse a file over the limit, and explain whatever keeps it from being read."""
    for note in _readers:
        note(path)
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(
                f"{shown_path(path)}: {size / limits.MIB:,.0f} MiB is over the limit of "
                f"{limit // limits.MIB:,} MiB for this kind of file"
            )
        if size in _LFS_POINTER_BYTES and is_lfs_pointer(path.read_bytes()):
            raise InputError(
                f"{shown_path(path)}: this is a Git LFS pointer, and not the file that "
                "it stands for",
                hint="run `git lfs pull` (in GitHub Actions, check out with `lfs: true`)",
            )
        yield
    except FileNotFoundError:
        raise InputError(f"{shown_path(path)}: no such file") from None
    except OSError as error:
        raise InputError(f"{shown_path(path)}: cannot be read: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{shown_path(path)}:{_first_undecodable_line(path)}: this is not UTF-8 text",
            hint="save the file as UTF-8 (in Excel: 'CSV UTF-8', or .xlsx)",
        ) from None


def _first_undecodable_line(path: Path) -> int:
    with path.open(encoding="utf-8", errors="replace") as lines:
        return next((number for number, line in enumerate(lines, 1) if "\ufffd" in line), 1)


def read_text(path: Path, limit: int = limits.FILE_BYTES) -> str:
    """A file's text, whatever its byte-order mark, line ends and form of accents."""
    with guard_read(path, limit):
        return unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))


def read_lines(path: Path) -> Iterator[str]:
    """A file's lines, without holding the file in memory."""
    with guard_read(path, limits.STREAMED_FILE_BYTES), path.open(encoding="utf-8-sig") as file:
        number = 0
        while line := file.readline(limits.LINE_CHARACTERS):
            number += 1
            if len(line) == limits.LINE_CHARACTERS:
                raise InputError(
                    f"{shown_path(path)}:{number}: the line is over the limit of "
                    f"{limits.LINE_CHARACTERS // limits.MIB} MiB"
                )
            yield line


def check_unpacked_size(path: Path) -> None:
    """Refuse a zip-based document that would unpack to more than the limit."""
    import zipfile

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > limits.UNPACKED_BYTES:
        raise InputError(
            f"{shown_path(path)}: unpacks to {size // limits.MIB:,} MiB, over the limit of "
            f"{limits.UNPACKED_BYTES // limits.MIB} MiB"
        )


def write_failure(path: Path, error: OSError) -> IncompleteError:
    """The error for a file that could not be written."""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return IncompleteError(
        f"cannot write {shown_path(path)}: {error.strerror or error}",
        hint="free some disk space and try again" if full else "check the folder's permissions",
        code="WRITE_FAILED",
    )


def write_atomically(path: Path, content: str | Iterable[str]) -> None:
    """Replace a file in one step, so that a crash leaves the old content or the new."""
    parts = [content] if isinstance(content, str) else content
    if path.exists() and not (path.is_file() or path.is_dir()):  # such as /dev/stdout
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(parts)
        return
    path = path.resolve()  # write through a link, rather than replace it
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replace_file(path) as file:
            file.writelines(parts)
    except OSError as error:
        raise write_failure(path, error) from None


def rewrite_text(path: Path, text: str) -> None:
    """Replace a user's file, keeping its byte-order mark and its kind of line end."""
    original = path.read_bytes()
    mark = "\ufeff" if original.startswith(codecs.BOM_UTF8) else ""
    write_atomically(path, mark + (text.replace("\n", "\r\n") if b"\r\n" in original else text))


def lines_of(path: Path) -> list[str]:
    """A file's lines, each with its line end. A file that is not there yet has none."""
    return [line.rstrip("\n") + "\n" for line in read_lines(path)] if path.exists() else []


def append_lines(path: Path, lines: Iterable[str]) -> None:
    """Add to a file in one step. Processes that do so at once lose none of each other's lines."""
    with turn_in_folder(path):
        write_atomically(path, [*lines_of(path), *lines])


@contextmanager
def turn_in_folder(path: Path) -> Iterator[None]:
    """Wait until no other process reads, changes and writes a file beside this one.

    The lock is on the folder, so it holds between processes that share no store.
    """
    with ExitStack() as held:
        # A folder that cannot be made is the write's to explain, and some cannot be locked.
        with suppress(OSError, ImportError):
            import fcntl

            (folder := path.resolve().parent).mkdir(parents=True, exist_ok=True)
            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def is_inside(path: Path, folder: Path) -> bool:
    """Whether a path, with its links followed, stays within a folder."""
    return path.resolve().is_relative_to(folder.resolve())


def check_version(path: Path, found: object, supported: int) -> None:
    """Refuse a file whose format version this evalconf does not know."""
    if not isinstance(found, int) or found < 1:
        raise InputError(
            f"{shown_path(path)}: has no format version, so evalconf did not write it, "
            "or it is damaged",
            hint="restore it from git",
        )
    if found > supported:
        raise StateError(
            f"{shown_path(path)} was written by a newer evalconf "
            f"(format {found}; this one reads up to {supported})",
            hint="upgrade evalconf",
            code="NEWER_FORMAT",
        )


@contextmanager
def replace_file(path: Path) -> Iterator[TextIO]:
    """A file to write, which takes the place of `path` once it is whole and on disk."""
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    unnamed = _unnamed_file(path.parent)
    place = draft if unnamed is None else unnamed
    try:
        with open(place, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123 (a descriptor)
            with suppress(OSError):
                _hold(file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed is not None:
                # Only with a dir_fd, unused for an absolute path, does Python follow this link.
                os.link(f"/proc/self/fd/{unnamed}", draft, src_dir_fd=unnamed)
            if path.exists():
                shutil.copymode(path, draft)
            if sys.platform == "win32":
                file.close()  # an open file cannot be moved there
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _unnamed_file(folder: Path) -> int | None:
    """On Linux, a file that vanishes with its process unless it is given a name."""
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def _hold(descriptor: int) -> None:
    """Mark a draft as in use until it is closed. An OSError if another process has done so."""
    if sys.platform != "win32":  # where an open file cannot be removed anyway
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@cache
def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(_DRAFTS):
        with suppress(OSError):
            with draft.open("rb") as file:
                _hold(file.fileno())
            draft.unlink()


def stamp_of(paths: Iterable[Path]) -> Stamp:
    """The names, times and sizes of files, which tell that they changed without reading them."""
    found = []
    for path in paths:
        with suppress(OSError):  # one that is missing differs by being left out
            status = path.stat()
            found.append((path.name, status.st_mtime_ns, status.st_size))
    return tuple(found)


class ConflictError(InputError):
    """A file has the markers that git leaves where it could not merge."""

    def __init__(self, path: Path, line: int, hint: str = "") -> None:
        super().__init__(
            f"{shown_path(path)}:{line}: has conflict markers from a git merge",
            hint=hint or (MERGE if any(map(path.match, _MERGEABLE)) else BY_HAND),
        )
        self.path = path


def conflict_line(text: str) -> int | None:
    """The line of the first conflict marker, if there is one."""
    start = _START.search(text) if "<<<<<<< " in text else None
    return text.count("\n", 0, start.start()) + 1 if start else None


def refuse_conflicts(text: str, path: Path, first_line: int = 1) -> None:
    """Raise an error that names the line, if the text has git's conflict markers."""
    if line := conflict_line(text):
        raise ConflictError(path, first_line + line - 1)


def decode_text(data: bytes) -> str:
    """Decode as browsers do: by a byte-order mark, a page's declaration, or the bytes' looks."""
    from turbohtml.detect import Detection, detect  # which converted formats need not load

    codec = detect(data, Detection(threshold=_SURE_ENOUGH)).codec or _BROWSERS_DEFAULT
    return data.decode(codec, "replace").removeprefix("\ufeff")
