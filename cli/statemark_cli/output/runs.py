"""Format a run's JSON as text: one run, a forked run, and a list of runs.

Whoever holds a branch's ticket is shown that branch alone.
"""

import json
import time
from collections.abc import Mapping
from typing import Any

from statemark import Type
from statemark.engine.failures import of_scripts
from statemark.engine.render import printable
from statemark.engine.scheduler import is_within
from statemark.errors import count
from statemark.model.durations import spelt
from statemark.model.types import describe as describe_type

from .terminal import print_table
from .times import is_due, span, timed_advice, timing

_ADVICE = {
    "running": "Its script is running. `{program} resume {run}` waits for it.",
    "interrupted": "Go on with `{program} resume {run}`.",
    "parked": "It is set aside. Go on with `{program} resume {run}`.",
    "needs_person": "Only a person can answer this. Ask one to run `{program} resolve {ticket}` in a terminal.\n"
    "`{program} resume {awaited} --wait` waits for their answer.",
}


def describe(run: dict[str, Any], program: str = "statemark") -> str:
    """Format a run's JSON as text. `program` is how the commands in the advice begin."""
    if run.get("is_new") is False:
        old = (
            f"No new run was started: this key belongs to {run['run']}, an earlier run."
            " For a new one, use another key."
        )
        return f"{old}\n\n{describe(run | {'is_new': None}, program)}"
    if "own" in run or "fork" in run:
        if own_place(run) is None:
            brief = "" if run["status"] == "parked" else brief_of(run)
            return _describe_fork(
                run, program, framed_brief(brief) or _park_reason(run)
            )
        run = as_own_step(run)
    status = run["status"]
    parts = [message["text"] for message in run["messages"]]
    parts += [
        "" if status == "parked" else framed_brief(run["brief"]),
        of_scripts(run["failures"]),
        heading(run),
    ]
    if status == "parked":
        parts.append(_park_reason(run))
    else:
        parts += [
            _stop(run["stop"]),
            run["text"],
            _outputs_wanted(run) if status == "waiting" else "",
            # An agent that leads a run has one conversation anyway.
            agent_line(run["agent"] | {"session": None}) if run.get("agent") else "",
        ]
    parts.append(
        "\n".join(f"{name} = {_short(value)}" for name, value in run["outputs"].items())
    )
    awaited = run["ticket" if "own" in run else "run"]
    advice = _ADVICE.get(status, "").format(program=program, awaited=awaited, **run)
    parts.append(timed_advice(run, program, advice))
    if may_migrate(run):
        parts.append(
            f"The workflow has changed since this run began. `statemark migrate {run['run']}` moves it on."
        )
    return "\n\n".join(filter(None, parts))


def may_migrate(run: dict[str, Any]) -> bool:
    """Whether to advise `migrate`, which is for the run's lead and can't interrupt an undo."""
    is_undoing = (run["stop"] or {}).get("reason") == "undo-failed"
    return bool(run.get("source_changed")) and "own" not in run and not is_undoing


def _park_reason(run: dict[str, Any]) -> str:
    reason = run.get("park_reason")
    return f"It was parked for this reason: {printable(reason)}" if reason else ""


def as_own_step(run: dict[str, Any]) -> dict[str, Any]:
    """Give the JSON the status and the name of the caller's branch, if it has one."""
    if (place := own_place(run)) is None:
        return run
    status = "parked" if run["status"] == "parked" else place["status"]
    stack = [run["fork"]["workflow"], run["fork"]["title"]]
    own = {"title": _place_name(place), "wake_at": place.get("wake_at")}
    return run | own | {"status": status, "stack": stack, "progress": None}


def brief_of(run: dict[str, Any]) -> str:
    """Return the brief for whoever leads the run."""
    return str(run.get("fork", run).get("brief", ""))


def without_brief(run: dict[str, Any]) -> dict[str, Any]:
    """Blank the brief and the messages, for a reader who has had them."""
    blank = {"messages": [], "brief": ""}
    return run | blank | ({"fork": run["fork"] | blank} if "fork" in run else {})


def framed_brief(brief: str) -> str:
    """Mark both ends of a brief in words, as it may hold headings and rules of its own."""
    opening, closing = "The brief, which holds for every step:", "(End of the brief.)"
    return f"{opening}\n\n{brief}\n\n{closing}" if brief else ""


def list_entry(run: dict[str, Any]) -> str:
    line = f"{run['run']}  {one_line(run)}"
    if "would_move" in run:
        return f"{line}  {'would move' if run['would_move'] else 'is up to date'}"
    if "fork" in run and not (run["status"] == "sleeping" and run["wake_at"]):
        return line
    return f"{line}  {timing(run)}".rstrip()


def one_line(run: dict[str, Any]) -> str:
    return _fork_heading(run) if "fork" in run else heading(run)


