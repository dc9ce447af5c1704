"""Where snapshots are indexed, searched and made live."""

from evalconf.calls.caller import Account
from evalconf.core.environment import expand_variables
from evalconf.project.loading import Project
from evalconf.runs.backends.base import Backend, PythonBackend
from evalconf.store.snapshots import Snapshots


def open_backend(project: Project, snapshots: Snapshots, account: Account | None = None) -> Backend:
    """The backend that evals.yaml gives a collection. Only that one is imported.

    What it has embedded is paid from `account`.
    """
    configured = project.config.collections[snapshots.collection].backend
    if configured is None:
        from evalconf.runs.backends.embedded import EmbeddedBackend

        return EmbeddedBackend(project, snapshots, account)
    if configured.postgres:
        from evalconf.runs.backends.postgres import PostgresBackend

        place = project.place("collections", snapshots.collection, "backend", "postgres", "url")
        url = expand_variables(configured.postgres.url, place)
        return PostgresBackend(
            project=project,
            snapshots=snapshots,
            url=url,
            settings=configured.postgres,
            account=account,
        )
    assert configured.python
    return PythonBackend(project, snapshots, configured.python)
