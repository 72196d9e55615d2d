"""A real `statemark ui`, and the Chromium on PATH."""

import os
import pty
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright
from statemark_cli.service.ownership import SESSION_VARIABLES


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "This needs Chromium on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


class Server:
    def __init__(self, project, *arguments, port=0, **options):
        # It starts for no agent, and one may be running these tests.
        given = options.get("env", os.environ)
        options["env"] = {k: v for k, v in given.items() if k not in SESSION_VARIABLES}
        self.terminal, stdin = pty.openpty()
        self.process = project.spawn(
            "ui", "--port", str(port), *arguments, stdin=stdin, **options
        )
        os.close(stdin)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        parts = urlsplit(self.url)
        self.port, self.key = parts.port, parts.query.removeprefix("key=")
        self.address = f"http://{parts.netloc}"

    def close(self):
        """End it, and give what else it has printed."""
        if self.process.returncode is not None:
            return ""
        self.process.terminate()
        printed = "".join(self.process.communicate(timeout=30))
        os.close(self.terminal)
        return printed


def git(project, *arguments):
    who = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    command = ["git", *who, "-c", "commit.gpgsign=false", *arguments]
    subprocess.run(command, cwd=project.root, check=True, capture_output=True)
