"""Gates. What follows a rejection depends on the layer that said no."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..engine import blame
from ..engine.context import Context
from ..engine.effects import Result, Work
from ..engine.guards import note_checked
from ..engine.state import Stop
from ..engine.values import ExpressionError, _call_method, readings_of
from ..errors import Refused
from ..model.expressions import Expr, Rule
from ..model.script import Script
from ..model.workflow import Edge
from .script import (
    MALFORMED,
    SCRIPT,
    Scripted,
    how_it_ended,
    is_transient,
    last_words,
    output_pairs,
)

RULE = "rule "
# Without this, a person would see a value that seems to keep the rule.
_BOTH_FORMS = (
    " (A script may get this text with or without a final line end or NUL,"
    " and the rule must hold for both.)"
)


@dataclass(kw_only=True, eq=False, repr=False)
class Gate(Scripted):
    """Lets the run on only if its rules hold and its script succeeds."""

    kind = "gate"
    is_guard = True

    rules: tuple[Rule, ...] = ()
    script: Script | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60
    retries: int = 2
    retry_delay: float = 1
    next: str

    def _edges(self) -> list[Edge]:
        return [Edge(self.next, "next", is_checked=True, checks=tuple(self._checked))]

    @property
    def _checked(self) -> list[str]:
        """To ask whether a value is set is not to check it."""
        ruled = [name for rule in self.rules for name in rule.require.reads]
        return list(dict.fromkeys(ruled + self.script_reads()))

    @property
    def rules_in_order(self) -> list[Rule]:
        return sorted(self.rules, key=lambda rule: rule.layer != "validation")

    def conditions(self) -> list[Expr]:
        return [rule.require for rule in self.rules]

    def _reads(self) -> list[str]:
        ruled = [name for rule in self.rules for name in rule.require.names]
        return ruled + self.script_reads()

    def run(self, context: Context) -> Work[None]:
        waived = context.cursor.waived or []
        # After an override the files keep the hashes that the earlier checks saw.
        if not any(each == SCRIPT or each.startswith(RULE) for each in waived):
            yield from note_checked(context, self._checked)
        for rule in self.rules_in_order:
            # A rule goes by its text, as a migration can shift its number.
            check = RULE + rule.require.source
            if check not in waived and (why := broken(context, rule)):
                _reject(context, self, check, *why, rule.blame, rule.require.names)
                return
        if self.script is not None and SCRIPT not in waived:
            self.start_script(context)
        else:
            self._let_through(context)

    def act_on(self, context: Context, result: Result) -> Work[None]:
        if result.code == 0:
            self._let_through(context)
            return
        layer = "validation" if result.code == MALFORMED else "business"
        layer = "transient" if is_transient(result) else layer
        message = last_words(result, 2000) or how_it_ended(result, "Its script")
        blamed, reads = _blamed(result), self.script_reads()
        _reject(context, self, SCRIPT, layer, message, blamed, reads)
        yield from ()

    def retry_rejected(self, context: Context, stop: Stop, note: str) -> None:
        feedback = f"Gate `{self.id}` rejected the last answer: {stop['message']}"
        origin = blame.latest(context, stop["suspects"])
        if origin and not blame.is_gone(context, origin):
            blame.go_back(context, origin, f"{note}\n{feedback}".strip())
        else:
            context.go(self.id, note, waived=["visits"])

    def _let_through(self, context: Context) -> None:
        context.count(_retries_of(self), 0)
        context.log("passed", call=context.call["id"], checked=self._checked)
        context.go(self.next)


def broken(context: Context, rule: Rule) -> tuple[str, str] | None:
    """The layer and the message, if the rule does not hold."""
    try:
        if always_holds(context, rule.require):
            return None
    except ExpressionError as error:
        return "validation", f"{rule.message} ({error})"
    has_forms = len(readings_of(context, rule.require)) > 1
    return rule.layer, rule.message + (_BOTH_FORMS if has_forms else "")


def _retries_of(gate: Gate) -> str:
    return f"retries of {gate.id}"  # no step id holds a space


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
    cursor = context.cursor
    if layer == "transient":  # the check could not be made, so no value is at fault
        suspects = []
    elif blamed is not None and blamed in context.bindings:
        suspects = [blamed]
    else:
        suspects = blame.suspects_among(context, reads)
    cause = blame.cause_of(context, suspects)
    lag = None if cause.set_at is None else cursor.clock - cause.set_at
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
        used = cursor.counts.get(_retries_of(gate), 0)
        if origin is None or origin.frame["call"] != cursor.call:
            message += (
                "\nNo step of this call set the value, so there is nothing to retry."
            )
        elif blame.is_gone(context, origin):
            message += "\nThe step that set the value is no longer in the workflow, or its fork has changed."
        elif origin.binding["visit"] <= cursor.barrier:
            message += "\nA retry would go back past an irreversible step or a person's answer."
        elif used >= gate.retries:
            reason = "retries-used"
        else:
            context.count(_retries_of(gate), used + 1)
            # The origin's frame was taken before this retry was counted.
            counted = origin._replace(frame=cursor.frame())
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


def always_holds(context: Context, rule: Expr) -> bool:
    """Whether the rule holds in every form in which a script may get its values."""
    return all(_call_method(rule, values) for values in readings_of(context, rule))
