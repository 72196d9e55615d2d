"""A scripted agent. It plays the next move of `moves.json`, and notes its call in `calls.jsonl`.

The first argument is the interface to speak: command, claude or codex. A move is "hang",
"crash", text to print, or an answer. An answer's `beside` is what the agent reports with it:
more keys of Claude Code's result or a command's answer, or more of Codex's events. Its `then`
is an exit code or "hang". tests/agents holds the streams' forms against the real programs.
"""

import fcntl
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def note_call(interface, arguments):
    schema = Path(os.environ["STATEMARK_SCHEMA"]).read_text()
    if interface == "claude":
        schema = arguments[arguments.index("--json-schema") + 1]
    if interface == "codex":
        schema = Path(arguments[arguments.index("--output-schema") + 1]).read_text()
    prompt = sys.stdin.read()
    named = re.findall(r"`(/[^`]+/step-[0-9]+/[^`]+)`", " ".join([prompt, *arguments]))
    call = {
        "arguments": arguments,
        "prompt": prompt,
        "schema": json.loads(schema),
        "pids": [os.getpid()],
        "files": [Path(each).read_text() for each in named],
        "env": [os.getenv(f"STATEMARK_{each}") for each in ("STEP", "MODEL", "TOOLS")],
        "conversation": os.getenv("STATEMARK_CONVERSATION"),
    }
    with open("moves.json") as moves:
        fcntl.flock(moves, fcntl.LOCK_EX)  # agents may work side by side
        calls = Path("calls.jsonl")
        played = len(calls.read_text().splitlines()) if calls.exists() else 0
        move = json.load(moves)[played]
        if move == "hang":
            sleeper = [sys.executable, "-c", "import time; time.sleep(60)"]
            call["pids"].append(subprocess.Popen(sleeper).pid)
        with calls.open("a") as file:
            file.write(json.dumps(call) + "\n")
    return move


def conversation(arguments, flag):
    return (
        arguments[arguments.index(flag) + 1] if flag in arguments else f"c{os.getpid()}"
    )


def as_claude(answer, beside, arguments):
    session = conversation(arguments, "--resume")
    result = {"type": "result", "subtype": "success", "is_error": False, **beside}
    return [
        {"type": "system", "subtype": "init", "session_id": session},
        *result.pop("events", []),
        result | ({"structured_output": answer} if answer else {}),
    ], result["is_error"]


def as_codex(answer, beside, arguments):
    thread = {"type": "thread.started", "thread_id": conversation(arguments, "resume")}
    events = [thread, {"type": "turn.started"}, *beside]
    if events[-1]["type"] == "turn.failed":
        return events, 1
    end = events.pop() if events[-1]["type"] == "turn.completed" else None
    item = {"type": "agent_message", "text": json.dumps(answer)}
    events.append({"type": "item.completed", "item": item})
    return [*events, end or {"type": "turn.completed"}], 0


def as_command(answer, beside, _):
    return [beside | answer], 0


def main(interface, *arguments):
    move = note_call(interface, arguments)
    if move == "hang":
        time.sleep(60)
    elif move == "crash":
        sys.exit("out of credit")
    elif isinstance(move, str):
        print(move)
    else:
        then, beside = move.pop("then", None), move.pop("beside", {})
        speak = {"claude": as_claude, "codex": as_codex, "command": as_command}
        events, code = speak[interface](move, beside, arguments)
        print(*map(json.dumps, events), sep="\n", flush=True)
        if then == "hang":
            time.sleep(60)
        sys.exit(then or code)


if __name__ == "__main__":
    main(*sys.argv[1:])
