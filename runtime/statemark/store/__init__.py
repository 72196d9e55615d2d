"""Runs that outlive their process. SQLite is loaded only once a store is used."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..engine.state import Event
from ..project.root import find_project

if TYPE_CHECKING:
    from .database import RunRow


class Store:
    """`path` is the state folder or the database in it; by default the project's.

    One store may be shared by threads. Its file is made when the first run starts.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        from .database import Database

        if path is None:
            project = find_project()
            path = project.root / project.state_dir
        self.database = Database(Path(path).absolute())
        self.path = self.database.path

    def runs(self, *, only_open: bool = False) -> "list[RunRow]":
        return self.database.runs(only_open=only_open)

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
