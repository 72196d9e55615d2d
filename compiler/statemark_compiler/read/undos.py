"""A step's undo, read as a step of its own that no transition leads to."""

from dataclasses import replace

from statemark.model.text import Script
from statemark.model.workflow import Step
from statemark.steps.function import Function
from statemark.steps.undo import Undo, UndoFunction, undo_id

from ..model import Document, Mention, Origin
from .body import SCRIPT_SECONDS, Body, a_step
from .keys import Keys
from .script_body import read_script

_WHO_MAY = "Only a `run_script`, a `request_action` or a `function` step is undone."


def refuse_undo(body: Body, owner: str) -> None:
    if body.section.undo:
        body.report(
            "bad-structure",
            body.section.undo.place,
            f"{owner} can't have an undo.",
            _WHO_MAY,
        )


def read_undo(step: Step, keys: Keys, body: Body) -> tuple[Step, Origin] | None:
    fence, name = body.section.undo, undo_id(step.id)
    title = f"Undo: {step.title}"
    if isinstance(step, Function):
        if fence:
            hint = f"Set undo = true, and give the handlers a method `{name}`."
            body.report(
                "bad-structure",
                fence.place,
                "A function is undone by a function.",
                hint,
            )
        if not keys.flag("undo"):
            return None
        origin = Origin(keys.origin.at(keys.path("undo")), allow=keys.origin.allow)
        takes = tuple(dict.fromkeys([*step.takes, *step.outputs]))
        origin.mentions += [
            Mention(each, "expression", origin.heading) for each in takes
        ]
        return UndoFunction(id=name, title=title, undoes=step.id, takes=takes), origin
    if fence is None or step.kind not in ("run_script", "request_action"):
        refuse_undo(body, a_step(step.kind))
        return None
    origin = Origin(fence.place, allow=keys.origin.allow)
    own = Body(replace(body.section, title=""), body.directives, body.document, origin)
    script = read_script(own, fence, "undo") or Script()
    body.is_broken |= own.is_broken
    env = getattr(step, "env", {})
    origin.mentions += [Mention(each, "script", fence.place) for each in env.values()]
    timeout = getattr(step, "timeout", SCRIPT_SECONDS)
    undo = Undo(
        id=name, title=title, undoes=step.id, script=script, env=env, timeout=timeout
    )
    return undo, origin


def add_undos(document: Document) -> None:
    """Each stands right after its step. They come last, so that no real step loses its id."""
    workflow, steps = document.workflow, {}
    for name, step in workflow.steps.items():
        steps[name] = step
        if name not in document.undos:
            continue
        undo, origin = document.undos[name]
        if undo.id in workflow.steps:
            message = f"`{undo.id}` is the id of the undo of `{name}`."
            document.report(
                "duplicate-id",
                document.origins[undo.id],
                ("id",),
                message,
                "Give this step another `id`.",
            )
        else:
            step.undo, steps[undo.id], document.origins[undo.id] = undo.id, undo, origin
    workflow.steps = steps
