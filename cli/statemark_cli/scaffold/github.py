"""A GitHub Actions job for pull requests."""

import json
import os
import re
from pathlib import Path

from .origin import origin
from .plan import Plan, render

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
    """GitHub reads jobs only at the top of the repository, wherever the project is."""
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