def describe_refusal(document: dict[str, Any], program: str) -> tuple[str, str]:
    """Return the refusal's text, and where its run stands if it has one."""
    reason = "Refused ({code}): {message}".format(**document["error"])
    has_run = "run" in document
    return reason, (describe(without_brief(document), program) if has_run else "")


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


_AGENT_NAMES = ("role", "session", "effort")


def agent_line(agent: Mapping[str, Any]) -> str:
    """Say in one line what a step asks of its agent, if anything."""
    model, tools, timeout = agent["model"], agent["tools"], agent["timeout"]
    parts = [f"{key} {agent[key]}" for key in _AGENT_NAMES if agent.get(key)]
    if model:
        parts.append(f"model {printable(model)}, if you can choose")
    if tools is not None:
        allowed = f"only the tools {', '.join(tools)}" if tools else "no tools"
        parts.append(f"{allowed}, besides statemark's own commands")
    if timeout:
        parts.append(f"at most {spelt(timeout)}")
    return f"For this step: {'; '.join(parts)}." if parts else ""


# Forked runs

_DOING = {
    "needs_person": "needs a person",
    "running": "its script is running",
    "interrupted": "its script has ended or was cut off",
}
# What whoever leads the run does next, by the run's status.
_FOR_THE_LEAD = {
    "waiting": "`{program} status {run}` shows what waits now.",
    "running": "a script is running, and `{program} resume {run}` waits for it.",
    "interrupted": "go on with `{program} resume {run}`.",
    "sleeping": "it sleeps, and `{program} resume {run} --wait` waits for that.",
    "parked": "it is set aside. Go on with `{program} resume {run}`.",
    "needs_person": "it has stopped for a person. `{program} status {run}` says why.",
    "finished": "it has finished. `{program} status {run}` shows the result.",
    "failed": "it has failed. `{program} status {run}` says why.",
    "aborted": "it was aborted.",
}


def own_place(run: dict[str, Any]) -> dict[str, Any] | None:
    """Return the caller's own branch, if it waits at one step."""
    places = _own(run, run["open"]) if "own" in run else []
    return next((each for each in places if each["path"] == run["own"]["path"]), None)


