"""An exact nearest-neighbour index on sqlite-vec. It is imported late, as it needs an extra."""

import threading
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from evalconf.core.errors import IncompleteError, missing_extra
from evalconf.documents.search import Scored, find_best_chunks

_FILE_NAME = "vectors.db"
_MOST_NEIGHBOURS = 4096  # sqlite-vec's limit

try:
    import apsw  # many builds of Python's own sqlite3 cannot load extensions
    import sqlite_vec
except ImportError:
    raise missing_extra("dense retrieval", "dense") from None


def build_dense_index(vectors: Iterable[bytes], folder: Path) -> None:
    """Index 32-bit float vectors under their positions."""
    try:
        with closing(_connect(folder, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE)) as db:
            db.execute("BEGIN; CREATE TABLE shape (size INTEGER)")
            size = 0
            for size, vector in enumerate(vectors, start=1):
                if size == 1:
                    column = f"embedding float[{len(vector) // 4}] distance_metric=cosine"
                    db.execute(f"CREATE VIRTUAL TABLE vectors USING vec0({column})")
                db.execute("INSERT INTO vectors (rowid, embedding) VALUES (?, ?)", (size, vector))
            db.execute("INSERT INTO shape VALUES (?); COMMIT", (size,))
    except apsw.Error as error:
        raise OSError(str(error)) from None


class DenseIndex:
    """An index that `build_dense_index` wrote, open for any thread to search."""

    def __init__(self, folder: Path) -> None:
        try:
            self._db = _connect(folder, apsw.SQLITE_OPEN_READONLY)
            self._size = min(self._db.execute("SELECT size FROM shape").get, _MOST_NEIGHBOURS)
        except apsw.Error as error:
            raise OSError(str(error)) from None
        self._one_at_a_time = threading.Lock()

    def search(self, vector: bytes, top_k: int) -> list[Scored]:
        return find_best_chunks(lambda limit, _: self._fetch(vector, limit), top_k, self._size)

    def _fetch(self, vector: bytes, limit: int) -> list[Scored]:
        sql = "SELECT rowid, distance FROM vectors WHERE embedding MATCH ? AND k = ? ORDER BY 2"
        try:
            with self._one_at_a_time:
                rows = self._db.execute(sql, (vector, limit))
                return [Scored(row - 1, 1 - distance) for row, distance in rows]
        except apsw.Error as error:
            raise IncompleteError(
                f"the vector search failed: {error}",
                hint="check that the endpoint still serves the model that embedded the snapshot",
            ) from None


def _connect(folder: Path, flags: int) -> apsw.Connection:
    db = apsw.Connection(str(folder / _FILE_NAME), flags)
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    return db
