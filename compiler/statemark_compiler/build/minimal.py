"""Choosing the runtime's files for `vendor_runtime = "minimal"`.

The copy has what the project's workflows need to run in memory. In the place of each file that
it leaves out, and that another imports, stands a stub that refuses and names the setting.
"""

import ast
import posixpath
from collections.abc import Iterator, Mapping, Sequence

from statemark.model.text import Workflows
from statemark.model.workflow import Workflow
from statemark.project.root import Project

_SIMPLE_KINDS = {"request_action", "branch", "set", "output", "finish"}
_NEVER = ("store", "testing", "migration/migrate", "migration/rewind")
_BEYOND_SIMPLE_STEPS = (
    *("engine/abort", "engine/blame", "engine/fork_view", "engine/forks"),
    *("engine/guards", "engine/inbox", "engine/undo", "project/loaders"),
    *("runner/deploys", "runner/jobs", "runner/stand_ins"),
)
# What a run in memory goes by.
_SETTINGS: tuple[str, ...] = (
    "workflow_dirs",
    "output_dir",
    "state_dir",
    "session_dir",
    "emit",
)
_SETTINGS += ("max_shown", "max_automatic_steps", "worktree_copy", "worktree_setup")

_REFUSAL = '''

def left_out(name: str) -> Any:
    """The `__getattr__` of each module that this copy lacks."""
    if name.startswith("__"):
        raise AttributeError(name)
    message = 'This copy of the runtime has only what `vendor_runtime = "minimal"` gives.'
    raise Refused("not-vendored", f"{message} Set that to true, and compile again.")
'''
_COMPILED_SETTINGS = '''\
"""The project's settings, as they were when this copy was made."""


def settings_in(path):
    is_ours = path.name != "pyproject.toml" or b"statemark" in path.read_bytes()
    return {settings!r} if is_ours and path.name == {file!r} else None
'''


def select(
    sources: Mapping[str, str], project: Project, workflows: Sequence[Workflow]
) -> tuple[dict[str, str], dict[str, str]]:
    """The files and the stubs, by path. `sources` has the whole runtime."""
    settings = {name: getattr(project, name) for name in _SETTINGS}
    sources = {
        **sources,
        "errors.py": sources["errors.py"] + _REFUSAL,
        "project/settings.py": _COMPILED_SETTINGS.format(
            settings=settings, file=project.settings_file
        ),
    }
    needless = set(_needless(workflows))
    steps = (step for each in workflows for step in each.steps.values())
    kinds = {type(step).__module__.rpartition(".")[2] for step in steps}
    # A `workflow` value may name a workflow with any kind of step.
    kinds = {"*"} if _has_type(workflows, "workflow") else kinds
    kept = ["__init__.py", "typed.pyi"] + [
        path
        for path in sources
        if path.startswith("steps/") and kinds & {"*", path[6:-3]}
    ]
    stubs = {"store/__init__.py", "testing/__init__.py", "worker.py"}
    for path in kept:
        for module, is_required in _imports(path, sources):
            package = f"{module.partition('/')[0]}/__init__.py"
            if {module[:-3], module.partition("/")[0]} & needless and not is_required:
                stubs |= {module, package}
            else:
                kept += {module, package} & sources.keys() - {*kept}
    return {path: sources[path] for path in kept}, {
        path: f"from {'.' * (path.count('/') + 1)}errors import left_out as __getattr__\n"
        for path in stubs - {*kept}
    }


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
    if any(
        step.kind not in _SIMPLE_KINDS
        or step.irreversible
        or step.has_script
        or any(isinstance(piece, Workflows) for piece in step.text)
        for step in steps
    ):
        return
    yield from _BEYOND_SIMPLE_STEPS
    if not any(step.deadline or step.max_visits for step in steps):
        yield from ("engine/failures", "engine/timers")
    is_live = any(each.has_live_brief for each in workflows)
    if not (is_live or any(step.has_live_text for step in steps)):
        yield "engine/live_text"
    if not _has_type(workflows, "path", "ref", "pattern"):
        yield from ("engine/references", "project/paths", "runner/patterns")
        if not any(each.uses for each in workflows):
            yield "model/readings"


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
    """Each file that this one imports, and whether it needs a name from it to load at all."""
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
            yield f"{base}.py", node in tree.body
        for alias in node.names:
            module = posixpath.normpath(f"{base}/{alias.name}.py")
            if module in sources:
                yield module, False
