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


def execute(context: Context, step: RunScript | Gate) -> Work[Result]:
    """Run the script until it has a result that is worth acting on."""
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
            context.log("lost", again=not step.irreversible)
            if step.irreversible:
                return result
            context.say(
                f"The result of `{step.id}` was lost, so its script was run again."
            )
            continue
        failure = {"output": last_words(result, 1000)} if result.code else {}
        context.log("script", code=result.code, timed_out=result.timed_out, **failure)
        if not is_transient(result) or state.attempt >= step.retries:
            return result
        state.attempt += 1


def is_transient(result: Result) -> bool:
    return result.timed_out or result.code == TRANSIENT


def last_words(result: Result, size: int) -> str:
    tails = (ends(stream, size)[1].strip() for stream in (result.stdout, result.stderr))
    return printable("\n".join(filter(None, tails)))


def run_script(context: Context, step: RunScript) -> Work[None]:
    result = yield from execute(context, step)
    code = result.code
    saved: dict[str, Binding] = {}
    for name, stream in (
        (step.save_stdout_to, result.stdout),
        (step.save_stderr_to, result.stderr),
    ):
        if name is not None:
            saved[name] = {"value": context.heap.put_text(stream), "raw": True}

    if code is None or (step.irreversible and (code < 0 or result.timed_out)):
        context.bind(saved, step.goto_on_success)
        how = "timed out" if result.timed_out else "was cut off"
        message = f"The irreversible step `{step.id}` {how}. It may or may not have taken effect."
        context.halt(reason="outcome-unknown", message=message)
        return

    if code == 0 and step.outputs:
        try:
            given = parse_outputs(result.outputs)
            saved |= yield from admit_all(context, step.outputs, given, "The step")
        except Refused as refusal:
            code = MALFORMED
            context.log("bad-outputs", message=refusal.message)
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
