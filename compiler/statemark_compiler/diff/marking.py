"""Putting each risk on the changes that bring it about."""

from statemark.migration.risk import Risk, unpassed
from statemark.model.flow import Bits
from statemark.model.workflow import Workflow

from .changes import Change


def mark_risks(
    old: Workflow, new: Workflow, changes: list[Change], risks: list[Risk]
) -> None:
    by_step: dict[str, list[Change]] = {}
    for change in changes:
        if change.change != "step-renamed":
            by_step.setdefault(change.step or "", []).append(change)
    bypasses: dict[str, list[Risk]] = {}
    for risk in risks:
        if risk.bypassed:
            bypasses.setdefault(risk.bypassed, []).append(risk)
        elif not risk.causes:
            _blame(_weightiest(by_step.get(risk.step, [])), risk, changes)
    _mark_bypasses(old, new, changes, bypasses)

    for risk in (each for each in risks if each.causes):
        own = by_step.get(risk.step, [])
        causes = [each for each in own if each.part in risk.causes]
        causes = causes or _weightiest(own if risk.step else [])
        # One reason is enough for a change.
        unmarked = [each for each in causes if not each.risks]
        if unmarked or not causes:
            _blame(unmarked, risk, changes)


def _weightiest(changes: list[Change]) -> list[Change]:
    return (
        [each for each in changes if each.change in ("step-added", "step-removed")]
        or [each for each in changes if each.change != "wording-changed"]
        or changes
    )


def _mark_bypasses(
    old: Workflow, new: Workflow, changes: list[Change], bypasses: dict[str, list[Risk]]
) -> None:
    bits = Bits()
    flow = unpassed(new, bits, list(bypasses))
    for guard, found in bypasses.items():
        exposed = {risk.step for risk in found}
        # A way round may lead through steps that are new.
        while (
            leading := {
                name
                for name, step in new.steps.items()
                if name not in old.steps
                and exposed
                & {edge.target for edge in step.edges() if not edge.is_checked}
            }
            - exposed
        ):
            exposed |= leading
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
