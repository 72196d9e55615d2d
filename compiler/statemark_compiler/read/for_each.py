"""Read `for_each` on an agent's step or a script: the step for one item, and the loop around it."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from statemark.model.text import Goto
from statemark.model.workflow import DONE, FAIL, Step
from statemark.steps.for_each import ActionForEach, ScriptForEach, VerifiedActionForEach

from .body import Body
from .branches import done_or_fail
from .keys import Keys
from .sections import default_id
from .steps import ROUTES, WORKTREE_KEYS, StepReader

_KINDS = ("request_action", "run_script")
_SAVES = ("save_failed_to", "save_error_to")
_NOT_FOR_AN_ITEM = ("goto_on_code", "goto_on_deadline", "verify_on")
_CLASSES: dict[type[Step], Callable[..., Step]] = {
    each.single: each for each in (ActionForEach, VerifiedActionForEach, ScriptForEach)
}
WAYS_ON = "Its arrows are `success` and `failure`."


def repeats(kind: str, data: Mapping[str, Any]) -> bool:
    return kind in _KINDS and "for_each" in data


def keys_with_for_each(
    kind: str, data: Mapping[str, Any], keys: tuple[str, ...]
) -> tuple[str, ...]:
    if not repeats(kind, data):
        return (*keys, "for_each") if kind in _KINDS else keys
    own = (key for key in keys if key not in (*_NOT_FOR_AN_ITEM, *ROUTES))
    return (*own, "for_each", "parallel", *_SAVES, *ROUTES, *WORKTREE_KEYS)


def complete_item(body: Body, kind: str, data: Mapping[str, Any]) -> None:
    """Give the step the choices that end one item."""
    section = body.section
    if (name := data.get("id") or default_id(body.title)) in (DONE, FAIL):
        message = f"`{name}` is how an item ends, so it can't be this step's id."
        body.report("bad-structure", section.place, message, "Give it another `id`.")
    if kind != "request_action":
        return
    for piece, place in body.parts(section.text):
        if isinstance(piece, Goto):
            message = "With `for_each`, each item ends as `done` or `fail`, so the step has no other choices."
            body.report("misplaced-goto", place, message, WAYS_ON)
            body.document.has_graph = False
    section.text = f"{section.text}\n\n{done_or_fail(body, data)}".lstrip()


def for_each_item(one: Step, keys: Keys, body: Body) -> Step:
    """The step that does `one` for each item."""
    reader = StepReader(keys, body)
    for goto, place in body.gotos:  # `done` and `fail` end an item, and are no steps
        keys.origin.jumps.remove((goto.target, place))
    items = reader.computed("for_each")
    if keys.is_valid and len(items) != 1:
        keys.wrong("for_each", 'a name for the item, and its list: { file = "files" }')
    own: dict[str, Any] = {each.name: getattr(one, each.name) for each in fields(one)}
    own |= {key: reader.target(keys, key, True) for key in ROUTES if key not in own}
    own |= {key: keys.name(key) for key in _SAVES}
    own |= reader.worktrees(needs_parallel=True)
    parallel = keys.integer("parallel", 1, None)
    return _CLASSES[type(one)](**own, for_each=items, parallel=parallel)
