"""The base of every generated class."""

import os
import re
from collections.abc import Collection, Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from types import MethodType
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from .engine.commands import Advance, Start
from .engine.effects import Linked, Listed
from .engine.heap import Heap, text_key
from .engine.state import State
from .errors import Refused
from .model.types import NO_DEFAULT
from .model.workflow import Step, Workflow
from .project import loaders, modules
from .project.modules import Loader
from .project.root import Project, find_project, project_at
from .run import Handlers, Run, StepId, in_thread
from .runner import snapshot as snapshots
from .runner import stand_ins
from .runner.handlers import FetchFunction, ScriptFunction
from .runner.host import Host, Listener
from .runner.local import Runner

if TYPE_CHECKING:
    from builtins import classmethod as _on_class_or_instance
    from importlib.resources.abc import Traversable

    from .store import Store
else:

    class _on_class_or_instance(classmethod):
        def __get__(self, instance, owner):
            return MethodType(self.__func__, owner if instance is None else instance)


Root = str | os.PathLike[str]
# In a generated signature: take the default that the workflow declares.
DEFAULT = NO_DEFAULT


class Machine(Generic[StepId, Handlers]):
    """A compiled workflow. An instance starts any number of runs.

    `scripts` and `fetches` put functions in the place of commands. `loader` finds callees
    and `workflow` values; by default they come from the folder that holds the module.
    `on_event` is given each event of a run once it is saved.
    """

    workflow: ClassVar[Workflow]
    _module_file: ClassVar[str | None]
    _module_text: ClassVar[str]
    _archive: ClassVar[str | None]  # the zip that it was imported from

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
        module = members["start"].__globals__
        cls._archive = getattr(module.get("__loader__"), "archive", None)
        # Python takes a zip's bytecode before the source that lies beside it.
        path = re.sub(r"\.pyc$", ".py", module.get("__file__") or "")
        file = cls._on_disk_or_in_zip(Path(path))
        cls._module_file = path if file.is_file() else None
        if cls._module_file:
            # Read now: the file may be compiled anew while this class is still in use.
            cls._module_text = file.read_text(encoding="utf-8")
            modules.remember(text_key(cls._module_text), cls.workflow)

    @classmethod
    def _on_disk_or_in_zip(cls, path: Path) -> "Traversable":
        if cls._archive is None:
            return path
        import zipfile

        inside = Path(os.path.relpath(path, cls._archive)).parts
        return zipfile.Path(cls._archive).joinpath(*inside)

    def __init__(
        self,
        *,
        scripts: Mapping[str, ScriptFunction] | None = None,
        fetches: Mapping[str, FetchFunction] | None = None,
        loader: Loader | None = None,
        on_event: Listener | None = None,
    ) -> None:
        self._scripts, self._fetches, self._loader = scripts, fetches, loader
        self._on_event = on_event
        self._hosts: dict[Root | None, Host] = {}
        if scripts:
            stand_ins.check_keys(self.workflow, scripts)

    @_on_class_or_instance
    def restore(
        cls, snapshot: Mapping[str, Any], *, root: Root | None = None, **options: Any
    ) -> Run[StepId, Handlers]:
        """The run that `Run.snapshot` saved. `options` are those of the constructor."""
        host = _configured(cls, options)._host(root)
        return Run(snapshots.restore(host, cls.workflow.name, snapshot))

    @_on_class_or_instance
    def open(
        cls, store: "Store", run: str, *, root: Root | None = None, **options: Any
    ) -> Run[StepId, Handlers]:
        """A run in a store, whoever began it. `options` are those of the constructor."""
        from .store import runs

        def host_at(kept_root: str | None, without: Collection[str]) -> Host:
            machine: Machine[Any, Any] = _configured(cls, options, without)
            return machine._host(root or kept_root)

        name, scripts = cls.workflow.name, _scripts_of(cls, options)
        return Run(runs.open_run(store.database, run, name, host_at, scripts))

    def _start(
        self,
        store: "Store | None",
        root: Root | None,
        inputs: dict[str, Any],
        key: str | None = None,
    ) -> Run[StepId, Handlers]:
        """An input that was left as `...` takes its default."""
        host, name = self._host(root), self.workflow.name
        inputs = {key: value for key, value in inputs.items() if value is not ...}
        if store is not None:
            from .store import runs

            return Run(
                runs.launch(runs.create(host, store.database, name, inputs, key))
            )
        if key is not None:
            message = (
                "A key is looked up in a store, and this run has none. Pass `store=`."
            )
            raise Refused("usage", message)
        runner = Runner(host, State(), Heap())
        runner.submit(Start(name, inputs))
        runner.submit(Advance())
        return Run(runner)

    async def _astart(self, *given: Any) -> Run[StepId, Handlers]:
        return await in_thread(self._start, *given)

    def _host(self, root: Root | None) -> Host:
        if root in self._hosts:
            return self._hosts[root]
        if self._module_file is None:
            message = "Import the module from its .py file: a run keeps that text."
            raise Refused("no-file", message)
        file, name = Path(self._module_file).absolute(), self.workflow.name
        folder = file.parents[name.count("/") + (file.name == "__init__.py")]
        beside = Path(self._archive or folder).absolute().parent
        project = (
            find_project(folder, beside) if root is None else project_at(Path(root))
        )
        loader = _OwnFirst(self, self._on_disk_or_in_zip(folder), project)
        host = Host(project, loader, self._scripts, self._fetches, None, self._on_event)
        if self._scripts:
            stand_ins.require_known_scripts(host, name)
        return self._hosts.setdefault(root, host)


