"""The shipped `swarm`, whose agents work in git worktrees."""

import shutil
import subprocess

from kit import REPOSITORY
from scripted_model import Answer, Shell, Write


def test_swarm(project, model, agent):
    shutil.copytree(
        REPOSITORY / "workflows", project.root / "workflows", dirs_exist_ok=True
    )
    project.write("app", "old\n")
    project.commit()
    project.write("draft", "mine\n")

    def build(prompt):
        own = "one" if "Add one." in prompt else "two"
        cwd = prompt.split("Work in the git worktree ")[1].split(". Read")[0]
        shell = Shell(f"cat draft && git status && echo {own} > app")
        return [Write(f"{cwd}/{own}", "built\n"), shell, Answer("finish")]

    def resolve(prompt):
        ref = prompt.split("git ref ")[1].split()[0]
        mend = Shell(f"git show {ref}:app >> app && git show {ref}:two > two")
        return [mend, Answer("test")]

    model.play_steps(
        {
            "Split": [Answer("build", parts=["Add one.", "Add two."])],
            "Build part": build,
            "Resolve": resolve,
        }
    )
    inputs = "task=Add both.", "tests=! grep -q old app"
    run = project.json("drive", "swarm", *inputs, "--agent", agent, "--jobs", "2")
    assert run["status"] == "finished"
    files = [project.read(each) for each in ("app", "one", "two", "draft")]
    assert files == ["one\ntwo\n", "built\n", "built\n", "mine\n"]
    listed = subprocess.check_output(["git", "worktree", "list"], cwd=project.root)
    assert listed.count(b"\n") == 1
