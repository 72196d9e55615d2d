"""Hashes of what the last compile read and wrote, so that an unchanged project is skipped."""

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import statemark
from statemark.errors import Refused
from statemark.model.headers import digest
from statemark.project.files import is_inside, make_state_folder, read_text
from statemark.project.root import Project, Vendoring

from ..discovery import LocalFiles, candidates


def inputs_hash(
    project: Project, includes: list[str], vendor: Vendoring = False
) -> str:
    files = LocalFiles(project.root)
    texts = [repr(vars(project)), str(vendor), compiler_hash()]
    for name in [
        *(each.file for each in candidates(project, files) if not each.is_scratch),
        *includes,
    ]:
        try:
            texts += [name, sha256(files.read(name)).hexdigest()]
        except (OSError, Refused):
            texts.append(name)
    return digest(*texts)


def are_unchanged(project: Project, sources: dict[str, str]) -> bool:
    try:
        return all(
            read_text(project.root, name) == text for name, text in sources.items()
        )
    except (OSError, Refused):
        return False


def outputs_hash(present: dict[str, str]) -> str:
    return digest(*(part for item in sorted(present.items()) for part in item))


def compiler_hash() -> str:
    """A hash that changes when statemark is upgraded or, in a checkout, edited."""
    stamps = [
        f"{name} {os.stat(os.path.join(parent, name)).st_mtime_ns}"
        for package in (Path(__file__).parents[1], Path(statemark.__file__).parent)
        for parent, _, names in os.walk(package)
        for name in sorted(names)
        if name.endswith(".py")
    ]
    return digest(*stamps)


def _memory_file(project: Project) -> Path:
    return project.root / project.state_dir / "compile.json"


def recall(project: Project) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        if is_inside(project.root, _memory_file(project)):
            return dict(json.loads(_memory_file(project).read_bytes()))
    return {}


def remember(project: Project, memory: dict[str, Any]) -> None:
    file = _memory_file(project)
    with suppress(OSError):
        if is_inside(project.root, file.parent):
            make_state_folder(file.parent)
            file.unlink(missing_ok=True)  # it could be a link
            file.write_text(json.dumps(memory), encoding="utf-8")
