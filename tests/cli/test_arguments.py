"""NAME=VALUE arguments."""

import pytest
from kit import END, action, var, workflow
from statemark_cli.service.lookup import parse_values
from statemark_cli.service.settings import Settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_value_from_a_file_keeps_its_line_ends_and_nuls(
    tmp_path, monkeypatch, encoding
):
    (tmp_path / "workflows").mkdir()
    monkeypatch.chdir(tmp_path / "workflows")
    text = "é\r\none\rtwo\0\n"
    (tmp_path / "note").write_bytes(text.encode(encoding))
    value = parse_values(Settings(), ["note=@../note"])["note"]
    assert (value, value.folder) == (text, "workflows")


@pytest.fixture
def show(project):
    work = action("Work", "end", text=var("x"))
    project.add("w", workflow(work, END, inputs={"x": "str"}))
    project.write("../outside", "hunter2")
    return lambda value, **how: project.cli("try", "w", f"x={value}", **how)


def test_an_absolute_file_is_not_taken_for_a_path_in_the_project(project, show):
    outside = project.root.parent / "outside"
    assert f"x=@- < {outside}" in show(f"@{outside}").err
    for text in (f"@@{outside}", "@/src/new.py"):
        assert text.replace("@@", "@") in show(text).out


def test_an_agent_reads_no_private_file_by_name(project, show, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "one")
    hidden = ".env", ".statemark/worktrees/r1/.env"
    plain = "docs/a.md", ".statemark/runs/r1/a.md"
    for name in (*hidden, *plain):
        project.write(name, "hunter2")
    (project.root / "link").symlink_to("../outside")
    for name in (*hidden, "../outside", "link"):
        refused = show(f"@{name}")
        assert "hunter2" not in refused.out and f"x=@- < {name}" in refused.err
        assert "hunter2" in show(f"@{name}", person=True).out
    for name in (*plain, "-"):
        assert "hunter2" in show(f"@{name}", stdin="hunter2").out
