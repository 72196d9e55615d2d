"""The commands that read workflows and run none: `list`, `show`, `stubs`, `try` and `diff`."""

import os
from itertools import takewhile
from keyword import iskeyword
from pathlib import Path

import click
from statemark import Refused, Workflow
from statemark.engine.render import printable
from statemark.model.headers import header_of
from statemark.model.names import module_parts
from statemark.project.atomic_write import write_atomically
from statemark.project.root import Project
from statemark_compiler.diagnostics import has_errors
from statemark_compiler.diff import comment
from statemark_compiler.diff.changes import Comparison
from statemark_compiler.diff.compare import compare
from statemark_compiler.diff.revision import RevisionFiles
from statemark_compiler.workspace import Workspace, invalid

from ..arguments import VALUES_HELP
from ..output.terminal import print_json, print_table
from ..output.workflows import describe_dry_run, describe_workflow
from ..service.diagrams import diagram_of
from ..service.lookup import choose_root, inputs_for
from ..service.settings import Settings
from ..service.workflows import (
    list_workflows,
    show_workflow,
)
from .common import DIAGRAM_OPTION, STEPS_OPTION, command, print_result


@command("list")
@click.option("--tag", help="Only the workflows with this tag.")
def list_all(settings: Settings, tag: str | None) -> None:
    """List the project's workflows."""
    document = list_workflows(settings, tag)
    if settings.as_json:
        print_json(document)
    elif document["workflows"]:
        rows = [
            (each["name"], ", ".join(each["tags"]), each["summary"])
            for each in document["workflows"]
        ]
        print_table(("name", "tags", "what it does"), rows)
    else:
        folders = ", ".join(f"{each}/" for each in settings.project.workflow_dirs)
        print(
            f"No workflow has the tag `{tag}`."
            if tag
            else f"There is no workflow in {folders}. `statemark init` writes a first one."
        )


@command("show")
@click.argument("name")
@DIAGRAM_OPTION
@STEPS_OPTION
def show(settings: Settings, name: str, form: str, steps: str | None) -> None:
    """Show a workflow as its steps will read, or as a diagram."""
    workflow, document = show_workflow(settings, name, steps)
    if form == "text":
        text = printable(describe_workflow(workflow, document))
    else:
        document |= diagram_of(form, workflow)
        text = document["diagram"].rstrip("\n")
    print_result(settings, document, text)


@command("stubs")
@click.argument("name")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--class", "chosen", metavar="NAME", help="The class to write or update.")
def stubs(settings: Settings, name: str, file: Path, chosen: str | None) -> None:
    """Write or update a handlers class for a workflow.

    FILE gets a method for each step that waits for the agent or a function. Run it again
    after the workflow changes: it adds the missing methods and imports, and names the
    handlers that are unused or no longer fit. It deletes nothing, and never runs FILE.
    """
    # libcst is slow to import.
    from statemark_compiler.emit.stubs import update

    if file.suffix != ".py" or (file.exists() and not file.is_file()):
        raise Refused("bad-file", f"`{file}` is not a Python file.")
    if chosen is not None and (not chosen.isidentifier() or iskeyword(chosen)):
        raise click.BadParameter("it is not a Python name.", param_hint="--class")
    project = settings.project
    if "python" not in project.emit:
        message = 'Handlers import their module, and `emit` leaves modules out. Add "python" to it.'
        raise Refused("bad-settings", message)
    workspace = Workspace(project)
    workflow = workspace.valid(workspace.find(name, settings.folder)).workflow
    package = _package(project)
    module = ".".join([package, *module_parts(workflow.name)])
    is_new = not file.exists()
    source = b"" if is_new else file.read_bytes()
    try:
        if header_of(source.decode(errors="replace")):
            raise Refused("bad-file", "it is a generated module.")
        result = update(source, workflow, module, chosen)
    except Refused as refusal:
        raise Refused(refusal.code, f"`{file}` is left as it was: {refusal}") from None
    is_written = result.content != source
    if is_written:
        # A link stays a link.
        target = Path(os.path.realpath(file))
        write_atomically({target: result.content}, keep_modes=True)

    if settings.as_json:
        print_json(
            {
                "file": str(file),
                "class": result.class_name,
                "written": is_written,
                "added": result.added,
                "unused": result.unused,
                "changed": result.changed,
                "changed_functions": result.changed_functions,
                "stale_imports": result.stale_imports,
            }
        )
        return
    verb = "Wrote" if is_new else "Updated" if is_written else "Nothing to add to"
    print(f"{verb} {result.class_name} in {file}.")
    for label, names in (
        ("Added", result.added),
        ("No longer used", result.unused),
        (f"No longer in {module}, so remove the import of", result.stale_imports),
    ):
        if names:
            print(f"{label}: {', '.join(names)}")
    for method, returns in result.changed.items():
        print(f"The choices of {method} have changed. It must return: {returns}")
    for method, signature in result.changed_functions.items():
        print(
            f"The function {method} no longer fits its step. It must be: {method}{signature}"
        )


def _package(project: Project) -> str:
    """Return the output folder's name in an import, without a plain `src` folder."""
    parts = Path(project.output_dir).parts
    if parts[:1] == ("src",) and not (project.root / "src/__init__.py").exists():
        parts = parts[1:] or parts
    names = [*takewhile(str.isidentifier, reversed(parts))][::-1]
    if not names:
        message = (
            f"Python can't import the output folder `{project.output_dir}`. Rename it."
        )
        raise Refused("bad-settings", message)
    return ".".join(names)


@command("try", epilog=VALUES_HELP)
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--take",
    "takes",
    multiple=True,
    metavar="STEP=CHOICE",
    help="Take this choice at the step's next visit. Repeat it for later visits.",
)
@STEPS_OPTION
def try_out(
    settings: Settings,
    name: str,
    values: tuple[str, ...],
    takes: tuple[str, ...],
    steps: str | None,
) -> None:
    """Show a workflow's prompts and scripts, and run nothing.

    It takes the shortest way to a successful end. A value may be an input or any step's
    output; one that you don't give is shown as a placeholder, such as <name>.
    """
    # This needs POSIX, and `--help` imports this file.
    from ..service.dry_run import try_workflow

    pairs = [(step, choice) for step, _, choice in (x.partition("=") for x in takes)]
    for take, pair in zip(takes, pairs, strict=True):
        if not all(pair):
            raise click.UsageError(f"`--take {take}` is not STEP=CHOICE.")
    choose_root(settings, name)
    given = inputs_for(settings, name, values)
    document = try_workflow(settings, name, given, pairs, steps)
    print_result(settings, document, printable(describe_dry_run(document)))


# A workflow with only these errors can be compared, and is what a reviewer most needs to see.
_PROOF = ("ungated-irreversible", "unchecked-value")


def _machines(
    workspace: Workspace, tolerated: tuple[str, ...] = ()
) -> dict[str, Workflow]:
    entries = workspace.entries()
    diagnostics = workspace.diagnostics(entries)
    if has_errors(each for each in diagnostics if each.code not in tolerated):
        raise invalid(diagnostics)
    return {entry.name: workspace.checked(entry).workflow for entry in entries}


def _compare_with(settings: Settings, revision: str) -> list[Comparison]:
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
    comparisons = _compare_with(settings, revision)
    changes = [change for each in comparisons for change in each.to_json()]
    if settings.as_json:
        print_json({"changes": changes})
    else:
        render = comment.as_markdown if style == "markdown" else comment.as_text
        print(printable(render(comparisons, revision).rstrip("\n")))
    return fail_on_risky and any(change["risky"] for change in changes)
