"""The outside world of a run: a project on this machine, and what it can be asked."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..engine.context import Options
from ..engine.effects import (
    CheckRepository,
    ComparePaths,
    Execute,
    FetchRecord,
    FindPath,
    HashPath,
    HashSources,
    InWorktree,
    Link,
    ListTagged,
    MakeRunDir,
    Match,
    Now,
    Query,
)
from ..errors import NeedsArun, Refused, Transient
from ..model.headers import source_hashes
from ..model.types import as_text
from ..model.values import plain
from ..project import paths
from ..project.files import is_inside, read_text
from ..project.loaders import compiler_for
from ..project.modules import Loader
from ..project.root import Project, make_run_dir
from .handlers import FetchFunction, ScriptFunction, settle

FETCH_SECONDS = 30
Listener = Callable[[Any], object]


class Host:
    """`scripts` are keyed by `step` or `workflow:step`, and `fetches` by a value's name."""

    def __init__(
        self,
        project: Project,
        loader: Loader,
        scripts: Mapping[str, ScriptFunction] | None = None,
        fetches: Mapping[str, FetchFunction] | None = None,
        tell: Callable[[str], None] | None = None,
        on_event: Listener | None = None,
    ) -> None:
        self.project = project
        self.loader = loader
        self.scripts = scripts or {}
        self.fetches = fetches or {}
        # It is given a line for each thing that would otherwise go unseen.
        self.tell = tell
        self.on_event = on_event
        self._is_logged: Callable[[], bool] | None = None

    def is_watched(self) -> bool:
        """Nobody can have asked for log records without importing `logging`."""
        if self._is_logged is None and (logging := sys.modules.get("logging")):
            logger = logging.getLogger("statemark")  # once, as this takes a lock
            self._is_logged = lambda: logger.isEnabledFor(logging.INFO)
        return bool(self.on_event or (self._is_logged and self._is_logged()))

    def options(self, run: str = "") -> Options:
        project = self.project
        limits = project.max_shown, project.max_automatic_steps
        return Options(run, str(project.root), *limits, state_dir=project.state_dir)

    def answer(self, query: Query, own_files: Sequence[Path] = ()) -> Any:
        root = self.project.root
        if isinstance(query, InWorktree):
            root, query = Path(query.cwd), query.query
        match query:
            case Now():
                return time.time()
            case Link(reference):
                return self._loader_for(root, reference).link(reference)
            case ListTagged():
                return self.loader.tagged()
            case FindPath(path):
                return paths.find_path(root, path, self.project.state_dir)
            case ComparePaths(path, folder):
                return paths.compare_paths(root, path, folder)
            case HashPath(path):
                skipped = root / self.project.state_dir, *own_files
                return paths.hash_path(root / path, skipped)
            case HashSources(files):
                try:
                    return source_hashes([read_text(root, name) for name in files])
                except (OSError, Refused):
                    return []
            case MakeRunDir(path):
                try:
                    return make_run_dir(Path(path))
                except OSError as error:
                    message = f"Can't make the run's folder: {error}."
                    raise Refused("system", message) from None
            case FetchRecord(name):
                return _fetch(query, self.fetches.get(name), root)
            case CheckRepository():
                return _check_repository(root)
            case Match(pattern, text):
                from .patterns import matches  # it loads `subprocess`

                return matches(pattern, text)
        raise TypeError(f"{query!r} is no query.")

    def _loader_for(self, root: Path, reference: str) -> Loader:
        """In a worktree, a path names that worktree's file. A name is still the project's."""
        file = root / reference.removeprefix("@/")
        if root != self.project.root and os.path.isfile(file) and is_inside(root, file):
            return compiler_for(replace(self.project, root=root)) or self.loader
        return self.loader

    def stand_in(self, effect: Execute) -> ScriptFunction | None:
        return self.scripts.get(f"{effect.workflow}:{effect.step}") or self.scripts.get(
            effect.step
        )


def _check_repository(root: Path) -> None:
    from ..scripts import git_worktrees  # it loads `subprocess`

    try:
        git_worktrees.check_repository(root)
    except git_worktrees.GitError as error:
        raise Refused("no-git", f"No git worktree can be made: {error}") from None


def _fetch(query: FetchRecord, function: FetchFunction | None, root: Path) -> str:
    if function is None:
        from ..scripts.commands import call
    try:
        if function is not None:
            return as_text(plain(settle(function(query.id))))
        return call([*query.command, query.id], root, FETCH_SECONDS)
    except NeedsArun:
        raise
    except (Refused, LookupError, Transient) as error:
        message = f"the record {query.id[:80]!r} can't be fetched: {error}"
        raise Refused("bad-value", message) from None
