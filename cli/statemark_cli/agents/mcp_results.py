"""What an MCP tool returns. A client may show its model the JSON alone, so that has the advice too."""

from collections.abc import Sequence
from typing import Any

from statemark import Refused

from ..output.forks import own_place, without_siblings
from ..output.runs import (
    as_own_step,
    bare,
    describe,
    describe_refusal,
    heading,
    one_line,
)
from ..service.refusals import as_refusal, refusal_json
from ..service.settings import Settings
from .mcp_tools import Shown, parsed

_IN_THE_JSON: dict[str, Any] = {
    "text": "",
    "choices": [],
    "failures": [],
    "outputs": {},
    "stop": None,
    "park_reason": None,
}


def perform(
    settings: Settings, name: str, arguments: dict[str, Any], missed: Sequence[str] = ()
) -> Shown:
    """`missed` are the messages of an earlier call, whose result was never fetched."""
    notes = list(missed)
    settings.note = notes.append
    try:
        try:
            document, text = parsed(name, arguments).call(settings)
            text = "\n\n".join([*notes, text])
        except (Refused, OSError) as error:
            document = refusal_json(as_refusal(error), settings.run)
            parts = describe_refusal(document, settings.program)
            text = "\n\n".join(filter(None, parts))
        if "open" in document:
            notes.append(_advice(document, settings.program))
    finally:
        settings.close()
    if "own" in document:
        document = without_siblings(document, text)
    advice = "\n\n".join(filter(None, notes))
    return document | ({"advice": advice} if advice else {}), text


def _advice(run: dict[str, Any], program: str) -> str:
    """What the text says beyond the JSON."""
    if "own" in run and own_place(run) is None:
        return ""  # its JSON has the whole text
    rest = bare(run) | _IN_THE_JSON | {"source_changed": _may_migrate(run)}
    text = describe(rest, program)
    if "fork" in run and "own" not in run:
        return text.rpartition("\n\n")[2]  # after the list of its branches
    return text.removeprefix(heading(as_own_step(rest))).strip()


def _may_migrate(run: dict[str, Any]) -> bool:
    is_undoing = (run["stop"] or {}).get("reason") == "undo-failed"
    return bool(run.get("source_changed")) and not is_undoing


def still_running(run: dict[str, Any], handle: str | None) -> Shown:
    """`handle` is what `resume` takes, and None if the run is not made yet."""
    advice = (
        f'It is still at work. Call `resume` with `run` = "{handle}" to wait for the result,'
        " and again whenever that returns `running`."
        if handle
        else "The run is still being made. Call `status` until it is listed, then `resume` it."
    )
    advice += " Don't repeat this call, and don't run its script yourself."
    text = f"{one_line(run)}\n\n{advice}" if "title" in run else advice
    return run | {"status": "running", "advice": advice}, text
