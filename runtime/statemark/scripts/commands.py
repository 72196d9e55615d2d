"""The short commands that a run calls on the side: fetch, notify and the journal."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import Refused
from ..model.values import MAX_SIZE
from .supervisor import is_full


def call(
    argv: Sequence[str],
    root: Path,
    timeout: float,
    stdin: str = "",
    unset: Sequence[str] = (),
) -> str:
    """Run the command and give its output, or raise a refusal that says how it failed."""

    def failure(problem: str) -> Refused:
        return Refused("command-failed", f"`{argv[0]}` {problem}".strip())

    # Files and not pipes, so that a child left in the background holds nothing up.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        try:
            process = subprocess.Popen(
                argv,
                cwd=root,
                env={key: v for key, v in os.environ.items() if key not in unset},
                stdin=given,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise failure(f"can't be started: {error}") from None
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise failure(f"took over {timeout:g} seconds.") from None
        finally:
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if code:
            err.seek(max(err.tell() - 500, 0))
            reason = err.read().decode(errors="replace").strip()
            raise failure(f"exited with {code}. {reason}")
        if out.tell() > MAX_SIZE:
            raise failure(f"printed over {MAX_SIZE >> 20} MB.")
        if is_full(out.fileno()):
            message = f"The output of `{argv[0]}` may be cut short: the disk is full."
            raise Refused("command-failed", message)
        out.seek(0)
        return out.read().decode(errors="replace")
