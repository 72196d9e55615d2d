"""A step that runs another workflow, once or for each item of a list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from ..engine import failures
from ..engine.callers import Caller, has_room
from ..engine.calls import fail, push
from ..engine.compute import carried, compute, is_same, pins_of
from ..engine.context import Context
from ..engine.effects import Work
from ..engine.forks import BranchContext, Outcome, PendingBranch, fork, is_joining, join
from ..engine.heap import Key
from ..engine.state import Binding, Frame, Loop, LoopNotes, Pin
from ..engine.undo import item_of
from ..engine.values import ExpressionError, evaluate, validate
from ..errors import Refused, did_you_mean, listing
from ..model.expressions import Computed, Constant, Expr, reads_of
from ..model.subtyping import fits, label
from ..model.types import JSON, STR, Type
from ..model.values import complete, conform
from ..model.workflow import Edge, Use, Workflow, in_any_form


@dataclass(kw_only=True, eq=False, repr=False)
class Call(Caller):
    """Runs a workflow on the call stack. `values` are the callee's inputs."""

    kind = "call"

    workflow: str | None = None
    workflow_from: str | None = None
    values: Mapping[str, Computed] = field(default_factory=dict)
    for_each: Mapping[str, Computed] = field(default_factory=dict)  # one entry at most
    parallel: int | None = None  # how many items run at once
    save: Mapping[str, str] = field(default_factory=dict)
    save_failed_to: str | None = None
    save_error_to: str | None = None
    goto_on_success: str
    goto_on_failure: str | None = None

    def uses(self) -> list[tuple[str, Use]]:
        return in_any_form(self.reads())

    def _edges(self) -> list[Edge]:
        error = (self.save_error_to,) if self.save_error_to else ()
        collected = (self.save_failed_to, *error) if self.save_failed_to else ()
        edges = [Edge(self.goto_on_success, "success", (*self.save, *collected))]
        if self.goto_on_failure is not None:
            lost = tuple(name for name in (*self.save, *collected) if name not in error)
            edges.append(Edge(self.goto_on_failure, "failure", error, unsets=lost))
        return edges

    def _reads(self) -> list[str]:
        chosen = [self.workflow_from] if self.workflow_from else []
        return chosen + reads_of(self.values) + reads_of(self.for_each)

    @property
    def callee(self) -> str | None:
        return self.workflow

    @property
    def callee_from(self) -> str | None:
        return self.workflow_from

    @property
    def collects_failures(self) -> bool:
        return bool(self.for_each and self.save_failed_to)

    def passes(self, name: str) -> str | None:
        passed = self.values.get(name)
        return passed.source if isinstance(passed, Expr) and passed.is_name else None

    def objections(self, callee: Workflow) -> list[str]:
        return [misfit.message for misfit in misfits(self, callee)]

    def run(self, context: Context) -> Work[None]:
        """Enter the callee. A `for_each` comes back here after each item."""
        if is_joining(context):
            join(context)
            return
        is_item = _is_item(context)
        if self.for_each and not is_item:
            _list_items(context, self)
        loop = context.cursor.loop
        if loop and is_item and loop["results"]:
            context.cursor.status = "finished"
        elif loop and loop["index"] >= loop["count"]:
            _end_loop(context, self)
        elif loop and self.parallel and not is_item:
            first, rest = _items_left(context)
            items = enumerate(
                [first, *reversed(context.read_list(rest))], loop["index"]
            )
            starts = [PendingBranch(index, index, item) for index, item in items]
            yield from fork(context, starts, self.parallel, tolerance=0)
        elif not has_room(context):
            message = f"The call stack has reached its limit of {context.state.max_depth:,} calls."
            context.halt(reason="limit", message=message, check="depth")
        else:
            if loop and not is_item:
                _exchange_notes(context, self, loop)
            yield from self.enter(context)

    def enter(self, context: Context) -> Work[None]:
        pin = _callee(context, self)
        push(context, pin, (yield from _arguments(context, self, context.pinned(pin))))

    def feedback_for_items(self, context: Context) -> str:
        return ""

    def is_for_step_after(self, notice: Mapping[str, Any]) -> bool:
        """Whether what an item has left must wait until the loop is over."""
        return "note" in notice and "is_read" not in notice

    def keep(
        self, context: Context, own: Frame, outputs: dict[str, Binding]
    ) -> Work[dict[str, Binding]]:
        into = context.workflow_of(own)
        saved = {}
        for name, output in self.save.items():
            if output not in outputs:
                raise ExpressionError(
                    f"`{self.id}` saves `{output}`, which is no output of this workflow."
                )
            binding, wanted = outputs[output], saved_type(self, name)
            if is_same(context.workflow.outputs[output], wanted):
                saved[name] = carried(binding)
                continue
            try:
                value = context.heap.get(binding["value"])
                saved[name] = yield from validate(
                    context, name, wanted, value, binding.get("pins", {}), into
                )
            except Refused as refusal:
                raise ExpressionError(
                    f"`{self.id}` can't save `{output}`. {refusal}"
                ) from None
        return saved

    def succeed(self, context: Context, kept: dict[str, Binding], visit: int) -> None:
        if context.cursor.loop:
            _next_item(context, {"saved": kept})
        else:
            context.bind(kept, self.goto_on_success, visit)
            context.go(self.goto_on_success)

    def recover(self, context: Context, error: str, visit: int) -> bool:
        loop, key = context.cursor.loop, context.heap.put(error)
        if loop and self.save_failed_to and context.cursor.fork is None:
            item = item_of(context.heap, loop)
            failures.record(context, f"`{self.id}` failed for {item}.", error)
            _next_item(context, {"failed": present_item(context), "error": key})
            return True
        _hand_on_notes(context)
        if self.goto_on_failure is None or _is_item(context):
            return False
        if context.cursor.fork is None:  # or else its failed item is on record
            failures.record(context, f"`{self.id}` failed.", error)
        saved = {self.save_error_to: Binding(value=key)} if self.save_error_to else {}
        context.bind(saved, self.goto_on_failure, loop["visit"] if loop else visit)
        failures.unset_outputs(context)
        context.go(self.goto_on_failure)
        return True

    def start_branch(
        self, parent: Context, branch: BranchContext, start: PendingBranch
    ) -> None:
        assert parent.cursor.loop is not None
        left = _linked(parent, [start.item])
        own = {"left": left, "index": start.position, "results": None, "alone": True}
        branch.cursor.loop = cast(Loop, parent.cursor.loop | own)
        branch.cursor.entered = True
        branch.origin["item"] = parent.heap.put(start.item)

    def is_enough(self, context: Context, outcomes: list[Outcome]) -> bool:
        return all(each["succeeded"] for each in outcomes)

    def join(self, context: Context, outcomes: list[Outcome]) -> None:
        loop = context.cursor.loop
        assert loop is not None
        results = loop["results"]
        for outcome in outcomes:
            own = outcome["frame"]["loop"]
            result = (
                context.read_list(own["results"])[0] if own and own["results"] else {}
            )
            # As in a row of items, where each answer clears what the last callee said.
            is_routine = outcome["was_answered"] and "saved" in result
            for notice in outcome["notices"][: -1 if is_routine else None]:
                context.post(notice)
            results = context.heap.put([result, results])
        failures = (each for each in outcomes if not each["succeeded"])
        failed = min(failures, key=lambda e: e.get("was_cancelled", 0), default=None)
        if failed is None:
            context.cursor.loop = loop | {"results": results}
            _end_loop(context, self)
        elif not self.recover(context, failed["error"], loop["visit"]):
            fail(
                context,
                f"Item {failed['position'] + 1} of `{self.id}` failed.",
                failed["error"],
            )


