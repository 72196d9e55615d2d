"""Prose and scripts in a module: they read as typed, and come back exactly."""

import re
import warnings

import pytest
import statemark as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from statemark_compiler.emit.layout import block, text_code
from statemark_compiler.read.body import lines_of

AWKWARD = [
    *"\"'\\\n\r\t\f\v\0\x1b {}#`\x85\xa0\u2028\u202e\u2066\ufeff\ud800\U0001f600",
    *('"""', "'''", "\\\n", " \n", "\r\n", "\\N{DASH}", "\\x", "    ", "{{", "}}"),
    *("{a}", "${a}", "{a_2}", "{goto_a}", "{a", "a}", "{interpreter}", "# fmt: on"),
]
HOLES = [
    *(sm.Var(name) for name in ("a", "a_2", "goto_a", "class", "interpreter", "spelt")),
    *(sm.Var(name) for name in ("ﬁ", "fi", "e\u0301", "a-b", "a_b", "__debug__")),
    sm.Var("a", "word"),
    sm.Goto("a"),
    sm.Goto("{a}", ("b",)),
    sm.Fetch("a", "b c"),
    sm.Absolute("a"),
    sm.Workflows("a"),
    sm.EndIf(),
]
words = st.sampled_from(AWKWARD) | st.text(max_size=3)


def code_of(text):
    return text_code(text, lambda hole: f"sm.{hole!r}")


@settings(max_examples=1500)
@given(
    st.lists(words | st.sampled_from(HOLES), max_size=12),
    st.sampled_from([None, "bash", "python"]),
    st.integers(0, 3),
)
def test_any_text_comes_back_at_any_depth(pieces, interpreter, depth):
    lines = lines_of(pieces)
    text = (
        sm.Script(*lines, interpreter=interpreter) if interpreter else sm.Text(*lines)
    )
    code = code_of(text)
    for _ in range(depth):
        code = block("[]", [code]) + "[0]"
    # Nothing in it is hidden from a reviewer, or lost to an editor that strips lines.
    assert not re.search(r"[\0-\x08\x0b-\x1f\x85\u2028\u202e\u2066]|[ \t]\n", code)
    with warnings.catch_warnings(action="error"):
        assert eval(code.encode(), {"sm": sm}) == text


@pytest.mark.parametrize(
    "typed",
    [
        "sed -E 's/\\(a\\)/\\1/' \\\n  \"${file}\" | awk '{ print $1 }'",
        'def main():\n    """Say it."""\n\n    print(f"{1}\\n")',
        "cat <<-END\n\tindented\n\tEND",
    ],
)
def test_a_script_stands_as_it_was_typed(typed):
    code = code_of(sm.Script(*typed.split("\n")))
    assert typed in re.sub(r"(?m)^    ", "", code)


def test_a_hole_gives_way_to_the_authors_braces():
    code = code_of(sm.Script(("echo ${name} ", sm.Var("name", "word"))))
    assert '"echo ${name} {name_2}"' in code


def test_texts_differ_by_kind_and_interpreter():
    assert sm.script("a") == sm.Script("a") != sm.script("a", interpreter="sh")
    assert sm.prose("a") == sm.Text("a") != sm.script("a")
