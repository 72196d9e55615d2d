"""The entry point: set up the standard streams, run one command and exit."""

import gc
import io
import os
import sys
from typing import TextIO


def _discard(stream: TextIO) -> None:
    """Point a stream at the null device, or Python would try to flush it again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _reopen_closed_streams() -> None:
    """Open the null device for each closed standard stream.

    Otherwise the next file to be opened would get the stream's number, and its traffic.

    Input and output are opened the wrong way round, so that using them is still an error.
    """
    for name, access, mode in (
        ("stdin", os.O_WRONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)  # the lowest number that is free
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))


def main() -> None:
    _reopen_closed_streams()
    # Importing makes many objects and no garbage, and collecting meanwhile costs a tenth of a step.
    gc.set_threshold(200_000)
    from .main import run
    from .output.terminal import tell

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
        sys.stderr.flush()
    except OSError:
        _discard(sys.stderr)
    gc.freeze()  # spares the last collection; the store is closed already
    sys.exit(code)


if __name__ == "__main__":
    main()
