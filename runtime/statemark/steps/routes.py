"""Where a step leads, whatever its kind: which fields name other steps, and renaming those."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from ..model.text import Goto, Text
from ..model.workflow import Step
from .branch import Branch, When
from .parallel import Parallel
from .run_script import RunScript
from .verified_action import VerifiedAction
from .wait import Wait


def is_route(key: str) -> bool:
    """Whether a step's field names another step."""
    return key in ("next", "otherwise", "when") or key.startswith("goto_on_")


def retargeted(step: Step, rename: Callable[[str], str]) -> Step:
    """A copy of the step, with each id in it renamed: its own, and those that it leads to."""
    step = replace(
        step,
        undo=step.undo and rename(step.undo),
        undoes=step.undoes and rename(step.undoes),
    )
    if step.branch_of:  # its exits are no steps, whichever have those names
        return replace(step, id=rename(step.id), branch_of=rename(step.branch_of))

    def piece(each: Any) -> Any:
        if isinstance(each, tuple):
            return tuple(map(piece, each))
        return (
            replace(each, target=rename(each.target))
            if isinstance(each, Goto)
            else each
        )

    values = {each.name: getattr(step, each.name) for each in fields(step)}
    changes: dict[str, Any] = {
        key: rename(value)
        for key, value in values.items()
        if is_route(key) and isinstance(value, str)
    }
    if isinstance(step, Branch):
        changes["when"] = tuple(
            When(arm.condition, rename(arm.goto)) for arm in step.when
        )
    if isinstance(step, Parallel):
        changes["branches"] = tuple(
            arm._replace(step=rename(arm.step)) for arm in step.branches
        )
    if isinstance(step, VerifiedAction):
        changes["verify_on"] = tuple(map(rename, step.verify_on))
    if isinstance(step, RunScript | Wait):
        changes["goto_on_code"] = {
            code: rename(target) for code, target in step.goto_on_code.items()
        }
    return replace(
        step, id=rename(step.id), text=Text(*map(piece, step.text.lines)), **changes
    )
