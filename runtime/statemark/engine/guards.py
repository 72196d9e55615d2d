"""What a run checks at an irreversible step, beyond what the compiler has proved.

The step must not have run with these values, and its files must have the hashes that they had
when they were checked. A gate's hash stays with the value, and the next gate replaces it. A
person's is kept for the whole run under the path, so that it follows the file into other
values and calls, and only a person replaces it.
"""

import json
from collections.abc import Mapping, Sequence

from ..model.readings import trimmed
from ..model.workflow import Step
from .callers import abandon
from .context import Context
from .effects import Work
from .heap import read_table, text_key, updated
from .lookups import HashPath
from .references import scalars
from .state import NO_VALUES
from .undo import close_way_back

BEGUN = (
    "This step can't be undone and was shown before, so it may have begun."
    " Find out what has been done before you do anything."
)
FORK_HAS_FAILED = (
    "Another branch has failed, so the fork can't succeed."
    " If you have not begun this step, don't: ask the user."
)


def cautions(context: Context, first_showing: bool) -> list[str]:
    """What is said above the text of an irreversible step."""
    said = [FORK_HAS_FAILED] if context.is_in_failed_fork() else []
    if context.cursor.shown_before or not first_showing:
        said.append(BEGUN)
    return said


def note_checked(context: Context, names: Sequence[str]) -> Work[None]:
    """A gate is checking these values."""
    for name in names:
        if name in context.workflow.guarded_paths:
            yield from _note(context, name)


def note_approved(context: Context, names: Sequence[str]) -> Work[dict[str, str]]:
    """A person is looking at these values. Gives the hashes of their files."""
    seen: dict[str, str] = {}
    for name in names:
        if name in context.workflow.guarded_paths or (
            paths_in(context, name)
            and context.patched(
                "approvals-follow-files"
                if _may_act_on_files(context)
                else "question-files"
            )
        ):
            seen |= yield from _note(context, name)
            context.state.approved = context.heap.put(_approvals(context) | seen)
    return seen


def note_glimpsed(
    context: Context, names: Sequence[str], shown: str
) -> Work[dict[str, str]]:
    """A person is looking at a part of these values, and so at only some of their files."""
    paths = paths_shown(context, names, shown)
    seen = {}
    if paths and (_may_act_on_files(context) or context.patched("question-files")):
        for path in paths:
            seen[path] = yield context.in_cwd(HashPath(path))
        context.state.approved = context.heap.put(_approvals(context) | seen)
    return seen


def paths_shown(context: Context, names: Sequence[str], shown: str | None) -> list[str]:
    """The files of these values, or only those that a part of them, shown so, names."""
    lines = {line.strip().removeprefix("- ") for line in (shown or "").splitlines()}
    lines |= {line.partition(": ")[2] for line in lines}
    paths = (path for name in names for path in paths_in(context, name))
    return [path for path in paths if shown is None or path in lines]


def changed_since(context: Context, files: Mapping[str, str]) -> Work[list[str]]:
    """The files that no longer have these hashes."""
    changed = []
    for path in files if files and context.patched("question-files") else ():
        if files[path] != (yield context.in_cwd(HashPath(path))):
            changed.append(path)
    return changed


def note_given(context: Context, names: Sequence[str]) -> Work[None]:
    """A person has typed these values at a stop."""
    has_paths = any(paths_in(context, name) for name in names)
    if has_paths and context.patched("approvals-of-given-files"):
        yield from note_approved(context, names)


def files_are_unchanged(context: Context, step: Step) -> Work[bool]:
    """Whether the step's files are as they were seen. If not, the run stops for a person."""
    approvals = _approvals(context)
    for name in context.workflow.acted_on(step):
        hashes = context.bindings.get(name, {}).get("hashes", {})
        # A migration can make a step irreversible after its file has passed the gate.
        if not hashes and paths_in(context, name) and context.patched("no-hash"):
            message = f"Nothing shows that `{name}` is as it was checked, and `{step.id}` can't be undone."
            context.halt(reason="changed", message=message, value=name)
            return False
        for path, checked in hashes.items():
            present = yield context.in_cwd(HashPath(path))
            if present != checked:
                since = "it was checked"
            elif present != approvals.get(path, present) and context.patched(
                "approvals-stand"
            ):
                since = "a person saw it"
            else:
                continue
            message = (
                f"`{path}` has changed since {since}, and `{step.id}` can't be undone."
            )
            context.halt(reason="changed", message=message, value=name)
            return False
    return True


def _note(context: Context, name: str) -> Work[dict[str, str]]:
    hashes = {}
    for path in paths_in(context, name):
        hashes[path] = yield context.in_cwd(HashPath(path))
    if name in context.bindings:
        # Format 1's approvals are inferred from these hashes, so they are fixed first.
        context.state.approved = context.heap.put(_approvals(context))
        binding = context.bindings[name] | {"hashes": hashes}
        context.keep({name: binding})
    return hashes


