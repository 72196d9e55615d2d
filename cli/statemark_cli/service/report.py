"""`report`: how often steps were right, what work came back, and where time and money went."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from math import fsum, inf, prod
from typing import Any, NamedTuple

from statemark import Refused
from statemark.engine.state import Event
from statemark.model.workflow import Step, Workflow
from statemark.project.modules import load_text
from statemark.steps.run_script import RunScript

from .backend import host_for
from .log import Return, RunLog, Visit, is_in_line
from .settings import Settings


class Rework(NamedTuple):
    visits: list[Visit]  # those whose results did not stand
    sent_by: str | None  # a step, or None for a rewind
    why: str  # failure, choice, retry or rewind


def report(settings: Settings, name: str | None) -> dict[str, Any]:
    logs = settings.backend.logs()
    chosen = logs if name is None else _of_workflow(settings, logs, name)
    return summarise(chosen, workflow_finder(settings))


def workflow_finder(settings: Settings) -> Callable[[str, Event], Workflow | None]:
    """Make a function that finds the version of a workflow that a visit was in.

    A log from Temporal names none, and gets the present one.
    """
    open_run = lru_cache(maxsize=1)(settings.backend.open)

    @cache
    def present(name: str) -> Workflow | None:
        try:
            linked = host_for(settings.project, settings.folder).loader.link(name)
        except Refused:
            return None
        return load_text(linked["modules"][linked["name"]])

    def workflow_of(run: str, visit: Event) -> Workflow | None:
        if "frame" not in visit:
            return present(visit["workflow"])
        try:
            context = open_run(run).whole
            pin = context.heap.get(visit["frame"][0])["workflow"]
            return context.load(context.module(pin))
        except Refused:  # one run that can't be opened must not cost the report
            return None

    return workflow_of


def _of_workflow(
    settings: Settings, logs: dict[str, list[Event]], name: str
) -> dict[str, list[Event]]:
    """Keep the logs of the runs that started or called the workflow."""

    def runs_of(wanted: str) -> dict[str, list[Event]]:
        return {
            run: log
            for run, log in logs.items()
            if any(
                each["event"] == "called" and each["workflow"] == wanted for each in log
            )
        }

    loader = host_for(settings.project, settings.folder).loader
    # With none, the name may be a path, or a typo that the loader refuses.
    return runs_of(name) or runs_of(loader.link(name)["name"])


def summarise(
    logs: Mapping[str, Sequence[Event]],
    workflow_of: Callable[[str, Event], Workflow | None] = lambda run, visit: None,
) -> dict[str, Any]:
    """Work out the figures of `report` from the log of each run, by its id."""
    came_back: list[dict[str, Any]] = []
    errors: list[dict[str, Any]] = []
    tried: Counter[tuple[str, str]] = Counter()
    erred: Counter[tuple[str, str]] = Counter()
    endings: Counter[str | None] = Counter()
    flawless = thrown_away = 0
    read = {run: RunLog(events) for run, events in logs.items()}
    for run, log in read.items():
        errors += (own := [{"run": run} | each for each in log.errors()])
        thrown_away += sum(each.is_undone for each in _steps_taken(log))
        mistakes = [each for each in own if not each["overridden"]]
        redone = list(_reworks(log, partial(workflow_of, run)))
        came_back += (_as_json(run, each) for each in redone)
        first_tries = _first_tries(log.events, mistakes, redone)
        tried.update(first_tries.keys())
        erred.update(step for step, is_right in first_tries.items() if not is_right)
        endings[log.ending] += 1
        flawless += log.ending == "finished" and not mistakes and not redone

    steps = [
        {
            "workflow": workflow,
            "step": step,
            "runs": count,
            "first_try_rate": 1 - erred[workflow, step] / count,
        }
        for (workflow, step), count in tried.items()
    ]
    ended = len(logs) - endings[None]
    return {
        "runs": len(logs),
        **{ending: endings[ending] for ending in ("finished", "failed", "aborted")},
        "errors": errors,
        "lags": _lags(errors),
        "escaped": sum(each["found_by"] is None for each in errors),
        "thrown_away": thrown_away,
        "came_back": came_back,
        "steps": steps,
        "expected_rate": (
            prod(1 - erred[step] / count for step, count in tried.items())
            if steps
            else None
        ),
        "observed_rate": flawless / ended if ended else None,
        "effort": _effort(read),
        "checks": _checks(read, errors),
        "spending": _spending(read.values()),
    }


def _steps_taken(log: RunLog) -> Iterator[Visit]:
    """Yield a run's visits, less those that only stand for a person's correction."""
    return (each for each in log.visits if each.kind != "correction")


def _as_json(run: str, rework: Rework) -> dict[str, Any]:
    steps = dict.fromkeys(each.place for each in rework.visits)
    return {
        "run": run,
        "steps": [{"workflow": workflow, "step": step} for workflow, step in steps],
        "sent_by": rework.sent_by,
        "why": rework.why,
    }


def _first_tries(
    log: Sequence[Event], mistakes: list[dict[str, Any]], redone: list[Rework]
) -> dict[tuple[str, str], bool]:
    """For each step that set values or was answered: whether its first result stood."""
    firsts: dict[tuple[str, str], Event] = {}
    # A branch's values count as set at a join, which is any time before its next try.
    ends: dict[tuple[str, str], float] = {}
    positions: dict[tuple[str, str], int] = {}
    for position, event in enumerate(log):
        if event["event"] not in ("set", "answer"):
            continue
        step = event["workflow"], event["step"]
        positions.setdefault(step, position)
        first = firsts.setdefault(step, event)
        if "branch" not in first:
            ends[step] = first["clock"] + 1
        elif event.get("branch") == first["branch"] and event["clock"] > first["clock"]:
            ends.setdefault(step, event["clock"])
    wrong = set()
    for visit in (visit for each in redone for visit in each.visits):
        step = visit.place
        # A visit that failed may have given nothing, and the first result is then a second try.
        if step in firsts and (visit.results or [visit.position])[0] <= positions[step]:
            wrong.add(step)
    for each in mistakes:
        step = each["set_in"], each["set_by"]
        if step in firsts and each["set_at"] is not None:
            first = firsts[step]
            is_in_time = first["clock"] <= each["set_at"] < ends.get(step, inf)
            if is_in_time and is_in_line(each, first.get("branch", "")):
                wrong.add(step)
    return {step: step not in wrong for step in firsts}


def _lags(errors: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sum up the lags for each step that erred and guard that noticed, the commonest first."""
    keys = "set_in", "set_by", "found_by"
    groups: dict[tuple[str | None, ...], list[int | None]] = defaultdict(list)
    for error in errors:
        if not error["overridden"]:
            groups[tuple(map(error.get, keys))].append(error["lag"])
    rows = []
    for group, lags in sorted(groups.items(), key=lambda each: -len(each[1])):
        known = [lag for lag in lags if lag is not None]
        mean, most = (sum(known) / len(known), max(known)) if known else (None, None)
        figures = {"count": len(lags), "mean": mean, "max": most}
        rows.append(dict(zip(keys, group, strict=True)) | figures)
    return rows