def _is_item(context: Context) -> bool:
    """Whether the cursor is a branch that runs one item of the step."""
    return bool(context.cursor.loop and context.cursor.loop.get("alone"))


def _list_items(context: Context, step: Call) -> None:
    """Begin the loop. If a person corrects its list midway, it keeps its place."""
    cursor, loop = context.cursor, context.cursor.loop
    if loop and not any(
        context.bindings.get(name, {}).get("clock", 0) >= loop["visit"]
        for name in _loop_reads(step)
    ):
        return
    (source,) = step.for_each.values()
    items = evaluate(context, source)
    if not isinstance(items, list):
        raise ExpressionError(
            f"`for_each` needs a list, but got {type(items).__name__}."
        )
    index = loop["index"] if loop else 0
    cursor.loop = {
        "left": _linked(context, items[index:]),
        "count": len(items),
        "index": index,
        "results": loop["results"] if loop else None,
        "visit": loop["visit"] if loop else cursor.clock,
        "streak": cursor.streak,
    }
    if feedback := step.feedback_for_items(context):
        cursor.loop["feedback"] = feedback
    if loop and "notes" in loop:
        cursor.loop["notes"] = loop["notes"]


def _exchange_notes(context: Context, step: Call, loop: Loop) -> None:
    """Put the last item's notes aside, and give the next item those that the step got."""
    cursor, heap, tickets = context.cursor, context.heap, context.state.tickets
    notes = loop.get("notes") or LoopNotes(
        incoming=heap.put(context.notes), outgoing=None, tickets=tickets
    )
    incoming, outgoing = heap.get(notes["incoming"]), notes["outgoing"]
    # With no new ticket nobody has answered, and the notices may be many.
    notices = context.read_list(cursor.messages) if tickets > notes["tickets"] else []
    left = [n for n in notices if step.is_for_step_after(n) and n not in incoming]
    if left or (tickets > notes["tickets"] and context.notes != incoming):
        outgoing = context.write_list(left, outgoing)
        rest = [n for n in notices if "note" not in n and n not in left]
        again = [each | {"is_read": True} for each in incoming]
        cursor.messages = context.write_list([*rest, *again])
    cursor.loop = loop | {"notes": notes | {"outgoing": outgoing, "tickets": tickets}}


