"""An agent's step or a script that is done once for each item of a list.

To the checks, the diagram and handlers it is one step of its own kind. To the engine it is a
`Call`, whose callee is the same workflow, entered at that step and left when the step ends.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar

from ..engine import callers, calls, references
from ..engine.compute import carried, pins_of
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.state import Binding, Pin
from ..engine.step import Runnable
from ..engine.values import ExpressionError, for_a_script, validate
from ..errors import Refused
from ..model.expressions import Computed, reads_of
from ..model.types import JSON, STR, Type
from ..model.workflow import DONE, FAIL, Edge, Step, Use, Workflow, in_any_form
from .call import Call, present_item
from .request_action import RequestAction
from .run_script import RunScript
from .verified_action import VerifiedAction


@dataclass(kw_only=True, eq=False, repr=False)
class ForEach(Runnable):
    """`outputs` are those of one item. The step sets a list of each."""

    single: ClassVar[type[Step]]  # the class of the step for one item

    for_each: Mapping[str, Computed]  # one entry
    item_type: Type = field(default_factory=lambda: JSON)
    parallel: int | None = None
    save_failed_to: str | None = None
    save_error_to: str | None = None
    goto_on_success: str
    goto_on_failure: str

    @property
    def item(self) -> str:
        return next(iter(self.for_each), "")

    def for_one(self) -> Step:
        """The step for one item. Like a branch, it ends as `done` or `fail`."""
        own: dict[str, Any] = {
            **vars(self),
            "branch_of": self.id,
            "goto_on_success": DONE,
            "goto_on_failure": FAIL,
            "max_visits": None,
            "goto_on_exhausted": None,
            "worktree": False,
            "goto_on_conflict": None,
        }
        return self.single(**{key.name: own[key.name] for key in fields(self.single)})

    def declared(self) -> Mapping[str, Type]:
        return {self.item: self.item_type, **self._call().outputs}

    def uses(self) -> list[tuple[str, Use]]:
        return super().uses() + in_any_form(reads_of(self.for_each))

    def _reads(self) -> list[str]:
        own = (name for name in super()._reads() if name != self.item)
        return [*reads_of(self.for_each), *own]

    def _edges(self) -> list[Edge]:
        success, *failure = self._call()._edges()
        # A `verify` has seen each output. It is no guard, as an empty list passes unseen.
        seen = {name for edge in self.for_one().exits() for name in edge.checks}
        checks = tuple(name for name in self.outputs if name in seen)
        return [success._replace(checks=checks), *failure]

    @cached_property
    def running(self) -> Step:
        return self._call()

    def _call(self) -> "_Items":
        saved = self.for_one().declared()
        outputs = {name: Type("list", items=each) for name, each in saved.items()}
        if self.save_failed_to:
            outputs[self.save_failed_to] = Type("list", items=self.item_type)
        if self.save_error_to:
            outputs[self.save_error_to] = STR
        keys = ("id", "title", "max_visits", "renewed_by", "goto_on_exhausted")
        keys_of_call = ("for_each", "parallel", "save_failed_to", "save_error_to")
        routes = ("branch_of", "goto_on_success", "goto_on_failure")
        return _Items(
            worktree=self.worktree,
            goto_on_conflict=self.goto_on_conflict,
            **{key: getattr(self, key) for key in (*keys, *keys_of_call, *routes)},
            outputs=outputs,
            save={name: name for name in saved},
            step=self,
        )

    def narrowed(self, workflow: Workflow) -> Workflow:
        one = self.for_one()
        return replace(
            workflow,
            start=self.id,
            inputs={**workflow.inputs, **one.declared(), self.item: self.item_type},
            outputs=one.declared(),
            steps=workflow.steps | {self.id: one},
        )


@dataclass(kw_only=True, eq=False, repr=False)
class ActionForEach(ForEach, RequestAction):
    single = RequestAction


@dataclass(kw_only=True, eq=False, repr=False)
class VerifiedActionForEach(ForEach, VerifiedAction):
    single = VerifiedAction


@dataclass(kw_only=True, eq=False, repr=False)
class ScriptForEach(ForEach, RunScript):
    single = RunScript


@dataclass(kw_only=True, eq=False, repr=False)
class _Items(Call):
    """The call that runs a `ForEach`."""

    step: ForEach

    def _reads(self) -> list[str]:
        return self.step.reads()

    def passes(self, name: str) -> str | None:
        return None if name == self.step.item else name

    def feedback_for_items(self, context: Context) -> str:
        return context.cursor.feedback

    def is_for_step_after(self, notice: Mapping[str, Any]) -> bool:
        """The note of a `fail` is in the message that the item has failed."""
        is_own = notice.get("step") == self.id and bool(notice["text"])
        return is_own or super().is_for_step_after(notice)

    def enter(self, context: Context) -> Work[None]:
        inputs = {
            name: carried(binding) | _hashes(binding.get("hashes", {}))
            for name, binding in context.bindings.items()
            if name not in self.save
        }
        inputs[self.step.item] = yield from self._item(context)
        own = context.call["workflow"]
        pin = Pin(name=own["name"], file="", program=own["program"], step=self.id)
        assert context.cursor.loop is not None
        feedback = context.cursor.loop.get("feedback", "")
        calls.push(context, pin, inputs)
        context.cursor.feedback = feedback

    def _item(self, context: Context) -> Work[Binding]:
        """The present item, with the hashes that its files had when the list was checked."""
        name, declared = self.step.item, self.step.item_type
        sources, item = tuple(reads_of(self.for_each)), present_item(context)
        try:
            pins = pins_of(context, sources)
            binding = yield from validate(context, name, declared, item, pins)
        except Refused as refusal:
            raise ExpressionError(f"An item does not fit. {refusal}") from None
        places = references.scalars(declared, {name: item}, name)
        paths = [holder[slot] for leaf, holder, slot in places if leaf.kind == "path"]
        known = {
            path: digest
            for source in sources
            for path, digest in context.bindings.get(source, {})
            .get("hashes", {})
            .items()
        }
        is_known = all(path in known for path in paths)
        return binding | _hashes({path: known[path] for path in paths if is_known})

    def end_item(self, context: Context, target: str, feedback: str) -> None:
        if target == FAIL:
            failed = context.read_list(context.cursor.tolerated)[-1:]
            printed = (
                f"{each['summary']}\n{each['output']}".strip()
                for each in failed
                if each["call"] == context.call["id"]
            )
            text = f"Item {context.call['progress']} of `{self.id}` failed. {feedback}"
            calls.fail(context, text.strip(), next(printed, feedback))
            return
        kept = {name: carried(context.bindings[name]) for name in self.save}
        for name in (name for name in kept if "raw" in kept[name]):
            kept[name] = {"value": context.heap.put(for_a_script(context, name))}
        callers.give_back(context, "", kept)


def _hashes(hashes: dict[str, str]) -> Binding:
    return {"hashes": hashes} if hashes else {}
