"""Targets for make. The makefile is read as text, because even `make -n` runs its `$(shell)` calls."""

import glob
import os
import re
from collections import defaultdict
from pathlib import Path

from statemark import Refused

from .origin import shared_requirement
from .plan import Plan, read_text, render

_NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make tries them
_OUR_TARGET = re.compile(
    r"^([\w-]+):(?: ;|\s+) ?\$\(STATEMARK\) compile\s*$", re.MULTILINE
)
_ASSIGNMENT = re.compile(
    r"(?:(?:export|override)\s+)*([^\s:=]+?)\s*(?::{1,3}|[?+!])?=(.*)"
)
_INCLUDE = re.compile(r"(?:-|s)?include\s+(.*)")
_REFERENCE = re.compile(r"\$[({]([\w.-]+)[)}]")
_WILDCARD = re.compile(r"\$\(wildcard ([^$()]*)\)")
# A C compiler's dependency files have rules only for objects and headers.
_DEPENDENCY_FILES = re.compile(r"\.d\b")


class _Survey:
    """The names that a makefile and its includes may use as targets. It errs towards too many."""

    def __init__(self, root: Path, file: str) -> None:
        self.root = root
        self.text = ""
        self.targets: set[str] = set()
        self.unread: list[str] = []
        self._variables: dict[str, str] = defaultdict(str, CURDIR=".")
        self._seen: set[str] = set()
        self._read(root / file)

    def _expand(self, text: str, within: tuple[str, ...] = ()) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[1]
            if name in within or name not in self._variables:
                return reference[0]
            return self._expand(self._variables[name].strip(), (*within, name))

        return _REFERENCE.sub(value, text)

    def _read(self, path: Path) -> None:
        if os.path.realpath(path) in self._seen:
            return
        self._seen.add(os.path.realpath(path))
        text = read_text(path).removeprefix("\ufeff")
        self.text += text + "\n"
        for raw in re.sub(r"\\\r?\n", " ", text).splitlines():
            line = raw.partition("#")[0].strip()
            if assignment := _ASSIGNMENT.match(line):
                self._variables[assignment[1]] += " " + assignment[2].strip()
            elif include := _INCLUDE.match(line):
                self._include(include[1])
            elif not raw.startswith("\t"):
                targets, colon, _ = line.partition(":")
                if targets.strip() == ".PHONY" or "$(eval" in line:
                    self._take(line)
                elif colon:
                    self._take(targets)

    def _take(self, names: str) -> None:
        self.targets.update(re.findall(r"[\w./%-]+", self._expand(names)))

    def _include(self, names: str) -> None:
        patterns = _WILDCARD.sub(r"\1", self._expand(names))
        if "$" in patterns and not _DEPENDENCY_FILES.search(patterns):
            self.unread.append(names)
        for pattern in patterns.split():
            for file in sorted(
                glob.glob(os.path.expanduser(pattern), root_dir=self.root)
            ):
                if (self.root / file).is_file():
                    self._read(self.root / file)

    def free_name(self, wanted: str) -> str:
        names = (
            [f"statemark-{wanted}"] if self.unread else [wanted, f"statemark-{wanted}"]
        )
        for name in names:
            if name not in self.targets:
                return name
        raise Refused(
            "target-taken",
            f"The makefile already has a target `{names[-1]}`. Rename it, and run `statemark init` again.",
        )


def add_targets(plan: Plan) -> str:
    """Returns the name of the target that compiles."""
    # Exact names, also where the disk ignores letter case.
    present = os.listdir(plan.root)
    file = next((name for name in _NAMES if name in present), "Makefile")
    survey = _Survey(plan.root, file)
    if ours := _OUR_TARGET.search(survey.text):
        plan.kept.append(file)
        return ours[1]
    names = {each: survey.free_name(each) for each in ("compile", "check-workflows")}
    for wanted, name in names.items():
        if name != wanted:
            reason = (
                f"includes `{survey.unread[0]}`, which may have a target `{wanted}`"
                if survey.unread
                else f"already has a target `{wanted}`"
            )
            plan.notes.append(f"{file} {reason}, so statemark's is `{name}`.")
    installed = "statemark-installed"
    while installed in survey.targets:
        installed += "-too"
    if (requirement := shared_requirement()) is None:
        plan.notes.append(
            f"Set STATEMARK_INSTALL in {file} to where others can get statemark, such as"
            " a git+https URL. make shows it to those who lack statemark."
        )
    text = render(
        "targets.mk",
        compile=names["compile"],
        check=names["check-workflows"],
        installed=installed,
        requirement=(requirement or "").replace("#", r"\#"),
        keep_goal=file in present,
    )
    plan.append(file, text)
    return names["compile"]
