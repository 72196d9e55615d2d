"""A project's workflows, each read and checked at most once."""

import os
import posixpath
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from unicodedata import normalize

from statemark.errors import Refused, did_you_mean
from statemark.model.names import module_parts
from statemark.model.workflow import Step, Workflow
from statemark.project.files import decode, read_bytes
from statemark.project.root import Project
from statemark.project.warnings import ALLOWABLE
from statemark.steps.call import Call

from .diagnostics import Diagnostic, Place, as_line, has_errors, unknown_allow
from .discovery import (
    Entry,
    Files,
    LocalFiles,
    candidates,
    is_workflow,
    split_reference,
    without_suffix,
)

if TYPE_CHECKING:
    from .model import Document


class Workspace:
    """Finds workflows by name or path, and caches their documents.

    It imports the reader and the checks only when it first uses them, because `start`
    of an up-to-date workflow needs only `find`.
    """

    def __init__(self, project: Project, files: Files | None = None) -> None:
        self.project = project
        self.files = files or LocalFiles(project.root)
        self._is_workflow = cache(
            lambda file: is_workflow(file, self.files, file in self._by_file)
        )
        self._outside: dict[str, Entry] = {}
        self._read: dict[tuple[str, str | None], Document] = {}
        self._callees: dict[Step, Entry] = {}

    @cached_property
    def _by_name(self) -> dict[str, list[Entry]]:
        by_name: dict[str, list[Entry]] = {}
        for entry in candidates(self.project, self.files):
            if entry.is_scratch and entry.name in by_name:
                entry = entry._replace(name=f"@/{entry.file}")
            by_name.setdefault(entry.name, []).append(entry)
        return by_name

    @cached_property
    def _by_file(self) -> dict[str, Entry]:
        return {
            entry.file: entry for entries in self._by_name.values() for entry in entries
        }

    def entries(self, *, scratch: bool = False) -> list[Entry]:
        wanted = (
            entry for entry in self._by_file.values() if scratch or not entry.is_scratch
        )
        return [entry for entry in wanted if self._is_workflow(entry.file)]

    def ordinary_files(self) -> list[Entry]:
        """The Markdown in the workflow folders that is no workflow."""
        wanted = (entry for entry in self._by_file.values() if not entry.is_scratch)
        return [entry for entry in wanted if not self._is_workflow(entry.file)]

    def find_any(self, reference: str, folder: str | None = None) -> Entry:
        """A workflow or else, by its whole path, ordinary Markdown. `#steps=##` may follow."""
        path, steps = split_reference(reference)
        entry = self.find(path, folder)
        # A workflow with no config block of its own may include all its steps.
        if (
            self._is_workflow(entry.file)
            or not path.lower().endswith(".md")
            or self.read(entry).workflow.steps
        ):
            return entry
        return entry._replace(is_scratch=True, steps=steps)

    def find(self, reference: str, folder: str | None = None) -> Entry:
        """A workflow by its name or its path. A relative path starts at `folder`, or at the root."""
        name = normalize("NFC", reference)
        named = [
            entry
            for entry in self._by_name.get(name, ())
            if self._is_workflow(entry.file)
        ]
        if len(named) > 1:
            raise invalid(self.name_clashes(named))
        if named or name in self._outside:
            return named[0] if named else self._outside[name]
        for file in self._paths(reference, folder):
            if file in self._by_file or self.files.exists(file):
                return self._by_file.get(file) or self._name_outside_file(file)
        hint = self._hint_for(reference, folder)
        raise Refused("unknown-workflow", f"There is no workflow `{reference}`.{hint}")

    def _hint_for(self, reference: str, folder: str | None) -> str:
        skill = posixpath.join(reference, "SKILL.md")
        if any(map(self.files.exists, self._paths(skill, folder))):
            return f" Did you mean `{skill}`?"
        if "/" in reference and not self._paths(reference, folder):
            return " That path leads outside the project."
        names = [entry.name for entry in self.entries(scratch=True)]
        hint = did_you_mean(posixpath.basename(without_suffix(reference)), names)
        return hint or " `statemark list` shows them."

    def _paths(self, reference: str, folder: str | None) -> list[str]:
        root = self.project.root
        if "\0" in reference:
            return []
        if os.path.isabs(reference):
            given = Path(os.path.normpath(reference))
            paths = [
                path.relative_to(base).as_posix()
                for path, base in ((given, root), (given.resolve(), root.resolve()))
                if path.is_relative_to(base)
            ]
        elif reference.startswith("@/"):
            paths = [reference[2:]]
        else:
            paths = [posixpath.join(folder or "", reference), reference]
        paths = [posixpath.normpath(path) for path in paths]
        paths = [
            path if path.lower().endswith(".md") else f"{path}.md" for path in paths
        ]
        return [path for path in paths if path.split("/")[0] not in ("..", "")]

    def _name_outside_file(self, file: str) -> Entry:
        """Give a name to a file outside the workflow folders."""
        name = without_suffix(file)
        is_taken = name in self._by_name or (
            name in self._outside and self._outside[name].file != file
        )
        name = f"@/{file}" if is_taken else name
        return self._outside.setdefault(name, Entry(name, file, is_scratch=True))

    def read(self, entry: Entry) -> "Document":
        """The parsed document, not yet checked."""
        key = entry.file, entry.steps
        if key not in self._read:
            from .read.workflow import read_workflow

            self._read[key] = read_workflow(
                entry.name,
                entry.file,
                lambda name: decode(self.files.read(name)),
                self.project.defaults_tail_section_kind,
                entry.steps,
                entry.file in self._by_file,
            )
        return self._read[key]

    def _check_alone(self, entry: Entry) -> "Document":
        """Run the checks that need a callee's declarations, but not its inferred types."""
        document = self.read(entry)
        if document.stage == "read":
            from .checks import check

            document.stage = "checked alone"
            calls = [
                step
                for step in document.workflow.steps.values()
                if isinstance(step, Call)
            ]
            callees = {call.id: self._callee(entry, document, call) for call in calls}
            check(document, lambda call: callees[call.id])
        return document

    def _typed_callee(self, step: Step) -> "Document | None":
        entry = self._callees.get(step)
        return self._check_alone(entry) if entry else None

    def checked(self, entry: Entry) -> "Document":
        """The document with all its diagnostics, in order and without repeats."""
        document = self._check_alone(entry)
        if document.stage == "checked alone":
            from .checks import check_calls

            document.stage = "checked"
            check_calls(document, self._typed_callee)
            kept = (
                each
                for each in document.diagnostics
                if each.code not in self.project.allow or each.code not in ALLOWABLE
            )
            # A loop in a template can make one mistake many times.
            once = {
                (each.place, each.code, each.message if each.is_error else ""): each
                for each in reversed([*kept])
            }
            document.diagnostics = sorted(once.values(), key=lambda each: each[:3])
        return document

    def _callee(
        self, caller: Entry, document: "Document", call: Call
    ) -> Workflow | None:
        """Resolve a call's `workflow`. None if it is unknown, broken or chosen at run time."""
        if call.workflow is None:
            return None
        origin = document.origins[call.id]
        try:
            entry = self.find(call.workflow, posixpath.dirname(caller.file))
        except Refused as refusal:
            if refusal.code == "unknown-workflow":
                message, _, hint = refusal.message.partition("`. ")
                document.report(
                    "unknown-workflow", origin, ("workflow",), f"{message}`.", hint
                )
            return None
        if entry.is_scratch and not caller.is_scratch:
            message = f"`{entry.file}` is not in a workflow folder, so it is not compiled with its caller."
            document.report(
                "unknown-workflow",
                origin,
                ("workflow",),
                message,
                "Move it there, or use `workflow_from`.",
            )
            return None
        call.workflow, self._callees[call] = entry.name, entry
        callee = self.read(entry)
        return callee.workflow if callee.has_signature else None

    def valid(self, entry: Entry) -> "Document":
        """The checked document, or a refusal that carries its errors."""
        document = self.checked(entry)
        if has_errors(document.diagnostics):
            raise invalid(document.diagnostics)
        return document

    def diagnostics(self, entries: list[Entry]) -> list[Diagnostic]:
        found = [each for entry in entries for each in self.checked(entry).diagnostics]
        found += self.name_clashes(entries) + self._unknown_allows()
        return sorted(dict.fromkeys(found), key=lambda each: each[:3])

    def _unknown_allows(self) -> list[Diagnostic]:
        allow, file = self.project.allow, self.project.settings_file
        unknown = [code for code in allow if code not in ALLOWABLE]
        if not (file and unknown) or "unknown-allow" in allow:
            return []
        lines = decode(read_bytes(self.project.root, file)).split("\n")
        return [
            Diagnostic(
                Place(file, next((n for n, x in enumerate(lines, 1) if code in x), 1)),
                "unknown-allow",
                *unknown_allow(code),
            )
            for code in unknown
        ]

    def name_clashes(self, entries: Iterable[Entry]) -> list[Diagnostic]:
        first: dict[str, Entry] = {}
        clashes = []
        for entry in (each for each in entries if not each.is_scratch):
            module = ".".join(module_parts(entry.name))
            if (other := first.setdefault(module, entry)) != entry:
                is_namesake = other.name == entry.name
                shared = f"name `{entry.name}`" if is_namesake else f"module `{module}`"
                message = (
                    f"This workflow and {other.file} would both have the {shared}."
                )
                hint = "Rename one of the files."
                clashes.append(
                    Diagnostic(Place(entry.file), "name-clash", message, hint)
                )
        return clashes


def invalid(diagnostics: list[Diagnostic]) -> Refused:
    """The refusal to run a workflow that has errors."""
    errors = [each.to_json() for each in diagnostics if each.is_error]
    return Refused(
        "invalid-workflow",
        "\n".join(["The workflow has errors.", *map(as_line, errors[:30])]),
        errors,
    )
