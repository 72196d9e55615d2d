"""Runs that outlive their process. SQLite is loaded only once a store is used."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..engine.state import Event
from ..errors import Refused
from ..project.root import find_project

if TYPE_CHECKING:
    from .database import RunRow


class Store:
    """`path` is the state folder or the database in it; by default the project's.

    One store may be shared by threads. Its file is made when the first run starts.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        from ..project.files import url_scheme
        from .database import Database

        if path is None:
            project = find_project()
            path = project.root / project.state_dir
        elif scheme := url_scheme(os.fspath(path)):  # the rest may hold a password
            raise Refused(
                "bad-store",
                f"A store is a local folder or SQLite file, not a URL ({scheme}://…)."
                " To share runs between machines, use Temporal: see docs/temporal.md.",
            )
        self.database = Database(Path(path).absolute())
        self.path = self.database.path

    def runs(self, *, only_open: bool = False) -> "list[RunRow]":
        return self.database.runs(only_open=only_open)

    def due(self) -> "list[RunRow]":
        """The runs whose sleep or deadline is over, soonest first. `resume` moves each on."""
        return self.database.due(time.time())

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
