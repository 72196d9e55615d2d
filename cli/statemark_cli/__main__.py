"""The process: what it takes to start and end quickly, around the commands."""

import gc
import io
import os
import sys


def main() -> None:
    # Importing makes many objects and no garbage, and collecting meanwhile costs a tenth of a step.
    gc.set_threshold(200_000)
    from .main import run

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    code = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        # Its reader has gone or its disk is full, and Python would try again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = code or 1
    gc.freeze()  # spares the last collection; the store is closed already
    sys.exit(code)


if __name__ == "__main__":
    main()
