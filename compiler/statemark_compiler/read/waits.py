"""Reading `wait` steps and deadlines."""

from typing import Any

from .steps import StepReader

_OF_A_POLL = ("every", "deadline", "goto_on_deadline", "goto_on_code", "timeout", "env")


def read_deadline(reader: StepReader) -> dict[str, Any]:
    keys = reader.keys
    if keys.is_guess("goto_on_deadline"):
        reader.document.is_sound = False
    elif "goto_on_deadline" in keys.data and "duration" not in keys.data:
        keys.require("deadline")
    if "deadline" in keys.data and keys.data.get("irreversible") is True:
        hint = "When its time is up, nobody would know whether it has been done."
        keys.wrong("deadline", "left out of an irreversible step", hint)
    return {
        "deadline": keys.seconds("deadline", None),
        "goto_on_deadline": reader.target(keys, "goto_on_deadline") or None,
    }


def read_wait(reader: StepReader) -> dict[str, Any]:
    keys = reader.keys
    way_on = {"next": reader.target(keys, "next", True)}
    if reader.body.section.script is None:
        if "duration" not in keys.data and keys.is_whole:
            message = "A `wait` step needs a `duration`, or a script to wait for."
            hint = 'Add duration = "10m", or a fence marked `bash statemark script` and a `deadline`.'
            reader.document.report("missing-key", reader.origin, (), message, hint)
        for key in [
            each for each in _OF_A_POLL if each in keys.data and "duration" in keys.data
        ][:1]:
            keys.wrong(key, "left out of a `wait` that has no script")
        return way_on | {"duration": keys.seconds("duration", 0, may_be_zero=True)}
    if "duration" in keys.data:
        hint = (
            "`every` is the pause between its tries, and `deadline` how long it tries."
        )
        keys.wrong("duration", "left out of a `wait` that has a script", hint)
    elif "goto_on_deadline" not in keys.data:
        keys.require("deadline")
    fields = reader.script_fields("poll", retries=0)
    routes = reader.routes_by_code()
    reader.document.is_sound &= keys.is_whole
    return (
        way_on
        | {key: fields[key] for key in ("script", "env", "timeout")}
        | {"every": keys.seconds("every", 30), "goto_on_code": routes}
    )
