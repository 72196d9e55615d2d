"""Linking a workflow's modules into a run, which keeps those versions from then on."""

from collections.abc import Iterator

from ..model.text import Workflows
from ..model.workflow import Workflow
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
        program = with_pinned_callees(context, linked["name"], program)
    if context.state.catalog is None and any(
        _uses_tags(context.load(key)) for key in program.values()
    ):
        context.state.catalog = heap.put((yield ListTagged()))
    pin = Pin(name=linked["name"], file=linked["file"], program=heap.put(program))
    if keep_versions and cursor.worktree and reference != linked["name"]:
        pin["in_worktree"] = True
    return pin | {"steps": linked["steps"]} if "steps" in linked else pin


def _uses_tags(workflow: Workflow) -> bool:
    steps = workflow.steps.values()
    declared = [*workflow.inputs.values(), *workflow.outputs.values()]
    declared += [each for step in steps for each in step.outputs.values()]
    return any(inner.tag for each in declared for inner in each.walk()) or any(
        isinstance(piece, Workflows) for step in steps for piece in step.text
    )


def with_pinned_callees(
    context: Context, entry: str, program: dict[str, str]
) -> dict[str, str]:
    pinned = context.heap.get(context.call["workflow"]["program"])
    if not any(name in pinned for name in program if name != entry):
        return program
    program = program | pinned | {entry: program[entry]}
    names = [entry]
    for name in names:
        callees = context.load(program[name]).callees
        names += [each for each in callees if each not in names]
    return {name: program[name] for name in names}


def known_workflows(context: Context) -> Iterator[Workflow]:
    """The workflows that the cursor is in or may yet call, as the run keeps them."""
    programs: dict[str, Pin] = {}
    for frame in context.frames():
        pins = [context.heap.get(frame["call"])["workflow"]]
        for binding in context.bindings_of(frame).values():
            pins += binding.get("pins", {}).values()
        programs |= {pin["program"]: pin for pin in pins}
    for pin in programs.values():
        yield from context.program(pin).values()
