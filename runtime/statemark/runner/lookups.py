"""Answering the queries that look at files, records and patterns, in the project or in a worktree."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engine.effects import Link, Query
from ..engine.lookups import (
    CheckRepository,
    ComparePaths,
    FetchRecord,
    FindPath,
    HashPath,
    InWorktree,
    MakeRunDir,
    Match,
)
from ..errors import NeedsArun, Refused, Transient
from ..model.types import as_text
from ..model.values import plain
from ..project import loaders, paths
from ..project.files import is_inside, make_run_dir
from .handlers import FetchFunction, settle

if TYPE_CHECKING:
    from .host import Host

FETCH_SECONDS = 30


def answer(host: "Host", query: Query, own_files: Sequence[Path]) -> Any:
    project, root = host.project, host.project.root
    is_in_worktree = isinstance(query, InWorktree)
    if isinstance(query, InWorktree):
        root, query = Path(query.cwd), query.query
    match query:
        case Link(reference):
            # In a worktree, a path names that worktree's file. A name is still the project's.
            file = root / reference.removeprefix("@/")
            is_own = os.path.isfile(file) and is_inside(root, file)
            own = is_own and loaders.compiler_for(replace(project, root=root))
            return (own or host.loader).link(reference)
        case FindPath(path):
            return paths.find_path(root, path, project.state_dir)
        case ComparePaths(path, folder):
            return paths.compare_paths(root, path, folder)
        case HashPath(path):
            return paths.hash_path(root / path, (root / project.state_dir, *own_files))
        case MakeRunDir(path):
            try:
                return make_run_dir(Path(path))
            except OSError as error:
                message = f"Can't make the run's folder: {error}."
                raise Refused("system", message) from None
        case FetchRecord(name):
            return _fetch(query, host.fetches.get(name), root, is_in_worktree)
        case CheckRepository():
            return _check_repository(root)
        case Match(pattern, text):
            from . import patterns  # it loads `subprocess`

            return patterns.matches(pattern, text)
    raise TypeError(f"{query!r} is no query.")


def _check_repository(root: Path) -> None:
    from ..scripts import git_worktrees  # it loads `subprocess`

    try:
        git_worktrees.check_repository(root)
    except git_worktrees.GitError as error:
        raise Refused("no-git", f"No git worktree can be made: {error}") from None


def _fetch(
    query: FetchRecord, function: FetchFunction | None, root: Path, is_in_worktree: bool
) -> str:
    try:
        if function is not None:
            return as_text(plain(settle(function(query.id))))
        from ..scripts import commands  # it loads `subprocess`

        unset: Sequence[str] = ()
        if is_in_worktree:  # a minimal copy of the runtime may lack this module
            from ..scripts.git_worktrees import LOCAL_VARIABLES

            unset = LOCAL_VARIABLES
        argv = [*query.command, query.id]
        return commands.call(argv, root, FETCH_SECONDS, unset=unset)
    except NeedsArun:
        raise
    except (Refused, LookupError, Transient) as error:
        message = f"the record {query.id[:80]!r} can't be fetched: {error}"
        raise Refused("bad-value", message) from None
