"""Read the branches of a `parallel` step, and a step with `for_each`. Each branch or item ends as `done` or `fail`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from statemark.errors import listing
from statemark.model.text import Goto
from statemark.model.workflow import DONE, FAIL, Step
from statemark.steps.for_each import ActionForEach, ScriptForEach, VerifiedActionForEach
from statemark.steps.parallel import Arm, Parallel
from statemark.steps.routes import is_route

from ..model import WHEN_DONE, Document, Where
from .body import SCRIPT_SECONDS, Body, Draft, kind_of
from .keys import Keys
from .sections import default_id, unnumbered_id
from .steps import ROUTES, STEP_KEYS, WORKTREE_KEYS, StepReader
from .template.directives import Placeholder

BRANCH_KINDS = ("request_action", "run_script", "function", "call")
_KIND_BY_KEY = {
    "rules": "gate",
    "workflow": "call",
    "workflow_from": "call",
    "reads": "function",
    "duration": "wait",
    "every": "wait",
    "event": "wait",
    "when": "branch",
    "outcome": "finish",
}
_NOT_IN_A_BRANCH = ("max_visits", "verify_on", "fsm_mode")  # nor is any transition


def infer_kind(draft: Draft, data: dict[str, Any]) -> str:
    """Fill in `kind`, from a key that only one kind has or else from the step's script."""
    has_script = draft.section.script is not None
    # These may as well be another kind's keys, with a mistake beside them.
    doubtful = {"with": "set"} | ({"deadline": "wait"} if has_script else {})
    for key, kind in (_KIND_BY_KEY | doubtful).items():
        if key in data and "kind" not in data:
            data["kind"] = kind
            if key in doubtful:
                message, hint = (
                    f"A step with `{key}` needs `kind`.",
                    f'Add kind = "{kind}".',
                )
                draft.body.document.report(
                    "missing-key", draft.origin, (key,), message, hint
                )
    return kind_of(
        data.setdefault("kind", "run_script" if has_script else "request_action")
    )


def keys_of_branch(keys: Sequence[str]) -> tuple[str, ...]:
    return (
        *(key for key in keys if not (is_route(key) or key in _NOT_IN_A_BRANCH)),
        "if",
    )


def refuse_transition(branch: Draft, where: Where) -> None:
    hint = (
        "The `parallel` step has the transitions, above its first branch."
        " For several steps in one branch, make it a `call`."
    )
    message = "A branch has no transitions: it ends as `done` or `fail`."
    document = branch.body.document
    if not branch.body.has_misplaced_goto:  # once for a branch is enough
        document.report("bad-structure", branch.origin, where, message, hint)
    # Its target may be meant for the `parallel` step.
    branch.body.has_misplaced_goto, document.has_graph = True, False


def complete_branch(document: Document, draft: Draft) -> bool:
    """Fill in its kind, its id and its choices. False if it can't be a branch."""
    section, origin, body, data = draft
    assert data is not None and section.fork
    kind = infer_kind(draft, data)
    if name := (unnumbered_id if document.is_plain else default_id)(body.title):
        data.setdefault("id", name)
    if kind not in BRANCH_KINDS and not (kind == "wait" and "event" in data):
        message = f"A branch can't be of kind `{kind}`."
        hint = f"It is one of {listing(BRANCH_KINDS)}, or has an `event`. For any other, call a workflow."
        document.report("bad-structure", origin, ("kind",), message, hint)
        return False
    if data.get("id") in (DONE, FAIL, *["finish"] * document.is_plain):
        what = "a plain workflow" if data["id"] == "finish" else "a branch"
        message = f"`{data['id']}` is how {what} ends, so it can't be a branch's id."
        document.report(
            "bad-structure", origin, ("id",), message, "Give it another `id`."
        )
        return False
    for key in sorted(data.keys() & filter(is_route, STEP_KEYS)):
        refuse_transition(draft, (key,))
        del data[key]
    if "save_error_to" in data and "save_failed_to" not in data:
        message = "A branch that fails sets no values, so this would never be set."
        hint = "Its error is shown with the step after the join."
        document.report("bad-config", origin, ("save_error_to",), message, hint)
        del data["save_error_to"]
    if kind == "run_script" and document.is_plain:
        data.setdefault("timeout", SCRIPT_SECONDS)
    for piece, place in body.parts(section.text):
        if isinstance(piece, Goto):
            refuse_transition(draft, place)
    parts = [_without_gotos(body, section.text)]
    if kind == "request_action":
        choices = done_or_fail(body, data)
        parts = [_without_gotos(body, section.fork.text), *parts, choices]
    section.text = "\n\n".join(filter(None, parts))
    return True


