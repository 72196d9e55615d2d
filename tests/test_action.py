"""The steps of action.yml, run in a shallow clone against a stand-in for GitHub's API."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import threading
import zipfile
from functools import reduce
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from kit import END, REPOSITORY, Scratch, action, gate, workflow

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
INSTALL, *STEPS = ACTION["runs"]["steps"]
MARK, BOT = "<!-- statemark diff -->", "github-actions[bot]"
GATED = workflow(
    action("Work", "hold", outputs={"n": "int"}), gate("Hold", "end", "n > 0"), END
)
UNGATED = workflow(action("Work", "end"), END)


class Api(BaseHTTPRequestHandler):
    def respond(self):
        comments, url = self.server.comments, urlsplit(self.path)
        status, answer = 200, {}
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Authorization"] != "Bearer secret":
            status = 401
        elif url.path == "/user" or (sent and self.server.is_read_only):
            status = 403
        elif (self.command, url.path) == ("GET", "/repos/o/r/issues/7/comments"):
            page = int(parse_qs(url.query)["page"][0])
            answer = comments[(page - 1) * 100 : page * 100]
        elif (self.command, url.path) == ("POST", "/repos/o/r/issues/7/comments"):
            comments.append(
                {"id": len(comments), "user": {"login": BOT}} | json.loads(sent)
            )
        else:
            comments[
                int(url.path.removeprefix("/repos/o/r/issues/comments/"))
            ] |= json.loads(sent)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = respond


def evaluate(text, context):
    """The few forms of GitHub's expressions that the action uses."""

    def term(words):
        name, is_comparison, wanted = words.strip().partition(" == ")
        value = reduce(lambda at, key: (at or {}).get(key), name.split("."), context)
        return value == wanted.strip("'") if is_comparison else value

    if not (found := re.fullmatch(r"\$\{\{ (.*) \}\}", text)):
        return text
    if "&&" in text:
        return all(map(term, found[1].split("&&")))
    return str(next(filter(None, map(term, found[1].split("||"))), ""))


def run_step(step, context, checkout, temporary, **environment):
    outputs = Path(mkdtemp(dir=temporary)) / "outputs"
    outputs.touch()
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
        cwd=checkout / evaluate(step.get("working-directory", "."), context),
        env={
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RUNNER_TEMP": str(temporary),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            "GITHUB_WORKSPACE": str(checkout),
            **environment,
            **{key: evaluate(each, context) for key, each in step["env"].items()},
        },
        capture_output=True,
        text=True,
        check=False,
    )
    return {
        "outcome": "failure" if done.returncode else "success",
        "outputs": dict(
            each.split("=", 1) for each in outputs.read_text().splitlines()
        ),
        "log": done.stdout + done.stderr,
    }


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The install step, given a wheel that points at the tests' own packages."""
    folder = tmp_path_factory.mktemp("install")
    wheel = folder / "link-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(
            "link.pth",
            f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})",
        )
        archive.writestr(
            "link-1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: link\nVersion: 1\n",
        )
        archive.writestr(
            "link-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
        )
        archive.writestr("link-1.dist-info/RECORD", "")
    step = run_step(
        INSTALL, {"inputs": {"install": wheel}}, folder, folder, PIP_NO_INDEX="1"
    )
    assert step["outcome"] == "success", step["log"]
    return step


class Hub:
    """A repository with a project in a subfolder, and the jobs that run on it."""

    def __init__(self, folder, api, installed):
        self.folder, self.api, self.installed = folder, api, installed
        self.project = Scratch(folder / "origin/my app")
        self.project.write("statemark.toml", "")
        self.git("init", "-b", "main", "..")
        self.base = self.commit(GATED)
        self.git("switch", "-c", "topic")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(
            ["git", *identity, *arguments], cwd=self.project.root, text=True
        ).strip()

    def commit(self, text, compiled=True):
        self.project.add("one", text)
        if compiled:
            self.project.json("compile")
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def job(self, event=None, **inputs):
        temporary = Path(mkdtemp(dir=self.folder))
        checkout, summary = temporary / "checkout", temporary / "summary"
        self.git("clone", "--depth=1", (self.folder / "origin").as_uri(), checkout)
        pull = {
            "number": 7,
            "base": {"sha": self.base},
            "head": {"sha": self.git("rev-parse", "topic")},
        }
        event = (event or {"pull_request": pull}) | {
            "repository": {"default_branch": "main"}
        }
        steps = {"install": self.installed}
        context = {
            "!cancelled()": True,
            "steps": steps,
            "github": {"event": event, "token": "secret"},
        }
        context["inputs"] = (
            {
                key: evaluate(each["default"], context)
                for key, each in ACTION["inputs"].items()
            }
            | {"working-directory": "my app"}
            | {key.replace("_", "-"): each for key, each in inputs.items()}
        )
        failed = []
        for step in STEPS:
            if evaluate(step["if"], context) if "if" in step else not failed:
                steps[step["id"]] = run_step(
                    step,
                    context,
                    checkout,
                    temporary,
                    GITHUB_API_URL=f"http://127.0.0.1:{self.api.server_port}",
                    GITHUB_REPOSITORY="o/r",
                    GITHUB_STEP_SUMMARY=str(summary),
                )
                failed += [step["id"]] * (steps[step["id"]]["outcome"] == "failure")
        log = "".join(each["log"] for each in steps.values())
        return SimpleNamespace(failed=failed, log=log, summary=summary.read_text())


