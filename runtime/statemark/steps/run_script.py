"""A step that runs a script."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any, Literal

from ..engine import failures, undo
from ..engine.context import Context
from ..engine.effects import Result, Work
from ..engine.state import Binding
from ..engine.values import validate_all
from ..errors import Refused, listing
from ..model.script import Script
from ..model.text import If, Value
from ..model.types import STR, Type
from ..model.workflow import Edge, Step, Workflow
from .script import MALFORMED, TAIL, Scripted, how_it_ended, last_words, output_pairs

TIMED_OUT = 124
# What `timeout` gives, and what a shell gives for a program that a signal ended.
_KILLED = {TIMED_OUT, *range(129, 160)}


@dataclass(kw_only=True, eq=False, repr=False)
class RunScript(Scripted):
    """Runs a script and goes on by its exit code."""

    kind = "run_script"

    script: Script
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    retries: int = 0
    retry_delay: float = 1
    retry_on: Literal["transient", "failure"] = "transient"
    save_stdout_to: str | None = None
    save_stderr_to: str | None = None
    goto_on_success: str
    goto_on_failure: str
    goto_on_code: Mapping[int, str] = field(default_factory=dict)
    # As in a plain workflow: a failure is told in the text of the step that it leads to.
    tells_failure: bool = False

    @property
    def saved(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.save_stdout_to, self.save_stderr_to)))

    def declared(self) -> Mapping[str, Type]:
        return {**dict.fromkeys(self.saved, STR), **self.outputs}

    def _edges(self) -> list[Edge]:
        codes = self.goto_on_code.items()
        lost = tuple(name for name in self.outputs if name not in self.saved)
        return [
            Edge(self.goto_on_success, "success", (*self.saved, *self.outputs)),
            *(
                Edge(target, "code", self.saved, str(code), unsets=lost)
                for code, target in codes
            ),
            Edge(self.goto_on_failure, "failure", self.saved, unsets=lost),
        ]

    def _reads(self) -> list[str]:
        return self.script_reads()

    def run(self, context: Context) -> Work[None]:
        self.start_script(context)
        yield from ()

    def may_try_again(self, context: Context, result: Result) -> bool:
        if self.retry_on == "failure" and result.code:
            return context.cursor.attempt < self.retries
        return super().may_try_again(context, result)

    def act_on(self, context: Context, result: Result) -> Work[None]:
        code = result.code
        saved: dict[str, Binding] = {}
        cut: dict[str, str] = (
            {}
        )  # what a later step would take for whole, and why it is not
        for name, stream, why in (
            (self.save_stdout_to, result.stdout, result.cut.get("stdout")),
            (self.save_stderr_to, result.stderr, result.cut.get("stderr")),
        ):
            if name and why and _is_worked_with(context.workflow, name):
                cut[name] = why
            elif name is not None:
                saved[name] = {"value": context.heap.put_text(stream), "raw": True}

        def stop_in_doubt(what_happened: str, partial: Iterable[str]) -> None:
            if code:
                _note_failure(context, self, result, code, shown=())
            context.bind(saved, self.goto_on_success)
            message = f"The irreversible step `{self.id}` {what_happened}"
            lacks = [
                each for each in partial if _is_worked_with(context.workflow, each)
            ]
            undo.close_way_back(context)
            if lacks and context.patched("whole-output"):
                message += f"\nLater steps need all of {listing(lacks)}, so `done` takes that too."
                context.halt(reason="outcome-unknown", message=message, lacks=lacks)
            else:
                context.halt(reason="outcome-unknown", message=message)

        if code is None or (self.irreversible and _was_cut_off(context, self, result)):
            how = "timed out" if result.timed_out else "was cut off"
            if code in _KILLED and not result.timed_out:
                how = f"exited with {code}, as when its tool is killed"
            stop_in_doubt(f"{how}. It may or may not have taken effect.", self.saved)
            return

        parts = {f"`{name}`": why for name, why in cut.items()}
        if code == 0 and self.outputs and "outputs" in result.cut:
            parts["$STATEMARK_OUTPUT"] = result.cut["outputs"]
        if parts:
            lost = " and ".join(
                f"part of {what} is lost ({why})" for what, why in parts.items()
            )
            if self.irreversible:
                stop_in_doubt(f"exited with {code}, but {lost}.", cut)
            else:
                ending = how_it_ended(result, f"`{self.id}`").removesuffix(".")
                message = f"{ending}, but {lost}. `retry` runs it again."
                context.halt(reason="error", message=message)
            return

        if code == 0 and self.outputs:
            try:
                given = _last_of_each(context, output_pairs(result.outputs))
                saved |= yield from validate_all(
                    context, self.outputs, given, "The step", from_python=False
                )
            except Refused as refusal:
                context.log("bad-outputs", message=refusal.message)
                if self.irreversible and context.patched("bad-outputs"):
                    stop_in_doubt(
                        f"succeeded, but its outputs can't be used. {refusal}\n"
                        "If it took effect, answer `done` with the right outputs.",
                        partial=(),
                    )
                    return
                code = MALFORMED
                context.say(
                    f"The outputs of `{self.id}` count as exit {MALFORMED}. {refusal}"
                )

        routes = self.goto_on_code
        if code < 0 and code not in routes:
            code = 128 - code  # as a shell reports a signal
        target = (
            self.goto_on_success
            if code == 0
            else routes.get(code, self.goto_on_failure)
        )
        told, following = "", self if self.branch_of else context.workflow.steps[target]
        shown = following.text.reads(only_shown=True) if following.shows_text else []
        if code and self.tells_failure and _is_told(following, self.saved, shown):
            how = how_it_ended(
                result._replace(code=code), f"The step `{self.id}` failed: it"
            )
            told = f"{how}\n\n{indent(last_words(result, TAIL), '    ')}".strip()
        elif result.code:
            _note_failure(context, self, result, code, shown)
        if code and code not in routes:
            how = how_it_ended(result._replace(code=code), f"`{self.id}`")
            failures.record(context, how, last_words(result, TAIL))
        if result.code and not _was_killed(self, result):
            undo.note_failure(context)
        context.bind(saved, target)
        if code == 0:
            self.leave_by(context, target)
        else:
            failures.unset_outputs(context)
            context.go(target, told)


def _is_worked_with(workflow: Workflow, name: str) -> bool:
    """Whether it does more than fill a text, whose reader would see the note that it is cut."""
    steps = workflow.steps.values()
    texts = [workflow.brief, *(step.text for step in steps if step.shows_text)]
    return (
        name in workflow.uses
        or any(name in step.reads() for step in steps if not step.shows_text)
        or any(
            name in piece.expr.reads
            for text in texts
            for piece in text
            if isinstance(piece, Value | If)
        )
    )


def _is_told(following: Step, saved: Sequence[str], shown: Sequence[str]) -> bool:
    is_blind = not set(saved) & set(shown)
    return is_blind and bool(following.waits_for or following.ends_badly)


def _note_failure(
    context: Context, step: RunScript, result: Result, code: int, shown: Sequence[str]
) -> None:
    """`shown` are the values in the text that comes next."""
    shows_out, shows_err = step.save_stdout_to in shown, step.save_stderr_to in shown
    unshown = result._replace(
        stdout="" if shows_out else result.stdout,
        stderr="" if shows_err else result.stderr,
    )
    output = last_words(unshown, TAIL)
    if output or not (shows_out or shows_err):
        place = {"workflow": context.workflow.name, "step": step.id}
        how = {"code": code, "timed_out": result.timed_out, "output": output}
        context.post({"failure": place | how})


def _was_killed(step: RunScript, result: Result) -> bool:
    if result.code is None or result.code < 0 or result.timed_out:
        return True
    return result.code in _KILLED and result.code not in step.goto_on_code


def _was_cut_off(context: Context, step: RunScript, result: Result) -> bool:
    is_only_by_its_code = result.code in _KILLED and not result.timed_out
    return _was_killed(step, result) and (
        not is_only_by_its_code or context.patched("killed-tools")
    )


def _last_of_each(context: Context, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            context.say(
                f"`{context.cursor.step}` wrote `{name}` to $STATEMARK_OUTPUT {times} times,"
                f" and the last counts. For several lines, write `name<<END`, the lines and `END`."
            )
    return dict(pairs)
