"""The SQLite file: opening it, migrating it, explaining its failures, and its shared texts."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from json import JSONDecodeError
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from blake3 import blake3
from msgspec import DecodeError

from evalconf.core.errors import EvalconfError, IncompleteError, StateError
from evalconf.core.files import shown_path, write_atomically, write_failure
from evalconf.store.migrations import MIGRATIONS, Migration

if TYPE_CHECKING:
    from sqlite_utils import Database

FILE_NAME = "evalconf.db"
_BUSY_SECONDS = 60
_MAPPED_BYTES = 2**27
_SMALLEST_PAGE_BYTES = 512
_KNOWN = {(area, name) for area, migrations in MIGRATIONS.items() for name in migrations}

_LOOKUPS_A_QUERY = 500


class Store:
    """One connection, for one thread. Use it in a `with` block, which explains SQLite's errors."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection
        self.execute = connection.execute
        self.executemany = connection.executemany

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write all of the block or nothing.

        It takes the write lock at once, so what the block reads still holds when it writes.
        """
        if self.connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.connection.rollback()
            raise

    def reader(self) -> sqlite3.Connection:
        """Open a second connection, which the caller closes."""
        reader = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        # Each commit of the first empties its page cache, so it maps pages rather than copy them.
        reader.execute(f"PRAGMA mmap_size = {_MAPPED_BYTES}")
        return reader

    def version(self) -> int:
        """A number that changes whenever another connection commits."""
        return int(self.execute("PRAGMA data_version").fetchone()[0])

    def compact(self) -> None:
        """Give free pages back to the file system."""
        self.execute("VACUUM")
        self.execute("PRAGMA busy_timeout = 0")  # a reader's turn ends the log soon enough
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.connection.close()
        if isinstance(error, sqlite3.Error) and (explained := _explain(self.path, error)):
            raise explained from error
        # Readers of users' files explain their own, so one that gets here is about a stored row.
        if isinstance(error, JSONDecodeError | DecodeError) or "Could not decode" in str(error):
            raise _damage_error(self.path, f"a row cannot be read ({error})") from error


def make_home(home: Path) -> None:
    """Create the store's folder and hide it from git, even after a try that met a full disk."""
    ignore = home / ".gitignore"
    try:
        home.mkdir(parents=True, exist_ok=True)
        if ignore.exists() and ignore.stat().st_size:
            return
        # EVALCONF_HOME may name a folder that holds other things too.
        if home.name == ".evalconf" or all(path == ignore for path in home.iterdir()):
            write_atomically(ignore, "*\n")
    except OSError as error:
        raise write_failure(home, error) from None


def open_store(home: Path) -> Store:
    """Open the store in this folder. It is created or migrated where that is needed."""
    make_home(home)
    path = home / FILE_NAME
    try:
        if not path.exists():
            _create(path)
        # SQLite would take such a file for a new one.
        if (size := path.stat().st_size) < _SMALLEST_PAGE_BYTES:
            raise _damage_error(path, f"it has only {size} bytes")
        store = Store(path, sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None))
        try:
            _prepare(store)
        except BaseException:
            store.connection.close()
            raise
    except OSError as error:
        raise write_failure(home, error) from None
    except sqlite3.Error as error:
        raise _explain(path, error) or error from None
    return store


def _create(path: Path) -> None:
    """Make the file aside and then rename it, so that an empty file can only mean damage."""
    from filelock import FileLock

    with FileLock(path.with_suffix(".migrating")):
        if path.exists():
            return
        draft = path.with_suffix(".new")
        # The log of a store that was moved aside must not be played into the new one.
        for leftover in (draft.name, f"{path.name}-wal", f"{path.name}-shm"):
            path.with_name(leftover).unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
        draft.replace(path)


def _prepare(store: Store) -> None:
    if _list_applied(store) != _KNOWN:
        _migrate(store)
    store.execute("PRAGMA synchronous = NORMAL")
    store.execute("PRAGMA cache_size = -16000")  # KiB: the index of 100,000 cases' texts
    # Emptying the log waits for the disk, and holds up every call that is under way.
    store.execute("PRAGMA wal_autocheckpoint = 10000")  # pages of 4 KiB
    store.execute("PRAGMA foreign_keys = ON")
    store.connection.row_factory = sqlite3.Row


def _list_applied(store: Store) -> set[tuple[str, str]]:
    if not store.execute("SELECT 1 FROM sqlite_master WHERE name='_sqlite_migrations'").fetchall():
        return set()
    applied = set(store.execute("SELECT migration_set, name FROM _sqlite_migrations"))
    if unknown := applied - _KNOWN:
        raise StateError(
            f"the store {shown_path(store.path)} was written by a newer evalconf "
            f"(it has the migration '{'.'.join(min(unknown))}')",
            hint="upgrade evalconf, or point EVALCONF_HOME at another folder",
            code="NEWER_FORMAT",
        )
    return applied


