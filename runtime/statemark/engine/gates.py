"""Gates. What follows a rejection depends on the layer that said no."""

from collections.abc import Sequence

from ..errors import Refused
from ..parts import Gate
from . import blame, scripts
from .context import Context, ExpressionError
from .effects import Result, Work
from .output_file import output_pairs
from .witness import note_checked

SCRIPT = "script"
RULE = "rule "
# Without this, a person would see a value that seems to keep the rule.
_BOTH_FORMS = (
    " (A script may get this text with or without a final line end or NUL,"
    " and the rule must hold for both.)"
)


def run_gate(context: Context, gate: Gate) -> Work[None]:
    state = context.state
    waived = state.waived or []
    # After an override the files keep the hashes that the earlier checks saw.
    is_overridden = any(each == SCRIPT or each.startswith(RULE) for each in waived)
    if state.job is None and not is_overridden:
        yield from note_checked(context, gate.reads())

    for rule in sorted(gate.rules, key=lambda rule: rule.layer != "validation"):
        # A rule goes by its text, as a migration can shift its number.
        check = RULE + rule.require.source
        layer: str = rule.layer
        message = rule.message
        try:
            if check in waived or context.always_holds(rule.require):
                continue
            if len(context.readings(rule.require)) > 1:
                message += _BOTH_FORMS
        except ExpressionError as error:
            layer, message = "validation", f"{message} ({error})"
        _reject(context, gate, check, layer, message, rule.blame, rule.require.reads)
        return

    if gate.script is not None and SCRIPT not in waived:
        result = yield from scripts.execute(context, gate)
        if result is None:
            return
        if result.code != 0:
            layer = "validation" if result.code == scripts.MALFORMED else "business"
            layer = "transient" if scripts.is_transient(result) else layer
            message = scripts.last_words(result, 2000) or _how_it_ended(result)
            _reject(
                context,
                gate,
                SCRIPT,
                layer,
                message,
                _blamed(result),
                gate.script_reads(),
            )
            return

    context.count(_retries_of(gate), 0)
    context.log("passed", call=context.call["id"], checked=gate.reads())
    context.go(gate.next)


def _retries_of(gate: Gate) -> str:
    return f"retries of {gate.id}"  # no step id holds a space


def _how_it_ended(result: Result) -> str:
    if result.timed_out:
        return "Its script timed out."
    if result.code is not None and result.code < 0:
        return f"Its script was ended by signal {-result.code}."
    return f"Its script exited with {result.code}."


def _blamed(result: Result) -> str | None:
    try:
        return str(dict(output_pairs(result.outputs)).get("blame", "")).strip()
    except Refused:
        return None


def _reject(
    context: Context,
    gate: Gate,
    check: str,
    layer: str,
    message: str,
    blamed: str | None,
    reads: Sequence[str],
) -> None:
    state = context.state
    if layer == "transient":  # the check could not be made, so no value is at fault
        suspects = []
    elif blamed is not None and blamed in context.bindings:
        suspects = [blamed]
    else:
        suspects = blame.suspects_among(context, reads)
    cause = blame.cause_of(context, suspects)
    lag = None if cause.set_at is None else state.clock - cause.set_at
    context.log(
        "rejected",
        layer=layer,
        check=check,
        message=message,
        lag=lag,
        **cause._asdict(),
    )

    reason = "retries-used" if layer == "transient" else "rejected"
    if layer == "validation":
        origin = blame.latest(context, suspects)
        used = state.counts.get(_retries_of(gate), 0)
        if origin is None or origin.frame["call"] != state.call:
            message += (
                "\nNo step of this call set the value, so there is nothing to retry."
            )
        elif blame.is_gone(context, origin):
            message += "\nThe step that set the value is no longer in the workflow."
        elif origin.binding["visit"] <= state.barrier:
            message += "\nA retry would go back past an irreversible step or a person's answer."
        elif used >= gate.retries:
            reason = "retries-used"
        else:
            context.count(_retries_of(gate), used + 1)
            # The origin's frame was taken before this retry was counted.
            counted = origin._replace(frame=state.frame())
            feedback = f"Gate `{gate.id}` rejected the last answer: {message}"
            blame.go_back(context, counted, feedback)
            return
    context.halt(
        reason=reason,
        message=message,
        value=cause.value,
        set_by=cause.set_by,
        lag=lag,
        check=check,
        suspects=suspects,
    )
