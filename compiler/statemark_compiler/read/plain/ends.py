"""The ends that a plain workflow uses without writing them, and falls into the wrong step."""

from statemark.steps.finish import Finish

from ...model import Document, Origin
from .routes import PlainStep

_FAILURES = ("failure", "code", "exhausted", "deadline")


def add_ends(document: Document) -> None:
    steps, origins = document.workflow.steps, document.origins
    named = {to for each in (document.head, *origins.values()) for to, _ in each.jumps}
    for end in (
        Finish(id="finish", title="Finish"),
        Finish(id="fail", title="Fail", outcome="failed"),
    ):
        if end.id in named and end.id not in (*steps, *document.unread):
            steps[end.id], origins[end.id] = end, Origin(document.head.heading)


def report_falls(document: Document, plain: list[PlainStep]) -> None:
    """A default is taken only where nobody could mean anything else."""
    steps = document.workflow.steps
    by_failure: dict[str, bool] = {document.workflow.start: False}
    for step in steps.values():
        for edge in step.edges():
            if edge.target != step.id:
                is_failure = edge.kind in _FAILURES
                by_failure[edge.target] = (
                    by_failure.get(edge.target, True) and is_failure
                )

    failing: dict[str, str] = {}  # each failure so far, in words, by where it leads
    for each in plain:
        for edge in steps[each.id].edges():
            if edge.kind in _FAILURES:
                noun = "the deadline" if edge.kind == "deadline" else "a failure"
                failing.setdefault(edge.target, f"{noun} of `{each.id}`")
        following = steps.get(each.following)
        if not each.goes_on_by_default:
            _report_next_into_repair(document, each)
            continue
        if following and not following.ends and following.id in failing:
            message = (
                f"When `{each.id}` goes well, the run would fall into `{following.id}`,"
                f" which is where {failing[following.id]} leads."
            )
        elif by_failure.get(each.id):
            is_late = failing.get(each.id, "").startswith("the deadline")
            message = f"Only a {'deadline' if is_late else 'failure'} leads to `{each.id}`, and it does not say how the run goes on."
        else:
            continue
        lead = (
            "- success"
            if each.kind in ("run_script", "function", "call", "parallel") or each.polls
            else "- Then"
        )
        hint = f"Add `{lead} → finish`, `{lead} → fail`, `{lead} → next`, or such an arrow with a link."
        if each.kind == "branch":
            hint = "Give it `otherwise`."
        document.report("falls-into", each.draft.origin, (), message, hint)
        document.is_sound = False


def _report_next_into_repair(document: Document, step: PlainStep) -> None:
    """One arrow names the step below, and `next` was meant to pass over it."""
    arrows = [arrow for arrow, target in step.arrows if target == step.following]
    by_next = next((each for each in arrows if each.keyword == "next"), None)
    if not (by_next and any(each.anchor for each in arrows)):
        return
    steps, reached = document.workflow.steps, [step.following]
    for name in reached:
        if name == step.id or name not in steps:
            continue
        if steps[name].ends and not steps[name].ends_badly:
            return  # it may be a report, which is wanted either way
        edges = (each for each in steps[name].edges() if each.kind not in _FAILURES)
        reached += {each.target for each in edges}.difference(reached)
    message = f"`next` is `{step.following}`, where another arrow of `{step.id}` leads, and which only goes back or fails."
    hint = f"Write `- {by_next.words} → finish`, or a link to the step that is meant."
    document.report("falls-into", step.draft.origin, (), message, hint)
    document.is_sound = False
