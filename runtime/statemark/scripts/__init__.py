"""Running scripts and other commands. All that needs POSIX is here, or imports this.

`source` fills a step's values into its script, and `interpreters` writes that to a file.
A script runs as a job under `supervisor`, a process that outlives the command and records the
result in files. `jobs` starts, finds and cancels jobs, and `pool` reuses their supervisors.
"""

from ..errors import Refused

try:
    import fcntl as fcntl  # only to see that it is there
except ImportError:
    raise Refused(
        "needs-posix",
        "Scripts, `fetch` commands and stored runs need Linux or macOS; on Windows, use WSL."
        " `check`, `compile`, `diff` and runs in memory work without them.",
    ) from None
