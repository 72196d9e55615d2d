"""The steps that take another step back. Neither is ever repeated without a person's word."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import indent

from ..engine import calls, undo
from ..engine.advance import advance
from ..engine.context import Context
from ..engine.effects import HandlerCall, HandlerResult, Result, Work
from ..engine.forks import join
from ..model.script import Script
from ..model.workflow import Edge
from .function import Function
from .script import TAIL, Scripted, how_it_ended, last_words


def undo_id(step: str) -> str:
    return f"undo_{step}"


def _go_on(context: Context) -> None:
    """With the next undo, or else with whatever called for them."""
    cursor, place = context.cursor, context.cursor.undoing
    assert place is not None
    done, rest = context.heap.get(place["todo"])
    context.log("undone", undid=context.step.undoes, done_at=done["clock"])
    context.say(f"{undo.name_of(context, done)} is undone.")
    cursor.undoing = place | {"todo": rest}
    if undo.go_to_next(context):
        return
    match place["then"]:
        case ["fail", text, whole_text]:
            calls.fail(context, text, context.heap.get(whole_text))
        case ["join"]:
            join(context)
        case _:
            context.end_as_aborted()


@dataclass(kw_only=True, eq=False, repr=False)
class Undo(Scripted):
    kind = "undo"
    retries = 0
    retry_delay = 0

    script: Script
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 60

    @property
    def script_is_irreversible(self) -> bool:
        return True

    def _reads(self) -> list[str]:
        return self.script_reads()

    def run(self, context: Context) -> Work[None]:
        self.start_script(context)
        yield from ()

    def leave_by(
        self, context: Context, target: str, feedback: str = "", is_new: bool = True
    ) -> None:
        _go_on(context)

    def act_on(self, context: Context, result: Result) -> Work[None]:
        if result.code == 0:
            _go_on(context)
        elif result.code is None:
            undo.stop(context, "was cut off. It may or may not have taken effect.")
        else:
            output = indent(last_words(result, TAIL), "    ")
            undo.stop(
                context,
                f"failed. {how_it_ended(result, 'It')}\n\n{output}".rstrip() + "\n",
            )
        yield from ()


@dataclass(kw_only=True, eq=False, repr=False)
class UndoFunction(Function):
    """It takes what its step read, and that step's outputs."""

    kind = "undo"

    retries: int = 0
    goto_on_success: str = ""

    def _edges(self) -> list[Edge]:
        return []

    def leave_by(
        self, context: Context, target: str, feedback: str = "", is_new: bool = True
    ) -> None:
        _go_on(context)

    def begin_call(self, context: Context) -> Work[HandlerCall | None]:
        ask = yield from super().begin_call(context)
        if ask is None:
            return None
        if context.cursor.handed_out:
            undo.stop(context, "was cut off. It may or may not have taken effect.")
            return None
        context.cursor.handed_out = True
        context.log("handed-out")
        return ask

    def end_call(self, context: Context, result: HandlerResult) -> Work[str | None]:
        if result.failure:
            undo.stop(context, f"failed: {result.problem}")
        else:
            _go_on(context)
            yield from advance(context)
        return None
