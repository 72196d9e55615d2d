"""A step that runs its branches side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..engine import calls
from ..engine.compute import carried
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.forks import (
    MOST_AT_ONCE,
    BranchContext,
    Outcome,
    PendingBranch,
    fork,
    is_joining,
    join,
    last_words,
)
from ..engine.state import Binding
from ..engine.step import Runnable
from ..engine.values import decide
from ..model.expressions import Expr
from ..model.types import STR, Type
from ..model.workflow import DONE, Edge


class Arm(NamedTuple):
    """A branch: its step, the values that it sets if it succeeds, and its `if`."""

    step: str
    sets: tuple[str, ...] = ()
    condition: Expr | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class Parallel(Runnable):
    """Each branch is a step of the workflow, whose `branch_of` names this one."""

    kind = "parallel"

    branches: tuple[Arm, ...]
    limit: int | None = None
    need: int | None = None  # by default, all that are not skipped
    save_failed_to: str | None = None
    goto_on_success: str
    goto_on_failure: str | None = None

    def declared(self) -> Mapping[str, Type]:
        return dict.fromkeys(self._failed, Type("list", items=STR))

    def conditions(self) -> list[Expr]:
        return [arm.condition for arm in self.branches if arm.condition]

    @property
    def _failed(self) -> tuple[str, ...]:
        return (self.save_failed_to,) if self.save_failed_to else ()

    def _reads(self) -> list[str]:
        return [name for each in self.conditions() for name in each.names]

    def _edges(self) -> list[Edge]:
        every = tuple(name for arm in self.branches for name in arm.sets)
        certain = tuple(
            name
            for arm in self.branches
            if self.need == len(self.branches) or not (self.need or arm.condition)
            for name in arm.sets
        )
        unsure = tuple(name for name in every if name not in certain)
        edges = [
            Edge(
                arm.step, "branch", label=arm.condition.source if arm.condition else ""
            )
            for arm in self.branches
        ]
        edges.append(
            Edge(
                self.goto_on_success,
                "success",
                (*certain, *self._failed),
                may_set=unsure,
            )
        )
        if self.goto_on_failure is not None:
            edges.append(
                Edge(self.goto_on_failure, "failure", self._failed, may_set=every)
            )
        return edges

    def _starts(self, context: Context) -> list[PendingBranch]:
        return [
            PendingBranch(position, arm.step)
            for position, arm in enumerate(self.branches)
            if arm.condition is None or decide(context, arm.condition)
        ]

    def run(self, context: Context) -> Work[None]:
        if is_joining(context):
            join(context)
            return
        starts, width = self._starts(context), self.limit or MOST_AT_ONCE
        tolerance = len(starts) - (self.need or len(starts))
        if again := context.cursor.fork:  # as `blame.go_back` leaves it
            kept = [
                each
                for each in again["outcomes"]
                if each["label"] not in again["asked"]
            ]
            if any(each["has_acted"] for each in kept):
                # Going back to this visit would open those as well.
                context.cursor.barrier = context.cursor.clock
            starts = [
                each._replace(item=again.get("answers", {}).get(each.label))
                for each in starts
                if each.label in again["asked"]
            ]
            tolerance -= sum(not each["succeeded"] for each in kept)
            if not context.patched("failed-fork"):
                tolerance = len(starts)
            yield from fork(context, starts, width, max(tolerance, 0), kept)
        else:
            yield from fork(context, starts if tolerance >= 0 else [], width, tolerance)

    def start_branch(
        self, parent: Context, branch: BranchContext, start: PendingBranch
    ) -> None:
        # A person's approval right before the fork is for each of its branches.
        waived = ["repeat"] if "repeat" in (parent.cursor.waived or ()) else None
        branch.go(str(start.label), parent.cursor.feedback, waived)
        if start.item:  # a person's correction, which stands for a visit of the step
            cursor = branch.cursor
            cursor.clock = cursor.barrier = cursor.clock + 1
            branch.log("visit", kind="correction", frame=(cursor.call, cursor.values))
            branch.bind(start.item, DONE)
            branch.step.leave_by(branch, DONE, is_new=False)

    def is_enough(self, context: Context, outcomes: list[Outcome]) -> bool:
        wanted = self.need or len(self._starts(context))
        return sum(each["succeeded"] for each in outcomes) >= wanted

    def join(self, context: Context, outcomes: list[Outcome]) -> None:
        cursor = context.cursor
        succeeded = [each for each in outcomes if each["succeeded"]]
        is_enough, why = self.is_enough(context, outcomes), last_words(outcomes)
        for outcome in outcomes:
            for notice in outcome["notices"]:
                context.post(notice)
        if not is_enough and self.need:
            why = f"`{self.id}` needs {self.need} of its branches, and got {len(succeeded)}.\n{why}".strip()
        target = self.goto_on_success if is_enough else self.goto_on_failure
        if target is None:
            calls.fail(context, why, why)
            return
        cursor.clock += 1
        self._take_values(context, outcomes, target)
        following = context.workflow.steps[target]
        is_told = not is_enough and (following.waits_for or following.ends_badly)
        if why and not is_told:
            context.say(why)
        context.go(target, why if is_told else "")

    def _take_values(
        self, context: Context, outcomes: Sequence[Outcome], target: str
    ) -> None:
        heap, cursor = context.heap, context.cursor
        # What it takes to ask one branch again.
        quiet = [each | {"notices": [], "was_answered": False} for each in outcomes]
        record = heap.put({"values": cursor.values, "outcomes": quiet})
        sets = {arm.step: arm.sets for arm in self.branches}
        arrived: dict[str, Binding] = {}
        for outcome in (each for each in outcomes if each["succeeded"]):
            step, own = str(outcome["label"]), context.bindings_of(outcome["frame"])
            # A gate's retry goes back only to a visit that lies past the barrier.
            visit = outcome["began"] if outcome["has_acted"] else cursor.clock
            for name in (each for each in sets.get(step, ()) if each in own):
                arrived[name] = carried(own[name]) | {
                    "step": step,
                    "visit": visit,
                    "join": record,
                }
        gone = {name for names in sets.values() for name in names} - arrived.keys()
        before = heap.put(
            {name: each for name, each in context.bindings.items() if name not in gone}
        )
        context.switch(cursor.frame() | {"values": before})
        failed = heap.put([each["label"] for each in outcomes if not each["succeeded"]])
        began = min((each["began"] for each in outcomes), default=cursor.clock - 1)
        context.bind(dict.fromkeys(self._failed, Binding(value=failed)), target, began)
        shared: Binding = {"to": target, "clock": cursor.clock, "before": before}
        context.keep({name: each | shared for name, each in arrived.items()})
