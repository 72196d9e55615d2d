"""Where `statemark ui` says that it serves a project, so that `notify` can link to a stop."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..errors import Refused
from ..project.files import make_state_folder
from ..project.root import Project
from ..scripts.commands import call
from ..scripts.locks import is_locked
from .worker_locks import lock_if_free


def _file(project: Project) -> Path:
    """One page serves all of a repository's worktrees, so they share this file."""
    try:
        asked = ["git", "rev-parse", "--git-common-dir", "--show-prefix"]
        folder, prefix, *_ = call(asked, project.root, timeout=10).split("\n")
    except Refused:
        return project.root / project.state_dir / "page"
    return project.root / folder / f"statemark-page{quote(prefix, safe='')}"


@contextmanager
def announced(project: Project, address: str) -> Iterator[None]:
    """The address holds for as long as its file is locked. Of two pages, the first counts."""
    file = _file(project)
    if not file.parent.exists():
        make_state_folder(file.parent)
    with lock_if_free(file) as descriptor:
        if descriptor is not None:
            os.ftruncate(descriptor, 0)
            os.write(descriptor, address.encode())
        yield


def with_url(project: Project, notice: dict[str, Any]) -> str:
    """The notice as JSON, with its `root`, and the stop's `url` if a page is served."""
    file, root = _file(project), str(project.root)
    notice = notice | {"root": root}
    with suppress(OSError):
        if is_locked(file) and (address := file.read_text()):
            query = f"root={quote(os.fsencode(root))}"
            notice["url"] = f"{address}/stops/{notice['ticket']}?{query}"
    return json.dumps(notice)
