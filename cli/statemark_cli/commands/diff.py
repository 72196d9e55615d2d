"""`statemark diff`: compare the project's machines with those of a git revision."""

import click
from statemark import Refused, Workflow
from statemark.engine.render import printable
from statemark_compiler.diagnostics import has_errors
from statemark_compiler.diff import comment
from statemark_compiler.diff.changes import Comparison
from statemark_compiler.diff.compare import compare
from statemark_compiler.diff.revision import RevisionFiles
from statemark_compiler.workspace import Workspace, invalid

from ..output.terminal import print_json
from ..service.settings import Settings
from .common import command

# A machine that fails only its proof is whole, and is what a reviewer most needs to see.
_PROOF = ("ungated-irreversible", "unchecked-value")


def _machines(
    workspace: Workspace, tolerated: tuple[str, ...] = ()
) -> dict[str, Workflow]:
    entries = workspace.entries()
    diagnostics = workspace.diagnostics(entries)
    if has_errors(each for each in diagnostics if each.code not in tolerated):
        raise invalid(diagnostics)
    return {entry.name: workspace.checked(entry).workflow for entry in entries}


def compare_with(settings: Settings, revision: str) -> list[Comparison]:
    files = RevisionFiles(settings.project.root, revision)
    after = _machines(Workspace(settings.project), _PROOF)
    try:
        before = _machines(Workspace(files.project(), files))
    except Refused as refusal:
        message = f"The workflows at `{revision}` don't compile, so they can't be compared. Name another revision.\n{refusal}"
        raise Refused("invalid-revision", message, refusal.diagnostics) from None
    return compare(before, after, files)


@command("diff")
@click.argument("revision", default="HEAD", metavar="[REV]")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="`markdown` is a pull-request comment.",
)
@click.option("--fail-on-risky", is_flag=True, help="Exit 1 if a change is risky.")
def diff(settings: Settings, revision: str, style: str, fail_on_risky: bool) -> int:
    """Show what changed in the workflows since a git revision.

    REV is HEAD by default. A change is risky if it removes, alters or bypasses a gate or
    an approval, touches an irreversible step, or alters what feeds one of these: a condition, a
    value, a call or a file that a script names. Nothing of either version is run.
    """
    settings.as_json |= style == "json"
    comparisons = compare_with(settings, revision)
    changes = [change for each in comparisons for change in each.to_json()]
    if settings.as_json:
        print_json({"changes": changes})
    else:
        render = comment.as_markdown if style == "markdown" else comment.as_text
        print(printable(render(comparisons, revision).rstrip("\n")))
    return fail_on_risky and any(change["risky"] for change in changes)
