"""Choosing the runtime's files for `vendor_runtime = "minimal"`.

The copy has what the project's workflows need to run in memory. Whatever it leaves out refuses
when it is used, and names the setting.
"""

import ast
import posixpath
from collections.abc import Iterator, Mapping, Sequence

from statemark.engine.heap import SMALL_TABLE
from statemark.model.text import Workflows
from statemark.model.workflow import Step, Workflow
from statemark.project.root import Project

_SIMPLE_KINDS = {"request_action", "branch", "set", "output", "finish"}
_NEVER = ("store", "migration/migrate", "migration/rewind")
_BEYOND_SIMPLE_STEPS = (
    *("engine/abort", "engine/callers", "engine/forks", "engine/stops"),
    *("engine/inbox", "engine/scheduler", "engine/timers"),
    *("engine/undo", "project/loaders", "runner/local", "runner/stand_ins"),
)
# What a run in memory goes by.
_SETTINGS = (
    *("workflow_dirs", "output_dir", "state_dir", "session_dir", "emit", "max_shown"),
    *("max_automatic_steps", "worktree_copy", "worktree_setup"),
)

_NO_TESTING = 'from ..lazy import load\n\nload(f"{__name__}.simulation", "simulate")\n'
_COMPILED_SETTINGS = '''\
"""The project's settings, as they were when this copy was made."""


def settings_in(path):
    is_ours = path.name != "pyproject.toml" or b"statemark" in path.read_bytes()
    return {settings!r} if is_ours and path.name == {file!r} else None
'''


def select(
    sources: Mapping[str, str], project: Project, workflows: Sequence[Workflow]
) -> dict[str, str]:
    """The files of the copy, by path. `sources` has the whole runtime."""
    needless = set(_needless(workflows))
    settings = {name: getattr(project, name) for name in _SETTINGS}
    sources = {
        **sources,
        "lazy.py": sources["lazy.py"].replace("MINIMAL = False", "MINIMAL = True"),
        "testing/__init__.py": _NO_TESTING,
        "project/settings.py": _COMPILED_SETTINGS.format(
            settings=settings, file=project.settings_file
        ),
    }
    if "runner/local" in needless:
        sources["runner/local.py"] = "from .simple import SimpleRunner as Runner\n"
    kinds = {_file_of(step) for each in workflows for step in each.steps.values()}
    if _has_type(workflows, "workflow"):  # its value may have any kind of step
        kinds = {path for path in sources if path.startswith("steps/")}
    kept = ["__init__.py", "__init__.pyi", "typed.pyi", "machine.py"]
    kept += sorted({"steps/__init__.py", "testing/__init__.py", *kinds})
    for path in kept:
        for module, is_required in _imports(path, sources):
            package = f"{module.partition('/')[0]}/__init__.py"
            if is_required or not {module[:-3], module.partition("/")[0]} & needless:
                kept += {module, package} & sources.keys() - {*kept}
    return {path: sources[path] for path in kept}


def _file_of(step: Step) -> str:
    return f"steps/{type(step).__module__.rpartition('.')[2]}.py"


def _needless(workflows: Sequence[Workflow]) -> Iterator[str]:
    """The modules and packages that no run of these workflows comes to."""
    yield from _NEVER
    if _has_type(workflows, "workflow"):
        return
    steps = [step for each in workflows for step in each.steps.values()]
    if any(each.worktree or each.needs_git for each in workflows):
        return
    yield from ("engine/worktrees", "scripts/git_worktrees")
    if not (any(step.has_script for step in steps) or _has_type(workflows, "ref")):
        yield "scripts"
    if not all(map(_is_simple, steps)) or any(
        e.brief.has(Workflows) for e in workflows
    ):
        return
    yield from _BEYOND_SIMPLE_STEPS
    if not any(step.max_visits for step in steps):
        yield from ("engine/failures", "engine/visits")
    if not any(each.outputs for each in workflows):
        yield "engine/compute"
    if not any(each.brief.lines for each in workflows):
        yield "engine/briefs"
    if all(len(each.types) <= SMALL_TABLE for each in workflows):
        yield "engine/layers"
    if not (
        any(each.has_live_brief for each in workflows)
        or any(step.has_live_text for step in steps)
        or _has_type(workflows, "path", "ref", "pattern")
    ):
        yield from ("engine/live_text", "engine/lookups", "engine/references")
        yield from ("engine/guards", "project/files", "runner/lookups")
        if not any(each.uses for each in workflows):
            yield "model/readings"


def _is_simple(step: Step) -> bool:
    """Whether `SimpleRunner` can run it."""
    return (
        step.running.kind in _SIMPLE_KINDS
        and not (step.irreversible or step.has_script or step.deadline)
        and not step.text.has(Workflows)
    )


def _has_type(workflows: Sequence[Workflow], *kinds: str) -> bool:
    tables = (
        table
        for each in workflows
        for table in (
            each.inputs,
            each.outputs,
            *(s.outputs for s in each.steps.values()),
        )
    )
    return any(
        inner.kind in kinds or ("pattern" in kinds and inner.pattern is not None)
        for table in tables
        for declared in table.values()
        for inner in declared.walk()
    )


def _imports(path: str, sources: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
    """Each file that this one imports, and whether it takes a name from it."""
    tree = ast.parse(sources[path])
    for_types = {
        inner
        for node in tree.body
        if isinstance(node, ast.If) or path.endswith(".pyi")
        for inner in ast.walk(node)
    }
    for node in ast.walk(tree):
        if not (isinstance(node, ast.ImportFrom) and node.level) or node in for_types:
            continue
        parts = [*[".."] * node.level, *(node.module or ".").split(".")]
        base = posixpath.normpath(posixpath.join(path, *parts))
        if f"{base}.py" in sources:
            yield f"{base}.py", True
        for alias in node.names:
            module = posixpath.normpath(f"{base}/{alias.name}.py")
            if module in sources:
                yield module, False
