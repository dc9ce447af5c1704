"""The store's tables, as named migrations. Once released, a migration never changes."""

from evalconf.store.schema import judges, runs, snapshots, traces

MIGRATIONS: dict[str, dict[str, str]] = {
    "runs": runs.MIGRATIONS,
    "snapshots": snapshots.MIGRATIONS,
    "judges": judges.MIGRATIONS,
    "traces": traces.MIGRATIONS,
}
