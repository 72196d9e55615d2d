"""The operations on workflows: list, show, check, and find their untracked files."""

import os
import shlex
from pathlib import Path
from typing import Any

from statemark import Refused, Store, Workflow
from statemark.engine.effects import Linked, Listed
from statemark.model.headers import header_of
from statemark.project import modules
from statemark.project.files import decode
from statemark.project.root import Project
from statemark_compiler.build.folder import generated_files
from statemark_compiler.checks import ceiling, worst_lag
from statemark_compiler.loader import ProjectLoader
from statemark_compiler.read.ordinary import mistyped_block, numbered_steps
from statemark_compiler.workspace import Workspace

from ..output.workflows import outline
from .git import untracked
from .lookup import choose_root, find_entry, notes_on, reference_for
from .settings import Settings


def list_workflows(settings: Settings, tag: str | None) -> dict[str, Any]:
    listing = ProjectLoader(settings.project).listing()
    listing = [each for each in listing if tag is None or tag in each["tags"]]
    spent = _of_ended_runs(settings.project, listing)
    return {"workflows": [each for each in listing if each["file"] not in spent]}


def _of_ended_runs(project: Project, listing: list[Listed]) -> set[str]:
    """Find the files under `state_dir` that lie in ended runs' folders, or that only those called."""
    own = [each for each in listing if each["file"].startswith(f"{project.state_dir}/")]
    if not own:
        return set()
    try:
        with Store(project.root / project.state_dir) as store:
            # It needs POSIX, and listing workflows does not.
            from statemark.store.search import only_called_by_ended_runs

            ended = {row.id for row in store.runs()}
            ended -= {row.id for row in store.runs(only_open=True)}
            called = only_called_by_ended_runs(
                store.database, [each["name"] for each in own]
            )
    except Refused:  # listing workflows needs no store
        return set()
    folders = tuple(f"{project.state_dir}/runs/{run}-" for run in ended)
    return {
        each["file"]
        for each in own
        if each["name"] in called or each["file"].startswith(folders)
    }


def load_program(
    settings: Settings, reference: str
) -> tuple[Linked, dict[str, Workflow]]:
    """Load a workflow and all that it calls, by name."""
    linked = ProjectLoader(settings.project, settings.folder).link(reference)
    return linked, {n: modules.load_text(text) for n, text in linked["modules"].items()}


def show_workflow(
    settings: Settings, name: str, steps: str | None = None
) -> tuple[Workflow, dict[str, Any]]:
    choose_root(settings, name)
    linked, program = load_program(settings, reference_for(settings, name, steps))
    workflow = program[linked["name"]]
    document = outline(workflow) | {
        "file": linked["file"],
        "ceiling": ceiling.ceiling(workflow, program),
        "worst_lags": worst_lag.worst_lags(workflow, program),
    }
    return workflow, document


def diagnose(
    settings: Settings,
    names: tuple[str, ...],
    with_session: bool = False,
    steps: str | None = None,
) -> tuple[list[dict[str, Any]], int]:
    """Check the named workflows, or all. Return the diagnostics, and how many were checked."""
    if steps and not names:
        raise Refused("usage", "`--steps` needs the path of a Markdown file.")
    try:
        if names:
            choose_root(settings, names[0])
        workspace = Workspace(settings.project)
        named = (find_entry(workspace, name, settings.folder, steps) for name in names)
        entries = list(dict.fromkeys(named)) or workspace.entries()
        if with_session and (folder := settings.project.session_dir):
            entries += [
                each
                for each in workspace.entries(scratch=True)
                if each.file.startswith(f"{folder}/")
            ]
    except Refused as refusal:
        if not refusal.diagnostics:
            raise
        return refusal.diagnostics, 0
    notes = [note for entry in entries for note in notes_on(workspace, entry)]
    for note in notes if names else _notes_on_skipped_files(workspace):
        settings.note(note)
    return [each.to_json() for each in workspace.diagnostics(entries)], len(entries)


def root_of_diagnostics(settings: Settings) -> Path:
    """The folder from which diagnostics name their files."""
    try:
        return settings.project.root
    except Refused as refusal:  # the settings themselves are at fault
        folders = (
            [settings.config.absolute().parent]
            if settings.config
            else [Path.cwd(), *Path.cwd().parents]
        )
        file = refusal.diagnostics[0]["file"]
        return next((each for each in folders if (each / file).exists()), folders[0])


def _notes_on_skipped_files(workspace: Workspace) -> list[str]:
    """Make a note for each file in a workflow folder that is no workflow, and looks like one."""
    notes = []
    for entry in workspace.ordinary_files():
        try:
            text = decode(workspace.files.read(entry.file))
        except (Refused, OSError):
            continue
        path = shlex.quote(os.path.relpath(workspace.project.root / entry.file))
        if mistyped := mistyped_block(text):
            notes.append(
                f"Note: {entry.file} is not compiled. Line {mistyped[0]} looks like a"
                f" config block, but {mistyped[1]}."
            )
        elif numbered_steps(text):
            notes.append(
                f"Note: {entry.file} has numbered steps and no title block, so it is not"
                f" compiled. `statemark start {path}` runs it as it is; a fence marked"
                ' `toml statemark` with `steps = "numbered"` makes it a workflow.'
            )
    return notes


def untracked_files(project: Project) -> list[str]:
    """List the generated files that a commit would leave out, from the project's root.

    The sources of such a module count too, as it would be drift without them.
    """
    generated = generated_files(project)
    found = untracked(project.root, [project.output_dir]) & generated.keys()
    headers = filter(None, (header_of(generated[file]) for file in found))
    sources = sorted({source for header in headers for source in header.sources})
    return sorted(found | (untracked(project.root, sources) if sources else set()))