def _hand_on_notes(context: Context) -> None:
    """The loop is over, so the step after it gets the notes of all its items."""
    cursor = context.cursor
    if cursor.loop and (notes := cursor.loop.get("notes")):
        context.drop_read_notes()
        earlier = notes["outgoing"]
        cursor.messages = context.write_list(
            context.read_list(cursor.messages), earlier
        )


def _loop_reads(step: Call) -> tuple[str, ...]:
    (source,) = step.for_each.values()
    return source.reads if isinstance(source, Expr) else ()


def _callee(context: Context, step: Call) -> Pin:
    if step.workflow is not None:
        return {
            "name": step.workflow,
            "file": "",
            "program": context.call["workflow"]["program"],
        }
    name = step.workflow_from or ""
    chosen, pins = evaluate(context, Expr(name, (name,))), pins_of(context, (name,))
    if not isinstance(chosen, str) or chosen not in pins:
        raise ExpressionError(f'`{name}` is not declared with the type "workflow".')
    # A value that was copied or passed in has not been held against this call yet.
    callee = context.load(context.module(pins[chosen]))
    if problems := step.objections(callee):
        raise ExpressionError(" ".join(problems))
    return pins[chosen]


def _arguments(
    context: Context, step: Call, callee: Workflow
) -> Work[dict[str, Binding]]:
    inputs = {}
    try:
        sources = complete(
            callee.inputs, {**step.values, **step.for_each}, f"`{callee.name}`"
        )
        for name, source in sources.items():
            declared = callee.inputs[name]
            if name in step.values:
                inputs[name] = yield from compute(
                    context, name, declared, source, callee
                )
                continue
            value, pins = source, {}
            if name in step.for_each:
                value = present_item(context)
                pins = pins_of(context, _loop_reads(step))
            inputs[name] = yield from validate(
                context, name, declared, value, pins, callee
            )
    except Refused as refusal:
        raise ExpressionError(
            f"The inputs of `{callee.name}` don't fit. {refusal}"
        ) from None
    return inputs


def _linked(context: Context, items: list[Any]) -> Key | None:
    """As a linked list, so that taking an item costs the same however many there are."""
    rest = None
    for item in reversed(items):
        rest = context.heap.put([item, rest])
    return rest


def _items_left(context: Context) -> tuple[Any, Key | None]:
    """The present item, and those after it."""
    loop = context.cursor.loop
    assert loop is not None
    left = loop.get("left") or _linked(
        context, context.heap.get(loop["items"])[loop["index"] :]
    )
    item, rest = context.heap.get(left or "")
    return item, rest


