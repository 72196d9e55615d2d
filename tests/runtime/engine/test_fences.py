"""A value stays inside the code fence that it stands in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from statemark import Text, Var
from statemark.engine.render import filled

HOLE = Var("v")
LINES = ["```", "````", "~~~", "~~~~~ ", "  ```", "```bash", "x", "", "> ```", "- a"]


@pytest.mark.parametrize("fence", ["```", "````", "~~~"])
@pytest.mark.parametrize(
    "first, margin", [("", ""), ("- ", "  "), ("> ", "> "), ("1. Look:\n\n   ", "   ")]
)
@given(lines=st.lists(st.sampled_from(LINES), min_size=1, max_size=5))
def test_a_parser_finds_the_value_in_its_fence(fence, first, margin, lines):
    value = "\n".join(lines)
    text = Text(f"{first}{fence}text", (margin, HOLE), margin + fence, "", "After.")
    tokens = MarkdownIt().parse(filled(text, lambda hole: value))
    assert [each.content for each in tokens if each.type == "fence"] == [value + "\n"]
    assert tokens[-2].content == "After."


def test_all_else_is_left_as_it_was_typed():
    text = Text("```", HOLE, "`````", ("``` x ``` ", HOLE), "~~~", "```", "~~~")
    expected = "```\na\nb\n`````\n``` x ``` a\nb\n~~~\n```\n~~~"
    assert filled(text, lambda hole: "a\nb") == expected
