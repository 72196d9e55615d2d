"""Copies of the workflows that come with statemark."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from statemark import Refused
from statemark.project.root import Project

from .plan import Plan

# Each workflow that can be asked for, and the others that it needs.
SHIPPED = {
    "change": ("polish",),
    "polish": (),
    "pdca": (),
    "incident": (),
    "review": (),
    "panel": (),
    "release": (),
}
_FIRST = "review"


def _source() -> Path:
    """A wheel holds the repository's workflows/. An editable install reads the folder itself."""
    package = Path(__file__).resolve().parent.parent
    packed = package / "shipped_workflows"
    return packed if packed.is_dir() else package.parent.parent / "workflows"


def _files(name: str) -> list[Path]:
    """A workflow, and what is in the folder of the same name."""
    beside = sorted((_source() / name).rglob("[!.]*"))
    return [
        _source() / f"{name}.md",
        *(
            each
            for each in beside
            if each.is_file() and "__pycache__" not in each.parts
        ),
    ]


def _destination(project: Project) -> str:
    for folder in project.workflow_dirs:
        if not any(Path(folder).is_relative_to(each) for each in project.scratch_dirs):
            return folder
    raise Refused(
        "bad-settings",
        f"`workflow_dirs` in {project.settings_file} has no folder to keep workflows in."
        ' Add one, such as "workflows".',
    )


def _relocated(text: str, name: str, folder: str) -> str:
    """Scripts run in the project's root, so they name a workflow's files from there."""

    def moved(path: re.Match[str]) -> str:
        # The path must survive Jinja, a TOML string and the shell.
        if re.search(r"""["'\\{\x00-\x1f]""", folder):
            raise Refused(
                "bad-settings",
                f"The scripts of `{name}` can't name the folder `{folder}`."
                " Use a workflow folder without quotes or braces in its name.",
            )
        prefix = "./" if folder.startswith("-") else ""
        return shlex.quote(f"{prefix}{folder}/{path[1]}")

    return re.sub(rf"(?<![\w/])workflows/({name}/[\w./-]+)", moved, text)


def add_workflows(plan: Plan, project: Project, wanted: Sequence[str]) -> None:
    """The wanted ones; or, in a project that would have none, a first one."""
    from statemark_compiler.workspace import Workspace

    existing = {entry.name: entry.file for entry in Workspace(project).entries()}
    if not wanted and not existing:
        wanted = [_FIRST]
    for name in dict.fromkeys(each for one in wanted for each in (one, *SHIPPED[one])):
        folder = _destination(project)
        for source in _files(name):
            relative = source.relative_to(_source()).as_posix()
            # A workflow of this name may be in another folder, or end in .donna.md.
            if namesake := existing.get(relative.removesuffix(".md")):
                plan.kept.append(namesake)
                continue
            content = source.read_bytes()
            if source.suffix == ".md":
                content = _relocated(content.decode(), name, folder).encode()
            plan.create(posixpath.normpath(f"{folder}/{relative}"), content)
