"""`statemark hook`. It runs before each shell command of an agent, so it loads little."""

import json
import sys
from contextlib import suppress

from ..agents.hooks import reply_to
from ..service.settings import Settings
from .common import command


@command("hook")
def hook(settings: Settings) -> None:
    """Answer a coding agent's hook event from standard input.

    `statemark init --agent claude` or `--agent codex` installs it. If anything goes wrong,
    it prints nothing and exits 0.
    """
    # No fault here is worth disturbing the agent's session for.
    with suppress(Exception):
        if reply := reply_to(settings, json.loads(sys.stdin.buffer.read())):
            print(reply)
