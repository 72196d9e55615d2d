"""Keeps one comment on a pull request in line with the report of `statemark diff`."""

import json
import os
import posixpath
from collections.abc import Iterator
from http.client import HTTPException
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

MARK = "<!-- statemark diff -->"
MOST_CHARACTERS = 65_536
PAGE_SIZE = 100


def call(method: str, path: str, body: str | None = None) -> Any:
    request = Request(
        os.environ["GITHUB_API_URL"] + path,
        data=None if body is None else json.dumps({"body": body}).encode(),
        headers={
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
        },
        method=method,
    )
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['TOKEN']}")
    with urlopen(request, timeout=30) as response:
        return json.load(response)


def own_login() -> str:
    try:
        return str(call("GET", "/user")["login"])
    except HTTPError as error:
        if error.code != 403:  # a job's own token may not ask who it is
            raise
        return "github-actions[bot]"


def comments(path: str) -> Iterator[dict[str, Any]]:
    for number in count(1):
        page = call("GET", f"{path}?per_page={PAGE_SIZE}&page={number}")
        yield from page
        if len(page) < PAGE_SIZE:
            return


def publish(report: str, repository: str, pull_request: str, project: str) -> None:
    # Each project of a repository has its own comment.
    footer = f"\n\n<!-- project: {quote(posixpath.normpath(project))} -->"
    if len(report) + len(footer) > MOST_CHARACTERS:
        report = f"{MARK}\nThe changes are too long for a comment. See the job summary."
    body = report.rstrip() + footer
    issues, login = f"/repos/{repository}/issues", own_login()
    thread = f"{issues}/{pull_request}/comments"
    for comment in comments(thread):
        author = (comment.get("user") or {}).get("login")
        text = (comment.get("body") or "").replace("\r\n", "\n").rstrip()
        if author == login and text.startswith(MARK) and text.endswith(footer):
            if text != body:
                call("PATCH", f"{issues}/comments/{comment['id']}", body)
            return
    call("POST", thread, body)


def main() -> None:
    """A comment that can't be written fails nothing: the summary has the same text."""
    try:
        publish(
            Path(os.environ["REPORT"]).read_text(encoding="utf-8"),
            os.environ["GITHUB_REPOSITORY"],
            os.environ["PULL_REQUEST"],
            os.environ["PROJECT"],
        )
    except (OSError, HTTPException, ValueError) as error:
        if isinstance(error, HTTPError) and error.code == 403:
            print(
                "::notice::No comment: the token is from a fork, or lacks"
                " `pull-requests: write`. See the job summary."
            )
        else:
            print(f"::warning::No comment: {error}. See the job summary.")


if __name__ == "__main__":
    main()