def _migrate(store: Store) -> None:
    # Imported here because they would cost every command a tenth of a second.
    from filelock import FileLock
    from sqlite_utils import Database, Migrations

    # SQLite does not wait for a busy file when it switches to WAL, so processes take turns.
    with FileLock(store.path.with_suffix(".migrating")):
        store.execute("PRAGMA journal_mode = WAL")
        database = Database(store.connection, execute_plugins=False)
        with store.transaction():
            for area, steps in MIGRATIONS.items():
                migrations = Migrations(area)
                for name, migration in steps.items():
                    migrations(name=name)(_as_function(migration))
                migrations.apply(database)


def _as_function(migration: Migration) -> Any:
    """A migration as sqlite-utils takes it: a function of the database."""

    def apply(database: "Database") -> None:
        if isinstance(migration, str):
            for statement in _split_statements(migration):
                database.execute(statement)
        else:
            migration(database.conn)

    return apply


def _split_statements(script: str) -> Iterator[str]:
    """sqlite-utils would split it one character at a time, which takes longer than a small run."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement


def _damage_error(path: Path, how: str) -> StateError:
    return StateError(
        f"the store {shown_path(path)} is damaged: {how}",
        hint="restore it from a backup, or move it aside to start a new one",
        code="STORE_DAMAGED",
    )


def _explain(path: Path, error: sqlite3.Error) -> EvalconfError | None:
    kind = str(getattr(error, "sqlite_errorname", "")).removeprefix("SQLITE_").partition("_")[0]
    if kind in ("CORRUPT", "NOTADB"):
        return _damage_error(path, str(error))
    hints = {
        "FULL": "free some disk space, then try again",
        "IOERR": "check that the disk is not full, then try again",
        "READONLY": "make the folder writable, or point EVALCONF_HOME at one that is",
        "CANTOPEN": "make the folder writable, or point EVALCONF_HOME at one that is",
        "BUSY": f"another program has held it for {_BUSY_SECONDS} s; close that, then try again",
    }
    if kind not in hints:
        return None
    return IncompleteError(
        f"cannot write the store {shown_path(path)}: {error}", hint=hints[kind], code="WRITE_FAILED"
    )


@contextmanager
def hold_lock(path: Path) -> Iterator[None]:
    """Wait for a file's lock. The system releases it when its holder dies."""
    from filelock import FileLock

    lock = FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(poll_interval=0.01)
    except OSError as error:
        raise write_failure(path, error) from None
    try:
        yield
    finally:
        lock.release()


def take_turn(home: Path, name: str) -> AbstractContextManager[None]:
    """Wait until no other process reads, changes and writes this committed file."""
    make_home(home)
    return hold_lock(home / "locks" / name)


def store_texts(store: Store, texts: Iterable[bytes | None]) -> dict[bytes | None, int]:
    """The id of each UTF-8 text, storing those that are new. Call it in a transaction."""
    # BLAKE3, because SHA-256 is four times slower on a processor with no instructions for it.
    by_hash = {blake3(text).digest(16): text for text in dict.fromkeys(texts) if text is not None}
    hashes = list(by_hash)
    ids: dict[bytes | None, int] = {}
    for start in range(0, len(hashes), _LOOKUPS_A_QUERY):
        some = hashes[start : start + _LOOKUPS_A_QUERY]
        query = f"SELECT hash, id FROM texts WHERE hash IN ({','.join('?' * len(some))})"
        for hashed, text_id in store.execute(query, some):
            ids[by_hash.pop(hashed)] = text_id
    if by_hash:
        first = store.execute("SELECT coalesce(max(id), 0) + 1 FROM texts").fetchone()[0]
        new = [(text_id, *entry) for text_id, entry in enumerate(by_hash.items(), first)]
        store.executemany("INSERT INTO texts VALUES (?, ?, CAST(? AS TEXT))", new)
        ids.update((text, text_id) for text_id, _, text in new)
    return ids


def drop_unused_texts(store: Store) -> None:
    users = {
        "results": ("file", "input", "prompt", "output", "grades", "details"),
        "responses": ("output", "details"),
        "run_sources": ("sources",),
    }
    used = " UNION ".join(
        f"SELECT {name}_text FROM {table} WHERE {name}_text IS NOT NULL"
        for table, names in users.items()
        for name in names
    )
    store.execute(f"DELETE FROM texts WHERE id NOT IN ({used})")
