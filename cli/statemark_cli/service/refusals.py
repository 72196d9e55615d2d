"""What a caller is told when an operation is not carried out."""

import os
from typing import Any

from statemark import Refused
from statemark.run import AnyRun


def as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, OSError):
        return Refused("system", f"{error}.")
    if isinstance(error, MemoryError):
        return Refused("too-large", "There is not enough memory for this.")
    if os.environ.get("STATEMARK_DEBUG"):
        raise error
    message = f"statemark has a fault: {error!r:.300}. Please report it; STATEMARK_DEBUG=1 shows where it is."
    return Refused("internal", message)


def refusal_json(refusal: Refused, run: AnyRun | None) -> dict[str, Any]:
    """The refusal, and where its run stands if that can be read."""
    document: dict[str, Any] = {}
    try:
        document = run.to_json() | {"brief": ""} if run else {}
    except Refused:
        pass
    document["error"] = {"code": refusal.code, "message": refusal.message}
    return document | (
        {"diagnostics": refusal.diagnostics} if refusal.diagnostics else {}
    )