def _own(run: dict[str, Any], places: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep the places in the caller's branch. A caller with no ticket has them all."""
    own = run.get("own")
    if own is None:
        return places
    if own["is_over"]:
        return []
    return [each for each in places if is_within(each["path"], own["path"])]


def without_siblings(run: dict[str, Any], text: str) -> dict[str, Any]:
    """Reduce the JSON to one branch, for a ticket's holder who reads it in place of `text`."""
    if own_place(run):
        kept = {key: value for key, value in run.items() if key != "fork"}
    else:
        keys = ("run", "status", "own", "error", "diagnostics")
        kept = {key: run[key] for key in keys if key in run} | {"text": text}
    return kept | {"open": _own(run, run["open"])}


def _describe_fork(run: dict[str, Any], program: str, brief: str) -> str:
    """Format a forked run for a caller who has no one step to be shown."""
    own = run.get("own")
    if own and own["is_over"]:
        return _describe_ended_branch(run, program)
    fork = run["fork"]
    places = _own(run, [*run["open"], *fork["at_work"]])
    # A branch's holder was shown these with its first step.
    before = [each["text"] for each in fork["messages"]]
    before += [brief, of_scripts(fork["failures"])]
    parts = [
        *([] if own else before),
        f"The branch `{own['path']}`   ({run['run']})" if own else _fork_heading(run),
        _table(places),
        _advice(run, places, program),
    ]
    return "\n\n".join(filter(None, parts))


def _describe_ended_branch(run: dict[str, Any], program: str) -> str:
    path = run["own"]["path"]
    if path is None:
        first = "If that ticket was handed to you, stop here and say so."
    else:
        what = f"Item {int(path) + 1}" if path.isdigit() else f"The branch `{path}`"
        first = f"{what} has ended. If it was handed to you, stop here."
    then = _FOR_THE_LEAD.get(run["status"], _FOR_THE_LEAD["waiting"])
    return f"{first}\nIf you lead the run: {then.format(program=program, **run)}"


def _fork_heading(run: dict[str, Any]) -> str:
    fork = run["fork"]
    places = (*run["open"], *fork["at_work"])
    begun = fork["ended"] + len({each["path"].partition("/")[0] for each in places})
    notes = [run["run"], f"{fork['ended']} of {fork['count']} ended"]
    if begun < fork["count"]:
        notes.append(f"{fork['count'] - begun} not begun")
    if run["status"] != "waiting":
        notes.append(run["status"].replace("_", " a "))
    return printable(f"{fork['workflow']} › {fork['title']}   ({', '.join(notes)})")


def branch_name(path: str) -> str:
    """Name a branch for people, who count items from 1."""
    labels = (f"item {int(e) + 1}" if e.isdigit() else e for e in path.split("/"))
    return " › ".join(labels)


def _place_name(place: dict[str, Any]) -> str:
    """Name a branch's step, such as `Style` or `item 3 ("a.py") › Measure`."""
    labels = place["path"].split("/")
    if labels[-1] == place["step"]:  # the title says the same
        labels.pop()
    items = [index for index, label in enumerate(labels) if label.isdigit()]
    labels = list(map(branch_name, labels))
    if items:
        labels[items[-1]] += f" ({json.dumps(place['item'], ensure_ascii=False)})"
    return printable(" › ".join([*labels, place["title"]]))


def _table(places: list[dict[str, Any]]) -> str:
    width = max((len(each.get("ticket", "")) for each in places), default=0)
    lines = []
    for place in places:
        doing = _DOING.get(place["status"], "")
        if place.get("function"):
            doing = f"waits for the application's function `{place['function']}`"
        doing = "; ".join(filter(None, [doing, timing(place)]))
        name = f"{_place_name(place)}{doing and f': {doing}'}"
        lines.append(f"  {place.get('ticket', ''):{width}}{'  ' * bool(width)}{name}")
    return "\n".join(lines)


def _advice(run: dict[str, Any], places: list[dict[str, Any]], program: str) -> str:
    resume = f"{program} resume {run['run']}"
    if run["status"] == "parked":
        return f"It is set aside. Go on with `{resume}`."
    first = {
        each["status"]: each.get("ticket")
        for each in reversed(places)
        if not each.get("function")
    }
    lines = []
    if ticket := first.get("waiting"):
        lines += [
            "Give each ticket that waits to a sub-agent of its own, or take them in turn.",
            f"`{program} status {ticket}` prints that ticket's step, which is all that its agent needs.",
            f"Afterwards, go on with `{resume}`.",
        ]
    elif first.keys() & {"running", "interrupted"}:
        lines.append(f"`{resume}` waits for the scripts, and takes up their results.")
    elif any(map(is_due, places)):
        return f"A branch's time has come. Go on with `{resume}`."
    elif "sleeping" in first and "own" in run:
        lines.append(
            "There is nothing to do while it sleeps. If it was handed to you, stop here and say so.\n"
            f"If you lead the run: `{program} status {run['run']}` shows what waits now."
        )
    elif any(each.get("event") for each in places):
        lines.append(
            f"`{program} send {run['run']} EVENT` gives it an event. `{resume} --wait` waits for one."
        )
    elif "sleeping" in first:
        lines.append(f"`{resume} --wait` waits out the sleep. Or run `{resume}` later.")
    if ticket := first.get("needs_person"):
        lines.append(
            f"Only a person can answer a stop. Ask one to run `{program} resolve {ticket}` in a terminal."
        )
        if "waiting" not in first:
            lines.append(f"`{resume} --wait` waits for their answer.")
    return (
        "\n".join(lines) or "No agent can do these. The application goes on from here."
    )


# Lists of runs

_MAIN_INPUTS, _LONGEST = 3, 40


def print_runs(runs: list[dict[str, Any]]) -> None:
    has_keys = any(run["key"] for run in runs)
    has_roots = any(run["is_elsewhere"] for run in runs)
    rows = [
        (
            *(run[name] for name in ("run", "workflow", "status", "step")),
            *[run["key"]] * has_keys,
            *[run["root"] if run["is_elsewhere"] else "."] * has_roots,
            _ago(run["started"]),
            _ago(run["updated"]),
            _main_inputs(run["inputs"]),
        )
        for run in runs
    ]
    first = ("run", "workflow", "status", "step", *["key"] * has_keys)
    first += ("root",) * has_roots
    print_table((*first, "started", "changed", "inputs"), rows)


def describe_all(runs: list[dict[str, Any]]) -> str:
    entries = (f"{list_entry(run)}\n    {_details(run)}" for run in runs)
    return "\n".join(entries) or "No run is open."


def _details(run: dict[str, Any]) -> str:
    parts = (
        run["is_elsewhere"] and f"in another worktree, {run['root']}",
        f"started {_ago(run['started'])}",
        run["key"] and f"key {run['key']}",
        _main_inputs(run["inputs"]),
        run.get("park_reason") and f"parked: {_line(run['park_reason'], 200)}",
    )
    return printable("; ".join(filter(None, parts)))


def _ago(at: float) -> str:
    return f"{span(max(time.time() - at, 0))} ago"


def _main_inputs(inputs: dict[str, Any]) -> str:
    """Format the first few inputs that are not empty."""
    held = [(name, each) for name, each in inputs.items() if each not in ("", [], None)]
    shown = [f"{name}={_line(value_as_text(each), _LONGEST)}" for name, each in held]
    return ", ".join(shown[:_MAIN_INPUTS]) + ", …" * (len(shown) > _MAIN_INPUTS)


def _line(text: str, longest: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
