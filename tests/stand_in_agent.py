"""A scripted agent. It plays the next move of `moves.json`, and notes its call in `calls.jsonl`.

The first argument is the interface to speak: command, claude or codex. A move is "hang",
"crash", text to print, or an answer. An answer's `beside` is what the agent reports with it:
more keys of Claude Code's result or a command's answer, or more of Codex's events.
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


def main(interface, *arguments):
    move = note_call(interface, arguments)
    if move == "hang":
        time.sleep(60)
    elif move == "crash":
        sys.exit("out of credit")
    elif isinstance(move, str):
        print(move)
    elif interface == "claude":
        result = {"type": "result", "subtype": "success", "is_error": False}
        result |= move.pop("beside", {})
        print(json.dumps(result | ({"structured_output": move} if move else {})))
        sys.exit(result["is_error"])
    elif interface == "codex":
        events = [{"type": "turn.started"}, *move.pop("beside", [])]
        print(*map(json.dumps, events if "--json" in arguments else [move]), sep="\n")
        if events[-1]["type"] == "turn.failed":
            sys.exit(1)
        Path(arguments[arguments.index("-o") + 1]).write_text(json.dumps(move))
    else:
        print(json.dumps(move.pop("beside", {}) | move))


if __name__ == "__main__":
    main(*sys.argv[1:])
