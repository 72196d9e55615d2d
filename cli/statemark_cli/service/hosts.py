"""The outside world of a run that a command moves."""

import os
from contextlib import suppress
from typing import Any

from statemark.driving.host import Host, Listener
from statemark.engine.effects import Linked, Listed
from statemark.project.root import Project

from ..output.terminal import tell


def host_for(project: Project, folder: str) -> Host:
    """`folder` is the current one, from the project's root."""
    return Host(project, _LazyLoader(project, folder), tell=tell, on_event=_spans())


def _spans() -> Listener | None:
    if os.environ.get("OTEL_TRACES_EXPORTER", "none") != "none":
        with suppress(ImportError):  # the variable may be meant for other programs
            from statemark_otel import Spans

            return Spans()
    return None


class _LazyLoader:
    """Most commands link no workflow, and so need not import the compiler at all."""

    def __init__(self, project: Project, folder: str) -> None:
        self.project, self.folder = project, folder

    def _loader(self) -> Any:
        from statemark_compiler.loader import ProjectLoader

        return ProjectLoader(self.project, self.folder)

    def link(self, reference: str) -> Linked:
        linked: Linked = self._loader().link(reference)
        return linked

    def tagged(self) -> list[Listed]:
        return list(self._loader().tagged())

    def listing(self) -> list[Listed]:
        return list(self._loader().listing())
