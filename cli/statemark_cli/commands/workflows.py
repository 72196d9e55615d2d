"""The commands that read workflows: `check`, `list`, `show` and `stubs`."""

import os
from itertools import takewhile
from keyword import iskeyword
from pathlib import Path
from typing import Any

import click
from statemark import Refused
from statemark.engine.render import printable
from statemark.model.headers import header_of
from statemark.model.names import module_parts
from statemark.project.atomic_write import write_atomically
from statemark.project.root import Project
from statemark_compiler.workspace import Workspace

from ..output.diagnostics import as_annotations, check_summary, describe_diagnostics
from ..output.terminal import print_json, print_table, visible
from ..output.workflows import describe_workflow
from ..service.settings import Settings
from ..service.workflows import (
    diagnose,
    list_workflows,
    root_of_diagnostics,
    show_workflow,
)
from .common import STEPS_OPTION, command

FORMAT_OPTION = click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="`github` prints annotations.",
)


@command("check")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@FORMAT_OPTION
@STEPS_OPTION
def check(
    settings: Settings,
    names: tuple[str, ...],
    strict: bool,
    style: str,
    steps: str | None,
) -> int:
    """Report the mistakes in some workflows, or in all.

    Nothing is written, and none of their code is run.
    """
    settings.as_json |= style == "json"
    if not settings.as_json:
        settings.note = lambda note: print(visible(note), end="\n\n")
    found, checked = diagnose(settings, names, steps=steps)
    return report_check(settings, found, checked, strict, style)


@command("validate", hidden=True)
@click.argument("names", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Check every workflow.")
def validate(settings: Settings, names: tuple[str, ...], everything: bool) -> int:
    """`check`. To Donna, the workflows in the session's folder are among all."""

    names = () if everything else names
    return report_check(settings, *diagnose(settings, names, with_session=not names))


def report_check(
    settings: Settings,
    diagnostics: list[dict[str, Any]],
    checked: int,
    strict: bool = False,
    style: str = "text",
) -> int:
    if print_diagnostics(settings, style, diagnostics):
        print(check_summary(diagnostics, checked))
    return fails(diagnostics, strict)


def print_diagnostics(
    settings: Settings, style: str, diagnostics: list[dict[str, Any]], **more: Any
) -> bool:
    """Print diagnostics in the chosen format. Return whether text may follow them."""
    if settings.as_json:
        print_json({"diagnostics": diagnostics, **more})
    elif diagnostics and style == "github":
        print(as_annotations(diagnostics, root_of_diagnostics(settings)))
    elif diagnostics:
        click.echo(
            describe_diagnostics(diagnostics, root_of_diagnostics(settings)) + "\n"
        )
    return not settings.as_json


def fails(diagnostics: list[dict[str, Any]], strict: bool = False) -> bool:
    return any(strict or each["severity"] == "error" for each in diagnostics)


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
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "mermaid", "dot", "svg"]),
    default="text",
    help="Print text (the default) or a diagram.",
)
@STEPS_OPTION
def show(settings: Settings, name: str, form: str, steps: str | None) -> None:
    """Show a workflow as its steps will read, or as a diagram."""
    workflow, document = show_workflow(settings, name, steps)
    if form != "text":
        # Only a diagram needs Graphviz.
        from ..output.diagrams import print_diagram

        print_diagram(document, workflow, form, as_json=settings.as_json)
    elif settings.as_json:
        print_json(document)
    else:
        print(printable(describe_workflow(workflow, document)))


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
