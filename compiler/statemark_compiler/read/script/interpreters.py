"""A warning for a script that probably no program will run."""

import re

from statemark.model.text import Script

from ...diagnostics import suggestion
from ...model import Document, Origin
from ..sections import Fence

# Programs that are named as their language is, and run a file that they are given.
_KNOWN = (
    *("bash", "sh", "zsh", "dash", "ksh", "ash", "mksh", "csh", "tcsh", "fish", "nu"),
    *("python", "pypy", "node", "nodejs", "deno", "bun", "tsx", "ts-node", "zx"),
    *("ruby", "perl", "raku", "php", "lua", "luajit", "pwsh", "tclsh", "expect"),
    *("julia", "elixir", "groovy", "scala", "swift", "racket", "guile", "osascript"),
)


def report_unknown_interpreter(
    document: Document, origin: Origin, fence: Fence, script: Script
) -> None:
    first = next(iter(script), "")
    if isinstance(first, str) and first.startswith("#!"):
        return
    if re.sub(r"[\d.]+$", "", script.interpreter) in _KNOWN:
        return
    message = f"`{fence.language}` is no known interpreter, and this script has no `#!` line, so it may not start."
    hint = suggestion(fence.language, ("bash", "shell", "python", "javascript", "ruby"))
    advice = "Mark the fence `bash statemark script`, or start the script with `#!/usr/bin/env PROGRAM`."
    document.report("unknown-interpreter", origin, fence.place, message, hint or advice)
