"""What a caller is told when an operation is not carried out."""

from typing import Any

from statemark import Refused
from statemark.run import AnyRun


def as_refusal(error: Refused | OSError) -> Refused:
    return error if isinstance(error, Refused) else Refused("system", f"{error}.")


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
