"""Answering the engine's questions about files, records and patterns."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..engine.effects import Query
from ..engine.queries import (
    ComparePaths,
    FetchRecord,
    FindPath,
    HashPath,
    MakeRunDir,
    Match,
    Now,
)
from ..errors import NeedsArun, Refused, Transient
from ..model.describing import as_text
from ..project.paths import compare_paths, find_path, hash_path
from ..project.root import Project
from ..project.state_folder import make_run_dir
from .answers import FetchFunction
from .functions import settle
from .limits import matches

FETCH_SECONDS = 30


def look(
    query: Query,
    project: Project,
    fetches: Mapping[str, FetchFunction],
    own_files: Sequence[Path],
) -> Any:
    root = project.root
    match query:
        case Now():
            return time.time()
        case FindPath(path):
            return find_path(root, path)
        case ComparePaths(path, folder):
            return compare_paths(root, path, folder)
        case HashPath(path):
            return hash_path(root / path, (root / project.state_dir, *own_files))
        case MakeRunDir(path):
            try:
                return make_run_dir(Path(path))
            except OSError as error:
                raise Refused(
                    "system", f"Can't make the run's folder: {error}."
                ) from None
        case FetchRecord(name):
            return _fetch(query, fetches.get(name), root)
        case Match(pattern, text):
            return matches(pattern, text)
    raise TypeError(f"{query!r} is no query.")


def _fetch(query: FetchRecord, function: FetchFunction | None, root: Path) -> str:
    if function is None:
        from ..scripts.commands import call
    else:
        from ..model.objects import plain
    try:
        if function is not None:
            return as_text(plain(settle(function(query.id))))
        return call([*query.command, query.id], root, FETCH_SECONDS)
    except NeedsArun:
        raise
    except (Refused, LookupError, Transient) as error:
        message = f"the record {query.id[:80]!r} can't be fetched: {error}"
        raise Refused("bad-value", message) from None
