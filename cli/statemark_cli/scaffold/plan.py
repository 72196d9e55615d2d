"""What `init` will write. It is worked out first, so that a refusal leaves nothing behind."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from statemark import Refused
from statemark.project.writing import write_atomically

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> str:
    from jinja2 import StrictUndefined, Template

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
    """A user's file, in any encoding that ASCII is part of. Empty if there is none."""
    return path.read_bytes().decode(errors="replace") if path.exists() else ""


@dataclass
class Plan:
    """Files are named from `root`, with forward slashes."""

    root: Path
    created: dict[str, bytes] = field(default_factory=dict)
    appended: dict[str, bytes] = field(default_factory=dict)
    updated: dict[str, bytes] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def create(self, file: str, content: str | bytes) -> bool:
        """False if the file exists, in which case it stays as it is."""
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
