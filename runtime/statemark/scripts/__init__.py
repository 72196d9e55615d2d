"""Running scripts and other commands. All that needs POSIX is here, or imports this."""

from ..errors import Refused

try:
    import fcntl as fcntl  # only to see that it is there
except ImportError:
    raise Refused(
        "needs-posix",
        "Scripts, `fetch` commands and stored runs need Linux or macOS; on Windows, use WSL."
        " `check`, `compile`, `diff` and runs in memory work without them.",
    ) from None