# Rework: the loops of a run that a failure or a choice caused

# The workflow of a visit, if it can be had. The log does not say what else a step could choose.
WorkflowOf = Callable[[Event], Workflow | None]
_UNCHOSEN = ("exhausted", "deadline", "branch")
_SLEEP = re.compile(r"(#.*\n)*\s*sleep\b[^;&|\n]*\s*")


def _reworks(log: RunLog, workflow_of: WorkflowOf) -> Iterator[Rework]:
    """Yield the work that came back, less what is traced to one step and so is a mistake already."""
    for back in log.returns:
        event = back.event
        if event["event"] != "back":
            found = _of_loop(back.lap, workflow_of)
        elif event.get("rewind"):
            found = Rework(_work_in(back.lap), None, "rewind")
        else:
            found = None if back.is_traced else _of_retry(back)
        if found and found.visits:
            yield found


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
    """Find what a failure or a choice in the lap sent back: the work in it, or else that before it."""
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
    inside = _work_in([failed], only_failed=True)
    # Agents' branches that fail into a repair have reviewed the work before their fork.
    branches = [each for scope in failed.inner for each in scope.visits]
    is_review = (
        failed.kind == "parallel"
        and bool(is_repaired and failed.latest_work)
        and all(each.is_answered for each in branches if each in inside)
    )
    if not is_review and any(each is not failed for each in inside):
        visits += inside
    if not visits and is_repaired:
        visits = _work_in([failed.latest_work]) if failed.latest_work else [failed]
    return Rework(visits, failed.step, "failure")


def _took_failure_route(
    lap: list[Visit], index: int, workflow: Workflow | None
) -> bool:
    """Whether a failure changed the run's course, and was not let pass."""
    if workflow is None:
        return True
    later = [each.step for each in lap[index + 1 :]]
    step = _success_target(workflow.steps[lap[index].step])
    if not later:
        return step != lap[0].step
    passed = {lap[0].step, lap[index].step}
    while step in workflow.steps and step not in passed:
        if step in later:
            return False
        passed.add(step)
        step = _success_target(workflow.steps[step])
    return True


