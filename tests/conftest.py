import gc
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import settings

from evalconf.store import database
from support.evals import Evals
from support.forked import ForkedParser, ForkedWorker
from support.knowledge import Docs
from support.model_server import ModelServer
from support.workspace import REPOSITORY, Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_OUTSIDE = ("CI", "COLUMNS", "LINES", "EVALCONF_HOME", "EVALCONF_TOKEN", "FORCE_COLOR", "NO_COLOR")
_MEMORY_DISK = "/dev/shm"


def pytest_configure():
    """Keep scratch projects in memory where there is room: each command waits for the disk."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads spin on the other core
    if os.access(_MEMORY_DISK, os.W_OK) and shutil.disk_usage(_MEMORY_DISK).free > 2**31:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _MEMORY_DISK)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since some tests mostly wait."""
    return (yield) + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collect garbage as the command does: seldom, and never among what was imported."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()


def pytest_runtest_logfinish():
    """What outlives a test is mostly what it imported, which no later collection need look at."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated_environment():
    """No key or CI setting reaches a test, and no .env or user module outlives one."""
    environment, import_path = dict(os.environ), list(sys.path)
    for name in environment:
        if name in _OUTSIDE or name.startswith(("GITHUB_", "CI_")) or name.endswith("_API_KEY"):
            del os.environ[name]
    os.environ["EVALCONF_USER"] = "ada"
    yield
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = import_path


@pytest.fixture
def forked_workers(monkeypatch):
    """The processes for users' functions and for parsers begin with their imports done."""
    for module, kind in (("calls.python.hosts", ForkedWorker), ("documents.worker", ForkedParser)):
        forking = SimpleNamespace(**vars(subprocess) | {"Popen": kind})
        monkeypatch.setattr(f"evalconf.{module}.subprocess", forking)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    with database.open_store(tmp_path_factory.mktemp("empty")) as store:
        return store.path


@pytest.fixture
def copied_tables(monkeypatch, empty_store):
    """A new store gets a copy of the tables that the migrations have made once."""
    migrate = database._migrate

    def copy_or_migrate(store):
        with database.hold_lock(store.path.with_suffix(".migrating")):
            if not store.execute("SELECT 1 FROM sqlite_master").fetchall():
                with closing(sqlite3.connect(empty_store)) as empty:
                    return empty.backup(store.connection)
        return migrate(store)

    monkeypatch.setattr(database, "_migrate", copy_or_migrate)


@pytest.fixture
def workspace(tmp_path, monkeypatch, forked_workers, copied_tables):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    # Or a busy machine would add lines of progress to what a command prints.
    monkeypatch.setattr("evalconf.cli.console._LINE_SECONDS", float("inf"))
    return Workspace(root)


@pytest.fixture
def evals(workspace):
    return Evals(workspace)


@pytest.fixture
def docs(workspace):
    return Docs(workspace)


@pytest.fixture
def example(workspace):
    """A copy of the example project."""
    for name in ("suites", "judges", "collections", "traces"):
        shutil.copytree(REPOSITORY / name, workspace.root / name)
    for name in ("evals.yaml", "evals.lock"):
        shutil.copy(REPOSITORY / name, workspace.root)
    return workspace


@pytest.fixture
def server(monkeypatch):
    """A model on loopback. In evals.yaml, its address is `${MODEL_URL}`."""
    started = ModelServer()
    monkeypatch.setenv("MODEL_URL", started.url)
    monkeypatch.setattr("evalconf.calls.retry.FIRST_BACKOFF_SECONDS", 0.01)
    yield started
    started.stop()


@pytest.fixture
def loopback_only(monkeypatch):
    """A provider's real address is one ignored variable away, so nothing else is reachable."""
    resolve, connect, refused = socket.getaddrinfo, socket.socket.connect, []

    def check(host):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            refused.append(host)
            raise OSError(f"{host} is not on loopback")

    def resolve_loopback(host, *arguments, **options):
        check(host)
        return resolve(host, *arguments, **options)

    def connect_loopback(self, address):
        if isinstance(address, tuple):
            check(address[0])
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    monkeypatch.setattr(socket.socket, "connect", connect_loopback)
    yield
    assert not refused
