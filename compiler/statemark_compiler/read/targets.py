"""What can be said of transitions only once every step is known."""

from statemark.errors import listing
from statemark.model.text import Goto, Piece, Text
from statemark.model.workflow import DONE, Step
from statemark.steps.branch import Branch
from statemark.steps.run_script import RunScript
from statemark.steps.verified_action import VerifiedAction
from statemark.steps.wait import Wait

from ..diagnostics import suggestion
from ..model import Document
from ..spelling import as_typed, meant

_TRANSITIONS = (
    "next",
    "otherwise",
    "goto_on_success",
    "goto_on_failure",
    "goto_on_exhausted",
    "goto_on_deadline",
)


def respell_targets(document: Document) -> None:
    """Give each transition its step's own spelling of the id.

    The id itself stays, as runs, snapshots and handlers know the step by it."""
    workflow = document.workflow
    origins = (document.head, *document.origins.values())
    ids = {*workflow.steps, *document.unread, *document.notes}
    typed = set(map(as_typed, ids))
    right = {
        target: meant(target, ids)
        for origin in origins
        for target, _ in origin.jumps
        if target not in ids and as_typed(target) in typed
    }
    if not right:
        return
    workflow.start = right.get(workflow.start, workflow.start)
    for origin in origins:
        origin.jumps = [(right.get(to, to), where) for to, where in origin.jumps]
    for step in workflow.steps.values():
        _respell(step, right)


def _respell(step: Step, right: dict[str, str]) -> None:
    def respelt(piece: Piece) -> Piece:
        if isinstance(piece, Goto) and piece.target in right:
            return Goto(right[piece.target], piece.outputs)
        return piece

    step.text = Text(
        *(
            tuple(map(respelt, line)) if isinstance(line, tuple) else respelt(line)
            for line in step.text.lines
        )
    )
    for key in _TRANSITIONS:
        if (target := getattr(step, key, "")) in right:
            setattr(step, key, right[target])
    if isinstance(step, Branch):
        step.when = tuple(
            arm._replace(goto=right.get(arm.goto, arm.goto)) for arm in step.when
        )
    elif isinstance(step, RunScript | Wait):
        routes = step.goto_on_code.items()
        step.goto_on_code = {code: right.get(to, to) for code, to in routes}


def choose_verified(document: Document) -> None:
    """A `verify` guards each choice that is no failed end, unless `verify_on` names them."""
    steps = document.workflow.steps
    for step in steps.values():
        if not isinstance(step, VerifiedAction):
            continue
        if step.branch_of:
            step.verify_on = (DONE,)
            continue
        origin = document.origins[step.id]
        named = [meant(each, step.choices) for each in step.verify_on]
        for target in (each for each in named if each not in step.choices):
            hint = suggestion(
                target, step.choices, f"They are: {listing(step.choices)}."
            )
            message = f"`{target}` is none of this step's choices."
            document.report("unknown-target", origin, ("verify_on",), message, hint)
        step.verify_on = tuple(
            target
            for target in step.choices
            if target in named
            or not (named or (target in steps and steps[target].ends_badly))
        )
        if document.is_sound and not (step.verify_on or named):
            message = (
                "This check never runs: each choice leads straight to a failed end."
            )
            hint = "Add a way on, such as `- Otherwise → next`, or name a choice in `verify_on`."
            document.report("bad-structure", origin, (), message, hint)
