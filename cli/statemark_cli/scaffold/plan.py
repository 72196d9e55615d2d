"""The plan of what `init` will write, and the shipped workflows that it copies."""

import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import StrictUndefined, Template
from statemark import Refused
from statemark.project.atomic_write import write_atomically
from statemark.project.root import Project
from statemark_compiler.workspace import Workspace

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> str:
    # GitHub's expressions use Jinja's usual braces.
    made = Template(
        (TEMPLATES / f"{template}.jinja").read_text(encoding="utf-8"),
        variable_start_string="<<",
        variable_end_string=">>",
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    return str(made.render(values))


def read_text(path: Path) -> str:
    """Read a user's file for searching, or return an empty text if there is none."""
    return path.read_bytes().decode(errors="replace") if path.exists() else ""


@dataclass
class Plan:
    """The files to create, append to or replace, named from `root` with forward slashes."""

    root: Path
    created: dict[str, bytes] = field(default_factory=dict)
    appended: dict[str, bytes] = field(default_factory=dict)
    updated: dict[str, bytes] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    workflows: list[str] = field(default_factory=list)  # that the project will have

    def create(self, file: str, content: str | bytes) -> bool:
        """Plan a new file. Return False if it exists, in which case it stays as it is."""
        path = self.root / file
        if os.path.lexists(path):
            self.kept.append(file)
            return False
        parent = next(each for each in path.parents if os.path.lexists(each))
        if not parent.is_dir():
            raise Refused("system", f"Can't write {file}: {parent} is not a folder.")
        self.created[file] = content.encode() if isinstance(content, str) else content
        return True

    def append(self, file: str, text: str) -> None:
        """Add a paragraph with the file's own line endings, or create the file."""
        path = self.root / file
        if not os.path.lexists(path):
            self.create(file, text)
            return
        self._require_writable(file)
        if old := read_text(path):
            text = ("\n" if old.endswith("\n") else "\n\n") + text
        self.appended[file] = text.replace(
            "\n", "\r\n" if "\r\n" in old else "\n"
        ).encode()

    def update(self, file: str, content: bytes) -> None:
        """Replace a file with content that holds all that it had."""
        self._require_writable(file)
        self.updated[file] = content

    def _require_writable(self, file: str) -> None:
        path = self.root / file
        if not (path.is_file() and os.access(path, os.W_OK)):
            raise Refused("system", f"Can't add to {file}: it is not a writable file.")

    def write(self) -> None:
        # A full disk must not cost the user their file; a link stays a link.
        updated = {
            (self.root / file).resolve(): new for file, new in self.updated.items()
        }
        write_atomically(updated, keep_modes=True)
        for mode, files in (("xb", self.created), ("ab", self.appended)):
            for file, content in files.items():
                path = self.root / file
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open(mode) as stream:
                    stream.write(content)


# Each workflow that can be asked for, and the others that it needs.
SHIPPED = {
    "change": ("polish",),
    "polish": (),
    "pdca": (),
    "incident": (),
    "review": (),
    "panel": (),
    "release": (),
    "swarm": (),
}
_FIRST = "review"


def _source() -> Path:
    """Find the folder of the shipped workflows.

    A wheel holds the repository's workflows/. An editable install reads the folder itself.
    """
    package = Path(__file__).resolve().parent.parent
    packed = package / "shipped_workflows"
    return packed if packed.is_dir() else package.parent.parent / "workflows"


def _files(name: str) -> list[Path]:
    """List a shipped workflow's file, and those in the folder of the same name."""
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
    """Rewrite the paths in a workflow's scripts for the folder that it is copied to."""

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
    """Copy the wanted workflows, or a first one if the project would have none."""
    existing = {entry.name: entry.file for entry in Workspace(project).entries()}
    plan.workflows += existing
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
                if not source.name.startswith("_"):
                    plan.workflows.append(relative.removesuffix(".md"))
            plan.create(posixpath.normpath(f"{folder}/{relative}"), content)
