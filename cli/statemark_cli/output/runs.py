"""A run's JSON as the text that an agent or a person reads."""

import json
from typing import Any

from statemark import Type
from statemark.engine.render import printable
from statemark.engine.view import failures_text
from statemark.errors import count
from statemark.model.types import describe as describe_type

_ADVICE = {
    "running": "Its script is running. `{program} resume {run}` waits for it.",
    "interrupted": "Go on with `{program} resume {run}`.",
    "parked": "It is set aside. Go on with `{program} resume {run}`.",
    "needs_person": "Only a person can answer this. Ask one to run `{program} resolve {ticket}` in a terminal.\n"
    "`{program} resume {awaited} --wait` waits for their answer.",
}


def describe(run: dict[str, Any], program: str = "statemark") -> str:
    """`program` is how the commands in the advice begin."""
    if run.get("is_new") is False:
        old = (
            f"Nothing was started: this key belongs to {run['run']}, an earlier run."
            " It is shown as it stands. For a new run, use another key."
        )
        return f"{old}\n\n{describe(run | {'is_new': None}, program)}"
    if "own" in run or "fork" in run:
        from .forks import describe_fork, own_place

        if own_place(run) is None:
            brief = "" if run["status"] == "parked" else brief_of(run)
            return describe_fork(run, program, framed_brief(brief) or park_reason(run))
        run = as_own_step(run)
    status = run["status"]
    parts = [message["text"] for message in run["messages"]]
    # A worker of an older release gives no `brief`.
    parts += [
        "" if status == "parked" else framed_brief(run.get("brief", "")),
        failures_text(run["failures"]),
        heading(run),
    ]
    if status == "parked":
        parts.append(park_reason(run))
    else:
        parts += [
            _stop(run["stop"]),
            run["text"],
            _outputs_wanted(run) if status == "waiting" else "",
            _agent_settings(run.get("agent") or {}),
        ]
    parts.append(
        "\n".join(f"{name} = {_short(value)}" for name, value in run["outputs"].items())
    )
    awaited = run["ticket" if "own" in run else "run"]
    advice = _ADVICE.get(status, "").format(program=program, awaited=awaited, **run)
    if run.get("wake_at"):
        from .waiting import timed_advice

        advice = timed_advice(run, f"{program} resume {run['run']}", advice)
    parts.append(advice)
    can_migrate = (
        "own" not in run and (run["stop"] or {}).get("reason") != "undo-failed"
    )
    if run.get("source_changed") and can_migrate:
        parts.append(
            f"The workflow has changed since this run began. `statemark migrate {run['run']}` moves it on."
        )
    return "\n\n".join(filter(None, parts))


def park_reason(run: dict[str, Any]) -> str:
    reason = run.get("park_reason")
    return f"It was parked for this reason: {printable(reason)}" if reason else ""


def as_own_step(run: dict[str, Any]) -> dict[str, Any]:
    """With the status and the name of the caller's branch, if it gave the ticket of one."""
    if "own" not in run:
        return run
    from .forks import own_place, place_name

    if (place := own_place(run)) is None:
        return run
    status = "parked" if run["status"] == "parked" else place["status"]
    stack = [run["fork"]["workflow"], run["fork"]["title"]]
    own = {"title": place_name(place), "wake_at": place.get("wake_at")}
    return run | own | {"status": status, "stack": stack, "progress": None}


def brief_of(run: dict[str, Any]) -> str:
    """For whoever leads the run."""
    return str(run.get("fork", run).get("brief", ""))


def bare(run: dict[str, Any]) -> dict[str, Any]:
    """Without the brief and the messages, for a reader who has had them."""
    blank = {"messages": [], "brief": ""}
    return run | blank | ({"fork": run["fork"] | blank} if "fork" in run else {})


def framed_brief(brief: str) -> str:
    """Words mark both ends, as a brief may hold headings and rules of its own."""
    opening, closing = "The brief, which holds for every step:", "(End of the brief.)"
    return f"{opening}\n\n{brief}\n\n{closing}" if brief else ""


def list_entry(run: dict[str, Any]) -> str:
    line = f"{run['run']}  {one_line(run)}"
    if not run.get("wake_at") or ("fork" in run and run["status"] != "sleeping"):
        return line
    from .waiting import timing

    return f"{line}  {timing(run)}".rstrip()


def one_line(run: dict[str, Any]) -> str:
    if "fork" not in run:
        return heading(run)
    from .forks import fork_heading

    return fork_heading(run)


def describe_refusal(document: dict[str, Any], program: str) -> tuple[str, str]:
    """What was refused, and where its run stands if it has one."""
    reason = "Refused ({code}): {message}".format(**document["error"])
    has_run = "run" in document
    return reason, (describe(bare(document), program) if has_run else "")


def value_as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def heading(run: dict[str, Any]) -> str:
    stack = run["stack"]
    names = (
        " › ".join(stack)
        if len(stack) < 4 and len("".join(stack)) < 60
        else f"…{len(stack) - 1} more › {stack[-1]}"
    )
    progress = f" [{run['progress']}]" if run["progress"] else ""
    status = (
        "" if run["status"] == "waiting" else f", {run['status'].replace('_', ' a ')}"
    )
    return printable(
        f"{names}{progress} › {run['title']}   ({run['ticket'] or run['run']}{status})"
    )


def _stop(stop: dict[str, Any] | None) -> str:
    if stop is None or stop["reason"] == "question":
        return ""
    blamed = f" The value at fault: `{stop['value']}`." if stop["value"] else ""
    setter = (
        f" Set by `{stop['set_by']}`, {count(stop['lag'], 'step')} ago."
        if stop["set_by"]
        else ""
    )
    return f"Stopped: {stop['reason']}.{blamed}{setter}"


def _agent_settings(agent: dict[str, Any]) -> str:
    if all(each is None for each in agent.values()):
        return ""
    from .agent_settings import agent_line

    return agent_line(agent)


def _outputs_wanted(run: dict[str, Any]) -> str:
    outputs = {
        name: each
        for choice in run["choices"]
        for name, each in choice["outputs"].items()
    }
    return "\n".join(describe_value(name, each) for name, each in outputs.items())


def describe_value(name: str, declared: dict[str, Any]) -> str:
    default = (
        f" (default: {_short(declared['default'])})" if "default" in declared else ""
    )
    return f"{name}: {describe_type(_type(declared))}{default}. {declared.get('help', '')}".rstrip()


def _type(declared: dict[str, Any]) -> Type:
    options = {key: value for key, value in declared.items() if key != "type"}
    if "items" in options:
        options["items"] = _type(options["items"])
    if "fields" in options:
        options["fields"] = {
            key: _type(each) for key, each in options["fields"].items()
        }
    return Type(declared["type"], **options)


def _short(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return (
        text if len(text) <= 500 else f"{text[:500]}… (`statemark get` has all of it)"
    )