@pytest.fixture
def hub(tmp_path, installed):
    with HTTPServer(("127.0.0.1", 0), Api) as api:
        api.comments, api.is_read_only = [], False
        threading.Thread(target=api.serve_forever, daemon=True).start()
        yield Hub(tmp_path, api, installed)
        api.shutdown()


def test_no_expression_is_pasted_into_a_script():
    assert not [step["id"] for step in [INSTALL, *STEPS] if "${{" in step["run"]]


def test_one_comment_is_kept_up_to_date_even_when_checks_fail(hub):
    quoted = f"{MARK}\n\n<!-- project: my%20app -->"
    hub.api.comments += [
        {"id": n, "user": {"login": "other"}, "body": quoted} for n in range(120)
    ]
    hub.commit(UNGATED, compiled=False)
    job = hub.job(fail_on_risky="true")
    assert job.failed == ["drift", "diff"], job.log
    file = "my app/generated/one.py"
    assert f"::error file={file},title=drift::{file} is stale." in job.log
    assert (
        "hold" in job.summary and job.summary.strip() in hub.api.comments[120]["body"]
    )

    hub.commit(workflow(action("Work", "nowhere"), END), compiled=False)
    job = hub.job()
    assert job.failed == ["check", "drift"]
    annotations = re.findall(
        "^::error file=my app/workflows/one.md.*", job.log, re.MULTILINE
    )
    assert annotations and len(annotations) == len(set(annotations))
    *others, own = hub.api.comments
    assert [each["body"] for each in others] == [quoted] * 120
    assert "could not be compared" in own["body"]


@pytest.mark.parametrize("place", ["workflow", "settings"])
def test_a_checkouts_text_is_no_command_to_the_runner(hub, place):
    command = "##[stop-commands]x"
    if place == "settings":
        hub.project.write("statemark.toml", f'"{command}\\r::add-mask::e" = 1')
    hub.commit(workflow(action("Work", command), END), compiled=False)
    job = hub.job()
    assert job.failed == ["check", "drift"] and "[stop-commands]x" in job.log
    assert "##[" not in job.log
    assert set(re.findall(r"^\s*::([\w-]+)", job.log, re.MULTILINE)) <= {
        "error",
        "warning",
    }


def test_a_fork_gets_the_summary_and_none_of_its_code_is_imported(hub):
    hub.api.is_read_only = True
    for name in ("statemark_cli", "click", "json", "black", "sitecustomize"):
        for folder in (".", ".."):
            hub.project.write(f"{folder}/{name}.py", "raise SystemExit('imported')")
    hub.commit(UNGATED)
    job = hub.job()
    assert job.failed == [] and "::notice::No comment" in job.log, job.log
    assert "hold" in job.summary and hub.api.comments == []


@pytest.mark.parametrize("is_new_branch", [False, True])
def test_a_push_is_compared_without_a_comment(hub, is_new_branch):
    hub.commit(UNGATED)
    job = hub.job({"before": "0" * 40 if is_new_branch else hub.base})
    assert job.failed == [] and "hold" in job.summary and hub.api.comments == []


def test_a_trial_merge_is_not_blamed_for_what_the_base_did_since(hub):
    hub.commit(GATED)
    hub.git("switch", "main")
    hub.commit(UNGATED)
    hub.git("switch", "-c", "trial")
    hub.git("merge", "--no-ff", "-m", "Merge", "topic")
    job = hub.job(fail_on_risky="true", comment="false")
    assert job.failed == [] and "hold" not in job.summary and hub.api.comments == []


def test_a_base_that_cannot_be_fetched_does_not_pass_for_safe(hub):
    job = hub.job({"before": "1" * 40}, fail_on_risky="true")
    assert job.failed == ["diff"] and "Can't fetch the base" in job.log