def paths_in(context: Context, name: str) -> list[str]:
    declared = context.workflow.types.get(name)
    if name not in context.bindings or not (declared and declared.holds("path")):
        return []
    places = scalars(declared, context.read([name]), name)
    return [holder[slot] for leaf, holder, slot in places if leaf.kind == "path"]


def _approvals(context: Context) -> dict[str, str]:
    if context.state.approved is not None:
        return dict(context.heap.get(context.state.approved))
    # Format 1 did not say whose a hash was. It may be a person's if one is ever asked.
    return {
        path: digest
        for frame in context.frames()
        for name, binding in context.bindings_of(frame).items()
        for path, digest in binding.get("hashes", {}).items()
        if any(
            step.waits_for == "person" and name in (*step.reads(), *step.outputs)
            for step in context.workflow_of(frame).steps.values()
        )
    }


def _may_act_on_files(context: Context) -> bool:
    """Older histories hashed a question's files only if this held."""
    pins = (context.heap.get(frame["call"])["workflow"] for frame in context.frames())
    programs = {pin["program"]: pin for pin in pins}
    return any(
        workflow.guarded_paths
        or any(step.callee_from for step in workflow.steps.values())
        for pin in programs.values()
        for workflow in context.program(pin).values()
    )


def cancel_if_fork_failed(context: Context) -> bool:
    """End the branch short of its irreversible step, if its fork can no longer succeed."""
    if not (context.is_in_failed_fork() and context.patched("failed-fork")):
        return False
    cursor = context.cursor
    cursor.branch = (cursor.branch or {}) | {"was_cancelled": True}
    why = (
        f"`{cursor.step}` can't be undone and the fork has failed, so it was not begun."
    )
    context.log("cancelled", message=why)
    abandon(context, why)
    return True


def may_begin(context: Context, step: Step) -> Work[bool]:
    """Record that the step begins, or else stop for a person."""
    cursor = context.cursor
    waived = cursor.waived or []
    if (
        context.path
        and "siblings" not in waived
        and (name := _first_file(context, step))
    ):
        message = (
            f"Another branch could change `{name}` before or while `{step.id}` acts on it,"
            " and that can't be undone."
        )
        context.halt(reason="changed", message=message, value=name, check="siblings")
        return False
    if "changed" not in waived and not (yield from files_are_unchanged(context, step)):
        return False

    values = context.read(context.workflow.acted_on(step))
    exact, fingerprint = fingerprints(context.workflow.name, step.id, values)
    table = context.state.performed or NO_VALUES
    performed = read_table(context.heap, table)
    if "repeat" not in waived and (
        exact in performed
        or (fingerprint in performed and context.patched("trimmed-repeats"))
    ):
        message = (
            f"The irreversible step `{step.id}` has already run with these values."
        )
        context.halt(reason="repeat", message=message)
        return False
    # Both are stored, since histories of the first release match only the exact one.
    new = dict.fromkeys([exact, fingerprint])
    context.state.performed = updated(context.heap, table, performed | new, new)
    return True


def fingerprints(workflow: str, step: str, values: dict[str, object]) -> list[str]:
    """What names an action: its exact values, and those without what the shell drops."""
    return [
        text_key(json.dumps([workflow, step, each], sort_keys=True))
        for each in (values, trimmed(values))
    ]


def _first_file(context: Context, step: Step) -> str | None:
    workflow = context.workflow
    return next(
        (name for name in workflow.acted_on(step) if name in workflow.guarded_paths),
        None,
    )


def hand_out(context: Context) -> Work[bool]:
    """Record that a handler is about to perform the waiting step, or else stop for a person."""
    step = context.step
    if context.cursor.handed_out:
        lose_outcome(context)
        return False
    # Any time may have passed since the step was entered.
    if cancel_if_fork_failed(context):
        return False
    workflow = context.workflow
    has_files = workflow.guarded_paths.intersection(workflow.acted_on(step))
    if (
        has_files
        and context.patched("files-at-hand-out")
        and not (yield from files_are_unchanged(context, step))
    ):
        return False
    context.cursor.handed_out = True
    context.log("handed-out")
    return True


def hand_back(context: Context, ticket: int, limit: str) -> None:
    context.require_ticket(ticket, even_if_parked=True)
    if context.cursor.handed_out or context.cursor.in_call:
        context.cursor.handed_out = context.cursor.in_call = False
        context.log("handed-back")
    if limit:
        context.halt(reason="limit", message=limit, check="rounds")


def lose_outcome(
    context: Context, cause: str = "an earlier attempt never answered"
) -> None:
    """The handler of the waiting irreversible step gave no usable answer."""
    message = f"The irreversible step `{context.cursor.step}` may or may not have taken effect: {cause}"
    close_way_back(context)
    context.halt(reason="outcome-unknown", message=message)
