"""Storing the prompt and the code that a run depended on."""

from msgspec.json import decode, encode

from evalconf.core.run import Run
from evalconf.core.sources import ProjectFiles
from evalconf.store.database import Store
from evalconf.store.texts import text_ids


def keep_sources(store: Store, run: Run, sources: ProjectFiles) -> None:
    """Call it in a transaction."""
    if sources:
        [text_id] = text_ids(store, [encode(sources)]).values()
        store.execute("INSERT INTO run_sources VALUES (?, ?)", (run.number, text_id))


def kept_sources(store: Store, run: Run) -> ProjectFiles:
    query = "SELECT text FROM run_sources JOIN texts ON id = sources_text WHERE run = ?"
    row = store.execute(query, (run.number,)).fetchone()
    return decode(row[0], type=ProjectFiles) if row else {}
