"""The statuses that a run is shown with."""

STATUSES = (
    *("waiting", "needs_person", "sleeping", "running", "interrupted", "parked"),
    *("finished", "failed", "aborted"),
)
