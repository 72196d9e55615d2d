"""`diff` reports changes to the machine, and which are risky."""

import subprocess

import pytest
from kit import END, action, gate, script, section, var, workflow

PREPARE = action("Prepare", "check", text="Prepare it.", outputs={"size": "int"})
CHECK = gate("Check", "publish", {"require": "size < 9", "message": "Too big."})
PUBLISH = script("Publish", "touch ran", "tell")
TELL = action("Tell", "end", text="Tell them.")
BASE = workflow(PREPARE, CHECK, PUBLISH, TELL, END)


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(
        ["git", *identity, *arguments],
        cwd=project.root,
        check=True,
        capture_output=True,
    )


def commit(project):
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "A version"]):
        git(project, *arguments)


def changes(project, *arguments):
    found = project.json("diff", *arguments)["changes"]
    return [
        (
            " ".join(filter(None, (each["change"], each["step"], each["target"]))),
            each["risky"],
        )
        for each in found
        if each["change"] != "ceiling-changed"  # test_ceiling.py has these
    ]


EDITS = {
    "reordered": (workflow(PREPARE, END, TELL, PUBLISH, CHECK), []),
    "respelt": (BASE.replace("statemark", "donna").replace("\n", "\r\n"), []),
    "reworded": (
        BASE.replace("Tell them.", "Tell all."),
        [("wording-changed tell", False)],
    ),
    "gate renamed": (
        BASE.replace("## Check", "## Weigh").replace('"check"', '"weigh"'),
        [("step-renamed weigh", False)],
    ),
    "renamed and reworded": (
        BASE.replace('"tell"', '"say"').replace(
            'kind = "request_action"\n```\n\nTell them.',
            'kind = "request_action"\nid = "say"\n```\n\nSay so.',
        ),
        [("step-renamed say", False), ("wording-changed say", False)],
    ),
    "rule loosened": (BASE.replace("< 9", "< 99"), [("rule-changed check", True)]),
    "message reworded": (
        BASE.replace("Too big.", "Too large."),
        [("wording-changed check", False)],
    ),
    "script": (
        BASE.replace("touch ran", "touch ran too"),
        [("script-changed publish", False)],
    ),
    "value": (BASE.replace('"int"', '"float"'), [("value-changed prepare", True)]),
    "made irreversible": (
        BASE.replace('"run_script"', '"run_script"\nirreversible = true'),
        [("setting-changed publish", True)],
    ),
    "start moved": (
        workflow(PUBLISH, PREPARE, CHECK, TELL, END),
        [("start-changed publish", True)],
    ),
    "way back": (
        BASE.replace(TELL, action("Tell", "end", "prepare", text="Tell them.")),
        [("wording-changed tell", False), ("transition-added tell prepare", False)],
    ),
    "way round": (
        workflow(
            PREPARE + '`{{ goto("hurry") }}`',
            section("Hurry", "output", next="publish"),
            CHECK,
            PUBLISH,
            TELL,
            END,
        ),
        [
            ("wording-changed prepare", False),
            ("transition-added prepare hurry", True),
            ("step-added hurry", False),
            ("transition-added hurry publish", True),
        ],
    ),
    "gate removed": (
        workflow(PREPARE.replace('"check"', '"publish"'), PUBLISH, TELL, END),
        [
            ("transition-added prepare publish", False),
            ("transition-removed prepare check", False),
            ("step-removed check", True),
            ("transition-removed check publish", False),
        ],
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_edit(project, name):
    text, expected = EDITS[name]
    project.add("w", BASE)
    commit(project)
    project.add("w", text)
    assert changes(project) == expected
    assert project.cli("diff", "--fail-on-risky").code == any(
        risky for _, risky in expected
    )
    assert not (project.root / "ran").exists()


def test_a_change_that_breaks_the_proof_is_still_shown(project):
    publish = script("Publish", "true", irreversible=True)
    project.add("w", workflow(PREPARE, CHECK, publish, END))
    commit(project)
    project.add("w", workflow(PREPARE.replace('"check"', '"publish"'), publish, END))
    assert ("step-removed check", True) in changes(project)


def test_whole_workflows(project):
    project.add("gated", BASE)
    project.add("old", workflow(TELL, END))
    commit(project)
    (project.root / "workflows/gated.md").unlink()
    (project.root / "workflows/old.md").rename(project.root / "workflows/new.md")
    project.add("other", workflow(END))
    assert changes(project) == [
        ("workflow-removed", True),
        ("workflow-renamed", False),
        ("workflow-added", False),
    ]


def test_a_call_that_loses_its_gate_is_risky(project):
    def caller(callee):
        return workflow(
            section("Call", "call", workflow=callee, goto_on_success="end"), END
        )

    project.add("gated", BASE)
    project.add("free", workflow(TELL, END))
    project.add("w", caller("gated"))
    commit(project)
    project.add("w", caller("free"))
    assert changes(project) == [("setting-changed call", True)]


def test_the_old_revision_has_its_own_settings_and_includes(project):
    project.write("app/statemark.toml", 'workflow_dirs = ["flows"]')
    project.write(
        "app/flows/w.md",
        workflow(action("A", "end", text='{% include "@/link.md" %}'), END),
    )
    project.write("app/advice.md", "Old.")
    (project.root / "app/link.md").symlink_to("advice.md")
    commit(project)
    project.root /= "app"
    project.write("statemark.toml", "")
    (project.root / "flows").rename(project.root / "workflows")
    assert changes(project) == []
    project.write("advice.md", "New.")
    assert changes(project) == [("wording-changed a", False)]


def test_the_comment_holds_text_as_text_and_fits(project):
    def chain(size):
        steps = [
            gate(f"G{n}", f"g{n + 1}", f"word != '<b>@all {size} {'x' * 150}'")
            for n in range(400)
        ]
        return workflow(
            *steps, section("G400", "finish", var("word")), inputs={"word": "str"}
        )

    project.add("w", BASE)
    project.add("z", chain(1))
    commit(project)
    project.add("w", EDITS["way round"][0])
    small = project.cli("diff", "--format", "markdown").out
    assert (
        "```mermaid" in small
        and "- **Risky:** it leads round `check`. Transition added: `prepare` → `hurry`"
        in small
    )
    project.add("z", chain(2))
    large = project.cli("diff", "--format", "markdown").out
    assert (
        len(large) < 65_536 and "did not fit" in large and large.count("```") % 2 == 0
    )
    assert all(
        "<b>" not in outside
        for line in large.splitlines()
        for outside in line.split("`")[::2]
    )


def test_each_obstacle_gets_a_plain_message(project, monkeypatch):
    def refusal(*arguments):
        return project.json("diff", *arguments, code=1)["error"]["message"]

    project.add("w", BASE.replace('"publish"', '"nowhere"'))
    assert "not in a git repository" in refusal()
    commit(project)
    project.add("w", BASE)
    assert "at `HEAD` don't compile" in refusal()
    assert "no revision `nope`" in refusal("nope")
    commit(project)
    git(project, "clone", "--depth", "1", project.root.as_uri(), "shallow")
    project.root /= "shallow"
    assert "shallow clone" in refusal("HEAD~1")
    monkeypatch.setenv("PATH", "")
    assert "not installed" in refusal()
