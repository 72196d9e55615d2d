"""Runs that outlive their process, kept in one SQLite file.

`Store` is the public face. `runner` is the back end of one run, and commits each change to
`database`, which only ever appends. `connection` and `schema` open and upgrade the file.
`runs` starts and opens runs, `search` lists them and `cleanup` deletes them.

They need POSIX, so they load only once a store is used.
"""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..engine.state import Event
from ..errors import Refused
from ..lazy import defer
from ..model.workflow import Status
from ..project.files import url_scheme
from ..project.root import find_project

if TYPE_CHECKING:
    from datetime import datetime, timedelta

    from .database import RunRow
    from .search import Found

defer(globals(), "notifications")


class Store:
    """A project's runs. `path` is the state folder or the database in it; by default the project's.

    One store may be shared by threads. Its file is made when the first run starts.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        from .database import Database

        if path is None:
            project = find_project()
            path = project.root / project.state_dir
        elif scheme := url_scheme(os.fspath(path)):  # the rest may hold a password
            raise Refused(
                "bad-store",
                f"A store is a local folder or SQLite file, not a URL ({scheme}://…)."
                " To share runs between machines, use Temporal: see docs/reference/temporal.md.",
            )
        self.database = Database(Path(path).absolute())
        self.path = self.database.path

    def runs(self, *, only_open: bool = False) -> "list[RunRow]":
        return self.database.runs(only_open=only_open)

    def find(
        self,
        *,
        status: Status | None = None,
        workflow: str | None = None,
        step: str | None = None,
        key: str | None = None,
        since: "timedelta | datetime | None" = None,
        limit: int | None = 50,
    ) -> "list[Found]":
        """The runs that match all that is given, newest first. `since` is about their last change."""
        from .search import find

        return find(self.database, status, workflow, step, key, since, limit)

    def delete(
        self, *runs: str, dry_run: bool = False, force: bool = False
    ) -> list[str]:
        """Remove these ended runs for good. If one is refused, none goes.

        It takes `force` to remove a run whose folder has git work that is saved nowhere else.
        """
        from .cleanup import delete

        return delete(self.database, runs, dry_run, force)

    def prune(
        self, *, older_than: "timedelta", dry_run: bool = False, force: bool = False
    ) -> list[str]:
        """Remove the runs that ended that long ago and that `delete` would not refuse. Gives their ids."""
        from .cleanup import prune

        moment = time.time() - older_than.total_seconds()
        return prune(self.database, moment, dry_run, force)

    def due(self) -> "list[RunRow]":
        """The runs that can move without an agent or a person. `resume` moves each on."""
        from .search import due

        return list(due(self.database, time.time()))

    def row(self, run: str) -> "RunRow":
        return self.database.row(run)

    def history(self, run: str) -> list[Event]:
        return self.database.history(run)

    def set_owner(self, run: str, owner: str | None) -> None:
        self.database.set_owner(run, owner)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
