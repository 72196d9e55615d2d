"""The store's tables, and the numbered steps that bring an older store up to date."""

import sqlite3
from collections.abc import Sequence

APPLICATION_ID = 0x53544D4B  # "STMK"

# The statements that lead to format 1, then to format 2, and so on. A new store takes
# them all. Never change an entry that has been released: add one.
MIGRATIONS: Sequence[Sequence[str]] = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY, workflow TEXT NOT NULL, root TEXT NOT NULL,
            started REAL NOT NULL, is_open INTEGER NOT NULL, owner TEXT
        )""",
        "CREATE INDEX open_runs ON runs (id) WHERE is_open",
        """CREATE TABLE commits (
            run INTEGER, revision INTEGER, at REAL NOT NULL, state TEXT NOT NULL,
            events TEXT NOT NULL, PRIMARY KEY (run, revision)
        ) WITHOUT ROWID""",
        """CREATE TABLE remarks (
            run INTEGER NOT NULL, revision INTEGER NOT NULL, at REAL NOT NULL,
            event TEXT NOT NULL
        )""",
        "CREATE INDEX remarks_of_run ON remarks (run)",
        """CREATE TABLE blobs (
            key TEXT, part INTEGER, text TEXT NOT NULL, PRIMARY KEY (key, part)
        )""",
        """CREATE TABLE bytecode (
            key TEXT, python TEXT, code BLOB NOT NULL, PRIMARY KEY (key, python)
        )""",
    ),
    # The same tables. A state may hold what a reader of format 1 would get wrong.
    (),
    (
        "ALTER TABLE runs ADD wake_at REAL",
        "CREATE INDEX due_runs ON runs (wake_at) WHERE wake_at IS NOT NULL",
        "ALTER TABLE runs ADD key TEXT",
        "CREATE UNIQUE INDEX keyed_runs ON runs (key, workflow) WHERE key IS NOT NULL",
        "ALTER TABLE runs ADD status TEXT",
        """UPDATE runs SET status = (
            SELECT CASE
                WHEN NOT json_valid(state) THEN 'running'
                WHEN json_extract(state, '$.parked') THEN 'parked'
                ELSE coalesce(json_extract(state, '$.status'), 'running')
            END FROM commits WHERE run = runs.id ORDER BY revision DESC LIMIT 1
        )""",
        "CREATE INDEX runs_by_status ON runs (status)",
        "CREATE TABLE cleaned (run INTEGER PRIMARY KEY, folder TEXT)",
    ),
    (
        """CREATE TABLE outbox (
            run INTEGER, ticket INTEGER, payload TEXT NOT NULL,
            failures INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (run, ticket)
        )""",
        # Too early a time does no harm, as a run's state has the last word on what is due.
        """UPDATE runs SET wake_at = 0 WHERE is_open AND status != 'parked' AND (
            status = 'running' OR (
                SELECT json_valid(state) AND instr(state, '"branches":')
                FROM commits WHERE run = runs.id ORDER BY revision DESC LIMIT 1
            )
        )""",
        # Since when some cursor has waited for a person. Here too the state has the last word.
        "ALTER TABLE runs ADD stopped REAL",
        "CREATE INDEX stopped_runs ON runs (stopped) WHERE stopped IS NOT NULL",
        """UPDATE runs SET stopped = started
            WHERE status = 'needs_person' OR (is_open AND wake_at = 0)""",
    ),
)
FORMAT = len(MIGRATIONS)


def upgrade(connection: sqlite3.Connection) -> None:
    """Take each step that the store lacks, in a transaction of its own."""
    for number, statements in enumerate(MIGRATIONS, start=1):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            # Asked under the lock, as another process may be upgrading it too.
            if connection.execute("PRAGMA user_version").fetchone()[0] < number:
                for statement in statements:
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {number}")
