"""Risks in what feeds a guard or an irreversible step: values, conditions, scripts and calls."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields

from ...model.text import Text
from ...model.types import STR, Type
from ...model.workflow import Step, Workflow
from ...steps.branch import Branch
from ...steps.call import Call
from ...steps.finish import Finish
from ...steps.parallel import Parallel
from ...steps.routes import is_route
from ...steps.run_script import RunScript
from ...steps.set import Set
from .dependencies import (
    ERROR_TEXT,
    Feeders,
    Goal,
    Version,
    is_bounded,
    only_guards,
    returned,
)
from .guards import Risk, differs, meaning
from .routes import Routes

_SCRIPT_KEYS = ("script", "env", "timeout", "retries")
_SCRIPT_KEYS_THAT_SAVE = ("save_stdout_to", "save_stderr_to")
_CALL_KEYS = ("workflow", "workflow_from", "for_each")
# The fields that have a rule of their own here, or can't matter. To change any other is a risk.
_COMMON_KEYS = tuple(each.name for each in fields(Step))
_JUDGED_KEYS = {
    "request_action": (*_SCRIPT_KEYS, "verify_on"),  # by `guard_risks`
    "run_script": (*_SCRIPT_KEYS, *_SCRIPT_KEYS_THAT_SAVE, "retry_delay"),
    "wait": ("duration", "every"),  # they only hold a run up
    "set": ("values",),
    "call": (*_CALL_KEYS, "values", "save", "save_failed_to", "save_error_to"),
    "parallel": ("branches", "save_failed_to"),
    "finish": ("outcome", "values"),
}


def feeder_risks(
    old: Version | None, new: Version, program: Mapping[str, Feeders]
) -> Iterator[Risk]:
    for step in new.workflow.steps.values():
        was = old.workflow.steps.get(step.id) if old else None
        if isinstance(step, Call) and not isinstance(was, Call):
            yield from _new_call(new.name, step, program)
    for tag, goal in new.feeders.tags.items():
        if tag in new.workflow.tags and not (old and tag in old.workflow.tags):
            reason = f"with the tag `{tag}`, {goal.seen_from(new.name)} can choose it"
            yield Risk("", reason, causes=("tags",))
    if old:
        yield from _Edits(old, new, program).risks()
        yield from Routes(old, new).risks()


def _new_call(name: str, call: Call, program: Mapping[str, Feeders]) -> Iterator[Risk]:
    callee = program.get(call.workflow or "")
    if call.workflow_from:
        reached = f"whatever `{call.workflow_from}` names"
    elif callee and "action" in callee.holds:
        reached = callee.holds["action"].seen_from(name)
    else:
        return
    yield Risk(call.id, f"the new call `{call.id}` reaches {reached}")


def _other_keys(step: Step) -> tuple[str, ...]:
    judged = (*_COMMON_KEYS, "item_type", *_JUDGED_KEYS.get(step.kind, ()))
    keys = (each.name for each in fields(step))
    return tuple(key for key in keys if key not in judged and not is_route(key))


def _words_of(text: Text) -> list[object]:
    return [each.split() if isinstance(each, str) else each for each in text.pieces()]


class _Edits:
    def __init__(
        self, old: Version, new: Version, program: Mapping[str, Feeders]
    ) -> None:
        self.old, self.new, self.program = old.workflow, new.workflow, program
        self.version, self.found = new, new.feeders

    def _words(self, goal: Goal) -> str:
        return goal.seen_from(self.version.name)

    def _role(self, step: str) -> str:
        if goal := self.found.deciders.get(step):
            return f"decides the way to {self._words(goal)}"
        if goal := self.found.working.get(step):
            return f"feeds {self._words(goal)}"
        return f"lies on the way to {self._words(self.found.steps[step])}"

    def _feeds(self, step: str, name: str, how: str, goal: Goal, *causes: str) -> Risk:
        reason = f"`{name}` {how}, and it feeds {self._words(goal)}"
        return Risk(step, reason, causes=causes)

    def risks(self) -> Iterator[Risk]:
        old, new, found = self.old, self.new, self.found
        yield from self._declarations("", "value", old.inputs, new.inputs, found.values)
        yield from self._declarations(
            "", "output", old.outputs, new.outputs, found.outputs
        )
        for each in (
            new.steps.values() if _words_of(old.brief) != _words_of(new.brief) else ()
        ):
            if each.irreversible and each.waits_for:
                reason = f"the brief is part of the instruction of the irreversible `{each.id}`"
                yield Risk("", reason, causes=("brief",))
        for name in {**old.steps, **new.steps}:
            was, step = old.steps.get(name), new.steps.get(name)
            if name not in found.steps or (was and only_guards(was)):
                continue  # any change to a guard is a risk already
            if was is None:
                yield from self._new_step(new.steps[name])
            elif step is None:
                yield Risk(name, f"`{name}` is gone, and it {self._role(name)}")
            elif step.irreversible:
                continue
            elif was.branch_of != step.branch_of:
                how = (
                    f"a branch of `{step.branch_of}`" if step.branch_of else "no branch"
                )
                reason = f"`{name}` is now {how}, and it {self._role(name)}"
                yield Risk(name, reason, causes=("branch_of",))
            elif was.kind != step.kind:
                reason = f"`{name}` is of another kind, and it {self._role(name)}"
                yield Risk(name, reason, causes=("kind",))
            else:
                yield from self._limits(was, step)
                if name in found.working:
                    yield from self._step(was, step)

    def _declarations(
        self,
        step: str,
        noun: str,
        old: Mapping[str, Type],
        new: Mapping[str, Type],
        feeding: Mapping[str, Goal],
    ) -> Iterator[Risk]:
        for name in (each for each in {**old, **new} if each in feeding):
            # Whatever reads a name that only one version has is itself new or changed.
            is_shared = name in self.old.types and name in self.new.types
            if name not in old:
                how = "is set in a new place" if is_shared else None
            elif name not in new:
                counts = is_shared or is_bounded(old[name])
                how = "is no longer set here" if counts else None
            else:
                how = _how_looser(old[name], new[name])
            if how:
                yield self._feeds(step, name, how, feeding[name], f"{noun} {name}")

    def _new_step(self, step: Step) -> Iterator[Risk]:
        if step.id not in self.found.working:
            return
        yield from self._declarations(
            step.id, "value", {}, step.declared(), self.found.values
        )
        if step.acts and (whole := self.found.holds.get("whole")):
            yield Risk(step.id, f"`{step.id}` is a new part of {self._words(whole)}")

    def _limits(self, old: Step, new: Step) -> Iterator[Risk]:
        for key, noun, route in (
            ("max_visits", "limit of visits", new.goto_on_exhausted),
            ("deadline", "deadline", new.goto_on_deadline),
        ):
            before, after = getattr(old, key), getattr(new, key)
            is_lower = after is not None and (before is None or after < before)
            leads_on = self.version.first.get(route or "")
            if before != after and (leads_on or not is_lower):
                reason = f"`{new.id}` has another {noun}, and it {self._role(new.id)}"
                yield Risk(new.id, reason, causes=(key,))

    def _step(self, old: Step, new: Step) -> Iterator[Risk]:
        yield from self._declarations(
            new.id, "value", old.declared(), new.declared(), self.found.values
        )
        yield from self._keys(
            old, new, (*dict.fromkeys(_other_keys(new) + _other_keys(old)),)
        )
        match old, new:
            case Branch(), Branch():
                yield from self._branch(old, new)
            case RunScript(), RunScript():
                yield from self._script(old, new)
            case Set(), Set():
                for name, goal in self._changed(old.values, new.values):
                    how = "is computed differently"
                    yield self._feeds(new.id, name, how, goal, "values")
            case Call(), Call():
                yield from self._call(old, new)
            case Parallel(), Parallel():
                yield from self._fork(old, new)
                if self.found.values.keys() & {*old.declared(), *new.declared()}:
                    yield from self._keys(old, new, ("save_failed_to",))
            case Finish(), Finish():
                yield from self._finish(old, new)
            case _ if (
                old.running.waits_for and new.running.waits_for and not new.branch_of
            ):
                yield from self._choices(old, new)

    def _changed(
        self,
        old: Mapping[str, object],
        new: Mapping[str, object],
        feeding: Mapping[str, Goal] | None = None,
    ) -> Iterator[tuple[str, Goal]]:
        feeding = self.found.values if feeding is None else feeding
        for name in {**old, **new}:
            if name in feeding and differs(old.get(name), new.get(name)):
                yield name, feeding[name]

    def _keys(self, old: Step, new: Step, keys: tuple[str, ...]) -> Iterator[Risk]:
        for key in keys:
            if differs(getattr(old, key, None), getattr(new, key, None)):
                reason = f"`{new.id}` {self._role(new.id)}"
                yield Risk(new.id, reason, causes=(key,))

    def _branch(self, old: Branch, new: Branch) -> Iterator[Risk]:
        before, after = (
            [(meaning(arm.condition), arm.goto) for arm in each.when]
            for each in (old, new)
        )
        if [test for test, _ in before] != [test for test, _ in after]:
            targets = sorted({goto for _, goto in {*before} ^ {*after}})
            reason = f"the conditions of `{new.id}` have changed, and it {self._role(new.id)}"
            causes = ("order", *(f"to {target}" for target in targets))
            yield Risk(new.id, reason, causes=causes)

    def _script(self, old: RunScript, new: RunScript) -> Iterator[Risk]:
        yield from self._keys(old, new, _SCRIPT_KEYS)
        for key in _SCRIPT_KEYS_THAT_SAVE:
            names = {getattr(old, key), getattr(new, key)}
            if names & self.found.values.keys():
                yield from self._keys(old, new, (key,))
        if new.id not in self.found.deciders and not new.outputs:
            return
        # An output that does not fit counts as a failure, so each one can decide the way.
        ways = self.version.ways[new.id].items()
        failures = (to for (kind, _), to in ways if kind in ("failure", "code"))
        failure_leads_on = any(self.version.first[each] for each in failures)
        for name in {**old.outputs, **new.outputs}:
            was, now = old.outputs.get(name), new.outputs.get(name)
            is_looser = was is not None and (now is None or _how_looser(was, now))
            if is_looser or (failure_leads_on and differs(was, now)):
                reason = f"`{new.id}` fails if `{name}` does not fit, and it {self._role(new.id)}"
                yield Risk(new.id, reason, causes=(f"value {name}",))

    def _call(self, old: Call, new: Call) -> Iterator[Risk]:
        yield from self._keys(old, new, _CALL_KEYS)
        if bool(old.save_failed_to) != bool(new.save_failed_to):
            yield from self._keys(old, new, ("save_failed_to",))
        callee = self.program.get(new.workflow or "")
        # A callee that is chosen at run time may do anything with any input.
        inputs = dict.fromkeys({**old.values, **new.values}, self.found.working[new.id])
        for name, goal in self._changed(
            old.values, new.values, callee.values if callee else inputs
        ):
            yield self._feeds(new.id, name, "is given another value", goal, "values")
        for name, goal in self._changed(old.save, new.save):
            yield self._feeds(new.id, name, "is saved from elsewhere", goal, "save")

    def _fork(self, old: Parallel, new: Parallel) -> Iterator[Risk]:
        """New, reordered and newly conditional branches. One that is gone is a risk of its own."""
        before = {arm.step: arm for arm in old.branches}
        for arm in new.branches:
            # With `need`, each branch that runs is one more chance of success.
            subject = arm.step if arm.step in self.found.steps else new.need and new.id
            if not subject:
                continue
            why = f"`{subject}` {self._role(subject)}"
            if arm.step not in before:
                yield Risk(arm.step, f"`{new.id}` has a new branch, and {why}")
            elif differs(before[arm.step].condition, arm.condition):
                reason = f"the `if` of `{arm.step}` has changed, and {why}"
                yield Risk(new.id, reason, causes=(f"to {arm.step}",))
        if new.limit and is_reordered(old, new):  # a failure stops those that wait
            reason = f"its branches start in another order, and `{new.id}` {self._role(new.id)}"
            yield Risk(new.id, reason, causes=("order",))

    def _finish(self, old: Finish, new: Finish) -> Iterator[Risk]:
        if old.outcome != new.outcome:
            yield from self._keys(old, new, ("outcome",))
            return
        outputs = self.found.outputs
        before = {name: returned(self.old, old, name) for name in outputs}
        after = {name: returned(self.new, new, name) for name in outputs}
        for name, goal in self._changed(before, after, outputs):
            yield self._feeds(new.id, name, "is computed differently", goal, "values")
        saved = outputs.get(ERROR_TEXT)
        if saved and new.outcome == "failed" and list(old.text) != list(new.text):
            reason = f"a caller saves this text, and it feeds {self._words(saved)}"
            yield Risk(new.id, reason, causes=("text",))

    def _choices(self, old: Step, new: Step) -> Iterator[Risk]:
        """A choice that brings other outputs than before, or whose name now leads elsewhere."""
        for name, target in new.choice_names.items():
            was = old.choice_names.get(name, target)
            if was != target and was in new.choices and self.version.first[target]:
                reason = f"`{name}` now leads to `{target}`, and `{new.id}` {self._role(new.id)}"
                yield Risk(new.id, reason, causes=(f"choice {name}",))
        shared = old.outputs.keys() & new.outputs.keys() & self.found.values.keys()
        before = {to: shared & given.keys() for to, given in old.choices.items()}
        for target, given in new.choices.items():
            known = [before[target]] if target in before else [*before.values()]
            now = shared & given.keys()
            if self.version.first[target] and known and now not in known:
                name, how = min(now ^ known[0]), "comes with other choices"
                goal = self.found.values[name]
                yield self._feeds(new.id, name, how, goal, f"to {target}")


def is_reordered(old: Step, new: Step) -> bool:
    """Whether the branches or the conditions that both versions have come in another order."""
    before, after = (
        [
            e.label if e.kind == "when" else e.target
            for e in each.edges()
            if e.kind in ("when", "branch")
        ]
        for each in (old, new)
    )
    return [x for x in before if x in after] != [x for x in after if x in before]


def renamed_branch_risks(
    workflow: Workflow, renamed: Iterable[str], found: Feeders
) -> Iterator[Risk]:
    """The risks of renaming branches whose ids go into `save_failed_to`."""
    for name in renamed:
        fork = workflow.steps.get(workflow.steps[name].branch_of or "")
        for value in fork.declared() if fork else ():
            if goal := found.values.get(value):
                fed = goal.seen_from(workflow.name)
                yield Risk(name, f"`{value}` lists it by its id, and feeds {fed}")


def _how_looser(old: Type, new: Type) -> str | None:
    """How the new type lets more in, in words that follow the value's name. None if it does not."""
    if not new.required and repr(old.default) != repr(new.default):
        return "has a new default"
    if old.kind == new.kind and old.fetch != new.fetch:
        return "is fetched by another command"
    if _admits_more(old, new):
        return "has a looser type"
    inner = [(old.items or STR, new.items or STR)] if old.kind == "list" else []
    if old.fields and new.fields:
        inner += [(each, new.fields[key]) for key, each in old.fields.items()]
    return next(filter(None, (_how_looser(*pair) for pair in inner)), None)


def _admits_more(old: Type, new: Type) -> bool:
    if old.kind != new.kind and (old.kind, new.kind) != ("str", "enum"):
        return True
    return (
        (old.kind == "enum" and not {*new.values} <= {*old.values})
        or (old.min is not None and (new.min is None or new.min < old.min))
        or (old.max is not None and (new.max is None or new.max > old.max))
        # Whether one pattern is narrower than another is not worked out.
        or old.pattern not in (None, new.pattern)
        or old.tag not in (None, new.tag)
        or old.of != new.of
        or (new.scripts and not old.scripts)
        or (old.fields is not None and old.fields.keys() != (new.fields or {}).keys())
    )
