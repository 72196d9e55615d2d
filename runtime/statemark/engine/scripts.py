"""Steps that run a script."""

import json
from typing import Any

from ..errors import Refused
from ..heap import ends
from ..parts import Gate, RunScript
from ..values import Typed
from .arrival import admit_all
from .context import Context
from .effects import Execute, Result, Work
from .render import printable
from .state import Binding

MALFORMED = 65
TRANSIENT = 75
TIMED_OUT = 124
MOST_RERUNS = 2  # of a script whose result keeps getting lost
# What `timeout` gives, and what a shell gives for a program that a signal ended.
_KILLED = {TIMED_OUT, *range(129, 160)}


def execute(context: Context, step: RunScript | Gate) -> Work[Result | None]:
    """Run the script until it has a result that is worth acting on, or the run has stopped."""
    state = context.state
    assert step.script is not None
    names = [*step.script.reads(), *step.env.values()]
    module = context.module(context.call["workflow"])
    while True:
        delay = (
            step.retry_delay * 2 ** min(state.attempt - 1, 30) if state.attempt else 0
        )
        result: Result = yield Execute(
            module, context.workflow.name, step.id, context.read(names), delay
        )
        state.job = None
        if result.code is None:
            if step.irreversible:
                context.log("lost", again=False)
                return result
            if _may_run_again(context):
                continue
            return None
        failure = {"output": last_words(result, 1000)} if result.code else {}
        context.log("script", code=result.code, timed_out=result.timed_out, **failure)
        if not is_transient(result) or state.attempt >= step.retries:
            return result
        state.attempt += 1


def _may_run_again(context: Context) -> bool:
    state = context.state
    again = state.losses < MOST_RERUNS or not context.is_in_force("few-reruns")
    context.log("lost", again=again)
    if again:
        state.losses += 1
        context.say(
            f"The result of `{state.step}` was lost, so its script was run again."
        )
    else:
        message = (
            f"The script of `{state.step}` has run {state.losses + 1} times, and its result was"
            " lost each time. Does something kill it, or remove its files in the state folder?"
        )
        state.losses = 0
        context.halt(reason="limit", message=message, check="losses")
    return again


def is_transient(result: Result) -> bool:
    return result.timed_out or result.code == TRANSIENT


def last_words(result: Result, size: int) -> str:
    tails = (ends(stream, size)[1].strip() for stream in (result.stdout, result.stderr))
    return printable("\n".join(filter(None, tails)))


def run_script(context: Context, step: RunScript) -> Work[None]:
    result = yield from execute(context, step)
    if result is None:
        return
    code = result.code
    saved: dict[str, Binding] = {}
    for name, stream in (
        (step.save_stdout_to, result.stdout),
        (step.save_stderr_to, result.stderr),
    ):
        if name is not None:
            saved[name] = {"value": context.heap.put_text(stream), "raw": True}

    def stop_in_doubt(what_happened: str) -> None:
        context.bind(saved, step.goto_on_success)
        message = f"The irreversible step `{step.id}` {what_happened}"
        context.halt(reason="outcome-unknown", message=message)

    if code is None or (step.irreversible and _was_cut_off(context, step, result)):
        how = "timed out" if result.timed_out else "was cut off"
        if code in _KILLED and not result.timed_out:
            how = f"exited with {code}, as when its tool is killed"
        stop_in_doubt(f"{how}. It may or may not have taken effect.")
        return

    if code == 0 and step.outputs:
        try:
            given = parse_outputs(result.outputs)
            saved |= yield from admit_all(context, step.outputs, given, "The step")
        except Refused as refusal:
            context.log("bad-outputs", message=refusal.message)
            if step.irreversible and context.is_in_force("bad-outputs"):
                stop_in_doubt(
                    f"succeeded, but its outputs can't be used. {refusal}\n"
                    "If it took effect, answer `done` with the right outputs."
                )
                return
            code = MALFORMED
            context.say(
                f"The outputs of `{step.id}` count as exit {MALFORMED}. {refusal}"
            )

    routes = step.goto_on_code
    if code < 0 and code not in routes:
        code = 128 - code  # as a shell reports a signal
    target = (
        step.goto_on_success if code == 0 else routes.get(code, step.goto_on_failure)
    )
    context.bind(saved, target)
    context.go(target)


def _was_cut_off(context: Context, step: RunScript, result: Result) -> bool:
    if result.code is None or result.code < 0 or result.timed_out:
        return True
    is_unforeseen = result.code in _KILLED and result.code not in step.goto_on_code
    return is_unforeseen and context.is_in_force("killed-tools")


def parse_outputs(text: str) -> dict[str, Any]:
    """What a script wrote to $STATEMARK_OUTPUT: a JSON object, or `name=value` lines."""
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise Refused(
                "bad-value", f"$STATEMARK_OUTPUT is not JSON: {error}"
            ) from None
    outputs = {}
    for line in filter(str.strip, text.split("\n")):
        name, equals, value = line.partition("=")
        if not equals:
            raise Refused(
                "bad-value", f"$STATEMARK_OUTPUT: {line[:80]!r} is not `name=value`."
            )
        outputs[name.strip()] = Typed(value)
    return outputs
