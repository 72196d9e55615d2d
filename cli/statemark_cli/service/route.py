"""The way that a run has come."""

from statemark.control.travel import timeline

from .backend import HeldRun


def path_taken(run: HeldRun) -> list[str]:
    """The top call's steps up to the present one, without those that were undone."""
    context = run.context
    path: list[str] = []
    is_top_call = True
    for event in timeline(run.history()):  # newest first
        if event["event"] == "visit":
            # By id, because a migration gives the same call a new key.
            call = context.heap.get(event["frame"][0])
            is_top_call = call["id"] == context.call["id"]
        # A step with no visits left is passed through, in the call of the next visit.
        if is_top_call and event["event"] in ("visit", "exhausted"):
            path.append(event["step"])
    if path[:1] != [context.cursor.step]:  # it stopped before entering the step
        path.insert(0, context.cursor.step)
    return path[::-1]
