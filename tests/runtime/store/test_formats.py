"""Stored fields have names of their own, and a store is upgraded step by step."""

import sqlite3
from contextlib import closing
from dataclasses import asdict, fields

import pytest
from kit import END, action, workflow
from statemark import Refused, Store
from statemark.engine.state import Cursor, State
from statemark.store import schema


@pytest.fixture
def database(project):
    project.add("w", workflow(action("Work", "end"), END))
    project.json("start", "w")
    path = project.root / ".statemark/runs.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


def version(database):
    return database.execute("PRAGMA user_version").fetchone()[0]


def test_every_field_is_stored_and_comes_back():
    state = State()
    for part in (state, state.cursor):
        for number, each in enumerate(fields(part), start=2):
            if each.name != "cursor":
                setattr(part, each.name, number)
    state.tickets = 99
    back = State.from_json(state.to_json())
    assert len(state.to_json()) == len(fields(State)) + len(fields(Cursor)) - 1
    assert asdict(back) == asdict(state)


def test_a_field_from_the_future_is_no_damage(project, database):
    database.execute("UPDATE commits SET state = json_set(state, '$.forks', 1)")
    error = project.json("status", "r1", code=1)["error"]
    assert error["code"] == "store-too-new" and "`forks`" in error["message"]
    machine = project.module("w").W
    snapshot = machine().start().snapshot()
    snapshot["state"]["forks"] = 1
    with pytest.raises(Refused, match="newer statemark"):
        machine.restore(snapshot)


@pytest.mark.parametrize("older", range(1, schema.FORMAT))
def test_an_older_store_is_upgraded_when_it_is_opened(tmp_path, monkeypatch, older):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        with monkeypatch.context() as patch:
            patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:older])
            schema.upgrade(database)
        assert version(database) == older
        assert Store(tmp_path).due() == []
        assert version(database) == schema.FORMAT


def test_a_migration_that_fails_leaves_the_last_whole_format(database, monkeypatch):
    good, bad = ["CREATE TABLE a (x)"], ["CREATE TABLE b (x)", "NONSENSE"]
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, good, bad])
    with pytest.raises(sqlite3.OperationalError):
        schema.upgrade(database)
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_schema")}
    assert (version(database), tables & {"a", "b"}) == (schema.FORMAT + 1, {"a"})


def test_a_run_that_was_left_running_in_format_3_is_due(project, database):
    project.json("start", "w")
    database.executescript("""
        DELETE FROM commits WHERE run = 2 AND revision > 1;
        UPDATE runs SET status = 'running' WHERE id = 2;
        DROP TABLE outbox;
        DROP INDEX stopped_runs;
        ALTER TABLE runs DROP stopped;
        PRAGMA user_version = 3;
    """)
    assert [row.id for row in Store(project.root / ".statemark").due()] == ["r2"]


def test_the_log_is_copied_only_while_no_writer_can_reset_it(project, database):
    store, locked = Store(project.root / ".statemark").database, []

    def try_to_write(sql):
        if "wal_checkpoint" in sql:
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                database.execute("BEGIN IMMEDIATE")
            locked.append(sql)

    database.execute("PRAGMA busy_timeout = 0")
    assert store.query("PRAGMA wal_autocheckpoint") == [(0,)]
    store._connection.set_trace_callback(try_to_write)
    for number in range(12):
        store.set_owner("r1", f"{number:x}" * (1 << 20))
    assert 2 <= len(locked) <= 4
    assert (project.root / ".statemark/runs.db-wal").stat().st_size < 6 << 20


def test_many_small_commits_keep_the_log_short(project):
    project.add("ring", workflow(action("Work", "work", "end"), END))
    run = (
        project.module("ring").MACHINE().start(store=Store(project.root / ".statemark"))
    )
    for _ in range(1500):
        run.next("work")
    assert (project.root / ".statemark/runs.db-wal").stat().st_size < 5 << 20
