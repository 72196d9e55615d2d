"""Linking a workflow's modules into a run, which keeps those versions from then on."""

from ..model.text import Workflows
from ..model.workflow import Workflow
from . import callers
from .context import Context
from .effects import Link, Linked, ListTagged, Work
from .state import Pin


def link(context: Context, reference: str, *, keep_versions: bool = True) -> Work[Pin]:
    """Take a workflow and its callees into the run, as they are now."""
    query = Link(reference)
    linked: Linked = yield context.in_cwd(query) if keep_versions else query
    heap, cursor = context.heap, context.cursor
    program = {name: heap.put(text) for name, text in linked["modules"].items()}
    if keep_versions and cursor.call:
        program = callers.with_pinned_callees(context, linked["name"], program)
    workflows = map(context.load, program.values())
    if context.state.catalog is None and any(_uses_tags(context, e) for e in workflows):
        context.state.catalog = heap.put((yield ListTagged()))
    pin = Pin(name=linked["name"], file=linked["file"], program=heap.put(program))
    if keep_versions and cursor.worktree and reference != linked["name"]:
        pin["in_worktree"] = True
    return pin | {"steps": linked["steps"]} if "steps" in linked else pin


def _uses_tags(context: Context, workflow: Workflow) -> bool:
    steps = workflow.steps.values()
    declared = [*workflow.inputs.values(), *workflow.outputs.values()]
    declared += [each for step in steps for each in step.outputs.values()]
    return (
        any(inner.tag for each in declared for inner in each.walk())
        or any(step.text.has(Workflows) for step in steps)
        or (workflow.brief.has(Workflows) and context.patched("tags-in-a-brief"))
    )
