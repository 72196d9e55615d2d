"""Work that came back: the loops of a run that a failure or a choice caused."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from statemark.engine.state import Event
from statemark.model.workflow import Step, Workflow
from statemark.steps.run_script import RunScript

from .visits import Return, Visit, returns

# The workflow of a visit, if it can be had. The log does not say what else a step could choose.
WorkflowOf = Callable[[Event], Workflow | None]
_UNCHOSEN = ("exhausted", "deadline", "branch")
_SLEEP = re.compile(r"(#.*\n)*\s*sleep\b[^;&|\n]*\s*")


class Rework(NamedTuple):
    visits: list[Visit]  # those whose results did not stand
    sent_by: str | None  # a step, or None for a rewind
    why: str  # failure, choice, retry or rewind


def reworks(log: Sequence[Event], workflow_of: WorkflowOf) -> Iterator[Rework]:
    """Not what a gate or a person has traced to one step, which is a mistake already."""
    traced = set(_traced_returns(log))
    for back in returns(log):
        event = back.event
        if event["event"] != "back":
            found = _of_loop(back.lap, workflow_of)
        elif event.get("rewind"):
            found = Rework(_work_in(back.lap), None, "rewind")
        else:
            found = None if id(event) in traced else _of_retry(back)
        if found and found.visits:
            yield found


def _traced_returns(log: Sequence[Event]) -> Iterator[int]:
    is_traced: dict[str, bool] = {}
    for event in log:
        path = event.get("branch", "")
        if event["event"] in ("rejected", "corrected"):
            is_traced[path] = event["event"] == "corrected" or bool(event.get("set_by"))
        elif event["event"] == "back" and is_traced.get(path):
            yield id(event)


def _of_retry(back: Return) -> Rework:
    first, target = back.lap[0], back.event["target"]
    own = [first] if first.step == target else first.with_inner()
    asked = [each for each in own if each.step == target]
    return Rework(asked, back.event["step"], "retry")


def _work_in(visits: Iterable[Visit], *, only_failed: bool = False) -> list[Visit]:
    return list(
        dict.fromkeys(
            each
            for visit in visits
            for each in visit.with_inner(only_failed=only_failed)
            if each.has_worked
        )
    )


def _of_loop(lap: list[Visit], workflow_of: WorkflowOf) -> Rework | None:
    """What a failure or a choice in the lap sent back: the work in it, or else that before it."""
    workflow = workflow_of(lap[0].event)
    if workflow and not all(each.step in workflow.steps for each in lap):
        workflow = None  # the run was migrated on the way
    for index in reversed(range(len(lap))):
        if lap[index].has_failed and _took_failure_route(lap, index, workflow):
            is_repaired = _has_repair(lap[index + 1 :], workflow_of)
            return _of_failure(lap, index, is_repaired)
    for index in reversed(range(len(lap))):
        judges = _judges(lap, index, workflow)
        if judges and _chose_to_return(lap, index, workflow):
            judged = [
                each for each in lap[: lap.index(judges[-1])] if each not in judges
            ]
            visits = _work_in(judged)
            # With no work before the loop was entered, it is a loop over tasks.
            is_review = any(each.is_work for each in lap[0].way()[:-1])
            if not visits and is_review and _has_repair(lap[index + 1 :], workflow_of):
                visits = _work_in(filter(None, [lap[0].latest_work]))
            return Rework(visits, judges[-1].step, "choice")
    return None


def _has_repair(visits: list[Visit], workflow_of: WorkflowOf) -> bool:
    """Whether any is work, or a script that does more than sleep."""
    for visit in (each for outer in visits for each in outer.with_inner()):
        if visit.has_worked:
            return True
        if visit.kind == "run_script":
            workflow = workflow_of(visit.event)
            step = workflow.steps.get(visit.step) if workflow else None
            pieces = step.script.pieces() if isinstance(step, RunScript) else []
            code = "".join(each for each in pieces if isinstance(each, str))
            if not _SLEEP.fullmatch(code):
                return True
    return False


def _of_failure(lap: list[Visit], index: int, is_repaired: bool) -> Rework | None:
    failed, after = lap[index], lap[index + 1 :]
    if not is_repaired and any(each.kind == "wait" for each in after):
        return None  # a poll
    visits = _work_in(lap[:index])
    if any(each is not failed for each in _work_in([failed], only_failed=True)):
        visits += _work_in([failed], only_failed=True)
    if not visits and is_repaired:
        visits = _work_in([failed.latest_work]) if failed.latest_work else [failed]
    return Rework(visits, failed.step, "failure")


def _took_failure_route(
    lap: list[Visit], index: int, workflow: Workflow | None
) -> bool:
    """Not if the failure was let pass, and the run went on as after a success."""
    if workflow is None:
        return True
    later = [each.step for each in lap[index + 1 :]]
    step = _straight_on(workflow.steps[lap[index].step])
    if not later:
        return step != lap[0].step
    passed = {lap[0].step, lap[index].step}
    while step in workflow.steps and step not in passed:
        if step in later:
            return False
        passed.add(step)
        step = _straight_on(workflow.steps[step])
    return True


def _straight_on(step: Step) -> str:
    """Where it goes if all is well, or nothing if that depends."""
    kinds = ("success", "next", "choice")
    targets = {edge.target for edge in step.edges() if edge.kind in kinds}
    return targets.pop() if len(targets) == 1 else ""


def _judges(lap: list[Visit], index: int, workflow: Workflow | None) -> list[Visit]:
    """Who decided at this visit: its own answer, or the answers that a `branch` reads."""
    visit = lap[index]
    if visit.kind != "branch" or workflow is None:
        return [visit] * visit.is_answered
    reads = workflow.steps[visit.step].reads()
    return [
        each
        for each in lap[:index]
        if each.values.intersection(reads)
        and any(inner.is_answered for inner in each.with_inner())
    ]


def _chose_to_return(lap: list[Visit], index: int, workflow: Workflow | None) -> bool:
    """Whether another choice could have finished without the lap's first step, and this can't."""
    if workflow is None:
        return lap[index].kind == "ask_human" and 0 < index == len(lap) - 1
    first, taken = lap[0].step, lap[(index + 1) % len(lap)].step
    step = workflow.steps[lap[index].step]
    avoided = {first, step.id}
    return not _can_finish(workflow, [taken], avoided) and _can_finish(
        workflow, _targets(step), avoided
    )


def _targets(step: Step) -> list[str]:
    return [edge.target for edge in step.edges() if edge.kind not in _UNCHOSEN]


def _can_finish(workflow: Workflow, starts: list[str], avoided: set[str]) -> bool:
    pending, seen = list(starts), set(avoided)
    while pending:
        name = pending.pop()
        if name in seen or name not in workflow.steps:
            continue
        seen.add(name)
        step = workflow.steps[name]
        if step.ends and not step.ends_badly:
            return True
        pending += _targets(step)
    return False
