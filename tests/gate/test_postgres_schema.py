"""Rights, locales, long chunks and vector indexes in PostgreSQL, and upgrading to them."""

import random
import secrets
from pathlib import Path
from unittest import mock

import psycopg
import pytest

from support.knowledge import Docs, scratch_database
from support.model_server import Reply

BACKEND = {"postgres": {"url": "${DOCS_DATABASE}"}}
LEFT_IN_SESSION = """
SELECT name FROM pg_prepared_statements
UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name !~ '^transaction_'
UNION ALL SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
"""
RUSSIAN = "«Доставка» занимает пять рабочих дней по всей стране."


@pytest.fixture
def db(monkeypatch):
    with scratch_database("LOCALE 'C'") as url, psycopg.connect(url, autocommit=True) as connection:
        monkeypatch.setenv("DOCS_DATABASE", url)
        yield connection


@pytest.fixture
def role(db):
    db.execute(f"CREATE ROLE {(name := f'reader_{secrets.token_hex(4)}')}")
    yield name
    db.execute(f"RESET ROLE; DROP OWNED BY {name}; DROP ROLE {name}")


def found(db, query):
    return [ref for (ref,) in db.execute("SELECT ref FROM docs_chunks_search(%s, 1)", (query,))]


def release_with_version_1(docs):
    indexing = "evalconf.runs.backends.postgres"
    functions = Path(__file__).with_name("postgres_version_1.sql").read_text()

    def create_once(db):
        if db.execute("SELECT to_regproc('evalconf_data.terms')").fetchone() == (None,):
            db.execute(functions)

    with (
        mock.patch(f"{indexing}.upgrade", create_once),
        mock.patch(f"{indexing}.lend_rights"),
    ):
        docs.promote()


def test_a_role_needs_only_its_two_grants(workspace, db, role):
    Docs(workspace, backend=BACKEND).promote()
    db.execute(f"SET ROLE {role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        found(db, "bridge")
    db.execute(f"RESET ROLE; GRANT SELECT ON docs_chunks TO {role}")
    db.execute(f"GRANT EXECUTE ON FUNCTION docs_chunks_search TO {role}; SET ROLE {role}")
    assert found(db, "bridge") == ["guide#bridge"]
    assert db.execute("SELECT count(*) FROM docs_chunks").fetchone() == (12,)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("SELECT * FROM evalconf_data.chunks")


def test_the_locale_c_finds_capitalised_and_quoted_words(workspace, db):
    workspace.write("docs/ru.md", RUSSIAN)
    Docs(workspace, backend=BACKEND, language=["en", "ru"]).promote()
    assert found(db, "доставка") == found(db, "ДОСТАВКА") == ["ru"]


def test_an_older_schema_is_upgraded_under_its_readers(workspace, db, role):
    workspace.write("docs/ru.md", RUSSIAN)
    docs = Docs(workspace, backend=BACKEND, language=["en", "ru"])
    release_with_version_1(docs)
    db.execute(f"GRANT USAGE ON SCHEMA evalconf_data TO {role}")
    db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA evalconf_data TO {role}")
    db.execute(f"CREATE VIEW own AS SELECT * FROM docs_chunks; SET ROLE {role}")
    assert (found(db, "bridge"), found(db, "доставка")) == (["guide#bridge"], [])
    with db.transaction():  # which holds its locks throughout
        found(db, "bridge")
        docs.run("snapshot", "create")
    assert (found(db, "bridge"), found(db, "доставка")) == (["guide#bridge"], ["ru"])
    assert db.execute("SELECT version FROM evalconf_data.format").fetchall() == [(2,)]


def test_nothing_stays_in_a_session_that_a_pooler_would_hand_on(workspace, db, monkeypatch):
    left = []

    def note_and_close(connection):
        if not connection.closed:
            left.append(connection.execute(LEFT_IN_SESSION).fetchall())
        close(connection)

    close = psycopg.Connection.close
    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Connection, "close", note_and_close)
        Docs(workspace, backend=BACKEND).promote()
    assert left and not any(left)


def test_a_huge_chunk_is_indexed(workspace, db):
    workspace.write("docs/big.jsonl", [{"text": " ".join(f"word{n}" for n in range(150_000))}])
    Docs(workspace, backend=BACKEND).promote()
    assert found(db, "word149999")[0].startswith("big")


@pytest.mark.parametrize("dimensions", [8, 3072])
def test_the_function_searches_through_a_vector_index(workspace, db, server, dimensions):
    def vector(text):
        seeded = random.Random(text.split("?")[0].removeprefix("The ").split()[0])
        return [round(seeded.gauss(), 3) for _ in range(dimensions)]

    def embed(call):
        texts = (text.splitlines()[-1] for text in call.body["input"])
        data = [{"index": n, "embedding": vector(text)} for n, text in enumerate(texts)]
        return Reply(raw={"data": data, "model": "e"})

    server.answer = embed
    docs = Docs(workspace, backend={"postgres": BACKEND["postgres"] | {"index": "hnsw"}})
    docs.sections = {"models": {"e": {"name": "openai/e", "api_base": "${MODEL_URL}"}}}
    docs.configure(retrieval={"method": "dense", "model": "e"})
    assert docs.promote()["qualityGate"]["evalHitRate"] == 1
    with db.transaction():
        db.execute("SET LOCAL enable_sort = off")  # twelve rows are sooner sorted
        search = "SELECT ref FROM docs_chunks_search('', 1, %s::vector)"
        assert db.execute(search, (str(vector("bridge")),)).fetchall() == [("guide#bridge",)]
        scans = "SELECT pg_stat_get_xact_numscans('evalconf_data.chunks_hnsw_1'::regclass)"
        assert db.execute(scans).fetchone() == (1,)
