"""What Donna's `validate` takes in."""

from kit import END, action, workflow


def test_validate_all_takes_in_the_session_folder(project):
    project.write("donna.toml", 'version = 1\nsession_dir = ".session/donna"\n')
    project.write(".session/donna/plan.donna.md", workflow(action("A", "absent"), END))
    [error] = project.json("validate", "--all", code=1)["diagnostics"]
    assert error["file"] == ".session/donna/plan.donna.md"
    assert project.findings() == []
