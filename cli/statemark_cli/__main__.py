"""The process: what it takes to start and end quickly, around the commands."""

import gc
import io
import os
import sys
from typing import TextIO


def _discard(stream: TextIO) -> None:
    """Drop what can't be written, or Python would try again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> None:
    # Importing makes many objects and no garbage, and collecting meanwhile costs a tenth of a step.
    gc.set_threshold(200_000)
    from .common import tell
    from .main import run

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    code = 0
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:
        code = code or 1
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):  # a reader may leave when it likes
            tell(
                f"Can't write the output: {error.strerror}. The command may have taken"
                " effect; `statemark status` shows where the runs stand."
            )
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)
    gc.freeze()  # spares the last collection; the store is closed already
    sys.exit(code)


if __name__ == "__main__":
    main()
