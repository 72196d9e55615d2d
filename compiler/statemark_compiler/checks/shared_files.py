"""No branch or parallel item may reach an irreversible step that reads a `path`.

A sibling could change the file between its check and its use.
"""

from collections.abc import Callable, Iterator

from statemark.model.workflow import Step, Workflow
from statemark.steps.call import Call

from ..model import Document

# The callee that a step names, with its types inferred. None if it is unknown.
CalleeOf = Callable[[Step], Workflow | None]


def files_acted_on(workflow: Workflow, step: Step) -> list[str]:
    reads = workflow.acted_on(step) if step.irreversible else ()
    return [name for name in reads if name in workflow.guarded_paths]


def shared_files(document: Document, callee_of: CalleeOf) -> None:
    workflow = document.workflow
    for step in workflow.steps.values():
        has_items = isinstance(step, Call) and step.for_each and step.parallel
        if not (step.branch_of or has_items):
            continue
        origin = document.origins[step.id]
        for name in files_acted_on(workflow, step):
            mentions = (each.where for each in origin.mentions if each.name == name)
            message = f"The irreversible branch `{step.id}` reads the path `{name}`, and another branch could change that file after its check."
            hint = "Move this step out of the `parallel` step, with its guard."
            document.report(
                "unchecked-value", origin, next(mentions, ()), message, hint
            )
        found = next(_actions(callee_of(step), callee_of), None)
        if found is None:
            continue
        calls, action, name = found
        if step.branch_of:
            who, sibling, key = f"The branch `{step.id}`", "branch", "workflow"
            hint = "Make this call before or after the `parallel` step."
        else:
            who, sibling, key = f"Each item of `{step.id}`", "item", "parallel"
            hint = (
                "Remove `parallel`, or do that step in a second `for_each` without it."
            )
        message = (
            f"{who} can reach the irreversible step `{action}` of {calls}, which reads"
            f" the path `{name}`. Another {sibling} could change that file after its check."
        )
        document.report("unchecked-value", origin, (key,), message, hint)


def _actions(
    first: Workflow | None, callee_of: CalleeOf
) -> Iterator[tuple[str, str, str]]:
    """Nearest first: the workflow in words, its irreversible step and the path's name."""
    pending = [first] if first else []
    seen = {each.name for each in pending}
    for workflow in pending:
        way = f" (by way of `{pending[0].name}`)" * (workflow is not first)
        for step in workflow.steps.values():
            for name in files_acted_on(workflow, step):
                yield f"`{workflow.name}`{way}", step.id, name
            callee = callee_of(step)
            if callee and callee.name not in seen:
                seen.add(callee.name)
                pending.append(callee)