def _scripts_of(machine: Any, options: Mapping[str, Any]) -> dict[str, ScriptFunction]:
    """An instance's own, but for the steps that `options` give another function."""
    given = options.get("scripts") or {}
    own = getattr(machine, "_scripts", None) or {}
    kept = {
        key: each for key, each in own.items() if key.rpartition(":")[2] not in given
    }
    return {**kept, **given}


def _configured(
    machine: Any, options: Mapping[str, Any], without: Collection[str] = ()
) -> Any:
    """A class or an instance with these options, less the `scripts` in `without`. `machine` stays as it is."""
    scripts = _scripts_of(machine, options)
    scripts = {key: each for key, each in scripts.items() if key not in without}
    if isinstance(machine, type):
        return machine(**{**options, "scripts": scripts} if without else options)
    if not options and not without:
        return machine
    merged = {
        "scripts": scripts,
        "fetches": {**(machine._fetches or {}), **(options.get("fetches") or {})},
        "loader": options.get("loader") or machine._loader,
        "on_event": options.get("on_event") or machine._on_event,
    }
    if options.keys() - merged.keys():  # only a subclass's constructor can take these
        own = {key: each for key, each in merged.items() if each}
        return type(machine)(**{**options, **own})
    # A copy, since a subclass's constructor may need arguments that we don't have.
    other = copy(machine)
    vars(other).update({f"_{key}": each for key, each in merged.items()}, _hosts={})
    if scripts:
        stand_ins.check_keys(other.workflow, scripts)
    return other


class _OwnFirst:
    """Gives the machine as it was imported, and other workflows from its loader or folder."""

    def __init__(
        self, machine: Machine[Any, Any], folder: "Traversable", project: Project
    ) -> None:
        self.name, self.text = machine.workflow.name, machine._module_text
        self.given, self.folder, self.project = machine._loader, folder, project

    @cached_property
    def beside(self) -> "loaders.DefaultLoader":
        return loaders.DefaultLoader(self.folder, self.project, {self.name: self.text})

    def link(self, reference: str) -> Linked:
        if reference == self.name:
            return modules.link_with(self.text, self._callee)
        return (self.given or self.beside).link(reference)

    def _callee(self, name: str) -> str:
        return (self.given or self.beside).link(name)["modules"][name]

    def listing(self) -> list[Listed]:
        more = getattr(self.given, "listing", self.given.tagged)() if self.given else []
        return self.beside.listing() + more

    def tagged(self) -> list[Listed]:
        return (self.given or self.beside).tagged()