def done_or_fail(body: Body, data: Mapping[str, Any]) -> str:
    """The text of the two choices that end a branch or an item."""
    done, fail = (
        body.directives.placeholder(each, body.section.place)
        for each in (Goto(DONE), Goto(FAIL, () if data.get("outputs") else None))
    )
    return f"{WHEN_DONE}: `{done}`\nIf it can't be done: `{fail}`"


def _without_gotos(body: Body, text: str) -> str:
    return "".join(
        (
            each
            if not isinstance(each, Placeholder)
            else body.directives.placeholder(each.piece, each.place)
        )
        for each in body.directives.split(text)
        if not (isinstance(each, Placeholder) and isinstance(each.piece, Goto))
    )


def attach(document: Document, step: Step, keys: Keys, body: Body) -> None:
    """Make the step a branch of the `parallel` step above it."""
    keys.origin.jumps.clear()  # `done` and `fail` are no steps
    assert body.section.fork
    step.branch_of = body.section.fork.step_id or "?"
    fork = document.workflow.steps.get(step.branch_of)
    if not isinstance(fork, Parallel) or step.id in document.origins:
        return  # the fork could not be read, or the id is taken, which is said elsewhere
    of_fork, condition = document.origins[fork.id], None
    if source := keys.text("if"):
        # It is the fork that decides, with the values from before any branch.
        path = ("if", len(fork.branches))
        of_fork.places[path] = keys.origin.at(keys.path("if"))
        reader = StepReader(Keys(document, of_fork, {}, (), ""), body)
        condition = reader.expression(source, path)
    sets = next((each.sets for each in step.exits() if each.target == DONE), ())
    setters = {
        name: f"the branch `{arm.step}`" for arm in fork.branches for name in arm.sets
    }
    setters |= dict.fromkeys(fork.declared(), "`save_failed_to`")
    for name in (each for each in sets if each in setters):
        message = f"`{name}` is set by {setters[name]} too, and one would overwrite the other."
        table = next(
            (key for key in ("outputs", "save") if name in keys.table(key)), None
        )
        key = (
            (table, name)
            if table
            else tuple(
                k for k, v in keys.data.items() if v == name and k.startswith("save")
            )[:1]
        )
        document.report(
            "bad-config",
            keys.origin,
            key,
            message,
            "Give each branch names of its own.",
        )
        document.clashes.add(keys.origin.at(key))
    fork.branches += (Arm(step.id, tuple(dict.fromkeys(sets)), condition),)


def check_forks(document: Document, drafts: Sequence[Draft]) -> None:
    """Report a `parallel` step that has no branch, or fewer than it needs."""
    for section, origin, _, _ in drafts:
        fork = document.workflow.steps.get(section.step_id or "")
        if not isinstance(fork, Parallel):
            continue
        number = sum(each.section.fork is section for each in drafts)
        if not number:
            hint = f"Each heading with {'#' * (section.level + 1)} below it is one."
            document.report(
                "bad-structure", origin, (), "This `parallel` step has no branch.", hint
            )
        elif (fork.need or 0) > number:
            message = (
                f"`need` asks for {fork.need} branches, and the step has only {number}."
            )
            document.report(
                "bad-config",
                origin,
                ("need",),
                message,
                "Leave it out to need them all.",
            )
            document.has_lost_values = True  # nobody knows which values are certain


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
