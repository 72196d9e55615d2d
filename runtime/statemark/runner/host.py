"""The outside world of a run: a project on this machine, and what it can be asked."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..engine.context import Options
from ..engine.effects import (
    Execute,
    HashSources,
    Link,
    ListTagged,
    Now,
    Query,
)
from ..errors import Refused
from ..model import headers
from ..project import files
from ..project.modules import Loader
from ..project.root import Project
from . import lookups
from .handlers import FetchFunction, ScriptFunction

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
        match query:
            case Now():
                return time.time()
            case Link(reference):
                return self.loader.link(reference)
            case ListTagged():
                return self.loader.tagged()
            case HashSources(names):
                try:
                    texts = [files.read_text(self.project.root, each) for each in names]
                except (OSError, Refused):
                    return []
                return headers.source_hashes(texts)
        return lookups.answer(self, query, own_files)

    def stand_in(self, effect: Execute) -> ScriptFunction | None:
        return self.scripts.get(f"{effect.workflow}:{effect.step}") or self.scripts.get(
            effect.step
        )
