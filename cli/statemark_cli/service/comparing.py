"""Comparing the project's machines with those of a git revision."""

from statemark import Refused, Workflow
from statemark_compiler.diagnostics import has_errors
from statemark_compiler.diff.changes import Comparison
from statemark_compiler.diff.compare import compare
from statemark_compiler.diff.revision import RevisionFiles
from statemark_compiler.workspace import Workspace, invalid

from .settings import Settings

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
