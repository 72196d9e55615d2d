"""The statuses that a run is shown with."""

from typing import Literal, get_args

Status = Literal[
    "running",
    "waiting",
    "needs_person",
    "sleeping",
    "parked",
    "interrupted",
    "finished",
    "failed",
    "aborted",
]
STATUSES: tuple[str, ...] = get_args(Status)
