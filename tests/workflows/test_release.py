"""`release`, in a scratch repository with a bare remote beside it."""

import os
import subprocess

import pytest

HOUR = 3600
PUBLISH = 'echo "$TAG $COMMIT" > ../published'


@pytest.fixture
def git(project, monkeypatch):
    def git(*words):
        return subprocess.check_output(
            ["git", *words], cwd=project.root, text=True
        ).strip()

    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    git("init", "-q", "-b", "main")
    git("init", "-q", "--bare", "../remote.git")
    git("remote", "add", "origin", "../remote.git")
    project.json("init", "--with", "release")
    git("add", ".")
    git("commit", "-qm", "Add it's $(features)")
    git("push", "-q", "origin", "main")
    return git


def start(project, code=3, **given):
    inputs = {"tag": "v1.0", "ci": "true", "publish": PUBLISH} | given
    return project.json("start", "release", *map("=".join, inputs.items()), code=code)


def tags(git):
    """Here, and on the remote."""
    return git("tag"), git("--git-dir=../remote.git", "tag")


def test_it_waits_for_ci_and_one_approval_then_releases(project, git, clock):
    ci, smoke = 'test -e "../$COMMIT" || exit 8', 'grep "$TAG" ../published'
    commit = git("rev-parse", "HEAD")
    assert start(project, 0, ci=ci, smoke=smoke)["status"] == "sleeping"
    project.write(f"../{commit}", "")
    clock.now += 60
    (asking,) = project.json("resume", "--due")["runs"]
    assert all(each in asking["text"] for each in (commit, "$(features)", PUBLISH))
    assert tags(git) == ("", "")
    done = project.resolve(asking, "tag")
    assert done["outputs"] == {"commit": commit} and "passed" in done["text"]
    assert git("--git-dir=../remote.git", "rev-parse", "v1.0^{}") == commit
    assert project.read("../published") == f"v1.0 {commit}\n"


@pytest.mark.parametrize(
    ("command", "given", "said"),
    [
        ("rm -q statemark.toml --cached", {}, "has changes"),
        ("commit -qm More --allow-empty", {}, "Push it first"),
        ("tag v1.0", {}, "exists already."),
        ("push -q origin HEAD:refs/tags/v1.0", {}, "exists already on origin"),
        ("status", {"tag": "v1..0"}, "can't be the name"),
        ("status", {"publish": " "}, "is empty"),
        ("status", {"remote": "nowhere"}, "nowhere"),
        ("status", {"ci": "echo It is red; false"}, "It is red"),
    ],
)
def test_nobody_is_asked_about_what_cant_be_released(
    project, git, command, given, said
):
    git(*command.split())
    before = tags(git)
    start(project, 4, **given)
    assert said in project.cli("status", "r1").out and tags(git) == before


def test_silence_is_no_approval(project, git, clock):
    asking = start(project)
    clock.now += 48 * HOUR
    assert project.resolve(asking, "tag", code=1)["error"]["code"] == "stale-ticket"
    assert project.json("resume", "r1", code=4)["step"] == "not_released"
    assert tags(git) == ("", "")


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("commit -qm More --allow-empty", ("", "")),
        ("rm -q statemark.toml --cached", ("", "")),
        ("tag v1.0", ("v1.0", "")),
        ("push -q origin HEAD:refs/tags/v1.0", ("", "v1.0")),
    ],
)
def test_a_change_since_the_check_stops_it(project, git, command, left):
    asking = start(project)
    git(*command.split())
    assert project.resolve(asking, "tag", code=4)["step"] == "not_released"
    assert tags(git) == left and not project.read("../published")


def test_the_tag_is_removed_if_publishing_fails(project, git):
    asking = start(project, publish="git ls-remote --tags origin; false")
    failed = project.resolve(asking, "tag", code=4)
    assert "refs/tags/v1.0" in failed["text"] and tags(git) == ("", "")


def test_the_undo_spares_another_tag_of_that_name(project, git):
    replace = 'git tag -f "$TAG"; git push -f origin "$TAG"; false'
    project.resolve(start(project, publish=replace), "tag", code=4)
    assert tags(git) == ("v1.0", "v1.0")


def test_an_undo_that_cant_reach_the_remote_can_be_tried_again(project, git):
    asking = start(project, publish="mv ../remote.git ../away; false")
    stopped = project.resolve(asking, "tag", code=3)
    assert stopped["stop"]["reason"] == "undo-failed"
    (project.root / "../away").rename(project.root / "../remote.git")
    project.resolve(stopped, "retry", code=4)
    assert tags(git) == ("", "")


def test_a_published_release_keeps_its_tag_whatever_the_smoke_test_says(project, git):
    failed = project.resolve(start(project, smoke="false"), "tag", code=4)
    assert failed["step"] == "published_but_broken" and tags(git) == ("v1.0", "v1.0")
