"""What changed between two versions of a workflow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from statemark.migration.risk import substance
from statemark.migration.risk.edits import is_reordered
from statemark.model.durations import spelt
from statemark.model.expressions import Constant, Expr
from statemark.model.subtyping import label
from statemark.model.text import Goto, Text
from statemark.model.types import Type, describe
from statemark.model.workflow import Edge, Step, Workflow
from statemark.steps.gate import Gate
from statemark.steps.parallel import Parallel
from statemark.steps.routes import is_route

_COMPARED_APART = (
    "id",
    "title",
    "text",
    "outputs",
    "script",
    "rules",
    "verify_on",
    "branches",
    "branch_of",
    "item_type",
    "undo",
)
_DURATIONS = ("deadline", "duration", "every", "agent_timeout")
_AS_WRITTEN = {"values": "with", "takes": "reads", "agent_timeout": "agent.timeout"}


@dataclass
class Change:
    change: str
    detail: str
    step: str | None = None
    target: str | None = None
    risks: list[str] = field(default_factory=list)
    part: str = ""  # as a risk names it among its `causes`


@dataclass
class Comparison:
    """One workflow's changes. In `old`, renamed steps have their new names."""

    name: str
    old: Workflow | None
    new: Workflow | None
    changes: list[Change]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"workflow": self.name}
            | {key: value for key, value in vars(each).items() if key != "part"}
            | {"risky": bool(each.risks)}
            for each in self.changes
        ]


def workflow_changes(
    old: Workflow, new: Workflow, renames: Mapping[str, str]
) -> list[Change]:
    """List the changes. In `old`, renamed steps have their new names already."""
    changes = list(_head_changes(old, new))
    changes += [
        Change("step-renamed", f"was `{was}`", step) for was, step in renames.items()
    ]
    before, after = own_steps(old), own_steps(new)
    for step in after.values():
        was_step = before.get(step.id)
        if was_step is None:
            changes.append(Change("step-added", step.kind, step.id))
        else:
            changes += _step_changes(
                was_step, step, is_renamed=step.id in renames.values()
            )
            undos = old.steps.get(was_step.undo or ""), new.steps.get(step.undo or "")
            changes += _undo_changes(step.id, *undos)
        changes += _transition_changes(step.id, was_step, step)
    for step in before.values():
        if step.id not in after:
            changes += [
                Change("step-removed", step.kind, step.id),
                *_transition_changes(step.id, step, None),
            ]
    return changes


def own_steps(workflow: Workflow) -> dict[str, Step]:
    """The steps without the undos, which a reader takes as parts of their steps."""
    return {name: step for name, step in workflow.steps.items() if not step.undoes}


def _undo_changes(name: str, old: Step | None, new: Step | None) -> Iterator[Change]:
    if old and new and getattr(old, "script", None) != getattr(new, "script", None):
        yield Change("script-changed", "its undo", name, part="undo")
    elif bool(old) != bool(new):
        detail = f"its undo is {'new' if new else 'gone'}"
        yield Change("script-changed", detail, name, part="undo")


def _head_changes(old: Workflow, new: Workflow) -> Iterator[Change]:
    if old.start != new.start:
        yield Change(
            "start-changed", f"was `{old.start}`", target=new.start, part="start"
        )
    if set(old.tags) != set(new.tags):
        yield Change(
            "tags-changed", f"{_shown(old.tags)} → {_shown(new.tags)}", part="tags"
        )
    if old.worktree != new.worktree:
        detail = f"`worktree`: {_shown(old.worktree)} → {_shown(new.worktree)}"
        yield Change("setting-changed", detail, part="worktree")
    is_rebriefed = _words(old.brief) != _words(new.brief)  # it holds the description
    is_redescribed = _words(old.description) != _words(new.description)
    if old.title != new.title or (is_redescribed and not is_rebriefed):
        yield Change("wording-changed", "the title or description")
    if is_rebriefed:
        yield Change("wording-changed", "the brief", part="brief")
    yield from _value_changes("input", None, old.inputs, new.inputs)
    yield from _value_changes("output", None, old.outputs, new.outputs)


def _value_changes(
    noun: str, step: str | None, old: Mapping[str, Type], new: Mapping[str, Type]
) -> Iterator[Change]:
    for name in {**new, **old}:
        part = f"output {name}" if noun == "output" and not step else f"value {name}"
        if name not in old or name not in new:
            declared = new.get(name) or old[name]
            yield Change(
                "value-added" if name in new else "value-removed",
                f"{noun} `{name}`: {label(declared)}",
                step,
                part=part,
            )
        elif substance(old[name]) != substance(new[name]):
            yield Change(
                "value-changed",
                f"{noun} `{name}`: {_declared(old[name])} → {_declared(new[name])}",
                step,
                part=part,
            )
        elif old[name] != new[name]:
            yield Change("wording-changed", f"the help of {noun} `{name}`", step)


def _declared(of: Type) -> str:
    extras = [f"fetched by {' '.join(of.fetch)}"] if of.fetch else []
    extras += [] if of.required else [f"default {of.default!r}"]
    return ", ".join([describe(of), *extras])


