"""Where this statemark was installed from, as far as that can be committed."""

import json
import re
from importlib import metadata
from typing import Any

# Nothing here needs quotes in make or a shell, and a query, which may be a token, does not match.
_REMOTE = re.compile(
    r"(?P<scheme>https|ssh)://(?:(?P<user>[^/]*)@)?"
    r"(?P<place>(?P<host>[\w-]+(?:\.[\w-]+)+)(?::\d+)?/[\w./~+-]+)",
    re.ASCII,
)
_THIS_MACHINE = re.compile(r"[\d.]+|.*\.(localhost|local|localdomain)", re.IGNORECASE)
_PLAIN = re.compile(r"[\w./-]*", re.ASCII)


def origin() -> dict[str, Any]:
    """What pip recorded, which is nothing for a package from an index."""
    try:
        text = metadata.distribution("statemark").read_text("direct_url.json")
        return dict(json.loads(text or "{}"))
    except (metadata.PackageNotFoundError, ValueError):
        return {}


def shared_requirement() -> str | None:
    """What installs the same revision on another machine, with no credentials."""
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