def present_item(context: Context) -> Any:
    return _items_left(context)[0]


def _next_item(context: Context, result: dict[str, Any]) -> None:
    loop = context.cursor.loop
    assert loop is not None
    if context.patched("streak-by-item"):  # a list has an end, however long
        context.cursor.streak = min(context.cursor.streak, loop.get("streak", 0))
    context.cursor.loop = loop | {
        "left": _items_left(context)[1],
        "index": loop["index"] + 1,
        "results": context.heap.put([result, loop["results"]]),
    }


def _end_loop(context: Context, step: Call) -> None:
    heap, loop = context.heap, context.cursor.loop
    assert loop is not None
    results = context.read_list(loop["results"])
    failures = [result for result in results if "failed" in result]
    values: dict[str, Binding] = {}
    for name in step.save:
        each = [result["saved"][name] for result in results if "saved" in result]
        values[name] = {"value": heap.put([heap.get(one["value"]) for one in each])}
        if pins := {
            text: pin for one in each for text, pin in one.get("pins", {}).items()
        }:
            values[name]["pins"] = pins
    if step.save_failed_to:
        values[step.save_failed_to] = {
            "value": heap.put([each["failed"] for each in failures])
        }
        if pins := pins_of(context, _loop_reads(step)):
            values[step.save_failed_to]["pins"] = pins
        if step.save_error_to:
            last = failures[-1]["error"] if failures else heap.put("")
            values[step.save_error_to] = {"value": last}
    _hand_on_notes(context)
    context.bind(values, step.goto_on_success, loop["visit"])
    context.go(step.goto_on_success)


class Misfit(NamedTuple):
    key: tuple[str, ...]  # where in the call's config
    message: str
    is_about_type: bool = False


def misfits(call: Call, callee: Workflow) -> Iterator[Misfit]:
    inputs, outputs = callee.inputs, callee.outputs
    given = [("with", *each) for each in call.values.items()]
    given += [("for_each", *each) for each in call.for_each.items()]
    unknown = False
    for key, name, computed in given:
        if name not in inputs:
            hint = did_you_mean(name, inputs)
            unknown = unknown or bool(hint)
            hint = hint or f" Its inputs: {listing(inputs)}."
            yield Misfit((key, name), f"`{callee.name}` has no input `{name}`.{hint}")
            continue
        wanted = Type("list", items=inputs[name]) if key == "for_each" else inputs[name]
        if problem := mismatch(computed, wanted, name):
            yield Misfit((key, name), f"Input of `{callee.name}`: {problem}", True)
    for name, declared in inputs.items():
        if (
            declared.required
            and not unknown
            and name not in {**call.values, **call.for_each}
        ):
            message = f"`{callee.name}` needs the input `{name}`, which step `{call.id}` lacks."
            yield Misfit(("with",), message)
    for name, output in call.save.items():
        if output not in outputs:
            hint = did_you_mean(output, outputs) or f" Its outputs: {listing(outputs)}."
            yield Misfit(
                ("save", name), f"`{callee.name}` has no output `{output}`.{hint}"
            )
        elif not fits(outputs[output], saved_type(call, name)):
            message = (
                f"The output `{output}` of `{callee.name}` is {label(outputs[output])},"
                f" but is saved as {label(saved_type(call, name))}."
            )
            yield Misfit(("save", name), message, True)


def saved_type(call: Call, name: str) -> Type:
    """The type that one callee's output must have to be saved under this name."""
    declared = call.outputs.get(name, JSON)
    return (
        (declared.items or STR)
        if call.for_each and declared.kind == "list"
        else declared
    )


def mismatch(computed: Computed, wanted: Type, name: str) -> str | None:
    """Why an expression or a constant can't be a value of this type."""
    if isinstance(computed, Constant):
        try:
            conform(wanted, computed.value, name)
        except Refused as refusal:
            return refusal.message
    elif computed.type and not fits(computed.type, wanted):
        return f"`{name}` is {label(wanted)}, but `{computed.source}` is {label(computed.type)}."
    return None
