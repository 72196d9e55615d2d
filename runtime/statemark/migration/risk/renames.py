"""Tell a renamed step from one step removed and another added."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from ...model.workflow import Step, Workflow
from ...steps.routes import retargeted
from ...steps.undo import undo_id
from ..versions import substance


def find_renames(old: Workflow, new: Workflow) -> dict[str, str]:
    """Pair a step that went with one that came, where one clue singles out both."""
    renames: dict[str, str] = {}
    for clue in (_content, _wording, _title, _neighbours):
        before = renamed(old, renames)
        gone = _group(
            before, [name for name in before.steps if name not in new.steps], clue
        )
        came = _group(
            new, [name for name in new.steps if name not in before.steps], clue
        )
        renames |= {
            names[0]: came[key][0]
            for key, names in gone.items()
            if len(names) == len(came.get(key, ())) == 1
        }
    return renames


def _group(
    workflow: Workflow, names: list[str], clue: Callable[[Workflow, Step], Hashable]
) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for name in names:
        step = workflow.steps[name]
        # A function step's name says which code runs, so another name is another step.
        # An undo goes with its step.
        if not (step.is_function or step.undoes) and (key := clue(workflow, step)):
            groups.setdefault((step.kind, key), []).append(name)
    return groups


def _content(_: Workflow, step: Step) -> Hashable:
    """All but its name and where it leads."""
    anonymous = retargeted(replace(step, undo=None), lambda _: "")
    return repr([substance(anonymous), substance(anonymous.text)])


def _wording(workflow: Workflow, step: Step) -> Hashable:
    return _content(workflow, step), *step.targets()


def _title(_: Workflow, step: Step) -> Hashable:
    return step.title


def _neighbours(workflow: Workflow, step: Step) -> Hashable:
    """Its place in the graph, which counts only along with a shared first line."""
    lines = (getattr(step, "script", None) or step.text).lines
    if step.branch_of:  # its siblings begin with the same text
        shared = workflow.steps[step.branch_of].text.lines
        lines = tuple(line for line in lines if line and line not in shared)
    first_line = lines[:1]
    sources = frozenset(
        name
        for name, other in workflow.steps.items()
        if name != step.id and step.id in other.targets()
    )
    return first_line and (
        repr(first_line),
        sources,
        frozenset(step.targets()) - {step.id},
    )


def renamed(workflow: Workflow, renames: Mapping[str, str]) -> Workflow:
    """The workflow as it would be if only these steps had been renamed."""
    if not renames:
        return workflow
    undos = ((workflow.steps[was].undo, now) for was, now in renames.items())
    renames = {**renames, **{undo: undo_id(now) for undo, now in undos if undo}}
    steps = [
        retargeted(step, lambda name: renames.get(name, name))
        for step in workflow.steps.values()
    ]
    return replace(
        workflow,
        start=renames.get(workflow.start, workflow.start),
        steps={step.id: step for step in steps},
    )
