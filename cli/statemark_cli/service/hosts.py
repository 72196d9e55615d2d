"""The outside world of a run that a command moves."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from statemark.engine.effects import Linked, Listed
from statemark.model.headers import warnings_in
from statemark.project.root import Project
from statemark.runner.host import Host, Listener

from ..output.terminal import tell

Warn = Callable[[str], None]


def host_for(project: Project, folder: str, warn: Warn | None = None) -> Host:
    """`folder` is the current one, from the project's root.

    `warn` is given the warnings of each workflow that is linked, and of its callees.
    """
    loader = _LazyLoader(project, folder, warn)
    return Host(project, loader, tell=tell, on_event=_spans())


def _spans() -> Listener | None:
    if os.environ.get("OTEL_TRACES_EXPORTER", "none") != "none":
        with suppress(ImportError):  # the variable may be meant for other programs
            from statemark_otel import Spans

            return Spans()
    return None


class _LazyLoader:
    """Most commands link no workflow, and so need not import the compiler at all."""

    def __init__(self, project: Project, folder: str, warn: Warn | None) -> None:
        self.project, self.folder, self.warn = project, folder, warn

    def _loader(self) -> Any:
        from statemark_compiler.loader import ProjectLoader

        return ProjectLoader(self.project, self.folder)

    def link(self, reference: str) -> Linked:
        linked: Linked = self._loader().link(reference)
        # The settings may allow more than they did when the module was compiled.
        allowed = [f" warning[{code}]: " for code in self.project.allow]
        for text in linked["modules"].values():
            for warning in warnings_in(text):
                if self.warn and not any(each in warning for each in allowed):
                    self.warn(warning)
        return linked

    def tagged(self) -> list[Listed]:
        return list(self._loader().tagged())

    def listing(self) -> list[Listed]:
        return list(self._loader().listing())