def _step_changes(old: Step, new: Step, is_renamed: bool) -> Iterator[Change]:
    if old.branch_of != new.branch_of:
        moves = [f"out of `{old.branch_of}`"] * bool(old.branch_of)
        moves += [f"into `{new.branch_of}`"] * bool(new.branch_of)
        yield Change(
            "setting-changed", f"moved {' and '.join(moves)}", new.id, part="branch_of"
        )
    if old.kind != new.kind:
        yield Change("kind-changed", f"{old.kind} → {new.kind}", new.id, part="kind")
        return
    yield from _value_changes("output", new.id, old.outputs, new.outputs)
    if old.waits_for == "agent":
        yield from _verify_changes(old, new)
    elif getattr(old, "script", None) != getattr(new, "script", None):
        yield Change("script-changed", "", new.id, part="script")
    if isinstance(old, Gate) and isinstance(new, Gate):
        yield from _rule_changes(old, new)
    if is_reordered(old, new):
        parts = "branches" if isinstance(new, Parallel) else "conditions"
        yield Change(
            "setting-changed", f"the order of its {parts}", new.id, part="order"
        )
    for key in dict.fromkeys(each.name for each in (*fields(new), *fields(old))):
        # A `verify` that comes or goes takes its keys with it.
        is_shared = key == "for_each" or (hasattr(old, key) and hasattr(new, key))
        if key in _COMPARED_APART or is_route(key) or not is_shared:
            continue
        if substance(getattr(old, key, None)) != substance(getattr(new, key, None)):
            detail = f"`{_AS_WRITTEN.get(key, key)}`: {_setting(old, key)} → {_setting(new, key)}"
            yield Change("setting-changed", detail, new.id, part=key)
    same_choices = old.targets() == new.targets()
    for name, target in new.choice_names.items():
        was = old.choice_names.get(name, target)
        if was != target and was in new.choices:
            same_choices = False
            detail = f"the choice `{name}`: to `{was}` → to `{target}`"
            yield Change("setting-changed", detail, new.id, part=f"choice {name}")
    if _words(old.text, same_choices) != _words(new.text, same_choices) or (
        old.title != new.title and not is_renamed
    ):
        yield Change("wording-changed", "", new.id, part="text")


def _verify_changes(old: Step, new: Step) -> Iterator[Change]:
    was, now = (getattr(each, "script", None) for each in (old, new))
    if was != now:
        how = " is new" if was is None else " is gone" if now is None else ""
        yield Change("script-changed", f"its `verify`{how}", new.id, part="script")
    # A choice that comes or goes is a change of its own.
    shared = old.choices.keys() & new.choices.keys()
    before, after = (
        [edge.target for edge in each.exits() if edge.is_checked] for each in (old, new)
    )
    if was and now and shared & {*before} != shared & {*after}:
        detail = f"`verify_on`: {_shown(before)} → {_shown(after)}"
        yield Change("setting-changed", detail, new.id, part="verify_on")


def _rule_changes(old: Gate, new: Gate) -> Iterator[Change]:
    before, after = (
        {rule.require.source: rule for rule in each.rules} for each in (old, new)
    )
    removed = [each for each in before if each not in after]
    added = [each for each in after if each not in before]
    if len(removed) == len(added) == 1:
        yield Change("rule-changed", f"`{removed.pop()}` → `{added.pop()}`", new.id)
    yield from (Change("rule-removed", f"`{source}`", new.id) for source in removed)
    yield from (Change("rule-added", f"`{source}`", new.id) for source in added)
    for source in (each for each in after if each in before):
        was, rule = before[source], after[source]
        if (was.layer, was.blame) != (rule.layer, rule.blame):
            yield Change(
                "rule-changed",
                f"`{source}`: now {rule.layer}, blaming {rule.blame or 'what it reads'}",
                new.id,
            )
        elif was.message != rule.message:
            yield Change("wording-changed", f"the message of `{source}`", new.id)


def _words(text: Text, with_gotos: bool = True) -> list[object]:
    return [each for each in text if with_gotos or not isinstance(each, Goto)]


def _setting(step: Step, key: str) -> str:
    value = getattr(step, key, None)
    if key == "tools":
        return "any" if value is None else ", ".join(value) or "none"
    return spelt(value) if key in _DURATIONS and value is not None else _shown(value)


def _shown(value: Any) -> str:
    match value:
        case Expr():
            return f"`{value.source}`"
        case Constant():
            return _shown(value.value)
        case Mapping():
            return (
                "{"
                + ", ".join(f"{key} = {_shown(each)}" for key, each in value.items())
                + "}"
            )
        case tuple() | list():
            return f"[{', '.join(map(_shown, value))}]"
    return (
        str(value).lower() if value is None or isinstance(value, bool) else str(value)
    )


def occasion(edge: Edge) -> str:
    """Words for when a transition is taken."""
    words = {
        "code": f"on exit {edge.label}",
        "when": f"if `{edge.label}`",
        "branch": f"a branch, if `{edge.label}`" if edge.label else "a branch",
        "exhausted": "when its visits are used up",
        "deadline": "at its deadline",
        "conflict": "on a conflict",
    }
    words |= {"choice": "a choice", "success": "on success", "failure": "on failure"}
    return words.get(edge.kind, edge.kind)


def _transition_changes(
    name: str, old: Step | None, new: Step | None
) -> Iterator[Change]:
    def by_target(step: Step | None) -> dict[str, list[Edge]]:
        edges: dict[str, list[Edge]] = {}
        for edge in step.edges() if step else ():
            edges.setdefault(edge.target, []).append(edge)
        return edges

    before, after = by_target(old), by_target(new)
    shared = old.outputs.keys() & new.outputs.keys() if old and new else set()
    for target in {**after, **before}:
        was, now = (
            " or ".join(sorted(map(occasion, each.get(target, ()))))
            for each in (before, after)
        )
        given = [
            shared & {each for edge in side.get(target, ()) for each in edge.sets}
            for side in (before, after)
        ]
        part = f"to {target}"
        if not was or not now:
            kind = "transition-added" if now else "transition-removed"
            yield Change(kind, now or was, name, target, part=part)
        elif was != now or given[0] != given[1]:
            detail = f"{now}; it was {was}"
            if was == now:
                detail = f"its outputs are now {_shown(sorted(given[1]))}"
            yield Change("transition-changed", detail, name, target, part=part)
