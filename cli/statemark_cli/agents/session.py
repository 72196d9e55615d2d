"""An agent's session in one project: its runs, and what the hooks remember of it."""

import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any

from statemark import Refused
from statemark.project.state_folder import make_state_folder
from statemark.project.writing import write_atomically

from ..service.ownership import mcp_owner, server_and_session
from ..service.settings import Settings
from .hook_event import HookEvent
from .transcript import received

_KEPT_SECONDS = 30 * 86_400
# From a hook up to its agent: a shell, and perhaps a launcher. An agent that was started
# in another's shell is further from that one.
_MOST_ANCESTORS = 3


class Session:
    def __init__(self, settings: Settings, event: HookEvent) -> None:
        self.settings, self.event = settings, event
        self.state_folder = settings.project.root / settings.project.state_dir
        name = sha256(ascii(event.session).encode()).hexdigest()[:32]
        self.file = self.state_folder / "sessions" / f"{name}.json"
        self.over_mcp: set[str] = set()  # among the runs that `runs` gave

    @cached_property
    def notes(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.file.read_bytes()))
        return {}

    def remember(self, **notes: object) -> bool:
        """False if they can't be saved."""
        if all(self.notes.get(key) == value for key, value in notes.items()):
            return True
        self.notes.update(notes)
        try:
            make_state_folder(self.state_folder)
            write_atomically({self.file: json.dumps(self.notes).encode()})
        except OSError:
            return False
        with suppress(OSError):
            for other in self.file.parent.iterdir():
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()
        return True

    def note_clear(self) -> None:
        """A hook in the user's own settings also runs where there is no project."""
        project = self.settings.project
        marks = (project.settings_file, project.state_dir, *project.workflow_dirs)
        if any((project.root / mark).exists() for mark in marks if mark):
            self.remember(is_cleared=True)

    def runs(self, statuses: Collection[str]) -> list[dict[str, Any]]:
        """Its own with one of these statuses, newest first."""
        runs, owners = [], {}
        with suppress(Refused):
            owners = self.settings.backend.owners(only_open=True)
        for run_id, owner in reversed(owners.items()):
            server, session = server_and_session(owner)
            if session not in (None, self.event.session) and not server:
                continue
            with suppress(Refused):  # one unreadable run must not hide the others
                run = self.settings.open(run_id)
                if run.status in statuses:
                    document = run.to_json()
                    if self._owns(document, server, session):
                        runs.append(document)
                        self.over_mcp.update(() if server is None else [run_id])
        return runs

    def _owns(
        self, run: dict[str, Any], server: str | None, session: str | None
    ) -> bool:
        if session and session == self.event.session:
            return True
        # Two windows can be given one ticket. It is then the last one's.
        if server and session and self._serves_another_process(server):
            return False
        was_given = any(each["ticket"] in self._received for each in run["open"])
        if server and (was_given or self._has_inherited(server)):
            # From here on, the session that the server began in is not held for it.
            with suppress(Refused):
                owner = mcp_owner(server, self.event.session)
                self.settings.backend.set_owner(run["run"], owner)
            return True
        return was_given or (server is not None and run["run"] in self._received)

    @cached_property
    def _received(self) -> set[str]:
        return received(self.event.fields.get("transcript_path"))

    def _has_inherited(self, server: str) -> bool:
        """Whether `/clear` began this session in the process that started that MCP server."""
        if not self.notes.get("is_cleared"):
            return False
        return self._parents.get(_pid_of(server)) in self._ancestors(os.getpid())

    def _serves_another_process(self, server: str) -> bool:
        """A launcher such as `uv run` may stand between a server and its client."""
        clients = self._ancestors(_pid_of(server))[:2]
        return bool(clients) and set(clients).isdisjoint(self._ancestors(os.getpid()))

    def _ancestors(self, pid: int) -> list[int]:
        found: list[int] = []
        while len(found) < _MOST_ANCESTORS and pid in self._parents:
            found.append(pid := self._parents[pid])
        return found

    @cached_property
    def _parents(self) -> dict[int, int]:
        from statemark.scripts.supervisor import living_parents

        return living_parents()


def _pid_of(server: str) -> int:
    return int(server.partition(".")[0])
