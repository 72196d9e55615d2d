"""A settings file and a config block get the same words for the same mistake."""

import pytest
from kit import END, workflow
from statemark import Refused
from statemark.project import project_at


def problems(project, text, file="statemark.toml"):
    project.write(file, text)
    with pytest.raises(Refused) as refusal:
        project_at(project.root)
    return refusal.value.diagnostics


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("a = b", 5, "Text goes in quotes"),
        ("a = True", 5, "lower case: true"),
        ("a = “b”", 5, "curly quote (U+201C)"),
        ('a = "“" b', 9, "Expected newline"),
        ("a: 1", 2, 'key = "value"'),
        ("a = [1,", 1, "Not valid TOML"),
    ],
)
def test_bad_toml_is_explained_alike(project, line, column, words):
    project.add("a", workflow(f"## A\n\n```toml statemark\n{line}\n```", END))
    in_block = project.json("check", code=None)["diagnostics"][0]
    [in_file] = problems(project, f"# Settings\n{line}\n")
    assert (in_file["line"], in_file["column"]) == (2, column)
    assert words in f"{in_file['message']} {in_file['hint']}"
    assert all(in_file[key] == in_block[key] for key in ("column", "message", "hint"))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("```toml\nmax_shown = 1\n```", 1, "Remove the Markdown fence"),
        ("a = " + "[" * 5000, 1, "Not valid TOML"),
        ("\nmax_shwn = 1", 2, "Did you mean `max_shown`?"),
        ("\nmax_shown = true", 2, "a whole number"),
        ('\noutput_dir = "a/../.."', 2, "inside the project"),
        ('\nstate_dir = "generated"', 2, "git ignores"),
        ('[journal]\ncmd = "a \'b"', 2, "quotes closed"),
        ("temporal = 1", 1, "Its keys: address"),
        (b"\n# \xe9", 2, "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_setting_is_placed_and_explained(project, text, line, words):
    [found] = problems(project, text)
    assert found["line"] == line and words in f"{found['message']} {found['hint']}"


def test_the_table_in_pyproject_must_be_one(project):
    text = '[project]\nname = "statemark"\n[tool]\nstatemark = 1\n'
    [found] = problems(project, text, "pyproject.toml")
    assert found["line"] == 4 and "must be a table" in found["message"]
