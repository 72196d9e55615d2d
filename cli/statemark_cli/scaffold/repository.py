"""Add .gitattributes, a GitHub Actions job and make targets to a repository.

The makefile is read as text, because even `make -n` runs its `$(shell)` calls.
"""

import glob
import json
import os
import re
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import Any

from statemark import Refused

from .plan import Plan, read_text, render

# Nothing here needs quotes in make or a shell, and a query, which may be a token, does not match.
_REMOTE = re.compile(
    r"(?P<scheme>https|ssh)://(?:(?P<user>[^/]*)@)?"
    r"(?P<place>(?P<host>[\w-]+(?:\.[\w-]+)+)(?::\d+)?/[\w./~+-]+)",
    re.ASCII,
)
_THIS_MACHINE = re.compile(r"[\d.]+|.*\.(localhost|local|localdomain)", re.IGNORECASE)
_PLAIN = re.compile(r"[\w./-]*", re.ASCII)


def origin() -> dict[str, Any]:
    """Return where pip installed statemark from, which is empty for a package from an index."""
    try:
        text = metadata.distribution("statemark").read_text("direct_url.json")
        return dict(json.loads(text or "{}"))
    except (metadata.PackageNotFoundError, ValueError):
        return {}


def shared_requirement() -> str | None:
    """Return a requirement that installs this revision elsewhere, with no credentials."""
    found = origin()
    url = _REMOTE.fullmatch(found.get("url", ""))
    commit = found.get("vcs_info", {}).get("commit_id", "")
    folder = found.get("subdirectory", "")
    if not url or _THIS_MACHINE.fullmatch(url["host"]):
        return None
    if not _PLAIN.fullmatch(commit + folder):
        return None
    user = "git@" if (url["scheme"], url["user"]) == ("ssh", "git") else ""
    address = f"{url['scheme']}://{user}{url['place']}"
    fragment = f"#subdirectory={folder}" if folder else ""
    if commit and found["vcs_info"].get("vcs", "git") == "git":
        return f"git+{address}@{commit}{fragment}"
    # Other hosts may have a token in the path of a download.
    return address + fragment if url["host"] == "github.com" else None


# .gitattributes

# By suffix, so that a binary file in the output folder is never treated as text.
_ATTRIBUTES = {
    "py": "text eol=lf",
    "md": "text eol=lf",
    "svg": "text eol=lf",
    "dot": "text eol=lf linguist-generated",
}


def _pattern(folder: str, suffix: str) -> str:
    pattern = "/" + re.sub(r"[*?\[\\]", r"\\\g<0>", folder) + f"/**/*.{suffix}"
    needs_quotes = re.search(r'[\s"]', pattern)
    return json.dumps(pattern, ensure_ascii=False) if needs_quotes else pattern


def add_attributes(plan: Plan, output_dir: str) -> None:
    present = [
        line.strip() for line in read_text(plan.root / ".gitattributes").splitlines()
    ]
    patterns = {
        _pattern(output_dir, suffix): wanted for suffix, wanted in _ATTRIBUTES.items()
    }
    missing = [
        f"{pattern} {wanted}\n"
        for pattern, wanted in patterns.items()
        if not any(line.startswith((f"{pattern} ", f"{pattern}\t")) for line in present)
    ]
    if missing:
        heading = "# statemark's output: LF on every system, and DOT diffs collapsed on GitHub.\n"
        plan.append(".gitattributes", heading + "".join(missing))
    else:
        plan.kept.append(".gitattributes")


# GitHub Actions

ACTION = re.compile(r"\w[\w-]*(/[\w.-]+)+@[\w./+-]+", re.ASCII)
_GITHUB_URL = re.compile(
    r"(?:https|ssh|git)://(?:[^/@]+@)?github\.com/(?P<repository>[\w-]+/[\w.-]+?)(?:\.git)?"
    r"(?:/archive/(?:refs/(?:tags|heads)/)?(?P<ref>.+)\.(?:zip|tar\.gz))?/?"
)


def installed_action() -> str | None:
    """The action at the revision that is installed, if pip got that from GitHub."""
    found = origin()
    if not (url := _GITHUB_URL.fullmatch(found.get("url", ""))):
        return None
    ref = found.get("vcs_info", {}).get("commit_id") or url["ref"] or ""
    place = "/".join(filter(None, (url["repository"], found.get("subdirectory"))))
    return f"{place}@{ref}" if ACTION.fullmatch(f"{place}@{ref}") else None


def add_job(plan: Plan, repository: Path, action: str | None) -> None:
    """Add the job at the top of the repository, which is the only place that GitHub reads."""
    action = action or installed_action()
    folder = plan.root.relative_to(repository).as_posix()
    file = os.path.relpath(repository / ".github/workflows/statemark.yml", plan.root)
    quoted = None if folder == "." else json.dumps(folder, ensure_ascii=False)
    if plan.create(file, render("github.yml", action=action, folder=quoted)):
        plan.notes.append(
            f"The GitHub job uses the action {action}."
            if action
            else "The GitHub job fails until you set the repository variable STATEMARK_INSTALL to"
            " where pip can get statemark: a git+https URL, or the URL or path of a wheel."
            f" For a job that also comments, delete {file} and pass --action OWNER/REPO@REF."
        )


# The makefile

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


class _MakefileScan:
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
    """Add the make targets, and return the name of the one that compiles."""
    # Exact names, also where the disk ignores letter case.
    present = os.listdir(plan.root)
    file = next((name for name in _NAMES if name in present), "Makefile")
    survey = _MakefileScan(plan.root, file)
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
