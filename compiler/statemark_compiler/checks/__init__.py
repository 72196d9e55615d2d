"""Check a document, and infer the types that it leaves out.

`check` first tests that each transition has a target, and then types the values and
expressions. If the graph is whole, one `Analysis` works out what holds on its paths, and the
rules listed in `paths` read that. `check_calls` then looks inside the callees.
Each check reports through `Document.report`.
"""

from collections.abc import Callable

from statemark.errors import listing
from statemark.model.workflow import Step, Workflow
from statemark.steps.for_each import ForEach

from ..model import Document
from .alignment import misaligned_lists
from .analysis import Analysis, renew_visits
from .conditions import text_conditions
from .gates import constant_rules
from .irreversible import briefs_of_callers, shared_files
from .paths import GRAPH_RULES, VALUE_RULES
from .typecheck import Callees, TypeCheck, values_in_scripts


def check(document: Document, callee_of: Callees) -> None:
    """Add to the document's diagnostics, and fill in the types that were left to infer."""
    _allow_for_unknown_keys(document)
    _check_transitions(document)
    _check_start_label(document)
    checker = TypeCheck(document, callee_of)
    types = checker.run()
    constant_rules(document)
    values_in_scripts(document, types)
    text_conditions(document, callee_of, checker.hidden)
    _settle_items(document)
    if document.has_graph:
        analysis = Analysis(document, types)
        renew_visits(analysis)
        for rule in GRAPH_RULES + (() if document.has_lost_values else VALUE_RULES):
            rule(analysis)


def check_calls(
    document: Document, callee_of: Callable[[Step], Document | None]
) -> None:
    """Run the checks that look inside callees. All the documents have been through `check`."""

    def workflow_of(step: Step) -> Workflow | None:
        callee = callee_of(step)
        return callee.workflow if callee else None

    misaligned_lists(document, callee_of)
    shared_files(document, workflow_of)
    briefs_of_callers(document, workflow_of)


def _allow_for_unknown_keys(document: Document) -> None:
    """Turn off the checks that an unknown key could mislead, if it names a value or a step."""
    workflow, words = document.workflow, document.unread_words
    origins = document.origins.values()
    read = (each.name for origin in origins for each in origin.mentions)
    document.has_lost_values |= not words.isdisjoint([*read, *workflow.outputs])
    document.has_graph &= words.isdisjoint(workflow.steps)


def _settle_items(document: Document) -> None:
    """Leave the item of a step's `for_each` out of the path checks, where its list stands for it."""
    steps = document.workflow.steps.values()
    for step in (each for each in steps if isinstance(each, ForEach)):
        origin, outputs = document.origins[step.id], step.for_one().declared()
        of_list = ("for_each", step.item)
        for name, _, where in origin.mentions:
            if name in outputs and where != of_list:
                document.has_lost_values = True
                message = (
                    f"`{name}` is an output of each item, so the item can't read it."
                )
                document.report("bad-config", origin, where, message, "Rename one.")
        if step.item in (*outputs, step.save_failed_to, step.save_error_to):
            message = f"`{step.item}` is both the item and a value that this step sets."
            document.report("bad-config", origin, of_list, message, "Rename one.")
        for own in (document.origins[name] for name in (step.id, step.undo) if name):
            own.defaults = [each for each in own.defaults if each[1].name != step.item]
            own.verified = [each for each in own.verified if each.name != step.item]
            own.mentions = [
                each
                for each in own.mentions
                if each.name != step.item or each.where == of_list
            ]


def _check_transitions(document: Document) -> None:
    workflow = document.workflow
    known = listing(list(workflow.steps)[:12])
    known += ", …" if len(workflow.steps) > 12 else "."
    about_ids = f"A step's id is its `id`, or else its heading in lower_case. The steps: {known}"
    for origin in document.all_origins():
        for target, where in origin.jumps:
            if fork := getattr(workflow.steps.get(target), "branch_of", None):
                message = (
                    f"`{target}` is a branch, which only its `parallel` step starts."
                )
                document.report(
                    "unknown-target", origin, where, message, f"Go to `{fork}`."
                )
                document.has_graph = False
            if target in workflow.steps or target in document.unread:
                continue
            document.has_graph = False
            if target in document.notes:
                message = f"`{target}` is a note, not a step."
                hint: str | None = "Give its section a config block with a `kind`."
            else:
                message = f"There is no step `{target}`."
                hint = document.suggest(target, workflow.steps, about_ids)
            document.report("unknown-target", origin, where, message, hint)


def _check_start_label(document: Document) -> None:
    workflow = document.workflow
    for name, origin in document.origins.items():
        if (
            origin.is_labelled_start
            and name != workflow.start
            and workflow.start in workflow.steps
            and not document.unread
        ):
            message = f"`{name}` is labelled as the start, but runs begin at `{workflow.start}`."
            hint = f'`fsm_mode` is only a label. Remove it, or put start = "{name}" under the title.'
            document.report("start-mismatch", origin, ("fsm_mode",), message, hint)
