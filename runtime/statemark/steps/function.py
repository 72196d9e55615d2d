"""A step that one of the application's functions performs."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..engine import calls, failures, guards, undo
from ..engine.advance import advance
from ..engine.context import Context
from ..engine.effects import HandlerCall, HandlerResult, Request, Work
from ..engine.state import Binding
from ..engine.step import Runnable
from ..engine.values import for_an_expression, validate_all
from ..errors import Refused
from ..model.names import handler_names, output_names, parameter_names
from ..model.types import STR, Type
from ..model.workflow import Edge, Use
from .script import has_values, may_run_again


@dataclass(kw_only=True, eq=False, repr=False)
class Function(Runnable):
    """Waits for the handler of its name, which gets the values in `takes` and no others."""

    kind = "function"
    is_function = True

    takes: tuple[str, ...] = ()
    retries: int = 2
    retry_delay: float | None = None  # by default, that of `run`
    save_error_to: str | None = None
    goto_on_success: str
    goto_on_failure: str | None = None

    def declared(self) -> Mapping[str, Type]:
        return {**dict.fromkeys(self._errors, STR), **self.outputs}

    def uses(self) -> list[tuple[str, Use]]:
        return [(name, "whole") for name in self.takes]

    @property
    def _errors(self) -> tuple[str, ...]:
        return (self.save_error_to,) if self.save_error_to else ()

    def _edges(self) -> list[Edge]:
        edges = [Edge(self.goto_on_success, "success", tuple(self.outputs))]
        if self.goto_on_failure is not None:
            lost = tuple(name for name in self.outputs if name not in self._errors)
            edges.append(
                Edge(self.goto_on_failure, "failure", self._errors, unsets=lost)
            )
        return edges

    def _reads(self) -> list[str]:
        return list(self.takes)

    def run(self, context: Context) -> Work[None]:
        context.cursor.status = "waiting"
        context.issue_ticket()
        yield from ()

    def retry_policy(self, attempts: int, delay: float) -> tuple[int, float]:
        return self.retries + 1, delay if self.retry_delay is None else self.retry_delay

    def awaited_function(self, context: Context) -> str | None:
        is_awaited = context.cursor.status == "waiting"
        return handler_names(context.workflow)[self.id] if is_awaited else None

    def begin_call(self, context: Context) -> Work[HandlerCall | None]:
        if not has_values(context, self.takes):
            return None
        if self.irreversible and not (yield from guards.hand_out(context)):
            return None
        if not (self.irreversible or self.undoes or _record_call(context)):
            return None
        undo.note_beginning(context)
        # As a gate's rules saw them: a script's saved output has no final line ends.
        given = (name for name in self.takes if name in context.bindings)
        values = {name: for_an_expression(context, name) for name in given}
        workflow, feedback = context.workflow, context.feedback.strip()
        run = context.options.run or None
        request = Request(run, workflow.name, self.id, (), values, "", {}, feedback)
        outputs = {python: name for name, python in output_names(self.outputs).items()}
        method = handler_names(workflow)[self.id]
        return HandlerCall(request, method, outputs, 0.0, parameter_names(self.takes))

    def end_call(
        self, context: Context, result: HandlerResult
    ) -> Work[str | Refused | None]:
        """A result that does not fit is a fault in the code, so it is refused."""
        cursor, failure, problem = context.cursor, result.failure, result.problem
        owner = f"The function of `{self.id}`"
        if failure is None:
            try:
                values = yield from validate_all(
                    context, self.outputs, result.outputs, owner
                )
            except Refused as refusal:
                if refusal.code != "bad-value":
                    raise
                failure, problem = "malformed", refusal.message
        if failure is None:
            context.log("function", succeeded=True)
            context.bind(values, self.goto_on_success)
            self.leave_by(context, self.goto_on_success)
        elif self.irreversible and failure != "failed":
            guards.lose_outcome(context, problem)
        elif failure in ("malformed", "raised"):
            if cursor.in_call and failure == "malformed":
                context.log("bad-outputs", message=problem[:1000])
            cursor.in_call = False
            misfit = f"{owner} gave a result that does not fit. {problem}"
            return Refused("bad-value", misfit) if failure == "malformed" else None
        elif failure == "transient" and cursor.attempt < self.retries:
            cursor.attempt += 1
            context.log("function", succeeded=False, message=problem[:1000], again=True)
            return problem
        else:
            if failure == "failed":
                undo.note_failure(context)
            self._fail(context, problem)
        yield from advance(context)
        return None

    def _fail(self, context: Context, error: str) -> None:
        context.log("function", succeeded=False, message=error[:1000])
        told = f"The step `{self.id}` failed: {error}"
        if self.goto_on_failure is None or self.branch_of:
            calls.fail(context, told, error if self.branch_of else told)
            return
        failures.record(context, f"`{self.id}` failed.", error)
        saved = dict.fromkeys(self._errors, Binding(value=context.heap.put(error)))
        following = context.workflow.steps[self.goto_on_failure]
        is_shown = self.save_error_to in following.text.reads(only_shown=True)
        context.bind(saved, following.id)
        failures.unset_outputs(context)
        context.go(following.id, "" if is_shown else told)


def _record_call(context: Context) -> bool:
    """Record the call, so that one which never comes back is noticed. False if the run stops."""
    if not context.patched("lost-calls"):
        return True
    if context.cursor.in_call and not may_run_again(context, "function"):
        return False
    context.cursor.in_call = True
    context.log("handed-out")
    return True