def _success_target(step: Step) -> str:
    """Return where a step goes if all is well, or nothing if that depends."""
    kinds = ("success", "next", "choice")
    targets = {edge.target for edge in step.edges() if edge.kind in kinds}
    return targets.pop() if len(targets) == 1 else ""


def _judges(lap: list[Visit], index: int, workflow: Workflow | None) -> list[Visit]:
    """Return the visits that decided here: this one, or those whose answers a `branch` reads."""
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


# Where rounds, time and money went


def _effort(logs: Mapping[str, RunLog]) -> list[dict[str, Any]]:
    steps: dict[tuple[str, str], list[Visit]] = defaultdict(list)
    rounds: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for run, log in logs.items():
        # The log has a step with `for_each` as a call, and then once for each item.
        items = {
            each.place for each in log.visits if each.kind not in ("call", "correction")
        }
        for visit in log.visits:
            if visit.kind != "call" or visit.place not in items:
                steps[visit.place].append(visit)
                rounds[visit.place][run] += visit.kind != "correction"
    return [
        {
            "workflow": workflow,
            "step": step,
            "kind": visits[0].kind,
            "runs": len(rounds[workflow, step]),
            "rounds": rounds[workflow, step].total(),
            "max_rounds": max(rounds[workflow, step].values(), default=0),
            **_time_and_cost(visits),
        }
        for (workflow, step), visits in steps.items()
    ]


def _checks(
    logs: Mapping[str, RunLog], errors: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Sum, for each step that erred, the work done on its mistakes before they were noticed."""
    mistakes: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    # A set, as two mistakes may spoil one visit.
    wasted: dict[tuple[str, str], set[Visit]] = defaultdict(set)
    for error in errors:
        if error["overridden"] or None in (error["set_at"], error["lag"]):
            continue
        # The gate that noticed is no waste. If none did, the last step is.
        end = error["set_at"] + error["lag"] + (error["found_by"] is None)
        step = error["set_in"], error["set_by"]
        mistakes[step].append(error)
        wasted[step].update(
            each
            for each in _steps_taken(logs[error["run"]])
            if error["set_at"] < each.clock < end
            and each.kind not in ("gate", "finish")
            and is_in_line(each.event, error.get("branch", ""))
        )
    rows = [
        {
            "workflow": step[0],
            "after": step[1],
            "values": sorted({each["value"] for each in mistakes[step]} - {None}),
            "mistakes": len(mistakes[step]),
            "steps": len(visits),
            **_time_and_cost(visits),
        }
        for step, visits in wasted.items()
        if visits
    ]
    # Money says most about work, and time next.
    return sorted(
        rows, key=lambda r: (-(r["cost_usd"] or 0), -r["seconds"], -r["steps"])
    )


def _time_and_cost(visits: Collection[Visit]) -> dict[str, Any]:
    costs = [each.cost_usd for each in visits if each.cost_usd is not None]
    return {
        "seconds": round(fsum(each.seconds for each in visits), 3),
        "waited_seconds": round(fsum(each.waited_seconds for each in visits), 3),
        "cost_usd": round(fsum(costs), 9) if costs else None,
    }


_FIGURES = ("input_tokens", "output_tokens", "cost_usd")


def _spending(logs: Iterable[RunLog]) -> list[dict[str, Any]]:
    """Sum the attempts that `drive` has logged, in a row for each step."""
    steps: dict[tuple[str, str], list[tuple[Event, bool]]] = {}
    for log in logs:
        for event, stood in log.attempts():
            step = event["workflow"], event["step"]
            steps.setdefault(step, []).append((event, stood))
    return [
        {
            "workflow": workflow,
            "step": step,
            **_sums([event for event, _ in attempts]),
            "thrown_away": _sums([event for event, stood in attempts if not stood]),
        }
        for (workflow, step), attempts in steps.items()
    ]


def _sums(attempts: list[Event]) -> dict[str, Any]:
    """Add up attempts' tokens and costs.

    A figure is None if there were attempts, and none of them reported it.
    """
    sums: dict[str, Any] = {"attempts": len(attempts)}
    for name in _FIGURES:
        known = [each[name] for each in attempts if each.get(name) is not None]
        total = round(fsum(known), 9) if name == "cost_usd" else sum(known)
        sums[name] = total if known or not attempts else None
    return sums | {"unpriced": sum(each.get("cost_usd") is None for each in attempts)}
