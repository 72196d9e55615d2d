"""Compare two versions of a project, and attach each risk to the changes that cause it."""

from collections.abc import Iterator, Mapping

from statemark.migration.risk import Dependencies, Risk, risks_in, substance, unpassed
from statemark.migration.risk.edits import renamed_branch_risks
from statemark.migration.risk.renames import find_renames, renamed
from statemark.model.flow import Bits
from statemark.model.workflow import Workflow

from ..checks import ceiling
from ..graphs import reachable
from .changes import Change, Comparison, own_steps, workflow_changes
from .revision import RevisionFiles
from .script_files import NamedFiles


def compare(
    before: Mapping[str, Workflow],
    after: Mapping[str, Workflow],
    files: RevisionFiles | None = None,
) -> list[Comparison]:
    """The workflows that differ. `files` are those of `before`, to hold against the disk."""
    comparisons = _pair(before, after)
    olds = {each.name: each.old for each in comparisons if each.old}
    feeding = Dependencies({**before, **olds}, after)
    risks: dict[str, list[Risk]] = {}
    for name, risk in risks_in(feeding):
        risks.setdefault(name, []).append(risk)

    named = NamedFiles(files) if files else None
    for each in comparisons:
        found = risks.get(each.name, [])
        if not (each.old and each.new):
            each.changes[0].risks = [risk.reason for risk in found]
            continue
        mark_risks(each.old, each.new, each.changes, found)
        for change in each.changes:
            if change.change == "step-renamed" and change.step:
                own = renamed_branch_risks(
                    each.new, [change.step], feeding.feeders[each.name]
                )
                change.risks += [risk.reason for risk in own]
        for file in named.changes(feeding.programs[0][each.name]) if named else ():
            kind = "file-removed" if file.is_removed else "file-changed"
            each.changes.append(Change(kind, f"`{file.path}`", risks=[file.reason]))
        was = ceiling.ceiling(before[each.old.name], before)
        each.changes += _ceiling_changes(
            each.name, was, ceiling.ceiling(each.new, after)
        )
    return sorted(
        (each for each in comparisons if each.changes), key=lambda each: each.name
    )


def _ceiling_changes(
    name: str, old: ceiling.Ceiling, new: ceiling.Ceiling
) -> Iterator[Change]:
    was = old["agent_steps"]
    if was != new["agent_steps"]:
        detail = f"{ceiling.in_words(new)} (was {'unbounded' if was is None else was})"
        why = " and ".join(ceiling.why_unbounded(new, name))
        yield Change("ceiling-changed", f"{detail}, because {why}" if why else detail)


def _pair(
    before: Mapping[str, Workflow], after: Mapping[str, Workflow]
) -> list[Comparison]:
    """Match old and new workflows by name, or by content if one was renamed."""
    gone = {
        repr(substance(each)): name
        for name, each in before.items()
        if name not in after
    }
    comparisons = []
    for name, new in after.items():
        was = name if name in before else gone.pop(repr(substance(new)), None)
        comparison = _compare(name, None if was is None else before[was], new)
        if was not in (name, None):
            comparison.changes.insert(0, Change("workflow-renamed", f"was `{was}`"))
        comparisons.append(comparison)
    kept = {each.old.name for each in comparisons if each.old}
    return comparisons + [
        _compare(name, old, None) for name, old in before.items() if name not in kept
    ]


def _compare(name: str, old: Workflow | None, new: Workflow | None) -> Comparison:
    if old is None or new is None:
        size = next(len(own_steps(each)) for each in (old, new) if each)
        kind = "workflow-added" if new else "workflow-removed"
        return Comparison(name, old, new, [Change(kind, f"{size} steps")])
    renames = find_renames(old, new)
    old = renamed(old, renames)
    return Comparison(name, old, new, workflow_changes(old, new, renames))


def mark_risks(
    old: Workflow, new: Workflow, changes: list[Change], risks: list[Risk]
) -> None:
    """Add each risk's reason to the changes that cause it."""
    by_step: dict[str, list[Change]] = {}
    for change in changes:
        if change.change != "step-renamed":
            by_step.setdefault(change.step or "", []).append(change)
    bypasses: dict[str, list[Risk]] = {}
    for risk in risks:
        if risk.bypassed:
            bypasses.setdefault(risk.bypassed, []).append(risk)
        elif not risk.causes:
            _blame(_most_significant(by_step.get(risk.step, [])), risk, changes)
    _mark_bypasses(old, new, changes, bypasses)

    for risk in (each for each in risks if each.causes):
        own = by_step.get(risk.step, [])
        causes = [each for each in own if each.part in risk.causes]
        causes = causes or _most_significant(own if risk.step else [])
        # One reason is enough for a change.
        unmarked = [each for each in causes if not each.risks]
        if unmarked or not causes:
            _blame(unmarked, risk, changes)


def _most_significant(changes: list[Change]) -> list[Change]:
    return (
        [each for each in changes if each.change in ("step-added", "step-removed")]
        or [each for each in changes if each.change != "wording-changed"]
        or changes
    )


def _mark_bypasses(
    old: Workflow, new: Workflow, changes: list[Change], bypasses: dict[str, list[Risk]]
) -> None:
    """Mark the changes that open a way round a guard."""
    bits = Bits()
    flow = unpassed(new, bits, list(bypasses))
    # A way round a guard may lead through steps that are new.
    new_before: dict[str, list[str]] = {}
    for name in new.steps.keys() - old.steps.keys():
        for edge in new.steps[name].edges():
            if not edge.is_checked:
                new_before.setdefault(edge.target, []).append(name)
    for guard, found in bypasses.items():
        steps = (risk.step for risk in found)
        exposed = reachable(steps, lambda name: new_before.get(name, ()))
        ways = [
            each
            for each in changes
            if each.change
            in ("transition-added", "transition-changed", "start-changed")
            and each.target in exposed
            and (each.step is None or flow.facts.get(each.step, 0) & bits.of([guard]))
        ]
        ways += [  # or the guard is a callee, and a step no longer calls it
            each
            for each in changes
            if each.change in ("setting-changed", "kind-changed", "step-removed")
            and getattr(old.steps[each.step or ""], "workflow", None) == guard
            and getattr(new.steps.get(each.step or ""), "workflow", None) != guard
        ]
        # A `verify` that is gone or guards less has a risk of its own.
        parts = {each.part for each in changes if each.step == guard}
        is_weakened = "verify_on" in parts or (
            "script" in parts and not new.steps[guard].is_guard
        )
        for way in ways:
            way.risks.append(f"it leads round `{guard}`")
        if not (ways or is_weakened):
            _blame([], found[0], changes)


def _blame(causes: list[Change], risk: Risk, changes: list[Change]) -> None:
    if not causes:  # no risk may go unreported for want of a change to carry it
        causes = [Change("step-changed", "", risk.step or None)]
        changes += causes
    for change in causes:
        change.risks.append(risk.reason)
