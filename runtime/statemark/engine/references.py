"""Validating the values that take a query: paths, refs, workflows and patterns."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import Refused, listing
from ..model.readings import readings
from ..model.types import STR, Type, describe
from ..model.workflow import Workflow
from .callers import Caller
from .context import Context
from .effects import Work
from .linker import link
from .lookups import ComparePaths, FetchRecord, FindPath, Match
from .state import Pin


def verify(
    context: Context,
    name: str,
    declared: Type,
    box: list[Any],
    folder: str,
    known: Mapping[str, Pin],
    into: Workflow | None,
) -> Work[dict[str, Pin]]:
    """Check the value in `box`, and spell its paths from the root. Gives its workflows."""
    pins = {}
    for leaf, holder, slot in scalars(declared, box, 0):
        try:
            if leaf.kind == "path" and folder != ".":
                yield context.in_cwd(ComparePaths(holder[slot], folder))
            yield from _verify_leaf(context, name, leaf, holder, slot)
            text = holder[slot]
            if leaf.pattern is not None:
                yield from _match_readings(context, name, leaf, text, into)
            if leaf.kind == "workflow":
                pins[text] = known.get(text) or (yield from link(context, text))
                _check_workflow(
                    context, name, leaf, pins[text], into or context.workflow
                )
        except Refused as refusal:
            message = f"`{name}`: {refusal}"
            raise Refused("bad-value", message, refusal.diagnostics) from None
    return pins


def scalars(declared: Type, holder: Any, slot: Any) -> Iterator[tuple[Type, Any, Any]]:
    """The type and place of each scalar inside `holder[slot]`."""
    if declared.kind == "list":
        for index in range(len(holder[slot])):
            yield from scalars(declared.items or STR, holder[slot], index)
    elif declared.kind == "record":
        for key, inner in (declared.fields or {}).items():
            if key in holder[slot]:
                yield from scalars(inner, holder[slot], key)
    else:
        yield declared, holder, slot


def _verify_leaf(
    context: Context, name: str, leaf: Type, holder: Any, slot: Any
) -> Work[None]:
    if leaf.kind == "path":
        holder[slot] = yield context.in_cwd(FindPath(holder[slot]))
        note_path(context, holder[slot])
    text = holder[slot]
    if leaf.pattern is not None and not (yield Match(leaf.pattern, text)):
        raise Refused("bad-value", f"expected {describe(leaf)}, got {text[:80]!r}.")
    if leaf.kind == "ref":
        if not text or text.startswith("-"):
            raise Refused("bad-value", "an id can't be empty or start with `-`.")
        yield context.in_cwd(FetchRecord(name, leaf.fetch, text))


def note_path(context: Context, path: str) -> None:
    """In a branch's worktree, what a value names is merged even if git ignores it."""
    state, own = context.state, context.cursor.worktree
    if own and "git_branch" not in own:
        table = context.heap.get(state.worktree_paths or "J{}")
        paths = context.write_list([path], table.get(own["name"]))
        state.worktree_paths = context.heap.put(table | {own["name"]: paths})


def _match_readings(
    context: Context, name: str, leaf: Type, text: str, into: Workflow | None
) -> Work[None]:
    """A pattern, like a rule, must hold for what a script will get."""
    for values in readings(into or context.workflow, {name: text}):
        reading = values[name]
        if reading == text or not context.patched("readings"):
            continue
        if not (yield Match(leaf.pattern or "", reading)):
            problem = (
                f"expected {describe(leaf)}, but a script would get {reading[:80]!r}."
            )
            raise Refused("bad-value", problem)


def _check_workflow(
    context: Context, name: str, leaf: Type, pin: Pin, into: Workflow
) -> None:
    program = context.program(pin)
    problems = []
    if "steps" in pin:
        problems.append(
            f"`{pin['file']}` has no config block, so it is not a workflow."
        )
    if leaf.tag:
        catalog = context.heap.get(context.state.catalog or "J[]")
        tagged = [each["name"] for each in catalog if leaf.tag in each["tags"]]
        files = [each["file"] for each in catalog if leaf.tag in each["tags"]]
        if pin["file"] not in files:
            problems.append(
                f"`{pin['name']}` did not have the tag `{leaf.tag}` when this run began."
                f" These had: {listing(tagged)}."
            )
    if not leaf.scripts:
        problems += [
            f"it may run no commands, but {reason}."
            for workflow in program.values()
            if (reason := can_run_commands(workflow))
        ]
    for step in into.steps.values():
        if isinstance(step, Caller) and step.callee_from == name:
            problems += step.objections(program[pin["name"]])
    if problems:
        raise Refused("bad-value", "\n".join(problems))


def can_run_commands(workflow: Workflow) -> str | None:
    """The first way in which the workflow could start a program or call a function."""
    declared = [*workflow.inputs.items(), *workflow.outputs.items()]
    for step in workflow.steps.values():
        if step.has_script:
            return f"step `{step.id}` of `{workflow.name}` has a script"
        if step.is_function:  # it could call any of the application's, past any gate
            return f"step `{step.id}` of `{workflow.name}` calls a function"
        declared += step.outputs.items()
    for name, each in declared:
        for inner in each.walk():
            if inner.kind == "ref":
                return f"`{name}` in `{workflow.name}` has a `fetch` command"
            if inner.kind == "workflow" and inner.scripts:
                return f"`{name}` in `{workflow.name}` may name a workflow with scripts"
    return None
