"""Anchors of headings. The expected ones are those of github-slugger 2.0.0."""

import pytest
from statemark_compiler.read.sections import Heading, anchors


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        (["Test", "Test", "Test 1"], ["test", "test-1", "test-1-1"]),
        (["Test 1", "Test", "Test"], ["test-1", "test", "test-2"]),
        (["① Fit R² to ½"], ["-fit-r-to-"]),
        (["Ⓐ Part Ⅳ 🅰"], ["ⓐ-part-ⅳ-🅰"]),
        (["a‿b＿c_d"], ["a‿b＿c_d"]),
        (["Build & ship – now!"], ["build--ship--now"]),
        (["⚠️ परीक्षण ٣"], ["\ufe0f-परीक्षण-٣"]),
    ],
)
def test_anchors_are_githubs(titles, expected):
    headings = [Heading(n, n + 1, 2, title) for n, title in enumerate(titles)]
    assert anchors(headings) == dict(zip(expected, headings, strict=True))
