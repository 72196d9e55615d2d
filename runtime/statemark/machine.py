"""The base of every generated class."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic

from . import modules
from .driver import Driver
from .engine import core
from .engine.effects import Linked, Listed
from .engine.state import State
from .errors import Refused, did_you_mean
from .heap import Heap, text_key
from .host import FetchFunction, Host, ScriptFunction
from .loading import DefaultLoader, Loader, link_with
from .parts import Call, Gate, RunScript, Step, Workflow
from .project import Project, find_project, project_at
from .run import Handlers, Run, StepId
from .store import Store
from .stored import StoredDriver

Root = str | os.PathLike[str]


class Machine(Generic[StepId, Handlers]):
    """A compiled workflow. An instance starts any number of runs.

    `scripts` and `fetches` put functions in the place of commands. `loader` finds callees
    and `workflow` values; by default they come from the folder that holds the module.
    """

    workflow: ClassVar[Workflow]
    _module_file: ClassVar[str | None]
    _module_text: ClassVar[str]

    def __init_subclass__(cls, interface: int | None = None) -> None:
        super().__init_subclass__()
        if interface is None:
            return  # an application's subclass of a generated class
        if interface > modules.INTERFACE:
            raise Refused(
                "runtime-too-old",
                f"{cls.__name__} needs interface {interface} of the statemark runtime,"
                f" and this one has {modules.INTERFACE}. Upgrade statemark.",
            )
        members = vars(cls)
        cls.workflow.steps = {
            each.id: each for each in members.values() if isinstance(each, Step)
        }
        cls._module_file = members["start"].__globals__.get("__file__")
        if cls._module_file:
            # Read now: the file may be compiled anew while this class is still in use.
            cls._module_text = Path(cls._module_file).read_text(encoding="utf-8")
            modules.remember(text_key(cls._module_text), cls.workflow)

    def __init__(
        self,
        *,
        scripts: Mapping[str, ScriptFunction] | None = None,
        fetches: Mapping[str, FetchFunction] | None = None,
        loader: Loader | None = None,
    ) -> None:
        self._scripts, self._fetches, self._loader = scripts, fetches, loader
        self._hosts: dict[Root | None, Host] = {}
        self._check_stand_ins()

    def _check_stand_ins(self) -> None:
        """What can be told with no project. The host checks the other keys."""
        name, steps = self.workflow.name, self.workflow.steps.values()
        known = [step.id for step in steps if isinstance(step, RunScript | Gate)]
        has_callees = any(isinstance(step, Call) for step in steps)
        for key, function in (self._scripts or {}).items():
            if not callable(function):
                raise TypeError(
                    f"`scripts` takes functions, and `{key}` is {function!r:.80}."
                )
            owner, _, step = key.rpartition(":")
            is_own = owner == name if owner else not has_callees
            if is_own and step not in known:
                raise Refused(
                    "unknown-step",
                    f"`{name}` has no script `{step}`.{did_you_mean(step, known)}",
                )

    @classmethod
    def restore(
        cls, snapshot: Mapping[str, Any], *, root: Root | None = None, **options: Any
    ) -> Run[StepId, Handlers]:
        """The run that `Run.snapshot` saved. `options` are those of the constructor."""
        from .snapshot import restore

        return Run(restore(cls(**options)._host(root), cls.workflow.name, snapshot))

    @classmethod
    def open(
        cls, store: Store, run: str, *, root: Root | None = None, **options: Any
    ) -> Run[StepId, Handlers]:
        """A run in a store, whoever began it. `options` are those of the constructor."""
        row = store.row(run)
        if row.workflow != cls.workflow.name:
            raise Refused(
                "misfit",
                f"{run} is a run of `{row.workflow}`, not of `{cls.workflow.name}`.",
            )
        return Run(StoredDriver(cls(**options)._host(root or row.root), store, run))

    def _start(
        self, store: Store | None, root: Root | None, inputs: dict[str, Any]
    ) -> Run[StepId, Handlers]:
        """An input that was left as `...` takes its default."""
        host, name = self._host(root), self.workflow.name
        inputs = {key: value for key, value in inputs.items() if value is not ...}
        if store is None:
            driver = Driver(host, State(), Heap())
            driver.act(core.begin, name, inputs)
        else:
            driver = StoredDriver.start(host, store, name, inputs)
        driver.act(core.advance)
        return Run(driver)

    async def _astart(
        self, store: Store | None, root: Root | None, inputs: dict[str, Any]
    ) -> Run[StepId, Handlers]:
        from .concurrency import in_own_thread

        return await in_own_thread(lambda: self._start(store, root, inputs))

    def _host(self, root: Root | None) -> Host:
        if root not in self._hosts:
            if self._module_file is None:
                raise Refused(
                    "no-file",
                    "Import the module from its file: a run keeps that file's text.",
                )
            file = Path(self._module_file).absolute()
            folder = file.parents[
                self.workflow.name.count("/") + (file.name == "__init__.py")
            ]
            project = (
                find_project(folder, folder.parent)
                if root is None
                else project_at(Path(root))
            )
            loader = _OwnFirst(folder, project, self, self._loader)
            host = Host(project, loader, self._scripts, self._fetches)
            host.require_known_scripts(self.workflow.name)
            self._hosts[root] = host
        return self._hosts[root]


class _OwnFirst(DefaultLoader):
    """Gives the machine as it was imported, and other workflows from its folder."""

    def __init__(
        self,
        folder: Path,
        project: Project,
        machine: Machine[Any, Any],
        other: Loader | None,
    ) -> None:
        super().__init__(folder, project)
        self._name, self._text, self._other = (
            machine.workflow.name,
            machine._module_text,
            other,
        )

    def by_name(self, name: str) -> str | None:
        return self._text if name == self._name else super().by_name(name)

    def link(self, reference: str) -> Linked:
        if self._other is None:
            return super().link(reference)
        other = self._other
        if reference == self._name:
            return link_with(self._text, lambda name: other.link(name)["modules"][name])
        return other.link(reference)

    def listing(self) -> list[Listed]:
        own = super().listing()
        return (
            own + getattr(self._other, "listing", self._other.tagged)()
            if self._other
            else own
        )

    def tagged(self) -> list[Listed]:
        return self._other.tagged() if self._other else super().tagged()
