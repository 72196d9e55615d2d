"""A scripted agent. It plays the next move of `moves.json`, and notes its call in `calls.jsonl`.

The first argument is the interface to speak: command, claude or codex.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def main(interface, *arguments):
    calls = Path("calls.jsonl")
    played = len(calls.read_text().splitlines()) if calls.exists() else 0
    move = json.loads(Path("moves.json").read_text())[played]
    schema = Path(os.environ["STATEMARK_SCHEMA"]).read_text()
    if interface == "claude":
        schema = arguments[arguments.index("--json-schema") + 1]
    if interface == "codex":
        schema = Path(arguments[arguments.index("--output-schema") + 1]).read_text()
    call = {
        "arguments": arguments,
        "prompt": sys.stdin.read(),
        "schema": json.loads(schema),
        "pids": [os.getpid()],
    }
    if move == "hang":
        sleeper = [sys.executable, "-c", "import time; time.sleep(60)"]
        call["pids"].append(subprocess.Popen(sleeper).pid)
    with calls.open("a") as file:
        file.write(json.dumps(call) + "\n")

    if move == "hang":
        time.sleep(60)
    elif move == "crash":
        sys.exit("out of credit")
    elif isinstance(move, str):
        print(move)
    elif interface == "claude":
        print(json.dumps({"is_error": False, "structured_output": move}))
    elif interface == "codex":
        Path(arguments[arguments.index("-o") + 1]).write_text(json.dumps(move))
    else:
        print(json.dumps(move))


if __name__ == "__main__":
    main(*sys.argv[1:])
