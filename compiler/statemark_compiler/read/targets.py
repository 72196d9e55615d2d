"""Giving each transition its step's own spelling of the id."""

from statemark.kinds.branch import Branch
from statemark.kinds.run_script import RunScript
from statemark.model.text import Goto, Piece, Text
from statemark.model.workflow import Step

from ..model import Document
from ..spelling import as_typed, meant

_TRANSITIONS = (
    "next",
    "otherwise",
    "goto_on_success",
    "goto_on_failure",
    "goto_on_exhausted",
)


def respell_targets(document: Document) -> None:
    """The id itself stays, as runs, snapshots and handlers know the step by it."""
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
    elif isinstance(step, RunScript):
        routes = step.goto_on_code.items()
        step.goto_on_code = {code: right.get(to, to) for code, to in routes}
