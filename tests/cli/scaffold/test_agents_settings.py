"""Adding the hooks to an agent's own settings."""

FILE = ".claude/settings.json"


def test_a_number_that_cant_be_written_back_is_refused(project):
    project.write(FILE, '{"n": 1e400}')
    assert "1e400" in project.json("init", "--agent=claude", code=1)["error"]["message"]
    assert project.read(FILE) == '{"n": 1e400}'


def test_hooks_that_are_switched_off_are_noted(project):
    project.write(FILE, '{"disableAllHooks": true}')
    assert "disableAllHooks" in project.cli("init", "--agent=claude").out
