"""Two versions of a project: their changes, with the risks marked."""

from collections.abc import Mapping

from statemark.migration.risk import Feeding, Risk, risks_in, substance
from statemark.migration.risk.forks import renamed_branch_risks
from statemark.migration.risk.renames import find_renames, renamed
from statemark.model.workflow import Workflow

from .changes import Change, Comparison, own_steps, workflow_changes
from .marking import mark_risks
from .named_files import NamedFiles
from .revision import RevisionFiles


def compare(
    before: Mapping[str, Workflow],
    after: Mapping[str, Workflow],
    files: RevisionFiles | None = None,
) -> list[Comparison]:
    """The workflows that differ. `files` are those of `before`, to hold against the disk."""
    comparisons = _pair(before, after)
    olds = {each.name: each.old for each in comparisons if each.old}
    feeding = Feeding({**before, **olds}, after)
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
    return sorted(
        (each for each in comparisons if each.changes), key=lambda each: each.name
    )


def _pair(
    before: Mapping[str, Workflow], after: Mapping[str, Workflow]
) -> list[Comparison]:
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
