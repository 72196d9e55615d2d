"""The outside world of a run: a project on this machine, and what it can be asked."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .engine.context import Options
from .engine.effects import (
    ComparePaths,
    Execute,
    FetchRecord,
    FindPath,
    HashPath,
    Link,
    ListTagged,
    Match,
    Query,
    Result,
)
from .errors import NeedsArun, Refused, Transient, did_you_mean
from .files import is_inside
from .handlers import Reply, settle
from .loading import Loader
from .modules import load_text
from .parts import Gate, RunScript, Workflow
from .project import Project

FETCH_SECONDS = 30


class ScriptResult(NamedTuple):
    """What a function gives back in place of a script. None stands for `ScriptResult()`."""

    code: int = 0
    stdout: str = ""
    stderr: str = ""
    outputs: Mapping[str, Any] | None = None


ScriptFunction = Callable[[Mapping[str, Any]], Reply[ScriptResult | int | None]]
FetchFunction = Callable[[str], object]


class Launch(NamedTuple):
    """A script, ready to be run."""

    argv: list[str]
    source: str
    values: str
    env: dict[str, str]
    timeout: float


class Host:
    """`scripts` are keyed by `step` or `workflow:step`, and `fetches` by a value's name."""

    def __init__(
        self,
        project: Project,
        loader: Loader,
        scripts: Mapping[str, ScriptFunction] | None = None,
        fetches: Mapping[str, FetchFunction] | None = None,
        tell: Callable[[str], None] | None = None,
    ) -> None:
        self.project = project
        self.loader = loader
        self.scripts = scripts or {}
        self.fetches = fetches or {}
        self.tell = (
            tell  # is given a line for each thing that would otherwise go unseen
        )

    def options(self, run: str = "") -> Options:
        project = self.project
        return Options(
            run, str(project.root), project.max_shown, project.max_automatic_steps
        )

    def answer(self, query: Query, store_files: Sequence[Path] = ()) -> Any:
        match query:
            case Link(reference):
                return self.loader.link(reference)
            case ListTagged():
                return self.loader.tagged()
            case FindPath(path):
                return self._find(path)
            case ComparePaths(path, folder):
                return self._compare(path, folder)
            case HashPath(path):
                from .hashing import hash_path

                root = self.project.root
                own = (root / self.project.state_dir, *store_files)
                return hash_path(root / path, own)
            case FetchRecord(name, command, identity):
                return self._fetch(name, command, identity)
            case Match(pattern, text):
                from .limits import matches

                return matches(pattern, text)

    def _find(self, path: str) -> str:
        root = self.project.root
        full = root / path.removeprefix("@/")
        if not path or not os.path.exists(full):
            raise Refused(
                "bad-value",
                f"there is no file or folder {path[:200]!r} in the project.",
            )
        if not is_inside(root, full):
            raise Refused("bad-value", f"{path!r} is outside the project.")
        is_plain = full.is_relative_to(root) and ".." not in full.parts
        relative = (
            full.relative_to(root)
            if is_plain
            else full.resolve().relative_to(root.resolve())
        )
        # A script must not take it for an option.
        return (
            "./" if relative.as_posix().startswith("-") else ""
        ) + relative.as_posix()

    def _compare(self, path: str, folder: str) -> None:
        root = self.project.root
        from_root, from_here = root / path, root / folder / path
        if path.startswith("@/") or not os.path.exists(from_here):
            return
        there, here = (
            f"@/{os.path.relpath(each, root)}" for each in (from_root, from_here)
        )
        if not os.path.exists(from_root):
            message = f"a path starts at the project's root, which has no {path!r}. Did you mean {here}?"
            raise Refused("bad-value", message)
        if not from_root.samefile(from_here):
            message = f"{path!r} is {there} from the project's root, but {here} from the current folder. Give one of those."
            raise Refused("bad-value", message)

    def _fetch(self, name: str, command: tuple[str, ...], identity: str) -> str:
        from .commands import call
        from .source import as_text

        try:
            if name not in self.fetches:
                return call([*command, identity], self.project.root, FETCH_SECONDS)
            return as_text(settle(self.fetches[name](identity)))
        except NeedsArun:
            raise
        except (Refused, LookupError, Transient) as error:
            raise Refused(
                "bad-value", f"the record {identity[:80]!r} can't be fetched: {error}"
            ) from None

    def require_known_scripts(self, entry: str | None = None) -> None:
        """A misspelt key would let the real script run. `entry` is looked at first."""
        unknown, known = list(self.scripts), []
        for workflow in self._workflows(entry) if unknown else ():
            for step in workflow.steps.values():
                if isinstance(step, RunScript | Gate):
                    known += [step.id, f"{workflow.name}:{step.id}"]
            unknown = [key for key in unknown if key not in known]
            if not unknown:
                return
        for key in unknown:
            message = f"No workflow of the project has a script `{key}`."
            raise Refused("unknown-step", message + did_you_mean(key, known))

    def _workflows(self, entry: str | None) -> Iterator[Workflow]:
        def names() -> Iterator[str]:
            yield from filter(
                None, [entry, *(key.rpartition(":")[0] for key in self.scripts)]
            )
            # An application's own loader may have no listing.
            yield from (
                each["name"] for each in getattr(self.loader, "listing", list)()
            )

        for name in names():
            with suppress(Refused):  # no such workflow, or one that can't run
                yield from map(load_text, self.loader.link(name)["modules"].values())

    def stand_in(self, effect: Execute) -> ScriptFunction | None:
        return self.scripts.get(f"{effect.workflow}:{effect.step}") or self.scripts.get(
            effect.step
        )


def launch_for(effect: Execute, workflow: Workflow, root: str) -> Launch:
    from .source import as_text, script_source

    step = workflow.steps[effect.step]
    assert isinstance(step, RunScript | Gate) and step.script
    fetchers = {name: workflow.types[name].fetch for name in effect.values}
    env = {key: as_text(effect.values.get(name, "")) for key, name in step.env.items()}
    return Launch(
        *script_source(step.script, effect.values, root, fetchers), env, step.timeout
    )


def call_stand_in(
    function: ScriptFunction, effect: Execute, irreversible: bool
) -> Result:
    try:
        given = settle(function(effect.values))
    except Transient as error:
        # Nobody knows how far an irreversible one came before it gave up.
        return Result(None) if irreversible else Result(75, stderr=str(error))
    if not isinstance(given, ScriptResult | int | None):
        raise TypeError(
            f"The function in place of `{effect.step}` must return a ScriptResult,"
            f" an exit code, a bool or None. It returned {given!r:.200}."
        )
    result = given if isinstance(given, ScriptResult) else ScriptResult(given or 0)
    if isinstance(given, bool):
        # A gate that returned False would otherwise pass, as exit 0.
        result = ScriptResult(0 if given else 1)
    return Result(
        result.code,
        result.stdout,
        result.stderr,
        json.dumps(dict(result.outputs or {})),
    )
